"""The report's plots. `save` writes a whole figure; the others draw on your own Matplotlib axes."""

from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.lines import Line2D

from brlbench.contract.agent import Agent
from brlbench.engine.measures import MEASURES, Measure
from brlbench.errors import Error, suggestion
from brlbench.problems.hidden import side_of
from brlbench.report.data.groups import Group, groups_of, main_groups, split
from brlbench.report.data.priors import with_several_priors
from brlbench.report.data.seeds import round_ends
from brlbench.report.data.sweeps import sweeps_in
from brlbench.report.data.walks import walks_again
from brlbench.report.figures.chart import WIDTHS, colour_bar
from brlbench.report.figures.curves import PANELS, draw_curves
from brlbench.report.figures.gallery import charts_of
from brlbench.report.figures.optimum import draw_loss_by_state, draw_loss_by_step, draw_scale
from brlbench.report.figures.parameters import draw_sweep, draw_tuning, swept_rows, tuned_parameters
from brlbench.report.figures.rounds import draw_path, draw_rounds
from brlbench.report.figures.scores import draw_prior_cost, draw_scores, prior_costs
from brlbench.report.figures.style import SMALL, label
from brlbench.report.figures.times import PHASES, Phase, draw_budget_map, draw_front
from brlbench.report.results import Results
from brlbench.report.text import listing

__all__ = [
    "budget_map",
    "curves",
    "optimum",
    "pareto",
    "path",
    "prior_cost",
    "rounds",
    "save",
    "scores",
    "sweep",
    "tuning",
]
_NARROWEST, _WIDEST = 2, 20  # inches


def save(results: Results, name: str, file: str | Path, *, width: str | float = "column") -> None:
    """Write one of the report's figures for a paper: with no title, and with fonts that venues accept.

    Parameters
    ----------
    results : Results
    name : str
        As in the report's folder `figures`, such as "scores-GC".
    file : str or Path
        Its suffix gives the format: .pdf, .png, .svg or any other of Matplotlib's.
    width : {"column", "page"} or float
        3.25 inches, 6.75, or so many.

    Examples
    --------
    >>> results = brlbench.compare(["random", "egreedy"], test="GC", episodes=60, progress=False)
    >>> from brlbench import plots
    >>> plots.save(results, "scores-GC", "scores.pdf", width="column")
    """
    inches = _pick("width", width, WIDTHS) if isinstance(width, str) else width
    if not (isinstance(inches, Real) and _NARROWEST <= float(inches) <= _WIDEST):
        raise Error(f"width must be 'column', 'page', or from {_NARROWEST} to {_WIDEST} inches, not {width!r:.60}")
    _pick("format", (file := Path(file).expanduser()).suffix[1:].lower(), FigureCanvasBase.get_supported_filetypes())
    charts = {}
    for found, charts[found] in charts_of(results):
        if found == name:
            break
    _pick("figure", name, charts).save(float(inches), file)


def sweep(
    results: Results,
    ax: Axes,
    *,
    parameter: str | None = None,
    measure: str | None = None,
    experiment: str | None = None,
    test: str | None = None,
    prior: str | None = None,
) -> None:
    """Draw each agent's score against a swept parameter of the prior, the test or the agent.

    Parameters
    ----------
    results : Results
    ax : matplotlib.axes.Axes
    parameter : str, optional
        Its column in the summary, such as "prior_scale". By default, the first.
    measure : str, optional
        As a study's `measure`; by default, its own.
    experiment, test, prior : str, optional
        Needed only where there is a choice. Name a swept test or prior without that parameter.

    Examples
    --------
    >>> results = brlbench.compare([{"type": "egreedy", "epsilon": [0, 0.5]}], test="GC", episodes=60, progress=False)
    >>> from brlbench import plots
    >>> plots.sweep(results, plt.figure().gca(), parameter="agent_epsilon")
    """
    if not (sweeps := {each.column: each for each in sweeps_in(results.summary)}):
        raise Error("this study lists several values of no numeric parameter")
    swept, groups = _pick("parameter", parameter or next(iter(sweeps)), sweeps), _select(results, experiment=experiment)
    if (rows := swept_rows(groups, swept)).empty:
        raise Error(f"these cells have no episodes for two values of {swept.column}")
    for kind, name in {"test": test, "prior": prior}.items():
        rows = rows if name is None else _pick(kind, name, dict(list(rows.groupby(kind))))
    groups = [group for group in groups if group.rows["cell"].isin(rows["cell"]).any()]
    settings = rows.set_index("cell")[["experiment", "test", "prior"]]
    _only(groups, lambda group: tuple(settings[settings.index.isin(group.rows["cell"])].iloc[0]))
    _legend(ax, draw_sweep(ax, rows, swept, _measure(measure, *groups)))


