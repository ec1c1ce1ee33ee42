"""Replace the guessed cost of users' agents by a short sample. They run in a child, since they may hang or crash."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from statistics import fmean

from brlbench.pipeline.schedule import PLAN, TIMINGS
from brlbench.pipeline.threads import thread_limits
from brlbench.storage.archive import write_archive
from brlbench.study.cells import Cell
from brlbench.study.costs import Cost, distinct
from brlbench.study.plan import Plan

_LIMIT_SECONDS = 60
_MOST_CELLS = 16


def timed_costs(
    plan: Plan, cells: list[Cell], costs: Mapping[str, Cost], study_folder: Path, cwd: Path
) -> dict[str, Cost]:
    """For those of the cells whose type could be timed. Cells left out of the sample go by the others of their type."""
    by_type: dict[str, list[Cell]] = {}
    for cell in distinct(cell for cell in cells if costs[cell.key].guessed and not cell.offline.training):
        by_type.setdefault(cell.spec.type, []).append(cell)
    spread = (group[:: -(-len(group) // _MOST_CELLS)] for group in by_type.values())
    sample = [cell for turn in zip_longest(*spread) for cell in turn if cell][: max(_MOST_CELLS, len(by_type))]
    seconds = (
        _time(replace(plan, cells=sample, baselines=[], ceilings=[], files={}), study_folder, cwd) if sample else {}
    )
    timed: dict[str, Cost] = {}
    for group in by_type.values():
        if ratios := {c.key: seconds[c.key] / costs[c.key].episode_seconds for c in group if c.key in seconds}:
            timed |= {cell.key: costs[cell.key].times(ratios.get(cell.key, fmean(ratios.values()))) for cell in group}
        else:
            warnings.warn(f"{group[0].agent} could not be timed, so its cost is a guess", stacklevel=1)
    return timed


def _time(plan: Plan, study_folder: Path, cwd: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        write_archive(Path(folder, PLAN), plan)
        Path(folder, TIMINGS).touch()
        words = [sys.executable, "-P", "-m", "brlbench.pipeline.worker.sample", folder, str(study_folder)]
        quiet, env = subprocess.DEVNULL, os.environ | thread_limits(1)  # as in a job
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(words, cwd=cwd, env=env, stdin=quiet, stdout=quiet, stderr=quiet, timeout=_LIMIT_SECONDS)
        records = [json.loads(line) for line in Path(folder, TIMINGS).read_text().splitlines()]
    for error in dict.fromkeys(record["error"] for record in records if "error" in record):
        warnings.warn(error, stacklevel=1)
    return {record["key"]: record["seconds"] for record in records if "seconds" in record}
