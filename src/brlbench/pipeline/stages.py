"""What the rules run, in the work folder: python -m brlbench.pipeline.stages JOB RANKS. Not public."""

import os
import sys
import threading
import time
import traceback
import warnings
from pathlib import Path

import psutil

from brlbench.errors import Error
from brlbench.pipeline import compute
from brlbench.pipeline.frozen import Frozen
from brlbench.pipeline.publish import publish
from brlbench.pipeline.world import World
from brlbench.storage.archive import NAME, write_archive
from brlbench.storage.records import this_machine
from brlbench.study.costs import distinct

DRIVER = "BRLBENCH_DRIVER"  # the environment variable with the driver's host and process id
_COMPUTE = {
    "pool": compute.draw_pool,
    "ucb1": compute.run_searches,
    "halving": compute.run_searches,
    "shard": compute.run_shard,
}


def run_job(job: str, run: Frozen, world: World) -> None:
    if job == "aggregate":
        # Makes up for any piece that was damaged or removed since its shard ended.
        compute.run_shard(run, world, [(cell.id, 0, cell.episodes) for cell in distinct(run.plan.cells)])
        write_archive(run.workspace.folder / NAME, run.plan, run.workspace)
    elif job == "report":
        publish(run.workspace.folder / NAME, run.workspace)
    else:
        _COMPUTE[job.partition("/")[0]](run, world, run.jobs[job].work)


def _die_with_driver() -> None:
    """A job orphaned by `kill -9` must not compete with the next run. Under Slurm, that run cancels it."""
    host, _, pid = os.environ.get(DRIVER, "").rpartition(" ")
    if host != f"{os.uname().nodename} {os.environ.get('SLURM_JOB_ID')}":
        return
    try:
        driver = psutil.Process(int(pid))
        while driver.is_running() and driver.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    except psutil.NoSuchProcess:
        pass
    os._exit(1)


def driver_identity() -> str:
    return f"{os.uname().nodename} {os.environ.get('SLURM_JOB_ID')} {os.getpid()}"


def main(job: str, ranks: str) -> None:
    threading.Thread(target=_die_with_driver, daemon=True).start()
    warnings.showwarning = lambda message, *_: print(f"warning: {message}", flush=True)
    world = World(1)
    try:
        world = World(int(ranks))
        world.context = Frozen(Path.cwd(), this_machine(world.library))
        if world.rank:
            return world.serve()
        run_job(job, world.context, world)
        world.dismiss()
    except BaseException as error:
        if error.__cause__ or not isinstance(error, Error | OSError | KeyboardInterrupt):
            traceback.print_exc()  # for the log
        try:
            # An empty line ends the message: a launcher may put this or another rank's traceback right after it.
            print(f"error: {error if isinstance(error, Error | OSError) else repr(error)}\n\n", end="", flush=True)
        finally:  # the disk may be full
            world.abort()


if __name__ == "__main__":
    main(*sys.argv[1:])
