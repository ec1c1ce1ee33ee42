"""Follows a run's Slurm jobs, so that every way in which one can end leads to a retry or a clear stop.

Snakemake's plugin waits for ever on a job that was preempted, that Slurm has forgotten or that can never start, and
it spends its retries at once on a refusal.
"""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from brlbench.errors import Error
from brlbench.pipeline.driver import queue, verdicts
from brlbench.pipeline.driver.failure import last_words, lines_of, quoted
from brlbench.pipeline.mpi import START_CURES
from brlbench.pipeline.notes import Kind, Note, Notes

_OUTAGE_SECONDS = 3600  # of the controller, that a run outlasts
_LONGEST_POLL_SECONDS = 60
_POLLS_TO_BE_SURE = 3  # that a job is forgotten, or kept waiting
_BLAMELESS_ENDS = 10  # of one job, that cost it no retry
_CAUSES = (Kind.ERROR, Kind.CRASH)
_FORGOTTEN = queue.Status("FORGOTTEN")


@dataclass(eq=False)
class Job:
    """One submission."""

    key: Any  # the executor's own, and the same for each submission of the same work
    rule: str
    resources: Mapping[str, Any]
    outputs: list[Path]
    logs: list[Path]
    has_retries: bool
    avoids_nodes: bool  # that failed in this run
    number: str = ""
    slurm_log: Path = field(default_factory=Path)
    sent_at: float = field(default_factory=time.time)
    polls: Counter[str] = field(default_factory=Counter)  # in a row, by the cause of its waiting


class Executor(Protocol):
    def submit(self, job: Job) -> None:
        """Again, at no cost to its retries. `accepted` or `refused` is called before this returns."""

    def exclude(self, nodes: set[str]) -> None: ...
    def succeed(self, job: Job) -> None: ...
    def fail(self, job: Job, cause: str, *, may_retry: bool) -> None: ...


