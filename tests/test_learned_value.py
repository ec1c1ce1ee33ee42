"""The learned value: its network and look-ahead against NumPy, and the control and losses that come from it."""

from dataclasses import replace

import numpy as np
import pytest
from plain import mean_q, random_problem

import brlbench
from brlbench import Distribution, Error
from brlbench.agents import BOLT, EGreedy, LearnedValue, Random
from brlbench.agents.optimal import optimal_score
from brlbench.contract.trained import Training, train, with_training
from brlbench.engine.judged import verdicts
from brlbench.engine.loop import Play
from brlbench.engine.outcomes import measure
from brlbench.engine.pool import draw_block, select
from brlbench.engine.procedure import Procedure
from brlbench.engine.setting import Setting
from brlbench.learned.network import first_weights, fit, fitting
from brlbench.learned.value import input_count
from brlbench.protocol import Protocol
from brlbench.stats.adjustment import adjusted_sample
from brlbench.stats.intervals import half_width

GC = brlbench.distribution("GC")


def untrained(test, wildness=0):
    """Wildness 0 leaves the mean model's value alone."""
    rng = np.random.default_rng(0)
    weights = first_weights(input_count(test.states, test.actions), rng)
    weights[-1] = wildness * rng.normal(size=weights.shape[1])
    return Training({"weights": weights}, 0)


def test_the_gradient_matches_finite_differences():
    rng = np.random.default_rng(1)
    weights, inputs, targets = first_weights(5, rng), rng.normal(size=(256, 5)).astype(np.float32), rng.normal(size=256)
    weights[-2:] = 0.3 * rng.normal(size=(2, 64))

    def error(w):
        second = np.maximum(np.maximum(inputs @ w[:5], 0) @ w[5:69] + w[69], 0)
        return ((second @ w[70] - targets) ** 2).mean() / 2

    fit(fitter := fitting(weights), inputs, targets, np.arange(256), 0.0)
    for row in (0, 4, 5, 68, 69, 70):
        step = np.zeros(weights.shape)
        step[row] = 1e-7 * rng.normal(size=64)
        expected = (error(weights + step) - error(weights - step)) / 2
        assert (fitter.gradient * step).sum() == pytest.approx(expected, rel=1e-3)


def test_losses_and_luck_match_a_plain_look_ahead():
    test, discount = random_problem(3, 3, 2), 0.8
    setting = Setting(test, test, 1, Protocol(discount, 40), value=untrained(test))
    run = Play(Random(), setting, range(1), select(draw_block(setting, 0), test, range(1)).mdps)
    run.advance(40)
    judged, counts, env = verdicts(setting, run.env, 40), test.counts.copy(), run.env

    def worth_after(*step):
        after = counts.copy()
        after[step] += 1
        return test.rewards[step] + discount * mean_q(after, test.rewards, discount)[step[2]].max()

    for t, (x, u, y) in enumerate(zip(env.states[0], env.actions[0], env.successors[0], strict=True)):
        q = [np.average([worth_after(x, v, z) for z in range(3)], weights=counts[x, v]) for v in range(2)]
        assert judged.loss[0, t] == pytest.approx(max(q) - q[u], abs=1e-4)
        assert judged.luck[0, t] == pytest.approx(worth_after(x, u, y) - q[u], abs=1e-6)
        assert q[judged.best_action[0, t]] == pytest.approx(max(q), abs=1e-4)
        counts[x, u, y] += 1
    assert judged.loss.any()


NORMAL = {"normal": {"mean": 0, "sd": 1, "noise": 1}}
KINDS = {
    "dirichlet": lambda: Distribution(random_problem(0, 3, 2).counts, [0, 1, -2], [0.5, 0.2, 0.3]),
    "coins": lambda: brlbench.distribution("bandit2"),
    "normal": lambda: Distribution(random_problem(0, 3, 2).counts, NORMAL),
    "tied": lambda: brlbench.distribution("chain_semi"),
    "sparse": lambda: brlbench.problems.domains.prior_for("sparse", GC),
    "certain": lambda: Distribution(probabilities=brlbench.distribution("chain").counts, rewards=NORMAL),
}


@pytest.mark.parametrize("kind", [*list(KINDS)[:2], *(pytest.param(k, marks=pytest.mark.ci) for k in list(KINDS)[2:])])
@pytest.mark.ci
def test_luck_has_mean_zero_under_any_value_and_any_prior(kind):
    test = KINDS[kind]()
    prior = Distribution(np.ones(test.rewards.shape), test.reward_prior, test.start)
    setting = Setting(test, prior, 1, Protocol(0.9, 9, 4), value=untrained(test, wildness=1))
    luck = measure(Random() if kind in ("normal", "certain") else EGreedy(), setting, range(20_000), draw_block)
    luck = luck["controls"][:, -1]
    assert abs(luck.mean()) < 1.7 * half_width(luck) and luck.std() > 0.1


@pytest.fixture(scope="module")
def on_gc():
    setting = Procedure().setting(GC, GC)
    return replace(setting, value=train(LearnedValue(samples=400_000), setting.prior, setting.protocol, 1))


@pytest.mark.parametrize(("agent", "times"), [(BOLT(eta=1), 3), (EGreedy(), 3), (Random(), 1)], ids=str)
def test_the_control_narrows_intervals_and_moves_no_score(on_gc, agent, times):
    outcomes = measure(agent, on_gc, range(400), draw_block)
    with_it, without = (
        adjusted_sample(outcomes["discounted_return"], outcomes["controls"][:, columns]).estimate()
        for columns in np.s_[:, :-1]
    )
    assert times * with_it.half_width < without.half_width
    assert abs(with_it.mean - without.mean) < 1.7 * without.half_width
    assert outcomes["loss_by_state"].sum(axis=1) == pytest.approx(outcomes["loss_by_step"][:, -1], rel=1e-4, abs=1e-6)


def test_the_agent_beats_greedy_and_loses_nothing_against_its_own_value(on_gc):
    learned, greedy = (
        measure(a, on_gc, range(200), draw_block) for a in (with_training(LearnedValue(), on_gc.value), EGreedy())
    )
    scores = [
        adjusted_sample(each["discounted_return"], each["controls"]).estimate().mean for each in (learned, greedy)
    ]
    assert scores[0] > scores[1] + 0.8
    assert learned["loss_by_step"].max() < 1e-3 < 0.8 < greedy["loss_by_step"][:, -1].mean()


def test_the_agent_is_nearly_optimal_on_a_bandit_with_a_horizon():
    bandit = brlbench.distribution("bandit2")
    setting = Procedure(discount=1, horizon=25).setting(bandit, bandit)
    setting = replace(setting, value=train(LearnedValue(samples=300_000), setting.prior, setting.protocol, 1))
    outcomes = measure(with_training(LearnedValue(), setting.value), setting, range(2000), draw_block)
    score = adjusted_sample(outcomes["discounted_return"], outcomes["controls"]).estimate()
    assert (
        -2 * score.half_width < optimal_score(setting.prior, setting.protocol) - score.mean < 0.05
    )  # greedy is short by 0.2


def test_training_repeats_itself(on_gc):
    first, again, other = (
        train(LearnedValue(samples=20_000), on_gc.prior, on_gc.protocol, seed).arrays["weights"] for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_large_problem_is_refused():
    with pytest.raises(Error, match="at most 256 state-action pairs"):
        brlbench.evaluate(LearnedValue(), test="grid10", prior="vague")
