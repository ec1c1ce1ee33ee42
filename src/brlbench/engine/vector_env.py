"""Many MDPs from a prior, stepped together for a library to train on."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from brlbench import limits
from brlbench.arrays import Array
from brlbench.engine.environment import Dynamics, as_actions, dynamics_of, is_legal, outcome
from brlbench.errors import Error
from brlbench.kernels import streams
from brlbench.kernels.jit import entry
from brlbench.kernels.streams import weighted
from brlbench.problems.problem import Problem
from brlbench.protocol import Protocol
from brlbench.solvers.known import of_mdp

try:
    from gymnasium.spaces import Discrete
    from gymnasium.vector import AutoresetMode, VectorEnv
    from gymnasium.vector.utils import batch_space
except ImportError as error:
    raise Error("brlbench.environments needs Gymnasium 1.1 or later: install the `gymnasium` extra") from error

Step = tuple[Array, Array, Array, Array, dict[str, Any]]
_TABLES_A_LANE = 3  # probabilities, their sums and rewards


class Environments(VectorEnv[Any, Any, Any]):
    """All lanes begin and end their episodes together. Their streams are never those of a pool, whatever the seed."""

    metadata: dict[str, Any]
    _resets: int  # since it was seeded
    _MODES: ClassVar = AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP

    def __init__(self, problem: Problem, lanes: int, seed: int | None, protocol: Protocol, autoreset_mode: Any) -> None:
        if (size := _TABLES_A_LANE * problem.mdp_bytes * (1 if problem.is_one_mdp else lanes)) > limits.LANES_BYTES:
            raise Error(f"{lanes:,} lanes need {size / 1e9:,.1f} GB; the limit is {limits.LANES_BYTES / 1e9:g} GB")
        mode = next((mode for mode in self._MODES if autoreset_mode in (mode, mode.value)), None)
        if not mode:
            raise Error(f"autoreset_mode is 'NextStep' or 'SameStep', not {autoreset_mode!r}")
        self.num_envs, self.metadata = lanes, {"autoreset_mode": mode}
        self.single_observation_space, self.single_action_space = Discrete(problem.states), Discrete(problem.actions)
        self.observation_space = batch_space(self.single_observation_space, lanes)
        self.action_space = batch_space(self.single_action_space, lanes)
        self.horizon, self._round, self._problem = protocol.horizon, protocol.round, problem
        self._seed(seed)
        self._step: int | None = None

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """A new MDP in each lane. With a list of seeds, one for each lane, a lane depends on its own alone."""
        if not np.all((options or {}).get("reset_mask", True)):
            raise Error("the lanes can only be reset together")
        if seed is not None:
            self._seed(seed)
        keys, self._chance_keys, self._start_rngs = map(self._keys, ("mdp", "key", "start"))
        mdps = self._problem.draw_mdps(keys)
        self._dynamics, self._start, self._resets, self._step = dynamics_of(mdps), mdps.start, self._resets + 1, 0
        self._visits = np.zeros((self.num_envs, self._problem.states, self._problem.actions), np.int64)
        self._restart()
        return self._states.copy(), self._masks()

    def step(self, actions: ArrayLike) -> Step:
        if self._step is None:
            raise Error("call `reset` before `step`")
        lanes = self.num_envs
        if self._step == self.horizon:
            return self.reset()[0], np.zeros(lanes), np.zeros(lanes, bool), np.zeros(lanes, bool), self._masks()
        rewards, actions = np.empty(lanes), as_actions(actions, lanes)
        if (lane := _step_all(self._dynamics, self._chance_keys, self._visits, self._states, actions, rewards)) >= 0:
            raise Error(f"lane {lane}: {self._problem.objection_to(self._states[lane], actions[lane])}")
        self._step += 1
        is_over, info = self._step == self.horizon, {}
        if self._round < self.horizon:
            info = self._for_all("next_state", self._states.copy())
            if not is_over and self._step % self._round == 0:
                self._restart()
        if is_over and self.metadata["autoreset_mode"] == AutoresetMode.SAME_STEP:
            info |= self._for_all("final_obs", self._states) | self._for_all("final_info", dict(info))
            self.reset()
        return self._states.copy(), rewards, np.zeros(lanes, bool), np.full(lanes, is_over), info | self._masks()

    def _seed(self, seed: Any) -> None:
        seeds = [each if each is None else int(each) for each in (seed if np.ndim(seed) else [seed])]
        if len(seeds) not in (1, self.num_envs):
            raise Error(f"give one seed, or one for each of the {self.num_envs} lanes, not {len(seeds)}")
        super().reset(seed=seeds[0])
        generators = self.np_random, *map(np.random.default_rng, seeds[1:])
        self._roots, self._resets = [int(rng.integers(2**63)) for rng in generators], 0

    def _keys(self, purpose: str) -> Array:
        each = self.num_envs // len(self._roots)
        episodes = range(self._resets * each, (self._resets + 1) * each)
        return np.concatenate([streams.keys(streams.root(r, "environments", purpose), episodes) for r in self._roots])

    def _masks(self) -> dict[str, Any]:
        return self._for_all("action_mask", self._problem.allowed.view(np.int8).take(self._states, axis=0))

    def _restart(self) -> None:
        self._states = np.empty(self.num_envs, np.int64)
        _draw_states(self._start, self._start_rngs, self._states)

    def _for_all(self, key: str, value: Any) -> dict[str, Any]:
        """Gymnasium gives each entry of an `info` a mask of the lanes that have it."""
        return {key: value, f"_{key}": np.ones(self.num_envs, bool)}


@entry
def _draw_states(probabilities: Array, rngs: Array, states: Array) -> None:
    for lane in range(len(states)):
        states[lane] = weighted(rngs[lane : lane + 1], of_mdp(probabilities, lane), 1.0)


@entry
def _step_all(dynamics: Dynamics, keys: Array, visits: Array, states: Array, actions: Array, rewards: Array) -> int:
    """Gives −1, or a lane whose action is illegal: then it takes no step."""
    for lane in range(len(states)):
        if not is_legal(dynamics, visits, states[lane], actions[lane]):
            return lane
    for lane in range(len(states)):
        x, u = np.uint16(states[lane]), np.uint16(actions[lane])
        states[lane], rewards[lane] = outcome(dynamics, lane, keys[lane], visits[lane], x, u)
    return -1
