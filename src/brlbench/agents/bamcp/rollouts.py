"""Rollouts of all lanes at once, ε-greedy on a Q-table learnt from real steps.

One rollout is a chain of dependent loads. Interleaving the lanes' steps in one flat loop lets the CPU
overlap them, and leaves the random numbers and the discounted sums to vector loops before and after.
"""

from math import lcm
from typing import NamedTuple

import numpy as np

from brlbench.agents.bamcp.urns import Urns, draw, place_of, reward_of
from brlbench.arrays import Array
from brlbench.kernels.jit import inline, kernel
from brlbench.kernels.loops import max_of
from brlbench.kernels.simd import WIDTH, add_scaled, blocks, load, load_upper_halves, store
from brlbench.kernels.streams import ROUNDING, bits, integer, mix32

_PICKS = 2**16  # the resolution of a rollout's choice of action
_WORDS = 2 * WIDTH  # of 32 bits in a block
_STRIDE = np.uint32(0x9E3779B9)


class Rollouts(NamedTuple):
    q: Array  # [place, action]
    # [option, place], flattened: the urn to draw from. The first options are the actions, and the others
    # are shared evenly among the greedy ones, so that a step needs no branch.
    policy: Array
    greedy: Array  # [action]: scratch
    keys: Array  # [step × lanes + lane]: a stream for each step of a rollout, with a number a simulation
    option: Array  # the same: the step's offset in the policy
    words: Array  # the same: its random bits for the urn
    trail: Array  # [(1 + step) × lanes + lane]: where the rollout starts, then each step's token
    steps: Array  # [lane]: how many of them count
    weights: Array  # [step]: its discount
    sums: Array  # [steps taken × WIDTH + lane]: the discounted reward so far
    returns: Array  # [lane]
    epsilon: float
    learning_rate: float
    discount: float


def rollouts(
    states: int, actions: int, depth: int, lanes: int, epsilon: float, learning_rate: float, discount: float
) -> Rollouts:
    keys, option, words = blocks(3, depth * lanes).view(np.uint32)  # with room for whole blocks of words
    return Rollouts(
        q=np.zeros((lanes * states, actions)),
        policy=np.zeros(options(actions) * lanes * states, np.uint32),
        greedy=np.zeros(actions, np.uint32),
        keys=keys,
        option=option,
        words=words,
        trail=blocks((depth + 1) * lanes + WIDTH).view(np.uint64),
        steps=np.zeros(lanes, np.int64),
        weights=np.cumprod([1.0] + [discount] * depth),
        sums=blocks((depth + 1) * WIDTH),
        returns=np.zeros(lanes),
        epsilon=epsilon,
        learning_rate=learning_rate,
        discount=float(discount),
    )


def options(actions: int) -> int:
    """Any number of tied actions up to ten divides the greedy options exactly."""
    return actions + max(actions, lcm(*range(1, min(actions, 10) + 1)))


