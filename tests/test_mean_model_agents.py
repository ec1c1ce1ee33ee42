import numpy as np
import pytest
from plain import mean_q, random_problem, value_iteration, walk

import brlbench
from brlbench.agents import BEB, BOLT, EGreedy, Formula, Softmax

PROBLEMS = [brlbench.distribution("GC"), random_problem(1, 11, 3)]


def solver_q(solver):
    states = len(solver.policy)
    return solver.inverse[:, states, None] + solver.advantage[: states * solver.actions].reshape(states, -1)


@pytest.mark.parametrize(("states", "actions", "discount"), [(1, 1, 0.5), (5, 3, 0), (8, 2, 0.99), (33, 9, 0.95)])
def test_solve_matches_value_iteration(states, actions, discount):
    problem = random_problem(0, states, actions)
    mdp = problem.sample(np.random.default_rng(0))
    expected = value_iteration(mdp, problem.rewards, discount)
    np.testing.assert_allclose(brlbench.solve(mdp, problem.rewards, discount), expected, atol=1e-8)


@pytest.mark.parametrize("prior", PROBLEMS)
def test_the_three_q_functions_match_value_iteration_at_every_step(prior):
    rng = np.random.default_rng(0)
    learner = Formula(formula="Qmean - Quniform / 2 + abs(Qself)").start(prior, 0.9, rng)
    counts = np.array([prior.counts, np.ones(prior.counts.shape), np.eye(prior.states)[:, None] + 0 * prior.counts])
    for x, u, y in walk(learner, prior.sample(rng), 238, rng):
        q = [mean_q(model, prior.rewards, 0.9) for model in counts]
        np.testing.assert_allclose([solver_q(model.solver) for model in learner._memory.models], q, atol=1e-8)
        index = (q[0] - q[1] / 2 + abs(q[2]))[x]
        assert index[u] == pytest.approx(index.max())
        counts[:, x, u, y] += 1


def test_the_solver_does_not_drift_on_a_long_run():
    prior, rng = brlbench.distribution("U"), np.random.default_rng(0)
    learner, counts = EGreedy(epsilon=0.2).start(prior, 0.99, rng), prior.counts.copy()
    for step in walk(learner, prior.sample(rng), 20_000, rng):
        counts[step] += 1
    np.testing.assert_allclose(solver_q(learner._memory.model.solver), mean_q(counts, prior.rewards, 0.99), atol=1e-8)


@pytest.mark.parametrize("prior", PROBLEMS)
def test_beb_is_greedy_with_its_bonus(prior):
    rng, counts = np.random.default_rng(1), prior.counts.copy()
    for x, u, y in walk(BEB(beta=4).start(prior, 0.9, rng), prior.sample(rng), 100, rng):
        q = mean_q(counts, prior.rewards + 4 / (1 + counts.sum(axis=2, keepdims=True)), 0.9)
        assert q[x, u] == pytest.approx(q[x].max())
        counts[x, u, y] += 1


@pytest.mark.parametrize("prior", PROBLEMS)
def test_bolt_matches_optimistic_value_iteration(prior):
    rng, counts = np.random.default_rng(2), prior.counts.copy()
    learner = BOLT(eta=1.5).start(prior, 0.8, rng)
    unforeseen = np.full(counts.shape, 1 / prior.states)
    for step in walk(learner, unforeseen, 60, rng):
        q = np.zeros(counts.shape[:2])
        for _ in range(120):
            worth = prior.rewards + 0.8 * q.max(axis=1)
            best = np.where(counts > 0, worth, -np.inf).max(axis=2)
            q = ((counts * worth).sum(axis=2) + 1.5 * best) / (counts.sum(axis=2) + 1.5)
        np.testing.assert_allclose(solver_q(learner._memory.solver), q, atol=1e-7)
        counts[step] += 1


def shares(agent, prior, n=6000):
    learner = agent.start(prior, 0.95, np.random.default_rng(3))
    return np.bincount([learner.act(0) for _ in range(n)], minlength=prior.actions) / n


def test_softmax_and_egreedy_choose_with_the_stated_probabilities():
    prior = PROBLEMS[1]
    q = mean_q(prior.counts, prior.rewards, 0.95)[0]
    np.testing.assert_allclose(shares(Softmax(temperature=0.5), prior), np.exp(2 * q) / np.exp(2 * q).sum(), atol=0.025)
    np.testing.assert_allclose(shares(EGreedy(epsilon=0.3), prior), 0.1 + 0.7 * (q == q.max()), atol=0.025)


@pytest.mark.parametrize("formula", ["Qmean", "-Qself", "1 / (Qmean - Quniform)", "log(-Qmean)"])
def test_ties_and_undefined_indices_are_broken_evenly(formula):
    np.testing.assert_allclose(shares(Formula(formula=formula), brlbench.distribution("GC")), 1 / 3, atol=0.025)


def test_an_undefined_index_ranks_last():
    prior = brlbench.Distribution(np.ones((1, 3, 1)), [[-40, 1, 0.5]])  # Q is -21, 20 and 19.5
    assert shares(Formula(formula="-sqrt(Qmean)"), prior, 20).tolist() == [0, 0, 1]
