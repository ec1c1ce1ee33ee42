"""Controls under any belief, with resets or without.

The first two sum the surprise in r + γV(y), with V the mean model's values under the optimal and under the random
policy. The third is what a surprise foretells: it moves the posterior by some share, and that is felt at each
visit to the pair that is still to come. Those visits are guessed from the visits so far.
"""

from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.belief import Belief, count, forget, reward_share, row_share
from brlbench.beliefs.dirichlet import Certain
from brlbench.beliefs.masks import allows
from brlbench.beliefs.mean_model import CountBonus, MeanModel, write_rows
from brlbench.beliefs.rewards import Known
from brlbench.engine.environment import Environment, round_end
from brlbench.engine.setting import Setting
from brlbench.kernels.jit import entry, inline, kernel
from brlbench.kernels.loops import copy_into
from brlbench.problems.problem import MDPs
from brlbench.solvers.induction import back_up, induction, take_best
from brlbench.solvers.known import of_mdp
from brlbench.solvers.slots import slot_of, state_in

_STAGES = 50  # looked ahead at most
_GROWTH = 1.5  # of the steps taken, from one solve to the next


class Guess(NamedTuple):
    model: MeanModel
    random: Array  # [steps left, state]: values
    visits: Array  # [state, action]
    learns: bool
    solves_again: bool  # one episode teaches too little of a large problem for that to pay


def controls(setting: Setting, mdps: MDPs, env: Environment) -> Array:
    test = setting.test
    prior = test.matching_belief or Assumptions(Certain(mdps.transitions[0]), Known(mdps.rewards[0]), test.allowed)
    solver = induction(test.states, test.actions, setting.protocol.discount, _stages(setting) - 1, slots=prior.slots)
    learns = bool(test.matching_belief) and not test.is_one_mdp
    guess = Guess(
        MeanModel(prior.belief(), solver, CountBonus(0.0)),
        solver.values.copy(),
        np.zeros(mdps.noise.shape[1:]),
        learns,
        learns and prior.successors is None,
    )
    out = np.zeros((len(env.states), 3))
    _follow(guess, env, mdps.transitions, not test.matching_belief, out)
    return out


def seconds(setting: Setting) -> float:
    test = setting.test
    belief, solves = test.matching_belief, 0 if test.is_one_mdp else 1
    if solves and belief and belief.successors is None:
        solves += np.log(setting.protocol.horizon) / np.log(_GROWTH)
    length = belief.row_length if belief else test.states
    return (
        setting.protocol.horizon * (20e-9 + 3e-9 * length)
        + solves * (1 + _stages(setting) / 5) * 1e-9 * test.allowed.size * length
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
def _expected(b: Belief, x: int, u: int, values: Array) -> float:
    total = 0.0
    for slot in range(b.counts.shape[2]):
        total += b.counts[x, u, slot] * values[state_in(b.slots, x, u, slot)]
    return total / b.total[x, u]


@kernel
def _follow_episode(g: Guess, env: Environment, episode: int, out: Array) -> None:
    belief, optimal, discount = g.model.belief, g.model.solver.values, g.model.solver.discount
    horizon, weight, due = env.states.shape[1], 1.0, 1
    last_weight = discount**horizon
    g.visits[:] = 0
    for t in range(horizon):
        if g.solves_again and t == due:
            _solve(g)
            due = int(t * _GROWTH) + 1
        x, u = np.int64(env.states[episode, t]), np.int64(env.actions[episode, t])
        y = np.int64(env.successors[episode, t])
        stage = min(round_end(env, t) - t, len(optimal)) - 1
        reward = belief.rewards[x, u, slot_of(belief.slots, x, u, y)]
        noise, windfall = env.rewards[episode, t] - reward, reward - belief.earned[x, u] / belief.total[x, u]
        optimal_luck = windfall + discount * (optimal[stage, y] - _expected(belief, x, u, optimal[stage]))
        random_luck = windfall + discount * (g.random[stage, y] - _expected(belief, x, u, g.random[stage]))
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
            copy_into(g.model.belief.counts, of_mdp(transitions, episode))
            copy_into(g.model.belief.rewards, of_mdp(env.dynamics.rewards, episode))
        if from_the_truth or g.learns or episode == 0:
            forget(g.model.belief)
        if from_the_truth or g.solves_again or episode == 0:
            _solve(g)
        _follow_episode(g, env, episode, out[episode])
