"""What every solver that follows a changing model can do. A row is numbered state × actions + action."""

from typing import Any

from brlbench.arrays import Array
from brlbench.kernels.jit import by_kind


@by_kind()
def set_row(solver: Any, x: int, u: int, counts: Array, total: float, reward: float) -> None:
    """Make (x, u) lead on in proportion to `counts`, which are by slot. Follow with one of the next three.

    A reward of −∞ forbids the action.
    """
    raise NotImplementedError


@by_kind()
def settle(solver: Any, x: int, u: int) -> None:
    """Solve again after (x, u) alone changed."""
    raise NotImplementedError


@by_kind()
def solve_again(solver: Any) -> None:
    """Solve after any number of rows changed."""
    raise NotImplementedError


@by_kind()
def solve_afresh(solver: Any) -> None:
    """Solve in a way that owes nothing, not even its rounding, to the model that was there before."""
    raise NotImplementedError


@by_kind()
def finish(solver: Any) -> None:
    """A solver may put off those three until this, or `action_values`, is called."""


@by_kind()
def value(solver: Any, x: int) -> float:
    """The optimal V(x), once finished, for a solver that plans without an end."""
    raise NotImplementedError


@by_kind()
def action_values(solver: Any, x: int, steps_left: int, out: Array) -> None:
    """The optimal Q(x, ·)."""
    raise NotImplementedError
