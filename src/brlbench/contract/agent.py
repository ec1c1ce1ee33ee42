"""What every agent is: parameters, and a way to start a learner."""

from math import prod
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator
from pydantic_core import to_jsonable_python

from brlbench import limits
from brlbench.contract.ranges import Range
from brlbench.fields import Model, as_list, by_field_name
from brlbench.problems.distribution import Distribution


class Learner(Protocol):
    def act(self, state: int) -> int: ...

    def observe(self, state: int, action: int, next_state: int) -> None: ...


class Agent(Model):
    """The base of all agents: declare parameters as pydantic fields, and write `start`.

    Any parameter may be given as `{"tune": [...]}`, and a number as `{"tune": {"low": ..., "high": ...}}`, which
    leaves the choice to an offline search.

    Examples
    --------
    >>> class Stubborn(brlbench.Agent):
    ...     action: int = 0
    ...     def start(self, prior, discount, rng): return self  # a learner for one episode
    ...     def act(self, state): return self.action
    ...     def observe(self, state, action, next_state): pass
    >>> score = brlbench.evaluate(Stubborn(action=1), test="GC", episodes=60)
    """

    _why_not_tuned: ClassVar[str] = ""
    _tuned: dict[str, list[Any] | Range] = PrivateAttr(default_factory=dict)

    def start(self, prior: Distribution, discount: float, rng: np.random.Generator) -> Learner:
        """A learner for one episode, which takes all its randomness from `rng`."""
        raise NotImplementedError(f"{type(self).__name__} has no method start(prior, discount, rng)")

    @model_validator(mode="wrap")
    @classmethod
    def _set_tuning_aside(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict) or not any(map(is_tuned, data.values())):
            return validate(data)
        if cls._why_not_tuned:
            raise ValueError(cls._why_not_tuned)
        data = by_field_name(data, cls)
        given = {name: next(iter(value.values())) for name, value in data.items() if is_tuned(value)}
        ranges = {name: Range.read(name, values) for name, values in given.items() if isinstance(values, dict)}
        tuned = {name: as_list(values) for name, values in given.items()}
        tuned |= {name: [found.low, found.high] for name, found in ranges.items()}
        if not 0 < prod(map(len, tuned.values())) <= limits.CANDIDATES:
            raise ValueError(f"tune needs from 1 to {limits.CANDIDATES:,} candidates")
        first = data | {name: values[0] for name, values in tuned.items()}
        agent = validate(first)
        for name, values in tuned.items():
            taken = [parameters_of(cls(**first | {name: value}))[name] for value in values]
            agent._tuned[name] = ranges[name].with_ends(name, *taken) if name in ranges else taken
        return agent

    def __repr_args__(self) -> Any:
        return parameters_of(self).items()


# These are functions, so that no name of ours can clash with a parameter or a method of a user's agent.


def parameters_of(agent: Agent) -> dict[str, Any]:
    """Plain data that builds this agent again."""
    excluded = [name for name, field in type(agent).model_fields.items() if field.exclude]
    plain = agent.model_dump(mode="json", by_alias=False, round_trip=True, fallback=repr)
    plain |= {name: to_jsonable_python(value, fallback=repr) for name, value in agent if name in excluded}
    tuned = {name: dict(axis) if isinstance(axis, Range) else axis for name, axis in agent._tuned.items()}
    return plain | {name: {"tune": values} for name, values in tuned.items()}


def left_open(agent: Agent) -> dict[str, list[Any] | Range]:
    """The parameters that were given as `{"tune": ...}`, with their values."""
    return agent._tuned


def is_tuned(value: Any) -> bool:
    return isinstance(value, dict) and [str(key).lower() for key in value] == ["tune"]
