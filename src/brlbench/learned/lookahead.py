"""One step of exact look-ahead: Q̂(b, u) = E[r + γV̂(b′)], over the successor, the reward and any reset.

An unknown reward enters V̂(b′) linearly, through its values at two rewards. That is all there is to a coin, and it
keeps the expectation over a normal reward exact. So r + γ·`sequel` − Q̂ has mean zero under the belief.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs.belief import retract, rewards_are_learnt, suppose, telling_rewards
from brlbench.beliefs.masks import allows
from brlbench.beliefs.mean_model import CountBonus, MeanModel, solve_as_tallied
from brlbench.kernels.jit import inline, kernel
from brlbench.learned.value import as_planned, input_count, value_network, worth
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol
from brlbench.solvers.tableau import tableau


class Lookahead(NamedTuple):
    model: MeanModel
    judge: Any  # whose class chooses `worth`
    start: Array  # [state]
    protocol: Protocol
    q: Array  # [action]
    reward: Array  # [action]: expected
    chance: Array  # [next state]: scratch
    later: Array  # [action, next state]: V̂(b′) at the expected reward
    slope: Array  # the same: its change with the reward
    undo: Array


def lookahead(prior: Distribution, protocol: Protocol, judge: Any) -> Lookahead:
    states, actions = prior.states, prior.actions
    solver = tableau(states, actions, protocol.stationary_discount, prior.assumptions.scale, sized=False)
    return Lookahead(
        model=MeanModel(prior.assumptions.belief(), solver, CountBonus(0.0)),
        judge=judge,
        start=np.array(prior.start_probabilities),
        protocol=as_planned(protocol),
        q=np.zeros(actions),
        reward=np.zeros(actions),
        chance=np.zeros(states),
        later=np.zeros((actions, states)),
        slope=np.zeros((actions, states)),
        undo=np.zeros(4),
    )


def learned_lookahead(prior: Distribution, protocol: Protocol, trained: dict[str, Array]) -> Lookahead:
    return lookahead(prior, protocol, value_network(prior, protocol, trained["weights"]))


def is_learnable(prior: Distribution) -> bool:
    return prior.states * prior.actions <= limits.LEARNED_PAIRS and not prior.is_mixture


def lookahead_seconds(prior: Distribution) -> float:
    """The rough cost of a step."""
    states, actions = prior.states, prior.actions
    outcomes = np.count_nonzero(prior.counts) / states * (1 + prior.reward_prior.is_learnt)
    return outcomes * (0.2e-6 + 2e-9 * input_count(states, actions) + 1e-9 * states * actions * (3 * states + actions))


@kernel
def value_now(look: Lookahead, x: int, t: int) -> float:
    """V̂ of the present belief."""
    return worth(look.judge, look.model, x, t)


@kernel
def _value_start(look: Lookahead, t: int) -> float:
    total = 0.0
    for x in range(len(look.start)):
        if look.start[x]:
            total += look.start[x] * value_now(look, x, t)
    return total


@inline
def start_luck(look: Lookahead, x: int, t: int) -> float:
    """What it is worth to have begun a round at x, if one begins. It has mean zero too."""
    return (
        value_now(look, x, t) - _value_start(look, t)
        if t % look.protocol.reset_every == 0 and look.start[x] < 1
        else 0.0
    )


@kernel
def _value_after(look: Lookahead, x: int, u: int, y: int, reward: float, t: int) -> float:
    """Leaves the row's tables, and the solver, as after the step."""
    suppose(look.model.belief, x, u, y, reward, look.undo)
    solve_as_tallied(look.model, x, u)
    later = value_now(look, y, t + 1) if (t + 1) % look.protocol.reset_every else _value_start(look, t + 1)
    retract(look.model.belief, x, u, y, look.undo)
    return later


@kernel
def look_ahead(look: Lookahead, x: int, t: int) -> None:
    """Write Q̂(b, ·) for step t."""
    b = look.model.belief
    for u in range(len(look.q)):
        if not allows(b.mask, x, u):
            look.q[u] = -inf
            continue
        low, high = telling_rewards(b, x, u)
        look.q[u] = look.reward[u] = b.earned[x, u] / b.total[x, u]
        for y in range(len(look.chance)):
            look.chance[y] = b.counts[x, u, y] / b.total[x, u]
        for y in range(len(look.chance)):
            later, slope = _value_after(look, x, u, y, low, t) if look.chance[y] else 0.0, 0.0
            if rewards_are_learnt(b) and look.chance[y] and high > low:
                slope = (_value_after(look, x, u, y, high, t) - later) / (high - low)
            look.later[u, y], look.slope[u, y] = later + slope * (look.reward[u] - low), slope
            look.q[u] += look.chance[y] * look.protocol.discount * look.later[u, y]
        solve_as_tallied(look.model, x, u)


@inline
def sequel(look: Lookahead, u: int, y: int, reward: float) -> float:
    """V̂(b′), as the last `look_ahead` counted it."""
    return look.later[u, y] + look.slope[u, y] * (reward - look.reward[u])
