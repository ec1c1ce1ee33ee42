"""Write the suite's stored figures, and the manual's picture of them, from two finished runs.

python docs/suite_references.py results/suite_optima results/suite
"""

import sys
from pathlib import Path

import pandas as pd

import brlbench
from brlbench.report.data.brackets import EXACT, FLOOR
from brlbench.report.figures.suite import suite_chart
from brlbench.study.suite import PROBLEMS, VERSION, references_file


def row(cell, kind, agent, score, half_width, method):
    about = {"test": cell.test, "kind": kind, "agent": agent, "score": score, "half_width": half_width}
    problem = {**cell.protocol._asdict(), "test_digest": cell.pool.test_digest}
    return about | {"method": method, **problem, "cell_key": cell.key if kind == "baseline" else ""}


def played(results, kind_of):
    """Of the cells without `optimum`."""
    for each in results.summary.itertuples():
        if not (cell := results.cell(each.cell)).scoring.has_optimum:
            assert each.complete, f"{cell.title} is unfinished"
            method = f"{each.episodes:,} MDPs" + f", with {each.chosen}".replace('"', "") * (each.chosen != "{}")
            yield row(cell, kind_of(cell), cell.agent, each.adjusted_mean, each.adjusted_half_width, method)


def bracketed(results):
    for cell in results.plan.baselines:
        if cell.agent == "random":
            bracket = results.brackets[cell.experiment, cell.test]
            best = bracket.limits.get(EXACT) or bracket.limits[FLOOR]
            yield row(cell, "random", "random", *bracket.random, f"{cell.episodes:,} MDPs")
            yield row(cell, best.kind, "", best.value, best.half_width, best.method)


if __name__ == "__main__":
    optima, baselines = map(brlbench.load, sys.argv[1:])
    rows = [*bracketed(optima), *played(optima, lambda cell: cell.experiment), *played(baselines, lambda _: "baseline")]
    rows.sort(key=lambda each: list(PROBLEMS).index(each["test"]))
    pd.DataFrame(rows).to_csv(references_file(VERSION), index=False, float_format="%.9g")
    suite_chart(baselines.standings._replace(own=[])).save(6.75, Path(__file__).parent / "figures/suite.png")
