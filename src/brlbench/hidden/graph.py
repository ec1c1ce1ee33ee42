"""Every belief and state that a mixture can lead to, with the steps between them.

A belief is a vector of whole-number log weights whose highest is 0, so histories that teach the same meet in one, and
so do those that a symmetry maps onto each other. A *node* is a belief and a state. Nodes are numbered in the order in
which they can first be reached.
"""

from functools import lru_cache
from math import exp
from typing import Any, NamedTuple

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs.hypotheses import NAT, RULED_OUT, Hypotheses, chance_of, explain, weigh_variants
from brlbench.errors import Error
from brlbench.hidden.symmetry import Symmetries, standardise, symmetries_of
from brlbench.kernels.jit import entry, inline
from brlbench.kernels.loops import copy_into
from brlbench.kernels.streams import mix
from brlbench.problems.mixture import Mixture
from brlbench.protocol import Protocol

_EDGE = np.dtype([("node", np.uint32), ("sight", np.uint32), ("chance", float)])  # unsigned indices need no check
_BELIEFS, _NODES, _EDGES = range(3)


class Sights(NamedTuple):
    """The different things that a step from each pair can show."""

    first: Array  # [pair, and one more]
    successor: Array
    reward: Array


class Scratch(NamedTuple):
    weights: Array  # [hypothesis]
    logs: Array  # [hypothesis]
    spare: Array  # [hypothesis]
    masses: Array  # [variant]
    scores: Array  # [variant]
    state: Array  # [1]


class Graph(NamedTuple):
    h: Hypotheses
    sights: Sights
    symmetries: Symmetries
    prior: Array  # [hypothesis]: log weights
    start: Array  # [state]
    allowed: Array  # [state, action]
    beliefs: Array  # [belief, hypothesis]; number 0 stands for none, as it does for nodes
    slots: Array  # an open hash table of beliefs
    node_of: Array  # [belief, state]
    nodes: Array  # [node]: its belief and state
    first_edge: Array  # [node × actions + action, and one more]
    edges: Array
    reached: Array  # [step]: the nodes up to this number can be reached by then
    sizes: Array  # the beliefs, nodes and edges so far
    round: int


def scratch_for(h: Hypotheses) -> Scratch:
    count, variants = h.variant.shape[1], int(np.diff(h.first_variant).max())
    logs, spare = np.zeros((2, count), np.int64)
    return Scratch(np.zeros(count), logs, spare, np.zeros(variants), np.zeros(variants, np.int64), np.zeros(1, int))


def graph_of(mixture: Mixture, protocol: Protocol) -> Graph:
    """Refuses, within a few seconds, a mixture that has too many beliefs."""
    if isinstance(found := _graph_or_cause(mixture, protocol.horizon, protocol.round), str):
        raise Error(found)
    return found


