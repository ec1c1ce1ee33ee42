"""How far each agent is from Bayes-optimal, and where it loses."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from brlbench.engine.measures import SCORE
from brlbench.report.data.brackets import ESTIMATE, EXACT, FLOOR, PROVEN
from brlbench.report.data.groups import Group
from brlbench.report.figures.style import FAINT, INK, SMALL, agent_keys, looks_of, name_rows, tidy
from brlbench.report.text import estimate

MOST_AGENTS = 8
_MOST_STATES = 12
_LINES = {
    EXACT: ("-", "Bayes-optimal, exact"),
    PROVEN: ("-.", "proven ceiling"),
    ESTIMATE: ((0, (3, 2)), "estimated ceiling, not a bound"),
}
_GAPS = {EXACT: "gap", PROVEN: "gap ≤", ESTIMATE: "gap ≈"}
_BAND = "#f0e442"


def best_rows(group: Group) -> pd.DataFrame:
    return SCORE.best_first(group.finished).head(MOST_AGENTS)


def draw_scale(ax: Axes, group: Group) -> list[Line2D]:
    """A row an agent, from random play to the tightest ceiling, with its gap at the right."""
    bracket = group.frames.brackets[group.first.experiment, group.first.test]
    rows, ceiling, random = best_rows(group), bracket.ceiling, bracket.random.mean
    assert ceiling
    looks = looks_of(group.frames.summary)
    y, colours = np.arange(len(rows)), [looks[agent].color for agent in rows["agent"]]
    mean, width = rows[SCORE.mean], rows[SCORE.half_width].fillna(0)
    ax.hlines(y, random, mean, colors=colours, lw=5, alpha=0.3)
    ax.hlines(y, mean - width, mean + width, colors=colours, lw=1.2)
    ax.scatter(mean, y, s=16, c=colours, zorder=3)
    keys = [ax.axvline(random, color=FAINT, lw=1.5, label="random play", zorder=0)]
    if (floor := bracket.limits.get(FLOOR)) and ceiling.kind != EXACT:
        ax.axvspan(floor.value, ceiling.value, color=_BAND, alpha=0.5, lw=0, zorder=0)
        keys.append(Line2D([], [], color=_BAND, alpha=0.5, lw=7, label="from the floor to the ceiling"))
    dashes, meaning = _LINES[ceiling.kind]
    keys.append(ax.axvline(ceiling.value, color=INK, ls=dashes, lw=1, label=meaning))
    ax.errorbar(ceiling.value, -0.7, xerr=ceiling.half_width, color=INK, lw=1, capsize=2 * bool(ceiling.half_width))
    name_rows(ax, list(rows["agent"]))
    ax.set_ylim(len(rows) - 0.4, -1)
    tidy(ax, SCORE.label)
    gaps = ax.secondary_yaxis("right")
    gaps.set_yticks(
        y, [f"{_GAPS[ceiling.kind]} {gap}" for gap in map(estimate, rows["gap"], rows["gap_half_width"], mean)]
    )
    gaps.spines[:].set_visible(False)
    for axis in (ax, gaps):
        axis.tick_params(axis="y", length=0, labelsize=SMALL)
    ax.spines["left"].set_visible(False)
    return keys


def draw_loss_by_step(ax: Axes, group: Group) -> list[Line2D]:
    (agents, rows), looks = _losses(group, "step"), looks_of(group.frames.summary)
    for agent, curve in rows.groupby("agent", sort=False):
        look, (x, mean, width) = looks[str(agent)], (np.append(0, curve[name]) for name in ("at", "mean", "half_width"))
        ax.plot(x, mean, lw=1.3, ms=3, markevery=(4, 4), **look._asdict())
        ax.fill_between(x, mean - width, mean + width, color=look.color, alpha=0.15, lw=0)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    tidy(ax, "Step", "Loss so far")
    return agent_keys(agents, looks)


def draw_loss_by_state(ax: Axes, group: Group) -> list[Line2D]:
    (agents, rows), looks = _losses(group, "state"), looks_of(group.frames.summary)
    worst = rows.groupby("at")["mean"].max()
    states = sorted(worst.nlargest(_MOST_STATES).index)
    for place, agent in enumerate(agents):
        own = rows[rows["agent"] == agent].set_index("at").loc[states]
        x, bars = np.arange(len(states)) + 0.8 * ((place + 0.5) / len(agents) - 0.5), {"lw": 0.6, "ecolor": INK}
        ax.bar(x, own["mean"], 0.8 / len(agents), yerr=own["half_width"], color=looks[agent].color, error_kw=bars)
    ax.set_xticks(range(len(states)), list(map(str, states)))
    tidy(ax, "State" if len(states) == len(worst) else f"State (the worst {len(states)} of {len(worst)})", "Loss")
    return agent_keys(agents, looks)


def _losses(group: Group, by: str) -> tuple[list[str], pd.DataFrame]:
    """The best agents that have any, and their rows. A graded log has losses only against the exact optimum."""
    best, losses = best_rows(group), group.frames.losses
    rows = losses[losses["cell"].isin(best["cell"]) & (losses["by"] == by)]
    return list(best["agent"][best["cell"].isin(rows["cell"])]), rows
