"""IDS, Bayes-UCB, R-max and RLSVI against plain versions."""

import numpy as np
import pytest
from plain import random_problem, value_iteration
from scipy import stats

import brlbench
from brlbench import Distribution, Error
from brlbench.agents import IDS, RLSVI, BayesUCB, Random, RMax
from brlbench.problems.hidden import arms

SUCCESSES, FAILURES = np.array([[0.5, 2, 9, 30], [0.5, 3.5, 1, 25]])
MEANS, SDS, ALLOWED = np.array([0, 0.3, 9, 0.5]), np.array([2, 1, 1, 0]), np.array([True, True, False, True])
COINS = Distribution(np.ones((1, 4, 1)), {"bernoulli": {"successes": [SUCCESSES], "failures": [FAILURES]}})
NORMALS = Distribution(np.ones((1, 4, 1)), {"normal": {"mean": [MEANS], "sd": [SDS], "noise": 2}}, allowed=[ALLOWED])
ORDERS = arms([0.7, 0.5, 0.4, 0.2])
ORDER_MEANS = np.array([ORDERS.hypothesis(k).rewards.ravel() for k in range(24)])
MASKED = Distribution(
    (_plain := random_problem(1, 4, 3)).counts, _plain.rewards, allowed=np.arange(12).reshape(4, 3) % 5 > 0
)


def pulls(agent, prior, steps, seed=0):
    """Yields the learner, its arm, and each arm's pulls and earnings before that."""
    rng, (tried, earned) = np.random.default_rng(seed), np.zeros((2, 4))
    learner = agent.start(prior, 1, rng, horizon=steps)
    for _ in range(steps):
        arm = learner.act(0)
        yield learner, arm, tried, earned
        reward = float(rng.random() < [0.4, 0.7, 0.2, 0.5][arm])
        learner.observe(0, arm, 0, reward)
        tried[arm], earned[arm] = tried[arm] + 1, earned[arm] + reward


def weights_of_orders(tried, earned):
    weights = (ORDER_MEANS**earned * (1 - ORDER_MEANS) ** (tried - earned)).prod(axis=1)
    return weights / weights.sum()


def beta_quantiles(order, tried, earned):
    return stats.beta.ppf(order, SUCCESSES + earned, FAILURES + tried - earned)


def normal_quantiles(order, tried, earned):
    shrink = 4 / (4 + tried * SDS**2)
    quantiles = shrink * (MEANS + SDS**2 * earned / 4) + SDS * np.sqrt(shrink) * stats.norm.ppf(order)
    return np.where(ALLOWED, quantiles, -np.inf)


def order_quantiles(order, tried, earned):
    return np.quantile(ORDER_MEANS, order - 1e-12, 0, method="inverted_cdf", weights=weights_of_orders(tried, earned))


@pytest.mark.parametrize(
    ("prior", "quantiles"), [(COINS, beta_quantiles), (NORMALS, normal_quantiles), (ORDERS, order_quantiles)]
)
def test_bayes_ucb_pulls_the_highest_quantile(prior, quantiles):
    for t, (_, arm, tried, earned) in enumerate(pulls(BayesUCB(), prior, 400), 1):
        if t > 1:
            indices = quantiles(1 - 1 / t, tried, earned)
            assert indices[arm] == pytest.approx(indices.max(), abs=1e-9)
            if prior is ORDERS:
                means = weights_of_orders(tried, earned) @ ORDER_MEANS
                assert means[arm] == pytest.approx(means[indices == indices.max()].max())
    assert np.count_nonzero(tried) >= 2


def plain_ids(means, weights):
    """Regrets, gains, and the chance of each arm, by trying a grid of mixes."""
    mean, best = weights @ means, means.argmax(axis=1)
    regret = weights @ means.max(axis=1) - mean
    sets = [weights * (best == arm) for arm in np.unique(best)]
    gain = sum(part.sum() * (part @ means / part.sum() - mean) ** 2 for part in sets)
    share, pure = np.linspace(0, 1, 501)[:, None, None, None], np.eye(len(mean))
    mixes = (share * pure[:, None] + (1 - share) * pure).reshape(-1, len(mean))
    return regret, gain, mixes[((mixes @ regret) ** 2 / (mixes @ gain + 1e-30)).argmin()]


def test_ids_is_exact_on_a_mixture():
    mixed = 0
    for learner, _, tried, earned in pulls(IDS(), ORDERS, 60):
        regret, gain, chances = plain_ids(ORDER_MEANS, weights_of_orders(tried, earned))
        np.testing.assert_allclose([learner._memory.regret, learner._memory.gain], [regret, gain], rtol=1e-6)
        if len(np.unique(regret.round(9))) == 4:  # no arms are alike
            chosen = np.bincount([learner.act(0) for _ in range(300)], minlength=4)
            np.testing.assert_allclose(chosen / 300, chances, atol=0.12)
            mixed += 0.2 < chances.max() < 0.8
    assert mixed


