"""An agent whose offline step was repeated has a cell for each seed. The first stands for them all in the tables."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from brlbench.arrays import Array
from brlbench.engine.judged import loss_points
from brlbench.engine.outcomes import Outcomes, setup_seconds
from brlbench.engine.precision import is_precise, looks
from brlbench.engine.samples import by_column, curve_summaries, in_common, samples_over_seeds
from brlbench.engine.stakes import Stakes
from brlbench.stats.intervals import Sample
from brlbench.storage.archive import Archive
from brlbench.storage.records import Episodes, Machine
from brlbench.study.cells import Cell, seeds_among


@dataclass
class Seeds:
    archive: Archive
    cells: list[Cell]

    @classmethod
    def among(cls, archive: Archive, cells: Iterable[Cell]) -> Iterator["Seeds"]:
        return (cls(archive, same) for same in seeds_among(cells))

    @cached_property
    def stored(self) -> list[Episodes]:
        """Of the seeds that have any."""
        return list(filter(None, map(self.archive.episodes, self.cells)))

    @cached_property
    def outcomes(self) -> list[Outcomes]:
        """The same, in the episodes that they all played."""
        return in_common([episodes.outcomes for episodes in self.stored])

    @property
    def episodes(self) -> Array:
        return self.outcomes[0]["episode"] if self.outcomes else np.empty(0, int)

    @property
    def stakes(self) -> Stakes:
        return self.archive.plan.stakes(self.cells[0])

    @cached_property
    def samples(self) -> dict[str, Sample]:
        return samples_over_seeds(self.outcomes, self.stakes) if len(self.episodes) else {}

    @property
    def machines(self) -> list[Machine]:
        return [machine for stored in self.stored for machine in stored.machines]

    @property
    def is_precise(self) -> bool:
        """By the stakes that its run went by: an older one had none."""
        cell, stakes = self.cells[0], self.cells[0].stakes or {}
        at_a_look = len(self.episodes) in looks(cell.episodes)
        return bool(
            cell.scoring.precision
            and at_a_look
            and is_precise(self.outcomes, cell.scoring.measure, cell.scoring.precision, stakes)
        )

    def offline_seconds(self) -> float:
        """Of one seed, on average."""
        spent = [training.seconds for training in map(self.archive.training, self.cells) if training]
        spent += [search.tally.seconds.sum() for search in map(self.archive.search, self.cells) if search]
        return float(np.mean(spent or 0.0) + np.mean([setup_seconds(each.outcomes) for each in self.stored] or 0.0))

    def chosen(self) -> str:
        """JSON. Where the searches disagree, a parameter has a list of their picks."""
        picks = [search.chosen for search in map(self.archive.search, self.cells) if search]
        values = {name: [pick[name] for pick in picks] for name in (picks[0] if picks else {})}
        agreed = {name: each[0] if each.count(each[0]) == len(each) else each for name, each in values.items()}
        return json.dumps(agreed, ensure_ascii=False)

    def curves(self) -> dict[str, dict[str, Any]]:
        cell = self.cells[0]
        if len(self.cells) == 1 and cell.stakes:  # the intervals that older archives store are too narrow
            return self.archive.curves(cell)
        if not (cell.scoring.curves and self.samples):
            return {}
        return curve_summaries(self.archive.plan.setting(cell), self.outcomes, self.stakes)

    def losses(self) -> dict[str, dict[str, Any]]:
        """By `step`, summed up to each of some; and by `state`."""
        if not (self.cells[0].judge and self.samples):
            return {}
        setting = self.archive.plan.setting(self.cells[0])
        places = {"step": loss_points(setting), "state": range(setting.test.states)}
        return {by: {"at": at} | by_column(self.outcomes, f"loss_by_{by}", {}) for by, at in places.items()}
