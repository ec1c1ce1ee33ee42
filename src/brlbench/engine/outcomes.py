"""What is measured in a range of episodes. `evaluate` and the workflow's shards both come here."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np

from brlbench.arrays import Array
from brlbench.contract.agent import Agent
from brlbench.contract.hooks import is_batched
from brlbench.engine.controls import controls
from brlbench.engine.environment import discounted_sums, discounted_total
from brlbench.engine.fresh_starts import Watch
from brlbench.engine.judged import judge
from brlbench.engine.loop import Play, lanes_of, played_with
from brlbench.engine.measures import stored_measures
from brlbench.engine.pool import Pool, batches
from brlbench.engine.script import Script
from brlbench.engine.setting import Curves, Setting

Outcomes: TypeAlias = dict[str, Array]  # the first axis of each is the episode
TIMINGS = ("seconds", "curve_seconds", "latency", "setup_seconds")  # the only outcomes that differ between runs
UNREPEATABLE = "unrepeatable"  # 1 for episodes of an agent that was seen to differ between two fresh starts
_OCCASIONAL = ("latency", "setup_seconds", UNREPEATABLE)
CURVE_MEASURES = {
    "cumulative_reward": "curve_reward",
    "cumulative_regret": "curve_regret",
    "agent_seconds": "curve_seconds",
    "models_per_step": "curve_models",
    "frozen_return": "curve_frozen_return",
}
_STEPS_PER_BATCH = 2**20
_LATENCY_STEPS = 100


def measure(
    agent: Agent,
    setting: Setting,
    episodes: range,
    pool: Pool,
    whereabouts: Array | None = None,
    watch: Watch | None = None,
) -> Outcomes:
    """`whereabouts` is kept at the episode and the step under way."""
    played, parts = played_with(agent, setting, episodes), []
    for batch, (mdps, values) in batches(setting, played, pool, batch_size(agent, setting)):
        parts.append(_measure_batch(run := Play(agent, setting, batch, mdps, whereabouts=whereabouts), values))
        if watch:
            watch.see(run)
            parts[-1] |= {UNREPEATABLE: np.ones(len(batch))} if watch.is_unrepeatable else {}
    return take(join(parts), slice(episodes.start - played.start, episodes.stop - played.start))


def different_episodes(stored: Outcomes, count: int, compute: Callable[[range], Outcomes]) -> Iterator[int]:
    """Of `count` evenly spread episodes, those that do not come out as they are stored."""
    numbers = stored["episode"]
    for row in np.unique(np.linspace(0, len(numbers) - 1, min(count, len(numbers))).astype(int)):
        again = compute(range(number := int(numbers[row]), number + 1))
        if not all(np.array_equal(again[n][0], stored[n][row], equal_nan=True) for n in stored if n not in TIMINGS):
            yield number


def batch_size(agent: Agent, setting: Setting) -> int:
    """As many episodes as fit in a little memory, or as the lanes hold if the run has to stop on its way."""
    lanes = lanes_of(agent, setting)
    return lanes if setting.curves else lanes * max(1, _STEPS_PER_BATCH // (lanes * setting.protocol.horizon))


def join(parts: Iterable[Outcomes]) -> Outcomes:
    """Episodes that lack an occasional outcome get NaN."""
    parts = list(parts)
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0] if name not in _OCCASIONAL}
    for name in _OCCASIONAL:
        if any(name in part for part in parts):
            joined[name] = np.concatenate([part.get(name, np.full(len(part["episode"]), np.nan)) for part in parts])
    return joined


def setup_seconds(outcomes: Outcomes) -> float:
    """Of tables that serve all episodes. The longest counts, since an agent may keep them from batch to batch."""
    return float(np.nanmax(outcomes.get("setup_seconds", 0)))


def take(outcomes: Outcomes, rows: Array | slice) -> Outcomes:
    return {name: values[rows] for name, values in outcomes.items()}


def evenly_spaced(count: int, horizon: int) -> Array:
    """Up to `count` distinct steps, the last of which is the horizon."""
    return np.unique(-(-np.arange(1, count + 1) * horizon // max(count, 1)))


def _measure_batch(run: Play, best_returns: Array) -> Outcomes:
    setting, env, count = run.setting, run.env, len(run.episodes)
    outcomes = _trace_curves(run, setting.curves) if setting.curves else {}
    run.advance(setting.protocol.horizon)
    outcomes |= {each.sample: each.of(run) for each in stored_measures(setting.measure, setting.has_regret)}
    if setting.has_regret and setting.curves:
        points = evenly_spaced(setting.curves.points, setting.protocol.horizon)
        outcomes["curve_regret"] = discounted_sums(run.gaps, setting.protocol.discount, points)
    if run.episodes.start == 0:
        outcomes |= _play_first_alone(run)
    if isinstance(run.agent, Script):
        outcomes |= run.agent.kept(run.episodes)
    if run.setup_seconds:
        outcomes["setup_seconds"] = np.full(count, run.setup_seconds)
    outcomes["controls"] = controls(setting, run.mdps, env)
    if setting.value or setting.exact:
        outcomes |= judge(setting, env)
    if "luck" in outcomes:
        outcomes["controls"] = np.column_stack([outcomes["controls"], outcomes.pop("luck")])
    return outcomes | {
        "episode": np.arange(run.episodes.start, run.episodes.stop),
        "optimal_value": best_returns[np.arange(count) % len(best_returns), env.states[:, 0]],
        "seconds": np.full(count, run.seconds / count),
    }


def _play_first_alone(run: Play) -> Outcomes:
    """That shows how long one of several lanes takes by itself.

    A batched learner is never alone: its episode waits for whole calls.
    """
    agent, setting = run.agent, run.setting
    if lanes_of(agent, setting) == 1:
        return {}
    steps = setting.protocol.horizon if is_batched(agent) else min(setting.protocol.horizon, _LATENCY_STEPS)
    first = played_with(agent, setting, range(1))
    alone = Play(agent, setting, first, run.mdps.part(slice(len(first))), whereabouts=run.env.whereabouts)
    alone.advance(steps)
    return {
        "latency": np.append(alone.seconds * setting.protocol.horizon / steps, np.full(len(run.episodes) - 1, np.nan))
    }


def _trace_curves(run: Play, curves: Curves) -> Outcomes:
    setting, count = run.setting, len(run.episodes)
    points, tests = (evenly_spaced(number, setting.protocol.horizon) for number in (curves.points, curves.tests))
    seconds, models, frozen = [], [], np.empty((count, len(tests)))
    is_point, test_number = set(points.tolist()), {step: i for i, step in enumerate(tests.tolist())}
    for step in sorted({*is_point, *test_number}):
        run.advance(step)
        if step in is_point:
            seconds.append(run.seconds / count)
            models.append(run.models_sampled())
        if step in test_number:
            frozen[:, test_number[step]] = discounted_total(
                run.test_frozen(curves.test_steps).rewards, setting.protocol.discount
            )
    return {
        "curve_reward": discounted_sums(run.env.rewards, 1, points),
        "curve_seconds": np.tile(np.array(seconds, np.float32), (count, 1)),
        "curve_models": np.tile(np.diff(models, prepend=0) / np.diff(points, prepend=0), (count, 1)),
        "curve_frozen_return": frozen,
    }
