"""BAMCP and BFS3 against the exact solution of a tiny belief MDP."""

from functools import cache

import numpy as np
import pytest
from plain import mean_q, random_problem
from scipy import stats

import brlbench
from brlbench.agents import BAMCP, BFS3
from brlbench.agents.bamcp.lockstep import KERNELS
from brlbench.beliefs import listing
from brlbench.contract.stepper import Stepper
from brlbench.problems.domains import prior_for


def gamble(scale):
    """Action 0 pays 0.53 for certain. Action 1 pays 1 with an unknown chance of mean 1/2: worth trying."""
    counts, rewards = np.zeros((2, 2, 2, 2))
    counts[:, 0, 0], counts[:, 1] = 1, scale
    rewards[:, 0], rewards[:, 1, 1] = 0.53, 1
    return brlbench.Distribution(counts, rewards)


def exact_values(prior, discount, depth, combine=max):
    """Q at the root of the belief MDP, by brute force."""

    @cache
    def q(flat_counts, x, u, steps):
        counts, total = np.reshape(flat_counts, prior.counts.shape), 0
        for y in np.flatnonzero(counts[x, u]):
            after = counts.copy()
            after[x, u, y] += 1
            later = combine([q(tuple(after.flat), y, a, steps - 1) for a in range(prior.actions)]) if steps > 1 else 0
            total += counts[x, u, y] / counts[x, u].sum() * (prior.rewards[x, u, y] + discount * later)
        return total

    return np.array([q(tuple(prior.counts.flat), 0, u, depth) for u in range(prior.actions)])


@pytest.mark.parametrize(("scale", "best"), [(0.2, 1), (1, 1), (100, 0)])
def test_bamcp_finds_the_bayes_optimal_action(scale, best):
    prior = gamble(scale)
    assert exact_values(prior, 0.95, 6).argmax() == best
    assert mean_q(prior.counts, prior.rewards, 0.95)[0].argmax() == 0
    learner = BAMCP(simulations=300_000, depth=6, exploration=2).start(prior, 0.95, np.random.default_rng(0))
    assert [learner.act(0) for _ in range(4)] == [best] * 4


def test_bfs3_gambles_only_when_the_odds_are_good():
    for successes, best in ((9, 1), (0.1, 0)):
        counts = gamble(1).counts.copy()
        counts[:, 1, 1] = successes
        prior = brlbench.Distribution(counts, gamble(1).rewards)
        assert exact_values(prior, 0.5, 4).argmax() == best
        learner = BFS3(trajectories=2000, branching=40, depth=3).start(prior, 0.5, np.random.default_rng(0))
        assert [learner.act(0) for _ in range(4)] == [best] * 4


@pytest.mark.parametrize(("scale", "best"), [(0.05, 1), (100, 0)])
def test_bfs3_gambles_to_learn(scale, best):
    """Both actions take two steps to come back. A myopic agent, or one that does not count in its tree, stays safe."""
    counts, rewards = np.zeros((2, 3, 2, 3))
    counts[1:, :, 0], counts[0, 0, 1], counts[0, 1, 1:] = 1, 1, scale
    rewards[0, 0], rewards[0, 1, 2] = 0.62, 1
    prior = brlbench.Distribution(counts, rewards)
    assert exact_values(prior, 1, 7).argmax() == best
    assert mean_q(prior.counts, prior.rewards, 0.99)[0].argmax() == 0
    learner = BFS3(trajectories=60_000, branching=100, depth=6).start(prior, 1, np.random.default_rng(0), reset_every=7)
    assert np.mean([learner.act(0) == best for _ in range(5)]) > 0.7


