"""Rollouts of all lanes at once, ε-greedy on a Q-table learnt from real steps.

One rollout is a chain of dependent loads. Interleaving the lanes' steps in one flat loop lets the CPU
overlap them, and leaves the random numbers and the discounted sums to vector loops before and after.
"""

from math import lcm
from typing import NamedTuple

import numpy as np

from brlbench.agents.bamcp.urns import HALF, LOW_HALF, Urns, draw, place_of, reward_of
from brlbench.mdp.jit import Array, inline
from brlbench.mdp.streams import ROUNDING, STRIDE, bits, integer, mix

_QUARTER = np.uint64(16)
_LOW_QUARTER = np.uint64(2**16 - 1)


class Rollouts(NamedTuple):
    q: Array  # [place, action]
    # [option, place], flattened: the urn to draw from. The first options are the actions, and the others
    # are shared evenly among the greedy ones, so that a step needs no branch.
    policy: Array
    greedy: Array  # [action]: scratch
    keys: Array  # [step × lanes + lane]: a stream for each step of a rollout, with a number a simulation
    tape: Array  # [(1 + step) × lanes + lane]: where it starts; then each step's luck, replaced by its token
    steps: Array  # [lane]: how many of them count
    returns: Array  # [lane]
    epsilon: float
    learning_rate: float
    discount: float


def rollouts(states: int, actions: int, depth: int, lanes: int, epsilon: float, learning_rate: float, discount: float) -> Rollouts:
    return Rollouts(
        q=np.zeros((lanes * states, actions)),
        policy=np.zeros(options(actions) * lanes * states, np.uint32),
        greedy=np.zeros(actions, np.uint32),
        keys=np.zeros(depth * lanes, np.uint64),
        tape=np.zeros((depth + 1) * lanes, np.uint64),
        steps=np.zeros(lanes, np.int64),
        returns=np.zeros(lanes),
        epsilon=epsilon,
        learning_rate=learning_rate,
        discount=float(discount),
    )


def options(actions: int) -> int:
    """Any number of tied actions up to ten divides the greedy options exactly."""
    return actions + max(actions, lcm(*range(1, min(actions, 10) + 1)))


@inline
def _highest(r: Rollouts, place: int) -> float:
    highest = r.q[place, 0]
    for u in range(r.q.shape[1]):
        highest = max(highest, r.q[place, u])
    return highest


@inline
def _write_policy(r: Rollouts, place: int, rng: Array) -> None:
    places, actions = r.q.shape
    highest, ties = _highest(r, place), 0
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
    target = reward_of(token) + r.discount * _highest(r, place_of(token))
    r.q[place, u] += r.learning_rate * (target - r.q[place, u])
    _write_policy(r, place, rng)


@inline
def rekey(r: Rollouts, rngs: Array) -> None:
    """Take fresh streams for a decision."""
    for lane in range(len(rngs)):
        for step in range(len(r.keys) // len(r.steps)):
            r.keys[step * len(rngs) + lane] = bits(rngs[lane])


@inline
def _write_luck(r: Rollouts, out: Array, simulation: int) -> None:
    """For each step, the offset of an option in the policy, above 32 random bits for the urn."""
    places, actions = np.uint32(r.q.shape[0]), np.uint32(r.q.shape[1])
    greedy_options = np.uint32(len(r.policy) // places - actions)
    exploring, counter = np.uint64(r.epsilon * 2**16 + 0.5), np.uint64(simulation) * STRIDE
    for i in range(len(out)):
        word = mix(r.keys[i] + counter)
        explore, pick = word >> (HALF + _QUARTER) < exploring, (word >> HALF) & _LOW_QUARTER
        first, count = (np.uint32(0), actions) if explore else (actions, greedy_options)
        option = np.uint32(first + ((pick * count) >> _QUARTER))
        out[i] = (option * places) << HALF | word & LOW_HALF


@inline
def _walk(r: Rollouts, urns: Urns, before: Array, after: Array, has_rest: bool) -> None:
    for i in range(len(after)):
        urn = r.policy[(after[i] >> HALF) + place_of(before[i])]
        after[i] = draw(urns, urn, after[i] & LOW_HALF, has_rest)


@inline
def roll_out(r: Rollouts, urns: Urns, lanes: int, simulation: int) -> None:
    """From the places at the head of the tape, take each lane's `steps`, and give their `returns`."""
    longest = 0
    for lane in range(lanes):
        longest = max(longest, r.steps[lane])
        r.returns[lane] = 0
    steps = r.tape[lanes : (longest + 1) * lanes]
    _write_luck(r, steps, simulation)
    if urns.has_rest[0]:  # a loop for each case
        _walk(r, urns, r.tape, steps, True)
    else:
        _walk(r, urns, r.tape, steps, False)
    weight = 1.0
    for step in range(longest):
        tokens = steps[step * lanes :]
        for lane in range(lanes):
            r.returns[lane] += weight * reward_of(tokens[lane]) if step < r.steps[lane] else 0.0
        weight *= r.discount
