"""Learning curves: the four panels of Castro and Precup (2010), and regret."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from brlbench.report.data.groups import Group
from brlbench.report.figures.style import FAINT, INK, SMALL, agent_keys, looks_of, tidy, time_axis

MOST_CURVES = 12
_STRETCHES = 20
PANELS = {  # a measure of `Results.curves`, and its label
    "reward": ("cumulative_reward", "Cumulative reward"),
    "time": ("cumulative_reward", "Cumulative reward"),
    "models": ("models_per_step", "Models sampled a step"),
    "frozen": ("frozen_return", "Return of the frozen policy"),
    "regret": ("cumulative_regret", "Cumulative regret"),
}


def draw_curves(ax: Axes, group: Group, panel: str) -> list[Line2D]:
    """Means with their intervals. Gives the legend's handles."""
    curves, (measure, label) = group.own(group.frames.curves), PANELS[panel]
    shown = curves[curves["measure"] == measure].dropna(subset="mean").assign(x=lambda rows: rows["step"])
    if panel == "time":
        seconds = curves[curves["measure"] == "agent_seconds"][["cell", "step", "mean"]]
        shown = shown.drop(columns="x").merge(seconds.rename(columns={"mean": "x"}).query("x > 0"))
    if panel == "models":
        shown = _by_stretch(shown)
    keys = draw_lines(ax, group, shown)
    tidy(ax, "Agent time" if panel == "time" else "Step", label)
    if panel == "time" and len(shown):
        time_axis(ax, "x", shown["x"].min() / 1.2, shown["x"].max() * 1.2)
    else:
        ax.xaxis.set(
            major_locator=MaxNLocator(5, steps=[1, 2, 5, 10], integer=True), major_formatter=EngFormatter(sep="")
        )
    if shown.empty:
        ax.set(xticks=[], yticks=[])
        ax.text(0.5, 0.5, "not measured", transform=ax.transAxes, ha="center", color=INK, size=SMALL)
    elif panel == "models":
        _scale_for_models(ax, shown["mean"])
    elif (span := shown["mean"].max() - shown["mean"].min()) > 0:  # one wide band must not flatten the curves
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, shown["mean"].min() - span / 2), min(top, shown["mean"].max() + span / 2))
    return keys


def draw_lines(ax: Axes, group: Group, shown: pd.DataFrame) -> list[Line2D]:
    """Each agent's `mean` and `half_width` against `x`. Of many agents, only the best stand out."""
    looks = looks_of(group.frames.summary)
    named = list(group.headline.best_first(group.finished).head(MOST_CURVES).sort_index()["agent"])
    for number, (agent, curve) in enumerate(shown.groupby("agent", sort=False)):
        x, mean, width = (curve[name].to_numpy(float) for name in ("x", "mean", "half_width"))
        if agent not in named:
            ax.plot(x, mean, color=FAINT, lw=0.5, zorder=0)
            continue
        look, every = looks[str(agent)], max(1, len(x) // 5)
        staggered = (number * every // len(named) % every, every)
        ax.plot(x, mean, lw=1.1, ms=3, markevery=staggered, **look._asdict())
        ax.fill_between(x, mean - width, mean + width, color=look.color, alpha=min(0.15, 0.6 / len(named)), lw=0)
    keys = agent_keys(named, looks)
    if others := len(group.finished) - len(named):
        keys.append(Line2D([], [], color=FAINT, label=f"{others} more, worse in {group.headline.label.lower()}"))
    return keys


def _by_stretch(rates: pd.DataFrame) -> pd.DataFrame:
    """Draws come in bursts, so points are pooled. The mean of half-widths bounds that of their mean."""
    steps = rates.groupby("agent")["x"]
    stretch = (steps.cumcount() * _STRETCHES // steps.transform("size")).rename("stretch")
    return rates.groupby(["agent", stretch], sort=False)[["x", "mean", "half_width"]].mean().reset_index()


def _scale_for_models(ax: Axes, rates: pd.Series) -> None:
    """Samplers differ by orders of magnitude, and may stop altogether."""
    positive = rates[rates > 0]
    if positive.max() > 30 * positive.min():
        floor = 10.0 ** math.floor(math.log10(max(positive.min(), positive.max() / 1e4)))
        ax.set_yscale("symlog", linthresh=floor, linscale=0.5)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_ylim(0, 2 * positive.max())
