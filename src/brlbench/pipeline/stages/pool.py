"""The MDPs of one test distribution. A unit is a block of them, so that a longer study only adds blocks."""

from brlbench.engine.pool import Block, block_count, draw_block
from brlbench.engine.setting import Setting
from brlbench.pipeline.context import Context
from brlbench.pipeline.items import Item
from brlbench.pipeline.workers import Workers
from brlbench.storage.workspace import Workspace, gaps
from brlbench.study.cells import Work


class PoolItem(Item):
    rule, parallel = "pool", False

    def __init__(self, cell: Work, setting: Setting) -> None:
        self.key, self.units = cell.pool.key, range(block_count(setting.test, cell.sure_episodes))
        self._cell, self._setting = cell, setting

    def missing(self, workspace: Workspace, units: range) -> list[range]:
        whole = [range(n, n + 1) for n in units if workspace.is_whole(workspace.block_path(self._cell, n))]
        return list(gaps(units, whole))

    def compute(self, workers: Workers, units: range) -> None:
        for number in units:
            with workers.context.monitor.watching(f"the MDPs of {self._cell.test}"):
                block = draw_block(self._setting, number)
                workers.context.note_inputs(self._cell)
                workers.context.workspace.write_block(self._cell, number, block)
            workers.context.monitor.count(self.key, 1)


def kept_block(context: Context, cell_id: str, _: Setting, number: int) -> Block:
    """With its first two arguments, a `Pool`."""
    return context.kept(_block, cell_id, number)


def _block(context: Context, cell_id: str, number: int) -> Block:
    """Drawn again if its file has come to harm, or if it lies past the first look of a `precision`."""
    cell = context.work[cell_id]
    return draw_block(context.plan.setting(cell), number, context.workspace.read_block(cell, number).get("values"))
