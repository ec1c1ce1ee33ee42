from functools import cache

import numpy as np
import pytest
from plain import random_problem

import brlbench
from brlbench.agents import BAMCP, PSRL, Formula, Random
from brlbench.engine.outcomes import measure, take
from brlbench.engine.pool import draw_block
from brlbench.engine.samples import samples_of
from brlbench.engine.setting import Setting
from brlbench.problems.domains import built_in, prior_for
from brlbench.protocol import Protocol
from brlbench.report.data.comparisons import compare
from brlbench.stats.adjustment import adjust, adjusted_sample, slope_variance
from brlbench.stats.intervals import Sample, half_width
from brlbench.stats.paired import holm

GC = built_in("GC")
SKEWED, PRIZES = np.array([[[0.698, 0.3, 0.002], [0.298, 0.7, 0.002]]] * 3), [0, 1, 1000]


def outcomes(agent, test, prior, episodes, horizon=60, discount=0.95):
    return measure(
        agent, Setting(test, prior_for(prior, test), 3, Protocol(discount, horizon)), range(episodes), draw_block
    )


def studies_of(run, episodes):
    """The adjusted mean and half-width of each stretch of a long run."""
    parts = (take(run, slice(first, first + episodes)) for first in range(0, len(run["episode"]), episodes))
    return np.array([samples_of(part, {})["adjusted_return"].estimate() for part in parts])


def coverage(estimates, truth):
    return np.mean(np.abs(estimates[:, 0] - truth) < estimates[:, 1])


@pytest.mark.parametrize(
    ("agent", "test", "prior", "discount"),
    [
        (Formula(formula="Qmean"), GC, "GC", 0.95),
        (Formula(formula="Qself"), built_in("U"), "PGC", 1),
        (BAMCP(simulations=4, depth=5), GC, "U", 0.95),
        (PSRL(), built_in("chain"), "vague", 0.95),
        (Random(), random_problem(0, 9, 2, scale=0.3), "flat", 0.8),
    ],
)
def test_controls_have_mean_zero(agent, test, prior, discount):
    controls = outcomes(agent, test, prior, 20_000, discount=discount)["controls"]
    assert (np.abs(controls.mean(axis=0)) < 2 * half_width(controls)).all()


def test_the_random_policy_on_a_fixed_mdp_is_estimated_around_its_closed_form():
    chain = built_in("chain")
    moves, rewards = chain.counts.mean(axis=1), (chain.counts * chain.rewards).sum(axis=2).mean(axis=1)
    exact = np.linalg.solve(np.eye(5) - 0.95 * moves, rewards)[0]
    score = brlbench.evaluate(Random(), test="chain", prior="vague", episodes=4000)
    assert abs(score.mean - exact) < 2 * score.half_width
    assert abs(score.adjusted_mean - exact) < 2 * score.adjusted_half_width


def test_adjusted_intervals_cover_as_often_as_plain_ones_and_are_far_narrower():
    run = outcomes(Formula(formula="Qmean"), GC, "GC", 60_000, horizon=100)
    returns, controls = run["discounted_return"], run["controls"]
    truth = returns.mean()  # owes nothing to the adjustment, and is far sharper than any one study
    plain = np.array([Sample(study).estimate() for study in returns.reshape(-1, 100)])
    adjusted = studies_of(run, 100)
    assert coverage(adjusted, truth) > max(0.91, coverage(plain, truth) - 0.025)
    assert adjusted[:, 1].mean() < plain[:, 1].mean() / 3
    assert abs(adjust(returns, controls).mean() - truth) < 1.5 * half_width(returns)


def test_the_adjusted_interval_covers_where_a_rare_reward_decides_the_slopes():
    test = brlbench.Distribution(probabilities=SKEWED, rewards=PRIZES)
    scores = [
        brlbench.evaluate(Random(), test=test, prior="flat", horizon=5, episodes=100, seed=seed) for seed in range(300)
    ]
    exact = (SKEWED[0].mean(axis=0) @ PRIZES) * (0.95 ** np.arange(5)).sum()
    assert coverage(np.array([(score.adjusted_mean, score.adjusted_half_width) for score in scores]), exact) > 0.92


def random_policys_value(counts, steps, state=0):
    """Exactly, over every history."""
    value = 0
    for action, next_state in np.ndindex(counts.shape[1:]) if steps else ():
        chance = counts[state, action, next_state] / counts[state, action].sum() / counts.shape[1]
        counts[state, action, next_state] += 1
        value += chance * (PRIZES[next_state] + 0.95 * random_policys_value(counts, steps - 1, next_state))
        counts[state, action, next_state] -= 1
    return value


