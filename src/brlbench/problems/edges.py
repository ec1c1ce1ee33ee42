"""An MDP from a list of its transitions, as CSV files and Gymnasium give them."""

from collections.abc import Sequence
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs.listing import Listing, Table, table_of
from brlbench.beliefs.rewards import Known
from brlbench.errors import Error
from brlbench.problems import tables


class Edges(NamedTuple):
    """The arrays have an entry for each transition."""

    state: Array
    action: Array
    next_state: Array
    weight: Array  # a probability or a count
    reward: Array
    ends: Array  # whether it is marked terminal
    state_names: Sequence[Any]
    action_names: Sequence[Any]


def arrays_of(edges: Edges, start: Any, weights: str = "probabilities") -> dict[str, Any]:
    """The arguments of a `Distribution`, in which terminal states absorb and pay 0."""
    limits.check_sparse_shape(len(edges.state_names), len(edges.action_names))
    start = tables.start_probabilities(start, len(edges.state_names))
    edges = edges._replace(ends=edges.ends & (edges.weight > 0))
    edges, terminal = _with_terminal_states(edges, start)
    edges = edges._replace(weight=edges.weight * ~np.isin(edges.state, terminal))
    x, u = (index.ravel() for index in np.meshgrid(terminal, np.arange(len(edges.action_names))))
    stays = x, u, x, np.ones(len(x)), np.zeros(len(x)), np.zeros(len(x), bool)
    rows, rewards, listed = merged(Edges._make([*map(np.append, edges[:6], stays), *edges[6:]]))

    def place(*indices: int) -> str:
        return tables.place_named(*map(getitem, (edges.state_names, edges.action_names), indices))

    allowed = tables.action_mask(tables.take_out_infinities(rows, rewards), rows.shape[:2], place)
    tables.replace_forbidden(allowed, rows, rewards)
    if weights == "probabilities":
        tables.rescale_rounded(rows, place)
    elif listed is not None:
        raise Error(
            f"{place(*np.argwhere(listed[..., 0, 0] >= 0)[0])} has several rewards for one next state, which counts "
            "cannot hold: give probabilities, or a next state for each reward"
        )
    known = Known(tables.reward_table(rewards, rows.shape, isinstance(rows, Listing)), listed)
    return {weights: rows, "rewards": known, "start": np.pad(start, (0, len(rows) - len(start))), "allowed": allowed}


def _with_terminal_states(edges: Edges, start: Array) -> tuple[Edges, Array]:
    """States without actions are terminal, and those that only terminal transitions enter. Others need a new one."""
    states, goes_on = len(start), (edges.weight > 0) & ~edges.ends
    alive = tables.reachable(tables.links(edges.state[goes_on], edges.next_state[goes_on], states), start)
    ends_elsewhere = edges.ends & alive[edges.next_state]
    if ends_elsewhere.any():
        moved = np.where(ends_elsewhere, states, edges.next_state)
        edges = edges._replace(next_state=moved, state_names=[*edges.state_names, "the end"])
    without_actions = np.setdiff1d(np.arange(len(edges.state_names)), edges.state)
    return edges, np.union1d(without_actions, edges.next_state[edges.ends])


def merged(edges: Edges) -> tuple[Table, Table, Array | None]:
    """The weights, the mean rewards, and `Known.listed`. An action that is not listed pays −∞.

    A successor that is not listed pays the least that its row does: priors need a reward for it, and one that stood
    out would tell them that it is impossible.
    """
    shape = len(edges.state_names), len(edges.action_names), len(edges.state_names)
    limits.check_sparse_shape(*shape[:2])
    used = edges.weight != 0
    where, same = np.unique(np.ravel_multi_index(edges[:3], shape)[used], return_inverse=True)
    weight, reward = edges.weight[used], edges.reward[used]
    total, lowest = np.bincount(same, weight), np.full(len(where), np.inf)
    np.minimum.at(lowest, same, reward)
    with np.errstate(invalid="ignore"):
        mean = lowest + np.bincount(same, weight * np.nan_to_num(reward - lowest[same], posinf=0)) / total
    least = np.full(shape[0] * shape[1], np.inf)
    np.minimum.at(least, where // shape[2], mean)
    steps, others = np.unravel_index(where, shape), np.where(least == np.inf, -np.inf, least).reshape(*shape[:2], 1)
    rows, rewards = table_of(shape, steps, total), table_of(shape, steps, mean, others)
    is_drawn = ((np.bincount(same, reward > lowest[same]) > 0) & (lowest > -np.inf))[same]
    return rows, rewards, _listed(shape, *(each[is_drawn] for each in (where[same], reward, weight / total[same])))


def _listed(shape: tuple[int, int, int], where: Array, reward: Array, chance: Array) -> Array | None:
    """In an order that owes nothing to that of a file's rows."""
    if not len(where):
        return None
    outcomes, same = np.unique(np.column_stack([where, reward]), axis=0, return_inverse=True)
    pair, successor = np.divmod(outcomes[:, 0].astype(int), shape[2])
    place = np.arange(len(pair)) - np.searchsorted(pair, pair)
    if (size := shape[0] * shape[1] * (place.max() + 1)) > limits.TRANSITIONS:
        raise Error(f"a table of {size:,} listed rewards is past the limit of {limits.TRANSITIONS:,}")
    listed = np.full((shape[0] * shape[1], place.max() + 1, 3), -1.0)
    listed[pair, place] = np.column_stack(
        [successor, tables.reward_table(outcomes[:, 1], place.shape), np.bincount(same, chance)]
    )
    return listed.reshape(*shape[:2], -1, 3)
