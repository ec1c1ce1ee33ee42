"""BAMCP under any belief, one episode at a time.

To draw each step from the predictive and count it has exactly the law of following one drawn model. An unknown
reward is drawn and counted too, and the tree branches on whether it was above its mean: for a Bernoulli reward,
on the reward itself. Rows are read by slot, so a step costs what its row lists.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from brlbench.agents.bamcp.tree import Tree, best_action, credit, plant, select
from brlbench.agents.q_learning import QTable, clear, update
from brlbench.arrays import Array
from brlbench.beliefs.belief import (
    Belief,
    count,
    forget,
    mean_reward,
    predict,
    predict_reward,
    retract,
    rewards_are_learnt,
    suppose,
)
from brlbench.beliefs.masks import allows
from brlbench.kernels.jit import by_kind, inline, kernel
from brlbench.kernels.loops import max_of
from brlbench.kernels.simd import prefetch
from brlbench.kernels.streams import ROUNDING, STRIDE, bits, fraction, integer, number, uniform
from brlbench.solvers.slots import BySuccessor, Slots, reward_for, state_in

STEP = np.dtype(
    [
        ("node", np.int64),
        *((name, np.uint64) for name in ("state", "action", "slot", "next_state")),
        ("mean_reward", float),
    ]
)
_IN_ROLLOUT = -1


class Simulator(NamedTuple):
    belief: Belief
    tree: Tree
    labels: Array  # [node]: its edge × states + next state
    rollout: QTable
    choices: Array  # [state, whether it explores]: how many actions the rollout chooses among, then which
    path: Array  # [step] of a simulation
    undo: Array  # [step, 4]
    simulations: int
    discount: float
    staged: bool  # whether a simulation ends with the round
    steps: Array  # [1]: real steps so far


@inline
def _list_choices(m: Simulator, x: int) -> None:
    q, greedy, exploring = m.rollout.q[x], m.choices[x, 0], m.choices[x, 1]
    highest = max_of(q)
    floor = highest * (1 - ROUNDING if highest > 0 else 1 + ROUNDING)
    greedy[0], exploring[0] = 0, 0
    for u in range(len(q)):
        greedy[1 + greedy[0]] = exploring[1 + exploring[0]] = u
        greedy[0] += q[u] >= floor
        exploring[0] += allows(m.belief.mask, x, u)


@inline
def _select(m: Simulator, node: np.uint64, x: np.uint64, rng: Array) -> np.uint64:
    actions = len(m.tree.root_values)
    for u in range(actions):
        if not allows(m.belief.mask, x, u):
            m.tree.score[np.int64(node) * actions + u, 0] = -inf
    return select(m.tree, node, bits(rng))


@inline
def _roll(m: Simulator, x: np.uint64, rng: Array) -> np.uint64:
    """ε-greedy, without a branch that depends on chance."""
    explores = uniform(rng) < m.rollout.epsilon
    choices = m.choices[x, np.uint64(explores)]
    pick = int(fraction(number(rng[0], 0)) * choices[0])
    rng[0] += STRIDE * np.uint64(explores | (choices[0] > 1))
    return np.uint64(choices[np.uint64(1 + pick)])


@by_kind()
def _outcome(slots: Slots, m: Simulator, level: int, rng: Array) -> tuple[np.uint64, float]:
    """The state that a step's slot leads to, and the mean reward of that."""
    step = m.path[level]
    return step.slot, mean_reward(m.belief, step.state, step.action, step.slot)