def plain_bfs3(prior, counts, x, descents, draws, depth, discount, rng):
    """The root's Q, summed over its draws, by recursion on a tree of dictionaries."""
    first = np.array([prior.rewards.max(), min(0, prior.rewards.min())]) / (1 - discount)

    def successors(counts, x, u):
        return rng.choice(prior.states, draws, p=counts[x, u] / counts[x, u].sum()).tolist()

    def best(values):
        return rng.choice(np.flatnonzero(np.array(values) > max(values) - 1e-9))

    def q(node):
        x, drawn, children = node["x"], node["drawn"], node["children"]
        later = {key: child["bounds"] for key, child in children.items()}
        terms = [[prior.rewards[x, u, y] + discount * later.get((u, y), first) for y in ys] for u, ys in drawn.items()]
        return np.mean(terms, axis=1)

    def descend(node, counts, steps):
        if not steps:
            return
        x = node["x"]
        node["drawn"] = node["drawn"] or {u: successors(counts, x, u) for u in range(prior.actions)}
        drawn = node["drawn"][u := best(q(node)[:, 0])]
        children = [node["children"].setdefault((u, y), leaf(y)) for y in set(drawn)]
        child = children[best([drawn.count(child["x"]) * -np.diff(child["bounds"])[0] for child in children])]
        descend(child, counted(counts, x, u, child["x"]), steps - 1)
        node["bounds"] = q(node).max(axis=0)

    def leaf(x):
        return {"x": x, "bounds": first, "drawn": {}, "children": {}}

    def counted(counts, *step):
        counts = counts.copy()
        counts[step] += 1
        return counts

    totals = np.zeros(prior.actions)
    for u in range(prior.actions):
        for y in successors(counts, x, u):
            root = leaf(y)
            for _ in range(descents):
                descend(root, counted(counts, x, u, y), depth)
            totals[u] += prior.rewards[x, u, y] + discount * root["bounds"][0]
    return totals


@pytest.mark.ci
@pytest.mark.parametrize(("states", "actions", "draws"), [(3, 2, 2), (10, 3, 3)], ids=["one batch", "two, long rows"])
def test_bfs3_values_have_the_law_of_a_plain_search(states, actions, draws):
    prior, rng = random_problem(0, states, actions, 0.3), np.random.default_rng(0)
    learner, counts = BFS3(trajectories=6 * draws, branching=draws, depth=4).start(prior, 0.8, rng), prior.counts.copy()
    for step in [(0, 0, 1), (0, 0, 1), (1, 1, 2), (2, 0, 0)]:
        learner.observe(*step)
        counts[step] += 1
    plain, ours = [plain_bfs3(prior, counts, 0, 6, draws, 4, 0.8, rng) for _ in range(300)], []
    for _ in range(5000):
        learner.act(0)
        ours.append(learner._memory.q.copy())
    assert stats.ks_2samp(np.round(ours, 8), np.round(plain, 8)).pvalue.min() > 1e-3


@pytest.mark.parametrize(("counts", "observed"), [([1, 2], 0), ([0.3, 0.4], 0), ([1.5, 0], 2), ([90, 1], 400)])
def test_a_simulation_has_the_law_of_one_drawn_model(counts, observed):
    """Undiscounted, the arrivals at state 1 from state 0's one row are Beta-binomial."""
    prior = brlbench.Distribution([[counts], [[1, 0]]], [[[0, 1]], [[0, 0]]])
    rng, depth, n = np.random.default_rng(0), 30, 8000
    learner = BAMCP(simulations=1, depth=depth).start(prior, 0.9, rng)
    for _ in range(observed):
        learner.observe(0, 0, 1)
    ours = []
    for _ in range(n):
        learner.act(0)
        ours.append(learner._memory.rollouts.returns[0])
    chance, away, plain = rng.beta(counts[1] + observed, counts[0], n), np.zeros(n, bool), np.zeros(n)
    for t in range(depth):
        away = ~away & (rng.random(n) < chance)
        plain += 0.9**t * away
    for a, b in ((np.array(ours), plain), (np.square(ours), plain**2)):
        assert abs(a.mean() - b.mean()) < 4 * np.sqrt((a.var() + b.var()) / n)


