"""Many MDPs from a prior, stepped together for a library to train on."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from brlbench import limits
from brlbench.arrays import Array
from brlbench.engine.environment import Dynamics, as_actions, draw_starts, dynamics_of, is_legal, outcome
from brlbench.errors import Error
from brlbench.kernels import streams
from brlbench.kernels.jit import entry
from brlbench.problems.mixture import Drawn, Mixture
from brlbench.problems.problem import Problem
from brlbench.protocol import Protocol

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
        self._walks, self._allows_all = _walks_of(problem), problem.allowed.all()
        self._everyone = np.ones(lanes, bool)
        self._seed(seed)
        self._step: int | None = None

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """A new MDP in each lane. With a list of seeds, one for each lane, a lane depends on its own alone."""
        if not np.all((options or {}).get("reset_mask", True)):
            raise Error("the lanes can only be reset together")
        if seed is not None:
            self._seed(seed)
        keys, chance_keys, self._start_rngs = map(self._keys, ("mdp", "luck", "start"))
        mdps = self._problem.draw_mdps(keys)
        self._start, self._resets, self._step = mdps.start, self._resets + 1, 0
        self._restart()
        if self._walks and isinstance(mdps, Drawn):
            kernel, given = _walk_all, (*self._walks, mdps.numbers.astype(np.uint16), np.uint64(self._problem.actions))
        else:
            visits = np.zeros((self.num_envs, *self._problem.allowed.shape), np.int64)
            kernel, given = _step_all, (dynamics_of(mdps), chance_keys, visits)
        self._kernel = partial(kernel.compiled_for(*given, *[self._states] * 2, np.zeros(1)), *given)
        return self._states.copy(), self._masks()

    def step(self, actions: ArrayLike) -> Step:
        if self._step is None:
            raise Error("call `reset` before `step`")
        lanes = self.num_envs
        if self._step == self.horizon:
            return self.reset()[0], np.zeros(lanes), np.zeros(lanes, bool), np.zeros(lanes, bool), self._masks()
        rewards, actions = np.empty(lanes), as_actions(actions, lanes)
        if (lane := self._kernel(self._states, actions, rewards)) >= 0:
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
        allowed = self._problem.allowed.view(np.int8)
        if self._allows_all:
            return self._for_all("action_mask", np.ones((self.num_envs, allowed.shape[1]), np.int8))
        return self._for_all("action_mask", allowed.take(self._states, axis=0))

    def _restart(self) -> None:
        self._states = np.full(self.num_envs, self._start[0].argmax())
        if np.count_nonzero(self._start) > 1:
            draw_starts(self._start, self._start_rngs, 1, self._states[:, None])

    def _for_all(self, key: str, value: Any) -> dict[str, Any]:
        """Gymnasium gives each entry of an `info` a mask of the lanes that have it."""
        return {key: value, f"_{key}": self._everyone.copy()}


def _walks_of(problem: Problem) -> tuple[Array, ...]:
    """For a mixture with no chance in it and no forbidden action: the first arguments of `_walk_all`."""
    if not (isinstance(problem, Mixture) and problem.allowed.all() and problem.weighted.table.variants.have_no_chance):
        return ()
    h, rows = problem.weighted.table, problem.weighted.table.variants
    variants = np.array(h.variant.T, np.min_scalar_type(h.variant.max()), order="C")  # a lane's lie close together
    return variants, h.first_variant.astype(np.uint32), rows.successor.astype(np.uint16), rows.reward


@entry
def _walk_all(
    variants: Array,  # [hypothesis, pair]
    first: Array,
    successors: Array,
    paid: Array,
    hypotheses: Array,  # [lane]
    choices: np.uint64,
    states: Array,
    actions: Array,
    rewards: Array,
) -> int:
    """As `_step_all`, with no visits to count."""
    are_legal: Any = True
    for lane in range(len(states)):  # a loop with no exit is vectorised
        are_legal &= np.uint64(actions[lane]) < choices
    for lane in range(0 if are_legal else len(states)):
        if np.uint64(actions[lane]) >= choices:
            return lane
    for lane in range(len(states)):
        pair = np.uint64(states[lane]) * choices + np.uint64(actions[lane])
        variant = first[pair] + variants[hypotheses[lane], pair]
        states[lane], rewards[lane] = successors[variant], paid[variant]
    return -1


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