class Supervisor:
    def __init__(self, executor: Executor, run_folders: list[Path]) -> None:
        self._executor, self._notes = executor, {folder: Notes(folder) for folder in run_folders}
        self._name_files = [folder.parents[1] / queue.JOB_NAME for folder in run_folders]
        self._unsent: list[tuple[Job, str]] = []  # with what sbatch said
        self._blameless, self._failed_nodes = Counter[Any](), set[str]()
        self._changed, self._answered, self._has_sent = time.monotonic(), time.monotonic(), False

    def begin(self, job_name: str) -> None:
        self._queue = queue.Queue(job_name)
        for path in self._name_files:
            path.write_text(job_name)

    def end(self) -> None:
        with suppress(Error, OSError):  # the next run tries again
            if self._has_sent:
                self._queue.cancel()
            for path in self._name_files:
                path.unlink()

    def sending(self, job: Job) -> None:
        """If this attempt ended before it reached the rule, the last one's log would pass for its own."""
        for log in job.logs:
            with suppress(OSError):
                if log.stat().st_size:  # Snakemake makes an empty one for a job that left none
                    log.replace(log.with_suffix(".previous.log"))

    def accepted(self, job: Job) -> None:
        self._changed, self._has_sent = time.monotonic(), True
        self._queue.clusters |= queue.clusters_of(job.resources)

    def refused(self, job: Job, words: str) -> None:
        if self._has_sent and verdicts.may_pass(words):
            self._note(job, Kind.WARNING, f"Slurm takes no more jobs for now, so they wait here: {words}")
            self._unsent.append((job, words))
        else:
            self._rejected(job, verdicts.refusal(words))

    def pause(self) -> float:
        """Seconds to the next poll: more while nothing happens."""
        return min((time.monotonic() - self._changed) / 10, _LONGEST_POLL_SECONDS)

    def poll(self, jobs: list[Job]) -> list[Job]:
        """Deals with the jobs that have ended, or never will, and gives the others."""
        if not (jobs or self._unsent):
            self._answered = time.monotonic()
            return []
        try:
            statuses = self._queue.statuses()
        except Error as error:
            return self._outlast_outage(jobs, error)
        self._answered = time.monotonic()
        gone = [job for job in jobs if job.number not in statuses]
        statuses |= {job.number: queue.Status("COMPLETED") for job in gone if all(map(Path.exists, job.outputs))}
        statuses |= self._queue.endings([job.number for job in gone if job.number not in statuses])
        going = [job for job in jobs if self._goes_on(job, statuses.get(job.number, _FORGOTTEN))]
        self._send_again(has_jobs=bool(jobs))
        return going

    def _goes_on(self, job: Job, status: queue.Status) -> bool:
        if status.state not in queue.ENDED and self._waits(job, status):
            return True
        self._changed = time.monotonic()
        if status.state == "COMPLETED":
            self._executor.succeed(job)
            return False
        with suppress(Error):  # else a job that Slurm requeues would run beside its retry
            self._queue.cancel(job.number)
        if status.state != "PENDING":
            self._try_again(job, status.state, status.nodes)
        elif verdicts.failed_to_launch(status):
            self._try_again(job, "LAUNCH_FAILED", "")
        else:
            self._rejected(job, verdicts.stuck(job.number, status.reason, job.rule))
        return False

    def _waits(self, job: Job, status: queue.Status) -> bool:
        job.polls = Counter({status.cause: job.polls[status.cause] + 1})
        if job.polls.total() < _POLLS_TO_BE_SURE:
            return True
        age = time.time() - job.sent_at
        if status == _FORGOTTEN or verdicts.failed_to_launch(status) or verdicts.never_starts(status, age):
            return False
        if job.polls.total() == _POLLS_TO_BE_SURE and (delay := verdicts.delay(status.cause, job.rule)):
            self._note(job, Kind.WARNING, delay)
        return True

    def _try_again(self, job: Job, state: str, nodes: str) -> None:
        state = verdicts.true_state(state, [line for log in [job.slurm_log, *job.logs] for line in lines_of(log)])
        ending = verdicts.ending(job.number, state, job.rule)
        if state in verdicts.NODE_FAILURES and nodes:
            self._exclude(self._failed_nodes | queue.failed_among(nodes))
        if state in verdicts.BLAMELESS and self._blameless[job.key] < _BLAMELESS_ENDS:
            self._blameless[job.key] += 1
            self._note(job, Kind.WARNING, f"{ending}; submitting it again")
            self._executor.submit(job)
            return
        heard = self._heard_from(job)
        causes = [note.text for note in heard if note.kind in _CAUSES and note.time > job.sent_at]
        sequel = "trying again" if job.has_retries else "the run will stop when its other jobs have ended"
        self._note(job, Kind.WARNING, f"{ending}; {sequel}{quoted(causes[:1])}")
        if state == "TIMEOUT" and job.resources.get("mpi") and not heard:
            ending += f" before its launcher had started a rank. {START_CURES}"
        else:
            ending += verdicts.advice(state, job.rule, job.resources)
        if state == "FAILED" and not any(map(lines_of, job.logs)):  # before it reached the rule
            ending += last_words(job.slurm_log) or ", and left no log: do the nodes see the output folder?"
        self._note(job, Kind.SCHEDULER, ending)
        self._executor.fail(job, ending, may_retry=True)

    def _rejected(self, job: Job, cause: str) -> None:
        if job.avoids_nodes:  # it may not fit on the others
            self._exclude(set())
            self._executor.submit(job)
        else:
            self._give_up(job, cause)

    def _exclude(self, nodes: set[str]) -> None:
        self._failed_nodes = nodes
        self._executor.exclude(nodes)

    def _give_up(self, job: Job, cause: str) -> None:
        self._note(job, Kind.ERROR, cause)
        self._executor.fail(job, cause, may_retry=False)  # a retry would only ask for more

    def _send_again(self, has_jobs: bool) -> None:
        """A limit on queued jobs passes only if some of ours can leave the queue."""
        for _ in range(len(self._unsent)):
            job, words = self._unsent.pop(0)
            waited = time.monotonic() - self._changed
            if has_jobs or waited < (2 * _LONGEST_POLL_SECONDS if verdicts.is_limit(words) else _OUTAGE_SECONDS):
                before = len(self._unsent)
                self._executor.submit(job)
                if len(self._unsent) > before:
                    return
            else:
                self._give_up(job, verdicts.refusal(words))

    def _outlast_outage(self, jobs: list[Job], error: Error) -> list[Job]:
        if time.monotonic() - self._answered < _OUTAGE_SECONDS:
            for job in jobs[:1]:
                self._note(job, Kind.WARNING, f"Slurm does not answer; waiting for it, an hour at most: {error}")
            return jobs
        unsent, self._unsent = self._unsent, []
        for job in [*jobs, *(job for job, _ in unsent)]:
            self._give_up(job, f"Slurm has not answered for an hour: {error}. The same command continues")
        return []

    def _note(self, job: Job, kind: Kind, text: str) -> None:
        for notes, name in self._names(job):
            notes.write(Note(kind, name, text))

    def _heard_from(self, job: Job) -> list[Note]:
        """What its ranks have noted, in any attempt."""
        about = [note for notes, name in self._names(job) for note in notes.read() if note.job == name]
        return [note for note in about if note.kind not in (Kind.SCHEDULER, Kind.WARNING)]

    def _names(self, job: Job) -> Iterator[tuple[Notes, str]]:
        """A job of ours is named by its marker."""
        for marker in map(Path.resolve, job.outputs):
            for folder in filter(marker.is_relative_to, self._notes):
                yield self._notes[folder], str(marker.relative_to(folder))
