"""Intervals for samples that may have missed a rare outcome, whose spread then says too little.

If an outcome that moves a value by J has the chance p, it adds pJ to the mean and pJ² to the variance. Wilson's (1927)
interval allows every p that the sample does not refute, and has the half-width 2J/n + 2√(σ²/n + J²/n²).
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.stats.seeds import Variance

FEW_EPISODES = 60
_SELDOM, _SELDOM_SHARE = 15, 1 / 6  # an outcome of no more episodes than the lesser is too rare for the normal law
_DROWNED = 0.75  # of a stake: with this much ordinary noise, one outcome more or less is within the error
_REACH = 0.02  # of a stake, times √n: below what the shipped problems reach, where they need no help
_SKEW = 1.5  # deviations: what few episodes may have missed, whatever the problem


class Stake(NamedTuple):
    """How far a rare outcome could move an episode's value."""

    step: float = 0.0  # by one step, or by the draw of the MDP or the start
    whole: float = 0.0  # with all that may follow from it

    def is_unseen_in(self, values: Array) -> bool:
        """Whether all but a few of the values lie too close together to show it."""
        return bool(self.step and _ordinary_squares(values).sum() < (_DROWNED * self.step) ** 2)

    def is_unseen_in_sum(self, squares: float, n: int) -> bool:
        """The same, from the sum of n squared deviations alone: the few are taken to be as large as a step's stake."""
        return bool(squares < (_DROWNED**2 + _seldom(n)) * self.step**2)

    def dwarfs(self, values: Array) -> bool:
        """Whether all but a few of the values stay far short of it. More values are expected to reach further."""
        return bool(sqrt(_ordinary_squares(values)[-1]) < self.step * min(1 / 2, _REACH * sqrt(len(values))))


NO_STAKE = Stake()


def _ordinary_squares(values: Array) -> Array:
    """Squared deviations from the median, in order, without the few largest."""
    n = len(values)
    return np.sort(np.square(values - np.sort(values)[n // 2]))[: n - _seldom(n)]


def _seldom(n: int) -> int:
    return min(_SELDOM, int(_SELDOM_SHARE * n))


def widened(variance: Variance, unseen: float, n: int) -> Variance:
    """What gives Wilson's half-width in place of the variance of a mean of n values, so that p-values agree with it."""
    if n < FEW_EPISODES:
        unseen = max(unseen, _SKEW * sqrt(variance.value * n))
    if not unseen:
        return variance
    return Variance((unseen / n + sqrt(variance.value + (unseen / n) ** 2)) ** 2, variance.freedom)
