"""The cells that are compared with each other: those of one experiment, test and prior."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

import pandas as pd

from brlbench.engine.measures import MEASURES, SCORE, TOTAL_REWARD, Measure
from brlbench.problems.problem import Problem
from brlbench.report.data.comparisons import GROUP
from brlbench.report.data.frames import Frames
from brlbench.report.text import within
from brlbench.stats.intervals import Estimate
from brlbench.study.cells import LOG, Cell, slug

Item = TypeVar("Item")


class Group:
    def __init__(self, frames: Frames, rows: pd.DataFrame, scope: str) -> None:
        """`rows` are of the summary, in the study's order. `scope` names the experiment, if the study has several."""
        self.frames, self.rows, self.scope = frames, rows, scope
        self.finished = rows[rows["episodes"] > 0]
        self.cells = [frames.cell(cell) for cell in rows["cell"]]
        self.first = cell = self.cells[0]  # stands for them all in what they share
        self.prior, self.protocol, self.scoring = cell.prior, cell.protocol, cell.scoring
        self.key = cell.experiment, cell.test, cell.prior
        self.accurate = cell.prior_digest == cell.pool.test_digest
        # The name of such a prior tells no more than that it is the test.
        self.has_own_prior = self.accurate and cell.prior in (cell.test, "accurate")
        # Of the ceiling that its agents are measured against; empty if there is none.
        self.gap_kind: str = max(rows["gap_kind"]) if cell.scoring.has_optimum else ""

        self.measure = MEASURES[cell.scoring.measure]  # what the study ranks and tests by
        # What tables and figures are ordered by. A discounted score hides all but the start of a long run.
        is_long = self.measure == SCORE and cell.scoring.curves and cell.protocol.discount < 1
        self.headline = TOTAL_REWARD if is_long else self.measure

        self.names = "" if scope == cell.test else scope, cell.test, cell.prior  # for its files
        self.test_title = within(*self.names[:2])
        prior = "the correct prior" if self.accurate else "the prior"
        self.title = f"{self.test_title}, with {prior}" + ("" if self.has_own_prior else f" {cell.prior}")

    @property
    def test(self) -> Problem:
        return self.frames.plan.distributions[self.first.pool.test_digest]

    @property
    def played_here(self) -> pd.DataFrame:
        """The finished rows without graded logs, which have no times and whose MDPs are unknown."""
        return self.finished[self.finished["type"] != LOG]

    @property
    def known_mdp_score(self) -> Estimate:
        """The best possible score with the MDP known, over the most MDPs that any agent met."""
        row = self.rows.iloc[self.rows["episodes"].where(self.rows["type"] != LOG, -1).argmax()]
        mean, width = row["optimal_value"], row["optimal_value_half_width"]
        return Estimate(mean) if width <= 1e-12 * abs(mean) else Estimate(mean, width)  # one MDP has no interval

    def has(self, measure: Measure) -> bool:
        return measure == self.measure or bool(self.rows[measure.mean].notna().any())

    def own(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Its rows of `curves`, `losses` or `rounds`."""
        return frame[frame["cell"].isin(self.rows["cell"])]


def groups_of(frames: Frames) -> list[Group]:
    several = frames.summary["experiment"].nunique() > 1
    return [Group(frames, rows, str(key[0]) * several) for key, rows in frames.summary.groupby(GROUP, sort=False)]


def group_with(cell: Cell, groups: list[Group]) -> Group:
    return next(group for group in groups if group.key == (cell.experiment, cell.test, cell.prior))


def by_test(groups: list[Group]) -> list[list[Group]]:
    return split(groups, lambda group: group.key[:2])


def main_groups(groups: list[Group]) -> list[Group]:
    """Of each experiment, those whose prior is the test distribution; if it has none, all."""
    with_accurate = {group.first.experiment for group in groups if group.accurate}
    return [group for group in groups if group.accurate or group.first.experiment not in with_accurate]


def split(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items that share a key, in order of first appearance."""
    parts: dict[Hashable, list[Item]] = {}
    for item in items:
        parts.setdefault(key(item), []).append(item)
    return list(parts.values())


class FileNames:
    """Hands out safe names that differ even where the file system ignores case."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, kind: str, *names: str) -> str:
        name = stem = "-".join([kind, *(slug(name)[:60] for name in names if name)])
        number = 1
        while name.lower() in self._taken:
            number += 1
            name = f"{stem}-{number}"
        self._taken.add(name.lower())
        return name
