"""Bayesian optimistic local transitions."""

from math import inf
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.agents.greedy import mean_model_demands
from brlbench.arrays import Array
from brlbench.beliefs.belief import Belief, count, forget, rows_are_linked
from brlbench.beliefs.masks import if_allowed
from brlbench.beliefs.mean_model import solver_for
from brlbench.contract.hooks import Demands
from brlbench.errors import Error
from brlbench.fields import NonNegative
from brlbench.kernels.jit import by_kind, inline, kernel
from brlbench.kernels.loops import copy_into
from brlbench.kernels.sizes import pin
from brlbench.kernels.streams import argmax
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol
from brlbench.solvers.planning import action_values, finish, set_row, settle, solve_afresh, solve_again, value
from brlbench.solvers.slots import state_in

_PASSES = 1_000  # never reached, unless rounding errors make equal successors outbid each other


class Optimism(NamedTuple):
    belief: Belief
    solver: Any  # that plans without an end
    favourite: Array  # [state, action]: the slot that gets the extra counts
    boosted: Array  # [slot]: scratch
    q: Array  # [action]
    eta: float


class StagedOptimism(NamedTuple):
    """For the steps left, each of which has favourites of its own."""

    belief: Belief
    values: Array  # [steps left, state]
    q: Array  # [action]
    eta: float


@inline
def _write_row(m: Optimism, x: int, u: int) -> None:
    copy_into(m.boosted, m.belief.counts[x, u])
    m.boosted[m.favourite[x, u]] += m.eta
    total = m.belief.total[x, u] + m.eta
    earned = m.belief.earned[x, u] + m.eta * m.belief.rewards[x, u, m.favourite[x, u]]
    set_row(m.solver, x, u, m.boosted, total, if_allowed(m.belief.mask, x, u, earned / total))


@kernel
def _write_rows(m: Optimism) -> None:
    for x in range(m.favourite.shape[0]):
        for u in range(m.favourite.shape[1]):
            _write_row(m, x, u)


@kernel
def _revise(m: Optimism, x: int, u: int) -> None:
    _write_row(m, x, u)
    settle(m.solver, x, u)


@inline
def _worth(m: Optimism, x: int, u: int, y: int) -> float:
    worth = m.belief.rewards[x, u, y] + m.solver.discount * value(m.solver, state_in(m.belief.slots, x, u, y))
    return worth if m.belief.counts[x, u, y] > 0 else -inf


@inline
def _to_beat(m: Optimism, x: int, u: int) -> float:
    worth = _worth(m, x, u, m.favourite[x, u])
    return worth + m.solver.tolerance + (m.solver.care.relative_error * abs(worth) if worth > -inf else 0.0)


@kernel
def _choose_favourites(m: Optimism) -> None:
    """Policy iteration on the choice of successors: each change raises values, so it ends at the optimum."""
    pin(len(m.boosted), m.solver.known_states)
    for _ in range(_PASSES):
        finish(m.solver)
        changed = False
        for x in range(m.favourite.shape[0]):
            for u in range(m.favourite.shape[1]):
                to_beat = _to_beat(m, x, u)
                for y in range(len(m.boosted)):
                    if _worth(m, x, u, y) > to_beat:
                        m.favourite[x, u], changed = y, True
                        _revise(m, x, u)
                        to_beat = _to_beat(m, x, u)
        if not changed:
            return


@by_kind()
def _restart(m: StagedOptimism) -> None:
    pass


@_restart.register(Optimism)
def _restart_solver(m: Optimism) -> None:
    m.favourite[:] = 0
    _write_rows(m)
    solve_afresh(m.solver)
    _choose_favourites(m)


@by_kind()
def _follow(m: StagedOptimism, x: int, u: int) -> None:
    pass


@_follow.register(Optimism)
def _follow_with_solver(m: Optimism, x: int, u: int) -> None:
    if rows_are_linked(m.belief):
        _write_rows(m)
        solve_again(m.solver)
    else:
        _revise(m, x, u)
    _choose_favourites(m)


@inline
def _optimistic_q(m: StagedOptimism, x: int, u: int, later: Array) -> float:
    expected, best = 0.0, -inf
    for y in range(m.belief.counts.shape[2]):
        worth = m.belief.rewards[x, u, y] + later[state_in(m.belief.slots, x, u, y)]
        expected += m.belief.counts[x, u, y] * worth
        best = max(best, worth if m.belief.counts[x, u, y] > 0 else -inf)
    return if_allowed(m.belief.mask, x, u, (expected + m.eta * best) / (m.belief.total[x, u] + m.eta))


@by_kind()
def _write_q(m: StagedOptimism, x: int, steps_left: int) -> None:
    stages = min(steps_left, len(m.values))
    for stage in range(1, stages):
        for state in range(m.values.shape[1]):
            m.values[stage, state] = -inf
            for u in range(len(m.q)):
                m.values[stage, state] = max(m.values[stage, state], _optimistic_q(m, state, u, m.values[stage - 1]))
    for u in range(len(m.q)):
        m.q[u] = _optimistic_q(m, x, u, m.values[stages - 1])


@_write_q.register(Optimism)
def _read_q(m: Optimism, x: int, steps_left: int) -> None:
    action_values(m.solver, x, steps_left, m.q)


class BOLT(CompiledAgent):
    """Greedy on the mean model, as if each action had had its best outcome η more times (Araya-López et al. 2012)."""

    eta: NonNegative = Field(examples=[1], description="η, given only to a successor that the posterior holds possible")

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        if prior.is_mixture:
            raise Error(f"{self!r} adds to counts, which a mixture does not have; try `boss`, or the prior `vague`")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Optimism | StagedOptimism:
        assumed = prior.compact(most_floor=0)
        belief, q = assumed.belief(), np.zeros(prior.actions)
        if protocol.stages:
            return StagedOptimism(belief, np.zeros((protocol.stages, prior.states)), q, self.eta)
        solver = solver_for(assumed, protocol.stationary_discount, stages=0)
        return Optimism(
            belief, solver, np.zeros(belief.total.shape, np.uint16), np.zeros(assumed.row_length), q, self.eta
        )

    @staticmethod
    def reset(m: Optimism, rng: Array) -> None:
        forget(m.belief)
        _restart(m)

    @staticmethod
    def act(m: Optimism, x: int, rng: Array, steps_left: int) -> int:
        _write_q(m, x, steps_left)
        return argmax(m.q, rng)

    @staticmethod
    def observe(m: Optimism, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        count(m.belief, x, u, y, reward)
        _follow(m, x, u)

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        solving = mean_model_demands(assumed := prior.compact(most_floor=0), protocol)
        choosing = 1.2e-9 * prior.allowed.size * assumed.row_length * (1 + protocol.stages / 2)
        return solving._replace(seconds_per_step=solving.seconds_per_step + choosing)
