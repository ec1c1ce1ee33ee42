"""The uniformly random policy."""

from typing import NamedTuple

from brlbench.agents.compiled import CompiledAgent
from brlbench.arrays import Array
from brlbench.beliefs.masks import Mask, mask_of, random_action
from brlbench.contract.hooks import Demands
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol


class Choices(NamedTuple):
    actions: int
    mask: Mask


class Random(CompiledAgent):
    """A uniformly random action."""

    def allocate(self, prior: Distribution, protocol: Protocol) -> Choices:
        return Choices(prior.actions, mask_of(prior.allowed))

    @staticmethod
    def reset(memory: Choices, rng: Array) -> None:
        pass

    @staticmethod
    def act(memory: Choices, x: int, rng: Array) -> int:
        return random_action(memory.mask, x, memory.actions, rng)

    @staticmethod
    def observe(memory: Choices, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        pass

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return Demands(20e-9)
