"""Resets, planning for the steps left, and regret, against plain backward induction."""

import numpy as np
import pytest

import brlbench
from brlbench import Distribution, Error
from brlbench.agents import BAMCP, BFS3, BOLT, PSRL, UCRL2, EGreedy, QLearning, Random
from brlbench.contract.hooks import with_defaults
from brlbench.engine.loop import Play
from brlbench.engine.outcomes import measure
from brlbench.engine.pool import draw_block
from brlbench.engine.procedure import Procedure
from brlbench.engine.setting import Curves
from brlbench.problems.domains import prior_for
from brlbench.protocol import Protocol
from brlbench.tuning.search import Search

GC = brlbench.distribution("GC")
NOISY = Distribution(np.ones((3, 2, 3)), {"normal": {}}, start=[0.2, 0.3, 0.5])


def play(agent, setting, episodes=3):
    run = Play(agent, setting, range(episodes), draw_block(setting, 0).mdps.part(slice(episodes)))
    run.advance(setting.protocol.horizon)
    return run


def optimal_q(transitions, rewards, start, setting):
    """[step, state, action], over the whole episode."""
    later, tables = np.zeros(len(start)), []
    for t in reversed(range(setting.protocol.horizon)):
        if setting.protocol.reset_every and (t + 1) % setting.protocol.reset_every == 0:
            later = np.full(len(start), start @ later)
        tables.append((transitions * (rewards + setting.protocol.discount * later)).sum(axis=2))
        later = tables[-1].max(axis=1)
    return np.array(tables[::-1])


