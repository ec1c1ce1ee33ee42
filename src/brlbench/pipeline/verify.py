"""Check an archive by playing some of its episodes again."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from brlbench.agents.trained import with_training
from brlbench.engine.outcomes import Outcomes, different_episodes, measure
from brlbench.engine.pool import draw_block
from brlbench.errors import Error
from brlbench.pipeline.restore import write_new
from brlbench.storage.archive import Archive
from brlbench.study.expand import read_study
from brlbench.study.loading import loaded_agent
from brlbench.study.plan import Cell, Plan
from brlbench.study.reads import changed
from brlbench.tuning.space import space_of


def replay_samples(archive: Archive, count: int, run_code: bool = False) -> Iterator[tuple[Cell, list[int] | None]]:
    """For each cell, which of `count` evenly spread episodes come out differently; None if not comparable.

    With `run_code`, users' agents and samplers are loaded from the archive's copies of their files.
    """
    pool = lru_cache(4)(draw_block)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        revived = _revived(archive.plan, folder) if run_code else None
        for cell in archive.plan.all_cells:
            if not (episodes := archive.episodes(cell)):
                continue
            plan = archive.plan if archive.plan.is_replayable(cell) else revived
            twin = cell if plan is archive.plan else _twin(cell, plan)
            files = {(name, was) for name, was in archive.inputs.get(cell.key, ()) if not name.startswith("$")}
            cwd = next((cwd for cwd in (Path.cwd(), folder) if not changed(files, folder, cwd)), None)
            if not (plan and twin and cwd) or archive.is_unrepeatable(cell):
                yield cell, None
                continue
            setting = plan.judged_setting(twin, archive.training)
            with chdir(cwd), _measure_of(archive, cell, twin, folder) as again:
                different = list(different_episodes(episodes.outcomes, count, partial(again, setting, pool=pool)))
            yield cell, different


def _twin(cell: Cell, revived: Plan | None) -> Cell | None:
    """The same work. Earlier releases left the place of the code out of a revision, and out of a sampler's digest."""
    for twin in revived.all_cells if revived else []:
        is_alike = (twin.test, twin.agent) == (cell.test, cell.agent) and f"{twin.revision}.".startswith(
            f"{cell.revision}."
        )
        test = cell.test_digest if cell.sampler else twin.test_digest
        if is_alike and replace(twin, revision=cell.revision, test_digest=test).key == cell.key:
            return twin
    return None


def _revived(plan: Plan, folder: Path) -> Plan | None:
    """The study read anew from the archive's files."""
    try:
        study, *_ = write_new(folder, {f"{plan.digest}.yaml": plan.text.encode(), **plan.files})
        return read_study(study)
    except Error as error:
        warnings.warn(f"the archive's code cannot be run: {error}", stacklevel=1)
        return None


@contextmanager
def _measure_of(archive: Archive, cell: Cell, twin: Cell, folder: Path) -> Iterator[Callable[..., Outcomes]]:
    if cell.ceiling:
        yield cell.ceiling.measure
        return
    with loaded_agent(twin, folder) as agent:
        picked = space_of(agent).choose(search.chosen) if (search := archive.search(cell)) else agent
        yield partial(measure, with_training(picked, archive.training(cell)))
