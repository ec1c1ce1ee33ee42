"""`brlbench doctor`: try two ranks as a run would start them, and say what works."""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import redirect_stderr, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from snakemake.cli import parse_args

from brlbench.errors import Error
from brlbench.pipeline.driver import launchers, queue, verdicts
from brlbench.pipeline.driver.command import snakemake_arguments
from brlbench.pipeline.driver.failure import lines_of, quoted
from brlbench.pipeline.driver.run import lock_folder

_say = partial(print, flush=True)
_TRY_SECONDS = 40  # for one launcher
_ENDED_WELL = "the launcher ended well"
_QUEUE_SECONDS = 600
_LATENCY_SECONDS = 30  # before a node's files show on this one
_SBATCH_OPTIONS = {
    "slurm_account": "--account",
    "slurm_partition": "--partition",
    "qos": "--qos",
    "constraint": "--constraint",
    "clusters": "--clusters",
}
# As Snakemake leaves a job's environment.
_STRIP = r"""unset $(env | cut -d= -f1 | grep -E '^(SLURM|SRUN|SBATCH)_' | grep -vE '^SLURM_(JOB_?ID|CLUSTER_NAME)$')"""


class _Try(NamedTuple):
    """Of a launcher, or with none, of one rank."""

    launcher: str
    log: Path

    @property
    def ranks(self) -> int:
        return 2 if self.launcher else 1

    def command(self) -> str:
        probe = [sys.executable, "-m", "brlbench.pipeline.worker.probe", str(self.ranks), str(self.log)]
        launch = f"{self.launcher} -n 2 " if self.launcher else ""
        return f"exec env {launch}{shlex.join(probe)}"

    def records(self) -> list[dict[str, str]]:
        return [json.loads(line) for line in lines_of(self.log) if line.startswith('{"host"') and line.endswith("}")]

    def fault(self) -> str | None:
        if split := [record["mpi"] for record in self.records() if "mpi" in record]:
            return split[0]
        if len(self.records()) < self.ranks:
            return f"the ranks did not start, or hung{quoted(lines_of(self.log)[:4])}"
        return None if _ENDED_WELL in lines_of(self.log) else f"it ends badly{quoted(lines_of(self.log)[:4])}"


def examine(out: Path, profile: str | None, extra: list[str]) -> None:
    """Raises the cause, unless a run would work with the settings that were printed."""
    try:
        with redirect_stderr(io.StringIO()) as said:
            options = parse_args([*snakemake_arguments(profile), *extra])[1]
    except (SystemExit, Exception) as error:
        words = said.getvalue().strip().splitlines()[-1:] if isinstance(error, SystemExit) else [str(error)]
        raise Error(f"Snakemake cannot read these settings:{quoted(words)}") from None
    if options.executor not in (None, "local", "slurm"):
        raise Error(f"only local runs and Slurm can be checked, not the executor '{options.executor}'")
    if options.executor == "slurm" and isinstance(options.slurm_array_jobs, str):
        raise Error(verdicts.NO_ARRAYS)
    library, resources = launchers.mpi_library(), _resources_of_a_shard(options)
    _say(f"MPI: {library or 'no library was found, so each job will have one rank'}")
    nearest = next(folder for folder in (out, *out.parents) if folder.exists())
    with tempfile.TemporaryDirectory(prefix=".doctor-", dir=nearest) as name:
        os.close(lock_folder(folder := Path(name)))
        if options.executor == "slurm":
            _examine_cluster(folder, resources, options)
        else:
            tries = _tries(folder, [resources.get("mpi", launchers.local_launcher())])
            _try_here(tries)
            _judge(tries, nearest, alone="`--cores 1`")
    _say("All is well.")


def _resources_of_a_shard(options: Any) -> dict[str, str]:
    known = {"input": [], "attempt": 1, "threads": 1, "rulename": "shard", "async_run": None}
    written = {**(options.default_resources or {}), **(options.set_resources or {}).get("shard", {})}
    wanted = written.keys() & {*_SBATCH_OPTIONS, "slurm_extra", "mpi", "tasks"}
    return {name: str(written[name].evaluate({}, **known).value) for name in wanted}


def _tries(folder: Path, candidates: list[str]) -> list[_Try]:
    """The last has no launcher."""
    distinct = [*dict.fromkeys(filter(None, candidates)), ""]
    return [_Try(launcher, folder / f"{number}.log") for number, launcher in enumerate(distinct)]


def _script(tries: list[_Try]) -> str:
    """Stops at the first that works."""
    lines = []
    for attempt in tries:
        log = shlex.quote(str(attempt.log))
        call = shlex.join(["timeout", "-k", "5", str(_TRY_SECONDS), "sh", "-c", attempt.command()])
        lines.append(f"{call} >{log} 2>&1 </dev/null && echo {_ENDED_WELL} >>{log} && exit")
    return "\n".join([*lines, "true"])


def _try_here(tries: list[_Try]) -> None:
    for attempt in tries:
        with attempt.log.open("a") as log, suppress(subprocess.TimeoutExpired):
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            if not subprocess.call(attempt.command(), shell=True, timeout=_TRY_SECONDS, **streams):
                print(_ENDED_WELL, file=log)
                return


