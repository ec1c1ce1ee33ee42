"""Large problems with few successors, against the same problems written out in full."""

import numpy as np
import pytest
from scipy.sparse import csr_array, identity

import brlbench
from brlbench import Distribution, Error, limits
from brlbench.agents import BAMCP, BEB, BOLT, PSRL, EGreedy
from brlbench.beliefs import listing
from brlbench.beliefs.listing import Listing
from brlbench.engine.loop import Play
from brlbench.engine.pool import draw_block
from brlbench.engine.procedure import Procedure
from brlbench.problems.domains import derive, prior_for
from brlbench.problems.stored import from_arrays
from brlbench.problems.terminal import restarting

STATES, ACTIONS = 40, 3


@pytest.fixture
def both(monkeypatch):
    """What `build` makes when lists are thought to pay at any size, and when they are not."""

    def make(build):
        dense = build()
        with monkeypatch.context() as patch:
            patch.setattr(listing, "_SMALL", 0)
            return build(), dense

    return make


def tables(seed=0):
    """Rows of one to five successors. Action 2 is forbidden in every fourth state, and the last state is terminal."""
    rng = np.random.default_rng(seed)
    counts, rewards = np.zeros((STATES, ACTIONS, STATES)), rng.random((STATES, ACTIONS, 1)).repeat(STATES, axis=2)
    for x, u in np.ndindex(STATES, ACTIONS):
        successors = rng.choice(STATES, rng.integers(1, 6), replace=False)
        counts[x, u, successors] = rng.uniform(0.2, 3, len(successors))
        rewards[x, u, [successors[0], rng.integers(STATES)]] = rng.normal(size=2)
    rewards[::4, 2], counts[-1], rewards[-1] = -np.inf, np.eye(STATES)[-1], 0
    return counts, rewards


def random_problem(fixed=False, rewards=None):
    counts, known = tables()
    rewards = known if rewards is None else rewards
    if fixed:
        return Distribution(probabilities=counts / counts.sum(axis=2, keepdims=True), rewards=rewards)
    return Distribution(counts, rewards)


def edge_list(counts, rewards):
    rows = (f"{x},{u},{y},{counts[x, u, y]},{rewards[x, u, y]}\n" for x, u, y in np.argwhere(counts))
    return "state,action,next state,count,reward\n" + "".join(rows)


def test_every_way_to_state_a_problem_means_the_same_in_both_layouts(both, tmp_path):
    counts, rewards = tables()
    (tmp_path / "edges.csv").write_text(edge_list(counts, rewards))
    matrices = [[csr_array(table[:, u]) for u in range(ACTIONS)] for table in (counts, counts * 2 - (counts > 0))]
    for build in [
        random_problem,
        lambda: random_problem(fixed=True),
        lambda: random_problem(rewards=rewards[..., 0]),
        lambda: random_problem(rewards=np.arange(STATES)),
        lambda: random_problem(
            rewards=np.where(rewards > -np.inf, np.random.default_rng(0).random(counts.shape), -np.inf)
        ),
        lambda: random_problem(rewards={"normal": {"mean": 1}}),
        lambda: Distribution(*matrices, axes=["action", "state", "next"]),
        lambda: brlbench.distribution(tmp_path / "edges.csv"),
        lambda: restarting(random_problem()),
        lambda: derive(random_problem(fixed=True), 10, 0.5),
        lambda: prior_for("vague", random_problem()),
    ]:
        listed, dense = both(build)
        for problem in (listed, from_arrays(listed.to_arrays())):
            assert isinstance(problem.assumptions.rows.counts, Listing)
            assert problem.digest == listed.digest
            for name in ("counts", "rewards", "allowed"):
                np.testing.assert_allclose(getattr(problem, name), getattr(dense, name), rtol=1e-14)
        drawn, expected = (problem.draw_mdps(np.ones(1, np.uint64)).dense() for problem in (listed, dense))
        np.testing.assert_allclose(drawn.transitions, expected.transitions, rtol=1e-13)
        np.testing.assert_allclose(drawn.rewards, expected.rewards, rtol=1e-13)


def played(agent, test, prior, **keys):
    setting = Procedure(**keys).setting(test, prior_for(prior, test))
    mdps, values = draw_block(setting, 0)
    run = Play(agent, setting, range(6), mdps.part(slice(6)))
    run.advance(setting.protocol.horizon)
    return run, values[:6]


