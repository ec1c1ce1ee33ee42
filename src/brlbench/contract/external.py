"""Agents whose decisions are stored, since they cannot be made again for nothing."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from brlbench.contract.agent import Agent
from brlbench.contract.hooks import Demands
from brlbench.fields import Whole
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

GUESSED_SECONDS = 1.0  # of a call: timing one would cost one


class ExternalAgent(Agent):
    """An agent that is slow, costly or not reproducible. A run stores each decision, and never asks for it again.

    Write `start` as for any agent. Each episode has a thread of its own. An episode that was interrupted gets a new
    learner, which sees the steps so far through `observe` alone. If `start` or `act` raises anything but
    `brlbench.Error`, it is called again after a pause. A learner's `notes`, a dict, is stored with each decision.

    Examples
    --------
    >>> class Remote(brlbench.ExternalAgent):
    ...     def start(self, prior, discount, rng): return self
    ...     def act(self, state): return 0  # ask your server here
    ...     def observe(self, state, action, next_state, reward): pass
    >>> score = brlbench.evaluate(Remote(concurrency=4), test="GC", episodes=8, horizon=5)
    """

    _why_not_tuned: ClassVar = "`tune` would call an external agent thousands of times: give a list, and each is tested"
    incidental: ClassVar[tuple[str, ...]] = ("concurrency", "retries")  # parameters that change no decision

    concurrency: Annotated[int, Field(ge=1, le=256), Whole] = Field(1, description="episodes that are played at once")
    retries: Annotated[int, Field(ge=0, le=1000), Whole] = Field(
        6, description="times that a failed call is made again, after ever longer pauses, before the run stops"
    )

    @model_validator(mode="after")
    def _refuse_training(self) -> Self:
        if hasattr(type(self), "trained"):
            raise ValueError("an external agent cannot be a TrainedAgent too")
        return self

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return Demands(GUESSED_SECONDS / self.concurrency)


def incidental_to(agent: Agent) -> list[str]:
    return sorted({*ExternalAgent.incidental, *agent.incidental}) if isinstance(agent, ExternalAgent) else []
