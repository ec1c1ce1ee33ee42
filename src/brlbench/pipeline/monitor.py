"""What a worker is told of how its work goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

from brlbench.arrays import Array

_REPORT_SECONDS = 1


class Monitor:
    """Keeps count. A subclass tells someone."""

    whereabouts: Array | None = None  # where the episode loop keeps the episode and step under way

    def __init__(self) -> None:
        self.left: dict[str, float] = {}  # by item key: units to go
        self.pace: dict[str, float] = {}  # by item key: measured seconds a unit
        self._told = -inf

    @contextmanager
    def watching(self, label: str, seconds: float = inf) -> Iterator[None]:
        """Around code that may crash or hang. A sound episode of it takes about `seconds` at most."""
        yield

    def expect(self, key: str, units: int) -> None:
        """So many units of an item are about to be computed."""
        self.left[key] = self.left.get(key, 0) + units

    def count(self, key: str, units: float, seconds: float | None = None) -> None:
        """So many more are done, in so much time on one rank."""
        self.left[key] = max(0, self.left.get(key, 0) - units)
        if seconds is not None:
            self.pace[key] = seconds / units
        if time.monotonic() - self._told > _REPORT_SECONDS:
            self.report()
            self._told = time.monotonic()

    def report(self) -> None:
        pass
