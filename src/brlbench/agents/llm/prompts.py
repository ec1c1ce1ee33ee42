"""A problem and an episode in words, and an answer as an action. Of the prior, only the kind of problem is told."""

import re
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

import numpy as np

from brlbench.problems.distribution import Distribution
from brlbench.problems.hidden import side_of
from brlbench.problems.mixture import Mixture
from brlbench.protocol import ENDLESS, Protocol

DEFAULT_TEMPLATE = "{task}\n\n{history}\n\n{question}"
FIELDS = ("task", "history", "question", "state", "actions", "step", "steps_left")
FIELD = re.compile(r"\{(\w+)\}")  # other braces are text


class Step(NamedTuple):
    state: int
    action: int
    next_state: int
    reward: float


class Wording:
    """For any MDP."""

    noun = "action"

    def __init__(self, prior: Distribution, protocol: Protocol) -> None:
        self.prior, self.protocol = prior, protocol

    def prompt(self, template: str, steps: list[Step], state: int, summarised: bool) -> str:
        history = self._summary(steps) if summarised else self._raw(steps)
        fields = {
            "task": " ".join([self.problem(), *self._rules()]),
            "history": "\n".join(["So far:", *history]) if steps else "You have taken no step yet.",
            "question": f"This is step {len(steps) + 1}. {self.whereabouts(state)}{self.request(state)}",
            "state": self.state(state),
            "actions": ", ".join(self.choices(state)),
            "step": len(steps) + 1,
            "steps_left": self.protocol.steps_left(len(steps)),
        }
        return FIELD.sub(lambda found: str(fields[found[1]]), template)

    def request(self, state: int) -> str:
        return f"Which {self.noun} do you choose? Answer with just one of: {', '.join(self.choices(state))}."

    def action_in(self, reply: str, state: int) -> int | None:
        """The reply is a choice, or ends in `Answer:` and one. A choice that it only mentions may not be meant."""
        said = reply.lower().rpartition("</think>")[2].partition("<think>")[0]
        answer = re.split(r"answer[*_\s]*(?::|>|is\b)", said.replace("</answer>", ""))[-1]
        words = re.findall(r"-?\w+", answer)
        return self.choices(state).get(" ".join(words).removeprefix(f"{self.noun} "))

    def choices(self, state: int) -> dict[str, int]:
        return {self.action(action): action for action in np.flatnonzero(self.prior.allowed[state]).tolist()}

    def problem(self) -> str:
        return (
            f"You act in a world of {self.prior.states} states, numbered from 0. Each action pays a reward and leads "
            "to a state. Both may involve chance, and you learn about them only by trying."
        )

    def action(self, action: int) -> str:
        return str(action)

    def state(self, state: int) -> str:
        return f"state {state}"

    def whereabouts(self, state: int) -> str:
        return f"You are in {self.state(state)}. "

    def attempt(self, state: int, action: int) -> str:
        return f"in {self.state(state)}, {self.noun} {self.action(action)}"

    def result(self, next_state: int) -> str:
        return f" led to {self.state(next_state)}"

    def _rules(self) -> list[str]:
        discount, horizon, reset_every = self.protocol
        rules = [f"You have {horizon} steps."] * (horizon < ENDLESS)
        if reset_every:
            rules.append(f"After every {reset_every} steps you go back to the start, and the world stays the same.")
        if discount < 1:
            rules.append(f"Each step's reward counts {discount:g} times as much as that of the step before.")
        return [*rules, "Earn as much reward as you can in total."]

    def _raw(self, steps: list[Step]) -> list[str]:
        return [
            f"Step {t}: {self.attempt(x, u)}{self.result(y)}, reward {reward:.4g}"
            for t, (x, u, y, reward) in enumerate(steps, 1)
        ]

    def _summary(self, steps: list[Step]) -> list[str]:
        rewards = defaultdict[tuple[int, int, int], list[float]](list)
        for x, u, y, reward in steps:
            rewards[x, u, y].append(reward)
        return [
            f"- {self.attempt(x, u)}{self.result(y)}: {len(paid)} time{'s' * (len(paid) > 1)}, "
            f"mean reward {fmean(paid):.3g}"
            for (x, u, y), paid in sorted(rewards.items())
        ]


class Bandit(Wording):
    noun = "arm"

    def problem(self) -> str:
        return (
            f"You face a slot machine with {self.prior.actions} arms, numbered from 0, and pull one at each step. "
            "Each arm pays a random reward, with a fixed mean that you learn about only by trying."
        )

    def whereabouts(self, state: int) -> str:
        return ""

    def attempt(self, state: int, action: int) -> str:
        return f"arm {action}"

    def result(self, next_state: int) -> str:
        return ""


class Room(Wording):
    noun = "move"

    def __init__(self, prior: Mixture, protocol: Protocol) -> None:
        super().__init__(prior, protocol)
        self._side, self._has_door = side_of(prior), prior.states > side_of(prior) ** 2
        self._rewards = np.unique(prior.weighted.table.variants.reward)

    def problem(self) -> str:
        side, (low, high) = self._side, self._rewards
        room = (
            f"You walk in a dark room of {side} by {side} cells. Row 0 is at the top, and column 0 on the left. "
            "A move into a wall leaves you where you are."
        )
        if self._has_door:
            return (
                f"{room} One cell hides a key and one a door. Reaching the key pays {high:g}, and then reaching the "
                f"door pays {high:g}, once each until you go back to the start. All other steps pay {low:g}."
            )
        usual, rare = (
            (low, high) if self.prior.rewards[self.prior.counts > 0].mean() < (low + high) / 2 else (high, low)
        )
        return f"{room} One hidden cell is the goal. Each step that ends on it pays {rare:g}, and all others {usual:g}."

    def action(self, action: int) -> str:
        return ("stay", "up", "right", "down", "left")[action]

    def state(self, state: int) -> str:
        phase, row, column = np.unravel_index(state, (3, self._side, self._side))
        return f"row {row} column {column}{('', ' with the key', ' past the door')[phase]}"


def wording_for(prior: Distribution, protocol: Protocol) -> Wording:
    if prior.states == 1:
        return Bandit(prior, protocol)
    if isinstance(prior, Mixture) and side_of(prior) and len(np.unique(prior.reward_prior.extent)) == 2:
        return Room(prior, protocol)
    return Wording(prior, protocol)
