"""The core time that a run still needs: its work, and all that surrounds it. Measured on a Zen 3."""

from collections.abc import Mapping
from contextlib import chdir

from brlbench.contract.hooks import is_compiled, kernels_of
from brlbench.kernels.cache import cache_folder
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.schedule import Schedule
from brlbench.report.text import duration
from brlbench.study.cells import Cell
from brlbench.tuning.space import space_of

_PROCESS_SECONDS = 2.5  # to import libraries and load compiled code
_REPORT_SECONDS, _REPORT_SECONDS_A_CELL = 10.0, 0.04  # with the driver and the archive
_COMPILING_SECONDS, _COMPILING_SECONDS_AN_AGENT = 12.0, 7.0


def outlook(run: Run, missing: Mapping[str, list[range]], schedule: Schedule) -> str:
    jobs, ranks = schedule.jobs, schedule.ranks
    if not jobs:
        return f"about {duration(0)} of core time is left"
    processes = sum(ranks if any(run.items[key].parallel for key, *_ in job.work) else 1 for job in jobs.values())
    work = sum(run.seconds_left(missing).values())
    starting = processes * _PROCESS_SECONDS + _REPORT_SECONDS + len(run.plan.cells) * _REPORT_SECONDS_A_CELL
    compiling = _compiling_seconds(run, [cell for cell in run.plan.played if missing[cell.key]])
    parts = [f"{duration(work)} of work", f"{duration(starting)} to start jobs and write the report"]
    parts += [f"{duration(compiling)} to compile, which happens once"] if compiling else []
    left = f"about {duration(work + starting + compiling)} of core time is left: {', '.join(parts)}"
    if any(missing[cell.key] for cell in run.plan.journalled):
        return f"{left}. That guesses a second or two for each call to an external agent, and none was made"
    return left


def _compiling_seconds(run: Run, cells: list[Cell]) -> float:
    """The cache names an agent's compiled code by its kernels' label."""
    cached = {path.name for path in cache_folder().iterdir()}
    seconds = 0 if cached else _COMPILING_SECONDS
    for cell in {cell.spec.type: cell for cell in cells}.values():
        with chdir(run.cwd), run.loader.agent(cell) as loaded:
            agent = space_of(loaded).candidates()[0]
            if is_compiled(agent):
                label = kernels_of(agent, *run.plan.told(cell)).label
                seconds += 0 if any(label in name for name in cached) else _COMPILING_SECONDS_AN_AGENT
                cached.add(label)
    return seconds
