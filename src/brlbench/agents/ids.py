"""Information-directed sampling (Russo and Van Roy 2018), in its variance-based form.

An arm's regret is E[best mean − its mean], and its gain is the variance of E[its mean | which arm is best]. The agent
draws from the mix of arms that has the least regret²/gain, and one of two arms always attains that. Expectations are
over *cases*: a mixture's hypotheses, which is exact, or else draws from the posterior.
"""

from math import inf
from typing import NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.bandits import Bandit
from brlbench.arrays import Array
from brlbench.beliefs.belief import Belief, count, draw_reward, forget
from brlbench.beliefs.hypotheses import expected_reward, variant_of
from brlbench.beliefs.mixture import Posterior, weigh
from brlbench.contract.hooks import Demands
from brlbench.fields import Simulations
from brlbench.kernels.jit import by_kind, inline
from brlbench.kernels.streams import argmax, uniform
from brlbench.problems.distribution import Distribution
from brlbench.problems.mixture import Mixture
from brlbench.protocol import Protocol

_NO_GAIN = 1e-200  # in place of 0, so that where nothing can be learnt the least regret wins


class Cases(NamedTuple):
    belief: Belief
    arms: Array  # the actions that are allowed
    means: Array  # [case, arm]
    weights: Array  # [case]
    chance_best: Array  # [arm]
    means_if_best: Array  # [best arm, arm]: times that chance
    regret: Array  # [arm]
    gain: Array  # [arm]
    merit: Array  # [arm × arms + other arm]: minus the ratio of their best mix


@by_kind("rows")
def _refresh(b: Belief, m: Cases, arm: int, rng: Array) -> None:
    """Arms are independent, so the draws of the others stay good."""
    for case in range(len(m.weights)):
        m.means[case, arm] = draw_reward(b, 0, m.arms[arm], b.rewards[0, m.arms[arm], 0], rng)


@_refresh.register(Posterior)
def _refresh_hypotheses(b: Belief, m: Cases, arm: int, rng: Array) -> None:
    weigh(b.rows)
    for case in range(len(m.weights)):
        m.means[case, arm] = expected_reward(b.rows.h, variant_of(b.rows.h, m.arms[arm], case))
        m.weights[case] = b.rows.weights[case]


@inline
def _assess_arms(m: Cases) -> None:
    arms = len(m.arms)
    m.chance_best[:], m.means_if_best[:] = 0, 0
    for case in range(len(m.weights)):
        means, weight, best, highest = m.means[case], m.weights[case], 0, -inf
        for arm in range(arms):
            best, highest = arm if means[arm] > highest else best, max(highest, means[arm])
        m.chance_best[best] += weight
        for arm in range(arms):
            m.means_if_best[best, arm] += weight * means[arm]
    for arm in range(arms):
        mean, m.regret[arm], m.gain[arm] = 0.0, 0.0, _NO_GAIN
        for best in range(arms):
            mean += m.means_if_best[best, arm]
            m.regret[arm] += m.means_if_best[best, best] - m.means_if_best[best, arm]
        for best in range(arms):
            if m.chance_best[best]:
                m.gain[arm] += m.chance_best[best] * (m.means_if_best[best, arm] / m.chance_best[best] - mean) ** 2


@inline
def _best_mix(m: Cases, arm: int, other: int) -> tuple[float, float]:
    """The chance of the other arm, and the ratio. It is mixed in only if it both costs and tells more."""
    regret, gain = m.regret[arm], m.gain[arm]
    more_regret, more_gain = m.regret[other] - regret, m.gain[other] - gain
    chance = min(1.0, max(0.0, regret / more_regret - 2 * gain / more_gain)) if min(more_regret, more_gain) > 0 else 0.0
    return chance, (regret + chance * more_regret) ** 2 / (gain + chance * more_gain)


class IDS(Bandit):
    """For one state: information-directed sampling, which weighs regret against learning (Russo and Van Roy 2018)."""

    samples: Simulations = Field(1_000, description="posterior draws of each arm; a mixture needs none")

    def _cases(self, prior: Distribution) -> int:
        return len(prior.weights) if isinstance(prior, Mixture) else self.samples

    def allocate(self, prior: Distribution, protocol: Protocol) -> Cases:
        allowed, cases = np.flatnonzero(prior.allowed[0]), self._cases(prior)
        arms = len(allowed)
        return Cases(
            belief=prior.assumptions.belief(),
            arms=allowed,
            means=np.zeros((cases, arms)),
            weights=np.full(cases, 1 / cases),
            chance_best=np.zeros(arms),
            means_if_best=np.zeros((arms, arms)),
            regret=np.zeros(arms),
            gain=np.zeros(arms),
            merit=np.zeros(arms * arms),
        )

    @staticmethod
    def reset(m: Cases, rng: Array) -> None:  # type: ignore[override]
        forget(m.belief)
        for arm in range(len(m.arms)):
            _refresh(m.belief, m, arm, rng)

    @staticmethod
    def act(m: Cases, x: int, rng: Array) -> int:
        _assess_arms(m)
        arms = len(m.arms)
        for arm in range(arms):
            for other in range(arms):
                m.merit[arm * arms + other] = -_best_mix(m, arm, other)[1]
        arm, other = divmod(argmax(m.merit, rng), arms)
        return m.arms[other if uniform(rng) < _best_mix(m, arm, other)[0] else arm]

    @staticmethod
    def observe(m: Cases, x: int, u: int, y: int, rng: Array, reward: float) -> None:  # type: ignore[override]
        count(m.belief, x, u, y, reward)
        for arm in range(len(m.arms)):
            if m.arms[arm] == u:
                _refresh(m.belief, m, arm, rng)

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        cases, arms = self._cases(prior), prior.actions
        return Demands(cases * (1e-7 + 5e-9 * arms) + 1e-8 * arms**2, 8 * arms * (cases + 2 * arms))
