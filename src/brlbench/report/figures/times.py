"""What time buys: Pareto fronts, and the best agent for each pair of budgets."""

from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from brlbench.arrays import Array
from brlbench.engine.measures import SCORE, Measure
from brlbench.report.data.groups import Group
from brlbench.report.data.summary import seconds_alone
from brlbench.report.figures.style import INK, Direction, agent_keys, looks_of, mark_known_mdp, tidy, time_axis

Phase = Literal["online", "offline"]
PHASES: dict[Phase, str] = {"online": "Time for an episode", "offline": "Time to prepare"}
MOST_NAMED = 16
_MARGIN = 2.5  # a factor, on logarithmic axes


def draw_front(ax: Axes, group: Group, measure: Measure, phase: Phase) -> list[Line2D]:
    """Score against time. Gives the legend's handles."""
    rows, clock = group.played_here, _Clock(group, phase)
    mean, width = rows[measure.mean].to_numpy(), rows[measure.half_width].fillna(0).to_numpy()
    named, looks = rows["agent"], looks_of(group.frames.summary)
    if len(rows) > MOST_NAMED:  # then only those that are best for some budget
        named = named.iloc[_winners(rows, measure)[:MOST_NAMED]]
    colours = np.array([looks[agent].color for agent in rows["agent"]])
    unnamed = ~rows["agent"].isin(named).to_numpy()
    ax.vlines(clock.times, mean - width, mean + width, colors=list(colours), lw=1, alpha=np.where(unnamed, 0.2, 1))
    ax.scatter(clock.times[unnamed], mean[unnamed], s=8, c=colours[unnamed], alpha=0.4, lw=0)
    for agent, x, y in zip(rows["agent"][~unnamed], clock.times[~unnamed], mean[~unnamed], strict=True):
        ax.plot(x, y, marker=looks[agent].marker, color=looks[agent].color, ms=4.5, zorder=3)
    front = undominated(clock.times[:, None], measure.sign * mean)[::-1]
    steps = [*clock.times[front], clock.high], [*mean[front], mean[front[-1]]]
    keys = ax.plot(*steps, drawstyle="steps-post", color="#999999", lw=1.2, zorder=1, label="Pareto front")
    keys += clock.draw(ax, "x")
    tidy(ax, PHASES[phase], measure.label)
    if measure == SCORE:
        keys.append(mark_known_mdp(ax, "y", group.known_mdp_score))
    return agent_keys(named, looks, ls="") + keys


def draw_budget_map(ax: Axes, group: Group, measure: Measure) -> list[Line2D]:
    """Each agent covers the budgets that it fits, better ones on top. Gives the legend's handles."""
    agents, online, offline = list(group.played_here["agent"]), _Clock(group, "online"), _Clock(group, "offline")
    winners, looks = _winners(group.played_here, measure), looks_of(group.frames.summary)
    for row in reversed(winners):
        look, x, y = looks[agents[row]], online.times[row], offline.times[row]
        bottom = offline.low if y == offline.none_at else y
        size = online.high - x, offline.high - bottom
        ax.add_artist(Rectangle((x, bottom), *size, fc=look.color, ec="white", lw=0.8, gid=agents[row]))
        ax.plot(x, y, marker=look.marker, color=look.color, mec="white", mew=0.7, ms=6.5, zorder=3)
    budgets = online.draw(ax, "x") + offline.draw(ax, "y")
    tidy(ax, "Budget for an episode", "Budget to prepare")
    return agent_keys([agents[row] for row in winners[:MOST_NAMED]], looks, ls="") + budgets[:1]


def undominated(costs: Array, scores: Array) -> list[int]:
    """The rows that score more than any other that costs no more, best first. Of equals, the cheapest."""
    kept: list[int] = []
    for row in np.lexsort((*costs.T, -scores)):
        if not (costs[kept] <= costs[row]).all(axis=1).any():
            kept.append(int(row))
    return kept


def _winners(rows: pd.DataFrame, measure: Measure) -> list[int]:
    return undominated(np.column_stack([seconds_alone(rows), rows["offline_seconds"]]), measure.merit(rows).to_numpy())


class _Clock:
    """Where a group's times in one phase, and its budget, lie on a logarithmic axis."""

    def __init__(self, group: Group, phase: Phase) -> None:
        rows, budgets = group.played_here, group.scoring.budgets
        if phase == "offline":
            seconds, limit = rows["offline_seconds"].to_numpy(), budgets["offline"]
        else:
            seconds = seconds_alone(rows).to_numpy()
            limit = (budgets["online_per_decision"] or 0) * group.protocol.horizon
        self._budget = [limit] if limit else []
        known = [*seconds[seconds > 0], *self._budget] or [1]
        self.none_at = None if seconds.all() else min(known) / 30
        self.times = np.maximum(seconds, self.none_at or 0)
        self.low, self.high = (self.none_at or min(known)) / _MARGIN, max(known) * _MARGIN

    def draw(self, ax: Axes, direction: Direction) -> list[Line2D]:
        time_axis(ax, direction, self.low, self.high, self.none_at)
        line = ax.axvline if direction == "x" else ax.axhline
        return [line(at, c=INK, ls=":", gapcolor="white", label="the study's budget") for at in self._budget]
