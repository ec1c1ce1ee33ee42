"""Which figures a report has, and what is said of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from brlbench.engine.measures import REGRET
from brlbench.problems.hidden import side_of
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import FileNames, Group, by_test, group_with, groups_of, main_groups, split
from brlbench.report.data.priors import with_several_priors
from brlbench.report.data.seeds import round_ends
from brlbench.report.data.sweeps import Sweep, sweeps_in
from brlbench.report.data.walks import Walks, typical_episode, walks_of
from brlbench.report.figures import optimum
from brlbench.report.figures.chart import WIDTHS, Chart
from brlbench.report.figures.curves import PANELS, draw_curves
from brlbench.report.figures.parameters import draw_sweep, draw_tuning, swept_rows, tuned_parameters
from brlbench.report.figures.rounds import draw_path, draw_rounds
from brlbench.report.figures.scores import agents_shown, draw_prior_cost, draw_scores, prior_costs
from brlbench.report.figures.style import SMALL, label
from brlbench.report.figures.suite import suite_chart
from brlbench.report.figures.times import MOST_NAMED, draw_budget_map, draw_front
from brlbench.report.text import within
from brlbench.study.cells import EXACT_JUDGE, Cell
from brlbench.study.costs import searches

MOST_OF_A_KIND = 16
_MOST_PANELS, _MOST_SCALES, _MOST_SIDE_BY_SIDE, _MOST_WALKERS = 12, 8, 30, 4  # in one figure


@dataclass
class Gallery:
    """The figures of one kind."""

    heading: str
    caption: str
    chart_of: Callable[[Any], Chart]
    subjects: list  # a figure for each
    leads: bool = False  # whether it shows the result, and so opens the page
    in_column: bool = False  # whether it is written at a column's width too, which suits a phone
    pictures: dict[Path, str] = field(default_factory=dict)  # those that were written, with their titles


def write_figures(frames: Frames, folder: Path) -> list[Gallery]:
    galleries, names = _galleries(frames), FileNames()
    for gallery in galleries:
        for chart in map(gallery.chart_of, gallery.subjects[:MOST_OF_A_KIND]):
            name = names.new(*chart.names)
            places = {"page": folder} | ({"column": folder / "column"} if gallery.in_column else {})
            for width, place in places.items():
                chart.save(WIDTHS[width], place / f"{name}.png", place / f"{name}.pdf")
            gallery.pictures[folder / f"{name}.png"] = chart.title
    return galleries


def charts_of(frames: Frames) -> Iterator[tuple[str, Chart]]:
    """With the names of their files."""
    names = FileNames()
    charts = (chart for gallery in _galleries(frames) for chart in map(gallery.chart_of, gallery.subjects))
    return ((names.new(*chart.names), chart) for chart in charts)


def _galleries(frames: Frames) -> list[Gallery]:
    every_group = groups_of(frames)
    groups = [group for group in every_group if len(group.finished)]
    main, tests, suite = main_groups(groups), by_test(groups), frames.standings
    with_curves = [group for group in sorted(groups, key=lambda group: group not in main) if group.scoring.curves]
    experiments = split(groups, lambda group: group.first.experiment)
    bracketed = [group for group in main if group.gap_kind]
    sweeps = [
        (shown, sweep)
        for sweep in sweeps_in(frames.summary)
        for parts in experiments
        if len(swept_rows(shown := parts if sweep.role == "prior" else main_groups(parts), sweep))
    ]
    is_of_priors = any(sweep.role == "prior" for _, sweep in sweeps)
    galleries = [
        Gallery(
            "The suite",
            "A share is 0 for random play, and 1 for the optimum or, where marked °, the best policy that we know. "
            "This study's agents are orange, and the stored baselines blue. Lines are 95% intervals.",
            suite_chart,
            [suite] if suite else [],
            leads=True,
        ),
        Gallery(
            "Distance from Bayes-optimal",
            "Scores from random play up to the tightest ceiling, with 95% intervals. A gap is that ceiling less the "
            "score.",
            _scales,
            _batches(bracketed, _MOST_SCALES),
            leads=True,
            in_column=True,
        ),
        Gallery(
            "Sweeps",
            "How the results change with each parameter that the study varies. Bars are 95% intervals.",
            lambda subject: _sweep(*subject),
            sweeps,
            leads=is_of_priors,
            in_column=True,
        ),
        Gallery(
            "All problems",
            "Each problem has a scale of its own. Lines are 95% intervals.",
            _side_by_side,
            _batches(by_test(main), _MOST_PANELS) if len(tests) > 1 and frames.summary["agent"].nunique() > 1 else [],
            leads=not (suite or bracketed),
            in_column=True,
        ),
        Gallery(
            "Scores",
            "Every agent under each prior, with 95% intervals. Any mark // is a break in the axis.",
            _scores,
            tests,
            leads=len(tests) == 1 and not (suite or bracketed or is_of_priors),
            in_column=len(tests) == 1,
        ),
        Gallery(
            "Learning by round",
            "What each round earns, as an agent learns the MDP. All met the same MDPs. Bands are 95% intervals.",
            lambda group: _panels("rounds", group, [draw_rounds]),
            [group for group in with_curves if len(round_ends(group.first)) > 1],
            in_column=True,
        ),
        Gallery(
            "Paths",
            "An episode of middling difficulty, round by round: the best policy, and under it the best agents. A "
            "report never runs a study's own agent; brlbench.plots.path draws those.",
            _paths,
            [group for group in main if len(group.played_here) and side_of(group.test)],
        ),
        Gallery(
            "Where agents lose",
            "A decision's loss is how much less its action is worth than the best one, discounted to the start. "
            "Where the optimum is exact, the losses add up to the gap. Elsewhere a trained network judges the actions, "
            "so its own choices seem to lose nothing. Bands and bars are 95% intervals.",
            _losses,
            [group for group in main if group.first.judge],
        ),
        Gallery(
            "Regret",
            "What has been lost so far against an agent that knows the MDP. A curve that flattens has stopped "
            "losing. Bands are 95% intervals.",
            lambda group: _panels("regret", group, [partial(draw_curves, panel="regret")]),
            [group for group in with_curves if group.has(REGRET)],
            in_column=True,
        ),
        Gallery(
            "Learning curves",
            "Cumulative reward against step and against the agent's own time; models sampled a step; and, if it was "
            "tested, the discounted return of the policy with its learning stopped. Bands are 95% intervals.",
            _curves,
            with_curves,
        ),
        Gallery(
            "Time",
            "The time is a mean for an episode played alone, so for an agent that plays several at once it is longer "
            "than in the tables. The Pareto front is the best result within each time. Where some agent prepares, by "
            "training or tuning, a map shows who has the best mean within each pair of budgets, however small the "
            "lead; where it is white, no agent fits.",
            _time,
            [group for group in main if len(group.played_here) > 1],
        ),
        Gallery(
            "What a wrong prior costs",
            "Each number is a change from the same agent's result with the correct prior or, where the study lacks "
            "that, with its best. It is paired, has its 95% interval, and is bold if significant. Red is a loss, and "
            "blue a gain. The colours go by size, so a problem with small scores is pale.",
            _priors,
            [parts for parts in experiments if with_several_priors(parts)],
        ),
        Gallery(
            "Tuning",
            "How each candidate did against the chosen one, on MDPs drawn from the prior, with 95% intervals. Those "
            "dropped early had few trials, and are paler. Where several parameters are tuned, the others vary too.",
            partial(_tuning, every_group),
            [cell for cell in searches(frames.plan.cells) if tuned_parameters(frames, cell)],
        ),
    ]
    return [gallery for gallery in galleries if gallery.subjects]


def _scales(groups: list[Group]) -> Chart:
    titles = {group: group.title + _of(optimum.MOST_AGENTS, group) for group in groups}
    panels = [(titles[group] * (len(groups) > 1), partial(optimum.draw_scale, group=group)) for group in groups]
    rows = max((list(optimum.best_rows(group)["agent"]) for group in groups), key=len)
    title = "From random play to Bayes-optimal" + f": {titles[groups[0]]}" * (len(groups) == 1)
    return Chart(["optimum"], title, panels, rows=rows, across=1)


def _sweep(groups: list[Group], sweep: Sweep) -> Chart:
    first, swept = groups[0], swept_rows(groups, sweep)
    settings = list(swept.groupby(["test", "prior"], sort=False))
    has_several_priors = len(settings) > swept["test"].nunique()

    def draw(ax: Axes, rows: pd.DataFrame) -> list:
        """Panels of one test get one scale."""
        same_test = swept[swept["test"] == rows["test"].iloc[0]]
        mean, width = same_test[first.headline.mean], same_test[first.headline.half_width].fillna(0)
        ax.update_datalim([(0, (mean - width).min()), (0, (mean + width).max())], updatex=False)
        return draw_sweep(ax, rows, sweep, first.headline)

    panels = [
        ((str(test) + f", prior {prior}" * has_several_priors) * (len(settings) > 1), partial(draw, rows=rows))
        for (test, prior), rows in settings[:MOST_OF_A_KIND]
    ]
    title = f"{first.headline.label} against the {sweep.role}'s {sweep.parameter}"
    title += f", on {settings[0][0][0]}" * (len(settings) == 1)
    title += f" (the first {len(panels)} of {len(settings)} panels)" * (len(panels) < len(settings))
    return Chart(["sweep", first.scope, sweep.column], within(first.scope, title), panels, 1.55)


def _side_by_side(tests: list[list[Group]]) -> Chart:
    agents = agents_shown([group for test in tests for group in test], _MOST_SIDE_BY_SIDE)
    panels = [
        (test[0].test_title, partial(draw_scores, groups=test, measure=test[0].headline, among=agents))
        for test in tests
    ]
    title = "Agents by problem" + _of(len(agents), *(group for test in tests for group in test))
    return Chart(["scores"], title, panels, 0.9, agents, 0.07 * max(map(len, tests)))


def _scores(groups: list[Group]) -> Chart:
    first, agents = groups[0], agents_shown(groups)
    measures = dict.fromkeys([first.headline, first.measure, *[REGRET] * first.has(REGRET)])
    panels = [("", partial(draw_scores, groups=groups, measure=m)) for m in measures]
    title = first.test_title + _of(len(agents), *groups)
    return Chart(["scores", *first.names[:2]], title, panels, 1.5, agents, 0.08 * len(groups))


def _paths(group: Group) -> Chart:
    last, episode = group.protocol.rounds, typical_episode(group)
    rounds = sorted({min(number, last) for number in (1, 2, 3, last)})

    def draw(ax: Axes, walks: Walks, number: int) -> list:
        keys = draw_path(ax, group, walks, episode, number)
        ax.set_ylabel(label(walks.name, 17) * (number == 1), fontsize=SMALL)
        return keys

    panels = [
        ("", partial(draw, walks=walks, number=number))
        for walks in islice(walks_of(group, episode), _MOST_WALKERS)
        for number in rounds
    ]
    return Chart(["paths", *group.names], f"{group.title}: episode {episode}", panels, shape=0.6, across=len(rounds))


def _losses(group: Group) -> Chart:
    draws = [optimum.draw_loss_by_step, *[optimum.draw_loss_by_state] * (group.test.states > 1)]
    judge = "optimum" if group.first.judge == EXACT_JUDGE else "learned value"
    return _panels("loss", group, draws, f": loss against the {judge}{_of(optimum.MOST_AGENTS, group)}")


def _curves(group: Group) -> Chart:
    measured = set(group.own(group.frames.curves).dropna(subset="mean")["measure"])
    panels = [name for name, (measure, _) in PANELS.items() if measure in measured and name != "regret"] or ["reward"]
    return _panels("curves", group, [partial(draw_curves, panel=panel) for panel in panels])


def _time(group: Group) -> Chart:
    draws = [partial(draw_front, phase="online")]
    if group.finished["offline_seconds"].any():  # without, the map would only repeat the front
        draws += [partial(draw_front, phase="offline"), partial(draw_budget_map)]
    remark = " (named: the best for some budget)" if len(group.finished) > MOST_NAMED else ""
    return _panels("time", group, [partial(draw, measure=group.headline) for draw in draws], remark)


def _priors(groups: list[Group]) -> Chart:
    first, agents = groups[0], agents_shown(groups, _MOST_PANELS)
    costs = prior_costs(groups, first.headline)
    panels = [(agent, partial(draw_prior_cost, costs=costs, measure=first.headline, agent=agent)) for agent in agents]
    title = within(first.scope, f"Change in {first.headline.label.lower()}, by prior{_of(len(agents), *groups)}")
    width = max(1.3, 0.45 * costs["test"].nunique())
    return Chart(["priors", first.scope], title, panels, width, list(costs["prior"].unique()), 0.28)


def _tuning(groups: list[Group], cell: Cell) -> Chart:
    group = group_with(cell, groups)
    names = tuned_parameters(group.frames, cell)
    panels = [("", partial(draw_tuning, frames=group.frames, cell=cell, name=name)) for name in names]
    return Chart(["tuning", *group.names, cell.agent], f"{cell.agent_and_seed}: {group.title}", panels)


def _panels(kind: str, group: Group, draws: list, remark: str = "") -> Chart:
    panels = [("", partial(draw, group=group)) for draw in draws]
    return Chart([kind, *group.names], group.title + remark, panels, shape=0.85 if len(panels) > 2 else 0.55)


def _batches(items: list, size: int) -> list[list]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def _of(shown: int, *groups: Group) -> str:
    agents = len({agent for group in groups for agent in group.finished["agent"]})
    return f" (the best {shown} of {agents} agents)" if shown < agents else ""
