"""The uniformly random policy."""

from typing import NamedTuple

from brlbench.agents.base import Brief
from brlbench.agents.contract import BuiltIn, Demands
from brlbench.arrays import Array
from brlbench.beliefs.masks import Mask, mask_of, random_action


class Choices(NamedTuple):
    actions: int
    mask: Mask


class Random(BuiltIn):
    """A uniformly random action."""

    def build_memory(self, brief: Brief, lanes: int) -> Choices:
        return Choices(brief.prior.actions, mask_of(brief.prior.allowed))

    @staticmethod
    def reset(memory: Choices, rng: Array) -> None:
        pass

    @staticmethod
    def act(memory: Choices, x: int, rng: Array) -> int:
        return random_action(memory.mask, x, memory.actions, rng)

    @staticmethod
    def observe(memory: Choices, x: int, u: int, y: int, rng: Array) -> None:
        pass

    def demands(self, brief: Brief) -> Demands:
        return Demands(20e-9)
