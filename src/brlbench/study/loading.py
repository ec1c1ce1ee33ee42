"""A cell's agent, from the files that the study names or from its caller's hands."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from brlbench.contract.agent import Agent
from brlbench.engine.afresh import Revival
from brlbench.errors import Error
from brlbench.problems.problem import Problem
from brlbench.study.agent_types import agent_type
from brlbench.study.cells import Cell, Work
from brlbench.study.held_code import HeldCode
from brlbench.study.user_code import UserCode, already_loaded


class Loader(NamedTuple):
    """All that a frozen plan lacks: its study's folder, and what no file holds."""

    folder: Path
    agents: Mapping[str, Agent] = {}  # by cell
    problems: Mapping[str, Problem] = {}  # by digest
    held: Mapping[str, HeldCode] = {}  # the code of those: by an agent's name, and by a family's digest

    @contextmanager
    def agent(self, cell: Cell) -> Iterator[Agent]:
        if cell.id in self.agents:
            with self.held[cell.agent].running():
                yield self.agents[cell.id]
        else:
            with loaded_agent(cell, self.folder) as agent:
                yield agent

    def revival(self, cell: Cell) -> Revival:
        """What loads the agent's code in another process."""
        return nullcontext if cell.id in self.agents else partial(loaded_agent, cell, self.folder)

    def code_behind(self, cell: Work) -> Iterator[tuple[UserCode | HeldCode, set[str]]]:
        """The cell's agent and sampler, if they are a user's and this process has them, with the keys of their work."""
        if isinstance(cell, Cell):
            held = self.held[cell.agent] if cell.id in self.agents else None
            if agent := held or already_loaded(cell.spec.type, self.folder, cell.spec.files):
                yield agent, cell.work_keys - {cell.pool.key} | ({cell.journal_key} if cell.is_external else set())
        if named := cell.pool.sampler:
            held = self.held.get(cell.pool.test_digest)
            if sampler := held or already_loaded(named["function"], self.folder, named["files"]):
                yield sampler, {cell.key, cell.pool.key}


@contextmanager
def loaded_agent(cell: Cell, folder: Path) -> Iterator[Agent]:
    """A cell's agent, before any offline step, for a study that lies in `folder`. Use it only within this.

    What was computed within may be saved under the cell's key if this ends without an error.
    """
    kind = agent_type(cell.spec.type, folder, cell.spec.files)
    if not kind.plays_as(cell.spec.revision):
        raise Error(f"the code of {cell.agent} changed during the run; run the same command again")
    with kind.running():
        yield kind.cls(**cell.spec.parameters)
