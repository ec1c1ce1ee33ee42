"""Scores as shares, by the stored figures of the suite."""

from collections.abc import Mapping
from math import hypot, inf, isnan
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from brlbench.engine.measures import SCORE
from brlbench.stats.intervals import Estimate
from brlbench.stats.shares import share_of
from brlbench.study.plan import Plan
from brlbench.study.suite import Reference, references

ALL, MEAN = "all", "Mean share"


class Standing(NamedTuple):
    """Of one agent. What it did not play is NaN, and then so is its mean."""

    agent: str
    scores: dict[str, Estimate]  # by test
    shares: dict[str, Estimate]  # the same, and then the mean under ALL


class Suite(NamedTuple):
    version: int
    references: dict[str, Reference]
    own: list[Standing]  # of the study's agents

    @property
    def ranked(self) -> list[Standing]:
        """Agents and baselines by their mean share. Those without one come last."""
        scores: dict[str, dict[str, Estimate]] = {}
        taken = {own.agent for own in self.own}  # a study's agent may have a baseline's name
        for test, reference in self.references.items():
            for agent, score in reference.baselines.items():
                scores.setdefault(agent + " (stored)" * (agent in taken), {})[test] = score
        everyone = [*self.own, *(_standing(*each, self.references) for each in scores.items())]
        return sorted(everyone, key=lambda each: inf if isnan(mean := each.shares[ALL].mean) else -mean)

    def heading(self, test: str) -> str:
        return MEAN if test == ALL else test + "°" * (not self.references[test].is_exact)


def suite_of(plan: Plan, summary: pd.DataFrame) -> Suite | None:
    """A merged archive may have other cells too."""
    cells = {cell.id: cell for cell in plan.cells if cell.scoring.suite}
    if not (version := next((cell.scoring.suite for cell in cells.values()), None)):
        return None
    stored = references(version)
    agents = [cell.agent for cell in cells.values()] + [refusal.agent for refusal in plan.refusals]
    scores: dict[str, dict[str, Estimate]] = {agent: {} for agent in agents}
    for row in summary.to_dict("records"):
        if row["cell"] in cells and stored[row["test"]].is_about(cells[row["cell"]].pool):
            scores[row["agent"]][row["test"]] = Estimate(row[SCORE.mean], row[SCORE.half_width])
    return Suite(version, stored, [_standing(*each, stored) for each in scores.items()])


def _standing(agent: str, scores: dict[str, Estimate], ends: Mapping[str, Reference]) -> Standing:
    """All errors are independent, since each problem and each end of its scale has a seed of its own."""
    shares = {test: share_of(scores.get(test, Estimate()), end.random, end.best) for test, end in ends.items()}
    means, half_widths = zip(*shares.values(), strict=True)
    return Standing(agent, scores, shares | {ALL: Estimate(fmean(means), hypot(*half_widths) / len(ends))})
