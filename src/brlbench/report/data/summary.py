"""summary.csv, seeds.csv and the comparisons, from an archive."""

import json
from collections import defaultdict
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from brlbench.engine.measures import MEASURES, PLAIN_SCORE, SCORE, TOTAL_REWARD, Measure
from brlbench.report.data.brackets import GAP_COLUMNS, NO_BRACKET, Brackets
from brlbench.report.data.comparisons import GROUP, TEST_COLUMNS, among_the_best, compare
from brlbench.report.data.seeds import Seeds
from brlbench.report.data.sweeps import sweeps_in
from brlbench.stats.intervals import Estimate
from brlbench.storage.archive import Archive
from brlbench.storage.records import Machine, without_repeats
from brlbench.study.cells import Cell

NAMES = [*GROUP, "agent"]
BETWEEN_PRIORS = ["experiment", "test", "agent", "prior_a", "prior_b", *TEST_COLUMNS]


class Summarised(NamedTuple):
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    machines: list[Machine]


def summarise(archive: Archive, brackets: Brackets) -> Summarised:
    """One pass, which holds only one group's samples at a time."""
    all_rows, pairs, machines = [], [], []
    for _, cells in groupby(archive.plan.cells, attrgetter(*GROUP)):
        rows, played, logs = [], {}, set()
        for seeds in Seeds.among(archive, cells):
            cell, measure = seeds.cells[0], MEASURES[seeds.cells[0].scoring.measure]
            rows.append(row := _row(seeds))
            machines += seeds.machines
            if brackets:
                bracket = brackets[cell.experiment, cell.test] if cell.scoring.has_optimum else NO_BRACKET
                score = Estimate(row[SCORE.mean], row[SCORE.half_width])
                row |= zip(GAP_COLUMNS, (*bracket.gap(score), *bracket.share(score)), strict=True)
            if seeds.samples:
                played[cell.agent] = seeds.episodes, seeds.samples[measure.sample]
            if cell.is_log:
                logs.add(cell.agent)
        pairs.append(compare(played, logs).assign(**{name: row[name] for name in [*GROUP, "measure"]}))
        best = among_the_best(rows, pairs[-1], measure)
        all_rows += [row | {"among_best": row["agent"] in best} for row in rows]
    paired = ["paired"] * any(cell.is_log for cell in archive.plan.cells)
    summary, comparisons = pd.DataFrame(all_rows), stack(pairs, [*GROUP, "agent_a", "agent_b", *TEST_COLUMNS, *paired])
    swept = {sweep.column: summary[sweep.role].map(sweep.values) for sweep in sweeps_in(summary)}
    return Summarised(summary.assign(**swept), comparisons, without_repeats(machines))


def compare_priors(archive: Archive, experiment: str, test: str, measure: Measure) -> pd.DataFrame:
    """Each agent's pairs of priors. It takes a pass of its own, so as to hold one agent's samples at a time."""
    cells, tables = defaultdict(list), []
    for cell in archive.plan.cells:
        if (cell.experiment, cell.test) == (experiment, test) and not cell.is_log:
            cells[cell.agent].append(cell)
    for theirs in cells.values():
        if len({cell.prior for cell in theirs}) < 2:
            continue
        played = {
            seeds.cells[0].prior: (seeds.episodes, seeds.samples[measure.sample])
            for seeds in Seeds.among(archive, theirs)
            if measure.sample in seeds.samples
        }
        pairs = compare(played).rename(columns={"agent_a": "prior_a", "agent_b": "prior_b"})
        tables.append(pairs.assign(**names_of(theirs[0]), measure=theirs[0].scoring.measure))
    return stack(tables, BETWEEN_PRIORS)


def each_seed(archive: Archive) -> pd.DataFrame:
    rows = [
        _row(Seeds(archive, [cell])) | {"seed": cell.offline.repeat + 1}
        for cell in archive.plan.cells
        if cell.offline.repeats > 1
    ]
    estimates = [name for m in (PLAIN_SCORE, *MEASURES.values()) for name in (m.mean, m.half_width)]
    times = ["offline_seconds", "online_seconds"]
    return pd.DataFrame(rows, columns=["cell", *NAMES, "seed", "episodes", *estimates, *times, "chosen"])


def seconds_alone(rows: pd.DataFrame) -> pd.Series:
    """The time that an episode takes when it is played alone, which is what a budget is about."""
    return rows["latency_seconds"].fillna(rows["online_seconds"])


def names_of(cell: Cell) -> dict[str, Any]:
    return {"cell": cell.id} | {key: getattr(cell, key) for key in NAMES}


def stack(frames: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    frames = [frame for frame in frames if len(frame)]
    return pd.concat(frames, ignore_index=True).reindex(columns=columns) if frames else pd.DataFrame(columns=columns)


def _row(seeds: Seeds) -> dict[str, Any]:
    """The columns of the first release come first, up to `among_best`."""
    cell, episodes = seeds.cells[0], len(seeds.episodes)
    found = defaultdict(Estimate, {name: sample.estimate() for name, sample in seeds.samples.items()})

    def estimates(*measures: Measure) -> dict[str, float]:
        return {
            name: value for m in measures for name, value in zip((m.mean, m.half_width), found[m.sample], strict=True)
        }

    def seconds(name: str) -> float:
        """A mean over the episodes that were timed."""
        return pd.Series(np.concatenate([[], *(stored.outcomes.get(name, []) for stored in seeds.stored)])).mean()

    offline, online, latency = seeds.offline_seconds(), seconds("seconds"), seconds("latency")
    spent = {
        "offline": offline,
        "online_per_decision": (online if np.isnan(latency) else latency) / cell.protocol.horizon,
    }
    return {
        **names_of(cell),
        "type": cell.spec.type,
        "parameters": json.dumps(cell.spec.parameters, ensure_ascii=False),
        "episodes": episodes,
        "complete": len(seeds.stored) == len(seeds.cells) and (episodes == cell.episodes or seeds.is_precise),
        **estimates(PLAIN_SCORE, SCORE, TOTAL_REWARD),
        "offline_seconds": offline,
        "online_seconds": online,
        "chosen": seeds.chosen(),
        "optimal_value": found["optimal_value"].mean,
        "horizon": cell.protocol.horizon,
        "compiled": cell.spec.compiled,
        "cpu": "; ".join(sorted({machine["cpu"] for machine in seeds.machines})),
        "within_budget": not any(limit and spent[name] > limit for name, limit in cell.scoring.budgets.items()),
        "among_best": False,  # until its group is compared
        "measure": cell.scoring.measure,
        **estimates(*MEASURES.values()),
        "optimal_value_half_width": found["optimal_value"].half_width,
        "latency_seconds": latency,
        "repeats": cell.offline.repeats,
    }
