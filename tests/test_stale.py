"""Stored work of users' code is reused only while it is what that code would give now."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import command, compute_here, pieces, write_study

import brlbench
from brlbench import Error
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.verify import replay_samples
from brlbench.storage.archive import Archive

pytestmark = pytest.mark.filterwarnings("ignore:with fewer")

PAYS_THE_ACTION = """
    tests: arms
    priors: flat
    distributions: {arms: {probabilities: [[[1], [1], [1]]], rewards: [[0, 1, 2]]}}
    episodes: 8
    horizon: 1
    agents: %s
"""
CODE = """
import os, pathlib
import h5py, numpy as np
import brlbench

HERE = pathlib.Path(__file__).parent

def knob():
    return int((HERE / "knob").read_text())

class Fixed:
    def __init__(self, action): self.action = action
    def act(self, state): return self.action
    def observe(self, state, action, next_state): pass

class Mine(brlbench.Agent):
    path: str = ""
    def start(self, prior, discount, rng):
        return Fixed(%s)

class Trained(brlbench.TrainedAgent):
    path: str = ""
    def train(self, prior, discount, rng):
        return {"action": %s}
    def start(self, prior, discount, rng):
        return Fixed(self.trained["action"])

def draw(rng):
    return brlbench.Distribution(probabilities=np.ones((1, 3, 1)), rewards=[[%s] * 3])
"""


def study(folder, action, agents="'x.py:Mine'", **files):
    return write_study(folder, PAYS_THE_ACTION % agents, {"x.py": CODE % ((action,) * 3)} | files)


def means(path):
    return brlbench.load(compute_here(path, path.parent / "out")).summary["mean"].tolist()


@pytest.mark.parametrize("agent", ["Mine", "Trained"])
@pytest.mark.parametrize("action", ["knob()", "int(os.environ['KNOB'])", "int(h5py.File(self.path).attrs['knob'])"])
@pytest.mark.ci
def test_work_is_kept_until_what_the_agent_reads_changes(tmp_path, monkeypatch, agent, action):
    def turn(knob):
        (tmp_path / "knob").write_text(str(knob))
        monkeypatch.setenv("KNOB", str(knob))
        with h5py.File(tmp_path / "net.h5", "w") as file:
            file.attrs["knob"] = knob

    path = study(tmp_path, action, f"{{type: 'x.py:{agent}', path: {tmp_path / 'net.h5' if 'h5' in action else 'no'}}}")
    turn(1)
    assert means(path) == [1]
    saved = pieces(tmp_path / "out")
    assert means(path) == [1] and pieces(tmp_path / "out") == saved
    turn(2)
    assert means(path) == [2]


def test_a_change_that_no_replay_meets_is_found_by_its_hash_in_an_archive_too(tmp_path):
    path = study(tmp_path, "knob() * 0", knob="1")
    means(path)
    for _ in ("in the work folder", "in the archive"):
        (tmp_path / "knob").write_text("1")
        assert not Run.of(path, tmp_path / "out").missing()[key := Run.of(path, tmp_path).plan.cells[0].key]
        (tmp_path / "knob").write_text("2")
        assert Run.of(path, tmp_path / "out").missing()[key] == [range(8)]
        shutil.rmtree(tmp_path / "out/work", ignore_errors=True)


def test_an_archives_work_is_replayed_before_it_is_reused_and_stays_rejected(tmp_path, monkeypatch):
    path = study(tmp_path, "int(os.environ['KNOB'])")
    monkeypatch.setenv("KNOB", "1")
    means(path)
    shutil.rmtree(tmp_path / "out/work")
    monkeypatch.setenv("KNOB", "2")
    (run := Run.of(path, tmp_path / "out")).begin(print)
    run.end()
    assert Run.of(path, tmp_path / "out").missing()[run.plan.cells[0].key] == [range(8)]


def test_equal_code_in_two_folders_shares_no_work(tmp_path):
    files = {f"{name}/x.py": CODE % (("knob()",) * 3) for name in "ab"} | {"a/knob": "1", "b/knob": "2"}
    assert means(study(tmp_path, 0, "[{type: 'a/x.py:Mine', name: a}, {type: 'b/x.py:Mine', name: b}]", **files)) == [
        1,
        2,
    ]


def test_a_samplers_data_decides_its_mdps_and_their_best_returns(tmp_path):
    code = (CODE % (0, 0, 0)).replace(
        "probabilities=np.ones((1, 3, 1)), rewards=[[0] * 3]", "probabilities=np.eye(2)[[[knob()]] * 2], rewards=[0, 1]"
    )
    text = (
        "{tests: f, priors: flat, distributions: {f: {sampler: 'x.py:draw'}}, agents: random, episodes: 4, horizon: 2}"
    )
    found = []
    for knob in "01":
        archive = compute_here(write_study(tmp_path, text, {"x.py": code, "knob": knob}), tmp_path / "out")
        found.append(brlbench.load(archive).episodes[["discounted_return", "optimal_value"]].to_numpy())
    assert np.allclose(found[0][:, 0], found[0][:, 1]) and np.allclose(found[1][:, 0], found[1][:, 1])
    assert (found[1] > found[0]).all()


def test_a_mislaid_checkpoint_stops_the_run_and_costs_no_work(tmp_path):
    means(path := study(tmp_path, "knob()", knob="1"))
    saved = pieces(tmp_path / "out")
    assert [different for _, different in replay_samples(Archive(tmp_path / "out/results.h5"), 2, True)] == [None]
    (tmp_path / "knob").unlink()
    with pytest.raises(Error, match=r"stored work is kept.*FileNotFoundError"):
        means(path)
    assert pieces(tmp_path / "out") == saved


def test_what_an_agent_writes_is_no_input(tmp_path):
    logs = "open(self.path, 'a').write('x') * len(open(self.path).read(1))"
    means(path := study(tmp_path, logs, f"{{type: 'x.py:Mine', path: {tmp_path}/log}}", log="x"))
    saved = pieces(tmp_path / "out")
    assert means(path) == [1] and pieces(tmp_path / "out") == saved


@pytest.mark.ci
def test_the_command_line_finds_a_relative_path_and_keeps_each_report_with_its_archive(tmp_path):
    study(tmp_path / "project", "int(open('knob').read())")
    for knob in "12":
        (tmp_path / "knob").write_text(knob)
        command("run", "project/study.yaml", "--cores", 1, "--out", "out", cwd=tmp_path)
    [aside] = (out := tmp_path / "out").glob("results.2*.h5")
    command("report", aside, cwd=tmp_path)
    assert [pd.read_csv(f / "summary.csv")["mean"][0] for f in (out / f"{aside.stem}-report", out)] == [1, 2]
    shutil.copy(out / f"{aside.stem}-report/summary.csv", out)
    command("run", "project/study.yaml", "--cores", 1, "--out", "out", cwd=tmp_path)
    assert pd.read_csv(out / "summary.csv")["mean"][0] == 2


@pytest.mark.parametrize(("agent", "where"), [("Mine", "episode 0, step 0"), ("Trained", "training")])
def test_an_os_error_keeps_its_agent_and_its_line(tmp_path, agent, where):
    with pytest.raises(Error, match=rf"{agent}\(.* failed in {where}: FileNotFoundError.*\(x.py, line 9\)"):
        means(study(tmp_path, "knob()", f"'x.py:{agent}'"))
