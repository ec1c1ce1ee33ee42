"""Agents that plan on the steps that they have seen, and take little but the range of rewards from the prior.

Both solve an MDP with one more state, *beyond*, which is never left. It is where a pair leads as far as it is unknown.
"""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.agents.samplers import Period
from brlbench.arrays import Array
from brlbench.contract.hooks import Demands
from brlbench.fields import Number, Positive, Steps
from brlbench.kernels.jit import inline
from brlbench.kernels.loops import copy_into
from brlbench.kernels.streams import argmax
from brlbench.kernels.variates import normal
from brlbench.problems.distribution import Distribution
from brlbench.problems.mixture import Mixture
from brlbench.protocol import Protocol
from brlbench.solvers.merged import Merged, merged, merged_bytes, rows_of, solve_stage


class Experience(NamedTuple):
    """A row is an allowed pair. The last is that of the state beyond."""

    visits: Array  # [row]
    earned: Array  # [row]: in all
    distinct: Array  # [row]: how many successors it has shown
    successor: Array  # [row, i]
    times: Array  # [row, i]
    model: Merged
    q: Array  # [steps left − 1, or 0 without stages; state, action]
    planned: Array  # [1]: how many of those stages are up to date
    stages: int


class Optimism(NamedTuple):
    seen: Experience
    untried: Array  # [action]: scratch
    enough: int  # visits
    highest: float  # reward


class Regression(NamedTuple):
    seen: Experience
    steps: Array  # [1]
    period: int
    noise: float
    prior_mean: float
    prior_visits: float  # as how many steps the prior weighs


def _experience(prior: Distribution, protocol: Protocol, reward_beyond: float) -> Experience:
    states, actions, rows = prior.states + 1, prior.actions, int(prior.allowed.sum()) + 1
    discount = 1 if protocol.stages else protocol.stationary_discount
    model = merged(states, actions, rows, discount, prior.reward_scale, states)
    model.first_row[1:] = np.append(prior.allowed, np.arange(actions) == 0).cumsum()
    model.reward[-1] = reward_beyond
    visits, distinct = np.zeros((2, rows), np.int64)
    successor, times = np.zeros((2, rows, prior.states), np.int64)
    q, planned = np.zeros((protocol.stages or 1, prior.states, actions)), np.zeros(1, np.int64)
    return Experience(visits, np.zeros(rows), distinct, successor, times, model, q, planned, protocol.stages)


def _demands(prior: Distribution, protocol: Protocol, plans_per_step: float) -> Demands:
    rows, sweeps = prior.states * prior.actions, protocol.stages or 100
    memory = merged_bytes(rows, prior.states) + rows * (16 * prior.states + 8 * protocol.stages)
    return Demands(50e-9 + plans_per_step * rows * (20e-9 + 4e-9 * sweeps), memory)


@inline
def _forget(e: Experience) -> None:
    e.visits[:], e.earned[:], e.distinct[:], e.model.value[:], e.planned[0] = 0, 0, 0, 0, 0


@inline
def _record(e: Experience, row: int, y: int, reward: float) -> None:
    i = 0
    while i < e.distinct[row] and e.successor[row, i] != y:
        i += 1
    if i == e.distinct[row]:
        e.successor[row, i], e.times[row, i], e.distinct[row] = y, 0, i + 1
    e.times[row, i] += 1
    e.visits[row] += 1
    e.earned[row] += reward


@inline
def _write_row(e: Experience, row: int, share: float) -> None:
    """Each step seen gets that share of the probability, and the rest leads beyond. Rows are written in order."""
    m, end = e.model, np.int64(e.model.first_entry[row])
    for i in range(e.distinct[row] if share else 0):
        m.successor[end], m.probability[end], end = e.successor[row, i], share * e.times[row, i], end + 1
    m.successor[end], m.probability[end] = len(m.value) - 1, 1 - share * e.visits[row]
    m.first_entry[row + 1] = end + 1


@inline
def _solve(e: Experience, stage: int) -> None:
    if not stage:
        _write_row(e, len(e.visits) - 1, 0.0)
    solve_stage(e.model, stage, e.stages)
    copy_into(e.q[stage], e.model.q)  # which ends with the state beyond
    e.planned[0] = stage + 1


@inline
def _plan_optimistically(m: Optimism, stages: int) -> None:
    e = m.seen
    for row in range(len(e.visits) - 1):
        is_known = e.visits[row] == m.enough
        _write_row(e, row, is_known / m.enough)
        e.model.reward[row] = e.earned[row] / m.enough if is_known else m.highest
    for stage in range(stages):
        _solve(e, stage)


