"""Terminal states: those that no action leaves, and that pay nothing."""

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.dirichlet import Certain, Dirichlet
from brlbench.beliefs.listing import Listing, Table, table_of
from brlbench.beliefs.rewards import Known
from brlbench.errors import Error
from brlbench.problems.distribution import Distribution


def terminal_states(problem: Distribution) -> Array:
    (x, u), counts = np.indices(problem.allowed.shape), problem.assumptions.rows.counts
    stays = (counts[x, u, x] == counts.sum(axis=2)).all(axis=1)
    pays = (problem.reward_prior.means[x, u, x].any(axis=1) | problem.reward_prior.noise.any(axis=1)) | (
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
    rows = _with_rows(problem.assumptions.rows.counts, terminal, problem.start_probabilities)
    means = _with_rows(known.means, terminal, np.zeros(problem.states))
    kind = Certain if problem.fixed else Dirichlet
    endless = Distribution.of_rows(kind(rows), Known(means, known.listed), problem.start, problem.allowed)
    endless.numbered_names = problem.numbered_names
    return endless


def _with_rows(table: Table, states: Array, row: Array) -> Table:
    """A copy in which every action of these states has that row."""
    if not isinstance(table, Listing) or table.others.shape[2] > 1:
        whole = np.array(table)
        whole[states] = row
        return whole
    is_kept, others = table.successors < len(table), np.broadcast_to(table.others, (*table.shape[:2], 1)).copy()
    new = [index.ravel() for index in np.meshgrid(states, np.arange(table.shape[1]), np.flatnonzero(row))]
    is_kept[states], others[states] = False, 0
    steps = tuple(map(np.append, table.steps(is_kept), new))
    return table_of(table.shape, steps, np.append(table.values[is_kept], row[new[2]]), others)
