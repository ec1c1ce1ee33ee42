"""Two layers of rectifiers and one output, fitted by least squares with Adam (Kingma and Ba 2015).

All weights are rows of one matrix: one for each input, one for each unit of the first layer and for its constant 1,
and the output's.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import entry, inline, kernel
from brlbench.kernels.loops import copy_into
from brlbench.kernels.simd import blocks
from brlbench.kernels.wide import UNITS, combine

_BATCH = 256
_ZERO = np.float32(0)
_MOMENTUM, _MEMORY, _STEADYING = np.float32(0.9), np.float32(0.999), np.float32(1e-8)
_NOT_SUBNORMAL = np.float32(1e-15)  # a dead unit's moments would fade into slow numbers


class Network(NamedTuple):
    """With room for a batch of samples."""

    weights: Array
    inputs: Array  # [sample, input]
    first: Array  # [sample, unit], and a 1
    second: Array  # [sample, unit]


class Fit(NamedTuple):
    network: Network
    errors: Array  # [sample]
    first_blame: Array  # [sample, unit]: the error's derivative
    second_blame: Array
    backward: Array  # the second layer's weights, transposed
    gradient: Array  # like the weights
    mean: Array  # of recent gradients
    square: Array
    steps: Array  # [1]


def _rows(count: int) -> Array:
    return blocks(count, UNITS // 2).view(np.float32)


def first_weights(inputs: int, rng: np.random.Generator) -> Array:
    """The output starts at 0."""
    spread = np.repeat([sqrt(2 / inputs), sqrt(2 / UNITS), 0], [inputs, UNITS, 2])
    return (spread[:, None] * rng.standard_normal((len(spread), UNITS))).astype(np.float32)


def network(weights: Array, samples: int = 1) -> Network:
    own, inputs = _rows(len(weights)), len(weights) - UNITS - 2
    own[:] = weights
    return Network(
        own, np.zeros((samples, inputs), np.float32), np.ones((samples, UNITS + 1), np.float32), _rows(samples)
    )


def fitting(weights: Array) -> Fit:
    blames, moments = (_rows(_BATCH), _rows(_BATCH)), [_rows(len(weights)) for _ in range(3)]
    return Fit(
        network(weights, _BATCH), np.zeros(_BATCH, np.float32), *blames, _rows(UNITS), *moments, np.zeros(1, int)
    )  # type: ignore[call-arg]


@inline
def _layer(inputs: Array, weights: Array, out: Array) -> None:
    combine(inputs, weights, out)
    for unit in range(UNITS):
        out[unit] = max(out[unit], _ZERO)


@kernel
def output(net: Network, sample: int) -> float:
    """For what `net.inputs[sample]` holds."""
    _layer(net.inputs[sample], net.weights, net.first[sample])
    _layer(net.first[sample], net.weights[net.inputs.shape[1] :], net.second[sample])
    last, even, odd = len(net.weights) - 1, _ZERO, _ZERO
    for unit in range(0, UNITS, 2):
        even += net.second[sample, unit] * net.weights[last, unit]
        odd += net.second[sample, unit + 1] * net.weights[last, unit + 1]
    return float(even + odd)


@inline
def _blame(f: Fit, sample: int, target: float) -> None:
    net, last = f.network, len(f.gradient) - 1
    error = f.errors[sample] = np.float32((output(net, sample) - target) / _BATCH)
    for unit in range(UNITS):
        f.second_blame[sample, unit] = error * net.weights[last, unit] * np.float32(net.second[sample, unit] > 0)
    combine(f.second_blame[sample], f.backward, f.first_blame[sample])
    for unit in range(UNITS):
        f.first_blame[sample, unit] *= np.float32(net.first[sample, unit] > 0)


@inline
def _write_gradient(f: Fit, inputs: Array, targets: Array, batch: Array) -> None:
    net, width = f.network, inputs.shape[1]
    for unit in range(UNITS):
        for earlier in range(UNITS):
            f.backward[unit, earlier] = net.weights[width + earlier, unit]
    for sample in range(len(batch)):
        copy_into(net.inputs[sample], inputs[batch[sample]])
        _blame(f, sample, targets[batch[sample]])
    for i in range(width):
        combine(net.inputs[: len(batch), i], f.first_blame, f.gradient[i])
    for unit in range(UNITS + 1):
        combine(net.first[: len(batch), unit], f.second_blame, f.gradient[width + unit])
    combine(f.errors[: len(batch)], net.second, f.gradient[len(f.gradient) - 1])


@inline
def _descend(f: Fit, rate: float) -> None:
    f.steps[0] += 1
    stride = np.float32(rate * sqrt(1 - float(_MEMORY) ** f.steps[0]) / (1 - float(_MOMENTUM) ** f.steps[0]))
    for row in range(len(f.gradient)):
        weights, gradient, mean, square = f.network.weights[row], f.gradient[row], f.mean[row], f.square[row]
        for unit in range(UNITS):
            slope = gradient[unit] + _NOT_SUBNORMAL
            mean[unit] = slope + _MOMENTUM * (mean[unit] - slope)
            square[unit] = slope * slope + _MEMORY * (square[unit] - slope * slope)
            weights[unit] -= stride * mean[unit] / (np.sqrt(square[unit]) + _STEADYING)


@entry
def fit(f: Fit, inputs: Array, targets: Array, order: Array, rate: float) -> None:
    """One pass over the samples, in this order."""
    for start in range(0, len(order), _BATCH):
        _write_gradient(f, inputs, targets, order[start : start + _BATCH])
        _descend(f, rate)
