"""Time a few steps of users' agents: python -m brlbench.pipeline.worker.sample FOLDER STUDY_FOLDER. Not public.

FOLDER holds a plan. Better and better estimates go to a file there, since this process may be ended at any time.
"""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from brlbench.contract.agent import Agent
from brlbench.engine.loop import played_with
from brlbench.engine.outcomes import measure
from brlbench.engine.pool import draw_block
from brlbench.engine.setting import Setting
from brlbench.pipeline.schedule import PLAN, TIMINGS
from brlbench.storage.archive import Archive
from brlbench.study.loading import loaded_agent
from brlbench.tuning.space import space_of

_ENOUGH_SECONDS = 0.25
_MOST_EPISODES = 256


def main(folder: str, study_folder: str) -> None:
    plan = Archive(Path(folder, PLAN)).plan
    with Path(folder, TIMINGS).open("w", buffering=1) as timings:
        for cell in plan.cells:
            try:
                with loaded_agent(cell, Path(study_folder)) as agent:
                    candidates = space_of(agent).candidates()
                    for seconds in episode_seconds(candidates[len(candidates) // 2], plan.setting(cell)):
                        print(json.dumps({"key": cell.key, "seconds": seconds}), file=timings)
            except Exception as error:
                print(json.dumps({"key": cell.key, "error": str(error)}), file=timings)


def episode_seconds(agent: Agent, setting: Setting) -> Iterator[float]:
    """By the wall clock, on which time limits run: from ever longer starts of an episode, then from more episodes."""
    block = cache(lambda number: draw_block(setting, number))
    batch = len(played_with(agent, setting, range(1)))  # a batched learner's episodes come only so many at a time

    def timed(steps: int, episodes: int = 1) -> float:
        short = (
            setting
            if steps == setting.protocol.horizon
            else replace(setting, protocol=setting.protocol._replace(horizon=steps), curves=None)
        )
        block(0)
        started = time.perf_counter()
        measure(agent, short, range(batch, batch * (1 + episodes)), lambda _, n: block(n))  # 0 is played twice
        return time.perf_counter() - started

    timed(1)  # compiles, and loads
    start = seconds = timed(1)
    steps = episodes = 1
    yield start / batch
    while steps < setting.protocol.horizon and seconds - start < _ENOUGH_SECONDS:
        seconds = timed(steps := min(4 * steps, setting.protocol.horizon))
        yield (start + max(seconds - start, 0) * (setting.protocol.horizon - 1) / (steps - 1)) / batch
    while steps == setting.protocol.horizon and seconds < _ENOUGH_SECONDS and episodes * batch < _MOST_EPISODES:
        seconds = timed(steps, episodes := 4 * episodes)
        yield seconds / episodes / batch


if __name__ == "__main__":
    main(*sys.argv[1:])