def _examine_cluster(folder: Path, resources: dict[str, str], options: Any) -> None:
    candidates = []
    if launchers.mpi_library() and resources.get("tasks") != "1":
        offered = re.findall(r"\b(?:pmix(?:_v\d+)?|pmi2|cray_shasta|none)\b", queue.slurm("srun", "--mpi=list"))
        offered.sort(key=lambda name: not name.startswith("pmi"))
        candidates = [resources.get("mpi", ""), launchers.slurm_launcher(), *map(launchers.srun, offered)]
    tries = _tries(folder, candidates)
    exports = [f"export {name}={shlex.quote(value)}" for name, value in launchers.slurm_environment().items()]
    (folder / "job.sh").write_text("\n".join(["#!/bin/sh", _STRIP, *exports, _script(tries), ""]))
    _run_job(folder, resources, options, tries[0].ranks)
    until = time.monotonic() + _LATENCY_SECONDS
    while all(attempt.fault() for attempt in tries) and not tries[-1].log.exists():
        if time.monotonic() > until:
            raise Error(_unseen(folder.parent, "the job left no file there"))
        time.sleep(1)
    launcher = _judge(tries, folder.parent, alone="`tasks: 1` under `default-resources` in the profile")
    lines: dict[str, Any] = {
        name: resources[name] for name in ("slurm_account", "slurm_partition") if name in resources
    }
    lines |= {"mpi": f"'{launcher}'"} if launcher else {"tasks": 1}
    _say("These lines of the profile work:\n\ndefault-resources:")
    _say("".join(f"  {name}: {json.dumps(value)}\n" for name, value in lines.items()))
    if launcher != (used := tries[0].launcher):
        raise Error(f"the launcher in use, `{used}`, fails: put those lines in the profile")


def _run_job(folder: Path, resources: dict[str, str], options: Any, ranks: int) -> None:
    jobs = queue.Queue(f"brlbench-doctor-{uuid.uuid4().hex[:8]}", queue.clusters_of(resources))
    words = [f"{option}={resources[key]}" for key, option in _SBATCH_OPTIONS.items() if key in resources]
    settings = {key: getattr(options, f"slurm_{key}") for key in ("qos", "reservation")}
    words += [f"--{key}={value}" for key, value in settings.items() if isinstance(value, str)]
    words += [f"--job-name={jobs.name}", f"--ntasks={ranks}", f"--nodes=1-{ranks}", "--time=5", "--mem-per-cpu=800"]
    words += ["--parsable", "--no-requeue", "--export=ALL", "--output=/dev/null", f"--chdir={folder}"]
    try:
        queue.slurm("sbatch", *words, *shlex.split(resources.get("slurm_extra", "")), str(folder / "job.sh"))
    except Error as error:
        raise Error(verdicts.refusal(str(error))) from None
    account, partition = (resources.get(f"slurm_{key}", "the default") for key in ("account", "partition"))
    _say(f"Slurm: took a job of {ranks} rank{'s' * (ranks > 1)} (account: {account}; partition: {partition})")
    try:
        _wait_for(jobs)
    finally:
        with suppress(Error):
            jobs.cancel()


def _wait_for(jobs: queue.Queue) -> None:
    started, told = time.monotonic(), False
    while statuses := jobs.statuses():
        [(number, status)], waited = statuses.items(), time.monotonic() - started
        if status.state in queue.ENDED:
            return
        if verdicts.never_starts(status, waited):
            raise Error(verdicts.stuck(number, status.reason, "doctor"))
        if waited > _QUEUE_SECONDS:
            raise Error(f"job {number} has not ended ({status.cause}) after {waited / 60:.0f} minutes; try later")
        if status.state == "PENDING" and waited > 15 and not told:
            _say(f"Job {number} waits in the queue ({status.reason}); Ctrl-C cancels it")
            told = True
        time.sleep(min(2 + waited / 20, 15))


def _judge(tries: list[_Try], out: Path, alone: str) -> str:
    """The launcher that works."""
    for attempt in tries:
        if not (fault := attempt.fault()):
            break
        _say(f"Launcher: `{attempt.launcher}` fails: {fault}" if attempt.launcher else f"One rank fails too: {fault}")
    else:
        raise Error(f"brlbench does not start there. Nodes must see its installation, {sys.prefix}")
    hosts = ", ".join(sorted({record["host"] for record in attempt.records()}))
    works = f"Launcher: `{attempt.launcher}` makes one world," if attempt.launcher else "One rank runs"
    _say(f"{works} on {hosts}")
    for record in attempt.records():
        if "folder" in record:
            raise Error(_unseen(out, f"{record['host']}: {record['folder']}"))
        if "cache" in record:
            cure = "Set NUMBA_CACHE_DIR to a folder that it can write"
            raise Error(f"{record['host']} cannot keep compiled code ({record['cache']}). {cure}")
    _say(f"Folders: each rank can write in {out}, and in the cache of compiled code")
    if len(tries) > 1 and not attempt.launcher:
        raise Error(f"no launcher starts this MPI. Load another, or do without: the numbers are the same with {alone}")
    return attempt.launcher


def _unseen(out: Path, sign: str) -> str:
    return f"the nodes cannot write in {out} ({sign}). Choose an --out on a file system that all nodes share"
