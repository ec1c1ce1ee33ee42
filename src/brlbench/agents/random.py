"""The uniformly random policy."""

from typing import NamedTuple

from brlbench.agents.compiled import CompiledAgent
from brlbench.mdp.distribution import Distribution
from brlbench.mdp.jit import Array
from brlbench.mdp.streams import integer


class Choices(NamedTuple):
    actions: int


class Random(CompiledAgent):
    """A uniformly random action."""

    def allocate(self, prior: Distribution, discount: float) -> Choices:
        return Choices(prior.actions)

    @staticmethod
    def reset(memory: Choices, rng: Array) -> None:
        pass

    @staticmethod
    def act(memory: Choices, x: int, rng: Array) -> int:
        return integer(rng, memory.actions)

    @staticmethod
    def observe(memory: Choices, x: int, u: int, y: int, rng: Array) -> None:
        pass

    def _seconds_per_step(self, prior: Distribution) -> float:
        return 20e-9
