"""Where each test's Bayes-optimal score lies, from the work of `optimum`. docs/optimum.md has the methods."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isclose
from typing import NamedTuple

import numpy as np

from brlbench.engine.outcomes import Outcomes, take
from brlbench.engine.samples import samples_over_seeds
from brlbench.engine.stakes import Stakes, stake_in
from brlbench.optimum.ceilings import Relaxation
from brlbench.report.data.seeds import Seeds
from brlbench.report.text import estimate
from brlbench.stats.intervals import Estimate, Sample
from brlbench.stats.shares import share_of
from brlbench.storage.archive import Archive
from brlbench.study.cells import CeilingWork, Cell, Work, by_kind

FLOOR, EXACT, PROVEN, ESTIMATE = KINDS = "floor", "exact", "proven", "estimate"
GAP_COLUMNS = ["gap", "gap_half_width", "gap_kind", "share", "share_half_width"]
_ROUNDING = 1e-9


class Limit(NamedTuple):
    kind: str
    value: float
    half_width: float
    method: str

    @property
    def top(self) -> float:
        return self.value + self.half_width

    def is_clearly_below(self, other: "Limit") -> bool:
        margin = 2 * np.hypot(self.half_width, other.half_width) + _ROUNDING * abs(other.value)
        return bool(other.value - self.value > margin)

    def __str__(self) -> str:
        return estimate(self.value, self.half_width) if self.half_width else f"{self.value:,.6g}"


@dataclass(frozen=True)
class Bracket:
    """An unfinished run may lack any part."""

    limits: dict[str, Limit]  # by kind
    random: Estimate
    by_beam: dict[int, Estimate]  # of a relaxation that pruned

    @property
    def ceiling(self) -> Limit | None:
        """The tightest, by the top of its interval: a noisy one must not win by erring low."""
        others = {self.limits[kind] for kind in (PROVEN, ESTIMATE) if kind in self.limits} - set(self.refuted)
        return self.limits.get(EXACT) or min(others, key=lambda limit: (limit.top, limit.kind != PROVEN), default=None)

    @property
    def refuted(self) -> list[Limit]:
        """Ceilings that lie clearly below the floor: too few MDPs missed a rare reward, or a beam was too narrow."""
        floor, ceilings = self.limits.get(FLOOR), (self.limits.get(kind) for kind in (PROVEN, ESTIMATE))
        return [each for each in ceilings if each and floor and each.is_clearly_below(floor)]

    def gap(self, score: Estimate) -> tuple[float, float, str]:
        """Ceilings have MDPs of their own, so the two errors are independent."""
        if not (ceiling := self.ceiling) or np.isnan(score.mean):
            return np.nan, np.nan, ""
        return ceiling.value - score.mean, float(np.hypot(ceiling.half_width, score.half_width)), ceiling.kind

    def share(self, score: Estimate) -> Estimate:
        """Of the way from random play to the exact optimum, or else to the floor."""
        top = self.limits.get(EXACT) or self.limits.get(FLOOR)
        return share_of(score, self.random, Estimate(top.value, top.half_width)) if top else Estimate()


NO_BRACKET = Bracket({}, Estimate(), {})
Brackets = dict[tuple[str, str], Bracket]  # by experiment and test


def brackets_of(archive: Archive) -> Brackets:
    cells: dict[tuple[str, str], list[Work]] = {}
    for cell in [*archive.plan.optimum_work, *(cell for cell in archive.plan.cells if cell.scoring.has_optimum)]:
        cells.setdefault((cell.experiment, cell.test), []).append(cell)
    return {names: _bracket(archive, theirs) for names, theirs in cells.items()}


def _bracket(archive: Archive, work: list[Work]) -> Bracket:
    cells, ceilings = by_kind(work)
    found, random, by_beam = list(_floor(archive, cells)), Estimate(), dict[int, Estimate]()
    for cell in cells:
        if cell.is_baseline and cell.spec.type == "random" and (stored := archive.episodes(cell)) and len(stored) > 1:
            random = _score([stored.outcomes], archive.plan.stakes(cell))
    for each in ceilings:
        if not (stored := archive.episodes(each)) or len(stored) < min(2, each.episodes):
            continue
        if isinstance(relaxation := each.ceiling, Relaxation):
            limit, by_beam = _relaxed(relaxation, stored.outcomes, _known(archive, ceilings, len(stored)))
            found.append(limit)
        elif each.type == "walks":
            found += _walked(stored.outcomes)
        else:
            found += _solved(each, stored.outcomes["ceiling"], archive.plan.stakes(each))
    loosest_first = sorted(found, key=lambda limit: -limit.top)
    tightest = {limit.kind: limit for limit in loosest_first}
    if floors := [limit for limit in found if limit.kind == FLOOR]:
        tightest[FLOOR] = max(floors, key=lambda limit: (not limit.half_width, limit.value - limit.half_width))
    return Bracket({kind: tightest[kind] for kind in KINDS if kind in tightest}, random, by_beam)


def _floor(archive: Archive, cells: list[Cell]) -> Iterator[Limit]:
    """Any agent's score is a floor. Even episodes pick the agent, and would flatter it, so odd ones measure it."""
    entries, baselines = [], [Seeds(archive, [cell]) for cell in cells if cell.is_baseline]
    for seeds in [*baselines, *Seeds.among(archive, (cell for cell in cells if not (cell.is_baseline or cell.is_log)))]:
        is_odd = seeds.episodes % 2 == 1
        if min(is_odd.sum(), (~is_odd).sum()) >= 2:
            even, odd = (
                _score([take(each, rows) for each in seeds.outcomes], seeds.stakes) for rows in (~is_odd, is_odd)
            )
            entries.append((even.mean - even.half_width, odd, seeds.cells[0], is_odd.sum()))
    if entries:
        _, score, cell, episodes = max(entries, key=lambda entry: entry[0])
        agent = cell.agent if cell.is_baseline else f"the study's {cell.agent} (prior {cell.prior})"
        yield Limit(FLOOR, *score, f"the score of {agent} on {episodes:,} MDPs that had no part in picking it")


