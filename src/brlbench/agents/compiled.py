"""The base of agents whose methods are compiled into the episode loop."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from brlbench.contract.agent import Agent, Learner
from brlbench.contract.hooks import check_suitable, with_defaults
from brlbench.contract.stepper import Stepper
from brlbench.contract.trained import TrainedAgent, train, with_training
from brlbench.errors import Error
from brlbench.kernels.cache import is_ours
from brlbench.problems.distribution import Distribution, check_compatible
from brlbench.protocol import ENDLESS, Protocol
from brlbench.solvers.scale import check_discount
from brlbench.tuning.search import after_default_search


class CompiledAgent(Agent):
    """An agent whose static methods `reset`, `act` and `observe` are compiled by Numba into the episode loop.

    Examples
    --------
    >>> from brlbench.compiled import integer
    >>> class Dice(brlbench.CompiledAgent):
    ...     def allocate(self, prior, protocol): return prior.actions  # its memory
    ...     reset = staticmethod(lambda memory, rng: None)
    ...     act = staticmethod(lambda memory, state, rng: integer(rng, memory))
    ...     observe = staticmethod(lambda memory, state, action, next_state, rng: None)
    >>> round(brlbench.evaluate(Dice(), test="GC").adjusted_mean)
    32
    """

    reset: ClassVar[Callable[..., None]]  # (memory, rng)
    act: ClassVar[Callable[..., int]]  # (memory, state, rng), and `steps_left` in the round if it names that
    observe: ClassVar[Callable[..., None]]  # (memory, state, action, next_state, rng), and `reward` likewise

    def __init_subclass__(cls, **keys: Any) -> None:
        super().__init_subclass__(**keys)
        ours = [base.__name__ for base in cls.__mro__ if is_ours(base) and hasattr(base, "act")]
        if ours and not is_ours(cls):  # its methods could be passed over by kernels that serve several lanes
            raise Error(f"{ours[0]} cannot be subclassed: to build on it, call its `start` from your own agent's")

    def allocate(self, prior: Distribution, protocol: Protocol) -> Any:
        """The agent's memory: a named tuple of arrays and numbers, reused from one episode to the next."""
        raise NotImplementedError(f"{type(self).__name__} has no method allocate(prior, discount)")

    def start(
        self,
        prior: Distribution,
        discount: float,
        rng: np.random.Generator,
        horizon: int | None = None,
        reset_every: int | None = None,
    ) -> Learner:
        if discount != 1 or not (horizon or reset_every):
            check_discount(discount)
        check_compatible(prior, prior)
        prior = prior.with_slots_for(None)
        protocol = Protocol(discount, horizon or ENDLESS, reset_every or 0)
        ready = after_default_search(with_defaults(self, prior, protocol), prior, protocol, rng)
        check_suitable(ready, prior, protocol)
        if isinstance(ready, TrainedAgent) and not ready._training:
            ready = with_training(ready, train(ready, prior, protocol, int(rng.integers(2**63))))
        return Stepper(ready, prior, protocol, rng)
