"""The agents of later papers against plain versions, and every agent under every kind of belief."""

import os
import subprocess
import sys

import numpy as np
import pytest
from plain import mean_q, random_problem, walk
from scipy.optimize import linprog

import brlbench
from brlbench import Distribution, Error
from brlbench.agents import (
    BAMCP,
    BFS3,
    BOLT,
    BOSS,
    UCB1,
    UCRL2,
    VDBE,
    Bonus,
    EGreedy,
    Formula,
    Gittins,
    QLearning,
    Random,
    SmartSampler,
)
from brlbench.agents.bandits import gittins_table
from brlbench.problems.domains import derive, prior_for

PRIOR, CHAIN = random_problem(1, 4, 3), brlbench.distribution("chain")


def test_q_learning_is_the_textbook_update():
    rng, q = np.random.default_rng(0), np.full((4, 3), 2.0)
    learner = QLearning(epsilon=0, learning_rate=0.3, initial=2).start(PRIOR, 0.9, rng)
    for x, u, y in walk(learner, PRIOR.sample(rng), 200, rng):
        assert q[x, u] == pytest.approx(q[x].max())
        q[x, u] += 0.3 * (PRIOR.rewards[x, u, y] + 0.9 * q[y].max() - q[x, u])
    np.testing.assert_allclose(learner._memory.q, q)


def test_vdbe_follows_the_change_in_q():
    rng, counts, epsilons = np.random.default_rng(0), PRIOR.counts.copy(), np.ones(4)
    learner = VDBE(sigma=0.2).start(PRIOR, 0.8, rng)
    for x, u, y in walk(learner, PRIOR.sample(rng), 150, rng):
        before = mean_q(counts, PRIOR.rewards, 0.8)[x, u]
        counts[x, u, y] += 1
        epsilons[x] += (np.tanh(abs(mean_q(counts, PRIOR.rewards, 0.8)[x, u] - before) / 0.4) - epsilons[x]) / 3
    np.testing.assert_allclose(learner._memory.epsilons, epsilons, atol=1e-8)
    x, best = epsilons.argmax(), mean_q(counts, PRIOR.rewards, 0.8).argmax(axis=1)
    assert np.mean([learner.act(x) != best[x] for _ in range(4000)]) == pytest.approx(epsilons[x] * 2 / 3, abs=0.02)


def test_bonus_adds_the_deviation_of_the_expected_reward():
    rng, counts = np.random.default_rng(0), PRIOR.counts.copy()
    for x, u, y in walk(Bonus(scale=3).start(PRIOR, 0.8, rng), PRIOR.sample(rng), 100, rng):
        totals = counts.sum(axis=2, keepdims=True)
        first, second = ((counts / totals * PRIOR.rewards**k).sum(axis=2, keepdims=True) for k in (1, 2))
        q = mean_q(counts, PRIOR.rewards + 3 * np.sqrt(np.abs(second - first**2) / (totals + 1)), 0.8)
        assert q[x, u] == pytest.approx(q[x].max())
        counts[x, u, y] += 1


@pytest.mark.parametrize("reset_every", [None, 3])
def test_ucrl2_takes_the_best_plausible_mdp(reset_every):
    rng, seen, paid = np.random.default_rng(0), np.zeros((4, 3, 4)), np.zeros((4, 3))
    learner = UCRL2(scale=0.05).start(PRIOR, 1 if reset_every else 0.9, rng, reset_every=reset_every)
    for x, u, y in rng.integers([4, 3, 4], size=(300, 3)):
        learner.observe(x, u, y)
        seen[x, u, y] += 1
        paid[x, u] += (PRIOR.rewards[x, u, y] - PRIOR.rewards.min()) / np.ptp(PRIOR.rewards)
    learner.act(0)
    visits = seen.sum(axis=2)
    radii = 0.05 * np.sqrt(14 * 4 * np.log(2 * 3 * 300 / 0.05) / visits)
    rewards = paid / visits + 0.05 * np.sqrt(3.5 * np.log(2 * 12 * 300 / 0.05) / visits)

    def backup(values):
        """Each row's best mean, as a linear programme in the mass added and taken."""
        q = rewards + seen @ values / visits
        for pair in np.ndindex(4, 3):
            bounds = [(0, 1)] * 4 + [(0, chance) for chance in seen[pair] / visits[pair]]
            q[pair] -= linprog([*-values, *values], [[1] * 8], [radii[pair]], [[1] * 4 + [-1] * 4], [0], bounds).fun
        return q

    if reset_every:
        np.testing.assert_allclose(learner._memory.q[2], backup(backup(rewards.max(axis=1)).max(axis=1)), atol=1e-7)
        return
    values = learner._memory.q[0].max(axis=1)
    assert np.ptp(backup(values).max(axis=1) - values) < 1 / np.sqrt(300)
    for _ in range(int(visits[0, 0])):  # it plans again when a pair's visits have doubled
        assert not learner._memory.stale[0]
        learner.observe(0, 0, 0)
    assert learner._memory.stale[0]


def test_narrow_ucrl2_does_not_shun_untried_actions():
    """RL² has 146.6 for this, from 1,000 MDPs. To value an untried pair at the lowest reward gives under 130."""
    score = brlbench.evaluate(UCRL2(scale=0.03), test="random_mdp", discount=1, horizon=100)
    assert score.adjusted_mean == pytest.approx(146.6, rel=0.05)


