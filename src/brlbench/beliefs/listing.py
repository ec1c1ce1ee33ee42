"""Tables by [state, action, next state] that are too large to write out, since most of each row is alike.

What takes a table takes an array too: `np.asarray` writes one out, or refuses if it is past the limits.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from brlbench import limits
from brlbench.arrays import Array

_SMALL = 1_000_000  # entries of an array that is as fast as a list of its successors, or nearly
_STATES_PER_SLOT = 4  # at least, for a list to pay


@dataclass(frozen=True, eq=False)
class Listing:
    successors: Array  # [state, action, slot]: increasing, then padded with the number of states
    values: Array  # the same; for counts, never below `others`
    others: Array  # broadcasts to the whole: for the states that are not listed

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.successors.shape[:2], len(self))

    def __len__(self) -> int:
        return len(self.successors)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        limits.check_shape(*self.shape[:2])
        whole = np.empty(self.shape, dtype)
        whole[...] = self.others
        whole[self.steps()] = self.values[self.successors < len(self)]
        return whole

    def __getitem__(self, steps: tuple[Array, ...]) -> Array:
        """The states, actions and next states are arrays that broadcast together."""
        found = np.broadcast_to(self.others, self.shape)[steps]
        if self.values.size and found.size:
            row = np.asarray(steps[0], np.int64) * self.shape[1] + steps[1]
            width, span = self.values.shape[2], len(self) + 1
            low, high = np.min(row), np.max(row) + 1  # so that one step costs one row
            successors, values = (array.reshape(-1, width)[low:high] for array in (self.successors, self.values))
            listed, wanted = (np.arange(low, high)[:, None] * span + successors).ravel(), row * span + steps[2]
            nearest = np.searchsorted(listed, wanted).clip(max=len(listed) - 1)
            found = np.where(listed[nearest] == wanted, values.ravel()[nearest], found)
        return found

    def steps(self, where: Array | None = None) -> tuple[Array, Array, Array]:
        """Those that are listed, or those in the slots `where`."""
        x, u, slot = np.nonzero(self.successors < len(self) if where is None else where)
        return x, u, self.successors[x, u, slot].astype(np.int64)

    def sum(self, axis: int) -> Array:
        assert axis == 2
        others = by_slot(as_listing(np.broadcast_to(self.others, self.shape)), self.successors)
        return (self.values - others).sum(axis=2) + self.others.mean(axis=2) * len(self)


Table: TypeAlias = Any  # an array, or Listing


def pays_to_list(shape: tuple[int, ...], successors: int = 1) -> bool:
    states, actions = shape[:2]
    return states * actions * states > _SMALL and successors * _STATES_PER_SLOT <= states


def table_of(shape: tuple[int, ...], steps: tuple[Array, ...], values: Array, others: Any = 0.0) -> Table:
    """With `values` at the `steps`, which differ, and `others` elsewhere. An array, unless a list pays."""
    states, actions, _ = shape
    order = np.argsort(np.ravel_multi_index(steps, shape), kind="stable")
    x, u, y = (index[order] for index in steps)
    row = x.astype(np.int64) * actions + u
    slot = np.arange(len(row)) - np.searchsorted(row, row)
    width = int(slot.max(initial=0)) + 1
    limits.check_sparse_shape(states, actions, width)
    successors, listed = np.full((states, actions, width), states, np.uint16), np.zeros((states, actions, width))
    successors[x, u, slot], listed[x, u, slot] = y, values[order]
    table = Listing(successors, listed, np.array(others, float, ndmin=3))
    return table if pays_to_list(shape, width) else np.asarray(table)


def without_zeros(rows: Array) -> Table:
    """The same array, unless a list pays."""
    if not pays_to_list(rows.shape) or not pays_to_list(rows.shape, np.count_nonzero(rows, axis=2).max()):
        return rows
    return table_of(rows.shape, steps := np.nonzero(rows), rows[steps] + 0.0)


def as_listing(table: Table) -> Listing:
    """Of an array, it lists nothing, and keeps what is broadcast once."""
    if isinstance(table, Listing):
        return table
    others, nothing = table[tuple(slice(None if stride else 1) for stride in table.strides)], (*table.shape[:2], 0)
    return Listing(np.zeros(nothing, np.uint16), np.zeros(nothing), others)


def stored_numbers(table: Table) -> list[Array]:
    """The arrays that hold them. Padding holds 0."""
    return [table.values, table.others] if isinstance(table, Listing) else [table]


def scaled(counts: Table, scale: float, add: Any) -> Table:
    """scale × counts + add"""
    if not isinstance(counts, Listing):
        return scale * counts + add
    values = np.where(counts.successors < len(counts), scale * counts.values + add, 0)
    return Listing(counts.successors, values, scale * counts.others + add)


def floor_of(counts: Table) -> Array:
    """[state, action]: the count that every next state has at least."""
    if isinstance(counts, Listing):
        return np.broadcast_to(counts.others[..., 0], counts.shape[:2]).copy()
    return counts.min(axis=2)


def possible_steps(counts: Table) -> tuple[Array, ...]:
    """Under a floor all are, and it gives those that are listed."""
    return counts.steps(counts.values != 0) if isinstance(counts, Listing) else np.nonzero(counts)


def all_successors(*tables: Listing) -> Array:
    """[state, action, slot]: what any of them lists, as in `Listing`, with at least one slot of padding."""
    states = len(tables[0])
    listed = np.sort(np.concatenate([table.successors for table in tables], axis=2))
    listed[..., 1:][listed[..., 1:] == listed[..., :-1]] = states
    listed = np.sort(listed)[..., : (listed < states).sum(axis=2).max()]
    return np.pad(listed, [(0, 0), (0, 0), (0, 1)], constant_values=states)


def by_slot(table: Listing, successors: Array) -> Array:
    """Its values at those successors, and 0 for padding."""
    x, u = np.indices((*successors.shape[:2], 1))[:2]
    return np.where(successors < len(table), table[x, u, successors % len(table)], 0.0)


def stored(name: str, table: Table) -> dict[str, Array]:
    if not isinstance(table, Listing):
        return {name: table}
    return {f"sparse_{name}_{part}": array for part, array in vars(table).items()}


def restored(name: str, arrays: dict[str, Array]) -> Table:
    """None if it is not there."""
    if f"sparse_{name}_values" not in arrays:
        return arrays.get(name)
    return Listing(*(arrays[f"sparse_{name}_{part}"] for part in ("successors", "values", "others")))
