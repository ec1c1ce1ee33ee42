"""Optimal values of known MDPs. The first axis of each array is the MDP, and one of length 1 serves them all."""

from typing import Any

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import entry, kernel
from brlbench.kernels.loops import dot
from brlbench.kernels.sizes import pasted
from brlbench.protocol import Protocol
from brlbench.solvers.planning import finish, set_row, solve_afresh, value
from brlbench.solvers.scale import Scale
from brlbench.solvers.slots import BY_STATE, BySuccessor, Slots
from brlbench.solvers.sweeps import Sweeps, sweeps
from brlbench.solvers.tableau import Tableau, tableau


def optimal_values(transitions: Array, rewards: Array, discount: float, scale: Scale, slots: Slots = BY_STATE) -> Array:
    """V*[mdp, state]."""
    count, states, actions, _ = transitions.shape
    values = np.empty((count, states))
    solver = (
        sweeps(slots, discount, scale) if isinstance(slots, BySuccessor) else tableau(states, actions, discount, scale)
    )
    _solve_each(solver, transitions, np.array(rewards), values)
    return values


def horizon_values(transitions: Array, rewards: Array, discount: float, horizon: int) -> Array:
    """The best expected return over `horizon` steps, [mdp, state], by backward induction."""
    expected, values = (transitions * rewards).sum(axis=3), np.zeros(transitions.shape[:2])
    for _ in range(horizon):
        values = (expected + discount * np.einsum("mxuy,my->mxu", transitions, values)).max(axis=2)
    return values


def values_with_resets(mdps: Any, protocol: Protocol) -> Array:
    """The same for a batch of MDPs, where each round begins with a state drawn from their start."""
    discount, start, reset_every = protocol.discount, mdps.start, protocol.reset_every or protocol.horizon
    rounds, rest = divmod(protocol.horizon, reset_every)
    whole, last = (mdps.values_over(n, discount) for n in (reset_every * bool(rounds), rest))
    if not rounds:
        return last
    weights = discount ** (reset_every * np.arange(1.0, rounds + 1))
    return whole + (start * (weights[:-1].sum() * whole + weights[-1] * last)).sum(axis=1, keepdims=True)


@pasted  # a kernel cannot return a view
def of_mdp(array: Array, mdp: int) -> Array:
    return array[mdp if len(array) > 1 else 0]


@kernel
def solve_rows(solver: Any, transitions: Array, rewards: Array) -> None:
    for x in range(rewards.shape[0]):
        for u in range(rewards.shape[1]):
            set_row(solver, x, u, transitions[x, u], 1.0, dot(transitions[x, u], rewards[x, u]))
    solve_afresh(solver)


@entry
def _solve_each(solver: Tableau | Sweeps, transitions: Array, rewards: Array, out: Array) -> None:
    for i in range(len(transitions)):
        solve_rows(solver, transitions[i], of_mdp(rewards, i))
        finish(solver)
        for x in range(out.shape[1]):
            out[i, x] = value(solver, x)