def test_ucb1_pulls_each_arm_once_and_then_the_highest_bound():
    rng, pulls, paid = np.random.default_rng(0), np.zeros(5), np.zeros(5)
    learner = UCB1(scale=0.7).start(brlbench.distribution("bandit5"), 0.9, rng)
    for t in range(200):
        u, reward = learner.act(0), rng.random()
        indices = paid / pulls + 0.7 * np.sqrt(2 * np.log(t) / pulls) if t >= 5 else pulls == 0
        assert indices[u] == indices.max()
        learner.observe(0, u, 0, reward)
        pulls[u], paid[u] = pulls[u] + 1, paid[u] + reward


@pytest.mark.parametrize(
    ("discount", "published"), [(0.9, [0.7029, 0.8001, 0.5001, 0.6346]), (0.95, [0.7614, 0.8381, 0.5601, 0.6810])]
)
def test_gittins_indices_are_the_published_ones(discount, published):
    np.testing.assert_allclose(gittins_table(1.0, 1.0, discount, 2)[[0, 1, 1, 2], [0, 1, 0, 1]], published, atol=1.5e-4)


@pytest.mark.parametrize("horizon", [200, 30])  # the second runs past its table
def test_gittins_gives_up_a_known_arm_only_for_a_higher_index(horizon):
    def choice(successes):
        learner = Gittins().start(brlbench.distribution("bandit2"), 0.9, np.random.default_rng(0), horizon=horizon)
        for pull in range(100):
            learner.observe(0, 0, 0, float(pull < successes))
        return learner.act(0)

    assert (choice(68), choice(72)) == (1, 0)  # an untried arm has 0.7029


@pytest.mark.parametrize(
    "agent",
    [BAMCP(simulations=100_000, depth=6, exploration=2), BFS3(trajectories=6000, branching=60, depth=3)],
    ids=repr,
)
def test_planners_pay_to_learn_a_reward(agent):
    """Arm 0 pays 0.52 on average. Arm 1 has a mean of 0.5, and is worth trying only if that is unsure."""
    for strength, best in ((0.1, 1), (1000, 0)):
        prior = Distribution(
            np.ones((1, 2, 1)), {"bernoulli": {"successes": [[5200, strength]], "failures": [[4800, strength]]}}
        )
        if isinstance(agent, BFS3):  # few draws, so a wider margin
            prior = derive(
                prior, rewards={"bernoulli": {"successes": [[5700, strength]], "failures": [[4300, strength]]}}
            )
        learner = agent.start(prior, 1, np.random.default_rng(0), reset_every=4)
        assert np.mean([learner.act(0) == best for _ in range(9)]) > 0.6


SCORERS = [
    EGreedy(epsilon=0.05),
    BOLT(eta=1),
    BOSS(),
    Formula(formula="Qmean + Quniform / 9"),
    VDBE(sigma=50),  # on the scale of Q
    BAMCP(simulations=100, depth=15, exploration=30),
    BFS3(trajectories=60, branching=3, depth=8),
]
BELIEFS = {
    "tied": brlbench.distribution("chain_tied"),
    "sparse": derive(prior_for("sparse", CHAIN), rewards={"normal": {"mean": 10, "sd": 5}}),
}


@pytest.mark.ci
@pytest.mark.parametrize("belief", BELIEFS)
@pytest.mark.parametrize("agent", SCORERS, ids=repr)
def test_every_family_of_agents_learns_under_structured_beliefs(agent, belief):
    played, random = (
        brlbench.evaluate(a, test=CHAIN, prior=BELIEFS[belief], discount=0.99, horizon=300, episodes=60)
        for a in (agent, Random())
    )
    assert played.adjusted_mean - played.adjusted_half_width > random.adjusted_mean + random.adjusted_half_width


@pytest.mark.parametrize(
    ("agent", "test", "prior", "message"),
    [
        (SmartSampler(epsilon=0.1), "bandit2", "accurate", "neither unknown rewards"),
        (SmartSampler(epsilon=0.1), "chain", "sparse", "the sparse prior"),
        (UCB1(), "GC", "accurate", "one state"),
        (Gittins(), "bandit2", "accurate", "needs a `discount`"),
        (Gittins(discount=0.9), "bandit2", Distribution(np.ones((1, 2, 1)), {"normal": {}}), "Bernoulli"),
    ],
)
def test_an_agent_that_does_not_suit_says_why(agent, test, prior, message):
    with pytest.raises(Error, match=message):
        brlbench.evaluate(agent, test=test, prior=prior, discount=1, horizon=10)


def test_a_built_in_agent_cannot_be_subclassed():
    with pytest.raises(Error, match="EGreedy cannot be subclassed"):

        class NoLearning(EGreedy):
            observe = staticmethod(Random.observe)


def test_bounds_checks_have_a_cache_of_their_own():
    code = "from brlbench.kernels.cache import cache_folder; print(cache_folder())"
    folders = {
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"NUMBA_BOUNDSCHECK": on}) for on in "01"
    }
    assert len(folders) == 2
