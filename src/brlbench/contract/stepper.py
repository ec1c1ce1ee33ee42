"""A compiled agent as a learner that Python can step."""

import copy
from math import isfinite
from typing import Any

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.rewards import Bernoulli
from brlbench.contract.arguments import call
from brlbench.contract.hooks import kernels_of
from brlbench.contract.lanes import compile_with, ready_to_compile
from brlbench.errors import Error
from brlbench.kernels.jit import unbound
from brlbench.problems.distribution import Distribution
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
        self._check(state)
        return self._run(_ACT, state)

    def observe(self, state: int, action: int, next_state: int, reward: float | None = None) -> None:
        self._check(state, next_state)
        prior = self._prior
        if objection := prior.objection_to(int(state), action):
            raise Error(objection)
        if reward is None and prior.reward_prior.is_learnt:
            raise Error("the prior's rewards are unknown, so `observe` needs the reward too")
        reward = prior.rewards[int(state), int(action), int(next_state)] if reward is None else reward
        if not isfinite(reward) or (isinstance(prior.reward_prior, Bernoulli) and not 0 <= reward <= 1):
            raise Error(f"the prior cannot account for a reward of {reward}")
        self._run(_OBSERVE, state, action, next_state, reward)
        self._steps += 1

    def _check(self, *states: int) -> None:
        for x in states:
            if x not in range(self._prior.states):
                raise Error(f"{x!r} is not a state from 0 to {self._prior.states - 1}")

    def _run(self, method: int, state: int = 0, action: int = 0, next_state: int = 0, reward: float = 0) -> int:
        states, actions = np.array([state, next_state], np.uint16), np.array([action], np.int64)
        left = self._protocol.steps_left(self._steps)
        self._call(method, self._memory, states, actions, np.array([reward], float), self._rngs, left)
        return int(actions[0])
