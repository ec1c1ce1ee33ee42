"""Agents that act on the optimal Q-function of the posterior's mean model."""

from math import exp
from typing import NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.arrays import Array
from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.masks import random_action
from brlbench.beliefs.mean_model import (
    CountBonus,
    DeviationBonus,
    MeanModel,
    learn,
    mean_model,
    mean_model_bytes,
    mean_model_seconds,
    restart,
)
from brlbench.contract.hooks import Demands
from brlbench.errors import Error
from brlbench.fields import NonNegative, Positive, Probability
from brlbench.kernels.jit import inline
from brlbench.kernels.loops import max_of
from brlbench.kernels.sizes import pin
from brlbench.kernels.streams import argmax, uniform, weighted
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol
from brlbench.solvers.planning import action_values


class Greed(NamedTuple):
    model: MeanModel
    q: Array  # [action]
    epsilon: float
    temperature: float


def _greed(
    prior: Assumptions,
    protocol: Protocol,
    epsilon: float = 0,
    temperature: float = 0,
    **bonus: CountBonus | DeviationBonus,
) -> Greed:
    model = mean_model(prior, protocol.stationary_discount, protocol.stages, **bonus)
    return Greed(model, np.zeros(prior.rows.counts.shape[1]), float(epsilon), float(temperature))


@inline
def _soft_choice(q: Array, temperature: float, rng: Array) -> int:
    highest, total = max_of(q), 0.0
    for u in range(len(q)):
        q[u] = exp((q[u] - highest) / temperature)
        total += q[u]
    return weighted(rng, q, total)


def mean_model_demands(prior: Assumptions, protocol: Protocol, models: int = 1) -> Demands:
    return Demands(
        models * mean_model_seconds(prior, protocol.stages), models * mean_model_bytes(prior, protocol.stages)
    )


class MeanModelAgent(CompiledAgent):
    @staticmethod
    def reset(memory: Greed, rng: Array) -> None:
        restart(memory.model)

    @staticmethod
    def act(memory: Greed, x: int, rng: Array, steps_left: int) -> int:
        pin(len(memory.q), memory.model.solver.known_actions)
        if memory.epsilon and uniform(rng) < memory.epsilon:
            return random_action(memory.model.belief.mask, x, len(memory.q), rng)
        action_values(memory.model.solver, x, steps_left, memory.q)
        return _soft_choice(memory.q, memory.temperature, rng) if memory.temperature else argmax(memory.q, rng)

    @staticmethod
    def observe(memory: Greed, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        learn(memory.model, x, u, y, reward)

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return mean_model_demands(prior.compact(), protocol)


class EGreedy(MeanModelAgent):
    """Greedy on the mean model, or random with probability ε."""

    epsilon: Probability = Field(0, description="the chance of a random action")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Greed:
        return _greed(prior.compact(), protocol, epsilon=self.epsilon)


class Softmax(MeanModelAgent):
    """Actions in proportion to exp(Q/τ) on the mean model."""

    temperature: Positive = Field(examples=[1], description="τ")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Greed:
        return _greed(prior.compact(), protocol, temperature=self.temperature)


class BEB(MeanModelAgent):
    """Greedy on the mean model with an exploration bonus (Kolter and Ng 2009)."""

    beta: NonNegative = Field(
        examples=[1], description="β/(1 + the row's total count, prior included) is added to rewards"
    )

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        if prior.is_mixture:
            raise Error(f"{self!r} goes by counts, which a mixture does not have; try `bonus`, or the prior `vague`")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Greed:
        return _greed(prior.compact(), protocol, bonus=CountBonus(self.beta))


class Bonus(MeanModelAgent):
    """Greedy on the mean model, with a multiple of the posterior's deviation added to each reward."""

    scale: NonNegative = Field(1, description="of the deviation of a row's mean reward, or of Σ p·R where R is known")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Greed:
        return _greed(prior.compact(most_floor=0), protocol, bonus=DeviationBonus(self.scale))

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return mean_model_demands(prior.compact(most_floor=0), protocol)
