"""The control-variate adjustment: returns less β·c, for any number of controls c that have mean zero.

Even episodes take β from a least-squares fit to the odd ones, and the reverse, so no bias enters. Nothing here
calls BLAS, whose sums depend on threads and CPU.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.stats.intervals import Sample
from brlbench.stats.stakes import NO_STAKE, Stake

_TOO_FEW_TO_ADJUST = 20


def adjusted_sample(returns: Array, controls: Array, stake: Stake = NO_STAKE) -> Sample:
    """What every adjusted interval and test starts from. `controls` is [episode, control]."""
    return Sample(adjust(returns, controls), slope_variance(returns, controls), stake=stake, plain=returns)


def adjust(returns: Array, controls: Array) -> Array:
    adjusted = returns.copy()
    for own, fit in _cross_fits(returns, controls):
        for direction in fit:
            adjusted[own] -= direction.slope * direction.of(controls[own])
    return adjusted


def slope_variance(returns: Array, controls: Array) -> float:
    """What the error in β adds to the adjusted mean's variance, given these controls (a jackknife, as in HC3).

    It fades as 1/n², but it is most of the variance where a few episodes decide β, and without it equal agents
    would differ: their β differ by chance, and multiply the same luck.
    """
    variance = 0.0
    for own, fit in _cross_fits(returns, controls):
        fitted = np.delete(returns, own)
        residuals, leverage, influence = fitted - fitted.mean(), 1 / len(fitted), 0.0
        for direction in fit:
            weights = direction.centred / (direction.centred**2).sum()
            residuals -= direction.slope * direction.centred
            leverage += weights * direction.centred
            influence += weights * direction.of(controls[own]).sum() / len(returns)
        variance += ((influence * residuals / np.maximum(1 - leverage, 1e-3)) ** 2).sum()
    return float(variance)


class _Direction(NamedTuple):
    """A combination of the controls, and the returns' slope on it."""

    weights: Array
    centred: Array  # its values in the half that was fitted, less their mean
    slope: float

    def of(self, controls: Array) -> Array:
        return sum(self.weights[:, None] * controls.T, np.zeros(len(controls)))


def _cross_fits(returns: Array, controls: Array) -> Iterator[tuple[slice, list[_Direction]]]:
    """Each half of the episodes, with the fit to the other half."""
    if len(returns) >= _TOO_FEW_TO_ADJUST:
        for own in (0, 1):
            yield slice(own, None, 2), _fit(returns[1 - own :: 2], controls[1 - own :: 2])


def _fit(returns: Array, controls: Array) -> list[_Direction]:
    """Least squares with an intercept, by Gram-Schmidt. A control that adds only rounding noise is left out."""
    noise = 1e-18 * ((returns**2).sum() + (controls**2).sum())
    directions: list[_Direction] = []
    for weights, control in zip(np.eye(controls.shape[1]), controls.T, strict=True):
        centred = control - control.mean()
        for earlier in directions:
            overlap = _slope(centred, earlier.centred)
            weights, centred = weights - overlap * earlier.weights, centred - overlap * earlier.centred
        if (centred * centred).sum() > noise:
            directions.append(_Direction(weights, centred, _slope(returns - returns.mean(), centred)))
    return directions


def _slope(target: Array, on: Array) -> float:
    return float((target * on).sum() / (on * on).sum())
