"""The report's plots, on a caller's axes.

`experiment`, `test` and `prior` say which cells to draw, and may be left out where there is only one choice.
A prior that is left out is the test distribution, if the study has that. `measure` is "score", "total_reward"
or "regret"; by default, the study's.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from brlbench.engine.measures import MEASURES, Measure
from brlbench.errors import Error, suggestion
from brlbench.report.data.groups import Group, groups_of, main_groups, split
from brlbench.report.figures.curves import PANELS, REGRET_PANEL, draw_curves
from brlbench.report.figures.optimum import draw_loss_by_state, draw_loss_by_step, draw_scale
from brlbench.report.figures.scores import PriorCostMaps, draw_scores
from brlbench.report.figures.style import SMALL, looks_of
from brlbench.report.figures.times import PHASES, Phase, draw_budget_map, draw_front
from brlbench.report.figures.tuning import draw_tuning, tuned_parameters
from brlbench.report.results import Results
from brlbench.report.text import listing

__all__ = ["budget_map", "curves", "optimum", "pareto", "prior_cost", "scores", "tuning"]


def scores(
    results: Results, ax: Axes, *, measure: str | None = None, experiment: str | None = None, test: str | None = None
) -> None:
    """Every agent under each prior, with intervals."""
    groups = _only(_select(results, experiment=experiment, test=test), lambda group: group.key[:2])
    _legend(ax, draw_scores(ax, groups, looks_of(results.summary), _measure(measure, *groups)))


def pareto(
    results: Results,
    ax: Axes,
    *,
    phase: Phase = "online",
    measure: str | None = None,
    experiment: str | None = None,
    test: str | None = None,
    prior: str | None = None,
) -> None:
    """Score against "online" or "offline" time, with the Pareto front."""
    _pick("phase", phase, PHASES)
    group, looks = _group(results, experiment, test, prior), looks_of(results.summary)
    _legend(ax, draw_front(ax, group, looks, _measure(measure, group), phase))


def budget_map(
    results: Results,
    ax: Axes,
    *,
    measure: str | None = None,
    experiment: str | None = None,
    test: str | None = None,
    prior: str | None = None,
) -> None:
    """The best agent for each pair of an online and an offline budget."""
    group, looks = _group(results, experiment, test, prior), looks_of(results.summary)
    _legend(ax, draw_budget_map(ax, group, looks, _measure(measure, group)))


def prior_cost(
    results: Results, ax: Axes, *, agent: str, measure: str | None = None, experiment: str | None = None
) -> None:
    """A prior-by-test heat map of what one agent loses to a wrong prior."""
    groups = _only(_select(results, experiment=experiment), lambda group: group.first.experiment)
    _pick("agent", agent, {cell.agent: cell for group in groups for cell in group.cells})
    PriorCostMaps(groups, _measure(measure, *groups)).draw(ax, agent)


def curves(
    results: Results,
    ax: Axes,
    *,
    panel: str = "reward",
    experiment: str | None = None,
    test: str | None = None,
    prior: str | None = None,
) -> None:
    """Learning curves. `panel` is "reward", "time" (reward against agent time), "models", "frozen" or "regret"."""
    group, looks = _group(results, experiment, test, prior), looks_of(results.summary)
    if not group.first.scoring.curves:
        raise Error(f"the experiment '{group.first.experiment}' has no `curves`")
    if panel == "regret":
        _measure(panel, group)
    _legend(ax, draw_curves(ax, group, looks, _pick("panel", panel, PANELS | {"regret": REGRET_PANEL})))


def optimum(
    results: Results,
    ax: Axes,
    *,
    panel: str = "scale",
    experiment: str | None = None,
    test: str | None = None,
    prior: str | None = None,
) -> None:
    """`panel` is "scale", from random play to Bayes-optimal; or the loss by "step" or by "state"."""
    group, looks = _group(results, experiment, test, prior), looks_of(results.summary)
    draw = _pick("panel", panel, {"scale": draw_scale, "step": draw_loss_by_step, "state": draw_loss_by_state})
    needed, found = ("ceiling", group.gap_kind) if panel == "scale" else ("learned value", group.first.judge)
    if not found:
        raise Error(f"{group.first.test} has no {needed}, which `optimum` would give")
    _legend(ax, draw(ax, group, looks))


def tuning(results: Results, ax: Axes, *, cell: str, parameter: str | None = None) -> None:
    """The candidates of a cell's offline search against one tuned parameter; by default, the first."""
    if not (names := tuned_parameters(results, results.cell(cell))):
        raise Error(f"{cell} has no finished search over values under `tune`")
    name = _pick("parameter", parameter or names[0], {name: name for name in names})
    _legend(ax, draw_tuning(ax, results, results.cell(cell), name))


def _measure(name: str | None, *groups: Group) -> Measure:
    measure = _pick("measure", name, MEASURES) if name else groups[0].measure
    if not any(group.has(measure) for group in groups):
        raise Error(f"the experiment '{groups[0].first.experiment}' did not measure {name}; give it `measure: {name}`")
    return measure


def _pick(kind: str, name: str, choices: Mapping[Any, Any]) -> Any:
    if name not in choices:
        raise Error(f"unknown {kind} '{name}'; {suggestion(name, choices)}")
    return choices[name]


def _select(results: Results, **names: str | None) -> list[Group]:
    groups = groups_of(results)
    for kind, name in names.items():
        if name is not None:
            _pick(kind, name, {getattr(group.first, kind): group for group in groups})
            groups = [group for group in groups if getattr(group.first, kind) == name]
    return groups


def _only(groups: list[Group], key: Callable[[Group], Hashable]) -> list[Group]:
    if len(choices := split(groups, key)) > 1:
        found = listing([repr(key(first)) for first, *_ in choices], most=8)
        raise Error(f"name the experiment, test or prior to draw; the choices are {found}")
    if all(group.finished.empty for group in groups):
        raise Error("these cells have no episodes yet")
    return groups


def _group(results: Results, experiment: str | None, test: str | None, prior: str | None) -> Group:
    groups = _select(results, experiment=experiment, test=test, prior=prior)
    if prior is None:
        tests = split(groups, lambda group: group.first.test)
        groups = [group for same_test in tests for group in main_groups(same_test)]
    return _only(groups, lambda group: group.key)[0]


def _legend(ax: Axes, handles: list[Line2D]) -> None:
    ax.legend(handles=handles, fontsize=SMALL, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
