"""Value-difference based exploration."""

from math import tanh
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.agents.greedy import mean_model_demands
from brlbench.arrays import Array
from brlbench.beliefs.masks import random_action
from brlbench.beliefs.mean_model import MeanModel, learn, mean_model, restart
from brlbench.contract.hooks import Demands
from brlbench.fields import Positive, Probability
from brlbench.kernels.streams import argmax, uniform
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol
from brlbench.solvers.planning import action_values


class Curiosity(NamedTuple):
    model: MeanModel
    q: Array  # [action]
    epsilons: Array  # [state]
    steps_left: Array  # [1]: at the last decision
    sigma: float
    delta: float
    epsilon: float


class VDBE(CompiledAgent):
    """ε-greedy on the mean model, with an ε for each state that follows how much Q still changes (Tokic 2010)."""

    sigma: Positive = Field(examples=[1], description="σ: after a step, ε ← δ·tanh(abs(ΔQ)/2σ) + (1 − δ)·ε")
    delta: Annotated[Probability | None, Field(description="δ; by default, 1/actions")] = None
    epsilon: Probability = Field(1, description="ε at the start")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Curiosity:
        model = mean_model(prior.compact(), protocol.stationary_discount, protocol.stages)
        delta = 1 / prior.actions if self.delta is None else self.delta
        arrays = np.zeros(prior.actions), np.zeros(prior.states), np.ones(1, np.int64)
        return Curiosity(model, *arrays, self.sigma, delta, self.epsilon)

    @staticmethod
    def reset(m: Curiosity, rng: Array) -> None:
        restart(m.model)
        m.epsilons[:] = m.epsilon

    @staticmethod
    def act(m: Curiosity, x: int, rng: Array, steps_left: int) -> int:
        m.steps_left[0] = steps_left
        if uniform(rng) < m.epsilons[x]:
            return random_action(m.model.belief.mask, x, len(m.q), rng)
        action_values(m.model.solver, x, steps_left, m.q)
        return argmax(m.q, rng)

    @staticmethod
    def observe(m: Curiosity, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        action_values(m.model.solver, x, m.steps_left[0], m.q)
        before = m.q[u]
        learn(m.model, x, u, y, reward)
        action_values(m.model.solver, x, m.steps_left[0], m.q)
        m.epsilons[x] += m.delta * (tanh(abs(m.q[u] - before) / (2 * m.sigma)) - m.epsilons[x])

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return mean_model_demands(prior.compact(), protocol)
