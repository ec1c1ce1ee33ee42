"""Check an archive by playing some of its episodes again."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from brlbench.contract.trained import with_training
from brlbench.engine.outcomes import Outcomes, different_episodes, measure
from brlbench.engine.pool import draw_block
from brlbench.engine.script import Script
from brlbench.errors import Error
from brlbench.pipeline.restore import write_new
from brlbench.storage.archive import Archive
from brlbench.storage.merging import merged_studies
from brlbench.study.cells import CeilingWork, Cell, Work
from brlbench.study.expand import read_study
from brlbench.study.loading import loaded_agent
from brlbench.study.plan import Plan
from brlbench.study.reads import changed
from brlbench.tuning.space import space_of


def replay_samples(archive: Archive, count: int, run_code: bool = False) -> Iterator[tuple[Work, list[int] | None]]:
    """For each cell, which of `count` evenly spread episodes come out differently; None if not comparable.

    With `run_code`, users' agents and samplers are loaded from the archive's copies of their files.
    """
    pool = lru_cache(4)(draw_block)
    with tempfile.TemporaryDirectory() as temporary:
        revived = dict(_revived(archive.plan, Path(temporary))) if run_code else {}
        for cell in archive.plan.all_work:
            if not (episodes := archive.episodes(cell)):
                continue
            twins = ((folder, plan, twin) for folder, plan in revived.items() if (twin := _twin(cell, plan)))
            as_it_is = Path(temporary), archive.plan, cell if archive.plan.is_replayable(cell) else None
            folder, plan, twin = as_it_is if as_it_is[2] else next(twins, as_it_is)
            files = {(name, was) for name, was in archive.inputs.get(cell.key, ()) if not name.startswith("$")}
            files = set() if plan is archive.plan else files  # no code runs that could read them
            cwd = next((cwd for cwd in (Path.cwd(), folder) if not changed(files, folder, cwd)), None)
            if not (twin and cwd) or archive.is_unrepeatable(cell):
                yield cell, None
                continue
            setting = plan.judged_setting(twin, archive.training)
            with chdir(cwd), _measure_of(archive, cell, twin, folder) as again:
                different = list(different_episodes(episodes.outcomes, count, partial(again, setting, pool=pool)))
            yield cell, different


def _twin(work: Work, revived: Plan) -> Work | None:
    """The same work. Before format 3, the place of users' code was in no revision and in no sampler's digest."""
    for twin in (each for each in revived.all_work if each.title == work.title or each.key == work.key):
        alike = replace(twin, pool=replace(twin.pool, test_digest=work.pool.test_digest)) if work.pool.sampler else twin
        if (
            isinstance(alike, Cell)
            and isinstance(work, Cell)
            and alike.spec.revision.startswith(f"{work.spec.revision}.")
        ):
            alike = replace(alike, spec=replace(alike.spec, revision=work.spec.revision))
        if alike.key == work.key:
            return twin
    return None


def _revived(plan: Plan, folder: Path) -> Iterator[tuple[Path, Plan]]:
    """Its study, or each that it was merged from, read anew from the archive's files, and by its folder."""
    own = f"{plan.digest}.yaml"
    for study in merged_studies(plan) or [own]:
        try:
            write_new(folder, {own: plan.text.encode(), **plan.files})
            yield (folder / study).parent, read_study(folder / study)
        except Error as error:
            warnings.warn(f"the archive's code cannot be run: {error}", stacklevel=1)


@contextmanager
def _measure_of(archive: Archive, cell: Work, twin: Work, folder: Path) -> Iterator[Callable[..., Outcomes]]:
    if isinstance(cell, CeilingWork):
        yield cell.ceiling.measure
        return
    if cell.is_external and (episodes := archive.episodes(cell)):
        yield partial(measure, Script(outcomes=episodes.outcomes))
        return
    assert isinstance(cell, Cell) and isinstance(twin, Cell)
    with loaded_agent(twin, folder) as agent:
        picked = space_of(agent).choose(search.chosen) if (search := archive.search(cell)) else agent
        yield partial(measure, with_training(picked, archive.training(cell)))
