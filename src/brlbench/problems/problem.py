"""A problem: how true MDPs are drawn. What agents and controls believe about them is another matter."""

import hashlib
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.belief import COIN, RewardPrior
from brlbench.beliefs.listing import Table
from brlbench.beliefs.rewards import Known
from brlbench.errors import Error
from brlbench.kernels.jit import by_kind, entry
from brlbench.protocol import Protocol
from brlbench.solvers.induction import Induction, back_up, induction, take_best
from brlbench.solvers.known import horizon_values, of_mdp, solve_rows
from brlbench.solvers.scale import Scale, scale_of
from brlbench.solvers.slots import BY_STATE, BySuccessor, Slots

_NAMELESS = {"counts", "probabilities", "rewards", "start"}  # in digests, as release 1 made them


class MDPs(NamedTuple):
    """The first axis of each array is the MDP. One of length 1 serves them all."""

    transitions: Array  # [mdp, state, action, slot]; a forbidden action's row copies an allowed one's
    rewards: Array  # the same: their means
    noise: Array  # [mdp, state, action]: the deviation of what a step pays, or COIN, or LISTED
    start: Array  # [mdp, state]
    allowed: Array  # [mdp, state, action]
    listed: Array  # [mdp, state, action, i, 3]: as `Known.listed`
    slots: Slots = BY_STATE  # shared by all

    @classmethod
    def joined(cls, parts: Sequence["MDPs"]) -> "MDPs":
        parts = [part.dense() for part in parts]
        longest = max(part.listed.shape[3] for part in parts)
        padding = ([(0, 0)] * 3 + [(0, longest - part.listed.shape[3]), (0, 0)] for part in parts)
        listed = (np.pad(part.listed, more, constant_values=-1) for part, more in zip(parts, padding, strict=True))
        padded = (part._replace(listed=table)[:-1] for part, table in zip(parts, listed, strict=True))
        return cls._make([*map(np.concatenate, zip(*padded, strict=True)), BY_STATE])

    def part(self, rows: slice) -> "MDPs":
        return MDPs._make([*(array[rows] if len(array) > 1 else array for array in self[:-1]), self.slots])

    @property
    def is_shared(self) -> bool:
        """Whether it is one MDP, which serves all episodes."""
        return len(self.transitions) == len(self.rewards) == 1

    def dense(self) -> "MDPs":
        """With slot y for state y."""
        if not isinstance(self.slots, BySuccessor):
            return self
        limits.check_shape(*self.noise.shape[1:])
        y, others = self.slots.successors[..., :-1], self.slots.other_rewards
        x, u = np.indices(y.shape)[:2]
        transitions, rewards = (np.zeros((len(table), *y.shape[:2], len(y))) for table in self[:2])
        for slot in range(y.shape[2]):  # padding repeats a state
            transitions[:, x[..., 0], u[..., 0], y[..., slot]] += self.transitions[..., slot]
        rewards[:] = others if others.size else self.rewards[..., :1]
        rewards[:, x, u, y] = self.rewards[..., :-1]
        return self._replace(transitions=transitions, rewards=rewards, slots=BY_STATE)

    def to_arrays(self) -> dict[str, Array]:
        return {name: array for name, array in self._asdict().items() if name != "slots"}

    def induction(self, discount: float, stages: int) -> Induction:
        """A solver that `load_mdp` can give any of them."""
        return induction(self.noise.shape[1], self.noise.shape[2], discount, stages, slots=self.slots)

    def payments(self, x: int, u: int, y: int) -> Array:
        """Rows of a reward and its chance, for a step of the first MDP. Normal noise is left out."""
        mean, listed = self.rewards[0, x, u, y], self.listed[0, x, u]
        if self.noise[0, x, u] == COIN:
            return np.array([[1, mean], [0, 1 - mean]])
        return listed[listed[:, 0] == y, 1:] if y in listed[:, 0] else np.array([[mean, 1]])

    def values_over(self, steps: int, discount: float) -> Array:
        if isinstance(self.slots, BySuccessor):
            return values_by_induction(self, len(self.transitions), steps, discount)
        return horizon_values(self.transitions, self.rewards, discount, steps)


@by_kind()
def load_mdp(mdps: MDPs, number: int, solver: Any) -> None:
    """Give a solver the rows of one of them."""
    solve_rows(solver, of_mdp(mdps.transitions, number), of_mdp(mdps.rewards, number))


def values_by_induction(mdps: Any, count: int, steps: int, discount: float) -> Array:
    """[mdp, state]: the best expected return over so many steps."""
    values = np.zeros((count, mdps.start.shape[1]))
    if steps:
        _solve_each(mdps, mdps.induction(discount, 0), steps, values)
    return values


