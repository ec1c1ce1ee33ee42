"""The keys that `evaluate` and a study share, and the setting that they come to for a test."""

import warnings
from typing import Annotated, Literal

from pydantic import Field

from brlbench import limits
from brlbench.engine.measures import MEASURES
from brlbench.engine.setting import ACCURACY, Curves, Setting, natural_horizon
from brlbench.engine.survey import largest_reward
from brlbench.errors import Error
from brlbench.fields import Model, Positive, Probability, Steps, Whole, Word
from brlbench.problems.distribution import Distribution, check_compatible
from brlbench.problems.problem import Problem
from brlbench.protocol import ENDLESS, Protocol
from brlbench.solvers.scale import check_discount, check_solvable

_LIFTING = "lift it with `terminal: restart` or `options: {max_episode_steps: -1}`, or leave out the TimeLimit wrapper"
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


class Procedure(Model):
    seed: Annotated[int, Field(ge=0, lt=2**64), Whole] = Field(1, description="all random streams derive from it")
    episodes: EpisodeCount = Field(1_000, description="MDPs drawn from each test distribution, one episode on each")
    discount: Probability | None = Field(None, description="γ; by default the test's own, or 0.95")
    horizon: Steps | None = Field(None, description="steps an episode; by default the test's own, or from `accuracy`")
    accuracy: Positive = Field(
        ACCURACY,
        description="the most that steps past the default horizon could add; by default, at most max abs(R)/100",
    )
    reset_every: Steps | None = Field(None, description="steps after which the state is drawn from the start again")
    measure: Annotated[Literal[*MEASURES], Word] = Field(  # type: ignore[valid-type]
        "score", description=f"what ranks, tests and tunes agents: {', '.join(f'`{name}`' for name in MEASURES)}"
    )
    tuning: Tuning = Field(Tuning(), description="for agents with an offline step")

    def protocol_for(self, test: Problem) -> Protocol:
        """The test's own, but for the keys that are given."""
        given = {key: value for key in Protocol._fields if (value := getattr(self, key)) is not None}
        protocol, limit = test.protocol._replace(**given), test.longest_round
        if protocol.discount != 1:
            check_discount(protocol.discount)
        if limit and limit < protocol.round < ENDLESS:
            raise Error(
                f"rounds of {protocol.round:,} steps are past the problem's time limit of {limit:,}; {_LIFTING}"
            )
        if protocol.horizon < ENDLESS:
            return protocol
        horizon = self._horizon(test, protocol.discount)
        if (horizon := min(horizon, limit) if limit and not protocol.reset_every else horizon) > limits.HORIZON:
            raise Error(f"this discount and accuracy need {horizon:,} steps, past the limit of {limits.HORIZON:,}")
        return protocol._replace(horizon=horizon)

    def _horizon(self, test: Problem, discount: float) -> int:
        if discount == 1:
            raise Error("a discount of 1 needs a horizon")
        accuracy = self.accuracy if "accuracy" in self.model_fields_set else None
        largest = largest_reward(test, self.seed, self.episodes)
        if accuracy and accuracy > largest > 0:
            warnings.warn(f"`accuracy` is more than any reward ({largest:g}), so episodes are cut short", stacklevel=1)
        return natural_horizon(largest, discount, accuracy)

    def setting(self, test: Problem, prior: Problem, curves: Curves | None = None) -> Setting:
        """Checked, and with the defaults that depend on the test."""
        check_compatible(prior, test)
        assert isinstance(prior, Distribution)
        setting = Setting(test, prior.masked_by(test), self.seed, self.protocol_for(test), curves, self.measure)
        if not prior.reward_prior.is_learnt and not setting.protocol.stages:
            check_solvable(prior.possible_rewards, setting.protocol.stationary_discount)
        return setting
