"""Checks on a step that users' code reports to a compiled learner or belief, which would not check it."""

from math import isfinite

from brlbench.beliefs.rewards import Bernoulli
from brlbench.errors import Error
from brlbench.problems.problem import Problem


def check_state(prior: Problem, state: int) -> None:
    if state not in range(prior.states):
        raise Error(f"{state!r} is not a state from 0 to {prior.states - 1}")


def checked_step(
    prior: Problem, state: int, action: int, next_state: int, reward: float | None, method: str
) -> tuple[int, int, int, float]:
    """With the prior's own reward if none is given. `method` is the one that the user called."""
    check_state(prior, state)
    check_state(prior, next_state)
    if objection := prior.objection_to(int(state), action):
        raise Error(objection)
    step = int(state), int(action), int(next_state)
    if reward is None and prior.reward_prior.is_learnt:
        raise Error(f"the prior's rewards are unknown, so `{method}` needs the reward too")
    paid = prior.reward_prior.means[step] if reward is None else reward
    if not isfinite(paid) or (isinstance(prior.reward_prior, Bernoulli) and not 0 <= paid <= 1):
        raise Error(f"the prior cannot account for a reward of {paid}")
    return *step, prior.as_paid(*step[:2], float(paid))
