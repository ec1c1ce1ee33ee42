"""Why a run failed, from the notes that its jobs left."""

import tempfile
from collections import Counter
from pathlib import Path

from brlbench.pipeline.notes import FAILURES, Kind, Note, Notes
from brlbench.pipeline.schedule import Schedule, log_of
from brlbench.storage.hdf5 import naming_a_full_disk

_PROBE_BYTES = 100_000
_RESUME = "Finished work is kept: the same command continues."


def cause_of_failure(work_folder: Path, schedule: Schedule) -> str | None:
    """None if no job failed."""
    run_folder = work_folder / schedule.run
    unfinished = {job for job in [*schedule.jobs, "aggregate", "report"] if not (run_folder / job).exists()}
    notes = [note for note in Notes(run_folder).read() if note.kind in FAILURES and note.job in unfinished]
    notes = _of_last_attempts(notes)
    is_explained = notes and notes[0].kind == Kind.ERROR
    if not is_explained and (full := _full_disk(work_folder)):  # where no note could be written
        return full
    if notes:
        return _from_notes(notes, work_folder)
    for job in sorted(unfinished):
        if (log := log_of(work_folder, job)).exists():
            return (
                f"the job {job} left no word: it was killed outright, or its launcher could not start it, which "
                f"`brlbench doctor` would show. {_RESUME}\nThe job's log is {log}{last_words(log)}"
            )
    return None


def last_words(log: Path) -> str:
    return quoted(lines_of(log)[-12:])


def lines_of(log: Path) -> list[str]:
    text = log.read_text(errors="replace") if log.exists() else ""
    return [line for line in text.splitlines() if line.strip(" -")]


def quoted(lines: list[str]) -> str:
    return "".join(f"\n  {line}" for line in lines)


def _of_last_attempts(notes: list[Note]) -> list[Note]:
    """Slurm's verdict closes each attempt. What an earlier one died of, a retry may have got past."""
    verdicts, kept = Counter[str](), []
    for note in reversed(notes):
        verdicts[note.job] += note.kind == Kind.SCHEDULER
        if verdicts[note.job] < 2:
            kept.append(note)
    return kept[::-1]


def _from_notes(notes: list[Note], work_folder: Path) -> str:
    first = min(notes, key=lambda note: FAILURES.index(note.kind))
    verdict = [note.text for note in notes if note.kind == Kind.SCHEDULER and note.job == first.job]
    log, text = log_of(work_folder, first.job), first.text
    if first.kind != Kind.ERROR:
        text = ". ".join([text, *(verdict if first.kind == Kind.CRASH else []), _RESUME])
    if not last_words(log):
        return text
    return f"{text}\nThe job's log is {log}{'' if first.kind == Kind.ERROR else last_words(log)}"


def _full_disk(folder: Path) -> str | None:
    """Only writing shows a quota."""
    try:
        with naming_a_full_disk(folder), tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return str(error)
    return None
