"""V̂(b, x, t): about the mean model's value, plus a network's guess of what the rest, mostly information, is worth.

The mean model is solved with a discount, as if the run went on for ever. Its value at the start gives a reward a step,
which is counted for the time that is really left, and x adds its lead over the start.
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.belief import reward_deviation, reward_share, rewards_are_learnt, row_share, row_variance
from brlbench.beliefs.masks import allows
from brlbench.beliefs.mean_model import MeanModel
from brlbench.kernels.jit import by_kind, inline
from brlbench.learned.network import Network, network, output
from brlbench.problems.distribution import Distribution
from brlbench.protocol import ENDLESS, Protocol
from brlbench.solvers.planning import value

_NEGLIGIBLE_WEIGHT = 1e-3  # an end that weighs less is ignored, since training would never reach it
_OF_TIME, _OF_A_STATE, _OF_A_ROW = 4, 4, 4  # inputs
_TYPICAL_STEPS = 20  # past so many steps ahead, the network's output counts for more


class ValueNetwork(NamedTuple):
    network: Network
    start: Array  # [state]
    protocol: Protocol
    lowest: float  # reward
    unit: float  # a third of the rewards' span
    time: Array  # the step for which the rest was worked out, its steps ahead, and how much of a state's lead counts
    returns: Array  # [next state]: scratch
    rows: Array  # [action, input]: scratch


def as_planned(protocol: Protocol) -> Protocol:
    """An end that does not count, and resets that never come, are both endlessly far away."""
    ends = protocol.horizon < ENDLESS and protocol.discount**protocol.horizon > _NEGLIGIBLE_WEIGHT
    discount = protocol.discount if ends else protocol.stationary_discount
    return Protocol(float(discount), protocol.horizon if ends else ENDLESS, protocol.reset_every or ENDLESS)


def input_count(states: int, actions: int) -> int:
    return _OF_TIME + states * (_OF_A_STATE + actions * _OF_A_ROW)


def value_network(prior: Distribution, protocol: Protocol, weights: Array) -> ValueNetwork:
    extent = prior.reward_prior.extent
    return ValueNetwork(
        network=network(weights),
        start=np.array(prior.start_probabilities),
        protocol=as_planned(protocol),
        lowest=float(extent.min()),
        unit=float(np.ptp(extent) or 1) / 3,
        time=np.full(3, -1.0),
        returns=np.zeros(prior.states),
        rows=np.zeros((prior.actions, _OF_A_ROW)),
    )


@by_kind()
def worth(judge: NamedTuple, model: MeanModel, x: int, t: int) -> float:
    """V̂ before step t, of the model's belief. Any function will do: a poor one costs sharpness, and adds no bias."""
    raise NotImplementedError


@worth.register(ValueNetwork)
def _worth(a: ValueNetwork, model: MeanModel, x: int, t: int) -> float:
    if t >= a.protocol.horizon:
        return 0.0
    if a.time[0] != t:
        _describe_time(a, t)
    solver, at_start = model.solver, 0.0
    for s in range(len(a.start)):
        at_start += a.start[s] * value(solver, s)
        _describe_state(a, model, x, s)
    base = a.time[1] * (1 - solver.discount) * at_start + a.time[2] * (value(solver, x) - at_start)
    return base + output_scale(a) * output(a.network, 0)


@inline
def output_scale(a: ValueNetwork) -> float:
    """At the step that was last valued."""
    return a.unit * max(1, a.time[1] / _TYPICAL_STEPS)


@inline
def _weight_of(steps: int, discount: float) -> float:
    return float(steps) if discount == 1 else (1 - discount ** float(steps)) / (1 - discount)


@inline
def _describe_time(a: ValueNetwork, t: int) -> None:
    discount, horizon, round = a.protocol
    inputs = a.network.inputs[0]
    in_round, ahead = min(round - t % round, horizon - t), _weight_of(horizon - t, discount)
    a.time[0], a.time[1], a.time[2] = t, ahead, min(1, in_round / len(a.start))
    inputs[0], inputs[1] = 1, 2 * (ahead / _weight_of(horizon, discount) - 1)
    inputs[2] = 2 * (_weight_of(in_round, discount) / _weight_of(min(round, horizon), discount) - 1)
    inputs[3] = 2 / in_round


@inline
def _describe_state(a: ValueNetwork, model: MeanModel, x: int, s: int) -> None:
    """Its rows go best first, so that the network need not learn that actions are alike."""
    solver, rows, scale = model.solver, a.rows, 1 / a.unit
    inputs, patience = a.network.inputs[0, _OF_TIME + s * (_OF_A_STATE + rows.size) :], 1 - solver.discount
    inputs[0], inputs[1] = s == x, 3 * patience * solver.inverse[x, s]
    inputs[2] = (value(solver, x) - value(solver, s)) * scale / 3
    inputs[3] = (patience * value(solver, s) - a.lowest) * scale
    for u in range(len(rows)):
        gap, deviation, share, hope = 3 * a.unit, 0.0, 0.0, 0.0  # a forbidden action looks bad, and certain
        if allows(model.belief.mask, s, u):
            gap = -solver.advantage[np.uint64(s * len(rows) + u)]
            deviation, share, hope = _doubts(a, model, s, u, value(solver, s) - gap)
        # Of two rows that tie, the less known goes first, and not the one that rounding favours.
        rows[u, 0], rows[u, 1] = (gap - 1e-6 * deviation) * scale, deviation * scale
        rows[u, 2], rows[u, 3] = 2 * sqrt(share) - 1, hope * scale
    for u in range(len(rows)):
        place = 0
        for other in range(len(rows)):
            place += rows[other, 0] <= rows[u, 0] if other < u else rows[other, 0] < rows[u, 0]
        for i in range(_OF_A_ROW):
            inputs[np.uint64(_OF_A_STATE + place * _OF_A_ROW + i)] = rows[u, i]


@inline
def _doubts(a: ValueNetwork, model: MeanModel, s: int, u: int, q: float) -> tuple[float, float, float]:
    """Of a row's Q: its posterior deviation, how far one step moves it, and what one lucky step would add."""
    b, solver, highest = model.belief, model.solver, -inf
    for y in range(len(a.returns)):
        a.returns[y] = b.rewards[s, u, y] + solver.discount * value(solver, y)
        highest = max(highest, a.returns[y] if b.counts[s, u, y] else -inf)
    variance, share = max(0.0, row_variance(b, s, u, a.returns)), row_share(b, s, u)
    hope = (highest - q) * share
    if rewards_are_learnt(b):
        deviation, share = reward_deviation(b, s, u), reward_share(b, s, u)
        variance, hope = variance + deviation**2, hope + deviation * sqrt(share)
    return sqrt(variance), share, hope
