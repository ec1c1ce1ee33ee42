"""The UCT trees of all lanes, descended level by level, without branches that depend on chance."""

from math import inf
from typing import NamedTuple

import numpy as np

from brlbench.agents.bamcp.rollouts import Rollouts
from brlbench.agents.bamcp.urns import HALF, LOW_HALF, Urns, draw, place_of, reward_of
from brlbench.arrays import Array
from brlbench.kernels.jit import inline
from brlbench.kernels.simd import either, higher
from brlbench.kernels.sizes import Size, assume, known, pin
from brlbench.kernels.streams import ROUNDING, STRIDE, argmax, bits
from brlbench.problems.distribution import Distribution

# The fields of a step in the path.
_LANE, _NODE, _EDGE, _TOKEN = range(4)
_SURPRISE = 1e6  # by which unknown rewards may exceed what the prior expects


class Tree(NamedTuple):
    """Node `lane` is that lane's root. An edge is node × actions + action."""

    score: Array  # [edge, 2]: the mean return, `untried`, or −∞ if it is forbidden; and 1/√visits
    tries: Array  # [edge]
    visits: Array  # [node]
    children: Array  # [edge × states + next state], or a hash table of those: a node, or 0
    origin: Array  # [node]: its entry in `children`
    path: Array  # [step]: all lanes' steps in this simulation, level by level
    words: Array  # [lane]: random bits for its next draw
    bonus: Array  # [N]: c·√ln(N + 1)
    inverse_root: Array  # [n]: 1/√n
    root_values: Array  # [action]: scratch
    untried: float  # above any score
    jitter: tuple[float, float]  # for each unit of a random int64: among untried actions, and among the others
    states: int  # ways in which a step can end
    known_actions: Size


def tree(
    prior: Distribution, simulations: int, depth: int, lanes: int, exploration: float, discount: float, hashed: bool
) -> Tree:
    nodes, counts = lanes * (simulations + 1) + 1, np.arange(simulations + 1)
    bonus = exploration * np.sqrt(np.log(counts + 1))
    span, outcomes = min(depth, 1 / (1 - discount)) if discount < 1 else depth, _outcomes(prior)
    untried, usual = (
        2 * (size * span + float(bonus[-1])) or 1.0 for size in (prior.largest_reward, prior.reward_scale.telling)
    )
    untried *= _SURPRISE if prior.reward_prior.is_learnt else 1
    return Tree(
        score=np.zeros((nodes * prior.actions, 2)),
        tries=np.zeros(nodes * prior.actions, np.uint32),
        visits=np.zeros(nodes, np.uint32),
        children=np.zeros(4 << nodes.bit_length() if hashed else nodes * prior.actions * outcomes, np.uint32),
        origin=np.zeros(nodes, np.uint32),
        path=np.zeros((lanes * depth + 1, 4), np.uint64),
        words=np.zeros(lanes, np.uint64),
        bonus=bonus,
        inverse_root=1 / np.sqrt(np.maximum(counts, 1)),
        root_values=np.zeros(prior.actions),
        untried=untried,
        jitter=(untried * ROUNDING * 2.0**-63, usual * ROUNDING * 2.0**-63),
        states=outcomes,
        known_actions=known(prior.actions) if prior.assumptions.is_plain else (),
    )


def tree_bytes(prior: Distribution, simulations: int, hashed: bool) -> int:
    return simulations * (24 + 20 * prior.actions + (40 if hashed else 4 * prior.actions * _outcomes(prior)))


def _outcomes(prior: Distribution) -> int:
    """An unknown reward is high or low."""
    return prior.states * (1 + (prior.reward_prior.is_learnt or prior.is_mixture))


@inline
def plant(t: Tree, nodes: int) -> None:
    """Make the first `nodes` nodes as good as new."""
    for node in range(nodes):
        t.children[t.origin[node]], t.visits[node] = 0, 0
    for edge in range(nodes * len(t.root_values)):
        t.score[edge, 0], t.score[edge, 1], t.tries[edge] = t.untried, 0, 0


