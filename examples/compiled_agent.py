"""The agent of python_agent.py, compiled."""

from typing import Any, NamedTuple

import numpy as np

import brlbench
from brlbench import compiled


class Memory(NamedTuple):
    model: Any
    prior_totals: np.ndarray
    visits: np.ndarray
    bonus: float


class FastCountBonus(brlbench.CompiledAgent):
    bonus: float = 1.0

    def allocate(self, prior, discount):
        totals = prior.counts.sum(axis=2)
        return Memory(compiled.mean_model(prior, discount), totals, np.zeros_like(totals), self.bonus)

    @staticmethod
    def reset(memory, rng):
        compiled.restart(memory.model)
        memory.visits[:] = 0

    @staticmethod
    def act(memory, state, rng):
        q = compiled.action_values(memory.model, state)
        for action in range(len(q)):
            q[action] += memory.bonus / np.sqrt(memory.prior_totals[state, action] + memory.visits[state, action])
        return compiled.argmax(q, rng)

    @staticmethod
    def observe(memory, state, action, next_state, rng):
        compiled.learn(memory.model, state, action, next_state)
        memory.visits[state, action] += 1


if __name__ == "__main__":
    print(brlbench.evaluate(FastCountBonus(bonus=0.5), test="GC", episodes=10_000))
