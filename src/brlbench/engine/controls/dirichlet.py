"""Controls under independent Dirichlets and known rewards, or on a fixed MDP.

Here g(y) = R(x, u, y) + γV′(y), where V′ is the mean model's value once the step to y has been counted: under the
optimal policy for one control, and under the random policy for the other. V′ needs no solve. Counting y moves the
row by the share s = 1/(total + 1) towards y. With M = (I − γP_π)⁻¹, a change at x alone gives V′ = V + M(·, x)·h
(Sherman and Morrison), and the Bellman equation of the new row at x gives

    h = ((1 − s)·A + s·A_y) / ((1 − s)·D + s·D_y),

where A = r + γpV − V(x) and D = M(x, x) − γpM(·, x) are those of the old row p, and A_y and D_y those of a row that
leads to y for certain. For the optimal policy, h is the greatest over the actions at x; the others stay as they are.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.mean_model import MeanModel, learn, mean_model, mean_model_seconds, restart
from brlbench.engine.environment import Environment
from brlbench.engine.setting import Setting
from brlbench.kernels.jit import entry, inline, seldom
from brlbench.kernels.loops import dot
from brlbench.kernels.sizes import pin
from brlbench.problems.problem import MDPs
from brlbench.solvers.planning import set_row, solve_afresh, value
from brlbench.solvers.tableau import Tableau, pin_sizes, pivot, tableau

_NEGLIGIBLE_WEIGHT = 1e-3
_LONGEST = 10_000  # steps followed, which bounds the cost of undiscounted runs


class MeanModels(NamedTuple):
    optimal: MeanModel
    random: Tableau  # of one action: the mean of all
    mixed: Array  # [next state]: scratch
    learns: bool  # a fixed MDP's rows do not


def controls(setting: Setting, _: MDPs, env: Environment) -> Array:
    test, discount = setting.test, setting.protocol.stationary_discount
    assert test.matching_belief
    models = MeanModels(
        mean_model(test.matching_belief, discount),
        tableau(test.states, 1, discount, test.reward_scale),
        np.zeros(test.states),
        not test.fixed,
    )
    out = np.zeros((len(env.states), 2))
    _follow(models, env.states, env.actions, env.successors, float(setting.protocol.discount), out)
    return out


def seconds(setting: Setting) -> float:
    test, followed = setting.test, log(_NEGLIGIBLE_WEIGHT) / log(max(setting.protocol.stationary_discount, 0.5))
    step = 20e-9 * test.states if test.fixed else 4 * mean_model_seconds(setting.prior.assumptions)
    return min(setting.protocol.horizon, followed, _LONGEST) * step


@inline
def _write_random_row(b: MeanModels, x: int) -> None:
    belief, actions, reward = b.optimal.belief, b.optimal.solver.actions, 0.0
    b.mixed[:] = 0
    for u in range(actions):
        share = 1 / belief.total[x, u]
        reward += share * belief.earned[x, u]
        for y in range(len(b.mixed)):
            b.mixed[y] += share * belief.counts[x, u, y]
    set_row(b.random, x, 0, b.mixed, float(actions), reward / actions)


@seldom
def _restart(b: MeanModels) -> None:
    restart(b.optimal)
    for x in range(len(b.mixed)):
        _write_random_row(b, x)
    solve_afresh(b.random)


@inline
def _departures(t: Tableau, x: int, row: int) -> float:
    """Visits to x under the policy, over those if x took `row`: dividing an advantage by it gives V(x)'s gain."""
    return -dot(t.weights[:, row], t.inverse[:, x])


@inline
def _surprises(b: MeanModels, x: int, u: int, seen: int) -> tuple[float, float]:
    """g(seen) − Σ p·g for both controls. Counting a step may change the action at x, but at no other state."""
    belief, best, random = b.optimal.belief, b.optimal.solver, b.random
    pin_sizes(best)
    pin_sizes(random)
    pin(len(b.mixed), best.known_states)
    for length in (len(best.weights), len(best.inverse), len(random.inverse), belief.counts.shape[2]):
        pin(length, best.known_states)
    discount, row, total = best.discount, x * best.actions + u, belief.total[x, u]
    step = 1 / (total + 1) if b.learns else 0.0  # how far the row moves towards what is counted
    random_step = step / best.actions

    other_gain = -inf
    for other in range(x * best.actions, (x + 1) * best.actions):
        if other != row:
            other_gain = max(other_gain, best.advantage[other] / _departures(best, x, other))
    departures = _departures(best, x, row)
    random_ahead = dot(belief.counts[x, u], random.inverse[:, len(b.mixed)]) / total
    random_q = belief.earned[x, u] / total + discount * random_ahead
    random_returns = dot(belief.counts[x, u], random.inverse[:, x]) / total

    optimal_surprise, random_surprise = 0.0, 0.0
    for y in range(len(b.mixed)):
        if belief.counts[x, u, y] == 0:
            continue
        reward, weight = belief.rewards[x, u, y], (y == seen) - belief.counts[x, u, y] / total

        advantage = reward + discount * value(best, y) - value(best, x)
        leaving = best.inverse[x, x] - discount * best.inverse[y, x]
        gain = ((1 - step) * best.advantage[row] + step * advantage) / ((1 - step) * departures + step * leaving)
        optimal_surprise += weight * (reward + discount * (value(best, y) + best.inverse[y, x] * max(gain, other_gain)))

        gain = random_step * (reward + discount * value(random, y) - random_q)
        gain /= 1 - random_step * discount * (random.inverse[y, x] - random_returns)
        random_surprise += weight * (reward + discount * (value(random, y) + random.inverse[y, x] * gain))
    return optimal_surprise, random_surprise


@entry
def _follow(b: MeanModels, states: Array, actions: Array, successors: Array, discount: float, out: Array) -> None:
    for episode in range(len(out)):
        if b.learns or episode == 0:
            _restart(b)
        weight = 1.0
        for t in range(min(actions.shape[1], _LONGEST)):
            x, u, y = (np.int64(states[episode, t]), np.int64(actions[episode, t]), np.int64(successors[episode, t]))
            optimal, random = _surprises(b, x, u, y)
            out[episode, 0] += weight * optimal
            out[episode, 1] += weight * random
            weight *= discount
            if weight < _NEGLIGIBLE_WEIGHT:
                break
            if b.learns:
                learn(b.optimal, x, u, y, 0.0)
                _write_random_row(b, x)
                pivot(b.random, x, x)
