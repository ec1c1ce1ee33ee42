"""An external agent is asked for each decision once, whatever happens to the run."""

import hashlib
import json
import shutil
import signal
import subprocess
import threading
import time

import numpy as np
import psutil
import pytest
import tenacity
from conftest import BIN, command, compute_here, wait_for, write_study
from typer.testing import CliRunner

import brlbench
from brlbench import Error, cli
from brlbench.engine import external
from brlbench.engine.loop import Play
from brlbench.engine.precision import FIRST_LOOK
from brlbench.pipeline.driver.run import Run
from brlbench.report.caveats import caveats

# It logs each call that it answers, with a number that is its episode's own.
REMOTE = """
    import os, random, time
    from pathlib import Path
    import brlbench

    class Remote(brlbench.ExternalAgent):
        failing: float = 0
        seconds: float = 0
        repeatable: bool = False

        def start(self, prior, discount, rng):
            return Learner(self, prior.actions, rng)

    class Learner:
        def __init__(self, agent, actions, rng):
            self.agent, self.actions, self.rng, self.name, self.paid = agent, actions, rng, rng.integers(2**60), []

        def act(self, state):
            if Path(f"down-at-{len(self.paid)}").exists() or random.SystemRandom().random() < self.agent.failing:
                raise ConnectionError(f"no answer for {os.environ.get('REMOTE_KEY')}")
            time.sleep(self.agent.seconds)
            with open("calls.log", "a") as log:
                print(self.name, len(self.paid), file=log)
            self.notes = {"paid": sum(self.paid), "sent": os.environ.get("REMOTE_KEY")}
            if self.agent.repeatable:
                return (self.rng.integers(self.actions) + int(sum(self.paid))) % self.actions
            return random.SystemRandom().randrange(self.actions)

        def observe(self, state, action, next_state, reward):
            self.paid.append(reward)
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(external, "PAUSES", tenacity.wait_none())


def study(folder, agent="", keys="", code=REMOTE):
    keys = {"tests": "good_arm_hard", "episodes": 4, "horizon": 10} | (keys or {})
    keys["agents"] = [{"type": "remote.py:Remote", "name": "remote"} | (agent or {})]
    return write_study(folder, json.dumps(keys), {"remote.py": code})


def run(folder, *given, out="out", **named):
    return brlbench.load(compute_here(study(folder, *given, **named), folder / out))


def calls(folder):
    log = folder / "calls.log"
    return [tuple(line.split()) for line in log.read_text().splitlines()] if log.exists() else []


def typed(*words):
    return CliRunner().invoke(cli.app, words, catch_exceptions=False).output


def test_nothing_but_the_first_run_makes_a_call(tmp_path):
    study(tmp_path, {"concurrency": 3})
    assert "40 calls" in typed("plan", "study.yaml")
    assert not calls(tmp_path)
    results = run(tmp_path, {"concurrency": 3})
    assert len(calls(tmp_path)) == len(set(calls(tmp_path))) == 40
    assert "stored actions stand in for the seed" in caveats(results)[0]

    judged = run(tmp_path, {"concurrency": 2, "retries": 1}, {"optimum": {"episodes": 4}, "curves": {"tests": 0}})
    assert judged.episodes["total_reward"].tolist() == results.episodes["total_reward"].tolist()
    shutil.rmtree(tmp_path / "out/work")  # from the archive alone, with another measure and one more episode
    study(tmp_path, {}, {"episodes": 5})
    assert " 10 calls" in typed("plan", "study.yaml", "--out", "out")
    results = run(tmp_path, {}, {"episodes": 5})

    (tmp_path / "remote.py").unlink()
    assert "Replays of 1 cells are identical" in typed("verify", "out/results.h5", "--replay", "5")
    steps = results.replay(results.summary["cell"][0], 2).steps
    assert steps["reward"].sum() == results.episodes["total_reward"][2]
    assert steps["paid"].tolist() == [0, *steps["reward"].cumsum()[:-1]]
    assert len(calls(tmp_path)) == 50


@pytest.mark.filterwarnings("ignore:Remote failed")
@pytest.mark.parametrize("keys", [{}, {"tests": "GC", "reset_every": 4}])
def test_a_lasting_error_keeps_all_and_the_episodes_go_on_as_they_would_have(tmp_path, keys):
    agent = {"repeatable": True, "concurrency": 2}
    whole = run(tmp_path, agent, keys, out="whole")
    (tmp_path / "calls.log").unlink()
    (tmp_path / "down-at-6").touch()
    with pytest.raises(Error, match=r"episode [01], step 6: ConnectionError: no answer .*remote.py, line"):
        run(tmp_path, agent, keys)
    assert f" {40 - len(calls(tmp_path))} calls" in typed("plan", "study.yaml", "--out", "out")
    (tmp_path / "down-at-6").unlink()
    resumed = run(tmp_path, agent | {"concurrency": 4}, keys)
    assert len(calls(tmp_path)) == 40
    actions = [each.archive.episodes(each.plan.cells[0]).outcomes["actions"] for each in (whole, resumed)]
    assert np.array_equal(*actions)


def test_a_torn_or_altered_line_is_asked_again_and_no_other(tmp_path):
    before = run(tmp_path, {"repeatable": True}).episodes
    [folder] = (tmp_path / "out/work/journals").iterdir()
    (folder / "0.jsonl").write_bytes((folder / "0.jsonl").read_bytes()[:-20])
    lines = list(map(json.loads, (folder / "1.jsonl").read_text().splitlines()))
    lines[3]["action"] = (lines[3]["action"] + 1) % 5
    (folder / "1.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    for _ in "12":
        shutil.rmtree(tmp_path / "out/work/pieces")
        (tmp_path / "out/results.h5").unlink()
        assert run(tmp_path, {"repeatable": True}).episodes.equals(before)
        assert [step for _, step in calls(tmp_path)[40:]] == ["9", "3"]


def test_a_key_is_not_stored_or_shown_and_may_change(tmp_path, monkeypatch):
    monkeypatch.setenv("REMOTE_KEY", key := "sk-first-secret")
    (tmp_path / "down-at-3").touch()
    with (
        pytest.warns(UserWarning, match=r"again.* \[key\]"),
        pytest.raises(Error, match=r"for \[key\]") as raised,
    ):
        run(tmp_path)
    assert raised.value.__cause__ is None
    (tmp_path / "down-at-3").unlink()
    archive = run(tmp_path).archive
    stored = archive.journal(archive.plan.cells[0], 0)
    stored += b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert b"[key]" in stored
    assert key.encode() not in stored
    assert hashlib.sha256(key.encode()).hexdigest()[:16].encode() not in stored
    monkeypatch.setenv("REMOTE_KEY", "sk-second-secret")
    run(tmp_path)
    assert len(calls(tmp_path)) == 40


def test_changed_inputs_neither_pass_in_silence_nor_cost_a_call(tmp_path, monkeypatch):
    code = REMOTE + "\n    PROMPT, MODEL = Path('prompt' + '.txt').read_text(), os.environ.get('MODEL')\n"
    (tmp_path / "prompt.txt").write_text("one")
    assert "MODEL" not in str(run(tmp_path, code=code).archive.inputs)
    monkeypatch.setenv("MODEL", "another")
    with pytest.raises(Error, match=r"\$MODEL has changed"):
        run(tmp_path, code=code)
    monkeypatch.delenv("MODEL")
    (tmp_path / "prompt.txt").write_text("two")
    with pytest.raises(Error, match=r"prompt.txt has changed") as raised:
        run(tmp_path, code=code)
    shutil.rmtree(str(raised.value).rpartition("delete ")[2])
    run(tmp_path, code=code)
    assert len(calls(tmp_path)) == 40
    (tmp_path / "prompt.txt").write_text("three")
    shutil.rmtree(tmp_path / "out/work")
    run(tmp_path, code=code)  # the archive's journals answer another prompt
    assert len(calls(tmp_path)) == 80


class Greedy:
    def __init__(self, arms):
        self.merits = np.zeros(arms)

    def act(self, state):
        return self.merits.argmax()

    def observe(self, state, action, next_state, reward):
        self.merits[action] += reward - 0.6


def test_concurrency_episodes_run_at_once_and_score_as_an_ordinary_agents_do():
    together, threads = threading.Barrier(3, timeout=60), set()

    class Ordinary(brlbench.Agent):
        def start(self, prior, discount, rng):
            return Greedy(prior.actions)

    class Remote(brlbench.ExternalAgent):
        def start(self, prior, discount, rng):
            together.wait()
            threads.add(threading.get_ident())
            time.sleep(0.02)
            return Greedy(prior.actions)

    ours = brlbench.evaluate(Remote(concurrency=3, retries=0), test="good_arm_hard", episodes=9)
    assert ours.returns.tolist() == brlbench.evaluate(Ordinary(), test="good_arm_hard", episodes=9).returns.tolist()
    assert len(threads) == 3


def test_its_time_is_that_of_its_calls(tmp_path):
    assert run(tmp_path, {"seconds": 0.01, "concurrency": 4}).summary["online_seconds"][0] >= 0.1


def test_what_would_call_it_unstored_is_refused(tmp_path):
    with pytest.raises(Error, match="`tune` would call"):
        run(tmp_path, {"failing": {"tune": [0, 0.1]}})
    with pytest.raises(Error, match="no frozen policy"):
        run(tmp_path, {}, {"curves": {"points": 5}})
    with pytest.raises(Error, match="only a study"):
        Play(brlbench.ExternalAgent(), None, range(1), None)
    with pytest.raises(Error, match="step 0: illegal action 7"):
        run(tmp_path, code=REMOTE.replace("random.SystemRandom().randrange(self.actions)", "7"))
    assert not any(path.read_bytes() for path in tmp_path.rglob("*.jsonl"))


@pytest.mark.ci
def test_a_sampler_and_a_precision_cost_no_second_call(tmp_path):
    code = (
        REMOTE + "\n    def draw(rng): return brlbench.Distribution(probabilities=[[[1], [1]]], rewards=[[[0], [1]]])"
    )
    keys = {"distributions": {"mine": {"sampler": "remote.py:draw"}}, "tests": "mine", "priors": "vague"}
    keys |= {"horizon": 2, "episodes": FIRST_LOOK + 5, "precision": 1e-6}
    study(tmp_path, {}, keys, code)
    assert f"up to {2 * keys['episodes']:,} calls" in typed("plan", "study.yaml")
    for _ in "12":  # the second replays episodes, to check the sampler
        assert run(tmp_path, {"concurrency": 4}, keys, code).summary["episodes"][0] == keys["episodes"]
    assert "1 cells are identical" in typed("verify", "out/results.h5", "--replay", "3", "--run-code")
    assert len(calls(tmp_path)) == 2 * keys["episodes"]


@pytest.mark.ci
def test_plan_times_a_users_agent_and_sampler_and_calls_no_external_one(tmp_path):
    code = """
        import multiprocessing, time, brlbench
        def draw(rng):
            time.sleep(0.1 if multiprocessing.parent_process() else 0)  # a whole block would outlast the timing
            return brlbench.Distribution(probabilities=rng.dirichlet([1, 1], (2, 2)), rewards=[0, 1])
        class Sleeper(brlbench.Agent):
            def start(self, prior, discount, rng): return self
            def act(self, state): return time.sleep(0.02) or 0
            def observe(self, state, action, next_state): pass
    """
    text = """{distributions: {mine: {sampler: "a.py:draw"}}, tests: mine, priors: vague, episodes: 1024, horizon: 50,
        agents: ["a.py:Sleeper", "remote.py:Remote", random]}"""
    planned = Run.of(write_study(tmp_path, text, {"a.py": code, "remote.py": REMOTE}), tmp_path)
    planned.time_users_agents(planned.missing())
    prices, (sleeper, _, random) = planned.prices(), planned.plan.cells
    assert prices[sleeper.key].seconds > 0.8
    assert prices[random.key].seconds > 0.1
    assert prices[random.pool.key].seconds > 100
    assert not calls(tmp_path)


@pytest.mark.ci
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_flaky_agent_that_is_killed_on_the_way_is_asked_for_no_stored_decision(tmp_path, number):
    study(tmp_path, {"failing": 0.01, "seconds": 0.01, "concurrency": 8}, {"episodes": 20, "horizon": 100})
    words = "run", "study.yaml", "--out", "out", "--cores", "2"
    first = subprocess.Popen([BIN / "brlbench", *words], start_new_session=True, stderr=subprocess.DEVNULL)
    wait_for(lambda: len(calls(tmp_path)) > 900 or first.poll() is not None)
    family = [psutil.Process(first.pid), *psutil.Process(first.pid).children(recursive=True)]
    for process in family if number == signal.SIGKILL else family[:1]:
        process.send_signal(number)
    assert not psutil.wait_procs(family, 60)[1]
    stored, before = sum(path.read_bytes().count(b"\n") for path in tmp_path.rglob("*.jsonl")), len(calls(tmp_path))
    assert 900 - 8 <= before - 8 <= stored < 2000

    assert "stand in for the seed" in command(*words, cwd=tmp_path).stdout
    print(f"{before} calls and {stored} stored before the signal, {len(calls(tmp_path))} calls in all")
    assert len(calls(tmp_path)) - before == 2000 - stored
    assert len(set(calls(tmp_path))) == 2000
    assert brlbench.load(tmp_path / "out").summary["complete"].all()
    assert "except for those of remote" in (tmp_path / "out/report.html").read_text()
