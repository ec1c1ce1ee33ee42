"""An agent in plain Python: greedy on the posterior's mean model, with a bonus for rarely tried actions."""

import numpy as np

import brlbench


class CountBonus(brlbench.Agent):
    bonus: float = 1.0

    def start(self, prior, discount, rng):
        return Learner(prior, discount, rng, self.bonus)


class Learner:
    def __init__(self, prior, discount, rng, bonus):
        self.counts, self.rewards = prior.counts.copy(), prior.rewards
        self.discount, self.rng, self.bonus = discount, rng, bonus

    def act(self, state):
        totals = self.counts.sum(axis=2, keepdims=True)
        q = brlbench.solve(self.counts / totals, self.rewards, self.discount)
        index = q[state] + self.bonus / np.sqrt(totals[state, :, 0])
        return self.rng.choice(np.flatnonzero(np.isclose(index, index.max(), rtol=1e-10)))

    def observe(self, state, action, next_state):
        self.counts[state, action, next_state] += 1


if __name__ == "__main__":
    print(brlbench.evaluate(CountBonus(bonus=0.5), test="GC", episodes=60))
