"""An archive as data frames, from which all of a report is made."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from brlbench.engine.measures import MEASURES, Measure
from brlbench.engine.samples import samples_of
from brlbench.errors import Error, suggestion
from brlbench.report.data.brackets import Brackets, Limit, brackets_of
from brlbench.report.data.seeds import Seeds, Series
from brlbench.report.data.suite import Suite, suite_of
from brlbench.report.data.summary import (
    BETWEEN_PRIORS,
    NAMES,
    Summarised,
    compare_priors,
    each_seed,
    names_of,
    stack,
    summarise,
)
from brlbench.stats.intervals import Estimate
from brlbench.storage.archive import Archive
from brlbench.study.cells import Cell

_EPISODE_COLUMNS = ["episode", "discounted_return", "adjusted_return", "total_reward", "optimal_value"]
_EPISODE_COLUMNS += [measure.sample for measure in MEASURES.values() if measure.sample not in _EPISODE_COLUMNS]


class Frames:
    def __init__(self, archive: Archive) -> None:
        self.archive, self.plan = archive, archive.plan
        self._cells = {cell.id: cell for cell in self.plan.cells}
        self._between_priors: dict[tuple[str, str, str], pd.DataFrame] = {}

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each cell (one agent, under one prior, on one test), as in summary.csv."""
        return self.summarised.summary

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row for each pair of agents under one test and prior, as in comparisons.csv."""
        return self.summarised.comparisons

    @property
    def prior_comparisons(self) -> pd.DataFrame:
        """A row for each pair of priors under one test and agent, as in prior_comparisons.csv."""
        tests = dict.fromkeys((cell.experiment, cell.test, MEASURES[cell.scoring.measure]) for cell in self.plan.cells)
        return stack([self.between_priors(*test) for test in tests], BETWEEN_PRIORS)

    @cached_property
    def seeds(self) -> pd.DataFrame:
        """A row for each seed of the agents whose offline step was repeated. Its intervals are over MDPs alone."""
        return each_seed(self.archive)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each cell and episode, with its return, the other measures, and its agent, test and prior."""
        frames = [
            pd.DataFrame(names_of(cell) | {"episode": episodes.outcomes["episode"]}).assign(
                **{name: sample.values for name, sample in samples_of(episodes.outcomes, {}).items()}
            )
            for cell in self.plan.cells
            if (episodes := self.archive.episodes(cell))
        ]
        return stack(frames, ["cell", *_EPISODE_COLUMNS, *NAMES])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """With `curves`: a row for each cell, measure and step."""
        return self._series(Seeds.curves, "measure", "step")

    @cached_property
    def losses(self) -> pd.DataFrame:
        """With `optimum`: what each cell loses against the exact or the learned value, by step and by state."""
        return self._series(Seeds.losses, "by", "at")

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """With `curves` and resets: a row for each cell and round, with the reward in that round."""
        return self._series(Seeds.rounds, "round")

    @property
    def optimum(self) -> pd.DataFrame:
        """With `optimum`: a row for each test's floor, and for each kind of ceiling that was found."""
        rows = [(*names, *limit) for names, bracket in self.brackets.items() for limit in bracket.limits.values()]
        return pd.DataFrame(rows, columns=["experiment", "test", *Limit._fields])

    @property
    def suite(self) -> pd.DataFrame:
        """With `suite`: a row for each agent and problem, and one for its mean share, as in suite.csv."""
        rows = [
            (each.agent, test, *each.scores.get(test, Estimate()), *share)
            for each in (self.standings.own if self.standings else [])
            for test, share in each.shares.items()
        ]
        return pd.DataFrame(rows, columns=["agent", "test", "score", "half_width", "share", "share_half_width"])

    def candidates(self, cell: str) -> pd.DataFrame:
        """List the candidates of a cell's offline search, best first.

        Parameters
        ----------
        cell : str
            From the summary's `cell` column.

        Returns
        -------
        DataFrame
            Each one's parameters, `pulls`, `mean` and how far it is `behind` the pick, with half-widths.
        """
        if not (search := self.archive.search(self.cell(cell))):
            raise Error(f"{cell} has no offline search")
        sign = MEASURES[self.cell(cell).scoring.measure].sign  # a search counts regret as a negative gain
        tally, order = search.tally, search.tally.ranking()
        leads = np.array([(np.nan, np.nan), *(tally.lead(order[0], other) for other in order[1:])])
        columns = {
            "pulls": tally.pulls[order],
            "mean": sign * tally.means[order],
            "half_width": list(map(tally.half_width, order)),
            "behind": leads[:, 0],
            "behind_half_width": leads[:, 1],
        }
        return pd.DataFrame([search.candidates[number] for number in order]).assign(**columns)

    def cell(self, cell: str) -> Cell:
        """What the study resolved to for a cell."""
        if cell not in self._cells:
            raise Error(
                f"unknown cell '{cell}' (see the summary's `cell` column); {suggestion(cell, list(self._cells)[:20])}"
            )
        return self._cells[cell]

    @cached_property
    def brackets(self) -> Brackets:
        """What the report makes `optimum` from. Not public."""
        return brackets_of(self.archive)

    @cached_property
    def standings(self) -> Suite | None:
        """What the report makes `suite` from. Not public."""
        return suite_of(self.plan, self.summary)

    @cached_property
    def summarised(self) -> Summarised:
        """What one pass over the episodes gives. Not public."""
        return summarise(self.archive, self.brackets)

    def between_priors(self, experiment: str, test: str, measure: Measure) -> pd.DataFrame:
        """What the report makes `prior_comparisons` from, by any measure. Not public."""
        if (key := (experiment, test, measure.sample)) not in self._between_priors:
            self._between_priors[key] = compare_priors(self.archive, experiment, test, measure)
        return self._between_priors[key]

    def _series(self, series_of: Callable[[Seeds], Iterator[Series]], *axes: str) -> pd.DataFrame:
        frames = [
            pd.DataFrame(names_of(seeds.cells[0]) | series)
            for seeds in Seeds.among(self.archive, self.plan.cells)
            for series in series_of(seeds)
        ]
        return stack(frames, ["cell", *NAMES, *axes, "mean", "half_width"])
