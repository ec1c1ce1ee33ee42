"""`compare` and `run`."""

import gc
import subprocess
import sys
import textwrap
import threading
from typing import Any

import numpy as np
import pandas as pd
import pytest
from conftest import numbers, pieces
from pydantic import PrivateAttr

import brlbench
from brlbench.agents import EGreedy, Random
from brlbench.pipeline.verify import replay_samples

LEVER = brlbench.Distribution(np.ones((1, 2, 1)), [[0, 1]])


class Fixed(brlbench.Agent):
    """Its parameter is nothing that a study could hold."""

    policy: Any
    _lock = PrivateAttr(default_factory=threading.Lock)

    def start(self, prior, discount, rng):
        return _Follower(self.policy)


class _Follower:
    def __init__(self, policy):
        self.act, self.observe = policy, lambda *step: None


def test_compare_gives_the_numbers_of_a_study(archive_of, tmp_path, capsys, monkeypatch):
    agents = [Random(), EGreedy(epsilon={"tune": [0, 1]})]
    monkeypatch.setattr("brlbench.pipeline.driver.progress._SECONDS_BETWEEN_LINES", 0)
    results = brlbench.compare(agents, test=["GC", "GDL"], episodes=60, seed=3, tuning={"pulls": 100})
    assert "% done" in capsys.readouterr().err
    text = """
        {name: comparison, tests: [GC, GDL], episodes: 60, seed: 3, tuning: {pulls: 100},
         agents: [random, {type: egreedy, epsilon: {tune: [0, 1]}}]}"""
    study = brlbench.load(archive_of(text))
    pd.testing.assert_frame_equal(results.episodes, study.episodes, check_exact=True)
    pd.testing.assert_frame_equal(results.comparisons, study.comparisons, check_exact=True)
    row = study.summary.iloc[2]
    assert results.table.loc["random", "GDL"].endswith(f"{row.adjusted_mean:.2f} ± {row.adjusted_half_width:.2f}")
    assert r"random & " in results.to_latex() and r"& \textbf{" in results.to_latex()
    assert "GDL" in repr(results)

    saved, temporary = results.save(tmp_path / "new/saved.h5"), results.archive.path
    del results
    gc.collect()
    assert not temporary.exists()
    pd.testing.assert_frame_equal(numbers(saved), study.episodes)


def test_instances_are_used_as_they_are_even_if_they_cannot_be_pickled():
    agents = {"<b>never": Fixed(policy=lambda state: 0), "always": Fixed(policy=lambda state: 1)}
    with pytest.warns(UserWarning, match="only one core"):
        results = brlbench.compare(agents, test=LEVER, discount=1, horizon=5, episodes=60, cores=2)
    assert results.summary["total_reward"].tolist() == [0, 5]
    assert "&lt;b&gt;never" in results._repr_html_() and "<b>never" not in results._repr_html_()
    with pytest.warns(UserWarning, match="cannot be run"):
        assert [different for _, different in replay_samples(results.archive, 1, run_code=True)] == [None, None]


@pytest.mark.ci
def test_a_script_s_own_class_and_sampler_run_in_other_processes(tmp_path):
    script = """
        import os
        import brlbench

        class Mine(brlbench.Agent):
            def start(self, prior, discount, rng):
                assert os.getpid() == MAIN or os.environ["OMP_NUM_THREADS"] == "1"
                open(f"pid{os.getpid()}", "w").close()
                return Learner(rng)

        class Learner:
            def __init__(self, rng):
                self.act, self.observe = lambda state: int(rng.integers(2)), lambda *step: None

        def draw(rng):
            return brlbench.Distribution(probabilities=rng.dirichlet([1, 1], (2, 2)), rewards=[0, 1])

        MAIN, keys = os.getpid(), {"test": draw, "prior": "flat", "episodes": 100, "horizon": 10}
        results = brlbench.compare([Mine()], cores=2, **keys)
        assert results.episodes["discounted_return"].tolist() == brlbench.evaluate(Mine(), **keys).returns.tolist()
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, timeout=500)
    assert len(list(tmp_path.glob("pid*"))) > 1


def test_run_publishes_a_dict_and_resumes_it_as_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = {"name": "mine", "tests": ["GC", "GDL"], "episodes": np.int64(60), "agents": ["random"]}
    results, out = brlbench.run(study, cores=1), tmp_path / "results/mine"
    assert "Agents by problem" in (out / "report.html").read_text()
    assert "random & " in (out / "tables/overview.tex").read_text()
    before = pieces(out)
    (tmp_path / "mine.yaml").write_text(results.plan.text)
    assert brlbench.run("mine.yaml", cores=1).summary["complete"].all()
    assert pieces(out) == before


class OwnSample(brlbench.Distribution):
    def sample(self, rng):
        return np.ones((1, 2, 1))


@pytest.mark.parametrize(
    ("agents", "keys", "message"),
    [
        ([Random], {}, "expected an agent"),
        ([Random()], {"episdoes": 5}, "^unknown key 'episdoes'; did you mean 'episodes'"),
        ([Random()], {"cores": 0}, "cores"),
        ([Random()], {"tests": "GDL"}, "not both"),
        ([Random()], {"test": OwnSample(np.ones((1, 2, 1)), [[0, 1]])}, "`sample` of its own"),
        ([Fixed(policy=0), Fixed(policy=0)], {}, "two agents are named"),
        ([Fixed(policy=lambda state: 9)], {}, "illegal action 9"),
    ],
)
def test_mistakes_are_named(agents, keys, message):
    with pytest.raises(brlbench.Error, match=message):
        brlbench.compare(agents, **{"test": "GC", "episodes": 60} | keys)


def test_a_file_does_not_hide_the_built_in_problem_of_its_name(tmp_path):
    chain = brlbench.distribution("GC")
    np.savez(path := tmp_path / "gc.npz", counts=np.ones_like(chain.counts), rewards=chain.rewards)
    [cell] = brlbench.compare(["random"], test="GC", prior=path, episodes=2, progress=False).plan.cells
    assert (cell.test, cell.pool.test_digest, cell.prior) == ("GC", chain.digest, "gc 2")
    assert brlbench.compare(["random"], test=path, episodes=2, progress=False).plan.cells[0].test == "gc"
