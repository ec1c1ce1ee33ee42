"""Comparisons of agents. They are paired, except with a graded log, which met other MDPs."""

from collections.abc import Collection
from itertools import combinations, compress
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from brlbench.arrays import Array
from brlbench.engine.measures import Measure
from brlbench.stats.intervals import Sample
from brlbench.stats.paired import holm, paired_test, unpaired_test

GROUP = ["experiment", "test", "prior"]
_FOUND = ["episodes", "difference", "half_width", "p_value"]
TEST_COLUMNS = [*_FOUND, "p_holm", "measure", "episodes_needed"]
SIGNIFICANCE = 0.05

Played = tuple[Array, Sample]  # the numbers of an agent's episodes, and its values in them


def compare(agents: dict[str, Played], logs: Collection[str] = ()) -> pd.DataFrame:
    """A t-test for each pair of agents: a paired one on the episodes that both ran, unless either is among `logs`."""
    paired = {(a, b): a not in logs and b not in logs for a, b in combinations(agents, 2)}
    tests = [
        paired_test(*_in_common(agents[a], agents[b])) if is_paired else unpaired_test(agents[a][1], agents[b][1])
        for (a, b), is_paired in paired.items()
    ]
    rows = [names + found for names, found in zip(paired, map(attrgetter(*_FOUND), tests), strict=True)]
    table = pd.DataFrame(rows, columns=["agent_a", "agent_b", *_FOUND])
    table["p_holm"] = holm(table["p_value"].to_numpy(float))
    close = table.index[is_close := table["p_holm"] >= SIGNIFICANCE]
    # Holm's correction would test the first of these at this level.
    needed = [test.episodes_needed(SIGNIFICANCE / len(close)) for test in compress(tests, is_close)]
    return table.assign(episodes_needed=pd.Series(needed, close, float), paired=list(paired.values()))


def _in_common(first: Played, second: Played) -> tuple[Sample, Sample]:
    (a_episodes, a), (b_episodes, b) = first, second
    if np.array_equal(a_episodes, b_episodes):
        return a, b
    _, in_a, in_b = np.intersect1d(a_episodes, b_episodes, assume_unique=True, return_indices=True)
    return a.take(in_a), b.take(in_b)


def among_the_best(rows: list[dict[str, Any]], pairs: pd.DataFrame, measure: Measure) -> set[str]:
    """The agents of a group that are within their budgets, and not significantly worse than the best such agent."""
    merits = {row["agent"]: measure.merit(row) for row in rows if row["within_budget"] and row["episodes"] > 1}
    best = max(merits, key=merits.__getitem__, default=None)
    tests = zip(pairs["agent_a"], pairs["agent_b"], measure.sign * pairs["difference"], pairs["p_holm"], strict=True)
    wins = {(a, b) if lead > 0 else (b, a) for a, b, lead, p in tests if p < SIGNIFICANCE}
    return {agent for agent in merits if (best, agent) not in wins}
