"""Players for learners in plain Python: one episode at a time, or a batch of them in each call."""

import copy
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from brlbench import global_streams
from brlbench.arrays import Array
from brlbench.contract.agent import Agent
from brlbench.contract.arguments import call, check_sees_rewards, names
from brlbench.engine.environment import Environment, as_actions, round_end, take_step
from brlbench.kernels.clock import stopwatch
from brlbench.kernels.jit import entry
from brlbench.problems.distribution import Distribution
from brlbench.problems.problem import generator
from brlbench.protocol import Protocol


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

    def __init__(self, agent: Agent, prior: Distribution, protocol: Protocol, lanes: int) -> None:
        self._agent, self._prior, self._protocol, self._lanes = agent, prior, protocol, lanes
        self._learner: Any = None
        self._step: Any = None  # the kernel that takes steps
        self._resume_streams: Callable[[], None] = lambda: None

    def advance(self, env: Environment, first: int, last: int, learning: bool) -> float:
        with global_streams.borrowed():
            if first:
                self._resume_streams()
            elapsed = stopwatch()
            for low in range(0, len(env.keys), self._lanes):
                rows = slice(low, min(low + self._lanes, len(env.keys)))
                env.whereabouts[:] = env.first_episode + low, first
                if first == 0 and learning:
                    env.visits[:] = 0
                    self._start_on(env.rngs[rows, 0])
                elif first == 0:
                    global_streams.seed(env.rngs[low, 0])
                if first < last:
                    self._play(env, rows, range(first, last), learning)
            seconds = elapsed()
            self._history, self._resume_streams = (env, last), global_streams.bookmark()
        return seconds

    def fork(self, env: Environment) -> Self:
        twin, prior = copy.copy(self), self._prior
        try:
            twin._learner, twin._rngs = copy.deepcopy((self._learner, self._rngs), {id(prior): prior})
        except Exception as error:  # it holds a lock, a file, a library's handle...
            with global_streams.borrowed():
                twin._live_again(error)
        twin._rngs.switch_to(env.rngs[:, 0])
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
        again = copy.deepcopy(past, {id(past.dynamics): past.dynamics})
        again.visits[:] = 0
        self._play(again, slice(0, len(past.keys)), range(steps), True)

    def _start(self) -> None:
        raise NotImplementedError

    def _play(self, env: Environment, rows: slice, steps: range, learning: bool) -> None:
        raise NotImplementedError


class OneByOne(_PythonPlayer):
    def _start(self) -> None:
        self._learner = call(self._agent.start, self._prior, self._protocol, self._rngs[0])
        check_sees_rewards(self._agent, self._learner.observe, self._prior)

    def _play(self, env: Environment, rows: slice, steps: range, learning: bool) -> None:
        learner, whereabouts, chosen = self._learner, env.whereabouts.data, env.chosen.data
        self._step = self._step or take_steps.compiled_for(env, 0, 0, 0)
        outcomes = self._step(env, rows.start, steps.start, steps.stop)
        sees_reward, x = names(learner.observe, "reward"), int(env.states[rows.start, steps.start])
        for t in steps:
            whereabouts[1] = t
            if type(u := learner.act(x)) is not int:
                u = as_action(u)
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
        self._learner = call(start_batch, self._prior, self._protocol, self._rngs)
        self._reward_names = [name for name in ("reward", "rewards") if names(self._learner.observe, name)]
        if not self._reward_names:
            check_sees_rewards(self._agent, self._learner.observe, self._prior)

    def _play(self, env: Environment, rows: slice, steps: range, learning: bool) -> None:
        learner, whereabouts, count = self._learner, env.whereabouts.data, rows.stop - rows.start
        x = env.states[rows, steps.start].astype(np.int64)
        self._step = step = self._step or _step_batch.compiled_for(env, 0, 0, x, x, np.empty(0), x)
        for t in steps:
            whereabouts[1] = t
            u = as_actions(learner.act(x.copy()), count)
            y, rewards, following = np.empty(count, np.int64), np.empty(count), np.empty(count, np.int64)
            step(env, rows.start, t, u, y, rewards, following)
            if learning:
                learner.observe(x, u, y, **dict.fromkeys(self._reward_names, rewards))
            x = following


@entry
def take_steps(env: Environment, episode: int, first: int, last: int) -> Iterator[tuple[int, float, int]]:
    """For each action that is put in `env.chosen`: the successor, the reward and the next step's state.

    A generator, because handing the environment to a kernel takes far longer than a step.
    """
    for t in range(first, last):
        y, reward = take_step(env, episode, 0, t, env.chosen[0], round_end(env, t) - t)
        yield y, reward, env.states[episode, min(t + 1, env.states.shape[1] - 1)]


@entry
def _step_batch(env: Environment, low: int, t: int, u: Array, y: Array, rewards: Array, following: Array) -> None:
    left = round_end(env, t) - t
    for lane in range(len(u)):
        y[lane], rewards[lane] = take_step(env, low + lane, lane, t, u[lane], left)
        following[lane] = env.states[low + lane, min(t + 1, env.states.shape[1] - 1)]


def as_action(returned: Any) -> int:
    """Libraries give an action as an array of one."""
    try:
        return operator.index(returned.item() if hasattr(returned, "item") else returned)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"act returned {returned!r}, which is not an integer") from None
