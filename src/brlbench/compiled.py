"""Functions for the methods of a `brlbench.CompiledAgent` to call. See docs/extending.md.

`rng` is the stream that those methods are given, and `model` is what `mean_model` returns.
"""

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs import mean_model as _mean_model
from brlbench.beliefs.belief import rewards_are_learnt
from brlbench.beliefs.masks import if_allowed
from brlbench.beliefs.mean_model import MeanModel
from brlbench.contract.hooks import Demands
from brlbench.kernels import streams
from brlbench.kernels.jit import inline, public
from brlbench.kernels.loops import dot
from brlbench.problems.distribution import Distribution
from brlbench.solvers import planning
from brlbench.solvers.scale import check_discount

__all__ = ["Demands", "action_values", "argmax", "integer", "learn", "mean_model", "restart", "solve", "uniform"]


@public
def uniform(rng: Array) -> float:
    """A random number strictly between 0 and 1.

    >>> 0 < compiled.uniform(rng=np.ones(1, np.uint64)) < 1
    True
    """
    return streams.uniform(rng)


@public
def integer(rng: Array, n: int) -> int:
    """A random integer from 0 to n − 1.

    >>> compiled.integer(np.ones(1, np.uint64), 3) in (0, 1, 2)
    True
    """
    return streams.integer(rng, n)


@public
def argmax(values: Array, rng: Array) -> int:
    """The index of the highest value, with ties up to rounding broken at random.

    >>> compiled.argmax(np.array([0.0, 2.0, 1.0]), np.ones(1, np.uint64))
    1
    """
    return streams.argmax(values, rng)


def mean_model(prior: Distribution, discount: float) -> MeanModel:
    """A solver and the counts that it follows, to keep in the agent's memory. Call this in `allocate`.

    >>> model = compiled.mean_model(brlbench.distribution("GC"), 0.9)
    """
    check_discount(discount)
    return _mean_model.mean_model(prior.assumptions, discount)


@public
def restart(model: MeanModel) -> None:
    """Go back to the prior, and solve its mean model.

    >>> compiled.restart(model := compiled.mean_model(brlbench.distribution("GC"), 0.9))
    """
    _mean_model.restart(model)


@public
def learn(model: MeanModel, state: int, action: int, next_state: int, reward: float = np.nan) -> None:
    """Count a step, and bring the solution up to date.

    >>> compiled.restart(model := compiled.mean_model(brlbench.distribution("GC"), 0.9))
    >>> compiled.learn(model, 0, 2, 1, 0.0)
    """
    if rewards_are_learnt(model.belief) and np.isnan(reward):
        raise ValueError("the rewards are unknown, so `learn` needs the reward too")
    _mean_model.learn(model, state, action, next_state, reward)


@public
def action_values(model: MeanModel, state: int) -> Array:
    """The optimal Q of each action, which is −∞ for a forbidden one.

    >>> compiled.restart(model := compiled.mean_model(brlbench.distribution("GC"), 0.9))
    >>> compiled.action_values(model, 0).shape
    (3,)
    """
    q = np.empty(model.solver.actions)
    planning.action_values(model.solver, state, 0, q)
    return q


@public
def solve(model: MeanModel, transitions: Array, rewards: Array) -> Array:
    """The optimal Q[state, action] of any MDP of the model's shape. `learn` needs a `restart` after this.

    >>> model = compiled.mean_model(brlbench.distribution("bandit2"), 0.5)
    >>> compiled.solve(model, np.ones((1, 2, 1)), np.array([[[0.0], [1.0]]]))
    array([[1., 2.]])
    """
    if transitions.shape != model.belief.counts.shape or rewards.shape != transitions.shape:
        raise ValueError("transitions and rewards must have the prior's shape")
    for state in range(transitions.shape[0]):
        for action in range(transitions.shape[1]):
            if not _is_probability_vector(transitions[state, action]):
                raise ValueError("each row of transitions must be a probability vector")
            reward = if_allowed(
                model.belief.mask, state, action, dot(transitions[state, action], rewards[state, action])
            )
            planning.set_row(model.solver, state, action, transitions[state, action], 1.0, reward)
    planning.solve_afresh(model.solver)
    q = np.empty(transitions.shape[:2])
    for state in range(len(q)):
        planning.action_values(model.solver, state, 0, q[state])
    return q


@inline
def _is_probability_vector(row: Array) -> bool:
    total = 0.0
    for i in range(len(row)):
        total += row[i] if row[i] >= 0 else np.inf
    return abs(total - 1) < 1e-6
