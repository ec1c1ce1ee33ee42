"""A score as a share of the way from random play to the best."""

from math import hypot

from brlbench.stats.intervals import Estimate


def share_of(score: Estimate, random: Estimate, best: Estimate) -> Estimate:
    """By the delta method, for independent errors. There is none unless the best is clearly above random play."""
    span = best.mean - random.mean
    if not span > 2 * hypot(best.half_width, random.half_width):
        return Estimate()
    share = (score.mean - random.mean) / span
    return Estimate(share, hypot(score.half_width, (1 - share) * random.half_width, share * best.half_width) / span)
