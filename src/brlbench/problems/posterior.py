"""The compiled belief of any prior, for agents that are written in plain Python."""

import copy
from numbers import Real
from typing import Any

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs import mixture
from brlbench.beliefs.belief import Belief, catch_up, count, draw_mdp, forget
from brlbench.errors import Error
from brlbench.kernels.jit import entry
from brlbench.problems.problem import Problem, one_key
from brlbench.problems.steps import checked_step


class Posterior:
    """What a prior and the steps so far say of the MDP. `prior.belief()` makes one.

    `mean` and `sample` give new arrays of transitions and mean rewards, indexed [state, action, next state], as
    `brlbench.solve` takes them. A forbidden action pays −∞.
    """

    def __init__(self, prior: Problem, belief: Belief) -> None:
        self._prior, self._belief = prior, belief
        _forget(belief)

    def __deepcopy__(self, copies: dict[int, Any]) -> "Posterior":
        twin, rows = copy.copy(self), self._belief.rows
        if isinstance(rows, mixture.Posterior):  # the hypotheses are large, and never change
            copies[id(rows.h)] = rows.h
        twin._belief = copy.deepcopy(self._belief, copies)
        return twin

    def update(self, state: int, action: int, next_state: int, reward: float | None = None) -> None:
        """Learn from a step. The reward may be left out if the prior knows it."""
        if not isinstance(reward, Real | np.bool_ | None):
            raise Error(f"the prior cannot account for a reward of {reward!r}")
        _count(self._belief, *checked_step(self._prior, state, action, next_state, reward, "update"))

    def mean(self) -> tuple[Array, Array]:
        """The chance of each successor, and the reward to expect with it."""
        b = self._belief
        _catch_up(b)
        return b.counts / b.total[:, :, None], self._masked(b.rewards.copy())

    def sample(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """One MDP, drawn from the posterior."""
        if not isinstance(rng, np.random.Generator):
            raise Error(f"`sample` needs a NumPy generator, such as the `rng` of `start`, not {rng!r}")
        transitions, rewards = np.zeros(self._belief.counts.shape), self._belief.rewards.copy()
        _sample(self._belief, one_key(rng), transitions, rewards)
        return transitions, self._masked(rewards)

    def _masked(self, rewards: Array) -> Array:
        rewards[~self._prior.allowed] = -np.inf
        return rewards


@entry
def _forget(b: Belief) -> None:
    forget(b)


@entry
def _count(b: Belief, x: int, u: int, y: int, reward: float) -> None:
    count(b, x, u, y, reward)


@entry
def _catch_up(b: Belief) -> None:
    catch_up(b)


@entry
def _sample(b: Belief, rng: Array, transitions: Array, rewards: Array) -> None:
    draw_mdp(b, rng, transitions, rewards)
