"""The environment: a batch of episodes with their MDPs, their random streams, and every step so far."""

from math import cos, log, pi, sqrt
from typing import Any, NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.belief import COIN, LISTED
from brlbench.beliefs.hypotheses import pick, variant_of
from brlbench.beliefs.masks import Mask, allows, mask_of
from brlbench.errors import Error
from brlbench.kernels import streams
from brlbench.kernels.jit import by_kind, entry, inline
from brlbench.kernels.sizes import assume
from brlbench.kernels.streams import fraction, number, weighted
from brlbench.problems.mixture import Drawn
from brlbench.problems.problem import MDPs
from brlbench.protocol import Protocol
from brlbench.solvers.known import of_mdp
from brlbench.solvers.slots import Slots, state_in

_REWARD_STREAM = -2  # within an episode's stream, whose other numbers are positive


class IllegalAction(Exception):
    """The action is in `env.chosen`."""


class Dynamics(NamedTuple):
    """MDPs ready to be stepped. The first axis of each is the episode, or has length 1."""

    below: Array  # [episode, state, action, slot]: cumulative probabilities
    rewards: Array  # the same: their means
    noise: Array  # [episode, state, action]
    listed: Array  # [episode, state, action, i, 3]
    mask: Mask
    slots: Slots


class HiddenDynamics(NamedTuple):
    """The same for a mixture."""

    drawn: Drawn
    mask: Mask


class Environment(NamedTuple):
    dynamics: Any  # of either kind
    keys: Array  # [episode]: the key of the environment's stream
    rngs: Array  # [episode, 1]: the agent's streams
    states: Array  # [episode, step]
    actions: Array  # [episode, step]
    successors: Array  # [episode, step]: the next step's state, unless a round ends here
    rewards: Array  # [episode, step]
    visits: Array  # [lane, state, action]
    chosen: Array  # [lane]: the actions of this step, not yet checked
    whereabouts: Array  # the episode and step under way, for error messages
    first_episode: int
    round: int  # the steps from one reset to the next


def dynamics_of(mdps: MDPs | Drawn) -> Dynamics | HiddenDynamics:
    if isinstance(mdps, Drawn):
        return HiddenDynamics(mdps, mask_of(mdps.allowed[0]))
    below = np.cumsum(mdps.transitions, axis=3)
    below /= below[..., -1:]
    return Dynamics(below, mdps.rewards, mdps.noise, mdps.listed, mask_of(mdps.allowed[0]), mdps.slots)


def new_environment(
    mdps: MDPs,
    episodes: range,
    protocol: Protocol,
    seed: int,
    phase: tuple[object, ...] = ("online",),
    lanes: int = 1,
    dynamics: Dynamics | HiddenDynamics | None = None,
) -> Environment:
    """A `dynamics` that is at hand spares making one from the MDPs."""

    def keys(purpose: str) -> Array:
        return streams.keys(streams.root(seed, purpose, *phase), episodes)

    states, actions, successors = np.zeros((3, len(episodes), protocol.horizon), np.uint16)
    draw_starts(mdps.start, keys("start"), protocol.round, states)
    return Environment(
        dynamics=dynamics or dynamics_of(mdps),
        keys=keys("environment"),
        rngs=keys("agent")[:, None],
        states=states,
        actions=actions,
        successors=successors,
        rewards=np.zeros(states.shape),
        visits=np.zeros((lanes, *mdps.allowed.shape[1:]), np.int64),
        chosen=np.zeros(lanes, np.int64),
        whereabouts=np.zeros(2, np.int64),
        first_episode=episodes.start,
        round=protocol.round,
    )


@entry
def draw_starts(probabilities: Array, keys: Array, round: int, states: Array) -> None:
    for i in range(len(keys)):
        for t in range(0, states.shape[1], round):
            states[i, t] = weighted(keys[i : i + 1], of_mdp(probabilities, i), 1.0)


@inline
def outcome(dynamics: Any, mdp: int, key: np.uint64, visits: Array, x: int, u: int) -> tuple[int, float]:
    """Chance goes by the pair and its visit number, so two agents share it for as long as they choose alike."""
    visits[x, u] += 1
    occasion = visits[x, u] * visits.size + x * visits.shape[1] + u
    return _step(dynamics, mdp, key, occasion, x, u)


