"""Which figures a report has, and how their panels are laid out."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from brlbench.engine.measures import REGRET
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import FileNames, Group, main_groups, scope_of, setting_of, split
from brlbench.report.data.suite import Suite
from brlbench.report.figures import optimum
from brlbench.report.figures.curves import PANELS, REGRET_PANEL, curves_of, draw_curves
from brlbench.report.figures.scores import MOST_AGENTS, PriorCostMaps, agents_shown, draw_scores
from brlbench.report.figures.style import SMALL, label, looks_of
from brlbench.report.figures.suite import draw_suite
from brlbench.report.figures.times import MOST_NAMED, draw_budget_map, draw_front
from brlbench.report.figures.tuning import draw_tuning, tuned_parameters
from brlbench.study.cells import EXACT_JUDGE, Cell
from brlbench.study.costs import searches

MOST_OF_A_KIND = 16
OPENING, SUITE = "Distance from Bayes-optimal", "The suite"
_MOST_HEAT_MAPS, _MOST_SCALES = 12, 8  # in one figure
_WIDTH, _PAD, _DPI = 8, 0.07, 150  # inches, inches, dots an inch


class Picture(NamedTuple):
    title: str
    png: Path


class Gallery(NamedTuple):
    """The figures of one kind."""

    heading: str
    caption: str
    pictures: list[Picture]
    left_out: int


def write_figures(frames: Frames, groups: list[Group], folder: Path) -> list[Gallery]:
    groups = [group for group in groups if len(group.finished)]
    main, painter = main_groups(groups), _Painter(frames, folder)
    with_curves = [group for group in sorted(groups, key=lambda group: group not in main) if group.first.scoring.curves]
    tests = split(groups, lambda group: (group.first.experiment, group.first.test))
    experiments = split(groups, lambda group: group.first.experiment)
    bracketed = [group for group in main if group.gap_kind]
    galleries = [
        _gallery(
            SUITE,
            "This study's agents are orange, and the stored baselines blue. Lines are 95% intervals.",
            painter.suite,
            [frames.standings] if frames.standings else [],
        ),
        _gallery(
            OPENING,
            "Scores from random play up to the tightest ceiling, with 95% intervals. A gap is that ceiling less the "
            "score.",
            painter.scales,
            [bracketed[first : first + _MOST_SCALES] for first in range(0, len(bracketed), _MOST_SCALES)],
        ),
        _gallery(
            "Where agents lose",
            "A decision's loss is how much less its action is worth than the best one, discounted to the start. "
            "Losses against the optimum add up to the gap. Those against a learned value need not, and an agent that "
            "follows that value shows none. Bands and bars are 95% intervals.",
            painter.losses,
            [group for group in main if group.first.judge],
        ),
        _gallery(
            "Regret",
            "What has been lost so far against an agent that knows the MDP. A curve that flattens has stopped "
            "losing. Bands are 95% intervals.",
            painter.regret,
            [group for group in with_curves if group.has(REGRET)],
        ),
        _gallery(
            "Learning curves",
            "Cumulative reward against step and against the agent's own time; models sampled a step; and, if it was "
            "tested, the discounted return of the policy when frozen. Bands are 95% intervals.",
            painter.curves,
            with_curves,
        ),
        _gallery(
            "Scores",
            "Every agent under each prior, with 95% intervals. Any mark // is a break in the axis.",
            painter.scores,
            tests,
        ),
        _gallery(
            "Time",
            "Online time is here a mean for an episode played alone, so for an agent that plays several at once it "
            "is longer than in the tables. The Pareto front is the best result within each time. Where some agent "
            "works offline, a map shows who has the best mean within each pair of budgets, however small the lead; "
            "where it is white, no agent fits.",
            painter.time,
            [group for group in main if len(group.played_here) > 1],
        ),
        _gallery(
            "What a wrong prior costs",
            "A boxed number is the agent's result with the test distribution as its prior or, where the "
            "study lacks that, with its best prior. The others are changes from it: red for a loss, blue "
            "for a gain. The figures of scores show their intervals.",
            painter.priors,
            [parts for parts in experiments if len(parts) > len({group.first.test for group in parts})],
        ),
        _gallery(
            "Tuning",
            "Each candidate's mean on the prior, against each tuned parameter, with 95% intervals. Those dropped "
            "early had few pulls, and are paler. Where several parameters are tuned, the others vary too.",
            painter.tuning,
            [cell for cell in searches(frames.plan.cells) if tuned_parameters(frames, cell)],
        ),
    ]
    return [gallery for gallery in galleries if gallery.pictures]


def _gallery(heading: str, caption: str, paint: Callable[..., Picture], subjects: list) -> Gallery:
    with warnings.catch_warnings():
        # Odd names may look poor in a figure, which is no reason to alarm whoever ran the study.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support|constrained_layout")
        pictures = list(map(paint, subjects[:MOST_OF_A_KIND]))
    return Gallery(heading, caption, pictures, len(subjects) - len(pictures))


class _Painter:
    def __init__(self, frames: Frames, folder: Path) -> None:
        self._frames, self._folder = frames, folder
        self._looks, self._names = looks_of(frames.summary), FileNames()

    def suite(self, suite: Suite) -> Picture:
        figure = _figure(1.4 + 0.3 * len(suite.ranked))
        draw_suite(figure, suite)
        return self._save(figure, f"The suite, version {suite.version}", [], "suite")

    def scales(self, groups: list[Group]) -> Picture:
        heights = [0.35 + 0.17 * len(optimum.best_rows(group)) for group in groups]
        figure, keys = _figure(0.4 + sum(heights) + 0.4 * len(groups)), []
        axes = figure.subplots(len(groups), squeeze=False, height_ratios=heights).flat
        for ax, group in zip(axes, groups, strict=True):
            keys += optimum.draw_scale(ax, group, self._looks)
            ax.set_title(label(group.title + _of(optimum.MOST_AGENTS, len(group.finished)), 80), size=SMALL + 1)
        return self._save(figure, "From random play to Bayes-optimal", keys, "optimum")

    def losses(self, group: Group) -> Picture:
        several_states = self._frames.plan.distributions[group.first.pool.test_digest].states > 1
        panels = [optimum.draw_loss_by_step, *[optimum.draw_loss_by_state] * several_states]
        judge = "optimum" if group.first.judge == EXACT_JUDGE else "learned value"
        remark = f": loss against the {judge}{_of(optimum.MOST_AGENTS, len(group.finished))}"
        return self._panels("loss", group, panels, 3.1, remark)

    def curves(self, group: Group) -> Picture:
        measured = set(curves_of(group).dropna(subset="mean")["measure"])
        panels = [panel for panel in PANELS.values() if panel.measure in measured] or [PANELS["reward"]]
        rows, draws = 2 if len(panels) == 4 else 1, [partial(draw_curves, panel=panel) for panel in panels]
        return self._panels("curves", group, draws, 0.6 + 2.5 * rows, rows=rows)

    def regret(self, group: Group) -> Picture:
        return self._panels("regret", group, [partial(draw_curves, panel=REGRET_PANEL)], 3.8)

    def scores(self, groups: list[Group]) -> Picture:
        first, agents = groups[0], agents_shown(groups)
        lines = 1 + max(label(agent, 52).count("\n") for agent in agents)
        figure = _figure(1.1 + min(30, len(agents) * max(0.04 + 0.14 * lines, 0.09 * len(groups))))
        measures = list(dict.fromkeys([first.headline, first.measure, *[REGRET] * first.has(REGRET)]))
        keys = []
        for ax, measure in zip(figure.subplots(1, len(measures), squeeze=False).flat, measures, strict=True):
            keys += draw_scores(ax, groups, self._looks, measure)
            if measure != first.headline:
                ax.set_yticks([])
        title = first.test_title + _of(min(MOST_AGENTS, len(first.rows)), len(first.rows))
        return self._save(figure, title, keys, "scores", first.scope, first.first.test)

    def time(self, group: Group) -> Picture:
        panels = [partial(draw_front, phase="online")]
        if group.finished["offline_seconds"].any():  # without, the map would only repeat the front
            panels += [partial(draw_front, phase="offline"), partial(draw_budget_map)]
        remark = " (named: the best for some budget)" if len(group.finished) > MOST_NAMED else ""
        return self._panels("time", group, [partial(draw, measure=group.headline) for draw in panels], 3.5, remark)

    def priors(self, groups: list[Group]) -> Picture:
        first, agents = groups[0], agents_shown(groups, _MOST_HEAT_MAPS)
        costs = PriorCostMaps(groups, first.headline)
        columns = min(len(agents), 4, max(1, 16 // len(costs.tests)))
        rows = math.ceil(len(agents) / columns)
        figure = _figure(0.7 + min(30, rows * (0.7 + 0.25 * len(costs.priors))))
        for place, agent in enumerate(agents):
            ax = figure.add_subplot(rows, columns, place + 1)
            costs.draw(ax, agent)
            if place % columns:
                ax.set(yticks=[], ylabel="")
            if place + columns < len(agents):
                ax.set_xlabel("")
        scope = first.first.experiment if self._frames.summary["experiment"].nunique() > 1 else ""
        title = f"{first.headline.label} by prior and test{_of(len(agents), len(first.finished))}"
        return self._save(figure, f"{scope}: {title}" if scope else title, [], "priors", scope)

    def tuning(self, cell: Cell) -> Picture:
        names = tuned_parameters(self._frames, cell)
        columns = min(len(names), 3)
        rows = math.ceil(len(names) / columns)
        figure = _figure(0.6 + 2.6 * rows)
        for place, name in enumerate(names, 1):
            keys = draw_tuning(figure.add_subplot(rows, columns, place), self._frames, cell, name)
        scope = scope_of(self._frames, cell)
        title = f"{cell.agent_and_seed}: {setting_of(self._frames, cell)}"
        return self._save(figure, title, keys, "tuning", scope, cell.test, cell.prior, cell.agent)

    def _panels(self, kind: str, group: Group, draws: list, height: float, remark: str = "", rows: int = 1) -> Picture:
        figure = _figure(height)
        axes = figure.subplots(rows, len(draws) // rows, squeeze=False).flat
        keys = [key for ax, draw in zip(axes, draws, strict=True) for key in draw(ax, group, self._looks)]
        return self._save(figure, group.title + remark, keys, kind, *group.names)

    def _save(self, figure: Figure, title: str, keys: list[Line2D], kind: str, *names: str) -> Picture:
        figure.suptitle(label(title, 80), fontsize=SMALL + 3)
        if keys:
            _legend_below(figure, list({key.get_label(): key for key in keys}.values()))
        # Once, where a figure's own engine would run for each format.
        ConstrainedLayoutEngine(h_pad=_PAD, w_pad=_PAD).execute(figure)
        path = self._folder / self._names.new(kind, *names)
        figure.savefig(path.with_suffix(".png"), dpi=_DPI)
        figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})
        return Picture(title, path.with_suffix(".png"))


def _figure(height: float) -> Figure:
    return FigureCanvasAgg(Figure((_WIDTH, height), _DPI)).figure


def _legend_below(figure: Figure, keys: list[Line2D]) -> None:
    """In as many columns as fit, and with the figure made taller to hold it."""
    widths = [max(map(len, str(key.get_label()).split("\n"))) + 9 for key in keys]
    fitting = (n for n in range(1, len(keys) + 1) if sum(map(max, np.array_split(widths, n))) <= 16 * _WIDTH)
    columns = max(fitting, default=1)
    legend = figure.legend(handles=keys, loc="outside lower center", ncols=columns, fontsize=SMALL, frameon=False)
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / _DPI)


def _of(shown: int, agents: int) -> str:
    return f" (the best {shown} of {agents} agents)" if shown < agents else ""