@pytest.mark.parametrize(
    ("agent", "prior", "keys"),
    [
        (EGreedy(epsilon=0.2), "accurate", {}),
        pytest.param(BAMCP(simulations=30, depth=10), "accurate", {}, marks=pytest.mark.ci),
        (BEB(beta=1), "vague", {"discount": 0.99, "horizon": 150}),
        pytest.param(BEB(beta=1), "vague", {"discount": 1, "horizon": 60, "reset_every": 12}, marks=pytest.mark.ci),
        pytest.param(BOLT(eta=2), "accurate", {}, marks=pytest.mark.ci),
        pytest.param(PSRL(period=5), "vague", {}, marks=pytest.mark.ci),
    ],
)
def test_agents_choose_as_they_do_with_the_exact_dense_solvers(both, agent, prior, keys):
    tests = both(lambda: restarting(random_problem()))
    (listed, listed_values), (dense, dense_values) = (played(agent, test, prior, **keys) for test in tests)
    assert listed.setting.prior.compact().successors is not None
    assert len(np.unique(listed.env.states)) > 10
    np.testing.assert_array_equal(listed.env.actions, dense.env.actions)
    np.testing.assert_array_equal(listed.env.rewards, dense.env.rewards)
    np.testing.assert_allclose(listed_values, dense_values, atol=1e-8)


@pytest.mark.ci
def test_a_trap_does_not_drown_the_other_values(both):
    counts, rewards = tables()
    rewards = np.where(np.isinf(rewards), -1e12, rewards.round(1))
    rewards[7] = -1e12
    tests = both(lambda: Distribution(counts, rewards))
    (listed, listed_values), (dense, dense_values) = (played(EGreedy(), test, "accurate") for test in tests)
    np.testing.assert_array_equal(listed.env.actions, dense.env.actions)
    np.testing.assert_allclose(listed_values, dense_values, rtol=1e-9, atol=1e-8)


def test_controls_narrow_the_interval_and_add_no_bias(both):
    test, _ = both(lambda: restarting(random_problem()))
    score = brlbench.evaluate(EGreedy(), test=test, episodes=600)
    assert abs(score.mean - score.adjusted_mean) < 1.5 * score.half_width
    assert score.adjusted_half_width < score.half_width / 2


def test_a_learner_takes_steps_that_its_test_cannot_make(both):
    test, _ = both(random_problem)
    prior = prior_for("vague", test).with_slots_for(test)
    learner = EGreedy().start(prior, 0.9, np.random.default_rng(0))
    for _ in range(50):
        learner.observe(1, 0, int(prior.rewards[1, 0].argmax()))
    assert learner.act(1) == 0


def test_ten_thousand_states_load_from_an_edge_list_and_play(tmp_path):
    """A ring, on which going forward pays 1 and slips back a tenth of the time."""
    count = 10_000
    rows = (
        f"{x},on,{(x + 1) % count},0.9,1\n{x},on,{x - 1 if x else count - 1},0.1,0\n{x},stay,{x},1,0.5\n"
        for x in range(count)
    )
    (tmp_path / "ring.csv").write_text("state,action,next state,probability,reward\n" + "".join(rows))
    test = brlbench.distribution(tmp_path / "ring.csv")
    score = brlbench.evaluate(EGreedy(), test=test, prior=derive(test, 10), episodes=20)
    assert score.adjusted_mean == pytest.approx(0.9 / 0.05, abs=0.01)
    with pytest.raises(Error, match="GB of memory on 10000 states"):
        brlbench.evaluate(BOLT(eta=1), test=test, prior="vague")


def test_faults_in_a_large_table_are_named_by_their_next_state(monkeypatch):
    monkeypatch.setattr(listing, "_SMALL", 0)
    counts, rewards = tables()
    counts[3, 1, 33] = -1
    with pytest.raises(Error, match="negative at state 3, action 1, next state 33"):
        Distribution(counts, rewards)
    too_many = [csr_array((limits.SPARSE_STATES + 1,) * 2)]
    with pytest.raises(Error, match="past the limit of 60,000 states"):
        Distribution(too_many, [0], axes=["action", "state", "next"])
    with pytest.raises(Error, match="20,000 actions"):  # the engine keeps an action in 16 bits
        Distribution(np.broadcast_to(np.eye(4)[:, None], (4, 2**16 + 1, 4)), [0])


def test_a_prior_need_not_repeat_its_tests_mask():
    count, layout = limits.STATES + 1, {"axes": ["action", "state", "next"]}
    rows, rewards, allowed = [identity(count)] * 2, np.tile([0, 1.0], (count, 1)), np.ones((count, 2), bool)
    allowed[0, 1] = False
    test = Distribution(probabilities=rows, rewards=rewards, allowed=allowed, **layout)
    assert not Procedure().setting(test, Distribution(rows, rewards, **layout)).prior.allowed[0, 1]
    with pytest.raises(Error):
        Procedure().setting(test, Distribution(rows, 2 * rewards, **layout))
