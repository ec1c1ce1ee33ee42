"""Backward induction: V_k(x) = max_u r(x, u) + γ Σ_y P(x, u, y) V_{k−1}(y), with k steps left and V_0 = 0."""

from typing import Any, NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import by_kind, inline, kernel
from brlbench.kernels.loops import mean
from brlbench.kernels.simd import WIDTH, add_scaled, blocks, load, store
from brlbench.kernels.sizes import Size
from brlbench.solvers import planning
from brlbench.solvers.slots import BY_STATE, BySuccessor, Slots, Weights, ahead, weights_for, write_weights


class Listed(NamedTuple):
    """Rows of a few successors each, padded with weights of 0."""

    successor: Array  # [row, i]
    weight: Array  # the same: γP


class Induction(NamedTuple):
    weights: Any  # [next state, row]: γP; or Listed, or Weights
    reward: Array  # [row]: expected
    q: Array  # [row]: of the last backup
    values: Array  # [steps left, state]
    solved: Array  # [1]: up to how many steps left the values are current
    actions: int
    discount: float
    known_actions: Size = ()


def induction(
    states: int, actions: int, discount: float, stages: int, width: int = 0, slots: Slots = BY_STATE
) -> Induction:
    """With a `width`, no row may have more successors than that."""
    rows, reward, q = (states * actions, width), blocks(states * actions), blocks(states * actions)
    if isinstance(slots, BySuccessor):
        weights: Any = weights_for(slots)
    else:
        weights = Listed(np.zeros(rows, np.uint16), np.zeros(rows)) if width else blocks(states, states * actions)
    return Induction(weights, reward, q, np.zeros((stages + 1, states)), np.zeros(1, int), actions, float(discount))


@planning.set_row.register(Induction)
def _set_row(s: Induction, x: int, u: int, counts: Array, total: float, reward: float) -> None:
    row = np.uint64(x * s.actions + u)
    _write_weights(s, row, counts, s.discount / total)
    s.reward[row] = reward


@by_kind("weights")
def _write_weights(s: Induction, row: np.uint64, counts: Array, scale: float) -> None:
    for y in range(len(s.weights)):
        s.weights[y, row] = counts[y] * scale


@_write_weights.register(Listed)
def _list_weights(s: Induction, row: np.uint64, counts: Array, scale: float) -> None:
    clear_row(s, row)
    for y in range(len(counts)):
        if counts[y]:
            add_weight(s, row, y, counts[y] * scale)


@_write_weights.register(Weights)
def _write_by_slot(s: Induction, row: np.uint64, counts: Array, scale: float) -> None:
    write_weights(s.weights, row, counts, scale)


@inline
def clear_row(s: Induction, row: np.uint64) -> None:
    """This and the next are for listed rows."""
    for i in range(s.weights.weight.shape[1]):
        s.weights.weight[row, i] = 0


@inline
def add_weight(s: Induction, row: np.uint64, y: int, weight: float) -> None:
    successors, weights = s.weights.successor[row], s.weights.weight[row]
    for i in range(len(weights)):
        if not weights[i] or successors[i] == y:
            successors[i], weights[i] = y, weights[i] + weight
            return


@by_kind("weights")
def _q(s: Induction, row: np.uint64, later: Array) -> float:
    q = s.reward[row]
    for y in range(len(s.weights)):
        q += s.weights[y, row] * later[y]
    return q


@_q.register(Listed)
def _listed_q(s: Induction, row: np.uint64, later: Array) -> float:
    q = s.reward[row]
    for i in range(s.weights.weight.shape[1]):
        q += s.weights.weight[row, i] * later[s.weights.successor[row, i]]
    return q


@_q.register(Weights)
def _q_by_slot(s: Induction, row: np.uint64, later: Array) -> float:
    return s.reward[row] + ahead(s.weights, row, later, mean(later) if s.weights.anywhere[row] else 0.0)


@by_kind("weights")
def back_up(s: Induction, later: Array) -> None:
    """Every row's Q, given the values one step later."""
    _back_up_by_blocks(s, later)


@back_up.register(Listed)
def _back_up_listed(s: Induction, later: Array) -> None:
    for row in range(len(s.weights.weight)):
        s.q[row] = _q(s, np.uint64(row), later)


@back_up.register(Weights)
def _back_up_by_slot(s: Induction, later: Array) -> None:
    mean_later = mean(later)
    for row in range(len(s.weights.weight)):
        s.q[row] = s.reward[row] + ahead(s.weights, np.uint64(row), later, mean_later)


@kernel
def _back_up_by_blocks(s: Induction, later: Array) -> None:
    for at in range(0, len(s.q), WIDTH):
        store(s.q, at, load(s.reward, at))
    for y in range(len(later)):
        for at in range(0, len(s.q), WIDTH):
            store(s.q, at, add_scaled(load(s.q, at), later[y], load(s.weights[y], at)))


@inline
def take_best(s: Induction, values: Array) -> None:
    for x in range(len(values)):
        best = s.q[np.uint64(x * s.actions)]
        for u in range(1, s.actions):
            best = max(best, s.q[np.uint64(x * s.actions + u)])
        values[x] = best


@planning.solve_afresh.register(Induction)
@planning.solve_again.register(Induction)
def _outdate(s: Induction) -> None:
    s.solved[0] = 0


@planning.settle.register(Induction)
def _settle(s: Induction, x: int, u: int) -> None:
    s.solved[0] = 0


@planning.action_values.register(Induction)
def _action_values(s: Induction, x: int, steps_left: int, out: Array) -> None:
    later = min(steps_left, len(s.values)) - 1
    for stage in range(s.solved[0], later):
        back_up(s, s.values[stage])
        take_best(s, s.values[stage + 1])
        s.solved[0] = stage + 1
    for u in range(s.actions):
        out[u] = _q(s, np.uint64(x * s.actions + u), s.values[later])
