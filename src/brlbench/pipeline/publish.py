"""Put finished files in the output folder, each by an atomic rename, and lose none."""

import json
import shutil
import tempfile
import warnings
from datetime import datetime
from pathlib import Path

from brlbench.errors import Error
from brlbench.pipeline.schedule import PLAN, PUBLISHED
from brlbench.storage import hdf5
from brlbench.storage.archive import NAME, Archive, archive_at, write_archive
from brlbench.storage.workspace import FOLDER, Workspace
from brlbench.study.cells import Scoring, Work
from brlbench.study.costs import distinct
from brlbench.study.plan import Plan
from brlbench.study.reads import fingerprint


def report(archive: Path, out: Path) -> list[str]:
    """Make all that comes from an archive, then move it into `out`. Gives the files' names."""
    from brlbench.report.loading import load
    from brlbench.report.outputs import write_report

    results = load(archive)
    with tempfile.TemporaryDirectory() as staged:
        write_report(results, Path(staged))
        names = sorted(str(path.relative_to(staged)) for path in Path(staged).rglob("*") if path.is_file())
        for name in names:
            copy(Path(staged, name), out / name)
    return names


def publish(archive: Path, workspace: Workspace) -> None:
    """Move an archive into the output folder, with its report."""
    out, before, new = workspace.folder.parent, _published(workspace), Archive(archive)
    retract(workspace)
    if (out / NAME).exists() and (_would_lose(out / NAME, new.plan) or _was_redone(out / NAME, new)):
        aside = out / f"results.{datetime.now():%Y%m%d-%H%M%S-%f}.h5"
        copy(out / NAME, aside)
        warnings.warn(
            f"an agent or a setting was changed or removed, so the earlier results are kept as {aside}", stacklevel=1
        )
    copy(archive, out / NAME)
    names = report(archive, out)
    for stale in set(before["files"]) - set(names):
        (out / stale).unlink(missing_ok=True)
    files = {name: fingerprint(out / name) for name in names}
    (workspace.folder / PUBLISHED).write_text(json.dumps({"plan": new.plan.digest, "files": files, "seal": _seal(out)}))
    archive.unlink()


def retract(workspace: Workspace) -> None:
    """What the output folder holds no longer counts as the plan's results."""
    if (manifest := workspace.folder / PUBLISHED).exists():
        manifest.write_text(json.dumps({"plan": None, "files": _published(workspace)["files"]}))


def is_published(plan: Plan, workspace: Workspace) -> bool:
    """With the very archive and report that its run wrote."""
    out, published = workspace.folder.parent, _published(workspace)
    if not _is_finished(plan, workspace) or published.get("seal") != _seal(out):
        return False
    return all(fingerprint(out / name) == was for name, was in published["files"].items())


def _is_finished(plan: Plan, workspace: Workspace) -> bool:
    archive = workspace.folder.parent / NAME
    return _published(workspace)["plan"] == plan.digest and archive.exists() and hdf5.is_sealed(archive)


def report_again(results: Path, out: Path | None) -> tuple[Path, Path]:
    """Of an archive, or of what a run has done so far; that may be under way. Gives the folder and the archive."""
    workspace, archive = Workspace(results / FOLDER, tidies=False), archive_at(results)
    frozen = Archive(workspace.folder / PLAN).plan if (workspace.folder / PLAN).exists() else None
    if frozen and not _is_finished(frozen, workspace):
        out = out or results / "partial"
        if out.resolve() == results.resolve():
            raise Error("an unfinished run's summary cannot go where its results will; choose another --out")
        if (archive := out / NAME).exists() and _would_lose(archive, frozen):
            raise Error(f"{archive} holds other results; choose another folder with --out")
        write_archive(archive, frozen, workspace)
    elif not out:
        is_set_aside = archive.name != NAME and (archive.parent / NAME).exists()  # the report there is another's
        out = archive.with_name(f"{archive.stem}-report") if is_set_aside else archive.parent
    report(archive, out)
    return out, archive


def copy(source: Path, target: Path) -> None:
    with hdf5.replacing(target) as temporary:
        shutil.copyfile(source, temporary)


def _published(workspace: Workspace) -> dict:
    try:
        return json.loads((workspace.folder / PUBLISHED).read_text())
    except (FileNotFoundError, ValueError):
        return {"plan": None, "files": []}


def _seal(out: Path) -> str:
    return hdf5.seal_in(out / NAME).decode()


def _was_redone(old: Path, new: Archive) -> bool:
    """Whether users' code has given other returns under the same key."""
    before, cells = Archive(old), {c.key: c for c in distinct(new.plan.cells) if c.pool.sampler or not c.spec.built_in}
    try:
        pairs = ((before.episodes(c), new.episodes(cells[c.key])) for c in before.plan.cells if c.key in cells)
        returns = ([each.outcomes["discounted_return"] for each in pair if each] for pair in pairs if all(pair))
        return any((a[: len(b)] != b[: len(a)]).any() for a, b in returns)
    except Error:
        return True


def _would_lose(old: Path, new: Plan) -> bool:
    def covers(kept: Work, old: Work) -> bool:
        fine, was = (getattr(each, "scoring", Scoring()) for each in (kept, old))
        is_as_fine = not fine.precision or (fine.measure == was.measure and fine.precision <= (was.precision or 0))
        return kept.episodes >= old.episodes and is_as_fine

    kept: dict[str, list[Work]] = {}
    for cell in new.all_work:
        kept.setdefault(cell.key, []).append(cell)
    try:
        return not all(
            any(covers(each, cell) for each in kept.get(cell.key, [])) for cell in Archive(old).plan.all_work
        )
    except Error:  # damaged or newer: not ours to judge
        return True
