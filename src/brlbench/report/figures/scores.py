"""Scores by agent and prior."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from brlbench.engine.measures import SCORE, Measure
from brlbench.report.data.groups import Group, main_groups
from brlbench.report.data.priors import changes, with_several_priors
from brlbench.report.figures.style import INK, MARKERS, SMALL, label, looks_of, mark_known_mdp, name_rows, tidy
from brlbench.report.text import signed

MOST_AGENTS = 120
_FEW_AGENTS = 20  # keep the study's order, which shows trends within a family
_MOST_NUMBERS = 144


def agents_shown(groups: list[Group], most: int = MOST_AGENTS) -> list[str]:
    """Tests differ in scale, so it goes by rank: first an agent's best in the main groups, then its mean in all."""
    main = main_groups(groups)
    rows = pd.concat(
        group.finished.assign(place=group.headline.merit(group.finished).rank(ascending=False), is_main=group in main)
        for group in groups
    )
    rows["main_place"] = rows["place"].where(rows["is_main"])
    places = rows.groupby("agent", sort=False).agg(best=("main_place", "min"), mean=("place", "mean"))
    return list(
        places.index if len(places) <= min(most, _FEW_AGENTS) else places.sort_values(["best", "mean"]).index[:most]
    )


def draw_scores(ax: Axes, groups: list[Group], measure: Measure, among: list[str] | None = None) -> list[Line2D]:
    """A row an agent and a marker a prior, for the groups of one test. Gives the legend's handles.

    `among` are the agents of a figure of several tests, which has no room for their best possible scores.
    """
    places = {agent: place for place, agent in enumerate(among or agents_shown(groups))}
    offsets = (np.arange(len(groups)) - (len(groups) - 1) / 2) * 0.8 / len(groups)
    keys, looks = [], looks_of(groups[0].frames.summary)
    for group, offset, marker in zip(groups, offsets, cycle(MARKERS)):
        rows = group.finished[group.finished["agent"].isin(list(places))]
        y, colours = rows["agent"].map(places) + offset, [looks[agent].color for agent in rows["agent"]]
        mean, width = rows[measure.mean], rows[measure.half_width].fillna(0)
        ax.hlines(y, mean - width, mean + width, colors=colours, lw=1.2)
        faces = np.where(rows["within_budget"], colours, "white").tolist()
        ax.scatter(mean, y, s=14, marker=marker, facecolors=faces, edgecolors=colours, zorder=3)
        if len(groups) > 1:
            keys.append(Line2D([], [], color=INK, marker=marker, ls="", ms=4, label=label(f"prior {group.prior}")))
    if not all(group.finished["within_budget"].all() for group in groups):
        keys.append(Line2D([], [], color=INK, marker="o", mfc="white", ls="", ms=5, label="hollow: over budget"))
    for place in range(0, len(places), 2):
        ax.add_artist(Rectangle((0, place - 0.5), 1, 1, transform=ax.get_yaxis_transform(), fc="#f3f3f3", zorder=0))
    name_rows(ax, list(places))
    tidy(ax, x=measure.label)
    if among:
        ax.locator_params(axis="x", nbins=3)
    elif measure == SCORE:
        fullest = max(groups, key=lambda group: group.rows["episodes"].max())
        keys.append(mark_known_mdp(ax, "x", fullest.known_mdp_score))
    return keys


def prior_costs(groups: list[Group], measure: Measure) -> pd.DataFrame:
    """The `changes` of one experiment."""
    return pd.concat(changes(test, measure) for test in with_several_priors(groups))


def draw_prior_cost(ax: Axes, costs: pd.DataFrame, measure: Measure, agent: str) -> list[QuadMesh]:
    """A heat map of one agent's `prior_costs`, on the scale of them all. Gives what the colour bar is of."""
    tests, priors = list(costs["test"].unique()), list(costs["prior"].unique())
    grid, limit = np.full((len(priors), len(tests)), np.nan), np.nan_to_num(costs["change"].abs().max()) or 1
    for row in costs[costs["agent"] == agent].to_dict("records"):
        y, x = priors.index(row["prior"]), tests.index(row["test"])
        is_reference = row["prior"] == row["reference"]
        grid[y, x] = 0 if is_reference else row["change"]
        if grid.size <= _MOST_NUMBERS:
            change = signed(row["change"], row["change_half_width"], row[measure.mean]).replace(" ±", "\n±")
            text = ("correct" if row["accurate"] else "best") if is_reference else change
            colour, weight = "white" if abs(grid[y, x]) > 0.6 * limit else "black", 700 if row["effect"] else 400
            ax.text(x, y, text, ha="center", va="center", size=SMALL - 1, c=colour, weight=weight, in_layout=False)
    edges, colours = [np.arange(size + 1) - 0.5 for size in grid.shape[::-1]], "RdBu" if measure.sign > 0 else "RdBu_r"
    mesh = ax.pcolormesh(*edges, grid, cmap=colours, vmin=-limit, vmax=limit, ec="white", zorder=0)
    mesh.set_label(f"Change in {measure.label.lower()}")
    ax.set_xticks(range(len(tests)), [label(test, 14) for test in tests])
    name_rows(ax, priors)
    tidy(ax, "Problem" * (len(tests) > 1), "Prior")
    ax.tick_params(axis="x", length=0, labelrotation=90 * (len(tests) > 1 and max(map(len, tests)) > 9))
    ax.spines[:].set_visible(False)
    return [mesh]