@pytest.mark.parametrize("strength", [1, 100, 1000])
@pytest.mark.ci
def test_skewed_dirichlet_tests_are_covered_where_ten_prizes_are_expected(strength):
    test = brlbench.Distribution(strength * SKEWED, PRIZES)
    run = outcomes(Random(), test, "flat", 300 * 1100, horizon=5)
    assert coverage(studies_of(run, 1100), random_policys_value(strength * SKEWED, 5)) > 0.91


def test_a_study_reports_evaluates_interval(archive_of):
    path = archive_of(f"""
        {{tests: rare, priors: flat, horizon: 5, episodes: 400, agents: random,
          distributions: {{rare: {{probabilities: {SKEWED.tolist()}, rewards: {PRIZES}}}}}}}
    """)
    results, test = brlbench.load(path), brlbench.Distribution(probabilities=SKEWED, rewards=PRIZES)
    score = brlbench.evaluate(Random(), test=test, prior="flat", horizon=5, episodes=400)
    assert results.summary["adjusted_half_width"][0] == score.adjusted_half_width > half_width(score.adjusted_returns)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_slopes_come_from_the_other_half(count):
    rng = np.random.default_rng(0)
    controls, returns = rng.normal(size=(40, count)), rng.normal(size=40)
    slopes = np.linalg.lstsq(np.c_[controls[1::2], np.ones(20)], returns[1::2])[0][:count]
    np.testing.assert_allclose(adjust(returns, np.c_[0 * returns, controls, 3 * controls]), adjust(returns, controls))
    np.testing.assert_allclose(adjust(returns, controls)[::2], returns[::2] - controls[::2] @ slopes)
    assert (adjust(returns[:19], controls[:19]) == returns[:19]).all()
    assert (adjust(returns, np.zeros((40, 2))) == returns).all()


def test_holm_by_hand():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, np.nan, 0.03, 0.5])), [0.09, 0.04, np.nan, 0.09, 0.5])


def test_pairs_use_the_episodes_that_both_ran():
    from scipy.stats import ttest_rel

    a, b = np.random.default_rng(0).normal(size=(2, 80))
    table = compare({name: (np.arange(len(x)), Sample(x)) for name, x in (("a", a), ("b", b[:70]), ("same", a))})
    assert table["episodes"].tolist() == [70, 80, 70]
    assert table["p_value"].tolist()[:2] == [pytest.approx(ttest_rel(a[:70], b[:70]).pvalue), 1]


@pytest.mark.parametrize("count", [2, 4])
def test_slope_variance_is_the_jackknife_of_the_slopes(count):
    rng = np.random.default_rng(0)
    controls, returns, expected = rng.exponential(size=(30, count)), rng.normal(size=30), 0
    for own in (0, 1):
        x, y = np.c_[controls[1 - own :: 2], np.ones(15)], returns[1 - own :: 2]
        moves = [np.linalg.lstsq(np.delete(x, i, 0), np.delete(y, i))[0] - np.linalg.lstsq(x, y)[0] for i in range(15)]
        expected += ((np.array(moves)[:, :count] @ controls[own::2].mean(axis=0) / 2) ** 2).sum()
    assert slope_variance(returns, controls) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("studies", "episodes"),
    [(100, 30), *(pytest.param(*size, marks=pytest.mark.slow) for size in [(1000, 30), (1000, 100), (200, 500)])],
)
@pytest.mark.ci
def test_thirty_equal_agents_rarely_differ(studies, episodes):
    """The same agent, on the same MDPs, with 30 different random streams."""
    pool = cache(lambda number: draw_block(Setting(GC, GC, 0, Protocol(0.95, 60)), number))
    runs = [
        measure(
            Formula(formula="Qmean"),
            Setting(GC, GC, seed, Protocol(0.95, 60)),
            range(studies * episodes),
            lambda _, n: pool(n),
        )
        for seed in range(30)
    ]

    def sample(run, study):
        part = take(run, slice(study * episodes, (study + 1) * episodes))
        return part["episode"], adjusted_sample(part["discounted_return"], part["controls"])

    tables = (compare({str(i): sample(run, study) for i, run in enumerate(runs)}) for study in range(studies))
    errors = sum((table["p_holm"] < 0.05).any() for table in tables)
    print(f"family-wise error: {errors} of {studies}")
    assert errors <= 0.05 * studies + 2 * np.sqrt(0.05 * 0.95 * studies)
