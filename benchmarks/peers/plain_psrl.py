"""Posterior sampling on VariBAD's grid in plain NumPy: one episode at a time, with a draw and a solve each round."""

import numpy as np

SIDE, ROUNDS, STEPS = 5, 4, 15
MOVES = np.array([(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)])
CELLS = np.argwhere(np.ones((SIDE, SIDE)))
REACHED = (CELLS[:, None] + MOVES).clip(0, SIDE - 1) @ [SIDE, 1]  # [state, action]
GOALS = np.flatnonzero(CELLS.max(axis=1) > 1)
REWARDS = np.where(GOALS[:, None, None] == REACHED, 1, -0.1)  # [goal, state, action]


def episode(rng):
    """Its total reward. Ties are broken at random."""
    truth, weights, total = rng.integers(len(GOALS)), np.ones(len(GOALS)), 0.0
    for _ in range(ROUNDS):
        rewards, values, stages = REWARDS[rng.choice(len(GOALS), p=weights / weights.sum())], np.zeros(SIDE**2), []
        for _ in range(STEPS):
            stages.append(rewards + values[REACHED])
            values = stages[-1].max(axis=1)
        x = 0
        for q in reversed(stages):
            best = np.flatnonzero(q[x] > q[x].max() - 1e-9)
            u = best[rng.integers(len(best))]
            reward = REWARDS[truth, x, u]
            weights *= REWARDS[:, x, u] == reward
            x, total = REACHED[x, u], total + reward
    return total