@_outcome.register(BySuccessor)
def _listed_outcome(slots: BySuccessor, m: Simulator, level: int, rng: Array) -> tuple[np.uint64, float]:
    """The last slot is an urn: it leads anywhere by its prior count, or where it has led in this simulation."""
    b, x, u, slot = m.belief, m.path[level].state, m.path[level].action, m.path[level].slot
    prefetch(slots.successors[x, u])  # while the slot is still being found
    if np.int64(slot) < b.counts.shape[2] - 1:
        return np.uint64(state_in(slots, x, u, slot)), mean_reward(b, x, u, slot)
    y, repeat = integer(rng, len(b.counts)), uniform(rng) * b.counts[x, u, slot] - b.rows.prior[x, u, slot]
    for earlier in range(level if repeat >= 0 else 0):
        step = m.path[earlier]
        if step.state == x and step.action == u and step.slot == slot and repeat >= 0:
            y, repeat = np.int64(step.next_state), repeat - 1
    mean = mean_reward(b, x, u, slot) if rewards_are_learnt(b) else reward_for(slots, x, u, y, b.rewards[x, u])
    return np.uint64(y), mean


@kernel
def _simulate(m: Simulator, root: int, depth: int, nodes: int, rng: Array) -> int:
    """Gives the new count of nodes."""
    t, node, x = m.tree, 0, np.uint64(root)
    for level in range(depth):
        u = _roll(m, x, rng) if node == _IN_ROLLOUT else _select(m, np.uint64(node), x, rng)
        step, slot = m.path[level], np.uint64(predict(m.belief, x, u, rng))
        step.node, step.state, step.action, step.slot = node, x, u, slot
        y, mean = _outcome(m.belief.slots, m, level, rng)
        reward = predict_reward(m.belief, x, u, slot, rng) if rewards_are_learnt(m.belief) else mean
        suppose(m.belief, x, u, slot, reward, m.undo[level])
        step.next_state, step.mean_reward = y, mean
        if node != _IN_ROLLOUT:
            edge, outcome = node * len(t.root_values) + np.int64(u), np.int64(y) + len(m.rollout.q) * (reward > mean)
            node, nodes = _child(m, edge, outcome, nodes) if level + 1 < depth else (_IN_ROLLOUT, nodes)
        x = y
    return nodes


@inline
def _child(m: Simulator, edge: int, outcome: int, nodes: int) -> tuple[int, int]:
    """Only an action that was tried before gets children."""
    t, label = m.tree, edge * m.tree.states + outcome
    if not t.tries[edge]:
        return _IN_ROLLOUT, nodes
    entry = np.int64(np.uint64(label) * STRIDE >> np.uint64(32)) & len(t.children) - 1
    while t.children[entry]:
        if m.labels[t.children[entry]] == label:
            return t.children[entry] + 0, nodes
        entry = entry + 1 & len(t.children) - 1
    t.children[entry], t.origin[nodes], m.labels[nodes] = nodes, entry, label
    return nodes, nodes + 1


@kernel
def _back_up(m: Simulator, depth: int) -> None:
    """A step is credited with its expected reward, which has the mean of the drawn one and less noise."""
    gain = 0.0
    for level in range(depth - 1, -1, -1):
        step = m.path[np.uint64(level)]
        retract(m.belief, step.state, step.action, step.slot, m.undo[np.uint64(level)])
        gain = step.mean_reward + m.discount * gain
        if step.node != _IN_ROLLOUT:
            credit(m.tree, step.node, step.node * len(m.tree.root_values) + np.int64(step.action), gain)


def reset(m: Simulator, rng: Array) -> None:
    forget(m.belief)
    plant(m.tree, len(m.tree.visits))
    clear(m.rollout)
    for x in range(len(m.choices)):
        _list_choices(m, x)
    m.steps[0] = 0


def act(m: Simulator, x: int, rng: Array, steps_left: int) -> int:
    depth, nodes = min(len(m.path), steps_left) if m.staged else len(m.path), 1
    for _ in range(m.simulations):
        nodes = _simulate(m, x, depth, nodes, rng)
        _back_up(m, depth)
    action = best_action(m.tree, 0, rng)
    plant(m.tree, nodes)
    return action


def observe(m: Simulator, x: int, u: int, y: int, rng: Array, reward: float) -> None:
    count(m.belief, x, u, y, reward)
    update(m.rollout, x, u, y, reward)
    _list_choices(m, x)
    m.steps[0] += 1
