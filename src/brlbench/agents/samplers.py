"""Agents that draw models from the posterior, solve them, and act on the result until they draw again."""

import warnings
from math import inf, sqrt
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.agents.hidden import DrawnWalks, can_draw_walks, drawing
from brlbench.arrays import Array
from brlbench.beliefs.draws import (
    MOST_FLOOR,
    Source,
    draw_rows,
    draws_needed,
    drift,
    forget_all,
    mark,
    record,
    room_for,
    source,
    source_bytes,
)
from brlbench.beliefs.listing import floor_of
from brlbench.beliefs.masks import allows
from brlbench.beliefs.mixture import Weighted
from brlbench.beliefs.sparse import Sparse
from brlbench.contract.hooks import Demands
from brlbench.contract.lanes import Kernels, adapt
from brlbench.errors import Error
from brlbench.fields import Positive, Simulations, Steps
from brlbench.kernels.jit import inline, kernel
from brlbench.kernels.streams import argmax
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol
from brlbench.solvers.merged import Merged, merged, merged_bytes, solve_stage

Visits = Annotated[Steps, Field(description="B: draw again when a pair is visited for the B-th time")]
Period = Annotated[Steps, Field(description="steps between draws; with resets, the round by default")]
Variance = Annotated[
    Positive, Field(examples=[0.1], description="ε: a pair gets ⌈its largest marginal variance / ε⌉ draws")
]


class Rule(NamedTuple):
    """How much to draw, and when. Zero turns a trigger off."""

    models: int = 1  # solved apart
    merged_draws: int = 1  # of each pair in a model, unless `epsilon` decides
    epsilon: float = 0.0
    visits: int = 0
    period: int = 0
    delta: float = 0.0


class Sampling(NamedTuple):
    rule: Rule
    belief: Source
    model: Merged
    q: Array  # [steps left − 1, or 0 without stages; state, action]: the highest over the models
    visits: Array  # [state, action]
    steps: Array  # [1]
    stale: Array  # [1]: whether to draw before the next action
    rows_drawn: Array  # [1]
    stages: int
    pairs: int  # that are allowed


@inline
def _draw_model(m: Sampling, rng: Array) -> None:
    states, actions = m.visits.shape
    rows = 0
    for x in range(states):
        for u in range(actions):
            if allows(m.belief.excess.mask, x, u):
                rows += draws_needed(m.belief, x, u, m.rule.epsilon) if m.rule.epsilon else m.rule.merged_draws
            m.model.first_row[x * actions + u + 1] = rows
            mark(m.belief, x, u)
    draw_rows(m.belief.excess, m.belief, m.model, rng)
    m.rows_drawn[0] += rows


@kernel
def _replan(m: Sampling, rng: Array) -> None:
    m.q[:] = -inf
    for _ in range(m.rule.models):
        _draw_model(m, rng)
        for stage in range(len(m.q)):
            solve_stage(m.model, stage, m.stages)
            for x in range(m.q.shape[1]):
                for u in range(m.q.shape[2]):
                    m.q[stage, x, u] = max(m.q[stage, x, u], m.model.q[x, u])
    m.stale[0] = False


