"""Exact programmes as one would write them for one problem, in plain Numba loops. They find only values."""

import numpy as np
from numba import njit


@njit
def two_arms(pulls):
    """Two uniform arms. `value[s1, f1, s2]` is overwritten in place; f2 follows from the step."""
    value = np.zeros((pulls + 1, pulls + 1, pulls + 1))
    for t in range(pulls - 1, -1, -1):
        for s1 in range(t + 1):
            for f1 in range(t + 1 - s1):
                p1, second = (s1 + 1) / (s1 + f1 + 2), t - s1 - f1
                share = 1 / (second + 2)
                here, won, lost = value[s1, f1], value[s1 + 1, f1], value[s1, f1 + 1]
                for s2 in range(second + 1):
                    p2 = (s2 + 1) * share
                    here[s2] = max(
                        p1 * (1 + won[s2]) + (1 - p1) * lost[s2], p2 * (1 + here[s2 + 1]) + (1 - p2) * here[s2]
                    )
    return value[0, 0, 0]
