"""The merged MDP of BOSS: each action is offered as several sparse sampled rows, and the best one counts."""

from math import inf
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import inline, kernel
from brlbench.solvers.scale import Scale

_TOLERANCE = 1e-6  # on the span of the Bellman residual, relative to the rewards
_HORIZONS = 60  # sweeps at most, in units of 1/(1 − γ): they shrink any error below rounding
_POLICY_SWEEPS = 20


class Merged(NamedTuple):
    first_row: Array  # [state × actions + action, and one more]
    first_entry: Array  # [row, and one more]
    successor: Array  # [entry]
    probability: Array  # [entry]
    reward: Array  # [row]: expected
    q: Array  # [state, action]: the value of the action's best row
    value: Array  # [state]: kept as the next solve's first guess
    backed_up: Array  # [state]
    policy: Array  # [state]: its best row
    discount: float
    tolerance: float


def merged(states: int, actions: int, rows: int, discount: float, scale: Scale, room: int) -> Merged:
    """For `rows` rows of up to `room` entries."""
    return Merged(
        first_row=np.zeros(states * actions + 1, np.uint32),
        first_entry=np.zeros(rows + 1, np.uint32),
        successor=np.zeros(rows * room, np.uint16),
        probability=np.zeros(rows * room),
        reward=np.zeros(rows),
        q=np.zeros((states, actions)),
        value=np.zeros(states),
        backed_up=np.zeros(states),
        policy=np.zeros(states, np.uint32),
        discount=float(discount),
        tolerance=_TOLERANCE * scale.telling,
    )


def merged_bytes(rows: float, room: int) -> float:
    return rows * (12 + 10 * room)


@inline
def rows_of(m: Merged, x: int, u: int) -> range:
    pair = np.uint64(x * m.q.shape[1] + u)
    return range(np.uint64(m.first_row[pair]), np.uint64(m.first_row[pair + np.uint64(1)]))


@inline
def _backup(m: Merged, row: int) -> float:
    ahead = 0.0
    for entry in range(m.first_entry[row], m.first_entry[row + np.uint32(1)]):
        ahead += m.probability[entry] * m.value[m.successor[entry]]
    return m.reward[row] + m.discount * ahead


@inline
def _greedy_sweep(m: Merged) -> None:
    states, actions = m.q.shape
    for x in range(states):
        best, best_row = -inf, np.uint64(0)
        for u in range(actions):
            highest = -inf
            for row in rows_of(m, x, u):
                q = _backup(m, row)
                highest = max(highest, q)
                best_row = row if q > best else best_row
                best = max(best, q)
            m.q[x, u] = highest
        m.backed_up[x], m.policy[x] = best, best_row


@inline
def _accept(m: Merged) -> tuple[float, float]:
    """Take the backed-up values, and give the least and the greatest change."""
    low, high = inf, -inf
    for x in range(len(m.value)):
        change = m.backed_up[x] - m.value[x]
        low, high = min(low, change), max(high, change)
        m.value[x] = m.backed_up[x]
    return low, high


@inline
def solve_stage(m: Merged, stage: int, stages: int) -> None:
    """One step of backward induction, in order from stage 0; or without stages, the whole solution."""
    if not stages:
        _solve_whole(m)
        return
    if not stage:
        m.value[:] = 0
    _step_back(m)


@kernel
def _step_back(m: Merged) -> None:
    _greedy_sweep(m)
    _accept(m)


@kernel
def _solve_whole(m: Merged) -> None:
    """Modified policy iteration. It stops once all values change alike; the rest is a geometric series."""
    low = high = 0.0
    for _ in range(int(_HORIZONS / (1 - m.discount))):
        _greedy_sweep(m)
        low, high = _accept(m)
        if high - low <= m.tolerance:
            break
        for _ in range(_POLICY_SWEEPS):
            for x in range(len(m.value)):
                m.backed_up[x] = _backup(m, m.policy[x])
            low, high = _accept(m)
            if high - low <= m.tolerance:
                break
    rest = (low + high) / 2 * m.discount / (1 - m.discount)
    for x in range(len(m.value)):
        m.value[x] += rest
        for u in range(m.q.shape[1]):
            m.q[x, u] += rest
