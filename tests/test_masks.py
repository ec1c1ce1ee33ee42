"""A forbidden action does not exist, and rewards are paid as they are listed."""

import gymnasium
import numpy as np
import pytest

import brlbench
from brlbench import Distribution, Error, agents

COUNTS = np.array([[[3, 1, 0], [1, 0, 1]], [[1, 1, 1], [0, 1, 2]], [[2, 0, 1], [1, 1, 0]]], float)
REWARDS = np.array([[-1, -2], [-3, -1], [-2, -0.5]])
ALLOWED = np.array([[0, 1, 0, 1], [1, 1, 0, 0], [0, 0, 1, 1]], bool)


def padded(table, allowed=ALLOWED, filler=50.0):
    """The same actions, among forbidden ones that would pay far more."""
    wide = np.full((*allowed.shape, *np.shape(table)[2:]), filler)
    wide[allowed] = np.reshape(table, (-1, *np.shape(table)[2:]))
    return wide


PLAIN, MASKED = Distribution(COUNTS, REWARDS), Distribution(padded(COUNTS), padded(REWARDS), allowed=ALLOWED)
ROUNDS = {"discount": 1, "reset_every": 4}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.ci)


@pytest.mark.parametrize(
    ("agent", "keys"),
    [
        (agents.Random(), {}),
        (agents.EGreedy(epsilon=0.3), {}),
        (agents.Softmax(temperature=1), {}),
        (agents.PSRL(period=2), {}),
        (agents.QLearning(), {}),
        (agents.BAMCP(simulations=20, depth=5), {}),
        slow(agents.EGreedy(epsilon=0.3), ROUNDS),
        slow(agents.BEB(beta=1), {}),
        slow(agents.Bonus(), {}),
        slow(agents.VDBE(sigma=1, delta=0.5), {}),
        slow(agents.Formula(formula="1/Qmean"), {}),
        slow(agents.Formula(formula="log(Qmean)"), {}),  # undefined for every action
        slow(agents.BOLT(eta=2), {}),
        slow(agents.BOLT(eta=2), ROUNDS),
        slow(agents.BFS3(trajectories=4, branching=2, depth=3), {}),
        slow(agents.BOSS(), ROUNDS),
        slow(agents.SmarterSampler(epsilon=0.1, delta=1), {}),
        slow(agents.UCRL2(scale=0), ROUNDS),
    ],
    ids=repr,
)
@pytest.mark.ci
def test_an_agent_scores_as_if_forbidden_actions_were_not_there(agent, keys):
    plain, masked = (brlbench.evaluate(agent, test=test, horizon=12, episodes=4000, **keys) for test in (PLAIN, MASKED))
    margin = 2 * np.hypot(plain.adjusted_half_width, masked.adjusted_half_width)
    assert abs(plain.adjusted_mean - masked.adjusted_mean) < margin < 0.5
    assert abs(masked.mean - masked.adjusted_mean) < 2 * masked.half_width


@pytest.mark.ci
@pytest.mark.parametrize("agent", [agents.UCB1(), agents.Gittins()], ids=repr)
def test_index_policies_leave_forbidden_arms_alone(agent):
    arms = Distribution(np.ones((1, 3, 1)), {"bernoulli": {}}, allowed=[[0, 1, 1]])
    plain, masked = (brlbench.evaluate(agent, test=test, horizon=20, discount=0.8) for test in ("bandit2", arms))
    assert abs(plain.mean - masked.mean) < 2 * np.hypot(plain.half_width, masked.half_width)


@pytest.mark.ci
@pytest.mark.parametrize("exact", [True, False])
def test_the_optimum_is_that_of_the_allowed_actions(exact):
    efforts = {"samples": 20_000, "scenarios": 100, "exact": exact}
    plain, masked = (
        brlbench.compare(["optimal"], test=test, horizon=4, optimum=efforts, progress=False) for test in (PLAIN, MASKED)
    )
    assert list(plain.optimum.kind) == list(masked.optimum.kind)
    assert (abs(plain.optimum.value - masked.optimum.value) <= 3 * plain.optimum.half_width + 1e-9).all()
    assert abs(masked.summary.gap[0]) < 2 * masked.summary.gap_half_width[0] + 0.01


def test_a_solver_that_takes_care_obeys_the_mask():
    rewards = padded(REWARDS, filler=-np.inf)
    rewards[1, 0] = -1e12
    prior = Distribution(padded(COUNTS), rewards)
    q = brlbench.solve(prior.counts / prior.counts.sum(axis=2, keepdims=True), prior.rewards, 0.95)
    learner = agents.EGreedy().start(prior, 0.95, np.random.default_rng(0))
    assert (np.isfinite(q) == ALLOWED).all()
    assert [learner.act(x) for x in range(3)] == list(q.argmax(axis=1))


