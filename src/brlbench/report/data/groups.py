"""The cells that are compared with each other: those of one experiment, test and prior."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from brlbench.engine.measures import MEASURES, SCORE, TOTAL_REWARD, Measure
from brlbench.problems.problem import Problem
from brlbench.report.data.comparisons import GROUP
from brlbench.report.data.frames import Frames
from brlbench.stats.intervals import Estimate
from brlbench.study.cells import LOG, Cell, slug

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Group:
    frames: Frames
    cells: list[Cell]
    rows: pd.DataFrame  # of the summary, in the study's order
    scope: str

    @property
    def first(self) -> Cell:
        """Stands for all the cells in what they share: names, protocol and budgets."""
        return self.cells[0]

    @property
    def test(self) -> Problem:
        return self.frames.plan.distributions[self.first.pool.test_digest]

    @property
    def accurate(self) -> bool:
        return self.first.prior_digest == self.first.pool.test_digest

    @property
    def measure(self) -> Measure:
        """What the study ranks and tests by."""
        return MEASURES[self.first.scoring.measure]

    @property
    def headline(self) -> Measure:
        """What tables and figures are ordered by. A discounted score hides all but the start of a long run."""
        hidden = self.measure == SCORE and self.first.scoring.curves and self.first.protocol.discount < 1
        return TOTAL_REWARD if hidden else self.measure

    def has(self, measure: Measure) -> bool:
        return measure == self.measure or bool(self.rows[measure.mean].notna().any())

    @property
    def gap_kind(self) -> str:
        """Of the ceiling that its agents are measured against; empty if there is none."""
        return max(self.rows["gap_kind"]) if self.first.scoring.has_optimum else ""

    @property
    def finished(self) -> pd.DataFrame:
        """The rows that have any episodes."""
        return self.rows[self.rows["episodes"] > 0]

    @property
    def played_here(self) -> pd.DataFrame:
        """Those rows without graded logs, which have no times and whose MDPs are unknown."""
        return self.finished[self.finished["type"] != LOG]

    @property
    def known_mdp_score(self) -> Estimate:
        """The best possible score with the MDP known, over the most MDPs that any agent met."""
        row = self.rows.iloc[self.rows["episodes"].where(self.rows["type"] != LOG, -1).argmax()]
        mean, width = row["optimal_value"], row["optimal_value_half_width"]
        return Estimate(mean) if width <= 1e-12 * abs(mean) else Estimate(mean, width)  # one MDP has no interval

    @property
    def key(self) -> tuple[str, str, str]:
        return self.first.experiment, self.first.test, self.first.prior

    @property
    def names(self) -> tuple[str, str, str]:
        """For the names of its files."""
        return self.scope, self.first.test, self.first.prior

    @property
    def test_title(self) -> str:
        return f"{self.scope}: {self.first.test}" if self.scope else self.first.test

    @property
    def title(self) -> str:
        return setting_of(self.frames, self.first)


def groups_of(frames: Frames) -> list[Group]:
    groups = []
    for _, rows in frames.summary.groupby(GROUP, sort=False):
        cells = [frames.cell(cell) for cell in rows["cell"]]
        groups.append(Group(frames, cells, rows, scope_of(frames, cells[0])))
    return groups


def scope_of(frames: Frames, cell: Cell) -> str:
    """The experiment's name, where a reader needs it."""
    return cell.experiment if cell.experiment != cell.test and frames.summary["experiment"].nunique() > 1 else ""


def setting_of(frames: Frames, cell: Cell) -> str:
    """As in "GC, with the correct prior"."""
    prior = "the correct prior" if cell.prior_digest == cell.pool.test_digest else "the prior"
    name = "" if has_own_prior(cell) else f" {cell.prior}"
    return ": ".join(filter(None, [scope_of(frames, cell), f"{cell.test}, with {prior}{name}"]))


def has_own_prior(cell: Cell) -> bool:
    """Whether its prior is its test, under a name that tells no more than that."""
    return cell.prior_digest == cell.pool.test_digest and cell.prior in (cell.test, "accurate")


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
