"""Renamings of states and actions that map a mixture's hypotheses onto each other, and so beliefs onto equal ones."""

from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import kernel
from brlbench.kernels.loops import copy_into
from brlbench.problems.mixture import Mixture

_MOST_SWAPS = 64


class Symmetries(NamedTuple):
    """The first axis of each is the symmetry."""

    states: Array  # where each goes
    actions: Array  # the same
    hypotheses: Array  # where each comes from


def symmetries_of(mixture: Mixture) -> Symmetries:
    """Of the problem's hints, and of all swaps of neighbouring actions, those that hold."""
    states, actions = np.arange(mixture.states), np.arange(mixture.actions)
    tried = [] if mixture.symmetries is None else [np.split(row, [len(states)]) for row in mixture.symmetries]
    tried += [[states, np.r_[:u, u + 1, u, u + 2 : len(actions)]] for u in actions[:-1][:_MOST_SWAPS]]
    own, found = _signatures(mixture, states, actions), []
    for to_state, to_action in tried:
        renamed = _signatures(mixture, to_state, to_action)
        keeps_start = np.array_equal(mixture.start_probabilities[to_state], mixture.start_probabilities)
        keeps_mask = np.array_equal(mixture.allowed[to_state][:, to_action], mixture.allowed)
        if keeps_start and keeps_mask and np.array_equal(np.sort(own), np.sort(renamed)):
            found.append((to_state, to_action, np.argsort(renamed)[np.argsort(np.argsort(own))]))
    sizes = len(states), len(actions), len(own)
    return Symmetries(*(np.array([each[i] for each in found], int).reshape(-1, size) for i, size in enumerate(sizes)))


def _signatures(mixture: Mixture, to_state: Array, to_action: Array) -> Array:
    """[hypothesis]: a 64-bit hash of the MDP with its states and actions renamed."""
    h, rows = mixture.weighted.table, mixture.weighted.table.variants
    pair = (to_state[:, None] * len(to_action) + to_action).ravel()[mixture.weighted.moves[0]]
    words = np.zeros(len(pair), np.uint64)
    for values in (pair, to_state[rows.successor], rows.reward + 0.0, rows.chance, rows.noise[rows.owners]):
        for shift in (32, 29, 32):
            words = (words ^ (words >> shift) ^ values.view(np.uint64) * (shift == 29)) * 0xBF58476D1CE4E5B9
    of_variant = np.add.reduceat(words ^ (words >> 31), rows.first_outcome[:-1])
    odd_pair = np.repeat(np.arange(len(h.variant)), np.diff(h.first_odd))
    usual = h.first_variant[odd_pair]
    signatures = np.full(len(mixture.weights), of_variant[h.first_variant[:-1]].sum())
    np.add.at(signatures, h.odd, of_variant[usual + h.variant[odd_pair, h.odd]] - of_variant[usual])
    return signatures


@kernel
def standardise(s: Symmetries, logs: Array, scratch: Array, states: Array, actions: Array) -> None:
    """Apply symmetries for as long as one puts the log weights later in lexical order. Renames the others likewise."""
    number, untried = 0, len(s.hypotheses)
    while untried:
        source, untried = s.hypotheses[number], untried - 1
        k = 0
        while k < len(logs) and logs[source[k]] == logs[k]:
            k += 1
        if k < len(logs) and logs[source[k]] > logs[k]:
            for k in range(len(logs)):
                scratch[k] = logs[source[k]]
            copy_into(logs, scratch)
            for i in range(len(states)):
                states[i] = s.states[number, states[i]]
            for i in range(len(actions)):
                actions[i] = s.actions[number, actions[i]]
            untried = len(s.hypotheses)
        number = number + 1 if number + 1 < len(s.hypotheses) else 0
