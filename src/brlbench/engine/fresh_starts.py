"""Check that a user's agent starts each episode afresh: it keeps nothing from other episodes, or from `train`."""

import hashlib
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from brlbench.arrays import Array
from brlbench.contract.agent import Agent
from brlbench.contract.external import ExternalAgent
from brlbench.contract.hooks import is_compiled
from brlbench.contract.identity import Walk
from brlbench.contract.trained import TrainedAgent, Training, train, with_training
from brlbench.engine.afresh import Revival, call_afresh
from brlbench.engine.loop import Play, played_with
from brlbench.engine.setting import Setting
from brlbench.errors import Error
from brlbench.kernels import streams
from brlbench.kernels.cache import is_ours
from brlbench.problems.problem import MDPs

_LONGEST_GAP = 64  # plays from one check to the next; a play is an episode, or a batched learner's batch
_MOST_SAMPLES = 4
_TRIAL_SECONDS, _TRIAL_PLAYS = 1.0, (3, 200)  # of a fresh start: enough that chance seldom makes two agree


def is_checked(agent: Agent) -> bool:
    """Whether it may be made to play more than was asked for."""
    return not is_ours(agent) and not isinstance(agent, ExternalAgent)


class _Episodes(NamedTuple):
    """Some episodes, ready to be played by any agent in any process."""

    setting: Setting
    numbers: range
    mdps: MDPs
    phase: str

    def actions_of(self, agent: Agent, whereabouts: Array | None = None) -> bytes:
        run = Play(agent, self.setting, self.numbers, self.mdps, self.phase, whereabouts)
        run.advance(self.setting.protocol.horizon)
        return _digest(run.env.actions)


class _Sample(NamedTuple):
    agent: Agent
    episodes: _Episodes
    actions: bytes
    seconds: float

    @classmethod
    def of(cls, run: Play, rows: slice) -> "_Sample":
        episodes = _Episodes(_bare(run.setting), run.episodes[rows], run.mdps.part(rows), run.phase)
        seconds = run.seconds * len(episodes.numbers) / len(run.episodes)
        return cls(run.agent, episodes, _digest(run.env.actions[rows]), seconds)

    def repeats(self, whereabouts: Array) -> bool:
        return self.episodes.actions_of(self.agent, whereabouts) == self.actions


class Watch:
    """Sees what one agent plays in this process, and now and then has it play an earlier episode again."""

    def __init__(self, revival: Revival = nullcontext) -> None:
        self.is_unrepeatable = False  # it differs even between two fresh starts, as when it plans against the clock
        self._revival, self._oldest = revival, list[_Sample]()
        self._plays, self._due = 0, 2

    def see(self, run: Play) -> None:
        """Refuses an agent that remembers."""
        if self.is_unrepeatable or not is_checked(run.agent):
            return
        size = len(played_with(run.agent, run.setting, range(1)))
        plays = [slice(low, low + size) for low in range(0, len(run.episodes), size)]
        older, self._oldest = self._oldest, self._oldest or [_Sample.of(run, plays[0])]
        self._plays += len(plays)
        if self._plays < self._due and (older or run.episodes.start):
            return
        self._due = self._plays + min(3 * self._plays, _LONGEST_GAP)
        # A compiled agent gets new memory for each replay, so what `reset` missed shows in the last episodes.
        count = min(_MOST_SAMPLES, 1 + len(plays) // 16) if len(plays) > 1 or not older else 0
        chosen = plays[:count] + (plays[count:][-_MOST_SAMPLES:] if is_compiled(run.agent) else [])
        for sample in [*older, *(_Sample.of(run, rows) for rows in chosen)]:
            if not sample.repeats(run.env.whereabouts):
                self._judge(sample, run.env.whereabouts)
                return

    def _judge(self, sample: _Sample, whereabouts: Array) -> None:
        agent, advice = sample.agent, "build all that a learner changes in `start`, not on self, a class or a module"
        if is_compiled(agent):
            advice = "clear in `reset` all of the memory that an episode changes"
        differs = f"played episode {sample.episodes.numbers[0]} again and chose differently"
        plays = int(np.clip(_TRIAL_SECONDS / max(sample.seconds, 1e-9), *_TRIAL_PLAYS))
        whereabouts[0] = -1  # no step is under way, so none is overdue
        try:
            trial = _trial_of(agent)
            first, second = (call_afresh(self._revival, trial, _training(agent), sample.episodes, plays) for _ in "12")
        except Error as error:
            raise Error(f"{agent!r} {differs}, and cannot start in a new process ({error}): {advice}") from None
        # Rare chance could spare both trials. Unlike memory, it neither shows in them nor lasts here.
        if first == second and (len(set(first)) > 1 or not any(sample.repeats(whereabouts) for _ in range(3))):
            raise Error(
                f"{agent!r} remembers earlier episodes, so its score would be wrong: it {differs}. "
                f"To mend it, {advice}, and keep no random generator of your own"
            )
        self.is_unrepeatable = True


def train_alone(agent: TrainedAgent, setting: Setting, revival: Revival = nullcontext) -> Training:
    """Refuses an agent whose play depends on anything that `train` left outside its arrays."""
    trial = None
    with suppress(Error):  # one that cannot leave this process has only one way to play
        trial = _trial_of(agent) if is_checked(agent) else None
    before = trial and _state_of(agent)
    training = train(agent, setting.prior, setting.protocol, setting.seed)
    if not trial or (before and before == _state_of(agent)):
        return training
    numbers = played_with(agent, setting := _bare(setting), range(_MOST_SAMPLES))
    mdps = setting.prior.draw_mdps(streams.keys(streams.root(setting.seed, "mdp", "check"), numbers))
    episodes = _Episodes(setting, numbers, mdps, "check")
    here, afresh = episodes.actions_of(with_training(agent, training)), partial(call_afresh, revival, trial, training)
    try:
        if (there := afresh(episodes, 1)) == [here] or there != afresh(episodes, 1):
            return training
        how = "plays differently"
    except Error as error:
        how = f"fails ({error})"
    raise Error(
        f"{agent!r} keeps something from `train` on self, a class or a module: in a new process it {how}. "
        "Return all that it learns as arrays, and read them from `self.trained`"
    )


def _trial_of(agent: Agent) -> bytes:
    """Built anew from its parameters, if it holds what cannot be pickled."""
    with suppress(Exception):
        return bytes(cloudpickle.dumps(partial(_trial, agent.model_copy)))
    try:
        return bytes(cloudpickle.dumps(partial(_trial, partial(type(agent), **dict(agent)))))
    except Exception as error:  # a user's object may raise anything
        raise Error(f"it cannot be pickled: {error}") from None


def _trial(build: Any, training: Training | None, episodes: _Episodes, plays: int) -> list[bytes]:
    agent = with_training(build(), training)
    return [episodes.actions_of(agent) for _ in range(plays)]


def _state_of(agent: Agent) -> Any:
    """Of the agent and all that its code refers to in users' modules. While that holds, no trial is needed."""
    state = (walk := Walk(agent)).whole(agent)
    return None if walk.unseen else state


def _training(agent: Agent) -> Training | None:
    return agent._training if isinstance(agent, TrainedAgent) else None


def _bare(setting: Setting) -> Setting:
    """Without a sampler or anything else that the agent's actions do not depend on."""
    return replace(setting, test=setting.prior, curves=None, value=None, exact=False)


def _digest(actions: Array) -> bytes:
    return hashlib.sha256(actions.tobytes()).digest()
