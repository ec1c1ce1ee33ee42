"""Bayesian forward search sparse sampling.

Each successor drawn at the root gets a tree of its own. A descent is one long chain of dependent steps, so several
trees, the lanes, are descended together, level by level, for the CPU to overlap.
"""

from math import inf
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.arrays import Array
from brlbench.beliefs.belief import Belief, count, forget, predict_reward, retract, rewards_are_learnt, suppose
from brlbench.beliefs.cumulative import cumulative, predict_with
from brlbench.beliefs.masks import best_action, if_allowed
from brlbench.contract.hooks import Demands
from brlbench.fields import Depth, Simulations
from brlbench.kernels.jit import inline, kernel
from brlbench.kernels.simd import add_scaled, blocks, either, higher, load_pair, pair, store_pair
from brlbench.kernels.sizes import Size, assume, known, pin
from brlbench.kernels.streams import ROUNDING, bits, number
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

_LANES, _BYTES_FOR_LANES = 8, 100_000_000  # at most; results depend on them
_STIR = np.uint64(0xF1357AEA2E62A9C5)  # `word` is a multiplicative generator, seeded from the stream at each level
_BOUNDS = np.dtype([("upper", float), ("lower", float)])
_BRANCH = np.dtype(
    [
        *_BOUNDS.descr,  # on the child's value
        ("state", np.uint16),
        ("draws", np.uint16),  # alike in state and reward; 0 for all but the first, and until the action is tried
        ("child", np.uint32),  # 0 until expanded
        ("reward", float),  # if it is unknown
    ]
)
_STEP = np.dtype([(name, np.uint32) for name in ("node", "place", "action", "edge", "branch", "state")])


class Forward(NamedTuple):
    """Node `lane` is that lane's root. A place is lane × states + state."""

    belief: Belief
    edges: Any  # [node × actions + action]: bounds on Q
    branches: Any  # [edge × draws + draw]
    leaves: Array  # [level]: bounds on the value of a child that is not expanded
    trunks: Array  # [lane]: the branch that leads to its root
    path: Array  # [level, lane]
    saved: Array  # [level, and one for the trunk]: what it takes to retract a step; several lanes need nothing
    weights: Array  # [draws]: a branch's share of its edge, discounted
    q: Array  # [action]
    draws: int
    descents: int
    discount: float
    ceiling: float  # of a value or, with stages, of a step
    floor: float
    staged: bool
    is_plain: bool  # if not, even a step that is retracted may reorder the belief, and so later draws
    jitter: tuple[float, float]  # of upper bounds and of gaps, for each unit of a random int64
    sizes: tuple[Size, ...]  # states, actions, draws


@inline
def _nth(first: np.uint64, size: int, i: int) -> np.uint64:
    """An edge of a node, or a branch of an edge. Numba would check a signed index for being negative."""
    return np.uint64(np.int64(first) * size + np.int64(i))


@inline
def _expand(s: Forward, node: np.uint64, x: np.uint64, leaf: Any, word: np.uint64, rng: Array) -> np.uint64:
    """Draw each action's successors. Like the two below, it hands on the word that it has stirred."""
    for u in range(len(s.q)):
        edge, total = _nth(node, len(s.q), u), -0.0  # which the compiler need not add
        for draw in range(s.draws):
            branch, word = s.branches[_nth(edge, s.draws, draw)], word * _STIR
            branch.state = y = predict_with(s.belief, x, u, word, rng)
            reward = predict_reward(s.belief, x, u, y, rng)
            if rewards_are_learnt(s.belief):
                branch.reward = reward
            total += reward
        s.branches[_nth(edge, s.draws, 0)].draws = 0
        mean = if_allowed(s.belief.mask, x, u, total / s.draws)
        store_pair(s.edges[edge], add_scaled(pair(mean), s.discount, leaf))
    return word


