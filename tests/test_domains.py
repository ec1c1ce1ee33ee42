import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import brlbench
from brlbench import Distribution, Error
from brlbench.agents import Random
from brlbench.engine.procedure import Procedure
from brlbench.problems.domains import DOMAINS, prior_for
from brlbench.problems.files import parse_dat
from brlbench.problems.maze import Maze

ONES = np.ones((3, 2, 3))


def as_dat(problem, start=0):
    def rows(array):
        return ["\t".join(f"{v:g}" for v in array[x, u]) for u in range(problem.actions) for x in range(problem.states)]

    header = ["header"] * 8 + ["DirMultiDistribution", 0, problem.states, problem.actions, start]
    return "".join(f"{line}\n" for line in [*header, *rows(problem.counts), 0, *rows(problem.rewards), 0])


@pytest.mark.parametrize(
    ("name", "states", "value"),
    [
        ("chain", 5, 61.3795),
        ("maze6", 36, 0.3228),
        ("flags56", 56, 1.4021),
        ("flags240", 240, 3.2156),
        ("flags264", 264, 0.7811),
        ("double_loop", 9, 7.2010),
        ("grid5", 25, 1.4386),
        ("grid10", 100, 0.4788),
    ],
)
def test_fixed_mdps_have_their_known_values(name, states, value):
    mdp = brlbench.distribution(name)
    q = brlbench.solve(mdp.sample(np.random.default_rng(0)), mdp.rewards, 0.95)
    assert (mdp.states, q[mdp.start].max()) == (states, pytest.approx(value, abs=5e-5))


def test_the_chains_run_for_238_steps():
    assert Procedure().protocol_for(brlbench.distribution("gc")).horizon == 238


@pytest.mark.parametrize("counts", [[1, 5, 0, 2.5], [0.3, 0.02, 0, 0.5], [40, 1e-3, 0, 7]])
def test_drawn_rows_have_the_moments_of_a_dirichlet(counts):
    counts, n = np.array(counts, float), 40_000
    rows = (
        Distribution(np.tile(counts, (4, 1, 1)), 0)
        .draw_mdps(np.arange(n // 4, dtype=np.uint64) << np.uint64(40))
        .transitions.reshape(n, 4)
    )
    mean = counts / counts.sum()
    second = counts * (counts + 1) / (counts.sum() * (counts.sum() + 1))
    for drawn, expected in ((rows, mean), (rows**2, second)):
        assert (np.abs(drawn.mean(axis=0) - expected) <= 4 * drawn.std(axis=0) / np.sqrt(n)).all()


@pytest.mark.parametrize("count", [1 / 240, 1e-12])
def test_tiny_counts_still_give_probability_vectors(count):
    rows = Distribution(np.full((240, 4, 240), count), 0).sample(np.random.default_rng(0))
    assert rows.min() >= 0
    np.testing.assert_allclose(rows.sum(axis=2), 1)


@pytest.mark.parametrize(
    ("value", "message"),
    [(0, "all zero at state 2, action 1"), (-1, "negative at state 2, action 1"), (np.nan, "NaN at state 2, action 1")],
)
def test_bad_counts_are_named_by_state_and_action(value, message):
    counts = ONES.copy()
    counts[2, 1] = value
    with pytest.raises(Error, match=message):
        Distribution(counts, 0)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (Distribution(ONES, [0, 0, 1]), "rewards differ.*state 0, action 0, next state 2"),
        (Distribution(np.ones((4, 2, 4)), 0), "4 states"),
        (Distribution(probabilities=ONES / 3, rewards=0), "true transitions"),
    ],
)
def test_a_prior_must_suit_its_test(prior, message):
    with pytest.raises(Error, match=message):
        brlbench.evaluate(Random(), test=Distribution(ONES, 0), prior=prior)


def test_relative_priors_take_the_shape_and_rewards_of_the_test():
    test = brlbench.distribution("GDL")
    assert (prior_for("flat", test).counts == 1).all()
    assert (prior_for("vague", test).counts == 1 / 9).all()
    assert (prior_for("vague", test).rewards == test.rewards).all()


@pytest.mark.parametrize("name", ["GDL", "Grid"])
def test_dat_files_are_action_major_and_may_have_windows_line_ends(name):
    problem = brlbench.distribution(name)
    assert parse_dat(as_dat(problem).replace("\n", "\r\n\r\n")).digest == problem.digest
    np.testing.assert_allclose(parse_dat(as_dat(problem, start=-1)).start, 1 / problem.states)


def test_npz_files_hold_arrays_and_never_pickles(tmp_path):
    np.savez(tmp_path / "a.npz", counts=ONES, rewards=ONES, start=2)
    assert brlbench.distribution(tmp_path / "a.npz").start == 2
    np.savez(tmp_path / "b.npz", counts=np.array([{}]), rewards=ONES)
    with pytest.raises(Error, match="pickle"):
        brlbench.distribution(tmp_path / "b.npz")


def test_a_maze_may_be_typed_loosely():
    loose = Maze(maze="\n  s . . f\r\n  . # . .\r\n\r\n  . . t .\r\n  f # . g  \r\n").build()
    assert loose.digest == brlbench.distribution("flags56").digest


@pytest.mark.parametrize("name", DOMAINS)
def test_every_mdp_is_a_gymnasium_environment(name):
    check_env(brlbench.environment(name, seed=0), skip_render_check=True)


def test_an_environment_follows_its_mdp():
    environment = brlbench.environment("double_loop")
    environment.reset()
    assert [environment.step(1)[:2] for _ in range(5)] == [(5, 0), (6, 0), (7, 0), (8, 0), (0, 2)]
