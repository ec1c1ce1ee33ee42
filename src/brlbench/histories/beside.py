"""A copy of an archive in which a graded log is one more cell."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import h5py
from pydantic import TypeAdapter

from brlbench.engine.measures import MEASURES, SCORE
from brlbench.engine.outcomes import Outcomes
from brlbench.engine.setting import Setting
from brlbench.errors import Error
from brlbench.fields import Name, explained
from brlbench.protocol import Protocol
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import Group, groups_of, main_groups
from brlbench.report.loading import temporary_results
from brlbench.report.results import Results
from brlbench.storage import hdf5
from brlbench.storage.archive import Archive, put_episodes, write_plan
from brlbench.storage.records import Episodes
from brlbench.study.cells import EXACT_JUDGE, LOG, AgentSpec, Cell, OfflineStep, digest, slug


def with_log(archive: Archive, name: str, setting: Setting, outcomes: Outcomes) -> Results:
    """The copy lasts as long as the results are held."""
    with explained("name"):
        name = TypeAdapter(Name).validate_python(name)
    if problems := archive.damage():  # a copy gets a new seal
        raise Error(problems[0])
    cells, added = list(archive.plan.cells), []
    for group in _groups_on(archive, setting):
        last = max(place for place, cell in enumerate(cells) if (cell.experiment, cell.test, cell.prior) == group.key)
        added.append(_cell(group, name, outcomes))
        cells.insert(last + 1, added[-1])
    plan, results = replace(archive.plan, cells=cells), partial(_copied, archive, added, outcomes)
    return temporary_results(lambda path: write_plan(path, plan, results, archive.inputs))


def _copied(archive: Archive, added: list[Cell], outcomes: Outcomes, file: h5py.File) -> Iterator[str]:
    with archive.opened() as old:
        for part in {name.partition("/")[0] for name in archive.results}:
            old.copy(part, file)
    yield from sorted(archive.results)
    yield from (put_episodes(file, cell, Episodes(outcomes, [])) for cell in added)


def _groups_on(archive: Archive, setting: Setting) -> list[Group]:
    on_test = [group for group in groups_of(Frames(archive)) if group.first.pool.test_digest == setting.test.digest]
    if not on_test:
        tests = ", ".join(dict.fromkeys(cell.test for cell in archive.plan.cells))
        raise Error(f"these results are on {tests}, and the log was graded on another test")
    if not (alike := [group for group in on_test if group.first.protocol == setting.protocol]):
        raise Error(f"these results have {_keys(on_test[0].first.protocol)}, but the log {_keys(setting.protocol)}")
    return main_groups(alike)


def _keys(protocol: Protocol) -> str:
    return ", ".join(f"{key} {value:.10g}" for key, value in protocol._asdict().items())


def _cell(group: Group, name: str, outcomes: Outcomes) -> Cell:
    like, measure = group.first, MEASURES[group.first.scoring.measure]
    if measure != SCORE and measure.sample not in outcomes:
        raise Error(f"these results are ranked by {measure.label.lower()}, which a log's steps do not tell")
    if name in set(group.rows["agent"]):
        raise Error(f"these results already have an agent named '{name}'; give the log another name")
    return replace(
        like,
        id=f"{slug(like.test, like.prior, name)}-{digest(*group.key, name)[:10]}",
        agent=name,
        episodes=len(outcomes["episode"]),
        judge=like.judge if like.judge == EXACT_JUDGE else None,
        spec=AgentSpec(LOG, {}, hdf5.checksum(outcomes)[:16]),
        offline=OfflineStep(),
        scoring=replace(like.scoring, has_regret=False, curves=None, precision=None),
    )
