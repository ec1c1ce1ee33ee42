"""Bayes-UCB (Kaufmann, Cappé and Garivier 2012): at step t, pull the arm whose mean has the highest 1 − 1/t quantile.

No quantile is computed. One level is moved by bisection until a single arm is left whose quantile is above it.
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from brlbench.agents.bandits import Bandit
from brlbench.arrays import Array
from brlbench.beliefs.belief import Belief, catch_up, count, forget, reward_deviation
from brlbench.beliefs.masks import allows
from brlbench.beliefs.tails import chance_above
from brlbench.contract.hooks import Demands
from brlbench.kernels.jit import inline
from brlbench.kernels.streams import ROUNDING, argmax
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

_HALVINGS = 40  # arms that are left after so many are tied


class Contest(NamedTuple):
    belief: Belief
    passed: Array  # [arm]: how many levels its quantile has exceeded; −∞ if it is forbidden
    steps: Array  # [1]


@inline
def _bracket(b: Belief, t: int) -> tuple[float, float]:
    """From the second step on, all quantiles lie within it, by Cantelli's inequality."""
    low, high = inf, -inf
    for u in range(b.total.shape[1]):
        mean, deviation = b.earned[0, u] / b.total[0, u], reward_deviation(b, 0, u)
        low, high = min(low, mean - deviation), max(high, mean + deviation * sqrt(t))
    return low, high


class BayesUCB(Bandit):
    """For one state: at step t, the arm whose mean has the highest 1 − 1/t quantile (Kaufmann et al. 2012)."""

    def allocate(self, prior: Distribution, protocol: Protocol) -> Contest:
        return Contest(prior.assumptions.belief(), np.zeros(prior.actions), np.zeros(1, np.int64))

    @staticmethod
    def reset(m: Contest, rng: Array) -> None:  # type: ignore[override]
        forget(m.belief)
        m.steps[0] = 0

    @staticmethod
    def act(m: Contest, x: int, rng: Array) -> int:
        t, levels = m.steps[0] + 1, 0
        low, high = _bracket(m.belief, t)
        for u in range(len(m.passed)):
            m.passed[u] = 0 if allows(m.belief.mask, x, u) else -inf
        for _ in range(_HALVINGS):
            level, above = (low + high) / 2, 0
            for u in range(len(m.passed)):
                if m.passed[u] == levels and t * chance_above(m.belief, x, u, level) > 1 + ROUNDING:
                    m.passed[u], above = levels + 1, above + 1
            low, high, levels = (level, high, levels + 1) if above else (low, level, levels)
            if above == 1:
                break
        for u in range(len(m.passed)):  # a mixture's quantiles often tie, and then the mean decides
            m.passed[u] = m.belief.earned[x, u] / m.belief.total[x, u] if m.passed[u] == levels else -inf
        return argmax(m.passed, rng)

    @staticmethod
    def observe(m: Contest, x: int, u: int, y: int, rng: Array, reward: float) -> None:  # type: ignore[override]
        count(m.belief, x, u, y, reward)
        catch_up(m.belief)
        m.steps[0] += 1

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return Demands(prior.actions * (1e-6 + 2e-8 * len(getattr(prior, "weights", ()))))
