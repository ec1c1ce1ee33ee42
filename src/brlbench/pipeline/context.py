"""What each worker knows: the frozen plan, the work folder, and how to build an agent."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from brlbench.contract.agent import Agent
from brlbench.engine.afresh import Revival
from brlbench.errors import Error
from brlbench.pipeline.monitor import Monitor
from brlbench.storage.records import this_machine
from brlbench.storage.workspace import Workspace
from brlbench.study.cells import Cell, Work
from brlbench.study.loading import code_behind, loaded_agent
from brlbench.study.plan import Plan
from brlbench.study.reads import Inputs, changed


class Context:
    """The first argument of every task. To run agents that no file holds, override `agent` and `revival`."""

    def __init__(self, plan: Plan, workspace: Workspace, study_folder: Path, unit_seconds: Mapping[str, float]):
        self.plan = plan.with_samplers(study_folder)
        self.workspace, self.unit_seconds = workspace, unit_seconds  # the last by item key
        self.cells, self.work = {cell.id: cell for cell in plan.played}, {work.id: work for work in plan.all_work}
        self.monitor, self.machine = Monitor(), this_machine("none")
        self._study_folder = study_folder
        self._noted: dict[str, Inputs] = {}  # by key
        self._kept: dict[Callable[..., Any], tuple[tuple[Any, ...], Any]] = {}

    def agent(self, cell: Cell) -> AbstractContextManager[Agent]:
        """Before any offline step. Work with it inside the `with`, whose end checks that its code is the plan's."""
        return loaded_agent(cell, self._study_folder)

    def revival(self, cell: Cell) -> Revival:
        """What loads the agent's code in another process."""
        return partial(loaded_agent, cell, self._study_folder)

    def note_inputs(self, cell: Work) -> None:
        """Enter in the ledger what the cell's code has read so far. Call this before its work is saved."""
        for code, keys in code_behind(cell, self._study_folder):
            inputs = code.reads.inputs(self._study_folder)
            for key in (key for key in keys if inputs - self._noted.get(key, set())):
                self.workspace.add_inputs(key, inputs - self._noted.get(key, set()))
                self._noted[key] = self._noted.get(key, set()) | inputs
                settled = {code.reads.name(path, self._study_folder) for path in code.reads.settled()}
                by_all = {(name, was) for name, was in self.workspace.inputs(key) or () if name in settled}
                if names := changed(by_all, self._study_folder, Path.cwd()):  # since another job read it
                    raise Error(f"{min(names)} changed during the run; run the same command again")

    def kept(self, make: Callable[..., Any], *arguments: Any) -> Any:
        """`make(self, *arguments)`, remembered until other arguments come: tasks in a row need the same things."""
        if make not in self._kept or self._kept[make][0] != arguments:
            self._kept[make] = arguments, make(self, *arguments)
        return self._kept[make][1]
