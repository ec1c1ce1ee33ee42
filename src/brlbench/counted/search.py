"""V*(b, t) = max_u Σ p(y, r | b, u)·(r + γV*(b′, t + 1)), by a search that remembers the beliefs that it reaches.

It suits any belief, and any step. A belief is known by a 128-bit key: a sum of one random number for each step counted,
and one for the state. Paths that count the same things in any order meet there.
"""

from math import comb, inf
from typing import Any, NamedTuple

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs import cursor
from brlbench.beliefs.belief import (
    Belief,
    evidence,
    forget,
    mean_reward,
    retract,
    rewards_are_learnt,
    suppose,
    tabulate,
)
from brlbench.beliefs.masks import allows, if_allowed
from brlbench.beliefs.tied import Tied
from brlbench.kernels.jit import entry, inline, kernel
from brlbench.kernels.loops import sum_of
from brlbench.kernels.streams import number
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

_SLOT = np.dtype([("low", np.uint64), ("high", np.uint64), ("value", float)])
_FRAME = np.dtype([*_SLOT.descr, ("state", np.int64), ("branch", np.int64), ("chance", float), ("q", float)])
_BETWEEN_ROUNDS = -1  # in place of a state, which is about to be drawn
_ROOM = 1.3
BYTES_A_BELIEF = _ROOM * _SLOT.itemsize


class Search(NamedTuple):
    belief: Belief
    start: Array
    slots: Array  # an open hash table of values
    filled: Array  # [1]
    frames: Array  # [step]: the search's stack; a step that starts a round has two
    undo: Array  # [frame, 4]
    seen: Array  # [2]: the key of the real steps
    steps: Array  # [1]
    q: Array  # [action]
    horizon: int
    round: int
    discount: float


@inline
def _words(kind: int, index: int) -> tuple[np.uint64, np.uint64]:
    low = number(number(np.uint64(0), kind), index)
    return low, number(low, 0)


@inline
def _step_words(b: Belief, x: int, u: int, y: int, reward: float) -> tuple[np.uint64, np.uint64]:
    low, high = _words(0, evidence(b, x, u, y))
    if rewards_are_learnt(b):
        more = _words(2 + x * b.total.shape[1] + u, int(reward * 2.0**52))
        return low + more[0], high + more[1]
    return low, high


@inline
def _slot_of(p: Search, frame: Any) -> tuple[int, np.uint64, np.uint64]:
    """Where the frame's belief is, or else the free slot for it; and its key."""
    low, high = _words(1, frame.state)
    low, high = low + frame.low, (high + frame.high) | np.uint64(1)
    slot = int(np.int64(low >> np.uint64(1)) % len(p.slots))
    while p.slots[slot].high and (p.slots[slot].low != low or p.slots[slot].high != high):  # some slot is free
        slot = slot + 1 if slot + 1 < len(p.slots) else 0
    return slot, low, high


@inline
def _outcome(b: Belief, branch: int) -> tuple[int, int, float]:
    """The action, the successor, and the reward if that is unknown."""
    rest, coin = divmod(branch, 1 + rewards_are_learnt(b))
    u, y = divmod(rest, b.counts.shape[2])
    return u, y, float(coin)


@inline
def _chance(b: Belief, x: int, u: int, y: int, coin: float) -> float:
    tabulate(b, x, u)
    total = sum_of(b.counts[x, u])
    if rewards_are_learnt(b):
        total /= mean_reward(b, x, u, y) if coin else 1 - mean_reward(b, x, u, y)
    return b.counts[x, u, y] / total


@inline
def _enter(p: Search, depth: int, t: int) -> int:
    """Take the frame's branch, if it can happen, into the next frame. Gives the step there."""
    b, frame, child = p.belief, p.frames[depth], p.frames[depth + 1]
    child.low, child.high, child.branch, child.q, child.value = frame.low, frame.high, 0, 0.0, -inf
    if frame.state == _BETWEEN_ROUNDS:
        frame.chance, child.state = p.start[frame.branch], frame.branch
        return t
    u, y, coin = _outcome(b, frame.branch)
    frame.chance = _chance(b, frame.state, u, y, coin) if allows(b.mask, frame.state, u) else 0.0
    reward = coin if rewards_are_learnt(b) else b.rewards[frame.state, u, y]
    frame.q += if_allowed(b.mask, frame.state, u, frame.chance * reward)
    suppose(b, frame.state, u, y, coin, p.undo[depth])
    low, high = _step_words(b, frame.state, u, y, coin)
    child.low, child.high, child.state = frame.low + low, frame.high + high, y if (t + 1) % p.round else _BETWEEN_ROUNDS
    return t + 1


