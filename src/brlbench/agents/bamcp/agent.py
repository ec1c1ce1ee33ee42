"""BAMCP: a fresh tree for each decision, grown by simulations of the posterior."""

import numpy as np
from pydantic import Field

from brlbench.agents.bamcp import general, lockstep
from brlbench.agents.bamcp.rollouts import options, rollouts
from brlbench.agents.bamcp.tree import tree, tree_bytes
from brlbench.agents.bamcp.urns import urn_bytes, urns
from brlbench.agents.compiled import CompiledAgent
from brlbench.agents.q_learning import q_table
from brlbench.contract.hooks import Demands
from brlbench.contract.lanes import Kernels
from brlbench.fields import Depth, NonNegative, Probability, Simulations
from brlbench.kernels.simd import WIDTH
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

_BYTES_FOR_LANES = 100_000_000


class BAMCP(CompiledAgent):
    """Bayes-adaptive Monte Carlo planning (Guez et al. 2012)."""

    simulations: Simulations = Field(examples=[10], description="K, for each decision")
    depth: Depth = Field(90, description="steps of a simulation, tree and rollout together")
    exploration: NonNegative = Field(3, description="c in the tree's score, Q + c·√(ln(N + 1)/n)")
    rollout_epsilon: Probability = Field(0.5, description="the chance of a random action in a rollout")
    learning_rate: Probability = Field(0.2, description="of the rollouts' Q-table, which learns from real steps")

    reset = staticmethod(general.reset)
    act = staticmethod(general.act)
    observe = staticmethod(general.observe)

    def _in_lockstep(self, prior: Distribution, protocol: Protocol) -> bool:
        is_dense = prior.compact().successors is None  # else the urns would be too many for the CPU's caches
        return prior.assumptions.is_plain and is_dense and bool(prior.allowed.all()) and not protocol.stages

    def lane_kernels(self, prior: Distribution, protocol: Protocol) -> Kernels | None:
        lanes = int(np.clip(_BYTES_FOR_LANES // self.demands(prior, protocol).bytes, 1, WIDTH))
        return lockstep.KERNELS._replace(lanes=lanes) if self._in_lockstep(prior, protocol) else None

    def allocate(self, prior: Distribution, protocol: Protocol, lanes: int = 1) -> lockstep.Planner | general.Simulator:
        discount = 1 if protocol.stages else protocol.stationary_discount
        abreast, steps = self._in_lockstep(prior, protocol), np.zeros(1, np.int64)
        trees = tree(prior, self.simulations, self.depth, lanes, self.exploration, discount, hashed=not abreast)
        if abreast:
            policies = rollouts(
                prior.states, prior.actions, self.depth, lanes, self.rollout_epsilon, self.learning_rate, discount
            )
            return lockstep.Planner(urns(prior, self.depth, lanes), policies, trees, self.simulations, steps)
        return general.Simulator(
            belief=prior.compact().belief(),
            tree=trees,
            labels=np.zeros(len(trees.visits), np.int64),
            rollout=q_table(prior, protocol, self.rollout_epsilon, self.learning_rate, 0),
            choices=np.zeros((prior.states, 2, 1 + prior.actions), np.uint32),
            path=np.zeros(self.depth, general.STEP),
            undo=np.zeros((self.depth, 4)),
            simulations=self.simulations,
            discount=float(discount),
            staged=bool(protocol.stages),
            steps=steps,
        )

    def models_sampled(self, memory: lockstep.Planner | general.Simulator) -> float:
        return float(memory.steps[0] * self.simulations)

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        if not self._in_lockstep(prior, protocol):
            depth, slots = min(self.depth, protocol.stages / 2 or self.depth), prior.compact().row_length
            memory = tree_bytes(prior, self.simulations, hashed=True) + 24 * prior.states * prior.actions * slots
            return Demands(self.simulations * (60e-9 + depth * 35e-9), memory)
        memory = tree_bytes(prior, self.simulations, hashed=False) + urn_bytes(prior, self.depth)
        memory += 4 * prior.states * options(prior.actions)
        step = 2e-9 if (prior.counts % 1 == 0).all() else 8e-9
        return Demands(150e-9 + self.simulations * (60e-9 + self.depth * step), memory)
