"""Draws from normal, Gamma, Dirichlet and Beta distributions."""

from math import exp, inf, log, sqrt

from brlbench.arrays import Array
from brlbench.kernels.jit import inline, kernel
from brlbench.kernels.loops import max_of, sum_of
from brlbench.kernels.streams import uniform

_TRIES = 100  # of a rejection method; each succeeds more than three times in four


@inline
def normal(rng: Array) -> float:
    for _ in range(_TRIES):
        a, b = 2 * uniform(rng) - 1, 2 * uniform(rng) - 1
        radius = a * a + b * b
        if radius < 1:
            return a * sqrt(-2 * log(radius) / radius)
    return 0.0


@kernel
def _gamma_from_one(rng: Array, shape: float) -> float:
    """Gamma(shape) for a shape of 1 or more."""
    if shape <= 6 and shape == int(shape):  # a sum of exponentials
        product = 1.0
        for _ in range(int(shape)):
            product *= uniform(rng)
        return -log(product)
    d = shape - 1 / 3  # Marsaglia and Tsang's rejection method
    c = 1 / sqrt(9 * d)
    for _ in range(_TRIES):
        z = normal(rng)
        v = (1 + c * z) ** 3
        u = uniform(rng)
        if v > 0 and (u < 1 - 0.0331 * z**4 or log(u) < z * z / 2 + d * (1 - v + log(v))):
            return d * v
    return d


@inline
def _log_gamma(rng: Array, shape: float) -> float:
    return log(_gamma_from_one(rng, shape + 1)) + max(log(uniform(rng)) / shape, -1e300)


@kernel
def dirichlet(rng: Array, counts: Array, out: Array) -> None:
    """Draw a probability vector into `out`, which may be `counts` itself. A count of 0 gives 0."""
    if max_of(counts) >= 1:
        for i in range(len(counts)):
            if counts[i] >= 1:
                out[i] = _gamma_from_one(rng, counts[i])
            else:
                out[i] = exp(_log_gamma(rng, counts[i])) if counts[i] > 0 else 0.0
    else:  # every Gamma could underflow, so compare their logarithms first
        for i in range(len(counts)):
            out[i] = _log_gamma(rng, counts[i]) if counts[i] > 0 else -inf
        top = max_of(out)
        for i in range(len(counts)):
            out[i] = exp(out[i] - top)
    total = sum_of(out)
    for i in range(len(counts)):
        out[i] /= total


@inline
def beta(rng: Array, a: float, b: float) -> float:
    if min(a, b) >= 1:
        first = _gamma_from_one(rng, a)
        return first / (first + _gamma_from_one(rng, b))
    return 1 / (1 + exp(_log_gamma(rng, b) - _log_gamma(rng, a)))
