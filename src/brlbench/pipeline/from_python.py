"""`brlbench.compare` and `brlbench.run`: the workflow's stages, without Snakemake or MPI."""

import shutil
import sys
import tempfile
import time
import warnings
import weakref
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
from loky import cpu_count
from rich.console import Console

from brlbench import shipped
from brlbench.contract.agent import Agent
from brlbench.contract.hooks import with_defaults
from brlbench.engine.afresh import Revival
from brlbench.errors import Error
from brlbench.pipeline import stages
from brlbench.pipeline.context import Context
from brlbench.pipeline.driver.progress import Bar, Progress
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.monitor import Monitor
from brlbench.pipeline.notes import Kind, Note
from brlbench.pipeline.processes import Processes
from brlbench.pipeline.publish import is_published, publish
from brlbench.pipeline.schedule import PLAN
from brlbench.pipeline.warm_up import warm_up
from brlbench.pipeline.workers import Workers
from brlbench.problems.problem import Problem
from brlbench.report.results import Results, load
from brlbench.storage.archive import NAME, Archive, write_archive
from brlbench.storage.workspace import FOLDER, Workspace
from brlbench.study.cells import Cell, slug
from brlbench.study.costs import estimate_costs
from brlbench.study.document import Document
from brlbench.study.expand import expand_study
from brlbench.study.in_hand import study_from
from brlbench.study.loading import loaded_agent
from brlbench.study.sources import Sources
from brlbench.study.user_code import forget_loaded_code


def compare(
    agents: Any, *, test: Any = None, prior: Any = None, cores: int = 1, progress: bool = True, **keys: Any
) -> Results:
    """Run agents on the same MDPs. Nothing is kept unless you `save` it.

    Parameters
    ----------
    agents : list, or dict by name
        Instances, or entries of a study.
    test, prior : anything that `distribution` takes, or a list of such
    cores : int
        Processes. Their number changes no result.
    progress : bool
    **keys
        Any other keys of a study, such as `episodes`.

    Returns
    -------
    Results
        As from `load`.

    Examples
    --------
    >>> results = brlbench.compare(["random", "egreedy"], test="GC", episodes=60, progress=False)
    >>> results.summary["among_best"].tolist()
    [False, True]
    """
    study = {"name": "comparison", "agents": agents} | keys
    for key, value in (("tests", test), ("priors", prior)):
        if value is not None and study.setdefault(key, value) is not value:
            raise Error(f"give `{key[:-1]}` or `{key}`, not both")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="brlbench-")))
        _compute(*study_from(study), folder, cores, progress, lambda run: _archive(run, folder / NAME))
        shutil.rmtree(folder / FOLDER)
        results = load(folder)
        weakref.finalize(results.archive, stack.pop_all().close)
    return results


def run(
    study: str | Path | Mapping[str, Any],
    *,
    out: str | Path | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Results:
    """What `brlbench run` does on this machine: resume a study, and write its archive and report.

    Parameters
    ----------
    study : a study's file, a shipped study's name, or a dict
    out : path
        The output folder; results/NAME by default.
    cores : int
        All by default.
    progress : bool

    Returns
    -------
    Results

    Examples
    --------
    >>> results = brlbench.run({"tests": "GC", "agents": "random", "episodes": 60}, out="first", cores=1)
    """
    if isinstance(study, Mapping):
        (document, sources), name = study_from(study), slug(str(study.get("name", "study")))
    else:
        path = shipped.find_study(name := str(study))
        document, sources = Document(path), Sources(path.parent)
    folder = shipped.output_folder(name, out)
    _compute(document, sources, folder, cpu_count() if cores is None else cores, progress, _publish)
    return load(folder)


def _archive(run: Run, path: Path) -> None:
    write_archive(path, run.plan, run.workspace)


def _publish(run: Run) -> None:
    if not is_published(run.plan, run.workspace):
        _archive(run, staged := run.workspace.folder / NAME)
        publish(staged, run.workspace)
        staged.unlink()


@dataclass
class _InHand:
    """What no file holds."""

    agents: dict[str, Agent]  # by cell
    problems: dict[str, Problem]  # by digest

    def agent(self, cell: Cell, folder: Path) -> AbstractContextManager[Agent]:
        return nullcontext(self.agents[cell.id]) if cell.id in self.agents else loaded_agent(cell, folder)


class _Context(Context):
    def __init__(self, work: Path, study_folder: Path, unit_seconds: Mapping[str, float], in_hand: _InHand) -> None:
        super().__init__(Archive(work / PLAN).plan, Workspace(work), study_folder, unit_seconds)
        problems = ChainMap(in_hand.problems, self.plan.distributions)  # type: ignore[arg-type]
        self.plan, self._agents = replace(self.plan, distributions=problems), in_hand.agents

    def agent(self, cell: Cell) -> AbstractContextManager[Agent]:
        return nullcontext(self._agents[cell.id]) if cell.id in self._agents else super().agent(cell)

    def revival(self, cell: Cell) -> Revival:
        return nullcontext if cell.id in self._agents else super().revival(cell)


def _compute(
    document: Document, sources: Sources, out: Path, cores: int, progress: bool, finish: Callable[[Run], None]
) -> None:
    if not isinstance(cores, int) or cores < 1:
        raise Error(f"cores: expected a whole number of 1 or more, not {cores!r}")
    forget_loaded_code()
    plan = expand_study(document, sources)
    agents = {
        cell.id: with_defaults(sources.agents[cell.agent], *plan.told(cell))
        for cell in plan.cells
        if cell.agent in sources.agents
    }
    in_hand = _InHand(agents, {problem.digest: problem for problem in sources.problems.values()})
    run = Run(plan, estimate_costs(plan, sources.folder, in_hand.agent), sources.folder, out)
    make_context = partial(_Context, run.workspace.folder, sources.folder, run.unit_seconds(), in_hand)
    with ExitStack() as stack:
        stack.callback(run.end)
        run.begin(say=partial(print, file=sys.stderr) if progress else lambda _: None)
        context = make_context()
        if progress:
            bar = stack.enter_context(Bar(Console(stderr=True, force_jupyter=False, highlight=False)))
            context.monitor = _Shown(run, bar)
        workers = Workers(context)
        if cores > 1 and (recipe := _pickled(make_context)):
            workers = Processes(context, cores, recipe)
            stack.callback(workers.dismiss)
        warm_up(workers, run.items)
        stages.compute_whole(workers)
        finish(run)


def _pickled(make_context: Callable[[], Context]) -> bytes | None:
    try:
        return cloudpickle.dumps(make_context)
    except Exception as error:  # a user's object may raise anything
        warnings.warn(f"only one core is used, since an agent or a problem cannot be pickled: {error}", stacklevel=4)
        return None


class _Shown(Monitor):
    def __init__(self, run: Run, bar: Bar) -> None:
        super().__init__()
        wanted = {key: sum(map(len, units)) for key, units in run.missing().items()}
        self._bar, self._progress = bar, Progress({"": wanted}, run.prices())

    def report(self) -> None:
        self._progress.update([Note(Kind.PROGRESS, "", left=self.left, pace=self.pace)], time.monotonic())
        self._bar.show(self._progress)
