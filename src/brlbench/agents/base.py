"""The agent contract."""

from itertools import product
from math import prod
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from brlbench import limits
from brlbench.errors import Error
from brlbench.fields import Model, as_list, with_keys
from brlbench.mdp.distribution import Distribution


class Learner(Protocol):
    def act(self, state: int) -> int: ...

    def observe(self, state: int, action: int, next_state: int) -> None: ...


class Agent(Model):
    """An agent: its parameters as pydantic fields, and `start`.

    Any parameter may be given as `{"tune": [...]}`, which leaves the choice to an offline search.
    """

    _revision: ClassVar[int] = 1  # of a built-in agent: raise it when a change alters its results
    _default_pulls: ClassVar[int] = 2_000
    _tuned: dict[str, list[Any]] = PrivateAttr(default_factory=dict)

    def start(self, prior: Distribution, discount: float, rng: np.random.Generator) -> Learner:
        """A learner for one episode, which takes all its randomness from `rng`."""
        raise NotImplementedError(f"{type(self).__name__} has no method start(prior, discount, rng)")

    @model_validator(mode="wrap")
    @classmethod
    def _set_tuning_aside(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict) or not any(map(is_tuned, data.values())):
            return validate(data)
        data = with_keys(data, cls.model_fields)
        tuned = {name: as_list(*value.values()) for name, value in data.items() if is_tuned(value)}
        if not 0 < prod(map(len, tuned.values())) <= limits.CANDIDATES:
            raise ValueError(f"tune needs from 1 to {limits.CANDIDATES:,} candidates")
        first = data | {name: values[0] for name, values in tuned.items()}
        agent = validate(first)
        agent._tuned = {
            name: [cls(**first | {name: value})._parameters()[name] for value in values]
            for name, values in tuned.items()
        }
        return agent

    def __repr_args__(self) -> Any:
        return self._parameters().items()

    def _parameters(self) -> dict[str, Any]:
        """Plain data that builds this agent again."""
        plain = self.model_dump(mode="json", fallback=repr)
        return plain | {name: {"tune": values} for name, values in self._tuned.items()}

    def _has_offline_step(self) -> bool:
        return bool(self._tuned)

    def _candidates(self) -> list["Agent"]:
        """What the offline step chooses among: the agent alone, if it has no such step."""
        if not self._tuned:
            return [self]
        grid = (dict(zip(self._tuned, values, strict=True)) for values in product(*self._tuned.values()))
        return [self._choose(choice) for choice in grid]

    def _choice(self, candidate: "Agent") -> dict[str, Any]:
        """The parameters that tell a candidate from the others."""
        return {name: value for name, value in candidate._parameters().items() if name in self._tuned}

    def _choose(self, choice: dict[str, Any]) -> "Agent":
        return type(self)(**dict(self) | choice) if choice else self

    def _seconds_per_step(self, prior: Distribution) -> float:
        """A rough cost on one core, for packing work and requesting time."""
        return 30e-6

    def _bytes(self, prior: Distribution) -> float:
        """The memory that one episode needs."""
        return 0

    def _check(self, prior: Distribution) -> None:
        """Refuse, or warn of, parameters that do not suit this prior."""
        if (needed := self._bytes(prior)) > limits.AGENT_BYTES:
            raise Error(
                f"{self!r} would need {needed / 1e9:,.1f} GB of memory on {prior.states} states; "
                f"the limit is {limits.AGENT_BYTES / 1e9:g} GB"
            )


def is_tuned(value: Any) -> bool:
    return isinstance(value, dict) and [str(key).lower() for key in value] == ["tune"]
