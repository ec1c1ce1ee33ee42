"""A compiled agent's methods as kernels for the episode loop."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.contract.arguments import names
from brlbench.kernels.cache import is_ours
from brlbench.kernels.jit import Entry, Kernel, allocating, bind, unbound
from brlbench.kernels.sizes import pasted
from brlbench.kernels.snapshot import Opaque, Snapshot, portable


class Kernels(NamedTuple):
    """An agent as the episode loop sees it. Each array has one entry a lane."""

    reset_lanes: Kernel  # (memory, rngs)
    act_lanes: Kernel  # (memory, states, actions, rngs, steps_left): fills in the actions
    observe_lanes: Kernel  # (memory, states, actions, next_states, rewards, rngs)
    label: str
    lanes: int = 1
    cached: bool = True
    owner: Any = None  # a user's class, until `ready_to_compile`
    notice: str = ""  # what to say when it compiles


_METHODS = "reset", "act", "observe"
_of_snapshots: dict[str, Kernels] = {}


@cache
def compile_with(kernels: Kernels, template: Kernel) -> Entry:
    """A function that calls these kernels by their names."""
    return Entry(bind(template, kernels.label, **kernels._asdict()), cached=kernels.cached, notice=kernels.notice)


reset = act = observe = unbound


def _reset_one(memory: Any, rngs: Array) -> None:
    reset(memory, rngs[0])


def _act_one(memory: Any, states: Array, actions: Array, rngs: Array, steps_left: int) -> None:
    actions[0] = act(memory, np.int64(states[0]), rngs[0])


def _act_in_time(memory: Any, states: Array, actions: Array, rngs: Array, steps_left: int) -> None:
    actions[0] = act(memory, np.int64(states[0]), rngs[0], steps_left)


def _observe_one(memory: Any, states: Array, actions: Array, next_states: Array, rewards: Array, rngs: Array) -> None:
    observe(memory, np.int64(states[0]), actions[0], np.int64(next_states[0]), rngs[0])


def _reward_last(memory: Any, states: Array, actions: Array, next_states: Array, rewards: Array, rngs: Array) -> None:
    observe(memory, np.int64(states[0]), actions[0], np.int64(next_states[0]), rngs[0], rewards[0])


def _rng_last(memory: Any, states: Array, actions: Array, next_states: Array, rewards: Array, rngs: Array) -> None:
    observe(memory, np.int64(states[0]), actions[0], np.int64(next_states[0]), rewards[0], rngs[0])


def adapt(cls: Any) -> Kernels:
    if not all(hasattr(cls, method) for method in _METHODS):
        raise NotImplementedError(f"{cls.__name__} needs the static methods reset, act and observe")
    methods = cls.reset, cls.act, cls.observe
    return _built_in(*methods) if is_ours(cls) else _as_they_are(*methods)._replace(owner=cls)


def ready_to_compile(kernels: Kernels, memory: Any) -> tuple[Kernels, Any]:
    """A user's agent is cached if we can see all that it depends on. Gives what to compile, and to call it with."""
    if not (cls := kernels.owner):
        return kernels, memory
    try:
        snapshot, memory = Snapshot({method: getattr(cls, method) for method in _METHODS}), portable(memory)
    except Opaque as reason:
        notice = f"Compiling {cls.__name__}. Every process must, since {reason}."
        return kernels._replace(owner=None, notice=notice), memory
    if snapshot.digest not in _of_snapshots:
        notice = f"Compiling {cls.__name__}. Later runs will reuse it until its code changes."
        copied = _single_lane(f"user_{snapshot.digest}", allocating, **snapshot.copies)
        _of_snapshots[snapshot.digest] = copied._replace(notice=notice)
    return _of_snapshots[snapshot.digest], memory


@cache
def _built_in(*methods: Kernel) -> Kernels:
    identity = repr([f"{method.__module__}.{method.__qualname__}" for method in methods])
    label = f"{methods[1].__qualname__.split('.')[0]}_{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    return _single_lane(label, pasted, *methods)


@cache
def _as_they_are(*methods: Kernel) -> Kernels:
    return _single_lane("_".join(["user", *(str(id(m)) for m in methods)]), allocating, *methods)._replace(cached=False)


def _single_lane(label: str, jit: Callable[[Kernel], Kernel], reset: Kernel, act: Kernel, observe: Kernel) -> Kernels:
    compiled = {"reset": jit(reset), "act": jit(act), "observe": jit(observe)}
    observer = _observe_one
    if names(observe, "reward"):
        observer = (
            _rng_last if getattr(observe, "py_func", observe).__code__.co_varnames[4] == "reward" else _reward_last
        )
    templates = _reset_one, _act_in_time if names(act, "steps_left") else _act_one, observer
    adapted = [pasted(bind(template, label, **compiled)) for template in templates]
    return Kernels(adapted[0], adapted[1], adapted[2], label)
