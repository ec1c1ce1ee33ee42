"""The one rule for what is optional: a method gets an argument if it names it."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from brlbench.errors import Error
from brlbench.problems.distribution import Distribution
from brlbench.protocol import ENDLESS, Protocol


def names(method: Callable[..., Any], argument: str) -> bool:
    return argument in _arguments(getattr(method, "__func__", getattr(method, "py_func", method)))


@cache
def _arguments(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)


def told_to(method: Callable[..., Any], protocol: Protocol, whole: bool = False) -> dict[str, Any]:
    """All of the protocol that a method sees. One that cannot know when a round ends gets a discount to plan with."""
    horizon = None if protocol.horizon == ENDLESS else protocol.horizon
    lengths = {"horizon": horizon, "reset_every": protocol.reset_every or None}
    if whole or names(method, "protocol"):
        return {"discount": protocol.discount, **lengths}
    lengths = {name: length for name, length in lengths.items() if names(method, name)}
    knows_the_end = protocol.stages and "reset_every" in lengths
    return {"discount": protocol.discount if knows_the_end else protocol.stationary_discount, **lengths}


def call(method: Callable[..., Any], prior: Distribution, protocol: Protocol, *rest: Any, **optional: Any) -> Any:
    """The second argument is the discount, unless it is named `protocol`."""
    optional = {name: value for name, value in optional.items() if names(method, name)}
    if names(method, "protocol"):
        return method(prior, protocol, *rest, **optional)
    told = told_to(method, protocol)
    return method(prior, told.pop("discount"), *rest, **told, **optional)


def check_sees_rewards(agent: Any, observe: Callable[..., Any], prior: Distribution) -> None:
    if prior.reward_prior.is_learnt and not names(observe, "reward"):
        raise Error(f"{agent!r} could never learn this prior's unknown rewards: give `observe` an argument `reward`")
