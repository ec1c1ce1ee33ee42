"""A problem: how true MDPs are drawn. What agents and controls believe about them is another matter."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.belief import COIN, RewardPrior
from brlbench.beliefs.rewards import Known
from brlbench.kernels.jit import by_kind
from brlbench.protocol import Protocol
from brlbench.solvers.known import horizon_values, of_mdp, solve_rows
from brlbench.solvers.scale import Scale, scale_of

_NAMELESS = {"counts", "probabilities", "rewards", "start"}  # in digests, as release 1 made them


class MDPs(NamedTuple):
    """The first axis of each array is the MDP. One of length 1 serves them all."""

    transitions: Array  # [mdp, state, action, next state]; a forbidden action's row copies an allowed one's
    rewards: Array  # the same: their means
    noise: Array  # [mdp, state, action]: the deviation of what a step pays, or COIN, or LISTED
    start: Array  # [mdp, state]
    allowed: Array  # [mdp, state, action]
    listed: Array  # [mdp, state, action, i, 3]: as `Known.listed`

    @classmethod
    def joined(cls, parts: Sequence["MDPs"]) -> "MDPs":
        longest = max(part.listed.shape[3] for part in parts)
        padding = ([(0, 0)] * 3 + [(0, longest - part.listed.shape[3]), (0, 0)] for part in parts)
        listed = (np.pad(part.listed, more, constant_values=-1) for part, more in zip(parts, padding, strict=True))
        padded = (part._replace(listed=table) for part, table in zip(parts, listed, strict=True))
        return cls(*map(np.concatenate, zip(*padded, strict=True)))

    def part(self, rows: slice) -> "MDPs":
        return MDPs(*(array[rows] if len(array) > 1 else array for array in self))

    @property
    def is_shared(self) -> bool:
        """Whether it is one MDP, which serves all episodes."""
        return len(self.transitions) == len(self.rewards) == 1

    def dense(self) -> "MDPs":
        return self

    def to_arrays(self) -> dict[str, Array]:
        return self._asdict()

    def payments(self, x: int, u: int, y: int) -> Array:
        """Rows of a reward and its chance, for a step of the first MDP. Normal noise is left out."""
        mean, listed = self.rewards[0, x, u, y], self.listed[0, x, u]
        if self.noise[0, x, u] == COIN:
            return np.array([[1, mean], [0, 1 - mean]])
        return listed[listed[:, 0] == y, 1:] if y in listed[:, 0] else np.array([[mean, 1]])

    def values_over(self, steps: int, discount: float) -> Array:
        return horizon_values(self.transitions, self.rewards, discount, steps)


@by_kind()
def load_mdp(mdps: MDPs, number: int, solver: Any) -> None:
    """Give a solver the rows of one of them."""
    solve_rows(solver, of_mdp(mdps.transitions, number), of_mdp(mdps.rewards, number))


class Problem:
    """A subclass gives `draw_mdps` and `to_arrays`, and has a matching belief only if it says so."""

    fixed = False  # whether its transitions are certain, so that it cannot be a prior
    is_one_mdp = False
    protocol = Protocol()  # for the keys that a study does not give
    time_limit: int | None = None  # the most steps that a round may have

    def __init__(self, reward_prior: RewardPrior, start_probabilities: Array, allowed: Array | None = None) -> None:
        self.reward_prior, self.rewards = reward_prior, reward_prior.means
        self.allowed = np.ones(self.rewards.shape[:2], bool) if allowed is None else allowed
        self.states, self.actions = self.rewards.shape[:2]
        self.start_probabilities = start_probabilities
        possible = np.flatnonzero(start_probabilities)
        self.start: int | Array = int(possible[0]) if len(possible) == 1 else start_probabilities
        for array in (self.rewards, self.allowed, *self.to_arrays().values()):
            array.flags.writeable = False

    def __repr__(self) -> str:
        return f"<{'fixed MDP' if self.fixed else type(self).__name__}: {self.states} states, {self.actions} actions>"

    @property
    def mdp_bytes(self) -> int:
        """Of one table of a drawn MDP."""
        return self.rewards.nbytes

    @property
    def independent_rewards(self) -> RewardPrior:
        """For priors that take their rewards from the test."""
        return self.reward_prior

    def draw_mdps(self, keys: Array) -> MDPs:
        """An MDP for each stream, which advances. A mixture gives another class with the same methods."""
        raise NotImplementedError

    def to_arrays(self) -> dict[str, Array]:
        """All that determines the problem, for `stored.from_arrays`."""
        raise NotImplementedError

    def _shared_arrays(self) -> dict[str, Array]:
        mask = {} if self.allowed.all() else {"allowed": self.allowed}
        return self.reward_prior.to_arrays() | {"start": self.start_probabilities} | mask

    def objection_to(self, state: int, action: Any) -> str | None:
        if action not in range(self.actions):
            return f"illegal action {action}; actions are 0 to {self.actions - 1}"
        if not self.allowed[state, int(action)]:
            choices = ", ".join(map(str, np.flatnonzero(self.allowed[state])))
            return f"action {action} is forbidden in state {state}, where `prior.allowed[state]` has only {choices}"
        return None

    def sample(self, rng: np.random.Generator) -> Array:
        """The transition probabilities of one MDP."""
        return np.array(self.draw_mdps(one_key(rng)).dense().transitions[0])

    @property
    def matching_belief(self) -> Assumptions | None:
        """The belief whose predictive is exactly the law of the next step. Without one, controls use the true MDP."""
        return None

    def with_own_rewards(self, transitions: Array) -> MDPs:
        rewards = self.reward_prior
        listed = rewards.listed if isinstance(rewards, Known) else None
        listed = np.zeros((self.states, self.actions, 0, 3)) if listed is None else listed
        shared = rewards.means, rewards.noise, self.start_probabilities, self.allowed, listed
        return MDPs(transitions, *(array[None].copy() for array in shared))

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.fixed, self.rewards.shape)).encode())
        for name, array in self.to_arrays().items():
            digest.update(b"" if name in _NAMELESS else f"{name} {array.shape}".encode())
            digest.update(array.astype("<f8").tobytes())
        return digest.hexdigest()

    @cached_property
    def reward_scale(self) -> Scale:
        return scale_of(self.reward_prior.extent)

    @property
    def largest_reward(self) -> float:
        return self.reward_scale.largest


def one_key(rng: np.random.Generator) -> Array:
    return rng.integers(2**64, size=1, dtype=np.uint64)


def generator(key: np.uint64) -> np.random.Generator:
    """A stream as users' code gets it."""
    return np.random.Generator(np.random.Philox(int(key)))
