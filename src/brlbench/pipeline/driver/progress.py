"""How far a run is, from its jobs' notes alone: listing the work folder would be costly on a parallel file system."""

import time
from collections.abc import Iterable, Mapping

from rich import progress as bars
from rich.console import Console

from brlbench.pipeline.notes import Kind, Note
from brlbench.report.text import duration
from brlbench.study.costs import Price

_EVIDENCE_SECONDS = 10  # of work, after start-up and compiling, before a time left is shown
_EVIDENCE_SHARE = 0.01
_SECONDS_BETWEEN_LINES = 30  # where there is no terminal to draw a bar on
Units = Mapping[str, Mapping[str, float]]  # by job, then by item key


class Progress:
    def __init__(self, wanted: Units, prices: Mapping[str, Price]) -> None:
        self._wanted, self._prices = wanted, prices
        self._left = {job: dict(units) for job, units in wanted.items()}
        self._pace: dict[str, float] = {}  # of items whose price was a guess
        self._first: tuple[float, Units] | None = None  # the first sign of work, and what was left

    def update(self, notes: Iterable[Note], now: float) -> None:
        for note in notes:
            if note.kind == Kind.PROGRESS and note.job in self._left:
                self._left[note.job] = self._left[note.job] | note.left
                self._pace |= {key: pace for key, pace in note.pace.items() if self._prices[key].guessed}
                if note.pace and not self._first:
                    self._first = now, dict(self._left)

    def share(self) -> float:
        return 1 - self._seconds(self._left) / whole if (whole := self._seconds(self._wanted)) else 1

    def is_guessed(self) -> bool:
        left = (key for units in self._left.values() for key, count in units.items() if count)
        return any(self._prices[key].guessed and key not in self._pace for key in left)

    def describe(self, now: float) -> str:
        if self.share() == 1:
            return "writing the results"
        status = f"{int(100 * self.share())}% done"
        if not self._first:
            return f"{status}; a first run also compiles the agents"
        elapsed, left = now - self._first[0], self._seconds(self._left)
        done = self._seconds(self._first[1]) - left
        if elapsed < _EVIDENCE_SECONDS or done < _EVIDENCE_SHARE * self._seconds(self._wanted) or self.is_guessed():
            return status
        return f"{status}, about {duration(max(elapsed * left / done, 1))} left"

    def _seconds(self, work: Units) -> float:
        """Of core time."""
        return sum(
            count * self._pace.get(key, self._prices[key].seconds)
            for units in work.values()
            for key, count in units.items()
        )


class Bar(bars.Progress):
    """Shown within a `with`. A log or a notebook gets a line now and then."""

    def __init__(self, console: Console, progress: Progress) -> None:
        self._progress = progress
        columns = bars.SpinnerColumn(), bars.BarColumn(), bars.TextColumn("{task.description}", markup=False)
        apart = {"redirect_stdout": False, "redirect_stderr": False}
        super().__init__(*columns, console=console, transient=True, disable=not console.is_terminal, **apart)  # type: ignore[arg-type]
        self._task, self._printed = self.add_task("starting", total=1), time.monotonic()

    def show(self, notes: Iterable[Note]) -> None:
        self._progress.update(notes, now := time.monotonic())
        status = self._progress.describe(now)
        self.update(self._task, completed=self._progress.share(), description=status)
        if self.disable and now - self._printed >= _SECONDS_BETWEEN_LINES:
            self.console.print(status, soft_wrap=True)
            self._printed = now