@inline
def _most_promising(s: Forward, node: np.uint64, word: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The action of highest upper bound. Ties are everywhere, so jitter breaks them, and not a branch."""
    best, highest = np.uint64(0), 0.0
    for u in range(len(s.q)):
        word *= _STIR
        score = s.edges[_nth(node, len(s.q), u)].upper + s.jitter[0] * np.int64(word)
        best, highest = either(score > highest, u, best), higher(score, highest) if u else score
    return best, word


@inline
def _least_certain(s: Forward, edge: np.uint64, word: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The branch of widest gap between its bounds, times its draws."""
    best, highest = 0, -inf
    for draw in range(s.draws):
        branch, word = s.branches[_nth(edge, s.draws, draw)], word * _STIR
        score = branch.draws * (branch.upper - branch.lower) + s.jitter[1] * np.int64(word)
        is_wider = (score > highest) & (branch.draws > 0)
        best, highest = draw if is_wider else best, score if is_wider else highest
    return _nth(edge, s.draws, best), word


@inline
def _try(s: Forward, edge: np.uint64, leaf: Any) -> np.uint64:
    """Merge an action's equal draws, and give the least certain: the most drawn. Their order is random, for ties."""
    best, most = 0, 0
    for draw in range(s.draws):
        branch, alike, is_first = s.branches[_nth(edge, s.draws, draw)], 0, True
        for i in range(s.draws):
            other = s.branches[_nth(edge, s.draws, i)]
            same = other.state == branch.state
            if rewards_are_learnt(s.belief):
                same &= other.reward == branch.reward
            alike, is_first = alike + same, is_first & ~(same & (i < draw))
        branch.draws, branch.child = alike * is_first, 0
        store_pair(branch, leaf)
        best, most = draw if alike > most else best, max(alike, most)
    return _nth(edge, s.draws, best)


@inline
def _descend(s: Forward, lanes: int, levels: int, expanded: int, rng: Array) -> int:
    """Follow the highest upper bounds and the widest gaps, expanding as needed. Gives the new count of nodes.

    A level takes several short loops, because the CPU overlaps the lanes of a short loop far better.
    """
    nodes, key = max(expanded, lanes), bits(rng)
    for level in range(levels):
        steps, leaf, word = s.path[level], load_pair(s.leaves[level]), number(key, level) | np.uint64(1)
        for lane in range(lanes):
            if steps[lane].node >= expanded:
                word = _expand(s, steps[lane].node, steps[lane].place, leaf, word, rng)
        expanded = nodes
        if level == levels - 1 and s.is_plain:  # a step from here leads to a leaf, and changes no bound
            break
        for lane in range(lanes):
            steps[lane].action, word = _most_promising(s, steps[lane].node, word)
        for lane in range(lanes):
            step, following = steps[lane], s.path[level + 1, lane]
            edge = _nth(step.node, len(s.q), step.action)
            is_tried = s.branches[_nth(edge, s.draws, 0)].draws
            chosen, word = _least_certain(s, edge, word) if is_tried else (_try(s, edge, leaf), word)
            branch = s.branches[chosen]
            y, is_new = branch.state, branch.child == 0
            following.node = branch.child = either(is_new, nodes, branch.child)
            step.edge, step.branch, step.state = edge, chosen, y
            following.place, nodes = lane * s.belief.rewards.shape[2] + y, nodes + is_new
        for lane in range(lanes):
            step = steps[lane]
            suppose(s.belief, step.place, step.action, step.state, s.branches[step.branch].reward, s.saved[level])
    return expanded  # the deepest nodes never are, so their numbers are free again


@inline
def _bounds(s: Forward, node: np.uint64) -> Any:
    bounds = load_pair(s.edges[_nth(node, len(s.q), 0)])
    for u in range(1, len(s.q)):
        bounds = higher(load_pair(s.edges[_nth(node, len(s.q), u)]), bounds)
    return bounds


@inline
def _back_up(s: Forward, lanes: int, levels: int) -> None:
    """The trunks carry the bounds from level to level."""
    for lane in range(lanes):
        step = s.path[levels - 1, lane]
        store_pair(s.trunks[lane], _bounds(s, step.node))
        if not s.is_plain:
            retract(s.belief, step.place, step.action, step.state, s.saved[levels - 1])
    for height in range(1, levels):
        level = np.uint64(levels - 1 - height)
        for lane in range(lanes):
            step, bounds = s.path[level, lane], load_pair(s.trunks[lane])
            node, edge, branch = step.node, s.edges[step.edge], s.branches[step.branch]
            retract(s.belief, step.place, step.action, step.state, s.saved[level])
            change = add_scaled(bounds, -1.0, load_pair(branch))
            store_pair(edge, add_scaled(load_pair(edge), s.weights[branch.draws], change))
            store_pair(branch, bounds)
            store_pair(s.trunks[lane], _bounds(s, node))


@kernel
def _grow(s: Forward, x: int, trees: range, levels: int, rng: Array) -> None:
    """Draw these successors of x, numbered action × draws + draw, and add what their trees promise to `q`."""
    known_states, known_actions, known_draws = s.sizes
    pin(s.belief.rewards.shape[2], known_states)
    pin(s.belief.rewards.shape[1], known_actions)
    pin(s.belief.total.shape[1], known_actions)
    pin(len(s.q), known_actions)
    pin(s.draws, known_draws)
    assume(s.path.shape[1] == _LANES)
    states, lanes, nodes = s.belief.rewards.shape[2], len(trees), 0
    for lane, tree in enumerate(trees):
        trunk, root, place, u = s.trunks[lane], s.path[0, lane], lane * states + x, tree // s.draws
        trunk.state = predict_with(s.belief, place, u, bits(rng), rng)
        trunk.reward, trunk.upper = predict_reward(s.belief, place, u, trunk.state, rng), 0
        suppose(s.belief, place, u, trunk.state, trunk.reward, s.saved[-1])
        root.node, root.place = lane, lane * states + trunk.state
    for _ in range(s.descents if levels else 0):
        nodes = _descend(s, lanes, levels, nodes, rng)
        _back_up(s, lanes, levels)
    for lane, tree in enumerate(trees):
        trunk, u = s.trunks[lane], tree // s.draws
        retract(s.belief, lane * states + x, u, trunk.state, s.saved[-1])
        s.q[u] += trunk.reward + s.discount * trunk.upper


class BFS3(CompiledAgent):
    """Forward search in the belief MDP, guided by upper and lower bounds (Asmuth and Littman 2011)."""

    results_revision: ClassVar = 2

    trajectories: Simulations = Field(examples=[4], description="K: descents for each root action")
    branching: Depth = Field(examples=[2], description="C: successors drawn for each action of a node")
    depth: Depth = Field(examples=[3], description="D: the length of a descent")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Forward:
        discount = 1 if protocol.stages else protocol.stationary_discount
        extent, fading = prior.reward_prior.extent, 1 if protocol.stages else 1 - discount
        sizes = max(prior.reward_scale.telling, float(extent.max())), prior.largest_reward
        upper_jitter, gap_jitter = (ROUNDING * 2.0**-63 * (size or 1.0) / fading for size in sizes)
        trees, is_plain = self._trees_abreast(prior), prior.assumptions.is_plain
        edges = trees * self._descents() * self.depth * prior.actions
        return Forward(
            belief=cumulative(prior.assumptions, trees) if is_plain else prior.assumptions.belief(),
            edges=blocks(2 * edges).view(_BOUNDS),
            branches=blocks(4 * edges * self.branching).view(_BRANCH),
            leaves=np.zeros(self.depth, _BOUNDS),
            trunks=np.zeros(trees, _BRANCH),
            path=np.zeros((self.depth + 1, _LANES), _STEP),
            saved=np.zeros((self.depth + 1, 4)),
            weights=np.arange(self.branching + 1) * (discount / self.branching),
            q=np.zeros(prior.actions),
            draws=self.branching,
            descents=self._descents(),
            discount=float(discount),
            ceiling=float(extent.max()) / fading,
            floor=min(0.0, float(extent.min())) / fading,
            staged=bool(protocol.stages),
            is_plain=is_plain,
            jitter=(upper_jitter, gap_jitter),
            sizes=tuple(known(n) if is_plain else () for n in (prior.states, prior.actions, self.branching)),
        )

    @staticmethod
    def reset(s: Forward, rng: Array) -> None:
        forget(s.belief)

    @staticmethod
    def act(s: Forward, x: int, rng: Array, steps_left: int) -> int:
        levels = min(len(s.leaves), steps_left - 1) if s.staged else len(s.leaves)
        for level in range(levels):
            steps = steps_left - 2 - level if s.staged else 1
            s.leaves[level].upper, s.leaves[level].lower = steps * s.ceiling, steps * s.floor
        s.q[:] = 0
        trees = len(s.q) * s.draws
        for first in range(0, trees, len(s.trunks)):
            _grow(s, x, range(first, min(first + len(s.trunks), trees)), levels, rng)
        return best_action(s.belief.mask, x, s.q, rng)

    @staticmethod
    def observe(s: Forward, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        for lane in range(len(s.trunks)):
            count(s.belief, lane * s.belief.rewards.shape[2] + x, u, y, reward)

    def _descents(self) -> int:
        return max(1, self.trajectories // self.branching)

    def _tree_bytes(self, prior: Distribution) -> int:
        edges = self._descents() * self.depth * prior.actions
        return edges * (_BOUNDS.itemsize + _BRANCH.itemsize * self.branching) + 40 * prior.actions * prior.states**2

    def _trees_abreast(self, prior: Distribution) -> int:
        most = min(_LANES, prior.actions * self.branching, _BYTES_FOR_LANES // self._tree_bytes(prior))
        return max(1, most) if prior.assumptions.is_plain else 1

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        nodes, draws = self._descents() * self.depth, prior.actions * self.branching
        draw = 2e-9 + 0.05e-9 * prior.states if prior.assumptions.is_plain else 3e-9 + 0.4e-9 * prior.states
        return Demands(draws * nodes * (20e-9 + draws * draw), self._trees_abreast(prior) * self._tree_bytes(prior))
