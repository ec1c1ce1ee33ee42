"""The global generators of `random`, NumPy and PyTorch, which users' code may draw from in place of its `rng`."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np


def seed(key: int | np.uint64) -> None:
    key = int(key)
    random.seed(key)
    np.random.seed([key >> 32, key & 0xFFFFFFFF, 0])  # the third word keeps it apart from `random`'s stream
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(key)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(key)


def bookmark() -> Callable[[], None]:
    """A function that puts them back where they are now."""
    setters = [partial(random.setstate, random.getstate()), partial(np.random.set_state, np.random.get_state(False))]
    if torch := sys.modules.get("torch"):
        setters.append(partial(torch.set_rng_state, torch.get_rng_state()))
        if torch.cuda.is_initialized():
            setters.append(partial(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all()))

    def go_back() -> None:
        for setter in setters:
            setter()

    return go_back


@contextmanager
def borrowed(key: int | np.uint64 | None = None) -> Iterator[None]:
    """Seeded within this, if there is a key, and then as the caller had them."""
    go_back = bookmark()
    try:
        if key is not None:
            seed(key)
        yield
    finally:
        go_back()