@inline
def _leave(p: Search, depth: int, value: float) -> bool:
    """Credit the frame's branch with the value of what follows. Tells whether that was its last branch."""
    b, frame = p.belief, p.frames[depth]
    branch, frame.branch = frame.branch, frame.branch + 1
    if frame.state == _BETWEEN_ROUNDS:
        frame.value = frame.q = frame.q + frame.chance * value
        return frame.branch == len(p.start)
    u, y, _ = _outcome(b, branch)
    retract(b, frame.state, u, y, p.undo[depth])
    frame.q += frame.chance * p.discount * value
    following = _outcome(b, frame.branch)[0]
    if following != u:
        if depth == 0:
            p.q[u] = frame.q
        frame.value, frame.q = max(frame.value, frame.q), 0.0
    return following == len(p.q)


@kernel
def _search(p: Search, x: int) -> None:
    """Write Q*(x, ·) under the present belief."""
    root, depth, t = p.frames[0], 0, min(p.steps[0], p.horizon - 1)
    root.low, root.high, root.state, root.branch, root.q, root.value = p.seen[0], p.seen[1], x, 0, 0.0, -inf
    for _ in range(2**62):  # each pass takes a branch, and a full table ends the search
        there, value = _enter(p, depth, t), 0.0
        if p.frames[depth].chance > 0 and there < p.horizon:
            slot = p.slots[_slot_of(p, p.frames[depth + 1])[0]]
            if not slot.high:
                depth, t = depth + 1, there
                continue
            value = slot.value
        while _leave(p, depth, value):
            if depth == 0:
                return
            value = _remember(p, p.frames[depth])
            depth -= 1
            t -= p.frames[depth].state != _BETWEEN_ROUNDS


@inline
def _remember(p: Search, frame: Any) -> float:
    p.filled[0] += 1
    if p.filled[0] > 0.95 * len(p.slots):
        raise ValueError("steps that the prior calls impossible led to too many beliefs")
    index, low, high = _slot_of(p, frame)
    slot = p.slots[index]
    slot.low, slot.high, slot.value = low, high, frame.value
    return frame.value


@cursor.restart.register(Search)
def _restart(p: Search) -> None:
    forget(p.belief)
    p.seen[:], p.steps[0] = 0, 0


@cursor.write_q.register(Search)
def _write_q(p: Search, x: int) -> None:
    _search(p, x)


@cursor.advance.register(Search)
def _advance(p: Search, x: int, u: int, y: int, reward: float) -> bool:
    suppose(p.belief, x, u, y, reward, p.undo[0])
    low, high = _step_words(p.belief, x, u, y, reward)
    p.seen[0], p.seen[1], p.steps[0] = p.seen[0] + low, p.seen[1] + high, p.steps[0] + 1
    return True


@entry
def value_at_the_start(p: Search) -> float:
    forget(p.belief)
    value = 0.0
    for x in range(len(p.start)):
        if p.start[x]:
            _search(p, x)
            value += p.start[x] * p.frames[0].value
    return value


def belief_count(prior: Distribution, protocol: Protocol) -> int:
    """At least as many beliefs as the prior can reach, or some number past the limit."""
    horizon = min(protocol.horizon, limits.HORIZON)
    rows, coins, possible = prior.assumptions.rows, 1 + prior.reward_prior.is_learnt, prior.counts > 0
    kinds = int(possible.sum()) * coins  # of step that a belief tells apart
    if isinstance(rows, Tied) and coins == 1:
        kinds = int(np.count_nonzero(rows.group_counts))
    starts, states = int(np.count_nonzero(prior.start_probabilities)), prior.states + bool(protocol.reset_every)
    total, paths, branches = 0, starts, int(possible.sum(axis=(1, 2)).max()) * coins
    for t in range(horizon):
        total += (level := min(paths, states * comb(t + kinds - 1, t)))
        if total > limits.BELIEFS:
            break
        paths = level * branches * (1 + starts if protocol.steps_left(t) == 1 else 1)
    return total


def search_for(prior: Distribution, protocol: Protocol) -> Search:
    """Memory is taken only where it is written. Past the limit, it has room only for the last few steps."""
    frames, count = 2 * protocol.horizon + 1, belief_count(prior, protocol)
    return Search(
        belief=prior.assumptions.belief(),
        start=np.array(prior.start_probabilities),
        slots=np.zeros(int(_ROOM * count * (count <= limits.BELIEFS)) + 100_000, _SLOT).view(cursor.Shared),
        filled=np.zeros(1, np.int64).view(cursor.Shared),
        frames=np.zeros(frames, _FRAME),
        undo=np.zeros((frames, 4)),
        seen=np.zeros(2, np.uint64),
        steps=np.zeros(1, np.int64),
        q=np.zeros(prior.actions),
        horizon=protocol.horizon,
        round=protocol.round,
        discount=float(protocol.discount),
    )
