"""The decisions of one episode of an external agent: a line of JSON each, on disk before its step is taken.

A line's seal is a hash of its action and of all that the agent had seen. So a line counts only after the very history
that it answered, and one that is torn or damaged is just never found.
"""

import fcntl
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from brlbench.redaction import redacted


class Decision(NamedTuple):
    step: int
    action: int
    seconds: float
    notes: dict[str, Any]
    seal: str


class Journal:
    """It follows an episode, by `observe`."""

    def __init__(self, content: bytes) -> None:
        self.history: list[tuple[int, int, int, float]] = []
        self._seen, self._by_step = hashlib.sha256(), defaultdict[int, list[Decision]](list)
        for line in content.splitlines():
            with suppress(ValueError, TypeError):
                decision = Decision(**json.loads(line))
                self._by_step[decision.step].append(decision)

    def steps(self) -> set[int]:
        return {step for step, decisions in self._by_step.items() if decisions}

    def recall(self, state: int) -> Decision | None:
        stored = self._by_step[len(self.history)]
        return next((each for each in stored if each.seal == self._seal(state, each.action)), None)

    def write(self, file: BinaryIO, state: int, action: int, seconds: float, notes: dict[str, Any]) -> Decision:
        decision = Decision(len(self.history), action, seconds, _storable(notes), self._seal(state, action))
        file.write(f"{json.dumps(decision._asdict())}\n".encode())
        file.flush()
        os.fsync(file.fileno())
        return decision

    def observe(self, state: int, action: int, next_state: int, reward: float) -> None:
        self.history.append((state, action, next_state, reward))
        self._seen.update(f"{state} {action} {next_state} {reward:.9g};".encode())  # CPUs differ in the last bits

    def _seal(self, state: int, action: int) -> str:
        return hashlib.sha256(self._seen.digest() + f"{state} {action}".encode()).hexdigest()[:16]


def journal_path(folder: Path, episode: int) -> Path:
    return folder / f"{episode}.jsonl"


@contextmanager
def opened(path: Path) -> Iterator[tuple[Journal, BinaryIO]]:
    """For one writer at a time: another job that needs the same episode waits, and then finds it decided."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        with suppress(OSError):  # a cluster's nodes may have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if (content := file.read()) and not content.endswith(b"\n"):
            file.write(b"\n")
        yield Journal(content), file


def _storable(value: Any) -> Any:
    """Whatever the notes hold, the decision must be stored, and no key with it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {redacted(str(name)): _storable(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_storable, value))
    return value if isinstance(value, int | float | None) else redacted(str(value))