@pytest.mark.parametrize("rows", [["a,bad,a,1,0", "a,good,a,1,1"], ["a,good,a,1,1", "a,bad,a,1,0"]])
def test_random_play_owes_nothing_to_the_order_of_rows_and_the_archive_keeps_the_mask(tmp_path, rows):
    (path := tmp_path / "m.csv").write_text("\n".join(["s,a,next,p,r", *rows, "b,x,b,1,1", "b,y,b,1,1"]))
    results = brlbench.compare(["random"], test=path, prior="flat", discount=1, horizon=100, progress=False)
    assert results.summary["mean"][0] == pytest.approx(50, abs=0.5)
    assert set(results.replay(results.summary.cell[0], 0).steps.action) == {0, 1}


def test_a_prior_is_told_what_its_test_forbids():
    prior = Distribution(np.ones((3, 4, 3)), {"normal": {}})
    assert brlbench.evaluate(agents.Random(), test=MASKED, prior=prior, horizon=12).mean < 0


class First(brlbench.Agent):
    def start(self, prior, discount, rng):
        return self

    def act(self, state):
        return 0

    def observe(self, state, action, next_state):
        pass


def test_a_broken_mask_is_named():
    message = r"action 0 is forbidden in state 0, where `prior.allowed\[state\]` has only 1, 3"
    with pytest.raises(Error, match=rf"First\(\) failed in episode 0, step 0: {message}"):
        brlbench.evaluate(First(), test=MASKED)
    one, many = brlbench.environment(MASKED), brlbench.environments(MASKED, 2)
    assert one.reset()[1]["action_mask"].tolist() == [0, 1, 0, 1] == many.reset()[1]["action_mask"][1].tolist()
    for step in (lambda: one.step(0), lambda: many.step([1, 0])):
        with pytest.raises(Error, match=message):
            step()
    states, *_, info = many.step([1, 3])
    assert (info["action_mask"] == ALLOWED[states]).all()


ARMS = "s,a,next,{},r\n0,0,0,0.5,1\n0,0,0,0.3,0\n0,0,0,0.2,-4\n0,1,0,1,0.25\n"


def test_listed_rewards_are_paid_with_their_chances(tmp_path):
    (path := tmp_path / "arms.csv").write_text(ARMS.format("p"))
    results = brlbench.compare(["random"], test=path, prior="flat", discount=1, horizon=4000, episodes=60)
    paid = results.replay(results.summary.cell[0], 0).steps.reward.value_counts(normalize=True)
    assert paid.to_dict() == pytest.approx({0.25: 0.5, 1: 0.25, 0: 0.15, -4: 0.1}, abs=0.025)
    row = results.summary.iloc[0]
    assert row.adjusted_mean == pytest.approx(4000 * (0.25 - 0.3) / 2, abs=2 * row.adjusted_half_width)
    with pytest.raises(Error, match="Bernoulli prior needs rewards from 0 to 1"):
        brlbench.evaluate(agents.Random(), test=path, prior="bandit2")
    path.write_text(ARMS.format("count"))
    with pytest.raises(Error, match="state 0, action 0 has several rewards"):
        brlbench.distribution(path)


def test_the_slippery_cliff_pays_what_gymnasium_pays():
    cliff = brlbench.distribution(gymnasium.make("CliffWalkingSlippery-v1"), terminal="restart")
    many, one = brlbench.environments(cliff, 500, seed=0), brlbench.environment(cliff)
    many.reset()
    assert set(many.step(np.zeros(500, int))[1]) == {-1, -100}
    assert {one.reset(seed=seed) and one.step(0)[1] for seed in range(30)} == {-1, -100}


@pytest.mark.parametrize("source", ["masked", "listed", "coins"])
def test_an_exported_environment_is_read_back(tmp_path, source):
    (path := tmp_path / "arms.csv").write_text(ARMS.format("p"))
    first = brlbench.environment({"masked": MASKED, "listed": path, "coins": {"bandit": 3}}[source], seed=1)
    second = brlbench.environment(first)
    for x, actions in first.P.items():
        assert actions.keys() == second.P[x].keys()
        for u, outcomes in actions.items():
            np.testing.assert_allclose(sorted(outcomes), sorted(second.P[x][u]))


def test_environments_take_what_gymnasium_takes():
    one = brlbench.environment("double_loop")
    one.reset(seed=np.uint64(3))
    assert one.step(True)[0] == 5

    def first_rewards(seeds):
        many = brlbench.environments("random_mdp", len(seeds))
        many.reset(seed=seeds)
        return list(many.step([False] * len(seeds))[1])

    assert first_rewards([5, 6, 7])[::-1] == first_rewards([7, 6, 5]) != first_rewards([5, 6, 7])