@inline
def select(t: Tree, node: np.uint64, word: np.uint64) -> np.uint64:
    """The action of highest UCB score. Jitter at the level of rounding breaks ties."""
    pin(len(t.root_values), t.known_actions)
    assume(t.score.shape[1] == 2)
    actions, bonus = len(t.root_values), t.bonus[t.visits[node]]
    best, highest, jitter = np.uint64(0), -inf, t.jitter[0] if t.visits[node] < actions else t.jitter[1]
    for u in range(actions):
        edge, word = node * np.uint64(actions) + np.uint64(u), word * STRIDE
        score = t.score[edge, 0] + bonus * t.score[edge, 1] + jitter * np.int64(word)
        best, highest = either(score > highest, u, best), higher(score, highest)
    return best


@inline
def _choose(t: Tree, step: Array, rngs: Array) -> None:
    lane, node = step[_LANE], step[_NODE]
    word = bits(rngs[lane])
    step[_EDGE] = node * np.uint64(len(t.root_values)) + select(t, node, word >> HALF)
    t.words[lane] = word & LOW_HALF


@inline
def _move(t: Tree, urns: Urns, r: Rollouts, step: Array, has_rest: bool) -> None:
    lane, actions = step[_LANE], np.uint64(len(t.root_values))
    action = step[_EDGE] - step[_NODE] * actions
    urn = place_of(r.trail[lane]) * actions + action
    step[_TOKEN] = r.trail[lane] = draw(urns, urn, urns.size[urn], t.words[lane], has_rest)
    r.steps[lane] -= 1


@inline
def _go_on(t: Tree, r: Rollouts, step: Array, end: int, nodes: int) -> tuple[int, int]:
    """The lane's next step is always written at the path's end, which moves on only if there is a node to go to."""
    lane, edge, width = step[_LANE], step[_EDGE], np.uint64(t.states)
    entry = edge * width + place_of(step[_TOKEN]) - lane * width
    goes_on = (t.tries[edge] > 0) & (r.steps[lane] > 0)  # only a tried action gets children
    grows = goes_on & (t.children[entry] == 0)
    child = either(grows, nodes, t.children[entry])
    t.children[entry], t.origin[np.uint64(nodes)] = child, entry
    t.path[np.uint64(end), _LANE], t.path[np.uint64(end), _NODE] = lane, child
    return end + goes_on, nodes + grows


@inline
def descend(
    t: Tree, urns: Urns, r: Rollouts, states: Array, nodes: int, rngs: Array, has_rest: bool
) -> tuple[int, int]:
    """Take each lane from its root to where its rollout starts. Gives the path's length and the node count.

    A level takes three short loops, because the CPU overlaps the lanes of a short loop far better.
    """
    pin(len(t.root_values), t.known_actions)
    assume(t.path.shape[1] == 4)
    assume(rngs.shape[1] == 1)
    for lane in range(len(states)):
        t.path[lane, _LANE], t.path[lane, _NODE] = lane, lane
        r.trail[lane], r.steps[lane] = lane * t.states + states[lane], len(r.weights) - 1
    start, end = 0, len(states)
    while start < end:
        level, start = range(start, end), end
        for i in level:
            _choose(t, t.path[np.uint64(i)], rngs)
        for i in level:
            _move(t, urns, r, t.path[np.uint64(i)], has_rest)
        for i in level:
            end, nodes = _go_on(t, r, t.path[np.uint64(i)], end, nodes)
    return end, nodes


@inline
def credit(t: Tree, node: np.uint64, edge: np.uint64, gain: float) -> None:
    t.visits[node] += np.uint32(1)
    t.tries[edge] += np.uint32(1)
    t.score[edge, 1] = spread = t.inverse_root[t.tries[edge]]
    share = spread * spread
    t.score[edge, 0] = t.score[edge, 0] * (1 - share) + gain * share


@inline
def back_up(t: Tree, r: Rollouts, length: int) -> None:
    """Fold the rollouts' returns into the running means along the path."""
    assume(t.path.shape[1] == 4)
    assume(t.score.shape[1] == 2)
    for i in range(length):
        step = t.path[np.uint64(length - 1 - i)]
        lane, edge = step[_LANE], step[_EDGE]
        r.returns[lane] = gain = reward_of(step[_TOKEN]) + r.discount * r.returns[lane]
        credit(t, step[_NODE], edge, gain)


@inline
def best_action(t: Tree, lane: int, rng: Array) -> int:
    for u in range(len(t.root_values)):
        edge = lane * len(t.root_values) + u
        t.root_values[u] = t.score[edge, 0] if t.tries[edge] or t.score[edge, 0] == -inf else 0.0
    return argmax(t.root_values, rng)
