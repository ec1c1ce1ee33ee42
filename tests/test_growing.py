"""A comparison keeps its work, also for what a notebook defines, and never serves it to an edited agent."""

import os
import signal
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import pandas as pd
import pytest
import tenacity
from conftest import pieces, wait_for

import brlbench
from brlbench.engine import external
from brlbench.pipeline import publish
from brlbench.study.held_code import HeldCode

NOTEBOOK = """
    import dataclasses, enum, functools, logging, threading, typing
    import numba, numpy as np, pydantic, brlbench
    import helpers
    from numpy.random import normal

    BONUS, WEIGHTS, UNUSED, LOCK, STARTS = 0.5, np.zeros(3000), 1, threading.Lock(), []
    normal()
    PRIOR, LOG = brlbench.distribution("GC"), logging.getLogger("mine")

    class Mood(enum.Enum):
        CALM = "calm"

    class Pair(typing.NamedTuple):
        left: int = 11

    class Settings(pydantic.BaseModel):
        rate: float = 0.25

    @numba.njit
    def compiled(x):
        return x + 12

    @functools.cache
    def cached():
        return 13

    def pick(scores, floor=-14):
        from late import SHIFT
        return int(np.argmax(np.maximum(scores, floor))) * (Mood.CALM.value in {"calm", "mild", "cool"}) + SHIFT

    def rarely():
        return compiled(helpers.scale()), cached(), Pair(), Settings(), PRIOR.states, LOG, normal

    @dataclasses.dataclass
    class Learner:
        scores: np.ndarray
        step: float = 0.75

        @property
        def best(self):
            return pick(self.scores) if self.step else rarely()

        def act(self, state):
            return self.best

        def observe(self, state, action, next_state, reward):
            self.scores[action] += self.step * (reward - BONUS)

    class Mine(brlbench.Agent):
        noise: float = 0.1

        def start(self, prior, discount, rng):
            with LOCK:
                STARTS.append(1)
            return Learner(WEIGHTS[1500 : 1500 + prior.actions] + self.noise * rng.random(prior.actions))
"""
MODULES = {"helpers": "FACTOR, OTHER = 2, 3\ndef scale(): return FACTOR", "late": "SHIFT = 0"}
KEYS = {"test": "good_arm_hard", "episodes": 60, "horizon": 10, "progress": False}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(publish, "report", lambda archive, out: [])
    monkeypatch.setattr(external, "PAUSES", tenacity.wait_none())


@pytest.fixture
def kernel(monkeypatch):
    """Runs code as a notebook's new kernel does, after one edit."""

    def start(code=NOTEBOOK, old="", new=""):
        for name, text in {**MODULES, "__main__": textwrap.dedent(code)}.items():
            monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
            exec(compile(text.replace(old, new), f"<cell {id(module)}>", "exec"), vars(module))
        return module

    return start


def digest_of(main):
    return HeldCode(main.Mine(), Path.cwd()).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.5, np", "0.6, np"),
        ("class Mine", "WEIGHTS[1501] = 1e-300\nclass Mine"),
        ("reward - BONUS", "reward + BONUS"),
        ("np.argmax", "np.argmin"),
        ('"GC"', '"GDL"'),
        ('"mild"', '"wild"'),
        ('CALM = "calm"', 'CALM = "cool"'),
        ("FACTOR, OTHER = 2", "FACTOR, OTHER = 4"),
        ("SHIFT = 0", "SHIFT = 1"),
        *((number, f"{number}1") for number in ("11", "12", "13", "14", "0.25", "0.75", "0.1")),
    ],
)
def test_any_edit_to_what_an_agent_uses_changes_its_identity(kernel, old, new):
    assert digest_of(kernel()) != digest_of(kernel(NOTEBOOK, old, new))


@pytest.mark.parametrize(
    ("old", "new"), [("", ""), ("3000), 1,", "3000), 2,"), ("= 2, 3", "= 2, 4"), ("\n\n", "\n\n# a comment\n")]
)
def test_nothing_else_does(kernel, old, new):
    assert digest_of(kernel()) == digest_of(kernel(NOTEBOOK, old, new))


