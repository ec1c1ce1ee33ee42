"""Dirichlet rows as cumulative counts, so that a planner counts or predicts a step in a few vector operations."""

from math import prod
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs import belief
from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.belief import Belief, Undo
from brlbench.beliefs.masks import mask_of
from brlbench.kernels.jit import by_kind, inline
from brlbench.kernels.loops import copy_into
from brlbench.kernels.simd import WIDTH, add_scaled, blocks, count_up_to, load, store
from brlbench.kernels.sizes import Size, assume, known, pasted


class CumulativeRows(NamedTuple):
    """Each row is padded with its total to whole blocks."""

    prior: Array  # [place × actions + action, next state]
    seen: Array  # the same: whole numbers, so that a step is taken back exactly
    below: Array  # the same: the sum of the two
    steps: Array  # [next state]: what a step to it adds to a row
    one_block: Size


def cumulative(prior: Assumptions, lanes: int) -> Belief:
    """A copy of a plain prior for each lane: a row leaves the *place* lane × states + state, and leads to a state.

    Predict by `predict_with`. The tables `counts` and `total` stay at the prior.
    """
    counts, rewards = (np.tile(np.asarray(table), (lanes, 1, 1)) for table in (prior.rows.counts, prior.rewards.means))
    pairs, states = counts.shape[:2], counts.shape[2]
    (first, seen, below), steps = blocks(3, prod(pairs), states), blocks(states, states)
    first[:, :states], steps[:, :states] = counts.reshape(-1, states), np.eye(states)
    for table in (first, steps):
        np.cumsum(table, axis=1, out=table)
    rows = CumulativeRows(first, seen, below, steps, known(1) if states <= WIDTH else ())
    mask = mask_of(prior.allowed, lanes)
    return Belief(counts, np.zeros(pairs), rewards, np.zeros(pairs), rows, prior.rewards.state(), mask)


@pasted
def _row(b: Belief, x: int, u: int) -> np.uint64:
    if len(b.rows.one_block):
        assume(b.rows.prior.shape[1] == WIDTH)
        assume(b.rows.seen.shape[1] == WIDTH)
        assume(b.rows.below.shape[1] == WIDTH)
        assume(b.rows.steps.shape[1] == WIDTH)
    return np.uint64(np.int64(x) * b.total.shape[1] + np.int64(u))


@inline
def _add(b: Belief, x: int, u: int, y: int, times: float) -> None:
    rows, row = b.rows, _row(b, x, u)
    for at in range(0, rows.seen.shape[1], WIDTH):
        seen = add_scaled(load(rows.seen[row], at), times, load(rows.steps[np.uint64(y)], at))
        store(rows.seen[row], at, seen)
        store(rows.below[row], at, add_scaled(load(rows.prior[row], at), 1.0, seen))


@belief.forget_rows.register(CumulativeRows)
def _forget(b: Belief) -> None:
    b.rows.seen[:] = 0
    copy_into(b.rows.below, b.rows.prior)


@belief.tally.register(CumulativeRows)
def _tally(b: Belief, x: int, u: int, y: int) -> Undo:
    _add(b, x, u, y, 1.0)
    return 0.0, 0.0


@belief.untally.register(CumulativeRows)
def _untally(b: Belief, x: int, u: int, y: int, undo: Undo) -> None:
    _add(b, x, u, y, -1.0)


@by_kind("rows")
def predict_with(b: Belief, x: int, u: int, word: np.uint64, rng: Array) -> np.uint64:
    """`predict`, which may go by the upper bits of a random word and spare the stream."""
    return np.uint64(belief.predict(b, x, u, rng))


@predict_with.register(CumulativeRows)
def _predict_with(b: Belief, x: int, u: int, word: np.uint64, rng: Array) -> np.uint64:
    below, y = b.rows.below[_row(b, x, u)], np.uint64(0)
    target = np.int64(word >> np.uint64(12)) * 2.0**-52 * below[len(below) - 1]
    for at in range(0, len(below), WIDTH):
        y += count_up_to(load(below, at), target)
    return y
