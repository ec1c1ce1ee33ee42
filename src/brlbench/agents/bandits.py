"""Index policies for problems of one state."""

from math import ceil, inf, log, sqrt
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.arrays import Array
from brlbench.beliefs.masks import Mask, best_action, mask_of
from brlbench.beliefs.rewards import Bernoulli
from brlbench.contract.hooks import Demands
from brlbench.errors import Error
from brlbench.fields import NonNegative, Probability
from brlbench.kernels.clock import charged_table
from brlbench.kernels.jit import entry, inline
from brlbench.kernels.loops import sum_of
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

_TABULATED_PULLS = 500
_LOOK_AHEAD = 1_500  # pulls at most, past the table's last
_PRICES = 1_000
_LARGEST_DISCOUNT = 0.999


class Arms(NamedTuple):
    pulls: Array  # [arm]
    earned: Array  # [arm]: in all
    indices: Array  # [arm]: scratch
    scale: float
    mask: Mask


class CalibratedArms(NamedTuple):
    pulls: Array
    earned: Array
    indices: Array
    tables: Array  # [prior, pulls, successes]
    priors: Array  # [prior, 2]: successes and failures
    prior_of: Array  # [arm]
    mask: Mask


class Bandit(CompiledAgent):
    example_test: ClassVar = "bandit2"

    @staticmethod
    def reset(m: Arms, rng: Array) -> None:
        m.pulls[:], m.earned[:] = 0, 0

    @staticmethod
    def observe(m: Arms, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        m.pulls[u] += 1
        m.earned[u] += reward

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        if prior.states != 1:
            raise Error(f"{self!r} is for bandits, which have one state; this problem has {prior.states}")

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return Demands(20e-9 + 6e-9 * prior.actions)


class UCB1(Bandit):
    """For one state: each arm once, then the highest upper confidence bound (Auer et al. 2002)."""

    scale: NonNegative = Field(1, description="the index is the sample mean + scale·√(2 ln t/n)")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Arms:
        pulls, earned, index = np.zeros((3, prior.actions))
        return Arms(pulls, earned, index, self.scale, mask_of(prior.allowed))

    @staticmethod
    def act(m: Arms, x: int, rng: Array) -> int:
        doubt = 2 * log(sum_of(m.pulls))
        for u in range(len(m.indices)):
            m.indices[u] = m.earned[u] / m.pulls[u] + m.scale * sqrt(doubt / m.pulls[u]) if m.pulls[u] else inf
        return best_action(m.mask, x, m.indices, rng)


@charged_table(kept=16)
def gittins_table(successes: float, failures: float, discount: float, pulls: int) -> Array:
    """The index of a Beta arm after [pulls, successes] more, to about 10⁻⁴."""
    ahead = min(_LOOK_AHEAD, ceil(log(1e-3) / log(max(discount, 0.1))))
    table = np.zeros((pulls + 1, pulls + 1))
    prices = np.arange(_PRICES + 1) / _PRICES
    _calibrate(successes, failures, discount, prices, np.zeros((pulls + ahead + 2, _PRICES + 1)), table)
    return table


@entry
def _calibrate(successes: float, failures: float, discount: float, prices: Array, worth: Array, table: Array) -> None:
    """The index is the price a step at which to pull is as good as to retire on that price for ever.

    `worth[s, i]` is what an arm with s more successes is worth, a step, above the price i/_PRICES. One backward
    induction serves all prices, and the index is interpolated between two. Past an arm's index its worth is negative
    and counts as 0, so higher prices are left as they were.
    """
    depth = len(worth) - 1
    for s in range(depth + 1):
        for i in range(len(prices)):
            worth[s, i] = (successes + s) / (successes + failures + depth) - prices[i]
    for n in range(depth - 1, -1, -1):
        end = 1
        for s in range(n + 1):
            mean, here, after_success = (successes + s) / (successes + failures + n), worth[s], worth[s + 1]
            while end < _PRICES and after_success[end] > 0:  # a success raises the index
                end += 1
            for i in range(end + 1):
                later = mean * max(after_success[i], 0.0) + (1 - mean) * max(here[i], 0.0)
                here[i] = (1 - discount) * (mean - prices[i]) + discount * later
            if n < len(table):
                i = end - 1
                while i > 0 and here[i] <= 0:
                    i -= 1
                table[n, s] = (i + here[i] / (here[i] - here[i + 1])) / _PRICES


@inline
def _gittins_index(m: CalibratedArms, u: int) -> float:
    """Past the table, an index exceeds the mean by what it did at the table's end, falling as 1/n."""
    prior, last = m.priors[m.prior_of[u]], m.tables.shape[1] - 1
    pulls = min(int(m.pulls[u]), last)
    successes = int(m.earned[u] * pulls / m.pulls[u] + 0.5) if pulls else 0
    weight, weight_there = prior[0] + prior[1] + m.pulls[u], prior[0] + prior[1] + pulls
    excess = m.tables[m.prior_of[u], pulls, successes] - (prior[0] + successes) / weight_there
    return (prior[0] + m.earned[u]) / weight + excess * weight_there / weight


class Gittins(Bandit):
    """For one state and Bernoulli rewards: the arm of highest Gittins index."""

    results_revision: ClassVar = 2
    same_steps_as: ClassVar = (1,)

    discount: Annotated[Probability | None, Field(description="of the index; the study's, unless that is 1")] = None

    def _discount(self, prior: Distribution, protocol: Protocol) -> float:
        return protocol.discount if self.discount is None else self.discount

    def _priors(self, prior: Distribution, protocol: Protocol) -> tuple[Array, Array]:
        return np.unique(prior.reward_prior.state().prior[0], axis=0, return_inverse=True)

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        super().check(prior, protocol)
        if not isinstance(prior.reward_prior, Bernoulli):
            raise Error(f"{self!r} needs a prior with Bernoulli rewards, and arms that are independent")
        if self._discount(prior, protocol) > _LARGEST_DISCOUNT:
            raise Error(f"{self!r} needs a `discount` of its own, of at most {_LARGEST_DISCOUNT}")

    def allocate(self, prior: Distribution, protocol: Protocol) -> CalibratedArms:
        priors, prior_of = self._priors(prior, protocol)
        last = min(protocol.horizon, _TABULATED_PULLS)
        tables = np.array(
            [gittins_table(a, b, float(self._discount(prior, protocol)), last) for a, b in priors.tolist()]
        )
        pulls, earned, index = np.zeros((3, prior.actions))
        return CalibratedArms(pulls, earned, index, tables, priors, prior_of.ravel(), mask_of(prior.allowed))

    @staticmethod
    def act(m: CalibratedArms, x: int, rng: Array) -> int:
        for u in range(len(m.indices)):
            m.indices[u] = _gittins_index(m, u)
        return best_action(m.mask, x, m.indices, rng)
