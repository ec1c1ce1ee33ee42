"""The built-in distributions, fixed MDPs and priors."""

from collections.abc import Callable
from copy import copy
from functools import cache, partial
from typing import Any, cast

import numpy as np

from brlbench import limits
from brlbench.beliefs.belief import RowPrior
from brlbench.beliefs.dirichlet import Dirichlet
from brlbench.beliefs.listing import Listing, as_listing, scaled
from brlbench.beliefs.sparse import Sparse
from brlbench.beliefs.tied import Tied
from brlbench.errors import Error
from brlbench.problems import hidden
from brlbench.problems.distribution import Distribution
from brlbench.problems.families import DeepSea
from brlbench.problems.hidden import with_protocol
from brlbench.problems.maze import MOVES, Maze
from brlbench.problems.problem import Problem
from brlbench.problems.tables import tied_rows
from brlbench.protocol import Protocol

_CHAIN_REWARDS = [2, 0, 0, 0, 10]


def _generalised_chain(back: float, forward: float) -> Distribution:
    counts = np.zeros((5, 3, 5))
    for x in range(5):
        counts[x, :, 0], counts[x, :, min(x + 1, 4)] = back, forward
    return Distribution(counts, _CHAIN_REWARDS)


def _generalised_double_loop() -> Distribution:
    counts, rewards = np.zeros((2, 9, 2, 9))
    for x, successors in enumerate([[1, 5], [2], [3], [4], [0], [0, 6], [0, 7], [0, 8], [0]]):
        counts[x, :, successors] = 1
    rewards[4, :, 0], rewards[8, :, 0] = 1, 2
    return Distribution(counts, rewards)


def _grid() -> Distribution:
    counts, rewards = np.zeros((2, 25, 4, 25))
    for x in range(25):
        for u, (down, right) in enumerate(MOVES):
            row, column = x // 5 + down, x % 5 + right
            counts[x, u, x] = 1
            if (row, column) == (4, 4):
                counts[x, u, 0], rewards[x, u, 0] = 1, 10
            elif 0 <= row < 5 and 0 <= column < 5:
                counts[x, u, 5 * row + column] = 1
    return Distribution(counts, rewards)


def _chain() -> Distribution:
    probabilities, rewards = np.zeros((2, 5, 2, 5))
    for x in range(5):
        probabilities[x, :, min(x + 1, 4)], probabilities[x, :, 0] = [0.8, 0.2], [0.2, 0.8]
    rewards[:, :, 0], rewards[4, :, 4] = 2, 10
    return Distribution(probabilities=probabilities, rewards=rewards)


def _tied_chain(groups: list[int]) -> Distribution:
    """The outcomes are "as meant" and "slipped"."""
    outcomes = [[[min(x + 1, 4), 0], [0, min(x + 1, 4)]] for x in range(5)]
    return Distribution(np.ones((max(groups) + 1, 2)), _chain().rewards, outcomes=outcomes, groups=[groups] * 5)


def _riverswim() -> Distribution:
    probabilities, rewards = np.zeros((6, 2, 6)), np.zeros((6, 2))
    for x in range(6):
        probabilities[x, 0, max(x - 1, 0)] = 1
    for x in range(1, 5):
        probabilities[x, 1, x - 1 : x + 2] = 0.05, 0.6, 0.35
    probabilities[0, 1, :2], probabilities[5, 1, 4:] = (0.4, 0.6), (0.4, 0.6)
    rewards[0, 0], rewards[5, 1] = 0.005, 1
    return Distribution(probabilities=probabilities, rewards=rewards)


def bandit(arms: int) -> Distribution:
    limits.check_shape(1, arms)
    return Distribution(np.ones((1, arms, 1)), {"bernoulli": {"successes": 1, "failures": 1}})


def _random_mdp(protocol: Protocol) -> Distribution:
    problem = Distribution(np.ones((10, 5, 10)), {"normal": {"mean": 1, "sd": 1, "noise": 1}})
    problem.protocol = protocol
    return problem


