"""Means, intervals and the control-variate adjustment. No BLAS, whose sums depend on threads and CPU."""

import warnings
from typing import Any

import numpy as np

from brlbench.mdp.jit import Array

FEW_EPISODES = 60
_TOO_FEW_TO_ADJUST = 20


def half_width(values: Array) -> Any:
    """2σ/√n along the first axis, with Student's t for 2 when there are few values."""
    n = len(values)
    if n < 2:
        return np.full(values.shape[1:], np.nan)[()]
    factor = 2.0
    if n < FEW_EPISODES:
        from scipy.special import stdtrit

        factor = stdtrit(n - 1, 0.975)
    return factor * values.std(axis=0, ddof=1, dtype=float) / np.sqrt(n)


def warn_if_few(episodes: int) -> None:
    if episodes < FEW_EPISODES:
        message = f"with fewer than {FEW_EPISODES} episodes, intervals cover less often than 95%: returns are skewed"
        warnings.warn(message, stacklevel=3)


def adjust(returns: Array, controls: Array) -> Array:
    """Returns less β·controls. Even episodes take their β from the odd ones, and the reverse, so no bias enters."""
    adjusted = returns.copy()
    if len(returns) >= _TOO_FEW_TO_ADJUST:
        for own, other in ((0, 1), (1, 0)):
            first, second = _slopes(returns[other::2], controls[other::2])
            adjusted[own::2] -= first * controls[own::2, 0] + second * controls[own::2, 1]
    return adjusted


def _slopes(returns: Array, controls: Array) -> tuple[float, float]:
    """Least squares with an intercept, by Gram-Schmidt. A control that is only rounding noise gets no weight."""
    y, a, b = (column - column.mean() for column in (returns, controls[:, 0], controls[:, 1]))
    noise = 1e-18 * ((returns**2).sum() + (controls**2).sum())

    def slope(target: Array, on: Array) -> float:
        squares = (on * on).sum()
        return float((target * on).sum() / squares) if squares > noise else 0.0

    overlap = slope(b, a)
    second = slope(y, b - overlap * a)
    return slope(y, a) - second * overlap, second