def _score(seeds: list[Outcomes], stakes: Stakes) -> Estimate:
    return samples_over_seeds(seeds, stakes)["adjusted_return"].estimate()


def _known(archive: Archive, cells: list[CeilingWork], most: int) -> Sample:
    """The values of the first MDPs with the MDP known. They are empty until the run has some."""
    cell = next(cell for cell in cells if cell.type == "known_mdp")
    values = stored.outcomes["ceiling"][:most] if (stored := archive.episodes(cell)) else np.empty(0)
    return Sample(values, stake=stake_in(archive.plan.stakes(cell), "optimal_value"))


def _solved(cell: CeilingWork, values: np.ndarray, stakes: Stakes) -> Iterator[Limit]:
    if cell.type == "exact":
        yield Limit(EXACT, float(values[0]), 0.0, "dynamic programming over beliefs")
    elif cell.episodes == 1:
        for kind in (EXACT, PROVEN):
            yield Limit(kind, float(values[0]), 0.0, "the optimal value of the test's one MDP")
    else:
        mean = Sample(values, stake=stake_in(stakes, "optimal_value")).estimate()
        yield Limit(PROVEN, *mean, f"the optimal value with the MDP known, on {len(values):,} MDPs")


def _walked(outcomes: Outcomes) -> Iterator[Limit]:
    ceiling = float(outcomes["ceiling"][0])
    if "floor" not in outcomes:
        yield Limit(PROVEN, ceiling, 0.0, "the optimal value with the MDP known, over all hypotheses")
        return
    yield Limit(FLOOR, floor := float(outcomes["floor"][0]), 0.0, "the value of beam_search, over all hypotheses")
    yield Limit(PROVEN, ceiling, 0.0, "the value of a walker that can jump, and is told all at its first surprise")
    if isclose(floor, ceiling, rel_tol=_ROUNDING):
        yield Limit(EXACT, floor, 0.0, "the floor meets the ceiling")


def _relaxed(relaxation: Relaxation, outcomes: Outcomes, known: Sample) -> tuple[Limit, dict[int, Estimate]]:
    """One search that pruned is enough to lose the proof."""

    def mean(values: np.ndarray) -> Estimate:
        """A relaxation takes the luck out of its MDPs, so their own values tell whether a rare one was missed."""
        return (replace(known, values=values, plain=known.values) if len(known.values) else Sample(values)).estimate()

    value, pruned = mean(outcomes["ceiling"]), outcomes["pruned"]
    method = f"an information relaxation on {len(pruned):,} scenarios"
    if not pruned.any():
        return Limit(PROVEN, *value, f"{method}, each searched in full"), {}
    by_beam = map(mean, outcomes["ceiling_by_beam"].T)
    method += f", {pruned.sum():,} of them pruned to a beam of {relaxation.beam:,}, so not a bound"
    return Limit(ESTIMATE, *value, method), dict(zip(relaxation.beams, by_beam, strict=True))
