import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plain import random_problem, value_iteration, walk
from scipy import stats

import brlbench
from brlbench import theory
from brlbench.agents import BOSS, PSRL, NaiveBayes, SmarterSampler, SmartSampler
from brlbench.kernels.gammas import gammas
from brlbench.kernels.jit import entry
from brlbench.problems.domains import prior_for

MAZE = brlbench.distribution("maze6")


def drawn_rows(learner):
    """For each pair, its rows in the merged MDP as dense vectors."""
    model = learner._memory.model
    rows = np.zeros((model.first_row[-1], len(model.value)))
    for row, (first, last) in enumerate(zip(model.first_entry, model.first_entry[1 : len(rows) + 1], strict=False)):
        np.add.at(rows[row], model.successor[first:last], model.probability[first:last])
    return np.split(rows, model.first_row[1:-1])


def redraws(agent, prior, mdp, steps):
    """Yields each step, and whether the agent drew models just before it."""
    rng, before = np.random.default_rng(0), 0
    learner = agent.start(prior, 0.9, rng)
    for step in walk(learner, mdp, steps, rng):
        yield step, learner._memory.rows_drawn[0] > before, learner
        before = learner._memory.rows_drawn[0]


@pytest.mark.parametrize("prior", [random_problem(0, 6, 2), prior_for("vague", MAZE)])
def test_the_merged_mdp_is_solved(prior):
    learner = BOSS(samples=3).start(prior, 0.95, np.random.default_rng(0))
    learner.act(0)
    merged = np.reshape(drawn_rows(learner), (prior.states, -1, prior.states))
    q = value_iteration(merged, prior.rewards.repeat(3, axis=1), 0.95)
    np.testing.assert_allclose(learner._memory.q[0], q.reshape(prior.states, -1, 3).max(axis=2), atol=1e-4)


def test_sparse_rows_have_the_moments_of_their_dirichlet():
    prior = brlbench.Distribution(np.full((30, 1, 30), 1 / 30), 0)
    learner, counts = BOSS(samples=20_000).start(prior, 0.5, np.random.default_rng(0)), np.full(30, 1 / 30)
    for y in (3, 3, 7):
        learner.observe(0, 0, y)
        counts[y] += 1
    learner.act(0)
    rows, second = drawn_rows(learner)[0], counts * (counts + 1) / 20
    for drawn, expected in ((rows, counts / 4), (rows**2, second)):
        assert (np.abs(drawn.mean(axis=0) - expected) < 4.5 * drawn.std(axis=0) / np.sqrt(len(rows))).all()


def test_gammas_have_their_law_into_both_tails():
    draw, rng, out = entry(gammas.py_func), np.array([1], np.uint64), np.empty(1_000_000)
    edges = np.r_[0, 1e-4, 1e-3, np.linspace(0.01, 0.99, 50), 1 - 1e-3, 1 - 1e-4, 1]
    for shape in (1 / 30, 0.9, 1, 1.5, 7, 1e6):  # the last is all but normal
        draw(rng, np.full(len(out), shape, float), out, np.empty(len(out), np.uint32))
        found = np.histogram(stats.gamma.cdf(out, shape), edges)[0]
        assert stats.chisquare(found, len(out) * np.diff(edges)).pvalue > 1e-3
        assert abs(np.corrcoef(out[1:], out[:-1])[0, 1]) < 4e-3


def test_rows_whose_gammas_all_underflow_are_still_drawn_in_proportion():
    prior = brlbench.Distribution(np.tile([0, 1e-7, 3e-7], (3, 1, 1)), 0)
    learner = BOSS(samples=4000).start(prior, 0.5, np.random.default_rng(0))
    learner.act(0)
    rows = np.concatenate(drawn_rows(learner))
    np.testing.assert_allclose(rows.sum(axis=1), 1)
    np.testing.assert_allclose(rows.mean(axis=0), [0, 0.25, 0.75], atol=0.016)


