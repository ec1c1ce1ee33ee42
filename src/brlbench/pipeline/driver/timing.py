"""Replace the guessed cost of users' agents and samplers by a short sample, in a child: they may hang or crash."""

import io
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, redirect_stdout, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import repeat, zip_longest
from pathlib import Path
from statistics import fmean

import numpy as np

from brlbench.contract.agent import Agent
from brlbench.engine.loop import played_with
from brlbench.engine.outcomes import measure
from brlbench.engine.pool import Block, block_count, block_size, draw_block
from brlbench.engine.setting import Setting
from brlbench.engine.survey import pool_mdps
from brlbench.errors import Error
from brlbench.pipeline.context import Context
from brlbench.pipeline.processes import Processes
from brlbench.pipeline.schedule import PLAN
from brlbench.problems.families import Family
from brlbench.storage.archive import write_archive
from brlbench.study.cells import Cell
from brlbench.study.costs import Price, distinct
from brlbench.study.loading import Loader
from brlbench.study.plan import Plan
from brlbench.tuning.space import space_of

_LIMIT_SECONDS = 60
_MOST_CELLS, _MOST_EPISODES = 16, 256
_ENOUGH_SECONDS = 0.25


def timed_prices(plan: Plan, cells: list[Cell], prices: Mapping[str, Price], loader: Loader) -> dict[str, Price]:
    """For those of the cells whose type could be timed. Cells left out of the sample go by the others of their type."""
    by_type: dict[str, list[Cell]] = {}
    for cell in distinct(cell for cell in cells if prices[cell.key].guessed and _can_be_sampled(cell)):
        by_type.setdefault(cell.spec.type, []).append(cell)
    spread = (group[:: -(-len(group) // _MOST_CELLS)] for group in by_type.values())
    sample = [cell for turn in zip_longest(*spread) for cell in turn if cell][: max(_MOST_CELLS, len(by_type))]
    drawn = [cell for cell in cells if cell.pool.sampler]
    sample += {cell.pool.key: cell for cell in drawn if cell.pool.key not in {c.pool.key for c in sample}}.values()
    seconds = _time(replace(plan, cells=sample, baselines=[], ceilings=[], files={}), loader) if sample else {}
    timed: dict[str, Price] = {}
    for group in by_type.values():
        if ratios := {c.key: seconds[c.key] / prices[c.key].own_seconds for c in group if c.key in seconds}:
            for cell in group:
                ratio = ratios.get(cell.key, fmean(ratios.values()))
                timed |= {key: prices[key].times(ratio) for key in cell.work_keys - {cell.pool.key}}
        else:
            warnings.warn(f"{group[0].agent} could not be timed, so its cost is a guess", stacklevel=1)
    for cell in distinct(cell for cell in drawn if cell.pool.key in seconds):
        test, price = plan.setting(cell).test, timed.get(cell.key, prices[cell.key])
        block = seconds[cell.pool.key] * block_size(test)
        again = block * block_count(test, cell.sure_episodes) / cell.sure_episodes  # each cell draws its blocks anew
        timed[cell.pool.key] = Price(prices[cell.pool.key].seconds + block)
        timed[cell.key] = price._replace(seconds=price.seconds + again)
    return timed


def _can_be_sampled(cell: Cell) -> bool:
    return not (cell.spec.built_in or cell.offline.training or cell.is_external)


def _time(plan: Plan, loader: Loader) -> dict[str, float]:
    """By key, the last estimate of an episode or an MDP that came in time."""
    seconds, until = dict[str, float](), time.monotonic() + _LIMIT_SECONDS
    with tempfile.TemporaryDirectory() as folder:
        write_archive(Path(folder, PLAN), plan)
        with closing(Processes(Context(Path(folder), loader, {}), 1)) as child, suppress(Error):  # if it crashes
            for finished in child.as_finished(_next_estimate, repeat(())):
                if time.monotonic() > until or (finished and not finished[1]):
                    break
                seconds.update([finished[1]] if finished else [])
    return seconds


def _next_estimate(context: Context) -> tuple[str, float] | None:
    with redirect_stdout(io.StringIO()):
        return next(context.kept(_estimates), None)


def _estimates(context: Context) -> Iterator[tuple[str, float]]:
    """Better and better ones for each cell's key, since this process may be ended at any time."""
    for cell in context.plan.cells:
        try:
            if cell.pool.sampler:
                yield from ((cell.pool.key, seconds) for seconds in _draw_seconds(context.plan.setting(cell)))
            if not _can_be_sampled(cell):
                continue
            with context.loader.agent(cell) as agent:
                candidates = space_of(agent).candidates()
                for seconds in _episode_seconds(candidates[len(candidates) // 2], context.plan.setting(cell)):
                    yield cell.key, seconds
        except Exception as error:  # a user's code may raise anything
            warnings.warn(str(error), stacklevel=1)


def _draw_seconds(setting: Setting) -> Iterator[float]:
    pool_mdps(setting.test, setting.seed, range(1))  # loads
    for count in (1, 8, 64):
        started = time.perf_counter()
        pool_mdps(setting.test, setting.seed, range(count))
        yield (seconds := time.perf_counter() - started) / count
        if seconds > _ENOUGH_SECONDS / 8:
            return


def _block(setting: Setting, number: int) -> Block:
    """A user's sampler may take too long over a whole one, so one of its MDPs serves all episodes."""
    if not isinstance(test := setting.test, Family):
        return draw_block(setting, number)
    return Block(pool_mdps(test, setting.seed, range(1)), np.zeros((block_size(test), test.states)))


def _episode_seconds(agent: Agent, setting: Setting) -> Iterator[float]:
    """By the wall clock, on which time limits run: from ever longer starts of an episode, then from more episodes."""
    horizon, block = setting.protocol.horizon, cache(partial(_block, setting))
    batch = len(played_with(agent, setting, range(1)))  # a batched learner's episodes come only so many at a time

    def timed(steps: int, episodes: int = 1) -> float:
        protocol = setting.protocol._replace(horizon=steps)
        short = setting if steps == horizon else replace(setting, protocol=protocol, curves=None)
        block(0)
        started = time.perf_counter()
        measure(agent, short, range(batch, batch * (1 + episodes)), lambda _, n: block(n))  # 0 is played twice
        return time.perf_counter() - started

    timed(1)  # compiles, and loads
    start = seconds = timed(1)
    steps = episodes = 1
    yield start / batch
    while steps < horizon and seconds - start < _ENOUGH_SECONDS:
        seconds = timed(steps := min(4 * steps, horizon))
        yield (start + max(seconds - start, 0) * (horizon - 1) / (steps - 1)) / batch
    while steps == horizon and seconds < _ENOUGH_SECONDS and episodes * batch < _MOST_EPISODES:
        seconds = timed(steps, episodes := 4 * episodes)
        yield seconds / episodes / batch