@inline
def _write_policy(r: Rollouts, place: int, rng: Array) -> None:
    places, actions = r.q.shape
    highest, ties = max_of(r.q[place]), 0
    for u in range(actions):
        r.policy[u * places + place] = place * actions + u
        r.greedy[ties] = u
        ties += r.q[place, u] >= highest - ROUNDING * abs(highest)
    turn = integer(rng, ties)  # fair on average where the ties do not divide the options
    for option in range(actions, len(r.policy) // places):
        r.policy[option * places + place] = place * actions + r.greedy[turn]
        turn = turn + 1 if turn + 1 < ties else 0


@inline
def reset_rollouts(r: Rollouts, rngs: Array) -> None:
    lanes, states = len(rngs), len(r.q) // len(r.steps)
    r.q[:] = 0
    for lane in range(lanes):
        for x in range(states):
            _write_policy(r, lane * states + x, rngs[lane])


@inline
def q_learn(r: Rollouts, place: int, u: int, token: np.uint64, rng: Array) -> None:
    target = reward_of(token) + r.discount * max_of(r.q[place_of(token)])
    r.q[place, u] += r.learning_rate * (target - r.q[place, u])
    _write_policy(r, place, rng)


@inline
def rekey(r: Rollouts, rngs: Array) -> None:
    """Take fresh streams for a decision."""
    for lane in range(len(rngs)):
        for step in range(len(r.weights) - 1):
            r.keys[step * len(rngs) + lane] = bits(rngs[lane])


@kernel
def _write_words(r: Rollouts, length: int, simulation: int) -> None:
    """One 32-bit word serves a step: its top half picks the option, and all of it, stirred, the token."""
    places, actions = np.uint32(r.q.shape[0]), np.uint32(r.q.shape[1])
    exploring, counter = np.float32(int(r.epsilon * _PICKS + 0.5)), np.uint32(simulation * _STRIDE)
    # The exploring picks are spread evenly over the actions, and the others over the greedy options.
    exploring_scale = np.float32(actions / exploring)
    greedy_scale = np.float32((len(r.policy) // places - actions) / (_PICKS - exploring))
    padded = -(-length // _WORDS) * _WORDS
    for i in range(padded):
        r.words[i] = mix32(np.uint32(r.keys[i] + counter))
    for i in range(padded):  # two short chains overlap better than a long one
        word = r.words[i]
        pick = np.float32(np.int32(word >> 16)) + np.float32(0.5)
        if pick < exploring:
            option = np.int32(pick * exploring_scale)
        else:
            option = np.int32(np.int32((pick - exploring) * greedy_scale) + actions)
        r.option[i] = option * places
        r.words[i] = word * _STRIDE


@inline
def _look_up(r: Rollouts, urns: Urns, step: int) -> tuple[np.uint64, np.uint32]:
    """The urn that a step draws from, and its size."""
    i = np.uint64(step)
    urn = np.uint64(r.policy[np.uint64(r.option[i] + place_of(r.trail[i]))])
    return urn, urns.size[urn]


@inline
def _look_up_four(r: Rollouts, urns: Urns, i: int) -> tuple[tuple[np.uint64, np.uint32], ...]:
    return _look_up(r, urns, i), _look_up(r, urns, i + 1), _look_up(r, urns, i + 2), _look_up(r, urns, i + 3)


@kernel
def _walk_abreast(r: Rollouts, urns: Urns, tokens: Array) -> None:
    """A full block of lanes reads all its sizes before any draw, so that no read waits for another lane's write."""
    for block in range(len(tokens) // WIDTH):
        row = _look_up_four(r, urns, block * WIDTH) + _look_up_four(r, urns, block * WIDTH + 4)
        for lane in range(WIDTH):
            i, (urn, size) = np.uint64(block * WIDTH + lane), row[lane]
            tokens[i] = draw(urns, urn, size, np.uint64(r.words[i]), False)


@inline
def _walk(r: Rollouts, urns: Urns, tokens: Array, has_rest: bool) -> None:
    for i in range(len(tokens)):
        urn, size = _look_up(r, urns, i)
        tokens[i] = draw(urns, urn, size, np.uint64(r.words[i]), has_rest)


@kernel
def _walk_in_turn(r: Rollouts, urns: Urns, tokens: Array) -> None:
    if urns.has_rest[0]:
        _walk(r, urns, tokens, True)
    else:
        _walk(r, urns, tokens, False)


@inline
def _add_up(r: Rollouts, tokens: Array, lanes: int, steps: int) -> None:
    """The lanes fit in one block."""
    total = load(r.sums, 0)
    for step in range(steps):
        total = add_scaled(total, r.weights[step], load_upper_halves(tokens, step * lanes))
        store(r.sums, (step + 1) * WIDTH, total)
    for lane in range(lanes):
        r.returns[lane] = r.sums[np.uint64(r.steps[lane] * WIDTH + lane)]


@inline
def roll_out(r: Rollouts, urns: Urns, lanes: int, simulation: int) -> None:
    """From the places at the head of the trail, take each lane's `steps`, and give their `returns`."""
    longest = max_of(r.steps[:lanes])
    steps = r.trail[lanes : (longest + 1) * lanes]
    _write_words(r, len(steps), simulation)
    if lanes == WIDTH and not urns.has_rest[0]:
        _walk_abreast(r, urns, steps)
    else:
        _walk_in_turn(r, urns, steps)
    _add_up(r, steps, lanes, longest)
