"""Comparisons of agents. They are paired, except with a graded log, which met other MDPs."""

from collections.abc import Collection
from itertools import combinations, compress

import numpy as np
import pandas as pd

from brlbench.arrays import Array
from brlbench.engine.measures import MEASURES
from brlbench.stats.intervals import Sample
from brlbench.stats.paired import Difference, PairedTest, holm

GROUP = ["experiment", "test", "prior"]
COLUMNS = ["agent_a", "agent_b", *PairedTest._fields, "p_holm"]
SIGNIFICANCE = 0.05

Played = tuple[Array, Sample]  # the numbers of an agent's episodes, and its values in them


def compare(agents: dict[str, Played], logs: Collection[str] = ()) -> pd.DataFrame:
    """A t-test for each pair of agents: a paired one on the episodes that both ran, unless either is among `logs`."""
    paired = {(a, b): a not in logs and b not in logs for a, b in combinations(agents, 2)}
    pairs = {
        (a, b): Difference.of(*_in_common(agents[a], agents[b]))
        if is_paired
        else Difference.unpaired(agents[a][1], agents[b][1])
        for (a, b), is_paired in paired.items()
    }
    table = pd.DataFrame([(*names, *pair.test()) for names, pair in pairs.items()], columns=COLUMNS[:-1])
    table["p_holm"] = holm(table["p_value"].to_numpy(float))
    close = table.index[is_close := table["p_holm"] >= SIGNIFICANCE]
    # Holm's correction would test the first of these at this level.
    needed = [pair.episodes_needed(SIGNIFICANCE / len(close)) for pair in compress(pairs.values(), is_close)]
    return table.assign(episodes_needed=pd.Series(needed, close, float), paired=list(paired.values()))


def _in_common(first: Played, second: Played) -> tuple[Sample, Sample]:
    (a_episodes, a), (b_episodes, b) = first, second
    if np.array_equal(a_episodes, b_episodes):
        return a, b
    _, in_a, in_b = np.intersect1d(a_episodes, b_episodes, assume_unique=True, return_indices=True)
    return a.take(in_a), b.take(in_b)


def among_the_best(summary: pd.DataFrame, comparisons: pd.DataFrame) -> pd.Series:
    """Whether each cell is within its budgets and not significantly worse than the best such cell of its group."""
    ranked = summary[summary["within_budget"] & (summary["episodes"] > 1)]
    merit = pd.Series(np.nan, ranked.index)
    for name, measure in MEASURES.items():
        merit = merit.mask(ranked["measure"] == name, measure.merit(ranked))
    best = ranked.loc[ranked.assign(merit=merit).groupby(GROUP)["merit"].idxmax(), [*GROUP, "agent"]]
    significant = comparisons[comparisons["p_holm"] < SIGNIFICANCE]
    a_wins = significant["difference"] * [MEASURES[name].sign for name in significant["measure"]] > 0
    verdicts = significant[GROUP].assign(
        agent=significant["agent_a"].where(a_wins, significant["agent_b"]),
        loser=significant["agent_b"].where(a_wins, significant["agent_a"]),
    )
    beaten = set(verdicts.merge(best)[[*GROUP, "loser"]].itertuples(index=False, name=None))
    names = summary[[*GROUP, "agent"]].itertuples(index=False, name=None)
    return pd.Series([name not in beaten for name in names], summary.index) & summary.index.isin(ranked.index)
