"""The posterior chance that a pair's mean reward is above a level."""

from math import erfc, exp, lgamma, log, log1p, sqrt

from brlbench.beliefs.belief import Belief
from brlbench.beliefs.hypotheses import expected_reward
from brlbench.beliefs.mixture import Posterior, masses_at
from brlbench.beliefs.rewards import CoinPayoffs, NormalPayoffs
from brlbench.kernels.jit import by_kind, kernel

_TERMS = 100_000  # at most; it takes about √(a + b)


@by_kind("payoffs")
def chance_above(b: Belief, x: int, u: int, level: float) -> float:
    """Known rewards count as their mean."""
    return 1.0 if b.earned[x, u] / b.total[x, u] > level else 0.0


@chance_above.register(NormalPayoffs)
def _normal_tail(b: Belief, x: int, u: int, level: float) -> float:
    mean, variance = b.payoffs.now[x, u, 0], b.payoffs.now[x, u, 1]
    return erfc((level - mean) / sqrt(2 * variance)) / 2 if variance else 1.0 if mean > level else 0.0


@chance_above.register(CoinPayoffs)
def _coin_tail(b: Belief, x: int, u: int, level: float) -> float:
    successes, failures = b.payoffs.now[x, u, 0], b.payoffs.now[x, u, 1]
    if level < (successes + 1) / (successes + failures + 2):
        return 1 - _beta_below(successes, failures, level)
    return _beta_below(failures, successes, 1 - level)


@chance_above.register(Posterior)
def _mixture_tail(b: Belief, x: int, u: int, level: float) -> float:
    variants, chance = masses_at(b.rows, x, u), 0.0
    for variant in variants:
        chance += b.rows.masses[variant - variants.start] * (expected_reward(b.rows.h, variant) > level)
    return chance


@kernel
def _beta_below(a: float, b: float, level: float) -> float:
    """The incomplete beta function, as a continued fraction by Lentz's method. It is quick left of the mean."""
    if level <= 0:
        return 0.0
    fraction, c, d = 1.0, 1.0, 0.0
    for n in range(1, _TERMS):
        m = n // 2
        term = level * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + (n - 1)) * (a + n))
        c, d = 1 + term / c, 1 / (1 + term * d)
        fraction *= c * d
        if abs(c * d - 1) < 1e-13:
            break
    return exp(a * log(level) + b * log1p(-level) + lgamma(a + b) - lgamma(a) - lgamma(b)) / (a * fraction)
