"""Paired t-tests, and Holm's correction for making several."""

from math import inf, nan, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.stats.intervals import Sample, half_width_of
from brlbench.stats.seeds import Variance, with_seeds
from brlbench.stats.stakes import widened

_ROUNDING = 1e-9
_POWER = 0.8
_quantile = NormalDist().inv_cdf


class Difference(NamedTuple):
    """Of two samples' means. It holds all that the tests need, so that a pair is read once. One episode has no test."""

    episodes: int
    difference: float
    rounding: float = nan  # a difference of no more than this is none
    over_mdps: Variance = Variance(nan, nan)
    whole: Variance = Variance(nan, nan)  # with the spread between seeds

    @property
    def half_width(self) -> float:
        return half_width_of(self.whole)

    @property
    def p_value(self) -> float:
        from scipy.special import stdtr  # slow to import, and jobs do without

        t = abs(self.difference) / max(sqrt(self.whole.value), self.rounding, 1e-100)
        return 2 * stdtr(self.whole.freedom, -t)

    def episodes_needed(self, level: float) -> float:
        """About how many would separate the pair at this level, four times in five, if the difference seen is true.

        Infinite if there is none, or if the spread between seeds would hide it however many there were.
        """
        if self.episodes < 2:
            return nan
        over_mdps = half_width_of(self.over_mdps)
        allowed = (
            2 * self.difference / (_quantile(1 - level / 2) + _quantile(_POWER))
        ) ** 2  # as a half-width, squared
        room = allowed - max(self.half_width**2 - over_mdps**2, 0)
        if room <= 0 or abs(self.difference) <= self.rounding:
            return inf
        return max(float(f"{self.episodes * over_mdps**2 / room:.2g}"), self.episodes + 1)


def paired_test(a: Sample, b: Sample) -> Difference:
    """a less b, on the same episodes. Sums take half the time of `mean` and `var`, and a study may have 10⁵ pairs."""
    differences, n = a.values - b.values, len(a.values)
    mean = float(differences.sum()) / n if n else nan
    if n < 2:
        return Difference(n, mean)
    squares = float(np.square(differences - mean).sum())
    shared = a.shared_variance + b.shared_variance if mean or differences.any() else 0
    unseen = _unseen_in_difference(a, b)
    over_mdps = widened(Variance(squares / (n - 1) / n + shared, n - 1), unseen, n)
    if unseen:  # a difference is no less sure than its two terms together
        over_mdps = min(over_mdps, Variance((sqrt(a.variance.value) + sqrt(b.variance.value)) ** 2, n - 1))
    rounding = _ROUNDING * abs(float(a.values.sum()) / n)
    return Difference(n, mean, rounding, over_mdps, with_seeds(over_mdps, a.by_seed, b.by_seed))


def unpaired_test(a: Sample, b: Sample) -> Difference:
    """Of samples that share no MDPs, as in Welch's test. Its `episodes` are those of the smaller."""
    n, mean = min(len(a.values), len(b.values)), float(a.values.mean() - b.values.mean())
    if n < 2:
        return Difference(n, mean)
    over_mdps, rounding = _sum_of(a.variance, b.variance), _ROUNDING * abs(float(a.values.mean()))
    return Difference(n, mean, rounding, over_mdps, with_seeds(over_mdps, a.by_seed, b.by_seed))


def _sum_of(a: Variance, b: Variance) -> Variance:
    """With Satterthwaite's degrees of freedom."""
    total, doubt = a.value + b.value, a.value**2 / a.freedom + b.value**2 / b.freedom
    return Variance(total, total**2 / doubt if doubt else a.freedom + b.freedom)


def _unseen_in_difference(a: Sample, b: Sample) -> float:
    """Agents that share their luck may differ seldom, even where each has often met what is at stake."""
    stake = max(a.stake, b.stake)
    if (a.unseen or b.unseen) and stake.is_unseen_in(a.values - b.values):
        return stake.whole
    return stake.whole if stake.is_unseen_in(a.as_seen - b.as_seen) else 0.0


def holm(p_values: Array) -> Array:
    """Holm's step-down correction. A NaN, where no test could be made, stays one and is not counted."""
    tests = np.count_nonzero(~np.isnan(p_values))
    order, corrected = np.argsort(p_values)[:tests], np.full(len(p_values), np.nan)
    corrected[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(tests, 0, -1)))
    return corrected
