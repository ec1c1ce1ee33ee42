"""An external agent's stored actions, as an agent. All measuring, replaying and checking plays this in its place."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from brlbench.arrays import Array
from brlbench.contract.agent import Agent
from brlbench.engine.environment import Environment
from brlbench.engine.journal import Decision
from brlbench.engine.learners import OneByOne
from brlbench.errors import Error

COUNTS = ("prompt_tokens", "completion_tokens", "invalid_answers", "random_actions")  # notes, summed over an episode
_KEPT = ("episode", "actions", "decision_seconds", *COUNTS)


class Script(Agent):
    outcomes: dict[str, Any]  # as stored, with the episodes in order

    @classmethod
    def of(cls, episodes: Mapping[int, list[Decision]]) -> Self:
        ordered = [episodes[number] for number in sorted(episodes)]
        return cls(
            outcomes={
                "episode": np.array(sorted(episodes)),
                "actions": np.array([[each.action for each in made] for made in ordered], np.uint16),
                "decision_seconds": np.array([[each.seconds for each in made] for made in ordered]),
                **{name: np.array([_total(made, name) for made in ordered]) for name in COUNTS},
            }
        )

    def __repr__(self) -> str:
        return "the stored actions"

    def kept(self, episodes: range) -> dict[str, Array]:
        numbers = self.outcomes["episode"]
        first = numbers.searchsorted(episodes.start)
        if numbers[(rows := slice(first, first + len(episodes)))].tolist() != list(episodes):
            raise Error(f"no actions are stored for episode {episodes.start}")
        return {name: self.outcomes[name][rows] for name in _KEPT}


def _total(decisions: list[Decision], name: str) -> float:
    """NaN unless each decision has it."""
    values = [each.notes.get(name) for each in decisions]
    return float(sum(value if isinstance(value, int | float) else np.nan for value in values))


class Scripted(OneByOne):
    """Its player. Its time is what the decisions took when they were made."""

    _agent: Script

    def advance(self, env: Environment, first: int, last: int, learning: bool) -> float:
        self._kept = self._agent.kept(range(env.first_episode, env.first_episode + len(env.keys)))
        super().advance(env, first, last, learning)
        return float(self._kept["decision_seconds"][:, first:last].sum())

    def act(self, state: int) -> int:
        return next(self._actions)

    def observe(self, state: int, action: int, next_state: int) -> None:
        pass

    def _start(self) -> None:
        self._learner = self

    def _play(self, env: Environment, rows: slice, steps: range, learning: bool) -> None:
        self._actions = map(int, self._kept["actions"][rows.start, steps.start : steps.stop])
        super()._play(env, rows, steps, learning)