@pytest.mark.parametrize(
    ("test", "protocol"),
    [
        (NOISY, {"discount": 1, "horizon": 23, "reset_every": 5}),
        (NOISY, {"discount": 0.9, "horizon": 20, "reset_every": 5}),
        (NOISY, {"discount": 1, "horizon": 4, "reset_every": 5}),
        (brlbench.distribution("riverswim"), {"discount": 1, "horizon": 900}),
        (brlbench.distribution("double_loop"), {"discount": 1, "horizon": 903}),  # periodic: its gaps never settle
    ],
)
def test_regret_and_the_optimal_value_match_backward_induction(test, protocol):
    setting = Procedure(measure="regret", **protocol).setting(test, prior_for("flat", test), Curves(points=4, tests=0))
    run, outcomes = play(Random(), setting), measure(Random(), setting, range(3), draw_block)
    steps = np.arange(setting.protocol.horizon)
    for i, (states, actions) in enumerate(zip(run.env.states, run.env.actions, strict=True)):
        mdp = run.mdps.part(slice(i, i + 1))
        q = optimal_q(mdp.transitions[0], mdp.rewards[0], mdp.start[0], setting)[steps, states]
        regret = np.cumsum(setting.protocol.discount**steps * (q.max(axis=1) - q[steps, actions]))
        np.testing.assert_allclose(
            outcomes["curve_regret"][i], regret[-(-np.arange(1, 5) * setting.protocol.horizon // 4) - 1], atol=1e-8
        )
        assert (outcomes["regret"][i], outcomes["optimal_value"][i]) == pytest.approx((regret[-1], q[0].max()))


def test_old_studies_are_spared_the_regret():
    assert "regret" not in measure(Random(), Procedure().setting(GC, GC), range(2), draw_block)


class Recorder(brlbench.Agent):
    def start(self, prior, discount, rng, horizon, reset_every):
        SEEN[:] = [(discount, horizon, reset_every)]
        return self

    def act(self, state):
        return np.array([1])

    def observe(self, state, action, next_state, reward):
        SEEN.append((state, next_state, reward))


class Blind(brlbench.Agent):
    def start(self, prior, discount, rng):
        SEEN[:] = [discount]
        return self

    def act(self, state):
        return 0

    def observe(self, state, action, next_state):
        pass


SEEN = []


def test_a_learner_gets_what_it_names_and_never_sees_the_jump():
    loop = brlbench.distribution("double_loop")
    setting = Procedure(discount=1, horizon=8, reset_every=6).setting(loop, prior_for("flat", loop))
    play(Recorder(), setting, 1)
    assert SEEN == [(1, 8, 6), (0, 5, 0), (5, 6, 0), (6, 7, 0), (7, 8, 0), (8, 0, 2), (0, 5, 0), (0, 5, 0), (5, 6, 0)]
    play(Blind(), setting, 1)
    assert SEEN == [1 - 1 / 6]
    with pytest.raises(Error, match=r"Blind\(\) could never learn"):
        brlbench.evaluate(Blind(), test="bandit2")


def test_reward_noise_has_its_law_and_is_shared_by_agents():
    still = Distribution(probabilities=np.ones((1, 2, 1)), rewards={"normal": {"mean": [[0, 5]], "sd": 0, "noise": 2}})
    setting = Procedure(horizon=20_000).setting(still, prior_for("flat", still))
    always, sometimes = (play(agent, setting, 1).env for agent in (Recorder(), Random()))
    assert (always.rewards.mean(), always.rewards.std()) == pytest.approx((5, 2), abs=0.05)
    shared = sometimes.rewards[sometimes.actions == 1]
    assert shared.tolist() == always.rewards[0, : len(shared)].tolist()


@pytest.mark.parametrize("eta", [None, 1.5])
def test_mean_model_agents_plan_for_the_steps_left(eta):
    setting = Procedure(discount=1, horizon=43, reset_every=5).setting(NOISY, NOISY)
    env = play(EGreedy() if eta is None else BOLT(eta=eta), setting, 1).env
    counts, paid = NOISY.counts.copy(), np.zeros((3, 2))
    for t, (x, u, y, r) in enumerate(
        zip(env.states[0], env.actions[0], env.successors[0], env.rewards[0], strict=True)
    ):
        q, totals = np.zeros((3, 2)), counts.sum(axis=2)
        for _ in range(min(5 - t % 5, 43 - t)):
            q = paid / (totals - 2) + (counts @ q.max(axis=1) + (eta or 0) * q.max()) / (totals + (eta or 0))
        assert q[x, u] == pytest.approx(q[x].max())
        counts[x, u, y] += 1
        paid[x, u] += r


@pytest.mark.parametrize(
    "agent", [PSRL(), BAMCP(simulations=300), BFS3(trajectories=20, branching=1, depth=4), UCRL2(scale=0.2)], ids=repr
)
@pytest.mark.ci
def test_planners_invest_only_while_there_is_time(agent):
    """At 0, action 0 pays 1 and action 1 leads to a state that pays 2.5 and stays: worth it with two steps left."""
    test = Distribution(
        probabilities=np.eye(2)[[[0, 1], [1, 1]]],
        rewards={"normal": {"mean": [[1, 0], [2.5, 2.5]], "sd": 0, "noise": 0}},
    )
    prior = Distribution(1e6 * test.counts, {"normal": {"mean": test.rewards[..., 0], "sd": 1e-6, "noise": 1e-6}})
    setting = Procedure(discount=1, horizon=61, reset_every=2).setting(test, prior)
    assert play(agent, setting, 1).env.actions[0, -3::2].tolist() == [1, 0]


def test_the_period_is_the_round_unless_it_is_given():
    assert [with_defaults(agent, GC, Protocol(reset_every=7)).period for agent in (PSRL(), PSRL(period=10))] == [7, 10]


@pytest.mark.parametrize(("name", "epsilon"), [("score", 0), ("total_reward", 0.2), ("regret", 0)])
def test_tuning_goes_by_the_measure(name, epsilon):
    """Exploring pays in the long run alone."""
    prior = Distribution(np.ones((1, 2, 1)), {"normal": {"mean": [[2, 1]], "sd": [[0, 2]], "noise": 0}})
    protocol = Procedure(discount=0.5, horizon=400, measure=name, tuning={"pulls": 6000})
    agent = EGreedy(epsilon={"tune": [0, 0.2]})
    search = Search(agent, protocol.setting(prior, prior), protocol.tuning)
    assert search.winner(search.run()).epsilon == epsilon


@pytest.mark.ci
def test_an_mdp_the_size_of_the_sepsis_benchmark_runs():
    rng, transitions = np.random.default_rng(0), np.zeros((716, 25, 716))
    np.put_along_axis(transitions, rng.integers(716, size=(716, 25, 8)), rng.random((716, 25, 8)), axis=2)
    test = Distribution(probabilities=transitions / transitions.sum(axis=2, keepdims=True), rewards=rng.random(716))
    setting = Procedure(horizon=20).setting(test, prior_for("vague", test))
    block = draw_block(setting, 0)
    for agent in (Random(), QLearning(), EGreedy()):
        outcomes = measure(agent, setting, range(1), lambda *_: block)
        assert 0 < outcomes["discounted_return"][0] < 20 and np.isfinite(outcomes["controls"]).all()
