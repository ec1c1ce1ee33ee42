"""An agent whose offline step was repeated has a cell for each seed. The first stands for them all in the tables."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from brlbench.arrays import Array
from brlbench.engine.judged import loss_points
from brlbench.engine.outcomes import Outcomes, evenly_spaced, setup_seconds
from brlbench.engine.precision import is_precise, looks
from brlbench.engine.samples import by_column, curve_summaries, in_common, samples_over_seeds
from brlbench.engine.stakes import Stakes, stake_in
from brlbench.stats.intervals import Sample, over_seeds
from brlbench.storage.archive import Archive
from brlbench.storage.records import Episodes, Machine
from brlbench.study.cells import Cell, seeds_among

Series = dict[str, Any]  # the columns of a few rows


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
        cell = self.cells[0]
        if not cell.scoring.precision or len(self.episodes) not in looks(cell.episodes):
            return False
        return bool(is_precise(self.outcomes, cell.scoring.measure, cell.scoring.precision, cell.stakes or {}))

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

    def curves(self) -> Iterator[Series]:
        cell, curves = self.cells[0], {}
        if len(self.cells) == 1 and cell.stakes:  # the intervals that older archives store are too narrow
            curves = self.archive.curves(cell)
        elif cell.scoring.curves and self.samples:
            curves = curve_summaries(self.archive.plan.setting(cell), self.outcomes, self.stakes)
        return ({"measure": measure} | curve for measure, curve in curves.items())

    def losses(self) -> Iterator[Series]:
        """By `step`, summed up to each of some; and by `state`."""
        if self.cells[0].judge and self.samples:
            setting = self.archive.plan.setting(self.cells[0])
            for by, at in {"step": loss_points(setting), "state": range(setting.test.states)}.items():
                yield {"by": by, "at": at} | by_column(self.outcomes, f"loss_by_{by}", {})

    def rounds(self) -> Iterator[Series]:
        """The reward of each round. Where rounds outnumber points, it is the mean of those since the one before."""
        cell, ends = self.cells[0], round_ends(self.cells[0])
        if cell.scoring.curves and len(ends) and len(self.episodes):
            places = np.searchsorted(evenly_spaced(cell.scoring.curves["points"], cell.protocol.horizon), ends)
            earned = np.diff([each["curve_reward"][:, places] for each in self.outcomes], prepend=0).astype(float)
            stake, numbers = stake_in(self.stakes, "curve_reward", places[0]), ends // cell.protocol.reset_every
            sums = [over_seeds([Sample(each, stake=stake) for each in column]) for column in np.moveaxis(earned, 2, 0)]
            mean, half_width = np.transpose([each.estimate() for each in sums]) / np.diff(numbers, prepend=0)
            yield {"round": numbers, "mean": mean, "half_width": half_width}


def round_ends(cell: Cell) -> Array:
    """The steps at which a round ends and its `curves` have a point."""
    if not (cell.scoring.curves and cell.protocol.reset_every):
        return np.empty(0, int)
    points = evenly_spaced(cell.scoring.curves["points"], cell.protocol.horizon)
    return points[points % cell.protocol.reset_every == 0]
