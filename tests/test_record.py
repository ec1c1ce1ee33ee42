"""`record` writes what was played, with the right labels, whatever interrupts it."""

import json
import runpy
import signal
import subprocess
import sys
from functools import cache
from importlib.util import find_spec

import h5py
import numpy as np
import pytest
from conftest import BIN, ROOT, command, require, wait_for
from scipy.sparse import csr_array

import brlbench
from brlbench import Error
from brlbench.agents import PSRL, EGreedy
from brlbench.engine.survey import pool_mdps
from brlbench.histories import file, recording

ROOM = {"room": 3, "start": 0, "goals": [2, 4, 7, 8], "hit": 1, "miss": -0.1}
ROUNDS = {"discount": 1, "horizon": 10, "reset_every": 4}  # the last round is short


def recorded(path, agent="random", test=ROOM, **keys):
    keys = (ROUNDS if test is ROOM else {}) | {"episodes": 50, "cores": 1} | keys
    with h5py.File(brlbench.record(agent, test=test, path=path, **keys)) as histories:
        return {name: dataset[:] for name, dataset in file.datasets_of(histories).items()}


def are_equal(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def first_best(q):
    return (q >= q.max() - 1e-9).argmax()


def test_solve_takes_a_horizon():
    """Staying pays 1. Moving on pays nothing, and leads to where each step pays 3."""
    transitions, rewards = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [3, -np.inf]]
    assert brlbench.solve(transitions, rewards, 1, horizon=1).tolist() == [[1, 0], [3, -np.inf]]
    assert brlbench.solve(transitions, rewards, 1, horizon=3).tolist() == [[4, 6], [9, -np.inf]]
    assert brlbench.solve(transitions, rewards, 0.5, 60) == pytest.approx(brlbench.solve(transitions, rewards, 0.5))
    with pytest.raises(Error, match="a discount of 1 needs a horizon"):
        brlbench.solve(transitions, rewards, 1)
    for wrong in (0, 2.5, True, "many"):
        with pytest.raises(Error, match="horizon: "):
            brlbench.solve(transitions, rewards, 1, wrong)


def test_a_room_has_its_steps_rounds_and_experts(tmp_path):
    found, room = recorded(tmp_path / "h.h5"), brlbench.distribution(ROOM)
    assert set(found["hypotheses"]) == {0, 1, 2, 3}
    assert (found["dones"] == np.isin(range(10), [3, 7, 9])).all()
    assert (found["states"] == np.where(np.arange(10) % 4, np.roll(found["next_states"], 1, axis=1), 0)).all()
    for i, number in enumerate(found["hypotheses"]):
        mdp, x, u, y = room.hypothesis(number), found["states"][i], found["actions"][i], found["next_states"][i]
        assert mdp.counts[x, u, y].all() and (mdp.rewards[x, u, y] == found["rewards"][i]).all()
        left = [4, 3, 2, 1, 4, 3, 2, 1, 2, 1]
        best = [first_best(brlbench.solve(mdp.counts, mdp.rewards, 1, left[t])[x[t]]) for t in range(10)]
        assert found["expert_actions"][i].tolist() == best


def test_experts_heed_each_mdp_the_discount_and_the_mask_and_no_mdp_is_the_pools(tmp_path, monkeypatch):
    rng, drawn = np.random.default_rng(0), []
    allowed = np.array([[False, True, True], [True, True, True], [True, False, True], [True, True, True]])
    test = brlbench.Distribution(np.full((4, 3, 4), 0.3), rng.normal(size=(4, 3, 4)), allowed=allowed)
    labelled = recording._labelled
    monkeypatch.setattr(recording, "_labelled", lambda run, q: drawn.append(run.mdps) or labelled(run, q))
    found = recorded(tmp_path / "h.h5", test=test, discount=0.5, horizon=60, episodes=8)
    transitions = np.concatenate([mdps.transitions for mdps in drawn])
    for i, t in np.ndindex(8, 60):
        q = brlbench.solve(transitions[i], test.rewards, 0.5, 60 - t)
        assert found["expert_actions"][i, t] == first_best(q[found["states"][i, t]])
    assert not set(transitions[:, 1, 0, 0]) & set(pool_mdps(test, 1, range(1000)).transitions[:, 1, 0, 0])
    assert "bayes_q" not in found


