"""The one exception that users see, and help in wording it."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from brlbench.installed import BRLBENCH, is_installed


class Error(ValueError):
    """Bad input or a failed run, with a message that names the cause.

    Examples
    --------
    >>> brlbench.distribution("GCC")
    Traceback (most recent call last):
    brlbench.errors.Error: unknown distribution 'GCC'; did you mean 'GC'?
    """


def suggestion(word: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or all of them."""
    by_lower = {name.lower(): name for name in known}
    if close := get_close_matches(str(word).lower()[:100], by_lower, n=1):
        return f"did you mean '{by_lower[close[0]]}'?"
    return f"choose from {', '.join(by_lower.values())}" if by_lower else "there are none"


def describe_exception(error: BaseException) -> str:
    """An exception in a user's code, with the deepest line of theirs that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not (f.filename.startswith(("<", str(BRLBENCH))) or is_installed(Path(f.filename)))]
    where = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    # Numba goes on to list every caller, down to ours.
    message = (
        str(error).split("During: Pass")[0].replace("Failed in nopython mode pipeline (step: nopython frontend)\n", "")
    )
    return f"{type(error).__name__}: {message.strip()}{where}"
