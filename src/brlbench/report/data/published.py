"""Our results beside published ones."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from brlbench.engine.measures import MEASURES, SCORE, TOTAL_REWARD
from brlbench.problems.domains import DOMAINS, built_in
from brlbench.protocol import Protocol
from brlbench.report.data.groups import Group
from brlbench.stats.intervals import Estimate
from brlbench.study.agent_grid import label
from brlbench.study.agent_types import BUILT_IN
from brlbench.study.cells import Cell
from brlbench.study.published import BY_DEFAULT, Figure, read_figures

_COLUMNS = ["cell", "agent", "source", "measure", "published", "published_half_width", "agrees"]
_PRECISE_ENOUGH = 0.005  # a half-width, as a share of the mean
_figures_in = lru_cache(read_figures)  # each group asks again


def published_scores(group: Group) -> pd.DataFrame:
    """A row for each published figure and cell of its protocol and agent.

    Of the sources that a study names, a figure whose agent it lacks has a row too, with no `cell`.
    """
    named, files = group.scoring.published, group.frames.plan.files
    sources = BY_DEFAULT if named is None else named
    figures = (figure for name in sources for figure in _figures_in(name, files.get(name)))
    rows = [row for figure in figures if _has_protocol(group.first, figure) for row in _rows(group, figure)]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _rows(group: Group, figure: Figure) -> Iterator[tuple[Any, ...]]:
    measure = MEASURES[figure.measure]
    ours = SCORE if measure == TOTAL_REWARD and group.protocol.discount == 1 else measure  # the same, but sharper
    theirs = figure.source, figure.measure, *figure.estimate
    cells = [cell for cell in group.cells if figure.agent.lower() in (cell.agent.lower(), _plain_name(cell))]
    for cell in cells:
        row = group.rows.set_index("cell").loc[cell.id]
        if row["episodes"]:
            verdict = _agreement(Estimate(row[ours.mean], row[ours.half_width]), figure.estimate)
            yield cell.id, cell.agent, *theirs, verdict
    if not cells and group.scoring.published:
        yield "", figure.agent, *theirs, ""


def _agreement(ours: Estimate, theirs: Estimate) -> str:
    """Of two independent estimates: "no", "yes", "unsure", or nothing if theirs has no interval.

    They differ if by more than twice the root sum of squares of the half-widths. Agreement also takes an interval
    of ours that is no wider than theirs, or than 0.5% of their mean.
    """
    if np.isnan(theirs.half_width) or np.isnan(ours.mean):
        return ""
    if abs(ours.mean - theirs.mean) > 2 * np.hypot(ours.half_width, theirs.half_width):
        return "no"
    return "yes" if ours.half_width <= max(theirs.half_width, _PRECISE_ENOUGH * abs(theirs.mean)) else "unsure"


def _has_protocol(cell: Cell, figure: Figure) -> bool:
    def holds(key: str, value: Any) -> bool:
        if key in Protocol._fields:
            return (getattr(cell.protocol, key) or None) == value
        if key == "experiment":
            return cell.experiment == value
        if value.lower() == "accurate":
            return cell.prior_digest == cell.pool.test_digest
        if value in DOMAINS:
            return (cell.prior_digest if key == "prior" else cell.pool.test_digest) == built_in(value).digest
        return getattr(cell, key).lower() == value.lower()

    return all(holds(key, value) for key, value in figure.protocol.items())


def _plain_name(cell: Cell) -> str:
    """A built-in agent's type, with the parameters that are not at their defaults."""
    fields = BUILT_IN[cell.spec.type].model_fields if cell.spec.type in BUILT_IN else {}
    given = {
        key: value for key, value in cell.spec.parameters.items() if key not in fields or value != fields[key].default
    }
    return label(cell.spec.type, given).lower()
