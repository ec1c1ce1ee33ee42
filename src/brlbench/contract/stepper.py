"""A compiled agent as a learner that Python can step."""

import copy
from typing import Any

import numpy as np

from brlbench.arrays import Array
from brlbench.contract.arguments import call
from brlbench.contract.hooks import kernels_of
from brlbench.contract.lanes import compile_with, ready_to_compile
from brlbench.kernels.jit import unbound
from brlbench.problems.distribution import Distribution
from brlbench.problems.steps import check_state, checked_step
from brlbench.protocol import Protocol

reset_lanes = act_lanes = observe_lanes = unbound
_RESET, _ACT, _OBSERVE = range(3)


def _call(method: int, memory: Any, states: Array, actions: Array, rewards: Array, rngs: Array, left: int) -> None:
    if method == _RESET:
        reset_lanes(memory, rngs)
    elif method == _ACT:
        act_lanes(memory, states[:1], actions, rngs, left)
    else:
        observe_lanes(memory, states[:1], actions, states[1:], rewards, rngs)


class Stepper:
    def __init__(self, agent: Any, prior: Distribution, protocol: Protocol, rng: np.random.Generator):
        memory = call(agent.allocate, prior, protocol, lanes=1)
        kernels, self._memory = ready_to_compile(kernels_of(agent, prior, protocol), memory)
        self._call, self._prior, self._protocol, self._steps = compile_with(kernels, _call), prior, protocol, 0
        self._rngs = rng.integers(2**64, size=(1, 1), dtype=np.uint64)
        self._run(_RESET)

    def __deepcopy__(self, copies: dict[int, Any]) -> "Stepper":
        twin = copy.copy(self)
        twin._memory, twin._rngs = copy.deepcopy(self._memory, copies), self._rngs.copy()
        return twin

    def act(self, state: int) -> int:
        check_state(self._prior, state)
        return self._run(_ACT, state)

    def observe(self, state: int, action: int, next_state: int, reward: float | None = None) -> None:
        self._run(_OBSERVE, *checked_step(self._prior, state, action, next_state, reward, "observe"))
        self._steps += 1

    def _run(self, method: int, state: int = 0, action: int = 0, next_state: int = 0, reward: float = 0) -> int:
        states, actions = np.array([state, next_state], np.uint16), np.array([action], np.int64)
        left = self._protocol.steps_left(self._steps)
        self._call(method, self._memory, states, actions, np.array([reward], float), self._rngs, left)
        return int(actions[0])
