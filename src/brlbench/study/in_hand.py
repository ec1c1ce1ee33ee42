"""A study given as Python data. What YAML can hold becomes its text; other agents and problems stay in hand."""

import hashlib
import json
import re
import sys
import unicodedata
import warnings
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from brlbench import limits
from brlbench.contract.agent import Agent, parameters_of
from brlbench.errors import Error
from brlbench.fields import as_list, explained, with_keys
from brlbench.problems.distribution import Distribution
from brlbench.problems.domains import DOMAINS, RELATIVE_PRIORS
from brlbench.problems.families import Family
from brlbench.study.agent_grid import label
from brlbench.study.agent_types import BUILT_IN, checked
from brlbench.study.document import Document, as_yaml
from brlbench.study.held_code import HeldCode
from brlbench.study.model import AgentEntry
from brlbench.study.problems import problem_of
from brlbench.study.reads import strings_in
from brlbench.study.sources import Sources
from brlbench.study.user_code import member

IN_HAND = "# Given as Python objects, which this text does not hold:"
_LARGEST_INLINE = 2_000  # numbers of an array
_TYPES = {cls: kind for kind, cls in BUILT_IN.items()}


def study_from(given: Mapping[str, Any]) -> tuple[Document, Sources]:
    """Paths are relative to the current folder."""
    data, sources = with_keys(dict(given), ["agents", "tests", "priors", "distributions"]), Sources(Path.cwd())
    if not isinstance(own := data.pop("distributions", {}), Mapping):
        raise Error("distributions: expected a dict of names and problems")
    own = dict(own)
    words = {word.lower() for word in strings_in([own, data.get("tests"), data.get("priors", "accurate")])}
    in_use = words & {name.lower() for name in [*DOMAINS, *RELATIVE_PRIORS]}
    for key in ("tests", "priors"):
        if key in data:
            data[key] = [_name_for(source, key[:-1], own, in_use) for source in as_list(data[key])]
    if entries := {name: entry for name, source in own.items() if (entry := _problem_entry(name, source, sources))}:
        data["distributions"] = entries
    if "agents" in data:
        agents = data["agents"]
        is_named = isinstance(agents, Mapping) and "type" not in agents
        named = agents.items() if is_named else [(None, agent) for agent in as_list(agents)]
        data["agents"] = [_agent_entry(name, agent, sources) for name, agent in named]
    held = [*sources.agents, *sources.problems]
    heading = f"{IN_HAND} {json.dumps(held)}\n" if held else ""
    return Document(Path("study"), heading + as_yaml(_plain(data))), sources


def warn_of_the_unseen(sources: Sources) -> None:
    """For a caller whose work is kept."""
    for name, code in sources.held.items():
        if code.unseen:
            warnings.warn(
                f"{name if name in sources.agents else 'a sampler'} uses {' and '.join(code.unseen)}, in which no "
                "change would show, so its work is never reused; build such things in `start`, or in a cached function",
                stacklevel=3,
            )


def _name_for(source: Any, kind: str, own: dict[str, Any], in_use: set[str]) -> str:
    """Adds what is not a name to the study's own distributions, where it must not hide a built-in one `in_use`."""
    if isinstance(source, str) and (source in own or not Path(source).suffix):
        return source
    if known := [name for name, other in own.items() if other is source]:
        return known[0]
    stem = Path(source).stem if isinstance(source, str | PathLike) else kind
    taken = in_use | {str(name).lower() for name in own}
    name = next(name for n in count(1) if (name := stem if n == 1 else f"{stem} {n}").lower() not in taken)
    own[name] = source
    return name


def _problem_entry(name: str, source: Any, sources: Sources) -> Any:
    """None for one that stays in hand."""
    if isinstance(source, str | PathLike):
        return {"file" if Path(source).suffix else "from": str(source)}
    if isinstance(source, Mapping):
        with suppress(Error):
            return _plain(source)
    problem = sources.problems[str(name)] = problem_of(source, {}, None)
    if type(problem) is Family and problem.sampler:
        code = HeldCode(problem.sampler, sources.folder)
        problem = sources.problems[str(name)] = Family.of(code, hashlib.sha256(code.digest.encode()).digest())
        sources.held[problem.digest] = code
    if isinstance(problem, Distribution) and not problem.matching_belief:
        raise Error(
            f"{name}: an archive cannot hold a Distribution with a `sample` of its own; "
            "test on a function that draws one fixed MDP from `rng`, or use `evaluate`"
        )
    return None


def _agent_entry(name: str | None, agent: Any, sources: Sources) -> Any:
    named = {} if name is None else {"name": str(name)}
    if isinstance(agent, str | Mapping):
        entry = ({"type": agent} if isinstance(agent, str) else dict(agent)) | named
        return _from_main(entry, sources) if str(entry.get("type")).strip().startswith("__main__:") else entry
    if not isinstance(agent, Agent):
        raise Error(f"expected an agent such as BAMCP(simulations=100), not {agent!r:.60}")
    cls, given = type(agent), {k: v for k, v in parameters_of(agent).items() if k in agent.model_fields_set}
    if cls in _TYPES:
        return {"type": _TYPES[cls]} | named | given
    title = str(name or re.sub(r" at 0x\w+", "", label(cls.__name__, given))[: limits.NAME_LENGTH])
    title = unicodedata.normalize("NFC", " ".join(title.split()))  # as the study will read it
    sources.agents[title], sources.held[title] = agent, HeldCode(agent, sources.folder)
    return {"type": f"{cls.__module__}:{cls.__name__}", "name": title}


def _from_main(entry: dict[str, Any], sources: Sources) -> dict[str, Any]:
    """No other process could import a notebook's or a script's class, so an instance stays in hand."""
    own = {key: entry.pop(key) for key in AgentEntry.model_fields if key in entry}
    name = own["type"].rpartition(":")[2].strip()
    cls = checked(member(sys.modules["__main__"], "__main__", name, "class"), name)
    with explained(own["type"], cls.model_fields):
        return own | _agent_entry(own.get("name"), cls(**entry), sources)


def _plain(data: Any) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.size <= _LARGEST_INLINE:
            return value.tolist()
        if isinstance(value, PathLike):
            return str(value)
        raise Error(f"a study cannot hold {value!r:.60} there")

    return json.loads(json.dumps(data, default=convert))