@entry
def _solve_each(mdps: Any, solver: Induction, steps: int, values: Array) -> None:
    for number in range(len(values)):
        load_mdp(mdps, number, solver)
        for _ in range(steps):
            back_up(solver, values[number])
            take_best(solver, values[number])


class Problem:
    """A subclass gives `draw_mdps` and `to_arrays`, and has a matching belief only if it says so.

    Users subclass `Distribution`, so a new attribute gets a name that none of theirs is likely to have.
    """

    fixed = False  # whether its transitions are certain, so that it cannot be a prior
    is_one_mdp = is_mixture = False
    protocol = Protocol()  # for the keys that a study does not give
    longest_round: int | None = None  # a Gymnasium time limit
    numbered_names: tuple[list[str], ...] = ()  # of its states and of its actions, if a file gave them

    def __init__(self, reward_prior: RewardPrior, start_probabilities: Array, allowed: Array | None = None) -> None:
        self.reward_prior, self.table_shape = reward_prior, reward_prior.means.shape
        self.states, self.actions = self.table_shape[:2]
        self._allowed_actions = np.ones(self.table_shape[:2], bool) if allowed is None else allowed
        self.start_probabilities = start_probabilities
        possible = np.flatnonzero(start_probabilities)
        self.start: int | Array = int(possible[0]) if len(possible) == 1 else start_probabilities
        for array in (self.allowed, *self.to_arrays().values()):
            array.flags.writeable = False

    def __repr__(self) -> str:
        return f"<{'fixed MDP' if self.fixed else type(self).__name__}: {self.states} states, {self.actions} actions>"

    @property
    def allowed(self) -> Array:
        """[state, action]: false forbids the action."""
        return self._allowed_actions

    @allowed.setter
    def allowed(self, _: Any) -> None:
        raise Error("`allowed` is the mask of actions: pass it to `Distribution`, or give your attribute another name")

    @cached_property
    def rewards(self) -> Array:
        """[state, action, next state]: their means."""
        return written_out(self.reward_prior.means)

    @property
    def mdp_bytes(self) -> int:
        """Of one table of a drawn MDP."""
        return 8 * self.states * self.actions * self.states

    @property
    def independent_rewards(self) -> RewardPrior:
        """For priors that take their rewards from the test."""
        return self.reward_prior

    def under_protocol(self, protocol: Protocol) -> Self:
        """As a user's agent gets it. Its own protocol is in no archive and no key, so it must decide nothing."""
        twin = copy(self)
        twin.protocol, twin.longest_round = protocol, None
        return twin

    def draw_mdps(self, keys: Array) -> MDPs:
        """An MDP for each stream, which advances. A mixture gives another class with the same methods."""
        raise NotImplementedError

    def to_arrays(self) -> dict[str, Array]:
        """All that determines the problem, for `stored.from_arrays`."""
        raise NotImplementedError

    def _shared_arrays(self) -> dict[str, Array]:
        mask = {} if self.allowed.all() else {"allowed": self.allowed}
        return self.reward_prior.to_arrays() | {"start": self.start_probabilities} | mask

    def check_numbered_like(self, other: "Problem", both: str) -> None:
        for ours, theirs in zip(self.numbered_names, other.numbered_names, strict=False):
            places = {name.casefold(): number for number, name in enumerate(theirs)}
            if moved := [name for number, name in enumerate(ours) if places.get(name.casefold(), number) != number]:
                raise Error(
                    f"{both} give '{moved[0]}' different numbers, since names are numbered as they first appear in "
                    "each file; write states and actions as numbers, or name them in the same order"
                )

    def as_paid(self, state: int, action: int, reward: float) -> float:
        """Where a reward's very value tells something, one that was kept in single precision gets that back."""
        return reward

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

    def with_own_rewards(self, transitions: Array, assumed: Assumptions | None = None) -> MDPs:
        """In the slots of `assumed`, if that is given."""
        rewards = self.reward_prior
        listed = rewards.listed if isinstance(rewards, Known) else None
        listed = np.zeros((self.states, self.actions, 0, 3)) if listed is None else listed
        means, slots = (assumed.by_slot[1], assumed.slots) if assumed else (rewards.means, BY_STATE)
        shared = means, rewards.noise, self.start_probabilities, self.allowed, listed
        return MDPs._make([transitions, *(np.array(array, order="C")[None] for array in shared), slots])

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.fixed, self.table_shape)).encode())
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


def written_out(table: Table) -> Array:
    """As users see it."""
    limits.check_shape(*table.shape[:2])
    array = np.ascontiguousarray(table)
    array.flags.writeable = False
    return array


def one_key(rng: np.random.Generator) -> Array:
    return rng.integers(2**64, size=1, dtype=np.uint64)


def generator(key: np.uint64) -> np.random.Generator:
    """A stream as users' code gets it."""
    return np.random.Generator(np.random.Philox(int(key)))
