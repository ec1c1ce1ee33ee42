"""`brlbench.grade`: the score of a log, from its steps alone.

On tasks drawn from the test, any agent's expected return is the optimum less the expected losses of its decisions.
"""

import warnings
from dataclasses import dataclass, field
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from brlbench.agents.optimal import optimal_q, optimal_score
from brlbench.arrays import Array
from brlbench.engine.controls import controls
from brlbench.engine.environment import Environment, discounted_sums, discounted_total
from brlbench.engine.judged import exact_verdicts, summed_losses
from brlbench.engine.outcomes import Outcomes, join
from brlbench.engine.pool import split
from brlbench.engine.procedure import Procedure
from brlbench.engine.samples import by_column, samples_of
from brlbench.engine.setting import Setting
from brlbench.engine.stakes import stakes_of
from brlbench.errors import Error
from brlbench.fields import explained
from brlbench.histories.beside import with_log
from brlbench.histories.bounds import ends_of_share, exact_belief
from brlbench.histories.file import attributes_of
from brlbench.histories.log import opened
from brlbench.histories.possible import any_mdp, checked
from brlbench.problems.distribution import Distribution
from brlbench.problems.families import Family
from brlbench.problems.mixture import Mixture
from brlbench.problems.problem import Problem
from brlbench.protocol import Protocol
from brlbench.report.loading import load
from brlbench.report.results import Results
from brlbench.report.text import estimate
from brlbench.stats.intervals import Estimate
from brlbench.stats.paired import paired_test
from brlbench.stats.shares import share_of
from brlbench.study.problems import problem_of

_STEPS_AT_ONCE = 2**18
_MOST_STRETCHES = 10
_TOO_LUCKY = 1e-3  # a p-value
_ASSUMPTION = "This assumes that each episode had a task drawn at random from the test, and that none was left out."


@dataclass(frozen=True, repr=False)
class Grade:
    """What `grade` found. Print it for a summary. What cannot be found for the test is NaN, or empty.

    Attributes
    ----------
    mean, half_width, returns
        The raw mean, half of its 95% interval, and each episode's return.
    adjusted_mean, adjusted_half_width, adjusted_returns
        The same with less luck in them. Where the optimum is exact, they are the optimum less the losses.
    share, share_half_width
        Of the way from `random` play to the `best` score, which is the optimum if `is_exact`, and else a floor.
        Each of those has a `mean` and a `half_width`.
    losses : DataFrame
        What is lost from each `first_step` to `last_step`, counted from 0: its `mean` and `half_width`.
    """

    name: str
    mean: float
    half_width: float
    adjusted_mean: float
    adjusted_half_width: float
    share: float
    share_half_width: float
    random: Estimate
    best: Estimate
    is_exact: bool
    losses: pd.DataFrame
    returns: Array
    adjusted_returns: Array
    _setting: Setting = field(kw_only=True)
    _outcomes: Outcomes = field(kw_only=True)

    def beside(self, results: Results | str | Path, name: str | None = None) -> Results:
        """Put the log among the agents that ran on the same test. Its tests against them are unpaired.

        Parameters
        ----------
        results : Results, or what `load` takes
            They stay as they are.
        name : str
            In tables; by default, the name of the log's file.

        Returns
        -------
        Results
            `save` them to keep them.
        """
        archive = (results if isinstance(results, Results) else load(results)).archive
        return with_log(archive, self.name if name is None else name, self._setting, self._outcomes)

    def __repr__(self) -> str:
        protocol, best = self._setting.protocol, "the Bayes-optimal" if self.is_exact else "the best known"
        rows = {
            "Score": estimate(self.adjusted_mean, self.adjusted_half_width),
            "Raw mean": estimate(self.mean, self.half_width),
        }
        if not np.isnan(self.share):
            random, top = (estimate(end.mean, end.half_width or np.nan) for end in (self.random, self.best))
            way = f"of the way from random play's {random} to {best} {top}"
            rows["Share"] = f"{estimate(self.share, self.share_half_width)} {way}"
        for first, last, mean, half_width in self.losses.itertuples(index=False):
            rows[f"Loss in steps {first:,} to {last:,}"] = estimate(mean, half_width)
        about = f"{len(self.returns):,} episodes of {protocol.horizon:,} steps, discount {protocol.discount:g}"
        lines = (f"  {label:{max(map(len, rows))}}  {text}" for label, text in rows.items())
        return "\n".join([f"{self.name}: {about}, with 95% intervals.", *lines, _ASSUMPTION])


