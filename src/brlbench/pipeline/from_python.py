"""`brlbench.compare` and `brlbench.run`: the workflow's stages, without Snakemake or MPI."""

import shutil
import sys
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
from loky import cpu_count
from rich.console import Console

from brlbench import shipped
from brlbench.errors import Error
from brlbench.pipeline import stages
from brlbench.pipeline.context import Monitor
from brlbench.pipeline.driver.progress import Bar, Progress
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.processes import Processes
from brlbench.pipeline.publish import is_published, publish
from brlbench.pipeline.warm_up import warm_up
from brlbench.pipeline.workers import Workers
from brlbench.report.loading import load, temporary_results
from brlbench.report.results import Results
from brlbench.storage.archive import NAME, write_archive
from brlbench.study.cells import slug
from brlbench.study.document import Document
from brlbench.study.in_hand import study_from, warn_of_the_unseen
from brlbench.study.loading import Loader
from brlbench.study.sources import Sources


def compare(
    agents: Any,
    *,
    test: Any = None,
    prior: Any = None,
    out: str | Path | None = None,
    cores: int = 1,
    progress: bool = True,
    **keys: Any,
) -> Results:
    """Run agents on the same MDPs.

    Parameters
    ----------
    agents : list, or dict by name
        Instances, or entries of a study.
    test, prior : anything that `distribution` takes, or a list of such
    out : path
        A folder for the work, the archive and the report. A later call computes only what is new or edited. Without
        one, nothing is kept unless you `save` it, except an external agent's decisions, in results/decisions.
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
    if out is not None:
        return run(study, out=out, cores=cores, progress=progress)

    def compute(archive: Path) -> None:
        document, sources = study_from(study)
        if (work := Run(document, sources, archive.parent)).plan.journalled:
            warn_of_the_unseen(sources)
            work.workspace.keep_journals_in(shipped.output_folder("decisions", None))
        with _computed(work, cores, progress):
            write_archive(archive, work.plan, work.workspace)
        shutil.rmtree(work.workspace.folder)

    return temporary_results(compute)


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
    warn_of_the_unseen(sources)
    with _computed(Run(document, sources, folder), cpu_count() if cores is None else cores, progress) as done:
        if not is_published(done.plan, done.workspace):
            write_archive(staged := done.workspace.folder / NAME, done.plan, done.workspace)
            publish(staged, done.workspace)
    return load(folder)


@contextmanager
def workers_for(run: Run, keys: Collection[str], cores: int, progress: bool) -> Iterator[Workers]:
    """Within this, the run has its folder, and `progress` shows how far the items with these keys are."""
    if not isinstance(cores, int) or cores < 1:
        raise Error(f"cores: expected a whole number of 1 or more, not {cores!r}")
    with ExitStack() as stack:
        stack.callback(run.end)
        run.begin(say=partial(print, file=sys.stderr) if progress else lambda _: None)
        context, is_shared = run.context(), cores > 1 and _can_be_pickled(run.loader)
        if progress:
            wanted = {key: sum(map(len, units)) for key, units in run.missing().items() if key in keys}
            console = Console(stderr=True, force_jupyter=False, highlight=False)
            bar = stack.enter_context(Bar(console, Progress({"": wanted}, run.prices())))
            context.monitor = Monitor(lambda note: bar.show([note]))
        yield stack.enter_context(closing(Processes(context, cores))) if is_shared else Workers(context)


@contextmanager
def _computed(run: Run, cores: int, progress: bool) -> Iterator[Run]:
    """Within this, all its work is done and the folder is still its own."""
    with workers_for(run, run.items, cores, progress) as workers:
        warm_up(workers, run.items)
        stages.compute_whole(workers)
        yield run


def _can_be_pickled(loader: Loader) -> bool:
    try:
        return bool(cloudpickle.dumps(loader))
    except Exception as error:  # a user's object may raise anything
        warnings.warn(f"only one core is used, since an agent or a problem cannot be pickled: {error}", stacklevel=7)
        return False
