"""UCRL2 (Jaksch, Ortner and Auer 2010): act optimally for the best MDP that the data leave plausible.

After t steps, with n = max(1, visits), a row may lie within √(14 S ln(2At/δ)/n) of its frequencies in the L1 norm, and
a reward, rescaled to [0, 1], within √(3.5 ln(2SAt/δ)/n) of its mean. Extended value iteration takes the best of these
in each backup. An untried pair starts from the prior's mean reward: from the lowest, narrow radii would shun it.
"""

from math import inf, log, sqrt
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.arrays import Array
from brlbench.contract.hooks import Demands
from brlbench.fields import NonNegative, Probability
from brlbench.kernels.jit import inline, kernel
from brlbench.kernels.loops import max_of
from brlbench.kernels.streams import argmax
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

_SWEEPS = 10_000  # at most: plausible MDPs that are not communicating, as with a scale of 0, need not converge
_DAMPING = 0.9  # makes a periodic MDP aperiodic, and keeps its optimal policies


class Confidence(NamedTuple):
    seen: Array  # [state, action, next state]
    visits: Array  # [state, action]
    visits_at_plan: Array  # [state, action]
    earned: Array  # [state, action]: in all, rescaled
    untried: Array  # [state, action]: the prior's mean reward, rescaled; −∞ if it is forbidden
    frequency: Array  # [state, action, next state]: this and the next two as of the last plan
    movable: Array  # [state, action]: half the L1 radius
    reward: Array  # [state, action]: optimistic
    q: Array  # [steps left − 1, or 0 without resets; state, action]
    value: Array  # [state]
    order: Array  # states by rising value
    steps: Array  # [1]
    stale: Array  # [1]
    round: int  # 0 without resets
    discount: float  # within a round
    lowest: float  # reward
    width: float  # of the range of rewards
    delta: float
    scale: float


@inline
def _widen(m: Confidence) -> None:
    states, actions = m.visits.shape
    t = max(1, m.steps[0])
    row_radius = m.scale * sqrt(14 * states * log(2 * actions * t / m.delta))
    reward_radius = m.scale * sqrt(3.5 * log(2 * states * actions * t / m.delta))
    for x in range(states):
        for u in range(actions):
            n = m.visits_at_plan[x, u] = m.visits[x, u]
            share = 1 / max(1, n)
            m.movable[x, u] = row_radius * sqrt(share) / 2
            m.reward[x, u] = (m.earned[x, u] * share if n else m.untried[x, u]) + reward_radius * sqrt(share)
            for y in range(states):
                m.frequency[x, u, y] = m.seen[x, u, y] * share if n else 1 / states


@inline
def _sort_states(m: Confidence) -> None:
    for i in range(1, len(m.order)):
        while i and m.value[m.order[i - 1]] > m.value[m.order[i]]:
            m.order[i - 1], m.order[i], i = m.order[i], m.order[i - 1], i - 1


@kernel
def _back_up(m: Confidence, q: Array) -> None:
    """Probability moves from the worst successors to the best."""
    _sort_states(m)
    best = m.value[m.order[-1]]
    for x in range(q.shape[0]):
        for u in range(q.shape[1]):
            movable, later = m.movable[x, u], best
            for i in range(len(m.order) - 1):
                y = m.order[i]
                moved = min(movable, m.frequency[x, u, y])
                later -= (m.frequency[x, u, y] - moved) * (best - m.value[y])
                movable -= moved
            q[x, u] = m.reward[x, u] + m.discount * later


@inline
def _take_best(m: Confidence, q: Array, damping: float) -> float:
    """Gives the span of the change."""
    low, high = inf, -inf
    for x in range(q.shape[0]):
        change = max_of(q[x]) - m.value[x]
        m.value[x] += damping * change
        low, high = min(low, change), max(high, change)
    return high - low


@kernel
def _plan(m: Confidence) -> None:
    _widen(m)
    m.value[:] = 0
    for sweep in range(len(m.q) if m.round else _SWEEPS):
        q = m.q[sweep if m.round else 0]
        _back_up(m, q)
        if _take_best(m, q, 1.0 if m.round else _DAMPING) < 1 / sqrt(max(1, m.steps[0])) and not m.round:
            break
    m.stale[0] = False


class UCRL2(CompiledAgent):
    """Optimism within confidence sets; of the prior it uses only the rewards' range and means (Jaksch et al. 2010)."""

    results_revision: ClassVar = 2

    delta: Annotated[Probability, Field(gt=0)] = Field(0.05, description="δ: the chance that the sets miss the MDP")
    scale: NonNegative = Field(1, description="of both radii")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Confidence:
        shape, extent = prior.counts.shape, prior.reward_prior.extent
        lowest, width = float(extent.min()), float(np.ptp(extent)) or 1.0
        expected = (prior.counts * prior.rewards).sum(axis=2) / prior.counts.sum(axis=2)
        visits, visits_at_plan, earned, movable, reward = np.zeros((5, *shape[:2]))
        return Confidence(
            seen=np.zeros(shape),
            visits=visits,
            visits_at_plan=visits_at_plan,
            earned=earned,
            untried=(expected - lowest) / width,
            frequency=np.zeros(shape),
            movable=movable,
            reward=reward,
            q=np.zeros((self._stages(prior, protocol), *shape[:2])),
            value=np.zeros(shape[0]),
            order=np.arange(shape[0]),
            steps=np.zeros(1, np.int64),
            stale=np.zeros(1, bool),
            round=protocol.reset_every,
            discount=float(protocol.discount if protocol.reset_every else 1),
            lowest=lowest,
            width=width,
            delta=self.delta,
            scale=self.scale,
        )

    @staticmethod
    def reset(m: Confidence, rng: Array) -> None:
        m.seen[:], m.visits[:], m.earned[:] = 0, 0, 0
        m.steps[0], m.stale[0] = 0, True
        for x in range(len(m.order)):
            m.order[x] = x

    @staticmethod
    def act(m: Confidence, x: int, rng: Array, steps_left: int) -> int:
        if m.stale[0]:
            _plan(m)
        return argmax(m.q[min(steps_left, len(m.q)) - 1, x], rng)

    @staticmethod
    def observe(m: Confidence, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        m.seen[x, u, y] += 1
        m.visits[x, u] += 1
        m.earned[x, u] += (reward - m.lowest) / m.width
        m.steps[0] += 1
        m.stale[0] |= m.steps[0] % m.round == 0 if m.round else m.visits[x, u] >= 2 * m.visits_at_plan[x, u]

    def _stages(self, prior: Distribution, protocol: Protocol) -> int:
        return protocol.round if protocol.reset_every else 1

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        sweeps = 1.2 if protocol.reset_every else 0.1  # a step
        memory = 16 * prior.counts.size + 8 * prior.states * prior.actions * self._stages(prior, protocol)
        return Demands(30e-9 + sweeps * 1.5e-9 * prior.counts.size, memory)
