"""Players for learners in plain Python: one episode at a time, or a batch of them in each call."""

import copy
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from brlbench import global_streams
from brlbench.agents.base import Agent, Brief, check_sees_rewards, names
from brlbench.arrays import Array
from brlbench.engine.tape import Tape, as_actions, round_end, take_step
from brlbench.kernels.clock import stopwatch
from brlbench.kernels.jit import entry
from brlbench.problems.problem import generator


class Generators(Sequence[np.random.Generator]):
    """One for each episode, made when it is first asked for: that takes as long as hundreds of steps."""

    def __init__(self, keys: Array) -> None:
        self._keys, self._made = keys.copy(), dict[int, np.random.Generator]()

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(lane := range(len(self))[index], range):
            return [self[one] for one in lane]
        if lane not in self._made:
            self._made[lane] = generator(self._keys[lane])
        return self._made[lane]

    def switch_to(self, keys: Array) -> None:
        self._keys = keys.copy()
        for lane, rng in self._made.items():
            rng.bit_generator.state = generator(keys[lane]).bit_generator.state


class _PythonPlayer:
    setup_seconds = 0.0

    def __init__(self, agent: Agent, brief: Brief, lanes: int) -> None:
        self._agent, self._brief, self._lanes = agent, brief, lanes
        self._learner: Any = None
        self._step: Any = None  # the kernel that takes steps
        self._resume_streams: Callable[[], None] = lambda: None

    def advance(self, tape: Tape, first: int, last: int, learning: bool) -> float:
        with global_streams.borrowed():
            if first:
                self._resume_streams()
            elapsed = stopwatch()
            for low in range(0, len(tape.luck), self._lanes):
                rows = slice(low, min(low + self._lanes, len(tape.luck)))
                tape.whereabouts[:] = tape.first_episode + low, first
                if first == 0 and learning:
                    tape.visits[:] = 0
                    self._start_on(tape.rngs[rows, 0])
                elif first == 0:
                    global_streams.seed(tape.rngs[low, 0])
                if first < last:
                    self._play(tape, rows, range(first, last), learning)
            seconds = elapsed()
            self._history, self._resume_streams = (tape, last), global_streams.bookmark()
        return seconds

    def fork(self, tape: Tape) -> Self:
        twin, prior = copy.copy(self), self._brief.prior
        try:
            twin._learner, twin._rngs = copy.deepcopy((self._learner, self._rngs), {id(prior): prior})
        except Exception as error:  # it holds a lock, a file, a library's handle...
            with global_streams.borrowed():
                twin._live_again(error)
        twin._rngs.switch_to(tape.rngs[:, 0])
        return twin

    def models_sampled(self) -> float:
        return np.nan

    def _start_on(self, keys: Array) -> None:
        had_torch, self._rngs = "torch" in sys.modules, Generators(keys)
        global_streams.seed(keys[0])
        self._start()
        if "torch" in sys.modules and not had_torch:  # it was imported too late to be seeded
            self._start_on(keys)

    def _live_again(self, why: Exception) -> None:
        """In place of a copy, a new learner that has been through the same steps."""
        (past, steps), original = self._history, self._learner
        self._start_on(past.rngs[:, 0])
        if self._learner is original:
            raise TypeError(f"`curves` need a new learner from each start, or one that can be copied ({why})")
        again = copy.deepcopy(past, {id(past.world): past.world})
        again.visits[:] = 0
        self._play(again, slice(0, len(past.luck)), range(steps), True)

    def _start(self) -> None:
        raise NotImplementedError

    def _play(self, tape: Tape, rows: slice, steps: range, learning: bool) -> None:
        raise NotImplementedError


class OneByOne(_PythonPlayer):
    def _start(self) -> None:
        discount, optional = self._brief.told_to(self._agent.start)
        self._learner = self._agent.start(self._brief.prior, discount, self._rngs[0], **optional)
        check_sees_rewards(self._agent, self._learner.observe, self._brief)

    def _play(self, tape: Tape, rows: slice, steps: range, learning: bool) -> None:
        learner, whereabouts, chosen = self._learner, tape.whereabouts.data, tape.chosen.data
        self._step = self._step or _steps.compiled_for(tape, 0, 0, 0)
        outcomes = self._step(tape, rows.start, steps.start, steps.stop)
        sees_reward, x = names(learner.observe, "reward"), int(tape.states[rows.start, steps.start])
        for t in steps:
            whereabouts[1] = t
            if type(u := learner.act(x)) is not int:
                u = _as_action(u)
            chosen[0] = u
            y, reward, following = next(outcomes)
            if learning and sees_reward:
                learner.observe(x, u, y, reward=reward)
            elif learning:
                learner.observe(x, u, y)
            x = following


class Batched(_PythonPlayer):
    """The learner gets new arrays at each step, so it may keep them."""

    def _start(self) -> None:
        start_batch = self._agent.start_batch  # type: ignore[attr-defined]
        discount, optional = self._brief.told_to(start_batch)
        self._learner = start_batch(self._brief.prior, discount, self._rngs, **optional)
        self._reward_names = [name for name in ("reward", "rewards") if names(self._learner.observe, name)]
        if not self._reward_names:
            check_sees_rewards(self._agent, self._learner.observe, self._brief)

    def _play(self, tape: Tape, rows: slice, steps: range, learning: bool) -> None:
        learner, whereabouts, count = self._learner, tape.whereabouts.data, rows.stop - rows.start
        x = tape.states[rows, steps.start].astype(np.int64)
        self._step = step = self._step or _step_batch.compiled_for(tape, 0, 0, x, x, np.empty(0), x)
        for t in steps:
            whereabouts[1] = t
            u = as_actions(learner.act(x.copy()), count)
            y, rewards, following = np.empty(count, np.int64), np.empty(count), np.empty(count, np.int64)
            step(tape, rows.start, t, u, y, rewards, following)
            if learning:
                learner.observe(x, u, y, **dict.fromkeys(self._reward_names, rewards))
            x = following


@entry
def _steps(tape: Tape, episode: int, first: int, last: int) -> Iterator[tuple[int, float, int]]:
    """For each action that is put in `tape.chosen`: the successor, the reward and the next step's state.

    A generator, because handing the tape to a kernel takes far longer than a step.
    """
    for t in range(first, last):
        y, reward = take_step(tape, episode, 0, t, tape.chosen[0], round_end(tape, t) - t)
        yield y, reward, tape.states[episode, min(t + 1, tape.states.shape[1] - 1)]


@entry
def _step_batch(tape: Tape, low: int, t: int, u: Array, y: Array, rewards: Array, following: Array) -> None:
    left = round_end(tape, t) - t
    for lane in range(len(u)):
        y[lane], rewards[lane] = take_step(tape, low + lane, lane, t, u[lane], left)
        following[lane] = tape.states[low + lane, min(t + 1, tape.states.shape[1] - 1)]


def _as_action(returned: Any) -> int:
    """Libraries give an action as an array of one."""
    try:
        return operator.index(returned.item() if hasattr(returned, "item") else returned)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"act returned {returned!r}, which is not an integer") from None
