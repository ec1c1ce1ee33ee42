import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import brlbench
from brlbench import Error
from brlbench.engine.pool import draw_block
from brlbench.engine.procedure import Procedure

LANES = 20_000
ALWAYS_0 = np.zeros(LANES, int)


def test_a_lane_keeps_its_mdp_for_an_episode_and_then_draws_another():
    """With p ~ Beta(1, 1), two pulls both pay with chance E[p²] = 1/3, but 1/4 if p is drawn anew."""
    envs = brlbench.environments({"bandit": 2}, LANES, seed=0, horizon=2)
    envs.reset()
    first, second, at_reset, third = (envs.step(ALWAYS_0)[1] for _ in range(4))
    assert not at_reset.any()
    assert [first.mean(), (first * second).mean(), (first * third).mean()] == pytest.approx(
        [1 / 2, 1 / 3, 1 / 4], abs=0.012
    )


def test_steps_follow_the_prior_and_pay_its_rewards():
    prior = brlbench.Distribution([[[1, 3], [1, 0]], [[0, 1], [0, 1]]], [2, 5])
    envs = brlbench.environments(prior, LANES, seed=0, horizon=9, reset_every=2)
    envs.reset()
    states, rewards, *_ = envs.step(ALWAYS_0)
    assert states.mean() == pytest.approx(3 / 4, abs=0.012)
    assert (rewards == np.where(states, 5, 2)).all()
    restarted, *_, info = envs.step(ALWAYS_0)
    assert not restarted.any()
    assert info["next_state"].mean() == pytest.approx(1 - 1 / 4 * 2 / 5, abs=0.012)


@pytest.mark.parametrize(("mode", "ends"), [("NextStep", [2, 6]), (AutoresetMode.SAME_STEP, [2, 5])])
def test_gymnasiums_wrappers_see_whole_episodes(mode, ends):
    envs = RecordEpisodeStatistics(brlbench.environments("GC", 4, horizon=3, autoreset_mode=mode))
    assert isinstance(envs.unwrapped, VectorEnv)
    assert envs.reset()[0] in envs.observation_space
    steps = [envs.step(envs.action_space.sample()) for _ in range(7)]
    assert [t for t, step in enumerate(steps) if step[3].all()] == ends
    assert not any(step[2].any() for step in steps)
    assert steps[2][4]["episode"]["l"].tolist() == [3] * 4
    assert steps[2][4]["episode"]["r"].tolist() == sum(step[1] for step in steps[:3]).tolist()


def test_a_seed_decides_all_and_never_gives_the_pool():
    def states(envs, **seed):
        envs.reset(**seed)
        return [envs.step(np.zeros(50, int))[0].tolist() for _ in range(5)]

    envs = brlbench.environments("GC", 50, seed=1)
    assert (first := states(envs)) != states(envs)
    assert first == states(envs, seed=1) == states(brlbench.environments("GC", 50, seed=np.int64(1)))
    GC = brlbench.distribution("GC")
    pool = draw_block(Procedure(seed=1).setting(GC, GC), 0).mdps.transitions
    dynamics, *_ = envs._kernel.args
    assert not np.isin(dynamics.below[:, 0, 0, 0], pool[:, 0, 0, 0]).any()


def test_misuse_is_named():
    for arguments, cause in [({"lanes": 0}, "lanes"), ({"horizon": 0}, "horizon"), ({"lanes": 10**7}, "GB")]:
        with pytest.raises(Error, match=cause):
            brlbench.environments("GC", **{"lanes": 2} | arguments)
    envs = brlbench.environments("GC", 2)
    with pytest.raises(Error, match="call `reset`"):
        envs.step([0, 0])
    envs.reset()
    for actions, cause in [([0, 3], "actions are 0 to 2"), ([0], "2 integer actions"), ([0.5, 1], "not float64")]:
        with pytest.raises(Error, match=cause):
            envs.step(actions)


def test_a_room_steps_as_its_rules_say():
    """The goal is hidden, so each lane's steps are checked against the hypotheses that they leave."""
    envs, rng = (
        brlbench.environments({"room": 3, "start": 4}, 200, seed=0, horizon=40, reset_every=8),
        np.random.default_rng(0),
    )
    states, goals = envs.reset()[0], np.ones((200, 9), bool)
    for t in range(40):
        assert t % 8 or (states == 4).all()
        for illegal in (5, -1):
            with pytest.raises(Error, match=f"lane 199: illegal action {illegal}"):
                envs.step([1] * 199 + [illegal])
        actions = rng.integers(5, size=200)
        row, column = (np.divmod(states, 3) + np.array([[0, -1, 0, 1, 0], [0, 0, 1, 0, -1]])[:, actions]).clip(0, 2)
        states, rewards, *_, info = envs.step(actions)
        assert (info["next_state"] == 3 * row + column).all() and info["action_mask"].shape == (200, 5)
        goals &= (info["next_state"][:, None] == range(9)) == rewards[:, None]
    assert goals.any(axis=1).all()
    assert set(goals[goals.sum(axis=1) == 1].argmax(axis=1)) == set(range(9))


def test_a_seed_gives_the_steps_that_it_gave_in_1_1_0():
    """Or agents that train on them would get other scores."""
    envs = brlbench.environments("GC", 3, seed=1, horizon=4)
    envs.reset()
    states = [envs.step(np.arange(3))[0].tolist() for _ in range(8)]
    assert states == [[0, 0, 0], [1, 0, 0], [2, 0, 0], [0, 0, 0], [0, 0, 0], [1, 0, 1], [0, 0, 2], [0, 0, 3]]