def _varibad_grid() -> Distribution:
    goals = [cell for cell in range(25) if max(divmod(cell, 5)) > 1]
    return with_protocol(hidden.room(5, 0, goals, miss=-0.1), steps=15, rounds=4)


def _double_loop() -> Distribution:
    successors = [[1, 5], [2, 2], [3, 3], [4, 4], [0, 0], [0, 6], [0, 7], [0, 8], [0, 0]]
    rewards = np.zeros((9, 2))
    rewards[4], rewards[8] = 1, 2
    return Distribution(probabilities=np.eye(9)[successors], rewards=rewards)


def _maze(rows: str, **rules: object) -> Distribution:
    return Maze.model_validate({"maze": rows.replace(" ", "\n"), **rules}).build()


def _open_grid(side: int) -> Distribution:
    rows = ["S".ljust(side, "."), *["." * side] * (side - 2), "G".rjust(side, ".")]
    return _maze(" ".join(rows), slip=0.2, goal_pays_on="exit")


def _maze6() -> Distribution:
    return _maze(
        "S..... .T..T. ....T. ...T.. ...... .....G",
        slip=0.2,
        trap_reward=-1,
        trap_resets=True,
        step_reward=-0.001,
        walls_east=[(1, 1), (1, 3), (2, 3), (3, 4), (5, 2), (5, 4)],
        walls_south=[(0, 1), (1, 0), (1, 1), (2, 1), (2, 2), (2, 3), (3, 0), (3, 1), (4, 3)],
    )


DOMAINS: dict[str, tuple[str, Callable[[], Problem]]] = {
    "GC": ("generalised chain (Castronovo et al. 2014)", partial(_generalised_chain, 1, 1)),
    "OGC": ("optimistic generalised chain", partial(_generalised_chain, 1, 5)),
    "PGC": ("pessimistic generalised chain", partial(_generalised_chain, 5, 1)),
    "U": ("uniform, with the chains' rewards", lambda: Distribution(np.ones((5, 3, 5)), _CHAIN_REWARDS)),
    "GDL": ("generalised double loop (Castronovo et al. 2016)", _generalised_double_loop),
    "Grid": ("5×5 grid with unknown slips (Castronovo et al. 2016)", _grid),
    "chain": ("fixed: the five-state chain (Strens 2000)", _chain),
    "double_loop": ("fixed: the deterministic double loop", _double_loop),
    "maze6": ("fixed: 6×6 maze with traps (Asmuth et al. 2009)", _maze6),
    "flags56": ("fixed: maze with two flags, a reconstruction", partial(_maze, "S..F .#.. ..T. F#.G")),
    "flags240": ("fixed: maze with four flags, a reconstruction", partial(_maze, "S..F .#F. ..T. F.FG")),
    "flags264": (
        "fixed: maze with three flags (Dearden et al. 1998)",
        partial(_maze, "S#F.#.G .#..#.. ....... ##...## ......F F.....#", goal_pays_on="exit"),
    ),
    "grid5": ("fixed: open 5×5 grid (Guez et al. 2012)", partial(_open_grid, 5)),
    "grid10": ("fixed: open 10×10 grid (Guez et al. 2012)", partial(_open_grid, 10)),
    "riverswim": ("fixed: six states of a river (Osband et al. 2013)", _riverswim),
    "chain_tied": ("the chain with one unknown chance of a slip", partial(_tied_chain, [0, 0])),
    "chain_semi": ("the chain with an unknown chance of a slip for each action", partial(_tied_chain, [0, 1])),
    "rl2_mdp": (
        "unknown normal rewards; 10 rounds of 10 steps, undiscounted, as for RL² (Duan et al. 2016)",
        partial(_random_mdp, Protocol(1.0, 100, 10)),
    ),
    "random_mdp": (
        "the same MDPs and rounds, but discounted, which is not RL²'s protocol",
        partial(_random_mdp, Protocol(reset_every=10)),
    ),
    **{f"bandit{k}": (f"{k} Bernoulli arms with a uniform prior", partial(bandit, k)) for k in (2, 5, 10, 50)},
    "varibad_grid": ("hidden goal: 5×5, 4 rounds of 15 steps (Zintgraf et al. 2020)", _varibad_grid),
    "dark_room": (
        "hidden goal: 9×9, 10 rounds of 20 steps (Laskin et al. 2023)",
        lambda: with_protocol(hidden.room(9, 40), steps=20, rounds=10),
    ),
    "dark_room10": (
        "hidden goal: 10×10, 40 rounds of 100 steps (Lee et al. 2023)",
        lambda: with_protocol(hidden.room(10, 0), steps=100, rounds=40),
    ),
    "key_to_door": (
        "hidden key and door: 9×9, 10 rounds of 50 steps (Laskin et al. 2023)",
        lambda: with_protocol(hidden.key_to_door(9, 40), steps=50, rounds=10),
    ),
    "good_arm_hard": (
        "one of 5 arms is better by 0.2; 100 pulls (Krishnamurthy et al. 2024)",
        lambda: with_protocol(hidden.good_arm(5, 0.2), steps=100),
    ),
    "good_arm_easy": (
        "one of 4 arms is better by 0.5; 100 pulls (Krishnamurthy et al. 2024)",
        lambda: with_protocol(hidden.good_arm(4, 0.5), steps=100),
    ),
    "deep_sea": ("a family: 10×10, in rounds of 10 steps; `{deep_sea: N}` gives other sizes", partial(DeepSea, 10)),
}
RELATIVE_PRIORS = {
    "accurate": "prior: the test distribution's own counts",
    "flat": "prior: all counts 1",
    "vague": "prior: all counts 1/states",
    "sparse": "prior: rows have few successors (Friedman and Singer 1999)",
}


