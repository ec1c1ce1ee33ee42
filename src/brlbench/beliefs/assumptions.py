"""A prior as beliefs see it."""

from dataclasses import dataclass
from functools import cached_property

from brlbench.arrays import Array
from brlbench.beliefs.belief import Belief, RewardPrior, RowPrior, belief
from brlbench.beliefs.dirichlet import Certain, Dirichlet
from brlbench.solvers.scale import Scale, scale_of


@dataclass(frozen=True, eq=False)
class Assumptions:
    rows: RowPrior
    rewards: RewardPrior
    allowed: Array | None = None  # [state, action]

    def belief(self) -> Belief:
        return belief(self.rows, self.rewards, self.allowed)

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
