"""Numbers and names as text."""

import math
import re
from collections.abc import Callable, Iterable

MISSING = "–"
_UNITS = [("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]


def duration(seconds: float) -> str:
    """To about two figures."""
    for unit, size in _UNITS:
        if (amount := seconds / size) >= 1:
            return f"{amount:.{0 if amount >= 9.95 else 1}f} {unit}"
    return MISSING if math.isnan(seconds) else "0 s"


def estimate(mean: float, half_width: float = math.nan, beside: float = 0, digits: int | None = None) -> str:
    """As in 42.29 ± 0.45, with fewer decimals for wide intervals and more for small numbers.

    A difference from the number `beside` has as many as that. `digits` sets them outright.
    """
    if math.isnan(mean):
        return MISSING
    spread = half_width if half_width > 0 else 0
    decimals = 0 if spread >= 10 or abs(mean) >= 10_000 else 2
    if 0 < (size := max(abs(mean), spread, abs(beside))) < 1:
        decimals = min(8, 2 - math.floor(math.log10(size)))
    if 1e-6 * size < spread < 0.5 * 10**-decimals:  # which would show as 0
        decimals = min(8, -math.floor(math.log10(spread)))
    decimals = decimals if digits is None else digits
    centre = f"{mean:z,.{decimals}f}"
    return centre if math.isnan(half_width) else f"{centre} ± {half_width:,.{decimals}f}"


def signed(change: float, half_width: float, beside: float = 0) -> str:
    return "+" * bool(change > 0) + estimate(change, half_width, beside)


def brief(mean: float, half_width: float, decimals: int = 2) -> str:
    """For a share. The half-width is rounded up, so that none shows as 0."""
    unit = 10**-decimals
    return estimate(
        mean, half_width if math.isnan(half_width) else math.ceil(half_width / unit) * unit, digits=decimals
    )


def listing(names: Iterable[str], most: int = 3, conjunction: str = "and") -> str:
    """Each once, as in "a, b and c", or "a, b and 5 others". Empty if there are none."""
    if len(names := list(dict.fromkeys(names))) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def within(scope: str, title: str) -> str:
    return f"{scope}: {title}" if scope else title


def with_code(text: str, prose: Callable[[str], str], code: Callable[[str], str]) -> str:
    """Render a sentence in which keys of a study stand in backquotes."""
    parts = re.split(r"`([a-z_]+(?:: \w+)?)`", text)
    return "".join((code if place % 2 else prose)(part) for place, part in enumerate(parts))


def one_line(text: str) -> str:
    """Without line breaks or a terminal's control codes."""
    return "".join(character if character.isprintable() else " " for character in text)
