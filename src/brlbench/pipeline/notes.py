"""Small records by which jobs tell the driver how they fare. The driver searches a log only for Slurm's own words."""

import hashlib
import json
import os
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path


class Kind(StrEnum):
    """Failures come first, the most telling at the top: when one rank fails, the others are stopped."""

    ERROR = "error"  # an exception, or a refusal
    CRASH = "crash"  # a rank died
    SCHEDULER = "scheduler"  # how Slurm says that the job ended
    STOP = "stop"  # a rank was asked to end
    WARNING = "warning"
    PROGRESS = "progress"


FAILURES = [Kind.ERROR, Kind.CRASH, Kind.SCHEDULER, Kind.STOP]


@dataclass
class Note:
    kind: Kind
    job: str
    text: str = ""
    left: dict[str, float] = field(default_factory=dict)  # of progress: the job's units to go, by item key
    pace: dict[str, float] = field(default_factory=dict)  # of progress: measured seconds a unit, by item key
    time: float = field(default_factory=time.time)

    @property
    def may_change(self) -> bool:
        return self.kind == Kind.PROGRESS and any(self.left.values())


class Notes:
    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder / "notes"
        self._seen: dict[str, Note] = {}

    def write(self, note: Note) -> None:
        """Over any of the same kind, job and text. A note that cannot be written must not end a job."""
        name = hashlib.sha256(json.dumps([note.kind, note.job, note.text]).encode()).hexdigest()[:16]
        temporary = self._folder / f".{uuid.uuid4().hex}"
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            temporary.write_text(json.dumps(asdict(note)))
            temporary.replace(self._folder / name)

    def tell(self, kind: Kind, job: str, text: str) -> None:
        """From within the job, so to its log too."""
        self.write(Note(kind, job, text))
        with suppress(OSError):  # a full disk, or a launcher that is gone
            print(f"{kind}: {text}", flush=True)

    def read(self) -> list[Note]:
        """Oldest first. Lists one folder, and opens only what is new or under way. What fails is read next time."""
        with suppress(OSError):
            for name in os.listdir(self._folder):  # noqa: PTH208 (no path is built for a note already seen)
                if not name.startswith(".") and (name not in self._seen or self._seen[name].may_change):
                    with suppress(OSError, ValueError):
                        self._seen[name] = Note(**json.loads((self._folder / name).read_text()))
        return sorted(self._seen.values(), key=lambda note: note.time)