@cache
def built_in(name: str) -> Problem:
    """A built-in distribution or fixed MDP; `brlbench list` shows the names."""
    return DOMAINS[name][1]()


def prior_for(name: str, test: Problem) -> Problem:
    """A built-in prior, which may take its shape and rewards from the test."""
    if name == "accurate":
        return test
    if name in DOMAINS:
        return built_in(name)
    if name == "sparse":
        limits.check_shape(test.states, test.actions)
        rows: RowPrior = Sparse(test.states, test.actions)
    else:
        counts = np.broadcast_to({"flat": 1.0, "vague": 1 / test.states}[name], test.table_shape)
        truth = test.matching_belief
        rows = Dirichlet(as_listing(counts) if truth and isinstance(truth.rows.counts, Listing) else counts.copy())
    return Distribution.of_rows(rows, test.independent_rewards, test.start, test.allowed)


def derive(source: Problem, scale: float = 1, add: float = 0, rewards: Any = None) -> Distribution:
    """A distribution whose counts are scale × the source's + add, with other rewards if given."""
    if source.is_mixture and (scale, add, rewards) == (1, 0, None):
        return cast(Distribution, copy(source))
    if not isinstance(source, Distribution) or source.is_mixture:
        raise Error("a family or a mixture of MDPs has no counts to derive from; derive from 'flat' or 'vague'")
    rows, rewards = source.assumptions.rows, source.reward_prior if rewards is None else rewards
    if isinstance(rows, Tied):
        rows = tied_rows(rows.outcomes, rows.groups, scale * rows.group_counts + add)
    elif not isinstance(rows, Sparse):
        return Distribution(scaled(rows.counts, scale, add), rewards, source.start, allowed=source.allowed)
    elif (scale, add) != (1, 0):
        raise Error("the sparse prior has no counts to scale or add to")
    return Distribution.of_rows(rows, rewards, source.start, source.allowed)
