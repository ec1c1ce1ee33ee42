"""Each kind of belief against brute force, and the controls under each."""

from itertools import combinations
from math import comb, lgamma

import numpy as np
import pytest
from plain import walk
from scipy import stats

import brlbench
from brlbench import Distribution, Error
from brlbench.agents import BOSS, PSRL, Bonus, QLearning
from brlbench.engine.outcomes import measure
from brlbench.engine.pool import draw_block
from brlbench.engine.procedure import Procedure
from brlbench.kernels.streams import keys, root
from brlbench.problems.domains import built_in, derive, prior_for
from brlbench.problems.families import DeepSea, Family
from brlbench.problems.stored import from_arrays
from brlbench.stats.adjustment import adjusted_sample
from brlbench.stats.intervals import half_width

CHAIN, SEMI = built_in("chain"), built_in("chain_semi")
SPARSE = prior_for("sparse", CHAIN)
NORMAL = Distribution(np.ones((3, 2, 3)), {"normal": {"mean": [[0, 1], [2, 0], [1, 1]], "sd": 2, "noise": 0.5}})
COINS = Distribution(np.ones((1, 2, 1)), {"bernoulli": {"successes": [[0.5, 3]], "failures": 2}})


def drawn(problem, count):
    return problem.draw_mdps(keys(root("test"), range(count)))


def predictive(learner):
    belief = learner._memory.model.belief
    return belief.counts / belief.total[..., None]


def sparse_by_enumeration(seen, values):
    """The mean of each chance and the variance of Σ p·values, from every support that a row could have."""
    weights, means, squares = [], [], []
    for k in range(1, len(seen) + 1):
        for support in combinations(range(len(seen)), k):
            if seen[list(support)].sum() == seen.sum():
                counts = np.isin(range(len(seen)), support) * (0.2 + seen)
                evidence = (
                    sum(lgamma(0.2 + seen[y]) - lgamma(0.2) for y in support) + lgamma(0.2 * k) - lgamma(counts.sum())
                )
                weights.append(np.exp(evidence) / k**2 / comb(len(seen), k))
                means.append(mean := counts / counts.sum())
                squares.append((mean @ values) ** 2 + (mean @ values**2 - (mean @ values) ** 2) / (counts.sum() + 1))
    mean = np.average(means, 0, weights)
    return mean, np.average(squares, 0, weights) - (mean @ values) ** 2


def test_the_sparse_posterior_and_its_bonus_match_enumeration():
    rng, seen = np.random.default_rng(0), np.zeros((5, 2, 5))
    learner = Bonus(scale=30).start(SPARSE, 0.9, rng)
    for step in walk(learner, 0.99 * CHAIN.counts + 0.002, 300, rng):
        seen[step] += 1
    for x, u in np.ndindex(5, 2):
        mean, variance = sparse_by_enumeration(seen[x, u], CHAIN.rewards[x, u])
        np.testing.assert_allclose(predictive(learner)[x, u], mean, atol=1e-9)
        reward = learner._memory.model.solver.reward[2 * x + u]
        assert reward == pytest.approx(mean @ CHAIN.rewards[x, u] + 30 * np.sqrt(max(variance, 0)), abs=1e-5)


def test_sparse_draws_have_the_enumerated_moments():
    learner, values = BOSS(samples=20_000).start(SPARSE, 0.5, np.random.default_rng(0)), CHAIN.rewards[4, 0]
    for y in (4, 4, 1):
        learner.observe(4, 0, y)
    learner.act(0)
    rewards = learner._memory.model.reward[8 * 20_000 : 9 * 20_000]
    mean, variance = sparse_by_enumeration(np.array([0, 1, 0, 0, 2]), values)
    for sample, expected in ((rewards, mean @ values), ((rewards - mean @ values) ** 2, variance)):
        assert abs(sample.mean() - expected) < 2 * half_width(sample)


def test_a_tied_posterior_matches_integration_and_ignores_what_no_outcome_explains():
    rng, slip = np.random.default_rng(0), np.linspace(0, 1, 20_001)[1:-1]
    learner, likelihood = Bonus().start(SEMI, 0.9, rng), np.zeros((2, len(slip)))
    for x, u, y in walk(learner, CHAIN.counts, 500, rng):
        likelihood[u] += np.log(slip if CHAIN.counts[x, u, y] < 0.5 else 1 - slip)
    learner.observe(0, 0, 3)
    for u in range(2):
        chance = np.average(slip, weights=np.exp(likelihood[u] - likelihood[u].max()))
        expected = np.select([CHAIN.counts[:, u] > 0.5, CHAIN.counts[:, u] > 0], [1 - chance, chance])
        np.testing.assert_allclose(predictive(learner)[:, u], expected, atol=1e-4)


def test_tied_rows_share_one_draw_and_each_model_has_its_own():
    slips = drawn(SEMI, 2000).transitions[:, :, 0, 0]
    assert (slips == slips[:, :1]).all()
    assert stats.kstest(slips[:, 0], "uniform").pvalue > 0.001
    learner, models = PSRL(period=1).start(SEMI, 0.9, np.random.default_rng(0)), set()
    for _ in range(3):
        learner.act(0)
        [shared] = set(learner._memory.model.reward[0:8:2])
        models.add(shared)
        learner.observe(0, 0, 3)  # teaches nothing
    assert len(models) == 3


