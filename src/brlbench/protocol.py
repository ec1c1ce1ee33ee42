"""How an episode is run and counted."""

from typing import NamedTuple

from brlbench import limits

ENDLESS = 2**62


class Protocol(NamedTuple):
    """The discount, the steps of an episode, and those of a round. A method gets it in place of `discount` by name.

    Examples
    --------
    >>> brlbench.Protocol(discount=1, horizon=60, reset_every=15).steps_left(20)
    10
    """

    discount: float = 0.95
    horizon: int = ENDLESS  # as under `start`, where a learner runs for as long as the caller likes
    reset_every: int = 0  # 0 for never

    @property
    def round(self) -> int:
        """The steps from one draw of the start state to the next."""
        return min(self.reset_every or self.horizon, self.horizon)

    @property
    def rounds(self) -> int:
        """In an episode. The last may be cut short."""
        return -(-self.horizon // self.round)

    @property
    def stages(self) -> int:
        """The steps of backward induction that planners use, or 0 where they plan with a discount."""
        return self.round if self.discount == 1 and self.reset_every else 0

    @property
    def stationary_discount(self) -> float:
        """For a planner that ignores the time left. Undiscounted values do not exist, so it looks a round ahead."""
        if self.discount < 1:
            return self.discount
        return min(1 - 1 / (self.reset_every or self.horizon), limits.DISCOUNT)

    def steps_left(self, step: int) -> int:
        """In the round, this one included."""
        return min((step // length + 1) * length for length in (self.horizon, self.reset_every) if length) - step
