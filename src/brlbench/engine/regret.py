"""Regret as a sum of gaps: Σ γ^t (V*_t(x_t) − Q*_t(x_t, u_t)), with the optimal values of the episode's true MDP.

It has the mean of V*(start) less the return, and far less noise. What follows a reset does not depend on the
action, so a gap depends only on the steps left in its round. Backward induction takes those in turn, and reads off
the environment the steps that each concerns: no table of values is kept.
"""

from math import inf

import numpy as np

from brlbench.arrays import Array
from brlbench.engine.environment import Environment
from brlbench.engine.setting import Setting
from brlbench.kernels.jit import entry, inline
from brlbench.kernels.loops import max_of
from brlbench.problems.problem import MDPs, load_mdp
from brlbench.solvers.induction import Induction, back_up, take_best

_SETTLED = 1e-13  # of the rewards


def gaps(setting: Setting, mdps: MDPs, env: Environment) -> Array:
    """[episode, step]"""
    test, out = setting.test, np.empty(env.states.shape)
    solver, tolerance = mdps.induction(setting.protocol.discount, 1), _SETTLED * test.reward_scale.telling
    _write_gaps(solver, mdps, len(out) if mdps.is_shared else 1, env.states, env.actions, env.round, tolerance, out)
    return out


@inline
def step_back(solver: Induction) -> float:
    """Values are kept relative to the highest, which changes no gap. Gives how far they moved."""
    relative, values = solver.values[0], solver.values[1]
    back_up(solver, relative)
    take_best(solver, values)
    highest, moved = max_of(values), 0.0
    for x in range(len(values)):
        moved, relative[x] = max(moved, abs(values[x] - highest - relative[x])), values[x] - highest
    return moved


@entry
def _write_gaps(
    solver: Induction,
    mdps: MDPs,
    sharing: int,
    states: Array,
    actions: Array,
    round: int,
    tolerance: float,
    out: Array,
) -> None:
    episodes, horizon = out.shape
    for first in range(0, episodes, sharing):
        load_mdp(mdps, first, solver)
        solver.values[0] = 0
        moved = inf
        for steps_left in range(1, min(round, horizon) + 1):
            if moved > tolerance:  # on a periodic MDP, the gaps never settle
                moved = step_back(solver)
            for start in range(0, horizon, round):
                t = min(start + round, horizon) - steps_left
                if t >= start:
                    for i in range(first, first + sharing):
                        x = np.int64(states[i, t])
                        out[i, t] = solver.values[1, x] - solver.q[x * solver.actions + actions[i, t]]
