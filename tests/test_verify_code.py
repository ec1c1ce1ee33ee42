"""`verify --replay` runs an archive's code only when told to."""

import shutil

import pytest
from conftest import ROOT, command, compute_here, write_study

from brlbench.pipeline.verify import replay_samples
from brlbench.storage.archive import Archive

CODE = """
import os
import brlbench

class Mine(brlbench.Agent):
    offset: int = 0

    def start(self, prior, discount, rng):
        return Learner(rng, self.offset + int(os.environ.get("DRIFT", 0)))

class Learner:
    def __init__(self, rng, offset):
        self.act = lambda state: (int(rng.integers(2)) + offset) % 2

    def observe(self, state, action, next_state):
        pass

def draw(rng):
    return brlbench.Distribution(probabilities=rng.dirichlet([1, 1], (2, 2)), rewards=[0, 1])
"""
STUDY = """
{episodes: 60, horizon: 20, tests: family, priors: flat, distributions: {family: {sampler: "../code/mine.py:draw"}},
 agents: [{type: "../code/mine.py:Mine", offset: {tune: [0, 1]}}], tuning: {pulls: 20}}
"""


@pytest.mark.ci
def test_users_code_is_replayed_from_the_archive_alone_and_only_with_the_flag(tmp_path, monkeypatch):
    archive = compute_here(write_study(tmp_path / "study", STUDY, {"../code/mine.py": CODE}), tmp_path)
    shutil.rmtree(tmp_path / "code")
    assert [different for _, different in replay_samples(Archive(archive), 3)] == [None]
    assert "Replays of 1 cells are identical" in command("verify", archive, "--replay", 3, "--run-code", cwd="/").stdout
    monkeypatch.setenv("DRIFT", "1")
    assert [different for _, different in replay_samples(Archive(archive), 3, run_code=True)] == [[0, 29, 59]]


def test_an_earlier_releases_code_is_still_replayed():
    found = replay_samples(Archive(ROOT / "tests/format1.h5"), 1, run_code=True)
    assert {tuple(different) for cell, different in found if not cell.spec.built_in} == {()}