def test_a_baseline_and_more_episodes_are_added_without_playing_the_agent_again(kernel, tmp_path):
    brlbench.compare([kernel().Mine()], out="idea", **KEYS)
    before, main = pieces(tmp_path / "idea"), kernel()
    for agent in (main.Mine(), "__main__:Mine"):  # the second time, it has counted its starts
        results = brlbench.compare([agent, "random"], out="idea", **KEYS)
    assert len(main.STARTS) == 2 * 3  # the episodes that check stored work
    assert results.episodes.groupby(["agent", "test", "prior"]).size().tolist() == [60, 60]
    grown = brlbench.compare([main.Mine(), "random"], out="idea", **KEYS | {"episodes": 70})
    assert before.items() < pieces(tmp_path / "idea").items()
    whole = brlbench.compare([main.Mine(), "random"], **KEYS | {"episodes": 70})
    pd.testing.assert_frame_equal(grown.episodes, whole.episodes, check_exact=True)

    main.BONUS = -1
    with pytest.warns(UserWarning, match="earlier results are kept"):
        edited = brlbench.compare([main.Mine()], out="idea", **KEYS)
    assert edited.episodes.equals(brlbench.compare([main.Mine()], **KEYS).episodes)
    assert edited.summary["mean"][0] != results.summary["mean"][0]
    assert brlbench.load(results.save("first.h5")).summary["episodes"].tolist() == [60, 60]  # as it was then


READER = """
    import brlbench
    class Mine(brlbench.Agent):
        def start(self, prior, discount, rng): return self
        def act(self, state): return len(open("arm" + ".txt").read()) % 2
        def observe(self, state, action, next_state): pass
    def draw(rng):
        return brlbench.Distribution(probabilities=rng.dirichlet([1, 1], (2, 2)), rewards=[[0, PRIZE]] * 2)
    PRIZE = 1
"""


@pytest.mark.filterwarnings("ignore:an agent or a setting was changed")
def test_a_sampler_in_hand_is_kept_too_and_a_file_that_was_read_counts(kernel, tmp_path, capsys, monkeypatch):
    for most in ("survey._MOST_MDPS", "pool._LARGEST_BLOCK"):  # a family's draws would take most of the time
        monkeypatch.setattr(f"brlbench.engine.{most}", 64)

    def total(main):
        keys = KEYS | {"test": main.draw, "prior": "flat", "progress": True}
        return brlbench.compare([main.Mine()], out="idea", **keys).summary["total_reward"][0]

    Path("arm.txt").write_text("1")
    assert total(kernel(READER)) == 10
    before = pieces(tmp_path / "idea")
    assert total(kernel(READER)) == 10 and pieces(tmp_path / "idea") == before
    Path("arm.txt").write_text("111")  # which no replay would show
    assert total(kernel(READER)) == 10 and "arm.txt has changed" in capsys.readouterr().err
    assert total(kernel(READER, "PRIZE = 1", "PRIZE = 2")) == 20


@pytest.mark.parametrize(("new", "named"), [("(x for x in [1])", "a generator"), ("lambda: eval('1')", "`eval`")])
def test_what_no_hash_covers_is_named_and_never_reused(kernel, new, named):
    main = kernel(NOTEBOOK, 'logging.getLogger("mine")', new)
    assert digest_of(main) != digest_of(main)
    with pytest.warns(UserWarning, match=f"Mine uses {named}"):
        brlbench.compare([main.Mine()], out="idea", **KEYS)


def test_main_is_looked_up_or_refused(kernel, tmp_path):
    kernel()
    results = brlbench.compare([{"type": "__main__:Mine", "noise": 2, "episodes": 4}], **KEYS)
    assert results.summary[["agent", "episodes"]].to_numpy().tolist() == [["Mine(noise=2)", 4]]
    for entry, message in {"Mien": "did you mean 'Mine'", "Learner": "must be a subclass"}.items():
        with pytest.raises(brlbench.Error, match=message):
            brlbench.compare([f"__main__:{entry}"], **KEYS)
    (tmp_path / "study.yaml").write_text(results.plan.text)
    with pytest.raises(brlbench.Error, match="`__main__` is no file"):
        brlbench.run("study.yaml")


REMOTE = """
    import random, threading, time, typing, brlbench
    from pathlib import Path
    ARM, LOCK, CALLS = 0, threading.Lock(), []

    class Remote(brlbench.ExternalAgent):
        failing: float = 0
        client: typing.Any = None
        def start(self, prior, discount, rng): return Learner(self, rng.integers(2**60))

    class Learner:
        def __init__(self, agent, name): self.agent, self.name, self.step = agent, name, 0
        def observe(self, state, action, next_state, reward): self.step += 1
        def act(self, state):
            if Path(f"down-at-{self.step}").exists() or random.random() < self.agent.failing:
                raise KeyboardInterrupt if Path("interrupt").exists() else ConnectionError
            time.sleep(self.agent.failing)
            with LOCK, open("calls.log", "a") as log:
                CALLS.append(print(self.name, self.step, file=log))
            return ARM
"""
SMALL = {"test": "good_arm_hard", "episodes": 4, "horizon": 10}


