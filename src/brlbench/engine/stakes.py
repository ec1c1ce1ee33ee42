"""How far a rare outcome could move each thing that is measured of an episode, by dynamic programming on a survey.

These are sizes, not bounds: they go by what one surprise does to an agent's prospects, not by a run of them.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from brlbench.arrays import Array
from brlbench.engine.measures import MEASURES, stored_measures
from brlbench.engine.outcomes import evenly_spaced
from brlbench.engine.setting import Setting
from brlbench.engine.survey import Survey, survey
from brlbench.problems.problem import Problem
from brlbench.stats.stakes import NO_STAKE, Stake

# Plain data. For the name of an outcome, or `search`, the fields of a Stake for each of its columns.
Stakes: TypeAlias = Mapping[str, Sequence[Sequence[float]]]
_MOST_STEPS = 256  # followed; values are taken to go on growing as in the second half of these


def stakes_of(setting: Setting) -> Stakes:
    horizon, curves = setting.protocol.horizon, setting.curves
    discounted, total = _prospects(setting.test, setting.seed, setting.protocol.discount, setting.protocol.reset_every)
    stakes = {
        each.sample: [(discounted if each.is_discounted else total).over(horizon).of_return]
        for each in stored_measures(setting.measure, has_regret=True)
    }
    stakes["optimal_value"] = [discounted.over(horizon).of_known_value]
    if curves:
        points = evenly_spaced(curves.points, horizon).tolist()
        stakes["curve_reward"] = [total.over(steps).of_return for steps in points]
        stakes["curve_regret"] = [discounted.over(steps).of_return for steps in points]
        stakes["curve_frozen_return"] = [discounted.over(curves.test_steps).of_return] * curves.tests
    return {name: [list(stake) for stake in columns] for name, columns in stakes.items()}


def search_stakes(setting: Setting) -> Stakes:
    """A search plays on the prior."""
    discount = setting.protocol.discount if MEASURES[setting.measure].is_discounted else 1
    prospects = _Prospects(survey(setting.prior, setting.seed), discount, setting.protocol.reset_every)
    return {"search": [list(prospects.over(setting.protocol.horizon).of_return)]}


def stake_in(stakes: Stakes, name: str, column: int = 0) -> Stake:
    return Stake(*stakes[name][column]) if name in stakes else NO_STAKE


class _AtStake(NamedTuple):
    of_return: Stake
    of_known_value: Stake


@lru_cache(1)
def _prospects(test: Problem, seed: int, discount: float, reset_every: int | None) -> list["_Prospects"]:
    """With the discount and without. A notebook evaluates one agent after another on a test."""
    found = survey(test, seed)
    return [_Prospects(found, each, reset_every) for each in (discount, 1)]


class _Prospects:
    """The values of the best and the worst policy of each MDP surveyed."""

    def __init__(self, found: Survey, discount: float, reset_every: int | None) -> None:
        from scipy.sparse import csr_array  # slow to import, and jobs do without

        self._survey, self._discount, self._round = found, float(discount), reset_every
        moves, states = found.moves, found.start.size
        rows, self._actions = moves.action * states + moves.state, int(moves.action.max()) + 1
        self._chances = csr_array((moves.chance, (rows, moves.successor)), (self._actions * states, states))
        self._expected = np.bincount(rows, moves.chance * moves.reward)
        self._first_moves = np.searchsorted(moves.state, np.arange(states))
        self._known = [np.zeros((2, states))]  # by steps left

    def over(self, steps: int) -> _AtStake:
        in_a_round, weight = min(steps, self._round or steps), self._weight(steps)
        rounds = weight / self._weight(in_a_round)
        start, spans = self._survey.start, self._spans(in_a_round)
        values = self._values(in_a_round).reshape(2, *start.shape)
        values = values + (rounds - 1) * (values * start).sum(axis=2, keepdims=True)
        means = (values * start).sum(axis=2).mean(axis=1)
        best, worst = openings = values[:, start > 0]
        luck_of_best, luck_of_worst = np.abs(openings - means[:, None]).max(axis=1)  # in the MDP and the start
        step = max(spans.max(), luck_of_best, luck_of_worst)
        # A rare outcome that a belief has seen is likely to come again.
        whole = max(step, (best - worst).max()) + (spans * self._survey.rare_share).max() * weight
        learnt = (spans * self._survey.share).max()
        known = max(luck_of_best, learnt), max(luck_of_best, learnt * weight)
        return _AtStake(Stake(float(step), float(whole)), Stake(*map(float, known)))

    def _spans(self, steps: int) -> Array:
        """[state]: from the worst to the best that a step there can bring, discounted to the earliest visit."""
        moves, earliest = self._survey.moves, self._earliest
        ahead = self._discount * self._values(steps - 1)[0, moves.successor]
        highest = np.maximum.reduceat(moves.highest + ahead, self._first_moves)
        lowest = np.minimum.reduceat(moves.lowest + ahead, self._first_moves)
        return np.where(earliest < steps, self._discount**earliest * (highest - lowest), 0)

    def _values(self, steps: int) -> Array:
        """[best or worst, state]"""
        while len(self._known) <= min(steps, _MOST_STEPS):
            best, worst = (
                (self._expected + self._discount * (self._chances @ values)).reshape(self._actions, -1)
                for values in self._known[-1]
            )
            self._known.append(np.array([best.max(axis=0), worst.min(axis=0)]))
        if steps <= _MOST_STEPS:
            return self._known[steps]
        half, last = _MOST_STEPS // 2, self._known[-1]
        further = self._discount**half * self._weight(steps - _MOST_STEPS) / self._weight(half)
        return last + further * (last - self._known[half])

    @cached_property
    def _earliest(self) -> Array:
        """[state]: the first step at which it can be reached."""
        moves, new = self._survey.moves, self._survey.start.ravel() > 0
        earliest, step = np.full(len(new), np.inf), 0
        while new.any():
            earliest[new], step = step, step + 1
            new = (np.bincount(moves.successor, new[moves.state], len(new)) > 0) & np.isinf(earliest)
        return earliest

    def _weight(self, steps: int) -> float:
        return steps if self._discount == 1 else (1 - self._discount**steps) / (1 - self._discount)