@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
def test_rollouts_are_epsilon_greedy_with_even_ties(epsilon):
    prior = brlbench.Distribution(np.ones((1, 3, 1)), [[-1, 0, 4]])
    learner = BAMCP(simulations=1, depth=2000, rollout_epsilon=epsilon).start(prior, 0.9, np.random.default_rng(0))
    learner.observe(0, 0, 0)  # now actions 1 and 2 tie
    rewards = []
    for _ in range(20):
        learner.act(0)
        rewards += (learner._memory.rollouts.trail[1:2000] >> 32).astype(np.uint32).view(np.float32).tolist()
    expected = epsilon / 3 + (1 - epsilon) * np.array([0, 0.5, 0.5])
    np.testing.assert_allclose([np.mean(np.array(rewards) == r) for r in (-1, 0, 4)], expected, atol=0.01)


@pytest.mark.parametrize(("prior", "horizon"), [("GC", 40), ("vague", 40), ("U", 1500)])
def test_lanes_do_not_change_a_bit(prior, horizon, monkeypatch):
    def returns(lanes):
        monkeypatch.setattr(BAMCP, "lane_kernels", lambda self, prior, protocol: KERNELS._replace(lanes=lanes))
        return brlbench.evaluate(
            BAMCP(simulations=12, depth=9), test="OGC", prior=prior, episodes=61, horizon=horizon
        ).returns

    assert returns(1).tolist() == returns(3).tolist() == returns(8).tolist()


def test_bamcp_for_any_belief_scores_as_the_one_for_dirichlets(monkeypatch):
    def score():
        return brlbench.evaluate(BAMCP(simulations=20, depth=15, exploration=10), test="OGC", horizon=40, episodes=1500)

    lockstep = score()
    monkeypatch.setattr(BAMCP, "_in_lockstep", lambda *_: False)
    general = score()
    assert general.returns.tolist() != lockstep.returns.tolist()
    assert (
        abs(general.adjusted_mean - lockstep.adjusted_mean)
        < 2 * np.hypot(general.adjusted_half_width, lockstep.adjusted_half_width)
        < 1.5
    )


def test_a_simulation_that_leaves_the_listed_successors_has_the_law_of_one_drawn_model(monkeypatch):
    """The test is a ring, but under `vague` a row leads to few states, which may be any: so walks soon repeat."""
    monkeypatch.setattr(listing, "_SMALL", 0)
    states, depth, n, rng = 16, 12, 20_000, np.random.default_rng(0)
    pay = np.arange(states) ** 2 / 100
    test = brlbench.Distribution(np.roll(np.eye(states), 1, axis=1)[:, None], pay)
    prior = prior_for("vague", test).with_slots_for(test)
    learner = Stepper(BAMCP(simulations=1, depth=depth), prior, brlbench.Protocol(0.9, 10**6), rng)
    assert learner._memory.belief.counts.shape == (states, 1, 2)
    learner.observe(0, 0, 1)
    ours = np.zeros((n, depth), int)
    for walk in ours:
        learner.act(0)
        walk[:] = learner._memory.path["next_state"]
    np.testing.assert_array_equal(learner._memory.path["mean_reward"], pay[ours[-1]])
    models, plain, x = rng.dirichlet(np.full(states, 1 / states), (n, states)), np.zeros_like(ours), np.zeros(n, int)
    models[:, 0] = rng.dirichlet(1 / states + np.eye(states)[1], n)
    for t in range(depth):
        plain[:, t] = x = (models[np.arange(n), x].cumsum(axis=1)[:, :-1] < rng.random((n, 1))).sum(axis=1)
    for summary in (lambda walks: pay[walks].sum(axis=1), lambda walks: [len(set(walk)) for walk in walks]):
        assert stats.ks_2samp(summary(ours), summary(plain)).pvalue > 1e-3
