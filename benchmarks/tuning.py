"""How often a search picks a BOLT that is close to the best on GC: python benchmarks/tuning.py [SEEDS [SEARCH]]"""

import sys
from collections import Counter
from functools import cache

import brlbench
from brlbench.agents import BOLT
from brlbench.engine.procedure import Procedure, Tuning
from brlbench.tuning.search import Search

GC, CLOSE = brlbench.distribution("GC"), 0.15


@cache
def score(eta):
    """On MDPs that no search meets, and the same ones for each η."""
    return brlbench.evaluate(BOLT(eta=eta), test=GC, episodes=20_000, seed=987).adjusted_mean


def pick(seed, method):
    agent = BOLT(eta={"tune": {"low": 0.01, "high": 100, "log": True}})
    search = Search(agent, Procedure(seed=seed).setting(GC, GC), Tuning(pulls=5000, search=method))
    return search.winner(search.run()).eta


def main(seeds="30", method="race"):
    picks = Counter(pick(seed, method) for seed in range(1, int(seeds) + 1))
    best = max(map(score, [0.7, 0.75, *picks]))  # a sweep of the whole range peaks at these two
    for eta, count in sorted(picks.items()):
        print(f"η = {eta:g}: {count} seeds, {best - score(eta):.3f} below the best")
    print(f"Within {CLOSE}: {sum(count for eta, count in picks.items() if best - score(eta) <= CLOSE)} of {seeds}")


if __name__ == "__main__":
    main(*sys.argv[1:])
