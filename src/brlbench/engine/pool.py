"""The MDPs that agents are tested on. MDP i depends only on the seed, the distribution and i."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from brlbench.arrays import Array
from brlbench.engine.setting import Setting, natural_horizon
from brlbench.engine.survey import pool_mdps
from brlbench.problems.mixture import Mixture
from brlbench.problems.problem import MDPs, Problem
from brlbench.solvers.known import optimal_values, values_with_resets
from brlbench.solvers.scale import scale_of

_BLOCK_BYTES = 2**23
_LARGEST_BLOCK = 1024


class Block(NamedTuple):
    """Consecutive MDPs of a pool. A fixed MDP has one block of one, which serves every episode."""

    mdps: MDPs
    values: Array  # [mdp, state]: the best expected return, were the MDP known


Pool: TypeAlias = Callable[[Setting, int], Block]  # by its number


def block_size(test: Problem) -> int:
    return min(_LARGEST_BLOCK, 2 ** max(0, (_BLOCK_BYTES // test.mdp_bytes).bit_length() - 1))


def block_number(test: Problem, episode: int) -> int:
    return 0 if test.is_one_mdp else episode // block_size(test)


def block_count(test: Problem, episodes: int) -> int:
    return block_number(test, episodes - 1) + 1


def draw_block(setting: Setting, number: int, values: Array | None = None) -> Block:
    """Drawing is cheap and solving is not, so a work folder keeps only the `values`."""
    size = block_size(setting.test)
    mdps = pool_mdps(setting.test, setting.seed, range(number * size, (number + 1) * size))
    return Block(mdps, _best_returns(setting, mdps) if values is None else values)


def _best_returns(setting: Setting, mdps: MDPs) -> Array:
    test, discount, horizon = setting.test, setting.protocol.discount, setting.protocol.horizon
    if setting.protocol.reset_every or isinstance(test, Mixture):
        return values_with_resets(mdps, setting.protocol)
    scale = test.reward_scale if test.matching_belief else scale_of(mdps.rewards)
    if discount < 1 and horizon >= natural_horizon(scale.largest, discount):
        return optimal_values(mdps.transitions, mdps.rewards, discount, scale, mdps.slots)
    return mdps.values_over(horizon, discount)


def select(block: Block, test: Problem, episodes: range) -> Block:
    """The MDPs of some episodes that lie within one block."""
    first = 0 if test.is_one_mdp else episodes.start % block_size(test)
    rows = slice(first, first + len(episodes))
    return Block(block.mdps.part(rows), block.values[rows])


def batches(setting: Setting, episodes: range, pool: Pool, size: int) -> Iterator[tuple[range, Block]]:
    """At most `size` episodes at a time, with their MDPs."""
    for within_block in split(episodes, block_size(setting.test)):
        block = pool(setting, block_number(setting.test, within_block.start))
        for batch in split(within_block, size):
            yield batch, select(block, setting.test, batch)


def split(episodes: range, size: int) -> Iterator[range]:
    """Cut at the multiples of `size`."""
    for first in range(episodes.start - episodes.start % size, episodes.stop, size):
        yield range(max(first, episodes.start), min(first + size, episodes.stop))
