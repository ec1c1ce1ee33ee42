"""What an episode depends on besides the agent."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, log
from typing import Annotated

from pydantic import Field

from brlbench.contract.agent import Agent
from brlbench.contract.trained import Training
from brlbench.fields import Model, Steps, Whole
from brlbench.kernels.cache import is_ours
from brlbench.problems.distribution import Distribution
from brlbench.problems.problem import Problem
from brlbench.protocol import Protocol

REVISION = 1  # of the streams, the loop, the searches and the controls: raise it by 2 when their results change
ACCURACY, _SMALL_REWARD = 0.001, 0.1


class Curves(Model):
    """Learning curves."""

    points: Annotated[int, Field(ge=1, le=10_000), Whole] = Field(200, description="evenly spaced steps kept")
    tests: Annotated[int, Field(ge=0, le=1_000), Whole] = Field(
        10, description="evenly spaced tests of the frozen policy"
    )
    test_steps: Steps = Field(1_000, description="the length of a test")


def natural_horizon(largest: float, discount: float, accuracy: float | None = None) -> int:
    """The first T at which γ^T·max|R|/(1 − γ) is at most `accuracy`."""
    if not discount or not largest:
        return 1
    accuracy = accuracy or ACCURACY * min(1, largest / _SMALL_REWARD)
    return max(1, ceil((log(accuracy) + log((1 - discount) / largest)) / log(discount)))


@dataclass(frozen=True)
class Setting:
    test: Problem
    prior: Distribution
    seed: int
    protocol: Protocol
    curves: Curves | None = None
    measure: str = "score"
    value: Training | None = None  # a learned value of the test's belief, to judge episodes by
    exact: bool = False  # whether to judge them by the exact optimum of a mixture

    def __post_init__(self) -> None:
        if isinstance(self.prior, Distribution):
            object.__setattr__(self, "prior", self.prior.with_slots_for(self.test))

    def prior_of(self, agent: Agent) -> Distribution:
        """Ours get the very object, under which what was solved for it is kept."""
        return self.prior if is_ours(agent) else self._told

    @cached_property
    def _told(self) -> Distribution:
        return self.prior.under_protocol(self.protocol)

    @property
    def has_regret(self) -> bool:
        """It costs a solve of each MDP, which other studies are spared."""
        return self.measure == "regret" or bool(self.protocol.reset_every) or self.prior.reward_prior.is_learnt

    @property
    def revision(self) -> int:
        """Of the engine. Release 1 solved lopsided and tiny rewards wrongly, so its work on those is not reused."""
        scale, discount = self.test.reward_scale, self.protocol.stationary_discount
        is_lopsided = scale.needs_care(discount) or scale.telling != scale.largest
        is_cut_short = self.protocol.discount < 1 and (
            natural_horizon(scale.largest, discount, ACCURACY)
            <= self.protocol.horizon
            < natural_horizon(scale.largest, discount)
        )
        return REVISION + (is_lopsided or is_cut_short)
