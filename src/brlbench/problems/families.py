"""Problems that no belief here matches."""

from collections.abc import Callable, Sequence

import numpy as np

from brlbench import global_streams, limits
from brlbench.arrays import Array
from brlbench.beliefs.belief import RewardPrior
from brlbench.beliefs.rewards import Known
from brlbench.errors import Error, describe_exception
from brlbench.problems.distribution import Distribution
from brlbench.problems.problem import MDPs, Problem, generator
from brlbench.protocol import Protocol

Sampler = Callable[[np.random.Generator], Distribution]


class DeepSea(Problem):
    """An N × N grid, one row down each step. Each MDP shuffles which action is "right" in each cell.

    The last row leads to the first, so that a reward follows from the cells left and entered, and tells nothing of
    the shuffle.
    """

    def __init__(self, size: int) -> None:
        limits.check_shape(size * size, 2)
        self.protocol, self._size = Protocol(reset_every=size), size
        cells = np.arange(size * size)
        below, column = (cells // size + 1) % size * size, cells % size
        self._moves = below[:, None] + np.clip(column[:, None] + [-1, 1], 0, size - 1)  # left, right
        rewards = np.zeros((size * size, 2, size * size))
        rewards[cells, :, self._moves[:, 1]] = ((column == size - 1) - 0.01 / size)[:, None]
        super().__init__(Known(rewards), (cells == 0).astype(float))

    def draw_mdps(self, keys: Array) -> MDPs:
        successors = np.array([generator(key).permuted(self._moves, axis=1) for key in keys])
        return self.with_own_rewards((successors[..., None] == np.arange(self.states)).astype(float))

    def to_arrays(self) -> dict[str, Array]:
        return {"deep_sea": np.array([self._size])}


class Family(Problem):
    """The MDPs that a user's function draws. Its own rewards and start are those of one draw, for priors to take."""

    function: str = ""  # these two, if a study names it
    files: Sequence[str] = ()

    def __init__(
        self, sampler: Sampler | None, identity: bytes, rewards: RewardPrior, start: Array, allowed: Array | None
    ) -> None:
        """`identity` is a hash of all that decides what the sampler draws. An archive has no sampler."""
        self.sampler, self._identity = sampler, np.frombuffer(identity, np.uint8)
        super().__init__(rewards, start, allowed)

    @classmethod
    def of(cls, sampler: Sampler, identity: bytes) -> "Family":
        first, again = (_draw(sampler, np.uint64(0)) for _ in range(2))
        if first.digest != again.digest:
            raise Error(
                "the sampler drew two different MDPs from one seed: keep nothing between draws, and use its `rng`"
            )
        family = cls(sampler, identity, first.reward_prior, first.start_probabilities, first.allowed)
        family.longest_round = first.longest_round
        return family

    def draw_mdps(self, keys: Array) -> MDPs:
        if not self.sampler:
            raise Error("these MDPs come from a user's sampler, and an archive's code is never run")
        drawn = [_draw(self.sampler, key) for key in keys]
        if odd := next((mdp for mdp in drawn if mdp.table_shape != self.table_shape), None):
            raise Error(f"the sampler drew MDPs of two shapes, {self.table_shape} and {odd.table_shape}")
        if any((mdp.allowed != self.allowed).any() for mdp in drawn):
            raise Error("the sampler drew MDPs that allow different actions, but an agent is told one mask for all")
        return MDPs.joined([mdp.draw_mdps(keys[:1]) for mdp in drawn])

    def to_arrays(self) -> dict[str, Array]:
        return {"sampler": self._identity} | self._shared_arrays()


def _draw(sampler: Sampler, key: np.uint64) -> Distribution:
    try:
        with global_streams.borrowed(key):
            mdp = sampler(generator(key))
    except Exception as error:
        raise Error(f"the sampler failed: {describe_exception(error)}") from error
    if not (isinstance(mdp, Distribution) and mdp.is_one_mdp):
        raise Error(f"a sampler must return one MDP, as Distribution(probabilities=..., rewards=...), not {mdp!r:.60}")
    return mdp
