"""From an entry under `agents` to the agents of its grid, with their names."""

from collections.abc import Sequence
from itertools import product
from math import prod
from types import UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

from pydantic import ValidationError

from brlbench import limits
from brlbench.contract.agent import Agent, is_tuned, parameters_of
from brlbench.contract.external import incidental_to
from brlbench.errors import Error, describe_exception
from brlbench.fields import by_field_name
from brlbench.study.agent_types import AgentType, agent_type, standard_type
from brlbench.study.document import Document, Place
from brlbench.study.model import AgentEntry
from brlbench.study.sources import Sources
from brlbench.study.user_code import UserCode


class NamedAgent(NamedTuple):
    name: str
    type: str
    loaded: AgentType
    agent: Agent
    entry: AgentEntry
    place: Place


def expand_agents(entry: AgentEntry, place: Place, document: Document, sources: Sources) -> list[NamedAgent]:
    if entry.name in sources.agents:
        agent = sources.agents[entry.name]
        return [
            NamedAgent(entry.name, entry.type, AgentType(type(agent), sources.held[entry.name]), agent, entry, place)
        ]
    with document.at(*place, "type"):
        kind = standard_type(entry.type)
        loaded = agent_type(kind, sources.folder, entry.files)
    cls, fields = loaded.cls, loaded.cls.model_fields
    with document.at(*place, known=[*fields, *AgentEntry.model_fields]), loaded.running():
        if isinstance(loaded.code, UserCode):
            loaded.code.keep_in(sources)
        given = by_field_name(entry.model_extra or {}, cls)
        axes = {key: values for key, values in given.items() if _is_grid(cls, key, values)}
        if empty := [key for key, values in axes.items() if not values]:
            raise Error(f"{empty[0]}: the list is empty")
        if (size := prod(map(len, axes.values()))) > limits.CELLS:
            raise Error(f"a grid of {size:,} agents is past the limit of {limits.CELLS:,} cells")
        grid = [_build(cls, given | dict(zip(axes, values, strict=True))) for values in product(*axes.values())]
    shown = [key for key in axes if len(axes[key]) > 1] if entry.name else list(given)
    shown = [key for key in shown if key in axes or key not in incidental_to(grid[0])]
    stem = entry.name or kind.rpartition(":")[2]
    names = (label(stem, {k: v for k, v in parameters_of(agent).items() if k in shown}) for agent in grid)
    return [NamedAgent(name, kind, loaded, agent, entry, place) for name, agent in zip(names, grid, strict=True)]


def label(name: str, values: dict[str, Any]) -> str:
    """As in bamcp(simulations=10)."""

    def show(value: Any) -> str:
        text = str(value).removesuffix(".0" if isinstance(value, float) else "")
        return "tuned" if is_tuned(value) else text.replace("\n", " ")

    return f"{name}({', '.join(f'{key}={show(value)}' for key, value in values.items())})" if values else name


def _build(cls: type[Agent], parameters: dict[str, Any]) -> Agent:
    try:
        return cls(**parameters)
    except ValidationError:
        raise
    except Exception as error:  # from a user's own validators
        raise Error(describe_exception(error)) from None


def _is_grid(cls: type[Agent], key: str, value: Any) -> bool:
    """A list is a grid, unless the parameter is itself a list."""
    if not isinstance(value, list) or key not in cls.model_fields:
        return False
    annotation = cls.model_fields[key].annotation
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    origins = [get_origin(kind) or kind for kind in kinds]
    return not any(kind in (list, tuple, set, frozenset, Sequence) for kind in origins)
