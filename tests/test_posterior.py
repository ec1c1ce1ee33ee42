"""`prior.belief()` against closed forms."""

import copy

import numpy as np
import pytest
from plain import random_problem

import brlbench
from brlbench import Distribution, Error
from brlbench.problems.domains import prior_for


def draws(belief, count=2000):
    rng = np.random.default_rng(0)
    return map(np.array, zip(*(belief.sample(rng) for _ in range(count)), strict=True))


def test_dirichlet_rows_with_normal_rewards_and_a_mask():
    counts, allowed = random_problem(1, 3, 2).counts.copy(), np.arange(6).reshape(3, 2) != 4
    belief = Distribution(counts.copy(), {"normal": {"mean": 1, "sd": 2, "noise": 3}}, allowed=allowed).belief()
    for y, reward in [(2, 5), (2, -1), (0, 8.5)]:
        belief.update(1, 0, y, reward)
        counts[1, 0, y] += 1
    totals, variance = counts.sum(axis=2, keepdims=True), 1 / (1 / 4 + 3 / 9)
    chances, means = counts / totals, np.where(allowed, 1.0, -np.inf)
    means[1, 0] = variance * (1 / 4 + 12.5 / 9)
    np.testing.assert_allclose(belief.mean()[0][allowed], chances[allowed])
    np.testing.assert_allclose(belief.mean()[1], means[:, :, None].repeat(3, axis=2))
    transitions, rewards = draws(belief)
    np.testing.assert_allclose(transitions.mean(axis=0)[allowed], chances[allowed], atol=0.03)
    spread = chances * (1 - chances) / (totals + 1)
    np.testing.assert_allclose(transitions.var(axis=0)[allowed], spread[allowed], atol=0.012)
    assert (rewards[:, 1, 0].mean(), rewards[:, 1, 0].var()) == pytest.approx((means[1, 0], variance), rel=0.08)
    for model in belief.mean(), (transitions[0], rewards[0]):
        np.testing.assert_array_equal(np.isfinite(brlbench.solve(*model, 0.9)), allowed)


def test_a_coin():
    belief = brlbench.distribution("bandit2").belief()
    for reward in (1, True, 0, np.float32(1)):
        belief.update(0, np.int64(1), 0, reward)
    np.testing.assert_allclose(belief.mean()[1].ravel(), [1 / 2, 4 / 6])
    np.testing.assert_allclose([*draws(belief)][1].var(axis=0).ravel(), [1 / 12, 8 / 36 / 7], rtol=0.1)


@pytest.mark.ci
def test_tied_rows_learn_and_are_drawn_together():
    prior = brlbench.distribution("chain_tied")
    belief = prior.belief()
    for _ in range(3):
        belief.update(0, 0, 1)
    assert belief.mean()[0][3, 1, 0] == pytest.approx(4 / 5)
    transitions, rewards = draws(belief)
    np.testing.assert_array_equal(transitions[:, 3, 1, 0], transitions[:, 0, 0, 1])
    assert transitions[:, 3, 1, 0].mean() == pytest.approx(4 / 5, abs=0.015)
    np.testing.assert_array_equal(rewards[0], prior.rewards)


@pytest.mark.ci
def test_sparse_draws_have_the_sparse_mean():
    belief = prior_for("sparse", brlbench.distribution("GC")).belief()
    for y in (1, 1, 1, 3):
        belief.update(0, 0, y)
    assert belief.mean()[0][0, 0, 1] > 0.5
    np.testing.assert_allclose(next(draws(belief)).mean(axis=0), belief.mean()[0], atol=0.04)


def test_a_mixture_of_arms_follows_bayes_rule():
    belief = brlbench.distribution("good_arm_easy").belief()
    belief.update(0, 2, 0, 1)
    belief.update(0, 0, 0, 0)
    weights = np.array([1 / 3, 1, 3, 1]) / (16 / 3)
    np.testing.assert_allclose(belief.mean()[1].ravel(), 0.25 + 0.5 * weights)
    _, rewards = draws(belief)
    assert (np.sort(rewards.reshape(-1, 4)) == [0.25, 0.25, 0.25, 0.75]).all()
    np.testing.assert_allclose((rewards == 0.75).mean(axis=0).ravel(), weights, atol=0.035)


def test_a_copy_learns_apart_and_finds_the_goal():
    prior = brlbench.distribution({"room": 3})
    belief = prior.belief()
    belief.update(0, 0, 0, 0)
    twin = copy.deepcopy(belief)
    twin.update(0, 2, 1, 1)
    truth = prior.hypothesis(1)
    for transitions, rewards in twin.mean(), twin.sample(np.random.default_rng(0)):
        np.testing.assert_allclose([transitions, transitions * rewards], [truth.counts, truth.counts * truth.rewards])
    assert [each.mean()[1][0, 2, 1] for each in (belief, prior.belief())] == pytest.approx([1 / 8, 1 / 9])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ((-1, 0, 0, 1), "not a state"),
        ((0, 0, 1, 1), "not a state"),
        ((0, 2, 0, 1), "illegal action"),
        ((0, 0, 0), "needs the reward"),
        *(((0, 0, 0, reward), "cannot account") for reward in (2, np.nan, "1")),
    ],
)
def test_a_wrong_step_is_refused(step, message):
    with pytest.raises(Error, match=message):
        brlbench.distribution("bandit2").belief().update(*step)
