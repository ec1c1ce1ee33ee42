"""Terminal states: those that no action leaves, and that pay nothing."""

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.dirichlet import Certain, Dirichlet
from brlbench.beliefs.rewards import Known
from brlbench.errors import Error
from brlbench.problems.distribution import Distribution
from brlbench.problems.problem import Problem
from brlbench.problems.tables import reachable


def terminal_states(problem: Distribution) -> Array:
    states = np.arange(problem.states)
    stays = (problem.counts[states, :, states] == problem.counts.sum(axis=2)).all(axis=1)
    pays = (problem.reward_prior.means[states, :, states].any(axis=1) | problem.reward_prior.noise.any(axis=1)) | (
        not isinstance(problem.reward_prior, Known)
    )
    return np.flatnonzero(stays & ~pays)


def restarting(problem: Distribution) -> Distribution:
    """The same, but that any action in a terminal state pays 0 and leads to the start."""
    if not problem.assumptions.is_plain or not len(terminal := terminal_states(problem)):
        raise Error("terminal: restart needs a terminal state: one that no action leaves, with a known reward of 0")
    if not problem.fixed and not isinstance(problem.start, int):
        raise Error("terminal: restart needs one start state here, since counts cannot hold known probabilities")
    known = problem.reward_prior
    assert isinstance(known, Known)
    rows, means = problem.counts.copy(), known.means.copy()
    rows[terminal], means[terminal] = problem.start_probabilities, 0
    kind = Certain if problem.fixed else Dirichlet
    return Distribution.of_rows(kind(rows), Known(means, known.listed), problem.start, problem.allowed)


def one_life_warning(test: Problem, reset_every: int | None) -> str | None:
    if (
        reset_every
        or not isinstance(test, Distribution)
        or test.is_mixture
        or not len(terminal := terminal_states(test))
    ):
        return None
    if not reachable(test.counts.sum(axis=1) > 0, test.start_probabilities)[terminal].any():
        return None
    return (
        "a terminal state absorbs and nothing resets, so an agent has one life; "
        "for more, give the problem `terminal: restart`, or the study `reset_every`"
    )
