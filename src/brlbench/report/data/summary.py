"""summary.csv and comparisons.csv, from an archive."""

import json
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from brlbench.engine.measures import MEASURES, PLAIN_SCORE, SCORE, TOTAL_REWARD, Measure
from brlbench.report.data.brackets import GAP_COLUMNS, NO_BRACKET, Brackets
from brlbench.report.data.comparisons import COLUMNS, GROUP, among_the_best, compare
from brlbench.report.data.seeds import Seeds
from brlbench.report.data.sweeps import sweeps_in
from brlbench.stats.intervals import Estimate
from brlbench.storage.archive import Archive
from brlbench.storage.records import Machine, without_repeats
from brlbench.study.cells import Cell

NAMES = [*GROUP, "agent"]
BETWEEN_PRIORS = ["experiment", "test", "agent", "prior_a", "prior_b", *COLUMNS[2:], "measure", "episodes_needed"]
_SHOWN = [PLAIN_SCORE, *MEASURES.values()]
_NEWER = [name for m in MEASURES.values() if m not in (SCORE, TOTAL_REWARD) for name in (m.mean, m.half_width)]
# After `among_best`, so that the columns of the first release keep their places.
_LAST = ["measure", *_NEWER, "optimal_value_half_width", "latency_seconds", "repeats"]


@dataclass
class Summarised:
    archive: Archive
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    machines: list[Machine]
    _pairs: dict[tuple[str, ...], pd.DataFrame] = field(default_factory=dict)

    def between_priors(self, experiment: str, test: str, measure: Measure) -> pd.DataFrame:
        """Each agent's pairs of priors. It takes a pass of its own, so as to hold one agent's samples at a time."""
        if (key := (experiment, test, measure.sample)) not in self._pairs:
            cells: dict[str, list[Cell]] = {}
            for cell in self.archive.plan.cells:
                if (cell.experiment, cell.test) == (experiment, test) and not cell.is_log:
                    cells.setdefault(cell.agent, []).append(cell)
            pairs = [_compare_priors(self.archive, theirs, measure) for theirs in cells.values()]
            self._pairs[key] = stack(pairs, BETWEEN_PRIORS)
        return self._pairs[key]


def _compare_priors(archive: Archive, cells: list[Cell], measure: Measure) -> pd.DataFrame:
    played = {
        seeds.cells[0].prior: (seeds.episodes, seeds.samples[measure.sample])
        for seeds in Seeds.among(archive, cells)
        if measure.sample in seeds.samples
    }
    pairs = compare(played).rename(columns={"agent_a": "prior_a", "agent_b": "prior_b"})
    return pairs.assign(**names_of(cells[0]), measure=cells[0].scoring.measure)


def summarise(archive: Archive, brackets: Brackets) -> Summarised:
    """One pass, which holds only one group's samples at a time."""
    rows, pairs, machines = [], [], []
    for (*names, measure), cells in groupby(archive.plan.cells, _group_of):
        played, logs = {}, set()
        for seeds in Seeds.among(archive, cells):
            rows.append(row := _row(seeds))
            machines += seeds.machines
            bracket = brackets[row["experiment"], row["test"]] if seeds.cells[0].scoring.has_optimum else NO_BRACKET
            score = Estimate(row[SCORE.mean], row[SCORE.half_width])
            row |= zip(GAP_COLUMNS, (*bracket.gap(score), *bracket.share(score)), strict=True)
            if seeds.samples:
                played[seeds.cells[0].agent] = seeds.episodes, seeds.samples[MEASURES[measure].sample]
                logs |= {cell.agent for cell in seeds.cells if cell.is_log}
        pairs.append(compare(played, logs).assign(**dict(zip(GROUP, names, strict=True)), measure=measure))
    paired = ["paired"] * any(cell.is_log for cell in archive.plan.cells)
    summary, comparisons = pd.DataFrame(rows), stack(pairs, [*GROUP, *COLUMNS, "measure", "episodes_needed", *paired])
    summary["among_best"] = among_the_best(summary, comparisons)
    columns = [*summary.columns.drop(_LAST + GAP_COLUMNS), *_LAST, *(GAP_COLUMNS if brackets else [])]
    swept = {sweep.column: summary[sweep.role].map(sweep.values) for sweep in sweeps_in(summary)}
    return Summarised(archive, summary[columns].assign(**swept), comparisons, without_repeats(machines))


def each_seed(archive: Archive) -> pd.DataFrame:
    rows = [
        _row(Seeds(archive, [cell])) | {"seed": cell.offline.repeat + 1}
        for cell in archive.plan.cells
        if cell.offline.repeats > 1
    ]
    estimates = [name for m in _SHOWN for name in (m.mean, m.half_width)]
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


def _group_of(cell: Cell) -> tuple[str, ...]:
    return cell.experiment, cell.test, cell.prior, cell.scoring.measure


def _row(seeds: Seeds) -> dict[str, Any]:
    cell, samples, episodes = seeds.cells[0], seeds.samples, len(seeds.episodes)

    def estimate(sample: str, *columns: str) -> dict[str, float]:
        return dict(zip(columns, samples[sample].estimate() if sample in samples else Estimate(), strict=True))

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
        **{name: value for m in _SHOWN for name, value in estimate(m.sample, m.mean, m.half_width).items()},
        "offline_seconds": offline,
        "online_seconds": online,
        "latency_seconds": latency,
        "chosen": seeds.chosen(),
        **estimate("optimal_value", "optimal_value", "optimal_value_half_width"),
        "horizon": cell.protocol.horizon,
        "measure": cell.scoring.measure,
        "repeats": cell.offline.repeats,
        "compiled": cell.spec.compiled,
        "cpu": "; ".join(sorted({machine["cpu"] for machine in seeds.machines})),
        "within_budget": not any(limit and spent[name] > limit for name, limit in cell.scoring.budgets.items()),
    }
