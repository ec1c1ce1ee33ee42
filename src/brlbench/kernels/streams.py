"""Counter-based random streams (SplitMix64): number n of a stream is a hash of its key and n.

An `rng` in a kernel is an array of one uint64, the key plus the count of numbers drawn times `STRIDE`.
"""

import hashlib

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import entry, inline

STRIDE = np.uint64(0x9E3779B97F4A7C15)
ROUNDING = 1e-10  # values this close, relative to their size, are ties


def root(*purpose: object) -> np.uint64:
    """The key of a family of streams, such as `root(seed, "pool")`."""
    return np.frombuffer(hashlib.sha256(repr(purpose).encode()).digest(), "<u8")[0]


def keys(family: np.uint64, episodes: range) -> Array:
    """The key of each episode's stream in a family."""
    out = np.empty(len(episodes), np.uint64)
    _fill_keys(family, episodes.start, out)
    return out


@entry
def _fill_keys(family: np.uint64, first: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = number(family, first + i)


@entry
def fill_uniform(keys: Array, out: Array) -> None:
    """The next number of each stream."""
    for i in range(len(out)):
        out[i] = uniform(keys[i : i + 1])


@inline
def mix(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def mix32(z: np.uint32) -> np.uint32:
    """MurmurHash3's finaliser: half the bits of `mix`, and twice as many to a vector."""
    z = np.uint32(np.uint32(z ^ (z >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    z = np.uint32(np.uint32(z ^ (z >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(z ^ (z >> np.uint32(16)))


@inline
def number(key: np.uint64, n: int) -> np.uint64:
    """The n-th 64 bits of a stream, which can be the key of another."""
    return mix(key + np.uint64(n + 1) * STRIDE)


@inline
def fraction(word: np.uint64) -> float:
    """64 random bits as a number strictly between 0 and 1."""
    return (float(np.int64(word >> np.uint64(12))) + 0.5) * 2.0**-52


@inline
def bits(rng: Array) -> np.uint64:
    rng[0] += STRIDE
    return mix(rng[0])


@inline
def uniform(rng: Array) -> float:
    """A random number strictly between 0 and 1."""
    return fraction(bits(rng))


@inline
def integer(rng: Array, n: int) -> int:
    """A random integer from 0 to n − 1."""
    return int(uniform(rng) * n)


@inline
def weighted(rng: Array, weights: Array, total: float) -> int:
    """An index drawn in proportion to `weights`, which add up to `total`."""
    remaining, last = uniform(rng) * total, 0
    for i in range(len(weights)):
        if weights[i] > 0:
            last = i
            remaining -= weights[i]
            if remaining < 0:
                break
    return last


@inline
def argmax(values: Array, rng: Array) -> int:
    """The index of the highest value; values equal up to rounding tie, and ties are broken at random."""
    best, highest = 0, values[0]
    for i in range(1, len(values)):
        best = i if values[i] > highest else best
        highest = max(highest, values[i])
    floor = highest * (1 - ROUNDING if highest > 0 else 1 + ROUNDING)
    ties = 0
    for i in range(len(values)):
        ties += values[i] >= floor
    if ties > 1:
        skip = integer(rng, ties)
        for i in range(len(values)):
            skip -= values[i] >= floor
            if skip < 0:
                return i
    return best
