"""What repeating a training on R seeds adds to the error of a mean over n episodes.

Every seed plays the same episodes, so a value is μ + seed + episode + residual, with variances s², e² and r², and
the grand mean has the variance s²/R + e²/n + r²/nR. The spread of the episodes' means shows the last two terms.
That of the seeds' means shows the first and the last, so r²/nR is taken off once. The degrees of freedom of such a
sum are Satterthwaite's (1946).
"""

from typing import NamedTuple

from brlbench.arrays import Array


class Variance(NamedTuple):
    """Of a mean."""

    value: float
    freedom: float


def with_seeds(of_episodes: Variance, *tables: Array | None) -> Variance:
    """For a mean, or a difference of means, whose terms may have a table [seed, episode] and seeds of their own."""
    added, doubt = 0.0, of_episodes.value**2 / of_episodes.freedom
    for table in tables:
        if table is None:
            continue
        seeds, episodes = table.shape
        means = table.mean(axis=1)
        between = means.var(ddof=1) / seeds
        residual = (table - means[:, None]).var(axis=0, ddof=1).sum() / (episodes - 1) / table.size
        added, doubt = added + between - residual, doubt + between**2 / (seeds - 1)
    if added <= 0 or not doubt:
        return of_episodes
    total = of_episodes.value + added
    return Variance(total, max(1, total**2 / doubt))
