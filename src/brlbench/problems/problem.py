"""A problem: how true MDPs are drawn. What agents and controls believe about them is another matter."""

import hashlib
from functools import cached_property
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.belief import RewardPrior
from brlbench.solvers.scale import Scale, scale_of

_NAMELESS = {"counts", "probabilities", "rewards", "start"}  # in digests, as release 1 made them


class MDPs(NamedTuple):
    """The first axis of each array is the MDP. One of length 1 serves them all."""

    transitions: Array  # [mdp, state, action, next state]
    rewards: Array  # the same: their means
    noise: Array  # [mdp, state, action]: the deviation of what a step pays, or COIN
    start: Array  # [mdp, state]

    def part(self, rows: slice) -> "MDPs":
        return MDPs(*(array[rows] if len(array) > 1 else array for array in self))


class Problem:
    """A subclass gives `draw_mdps` and `to_arrays`, and has a matching belief only if it says so."""

    fixed = False  # whether its transitions are certain, so that it cannot be a prior
    is_one_mdp = False
    default_reset: int | None = None  # the length of a round, unless a study gives one
    time_limit: int | None = None  # the most steps that a round may have

    def __init__(self, reward_prior: RewardPrior, start_probabilities: Array) -> None:
        self.reward_prior, self.rewards = reward_prior, reward_prior.means
        self.states, self.actions = self.rewards.shape[:2]
        self.start_probabilities = start_probabilities
        possible = np.flatnonzero(start_probabilities)
        self.start: int | Array = int(possible[0]) if len(possible) == 1 else start_probabilities
        for array in (self.rewards, *self.to_arrays().values()):
            array.flags.writeable = False

    def __repr__(self) -> str:
        return f"<{'fixed MDP' if self.fixed else type(self).__name__}: {self.states} states, {self.actions} actions>"

    def draw_mdps(self, keys: Array) -> MDPs:
        """An MDP for each stream, which advances."""
        raise NotImplementedError

    def to_arrays(self) -> dict[str, Array]:
        """All that determines the problem, for `stored.from_arrays`."""
        raise NotImplementedError

    def sample(self, rng: np.random.Generator) -> Array:
        """The transition probabilities of one MDP."""
        return np.array(self.draw_mdps(one_key(rng)).transitions[0])

    @property
    def matching_belief(self) -> Assumptions | None:
        """The belief whose predictive is exactly the law of the next step. Without one, controls use the true MDP."""
        return None

    def with_own_rewards(self, transitions: Array) -> MDPs:
        return MDPs(
            transitions,
            self.rewards[None].copy(),
            self.reward_prior.noise[None].copy(),
            self.start_probabilities[None].copy(),
        )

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