@pytest.mark.parametrize("test", ["bandit2", {"good_arm": 2, "gap": 0.4}])
def test_bayes_q_is_that_of_a_plain_recursion(test, tmp_path):
    def chance(counts, arm):
        if test == "bandit2":
            return (1 + counts[arm][1]) / (2 + sum(counts[arm]))
        odds = (7 / 3) ** (counts[arm][1] - counts[arm][0] - counts[1 - arm][1] + counts[1 - arm][0])
        return 0.3 + 0.4 * odds / (1 + odds)

    def after(counts, arm, reward):
        return tuple(tuple(n + ((a, r) == (arm, reward)) for r, n in enumerate(row)) for a, row in enumerate(counts))

    @cache
    def q(counts, arm):
        if np.sum(counts) == 6:
            return 0
        lost, won = (r + 0.9 * max(q(after(counts, arm, r), u) for u in (0, 1)) for r in (0, 1))
        return lost + chance(counts, arm) * (won - lost)

    found = recorded(tmp_path / "h.h5", test=test, discount=0.9, horizon=6)
    for actions, rewards, values in zip(found["actions"], found["rewards"], found["bayes_q"], strict=True):
        counts = (0, 0), (0, 0)
        for t in range(6):
            assert values[t] == pytest.approx([q(counts, 0), q(counts, 1)], rel=1e-6)
            counts = after(counts, actions[t], rewards[t])


class Steady(brlbench.Agent):
    action: int

    def start(self, prior, discount, rng):
        return self

    def act(self, state):
        return self.action

    def observe(self, state, action, next_state, reward):
        pass


def test_an_instance_continues_its_own_recording_and_no_others(tmp_path, monkeypatch):
    played, play = [], recording._play

    def interrupted(context, cell, choice, episodes, bayes_q):
        played.extend(episodes)
        if played.count(16) == 1 and 16 in episodes:
            raise KeyboardInterrupt
        return play(context, cell, choice, episodes, bayes_q)

    monkeypatch.setattr(recording, "_STEPS_A_TASK", 80)
    monkeypatch.setattr(recording, "_play", interrupted)
    for action, firsts in ((1, 1), (2, 2)):
        played.clear()
        with pytest.raises(KeyboardInterrupt):
            recorded(tmp_path / f"{action}.h5", Steady(action=1))
        assert (recorded(tmp_path / f"{action}.h5", Steady(action=action))["actions"] == action).all()
        assert played.count(0) == firsts


