"""Tied rows: each belongs to a group with one Dirichlet over outcomes, and says where each outcome leads."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs import belief
from brlbench.beliefs.belief import Belief, Undo, sum_row, tabulate
from brlbench.beliefs.dirichlet import share_of_one_count
from brlbench.kernels.loops import copy_into, sum_of
from brlbench.kernels.streams import number, weighted
from brlbench.kernels.variates import dirichlet


class TiedRows(NamedTuple):
    outcomes: Array  # [state, action, outcome]: its successor
    groups: Array  # [state, action]
    prior: Array  # [group, outcome]
    counts: Array  # the same, with what was seen
    drawn: Array  # [outcome]: scratch
    rng: Array  # scratch


@dataclass(frozen=True, eq=False)
class Tied:
    outcomes: Array
    groups: Array
    group_counts: Array

    @cached_property
    def counts(self) -> Array:
        counts = np.zeros((*self.groups.shape, len(self.groups)))
        np.put_along_axis(counts, self.outcomes, self.group_counts[self.groups], axis=2)
        return counts

    def state(self) -> TiedRows:
        arrays = map(np.array, (self.outcomes, self.groups, self.group_counts, self.group_counts, self.group_counts[0]))
        return TiedRows(*arrays, rng=np.zeros(1, np.uint64))  # type: ignore[misc]

    def to_arrays(self) -> dict[str, Array]:
        return {"outcomes": self.outcomes, "groups": self.groups, "group_counts": self.group_counts}


@belief.forget_rows.register(TiedRows)
def _forget(b: Belief) -> None:
    copy_into(b.rows.counts, b.rows.prior)


@belief.tally.register(TiedRows)
def _tally(b: Belief, x: int, u: int, y: int) -> Undo:
    """A successor that no outcome explains teaches nothing."""
    counts = b.rows.counts[b.rows.groups[x, u]]
    for outcome in range(len(counts)):
        if b.rows.outcomes[x, u, outcome] == y:
            before = counts[outcome]
            counts[outcome] += 1
            return float(outcome), before
    return 0.0, counts[0]


@belief.untally.register(TiedRows)
def _untally(b: Belief, x: int, u: int, y: int, undo: Undo) -> None:
    b.rows.counts[b.rows.groups[x, u], int(undo[0])] = undo[1]


@belief.tabulate.register(TiedRows)
def _tabulate(b: Belief, x: int, u: int) -> None:
    for outcome in range(b.rows.counts.shape[1]):
        b.counts[x, u, b.rows.outcomes[x, u, outcome]] = b.rows.counts[b.rows.groups[x, u], outcome]


@belief.tabulate_step.register(TiedRows)
def _tabulate_group(b: Belief, x: int, u: int, y: int) -> None:
    for state in range(b.total.shape[0]):
        for action in range(b.total.shape[1]):
            if b.rows.groups[state, action] == b.rows.groups[x, u]:
                tabulate(b, state, action)
                sum_row(b, state, action)


@belief.rows_are_linked.register(TiedRows)
def _linked(b: Belief) -> bool:
    return True


@belief.evidence.register(TiedRows)
def _evidence(b: Belief, x: int, u: int, y: int) -> int:
    for outcome in range(b.rows.counts.shape[1]):
        if b.rows.outcomes[x, u, outcome] == y:
            return b.rows.groups[x, u] * b.rows.counts.shape[1] + outcome
    return -1


belief.row_share.register(TiedRows)(share_of_one_count)


@belief.predict.register(TiedRows)
def _predict(b: Belief, x: int, u: int, rng: Array) -> int:
    counts = b.rows.counts[b.rows.groups[x, u]]
    return b.rows.outcomes[x, u, weighted(rng, counts, sum_of(counts))]


@belief.draw_row.register(TiedRows)
def _draw_row(b: Belief, x: int, u: int, model: np.uint64, rng: Array, out: Array) -> None:
    """All rows of a group draw from one stream, so they get one vector."""
    group = b.rows.groups[x, u]
    b.rows.rng[0] = number(model, group)
    dirichlet(b.rows.rng, b.rows.counts[group], b.rows.drawn)
    out[:] = 0
    for outcome in range(len(b.rows.drawn)):
        out[b.rows.outcomes[x, u, outcome]] = b.rows.drawn[outcome]
