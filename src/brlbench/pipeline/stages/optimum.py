"""One ceiling on one test's Bayes-optimal score. Its scenarios are dealt out and saved as episodes are."""

from collections.abc import Iterator
from typing import Any, Self

from brlbench.engine.fresh_starts import Watch
from brlbench.engine.outcomes import Outcomes
from brlbench.engine.pool import Pool
from brlbench.engine.setting import Setting
from brlbench.pipeline.context import Context
from brlbench.pipeline.crew import Crew
from brlbench.pipeline.stages.episodes import Dealer, EpisodesItem
from brlbench.study.costs import distinct
from brlbench.study.plan import Cell, Plan


class CeilingItem(EpisodesItem):
    rule = "optimum"

    @classmethod
    def all_of(cls, plan: Plan) -> Iterator[Self]:
        return (cls(cell) for cell in distinct(plan.yardsticks) if cell.ceiling)

    def dealer(self, crew: Crew) -> Dealer:
        return Dealer(crew, self.cell, {})

    @staticmethod
    def outcomes(
        context: Context,
        cell: Cell,
        choice: dict[str, Any],
        setting: Setting,
        episodes: range,
        pool: Pool,
        watch: Watch | None = None,
    ) -> Outcomes:
        assert cell.ceiling
        return cell.ceiling.measure(setting, episodes, pool)
