"""The Bayes-optimal agent, and the choice of the exact programme that it reads."""

from contextlib import suppress
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np

from brlbench import limits
from brlbench.agents.compiled import CompiledAgent
from brlbench.arrays import Array
from brlbench.beliefs import cursor
from brlbench.beliefs.masks import best_action, mask_of
from brlbench.beliefs.rewards import Bernoulli
from brlbench.contract.hooks import Demands
from brlbench.counted import lattice
from brlbench.counted.search import BYTES_A_BELIEF, belief_count, search_for, value_at_the_start
from brlbench.errors import Error
from brlbench.hidden import exact
from brlbench.hidden.graph import graph_of
from brlbench.kernels.clock import charged_table
from brlbench.kernels.streams import ROUNDING
from brlbench.problems.distribution import Distribution
from brlbench.problems.mixture import Mixture
from brlbench.protocol import ENDLESS, Protocol

_MIXTURE_COST = 20, 1.3e9  # at the limits


@charged_table(kept=1)
def _counted(prior: Distribution, protocol: Protocol) -> tuple[Any, float]:
    """A cursor, and the optimal score."""
    search = search_for(prior, protocol)
    if plan := lattice.plan_for(prior, protocol):
        return lattice.solved(plan, search)
    return search, value_at_the_start(search)


def optimal_score(prior: Distribution, protocol: Protocol) -> float:
    """The Bayes-optimal score, where the test is the prior."""
    Optimal().check(prior, protocol)
    return exact.solved(prior, protocol).score if isinstance(prior, Mixture) else _counted(prior, protocol)[1]


def optimal_q(
    prior: Distribution, protocol: Protocol, states: Array, actions: Array, successors: Array, rewards: Array
) -> Array:
    """Q*[episode, step, action] of the belief before each step of some possible histories. Ties are exact."""
    q = cursor.q_along(Optimal().allocate(prior, protocol)[0], states, actions, successors, rewards)
    best = q.max(axis=2, keepdims=True)
    return np.where(q >= best - ROUNDING * np.abs(best), best, q)


def is_solvable(prior: Distribution, protocol: Protocol) -> bool:
    with suppress(Error):
        Optimal().check(prior, protocol)
        return True
    return False


def cost_of_solving(prior: Distribution, protocol: Protocol) -> tuple[float, float]:
    """Roughly: the seconds, and the bytes."""
    if prior.is_mixture:
        return _MIXTURE_COST
    count = belief_count(prior, protocol)
    if plan := lattice.plan_for(prior, protocol):
        return plan.seconds, plan.bytes + BYTES_A_BELIEF * count * (count <= limits.BELIEFS)
    return 200e-9 * prior.actions * prior.states * count, BYTES_A_BELIEF * count


class Optimal(CompiledAgent):
    """Exactly Bayes-optimal for the study's horizon, where the beliefs can be counted."""

    results_revision: ClassVar = 2
    same_steps_as: ClassVar = (1,)

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        if isinstance(prior, Mixture):
            graph_of(prior, protocol)
            return
        rewards = prior.reward_prior
        if protocol.horizon == ENDLESS:
            raise Error("optimal needs a `horizon`")
        if rewards.is_learnt and not isinstance(rewards, Bernoulli):
            raise Error("optimal cannot count the beliefs that normal rewards lead to")
        if belief_count(prior, protocol) > limits.BELIEFS and not lattice.plan_for(prior, protocol):
            raise Error(
                f"over {protocol.horizon:,} steps, optimal could need more than the limit of {limits.BELIEFS:,} beliefs"
            )

    def allocate(self, prior: Distribution, protocol: Protocol) -> tuple:
        """A cursor and a mask."""
        if isinstance(prior, Mixture):
            return exact.cursor_for(prior, protocol), mask_of(prior.allowed)
        return deepcopy(_counted(prior, protocol)[0]), mask_of(prior.allowed)

    @staticmethod
    def reset(m: tuple, rng: Array) -> None:
        cursor.restart(m[0])

    @staticmethod
    def act(m: tuple, x: int, rng: Array) -> int:
        cursor.write_q(m[0], x)
        return best_action(m[1], x, m[0].q, rng)

    @staticmethod
    def observe(m: tuple, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        cursor.advance(m[0], x, u, y, reward)

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        if isinstance(prior, Mixture):
            return Demands(3e-7 + 2e-8 * len(prior.weights), _MIXTURE_COST[1])
        plan = lattice.plan_for(prior, protocol)
        seconds = 100e-9 * prior.actions * prior.states + (plan.seconds_per_step if plan else 0)
        return Demands(seconds, cost_of_solving(prior, protocol)[1])
