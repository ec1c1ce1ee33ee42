"""The interface of every belief: it restarts, counts a step, and gives its predictive, its mean and a draw.

A belief has two parts, one on transitions (`rows`) and one on rewards (`payoffs`). A kind of either is a file that
registers its variants of the kernels here. Agents and controls use these kernels and read the four tables.
"""

from math import sqrt
from typing import Any, NamedTuple, Protocol

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.listing import Table
from brlbench.beliefs.masks import Mask
from brlbench.kernels.jit import by_kind, entry, inline, seldom
from brlbench.kernels.loops import copy_into, dot
from brlbench.kernels.streams import mix
from brlbench.solvers.known import of_mdp
from brlbench.solvers.slots import BY_STATE, Slots, slot_of

Undo = tuple[float, float]  # what it takes to retract a step exactly


class Belief(NamedTuple):
    counts: Array  # [state, action, slot]: the predictive, times the row's total
    total: Array  # [state, action]: as how many steps the row's prior and data weigh
    rewards: Array  # [state, action, slot]: their means
    earned: Array  # [state, action]: the sum of counts × rewards
    rows: Any
    payoffs: Any
    mask: Mask
    slots: Slots = BY_STATE  # `count` takes a next state, and all other kernels here a slot


class Part(Protocol):
    """One part of a prior, as Python holds it."""

    def state(self) -> Any:
        """A named tuple, whose class chooses the kernels."""

    def to_arrays(self) -> dict[str, Array]: ...


class RowPrior(Part, Protocol):
    @property
    def counts(self) -> Table: ...


class RewardPrior(Part, Protocol):
    @property
    def means(self) -> Table:
        """[state, action, next state]"""

    @property
    def noise(self) -> Array:
        """[state, action]: the deviation of what a step pays from its mean, or COIN, or LISTED."""

    @property
    def extent(self) -> Array:
        """Values that span the mean rewards which are to be expected."""

    @property
    def is_learnt(self) -> bool: ...


COIN, LISTED = -1.0, -2.0


# What a kind of rows supplies. The defaults suit rows that are certain.


@by_kind("rows")
def forget_rows(b: Belief) -> None:
    """Go back to the prior."""


@by_kind("rows")
def tally(b: Belief, x: int, u: int, y: int) -> Undo:
    """Count a transition, as cheaply as `predict` allows."""
    return 0.0, 0.0


@by_kind("rows")
def untally(b: Belief, x: int, u: int, y: int, undo: Undo) -> None:
    """Take back the last `tally`."""


@by_kind("rows")
def tabulate(b: Belief, x: int, u: int) -> None:
    """Write a row's `counts` from what was tallied."""


@by_kind("rows")
def tabulate_step(b: Belief, x: int, u: int, y: int) -> None:
    """Bring the tables up to date after one `tally`."""


@by_kind("rows")
def rows_are_linked(b: Belief) -> bool:
    """Whether a step can change rows other than its own."""
    return False


@by_kind("rows")
def catch_up(b: Belief) -> bool:
    """Linked rows may leave their tables out of date until this is called. Tells whether those may have changed."""
    return True


@by_kind("rows")
def evidence(b: Belief, x: int, u: int, y: int) -> int:
    """A number that two transitions share only if they teach the same."""
    return (x * b.counts.shape[1] + u) * b.counts.shape[2] + y


@by_kind("rows")
def row_share(b: Belief, x: int, u: int) -> float:
    """About how far the next step will move the row towards what it shows."""
    return 0.0


@by_kind("rows")
def row_variance(b: Belief, x: int, u: int, values: Array) -> float:
    """The posterior variance of Σ_y p(y)·values[y]."""
    mean, spread = dot(b.counts[x, u], values) / b.total[x, u], 0.0
    for y in range(len(values)):
        spread += b.counts[x, u, y] * (values[y] - mean) ** 2
    return row_share(b, x, u) * spread / b.total[x, u]


@by_kind("rows")
def predict(b: Belief, x: int, u: int, rng: Array) -> int:
    """A successor from the predictive."""
    raise NotImplementedError


@by_kind("rows")
def draw_row(b: Belief, x: int, u: int, model: np.uint64, rng: Array, out: Array) -> None:
    """A row from the posterior. Rows that are drawn with one key `model` belong to one MDP."""
    copy_into(out, b.counts[x, u])


# What a kind of payoffs supplies. The defaults suit known rewards.


@by_kind("payoffs")
def forget_payoffs(b: Belief) -> None:
    """Go back to the prior."""


