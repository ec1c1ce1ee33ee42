"""One small network, trained on the same histories with two kinds of label. It needs the `jax` extra.

The expert knows the goal, and its actions are what DPT (Lee et al., 2023) imitates. `bayes_q` gives the actions that
are best for an agent that has seen only the history. JAX trains, and NumPy plays. docs/in-context.md has the results.
"""

from typing import Literal

import h5py
import jax
import numpy as np

import brlbench

TEST = "varibad_grid"


class Imitator(brlbench.TrainedAgent):
    labels: Literal["expert_actions", "bayes_q"]
    samples: bool = False  # whether it draws its action, as DPT does, or takes the likeliest
    path: str
    hidden: int = 128
    updates: int = 4000

    def train(self, prior, protocol, rng):
        with h5py.File(self.path) as file:
            states, next_states, rewards, labels = (
                file[name][:].swapaxes(0, 1) for name in ("states", "next_states", "rewards", self.labels)
            )
        memory, inputs = Memory(prior, protocol, states.shape[1]), []
        for t in range(protocol.horizon):
            inputs.append(memory.inputs(states[t]))
            memory.add(next_states[t], rewards[t])
        inputs, labels = np.concatenate(inputs), np.concatenate(labels)
        targets = jax.nn.softmax(labels / 0.1) if self.labels == "bayes_q" else jax.nn.one_hot(labels, prior.actions)
        sizes = {
            "first": (inputs.shape[1], self.hidden),
            "second": (self.hidden,) * 2,
            "last": (self.hidden, prior.actions),
        }
        weights = {name: rng.normal(0, size[0] ** -0.5, size).astype(np.float32) for name, size in sizes.items()}
        return fit(weights, inputs, targets, rng.integers(len(inputs), size=(self.updates, 256)))

    def start_batch(self, prior, protocol, rngs):
        shape = protocol.horizon, prior.actions
        noise = np.stack([rng.gumbel(size=shape) for rng in rngs], axis=1) if self.samples else np.zeros(shape)
        return Learner(self.trained, Memory(prior, protocol, len(rngs)), noise)


class Memory:
    """What the network sees of a history: the cells that were reached, what each paid, and the time."""

    def __init__(self, prior, protocol, lanes):
        self.reached, self.paid = np.zeros((2, lanes, prior.states))
        self.codes, self.protocol, self.step = np.eye(prior.states), protocol, 0

    def inputs(self, states):
        time = [1, self.step / self.protocol.horizon, self.protocol.steps_left(self.step) / self.protocol.round]
        return np.hstack([self.codes[states], self.reached, self.paid, np.tile(time, (len(states), 1))], dtype="f")

    def add(self, next_states, rewards):
        cells = np.arange(len(rewards)), next_states
        self.reached[cells], self.paid[cells], self.step = 1, rewards, self.step + 1


class Learner:
    def __init__(self, weights, memory, noise):
        self.weights, self.memory, self.noise = weights, memory, noise

    def act(self, states):
        return (logits(self.weights, self.memory.inputs(states)) + self.noise[self.memory.step]).argmax(axis=1)

    def observe(self, states, actions, next_states, rewards):
        self.memory.add(next_states, rewards)


def logits(weights, values):
    for name in ("first", "second"):
        values = values @ weights[name]
        values *= values > 0
    return values @ weights["last"]


@jax.jit
def fit(weights, inputs, targets, batches):
    """Adam on the cross-entropy, at a rate that falls to zero."""

    def loss(weights, rows):
        return -(targets[rows] * jax.nn.log_softmax(logits(weights, inputs[rows]))).sum(axis=1).mean()

    def update(count, state):
        weights, mean, square = state
        slopes, done = jax.grad(loss)(weights, batches[count]), count + 1
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slopes)
        square = jax.tree.map(lambda s, g: 0.99 * s + 0.01 * g**2, square, slopes)
        rate = 0.01 * (1 - count / len(batches)) * (1 - 0.99**done) ** 0.5 / (1 - 0.9**done)
        return jax.tree.map(lambda w, m, s: w - rate * m / (s**0.5 + 1e-8), weights, mean, square), mean, square

    zeros = jax.tree.map(lambda w: 0 * w, weights)
    return jax.lax.fori_loop(0, len(batches), update, (weights, zeros, zeros))[0]


def main(episodes=10_000, repeats=3, **keys):
    path = str(brlbench.record("psrl", test=TEST, episodes=episodes, path="varibad_psrl.h5"))
    agents = {
        "psrl, which played the histories": "psrl",
        "expert's actions, sampled": Imitator(labels="expert_actions", samples=True, path=path, **keys),
        "expert's actions, likeliest": Imitator(labels="expert_actions", path=path, **keys),
        "bayes_q, likeliest": Imitator(labels="bayes_q", path=path, **keys),
    }
    results = brlbench.compare(agents, test=TEST, episodes=2048, optimum=True, tuning={"repeats": repeats})
    for row in results.summary.itertuples():
        score = f"{row.adjusted_mean:6.2f} ± {row.adjusted_half_width:.2f}"
        print(f"{row.agent:33} score {score}   share {row.share:.3f} ± {row.share_half_width:.3f}")
    return results


if __name__ == "__main__":
    main()
