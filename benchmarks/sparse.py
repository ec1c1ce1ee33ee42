"""Large problems with few successors: a decision's core time, in sweeps of value iteration in `scipy.sparse`.

Each row is measured in a process of its own, for its peak memory, after one that compiled it.
"""

import json
import resource
import subprocess
import sys
import time
from statistics import median

import numpy as np
from agents import figure, header, row
from scipy.sparse import csr_array

import brlbench
from brlbench.agents import BAMCP, BEB, BOLT, PSRL, EGreedy

ACTIONS, SUCCESSORS, DISCOUNT = 25, 12, 0.95
AGENTS = {
    "`egreedy`": EGreedy(),
    "`beb`": BEB(beta=1),
    "`bolt`": BOLT(eta=1),
    "`psrl`": PSRL(),
    "`bamcp`, K = 100": BAMCP(simulations=100),
}
ROWS = [
    *((name, 716, "accurate") for name in AGENTS),
    *((name, 716, "vague") for name in ("`egreedy`", "`psrl`")),
    *((name, 7_160, "accurate") for name in ("`egreedy`", "`psrl`")),
]


def random_problem(states):
    """Dirichlet counts of 1 on random successors, as a matrix for each action, and rewards by state and action."""
    rng, starts = np.random.default_rng(0), np.arange(states + 1) * SUCCESSORS
    successors = [[rng.choice(states, SUCCESSORS, replace=False) for _ in range(states)] for _ in range(ACTIONS)]
    counts = [csr_array((np.ones(starts[-1]), np.ravel(each), starts), (states, states)) for each in successors]
    return counts, rng.random((states, ACTIONS))


def sweep_seconds(counts, rewards):
    from scipy.sparse import vstack

    chances, values, started = vstack(counts, format="csr") / SUCCESSORS, np.zeros(len(rewards)), time.process_time()
    by_action = rewards.T.copy()
    for _ in range(100):
        values = (by_action + DISCOUNT * (chances @ values).reshape(ACTIONS, -1)).max(axis=0)
    return (time.process_time() - started) / 100


def measure(name, states, prior, rounds):
    counts, rewards = random_problem(states)
    test, times = brlbench.Distribution(counts, rewards, axes=["action", "state", "next"]), []
    for _ in range(rounds):
        started = time.process_time()
        score = brlbench.evaluate(AGENTS[name], test=test, prior=prior, episodes=8, horizon=200)
        times.append(
            (score.online_seconds / 200, (time.process_time() - started) / 1600, sweep_seconds(counts, rewards))
        )
    return [*map(median, zip(*times, strict=True)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3]


def in_a_process(*arguments):
    return json.loads(subprocess.check_output([sys.executable, __file__, json.dumps(arguments)]))


def table():
    header(
        "A decision on a large problem", ["Agent", "States", "Prior"], ["µs", "Sweeps", "With all of `evaluate`", "MB"]
    )
    for name, states, prior in ROWS:
        in_a_process(name, 716, prior, 1)
        deciding, whole, sweep, memory = in_a_process(name, states, prior, 3)
        row(name, f"{states:,}", prior, *map(figure, (deciding / 1e-6, deciding / sweep, whole / sweep, memory)))


if __name__ == "__main__":
    print(json.dumps(measure(*json.loads(sys.argv[1])))) if sys.argv[1:] else table()
