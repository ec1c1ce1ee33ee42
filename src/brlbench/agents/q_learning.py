"""Q-learning: Q(x, u) moves towards r + γ max Q(y, ·), with no model."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.arrays import Array
from brlbench.beliefs.masks import Mask, if_allowed, mask_of, random_action
from brlbench.contract.hooks import Demands
from brlbench.fields import Number, Probability
from brlbench.kernels.jit import inline
from brlbench.kernels.loops import max_of
from brlbench.kernels.streams import argmax, uniform
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol


class QTable(NamedTuple):
    q: Array  # [state, action]
    epsilon: float
    learning_rate: float
    initial: float
    discount: float
    mask: Mask


def q_table(prior: Distribution, protocol: Protocol, epsilon: float, learning_rate: float, initial: float) -> QTable:
    q, mask = np.zeros((prior.states, prior.actions)), mask_of(prior.allowed)
    return QTable(q, float(epsilon), float(learning_rate), float(initial), float(protocol.stationary_discount), mask)


@inline
def clear(t: QTable) -> None:
    for x in range(t.q.shape[0]):
        for u in range(t.q.shape[1]):
            t.q[x, u] = if_allowed(t.mask, x, u, t.initial)


@inline
def update(t: QTable, x: int, u: int, y: int, reward: float) -> None:
    t.q[x, u] += t.learning_rate * (reward + t.discount * max_of(t.q[y]) - t.q[x, u])


class QLearning(CompiledAgent):
    """Model-free and ε-greedy; it makes no use of the prior (Watkins 1989)."""

    epsilon: Probability = Field(0.1, description="the chance of a random action")
    learning_rate: Probability = Field(0.1, description="how far Q moves towards each target")
    initial: Number = Field(0, description="every Q at the start")

    def allocate(self, prior: Distribution, protocol: Protocol) -> QTable:
        return q_table(prior, protocol, self.epsilon, self.learning_rate, self.initial)

    @staticmethod
    def reset(t: QTable, rng: Array) -> None:
        clear(t)

    @staticmethod
    def act(t: QTable, x: int, rng: Array) -> int:
        return random_action(t.mask, x, t.q.shape[1], rng) if uniform(rng) < t.epsilon else argmax(t.q[x], rng)

    @staticmethod
    def observe(t: QTable, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        update(t, x, u, y, reward)

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return Demands(25e-9 + 2e-9 * prior.actions)