def test_an_interrupted_recording_continues_and_a_finished_one_grows(tmp_path, monkeypatch):
    whole, played, play = recorded(tmp_path / "whole.h5"), [], recording._play

    def interrupted(context, cell, choice, episodes, bayes_q):
        if episodes.start == 16 and "stopped" not in played:
            played.append("stopped")
            raise KeyboardInterrupt
        played.extend(episodes)
        return play(context, cell, choice, episodes, bayes_q)

    monkeypatch.setattr(recording, "_STEPS_A_TASK", 80)
    monkeypatch.setattr(recording, "_play", interrupted)
    with pytest.raises(KeyboardInterrupt):
        recorded(tmp_path / "h.h5", episodes=30)
    assert not (tmp_path / "h.h5").exists()
    recorded(tmp_path / "h.h5", episodes=30)
    assert are_equal(recorded(tmp_path / "h.h5"), whole) and are_equal(recorded(tmp_path / "h.h5"), whole)
    assert played == [*range(16), "stopped", *range(16, 50)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["h.h5", "whole.h5"]


def test_a_log_gets_lines_of_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("brlbench.pipeline.driver.progress._SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr("brlbench.pipeline.context._REPORT_SECONDS", -1)
    monkeypatch.setattr(recording, "_STEPS_A_TASK", 80)
    recorded(tmp_path / "quiet.h5", episodes=32, progress=False)
    assert not capsys.readouterr().err
    recorded(tmp_path / "h.h5", episodes=32)
    *lines, last = capsys.readouterr().err.splitlines()
    assert [int(line.partition("%")[0]) for line in lines] == pytest.approx([25, 50, 75], abs=1)
    assert last == "writing the results"


def test_no_other_file_is_overwritten(tmp_path):
    recorded(path := tmp_path / "h.h5")
    (notes := tmp_path / "notes.h5").write_text("mine")
    before = path.read_bytes()
    for change in ({"seed": 2}, {"episodes": 49}, {"bayes_q": False}, {"discount": 0.9}):
        with pytest.raises(Error, match="already exists, with 50 episodes of random"):
            recorded(path, **change)
    with pytest.raises(Error, match="already exists; delete it"):
        recorded(notes)
    with pytest.raises(Error, match="is a folder"):
        recorded(tmp_path)
    assert (path.read_bytes(), notes.read_text()) == (before, "mine")


def test_it_is_chunked_and_says_what_made_it(tmp_path):
    assert "bayes_q" not in recorded(tmp_path / "h.h5", seed=2**64 - 1, bayes_q=False)
    with h5py.File(tmp_path / "h.h5") as histories:
        [cell] = json.loads(histories["made_by/study/cells"][()])
        assert (cell["type"], cell["seed"], histories.attrs["reset_every"]) == ("random", 2**64 - 1, 4)
        assert "weights" in histories["made_by/distributions"][histories.attrs["test_digest"]]
        assert histories["states"].chunks
    with pytest.raises(Error, match="one agent on one test"):
        recorded(tmp_path / "grid.h5", {"type": "egreedy", "epsilon": [0, 1]})


class Taught(brlbench.TrainedAgent):
    def train(self, prior, discount, rng):
        return {"action": 2}

    def start_batch(self, prior, discount, rngs):
        return self

    def act(self, states):
        return np.full(len(states), self.trained["action"])

    def observe(self, states, actions, next_states, reward):
        pass


@pytest.mark.ci
def test_agents_have_their_offline_step_first(tmp_path):
    assert (recorded(tmp_path / "taught.h5", Taught(), episodes=300)["actions"] == np.full((300, 10), 2)).all()
    with pytest.raises(Error, match="already exists"):  # a finished file does not tell what its agent read
        recorded(tmp_path / "taught.h5", Taught(), episodes=300)
    tuned = recorded(tmp_path / "tuned.h5", EGreedy(epsilon={"tune": [1, 0]}), "GC")
    assert are_equal(tuned, recorded(tmp_path / "greedy.h5", EGreedy(epsilon=0), "GC"))


@pytest.mark.ci
def test_cores_change_nothing(tmp_path):
    first, second = (recorded(tmp_path / f"{n}.h5", PSRL(), episodes=3000, cores=n) for n in (1, 2))
    assert are_equal(first, second)


WAITING = """
import time
from pathlib import Path
import brlbench

class Waiting(brlbench.Agent):
    def start(self, prior, discount, rng):
        time.sleep(0.05 * Path("slow").exists())
        return Dice(rng)

class Dice:
    def __init__(self, rng): self.rng = rng
    def act(self, state): return self.rng.integers(3)
    def observe(self, state, action, next_state): pass
"""


@pytest.mark.ci
def test_the_command_survives_being_killed(tmp_path):
    (tmp_path / "waiting.py").write_text(WAITING)
    (tmp_path / "slow").touch()
    words = ["record", "waiting.py:Waiting", "--test", "GC", "--horizon", "5", "--episodes", "2000", "--cores", "1"]

    def saved():
        return sum(file.attributes_of(path)["recorded"] for path in tmp_path.rglob("*.histories"))

    with subprocess.Popen([sys.executable, BIN / "brlbench", *words], cwd=tmp_path) as process:
        try:
            wait_for(saved, every=0.3)
        finally:
            process.send_signal(signal.SIGKILL)
    [unfinished] = tmp_path.rglob("*.histories")
    with pytest.raises(Error, match="unfinished"):
        brlbench.grade(unfinished, test="GC")
    with h5py.File(unfinished, "r+") as histories:
        histories["rewards"][0, 0] = 99  # it would go if the episode were played again
    (tmp_path / "slow").unlink()
    assert "2,000 episodes of 5 steps" in command(*words, cwd=tmp_path).stdout
    command(*words, "--out", "whole.h5", cwd=tmp_path)
    with h5py.File(tmp_path / "histories.h5") as resumed, h5py.File(tmp_path / "whole.h5") as whole:
        assert resumed["rewards"][0, 0] == 99 and (resumed["actions"][:] == whole["actions"][:]).all()


@pytest.mark.ci
def test_the_example_learns_more_from_bayes_q_than_from_the_expert(tmp_path, monkeypatch):
    require("JAX", find_spec("jax"))
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(ROOT / "examples/train_on_histories.py")
    psrl, sampled, _, bayes = example["main"](episodes=2000, repeats=1, updates=1000).summary["share"]
    assert psrl + 0.1 < sampled < 0.8 < bayes


def test_an_external_agent_is_refused_before_any_call(tmp_path):
    agent = {"type": "llm", "model": "none", "base_url": "http://model.invalid/v1"}
    with pytest.raises(Error, match="would not store each decision"):
        brlbench.record(agent, test="good_arm_hard", episodes=1, path=tmp_path / "histories.h5")


@pytest.mark.ci
def test_states_past_sixteen_bits_keep_their_numbers(tmp_path):
    count = 2**15 + 2
    ring = csr_array((np.ones(count), (range(count), np.roll(range(count), -1))))
    test = brlbench.Distribution(probabilities=[ring], rewards=[0], start=count - 3, axes=["action", "state", "next"])
    histories = recorded(tmp_path / "ring.h5", test=test, prior="vague", horizon=4, episodes=1, bayes_q=False)
    assert histories["states"].tolist() == [[count - 3, count - 2, count - 1, 0]]
