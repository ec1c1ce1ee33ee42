"""What the rules run, once for each rank: python -m brlbench.pipeline.worker RUN_FOLDER JOB RANKS. Not public."""

import sys
from pathlib import Path

from brlbench.pipeline.imports import for_good
from brlbench.pipeline.notes import Notes
from brlbench.pipeline.worker.watchdog import Activity, watch


def main(folder: str, job: str, ranks: str) -> None:
    run_folder = Path(folder).absolute()

    def work(activity: Activity) -> None:
        with for_good():  # after the fork: libraries start threads as they load
            from brlbench.pipeline.worker.job import run_rank

        run_rank(run_folder, job, int(ranks), activity)

    watch(work, job, Notes(run_folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
