"""Policy iteration on a tableau whose values differ by many orders of magnitude, or that is very large.

One tolerance cannot serve both a trap worth −10¹² and a choice between 2 and 10, and a value that once passed
through −10¹² keeps that rounding error. So V is refined from its own residuals, V += M(r_π + γP_πV − V), and each
advantage is judged against the size of its own terms. All states improve at once, which takes few passes.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import kernel

REFINEMENTS = 5  # each gains at least five digits
LAST_BITS = 1e-15


class Care(NamedTuple):
    size: Array  # [row]: of the terms of its advantage
    residual: Array  # [state]
    relative_error: float


@kernel
def refine(t: Any) -> None:
    states, residual = len(t.policy), t.care.residual
    for _ in range(REFINEMENTS):
        exact = True
        for x in range(states):
            row = t.policy[x]
            total, size = t.reward[row], abs(t.reward[row])
            for y in range(states):
                term = t.weights[y, row] * t.inverse[y, states]
                total, size = total + term, size + abs(term)
            residual[x] = total if abs(total) > LAST_BITS * (size + t.tolerance) else 0.0
            exact &= residual[x] == 0
        if exact:
            return
        for x in range(states):
            for y in range(states):
                t.inverse[x, states] += t.inverse[x, y] * residual[y]


@kernel
def price(t: Any) -> None:
    """Bring the advantages up to date. One that could be rounding error becomes 0."""
    states, size = len(t.policy), t.care.size
    for row in range(len(size)):
        t.advantage[row], size[row] = t.reward[row], abs(t.reward[row])
    for y in range(states):
        weights, value = t.weights[y], t.inverse[y, states]
        for row in range(len(size)):
            t.advantage[row] += weights[row] * value
            size[row] += abs(weights[row] * value)
    for row in range(len(size)):
        if abs(t.advantage[row]) <= t.care.relative_error * size[row] + t.tolerance < inf:
            t.advantage[row] = 0
    for x in range(states):
        t.advantage[np.uint64(t.policy[x])] = 0
