"""Each agent's shares of the suite, beside the baselines'."""

from functools import partial
from math import isnan

from matplotlib.axes import Axes

from brlbench.report.data.suite import ALL, Suite
from brlbench.report.figures.chart import Chart
from brlbench.report.figures.style import FAINT, INK, name_rows, tidy

_OWN, _BASELINE = "#d55e00", "#0072b2"


def suite_chart(suite: Suite) -> Chart:
    """A panel for the mean and one for each problem, with a bar for each agent that has a share."""
    panels = [(suite.heading(test), partial(_draw_shares, suite=suite, test=test)) for test in [ALL, *suite.references]]
    return Chart(["suite"], f"The suite, version {suite.version}", panels, 0.95, [each.agent for each in suite.ranked])


def _draw_shares(ax: Axes, suite: Suite, test: str) -> list:
    ranked = suite.ranked
    for row, each in enumerate(ranked):
        share, colour = each.shares[test], _OWN if each in suite.own else _BASELINE
        if not isnan(share.mean):
            ax.barh(row, share.mean, 0.7, xerr=share.half_width, color=colour, alpha=0.7, error_kw={"lw": 0.8})
    is_floor = test != ALL and not suite.references[test].is_exact
    ax.axvline(0, color=FAINT, lw=1, zorder=0)
    ax.axvline(1, color=INK if test != ALL else FAINT, lw=1, ls="--" if is_floor else "-", zorder=0)
    means = [0, 1, *(share.mean for each in ranked for share in each.shares.values() if not isnan(share.mean))]
    ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    ax.set_xlim(min(means) - 0.07, max(means) + 0.07)  # the same in every panel
    name_rows(ax, [each.agent for each in ranked])
    tidy(ax, "Share")
    ax.spines["left"].set_visible(False)
    return []
