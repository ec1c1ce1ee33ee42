"""The posterior's mean model, solved exactly at every step."""

from typing import Any, NamedTuple

import numpy as np

from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.belief import Belief, catch_up, count, forget, reward_deviation, rows_are_linked, tabulate_afresh
from brlbench.beliefs.masks import if_allowed
from brlbench.kernels.jit import by_kind, inline, kernel, seldom
from brlbench.solvers.induction import Induction, induction
from brlbench.solvers.planning import set_row, settle, solve_afresh, solve_again
from brlbench.solvers.slots import BySuccessor
from brlbench.solvers.sweeps import Sweeps, sweeps
from brlbench.solvers.tableau import MANY_ROWS, Tableau, tableau


class CountBonus(NamedTuple):
    size: float  # over 1 + the row's total count


class DeviationBonus(NamedTuple):
    size: float  # times the posterior deviation of the row's mean reward


class MeanModel(NamedTuple):
    belief: Belief
    solver: Any
    bonus: CountBonus | DeviationBonus  # added to each row's rewards


_NO_BONUS = CountBonus(0.0)


def mean_model(
    prior: Assumptions, discount: float, stages: int = 0, bonus: CountBonus | DeviationBonus = _NO_BONUS
) -> MeanModel:
    largest_bonus = bonus.size * (prior.scale.largest if isinstance(bonus, DeviationBonus) else 1)
    return MeanModel(prior.belief(), solver_for(prior, discount, stages, largest_bonus), bonus)


def solver_for(prior: Assumptions, discount: float, stages: int, bonus: float = 0) -> Tableau | Sweeps | Induction:
    """With `stages`, one that plans undiscounted for the steps left."""
    states, actions, _ = prior.rows.counts.shape
    if stages:
        return induction(states, actions, 1, stages, prior.width, prior.slots)
    scale = prior.scale._replace(largest=prior.scale.largest + bonus)
    if isinstance(prior.slots, BySuccessor):
        return sweeps(prior.slots, discount, scale)
    return tableau(states, actions, discount, scale, sized=prior.is_plain)


def mean_model_bytes(prior: Assumptions, stages: int = 0) -> int:
    states, actions, _ = prior.rows.counts.shape
    return 8 * states * (prior.row_length * (4 * actions + 2) + stages)


def mean_model_seconds(prior: Assumptions, stages: int = 0) -> float:
    """The rough cost of `learn` and a decision."""
    states, actions, _ = prior.rows.counts.shape
    if prior.successors is not None:
        return 1e-9 * states * prior.row_length * (stages * actions / 2 or 50 + actions)
    each = 2e-9 if states * actions > MANY_ROWS else 0.08e-9  # the model is read from memory, several times
    return 50e-9 + each * states * states * (actions + 2) + stages * states * actions * (0.3e-9 + 0.05e-9 * states)


@by_kind("bonus")
def _bonus(model: MeanModel, x: int, u: int) -> float:
    return model.bonus.size / (1 + model.belief.total[np.uint64(x), np.uint64(u)])


@_bonus.register(DeviationBonus)
def _deviation_bonus(model: MeanModel, x: int, u: int) -> float:
    return model.bonus.size * reward_deviation(model.belief, x, u)


@inline
def _write_row(model: MeanModel, x: int, u: int) -> None:
    belief, pair = model.belief, (np.uint64(x), np.uint64(u))
    reward = belief.earned[pair] / belief.total[pair]
    if model.bonus.size:
        reward += _bonus(model, x, u)
    set_row(model.solver, x, u, belief.counts[pair], belief.total[pair], if_allowed(belief.mask, x, u, reward))


@kernel
def write_rows(model: MeanModel) -> None:
    for x in range(model.belief.total.shape[0]):
        for u in range(model.belief.total.shape[1]):
            _write_row(model, x, u)


@seldom
def restart(model: MeanModel) -> None:
    """Go back to the prior, and solve."""
    forget(model.belief)
    write_rows(model)
    solve_afresh(model.solver)


@inline
def learn(model: MeanModel, x: int, u: int, y: int, reward: float) -> None:
    """Count a step, and solve again."""
    count(model.belief, x, u, y, reward)
    _solve_after(model, x, u)


@kernel
def solve_as_tallied(model: MeanModel, x: int, u: int) -> None:
    """Solve again after steps from (x, u) were supposed or retracted."""
    tabulate_afresh(model.belief, x, u)
    for state in range(model.belief.total.shape[0] if rows_are_linked(model.belief) else 0):
        for action in range(model.belief.total.shape[1]):
            tabulate_afresh(model.belief, state, action)
    _solve_after(model, x, u)


@inline
def _solve_after(model: MeanModel, x: int, u: int) -> None:
    if rows_are_linked(model.belief):
        if catch_up(model.belief):
            write_rows(model)
            solve_again(model.solver)
    else:
        _write_row(model, x, u)
        settle(model.solver, x, u)
