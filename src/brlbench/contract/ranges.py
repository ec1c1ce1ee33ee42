"""A numeric parameter's range, which an offline search explores."""

from math import floor, log, log10
from typing import Self

from pydantic import Field

from brlbench.errors import Error
from brlbench.fields import Model, Number, explained

_RESOLUTION = 200  # values are rounded to this part of the range or finer, so that they read well


class Range(Model):
    """In place of the list under `tune`. A parameter that takes whole numbers gets whole numbers."""

    low: Number = Field(description="the least value")
    high: Number = Field(description="the greatest value")
    log: bool = Field(False, description="spread the values evenly on a logarithmic scale")

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def at(self, share: float) -> float:
        """The value that lies so far along, from 0 to 1."""
        if share in (0, 1):
            return self.high if share else self.low
        top = self.high + self.is_whole  # each whole number stands for the stretch up to the next
        value = self.low * (top / self.low) ** share if self.log else self.low + (top - self.low) * share
        if self.is_whole:
            return floor(min(value, self.high))
        span = value * min(1, log(top / self.low)) if self.log else top - self.low
        return min(max(round(value, -floor(log10(span / _RESOLUTION))), self.low), self.high)

    def share_of(self, value: float) -> float:
        if self.log:
            return log(value / self.low) / log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def with_ends(self, name: str, low: object, high: object) -> Self:
        """The ends as the agent took them, whose types tell whether it wants whole numbers."""
        if not {type(low), type(high)} <= {int, float}:
            raise Error(f"{name} is not a number, so it has no range; list its values under `tune`")
        return self.model_copy(update={"low": low, "high": high})

    @classmethod
    def read(cls, name: str, written: dict) -> Self:
        with explained(f"the range of {name}", cls.model_fields):
            found = cls.model_validate(written)
            if found.low >= found.high:
                raise Error("`low` must be less than `high`")
            if found.log and found.low <= 0:
                raise Error("with `log`, `low` must be more than 0")
        return found
