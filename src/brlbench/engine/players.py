"""An agent in an environment. A player takes the steps `first` to `last` of all episodes, and gives its time."""

import copy
import typing
from typing import Any, Self

from brlbench.contract.agent import Agent
from brlbench.contract.arguments import call, names
from brlbench.contract.hooks import is_batched, is_compiled, kernels_of
from brlbench.contract.lanes import compile_with, ready_to_compile
from brlbench.engine.environment import Environment, round_end, take_step
from brlbench.engine.learners import Batched, OneByOne
from brlbench.kernels.cache import is_ours
from brlbench.kernels.clock import kernel_clock, stopwatch, table_seconds
from brlbench.kernels.jit import unbound
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

_CALL_SECONDS = 0.002  # more than a call into a kernel takes: past that, the kernel was waiting


class Player(typing.Protocol):
    setup_seconds: float  # spent on tables that serve all episodes, and so offline

    def advance(self, env: Environment, first: int, last: int, learning: bool) -> float: ...

    def fork(self, env: Environment) -> "Player":
        """A copy that takes its randomness from this environment."""

    def models_sampled(self) -> float: ...


def player_for(agent: Agent, prior: Distribution, protocol: Protocol, lanes: int) -> Player:
    return (_Compiled if is_compiled(agent) else Batched if is_batched(agent) else OneByOne)(
        agent, prior, protocol, lanes
    )


reset_lanes = act_lanes = observe_lanes = unbound


def _advance(memory: Any, env: Environment, first: int, last: int, learning: bool) -> float:
    """As many episodes at a time as there are lanes."""
    started = kernel_clock()
    for low in range(0, len(env.keys), len(env.visits)):
        high = min(low + len(env.visits), len(env.keys))
        states, chosen, rngs = env.states[low:high], env.chosen[: high - low], env.rngs[low:high]
        successors, rewards, end = env.successors[low:high], env.rewards[low:high], first
        env.whereabouts[0], env.whereabouts[1] = env.first_episode + low, first
        if first == 0 and learning:
            env.visits[:] = 0
            reset_lanes(memory, rngs)
        for t in range(first, last):
            env.whereabouts[1] = t
            if t == end:
                end = round_end(env, t)
            act_lanes(memory, states[:, t], chosen, rngs, end - t)
            for lane in range(high - low):
                take_step(env, low + lane, lane, t, chosen[lane], end - t)
            if learning:
                observe_lanes(memory, states[:, t], chosen, successors[:, t], rewards[:, t], rngs)
    return kernel_clock() - started


class _Compiled:
    def __init__(self, agent: Any, prior: Distribution, protocol: Protocol, lanes: int) -> None:
        table_seconds()
        elapsed, memory = stopwatch(), call(agent.allocate, prior, protocol, lanes=lanes)
        self.setup_seconds = max(table_seconds(), 0 if is_ours(agent) else elapsed())
        kernels, self._memory = ready_to_compile(kernels_of(agent, prior, protocol), memory)
        self._agent, self._loop = agent, compile_with(kernels, _advance)

    def advance(self, env: Environment, first: int, last: int, learning: bool) -> float:
        elapsed = float if is_ours(self._agent) else stopwatch()
        on_the_core = self._loop(self._memory, env, first, last, learning)
        return passed if (passed := elapsed()) > on_the_core + _CALL_SECONDS else on_the_core

    def fork(self, env: Environment) -> Self:
        twin = copy.copy(self)
        twin._memory = copy.deepcopy(self._memory)
        return twin

    def models_sampled(self) -> float:
        count = getattr(self._agent, "models_sampled", None)
        return count(self._memory) if callable(count) and names(count, "memory") else 0.0