class Sampler(CompiledAgent):
    results_revision: ClassVar = 2

    def _rule(self) -> Rule:
        raise NotImplementedError

    def allocate(self, prior: Distribution, protocol: Protocol) -> Sampling:
        discount = 1 if protocol.stages else protocol.stationary_discount
        pairs, draws = (prior.states, prior.actions), self._most_draws(prior)
        assumed = prior.compact(MOST_FLOOR)
        return Sampling(
            rule=self._rule(),
            belief=source(assumed, int(draws.max())),
            model=merged(*pairs, int(draws.sum()), discount, prior.reward_scale, room_for(assumed)),
            q=np.zeros((protocol.stages or 1, *pairs)),
            visits=np.zeros(pairs, np.int64),
            steps=np.zeros(1, np.int64),
            stale=np.zeros(1, bool),
            rows_drawn=np.zeros(1, np.int64),
            stages=protocol.stages,
            pairs=int(prior.allowed.sum()),
        )

    @staticmethod
    def reset(m: Sampling, rng: Array) -> None:
        forget_all(m.belief)
        m.model.value[:] = 0
        m.visits[:] = 0
        m.steps[0], m.rows_drawn[0], m.stale[0] = 0, 0, True

    @staticmethod
    def act(m: Sampling, x: int, rng: Array, steps_left: int) -> int:
        if m.stale[0]:
            _replan(m, rng)
        return argmax(m.q[min(steps_left, len(m.q)) - 1, x], rng)

    @staticmethod
    def observe(m: Sampling, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        record(m.belief, x, u, y, reward)
        m.visits[x, u] += 1
        m.steps[0] += 1
        if (
            m.visits[x, u] == m.rule.visits
            or (m.rule.period and m.steps[0] % m.rule.period == 0)
            or (m.rule.delta and drift(m.belief, x, u) > m.rule.delta)
        ):
            m.stale[0] = True

    def models_sampled(self, memory: Sampling) -> float:
        return float(memory.rows_drawn[0] / memory.pairs)

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        if self._rule().epsilon and (
            prior.reward_prior.is_learnt or isinstance(prior.assumptions.rows, Sparse | Weighted)
        ):
            raise Error(
                f"{self!r} goes by the variance of Dirichlet rows alone, so it suits neither unknown rewards, "
                "a mixture nor the sparse prior; try boss or psrl"
            )

    def _most_draws(self, prior: Distribution) -> Array:
        """[state, action]"""
        rule = self._rule()
        if not rule.epsilon:
            return np.full((prior.states, prior.actions), float(rule.merged_draws))
        largest_variance = 0.25 / (prior.assumptions.rows.counts.sum(axis=2) + 1)  # whatever is observed
        return np.floor(largest_variance / max(rule.epsilon, 1e-100)) + 2

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        rule, pairs, draws = self._rule(), prior.states * prior.actions, self._most_draws(prior)
        rows = rule.models * (max(pairs, draws.sum() / 4) if rule.epsilon else draws.sum())
        assumed = prior.compact(MOST_FLOOR)
        entries = min(
            np.count_nonzero(assumed.by_slot[0].counts) / pairs + 12 * floor_of(assumed.rows.counts).any(), 12
        )
        draws_per_step = 1 / rule.period if rule.period else 0.2 / rule.delta if rule.delta else 0.01
        memory = merged_bytes(draws.sum(), room_for(assumed)) + source_bytes(assumed, draws.max())
        seconds = 30e-9 + float(draws_per_step * rows * entries) * (25e-9 + 1e-9 * protocol.stages)
        return Demands(seconds, float(memory) + 8 * pairs * protocol.stages)


class BOSS(Sampler):
    """Best of sampled set: the merged MDP of K draws a pair (Asmuth et al. 2009)."""

    samples: Simulations = Field(5, description="K")
    visits: Visits = 10

    def _rule(self) -> Rule:
        return Rule(merged_draws=self.samples, visits=self.visits)


class SmartSampler(Sampler):
    """BOSS with K for each pair from its posterior variance (Castro and Precup 2010)."""

    epsilon: Variance
    visits: Visits = 10

    def _rule(self) -> Rule:
        return Rule(epsilon=self.epsilon, visits=self.visits)


class SmarterSampler(Sampler):
    """SmartSampler that draws again when the posterior has drifted; also known as SBOSS."""

    epsilon: Variance
    delta: Positive = Field(examples=[1], description="δ: the drift, in standard deviations, past which it draws again")

    def _rule(self) -> Rule:
        return Rule(epsilon=self.epsilon, delta=self.delta)

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        super().check(prior, protocol)
        largest_drift = 2 * sqrt(2 * (prior.states - 1))
        if self.delta >= largest_drift and (prior.counts == 1 / prior.states).all():
            warnings.warn(
                f"{self!r} never draws again: under this prior, drift stays below {largest_drift:.3g}", stacklevel=1
            )


class Periodic(Sampler):
    def defaults(self, prior: Distribution, protocol: Protocol) -> dict[str, Any]:
        return {"period": protocol.reset_every} if protocol.reset_every else {}


class NaiveBayes(Periodic):
    """K models solved apart; acts on the highest of their Q-values."""

    samples: Simulations = Field(5, description="K")
    period: Period = 10

    def _rule(self) -> Rule:
        return Rule(models=self.samples, period=self.period)


class OptimisticPSRL(NaiveBayes):
    """`naive_bayes` under the name that later papers use."""

    samples: Simulations = Field(10, description="K")


class PSRL(Periodic):
    """Posterior sampling: acts optimally for one drawn model (Strens 2000)."""

    period: Period = 10

    def _rule(self) -> Rule:
        return Rule(period=self.period)

    def lane_kernels(self, prior: Distribution, protocol: Protocol) -> Kernels | None:
        return adapt(DrawnWalks) if can_draw_walks(prior, protocol) else None

    def allocate(self, prior: Distribution, protocol: Protocol) -> Any:
        if can_draw_walks(prior, protocol):
            return drawing(prior, protocol, self.period)
        return super().allocate(prior, protocol)
