"""Mixtures: the posterior, the optimum and its losses, against brute force and the values of independent programs."""

from functools import cache

import numpy as np
import pytest
from conftest import write_study

import brlbench
from brlbench import Distribution, Error, Protocol, agents
from brlbench.agents.optimal import optimal_q, optimal_score
from brlbench.beliefs.mixture import weigh
from brlbench.engine.procedure import Procedure
from brlbench.engine.samples import samples_of
from brlbench.engine.stakes import stakes_of
from brlbench.hidden import walks
from brlbench.kernels.jit import entry
from brlbench.pipeline.verify import replay_samples
from brlbench.problems import hidden
from brlbench.problems.mixture import known_values, mixture_of
from brlbench.storage.archive import Archive
from brlbench.study.expand import read_study

ci = pytest.mark.ci


def door(right):
    """In the hall, actions 0 and 1 open a door, and action 2 asks which is right."""
    moves, rewards = np.zeros((3, 3, 3)), np.full((3, 3), -3.0)
    moves[:, :2, 0], moves[:, 2, 1 + right], moves[:, 2, 2 - right] = 1, 0.9, 0.1
    rewards[:, right], rewards[:, 2] = 1, -0.1
    return {"probabilities": moves.tolist(), "rewards": rewards.tolist()}


DOORS = brlbench.distribution({"mixture": [door(0), door(1)]})


def random_mixture(seed, deterministic=False):
    rng, shape = np.random.default_rng(seed), (4, 3, 2, 3)
    moves = np.eye(3)[rng.integers(3, size=shape[:3])] if deterministic else rng.integers(3, size=shape) + np.eye(3)[0]
    moves, rewards = moves / moves.sum(axis=3, keepdims=True), rng.integers(-1, 2, size=shape).astype(float)
    shared = rng.random(shape[1:3]) < 0.6
    moves[:, shared], rewards[:, shared] = moves[0, shared], rewards[0, shared]
    start, weights = 0 if deterministic else [0.5, 0.5, 0], rng.dirichlet(np.ones(4))
    mdps = [Distribution(None, r, start, probabilities=p) for p, r in zip(moves, rewards, strict=True)]
    return mixture_of(mdps, weights), moves, rewards


def by_histories(mixture, moves, rewards, protocol):
    """Q* with unnormalised weights, by recursion over every history."""

    def q(weights, x, t):
        values = np.zeros(moves.shape[2])
        for u, y in np.ndindex(moves.shape[2:]):
            for r in set(rewards[:, x, u, y]):
                if (after := weights * moves[:, x, u, y] * (rewards[:, x, u, y] == r)).any():
                    values[u] += after.sum() * r + protocol.discount * value(tuple(after), y, t + 1)
        return values

    @cache
    def value(weights, x, t):
        starts = mixture.start_probabilities if t % protocol.round == 0 else np.eye(len(moves[0]))[x]
        return sum(p * q(np.array(weights), s, t).max() for s, p in enumerate(starts) if p and t < protocol.horizon)

    return value(tuple(mixture.weights), 0, 0), q


