"""Solvers against exact arithmetic, where rewards differ by many orders of magnitude."""

from fractions import Fraction

import numpy as np
import pytest
from conftest import write_study

import brlbench
from brlbench import Distribution, Error
from brlbench.agents import BAMCP, BFS3, BOLT, PSRL, EGreedy, Random
from brlbench.engine.procedure import Procedure
from brlbench.storage.flat import flattened, unflattened
from brlbench.study.expand import read_study

GC = brlbench.distribution("GC")


def exact_q(transitions, rewards, discount):
    """Policy iteration in rational numbers."""
    rational, states = np.vectorize(Fraction, otypes=[object]), np.arange(len(transitions))
    moves, policy = rational(transitions), np.zeros(len(states), int)
    expected = (moves * rational(rewards)).sum(axis=2)
    for _ in range(100):
        system = np.c_[
            np.eye(len(states), dtype=int) - Fraction(discount) * moves[states, policy], expected[states, policy]
        ]
        for x in states:
            system[x] /= system[x, x]
            system[states != x] -= np.outer(system[states != x, x], system[x])
        q = expected + Fraction(discount) * moves @ system[:, -1]
        if (q.max(axis=1) == q[states, policy]).all():
            return q.astype(float)
        policy = q.argmax(axis=1)
    raise AssertionError


@pytest.mark.parametrize("discount", [0.5, 0.95, 0.999, 0.99999])
@pytest.mark.parametrize("size", [1e3, 1e9, 1e15])
@pytest.mark.parametrize("kind", ["unused", "unused gain", "forbidden", "trap"])
def test_a_large_reward_spoils_no_other_value(kind, size, discount):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        transitions = np.zeros((6, 3, 6))
        transitions[:5, :, :5], transitions[5, :, 5] = rng.multinomial(8, [0.2] * 5, (5, 3)) / 8, 1
        rewards = rng.integers(0, 10, transitions.shape) * (1e-5 if seed else 1.0)
        if kind == "forbidden":
            rewards[:4, 0] -= size
        elif kind == "trap":
            transitions[:4, 0], rewards[5] = np.eye(6)[5], -size
        else:
            rewards[0, 0, 5] = size if kind == "unused gain" else -size
        q = brlbench.solve(transitions, rewards, discount)
        np.testing.assert_allclose(q, exact_q(transitions, rewards, discount), rtol=1e-6)


@pytest.mark.parametrize(
    "agent",
    [BOLT(eta=1), EGreedy(), PSRL(), BAMCP(simulations=30, depth=20), BFS3(trajectories=8, branching=2, depth=4)],
    ids=repr,
)
@pytest.mark.ci
def test_a_penalty_that_is_never_paid_changes_no_score(agent):
    rewards = GC.rewards.copy()
    rewards[0, 0, 2] = -1e9
    plain, penalised = (
        brlbench.evaluate(agent, test=test, discount=0.999, horizon=300, episodes=200)
        for test in (GC, Distribution(GC.counts, rewards))
    )
    difference = penalised.returns - plain.returns
    assert abs(difference.mean()) <= 4 * difference.std() / np.sqrt(200)
    assert not isinstance(agent, BOLT | EGreedy) or (difference == 0).mean() > 0.95


def test_rewards_that_drown_in_their_shared_part_are_refused():
    with pytest.raises(Error, match="subtract the part that they share"):
        brlbench.solve(GC.counts / 2, GC.rewards + 1e12, 0.95)
    with pytest.raises(Error, match="subtract the part that they share"):
        brlbench.evaluate(Random(), test=Distribution(GC.counts, GC.rewards + 1e9))


def test_tiny_rewards_get_a_real_horizon():
    tiny, plain = (
        brlbench.evaluate(EGreedy(), test=Distribution(GC.counts, GC.rewards * k), episodes=200) for k in (1e-6, 1)
    )
    assert tiny.mean == pytest.approx(1e-6 * plain.mean, rel=0.002)
    with pytest.warns(UserWarning, match="cut short"):
        Procedure(accuracy=0.001).protocol_for(Distribution(GC.counts, GC.rewards * 1e-6))


def test_work_of_release_1_is_reused_unless_its_rewards_were_lopsided(tmp_path):
    text = (
        "{tests: [GC, Grid, maze6, trap], priors: flat, agents: egreedy, horizon: 9,"
        " distributions: {trap: {from: GC, rewards: [2, 0, -1e9, 0, 10]}}}"
    )
    plan = read_study(write_study(tmp_path, text))
    archived = [unflattened(flattened(cell) | {"revision": "1.1"}) for cell in plan.cells]  # as format1.h5 has them
    assert [old.key == cell.key for old, cell in zip(archived, plan.cells, strict=True)] == [True, True, True, False]
    assert [plan.is_replayable(old) for old in archived] == [True, True, True, False]
