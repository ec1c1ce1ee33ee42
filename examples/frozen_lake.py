"""A built-in agent learns Gymnasium's slippery FrozenLake through `start`."""

import gymnasium
import numpy as np

import brlbench
from brlbench.agents import PSRL

lake = gymnasium.make("FrozenLake-v1").unwrapped
states, actions, goal = 16, 4, 15
rewards = np.zeros((states, actions, states))
rewards[:goal, :, goal] = 1
prior = brlbench.Distribution(np.full(rewards.shape, 1 / states), rewards)
learner = PSRL(period=50).start(prior, 0.99, np.random.default_rng(1))

successes = []
state, _ = lake.reset(seed=1)
while len(successes) < 3000:
    action = learner.act(state)
    next_state, reward, ended, _, _ = lake.step(action)
    learner.observe(state, action, next_state)
    state = next_state
    if ended:  # the agent's world never ends: from a hole or the goal, it is carried back to the start
        successes.append(reward)
        state, _ = lake.reset()
        learner.observe(next_state, learner.act(next_state), state)

print(f"Reached the goal in {np.mean(successes[:100]):.0%} of the first 100 tries", end=" ")
print(f"and {np.mean(successes[-100:]):.0%} of the last 100.")
