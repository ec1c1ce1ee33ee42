"""From an agent's `type` to its class, built in or a user's."""

import inspect
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from brlbench import agents
from brlbench.contract.agent import Agent
from brlbench.errors import Error, suggestion
from brlbench.kernels.cache import is_ours
from brlbench.study.held_code import HeldCode
from brlbench.study.model import AgentEntry
from brlbench.study.user_code import UserCode, user_code

BUILT_IN: dict[str, type[Agent]] = dict(agents.BY_TYPE)


def standard_type(written: str) -> str:
    if ":" in written:
        return written.strip()
    for name in BUILT_IN:
        if name.replace("_", "") == re.sub(r"[-_ ]", "", written.lower()):
            return name
    if written.endswith(".py"):
        raise Error(f"name the class too: '{written}:MyAgent'")
    raise Error(f"unknown agent '{written}'; {suggestion(written, BUILT_IN)}")


class AgentType(NamedTuple):
    cls: type[Agent]
    code: UserCode | HeldCode | None = None

    @property
    def revision(self) -> str:
        """Changes whenever the code that determines the agent's results does."""
        own = getattr(self.cls, "results_revision", 1) if is_ours(self.cls) else 1
        return f"{own}.{self.code.digest}" if self.code else str(own)

    def plays_as(self, revision: str) -> bool:
        """One of ours may have a new revision for its times alone."""
        earlier = getattr(self.cls, "same_steps_as", ()) if is_ours(self.cls) else ()
        return revision in [self.revision, *map(str, earlier)]

    def running(self) -> AbstractContextManager[None]:
        return self.code.running() if self.code else nullcontext()


def agent_type(kind: str, folder: Path, files: Sequence[str] = ()) -> AgentType:
    if kind in BUILT_IN:
        if files:
            raise Error("`files` is for your own agents")
        return AgentType(BUILT_IN[kind])
    source, _, name = kind.rpartition(":")
    code = user_code(source, folder, files)
    return AgentType(checked(code.get(name, "class"), name), code)


def checked(found: Any, name: str) -> type[Agent]:
    if not (inspect.isclass(found) and issubclass(found, Agent)):
        raise Error(f"{name} must be a subclass of brlbench.Agent or brlbench.CompiledAgent")
    if taken := set(found.model_fields) & set(AgentEntry.model_fields):
        raise Error(f"{name} cannot have a parameter called '{min(taken)}': studies use that key")
    return found
