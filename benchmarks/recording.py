"""The speed of `record` beside that of play, and how often `grade`'s interval covers. Times are core times.

Run it with `speed` or `coverage`.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import brlbench
from brlbench.agents import BAMCP, PSRL, EGreedy, Optimal, Random, Softmax
from brlbench.engine.samples import samples_of
from brlbench.engine.stakes import stakes_of
from brlbench.histories.file import attributes_of

TIMED = [
    (Random(), "varibad_grid", 100_000),
    (PSRL(), "varibad_grid", 50_000),
    (PSRL(), "dark_room", 5_000),
    (PSRL(), "good_arm_hard", 50_000),
    (Random(), "GC", 30_000),
    (EGreedy(), "GC", 30_000),
    (BAMCP(simulations=10), "GC", 300),
]
COVERED = [Random(), PSRL(), EGreedy(epsilon=0), EGreedy(epsilon=0.1), Softmax(temperature=0.1), Optimal()]
EPISODES, SAMPLE = 20_000, 20


def record(agent, test, episodes, folder):
    (path := Path(folder, "histories.h5")).unlink(missing_ok=True)
    return brlbench.record(agent, test=test, episodes=episodes, path=path, bayes_q=False, cores=1, progress=False)


def timed(function, *arguments, **keys):
    started = time.process_time()
    return function(*arguments, **keys), time.process_time() - started


def speed(folder):
    print("| Agent | Test | `record`, ns a step | Speed beside `evaluate` | Beside the bare loop |")
    for agent, test, episodes in TIMED:
        record(agent, test, episodes // 10, folder)  # these two load the compiled code
        brlbench.evaluate(agent, test=test, episodes=episodes // 2)
        score, evaluating = timed(brlbench.evaluate, agent, test=test, episodes=episodes)
        path, recording = timed(record, agent, test, episodes, folder)
        steps = episodes * attributes_of(path)["horizon"]
        ratios = f"{evaluating / recording:.2f} | {score.online_seconds * episodes / recording:.2f}"
        print(f"| {type(agent).__name__} | {test} | {1e9 * recording / steps:.0f} | {ratios} |", flush=True)


def coverage(folder):
    """One long run is cut into small samples. The truth is that run's mean."""
    print("| Agent | Test | Score | `evaluate` | Covered | Half-width | Plain: covered | Half-width |")
    for test in ("good_arm_hard", "varibad_grid"):
        for agent in COVERED:
            score = brlbench.grade(record(agent, test, EPISODES, folder), test=test)
            played = brlbench.evaluate(agent, test=test, episodes=EPISODES // 4)
            row = [f"{each.adjusted_mean:.3f} ± {each.adjusted_half_width:.3f}" for each in (score, played)]
            samples = samples_of(score._outcomes, stakes_of(score._setting))
            for name in ("adjusted_return", "discounted_return"):
                parts = np.arange(EPISODES).reshape(-1, SAMPLE)
                means, widths = np.transpose([samples[name].take(rows).estimate() for rows in parts])
                row += [f"{np.mean(abs(means - score.adjusted_mean) <= widths + 1e-9):.1%}", f"{np.median(widths):.2f}"]
            print(f"| {agent!r} | {test} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        {"speed": speed, "coverage": coverage}[sys.argv[1]](temporary)
