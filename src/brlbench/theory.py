"""The theory of Castro and Precup 2010. `counts` are Dirichlet counts whose last axis is the next state."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brlbench.errors import Error

__all__ = ["drift", "sample_count", "total_variation_bound", "value_bound"]


def sample_count(counts: ArrayLike, epsilon: float) -> NDArray[np.int64]:
    """K = max(1, max_y ⌈σ²(y)/ε⌉) for each row: the draws after which no marginal's mean varies more than ε.

    >>> theory.sample_count([[1, 1], [9, 9]], epsilon=0.01)
    array([9, 2])
    """
    if not epsilon > 0:
        raise Error(f"epsilon must be positive, not {epsilon}")
    return np.maximum(1, np.ceil(_moments(counts)[1].max(axis=-1) / epsilon)).astype(np.int64)


def drift(counts_before: ArrayLike, counts_now: ArrayLike) -> NDArray[np.float64]:
    """Σ_y |mean now − mean before| / σ before, for each row. It is infinite if a marginal with σ = 0 moved.

    >>> theory.drift([[1, 1]], [[2, 1]]).round(2)
    array([1.15])
    """
    mean, variance = _moments(counts_before)
    change = np.abs(_moments(counts_now)[0] - mean)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(change > 0, change / np.sqrt(variance), 0).sum(axis=-1)


def total_variation_bound(counts: ArrayLike, m: float) -> NDArray[np.float64]:
    """Equation 2: a lower bound on the probability that a drawn row is within 1/(2m) of the mean in total variation.

    It is 1 − (mN)²·Σ_y σ²(y) for N next states, or 0 where that is negative.

    >>> theory.total_variation_bound([[50, 50]], m=2).round(2)
    array([0.92])
    """
    variance = _moments(counts)[1]
    return np.maximum(0, 1 - (m * variance.shape[-1]) ** 2 * variance.sum(axis=-1))


def value_bound(transitions_a: ArrayLike, transitions_b: ArrayLike, rewards: ArrayLike, discount: float) -> float:
    """Lemma 1, corrected: 2·max|R|·max TV/(1 − γ)² bounds the gap between two MDPs' values at any state.

    It holds for any fixed policy and for V*, with total variation taken between matching rows. The paper
    prints γ/(1 − γ) for 1/(1 − γ)², which is too small.

    >>> theory.value_bound([[[1, 0]]], [[[0.5, 0.5]]], [1], discount=0.5)
    4.0
    """
    variation = np.abs(np.subtract(transitions_a, transitions_b)).sum(axis=-1).max() / 2
    return float(2 * np.abs(rewards).max() * variation / (1 - discount) ** 2)


def _moments(counts: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    counts = np.asarray(counts, float)
    total = counts.sum(axis=-1, keepdims=True)
    if not ((counts >= 0).all() and (total > 0).all()):
        raise Error("counts must not be negative, and each row needs one that is positive")
    return counts / total, counts * (total - counts) / (total * total * (total + 1))
