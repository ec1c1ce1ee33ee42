"""What an agent that knew the MDP would have done at each step of some histories.

As with regret, that depends only on the state and the steps left in the round, which backward induction takes in turn.
"""

from math import inf

import numpy as np

from brlbench.arrays import Array
from brlbench.engine.environment import Environment
from brlbench.engine.regret import step_back
from brlbench.engine.setting import Setting
from brlbench.kernels.jit import entry, inline
from brlbench.problems.mixture import Drawn
from brlbench.problems.problem import MDPs, load_mdp
from brlbench.solvers.induction import Induction

_TIE = 1e-10  # of the rewards
_SETTLED = 1e-3  # of a tie


def expert_actions(setting: Setting, mdps: MDPs | Drawn, env: Environment) -> Array:
    """[episode, step]. Of equally good actions, the first."""
    test, out = setting.test, np.empty(env.states.shape, np.int16)
    tasks = mdps.numbers if isinstance(mdps, Drawn) else np.arange(len(out)) * (not mdps.is_shared)
    order = np.argsort(tasks, kind="stable")  # episodes that share an MDP share its solving
    bounds = np.flatnonzero(np.diff(tasks[order], prepend=-1, append=-1))
    solver = mdps.induction(setting.protocol.discount, 1)
    barred, policy = np.where(test.allowed, 0, -inf), np.zeros(test.states, np.int16)
    _follow(solver, mdps, barred, _TIE * test.reward_scale.telling, policy, order, bounds, env.states, env.round, out)
    return out


@inline
def _choose(solver: Induction, barred: Array, tie: float, policy: Array) -> float:
    """Write the last backup's policy. Gives the least by which its actions lead all others."""
    lead = inf
    for x in range(len(policy)):
        best = 0.0
        for u in range(solver.actions - 1, -1, -1):
            gap = solver.values[1, x] - solver.q[np.uint64(x * solver.actions + u)] - barred[x, u]
            policy[x] = u if gap <= tie else policy[x]
            lead, best = min(lead, gap if gap > tie else inf), best + (gap <= tie)
        lead = lead if best == 1 else 0.0
    return lead


@entry
def _follow(
    solver: Induction,
    mdps: MDPs,
    barred: Array,
    tie: float,
    policy: Array,
    order: Array,
    bounds: Array,
    states: Array,
    round: int,
    out: Array,
) -> None:
    horizon = out.shape[1]
    for task in range(len(bounds) - 1):
        load_mdp(mdps, order[bounds[task]], solver)
        solver.values[0] = 0
        for steps_left in range(1, round + 1):
            moved, lead = step_back(solver), _choose(solver, barred, tie, policy)
            # Each later backup moves a gap by γ times as much at most, so a lead beyond their sum is final.
            is_settled = moved <= _SETTLED * tie or (lead - tie) * (1 - solver.discount) > 2 * moved
            for start in range(0, horizon, round):
                t = min(start + round, horizon) - steps_left
                for i in range(bounds[task], bounds[task + (t >= start)]):
                    episode = np.uint64(order[np.uint64(i)])
                    for step in range(start if is_settled else t, t + 1):
                        out[episode, np.uint64(step)] = policy[states[episode, np.uint64(step)]]
            if is_settled:
                break
