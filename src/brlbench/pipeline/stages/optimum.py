"""One ceiling on one test's Bayes-optimal score. Its scenarios are dealt out and saved as episodes are."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

from brlbench.engine.outcomes import Outcomes
from brlbench.pipeline.context import Context
from brlbench.pipeline.stages.episodes import EpisodesItem, Splitter
from brlbench.pipeline.stages.pool import kept_block
from brlbench.pipeline.stages.train import judged_setting
from brlbench.pipeline.workers import Workers
from brlbench.study.cells import CeilingWork
from brlbench.study.costs import distinct
from brlbench.study.plan import Plan


class CeilingItem(EpisodesItem):
    rule = "optimum"

    @classmethod
    def all_of(cls, plan: Plan) -> Iterator[Self]:
        return map(cls, distinct(plan.ceilings))

    def splitter(self, workers: Workers) -> Splitter:
        return Splitter(workers, self.cell, {})

    @staticmethod
    def outcomes(
        context: Context, cell_id: str, choice: dict[str, Any], episodes: range, watched: bool = True
    ) -> Outcomes:
        work, pool = context.work[cell_id], partial(kept_block, context, cell_id)
        assert isinstance(work, CeilingWork)
        return work.ceiling.measure(context.kept(judged_setting, cell_id), episodes, pool)