@inline
def _plan_with_noise(m: Regression, rng: Array) -> None:
    """Q(x, u) is the mean of r + γ max Q(y, ·) over the steps seen and the prior's, plus the posterior's noise."""
    e = m.seen
    for row in range(len(e.visits) - 1):
        _write_row(e, row, 1 / (e.visits[row] + m.prior_visits))
    for stage in range(len(e.q)):
        for row in range(len(e.visits) - 1):
            share = 1 / (e.visits[row] + m.prior_visits)
            mean = share * (e.earned[row] + m.prior_visits * m.prior_mean)
            e.model.reward[row] = mean + m.noise * sqrt(share) * normal(rng)
        _solve(e, stage)


class RMax(CompiledAgent):
    """Takes a pair to pay the highest reward for ever, until it knows the pair (Brafman and Tennenholtz 2002)."""

    visits: Steps = Field(5, description="after which a pair is known; 1 by default in a mixture with no chance in it")

    def defaults(self, prior: Distribution, protocol: Protocol) -> dict[str, Any]:
        return {"visits": 1} if isinstance(prior, Mixture) and prior.weighted.table.variants.have_no_chance else {}

    def allocate(self, prior: Distribution, protocol: Protocol) -> Optimism:
        highest = float(prior.reward_prior.extent.max())
        return Optimism(_experience(prior, protocol, highest), np.zeros(prior.actions), self.visits, highest)

    @staticmethod
    def reset(m: Optimism, rng: Array) -> None:
        _forget(m.seen)

    @staticmethod
    def act(m: Optimism, x: int, rng: Array, steps_left: int) -> int:
        e, stages, unknown = m.seen, min(steps_left, len(m.seen.q)), 0
        m.untried[:] = 0
        for u in range(len(m.untried)):
            for row in rows_of(e.model, x, u):
                if e.visits[row] < m.enough:
                    m.untried[u], unknown = 1, unknown + 1
        if unknown:  # nothing is worth more, so no plan is needed
            return argmax(m.untried, rng)
        if e.planned[0] < stages:
            _plan_optimistically(m, stages)
        return argmax(e.q[stages - 1, x], rng)

    @staticmethod
    def observe(m: Optimism, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        for row in rows_of(m.seen.model, x, u):
            if m.seen.visits[row] < m.enough:
                _record(m.seen, row, y, reward)
                if m.seen.visits[row] == m.enough:
                    m.seen.planned[0] = 0

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return _demands(prior, protocol, min(0.2, prior.states * prior.actions / protocol.horizon))


class RLSVI(CompiledAgent):
    """Acts on a table of values that is fitted to its steps with random noise added (Osband et al. 2016)."""

    noise: Positive | None = Field(None, description="the sd of what it adds to a reward; half the rewards' range")
    prior_mean: Number | None = Field(None, description="of each Q; the middle of the range of values")
    prior_sd: Positive | None = Field(None, description="of each Q; half the range of values")
    period: Period = 10

    def defaults(self, prior: Distribution, protocol: Protocol) -> dict[str, Any]:
        return {"period": protocol.reset_every} if protocol.reset_every else {}

    def allocate(self, prior: Distribution, protocol: Protocol) -> Regression:
        extent, steps = prior.reward_prior.extent, protocol.stages or 1 / (1 - protocol.stationary_discount)
        middle, half_range = (extent.min() + extent.max()) / 2, np.ptp(extent) / 2 or 1
        noise, sd = self.noise or half_range, self.prior_sd or steps * half_range
        mean = steps * middle if self.prior_mean is None else self.prior_mean
        numbers = float(noise), float(mean), float(noise / sd) ** 2
        return Regression(_experience(prior, protocol, 0), np.zeros(1, np.int64), self.period, *numbers)

    @staticmethod
    def reset(m: Regression, rng: Array) -> None:
        _forget(m.seen)
        m.steps[0] = 0

    @staticmethod
    def act(m: Regression, x: int, rng: Array, steps_left: int) -> int:
        if not m.seen.planned[0]:
            _plan_with_noise(m, rng)
        return argmax(m.seen.q[min(steps_left, len(m.seen.q)) - 1, x], rng)

    @staticmethod
    def observe(m: Regression, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        for row in rows_of(m.seen.model, x, u):
            _record(m.seen, row, y, reward)
        m.steps[0] += 1
        if m.steps[0] % m.period == 0:
            m.seen.planned[0] = 0

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return _demands(prior, protocol, (6 if protocol.stages else 1) / self.period)  # most of it is the noise
