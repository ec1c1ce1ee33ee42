"""The training of one agent under one prior, on one seed. It is a single unit, and a job of its own."""

from collections.abc import Sequence
from typing import Self

from brlbench.contract.trained import TrainedAgent, Training
from brlbench.engine.fresh_starts import train_alone
from brlbench.engine.setting import Setting
from brlbench.errors import Error
from brlbench.pipeline.context import Context
from brlbench.pipeline.items import Item
from brlbench.pipeline.workers import Workers
from brlbench.storage.workspace import Workspace
from brlbench.study.cells import Cell


class TrainItem(Item):
    rule, units, parallel, alone = "train", range(1), False, True
    kept_in = "trainings"

    def __init__(self, cell: Cell) -> None:
        self.key, self._cell = cell.training_key, cell

    def missing(self, workspace: Workspace, units: range) -> list[range]:
        return [] if workspace.training_checksum(self.key) else [units]

    @classmethod
    def compute_all(cls, workers: Workers, work: Sequence[tuple[Self, range]]) -> None:
        for number, training in filter(None, workers.as_finished(_train, [(item._cell.id,) for item, _ in work])):
            item = work[number][0]
            workers.context.workspace.write_training(item._cell, training)
            workers.context.monitor.count(item.key, 1, training.seconds)


def training_of(context: Context, cell_id: str) -> Training | None:
    """A job that plays episodes never trains: it has not the resources, and others would do so beside it."""
    cell = context.cells[cell_id]
    if not (training := context.workspace.read_training(cell)) and cell.offline.training:
        raise Error(f"{_label(cell)} was damaged or removed during the run; run the same command again")
    return training


def judged_setting(context: Context, cell_id: str) -> Setting:
    return context.plan.judged_setting(context.work[cell_id], lambda judge: training_of(context, judge.id))


def _label(cell: Cell) -> str:
    return f"the training of {cell.agent_and_seed} (prior {cell.prior})"


def _train(context: Context, cell_id: str) -> Training:
    cell = context.cells[cell_id]
    with context.monitor.watching(_label(cell)), context.loader.agent(cell) as agent:
        assert isinstance(agent, TrainedAgent)
        training = train_alone(agent, context.plan.offline_setting(cell), context.loader.revival(cell))
    context.note_inputs(cell)
    return training
