"""A prior as beliefs see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.belief import Belief, RewardPrior, RowPrior
from brlbench.beliefs.dirichlet import Certain, Dirichlet
from brlbench.beliefs.listing import as_listing, by_slot, floor_of, scaled
from brlbench.beliefs.masks import mask_of
from brlbench.solvers.scale import Scale, scale_of
from brlbench.solvers.slots import BY_STATE, BySuccessor, Slots


@dataclass(frozen=True, eq=False)
class Assumptions:
    rows: RowPrior
    rewards: RewardPrior
    allowed: Array | None = None  # [state, action]
    successors: Array | None = None  # as `all_successors` gives them, if beliefs are to hold those alone

    def belief(self) -> Belief:
        """To be restarted before use."""
        rows, means = self.by_slot
        pairs, state = rows.counts.shape[:2], rows.state()
        counts, rewards = np.array(rows.counts, order="C"), np.array(means, order="C")
        payoffs = state if self.rewards is self.rows else self.rewards.state()
        return Belief(
            counts, np.zeros(pairs), rewards, np.zeros(pairs), state, payoffs, mask_of(self.allowed), self.slots
        )

    @cached_property
    def slots(self) -> Slots:
        if self.successors is None:
            return BY_STATE
        return BySuccessor(self.successors % len(self.successors), as_listing(self.rewards.means).others.copy())

    @cached_property
    def by_slot(self) -> tuple[RowPrior, Array]:
        """The rows and the mean rewards. The last slot of a list has the floor of all states, and their mean reward."""
        if self.successors is None:
            return self.rows, self.rewards.means
        states, floor, rewards = len(self.successors), floor_of(self.rows.counts), as_listing(self.rewards.means)
        counts = by_slot(scaled(self.rows.counts, 1, -floor[..., None]), self.successors)
        means = by_slot(rewards, self.successors % states)
        counts[..., -1], means[..., -1] = floor * states, rewards.sum(axis=2) / states
        return (Certain if isinstance(self.rows, Certain) else Dirichlet)(counts), means

    @property
    def row_length(self) -> int:
        """The slots of a row."""
        return int((self.rows.counts if self.successors is None else self.successors).shape[2])

    @property
    def is_plain(self) -> bool:
        """Independent rows and known rewards: the case that has fast paths."""
        return isinstance(self.rows, Dirichlet | Certain) and not self.rewards.is_learnt

    @property
    def width(self) -> int:
        """The most successors that a row can ever have, where solvers should list them; else 0."""
        return int(getattr(self.rows, "width", 0))

    @cached_property
    def scale(self) -> Scale:
        return scale_of(self.rewards.extent)
