"""Rewards that are known, normal around an unknown mean, or 1 with an unknown chance. Arrays are by [state, action]."""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs import belief
from brlbench.beliefs.belief import COIN, LISTED, Belief, Undo, mean_reward, reward_share
from brlbench.beliefs.listing import Listing, Table, stored
from brlbench.kernels.loops import copy_into
from brlbench.kernels.streams import uniform
from brlbench.kernels.variates import beta, normal


class KnownPayoffs(NamedTuple):
    pass


class NormalPayoffs(NamedTuple):
    prior: Array  # [state, action, 2]
    now: Array  # the same: the mean's mean and variance
    noise_variance: Array


class CoinPayoffs(NamedTuple):
    prior: Array  # [state, action, 2]
    now: Array  # the same: successes and failures


@dataclass(frozen=True, eq=False)
class Known:
    means: Table  # [state, action, next state]
    # Where a step may pay one of several rewards, [state, action, i] holds a next state (−1 for none), a reward, and
    # its chance given that state.
    listed: Array | None = None
    is_learnt = False

    @property
    def noise(self) -> Array:
        return (
            np.zeros(self.means.shape[:2]) if self.listed is None else np.where(self.listed[..., 0, 0] < 0, 0, LISTED)
        )

    @property
    def extent(self) -> Array:
        table = self.means
        if not isinstance(table, Listing):
            return table
        return np.append(table.values[table.successors < len(table)], table.others)

    def state(self) -> KnownPayoffs:
        return KnownPayoffs()

    def to_arrays(self) -> dict[str, Array]:
        return stored("rewards", self.means) | ({} if self.listed is None else {"listed_rewards": self.listed})


@dataclass(frozen=True, eq=False)
class Normal:
    mean: Array
    sd: Array
    noise: Array

    @cached_property
    def means(self) -> Array:
        return _for_every_successor(self.mean)

    @property
    def extent(self) -> Array:
        return np.stack([self.mean - 3 * self.sd, self.mean + 3 * self.sd])

    @property
    def is_learnt(self) -> bool:
        return bool(self.sd.any())

    def state(self) -> NormalPayoffs | KnownPayoffs:
        prior = np.stack([self.mean, self.sd**2], axis=2)
        return NormalPayoffs(prior, prior.copy(), self.noise**2) if self.is_learnt else KnownPayoffs()

    def to_arrays(self) -> dict[str, Array]:
        return {"normal_mean": self.mean, "normal_sd": self.sd, "normal_noise": self.noise}


@dataclass(frozen=True, eq=False)
class Bernoulli:
    successes: Array
    failures: Array
    is_learnt = True

    @cached_property
    def means(self) -> Array:
        return _for_every_successor(self.successes / (self.successes + self.failures))

    @property
    def noise(self) -> Array:
        return np.full(self.successes.shape, COIN)

    @property
    def extent(self) -> Array:
        return np.array([0.0, 1.0])

    def state(self) -> CoinPayoffs:
        prior = np.stack([self.successes, self.failures], axis=2)
        return CoinPayoffs(prior, prior.copy())

    def to_arrays(self) -> dict[str, Array]:
        return {"bernoulli_successes": self.successes, "bernoulli_failures": self.failures}


def _for_every_successor(means: Array) -> Array:
    return np.broadcast_to(means[:, :, None], (*means.shape, len(means)))


@belief.rewards_are_learnt.register(NormalPayoffs)
@belief.rewards_are_learnt.register(CoinPayoffs)
def _learnt(b: Belief) -> bool:
    return True


@belief.forget_payoffs.register(NormalPayoffs)
@belief.forget_payoffs.register(CoinPayoffs)
def _forget(b: Belief) -> None:
    copy_into(b.payoffs.now, b.payoffs.prior)


@belief.untally_reward.register(NormalPayoffs)
@belief.untally_reward.register(CoinPayoffs)
def _untally(b: Belief, x: int, u: int, undo: Undo) -> None:
    b.payoffs.now[x, u, 0], b.payoffs.now[x, u, 1] = undo


@belief.reward_share.register(NormalPayoffs)
def _normal_share(b: Belief, x: int, u: int) -> float:
    variance = b.payoffs.now[x, u, 1]
    return variance / (variance + b.payoffs.noise_variance[x, u]) if variance else 0.0


@belief.tally_reward.register(NormalPayoffs)
def _normal_tally(b: Belief, x: int, u: int, reward: float) -> Undo:
    now, share = b.payoffs.now[x, u], reward_share(b, x, u)
    mean, variance = now[0], now[1]
    now[0], now[1] = mean + share * (reward - mean), share * b.payoffs.noise_variance[x, u]
    return mean, variance


@belief.mean_reward.register(NormalPayoffs)
def _normal_mean(b: Belief, x: int, u: int, y: int) -> float:
    return b.payoffs.now[x, u, 0]


@belief.reward_deviation.register(NormalPayoffs)
def _normal_deviation(b: Belief, x: int, u: int) -> float:
    return sqrt(b.payoffs.now[x, u, 1])


@belief.predict_reward.register(NormalPayoffs)
def _normal_predict(b: Belief, x: int, u: int, y: int, rng: Array) -> float:
    return b.payoffs.now[x, u, 0] + sqrt(b.payoffs.now[x, u, 1] + b.payoffs.noise_variance[x, u]) * normal(rng)


@belief.telling_rewards.register(NormalPayoffs)
def _normal_pair(b: Belief, x: int, u: int) -> tuple[float, float]:
    mean, deviation = b.payoffs.now[x, u, 0], sqrt(b.payoffs.now[x, u, 1] + b.payoffs.noise_variance[x, u])
    return mean - deviation, mean + deviation


@belief.draw_reward.register(NormalPayoffs)
def _normal_draw(b: Belief, x: int, u: int, if_known: float, rng: Array) -> float:
    return b.payoffs.now[x, u, 0] + sqrt(b.payoffs.now[x, u, 1]) * normal(rng)


@belief.reward_share.register(CoinPayoffs)
def _coin_share(b: Belief, x: int, u: int) -> float:
    return 1 / (b.payoffs.now[x, u, 0] + b.payoffs.now[x, u, 1] + 1)


@belief.tally_reward.register(CoinPayoffs)
def _coin_tally(b: Belief, x: int, u: int, reward: float) -> Undo:
    now = b.payoffs.now[x, u]
    successes, failures = now[0], now[1]
    now[0], now[1] = successes + reward, failures + (1 - reward)
    return successes, failures


@belief.mean_reward.register(CoinPayoffs)
def _coin_mean(b: Belief, x: int, u: int, y: int) -> float:
    return b.payoffs.now[x, u, 0] / (b.payoffs.now[x, u, 0] + b.payoffs.now[x, u, 1])


@belief.reward_deviation.register(CoinPayoffs)
def _coin_deviation(b: Belief, x: int, u: int) -> float:
    mean = mean_reward(b, x, u, 0)
    return sqrt(mean * (1 - mean) * reward_share(b, x, u))


@belief.predict_reward.register(CoinPayoffs)
def _coin_predict(b: Belief, x: int, u: int, y: int, rng: Array) -> float:
    return 1.0 if uniform(rng) < mean_reward(b, x, u, y) else 0.0


@belief.telling_rewards.register(CoinPayoffs)
def _coin_pair(b: Belief, x: int, u: int) -> tuple[float, float]:
    return 0.0, 1.0


@belief.draw_reward.register(CoinPayoffs)
def _coin_draw(b: Belief, x: int, u: int, if_known: float, rng: Array) -> float:
    return beta(rng, b.payoffs.now[x, u, 0], b.payoffs.now[x, u, 1])
