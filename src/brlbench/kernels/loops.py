"""What NumPy does in one call, for kernels, which cannot allocate. Sums are taken in order."""

from brlbench.arrays import Array
from brlbench.kernels.jit import inline


@inline
def copy_into(target: Array, source: Array) -> None:
    for i in range(target.size):
        target.flat[i] = source.flat[i]


@inline
def max_of(values: Array) -> float:
    highest = values[0]
    for i in range(len(values)):
        highest = max(highest, values[i])
    return highest


@inline
def sum_of(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@inline
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@inline
def mean(values: Array) -> float:
    return sum_of(values) / len(values)
