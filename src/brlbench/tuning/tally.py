"""What a search has seen of its candidates, and how sure that makes it."""

from dataclasses import dataclass, field

import numpy as np

from brlbench.arrays import Array
from brlbench.stats.adjustment import adjust, adjusted_sample
from brlbench.stats.intervals import Estimate, Sample, half_width_of
from brlbench.stats.paired import paired_test
from brlbench.stats.seeds import Variance
from brlbench.stats.stakes import NO_STAKE, Stake, widened

_ENOUGH_FOR_OWN_SLOPES = 200


@dataclass
class Tally:
    """For each candidate. A gain is an episode's measure, with the sign that makes more better."""

    pulls: Array
    total: Array  # of its gains, which a race adjusts at the end of each round
    rounds: Array  # of halving that it has survived
    seconds: Array  # of core time
    squares: Array  # the sum of its squared gains; NaN in archives of format 1
    kept: dict[int, Array] = field(default_factory=dict)  # [pull, the gain and then a race's controls]
    stake: Stake = NO_STAKE  # for its intervals alone: the search does not go by it

    @classmethod
    def blank(cls, candidates: int) -> "Tally":
        pulls, rounds = (np.zeros(candidates, np.int64) for _ in range(2))
        total, seconds, squares = (np.zeros(candidates) for _ in range(3))
        return cls(pulls, total, rounds, seconds, squares)

    @property
    def means(self) -> Array:
        return self.total / np.maximum(self.pulls, 1)

    def add(self, candidate: int, pulled: Array) -> None:
        """`pulled` has a gain for each pull, or a row if that is to be kept."""
        gains = pulled if pulled.ndim == 1 else pulled[:, 0]
        for sums, terms in ((self.total, gains), (self.squares, gains**2)):
            sums[candidate] = np.cumsum([sums[candidate], *terms])[-1]  # one by one, as if uncut
        self.pulls[candidate] += len(pulled)
        if pulled.ndim > 1:
            self.kept[candidate] = np.concatenate([self.kept.get(candidate, pulled[:0]), pulled])

    def ranking(self) -> Array:
        """Best first: by rounds survived, then pulls, then mean, then the shorter formula."""
        return np.lexsort((-self.means, -self.pulls, -self.rounds))

    def adjusted(self, candidate: int, pulls: int | None = None) -> Sample:
        """Of the first pulls that were kept."""
        rows = self.kept[candidate][:pulls]
        return adjusted_sample(rows[:, 0], rows[:, 1:], self.stake)

    def adjust_totals(self, alive: Array) -> Array:
        """Gives what to rank by. While pulls are few, that takes the controls' slopes from all candidates together."""
        self.total[alive] = [self.adjusted(candidate).values.sum() for candidate in alive]
        if self.pulls[alive[0]] >= _ENOUGH_FOR_OWN_SLOPES:
            return self.total[alive]
        rows = np.concatenate([self.kept[candidate] for candidate in alive])
        return adjust(rows[:, 0], rows[:, 1:]).reshape(len(alive), -1).sum(axis=1)

    def half_width(self, candidate: int) -> float:
        if (n := int(self.pulls[candidate])) < 2:
            return np.nan
        if self.kept:
            return self.adjusted(candidate).estimate().half_width
        spread = np.maximum(self.squares[candidate] - self.total[candidate] ** 2 / n, 0)
        unseen = self.stake.whole if self.stake.is_unseen_in_sum(spread, n) else 0.0
        return half_width_of(widened(Variance(spread / (n - 1) / n, n - 1), unseen, n))

    def lead(self, first: int, second: int) -> Estimate:
        """Of one candidate over another: paired, on the MDPs that both met, if their pulls were kept."""
        if not self.kept:
            lead = self.means[first] - self.means[second]
            return Estimate(float(lead), float(np.hypot(self.half_width(first), self.half_width(second))))
        shared = int(self.pulls[[first, second]].min())
        test = paired_test(self.adjusted(first, shared), self.adjusted(second, shared))
        return Estimate(float(test.difference), float(test.half_width))
