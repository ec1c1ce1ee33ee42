"""Agents that learn from the prior before they are tested."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PrivateAttr

from brlbench import global_streams
from brlbench.arrays import Array
from brlbench.contract.agent import Agent
from brlbench.contract.arguments import call, told_to
from brlbench.errors import Error, describe_exception
from brlbench.kernels import streams
from brlbench.kernels.clock import stopwatch
from brlbench.problems.distribution import Distribution
from brlbench.problems.problem import generator
from brlbench.protocol import ENDLESS, Protocol


@dataclass(frozen=True, eq=False)
class Training:
    arrays: dict[str, Array]
    seconds: float  # of core time

    def __post_init__(self) -> None:
        for array in self.arrays.values():
            array.flags.writeable = False  # or one episode could leave something for the next

    def __deepcopy__(self, _: Any) -> Self:
        return self


class TrainedAgent(Agent):
    """An agent with `train(prior, discount, rng)`, which runs once for each prior. Its time is the offline time.

    Examples
    --------
    >>> class Keen(brlbench.TrainedAgent):
    ...     def train(self, prior, discount, rng): return {"policy": prior.counts[:, :, -1].argmax(axis=1)}
    ...     def start(self, prior, discount, rng): return self
    ...     def act(self, state): return self.trained["policy"][state]
    ...     def observe(self, state, action, next_state): pass
    >>> brlbench.evaluate(Keen(), test="GC", episodes=60).agent.trained["policy"].shape
    (5,)
    """

    _why_not_tuned: ClassVar = "`tune` is not for trained agents: give a list, and each value is trained and tested"
    _training: Training | None = PrivateAttr(None)

    def train(self, prior: Distribution, discount: float, rng: np.random.Generator) -> Mapping[str, ArrayLike]:
        """All that it learns, as named arrays of numbers. It takes all its randomness from `rng`."""
        raise NotImplementedError(f"{type(self).__name__} has no method train(prior, discount, rng)")

    @property
    def trained(self) -> dict[str, Array]:
        """What `train` returned. The arrays are read-only."""
        if not self._training:
            raise Error(f"{self!r} is not trained yet; `evaluate(...).agent` and `results.agent(...)` are")
        return dict(self._training.arrays)


def told_in_training(agent: TrainedAgent, protocol: Protocol) -> dict[str, Any]:
    """All of the protocol that a training may depend on. Rounds, and an end that counts, are part of the problem."""
    is_episodic = bool(protocol.reset_every) or protocol.discount == 1
    return told_to(agent.train, protocol, whole=is_episodic)


def train(agent: TrainedAgent, prior: Distribution, protocol: Protocol, seed: int) -> Training:
    key, horizon = streams.root(seed, "train"), told_in_training(agent, protocol).get("horizon") or ENDLESS
    prior = prior.under_protocol(protocol._replace(horizon=horizon))  # `environments` goes by it
    elapsed = stopwatch()
    try:
        with global_streams.borrowed(key):
            # A copy, so that the attributes that it sets are lost here as they are between jobs.
            returned = call(with_training(agent, None).train, prior, protocol, generator(key))
            arrays = _as_arrays(returned)  # within the time, for a library may compute only when asked
    except Exception as error:
        cause = str(error) if isinstance(error, Error) else describe_exception(error)
        raise Error(f"{agent!r} failed in training: {cause}") from error
    return Training(arrays, elapsed())


def with_training(agent: Agent, training: Training | None) -> Any:
    """A copy that holds this training. Any other kind of agent comes back as it is."""
    if not isinstance(agent, TrainedAgent):
        return agent
    copy = agent.model_copy()
    copy._training = training
    return copy


def _as_arrays(returned: Any) -> dict[str, Array]:
    if not isinstance(returned, Mapping) or not all(isinstance(name, str) for name in returned):
        raise Error(f"`train` must return a dict of arrays by name, not {returned!r:.60}")
    arrays = {name: np.array(np.asarray(value), order="C") for name, value in returned.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biufc":
            raise Error(
                f"'{name}' must be an array of NumPy's numbers, since nothing is pickled, not {returned[name]!r:.60}"
            )
    return arrays
