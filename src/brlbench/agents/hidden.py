"""Agents on mixtures with no chance in them, such as rooms: the one that plays the floor, and posterior sampling."""

from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.arrays import Array
from brlbench.beliefs.belief import Belief, count, forget
from brlbench.beliefs.hypotheses import variant_of
from brlbench.beliefs.masks import allows, random_action
from brlbench.beliefs.mixture import Posterior, draw_hypothesis, start_over, update
from brlbench.contract.hooks import Demands
from brlbench.errors import Error
from brlbench.fields import Depth
from brlbench.hidden.walks import BEAM, best_walks, objection_to_walks
from brlbench.kernels.jit import inline, kernel
from brlbench.kernels.sizes import Size, known
from brlbench.kernels.streams import argmax
from brlbench.problems.distribution import Distribution
from brlbench.problems.mixture import Mixture
from brlbench.protocol import Protocol


class Walker(NamedTuple):
    belief: Belief
    actions: Array  # [hypothesis, step]
    steps: Array  # [1]


class BeamSearch(CompiledAgent):
    """For mixtures with no chance in them, such as rooms: the walk that gives their floor."""

    example_test: ClassVar = "varibad_grid"

    beam: Depth = Field(BEAM, description="walks that it keeps at each step")

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        if objection := objection_to_walks(prior, protocol):
            raise Error(f"{self!r} cannot play here: {objection}")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Walker:
        assert isinstance(prior, Mixture)
        return Walker(prior.assumptions.belief(), best_walks(prior, protocol, self.beam).actions, np.zeros(1, int))

    @staticmethod
    def reset(m: Walker, rng: Array) -> None:
        forget(m.belief)
        m.steps[0] = 0

    @staticmethod
    def act(m: Walker, x: int, rng: Array) -> int:
        """All hypotheses that explain the history agree on the action."""
        u = np.int64(m.actions[draw_hypothesis(m.belief.rows, rng), min(m.steps[0], m.actions.shape[1] - 1)])
        return int(u) if allows(m.belief.mask, x, u) else random_action(m.belief.mask, x, m.belief.total.shape[1], rng)

    @staticmethod
    def observe(m: Walker, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        count(m.belief, x, u, y, reward)
        m.steps[0] += 1

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        assert isinstance(prior, Mixture)
        return Demands(1e-7 + 3e-9 * len(prior.weights), 4 * protocol.round * prior.states * len(prior.weights) + 1e8)


_STEPS, _DRAWN, _SOLVED = range(3)


class Drawing(NamedTuple):
    posterior: Posterior
    barred: Array  # [pair]: −∞ if it is forbidden, and otherwise 0
    successor: Array  # [pair]: in the hypothesis that was drawn
    reward: Array  # the same
    values: Array  # [steps left, state]
    q: Array  # [action]
    notes: Array  # the steps of this period, that hypothesis, and up to how many steps left its values are solved
    period: int
    known_actions: Size
    rows_drawn: Array  # [1]; this and the next are as other samplers have them
    pairs: int = 1


def can_draw_walks(prior: Distribution, protocol: Protocol) -> bool:
    return (
        isinstance(prior, Mixture) and protocol.stages > 0 and bool((prior.weighted.table.variants.chance == 1).all())
    )


def drawing(prior: Distribution, protocol: Protocol, period: int) -> Drawing:
    assert isinstance(prior, Mixture)
    return Drawing(
        posterior=prior.weighted.state(),
        barred=np.where(prior.allowed, 0, -np.inf).ravel(),
        successor=np.zeros(prior.allowed.size, np.uint32),
        reward=np.zeros(prior.allowed.size),
        values=np.zeros((protocol.stages, prior.states)),
        q=np.zeros(prior.actions),
        notes=np.zeros(3, np.int64),
        period=period,
        known_actions=known(prior.actions),
        rows_drawn=np.zeros(1, np.int64),
    )


@inline
def _actions(m: Drawing) -> int:
    return len(m.known_actions) or len(m.q)


@inline
def _q(m: Drawing, x: int, u: int, later: Array) -> float:
    pair = np.uint64(x * _actions(m) + u)
    return m.reward[pair] + later[m.successor[pair]]


@kernel
def _draw(m: Drawing, rng: Array) -> None:
    h, drawn = m.posterior.h, draw_hypothesis(m.posterior, rng)
    m.rows_drawn[0] += 1
    if drawn != m.notes[_DRAWN]:
        m.notes[_DRAWN], m.notes[_SOLVED] = drawn, 0
        for pair in range(len(m.reward)):
            i = np.uint64(variant_of(h, pair, np.uint64(drawn)))
            m.successor[pair], m.reward[pair] = h.variants.successor[i], h.variants.reward[i] + m.barred[pair]


@kernel
def _solve(m: Drawing, steps_left: int) -> None:
    for left in range(m.notes[_SOLVED], steps_left):
        later, now = m.values[left], m.values[left + 1]
        for x in range(len(now)):
            best = _q(m, x, 0, later)
            for u in range(1, _actions(m)):
                q = _q(m, x, u, later)
                best = q if q > best else best  # `max` also looks for NaN
            now[x] = best
    m.notes[_SOLVED] = steps_left


class DrawnWalks:
    """The kernels of `psrl` where `can_draw_walks`. They take its steps, but keep no mean model and merge no rows."""

    @staticmethod
    def reset(m: Drawing, rng: Array) -> None:
        start_over(m.posterior)
        m.notes[_STEPS], m.notes[_DRAWN], m.rows_drawn[0] = 0, -1, 0

    @staticmethod
    def act(m: Drawing, x: int, rng: Array, steps_left: int) -> int:
        if m.notes[_STEPS] >= m.period or m.notes[_DRAWN] < 0:
            m.notes[_STEPS] %= m.period
            _draw(m, rng)
        left = min(steps_left, len(m.values)) - 1
        if left > m.notes[_SOLVED]:
            _solve(m, left)
        for u in range(_actions(m)):
            m.q[u] = _q(m, x, u, m.values[left])
        return argmax(m.q[: _actions(m)], rng)

    @staticmethod
    def observe(m: Drawing, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        update(m.posterior, x * _actions(m) + u, y, reward, np.int64(1))
        m.notes[_STEPS] += 1
