"""The optimal values of an MDP that a user gives as arrays."""

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from brlbench.arrays import Array
from brlbench.beliefs.rewards import Known
from brlbench.errors import Error
from brlbench.fields import Steps, explained
from brlbench.problems.tables import checked
from brlbench.solvers.known import horizon_values, optimal_values
from brlbench.solvers.scale import check_discount, check_solvable, scale_of


def solve(transitions: ArrayLike, rewards: ArrayLike, discount: float, horizon: int | None = None) -> Array:
    """The optimal action values of one MDP.

    Parameters
    ----------
    transitions, rewards : arrays indexed [state, action, next state]
        Rewards may also be by [state, action]. A reward of −∞ forbids an action.
    discount : float
        Below 1, unless there is a horizon.
    horizon : int, optional
        The steps that are left, this one included. By default there is no end.

    Returns
    -------
    Q[state, action], which is −∞ for a forbidden action.

    Examples
    --------
    >>> brlbench.solve([[[1], [1]]], [[0, 1]], 0.5)
    array([[1., 2.]])
    >>> brlbench.solve([[[1], [1]]], [[0, 1]], 1, horizon=10)
    array([[ 9., 10.]])
    """
    if discount != 1:
        check_discount(discount)
    elif horizon is None:
        raise Error("a discount of 1 needs a horizon")
    with explained("horizon"):
        horizon = TypeAdapter(Steps | None).validate_python(horizon)
    probabilities, known, allowed = checked(transitions, rewards, None, "probabilities")
    if not isinstance(known, Known):
        raise Error("rewards must be an array of numbers")
    table = known.means
    if horizon is None:
        check_solvable(table[probabilities > 0], discount)
        values = optimal_values(probabilities[None], table[None], discount, scale_of(table))[0]
    else:
        values = horizon_values(probabilities[None], table[None], discount, horizon - 1)[0]
    return np.where(allowed, (probabilities * (table + discount * values)).sum(axis=2), -np.inf)
