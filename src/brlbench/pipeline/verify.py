"""Check an archive by playing some of its episodes again."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from brlbench.agents.trained import with_training
from brlbench.engine.outcomes import TIMINGS, Outcomes, measure
from brlbench.engine.pool import draw_block
from brlbench.errors import Error
from brlbench.pipeline.restore import write_new
from brlbench.storage.archive import Archive
from brlbench.storage.records import Episodes
from brlbench.study.expand import read_study
from brlbench.study.loading import loaded_agent
from brlbench.study.plan import Cell, Plan
from brlbench.tuning.space import space_of


def replay_samples(archive: Archive, count: int, run_code: bool = False) -> Iterator[tuple[Cell, list[int] | None]]:
    """For each cell, which of `count` evenly spread episodes come out differently; None if not comparable.

    With `run_code`, users' agents and samplers are loaded from the archive's copies of their files.
    """
    pool = lru_cache(4)(draw_block)
    with tempfile.TemporaryDirectory() as folder:
        revived = _revived(archive.plan, Path(folder)) if run_code else None
        same_work = {cell.key: (revived, cell) for cell in revived.all_cells} if revived else {}
        for cell in archive.plan.all_cells:
            if not (episodes := archive.episodes(cell)):
                continue
            if not (source := (archive.plan, cell) if archive.plan.is_replayable(cell) else same_work.get(cell.key)):
                yield cell, None
                continue
            plan, twin = source
            setting = plan.judged_setting(twin, archive.training)
            with _measure_of(archive, twin, Path(folder)) as again:
                different = list(_different(episodes, count, partial(again, setting, pool=pool)))
            yield cell, different


def _revived(plan: Plan, folder: Path) -> Plan | None:
    """The study read anew from the archive's files. A cell that keeps its key has the code that it had."""
    try:
        study, *_ = write_new(folder, {f"{plan.digest}.yaml": plan.text.encode(), **plan.files})
        return read_study(study)
    except Error as error:
        warnings.warn(f"the archive's code cannot be run: {error}", stacklevel=1)
        return None


@contextmanager
def _measure_of(archive: Archive, cell: Cell, folder: Path) -> Iterator[Callable[..., Outcomes]]:
    if cell.ceiling:
        yield cell.ceiling.measure
        return
    with loaded_agent(cell, folder) as agent:
        picked = space_of(agent).choose(search.chosen) if (search := archive.search(cell)) else agent
        yield partial(measure, with_training(picked, archive.training(cell)))


def _different(episodes: Episodes, count: int, compute: Callable[[range], Outcomes]) -> Iterator[int]:
    for row in np.unique(np.linspace(0, len(episodes) - 1, min(count, len(episodes))).astype(int)):
        number = int(episodes.outcomes["episode"][row])
        again = compute(range(number, number + 1))
        stored = {name: values[row] for name, values in episodes.outcomes.items() if name not in TIMINGS}
        if not all(np.array_equal(again[name][0], value, equal_nan=True) for name, value in stored.items()):
            yield number
