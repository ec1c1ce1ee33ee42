"""Users' arrays, checked and brought to the shapes that problems hold."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs.belief import RewardPrior
from brlbench.beliefs.listing import (
    Listing,
    Table,
    as_listing,
    by_slot,
    pays_to_list,
    stored_numbers,
    table_of,
    without_zeros,
)
from brlbench.beliefs.mixture import Weighted
from brlbench.beliefs.rewards import Bernoulli, Known, Normal
from brlbench.beliefs.tied import Tied
from brlbench.errors import Error, suggestion
from brlbench.fields import with_keys

_EXACT, _ROUNDED = 1e-6, 0.010001  # how far from 1 a sum may be to be kept as it is, and to be rescaled
_REWARD_KINDS: dict[str, dict[str, float]] = {
    "normal": {"mean": 0, "sd": 1, "noise": 1},
    "bernoulli": {"successes": 1, "failures": 1},
}


def place_named(*place: Any) -> str:
    return ", ".join(f"{axis} {index}" for axis, index in zip(("state", "action", "next state"), place, strict=False))


def checked(rows: Any, rewards: Any, allowed: Any, what: str, may_list: bool = False) -> tuple[Table, Any, Array]:
    """The mask also forbids what may pay −∞. Rewards that are no table are left for `reward_prior`."""
    rows = _transition_table(rows, what, may_list)
    allowed = action_mask(allowed, rows.shape[:2])
    if not isinstance(rewards, Mapping | Known | Normal | Bernoulli):
        rewards = _broadcast_rewards(rewards, rows.shape, isinstance(rows, Listing))
        allowed = action_mask(allowed & take_out_infinities(rows, rewards), allowed.shape)
        replace_forbidden(allowed, rewards)
        _check_magnitude(rewards, "rewards")
        rewards = Known(rewards)
    replace_forbidden(allowed, rows)
    return _checked_rows(rows, what), rewards, allowed


def action_mask(allowed: Any, shape: tuple[int, ...], name: Callable[..., str] = place_named) -> Array:
    mask = np.ones(shape) if allowed is None else as_numbers(allowed, "allowed")
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise Error(f"allowed must be true or false for each [state, action], with the shape {shape}")
    refuse_where(mask.sum(axis=1) == 0, "every action is forbidden", name)
    return mask.astype(bool)


def transition_rows(values: Any, what: str) -> Table:
    return _checked_rows(_transition_table(values, what, isinstance(values, Listing)), what)


def reward_table(values: Any, shape: tuple[int, ...], listed: bool = False) -> Table:
    rewards = _broadcast_rewards(values, shape, listed)
    _check_magnitude(rewards, "rewards")
    return rewards


def take_out_infinities(rows: Table, rewards: Table) -> Array:
    """In place. Gives whether each [state, action] is allowed: one that may pay −∞ is not."""
    if isinstance(rows, Listing):
        infinite, rows = by_slot(rewards, rows.successors % len(rows)) == -np.inf, rows.values
    else:
        infinite = rewards == -np.inf
    for numbers in stored_numbers(rewards):
        numbers[numbers == -np.inf] = 0
    return ~((infinite & (rows != 0)).any(axis=2) | (infinite.any(axis=2) & ~rows.any(axis=2)))


def replace_forbidden(allowed: Array, *tables: Table) -> None:
    """In place: a forbidden action's row becomes a copy of an allowed one, so solving a known MDP needs no mask."""
    states, actions = np.nonzero(~allowed)
    for table in tables:
        for array in vars(table).values() if isinstance(table, Listing) else [table]:
            if array.shape[-3:-1] == allowed.shape:
                array[..., states, actions, :] = array[..., states, allowed.argmax(axis=1)[states], :]


def rescale_rounded(rows: Table, name: Callable[..., str] = place_named) -> None:
    """In place, for probabilities written with few digits."""
    rows = stored_numbers(rows)[0]
    totals = rows.sum(axis=2)
    if (wrong := np.abs(totals - 1) > _ROUNDED).any():
        x, u = np.argwhere(wrong)[0]
        raise Error(f"probabilities do not add up to 1 at {name(x, u)}: their sum is {totals[x, u]:.6g}")
    if (rounded := np.abs(totals - 1) > _EXACT).any():
        rows[rounded] /= totals[rounded][:, None]


