"""An agent on a tape. Each player takes the steps `first` to `last` of all its episodes, and gives its core time."""

import copy
from typing import Any, Protocol, Self

from brlbench.agents.base import Agent, Brief
from brlbench.agents.contract import BuiltIn, CompiledAgent, is_batched, is_built_in, is_compiled, kernels_of, memory_of
from brlbench.agents.lanes import compile_with, ready_to_compile
from brlbench.engine.learners import Batched, OneByOne
from brlbench.engine.tape import Tape, round_end, take_step
from brlbench.kernels.clock import kernel_clock, stopwatch, table_seconds
from brlbench.kernels.jit import unbound

_CALL_SECONDS = 0.002  # more than a call into a kernel takes: past that, the kernel was waiting


class Player(Protocol):
    setup_seconds: float  # spent on tables that serve all episodes, and so offline

    def advance(self, tape: Tape, first: int, last: int, learning: bool) -> float: ...

    def fork(self, tape: Tape) -> "Player":
        """A copy that takes its randomness from this tape."""

    def models_sampled(self) -> float: ...


def player_for(agent: Agent, brief: Brief, lanes: int) -> Player:
    if isinstance(agent, CompiledAgent) and is_compiled(agent):
        return _Compiled(agent, brief, lanes)
    return (Batched if is_batched(agent) else OneByOne)(agent, brief, lanes)


reset_lanes = act_lanes = observe_lanes = unbound


def _advance(memory: Any, tape: Tape, first: int, last: int, learning: bool) -> float:
    """As many episodes at a time as there are lanes."""
    started = kernel_clock()
    for low in range(0, len(tape.luck), len(tape.visits)):
        high = min(low + len(tape.visits), len(tape.luck))
        states, chosen, rngs = tape.states[low:high], tape.chosen[: high - low], tape.rngs[low:high]
        successors, paid, end = tape.successors[low:high], tape.paid[low:high], first
        tape.whereabouts[0], tape.whereabouts[1] = tape.first_episode + low, first
        if first == 0 and learning:
            tape.visits[:] = 0
            reset_lanes(memory, rngs)
        for t in range(first, last):
            tape.whereabouts[1] = t
            if t == end:
                end = round_end(tape, t)
            act_lanes(memory, states[:, t], chosen, rngs, end - t)
            for lane in range(high - low):
                take_step(tape, low + lane, lane, t, chosen[lane], end - t)
            if learning:
                observe_lanes(memory, states[:, t], chosen, successors[:, t], paid[:, t], rngs)
    return kernel_clock() - started


class _Compiled:
    def __init__(self, agent: CompiledAgent, brief: Brief, lanes: int) -> None:
        table_seconds()
        elapsed, memory = stopwatch(), memory_of(agent, brief, lanes)
        self.setup_seconds = max(table_seconds(), 0 if is_built_in(agent) else elapsed())
        kernels, self._memory = ready_to_compile(kernels_of(agent, brief), memory)
        self._agent, self._loop = agent, compile_with(kernels, _advance)

    def advance(self, tape: Tape, first: int, last: int, learning: bool) -> float:
        elapsed = float if is_built_in(self._agent) else stopwatch()
        on_the_core = self._loop(self._memory, tape, first, last, learning)
        return passed if (passed := elapsed()) > on_the_core + _CALL_SECONDS else on_the_core

    def fork(self, tape: Tape) -> Self:
        twin = copy.copy(self)
        twin._memory = copy.deepcopy(self._memory)
        return twin

    def models_sampled(self) -> float:
        return self._agent.models_sampled(self._memory) if isinstance(self._agent, BuiltIn) else 0.0