@pytest.mark.parametrize("prior", [NORMAL, COINS])
def test_a_reward_posterior_and_its_bonus_match_integration(prior):
    rng, coins = np.random.default_rng(0), prior is COINS
    grid = np.linspace(0, 1, 40_001)[1:-1] if coins else np.linspace(-8, 10, 40_001)
    density = stats.beta(3, 2).logpdf(grid) if coins else stats.norm(1, 2).logpdf(grid)
    learner = Bonus(scale=2).start(prior, 0.9, rng)
    for _ in range(300):
        reward = float(rng.random() < 0.3) if coins else rng.normal(3)
        density += stats.bernoulli.logpmf(reward, grid) if coins else stats.norm.logpdf(reward, grid, 0.5)
        learner.observe(0, 1, 0, reward)
    mean = np.average(grid, weights=(weights := np.exp(density - density.max())))
    deviation = np.sqrt(np.average((grid - mean) ** 2, weights=weights))
    assert learner._memory.model.solver.reward[1] == pytest.approx(mean + 2 * deviation, abs=1e-6)
    with pytest.raises(Error, match="needs the reward"):
        learner.observe(0, 0, 0)


def test_drawn_rewards_follow_their_prior():
    assert stats.kstest(drawn(NORMAL, 3000).rewards[:, 1, 0, 2], stats.norm(2, 2).cdf).pvalue > 0.001
    for arm, successes in enumerate((0.5, 3)):
        assert stats.kstest(drawn(COINS, 3000).rewards[:, 0, arm, 0], stats.beta(successes, 2).cdf).pvalue > 0.001


def correlated_rows(rng):
    stay = rng.random()
    return Distribution(
        probabilities=[[[stay, 1 - stay]] * 2] * 2, rewards=rng.normal(size=(2, 2)), start=rng.integers(2)
    )


class Skewed(Distribution):
    def sample(self, rng):
        return np.tile(rng.dirichlet([9, 1]), (2, 1, 1))


NOISY = Distribution(probabilities=CHAIN.counts, rewards={"normal": {"mean": np.eye(5, 2), "sd": 0, "noise": 1}})
TESTS = {
    "tied": SEMI,
    "sparse": SPARSE,
    "normal": NORMAL,
    "bernoulli": COINS,
    "noisy": NOISY,
    "deep_sea": DeepSea(3),
    "family": Family.of(correlated_rows, b"1"),
    "subclass": Skewed(np.ones((2, 1, 2)), [0, 1]),
}


@pytest.mark.parametrize("name", TESTS)
def test_controls_have_mean_zero_and_regret_the_mean_of_the_shortfall(name):
    test, protocol = (
        TESTS[name],
        {"discount": 0.9} if name in ("sparse", "noisy") else {"discount": 1, "reset_every": 7},
    )
    prior = derive(prior_for("flat", test), rewards={"normal": {}})
    setting = Procedure(horizon=31, **protocol).setting(test, prior)
    run = measure(
        QLearning(epsilon=0.3, learning_rate=0.5),
        setting,
        range(3000 if name in ("family", "subclass") else 30_000),
        draw_block,
    )
    shortfall = run["optimal_value"] - run["discounted_return"]
    for values in (*run["controls"].T, run["regret"] - shortfall):
        assert abs(values.mean()) <= 2 * half_width(values) + 1e-9
    assert run["regret"].min() >= 0
    if test.matching_belief:  # only a belief accounts for the luck of the MDP itself
        assert (
            adjusted_sample(run["discounted_return"], run["controls"]).values.std()
            < 0.7 * run["discounted_return"].std()
        )


def test_a_subclass_draws_its_own_mdps():
    score = brlbench.evaluate(QLearning(), test=TESTS["subclass"], discount=1, horizon=10)
    assert score.adjusted_mean == pytest.approx(1, abs=2 * score.adjusted_half_width)


@pytest.mark.parametrize("name", [name for name in TESTS if name != "subclass"])
def test_problems_come_back_from_their_arrays(name):
    assert from_arrays(TESTS[name].to_arrays()).digest == TESTS[name].digest


def test_deep_sea_pays_only_for_going_right_all_the_way():
    setting = Procedure(discount=1, horizon=12).setting(sea := DeepSea(4), prior_for("vague", sea))
    run = measure(QLearning(epsilon=1), setting, range(8000), draw_block)
    np.testing.assert_allclose(run["optimal_value"], 3 * 0.99)
    assert run["total_reward"].mean() == pytest.approx(3 * (2**-4 - 0.005), abs=2 * half_width(run["total_reward"]))
    assert len({mdp.tobytes() for mdp in drawn(sea, 10).transitions}) > 8


@pytest.mark.parametrize(
    ("test", "prior", "message"),
    [
        (NORMAL, Distribution(NORMAL.counts, NORMAL.rewards), "rewards are unknown"),
        (NORMAL, derive(NORMAL, rewards={"bernoulli": {}}), "from 0 to 1"),
        (CHAIN, derive(SEMI, rewards={"bernoulli": {}}), "from 0 to 1"),
        (TESTS["deep_sea"], "accurate", "no belief matches"),
        (TESTS["family"], "flat", "rewards differ"),
    ],
)
def test_a_prior_must_suit_its_test(test, prior, message):
    with pytest.raises(Error, match=message):
        brlbench.evaluate(QLearning(), test=test, prior=prior, episodes=60)


def test_two_outcomes_with_one_successor_are_refused():
    with pytest.raises(Error, match=r"two outcomes lead to one successor.* state 1, action 0"):
        Distribution([[1, 1]], 0, outcomes=[[[0, 1]], [[1, 1]]], groups=[[0], [0]])