def rounds(
    results: Results, ax: Axes, *, experiment: str | None = None, test: str | None = None, prior: str | None = None
) -> None:
    """Draw the reward in each round of a study with `curves` and resets, under the best that can be done.

    Parameters
    ----------
    results : Results
    ax : matplotlib.axes.Axes
    experiment, test, prior : str, optional
        Needed only where there is a choice. `prior` defaults to the test distribution.

    Examples
    --------
    >>> results = brlbench.compare(["random"], test="varibad_grid", episodes=60, curves={"tests": 0}, progress=False)
    >>> from brlbench import plots
    >>> plots.rounds(results, plt.figure().gca())
    """
    group = _group(results, experiment, test, prior)
    if len(round_ends(group.first)) < 2:
        raise Error(
            "this takes `reset_every`, and `curves` with a point at the end of each round: try `curves: {tests: 0}`"
        )
    _legend(ax, draw_rounds(ax, group))


def path(
    results: Results, ax: Axes, *, cell: str, episode: int = 0, round: int = 1, agent_class: type[Agent] | None = None
) -> None:
    """Play an episode in a room again, and draw the path of one round.

    Parameters
    ----------
    results : Results
    ax : matplotlib.axes.Axes
    cell : str
        From the summary's `cell` column.
    episode, round : int
        Counted from 0, and from 1.
    agent_class : type, optional
        Needed for an agent of your own: an archive's code is never run.

    Examples
    --------
    >>> results = brlbench.compare(["random"], test="varibad_grid", episodes=60, curves={"tests": 0}, progress=False)
    >>> from brlbench import plots
    >>> plots.path(results, plt.figure().gca(), cell=results.summary["cell"][0], round=2)
    """
    played = results.cell(cell)
    group = _group(results, played.experiment, played.test, played.prior)
    if not side_of(group.test):
        raise Error(f"{played.test} is not a room")
    if round not in range(1, played.protocol.rounds + 1):
        raise Error(f"{played.test} has rounds 1 to {played.protocol.rounds}, not {round}")
    walks = walks_again(results.archive, played, episode, agent_class)
    _legend(ax, draw_path(ax, group, walks, int(episode), int(round)))


def scores(
    results: Results, ax: Axes, *, measure: str | None = None, experiment: str | None = None, test: str | None = None
) -> None:
    """Draw every agent under each prior, with 95% intervals.

    Parameters
    ----------
    results : Results
    ax : matplotlib.axes.Axes
    measure : str, optional
        As a study's `measure`; by default, its own.
    experiment, test : str, optional
        Needed only where there is a choice.

    Examples
    --------
    >>> results = brlbench.compare(["random", "egreedy"], test="GC", episodes=60, progress=False)
    >>> from brlbench import plots
    >>> plots.scores(results, plt.figure().gca())
    """
    groups = _only(_select(results, experiment=experiment, test=test), lambda group: group.key[:2])
    _legend(ax, draw_scores(ax, groups, _measure(measure, *groups)))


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
    """Draw score against time, with the Pareto front.

    Parameters
    ----------
    results : Results
    ax : matplotlib.axes.Axes
    phase : {"online", "offline"}
    measure : str, optional
        As a study's `measure`; by default, its own.
    experiment, test, prior : str, optional
        Needed only where there is a choice. `prior` defaults to the test distribution.

    Examples
    --------
    >>> results = brlbench.compare(["random", "egreedy"], test="GC", episodes=60, progress=False)
    >>> from brlbench import plots
    >>> plots.pareto(results, plt.figure().gca())
    """
    _pick("phase", phase, PHASES)
    group = _group(results, experiment, test, prior)
    _legend(ax, draw_front(ax, group, _measure(measure, group), phase))


def budget_map(
    results: Results,
    ax: Axes,
    *,
    measure: str | None = None,
    experiment: str | None = None,
    test: str | None = None,
    prior: str | None = None,
) -> None:
    """Draw the best agent for each pair of an online and an offline budget.

    Parameters
    ----------
    results : Results
    ax : matplotlib.axes.Axes
    measure : str, optional
        As a study's `measure`; by default, its own.
    experiment, test, prior : str, optional
        Needed only where there is a choice. `prior` defaults to the test distribution.

    Examples
    --------
    >>> results = brlbench.compare(["random", "egreedy"], test="GC", episodes=60, progress=False)
    >>> from brlbench import plots
    >>> plots.budget_map(results, plt.figure().gca())
    """
    group = _group(results, experiment, test, prior)
    _legend(ax, draw_budget_map(ax, group, _measure(measure, group)))