def reachable(leads: Any, start: Array) -> Array:
    """Which states can be reached, given a dense or sparse matrix of whether each state leads to each."""
    from scipy.sparse.csgraph import dijkstra  # slow to import, and jobs do without

    return np.isfinite(dijkstra(leads, indices=np.flatnonzero(start), unweighted=True, min_only=True))


def links(states: Array, next_states: Array, count: int) -> Any:
    """The matrix for `reachable`."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(states)), (states.astype(np.int32), next_states.astype(np.int32))), (count, count))


def _transition_table(values: Any, what: str, may_list: bool) -> Table:
    if isinstance(values, Listing) and may_list:
        return deepcopy(values)
    rows = as_numbers(values, what, copy=False)
    if rows.ndim != 3 or rows.shape[0] != rows.shape[2] or not rows.size:
        hint = "; for another order give `axes`, such as [action, state, next]" if rows.ndim == 3 else ""
        raise Error(f"{what} must be indexed [state, action, next state], but have shape {rows.shape}{hint}")
    if may_list and isinstance(listed := without_zeros(rows), Listing):
        return listed
    limits.check_shape(*rows.shape[:2])
    return as_numbers(rows, what)


def _checked_rows(rows: Table, what: str) -> Table:
    _check_magnitude(rows, what)
    _refuse_entries(rows, lambda numbers: numbers < 0, f"{what} are negative")
    refuse_where(rows.sum(axis=2) < 1 / limits.MAGNITUDE, f"{what} are all zero")
    if what == "probabilities":
        rescale_rounded(rows)
    return rows


def _broadcast_rewards(values: Any, shape: tuple[int, ...], listed: bool = False) -> Table:
    if listed and isinstance(values, Listing) and values.shape == shape:
        return deepcopy(values)
    rewards = as_numbers(values, "rewards", copy=not listed)
    if rewards.ndim == 2:
        if rewards.shape != shape[:2]:
            raise Error(f"rewards by [state, action] must have shape {shape[:2]}, not {rewards.shape}")
        rewards = rewards[:, :, None]
    try:
        whole = np.broadcast_to(rewards, shape)
    except ValueError:
        raise Error(f"rewards of shape {rewards.shape} do not fit transitions of shape {shape}") from None
    return _listed_rewards(whole) if listed else rewards if rewards.shape == shape else whole.copy()


def _listed_rewards(whole: Array) -> Listing:
    """Those that differ from most of their row, if they are few."""
    bare = as_listing(whole)
    if bare.others.shape == whole.shape:
        usual = np.sort(whole[..., np.linspace(0, len(whole) - 1, 9).astype(int)])[..., 4:5] + 0.0
        if pays_to_list(whole.shape, (differ := whole != usual).sum(axis=2).max()):
            return table_of(whole.shape, steps := np.nonzero(differ), whole[steps] + 0.0, usual)
    states = len(whole) if bare.others.shape[1] > 1 else len(bare.others)  # so that each state can forbid its own
    return Listing(bare.successors, bare.values, np.broadcast_to(bare.others, (states, *bare.others.shape[1:])) + 0.0)


def reward_prior(given: Any, shape: tuple[int, ...], listed: bool = False) -> RewardPrior:
    """From a table of known rewards, `{"normal": {...}}` or `{"bernoulli": {...}}`."""
    if isinstance(given, Known | Normal | Bernoulli | Weighted):
        return given
    if not isinstance(given, Mapping):
        return Known(reward_table(given, shape, listed))
    kind = " and ".join(map(str, given)).lower()
    if kind not in _REWARD_KINDS:
        raise Error(f"unknown kind of rewards '{kind}'; {suggestion(kind, _REWARD_KINDS)}")
    [values], defaults = given.values(), _REWARD_KINDS[kind]
    if not isinstance(values, Mapping):
        raise Error(f"{kind} rewards take the keys {', '.join(defaults)}")
    tables = {}
    for name, value in (defaults | with_keys(dict(values), defaults)).items():
        if name not in defaults:
            raise Error(f"{kind} rewards have no '{name}'; {suggestion(name, defaults)}")
        table, what = as_numbers(value, name), f"the values of {name}"
        if table.shape not in ((), shape[:2]):
            raise Error(f"{name} must be a number or a [state, action] array of shape {shape[:2]}, not {table.shape}")
        tables[name] = table = np.broadcast_to(table, shape[:2]).copy()
        _check_magnitude(table, what)
        if kind == "bernoulli":
            refuse_where(table < 1 / limits.MAGNITUDE, f"{what} are not positive")
        elif name != "mean":
            refuse_where(table < 0, f"{what} are negative")
    return Normal(**tables) if kind == "normal" else Bernoulli(**tables)


def tied_rows(outcomes: Any, groups: Any, counts: Any) -> Tied:
    if outcomes is None or groups is None or counts is None:
        raise Error("tied rows need outcomes, groups and counts")
    outcomes, groups, counts = (
        as_numbers(outcomes, "outcomes"),
        as_numbers(groups, "groups"),
        as_numbers(counts, "counts"),
    )
    if outcomes.ndim != 3 or not outcomes.size:
        raise Error(f"outcomes must be indexed [state, action, outcome], but have shape {outcomes.shape}")
    limits.check_shape(*outcomes.shape[:2])
    if groups.shape != outcomes.shape[:2]:
        raise Error(f"groups must be indexed [state, action] with shape {outcomes.shape[:2]}, not {groups.shape}")
    if counts.ndim != 2 or counts.shape[1] != outcomes.shape[2]:
        raise Error(f"counts must have a row of {outcomes.shape[2]} for each group, but have shape {counts.shape}")
    if not ((counts >= 0) & (counts <= limits.MAGNITUDE)).all() or (counts.sum(axis=1) < 1 / limits.MAGNITUDE).any():
        raise Error(f"a group's counts must be from 0 to {limits.MAGNITUDE:g}, and not all zero")
    states = len(outcomes)
    refuse_where((~np.isin(outcomes, range(states))).sum(axis=2) > 0, f"outcomes are not states from 0 to {states - 1}")
    refuse_where(~np.isin(groups, range(len(counts))), f"groups are not rows of counts, from 0 to {len(counts) - 1},")
    repeated = (np.diff(np.sort(outcomes), axis=2) == 0).any(axis=2)
    refuse_where(repeated, "two outcomes lead to one successor, so the posterior would be no Dirichlet,")
    return Tied(outcomes.astype(np.int64), groups.astype(np.int64), counts)


def start_probabilities(start: Any, states: int) -> Array:
    values = as_numbers(start, "start")
    if values.size == 1 and (values.ndim == 0 or states > 1):
        if values.item() not in range(states):
            raise Error(f"start must be a state from 0 to {states - 1}, not {values.item():g}")
        return (np.arange(states) == values.item()).astype(float)
    if values.shape != (states,) or not (values >= 0).all() or not abs(values.sum() - 1) <= _ROUNDED:
        raise Error(f"start must be a state, or {states} probabilities that add up to 1")
    return values if abs(values.sum() - 1) <= _EXACT else values / values.sum()


def as_numbers(values: Any, what: str, copy: bool = True) -> Array:
    """A copy has no negative zeros."""
    try:
        array = np.asarray(values, dtype=float)
        return np.asarray(array + 0.0, order="C") if copy else array
    except Error:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"{what} must be a rectangular array of numbers ({error})") from None


def _check_magnitude(values: Table, what: str) -> None:
    if all(
        each.min(initial=0) >= -limits.MAGNITUDE and each.max(initial=0) <= limits.MAGNITUDE
        for each in stored_numbers(values)
    ):
        return  # which spares large tables three copies
    _refuse_entries(values, np.isnan, f"{what} hold a NaN")
    _refuse_entries(
        values, lambda numbers: np.abs(numbers) > limits.MAGNITUDE, f"{what} are past the limit of {limits.MAGNITUDE:g}"
    )


def _refuse_entries(table: Table, is_wrong: Callable[[Array], Array], problem: str) -> None:
    if isinstance(table, Listing):
        refuse_where(
            is_wrong(table.values), problem, lambda x, u, slot: place_named(x, u, table.successors[x, u, slot])
        )
    refuse_where(is_wrong(stored_numbers(table)[-1]), problem)


def refuse_where(wrong: Array, problem: str, name: Callable[..., str] = place_named) -> None:
    if wrong.any():
        raise Error(f"{problem} at {name(*np.unravel_index(wrong.argmax(), wrong.shape))}")
