"""Users' arrays, checked and brought to the shapes that problems hold."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs.rewards import Bernoulli, Known, Normal
from brlbench.beliefs.tied import Tied
from brlbench.errors import Error, suggestion
from brlbench.fields import with_keys

_EXACT, _ROUNDED = 1e-6, 0.010001  # how far from 1 a sum may be to be kept as it is, and to be rescaled
_REWARD_KINDS: dict[str, dict[str, float]] = {
    "normal": {"mean": 0, "sd": 1, "noise": 1},
    "bernoulli": {"successes": 1, "failures": 1},
}


def _numbered(*place: int) -> str:
    return ", ".join(f"{axis} {index}" for axis, index in zip(("state", "action", "next state"), place, strict=False))


def checked(rows: Any, rewards: Any, allowed: Any, normalised: bool) -> tuple[Array, Any, Array]:
    """The mask also forbids what may pay −∞. Rewards that are no table are left for `reward_prior`."""
    what = "probabilities" if normalised else "counts"
    rows = _transition_table(rows, what)
    allowed = action_mask(allowed, rows.shape[:2])
    if not isinstance(rewards, Mapping | Known | Normal | Bernoulli):
        rewards = _broadcast_rewards(rewards, rows.shape)
        allowed = action_mask(allowed & take_out_infinities(rows, rewards), allowed.shape)
        replace_forbidden(allowed, rewards)
        _check_magnitude(rewards, "rewards")
        rewards = Known(rewards)
    replace_forbidden(allowed, rows)
    return _checked_rows(rows, what), rewards, allowed


def action_mask(allowed: Any, shape: tuple[int, ...], name: Callable[..., str] = _numbered) -> Array:
    mask = np.ones(shape) if allowed is None else _numbers(allowed, "allowed")
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise Error(f"allowed must be true or false for each [state, action], with the shape {shape}")
    refuse_where(mask.sum(axis=1) == 0, "every action is forbidden", name)
    return mask.astype(bool)


def transition_rows(values: Any, normalised: bool) -> Array:
    what = "probabilities" if normalised else "counts"
    return _checked_rows(_transition_table(values, what), what)


def reward_table(values: Any, shape: tuple[int, ...]) -> Array:
    rewards = _broadcast_rewards(values, shape)
    _check_magnitude(rewards, "rewards")
    return rewards


def take_out_infinities(rows: Array, rewards: Array) -> Array:
    """In place. Gives whether each [state, action] is allowed: one that may pay −∞ is not."""
    infinite = rewards == -np.inf
    rewards[infinite] = 0
    return ~((infinite & (rows != 0)).any(axis=2) | (infinite.any(axis=2) & ~rows.any(axis=2)))


def replace_forbidden(allowed: Array, *tables: Array) -> None:
    """In place: a forbidden action's row becomes a copy of an allowed one, so solving a known MDP needs no mask."""
    states, actions = np.nonzero(~allowed)
    for table in tables:
        table[..., states, actions, :] = table[..., states, allowed.argmax(axis=1)[states], :]


def rescale_rounded(rows: Array, name: Callable[..., str] = _numbered) -> None:
    """In place, for probabilities written with few digits."""
    totals = rows.sum(axis=2)
    if (wrong := np.abs(totals - 1) > _ROUNDED).any():
        x, u = np.argwhere(wrong)[0]
        raise Error(f"probabilities do not add up to 1 at {name(x, u)}: their sum is {totals[x, u]:.6g}")
    rounded = np.abs(totals - 1) > _EXACT
    rows[rounded] /= totals[rounded][:, None]


def reachable(leads: Array, start: Array) -> Array:
    """Which states can be reached, given whether each [state] leads to each [next state]."""
    reached = new = start > 0
    for _ in start:
        if not (new := leads[new].any(axis=0) & ~reached).any():
            break
        reached = reached | new
    return reached


def _transition_table(values: Any, what: str) -> Array:
    rows = _numbers(values, what)
    if rows.ndim != 3 or rows.shape[0] != rows.shape[2] or not rows.size:
        hint = "; for another order give `axes`, such as [action, state, next]" if rows.ndim == 3 else ""
        raise Error(f"{what} must be indexed [state, action, next state], but have shape {rows.shape}{hint}")
    limits.check_shape(*rows.shape[:2])
    return rows


def _checked_rows(rows: Array, what: str) -> Array:
    _check_magnitude(rows, what)
    refuse_where(rows < 0, f"{what} are negative")
    refuse_where(rows.sum(axis=2) < 1 / limits.MAGNITUDE, f"{what} are all zero")
    if what == "probabilities":
        rescale_rounded(rows)
    return rows


def _broadcast_rewards(values: Any, shape: tuple[int, ...]) -> Array:
    rewards = _numbers(values, "rewards")
    if rewards.ndim == 2:
        if rewards.shape != shape[:2]:
            raise Error(f"rewards by [state, action] must have shape {shape[:2]}, not {rewards.shape}")
        rewards = rewards[:, :, None]
    try:
        return rewards if rewards.shape == shape else np.broadcast_to(rewards, shape).copy()
    except ValueError:
        raise Error(f"rewards of shape {rewards.shape} do not fit transitions of shape {shape}") from None


def reward_prior(given: Any, shape: tuple[int, ...]) -> Known | Normal | Bernoulli:
    """From a table of known rewards, `{"normal": {...}}` or `{"bernoulli": {...}}`."""
    if isinstance(given, Known | Normal | Bernoulli):
        return given
    if not isinstance(given, Mapping):
        return Known(reward_table(given, shape))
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
        table, what = _numbers(value, name), f"the values of {name}"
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
    outcomes, groups, counts = _numbers(outcomes, "outcomes"), _numbers(groups, "groups"), _numbers(counts, "counts")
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
    values = _numbers(start, "start")
    if values.size == 1 and (values.ndim == 0 or states > 1):
        if values.item() not in range(states):
            raise Error(f"start must be a state from 0 to {states - 1}, not {values.item():g}")
        return (np.arange(states) == values.item()).astype(float)
    if values.shape != (states,) or not (values >= 0).all() or not abs(values.sum() - 1) <= _ROUNDED:
        raise Error(f"start must be a state, or {states} probabilities that add up to 1")
    return values if abs(values.sum() - 1) <= _EXACT else values / values.sum()


def _numbers(values: Any, what: str) -> Array:
    try:
        return np.asarray(np.asarray(values, dtype=float) + 0.0, order="C")  # a copy, without negative zeros
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"{what} must be a rectangular array of numbers ({error})") from None


def _check_magnitude(values: Array, what: str) -> None:
    if values.min() >= -limits.MAGNITUDE and values.max() <= limits.MAGNITUDE:  # spares large tables three copies
        return
    refuse_where(np.isnan(values), f"{what} hold a NaN")
    refuse_where(np.abs(values) > limits.MAGNITUDE, f"{what} are past the limit of {limits.MAGNITUDE:g}")


def refuse_where(wrong: Array, problem: str, name: Callable[..., str] = _numbered) -> None:
    if wrong.any():
        raise Error(f"{problem} at {name(*np.unravel_index(wrong.argmax(), wrong.shape))}")
