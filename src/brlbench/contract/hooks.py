"""What the engine and the planner ask of any agent.

An optional method counts only if it takes `protocol`, so that none can clash with a name of a user's own.
"""

from types import FunctionType
from typing import Any, NamedTuple

from brlbench import limits
from brlbench.contract.agent import Agent
from brlbench.contract.arguments import check_sees_rewards, names
from brlbench.contract.lanes import Kernels, adapt
from brlbench.errors import Error
from brlbench.kernels.cache import is_ours
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

_BATCH = 256


class Demands(NamedTuple):
    """Roughly what an agent asks of one core, for packing work and requesting time and memory.

    >>> compiled.Demands(seconds_per_step=1e-6, bytes=1e8).training_seconds
    0
    """

    seconds_per_step: float
    bytes: float = 0  # for each episode that it plays at once
    training_seconds: float = 0  # if it is known


def _ask(agent: Agent, hook: str, prior: Distribution, protocol: Protocol) -> Any:
    method = getattr(type(agent), hook, None)
    return method(agent, prior, protocol) if isinstance(method, FunctionType) and names(method, "protocol") else None


def is_compiled(agent: Agent) -> bool:
    """A `CompiledAgent` with a `start` of its own is played through that."""
    return is_ours(agent.start) and hasattr(type(agent), "allocate") and not is_batched(agent)


def is_batched(agent: Agent) -> bool:
    """The nearest class with either way to start decides. Beside `start`, a `start_batch` must name `rngs`."""
    nearest = next(vars(cls) for cls in type(agent).__mro__ if {"start", "start_batch"} & vars(cls).keys())
    if not isinstance(start_batch := nearest.get("start_batch"), FunctionType):
        return False
    return "start" not in nearest or names(start_batch, "rngs")


def kernels_of(agent: Agent, prior: Distribution, protocol: Protocol) -> Kernels:
    return _ask(agent, "lane_kernels", prior, protocol) or adapt(type(agent))


def most_lanes(agent: Agent, prior: Distribution, protocol: Protocol) -> int:
    """The episodes that it can play at once."""
    kernels = _ask(agent, "lane_kernels", prior, protocol)
    return _BATCH if is_batched(agent) else kernels.lanes if kernels else 1


def with_defaults(agent: Agent, prior: Distribution, protocol: Protocol) -> Agent:
    """The agent as a cell records and plays it."""
    defaults = _ask(agent, "defaults", prior, protocol) or {}
    unset = {name: value for name, value in defaults.items() if name not in agent.model_fields_set}
    return agent.model_copy(update=unset) if unset else agent


def demands_of(agent: Agent, prior: Distribution, protocol: Protocol) -> Demands:
    return _ask(agent, "demands", prior, protocol) or Demands(3e-6 if is_batched(agent) else 30e-6)


def check_suitable(agent: Agent, prior: Distribution, protocol: Protocol) -> None:
    _ask(agent, "check", prior, protocol)
    if is_compiled(agent) and hasattr(agent, "observe"):
        check_sees_rewards(agent, agent.observe, prior)
    if (needed := demands_of(agent, prior, protocol).bytes) > limits.AGENT_BYTES:
        raise Error(
            f"{agent!r} would need {needed / 1e9:,.1f} GB of memory on {prior.states} states; "
            f"the limit is {limits.AGENT_BYTES / 1e9:g} GB"
        )