@lru_cache(1)
def _graph_or_cause(mixture: Mixture, horizon: int, round: int) -> Graph | str:
    h, rows = mixture.weighted.table, mixture.weighted.table.variants
    if rows.noise.any():
        return "the exact optimum cannot count the beliefs that normal rewards lead to"
    if horizon > limits.HORIZON:
        return "the exact optimum needs a `horizon`"
    seen = np.unique(np.column_stack([mixture.weighted.moves[0], rows.successor, rows.reward]), axis=0)
    beliefs = limits.MIXTURE_BELIEF_SIZE // max(len(mixture.weights), mixture.states)
    nodes = min(beliefs * mixture.states, limits.MIXTURE_STEPS // mixture.actions)
    graph = Graph(  # memory is taken only where it is written
        h=h,
        sights=Sights(
            np.searchsorted(seen[:, 0], range(len(h.variant) + 1)), seen[:, 1].astype(int), seen[:, 2].copy()
        ),
        symmetries=symmetries_of(mixture),
        prior=mixture.weighted.log_weights,
        start=mixture.start_probabilities.copy(),
        allowed=mixture.allowed.copy(),
        beliefs=np.zeros((beliefs, len(mixture.weights)), np.int64),
        slots=np.zeros(2 << (beliefs // 2 + beliefs // 4).bit_length(), np.int32),
        node_of=np.zeros((beliefs, mixture.states), np.int32),
        nodes=np.zeros((nodes + 1, 2), np.int32),
        first_edge=np.zeros((nodes + 1) * mixture.actions + 1, np.uint32),
        edges=np.zeros(limits.MIXTURE_STEPS, _EDGE),
        reached=np.zeros(horizon, np.int64),
        sizes=np.array([1, 1, 0]),
        round=round,
    )
    try:
        _grow(graph, scratch_for(h))
    except MemoryError:
        cause = f"{beliefs:,} beliefs, or {limits.MIXTURE_STEPS:,} steps between them"
    else:
        if graph.reached.sum() <= limits.MIXTURE_VALUES:
            return graph
        cause = f"{limits.MIXTURE_VALUES:,} values"
    return f"over {horizon:,} steps, this mixture is past the exact optimum's limit of {cause}"


@inline
def slot_of(g: Graph, logs: Array) -> int:
    """Where the belief is, or else the free slot for it."""
    word = np.uint64(0)
    for k in range(len(logs)):
        word = (word ^ (word >> np.uint64(29)) ^ np.uint64(logs[k])) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    slot = int(np.int64(mix(word) >> np.uint64(1))) & (len(g.slots) - 1)
    while g.slots[slot] and not _are_equal(g.beliefs[g.slots[slot]], logs):
        slot = (slot + 1) & (len(g.slots) - 1)
    return slot


@inline
def _are_equal(a: Array, b: Array) -> bool:
    k = 0
    while k < len(a) and a[k] == b[k]:
        k += 1
    return k == len(a)


@inline
def _take_room(g: Graph, kind: int, room: int) -> int:
    if g.sizes[kind] >= room:
        raise MemoryError
    g.sizes[kind] += 1
    return g.sizes[kind] - 1


@inline
def _add_belief(g: Graph, logs: Array) -> int:
    slot = slot_of(g, logs)
    if not g.slots[slot]:
        g.slots[slot] = _take_room(g, _BELIEFS, len(g.beliefs))
        copy_into(g.beliefs[g.slots[slot]], logs)
    return int(np.int64(g.slots[slot]))


@inline
def _add_node(g: Graph, belief: int, x: int) -> int:
    if not g.node_of[belief, x]:
        node = g.node_of[belief, x] = _take_room(g, _NODES, len(g.nodes))
        g.nodes[node, 0], g.nodes[node, 1] = belief, x
    return g.node_of[belief, x]


@inline
def learn(g: Graph, s: Scratch, before: Array, pair: int, y: int, reward: float) -> bool:
    """Write the belief after a step into `s.logs`. Tells whether the step is possible; if not, the logs are void."""
    explain(g.h, pair, y, reward, s.scores)
    top = RULED_OUT
    for k in range(len(before)):
        score = s.scores[g.h.variant[pair, k]]
        s.logs[k] = before[k] + score if min(before[k], score) > RULED_OUT else RULED_OUT
        top = max(top, s.logs[k])
    for k in range(len(before)):
        s.logs[k] -= top if s.logs[k] > RULED_OUT else 0
    return top > RULED_OUT


@inline
def _weigh(logs: Array, weights: Array) -> int:
    total, possible = 0.0, 0
    for k in range(len(logs)):
        weights[k] = 0.0 if logs[k] == RULED_OUT else max(exp(logs[k] / NAT), 1e-250) if logs[k] else 1.0
        total, possible = total + weights[k], possible + (logs[k] > RULED_OUT)
    for k in range(len(logs)):
        weights[k] /= total
    return possible


@inline
def _expand(g: Graph, s: Scratch, node: int, is_last: bool) -> None:
    h, belief, x = g.h, np.int64(g.nodes[node, 0]), np.int64(g.nodes[node, 1])
    possible = _weigh(g.beliefs[belief], s.weights)
    for u in range(h.actions):
        pair = x * h.actions + u
        first, count, doubted = h.first_variant[pair], h.first_variant[pair + 1] - h.first_variant[pair], -1
        weigh_variants(h, pair, s.weights, possible, s.masses)
        for i in range(count):
            doubted += s.masses[i] > 0
        for sight in range(g.sights.first[pair], g.sights.first[pair + g.allowed[x, u]]):
            y, reward, chance = g.sights.successor[sight], g.sights.reward[sight], 0.0
            for i in range(count):
                chance += s.masses[i] * chance_of(h, first + i, y, reward)
            if not chance:
                continue
            after, s.state[0] = belief, y
            if doubted and not is_last:
                learn(g, s, g.beliefs[belief], pair, y, reward)
                standardise(g.symmetries, s.logs, s.spare, s.state, s.state[:0])
                after = _add_belief(g, s.logs)
            edge: Any = g.edges[_take_room(g, _EDGES, len(g.edges))]
            edge.node, edge.sight, edge.chance = 0 if is_last else _add_node(g, after, s.state[0]), sight, chance
        g.first_edge[node * h.actions + u + 1] = g.sizes[_EDGES]


@entry
def _grow(g: Graph, s: Scratch) -> None:
    copy_into(s.logs, g.prior)
    standardise(g.symmetries, s.logs, s.spare, s.state[:0], s.state[:0])
    _add_belief(g, s.logs)
    restarted, expanded = 1, 1
    for t in range(len(g.reached)):
        while t % g.round == 0 and restarted < g.sizes[_BELIEFS]:
            for x in range(len(g.start)):
                if g.start[x]:
                    _add_node(g, restarted, x)
            restarted += 1
        g.reached[t] = g.sizes[_NODES]
        while expanded < g.reached[t]:
            _expand(g, s, expanded, t + 1 == len(g.reached))
            expanded += 1
