"""Find out before the run whether a learner in plain Python can play a problem."""

import numpy as np

from brlbench import global_streams
from brlbench.contract.agent import Agent
from brlbench.contract.arguments import call, check_sees_rewards, names
from brlbench.contract.hooks import is_batched, is_compiled
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol


def check_learner(agent: Agent, prior: Distribution, protocol: Protocol) -> None:
    """Only a learner shows what its `observe` takes, so this starts one."""
    if is_compiled(agent) or not prior.reward_prior.is_learnt:
        return
    copy, rng = agent.model_copy(), np.random.default_rng(0)
    start, rngs = (copy.start_batch, [rng]) if is_batched(agent) else (copy.start, rng)  # type: ignore[attr-defined]
    try:
        with global_streams.borrowed(0):
            observe = call(start, prior, protocol, rngs).observe
    except Exception:  # it may need its training; a fault is for the run to report, with its place
        return
    if not (is_batched(agent) and names(observe, "rewards")):
        check_sees_rewards(agent, observe, prior)