@by_kind("payoffs")
def tally_reward(b: Belief, x: int, u: int, reward: float) -> Undo:
    return 0.0, 0.0


@by_kind("payoffs")
def untally_reward(b: Belief, x: int, u: int, undo: Undo) -> None:
    """Take back the last `tally_reward`."""


@by_kind("payoffs")
def mean_reward(b: Belief, x: int, u: int, y: int) -> float:
    """After what was tallied."""
    return b.rewards[x, u, y]


@by_kind("payoffs")
def rewards_are_learnt(b: Belief) -> bool:
    return False


@by_kind("payoffs")
def reward_share(b: Belief, x: int, u: int) -> float:
    """How far the next reward will move the mean towards itself."""
    return 0.0


@by_kind("payoffs")
def reward_deviation(b: Belief, x: int, u: int) -> float:
    """The posterior deviation of what (x, u) pays on average."""
    return sqrt(max(0.0, row_variance(b, x, u, b.rewards[x, u])))


@by_kind("payoffs")
def predict_reward(b: Belief, x: int, u: int, y: int, rng: Array) -> float:
    return b.rewards[x, u, y]


@by_kind("payoffs")
def telling_rewards(b: Belief, x: int, u: int) -> tuple[float, float]:
    """If it is unknown, a low and a high reward that stand for all that the next step may pay."""
    return 0.0, 0.0


@by_kind("payoffs")
def draw_reward(b: Belief, x: int, u: int, if_known: float, rng: Array) -> float:
    """A mean reward from the posterior."""
    return if_known


# What all beliefs do with those.


@inline
def sum_row(b: Belief, x: int, u: int) -> None:
    total, earned = 0.0, 0.0
    for y in range(b.counts.shape[2]):
        total += b.counts[x, u, y]
        earned += b.counts[x, u, y] * b.rewards[x, u, y]
    b.total[x, u], b.earned[x, u] = total, earned


@by_kind("payoffs")
def tabulate_reward(b: Belief, x: int, u: int) -> None:
    if rewards_are_learnt(b):
        mean = mean_reward(b, x, u, 0)
        for y in range(b.rewards.shape[2]):
            b.rewards[x, u, y] = mean
        b.earned[x, u] = b.total[x, u] * mean


@inline
def tabulate_afresh(b: Belief, x: int, u: int) -> None:
    """Write a row of all four tables from what was tallied."""
    tabulate(b, x, u)
    sum_row(b, x, u)
    tabulate_reward(b, x, u)


@seldom
def forget(b: Belief) -> None:
    """Go back to the prior."""
    forget_rows(b)
    forget_payoffs(b)
    for x in range(b.total.shape[0]):
        for u in range(b.total.shape[1]):
            tabulate_afresh(b, x, u)


@inline
def count(b: Belief, x: int, u: int, y: int, reward: float) -> None:
    slot = slot_of(b.slots, x, u, y)
    tally(b, x, u, slot)
    tabulate_step(b, x, u, slot)
    tally_reward(b, x, u, reward)
    tabulate_reward(b, x, u)


@inline
def suppose(b: Belief, x: int, u: int, y: int, reward: float, undo: Array) -> None:
    """Count an imagined step. Until it is retracted, use `predict` and its like, not the tables."""
    undo[0], undo[1] = tally(b, x, u, y)
    if rewards_are_learnt(b):
        undo[2], undo[3] = tally_reward(b, x, u, reward)


@inline
def retract(b: Belief, x: int, u: int, y: int, undo: Array) -> None:
    untally(b, x, u, y, (undo[0], undo[1]))
    untally_reward(b, x, u, (undo[2], undo[3]))


@inline
def model_key(rng: Array) -> np.uint64:
    """For `draw_row`. It takes no number from the stream."""
    return mix(~rng[0])


@by_kind("rows")
def draw_mdp(b: Belief, rng: Array, transitions: Array, rewards: Array) -> None:
    """From the posterior. `rewards` is written only where they are unknown."""
    (states, actions), model = b.total.shape, model_key(rng)
    for x in range(states):
        for u in range(actions):
            draw_row(b, x, u, model, rng, transitions[x, u])
    for x in range(states if rewards_are_learnt(b) else 0):
        for u in range(actions):
            rewards[x, u] = draw_reward(b, x, u, 0.0, rng)


@entry
def draw_mdps(b: Belief, keys: Array, transitions: Array, rewards: Array) -> None:
    """Draw MDP i of the prior from the stream `keys[i]`."""
    forget(b)
    for i in range(len(keys)):
        draw_mdp(b, keys[i : i + 1], transitions[i], of_mdp(rewards, i))
