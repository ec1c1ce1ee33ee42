"""The only place that calls an external agent: several episodes at once, each through its journal."""

import time
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path
from threading import Event
from typing import Any

import tenacity

from brlbench.contract.arguments import call, check_sees_rewards, names
from brlbench.contract.external import ExternalAgent
from brlbench.engine.environment import Environment, new_environment
from brlbench.engine.journal import Decision, Journal, journal_path, opened
from brlbench.engine.learners import as_action, take_steps
from brlbench.engine.pool import Pool, batches
from brlbench.engine.setting import Setting
from brlbench.errors import Error, describe_exception
from brlbench.problems.distribution import check_rewards_suit
from brlbench.problems.problem import generator
from brlbench.redaction import redacted

PAUSES = tenacity.wait_exponential(0.5, max=30) + tenacity.wait_random(0, 0.25)
_TICK_SECONDS = 0.5


def decide(
    agent: ExternalAgent, setting: Setting, episodes: range, pool: Pool, folder: Path
) -> Generator[tuple[dict[int, list[Decision]], int], None, None]:
    """The episodes that have ended since it last yielded, often none, and the decisions so far of those under way.

    Closing it waits for the calls in flight.
    """
    stop, running, waiting = Event(), dict[Future[list[Decision]], _Episode](), _environments(setting, episodes, pool)
    with ThreadPoolExecutor(agent.concurrency) as threads:
        try:
            while True:
                for env in islice(waiting, agent.concurrency - len(running)):
                    episode = _Episode(agent, setting, env, stop)
                    running[threads.submit(episode.play, folder)] = episode
                if not running:
                    return
                ended = wait(running, _TICK_SECONDS, FIRST_COMPLETED).done
                whole = {running.pop(future).number: future.result() for future in ended}
                yield whole, sum(len(episode.made) for episode in running.values())
        finally:
            stop.set()


def _environments(setting: Setting, episodes: range, pool: Pool) -> Iterator[Environment]:
    for one, (mdps, _) in batches(setting, episodes, pool, 1):
        if not setting.test.matching_belief:
            check_rewards_suit(setting.prior, mdps)
        yield new_environment(mdps, one, setting.protocol, setting.seed)


class _Episode:
    def __init__(self, agent: ExternalAgent, setting: Setting, env: Environment, stop: Event) -> None:
        self._agent, self._setting, self._env, self._stop = agent, setting, env, stop
        self._outcomes = take_steps.compiled_for(env, 0, 0, 0)(env, 0, 0, setting.protocol.horizon)  # not in its thread
        self._rng = generator(env.rngs[0, 0])
        self._first_state: Any = self._rng.bit_generator.state
        self._learner: Any = None  # until the journal runs out
        self._observed, self.number, self.made = 0, env.first_episode, list[Decision]()

    def play(self, folder: Path) -> list[Decision]:
        made, state = self.made, int(self._env.states[0, 0])
        with opened(journal_path(folder, self._env.first_episode)) as (journal, file):
            for _ in range(self._setting.protocol.horizon):
                made.append(decision := journal.recall(state) or journal.write(file, state, *self._ask(journal, state)))
                self._env.chosen[0] = decision.action
                next_state, reward, following = next(self._outcomes)
                journal.observe(state, decision.action, next_state, reward)
                state = following
        return made

    def _ask(self, journal: Journal, state: int) -> tuple[int, float, dict[str, Any]]:
        agent, setting, step = self._agent, self._setting, len(journal.history)
        prior = setting.prior_of(agent)
        try:
            if self._learner is None:
                self._learner, _ = self._retried(call, agent.start, prior, setting.protocol, self._rng)
                check_sees_rewards(agent, self._learner.observe, prior)
            started = time.perf_counter()
            self._catch_up(journal)
            self._turn_to(2 * step + 1)
            observing = time.perf_counter() - started
            answer, acting = self._retried(self._learner.act, state)
            if objection := setting.test.objection_to(state, action := as_action(answer)):
                raise Error(objection)
        except Exception as error:  # not chained, since a traceback would show what is redacted here
            cause = str(error) if isinstance(error, Error) else describe_exception(error)
            where = f"episode {self._env.first_episode}, step {step}"
            raise Error(redacted(f"{type(agent).__name__} failed in {where}: {cause}")) from None
        notes = getattr(self._learner, "notes", None)
        return action, observing + acting, notes if isinstance(notes, dict) else {}

    def _catch_up(self, journal: Journal) -> None:
        sees_reward = names(self._learner.observe, "reward")
        for *move, reward in journal.history[self._observed :]:
            self._observed += 1
            self._turn_to(2 * self._observed)
            self._learner.observe(*move, **({"reward": reward} if sees_reward else {}))

    def _turn_to(self, turn: int) -> None:
        """Each call has its own stretch of `rng`, or a resumed episode would draw its first numbers again."""
        self._first_state["state"]["counter"][2] = turn
        self._rng.bit_generator.state = self._first_state

    def _retried(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
        """Its result, and the time of the call that gave it."""

        def attempt() -> tuple[Any, float]:
            if self._stop.is_set():
                raise CancelledError
            started = time.perf_counter()
            return function(*arguments), time.perf_counter() - started

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, Exception) and not isinstance(e, Error)),
            stop=tenacity.stop_after_attempt(1 + self._agent.retries) | tenacity.stop_when_event_set(self._stop),
            wait=PAUSES,
            sleep=self._stop.wait,  # type: ignore[arg-type]
            before_sleep=self._warn,
            reraise=True,
        )(attempt)

    def _warn(self, retry: Any) -> None:
        cause = redacted(describe_exception(retry.outcome.exception()))
        warnings.warn(f"{type(self._agent).__name__} failed, and is tried again: {cause}", stacklevel=1)