def test_ids_estimates_regret_and_gain_of_independent_arms():
    for learner, _, tried, earned in pulls(IDS(samples=50_000), COINS, 12):
        draws = np.random.default_rng(0).beta(SUCCESSES + earned, FAILURES + tried - earned, (50_000, 4))
        regret, gain, _ = plain_ids(draws, np.full(50_000, 1 / 50_000))
        np.testing.assert_allclose(learner._memory.regret, regret, atol=0.008)
        np.testing.assert_allclose(learner._memory.gain, gain, atol=0.002)


@pytest.mark.ci
def test_ids_obeys_the_mask():
    assert {arm for _, arm, _, _ in pulls(IDS(), NORMALS, 200)} <= {0, 1, 3}


@pytest.mark.parametrize("agent", [IDS(), BayesUCB()])
def test_the_bandit_agents_refuse_several_states(agent):
    with pytest.raises(Error, match="one state"):
        brlbench.evaluate(agent, test="dark_room")


def start(agent, rounds):
    return agent.start(MASKED, 1 if rounds else 0.8, np.random.default_rng(0), reset_every=rounds)


@pytest.mark.parametrize("rounds", [None, 5])
def test_rmax_acts_on_its_optimistic_model(rounds):
    rng, learner, x, planned = np.random.default_rng(1), start(RMax(visits=3), rounds), 0, 0
    truth, (seen, paid), highest = MASKED.sample(rng), np.zeros((2, 4, 3, 4)), MASKED.rewards.max()
    for step in range(150):
        known = (seen.sum(axis=2) == 3)[:, :, None]
        transitions, rewards = np.tile(np.eye(5)[4], (5, 3, 1)), np.full((5, 3), highest)
        transitions[:4] = np.where(known, np.pad(seen / 3, [(0, 0), (0, 0), (0, 1)]), transitions[:4])
        rewards[:4] = np.where(MASKED.allowed, np.where(known[..., 0], paid.sum(axis=2) / 3, highest), -1e9)
        q = np.zeros((5, 3)) if rounds else value_iteration(transitions, rewards[:, :, None], 0.8)
        for _ in range(rounds - step % rounds if rounds else 0):
            q = rewards + transitions @ q.max(axis=1)
        u = learner.act(x)
        assert q[x, u] == pytest.approx(q[x].max(), abs=1e-4)
        y = rng.choice(4, p=truth[x, u])
        learner.observe(x, u, y)
        seen[x, u, y] += not known[x, u, 0]
        paid[x, u, y] += MASKED.rewards[x, u, y] * (not known[x, u, 0])
        x, planned = y, planned + known[x, u, 0]
    assert planned > 100


@pytest.mark.parametrize("rounds", [None, 5])
def test_rlsvi_draws_from_the_posterior_of_its_regression(rounds):
    rng, learner = np.random.default_rng(1), start(RLSVI(noise=0.5, prior_mean=2, prior_sd=0.25, period=1), rounds)
    pairs, steps, errors = np.argwhere(MASKED.allowed), [], []
    for _ in range(400):
        steps.append((*pairs[rng.integers(1, len(pairs))], rng.integers(4)))  # the first pair stays untried
        learner.observe(*steps[-1])
        assert MASKED.allowed[0, learner.act(0)]
        (x, u, y), q = np.transpose(steps), learner._memory.seen.q
        targets = MASKED.rewards[x, u, y] + (q[-2] if rounds else 0.8 * q[0]).max(axis=1)[y]
        features = np.eye(12)[3 * x + u][:, MASKED.allowed.ravel()]
        precision = features.T @ features / 0.5**2 + np.eye(len(pairs)) / 0.25**2
        mean = np.linalg.solve(precision, features.T @ targets / 0.5**2 + 2 / 0.25**2)
        errors.append((q[-1][MASKED.allowed] - mean) * np.sqrt(precision.diagonal()))
    np.testing.assert_allclose([np.mean(errors, axis=0), np.std(errors, axis=0) - 1], 0, atol=0.17)


@pytest.mark.ci
@pytest.mark.parametrize(
    ("agent", "test"),
    [(IDS(), "good_arm_hard"), (BayesUCB(), "good_arm_hard"), (RMax(), "dark_room"), (RLSVI(), "good_arm_easy")],
)
def test_the_defaults_beat_random_play(agent, test):
    ours, random = (brlbench.evaluate(each, test=test, episodes=1000) for each in (agent, Random()))
    assert ours.mean - ours.half_width > random.mean + random.half_width
