"""The contract of compiled agents, and its adaptation to episodes that run in lockstep."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from brlbench.agents.base import Agent, Learner
from brlbench.errors import Error
from brlbench.mdp.distribution import Distribution
from brlbench.mdp.exact import check_discount
from brlbench.mdp.jit import Array, Kernel, allocating, bind, entry, inline, unbound


class Kernels(NamedTuple):
    """An agent as the episode loop sees it. Each argument but `memory` has one entry a lane."""

    reset_lanes: Kernel  # (memory, rngs)
    act_lanes: Kernel  # (memory, states, actions, rngs): fills in the actions
    observe_lanes: Kernel  # (memory, states, actions, next_states, rngs)
    label: str
    cached: bool = True

    def compile(self, template: Kernel) -> Kernel:
        """Compile a function that calls these kernels by their names."""
        return entry(bind(template, self.label, **self._asdict()), cached=self.cached)


class CompiledAgent(Agent):
    """An agent whose static methods `reset`, `act` and `observe` are compiled by Numba."""

    reset: ClassVar[Callable[..., None]]  # (memory, rng)
    act: ClassVar[Callable[..., int]]  # (memory, state, rng)
    observe: ClassVar[Callable[..., None]]  # (memory, state, action, next_state, rng)

    def allocate(self, prior: Distribution, discount: float) -> Any:
        """The agent's memory: a named tuple of arrays and numbers, reused from one episode to the next."""
        raise NotImplementedError(f"{type(self).__name__} has no method allocate(prior, discount)")

    def start(self, prior: Distribution, discount: float, rng: np.random.Generator) -> Learner:
        check_discount(discount)
        if prior.fixed:
            raise Error("a fixed MDP cannot be a prior: give a Distribution with counts")
        if self._has_offline_step():
            from brlbench.engine.search import prepare

            return prepare(self, prior, discount, int(rng.integers(2**63))).start(prior, discount, rng)
        self._check(prior)
        return _CompiledLearner(self, prior, discount, rng)

    def _lanes(self, prior: Distribution) -> int:
        return 1

    def _allocate_lanes(self, prior: Distribution, discount: float, lanes: int) -> Any:
        return self.allocate(prior, discount)

    def _models_sampled(self, memory: Any) -> float:
        """Whole models drawn so far in the episode."""
        return 0.0

    @classmethod
    def _kernels(cls) -> Kernels:
        if not all(hasattr(cls, method) for method in ("reset", "act", "observe")):
            raise NotImplementedError(f"{cls.__name__} needs the static methods reset, act and observe")
        return _single_lane(cls.reset, cls.act, cls.observe)


reset = act = observe = reset_lanes = act_lanes = observe_lanes = unbound


def _reset_one(memory: Any, rngs: Array) -> None:
    reset(memory, rngs[0])


def _act_one(memory: Any, states: Array, actions: Array, rngs: Array) -> None:
    actions[0] = act(memory, np.int64(states[0]), rngs[0])


def _observe_one(memory: Any, states: Array, actions: Array, next_states: Array, rngs: Array) -> None:
    observe(memory, np.int64(states[0]), actions[0], np.int64(next_states[0]), rngs[0])


@cache
def _single_lane(reset: Kernel, act: Kernel, observe: Kernel) -> Kernels:
    methods = {"reset": reset, "act": act, "observe": observe}
    built_in = all(method.__module__.startswith("brlbench.") for method in methods.values())
    # A user's kernels are never cached, for we cannot see all that they depend on.
    compiled = {name: (inline if built_in else allocating)(method) for name, method in methods.items()}
    label = act.__qualname__.split(".")[0] if built_in else f"user{id(act)}"
    adapted = [inline(bind(one, label, **compiled)) for one in (_reset_one, _act_one, _observe_one)]
    return Kernels(adapted[0], adapted[1], adapted[2], label, cached=built_in)


_RESET, _ACT, _OBSERVE = range(3)


def _call(method: int, memory: Any, states: Array, actions: Array, rngs: Array) -> None:
    if method == _RESET:
        reset_lanes(memory, rngs)
    elif method == _ACT:
        act_lanes(memory, states[:1], actions, rngs)
    else:
        observe_lanes(memory, states[:1], actions, states[1:], rngs)


@cache
def _caller(kernels: Kernels) -> Kernel:
    return kernels.compile(_call)


class _CompiledLearner:
    def __init__(self, agent: CompiledAgent, prior: Distribution, discount: float, rng: np.random.Generator):
        self._class, self._states, self._actions = type(agent), range(prior.states), range(prior.actions)
        self._memory = agent._allocate_lanes(prior, discount, 1)
        self._rngs = rng.integers(2**64, size=(1, 1), dtype=np.uint64)
        self._run(_RESET)

    def act(self, state: int) -> int:
        return self._run(_ACT, state)

    def observe(self, state: int, action: int, next_state: int) -> None:
        self._run(_OBSERVE, state, action, next_state)

    def _run(self, method: int, state: int = 0, action: int = 0, next_state: int = 0) -> int:
        for x in (state, next_state):
            if x not in self._states:
                raise Error(f"{x!r} is not a state from 0 to {self._states[-1]}")
        if action not in self._actions:
            raise Error(f"{action!r} is not an action from 0 to {self._actions[-1]}")
        states, actions = np.array([state, next_state], np.uint16), np.array([action], np.int64)
        _caller(self._class._kernels())(method, self._memory, states, actions, self._rngs)
        return int(actions[0])
