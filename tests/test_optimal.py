"""The exact Bayes-optimal agent, against published values and plain recursion."""

import numpy as np
import pytest
from plain import random_problem

import brlbench
from brlbench import Distribution, Error
from brlbench.agents import Optimal
from brlbench.agents.optimal import optimal_score
from brlbench.protocol import Protocol

BANDIT = brlbench.distribution("bandit2")


@pytest.mark.parametrize(("horizon", "published"), [(10, 6.0217857143), (25, 15.669635091), (60, 38.5623432466)])
def test_the_two_armed_bandit_has_its_published_values(horizon, published):
    assert optimal_score(BANDIT, Protocol(1, horizon)) == pytest.approx(published, abs=1e-9, rel=0)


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
