"""Intervals where an outcome is rare. Coverage is counted over the stretches of one long run."""

from functools import cache

import numpy as np
import pytest
import yaml

import brlbench
from brlbench import Distribution
from brlbench.agents import EGreedy, Random
from brlbench.agents.optimal import optimal_score
from brlbench.engine.outcomes import measure, take
from brlbench.engine.pool import draw_block
from brlbench.engine.precision import is_precise
from brlbench.engine.procedure import Procedure
from brlbench.engine.samples import curve_summaries, samples_of
from brlbench.engine.setting import Curves
from brlbench.engine.stakes import stake_in, stakes_of
from brlbench.problems.domains import prior_for
from brlbench.protocol import Protocol
from brlbench.stats.intervals import half_width
from brlbench.stats.paired import paired_test

ONE_STATE = np.ones((1, 2, 1))
ANY_ARMS = Distribution(ONE_STATE, {"normal": {"mean": 0, "sd": 1, "noise": 1}})
GC = brlbench.distribution("GC")


def lock(noise=0):
    """Action 0 moves on and action 1 falls back, and the end pays 1000. Half of all steps also pay `noise`."""
    moves, rewards = np.zeros((2, 13, 2, 13))
    moves[range(13), 0, np.roll(range(13), -1)] = moves[:, 1, 0] = 1
    rewards[12, 0, 0] = 1000
    rewards = np.kron(rewards, np.ones((2, 1, 2))) + [0, noise] * 13
    return Distribution(probabilities=np.kron(moves, np.full((2, 1, 2), 0.5)), rewards=rewards)


def arms(rewards):
    return brlbench.distribution(lambda rng: Distribution(probabilities=ONE_STATE, rewards=rewards(rng)))


RARE = {
    "lock": lock(),
    "noisy lock": lock(noise=40),
    "loss": Distribution(probabilities=np.tile([0.5, 0.4999, 1e-4], (3, 2, 1)), rewards=[0, 1, -1000]),
    "dirichlet": Distribution(np.tile([1, 1, 2e-3], (3, 2, 1)), [0, 1, 1000]),
    "start": Distribution(probabilities=np.eye(2)[[[0, 0], [1, 1]]], rewards=[0, 100], start=[0.998, 0.002]),
    "coins": Distribution(ONE_STATE, {"bernoulli": {"successes": 0.002, "failures": 1}}),
    "family": arms(lambda rng: rng.random((1, 2)) + 100 * (rng.random() < 0.004)),
}


@cache
def played(name, agent="random", curves=None):
    test = RARE.get(name, GC)
    prior = {"family": ANY_ARMS, "coins": test}.get(name) or prior_for("flat", test)
    setting = Procedure(horizon=40, measure="regret").setting(test, prior, curves)
    player = Random() if agent == "random" else EGreedy(epsilon=0.1)
    return setting, stakes_of(setting), measure(player, setting, range(3000 if curves else 20_000), cache(draw_block))


def stretches(run, episodes):
    return [take(run, slice(first, first + episodes)) for first in range(0, len(run["episode"]), episodes)]


def coverage(estimates, truth):
    return np.mean([abs(mean - truth) <= width + 1e-9 for mean, width in estimates])


@pytest.mark.parametrize("episodes", [100, 1000])
@pytest.mark.parametrize("name", RARE)
@pytest.mark.ci
def test_intervals_cover_a_rare_outcome(name, episodes):
    _, stakes, run = played(name)
    studies = [samples_of(part, stakes) for part in stretches(run, episodes)]
    least = 0.93 - 2 * np.sqrt(0.05 * 0.95 / len(studies))
    for kind, whole in samples_of(run, stakes).items():
        assert coverage([study[kind].estimate() for study in studies], whole.values.mean()) >= least, kind


def test_few_skewed_returns_are_covered():
    _, stakes, run = played("GC", "egreedy")
    estimates = [samples_of(part, stakes)["discounted_return"].estimate() for part in stretches(run, 10)]
    assert coverage(estimates, run["discounted_return"].mean()) > 0.94


def test_a_problem_that_needs_no_help_gets_none():
    _, stakes, run = played("GC", "egreedy")
    for part in stretches(run, 100):
        helped, bare = samples_of(part, stakes), samples_of(part, {})
        assert [each.estimate() for each in helped.values()] == [each.estimate() for each in bare.values()]


def test_a_paired_interval_covers_and_agrees_with_its_p_value():
    (_, stakes, first), (_, _, second) = played("coins"), played("coins", "egreedy")
    tests = [
        paired_test(*(samples_of(part, stakes)["adjusted_return"] for part in pair))
        for pair in zip(stretches(first, 100), stretches(second, 100), strict=True)
    ]
    truth = (first["discounted_return"] - second["discounted_return"]).mean()
    assert coverage([(test.difference, test.half_width) for test in tests], truth) > 0.93
    assert all((test.p_value < 0.05) == (abs(test.difference) > test.half_width) for test in tests)