def calls():
    return Path("calls.log").read_text().splitlines() if Path("calls.log").exists() else []


def test_no_error_interruption_or_rerun_from_python_pays_again(kernel):
    main = kernel(REMOTE)
    Path("down-at-3").touch()
    with pytest.raises(brlbench.Error, match="step 3"):
        brlbench.evaluate(main.Remote(retries=0), **SMALL)
    Path("down-at-3").rename("down-at-6")
    Path("interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        brlbench.compare([main.Remote(concurrency=2)], **SMALL)
    Path("down-at-6").unlink()
    score = brlbench.evaluate(kernel(REMOTE).Remote(), **SMALL)
    results = brlbench.compare({"renamed": kernel(REMOTE).Remote(), "random": "random"}, **SMALL)
    assert len(calls()) == len(set(calls())) == 40
    assert results.episodes["discounted_return"][:4].tolist() == score.returns.tolist()


def test_decisions_never_go_to_another_agent(kernel, tmp_path):
    def actions(agent, **keys):
        results = brlbench.compare([agent], **SMALL, **keys)
        return set(results.replay(results.summary["cell"][0], 0).steps["action"])

    assert actions(kernel(REMOTE).Remote()) == {0}
    assert actions(kernel(REMOTE, "return ARM", "return ARM + 1").Remote()) == {1}
    with pytest.raises(brlbench.Error, match=r"`ARM` has changed.*delete .*results/decisions"):
        actions(kernel(REMOTE, "= 0, thr", "= 2, thr").Remote())
    assert len(calls()) == 80
    assert actions(kernel(REMOTE, "= 0, thr", "= 2, thr").Remote(), out="other") == {2}
    (tmp_path / "other/work").rename(tmp_path / "lost")  # the archive's decisions are not this agent's either
    with pytest.warns(UserWarning, match="earlier results are kept"):
        assert actions(kernel(REMOTE).Remote(), out="other") == {0}

    first, second = (kernel(REMOTE).Remote(client=(x for x in [arm])) for arm in (1, 2))
    with pytest.raises(brlbench.Error, match=r"differs from another agent only in `Remote\.client`"):
        brlbench.compare({"first": first, "second": second}, **SMALL)
    assert actions(first) == actions(first) and len(calls()) == 200
    with pytest.raises(brlbench.Error, match=r"`Remote\.client` has changed"):
        actions(second)


@pytest.mark.ci
def test_a_flaky_agent_of_a_script_that_is_killed_is_asked_for_no_stored_decision(tmp_path):
    script = textwrap.dedent(REMOTE) + textwrap.dedent("""
        import openai, os
        client = openai.OpenAI(base_url="http://127.0.0.1:9/v1", api_key=os.environ["MY_API_KEY"])  # never called
        brlbench.evaluate(Remote(failing=0.01, concurrency=8, client=client), test="good_arm_hard", episodes=20)
    """)
    Path("script.py").write_text(script)
    words = [sys.executable, "-W", "ignore", "script.py"]
    first = subprocess.Popen(words, env=os.environ | {"MY_API_KEY": "sk-first-secret"})
    wait_for(lambda: len(calls()) > 900 or first.poll() is not None)
    first.send_signal(signal.SIGKILL)
    first.wait()
    stored, before = sum(path.read_bytes().count(b"\n") for path in tmp_path.rglob("*.jsonl")), len(calls())
    assert 900 - 8 <= before - 8 <= stored < 2000
    for _ in "12":
        subprocess.run(words, env=os.environ | {"MY_API_KEY": "sk-second-secret"}, check=True, timeout=500)
    print(f"{before} calls and {stored} stored before the kill, {len(calls())} calls in all")
    assert len(calls()) - before == 2000 - stored and len(set(calls())) == 2000


@pytest.mark.ci
def test_an_identity_is_the_same_in_another_process(tmp_path):
    for name, text in MODULES.items():
        Path(f"{name}.py").write_text(text)
    show = "from brlbench.study.held_code import HeldCode; print(HeldCode(Mine(), __import__('pathlib').Path()).digest)"
    Path("script.py").write_text(f"{textwrap.dedent(NOTEBOOK)}\n{show}")
    first, second = (
        subprocess.check_output([sys.executable, "script.py"], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
