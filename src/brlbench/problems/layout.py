"""Users' arrays in our order, [state, action, next state]."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs.listing import Table, pays_to_list, table_of
from brlbench.errors import Error
from brlbench.problems.tables import as_numbers

_OURS = ["state", "action", "next"]


def in_our_order(values: Any, axes: Any, what: str) -> Any:
    """Only three axes are reordered: rewards by [state, action] are so whatever `axes` says, as in pymdptoolbox."""
    order = _order(_OURS if axes is None else axes)
    if isinstance(values, Mapping) or (axes is None and not _holds_sparse(values)):
        return values
    if _holds_sparse(values) and not hasattr(values, "toarray"):
        if axes is None:
            raise Error(
                f"{what} are a list of sparse matrices, so give `axes`: [action, state, next] for one an action"
            )
        values = [part if hasattr(part, "toarray") else as_numbers(part, what, copy=False) for part in values]
        if (table := _of_matrices(values, order)) is not None:
            return table
    array = _dense(values, what)
    if what == "rewards":
        _refuse_vector(array, order)
    return array.transpose(order) if array.ndim == 3 else array


def check_order_is_evident(arrays: Mapping[str, Any]) -> None:
    """For arrays that were saved for another program, and come without `axes`."""
    shape = np.shape(arrays.get("probabilities", arrays.get("counts", 0)))
    if len(shape) == 3 and min(shape) == max(shape) > 1:
        raise Error("with as many actions as states, only `axes` can tell their order: give [state, action, next], say")
    if len(shape) == 3 and shape[0] == shape[2]:
        _refuse_vector(arrays.get("rewards", 0), _order(_OURS))


def _refuse_vector(rewards: Any, order: list[int]) -> None:
    """Ours would be by next state, and pymdptoolbox's by present state."""
    if np.ndim(rewards) == 1 and len(rewards) > 1:
        by_state, _, by_next = (tuple(len(rewards) if axis == own else 1 for axis in range(3)) for own in order)
        raise Error(
            "rewards with one axis could be by present state or by next state; "
            f"give them the shape {by_state} for the first, or {by_next} for the second"
        )


def _order(axes: Any) -> list[int]:
    written = axes if isinstance(axes, list | tuple) else str(axes).split(",")
    words = [re.sub(r"(?<=next)[ _-]?state", "", str(word).strip().lower().removesuffix("s")) for word in written]
    if sorted(words) != sorted(_OURS):
        raise Error(f"axes must be state, action and next in some order, not {axes!r:.60}")
    return [words.index(axis) for axis in _OURS]


def _holds_sparse(values: Any) -> bool:
    listed = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object)
    return hasattr(values, "toarray") or (listed and np.iterable(values) and any(hasattr(v, "toarray") for v in values))


def _of_matrices(values: list[Any], order: list[int]) -> Table:
    """Without writing out their zeros. None unless they are large, and fit together."""
    if len({np.shape(part) for part in values}) > 1:
        return None
    given = len(values), *np.shape(values[0])
    if len(given) != 3 or (shape := tuple(given[axis] for axis in order))[0] != shape[2] or not pays_to_list(shape):
        return None
    from scipy.sparse import coo_array, vstack

    limits.check_sparse_shape(*shape[:2])
    stacked = vstack([coo_array(part) for part in values], format="csr", dtype=float).tocoo()  # adds up repeats
    indices = *np.divmod(stacked.row, given[1]), stacked.col
    return table_of(shape, tuple(indices[axis] for axis in order), stacked.data + 0.0)


def _dense(values: Any, what: str) -> Array:
    if hasattr(values, "toarray"):
        return _dense([values], what)[0]
    if _holds_sparse(values):
        if (size := sum(np.prod(np.shape(part), dtype=float) for part in values)) > limits.TRANSITIONS:
            raise Error(f"{size:,.0f} {what}, with their zeros, are past the limit of {limits.TRANSITIONS:,}")
        values = [part.toarray() if hasattr(part, "toarray") else part for part in values]
    return as_numbers(values, what, copy=False)
