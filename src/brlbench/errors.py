"""The one exception that users see, and help in wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(ValueError):
    """Bad input or a failed run, with a message that names the cause."""


def suggestion(word: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or all of them."""
    by_lower = {name.lower(): name for name in known}
    if close := get_close_matches(str(word).lower()[:100], by_lower, n=1):
        return f"did you mean '{by_lower[close[0]]}'?"
    return f"choose from {', '.join(by_lower.values())}" if by_lower else "there are none"
