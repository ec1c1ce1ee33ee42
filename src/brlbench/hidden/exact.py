"""The Bayes-optimal values of a mixture, by backward induction over its beliefs, and their use along a history.

Values are worked out in double precision. They are kept in single, which is good to about seven digits, unless that
could blur the difference between two rewards.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs import cursor
from brlbench.hidden.graph import Graph, Scratch, graph_of, learn, scratch_for, slot_of
from brlbench.hidden.symmetry import standardise
from brlbench.kernels.clock import charged_table
from brlbench.kernels.jit import entry, inline
from brlbench.kernels.loops import copy_into
from brlbench.problems.mixture import Mixture
from brlbench.protocol import Protocol

_TIE = {np.float32: 4e-7, np.float64: 1e-13}  # of the largest value
_BLUR = 1e-3  # of the least difference between two rewards: the widest that a tie may be
_ONE = np.uint64(1)


class _Fields(NamedTuple):
    graph: Graph
    later: Array  # for each step in turn, the value of arriving at each node after it
    first: Array  # [step]: its place in those
    discount: float
    tie: float  # values this close are equal
    score: float


class Solution(_Fields):
    def __deepcopy__(self, _: Any) -> "Solution":
        """It never changes, so a frozen copy of an agent needs no copy of it."""
        return self


class Cursor(NamedTuple):
    """A history's belief, and how its states and actions are renamed in the graph."""

    solution: Solution
    scratch: Scratch
    logs: Array  # [hypothesis]
    states: Array  # [state]
    actions: Array  # [action]
    steps: Array  # [1]
    q: Array  # [action]


@charged_table(kept=1)
def solved(mixture: Mixture, protocol: Protocol) -> Solution:
    graph = graph_of(mixture, protocol)
    first = np.cumsum([0, *graph.reached[1:], 1])
    blur = _BLUR * mixture.reward_scale.finest
    kind = np.float32 if _TIE[np.float32] * protocol.horizon * mixture.largest_reward <= blur else np.float64
    later, (now, after) = np.zeros(first[-1], kind), np.zeros((2, graph.reached[-1]))
    score, largest = _sweep(graph, float(protocol.discount), later, first, now, after)
    return Solution(graph, later, first, float(protocol.discount), min(_TIE[kind] * largest, blur), score)


def cursor_for(mixture: Mixture, protocol: Protocol) -> Cursor:
    solution, (logs, states, actions) = solved(mixture, protocol), (len(mixture.weights), *mixture.allowed.shape)
    whole = (np.zeros(size, np.int64) for size in (logs, states, actions, 1))
    return Cursor(solution, scratch_for(solution.graph.h), *whole, np.zeros(actions))  # type: ignore[call-arg]


@inline
def _q(g: Graph, node: int, u: int, discount: float, later: Array) -> float:
    pair = np.uint64(node * g.h.actions + u)
    i, end, q = np.uint64(g.first_edge[pair]), g.first_edge[pair + _ONE], 0.0
    if i == end:
        return -inf
    while True:  # most actions have one edge or two, which an unrolled loop would only slow
        edge, i = g.edges[i], i + _ONE
        ahead = later[edge.node] if edge.node < len(later) else 0.0  # after the last step
        q += edge.chance * (g.sights.reward[edge.sight] + discount * ahead)
        if i == end:
            return q


@inline
def _at_the_start(g: Graph, belief: int, values: Array) -> float:
    total = 0.0
    for x in range(len(g.start)):
        if g.start[x]:
            total += g.start[x] * values[g.node_of[belief, x]]
    return total


@entry
def _sweep(g: Graph, discount: float, later: Array, first: Array, now: Array, after: Array) -> tuple[float, float]:
    """Gives the optimal score, and the largest value."""
    largest = 0.0
    for t in range(len(g.reached) - 1, -1, -1):
        for node in range(1, g.reached[t]):
            best = -inf
            for u in range(g.h.actions):
                best = max(best, _q(g, node, u, discount, after))
            now[node], largest = best, max(largest, abs(best))
        for node in range(1, g.reached[t] if t else 0):
            after[node] = now[node] if t % g.round else _at_the_start(g, g.nodes[node, 0], now)
            later[first[t - 1] + node] = after[node]
    return _at_the_start(g, 1, now), largest


@cursor.restart.register(Cursor)
def _restart(c: Cursor) -> None:
    copy_into(c.logs, c.solution.graph.prior)
    for x in range(len(c.states)):
        c.states[x] = x
    for u in range(len(c.actions)):
        c.actions[u] = u
    standardise(c.solution.graph.symmetries, c.logs, c.scratch.spare, c.states, c.actions)
    c.steps[0] = 0


@cursor.advance.register(Cursor)
def _advance(c: Cursor, x: int, u: int, y: int, reward: float) -> bool:
    """A step that no hypothesis left can explain teaches nothing. Tells whether one can."""
    g, c.steps[0] = c.solution.graph, c.steps[0] + 1
    if not learn(g, c.scratch, c.logs, c.states[x] * len(c.actions) + c.actions[u], c.states[y], reward):
        return False
    copy_into(c.logs, c.scratch.logs)
    standardise(g.symmetries, c.logs, c.scratch.spare, c.states, c.actions)
    return True


@cursor.write_q.register(Cursor)
def _write_q(c: Cursor, x: int) -> None:
    """In a state that the prior calls impossible, all actions are worth −∞."""
    s, g = c.solution, c.solution.graph
    t, best = min(c.steps[0], len(g.reached) - 1), -inf
    node, later = np.int64(g.node_of[g.slots[slot_of(g, c.logs)], c.states[x]]), s.later[s.first[t] : s.first[t + 1]]
    for u in range(len(c.q)):
        c.q[u] = _q(g, node, c.actions[u], s.discount, later)
        best = max(best, c.q[u])
    for u in range(len(c.q)):
        c.q[u] = best if c.q[u] >= best - s.tie else c.q[u]
