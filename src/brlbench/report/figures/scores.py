"""Scores by agent and prior."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from brlbench.engine.measures import SCORE, Measure
from brlbench.report.data.groups import Group
from brlbench.report.figures.style import INK, MARKERS, SMALL, Looks, label, mark_known_mdp, tidy
from brlbench.report.text import estimate

MOST_AGENTS = 120
_FEW_AGENTS = 20  # keep the study's order, which shows trends within a family
_MOST_NUMBERS = 144


def agents_shown(groups: list[Group], most: int = MOST_AGENTS) -> list[str]:
    rows = pd.concat([group.finished for group in groups])
    best = groups[0].headline.merit(rows).groupby(rows["agent"], sort=False).max()
    return list(best.index if len(best) <= min(most, _FEW_AGENTS) else best.nlargest(most).index)


def draw_scores(ax: Axes, groups: list[Group], looks: Looks, measure: Measure) -> list[Line2D]:
    """A row an agent and a marker a prior, for the groups of one test. Gives the legend's handles."""
    places = {agent: place for place, agent in enumerate(agents_shown(groups))}
    offsets = (np.arange(len(groups)) - (len(groups) - 1) / 2) * 0.8 / len(groups)
    keys = []
    for group, offset, marker in zip(groups, offsets, cycle(MARKERS)):
        rows = group.finished[group.finished["agent"].isin(list(places))]
        y, colours = rows["agent"].map(places) + offset, [looks[agent].colour for agent in rows["agent"]]
        mean, width = rows[measure.mean], rows[measure.half_width].fillna(0)
        ax.hlines(y, mean - width, mean + width, colors=colours, lw=1.2)
        faces = np.where(rows["within_budget"], colours, "white").tolist()
        ax.scatter(mean, y, s=22, marker=marker, facecolors=faces, edgecolors=colours, zorder=3)
        keys.append(Line2D([], [], color=INK, marker=marker, ls="", ms=5, label=label(f"prior {group.first.prior}")))
    if not all(group.finished["within_budget"].all() for group in groups):
        keys.append(Line2D([], [], color=INK, marker="o", mfc="white", ls="", ms=5, label="hollow: over budget"))
    for place in range(0, len(places), 2):
        ax.add_artist(Rectangle((0, place - 0.5), 1, 1, transform=ax.get_yaxis_transform(), fc="#f3f3f3", zorder=0))
    ax.set_yticks(range(len(places)), [label(agent, 52) for agent in places])
    ax.set_ylim(len(places) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    tidy(ax, x=measure.label)
    if measure == SCORE:
        fullest = max(groups, key=lambda group: group.rows["episodes"].max())
        keys.append(mark_known_mdp(ax, "x", fullest.known_mdp_score))
    return keys


class PriorCostMaps:
    """Heat maps for the agents of one experiment, on one scale.

    A cell's change is from the same agent and test with the accurate prior or, for want of one, with its best.
    """

    def __init__(self, groups: list[Group], measure: Measure) -> None:
        rows = pd.concat([group.rows.assign(accurate=group.accurate) for group in groups])
        rows["value"] = rows[measure.mean]
        ranked = measure.best_first(rows.dropna(subset="value")).sort_values("accurate", ascending=False, kind="stable")
        rows["is_reference"] = rows.index.isin(ranked.drop_duplicates(["agent", "test"]).index)
        rows["change"] = rows["value"] - ranked.groupby(["agent", "test"])["value"].transform("first")
        self._rows = rows
        self._colours = "RdBu" if measure.sign > 0 else "RdBu_r"
        self._limit = self._rows["change"].abs().max() or 1
        self.tests, self.priors = list(rows["test"].unique()), list(rows["prior"].unique())

    def draw(self, ax: Axes, agent: str) -> None:
        rows = self._rows[self._rows["agent"] == agent].dropna(subset="change")
        changes = np.full((len(self.priors), len(self.tests)), np.nan)
        decimals = int(np.clip(2 - np.floor(np.log10(self._limit)), 0, 6))
        for row in rows.itertuples():
            y, x = self.priors.index(row.prior), self.tests.index(row.test)
            changes[y, x] = row.change
            if row.is_reference:
                ax.add_artist(Rectangle((x - 0.47, y - 0.46), 0.94, 0.92, fill=False, ec=INK, lw=0.8))
            if changes.size <= _MOST_NUMBERS:
                text = estimate(row.value) if row.is_reference else f"{row.change:+z,.{decimals}f}"
                text = text if row.change or row.is_reference else "0"
                colour = "white" if abs(row.change) > 0.6 * self._limit else "black"
                ax.text(x, y, text, ha="center", va="center", size=SMALL - 1, color=colour, in_layout=False)
        edges = [np.arange(size + 1) - 0.5 for size in reversed(changes.shape)]
        ax.pcolormesh(*edges, changes, cmap=self._colours, vmin=-self._limit, vmax=self._limit, zorder=0)
        ax.set_xticks(range(len(self.tests)), [label(test, 14) for test in self.tests])
        ax.set_yticks(range(len(self.priors)), [label(prior, 28) for prior in self.priors])
        ax.set_ylim(len(self.priors) - 0.5, -0.5)
        ax.set_title(label(agent, 26), fontsize=SMALL, y=1)
        scale = "" if changes.size <= _MOST_NUMBERS else f" (darkest: a change of {estimate(self._limit)})"
        tidy(ax, f"Test{scale}", "Prior")
        ax.tick_params(length=0)
        ax.tick_params(axis="x", labelrotation=90 if len(self.tests) > 4 else 0)
        ax.spines[:].set_visible(False)
