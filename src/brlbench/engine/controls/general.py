"""Controls under any belief, with resets or without.

The first two sum the surprise in r + γV(y), with V the mean model's values under the optimal and under the random
policy. The third is what a surprise foretells: it moves the posterior by some share, and that is felt at each
visit to the pair that is still to come. Those visits are guessed from the visits so far.
"""

from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.belief import count, forget, reward_share, row_share
from brlbench.beliefs.dirichlet import Certain
from brlbench.beliefs.masks import allows
from brlbench.beliefs.mean_model import CountBonus, MeanModel, write_rows
from brlbench.beliefs.rewards import Known
from brlbench.engine.environment import Environment, round_end
from brlbench.engine.setting import Setting
from brlbench.kernels.jit import entry, inline, kernel
from brlbench.problems.problem import MDPs
from brlbench.solvers.induction import back_up, induction, take_best
from brlbench.solvers.known import dot, of_mdp

_STAGES = 50  # looked ahead at most
_GROWTH = 1.5  # of the steps taken, from one solve to the next


class Guess(NamedTuple):
    model: MeanModel
    random: Array  # [steps left, state]: values
    visits: Array  # [state, action]
    learns: bool


def controls(setting: Setting, mdps: MDPs, env: Environment) -> Array:
    test = setting.test
    prior = test.matching_belief or Assumptions(Certain(mdps.transitions[0]), Known(mdps.rewards[0]), test.allowed)
    solver = induction(test.states, test.actions, setting.protocol.discount, _stages(setting) - 1)
    learns = bool(test.matching_belief) and not test.is_one_mdp
    guess = Guess(
        MeanModel(prior.belief(), solver, CountBonus(0.0)), solver.values.copy(), np.zeros(mdps.noise.shape[1:]), learns
    )
    out = np.zeros((len(env.states), 3))
    _follow(guess, env, mdps.transitions, not test.matching_belief, out)
    return out


def seconds(setting: Setting) -> float:
    test = setting.test
    solves = (
        0 if test.is_one_mdp else 1 + np.log(setting.protocol.horizon) / np.log(_GROWTH) * bool(test.matching_belief)
    )
    return (
        setting.protocol.horizon * (20e-9 + 3e-9 * test.states)
        + solves * (1 + _stages(setting) / 5) * 1e-9 * test.rewards.size
    )


def _stages(setting: Setting) -> int:
    return min(setting.protocol.steps_left(0), _STAGES)


@kernel
def _solve(g: Guess) -> None:
    solver, mask = g.model.solver, g.model.belief.mask
    write_rows(g.model)
    for stage in range(1, len(g.random)):
        back_up(solver, solver.values[stage - 1])
        take_best(solver, solver.values[stage])
        back_up(solver, g.random[stage - 1])
        for x in range(g.random.shape[1]):
            g.random[stage, x], choices = 0, 0
            for u in range(solver.actions):
                choices += allows(mask, x, u)
            for u in range(solver.actions):
                g.random[stage, x] += solver.q[x * solver.actions + u] / choices if allows(mask, x, u) else 0.0


@inline
def _copy(source: Array, target: Array) -> None:
    for index in np.ndindex(source.shape):
        target[index] = source[index]


@kernel
def _follow_episode(g: Guess, env: Environment, episode: int, out: Array) -> None:
    belief, optimal, discount = g.model.belief, g.model.solver.values, g.model.solver.discount
    horizon, weight, due = env.states.shape[1], 1.0, 1
    last_weight = discount**horizon
    g.visits[:] = 0
    for t in range(horizon):
        if g.learns and t == due:
            _solve(g)
            due = int(t * _GROWTH) + 1
        x, u, y = (
            np.int64(env.states[episode, t]),
            np.int64(env.actions[episode, t]),
            np.int64(env.successors[episode, t]),
        )
        stage, chances, total = min(round_end(env, t) - t, len(optimal)) - 1, belief.counts[x, u], belief.total[x, u]
        noise, windfall = (
            env.rewards[episode, t] - belief.rewards[x, u, y],
            belief.rewards[x, u, y] - belief.earned[x, u] / total,
        )
        optimal_luck = windfall + discount * (optimal[stage, y] - dot(chances, optimal[stage]) / total)
        random_luck = windfall + discount * (g.random[stage, y] - dot(chances, g.random[stage]) / total)
        g.visits[x, u] += 1
        to_come = (weight * discount - last_weight) / (1 - discount) if discount < 1 else horizon - t - 1.0
        to_come *= g.visits[x, u] / (t + g.visits.size)
        out[0] += weight * (noise + optimal_luck)
        out[1] += weight * (noise + random_luck)
        out[2] += to_come * (reward_share(belief, x, u) * noise + row_share(belief, x, u) * optimal_luck)
        count(belief, x, u, y, env.rewards[episode, t])
        if (weight := weight * discount) < 1e-9:
            return


@entry
def _follow(g: Guess, env: Environment, transitions: Array, from_the_truth: bool, out: Array) -> None:
    for episode in range(len(out)):
        if from_the_truth:
            _copy(of_mdp(transitions, episode), g.model.belief.counts)
            _copy(of_mdp(env.dynamics.rewards, episode), g.model.belief.rewards)
        if from_the_truth or g.learns or episode == 0:
            forget(g.model.belief)
            _solve(g)
        _follow_episode(g, env, episode, out[episode])
