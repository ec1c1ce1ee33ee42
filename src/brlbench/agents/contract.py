"""The contract of compiled agents, a user's or built in, and what the engine and the planner ask of any agent."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from brlbench import limits, offline
from brlbench.agents.base import Agent, Brief, Learner, check_sees_rewards, names
from brlbench.agents.lanes import Kernels, Stepper, adapt
from brlbench.agents.trained import TrainedAgent, is_untrained, train, with_training
from brlbench.errors import Error
from brlbench.problems.distribution import Distribution, check_compatible
from brlbench.solvers.scale import check_discount

_BATCH = 256


class CompiledAgent(Agent):
    """An agent whose static methods `reset`, `act` and `observe` are compiled by Numba."""

    reset: ClassVar[Callable[..., None]]  # (memory, rng)
    act: ClassVar[Callable[..., int]]  # (memory, state, rng), and `steps_left` in the round if it names that
    observe: ClassVar[Callable[..., None]]  # (memory, state, action, next_state, rng), and `reward` likewise

    def allocate(self, prior: Distribution, discount: float) -> Any:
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
        brief = Brief(prior, discount, horizon, reset_every)
        ready = offline.step(with_defaults(self, brief), brief, rng)
        check_suitable(ready, brief)
        if isinstance(ready, TrainedAgent) and is_untrained(ready):
            ready = with_training(ready, train(ready, brief, int(rng.integers(2**63))))
        return Stepper(kernels_of(ready, brief), memory_of(ready, brief, 1), brief, rng)


class Demands(NamedTuple):
    """Roughly what an agent asks of one core, for packing work and requesting time and memory."""

    seconds_per_step: float
    bytes_per_lane: float = 0
    lanes: int = 1  # episodes that it plays at once
    training_seconds: float = 0  # if it is known


class BuiltIn(CompiledAgent):
    """A built-in agent: fields, the three kernels, and these. Only `build_memory` and `demands` are required."""

    results_revision: ClassVar[int] = 1  # raise it when a change alters the agent's results
    same_steps_as: ClassVar[tuple[int, ...]] = ()  # earlier revisions that differ only in their times

    def build_memory(self, brief: Brief, lanes: int) -> Any:
        """In place of `allocate`."""
        raise NotImplementedError

    def demands(self, brief: Brief) -> Demands:
        raise NotImplementedError

    def defaults_for(self, brief: Brief) -> dict[str, Any]:
        """The defaults that depend on the protocol."""
        return {}

    def check_brief(self, brief: Brief) -> None:
        """Refuse, or warn of, a prior or a protocol that does not suit."""

    def models_sampled(self, memory: Any) -> float:
        """Whole models drawn so far in the episode."""
        return 0.0

    def kernels(self, brief: Brief) -> Kernels:
        """An agent that plays several lanes gives kernels of its own."""
        return adapt(type(self))

    def allocate(self, prior: Distribution, discount: float) -> Any:
        return self.build_memory(Brief(prior, discount), 1)


def is_built_in(agent: Agent) -> bool:
    return type(agent).__module__.startswith("brlbench.")


def is_compiled(agent: Agent) -> bool:
    """A subclass with a `start` of its own is played through that."""
    return type(agent).start is CompiledAgent.start and not is_batched(agent)


def is_batched(agent: Agent) -> bool:
    """The nearest class with either way to start decides. Beside `start`, a `start_batch` must name `rngs`."""
    nearest = next(vars(cls) for cls in type(agent).__mro__ if {"start", "start_batch"} & vars(cls).keys())
    if not isinstance(start_batch := nearest.get("start_batch"), FunctionType):
        return False
    return "start" not in nearest or names(start_batch, "rngs")


def kernels_of(agent: CompiledAgent, brief: Brief) -> Kernels:
    return agent.kernels(brief) if isinstance(agent, BuiltIn) else adapt(type(agent))


def memory_of(agent: CompiledAgent, brief: Brief, lanes: int) -> Any:
    if isinstance(agent, BuiltIn) and type(agent).allocate is BuiltIn.allocate:
        return agent.build_memory(brief, lanes)
    discount, optional = brief.told_to(agent.allocate)
    return agent.allocate(brief.prior, discount, **optional)


def with_defaults(agent: Agent, brief: Brief) -> Agent:
    """The agent as a cell records and plays it."""
    defaults = agent.defaults_for(brief) if isinstance(agent, BuiltIn) else {}
    unset = {name: value for name, value in defaults.items() if name not in agent.model_fields_set}
    return agent.model_copy(update=unset) if unset else agent


def demands_of(agent: Agent, brief: Brief) -> Demands:
    """For a user's agent, a guess."""
    if is_batched(agent):
        return Demands(3e-6, lanes=_BATCH)
    return agent.demands(brief) if isinstance(agent, BuiltIn) and is_compiled(agent) else Demands(30e-6)


def revision_of(cls: type[Agent]) -> int:
    return cls.results_revision if issubclass(cls, BuiltIn) else 1


def check_suitable(agent: Agent, brief: Brief) -> None:
    if isinstance(agent, BuiltIn):
        agent.check_brief(brief)
    elif isinstance(agent, CompiledAgent) and is_compiled(agent) and hasattr(agent, "observe"):
        check_sees_rewards(agent, agent.observe, brief)
    if (needed := demands_of(agent, brief).bytes_per_lane) > limits.AGENT_BYTES:
        raise Error(
            f"{agent!r} would need {needed / 1e9:,.1f} GB of memory on {brief.prior.states} states; "
            f"the limit is {limits.AGENT_BYTES / 1e9:g} GB"
        )
