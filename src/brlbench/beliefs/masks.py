"""Which actions a state allows. A solver needs no mask: to it, a forbidden action pays −∞."""

from math import inf
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import by_kind, inline
from brlbench.kernels.loops import sum_of
from brlbench.kernels.streams import argmax, integer


class AllAllowed(NamedTuple):
    """A kind of its own, so that problems without a mask pay nothing for it."""


class SomeAllowed(NamedTuple):
    allowed: Array  # [state, action]


Mask = AllAllowed | SomeAllowed


def mask_of(allowed: Array | None, copies: int = 1) -> Mask:
    return AllAllowed() if allowed is None or allowed.all() else SomeAllowed(np.tile(allowed, (copies, 1)))


@by_kind()
def allows(mask: Mask, x: int, u: int) -> bool:
    return True


@allows.register(SomeAllowed)
def _allows(mask: SomeAllowed, x: int, u: int) -> bool:
    return mask.allowed[x, u]


@inline
def if_allowed(mask: Mask, x: int, u: int, value: float) -> float:
    return value if allows(mask, x, u) else -inf


@by_kind()
def random_action(mask: Mask, x: int, actions: int, rng: Array) -> int:
    return integer(rng, actions)


@random_action.register(SomeAllowed)
def _random_allowed_action(mask: SomeAllowed, x: int, actions: int, rng: Array) -> int:
    skip = integer(rng, sum_of(mask.allowed[x]))
    for u in range(actions):
        skip -= mask.allowed[x, u]
        if skip < 0:
            return u
    return 0


@by_kind()
def best_action(mask: Mask, x: int, values: Array, rng: Array) -> int:
    """It may overwrite the values of forbidden actions."""
    return argmax(values, rng)


@best_action.register(SomeAllowed)
def _best_allowed_action(mask: SomeAllowed, x: int, values: Array, rng: Array) -> int:
    for u in range(len(values)):
        values[u] = if_allowed(mask, x, u, values[u])
    best = argmax(values, rng)
    return best if allows(mask, x, best) else random_action(mask, x, len(values), rng)  # all are worth −∞
