"""The agent that plays a mixture's floor."""

from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.arrays import Array
from brlbench.beliefs.belief import Belief, count, forget
from brlbench.beliefs.masks import allows, random_action
from brlbench.beliefs.mixture import draw_hypothesis
from brlbench.contract.hooks import Demands
from brlbench.errors import Error
from brlbench.fields import Depth
from brlbench.hidden.walks import BEAM, best_walks, objection_to_walks
from brlbench.problems.distribution import Distribution
from brlbench.problems.mixture import Mixture
from brlbench.protocol import Protocol


class Walker(NamedTuple):
    belief: Belief
    actions: Array  # [hypothesis, step]
    steps: Array  # [1]


class BeamSearch(CompiledAgent):
    """For mixtures with no chance in them, such as rooms: the walk that gives their floor."""

    example_test: ClassVar = "varibad_grid"

    beam: Depth = Field(BEAM, description="walks that it keeps at each step")

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        if objection := objection_to_walks(prior, protocol):
            raise Error(f"{self!r} cannot play here: {objection}")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Walker:
        assert isinstance(prior, Mixture)
        return Walker(prior.assumptions.belief(), best_walks(prior, protocol, self.beam).actions, np.zeros(1, int))

    @staticmethod
    def reset(m: Walker, rng: Array) -> None:
        forget(m.belief)
        m.steps[0] = 0

    @staticmethod
    def act(m: Walker, x: int, rng: Array) -> int:
        """All hypotheses that explain the history agree on the action."""
        u = np.int64(m.actions[draw_hypothesis(m.belief.rows, rng), min(m.steps[0], m.actions.shape[1] - 1)])
        return int(u) if allows(m.belief.mask, x, u) else random_action(m.belief.mask, x, m.belief.total.shape[1], rng)

    @staticmethod
    def observe(m: Walker, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        count(m.belief, x, u, y, reward)
        m.steps[0] += 1

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        assert isinstance(prior, Mixture)
        return Demands(1e-7 + 3e-9 * len(prior.weights), 4 * protocol.round * prior.states * len(prior.weights) + 1e8)
