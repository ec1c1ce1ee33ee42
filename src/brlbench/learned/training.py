"""Fit V̂ to its own look-ahead, by TD(λ) along walks through beliefs.

A walk takes its steps from the predictive, so no MDP is drawn. The error δ = max Q̂ − V̂ is an exact expectation,
free of the noise of the step that follows, which is why few samples are enough.
"""

from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.belief import predict_reward
from brlbench.beliefs.masks import random_action
from brlbench.beliefs.mean_model import learn, restart
from brlbench.kernels.jit import entry
from brlbench.kernels.loops import copy_into, max_of
from brlbench.kernels.streams import argmax, uniform, weighted
from brlbench.learned.lookahead import Lookahead, look_ahead, lookahead, value_now
from brlbench.learned.network import first_weights, fit, fitting, output
from brlbench.learned.value import input_count, output_scale, value_network
from brlbench.problems.distribution import Distribution
from brlbench.problems.problem import one_key
from brlbench.protocol import Protocol

_SAMPLES_A_ROUND, _PASSES, _RATE = 8192, 2, 0.002
_EXPLORATION, _LAMBDA = 0.08, 0.8


class Walk(NamedTuple):
    rng: Array
    at: Array  # the state and the step, which is 0 before a restart
    inputs: Array  # [sample, input]
    targets: Array  # [sample]
    errors: Array  # [sample]: δ
    scales: Array  # [sample]: of the network's output
    goes_on: Array  # [sample]: whether the next follows it, by a greedy step


def trained_weights(prior: Distribution, protocol: Protocol, samples: int, rng: np.random.Generator) -> Array:
    inputs, size = input_count(prior.states, prior.actions), min(samples, _SAMPLES_A_ROUND)
    fitter = fitting(first_weights(inputs, rng))
    weights = fitter.network.weights
    look = lookahead(prior, protocol, value_network(prior, protocol, weights))
    walk = Walk(one_key(rng), np.zeros(2, int), np.zeros((size, inputs), np.float32), *np.zeros((4, size)))
    for done in range(0, samples, size):
        _walk(look, walk)
        for _ in range(_PASSES):
            fit(fitter, walk.inputs, walk.targets, rng.permutation(size), _RATE * (1 - done / samples))
        look.judge.network.weights[:] = weights
    return weights


@entry
def _walk(look: Lookahead, walk: Walk) -> None:
    """A walk ends at the horizon or, with a discount, after twice as many steps as count, on average."""
    b, judge, rng, (discount, horizon, round) = look.model.belief, look.judge, walk.rng, look.protocol
    x, t = walk.at[0], walk.at[1]
    for i in range(len(walk.targets)):
        if t == 0:
            restart(look.model)
        if t % round == 0:
            x = weighted(rng, look.start, 1.0)
        here = value_now(look, x, t)
        walk.targets[i], walk.scales[i] = output(judge.network, 0), output_scale(judge)
        copy_into(walk.inputs[i], judge.network.inputs[0])
        look_ahead(look, x, t)
        explores = uniform(rng) < _EXPLORATION
        u = random_action(b.mask, x, len(look.q), rng) if explores else argmax(look.q, rng)
        y = weighted(rng, b.counts[x, u], b.total[x, u])
        learn(look.model, x, u, y, predict_reward(b, x, u, y, rng))
        x, t = y, t + 1 if t + 1 < horizon and uniform(rng) > (1 - discount) / 2 else 0
        walk.errors[i], walk.goes_on[i] = max_of(look.q) - here, t > 0 and not explores
    walk.at[0], walk.at[1], error = x, t, 0.0
    for i in range(len(walk.targets) - 1, -1, -1):
        error = walk.errors[i] + walk.goes_on[i] * discount * _LAMBDA * error
        walk.targets[i] += error / walk.scales[i]
