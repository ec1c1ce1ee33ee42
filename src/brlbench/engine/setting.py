"""What an episode depends on besides the agent."""

import warnings
from dataclasses import dataclass
from math import ceil, log
from typing import Annotated, Literal

from pydantic import Field

from brlbench import limits
from brlbench.agents.base import Brief
from brlbench.agents.trained import Training
from brlbench.engine.survey import largest_reward
from brlbench.errors import Error
from brlbench.fields import Model, Positive, Probability, Steps, Whole, Word
from brlbench.problems.distribution import Distribution, check_compatible
from brlbench.problems.problem import Problem
from brlbench.solvers.scale import check_discount, check_solvable

REVISION = 1  # of the streams, the loop, the searches and the controls: raise it by 2 when their results change
_ACCURACY, _SMALL_REWARD = 0.001, 0.1
_LIFTING = "lift it with `terminal: restart` or `options: {max_episode_steps: -1}`, or leave out the TimeLimit wrapper"

MeasureName = Literal["score", "total_reward", "regret"]
EpisodeCount = Annotated[int, Field(ge=1, le=limits.EPISODES), Whole]


class Tuning(Model):
    """The effort and method of an offline search."""

    pulls: Annotated[int, Field(ge=1, le=limits.PULLS), Whole] | None = Field(
        None, description="episodes on the prior, over all candidates; 2,000, or 5,000 with a range, 100,000 for `opps`"
    )
    search: Annotated[Literal["race", "halving", "ucb1"] | None, Word] = Field(
        None, description="`race`, `halving` or `ucb1`; by default `race` if there is a range, and else `halving`"
    )
    repeats: Annotated[int, Field(ge=1, le=limits.REPEATS), Whole] = Field(
        1, description="seeds on which to [repeat](trained-agents.md#several-seeds) each training or search"
    )


class Curves(Model):
    """Learning curves."""

    points: Annotated[int, Field(ge=1, le=10_000), Whole] = Field(200, description="evenly spaced steps kept")
    tests: Annotated[int, Field(ge=0, le=1_000), Whole] = Field(
        10, description="evenly spaced tests of the frozen policy"
    )
    test_steps: Steps = Field(1_000, description="the length of a test")


class Procedure(Model):
    seed: Annotated[int, Field(ge=0, lt=2**64), Whole] = Field(1, description="all random streams derive from it")
    episodes: EpisodeCount = Field(1_000, description="MDPs drawn from each test distribution, one episode on each")
    discount: Probability = Field(0.95, description="γ")
    horizon: Steps | None = Field(None, description="steps an episode; by default, from `accuracy`")
    accuracy: Positive = Field(
        _ACCURACY,
        description="the most that steps past the default horizon could add; by default, at most max abs(R)/100",
    )
    reset_every: Steps | None = Field(None, description="steps after which the state is drawn from the start again")
    measure: Annotated[MeasureName, Word] = Field(
        "score", description="what ranks, tests and tunes agents: `score`, `total_reward` or `regret`"
    )
    tuning: Tuning = Field(Tuning(), description="for agents with an offline step")

    def horizon_for(self, test: Problem) -> int:
        if self.discount != 1:
            check_discount(self.discount)
        limit, rounds = test.time_limit, self.reset_every or test.default_reset
        if limit and (longest := min(filter(None, (rounds, self.horizon)), default=0)) > limit:
            raise Error(f"rounds of {longest:,} steps are past the problem's time limit of {limit:,}; {_LIFTING}")
        if self.horizon:
            return self.horizon
        if self.discount == 1:
            raise Error("a discount of 1 needs a horizon")
        accuracy = self.accuracy if "accuracy" in self.model_fields_set else None
        largest = largest_reward(test, self.seed, self.episodes)
        if accuracy and accuracy > largest > 0:
            warnings.warn(f"`accuracy` is more than any reward ({largest:g}), so episodes are cut short", stacklevel=1)
        horizon = natural_horizon(largest, self.discount, accuracy)
        if (horizon := min(horizon, limit) if limit and not rounds else horizon) > limits.HORIZON:
            raise Error(f"this discount and accuracy need {horizon:,} steps, past the limit of {limits.HORIZON:,}")
        return horizon

    def setting(self, test: Problem, prior: Problem, curves: Curves | None = None) -> "Setting":
        """Checked, and with the defaults that depend on the test."""
        check_compatible(prior, test)
        assert isinstance(prior, Distribution)
        horizon, reset_every = self.horizon_for(test), self.reset_every or test.default_reset
        setting = Setting(test, prior.on(test), self.seed, self.discount, horizon, curves, reset_every, self.measure)
        if not prior.reward_prior.is_learnt and not setting.brief.stages:
            check_solvable(prior.reward_prior.means[prior.counts > 0], setting.brief.stationary_discount)
        return setting


def natural_horizon(largest: float, discount: float, accuracy: float | None = None) -> int:
    """The first T at which γ^T·max|R|/(1 − γ) is at most `accuracy`."""
    if not discount or not largest:
        return 1
    accuracy = accuracy or _ACCURACY * min(1, largest / _SMALL_REWARD)
    return max(1, ceil((log(accuracy) + log((1 - discount) / largest)) / log(discount)))


@dataclass(frozen=True)
class Setting:
    test: Problem
    prior: Distribution
    seed: int
    discount: float
    horizon: int
    curves: Curves | None = None
    reset_every: int | None = None
    measure: MeasureName = "score"
    value: Training | None = None  # a learned value of the test's belief, to judge episodes by

    @property
    def brief(self) -> Brief:
        return Brief(self.prior, self.discount, self.horizon, self.reset_every)

    @property
    def has_regret(self) -> bool:
        """It costs a solve of each MDP, which other studies are spared."""
        return self.measure == "regret" or bool(self.reset_every) or self.prior.reward_prior.is_learnt

    @property
    def revision(self) -> int:
        """Of the engine. Release 1 solved lopsided and tiny rewards wrongly, so its work on those is not reused."""
        scale, discount = self.test.reward_scale, self.brief.stationary_discount
        is_lopsided = scale.needs_care(discount) or scale.telling != scale.largest
        is_cut_short = self.discount < 1 and (
            natural_horizon(scale.largest, discount, _ACCURACY)
            <= self.horizon
            < natural_horizon(scale.largest, discount)
        )
        return REVISION + (is_lopsided or is_cut_short)
