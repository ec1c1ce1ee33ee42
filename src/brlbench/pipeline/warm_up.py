"""Compile a job's kernels side by side. Left to meet them in the same order, workers would wait while one compiles."""

from collections.abc import Callable, Collection
from contextlib import suppress

import numpy as np

from brlbench.agents.random import Random
from brlbench.contract.agent import Agent
from brlbench.contract.hooks import kernels_of
from brlbench.engine.controls import controls
from brlbench.engine.loop import Play
from brlbench.engine.pool import draw_block
from brlbench.engine.setting import Setting
from brlbench.errors import Error
from brlbench.pipeline.context import Context
from brlbench.pipeline.workers import Workers
from brlbench.study.cells import Cell
from brlbench.tuning.space import space_of


def warm_up(workers: Workers, keys: Collection[str]) -> None:
    """For the items with these keys. It runs no user's code and keeps no result; what it misses is compiled later."""
    context = workers.context
    cells = [cell for cell in context.plan.cells if cell.key in keys or cell.search_key in keys]
    if workers.size == 1 or not (new := [cell for cell in cells if _runs_no_users_code(cell)]):
        return
    by_kernels = {kernels_of(_agent(context, cell), *context.plan.told(cell)).label: cell for cell in new}
    parts = [(_draw_pool, new[0].id)] if new[0].pool.key in keys else []
    parts += [*((_start_agent, cell.id) for cell in by_kernels.values()), (_follow_controls, new[0].id)]
    list(workers.map(_run_part, parts))


def _runs_no_users_code(cell: Cell) -> bool:
    return cell.spec.built_in and cell.spec.compiled and not cell.offline.training and not cell.pool.sampler


def _agent(context: Context, cell: Cell) -> Agent:
    with context.loader.agent(cell) as agent:
        return space_of(agent).candidates()[0]


def _run_part(context: Context, part: Callable[[Context, Cell], None], cell_id: str) -> None:
    with context.monitor.watching("the compiling of kernels"), suppress(Error):  # the real work will tell of it
        part(context, context.cells[cell_id])


def _draw_pool(context: Context, cell: Cell) -> None:
    draw_block(context.plan.setting(cell), 0)


def _start_agent(context: Context, cell: Cell) -> None:
    _one_episode(_agent(context, cell), context.plan.setting(cell)).advance(0)


def _follow_controls(context: Context, cell: Cell) -> None:
    run = _one_episode(Random(), setting := context.plan.setting(cell))
    run.advance(setting.protocol.horizon)
    controls(setting, run.mdps, run.env)


def _one_episode(agent: Agent, setting: Setting) -> Play:
    return Play(agent, setting, range(1), setting.test.draw_mdps(np.zeros(1, np.uint64)))
