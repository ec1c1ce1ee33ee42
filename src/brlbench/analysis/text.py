"""Numbers and names as text."""

_UNITS = [("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]


def duration(seconds: float) -> str:
    """To about two figures."""
    for unit, size in _UNITS:
        if (amount := seconds / size) >= 1:
            return f"{amount:.{0 if amount >= 9.95 else 1}f} {unit}"
    return "0 s"
