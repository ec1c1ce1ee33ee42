"""The agent that plays the best Q̂."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from brlbench import limits
from brlbench.agents.compiled import CompiledAgent
from brlbench.arrays import Array
from brlbench.beliefs.mean_model import learn, mean_model_bytes, restart
from brlbench.contract.hooks import Demands
from brlbench.contract.trained import TrainedAgent
from brlbench.errors import Error
from brlbench.fields import Whole
from brlbench.kernels.streams import argmax
from brlbench.learned.lookahead import (
    Lookahead,
    is_learnable,
    learned_lookahead,
    look_ahead,
    lookahead_seconds,
)
from brlbench.learned.training import trained_weights
from brlbench.learned.value import input_count
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

Samples = Annotated[int, Field(ge=1, le=limits.SAMPLES), Whole]
SAMPLES = 8_000_000


class Memory(NamedTuple):
    look: Lookahead
    steps: Array  # [1]


class LearnedValue(CompiledAgent, TrainedAgent):
    """One step of exact look-ahead on a value of beliefs that a small network learns from the prior."""

    samples: Samples = Field(SAMPLES, examples=[1000], description="beliefs to train on")

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        if prior.is_mixture:
            raise Error("learned_value describes a belief by its counts, which a mixture does not have; try `optimal`")
        if not is_learnable(prior):
            raise Error(f"learned_value is for at most {limits.LEARNED_PAIRS} state-action pairs")

    def train(self, prior: Distribution, protocol: Any, rng: np.random.Generator) -> dict[str, Array]:
        return {"weights": trained_weights(prior, protocol, self.samples, rng)}

    def allocate(self, prior: Distribution, protocol: Protocol) -> Memory:
        return Memory(learned_lookahead(prior, protocol, self.trained), np.zeros(1, int))

    @staticmethod
    def reset(memory: Memory, rng: Array) -> None:
        restart(memory.look.model)
        memory.steps[0] = 0

    @staticmethod
    def act(memory: Memory, x: int, rng: Array) -> int:
        look_ahead(memory.look, x, min(memory.steps[0], memory.look.protocol.horizon - 1))
        return argmax(memory.look.q, rng)

    @staticmethod
    def observe(memory: Memory, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        learn(memory.look.model, x, u, y, reward)
        memory.steps[0] += 1

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        step = lookahead_seconds(prior)
        fitting = 1.5e-6 + 15e-9 * input_count(prior.states, prior.actions)
        return Demands(step, mean_model_bytes(prior.assumptions), training_seconds=self.samples * (step + fitting))
