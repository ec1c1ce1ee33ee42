"""One agent on one test distribution, in this process."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from brlbench.arrays import Array
from brlbench.contract.agent import Agent, parameters_of
from brlbench.contract.external import ExternalAgent
from brlbench.contract.hooks import check_suitable, with_defaults
from brlbench.contract.trained import TrainedAgent, with_training
from brlbench.engine import outcomes
from brlbench.engine.fresh_starts import Watch, train_alone
from brlbench.engine.measures import MEASURES, PLAIN_SCORE
from brlbench.engine.pool import draw_block
from brlbench.engine.procedure import Procedure, Tuning
from brlbench.engine.samples import samples_over_seeds
from brlbench.engine.setting import Setting
from brlbench.engine.stakes import stakes_of
from brlbench.errors import Error
from brlbench.fields import explained
from brlbench.kernels import sizes
from brlbench.problems.cautions import cautions
from brlbench.protocol import Protocol
from brlbench.stats.intervals import Estimate
from brlbench.storage.records import Episodes
from brlbench.study.problems import problem_of
from brlbench.tuning.doubts import doubts
from brlbench.tuning.repeats import offline_seeds
from brlbench.tuning.search import Search
from brlbench.tuning.space import space_of


@dataclass(frozen=True)
class Score:
    agent: Agent  # after any offline step; with `repeats`, the first seed's, and all else is over the seeds
    mean: float
    half_width: float
    adjusted_mean: float
    adjusted_half_width: float
    offline_seconds: float
    online_seconds: float
    returns: Array = field(repr=False)
    adjusted_returns: Array = field(repr=False)
    total_reward: float
    total_reward_half_width: float
    regret: float  # NaN unless the measure is regret, or there are resets or unknown rewards
    regret_half_width: float


def evaluate(
    agent: Agent,
    *,
    test: Any,
    prior: Any = None,
    episodes: int = 1000,
    seed: int = 1,
    discount: float | None = None,
    horizon: int | None = None,
    tuning: dict[str, Any] | None = None,
    reset_every: int | None = None,
    measure: str = "score",
    out: str | Path | None = None,
) -> Score:
    """Run an agent's offline step on the prior, then one episode on each of `episodes` MDPs from the test.

    Parameters
    ----------
    agent : Agent
    test, prior : anything that `distribution` takes
        The prior defaults to the test.
    episodes, seed, discount, horizon, tuning, reset_every, measure
        As the keys of a study, which gives the same returns. Under a million steps, times may be a fifth longer.
    out : path
        Only for an external agent: the folder that keeps its decisions, as for `compare`.

    Returns
    -------
    Score
        `adjusted_mean` is the score, and `adjusted_half_width` half of its 95% interval.

    Examples
    --------
    >>> score = brlbench.evaluate(brlbench.agents.Random(), test="GC")
    >>> round(score.adjusted_mean)
    32
    """
    if not isinstance(agent, Agent):
        raise Error(f"expected an agent such as BAMCP(simulations=100), not {agent!r}")
    if out is not None and not isinstance(agent, ExternalAgent):
        raise Error("`evaluate` keeps only an external agent's decisions; `compare` keeps any agent's work in `out`")
    values = {"seed": seed, "episodes": episodes, "discount": discount, "horizon": horizon, "reset_every": reset_every}
    with explained(known=Tuning.model_fields):
        keys = Procedure.model_validate(values | {"tuning": tuning or {}, "measure": measure})
    given, test = test, problem_of(test, {}, None)
    setting = keys.setting(test, problem_of("accurate" if prior is None else prior, {}, test))
    agent = with_defaults(agent, setting.prior, setting.protocol)
    space = space_of(agent)
    for candidate in space.candidates():
        check_suitable(candidate, setting.prior, setting.protocol)
    for caution in cautions(setting.test, setting.protocol):
        warnings.warn(caution, stacklevel=2)

    seeds = offline_seeds(agent, setting.seed, keys.tuning.repeats)
    pulls = space.effort(keys.tuning)["pulls"] if space.needs_search else 0
    with sizes.job_of(len(seeds) * (pulls + keys.episodes) * setting.protocol.horizon):
        agents, offline_seconds = zip(
            *(_offline_step(agent, setting, keys.tuning, seed) for seed in seeds), strict=True
        )
        pool = cache(draw_block) if test.is_one_mdp else draw_block
        if isinstance(agent, ExternalAgent):
            measured = [_journalled(agent, keys, setting.protocol, test=given, prior=prior, out=out)]
        else:
            measured = [outcomes.measure(each, setting, range(keys.episodes), pool, watch=Watch()) for each in agents]
    samples = samples_over_seeds(measured, stakes_of(setting))
    figures: dict[str, float] = {}
    for each in [PLAIN_SCORE, *MEASURES.values()]:
        found = samples[each.sample].estimate() if each.sample in samples else Estimate()
        figures |= {each.mean: found.mean, each.half_width: found.half_width}
    return Score(
        agent=agents[0],
        offline_seconds=fmean(offline_seconds) + fmean(map(outcomes.setup_seconds, measured)),
        online_seconds=fmean(seed["seconds"].mean() for seed in measured),
        returns=samples["discounted_return"].values,
        adjusted_returns=samples["adjusted_return"].values,
        **figures,
    )


def _journalled(agent: Agent, keys: Procedure, protocol: Protocol, **given: Any) -> outcomes.Outcomes:
    """A study of one cell, so that its decisions are kept."""
    from brlbench.pipeline.from_python import compare  # which loads pandas and matplotlib

    given |= keys.model_dump(include={"seed", "episodes", "measure"}) | protocol._asdict()
    given["reset_every"] = protocol.reset_every or None
    results = compare([agent], progress=False, **given)
    return cast(Episodes, results.archive.episodes(results.plan.cells[0])).outcomes


def _offline_step(agent: Agent, setting: Setting, tuning: Tuning, seed: int | None) -> tuple[Agent, float]:
    """The agent as that leaves it, and the core time."""
    setting = setting if seed is None else replace(setting, seed=seed)
    if isinstance(agent, TrainedAgent):
        training = train_alone(agent, setting)
        return with_training(agent, training), training.seconds
    search = Search(agent, setting, tuning)
    tally = search.run()
    for doubt in doubts(parameters_of(agent), search.choices, tally, type(agent)):
        warnings.warn(f"the search for {agent!r} {doubt}", stacklevel=4)
    return search.winner(tally), float(tally.seconds.sum())