def prior_cost(
    results: Results, ax: Axes, *, agent: str, measure: str | None = None, experiment: str | None = None
) -> None:
    """Draw a prior-by-test heat map of what one agent loses to a wrong prior.

    Parameters
    ----------
    results : Results
    ax : matplotlib.axes.Axes
    agent : str
        Its name in the summary.
    measure : str, optional
        As a study's `measure`; by default, its own.
    experiment : str, optional
        Needed only where there is a choice.

    Examples
    --------
    >>> results = brlbench.compare(["egreedy"], test="GC", episodes=60, prior=["GC", "U"], progress=False)
    >>> from brlbench import plots
    >>> plots.prior_cost(results, plt.figure().gca(), agent="egreedy")
    """
    groups = _only(_select(results, experiment=experiment), lambda group: group.first.experiment)
    _pick("agent", agent, {cell.agent: cell for group in groups for cell in group.cells})
    if not with_several_priors(groups):
        raise Error("no test was played under several priors")
    by = _measure(measure, *groups)
    colour_bar(draw_prior_cost(ax, prior_costs(groups, by), by, agent)[0], [ax])
    ax.set_title(label(agent), fontsize=SMALL + 1)


def curves(
    results: Results,
    ax: Axes,
    *,
    panel: str = "reward",
    experiment: str | None = None,
    test: str | None = None,
    prior: str | None = None,
) -> None:
    """Draw the learning curves of a study with `curves`.

    Parameters
    ----------
    results : Results
    ax : matplotlib.axes.Axes
    panel : {"reward", "time", "models", "frozen", "regret"}
        Cumulative reward by step or by agent time, models sampled, the frozen policy's return, or regret.
    experiment, test, prior : str, optional
        Needed only where there is a choice. `prior` defaults to the test distribution.

    Examples
    --------
    >>> results = brlbench.compare(["random", "egreedy"], test="GC", episodes=60, curves={"tests": 0}, progress=False)
    >>> from brlbench import plots
    >>> plots.curves(results, plt.figure().gca())
    """
    group = _group(results, experiment, test, prior)
    if not group.scoring.curves:
        raise Error(f"the experiment '{group.first.experiment}' has no `curves`")
    if panel == "regret":
        _measure(panel, group)
    _pick("panel", panel, PANELS)
    _legend(ax, draw_curves(ax, group, panel))


def optimum(
    results: Results,
    ax: Axes,
    *,
    panel: str = "scale",
    experiment: str | None = None,
    test: str | None = None,
    prior: str | None = None,
) -> None:
    """Draw how far the agents of a study with `optimum` are from Bayes-optimal.

    Parameters
    ----------
    results : Results
    ax : matplotlib.axes.Axes
    panel : {"scale", "step", "state"}
        Scores from random play up to the ceiling, or the loss by step or by state.
    experiment, test, prior : str, optional
        Needed only where there is a choice. `prior` defaults to the test distribution.

    Examples
    --------
    >>> study = {"horizon": 5, "discount": 1, "optimum": {"samples": 1000, "episodes": 60}}
    >>> results = brlbench.compare(["egreedy"], test="bandit2", episodes=60, progress=False, **study)
    >>> from brlbench import plots
    >>> plots.optimum(results, plt.figure().gca())
    """
    group = _group(results, experiment, test, prior)
    draw = _pick("panel", panel, {"scale": draw_scale, "step": draw_loss_by_step, "state": draw_loss_by_state})
    needed, found = ("ceiling", group.gap_kind) if panel == "scale" else ("learned value", group.first.judge)
    if not found:
        raise Error(f"{group.first.test} has no {needed}, which `optimum` would give")
    _legend(ax, draw(ax, group))


def tuning(results: Results, ax: Axes, *, cell: str, parameter: str | None = None) -> None:
    """Draw how a search's candidates did against the chosen one, by one tuned parameter.

    Parameters
    ----------
    results : Results
    ax : matplotlib.axes.Axes
    cell : str
        From the summary's `cell` column.
    parameter : str, optional
        By default, the first that was tuned.

    Examples
    --------
    >>> agent = {"type": "egreedy", "epsilon": {"tune": [0, 0.5]}, "tuning": {"pulls": 100}}
    >>> results = brlbench.compare([agent], test="GC", episodes=60, progress=False)
    >>> from brlbench import plots
    >>> plots.tuning(results, plt.figure().gca(), cell=results.summary["cell"][0])
    """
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
