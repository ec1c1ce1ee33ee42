"""Results against a swept parameter."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from brlbench.engine.measures import Measure
from brlbench.report.data.groups import Group
from brlbench.report.data.sweeps import Sweep
from brlbench.report.figures.curves import MOST_CURVES
from brlbench.report.figures.style import INK, Looks, label, parameter_axis, tidy


def swept_rows(groups: list[Group], sweep: Sweep) -> pd.DataFrame:
    """Those of the summary that take part, named without the parameter. `look` is the agent whose look each takes."""
    rows = pd.concat(group.played_here.assign(accurate=group.accurate) for group in groups).dropna(subset=sweep.column)
    rows = rows.assign(look=rows["agent"], **{sweep.role: rows[sweep.role].map(sweep.families)})
    return rows[rows.groupby(["test", "prior", "agent"])[sweep.column].transform("nunique") > 1]


def draw_sweep(ax: Axes, rows: pd.DataFrame, sweep: Sweep, looks: Looks, measure: Measure) -> list[Line2D]:
    """A line for each of the best agents, from the `swept_rows` of one test and prior."""
    best, keys = measure.merit(rows).groupby(rows["agent"]).max().nlargest(MOST_CURVES).index, []
    lines = rows[rows["agent"].isin(best)].groupby("agent", sort=False)
    for agent, line in lines:
        look, line = looks[line["look"].iloc[0]], line.sort_values(sweep.column)
        x, mean, width = line[sweep.column], line[measure.mean], line[measure.half_width].fillna(0)
        keys += ax.plot(x, mean, c=look.colour, ls=look.dashes, marker=look.marker, lw=1, ms=3, label=label(str(agent)))
        ax.errorbar(x, mean, width, ls="", color=look.colour, lw=0.8, capsize=2, capthick=0.8)
    if sweep.role == "prior":
        correct = rows[sweep.column][rows["accurate"]].unique()
        keys += [ax.axvline(x, color=INK, ls=":", lw=0.8, zorder=0, label="the correct prior") for x in correct]
    if others := rows["agent"].nunique() - len(best):
        keys.append(Line2D([], [], ls="", label=f"{others} worse agents are not drawn"))
    parameter_axis(ax, list(rows[sweep.column]))
    tidy(ax, label(f"The {sweep.role}'s {sweep.parameter}"), measure.label)
    return keys
