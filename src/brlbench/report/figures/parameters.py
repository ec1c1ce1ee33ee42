"""Results against a parameter: one that the study sweeps, or one that an offline search tunes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from brlbench.contract.agent import is_tuned
from brlbench.engine.measures import MEASURES, Measure
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import Group
from brlbench.report.data.sweeps import Sweep
from brlbench.report.figures.curves import MOST_CURVES
from brlbench.report.figures.style import INK, label, looks_of, tidy
from brlbench.study.cells import Cell

_CHOSEN = "#d55e00"
_MOST_TICKS = 8


def swept_rows(groups: list[Group], sweep: Sweep) -> pd.DataFrame:
    """Those of the summary that take part, named without the parameter. Each keeps its agent's `look`."""
    rows = pd.concat(group.played_here.assign(accurate=group.accurate) for group in groups).dropna(subset=sweep.column)
    looks = looks_of(groups[0].frames.summary)
    rows = rows.assign(
        look=[looks[agent] for agent in rows["agent"]], **{sweep.role: rows[sweep.role].map(sweep.families)}
    )
    return rows[rows.groupby(["test", "prior", "agent"])[sweep.column].transform("nunique") > 1]


def draw_sweep(ax: Axes, rows: pd.DataFrame, sweep: Sweep, measure: Measure) -> list[Line2D]:
    """A line for each of the best agents, from the `swept_rows` of one test and prior."""
    best, keys = measure.merit(rows).groupby(rows["agent"]).max().nlargest(MOST_CURVES).index, []
    for agent, line in rows[rows["agent"].isin(best)].groupby("agent", sort=False):
        look, line = line["look"].iloc[0], line.sort_values(sweep.column)
        x, mean, width = line[sweep.column], line[measure.mean], line[measure.half_width].fillna(0)
        keys += ax.plot(x, mean, lw=1, ms=3, label=label(str(agent)), **look._asdict())
        ax.errorbar(x, mean, width, ls="", color=look.color, lw=0.8, capsize=2, capthick=0.8)
    if sweep.role == "prior":
        correct = rows[sweep.column][rows["accurate"]].unique()
        keys += [ax.axvline(x, color=INK, ls=":", lw=0.8, zorder=0, label="the correct prior") for x in correct]
    if others := rows["agent"].nunique() - len(best):
        keys.append(Line2D([], [], ls="", label=f"{others} worse agents are not drawn"))
    _parameter_axis(ax, list(rows[sweep.column]))
    tidy(ax, label(f"The {sweep.role}'s {sweep.parameter}"), measure.label)
    return keys


def tuned_parameters(frames: Frames, cell: Cell) -> list[str]:
    """Those that tell the candidates of a finished search apart."""
    if not (search := frames.archive.search(cell)) or len(search.candidates) < 2:
        return []
    return [name for name in search.chosen if is_tuned(cell.spec.parameters.get(name))]


def draw_tuning(ax: Axes, frames: Frames, cell: Cell, name: str) -> list[Line2D]:
    """Gives the legend's handles."""
    search, measure = frames.archive.search(cell), MEASURES[cell.scoring.measure]
    assert search
    tally, values = search.tally, [candidate[name] for candidate in search.candidates]
    if not (numeric := all(type(value) in (int, float) for value in values)):
        values = [label(str(value), 14) for value in values]
    pick = int(tally.ranking()[0])
    leads = [(0, 0) if other == pick else tally.lead(other, pick) for other in range(len(values))]
    gaps, widths = measure.sign * np.nan_to_num(leads).T
    shades = to_rgba_array([INK] * len(values), alpha=0.25 + 0.75 * np.sqrt(tally.pulls / tally.pulls.max()))
    ax.scatter(values, gaps, s=10, c=shades)
    ax.vlines(values, gaps - widths, gaps + widths, colors=shades.tolist(), lw=1)
    ax.axhline(0, color=_CHOSEN, lw=0.6, zorder=0)
    keys = ax.plot([values[pick]], [0], "o", color=_CHOSEN, ms=5, label="chosen")
    pairing = "on the MDPs that both met" if tally.kept else "not paired: the search kept only its sums"
    keys.append(Line2D([], [], color=INK, marker="o", ms=3, ls="", label=f"others, {pairing}"))
    if numeric:
        _parameter_axis(ax, values)
    tidy(ax, label(name), f"{measure.label} less the chosen one's")
    return keys


def _parameter_axis(ax: Axes, values: Sequence[float]) -> None:
    """Logarithmic where the small values of a list like 0, 1, 10, 100 would crowd."""
    ticks = sorted(set(values))
    positive = [tick for tick in ticks if tick > 0]
    if positive and ticks[0] >= 0 and 10 * positive[0] <= positive[-1] and np.median(ticks) < positive[-1] / 2.5:
        ax.set_xscale("log") if ticks[0] else ax.set_xscale("symlog", linthresh=positive[0], linscale=0.5)
        ax.xaxis.set_major_formatter("{x:g}")
    if len(ticks) <= _MOST_TICKS:
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()
    ax.autoscale(axis="x")
