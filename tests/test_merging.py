"""`load` of several archives."""

import random

import pandas as pd
import pytest
from conftest import ROOT
from typer.testing import CliRunner

import brlbench
from brlbench import cli
from brlbench.agents import EGreedy
from brlbench.pipeline.verify import replay_samples

TUNED = {"type": "egreedy", "epsilon": {"tune": [0, 1]}}
STUBBORN = """
    import brlbench
    class Mine(brlbench.Agent):
        def start(self, prior, discount, rng): return self
        def act(self, state): return ARM
        def observe(self, state, action, next_state): pass
"""


def compare(agents, **keys):
    return brlbench.compare(agents, **{"test": "GC", "episodes": 60, "progress": False, "tuning": {"pulls": 60}} | keys)


def test_merged_archives_are_as_one_study_of_them_all(tmp_path):
    keys = {"test": ["GC", "GDL"], "prior": ["accurate", "flat"]}
    first, second = compare(["random"], **keys), compare([TUNED, "random"], name="later", **keys | {"test": "GC"})
    merged = brlbench.load([first.save(tmp_path / "first.h5"), second, compare([TUNED], **keys | {"test": "GDL"})])
    whole, saved = compare(["random", TUNED], **keys), brlbench.load(merged.save(tmp_path))
    for name in ("comparisons", "episodes"):
        ours, theirs = (getattr(each, name).drop(columns="cell", errors="ignore") for each in (saved, whole))
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    cell = saved.summary["cell"][1]
    assert saved.replay(cell, 7).discounted_return == saved.episodes.query("cell == @cell")["discounted_return"].iloc[7]
    assert saved.candidates(cell).equals(whole.candidates(whole.summary["cell"][1]))
    assert not saved.archive.damage()


def test_two_agents_of_one_name_are_both_kept_and_their_code_can_be_run(archive_of, tmp_path):
    text = "{tests: GC, episodes: 60, horizon: 20, agents: ['mine.py:Mine']}"
    parts = [archive_of(text, {"mine.py": STUBBORN.replace("ARM", arm)}) for arm in "01"]
    with pytest.warns(UserWarning, match=r"is Mine \(2\)"):
        merged = brlbench.load([brlbench.load([parts[0], parts[0]]), parts[1]])
    assert merged.comparisons[["agent_a", "agent_b"]].to_numpy().tolist() == [["Mine", "Mine (2)"]]
    assert [different for _, different in replay_samples(merged.archive, 2, run_code=True)] == [[], []]
    for words in (["report", str(merged.save(tmp_path))], ["init", str(tmp_path / "results.h5"), "--out", tmp_path]):
        assert CliRunner().invoke(cli.app, list(map(str, words)), catch_exceptions=False).exit_code == 0
    assert all(cell.spec.type.removesuffix(":Mine") in merged.plan.files for cell in merged.plan.cells)
    assert "Mine (2)" in (tmp_path / "report.html").read_text()
    assert "return 1" in (tmp_path / "merged/2/mine.py").read_text()


class Remote(brlbench.ExternalAgent):
    def start(self, prior, discount, rng):
        return Guesser()


class Guesser:
    def act(self, state):
        self.notes = {"guess": random.SystemRandom().randrange(3)}
        return self.notes["guess"]

    def observe(self, state, action, next_state):
        pass


def test_two_runs_of_an_external_agent_keep_their_own_decisions(tmp_path, monkeypatch):
    parts = []
    for name in "ab":
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        parts.append(compare({name: Remote()}, episodes=4, horizon=20))
    merged = brlbench.load(parts)
    for cell, part in zip(merged.summary["cell"], parts, strict=True):
        assert merged.replay(cell, 3).steps.equals(part.replay(part.summary["cell"][0], 3).steps)


def test_the_longer_run_of_an_agent_is_kept_and_names_follow_the_first():
    problem = brlbench.distribution("GC")
    merged = brlbench.load([compare(["random"]), compare(["random", EGreedy()], test=problem, prior="GC", episodes=70)])
    assert merged.summary[["test", "prior", "episodes"]].to_numpy().tolist() == [["GC", "accurate", 70]] * 2


@pytest.mark.parametrize("name", ["format1", "format2", "format2_optimum", "format3"])
def test_an_archive_of_any_format_merges_with_itself_unchanged(name):
    alone, merged = brlbench.load(path := ROOT / f"tests/{name}.h5"), brlbench.load([path, path])
    assert merged.archive.results == alone.archive.results
    pd.testing.assert_frame_equal(merged.summary.replace("^merged/1/", "", regex=True), alone.summary)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seed": 2, "horizon": 9}, "on GC, seed 1 against 2, horizon 10 against 9"),
        ({"measure": "total_reward"}, "measure score against total_reward"),
        ({"distributions": {"GC": {"from": "GDL"}}}, "two different problems have that name"),
        ({"distributions": {"flat": {"from": "GC", "scale": 2}}}, "two different priors are 'flat'"),
    ],
)
def test_a_difference_is_named(keys, message):
    parts = [compare(["random"], **{"horizon": 10, "prior": "flat"} | each) for each in ({}, keys)]
    with pytest.raises(brlbench.Error, match=message):
        brlbench.load(parts)


def test_an_old_archive_s_problem_may_only_seem_to_differ():
    other = compare(["random"], test="bandit2", distributions={"bandit2": {"from": "GC"}})
    with pytest.raises(brlbench.Error, match=r"from before 1\.2\.0, which must be run again"):
        brlbench.load([ROOT / "tests/format2.h5", other])


def test_a_name_stands_for_one_agent_on_all_tests_and_priors():
    first, elsewhere = compare({"mine": "random"}), compare({"mine": EGreedy()}, prior="U")
    with pytest.warns(UserWarning, match="two agents are named mine"):
        merged = brlbench.load([first, compare({"mine": EGreedy()}, test=["GC", "GDL"]), elsewhere])
    assert set(zip(merged.summary["agent"], merged.summary["type"], strict=True)) == {
        ("mine", "random"),
        ("mine (2)", "egreedy"),
    }
    assert len(merged.summary) == 4 and merged.prior_comparisons["agent"].tolist() == ["mine (2)"]


@pytest.mark.ci
def test_an_agent_is_itself_whatever_its_test_fills_in_and_whatever_judges_it():
    room = {"test": "varibad_grid", "episodes": 20}
    parts = compare(["psrl"], **room), compare(["psrl"]), compare(["psrl"], optimum={"episodes": 4}, **room)
    merged = brlbench.load(parts)
    assert merged.summary["agent"].tolist() == ["psrl"] * 2 and len(merged.losses)


def test_a_suite_keeps_its_shares_beside_other_tests():
    with pytest.warns(UserWarning, match="cannot play"):
        suite = brlbench.suite({"mine": "ucb1"}, episodes=4, progress=False)
    other = compare({"mine": "random"}, test="GDL")
    with pytest.warns(UserWarning, match="two agents are named mine"):
        before, after = brlbench.load([suite, other]), brlbench.load([other, suite])
    assert before.suite.equals(suite.suite) and after.suite.equals(suite.suite.assign(agent="mine (2)"))
