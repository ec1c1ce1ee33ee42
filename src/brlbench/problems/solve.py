"""The optimal values of an MDP that a user gives as arrays."""

import numpy as np
from numpy.typing import ArrayLike

from brlbench.arrays import Array
from brlbench.beliefs.rewards import Known
from brlbench.errors import Error
from brlbench.problems.tables import checked
from brlbench.solvers.known import optimal_values
from brlbench.solvers.scale import check_discount, check_solvable, scale_of


def solve(transitions: ArrayLike, rewards: ArrayLike, discount: float) -> Array:
    """The optimal action values of one MDP.

    Parameters
    ----------
    transitions, rewards : arrays indexed [state, action, next state]
        Rewards may also be by [state, action]. A reward of −∞ forbids an action.
    discount : float
        Below 1.

    Returns
    -------
    Q[state, action], which is −∞ for a forbidden action.

    Examples
    --------
    >>> brlbench.solve([[[1], [1]]], [[0, 1]], 0.5)
    array([[1., 2.]])
    """
    check_discount(discount)
    probabilities, known, allowed = checked(transitions, rewards, None, normalised=True)
    if not isinstance(known, Known):
        raise Error("rewards must be an array of numbers")
    table = known.means
    check_solvable(table[probabilities > 0], discount)
    values = optimal_values(probabilities[None], table[None], discount, scale_of(table))[0]
    return np.where(allowed, (probabilities * (table + discount * values)).sum(axis=2), -np.inf)
