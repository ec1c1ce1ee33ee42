"""Means and their 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.stats.seeds import Variance, with_seeds
from brlbench.stats.stakes import FEW_EPISODES, NO_STAKE, Stake, widened


class Estimate(NamedTuple):
    mean: float = np.nan
    half_width: float = np.nan


@dataclass(frozen=True)
class Sample:
    """A value for each episode."""

    values: Array
    shared_variance: float = 0.0  # of their mean, from an error that they share and so do not show in their spread
    by_seed: Array | None = None  # [seed, episode], if the values are means over several seeds of a training
    stake: Stake = NO_STAKE
    plain: Array | None = None  # the values before they were adjusted, if they were

    @property
    def as_seen(self) -> Array:
        """With all their luck in them, which shows what outcomes were met."""
        return self.values if self.plain is None else self.plain

    def take(self, rows: Array | slice) -> "Sample":
        by_seed = None if self.by_seed is None else self.by_seed[:, rows]
        return replace(self, values=self.values[rows], by_seed=by_seed, plain=self.as_seen[rows])

    @cached_property
    def unseen(self) -> float:
        """The stake, if these episodes have seldom met it. Noise that was adjusted away can no longer drown it."""
        stake, plain = self.stake, self.as_seen
        is_unseen = stake.is_unseen_in(plain) or (stake.is_unseen_in(self.values) and stake.dwarfs(plain))
        return stake.whole if is_unseen else 0.0

    @cached_property
    def variance(self) -> Variance:
        """Of the mean, over MDPs alone, and widened for what they may have missed."""
        n = len(self.values)
        shown = Variance(float(self.values.var(ddof=1)) / n + self.shared_variance, n - 1)
        return widened(shown, self.unseen, n)

    def estimate(self) -> Estimate:
        if (n := len(self.values)) < 2:
            return Estimate(float(self.values[0]) if n else np.nan)
        return Estimate(float(self.values.mean()), half_width_of(with_seeds(self.variance, self.by_seed)))


def over_seeds(samples: Sequence[Sample]) -> Sample:
    """Of seeds that played the same episodes, so that their shared errors may be alike, and not average out."""
    if len(samples) == 1:
        return samples[0]
    table, plain = np.array([each.values for each in samples]), np.mean([each.as_seen for each in samples], axis=0)
    shared = float(np.mean([each.shared_variance for each in samples]))
    return Sample(table.mean(axis=0), shared, table, samples[0].stake, plain)


def half_width_of(variance: Variance) -> float:
    return coverage_factor(variance.freedom + 1) * sqrt(variance.value)


def half_width(values: Array) -> Any:
    """2σ/√n along the first axis."""
    n = len(values)
    if n < 2:
        return np.full(values.shape[1:], np.nan)[()]
    return coverage_factor(n) * values.std(axis=0, ddof=1, dtype=float) / np.sqrt(n)


def coverage_factor(n: float) -> float:
    """The paper's 2, or Student's t when there are few values."""
    if n >= FEW_EPISODES:
        return 2.0
    from scipy.special import stdtrit  # slow to import, and most shards do without

    return float(stdtrit(n - 1, 0.975))