def grade(
    log: str | Path | pd.DataFrame,
    *,
    test: Any,
    discount: float | None = None,
    horizon: int | None = None,
    reset_every: int | None = None,
) -> Grade:
    """Score a log that was made anywhere. This assumes that its tasks were drawn at random from the test.

    Parameters
    ----------
    log : a CSV file, a data frame, or a file from `record`
        A row for each step: episode, step, state, action, reward and next state. A bandit needs no states.
        A step that is missing, or that the test cannot produce, is refused.
    test : anything that `distribution` takes
    discount, horizon, reset_every
        By default a recording's own, or else the test's.

    Returns
    -------
    Grade
        `adjusted_mean` is the score, and `adjusted_half_width` half of its 95% interval. It also has the plain `mean`,
        the `share` of the optimum, the `losses` along the episode, and `beside`, to compare it with agents.

    Examples
    --------
    >>> path = brlbench.record("random", test="good_arm_easy", episodes=100, horizon=10, path="histories.h5")
    >>> score = brlbench.grade(path, test="good_arm_easy")
    >>> score.random.mean, abs(score.share) < score.share_half_width
    (3.75, True)
    """
    if not isinstance(log, str | PathLike | pd.DataFrame):
        raise Error(f"expected a file's name or a data frame, not {log!r:.60}")
    source, problem = log if isinstance(log, pd.DataFrame) else Path(log).expanduser(), problem_of(test, {}, None)
    given = {"discount": discount, "horizon": horizon, "reset_every": reset_every}
    protocol = _protocol(source, problem, {key: value for key, value in given.items() if value is not None})
    setting = Setting(problem, cast(Distribution, problem), 1, protocol)
    about = source.name if isinstance(source, Path) else "the log"
    with explained(about), opened(source, protocol.horizon, problem.states) as steps:
        parts = split(range(len(steps.columns["action"])), _STEPS_AT_ONCE // protocol.horizon + 1)
        outcomes = join(_measured(setting, checked(steps, part, problem, protocol)) for part in parts)
    return _summarised(source.stem if isinstance(source, Path) else "log", setting, outcomes)


def _protocol(source: Path | pd.DataFrame, test: Problem, given: dict[str, Any]) -> Protocol:
    if recorded := attributes_of(source) if isinstance(source, Path) else {}:
        if recorded["test_digest"] != test.digest and not isinstance(test, Family):  # a sampler is known by its place
            raise Error(f"{source} was recorded on another test ('{recorded['test']}'), so its score would be wrong")
        given = {key: recorded[key] for key in Protocol._fields if recorded[key] or key == "discount"} | given
    with explained():
        return Procedure.model_validate(given).protocol_for(test)


def _measured(setting: Setting, env: Environment) -> Outcomes:
    """As an agent's episodes are, but for all that needs the true MDP."""
    test, protocol, count = setting.test, setting.protocol, len(env.states)
    outcomes = {
        "episode": env.first_episode + np.arange(count),
        "discounted_return": discounted_total(env.rewards, protocol.discount),
        "total_reward": discounted_total(env.rewards, 1),
        "controls": np.zeros((count, 0)),
    }
    if belief := exact_belief(test, protocol):
        q = optimal_q(belief, protocol, env.states, env.actions, env.successors, env.rewards)
        loss = exact_verdicts(q, env).loss
        so_far = discounted_sums(loss, protocol.discount, _stretches(protocol)[1:])
        outcomes["sharpened_return"] = optimal_score(belief, protocol) - so_far[:, -1]
        outcomes["loss_by_stretch"] = np.diff(so_far, prepend=0)
        outcomes |= summed_losses(setting, env, loss) if isinstance(test, Mixture) else {}
    elif test.matching_belief and not isinstance(test, Mixture):
        outcomes["controls"] = controls(setting, any_mdp(test), env)
    return outcomes


def _stretches(protocol: Protocol) -> list[int]:
    """The bounds of a few equal parts of an episode: whole rounds, if it has rounds."""
    unit = protocol.round if protocol.round < protocol.horizon else 1
    return [*range(0, protocol.horizon, unit * -(-protocol.horizon // (unit * _MOST_STRETCHES))), protocol.horizon]


def _summarised(name: str, setting: Setting, outcomes: Outcomes) -> Grade:
    samples = samples_of(outcomes, stakes_of(setting))
    plain, adjusted = samples["discounted_return"], samples["adjusted_return"]
    if paired_test(plain, adjusted).p_value < _TOO_LUCKY:
        warnings.warn(
            f"the plain and the adjusted score of {name} differ by more than luck would explain, so trust neither: "
            "its tasks may not be drawn at random from the test, or its agent saw more than the history",
            stacklevel=3,
        )
    random, best = ends_of_share(setting)
    losses = pd.DataFrame(columns=["first_step", "last_step", *Estimate._fields])
    if is_exact := "loss_by_stretch" in outcomes:
        bounds = [(first, stop - 1) for first, stop in pairwise(_stretches(setting.protocol))]
        losses = pd.DataFrame(bounds, columns=losses.columns[:2]).assign(**by_column([outcomes], "loss_by_stretch", {}))
        del outcomes["loss_by_stretch"]
    score = adjusted.estimate()
    return Grade(
        name,
        *plain.estimate(),
        *score,
        *share_of(score, random, best),
        random,
        best,
        is_exact,
        losses,
        plain.values,
        adjusted.values,
        _setting=setting,
        _outcomes=outcomes,
    )
