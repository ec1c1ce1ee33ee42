"""Each agent's shares of the suite, beside the baselines'."""

from math import isnan

from matplotlib.figure import Figure

from brlbench.report.data.suite import ALL, Suite
from brlbench.report.figures.style import FAINT, INK, SMALL, label, tidy

_OWN, _BASELINE = "#d55e00", "#0072b2"


def draw_suite(figure: Figure, suite: Suite) -> None:
    """A panel for the mean and one for each problem, in two rows, with a bar for each agent that has a share."""
    ranked, axes = suite.ranked, figure.subplots(2, (len(suite.references) + 2) // 2, sharex=True, sharey=True)
    for ax, test in zip(axes.flat, [ALL, *suite.references], strict=False):
        for row, each in enumerate(ranked):
            share, colour = each.shares[test], _BASELINE if each.is_baseline else _OWN
            if not isnan(share.mean):
                bars = {"lw": 0.8, "ecolor": INK}
                ax.barh(row, share.mean, 0.7, xerr=share.half_width, color=colour, alpha=0.7, error_kw=bars)
        is_floor = test != ALL and not suite.references[test].is_exact
        ax.axvline(0, color=FAINT, lw=1, zorder=0)
        ax.axvline(1, color=INK if test != ALL else FAINT, lw=1, ls="--" if is_floor else "-", zorder=0)
        ax.set_title(suite.heading(test), size=SMALL + 1, weight="bold" if test == ALL else "normal")
        ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        ax.set_yticks(range(len(ranked)), [label(suite.name_of(each), 28) for each in ranked])
        ax.set_ylim(len(ranked) - 0.4, -0.6)
        tidy(ax)
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
    caption = "Share: 0 is random play, and 1 the optimum or, where marked °, the best floor that we know"
    figure.supxlabel(caption, size=SMALL + 1)
