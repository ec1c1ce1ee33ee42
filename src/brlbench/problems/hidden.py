"""The hidden tasks of meta-RL and in-context RL: rooms with an unseen goal, and bandits with an unknown best arm."""

from collections.abc import Sequence
from itertools import combinations
from math import factorial, isclose, isqrt, prod

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs.hypotheses import SAME_REWARD, Rows, hypotheses_of
from brlbench.beliefs.mixture import Weighted
from brlbench.errors import Error
from brlbench.problems.mixture import Mixture, check_size
from brlbench.problems.problem import Problem
from brlbench.protocol import Protocol

MOVES = np.array([(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)])  # stay, up, right, down, left


def room(side: int, start: int, goals: Sequence[int] | None = None, hit: float = 1, miss: float = 0) -> Mixture:
    """Cells are numbered row by row. A step pays `hit` if it ends on the goal."""
    cells = side * side
    check_size(len(goals or range(cells)), cells, len(MOVES))
    for name, cell in [("start", start), *(("goal", goal) for goal in goals or ())]:
        if cell not in range(cells):
            raise Error(f"the {name} {cell} is outside the room, whose cells are 0 to {cells - 1}")
    if goals and len(set(goals)) < len(goals):
        raise Error("a goal is listed twice")
    reached, pays = _moves(side).reshape(-1, 1), not isclose(hit, miss, rel_tol=SAME_REWARD)
    return _walk(side, reached, (reached == np.array(goals or range(cells))) & pays, (miss, hit), start)


def key_to_door(side: int, start: int) -> Mixture:
    """A state is the cell + cells × (0 without the key, 1 with it, 2 past the door). Hypothesis key × cells + door."""
    cells = side * side
    check_size(cells * cells, 3 * cells, len(MOVES))
    reached, phase = np.tile(_moves(side).reshape(-1, 1), (3, 1)), np.arange(3).repeat(cells * len(MOVES))[:, None]
    key, door = np.divmod(np.arange(cells * cells), cells)
    finds = ((phase == 0) & (reached == key)) | ((phase == 1) & (reached == door))
    return _walk(side, (reached + cells * phase).astype(np.int16) + finds * np.int16(cells), finds, (0, 1), start)


def _moves(side: int) -> Array:
    """[cell, action]: the cell reached. A wall turns a move into staying."""
    return (np.argwhere(np.ones((side, side)))[:, None] + MOVES).clip(0, side - 1) @ [side, 1]


def _walk(side: int, successor: Array, hits: Array, rewards: tuple[float, float], start: int) -> Mixture:
    """Both arrays are by [pair, hypothesis]."""
    states = len(hits) // len(MOVES)
    steps = np.arange(2 * states)
    rows = Rows(np.arange(2 * states + 1), steps // 2, np.ones(len(steps)), np.array(rewards)[steps % 2], 0.0 * steps)
    table = hypotheses_of(rows, 2 * successor + hits, len(MOVES))
    return Mixture(Weighted(table, np.full(hits.shape[1], 1 / hits.shape[1])), start, None, _mirrors(side, states))


def _mirrors(side: int, states: int) -> Array:
    """The seven ways to turn or flip a square: where its states go, and then its moves."""
    places, found = 2 * np.argwhere(np.ones((side, side))) - (side - 1), []
    for turn in (np.eye(2, dtype=int)[::order] * [a, b] for order in (1, -1) for a in (1, -1) for b in (1, -1)):
        cells = (places @ turn + side - 1) // 2 @ [side, 1]
        moves = [MOVES.tolist().index(move) for move in (MOVES @ turn).tolist()]
        found.append([*(cells + np.arange(0, states, side * side)[:, None]).ravel(), *moves])
    return np.array(found[1:])


def arms(means: Sequence[float]) -> Mixture:
    """Bernoulli arms with these means, in an order that is hidden."""
    limits.check_shape(1, len(means))
    values, counts = np.unique(np.round(means, 14), return_counts=True)
    check_size(factorial(len(means)) // prod(map(factorial, counts)), 1, len(means))
    chosen = np.full((1, len(means)), -1)
    for value in reversed(range(len(values))):  # each order so far leaves places for the next mean, the best first
        free = np.nonzero(chosen < 0)[1].reshape(len(chosen), -1)
        places = free[:, list(combinations(range(free.shape[1]), counts[value]))]
        chosen = chosen.repeat(places.shape[1], axis=0)
        np.put_along_axis(chosen, places.reshape(len(chosen), -1), value, axis=1)
    chances = np.column_stack([1 - values, values]).round(14)
    row, reward = np.nonzero(chances)
    rows = Rows(np.searchsorted(row, np.arange(len(values) + 1)), 0 * row, chances[row, reward], reward, 0 * values)
    return Mixture(Weighted(hypotheses_of(rows, chosen.T, len(means)), np.full(len(chosen), 1 / len(chosen))), 0)


def good_arm(count: int, gap: float) -> Mixture:
    """Under hypothesis k, arm k pays with chance ½ + gap/2, and the others with ½ − gap/2."""
    return arms([0.5 + gap / 2, *[0.5 - gap / 2] * (count - 1)])


def with_protocol(problem: Mixture, steps: int, rounds: int = 0) -> Mixture:
    """Undiscounted: so many rounds of so many steps, or just the steps."""
    problem.protocol = Protocol(1.0, steps * (rounds or 1), steps if rounds else 0)
    return problem


def side_of(problem: Problem) -> int:
    """0 unless it was built as a room: only those come with symmetries."""
    if not isinstance(problem, Mixture) or problem.symmetries is None or problem.states == 1:
        return 0
    return side if (side := isqrt(problem.states)) ** 2 == problem.states else isqrt(problem.states // 3)
