"""One episode, played again step by step."""

from dataclasses import dataclass

import pandas as pd

from brlbench.arrays import Array
from brlbench.contract.agent import Agent
from brlbench.engine.environment import discounted_total
from brlbench.engine.judged import verdicts
from brlbench.engine.loop import Play, played_with
from brlbench.engine.pool import block_number, draw_block, select
from brlbench.engine.setting import Setting


@dataclass(frozen=True)
class Replay:
    transitions: Array  # of the true MDP
    # step, state, action, next_state, reward; with `optimum`, also loss and best_action, by the learned value.
    steps: pd.DataFrame  # after a reset, the state is not the last next_state
    discounted_return: float
    rewards: Array  # of the true MDP: their means


def play_again(agent: Agent, setting: Setting, episode: int) -> Replay:
    episodes = played_with(agent, setting, range(episode, episode + 1))
    mdps = select(draw_block(setting, block_number(setting.test, episode)), setting.test, episodes).mdps
    run = Play(agent, setting, episodes, mdps)
    run.advance(setting.protocol.horizon)
    env, row = run.env, episodes.index(episode)
    moves = {"state": env.states[row], "action": env.actions[row], "next_state": env.successors[row]}
    steps = pd.DataFrame({"step": range(setting.protocol.horizon), **moves}, dtype=int).assign(reward=env.rewards[row])
    if setting.value:
        judged = verdicts(setting, env, setting.protocol.horizon)
        steps = steps.assign(loss=judged.loss[row], best_action=judged.best_action[row].astype(int))
    mdp, gain = mdps.part(slice(row, row + 1)).dense(), discounted_total(env.rewards, setting.protocol.discount)[row]
    return Replay(mdp.transitions[0], steps, float(gain), mdp.rewards[0])
