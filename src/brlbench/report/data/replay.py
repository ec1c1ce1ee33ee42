"""One episode, played again step by step."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from brlbench.arrays import Array
from brlbench.contract.agent import Agent
from brlbench.contract.trained import with_training
from brlbench.engine.environment import discounted_total
from brlbench.engine.journal import Journal
from brlbench.engine.judged import verdicts
from brlbench.engine.loop import Play, played_with
from brlbench.engine.pool import block_number, draw_block, select
from brlbench.engine.script import Script
from brlbench.engine.setting import Setting
from brlbench.errors import Error
from brlbench.problems.families import Family, Sampler
from brlbench.problems.problem import MDPs
from brlbench.storage.archive import Archive
from brlbench.study.agent_types import BUILT_IN
from brlbench.study.cells import Cell
from brlbench.tuning.space import space_of


@dataclass(frozen=True)
class Replay:
    """One episode, as `Results.replay` gives it.

    Attributes
    ----------
    transitions, rewards : ndarray
        The true MDP: its probabilities and its mean rewards.
    steps : DataFrame
        step, state, action, next_state and reward; with `optimum`, also loss and best_action, as judged.
        After a reset, the state is not the last next_state. An external agent's notes follow.
    discounted_return : float
    """

    steps: pd.DataFrame
    discounted_return: float
    _mdp: MDPs = field(repr=False)  # written out only if it is asked for, since it may be too large

    @cached_property
    def transitions(self) -> Array:
        return self._mdp.dense().transitions[0]

    @cached_property
    def rewards(self) -> Array:
        return self._mdp.dense().rewards[0]


def agent_of(archive: Archive, cell: Cell, agent_class: type[Agent] | None = None) -> Agent:
    if cell.is_log:
        raise Error(f"{cell.agent} is a log that was made elsewhere, so there is no agent to run")
    if not (agent_class := agent_class or BUILT_IN.get(cell.spec.type)):
        raise Error(f"{cell.agent} is not built in, and an archive's code is never run: pass its class too")
    if not isinstance(agent_class, type):
        raise Error(f"pass the class {type(agent_class).__name__}, not an instance: the archive has its parameters")
    agent, search = agent_class(**cell.spec.parameters), archive.search(cell)
    if cell.offline.tuning and not search:
        raise Error(f"the offline search of {cell.agent} had not finished")
    if not (training := archive.training(cell)) and cell.offline.training:
        raise Error(f"the training of {cell.agent} had not finished")
    return with_training(space_of(agent).choose(search.chosen) if search else agent, training)


def replay_of(
    archive: Archive,
    cell: Cell,
    episode: int,
    agent_class: type[Agent] | None,
    sampler: Sampler | None,
    judged: bool = True,
) -> Replay:
    stored = archive.episodes(cell)
    if cell.is_external and not (stored and episode in stored.outcomes["episode"]):
        raise Error(f"the archive has no episode {episode} of {cell.agent}, and an external agent is not asked again")
    agent = Script(outcomes=stored.outcomes) if stored and cell.is_external else agent_of(archive, cell, agent_class)
    if episode not in range(cell.episodes):
        raise Error(f"{cell.id} has episodes 0 to {cell.episodes - 1}, not {episode}")
    if archive.is_unrepeatable(cell):
        raise Error(f"{cell.agent} differs even between two fresh starts, so its episodes cannot be replayed")
    if not agent_class and not archive.plan.is_current(cell):
        raise Error(f"{cell.agent} was run by another revision ({cell.spec.revision}), so its steps would differ")
    setting = archive.plan.judged_setting(cell, archive.training) if judged else archive.plan.setting(cell)
    if cell.pool.sampler:
        if not sampler:
            raise Error(f"{cell.test} is a user's family, and an archive's code is never run: pass its `sampler`")
        setting = replace(setting, test=Family.of(sampler, b""))
    replay = _play(agent, setting, int(episode))
    if cell.is_external:
        replay = replace(replay, steps=_with_notes(replay.steps, Journal(archive.journal(cell, int(episode)))))
    if stored:
        archived = stored.outcomes["discounted_return"][stored.outcomes["episode"] == episode]
        if not np.allclose(archived, replay.discounted_return):
            warnings.warn(f"this is not the archived episode, whose return is {archived[0]:g}", stacklevel=3)
    return replay


def _with_notes(steps: pd.DataFrame, journal: Journal) -> pd.DataFrame:
    notes = []
    for move in steps[["state", "action", "next_state", "reward"]].itertuples(index=False):
        notes.append(decision.notes if (decision := journal.recall(move.state)) else {})
        journal.observe(*move)
    return steps.join(pd.DataFrame(notes).rename(columns={name: f"noted_{name}" for name in steps}))


def _play(agent: Agent, setting: Setting, episode: int) -> Replay:
    episodes = played_with(agent, setting, range(episode, episode + 1))
    mdps = select(draw_block(setting, block_number(setting.test, episode)), setting.test, episodes).mdps
    run = Play(agent, setting, episodes, mdps)
    run.advance(setting.protocol.horizon)
    env, row = run.env, episodes.index(episode)
    moves = {"state": env.states[row], "action": env.actions[row], "next_state": env.successors[row]}
    steps = pd.DataFrame({"step": range(setting.protocol.horizon), **moves}, dtype=int).assign(reward=env.rewards[row])
    if setting.value or setting.exact:
        judged = verdicts(setting, env, setting.protocol.horizon)
        steps = steps.assign(loss=judged.loss[row], best_action=judged.best_action[row].astype(int))
    gain = discounted_total(env.rewards, setting.protocol.discount)[row]
    return Replay(steps, float(gain), mdps.part(slice(row, row + 1)))
