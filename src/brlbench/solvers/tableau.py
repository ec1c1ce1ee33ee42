"""An exact MDP solver that is cheap to keep current when one row of the model changes.

It holds a policy π with M = (I − γP_π)⁻¹ and V = M r_π. Giving one state another row changes I − γP_π by
rank one, so M and V follow in O(states²): a pivot of the simplex method. Pivoting on the best advantage
until none is positive gives the optimal policy.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import by_kind, inline, kernel
from brlbench.kernels.simd import WIDTH, add_scaled, blocks, exceeds, load, store
from brlbench.kernels.sizes import Size, assume, job_is_short, known, pasted, pin
from brlbench.solvers import planning
from brlbench.solvers.careful import Care, price, refine
from brlbench.solvers.planning import value
from brlbench.solvers.scale import Scale, relative_error, tolerance

_PIVOTS_PER_ROW = 100  # never reached, unless rounding errors make equal rows outbid each other
_PIVOTS_PER_REBUILD = 2_000  # rounding errors add up over pivots
MANY_ROWS = 8_000  # past which a pass over all rows for each pivot is too slow


class Plain(NamedTuple):
    relative_error: float = 0.0  # the tolerance covers it


class Tableau(NamedTuple):
    weights: Array  # [next state, row]: γP, less 1 at the row's own state
    reward: Array  # [row]: expected reward
    advantage: Array  # [row]: Q − V
    inverse: Array  # [state, states + 1]: M, with V as the last column
    unit: Array  # the identity matrix, to add to a block
    change: Array  # scratch, like a row of `inverse`
    policy: Array  # [state]: its row
    pivots: Array  # [1]: since the last rebuild
    actions: int
    discount: float
    tolerance: float
    known_states: Size
    known_actions: Size
    care: Plain | Care


def tableau(states: int, actions: int, discount: float, scale: Scale, *, sized: bool = True) -> Tableau:
    """`sized` gives each small size code of its own, which is faster and has to be compiled."""
    careful = scale.needs_care(discount) or states * actions > MANY_ROWS
    sized = sized and not careful and bool(known(states)) and not job_is_short()
    unit = blocks(states + 1, states + 1)
    np.fill_diagonal(unit, 1)
    return Tableau(
        weights=blocks(states, states * actions),
        reward=blocks(states * actions),
        advantage=blocks(states * actions),
        inverse=blocks(states, states + 1),
        unit=unit,
        change=blocks(states + 1),
        policy=np.arange(states, dtype=np.uint32) * np.uint32(actions),
        pivots=np.zeros(1, np.int64),
        actions=actions,
        discount=float(discount),
        tolerance=tolerance(scale.finest if careful else scale.largest, discount),
        known_states=known(states) if sized else (),
        known_actions=known(actions) if sized else (),
        care=Care(np.zeros(states * actions), np.zeros(states), relative_error(discount)) if careful else Plain(),
    )


@pasted
def pin_sizes(t: Tableau) -> None:
    pin(len(t.policy), t.known_states)
    pin(t.actions, t.known_actions)
    if len(t.known_states):  # so a row of the inverse is one block
        assume(len(t.change) == WIDTH)
        assume(t.inverse.shape[1] == WIDTH)
        assume(t.unit.shape[1] == WIDTH)
    if len(t.known_actions):
        rows = -(-len(t.known_states) * len(t.known_actions) // WIDTH) * WIDTH
        assume(len(t.reward) == rows)
        assume(len(t.advantage) == rows)
        assume(t.weights.shape[1] == rows)


@planning.value.register(Tableau)
def _value(t: Tableau, x: int) -> float:
    return t.inverse[np.uint64(x), np.uint64(len(t.policy))]


@planning.action_values.register(Tableau)
def _action_values(t: Tableau, x: int, steps_left: int, out: Array) -> None:
    """With rounding noise removed so that equal actions tie and zero is zero."""
    pin_sizes(t)
    for u in range(t.actions):
        advantage = t.advantage[np.uint64(x * t.actions + u)]
        q = value(t, x) + (advantage if advantage < -t.tolerance else 0.0)
        out[u] = q if abs(q) > t.tolerance else 0.0


@planning.set_row.register(Tableau)
def _set_row(t: Tableau, x: int, u: int, counts: Array, total: float, reward: float) -> None:
    pin_sizes(t)
    row, scale = np.uint64(x * t.actions + u), t.discount / total
    for y in range(len(t.policy)):
        t.weights[y, row] = counts[y] * scale
    t.weights[np.uint64(x), row] -= 1
    t.reward[row] = reward


@inline
def pivot(t: Tableau, x: int, row: int) -> None:
    """Make `row` the policy's row at state x."""
    pin_sizes(t)
    states, own, chosen = len(t.policy), np.uint64(x), np.uint64(row)
    for at in range(0, len(t.change), WIDTH):
        change = add_scaled(load(t.unit[own], at), t.reward[chosen], load(t.unit[np.uint64(states)], at))
        for y in range(states):
            change = add_scaled(change, t.weights[y, chosen], load(t.inverse[y], at))
        store(t.change, at, change)
    gain = 1 / (1 - t.change[own])
    for y in range(states):
        scale = t.inverse[y, own] * gain
        for at in range(0, len(t.change), WIDTH):
            store(t.inverse[y], at, add_scaled(load(t.inverse[y], at), scale, load(t.change, at)))
    t.policy[own] = row
    t.pivots[0] += 1


