"""The episodes that a cell with a `precision` plays between two looks, unless it is already precise."""

from collections.abc import Mapping
from itertools import pairwise

from brlbench.engine.precision import looks
from brlbench.pipeline.stages.episodes import EpisodesItem
from brlbench.problems.problem import Problem
from brlbench.storage.archive import Archive
from brlbench.storage.workspace import Workspace
from brlbench.study.cells import Cell, digest, seeds_among
from brlbench.study.costs import Price, mdp_seconds
from brlbench.study.plan import Plan


class RoundItem(EpisodesItem):
    def __init__(self, cell: Cell, seeds: list[Cell], episodes: range, test: Problem) -> None:
        super().__init__(cell)
        self.key, self.units = _key(cell, seeds, episodes.stop), episodes
        self.needs = [*self.needs, *(_key(seed, seeds, episodes.start) for seed in seeds)]
        self._seeds, self._test = seeds, test

    def price(self, estimates: Mapping[str, Price]) -> Price:
        """The pool ends at the first look, so a round solves its own MDPs."""
        price = estimates[self.cell.key]
        return price._replace(seconds=price.seconds + mdp_seconds(self._test))

    def missing(self, workspace: Workspace, units: range) -> list[range]:
        return [] if workspace.precise_at(self._seeds, self.units.start) else super().missing(workspace, units)

    def archived(self, archive: Archive) -> list[range]:
        """The cell's first item restores all its episodes."""
        return []


def rounds_of(plan: Plan) -> list[RoundItem]:
    """Round by round, so that many cells share a job."""
    rounds = (
        RoundItem(cell, seeds, range(*between), plan.setting(cell).test)
        for seeds in seeds_among(plan.cells)
        for cell in seeds
        if cell.scoring.precision
        for between in pairwise(looks(cell.episodes))
    )
    return sorted(rounds, key=lambda item: item.units.start)


def _key(cell: Cell, seeds: list[Cell], look: int) -> str:
    """Of the item that ends at a look."""
    if look == cell.sure_episodes:
        return cell.key
    return f"{cell.key}-{digest([seed.key for seed in seeds], cell.scoring.precision, cell.scoring.measure, look)}"
