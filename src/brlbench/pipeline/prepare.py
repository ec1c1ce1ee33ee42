"""What the driver does before Snakemake plans: lock the folder, freeze the plan, and mark the jobs that are done.

Snakemake sees only marker files. They are made anew at each start from what the workspace really holds,
so a crash, a damaged file or an edited study needs no unlocking and no tidying.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from dataclasses import asdict
from functools import cache
from pathlib import Path

from brlbench.engine.outcomes import take
from brlbench.errors import Error
from brlbench.pipeline.frozen import JOBS, PLAN
from brlbench.pipeline.progress import archived_work
from brlbench.pipeline.publish import is_published
from brlbench.pipeline.stages import DRIVER, driver_identity
from brlbench.pipeline.world import local_launcher
from brlbench.storage import hdf5
from brlbench.storage.archive import write_archive
from brlbench.storage.records import Episodes
from brlbench.storage.workspace import FOLDER, Workspace, gaps, is_whole
from brlbench.study.costs import Cost, estimate_costs
from brlbench.study.expand import read_study
from brlbench.study.jobs import Job, pack
from brlbench.study.plan import Cell, Plan

_SHARD_SECONDS = 600.0
_SERIAL_SHARD_SECONDS = 60.0  # without MPI, cores are filled by running several shards


def prepare(study: Path, out: Path, shard_seconds: float | None = None) -> None:
    plan, costs, workspace = open_run(study, out)
    launcher = local_launcher()
    jobs = pack(plan, costs, shard_seconds or (_SHARD_SECONDS if launcher else _SERIAL_SHARD_SECONDS))
    write_archive(workspace.folder / PLAN, plan)
    table = {
        "study_folder": str(study.parent),
        "launcher": launcher,
        "episode_seconds": {key: cost.episode_seconds for key, cost in costs.items()},
        "jobs": {name: asdict(job) for name, job in jobs.items()},
    }
    with hdf5.replacing(workspace.folder / JOBS) as temporary:
        temporary.write_text(json.dumps(table))
    _mark_finished_jobs(plan, jobs, workspace)
    os.environ[DRIVER] = driver_identity()


@cache
def open_run(study: Path, out: Path) -> tuple[Plan, dict[str, Cost], Workspace]:
    """Check the study, take the folder for this process, and bring in what archives already hold."""
    plan, workspace = read_study(study), Workspace(out / FOLDER)
    costs = estimate_costs(plan, study.parent)
    _lock(workspace.folder)
    _cancel_leftover_jobs(workspace.folder)
    workspace.remove_unfinished_files()
    for cell in plan.cells:
        workspace.whole_pieces(cell)  # names and removes the damaged ones
    _restore_archived_work(plan, workspace, study.parent)
    return plan, costs, workspace


def _restore_archived_work(plan: Plan, workspace: Workspace, study_folder: Path) -> None:
    reused: Counter[Path] = Counter()
    for path, cell, episodes, search in archived_work(plan, workspace, study_folder):
        reused[path] += 1
        if search:
            workspace.write_search(cell, search)
        for run in episodes.runs() if episodes else []:
            assert episodes
            for gap in gaps(run, workspace.pieces(cell)):
                first = int(episodes.outcomes["episode"].searchsorted(gap.start))
                workspace.write_piece(
                    cell, Episodes(take(episodes.outcomes, slice(first, first + len(gap))), episodes.machines)
                )
    for path, cells in reused.items():
        print(f"Reusing results of {cells} of the study's cells from {path}", file=sys.stderr)


def _lock(folder: Path) -> None:
    """The kernel frees this lock when the process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder / "driver.lock", os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        raise Error(f"another run is already using {folder.parent}; wait for it, or stop it") from None


def _cancel_leftover_jobs(folder: Path) -> None:
    """Slurm jobs outlive a killed driver. Ours are those whose log lies in this folder."""
    logs = folder.resolve() / ".snakemake" / "slurm_logs"
    while logs.exists() and shutil.which("squeue"):
        queue = subprocess.run(["squeue", "--me", "-h", "-O", "JobID:32,STDOUT:4096"], capture_output=True, text=True)
        if not (ours := [line.split()[0] for line in queue.stdout.splitlines() if f"{logs}/" in line]):
            return
        subprocess.run(["scancel", *ours], capture_output=True)
        time.sleep(2)


def _mark_finished_jobs(plan: Plan, jobs: dict[str, Job], workspace: Workspace) -> None:
    cells = {cell.id: cell for cell in plan.cells}
    pieces = {cell.id: list(workspace.pieces(cell)) for cell in plan.cells}

    def is_done(stage: str, cell: Cell, wanted: range) -> bool:
        if stage == "pool":
            return all(is_whole(workspace.block_path(cell, number)) for number in wanted)
        return not any(gaps(wanted, pieces[cell.id])) if stage == "shard" else bool(workspace.finished_search(cell))

    done = [
        name
        for name, job in jobs.items()
        if all(is_done(name.partition("/")[0], cells[cell], range(start, stop)) for cell, start, stop in job.work)
    ]
    if len(done) == len(jobs) and is_published(plan, workspace):
        done.append("report")
    for stale in ("done", "logs"):
        shutil.rmtree(workspace.folder / stale, ignore_errors=True)
    (workspace.folder / "results.h5").unlink(missing_ok=True)
    for name in done:
        marker = workspace.folder / "done" / name
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
