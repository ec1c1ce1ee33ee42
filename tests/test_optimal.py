"""The exact Bayes-optimal agent, against published values and plain recursion."""

from copy import copy

import numpy as np
import pytest
from plain import random_problem

import brlbench
from brlbench import Distribution, Error, limits
from brlbench.agents import Optimal
from brlbench.agents.optimal import optimal_score
from brlbench.beliefs.cursor import q_along
from brlbench.counted.lattice import plan_for
from brlbench.protocol import Protocol

BANDIT = brlbench.distribution("bandit2")


@pytest.mark.parametrize(("horizon", "published"), [(10, 6.0217857143), (25, 15.669635091), (60, 38.5623432466)])
def test_the_two_armed_bandit_has_its_published_values(horizon, published):
    assert optimal_score(BANDIT, Protocol(1, horizon)) == pytest.approx(published, abs=1e-9, rel=0)


def test_two_arms_over_200_pulls_are_solved_and_played():
    assert optimal_score(BANDIT, Protocol(1, 200)) == pytest.approx(131.094081, abs=5e-7, rel=0)  # Jacko 2019
    score = brlbench.evaluate(Optimal(), test=BANDIT, discount=1, horizon=200, episodes=4000)
    assert abs(score.adjusted_mean - 131.094081) < 2 * score.adjusted_half_width < 3


def two_states():
    """One row is certain, and the start is not."""
    counts, rewards = [[[1, 2.5], [0, 1]], [[0.5, 1], [3, 1]]], np.random.default_rng(0).normal(size=(2, 2, 2))
    return Distribution(counts, rewards, [0.3, 0.7])


@pytest.mark.parametrize(
    ("prior", "protocol", "limit"),
    [
        (BANDIT, Protocol(1, 1), 10**6),
        (BANDIT, Protocol(0.9, 20), 3000),
        (brlbench.distribution({"bandit": 3}), Protocol(1, 8), 10**6),
        (brlbench.distribution("chain_tied"), Protocol(0.95, 40, 7), 1500),
        pytest.param(two_states(), Protocol(0.8, 10, 3), 20_000, marks=pytest.mark.ci),
    ],
)
def test_the_lattice_has_the_q_of_the_search(prior, protocol, limit, monkeypatch):
    """Also between the steps whose values it keeps, and after a step that the prior calls impossible."""
    rng, shape = np.random.default_rng(0), (30, protocol.horizon)
    states, actions = rng.integers(prior.states, size=shape), rng.integers(prior.actions, size=shape)
    successors = (rng.random((*shape, prior.states)) * (prior.counts[states, actions] > 0)).argmax(axis=2)
    rewards = rng.integers(2, size=shape).astype(float)
    successors[:5, -4:], rewards[:5, -4:] = 0, 0.5
    monkeypatch.setattr(limits, "BELIEFS", limit)
    cursor = Optimal().allocate(copy(prior), protocol)[0]  # a copy, since solutions are kept
    assert (cursor.gap > 1) == (limit < 10**6)
    searching = cursor._replace(lattice=cursor.lattice._replace(horizon=0))  # every step is past its end
    ours, expected = (q_along(each, states, actions, successors, rewards) for each in (cursor, searching))
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-11)
    at_the_start = [expected[states[:, 0] == x, 0].max() for x in range(prior.states)]
    assert optimal_score(copy(prior), protocol) == pytest.approx(prior.start_probabilities @ at_the_start, abs=1e-11)


def test_the_agent_earns_the_optimal_score():
    score = brlbench.evaluate(Optimal(), test=BANDIT, discount=1, horizon=25, episodes=60_000)
    assert abs(score.adjusted_mean - 15.669635091) < 2 * score.adjusted_half_width < 0.1


def by_recursion(prior, protocol, counts, x, t, rows_of):
    if t == protocol.horizon:
        return 0
    prior, q = prior, np.zeros(prior.actions)
    for u, y in np.argwhere(counts[x]):
        after, ends = counts + rows_of(x, u, y), protocol.reset_every and (t + 1) % protocol.reset_every == 0
        states = prior.start_probabilities if ends else np.eye(prior.states)[y]
        later = sum(states[z] * by_recursion(prior, protocol, after, z, t + 1, rows_of) for z in np.flatnonzero(states))
        q[u] += counts[x, u, y] / counts[x, u].sum() * (prior.rewards[x, u, y] + protocol.discount * later)
    return q.max()


@pytest.mark.parametrize(("seed", "discount", "reset_every"), [(0, 0.9, None), (1, 1, 2), (2, 0.7, 3)])
def test_values_match_plain_recursion(seed, discount, reset_every):
    problem = random_problem(seed, 3, 2)
    prior, protocol = (
        Distribution(problem.counts, problem.rewards, [0.25, 0, 0.75]),
        Protocol(discount, 5, reset_every or 0),
    )

    def one(*step):
        return np.arange(18).reshape(3, 2, 3) == np.ravel_multi_index(step, (3, 2, 3))

    expected = [by_recursion(prior, protocol, problem.counts, x, 0, one) for x in (0, 2)]
    assert optimal_score(prior, protocol) == pytest.approx(np.dot([0.25, 0.75], expected), abs=1e-12)


def test_the_lattice_matches_plain_recursion():
    prior, protocol = two_states(), Protocol(0.8, 7, 4)

    def one(*step):
        return np.arange(8).reshape(2, 2, 2) == np.ravel_multi_index(step, (2, 2, 2))

    expected = [by_recursion(prior, protocol, prior.counts, x, 0, one) for x in (0, 1)]
    assert plan_for(prior, protocol)
    assert optimal_score(prior, protocol) == pytest.approx(prior.start_probabilities @ expected, abs=1e-12)


def test_tied_rows_share_their_beliefs():
    tied, chain = brlbench.distribution("chain_tied"), brlbench.distribution("chain").counts
    prior, protocol = tied, Protocol(1, 7)
    assert optimal_score(prior, protocol) == pytest.approx(
        by_recursion(prior, protocol, tied.counts, 0, 0, lambda *step: chain == chain[step])
    )
    assert optimal_score(tied, Protocol(1, 200)) > 400  # far past what rows apart would allow


@pytest.mark.parametrize(("test", "message"), [("GC", "limit of 20,000,000 beliefs"), ("random_mdp", "normal rewards")])
def test_what_cannot_be_counted_is_refused(test, message):
    with pytest.raises(Error, match=message):
        brlbench.evaluate(Optimal(), test=test)


@pytest.mark.parametrize(("test", "horizon"), [("bandit2", 1000), ("bandit10", 100), ("chain_tied", 10**7)])
def test_a_lattice_that_does_not_fit_is_refused(test, horizon):
    with pytest.raises(Error, match="limit of 20,000,000 beliefs"):
        optimal_score(brlbench.distribution(test), Protocol(1, horizon))