@pytest.mark.parametrize("seed", range(6))
def test_the_optimum_and_its_q_are_those_of_brute_force(seed):
    (mixture, moves, rewards), protocol = random_mixture(seed), Protocol((0.8, 1)[seed % 2], 5, (0, 2, 3)[seed % 3])
    score, q = by_histories(mixture, moves, rewards, protocol)
    assert optimal_score(mixture, protocol) == pytest.approx(score, abs=1e-8)
    rng, weights, history, expected, y = np.random.default_rng(seed), mixture.weights, [], [], 0
    for t in range(5):
        x, u = y if t % protocol.round else 1, rng.integers(2)
        y = rng.choice(3, p=moves[0, x, u])
        expected.append(q(weights, x, t) / weights.sum())
        history.append((x, u, y, rewards[0, x, u, y]))
        weights = weights * moves[:, x, u, y] * (rewards[:, x, u, y] == rewards[0, x, u, y])
    np.testing.assert_allclose(optimal_q(mixture, protocol, *np.transpose(history)[:, None])[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("problem", "horizon", "optimum"),
    [
        (DOORS, 5, 3.5),
        ({"good_arm": 2, "gap": 0.2}, 100, 57.6879),
        ({"good_arm": 2, "gap": 0.5}, 100, 74.0),
        ({"good_arm": 2, "gap": 0.8}, 100, 89.375),
        ("good_arm_easy", 100, 72.0001),
        pytest.param("good_arm_hard", 100, 52.5657, marks=ci),
    ],
    ids=str,
)
def test_optima_of_independent_programs(problem, horizon, optimum):
    assert optimal_score(brlbench.distribution(problem), Protocol(1, horizon)) == pytest.approx(optimum, abs=6e-5)


@pytest.mark.parametrize("mixture", [hidden.arms([0.7, 0.5, 0.2]), hidden.room(3, 4, miss=-0.5)], ids=repr)
def test_symmetries_change_no_value(mixture, monkeypatch):
    protocol, shape = Protocol(1, 7, 4), (1, 7)
    results = brlbench.compare(["random"], test=mixture, episodes=1, progress=False, **protocol._asdict())
    steps = results.replay(results.summary.cell[0], 0).steps
    history = [np.broadcast_to(steps[name], shape) for name in ("state", "action", "next_state", "reward")]
    merged = optimal_q(mixture, protocol, *history)
    monkeypatch.setattr(
        "brlbench.hidden.symmetry._signatures", lambda m, *_: np.random.default_rng().random(len(m.weights))
    )
    np.testing.assert_allclose(
        merged, optimal_q(mixture.subset(range(len(mixture.weights))), protocol, *history), atol=1e-5
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_floor_and_the_ceiling_hold_the_optimum(seed):
    mixture = random_mixture(seed, deterministic=True)[0]
    if seed % 3:
        goals = np.random.default_rng(seed).choice(16, 7, replace=False).tolist()
        mixture = hidden.room(4, seed, goals, miss=-0.2) if seed % 3 == 1 else hidden.key_to_door(2, 0)
    protocol = Protocol((0.9, 1)[seed % 2], 9, (0, 4)[seed // 6])
    exact, told = optimal_score(mixture, protocol), known_values(mixture, protocol) @ mixture.weights
    assert (
        walks.best_walks(mixture, protocol, 50).score - 1e-7
        < exact
        < walks.ceiling_of(mixture, protocol) + 1e-7
        < told + 2e-7
    )


@pytest.mark.parametrize(
    ("name", "keys", "floor", "ceiling", "told"),
    [
        ("dark_room", {"horizon": 20}, 210 / 81, 210 / 81, None),
        pytest.param("varibad_grid", {}, 37.2142857, 37.2142857, 44.2857, marks=ci),
        pytest.param("dark_room", {}, 132.333, 135.494, 165.432, marks=ci),
        pytest.param("dark_room10", {}, 3638.11, 3638.11, 3679.6, marks=ci),
    ],
)
@pytest.mark.ci
def test_brackets_of_independent_programs(name, keys, floor, ceiling, told):
    room = brlbench.distribution(name)
    protocol = room.protocol._replace(**keys)
    assert walks.ceiling_of(room, protocol) == pytest.approx(ceiling, abs=5e-4)
    found = walks.best_walks(room, protocol, walks.BEAM).score
    assert floor - 1e-6 <= found <= ceiling + 1e-6
    assert not told or known_values(room, protocol).mean() == pytest.approx(told, abs=5e-4)
    played = brlbench.evaluate(agents.BeamSearch(), test=room, episodes=2000, **keys)
    assert played.adjusted_mean == pytest.approx(found, abs=2 * played.adjusted_half_width)


@ci
def test_the_grid_of_varibad_is_solved_and_played():
    grid = brlbench.distribution("varibad_grid")
    assert optimal_score(grid, grid.protocol) == pytest.approx(37.2142857)
    played = brlbench.evaluate(agents.Optimal(), test=grid, episodes=4000)
    assert played.adjusted_mean == pytest.approx(37.2142857, abs=2 * played.adjusted_half_width)


@pytest.mark.parametrize(
    ("test", "agent", "episodes", "score", "half_width"),
    [
        ("varibad_grid", agents.Random(), 20_000, -4.66189, 0),
        ("varibad_grid", agents.PSRL(), 20_000, 7.74, 0.08),
        ("varibad_grid", agents.PSRL(period=1), 4000, 24.95, 0.08),
        ("dark_room", agents.Random(), 10_000, 2.46914, 0),
        ("dark_room", agents.PSRL(), 4000, 39.3, 0.5),
        pytest.param("dark_room", agents.PSRL(period=1), 2000, 68.9, 1.0, marks=ci),
        ("dark_room10", agents.Random(), 1000, 40, 0),
        ("good_arm_hard", agents.Random(), 1000, 44, 0),
        ("good_arm_easy", agents.Random(), 1000, 37.5, 0),
    ],
    ids=str,
)
def test_scores_of_independent_programs(test, agent, episodes, score, half_width):
    ours = brlbench.evaluate(agent, test=test, episodes=episodes)
    assert abs(ours.adjusted_mean - score) < 2 * np.hypot(half_width, ours.adjusted_half_width) < 0.12 * abs(score)


@pytest.mark.parametrize("period", [1, 15, 22])
def test_psrl_in_a_room_takes_the_steps_of_the_general_sampler(period):
    keys = {"test": "varibad_grid", "prior": {"from": "varibad_grid", "hypotheses": [0, 4, 9, 20]}, "episodes": 100}
    samplers = agents.PSRL(period=period), agents.NaiveBayes(samples=1, period=period)
    ours, general = (brlbench.evaluate(each, **keys) for each in samplers)
    assert (ours.mean, ours.adjusted_mean) == (general.mean, general.adjusted_mean)


@entry
def _weigh(posterior):
    weigh(posterior)


def weights_after(prior, steps):
    learner = agents.PSRL().start(prior, 0.9, np.random.default_rng(0))
    for step in steps:
        learner.observe(*step)
    _weigh(posterior := learner._memory.belief.excess.rows)
    return posterior.weights


def test_transitions_and_rewards_are_evidence_together():
    np.testing.assert_allclose(weights_after(DOORS, [(0, 2, 1, -0.1)] * 2), [81 / 82, 1 / 82])
    np.testing.assert_allclose(weights_after(DOORS, [(0, 2, 1, -0.1), (1, 0, 0, -3)]), [0, 1])
    noisy = [
        {"probabilities": [[[1]]], "rewards": {"normal": {"mean": m, "sd": 0, "noise": s}}} for m, s in [(0, 1), (1, 2)]
    ]
    densities = [0.3 * np.exp(-(0.4**2) / 2), 0.7 * np.exp(-(0.3**2) / 2) / 2]
    found = weights_after(brlbench.distribution({"mixture": noisy, "weights": [3, 7]}), [(0, 0, 0, 0.4)])
    np.testing.assert_allclose(found, densities / np.sum(densities))


def test_a_truth_outside_the_prior_keeps_the_hypotheses_that_are_least_contradicted():
    both_wrong = [(0, 2, 2, -0.1), (0, 0, 0, -3), (0, 1, 0, -3)]
    np.testing.assert_allclose(weights_after(DOORS, both_wrong), [0.1, 0.9])
    np.testing.assert_allclose(weights_after(DOORS, [*both_wrong, (0, 1, 0, -3), (0, 0, 2, 7)]), [1, 0])


def slow(agent):
    return pytest.param(agent, marks=ci)


@pytest.mark.parametrize(
    "agent",
    [
        agents.Optimal(),
        agents.EGreedy(epsilon=0.05),
        agents.BOSS(samples=2, visits=1),
        slow(agents.Softmax(temperature=0.1)),
        slow(agents.Bonus(scale=0.2)),
        slow(agents.VDBE(sigma=5, epsilon=0.1)),
        slow(agents.Formula(formula="Qmean + 0 * Qself")),
        slow(agents.BAMCP(simulations=300)),
        slow(agents.BFS3(trajectories=30, branching=3, depth=3)),
    ],
    ids=repr,
)
@pytest.mark.ci
def test_agents_learn_the_door_and_survive_a_truth_outside_their_prior(agent):
    keys = {"discount": 1, "horizon": 12, "reset_every": 6, "episodes": 400}
    score = brlbench.evaluate(agent, test=DOORS, **keys)
    assert 6 < score.adjusted_mean < optimal_score(DOORS, Protocol(1, 12, 6)) + 2 * score.adjusted_half_width
    assert np.isfinite(brlbench.evaluate(agent, test=DOORS.subset([0]), prior=DOORS.subset([1]), **keys).adjusted_mean)


@pytest.mark.parametrize(
    ("agent", "why"),
    [
        (agents.BEB(beta=1), "goes by counts"),
        (agents.BOLT(eta=1), "adds to counts"),
        (agents.SmartSampler(epsilon=1), "a mixture"),
        (agents.Gittins(discount=0.9), "independent"),
        (agents.LearnedValue(), "a mixture does not have"),
        (agents.BeamSearch(), "no chance in them"),
    ],
    ids=repr,
)
def test_the_other_agents_say_why_not(agent, why):
    with pytest.raises(Error, match=why):
        brlbench.evaluate(agent, test="good_arm_easy")


def test_the_adjusted_score_is_unbiased():
    """Random play's value is known in closed form."""
    mixture, moves, rewards = random_mixture(1)
    values = np.zeros((4, 3))
    for _ in range(10):
        values = (moves * (rewards + 0.9 * values[:, None, None])).sum(axis=3).mean(axis=2)
    score = brlbench.evaluate(agents.Random(), test=mixture, discount=0.9, horizon=10, episodes=100_000)
    truth = mixture.weights @ values @ mixture.start_probabilities
    assert abs(score.adjusted_mean - truth) < 2 * score.adjusted_half_width < 1.9 * score.half_width


STUDY = """
    tests: [small, arms, held out]
    priors: [accurate, vague]
    agents: [random, psrl]
    discount: 1
    horizon: 24
    reset_every: 6
    episodes: 400
    optimum: {episodes: 4000}
    distributions:
      small: {room: 4, start: 0, goals: [3, 12, 15], hit: 1, miss: -0.1}
      arms: {good_arm: 3, gap: 0.3}
      held out: {from: dark_room10, hypotheses: [0, 1, 2]}
"""


def test_losses_sharpen_the_score_and_give_its_share(archive_of):
    results = brlbench.load(path := archive_of(STUDY))
    summary = results.summary.set_index(["test", "prior", "agent"])
    assert set(summary.gap_kind) == {"exact"}
    assert (abs(summary["mean"] - summary.adjusted_mean) < 2 * (summary.half_width + summary.adjusted_half_width)).all()
    assert (summary.adjusted_half_width < summary.half_width / 2)["arms"].all()
    random = summary.xs("random", level="agent")
    assert (abs(random.share) < 2 * random.share_half_width).all()
    best, row = (
        results.optimum.set_index(["test", "kind"]).value["arms", "exact"],
        summary.loc["arms", "accurate", "psrl"],
    )
    assert row.share == pytest.approx((row.adjusted_mean - 24 * 0.45) / (best - 24 * 0.45), abs=row.share_half_width)
    steps = results.replay(row.cell, 3).steps
    assert best - steps.loss.sum() == pytest.approx(
        results.episodes.set_index(["cell", "episode"]).adjusted_return[row.cell, 3]
    )
    assert not any(different for _, different in replay_samples(Archive(path), 1))
    assert all(problem.digest == digest for digest, problem in results.plan.distributions.items())


def test_sharpened_intervals_allow_for_a_blunder_that_no_episode_made():
    test, rng = brlbench.distribution("good_arm_hard"), np.random.default_rng(0)
    stakes, truth = stakes_of(Procedure().setting(test, test)), 52.5 - 0.03 * 10
    outcomes = (
        {"discounted_return": rng.normal(truth, 6, 20), "sharpened_return": 52.5 - 10.0 * (rng.random(20) < 0.03)}
        for _ in range(300)
    )
    found = [samples_of(each, stakes)["adjusted_return"].estimate() for each in outcomes]
    assert np.mean([abs(mean - truth) <= half_width for mean, half_width in found]) >= 0.93


def test_a_mixture_with_too_many_beliefs_gets_a_floor_and_a_ceiling(archive_of):
    results = brlbench.load(archive_of("{tests: dark_room, horizon: 20, agents: psrl, episodes: 100, optimum: true}"))
    assert results.optimum.value.tolist() == pytest.approx([210 / 81] * 3) and not results.optimum.half_width.any()
    with pytest.raises(Error, match=r"past the exact optimum's limit of .* beliefs"):
        brlbench.evaluate(agents.Optimal(), test="dark_room")


def test_particles_make_any_family_a_prior_and_are_not_its_pool():
    particles = brlbench.distribution("GC", particles=300)
    np.testing.assert_allclose(particles.counts, brlbench.distribution("GC").counts / 2, atol=0.07)
    results = brlbench.compare(["psrl"], test="GC", prior=particles, episodes=200, horizon=30, progress=False)
    truth = results.replay(results.summary.cell[0], 0).transitions
    assert not any(np.allclose(particles.hypothesis(k).counts, truth) for k in range(300))
    seas = {"sea": {"deep_sea": 3}, "guess": {"from": "sea", "particles": 500}}
    keys = {"test": "sea", "prior": "guess", "distributions": seas, "discount": 1, "horizon": 60, "episodes": 60}
    learning, random = brlbench.compare(["psrl", "random"], progress=False, **keys).summary.adjusted_mean
    assert learning > 15 > 5 > random


@pytest.mark.parametrize("name", ["varibad_grid", "key_to_door", "good_arm_hard"])
def test_hidden_tasks_serve_for_training(name):
    problem, many = brlbench.distribution(name), brlbench.environments(name, 300, seed=0)
    many.reset()
    rng = np.random.default_rng(0)
    steps = [many.step(rng.integers(problem.actions, size=300)) for _ in range(problem.protocol.horizon)]
    assert steps[-1][3].all() and not steps[-2][3].any()
    totals, score = sum(step[1] for step in steps), brlbench.evaluate(agents.Random(), test=name, episodes=300)
    assert abs(totals.mean() - score.mean) < 3 * score.half_width


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{mixture: [chain, chain], weights: [1, -1]}", "must be positive"),
        ("{mixture: [chain, chain], weights: [0, 1]}", "must be positive"),
        ("{mixture: [chain, chain], weights: 1}", "2 hypotheses but 1 weights"),
        ("{mixture: [chain, riverswim]}", "hypothesis 1 is <fixed MDP: 6 states"),
        ("{mixture: [chain, GC]}", "hypothesis 1 must be one fixed MDP"),
        ("{mixture: [mine]}", "derived from itself"),
        ("{room: 3, goals: [2, 9]}", "goal 9 is outside the room, whose cells are 0 to 8"),
        ("{room: 3, start: -1}", "start -1 is outside"),
        ("{room: 1000}", "past the limit"),
        ("{arms: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]}", "362,880 hypotheses .* limit of 50,000"),
        ("{from: dark_room, hypotheses: [81]}", "numbered from 0 to 80"),
        ("{from: GC, hypotheses: [1]}", "'GC' is none"),
        ("{from: GC, particles: 1e6}", "limit of 50,000"),
        ("{from: dark_room, scale: 2}", "no counts to derive from"),
    ],
)
def test_bad_input_names_the_cause(tmp_path, entry, message):
    with pytest.raises(Error, match=message):
        read_study(
            write_study(tmp_path, f"{{tests: mine, priors: vague, agents: random, distributions: {{mine: {entry}}}}}")
        )


def one_state(*pays):
    return {"probabilities": [[[1]] * len(pays)], "rewards": [pays]}


def test_rewards_that_differ_by_rounding_tell_nothing():
    """The second arm is worth trying: it pays 1 half of the time, and else 0, after which the first is better."""
    mixture = brlbench.distribution({"mixture": [one_state(0.3, 1), one_state(0.1 + 0.2, 0)]})
    protocol, expected = Protocol(1, 10), (10 + 9 * 0.3) / 2
    assert optimal_score(mixture, protocol) == pytest.approx(expected)
    assert walks.best_walks(mixture, protocol, 10).score == pytest.approx(expected)
    assert optimal_score(hidden.room(2, 0, hit=0.1 + 0.2, miss=0.3), protocol) == pytest.approx(3)


@pytest.mark.parametrize(("trap", "shared"), [(1e4, 0), (1e12, 0), (1, 1e4)])
def test_large_rewards_do_not_hide_a_small_loss(trap, shared):
    def mdp(*pays):
        moves = np.eye(2)[[[0, 0, 1], [1, 1, 1]]]
        return {"probabilities": moves, "rewards": shared + np.array([[*pays, 0], [-trap] * 3])}

    mixture, stay = brlbench.distribution({"mixture": [mdp(0.6, 0.4), mdp(0.4, 0.6)]}), np.zeros((1, 100), int)
    q = optimal_q(mixture, Protocol(1, 100), stay, stay, stay, np.full(stay.shape, shared + 0.4))[0]
    assert q[1:, 1] - q[1:, 0] == pytest.approx([0.2] * 99)


def test_a_ceiling_outlasts_a_discount_that_underflows():
    room = hidden.room(3, 0)
    short, long = (walks.ceiling_of(room, Protocol(0.1, horizon, 5)) for horizon in (20, 400))
    assert long == pytest.approx(short) and walks.ceiling_of(room, Protocol(0, 20, 5)) == pytest.approx(1 / 9)


def test_a_mixture_keeps_the_time_limit_of_its_hypotheses():
    lakes = [{"gymnasium": "FrozenLake-v1", "options": {"max_episode_steps": steps}} for steps in (70, 50)]
    assert Procedure(discount=0.99).protocol_for(brlbench.distribution({"mixture": lakes})).horizon == 50


def test_a_belief_learns_from_a_reward_in_single_precision():
    belief = brlbench.distribution("varibad_grid").belief()
    belief.update(1, 2, 2, np.float32(-0.1))
    assert belief.mean()[1][1, 2, 2] == -0.1


def test_files_that_number_their_names_differently_do_not_go_together(tmp_path):
    def file(name, first, second, weight="probability"):
        rows = f"hall,left,{first},1,0\nhall,right,{second},1,0\nred,left,hall,1,1\nblue,left,hall,1,1\n"
        (tmp_path / name).write_text(f"state,action,next state,{weight},reward\n{rows}")
        return {"file": tmp_path / name}

    one, other = file("one.csv", "red", "blue"), file("other.csv", "blue", "red")
    with pytest.raises(Error, match="two hypotheses give 'blue' different numbers"):
        brlbench.distribution({"mixture": [one, other]})
    for test in (one, {"mixture": [one, one]}):
        with pytest.raises(Error, match="the prior and the test give 'blue' different numbers"):
            brlbench.evaluate(agents.Random(), test=test, prior=file("prior.csv", "blue", "red", "count"))
    brlbench.evaluate(agents.Random(), test=one, prior=file("prior.csv", "red", "blue", "count"), episodes=2)