def test_counts_of_one_240th_give_probability_vectors():
    learner = BOSS().start(prior_for("vague", brlbench.distribution("flags240")), 0.95, np.random.default_rng(0))
    learner.act(0)
    np.testing.assert_allclose(np.concatenate(drawn_rows(learner)).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("prior", "test"), [(prior_for("vague", MAZE), MAZE), (brlbench.distribution("GC"), brlbench.distribution("U"))]
)
def test_smarter_sampler_draws_when_and_as_much_as_the_theory_says(prior, test):
    counts, marked, due, draws = prior.counts.copy(), prior.counts, True, 0
    agent = SmarterSampler(epsilon=0.0043, delta=1.3)
    for (x, u, y), drew, learner in redraws(agent, prior, test.sample(np.random.default_rng(1)), 400):
        assert drew == due
        if drew:
            marked, draws = counts.copy(), draws + 1
            assert (
                np.diff(learner._memory.model.first_row).tolist()
                == theory.sample_count(counts, 0.0043).ravel().tolist()
            )
        counts[x, u, y] += 1
        due = theory.drift(marked[x, u], counts[x, u]) > 1.3
    assert 10 < draws < 390


@pytest.mark.parametrize("agent", [BOSS(visits=4), SmartSampler(epsilon=0.01, visits=4)])
def test_boss_draws_once_a_pair(agent):
    prior, visits, due = brlbench.distribution("U"), np.zeros((5, 3)), True
    for (x, u, _), drew, _ in redraws(agent, prior, prior.counts / 5, 200):
        assert drew == due
        visits[x, u] += 1
        due = visits[x, u] == 4


@pytest.mark.parametrize(("agent", "models"), [(PSRL(period=7), 1), (NaiveBayes(samples=3, period=7), 3)])
def test_periodic_agents_draw_on_time(agent, models):
    prior = brlbench.distribution("U")
    steps = list(redraws(agent, prior, prior.counts / 5, 20))
    assert [t for t, (_, drew, _) in enumerate(steps) if drew] == [0, 7, 14]
    assert agent.models_sampled(steps[0][2]._memory) == 3 * models


def test_an_epsilon_that_cannot_fit_is_refused_with_its_memory():
    with pytest.raises(brlbench.Error, match=r"would need [\d,.]+ GB"):
        brlbench.evaluate(SmartSampler(epsilon=1e-7), test="flags240", prior="vague")


def test_a_delta_that_never_fires_is_warned_of():
    with pytest.warns(UserWarning, match="never draws again"):
        SmarterSampler(epsilon=0.1, delta=6).start(
            prior_for("vague", brlbench.distribution("chain")), 0.9, np.random.default_rng(0)
        )


@settings(max_examples=40)
@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=5), st.floats(1, 3000), st.floats(1, 3))
def test_the_total_variation_bound_holds(shares, strength, m):
    counts = strength * np.array(shares)
    rows = np.random.default_rng(0).dirichlet(counts, 2000)
    close = np.abs(rows - counts / counts.sum()).sum(axis=1) < 1 / m
    assert close.mean() >= theory.total_variation_bound(counts, m) - 0.01


def test_the_total_variation_bound_is_equation_2():
    assert theory.total_variation_bound([300, 100], 2) == pytest.approx(1 - 16 / 401 * (1 - 0.75**2 - 0.25**2))


@settings(max_examples=40)
@given(st.integers(0, 999), st.floats(0.1, 1000), st.floats(0, 0.98))
def test_the_value_bound_holds(seed, strength, discount):
    problem = random_problem(seed, 4, 2, strength)
    a, b = (problem.sample(np.random.default_rng(seed + i)) for i in range(2))
    bound = theory.value_bound(a, b, problem.rewards, discount)
    for actions in (slice(None), slice(1)):  # V*, then a fixed policy
        first, second = (value_iteration(mdp[:, actions], problem.rewards[:, actions], discount) for mdp in (a, b))
        assert np.abs(first.max(axis=1) - second.max(axis=1)).max() <= bound + 1e-9


def test_lemma_1_as_printed_is_false():
    safe, leaky = np.array([[[1.0, 0]], [[0, 1]]]), np.array([[[0.99, 0.01]], [[0, 1]]])
    rewards = [[1], [0]]
    gap = (brlbench.solve(safe, rewards, 0.95) - brlbench.solve(leaky, rewards, 0.95))[0, 0]
    printed = 2 * 0.95 * 1 / (1 - 0.95) * 0.01
    assert printed == pytest.approx(0.38)
    assert gap == pytest.approx(3.19, abs=0.005)
    assert printed < gap < theory.value_bound(safe, leaky, rewards, 0.95)
