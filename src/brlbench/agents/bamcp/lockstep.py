"""BAMCP under independent Dirichlets and known rewards, where Pólya urns let eight episodes plan abreast."""

from typing import NamedTuple

import numpy as np

from brlbench.agents.bamcp.rollouts import Rollouts, q_learn, rekey, reset_rollouts, roll_out
from brlbench.agents.bamcp.tree import Tree, back_up, best_action, descend, plant
from brlbench.agents.bamcp.urns import Urns, keep, refill, token_for
from brlbench.arrays import Array
from brlbench.contract.lanes import Kernels
from brlbench.kernels.jit import inline, kernel
from brlbench.kernels.loops import copy_into


class Planner(NamedTuple):
    urns: Urns
    rollouts: Rollouts
    tree: Tree
    simulations: int
    steps: Array  # [1]: real steps so far


@inline
def _reset(p: Planner, rngs: Array) -> None:
    refill(p.urns)
    reset_rollouts(p.rollouts, rngs)
    plant(p.tree, len(p.tree.visits))
    p.steps[0] = 0


@kernel
def _act(p: Planner, states: Array, actions: Array, rngs: Array, steps_left: int) -> None:
    nodes = lanes = len(states)
    rekey(p.rollouts, rngs)
    for simulation in range(p.simulations):
        copy_into(p.urns.size, p.urns.kept)  # forget the last simulation
        if p.urns.has_rest[0]:  # a constant lets the compiler drop the other way of drawing
            length, nodes = descend(p.tree, p.urns, p.rollouts, states, nodes, rngs, True)
        else:
            length, nodes = descend(p.tree, p.urns, p.rollouts, states, nodes, rngs, False)
        roll_out(p.rollouts, p.urns, lanes, simulation)
        back_up(p.tree, p.rollouts, length)
    for lane in range(lanes):
        actions[lane] = best_action(p.tree, lane, rngs[lane])
    plant(p.tree, nodes)


@inline
def _observe(p: Planner, states: Array, actions: Array, next_states: Array, rewards: Array, rngs: Array) -> None:
    for lane in range(len(states)):
        place, y = lane * p.tree.states + states[lane], np.int64(next_states[lane])
        urn = place * p.rollouts.q.shape[1] + actions[lane]
        keep(p.urns, urn, y)
        q_learn(p.rollouts, place, actions[lane], token_for(p.urns, urn, y), rngs[lane])
    p.steps[0] += 1


KERNELS = Kernels(_reset, _act, _observe, "BAMCP")
