"""Rows with a Dirichlet each, and rows that are certain."""

from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs import belief
from brlbench.beliefs.belief import Belief, Undo
from brlbench.beliefs.listing import Table, stored
from brlbench.kernels.loops import copy_into
from brlbench.kernels.streams import uniform
from brlbench.kernels.variates import dirichlet


class CertainRows(NamedTuple):
    pass


class Certain(NamedTuple):
    counts: Table  # probabilities

    def state(self) -> CertainRows:
        return CertainRows()

    def to_arrays(self) -> dict[str, Array]:
        return stored("probabilities", self.counts)


class DirichletRows(NamedTuple):
    prior: Array  # the belief's `counts` and `total` are the whole posterior


class Dirichlet(NamedTuple):
    counts: Table

    def state(self) -> DirichletRows:
        return DirichletRows(np.array(self.counts, order="C"))

    def to_arrays(self) -> dict[str, Array]:
        return stored("counts", self.counts)


@belief.forget_rows.register(DirichletRows)
def _forget(b: Belief) -> None:
    copy_into(b.counts, b.rows.prior)


@belief.tally.register(DirichletRows)
def _tally(b: Belief, x: int, u: int, y: int) -> Undo:
    pair, step = (np.uint64(x), np.uint64(u)), (np.uint64(x), np.uint64(u), np.uint64(y))
    before = b.counts[step], b.total[pair]
    b.counts[step], b.total[pair] = before[0] + 1, before[1] + 1
    return before


@belief.untally.register(DirichletRows)
def _untally(b: Belief, x: int, u: int, y: int, undo: Undo) -> None:
    b.counts[x, u, y], b.total[x, u] = undo


@belief.tabulate_step.register(DirichletRows)
def _tabulate_step(b: Belief, x: int, u: int, y: int) -> None:
    b.earned[np.uint64(x), np.uint64(u)] += b.rewards[np.uint64(x), np.uint64(u), np.uint64(y)]


@belief.row_share.register(DirichletRows)
def share_of_one_count(b: Belief, x: int, u: int) -> float:
    return 1 / (b.total[x, u] + 1)


@belief.predict.register(DirichletRows)
def _predict(b: Belief, x: int, u: int, rng: Array) -> int:
    """Without a branch to mispredict."""
    counts, y, reached = b.counts[x, u], 0, 0.0
    target = uniform(rng) * b.total[x, u]
    for i in range(len(counts) - 1):
        reached += counts[i]
        y += reached <= target
    return y


@belief.draw_row.register(DirichletRows)
def _draw_row(b: Belief, x: int, u: int, model: np.uint64, rng: Array, out: Array) -> None:
    dirichlet(rng, b.counts[x, u], out)
