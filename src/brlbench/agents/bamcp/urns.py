"""The posterior as Pólya urns, so that no model is ever drawn.

Following one model drawn from a Dirichlet has exactly this law: draw a successor in proportion to the
counts, and add it to them for the rest of the simulation. An urn holds a token for each whole count, so a
step costs the same for any number of states. Counts that are fractional or too many are its `rest`.

Lanes share every array. A *place* is lane × states + state, and an urn's number is place × actions + action.
A token is 64 bits: the reward as a float32 above the place that it leads to.
"""

from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import inline, seldom
from brlbench.kernels.loops import copy_into
from brlbench.problems.distribution import Distribution

HALF = np.uint64(32)
LOW_HALF = np.uint64(2**32 - 1)
_PRIOR_TOKENS = 64  # at most, in an urn
_OBSERVED_TOKENS = 256


class Urns(NamedTuple):
    tokens: Array  # [urn, i]
    size: Array  # [urn]: its tokens, with those of this simulation
    kept: Array  # [urn]: its tokens from the prior and real steps
    rest: Array  # [urn]: the weight of its other counts
    rest_below: Array  # [urn, next state]: their cumulative sum
    has_rest: Array  # [1]: whether any urn has one
    outcomes: Array  # [state × actions + action, next state]: lane 0's tokens
    prior_tokens: Array  # the same shape: how many of each
    prior_rest_below: Array  # the same shape
    room: int  # for kept tokens


def urns(prior: Distribution, depth: int, lanes: int) -> Urns:
    counts = prior.counts.reshape(-1, prior.states)
    whole = np.floor(counts)
    whole[whole.sum(axis=1) > _PRIOR_TOKENS] = 0
    rewards = prior.rewards.reshape(counts.shape).astype(np.float32).view(np.uint32).astype(np.uint64)
    count = lanes * len(counts)
    return Urns(
        tokens=np.zeros((count, _capacity(depth)), np.uint64),
        size=np.zeros(count, np.uint32),
        kept=np.zeros(count, np.uint32),
        rest=np.zeros(count),
        rest_below=np.zeros((count, prior.states)),
        has_rest=np.zeros(1, bool),
        outcomes=rewards << HALF | np.arange(prior.states, dtype=np.uint64),
        prior_tokens=whole.astype(np.uint32),
        prior_rest_below=np.cumsum(counts - whole, axis=1),
        room=_PRIOR_TOKENS + _OBSERVED_TOKENS,
    )


def urn_bytes(prior: Distribution, depth: int) -> int:
    return 8 * prior.states * prior.actions * (_capacity(depth) + 4 * prior.states)


def _capacity(depth: int) -> int:
    """A lane's rollout may run on past its depth while others finish. Odd cache lines spread over the cache."""
    return ((_PRIOR_TOKENS + _OBSERVED_TOKENS + 2 * depth + 8) // 8 | 1) * 8


@inline
def place_of(token: np.uint64) -> np.uint64:
    return token & LOW_HALF


@inline
def reward_of(token: np.uint64) -> float:
    return np.float64(np.uint32(token >> HALF).view(np.float32))


@inline
def token_for(u: Urns, urn: int, y: int) -> np.uint64:
    pairs, states = u.outcomes.shape
    lane, pair = divmod(urn, pairs)
    return u.outcomes[pair, y] + np.uint64(lane * states)


@seldom
def refill(u: Urns) -> None:
    """Go back to the prior."""
    pairs, states = u.outcomes.shape
    u.has_rest[0] = False
    for urn in range(len(u.size)):
        pair, u.kept[urn] = urn % pairs, 0
        copy_into(u.rest_below[urn], u.prior_rest_below[pair])
        for y in range(states):
            for _ in range(u.prior_tokens[pair, y]):
                keep(u, urn, y)
        u.rest[urn] = u.rest_below[urn, -1]
        u.has_rest[0] |= u.rest[urn] > 0


@inline
def keep(u: Urns, urn: int, y: int) -> None:
    """Add a real transition."""
    if u.kept[urn] < u.room:
        u.tokens[urn, u.kept[urn]] = token_for(u, urn, y)
        u.kept[urn] += 1
        return
    for later in range(y, u.rest_below.shape[1]):
        u.rest_below[urn, later] += 1
    u.rest[urn], u.has_rest[0] = u.rest_below[urn, -1], True


@inline
def _from_rest(u: Urns, urn: int, weight: float) -> np.uint64:
    below, y = u.rest_below[urn], 0
    for i in range(len(below) - 1):
        y += below[i] <= weight
    return token_for(u, np.int64(urn), np.int64(y))


@inline
def draw(u: Urns, urn: int, size: np.uint32, words: np.uint64, has_rest: bool) -> np.uint64:
    """Draw one of the urn's `size` tokens with 32 random bits, and add another like it.

    With no rest, both branches agree.
    """
    if has_rest:
        position = np.int64(words) * 2.0**-32 * (size + u.rest[urn])
        token = u.tokens[urn, np.uint32(position)] if position < size else _from_rest(u, urn, position - size)
    else:
        token = u.tokens[urn, (words * size) >> HALF]
    u.tokens[urn, size] = token
    u.size[urn] = size + np.uint32(1)
    return token
