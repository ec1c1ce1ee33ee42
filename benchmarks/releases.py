"""Each kernel's core time beside that of an earlier release: python benchmarks/releases.py PATH/src

Each release plays in a process of its own, and they take turns. It takes about a minute once both are compiled.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from agents import figure, header, row

import brlbench

ROUNDS = 11
_RIVER = {"test": "riverswim", "prior": "vague", "horizon": 10_000, "reset_every": 20, "discount": 1, "episodes": 16}
_LOOP = {"test": "double_loop", "prior": "sparse", "horizon": 300, "episodes": 1}
WORK = [  # a million steps get solvers of their own size
    ("Random", {}, {"test": "GC", "episodes": 4500}),
    ("Formula", {"formula": "Qmean"}, {"test": "GC", "episodes": 4500}),
    ("Formula", {"formula": "Qmean + Quniform + Qself"}, {"test": "U", "episodes": 4500}),
    ("EGreedy", {}, {"test": "Grid", "episodes": 300}),
    ("BEB", {"beta": 0.5}, {"test": "Grid", "episodes": 300}),
    ("BOLT", {"eta": 1}, {"test": "GC", "episodes": 4500}),
    ("SmarterSampler", {"epsilon": 0.01, "delta": 1}, {"test": "U", "episodes": 100}),
    ("PSRL", {}, _RIVER),
    ("BAMCP", {"simulations": 100}, {"test": "GC", "episodes": 8}),
    ("BAMCP", {"simulations": 100, "depth": 50}, {"test": "Grid", "episodes": 8}),
    ("BAMCP", {"simulations": 50}, _LOOP),
    ("BFS3", {"trajectories": 500, "branching": 2, "depth": 15}, {"test": "GC", "episodes": 1}),
    ("BFS3", {"trajectories": 100, "branching": 3, "depth": 10}, {"test": "Grid", "episodes": 1}),
    ("BFS3", {"trajectories": 50, "branching": 2, "depth": 10}, _LOOP),
]
_PLAYER = """
import json, sys, brlbench.agents
for line in sys.stdin:
    name, parameters, keys = json.loads(line)
    score = brlbench.evaluate(getattr(brlbench.agents, name)(**parameters), **keys)
    print(json.dumps([score.online_seconds, score.mean]), flush=True)
"""


def player(source: Path) -> subprocess.Popen:
    if not (source / "brlbench/__init__.py").exists():  # or the installed release would stand in for it
        sys.exit(f"{source} does not hold the package brlbench")
    command, environment = [sys.executable, "-W", "ignore", "-c", _PLAYER], os.environ | {"PYTHONPATH": str(source)}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)


def play(process: subprocess.Popen, work: tuple) -> list[float]:
    print(json.dumps(work), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline() or sys.exit(f"{work} failed"))


def table(earlier: Path) -> None:
    with player(Path(brlbench.__file__).parents[1]) as now, player(earlier) as before:
        labels, numbers = ["Agent", "Test", "Same mean return"], ["Now, ms", "Then, ms", "Now over then"]
        header("An episode, beside an earlier release", labels, numbers)
        for work in WORK:
            name, parameters, keys = work
            _, *rounds = ([*play(now, work), *play(before, work)] for _ in range(1 + ROUNDS))  # the first compiles
            ours, our_means, theirs, their_means = zip(*rounds, strict=True)
            row(
                f"`{name}({', '.join(f'{key}={value!r}' for key, value in parameters.items())})`",
                f"{keys['test']}, {keys.get('prior', 'accurate')}",
                "yes" if our_means == their_means else "no",
                *(figure(median(times) / 1e-3) for times in (ours, theirs)),
                f"{median(a / b for a, b in zip(ours, theirs, strict=True)):.2f}",
            )


if __name__ == "__main__":
    table(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