@inline
def _price(t: Tableau) -> bool:
    """Bring the advantages up to date, and tell whether any is positive."""
    improvable = False
    for at in range(0, len(t.reward), WIDTH):
        advantage = load(t.reward, at)
        for y in range(len(t.policy)):
            advantage = add_scaled(advantage, value(t, y), load(t.weights[y], at))
        store(t.advantage, at, advantage)
        improvable |= exceeds(advantage, t.tolerance)
    return improvable


@by_kind("care")
def _improve(t: Tableau) -> None:
    pin_sizes(t)
    for _ in range(_PIVOTS_PER_ROW * len(t.advantage)):
        if not _price(t):
            return
        best, highest = 0, t.advantage[0]
        for row in range(len(t.advantage)):
            best, highest = (row, t.advantage[row]) if t.advantage[row] > highest else (best, highest)
        pivot(t, best // t.actions, np.int64(best))  # or Numba also compiles a pivot for the constant 0


@_improve.register(Care)
def _improve_with_care(t: Tableau) -> None:
    for _ in range(_PIVOTS_PER_ROW + len(t.advantage)):
        refine(t)
        price(t)
        pivots = t.pivots[0]
        for x in range(len(t.policy)):
            best = t.policy[x] + 0
            for row in range(x * t.actions, (x + 1) * t.actions):
                best = row if t.advantage[row] > t.advantage[best] else best
            if best != t.policy[x]:
                pivot(t, x, best)
        if t.pivots[0] == pivots:
            return


@kernel
def _rebuild(t: Tableau) -> None:
    """Solve from scratch, starting from the current policy."""
    for x in range(len(t.policy)):
        for at in range(0, len(t.change), WIDTH):
            store(t.inverse[x], at, load(t.unit[x], at))
    for x in range(len(t.policy)):
        pivot(t, x, np.int64(t.policy[x]))
    _improve(t)
    t.pivots[0] = 0


@planning.solve_again.register(Tableau)
def _solve_again(t: Tableau) -> None:
    _rebuild(t)


@planning.solve_afresh.register(Tableau)
def _solve_afresh(t: Tableau) -> None:
    for x in range(len(t.policy)):
        t.policy[x] = x * t.actions
        while t.reward[t.policy[x]] == -inf:  # each state allows some action
            t.policy[x] += 1
    _rebuild(t)


@planning.settle.register(Tableau)
def _settle(t: Tableau, x: int, u: int) -> None:
    pin_sizes(t)
    row = x * t.actions + u
    if t.policy[np.uint64(x)] != row:
        advantage = t.reward[np.uint64(row)]
        for y in range(len(t.policy)):
            advantage += value(t, y) * t.weights[y, np.uint64(row)]
        t.advantage[np.uint64(row)] = advantage
        if _is_no_gain(t, x, advantage):
            return
    pivot(t, x, row)
    _improve(t)
    if t.pivots[0] > _PIVOTS_PER_REBUILD:
        _rebuild(t)


@by_kind("care")
def _is_no_gain(t: Tableau, x: int, advantage: float) -> bool:
    return advantage <= t.tolerance


@_is_no_gain.register(Care)
def _is_a_clear_loss(t: Tableau, x: int, advantage: float) -> bool:
    """What may be a tie is left to `price`."""
    return advantage < -t.tolerance - 10 * t.care.relative_error * abs(value(t, x))
