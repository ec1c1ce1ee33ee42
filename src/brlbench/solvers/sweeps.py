"""Policy iteration for large MDPs with few successors, cheap to keep current when a row changes.

A policy's values are corrected by the series V += r + γPr + (γP)²r + …, where r is what they miss of their Bellman
equation. A term reads only the policy's rows, in the states that it can have reached, and once it is nearly a
multiple of the last, the rest is summed as a geometric series. Then only those other rows are looked at whose
advantage the change in V could have made positive. As in `careful.py`, an advantage is judged against the size of
its own terms.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import inline, kernel
from brlbench.kernels.loops import mean
from brlbench.kernels.sizes import Size
from brlbench.solvers import planning
from brlbench.solvers.careful import LAST_BITS, REFINEMENTS
from brlbench.solvers.scale import Scale, relative_error, tolerance
from brlbench.solvers.slots import BySuccessor, Weights, ahead, weights_for, write_weights
from brlbench.solvers.tableau import Plain

_UNREACHED, _REACHED, _PASSED = range(3)
_MOST_REACHED = 0.25  # of the states, past which it is faster to take them all
_GAIN = 0.1  # what summing a geometric series must leave of the residual, at most
_HORIZONS = 200  # terms at most, in units of 1/(1 − γ): they shrink anything below rounding


class Reach(NamedTuple):
    """The states in which a term may not be 0."""

    states: Array  # they come first
    status: Array  # [state]
    rows: Array  # those that may lead to each state in turn
    first_row: Array  # [state, and one more]: where its own begin


class Sweeps(NamedTuple):
    weights: Weights
    reward: Array  # [row]: expected
    advantage: Array  # [row]: at least Q − V, for the values `priced`
    values: Array  # [state]
    priced: Array  # [state]
    terms: Array  # [2, state]: scratch
    reach: Reach
    leads_anywhere: Array  # [1]: whether any row does
    policy: Array  # [state]: its row
    is_stale: Array  # [1]
    actions: int
    discount: float
    tolerance: float
    care: Plain
    known_states: Size = ()
    known_actions: Size = ()


def sweeps(slots: BySuccessor, discount: float, scale: Scale) -> Sweeps:
    states, actions, _ = slots.successors.shape
    return Sweeps(
        weights=weights_for(slots),
        reward=np.zeros(states * actions),
        advantage=np.zeros(states * actions),
        values=np.zeros(states),
        priced=np.zeros(states),
        terms=np.zeros((2, states)),
        reach=_reach(slots.successors[..., :-1]),
        leads_anywhere=np.zeros(1, bool),
        policy=np.zeros(states, np.uint32),
        is_stale=np.zeros(1, bool),
        actions=actions,
        discount=float(discount),
        tolerance=tolerance(scale.finest if scale.needs_care(discount) else scale.largest, discount),
        care=Plain(relative_error(discount)),
    )


def _reach(successors: Array) -> Reach:
    states, leads_to = len(successors), successors.ravel()
    rows = (np.argsort(leads_to, kind="stable") // successors.shape[2]).astype(np.uint32)
    first_row = np.append(0, np.bincount(leads_to, minlength=states).cumsum())
    return Reach(np.zeros(states, np.uint32), np.zeros(states, np.uint8), rows, first_row)


@inline
def _gap(s: Sweeps, x: int, row: np.uint64, mean_value: float, relative: float, absolute: float) -> float:
    """Q − V, or 0 if that is within an error of so much of its terms."""
    w, size = s.weights, abs(s.reward[row]) + abs(s.values[x])
    gap = s.reward[row] + w.anywhere[row] * mean_value - s.values[x]
    for slot in range(np.uint64(w.used[row])):
        term = w.weight[row, slot] * s.values[w.successor[row, slot]]
        gap, size = gap + term, size + abs(term)
    return 0.0 if abs(gap) <= relative * size + absolute < inf else gap


@inline
def _advantage(s: Sweeps, x: int, row: int, mean_value: float) -> float:
    return _gap(s, x, np.uint64(row), mean_value, s.care.relative_error, s.tolerance)


@inline
def _widen(s: Sweeps, count: int) -> int:
    """Add the states whose policy leads to one that the series has reached. Gives how many there are then."""
    r, states = s.reach, len(s.values)
    for i in range(count if count < states else 0):
        y = r.states[i]
        if s.terms[0, y] and r.status[y] == _REACHED:
            r.status[y] = _PASSED
            for row in r.rows[r.first_row[y] : r.first_row[y + 1]]:
                x = row // s.actions
                if s.policy[x] == row and r.status[x] == _UNREACHED:
                    r.states[count], r.status[x], count = x, _REACHED, count + 1
        if count > _MOST_REACHED * states:
            return _reach_all(s)
    return count


@inline
def _reach_all(s: Sweeps) -> int:
    for x in range(len(s.values)):
        s.reach.states[x] = x
    return len(s.values)


@inline
def _follow(s: Sweeps, states: Array, negligible: float) -> tuple[float, float]:
    """Write the next term. Gives its largest entry, and the ratio that takes this term nearest to it."""
    term, following, largest, product, square = s.terms[0], s.terms[1], 0.0, 0.0, 0.0
    mean_term = mean(term) if s.leads_anywhere[0] else 0.0
    for x in states:
        entry = ahead(s.weights, np.uint64(s.policy[x]), term, mean_term)
        following[x] = entry if abs(entry) > negligible else 0.0
        largest, product, square = max(largest, abs(entry)), product + entry * term[x], square + term[x] ** 2
    return largest, min(product / square, s.discount)


@kernel
def _add_series(s: Sweeps, count: int, precision: float) -> None:
    """From its first term, in `terms[0]`, which is not 0 in the first `count` states of the reach."""
    term, following = s.terms[0], s.terms[1]
    for _ in range(int(_HORIZONS / (1 - s.discount))):
        count = _widen(s, count)
        states, missed = s.reach.states[:count], 0.0
        largest, ratio = _follow(s, states, precision * (1 - s.discount) / 10)
        for x in states:
            missed = max(missed, abs(following[x] - ratio * term[x]))
        if missed > _GAIN * (1 - ratio) * largest:
            ratio, missed = 0.0, largest
        times = 1 / (1 - ratio)
        for x in states:
            s.values[x] += times * term[x]
            term[x] = times * (following[x] - ratio * term[x])
        if times * missed <= precision:
            return


@inline
def _evaluate(s: Sweeps) -> None:
    precision = s.tolerance * (1 - s.discount) / 4  # of a residual, so that V is off by less than the tolerance
    for _ in range(REFINEMENTS):
        mean_value, count = mean(s.values), 0
        for x in range(len(s.values)):
            s.terms[0, x] = _gap(s, x, np.uint64(s.policy[x]), mean_value, LAST_BITS, precision)
            s.reach.states[count], s.reach.status[x] = x, _REACHED if s.terms[0, x] else _UNREACHED
            count += s.terms[0, x] != 0
        if not count:
            return
        _add_series(s, _reach_all(s) if s.leads_anywhere[0] else count, precision / 2)


@inline
def _improve(s: Sweeps) -> bool:
    """Give each state its best row, and tell whether that changed any."""
    highest_rise, mean_value, changed = -inf, mean(s.values), False
    for x in range(len(s.values)):
        highest_rise = max(highest_rise, s.values[x] - s.priced[x])
    for x in range(len(s.values)):
        own_rise, best, gain = s.values[x] - s.priced[x], s.policy[x], 0.0
        slack = s.discount * highest_rise - own_rise + LAST_BITS * (abs(highest_rise) + abs(own_rise))
        s.priced[x] = s.values[x]
        for row in range(np.uint64(x * s.actions), np.uint64((x + 1) * s.actions)):
            s.advantage[row] = s.advantage[row] * (1 - LAST_BITS) + slack
            if s.advantage[row] > 0:
                s.advantage[row] = _advantage(s, x, row, mean_value)
                if s.advantage[row] > gain:
                    best, gain = np.uint32(row), s.advantage[row]
        changed |= best != s.policy[x]
        s.policy[x] = best
    return changed


@kernel
def _solve(s: Sweeps) -> None:
    for _ in range(100 + len(s.advantage)):  # never reached, unless rounding errors make equal rows outbid each other
        _evaluate(s)
        if not _improve(s):
            break
    s.is_stale[0] = False


@planning.finish.register(Sweeps)
def _finish(s: Sweeps) -> None:
    if s.is_stale[0]:
        _solve(s)


@planning.set_row.register(Sweeps)
def _set_row(s: Sweeps, x: int, u: int, counts: Array, total: float, reward: float) -> None:
    row = np.uint64(x * s.actions + u)
    write_weights(s.weights, row, counts, s.discount / total)
    s.reward[row], s.advantage[row] = reward, inf
    s.leads_anywhere[0] |= counts[-1] > 0


@planning.settle.register(Sweeps)
def _settle(s: Sweeps, x: int, u: int) -> None:
    row = x * s.actions + u
    if not s.is_stale[0]:
        s.advantage[row] = _advantage(s, x, row, mean(s.values))
        s.is_stale[0] = row == s.policy[x] or s.advantage[row] > 0


@planning.solve_again.register(Sweeps)
def _solve_again(s: Sweeps) -> None:
    s.is_stale[0] = True


@planning.solve_afresh.register(Sweeps)
def _solve_afresh(s: Sweeps) -> None:
    for x in range(len(s.values)):
        s.values[x], s.priced[x], s.policy[x] = 0, 0, x * s.actions
        for row in range(x * s.actions, (x + 1) * s.actions):
            s.advantage[row] = inf
            s.policy[x] = row if s.reward[row] > s.reward[s.policy[x]] else s.policy[x]
    s.is_stale[0] = True


@planning.value.register(Sweeps)
def _value(s: Sweeps, x: int) -> float:
    return s.values[x]


@planning.action_values.register(Sweeps)
def _action_values(s: Sweeps, x: int, steps_left: int, out: Array) -> None:
    """With rounding noise removed so that equal actions tie and zero is zero."""
    planning.finish(s)
    mean_value = mean(s.values)
    for u in range(s.actions):
        q = s.values[x] + min(0.0, _advantage(s, x, x * s.actions + u, mean_value))
        out[u] = q if abs(q) > s.tolerance else 0.0
