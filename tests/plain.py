"""Plain NumPy versions to check the kernels against."""

import numpy as np

import brlbench


def value_iteration(transitions, rewards, discount):
    q, expected = np.zeros(transitions.shape[:2]), (transitions * rewards).sum(axis=2)
    for _ in range(int(np.log(1e-13) / np.log(max(discount, 0.1))) + 1):
        q = expected + discount * transitions @ q.max(axis=1)
    return q


def mean_q(counts, rewards, discount):
    return value_iteration(counts / counts.sum(axis=2, keepdims=True), rewards, discount)


def random_problem(seed, states, actions, scale=1.0):
    rng = np.random.default_rng(seed)
    counts = rng.random((states, actions, states)) * (rng.random((states, actions, states)) < 0.6)
    counts[..., 0] += 0.1
    return brlbench.Distribution(scale * counts, rng.normal(size=counts.shape))


def walk(learner, transitions, steps, rng):
    """Yields each step before the learner observes it."""
    x = 0
    for _ in range(steps):
        u = learner.act(x)
        y = int(rng.choice(len(transitions), p=transitions[x, u]))
        yield x, u, y
        learner.observe(x, u, y)
        x = y
