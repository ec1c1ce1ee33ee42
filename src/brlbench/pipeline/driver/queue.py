"""Slurm's own commands: what its queue holds, and emptying it of our jobs."""

import os
import re
import shutil
import subprocess
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from brlbench.errors import Error

JOB_NAME = "slurm.name"  # in the work folder: what its latest run calls its jobs, until they have all ended
ENDED = {
    *("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY"),
    *("PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "SPECIAL_EXIT"),
}
_FILTERS = "SQUEUE_", "SCANCEL_", "SINFO_"
_ANSWER_SECONDS = 60
_ACCOUNTING_SECONDS = 15
_LEAVING_SECONDS = 120


class Status(NamedTuple):
    state: str
    nodes: str = ""
    partitions: str = ""
    reason: str = ""

    @property
    def cause(self) -> str:
        """Of its not having ended."""
        return self.reason if self.state == "PENDING" else self.state


def slurm(*words: str, seconds: float = _ANSWER_SECONDS) -> str:
    """What a command prints. A user's SQUEUE_PARTITION and the like would hide jobs from it."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_FILTERS)}
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=seconds, env=environment)
    except subprocess.TimeoutExpired:
        raise Error(f"{words[0]} gave no answer in {seconds} s") from None
    except FileNotFoundError:
        raise Error(f"there is no {words[0]} command here: is this a Slurm cluster's login node?") from None
    if done.returncode:
        raise Error(done.stderr.strip() or f"{words[0]} failed")
    return done.stdout + done.stderr


@dataclass
class Queue:
    """The jobs of one name."""

    name: str
    clusters: set[str] = field(default_factory=set)

    def statuses(self) -> dict[str, Status]:
        """By number, of those that the controller remembers, which it does for `MinJobAge` after their end."""
        said = self._ask("squeue", "--all", "--array", "--noheader", "--states=all", "--format=%i|%T|%N|%P|%r")
        rows = [line.strip().split("|", 4) for line in said.splitlines()]
        return {row[0]: Status(*row[1:]) for row in rows if len(row) == 5}

    def endings(self, numbers: list[str]) -> dict[str, Status]:
        """From accounting, which may be absent, slow or behind."""
        said, options = "", ["--allocations", "--noheader", "--parsable2", "--format=JobID,State,NodeList"]
        with suppress(Error):
            if numbers:
                said = self._ask("sacct", f"--jobs={','.join(numbers)}", *options, seconds=_ACCOUNTING_SECONDS)
        rows = re.findall(r"^(\d+)\|(\w+).*\|(\S*)", said, re.MULTILINE)  # a state may be "CANCELLED by 1000"
        return {number: Status(state, nodes) for number, state, nodes in rows if state in ENDED}

    def cancel(self, *numbers: str) -> None:
        """Those, or all."""
        self._ask("scancel", "--quiet", *numbers)

    def _ask(self, command: str, *words: str, seconds: float = _ANSWER_SECONDS) -> str:
        clusters = [f"--clusters={','.join(self.clusters)}"] if self.clusters else []
        return slurm(command, f"--name={self.name}", *clusters, *words, seconds=seconds)


def clusters_of(resources: Mapping[str, object]) -> set[str]:
    return {str(resources[name]) for name in ("cluster", "clusters", "slurm_cluster") if resources.get(name)}


def failed_among(nodes: str) -> set[str]:
    """Those of a job's nodes that are out of service; if none is any longer, all."""
    options = "--all", "--noheader", "--Node", "--states=down,drain,fail,no_respond", "--format=node=%N"
    with suppress(Error):
        return set(re.findall(r"^node=(\S+)", slurm("sinfo", f"--nodes={nodes}", *options), re.MULTILINE)) or {nodes}
    return set()


def cancel_leftover_jobs(work_folder: Path) -> None:
    """Slurm jobs outlive a killed driver."""
    record = work_folder / JOB_NAME
    if not (record.exists() and shutil.which("squeue") and (name := record.read_text().strip())):
        return
    jobs, until = Queue(name), time.monotonic() + _LEAVING_SECONDS
    try:
        jobs.cancel()
        while any(status.state not in ENDED for status in jobs.statuses().values()):
            if time.monotonic() > until:
                raise Error(f"they are still in the queue after {_LEAVING_SECONDS} s")
            time.sleep(1)
    except Error as error:  # they could only repeat work: each file is written whole, under the hash of its cause
        warnings.warn(f"jobs of an earlier run, named {name}, may still be running: {error}", stacklevel=1)
    record.unlink()