@by_kind()
def _step(dynamics: Dynamics, mdp: int, key: np.uint64, occasion: int, x: int, u: int) -> tuple[int, float]:
    chance, row, slot = fraction(number(key, occasion)), of_mdp(dynamics.below, mdp)[x, u], 0
    for i in range(len(row) - 1):  # the last is 1
        slot += row[i] <= chance
    mean, noise = of_mdp(dynamics.rewards, mdp)[x, u, np.uint64(slot)], of_mdp(dynamics.noise, mdp)[x, u]
    y = state_in(dynamics.slots, x, u, slot)
    if not noise:
        return y, mean
    word = number(number(key, _REWARD_STREAM), occasion)
    if noise == LISTED:
        return y, _one_of(of_mdp(dynamics.listed, mdp)[x, u], y, mean, fraction(word))
    if noise == COIN:
        return y, 1.0 if fraction(word) < mean else 0.0
    return y, _with_noise(mean, noise, word)


@_step.register(HiddenDynamics)
def _hidden_step(
    dynamics: HiddenDynamics, mdp: int, key: np.uint64, occasion: int, x: int, u: int
) -> tuple[int, float]:
    h = dynamics.drawn.table
    variant = variant_of(h, x * h.actions + u, dynamics.drawn.numbers[mdp])
    i, noise = pick(h, variant, fraction(number(key, occasion))), h.variants.noise[variant]
    y, mean = int(h.variants.successor[i]), float(h.variants.reward[i])
    return y, _with_noise(mean, noise, number(number(key, _REWARD_STREAM), occasion)) if noise else mean


@inline
def _with_noise(mean: float, noise: float, word: np.uint64) -> float:
    return mean + noise * sqrt(-2 * log(fraction(word))) * cos(2 * pi * fraction(number(word, 0)))


@inline
def _one_of(listed: Array, y: int, reward: float, chance: float) -> float:
    """`reward` stands if none is listed for y."""
    for i in range(len(listed)):
        if listed[i, 0] == y and chance > 0:
            reward, chance = listed[i, 1], chance - listed[i, 2]
    return reward


@inline
def is_legal(dynamics: Any, visits: Array, x: int, u: int) -> bool:
    return 0 <= u < visits.shape[2] and allows(dynamics.mask, x, u)


@inline
def take_step(env: Environment, episode: int, lane: int, t: int, u: int, steps_left: int) -> tuple[int, float]:
    assume(episode >= 0)  # or each index is checked for counting from the end
    assume(t >= 0)
    x = env.states[episode, t]
    if not is_legal(env.dynamics, env.visits, x, u):
        env.whereabouts[0], env.chosen[0] = env.first_episode + episode, u
        raise IllegalAction
    y, reward = outcome(env.dynamics, episode, env.keys[episode], env.visits[lane], x, np.uint16(u))
    env.actions[episode, t], env.successors[episode, t], env.rewards[episode, t] = u, y, reward
    if steps_left > 1:
        env.states[episode, t + 1] = y
    return y, reward


@inline
def round_end(env: Environment, t: int) -> int:
    return min((t // env.round + 1) * env.round, env.states.shape[1])


def as_actions(given: Any, lanes: int) -> Array:
    """A library's array or a list, as a new array that kernels take."""
    actions = np.asarray(given)
    if actions.dtype.kind not in "iub" or actions.shape not in ((lanes,), (lanes, 1)):
        raise Error(f"expected {lanes} integer actions, not {actions.dtype} of shape {actions.shape}")
    return actions.reshape(lanes).astype(np.int64)


def discounted_sums(values: Array, discount: float, ends: Array | list[int]) -> Array:
    """[episode, end]: the discounted sum of values[episode, step] before each of the steps `ends`, which increase."""
    out = np.empty((len(values), len(ends)))
    _sum(values, float(discount), np.array(ends, np.int64), out)
    return out


def discounted_total(values: Array, discount: float) -> Array:
    return discounted_sums(values, discount, [values.shape[1]])[:, 0]


@entry
def _sum(values: Array, discount: float, ends: Array, out: Array) -> None:
    for episode in range(len(out)):
        total, weight, first = 0.0, 1.0, 0
        for i in range(len(ends)):
            for t in range(first, ends[i]):
                total += weight * values[episode, t]
                weight = weight * discount if weight > 1e-300 else 0.0  # subnormal numbers are slow
            out[episode, i], first = total, ends[i]