def test_curves_cover_and_are_not_widened_while_the_prize_is_far():
    setting, stakes, run = played("lock", curves=Curves(points=10, tests=1, test_steps=40))
    studies = [curve_summaries(setting, [part], stakes) for part in stretches(run, 100)]
    for kind in ("cumulative_reward", "cumulative_regret", "frozen_return"):
        truth = curve_summaries(setting, [run], stakes)[kind]["mean"][-1]
        assert (
            truth
            and coverage([(each[kind]["mean"][-1], each[kind]["half_width"][-1]) for each in studies], truth) > 0.93
        )
    assert studies[0]["cumulative_reward"]["half_width"][0] == 0


def test_precision_goes_by_the_widened_interval():
    _, stakes, run = played("lock")
    luckless = take(run, np.flatnonzero(run["total_reward"] == 0)[:1000])
    assert is_precise([luckless], "score", 0.1, {}) and not is_precise([luckless], "score", 0.1, stakes)


@pytest.mark.parametrize(("discount", "horizon"), [(1, 40), (1, 5000), (0.999, 5000)])
def test_a_rare_start_stakes_all_that_follows_from_it(discount, horizon):
    setting = Procedure(discount=discount, horizon=horizon).setting(RARE["start"], prior_for("flat", RARE["start"]))
    rich = 100 * (discount ** np.arange(horizon)).sum()
    assert stake_in(stakes_of(setting), "optimal_value") == pytest.approx((0.998 * rich, 0.998 * rich))


def test_the_value_of_one_known_mdp_keeps_no_width():
    _, stakes, run = played("lock")
    assert samples_of(run, stakes)["optimal_value"].estimate().half_width < 1e-9


@pytest.mark.parametrize("search", ["halving", "race"])
def test_a_study_allows_for_a_prize_that_nothing_in_it_met(archive_of, search):
    study = {
        "tests": "rare",
        "distributions": {"rare": {"counts": np.tile([1, 1e-7], (2, 2, 1)).tolist(), "rewards": [0, 1000]}},
        "agents": ["random", {"type": "egreedy", "epsilon": {"tune": [0, 1]}}],
        "tuning": {"pulls": 200, "search": search},
        "curves": {"points": 1, "tests": 0},
    }
    results = brlbench.load(archive_of(yaml.safe_dump(study | {"episodes": 100, "horizon": 5})))
    summary, candidates = results.summary, results.candidates(results.summary["cell"][1])
    assert not summary["mean"].any()
    widths = [
        *summary[["half_width", "adjusted_half_width", "total_reward_half_width", "optimal_value_half_width"]].min(),
        *results.comparisons["half_width"],
        *results.curves.query("measure == 'cumulative_reward'")["half_width"],
        *candidates["half_width"],
        candidates["behind_half_width"][1],
    ]
    assert min(widths) > 1000 / 100


@pytest.mark.ci
def test_the_floor_and_the_ceiling_of_a_family_allow_for_a_rich_mdp_that_was_not_played(archive_of):
    study = """
        {tests: mine, priors: any, agents: random, episodes: 100, horizon: 5, optimum: {episodes: 100},
         distributions: {mine: {sampler: "mine.py:draw"},
                         any: {from: flat, rewards: {normal: {mean: 0, sd: 1, noise: 1}}}}}
    """
    sampler = """
        import brlbench
        def draw(rng):
            return brlbench.Distribution(probabilities=[[[1], [1]]], rewards=[1000 * (rng.random() < 0.001)])
    """
    limits = brlbench.load(archive_of(study, {"mine.py": sampler})).optimum
    assert limits["kind"].tolist() == ["floor", "proven"] and not limits["value"].any()
    assert (limits["half_width"] > (0.95 ** np.arange(5)).sum()).all()


def test_a_relaxation_that_met_no_rare_mdp_stays_above_the_optimum(archive_of):
    counts = np.tile([1, 1e-7], (2, 2, 1))
    study = {
        "tests": "rare",
        "distributions": {"rare": {"counts": counts.tolist(), "rewards": [0, 1000]}},
        "optimum": {"scenarios": 100, "samples": 2000, "exact": False},
    }
    limits = brlbench.load(
        archive_of(yaml.safe_dump(study | {"agents": "random", "episodes": 4, "horizon": 5}))
    ).optimum
    ceiling = limits.set_index("kind").loc["proven"]
    assert ceiling["value"] + ceiling["half_width"] > optimal_score(Distribution(counts, [0, 1000]), Protocol(0.95, 5))


def test_evaluate_allows_for_it_too():
    score = brlbench.evaluate(Random(), test="deep_sea", prior="flat", horizon=40, episodes=100)
    assert score.returns.max() < 0 and score.half_width > 0.5**10 * 4 > half_width(score.returns)


@pytest.mark.ci
def test_a_familys_horizon_suits_the_richest_mdp_that_is_played():
    family = arms(lambda rng: [[rng.lognormal(0, 3), 0]])
    setting = Procedure(episodes=6144).setting(family, ANY_ARMS)
    richest = max(draw_block(setting, number).mdps.rewards.max() for number in range(6))
    assert 0.95 * 0.001 < 0.95**setting.protocol.horizon * richest / 0.05 <= 0.001


def test_a_familys_optimal_values_keep_to_a_short_horizon():
    family = arms(lambda rng: [[rng.random() >= 0.5, 0]])
    assert family.largest_reward == 0  # of its first draw
    assert draw_block(Procedure(horizon=2).setting(family, ANY_ARMS), 0).values.max() == pytest.approx(1.95)
