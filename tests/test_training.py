"""Trained agents, and repeats of trainings and searches."""

import os
import runpy
import shutil
import subprocess
from typing import NamedTuple

import h5py
import numpy as np
import pytest
from conftest import BIN, ROOT, command, compute_here, wait_for, write_study
from pydantic import ValidationError
from test_slurm import OFTEN, cluster  # noqa: F401

import brlbench
from brlbench import Error
from brlbench.agents import EGreedy
from brlbench.report.outputs import write_report
from brlbench.study.expand import expand_study
from brlbench.study.in_hand import study_from

pytestmark = pytest.mark.filterwarnings("ignore:with fewer")

AGENT = """
    import os, time
    from pathlib import Path
    import numpy as np
    import brlbench

    class Net(brlbench.TrainedAgent):
        seconds: float = 0
        flaky: bool = False

        def train(self, prior, discount, rng):
            with Path(__file__).with_name("trainings").open("a") as log:
                print(os.environ.get("OMP_NUM_THREADS"), file=log)
            time.sleep(self.seconds)
            policy = (np.random.default_rng() if self.flaky else rng).integers(2, size=(30, prior.states))
            return {"z/policy": policy, ".": 0.5, "é": np.ones((0, 2), bool), "a": np.float16([[1, 2]]).T}

        def start(self, prior, discount, rng):
            return Learner(self.trained["z/policy"])

    class Learner:
        def __init__(self, policy):
            self.policy, self.steps = policy, 0

        def act(self, state):
            return self.policy[self.steps % 30, state]

        def observe(self, state, action, next_state, reward):
            self.steps += 1
"""


def run(folder, text, out="out"):
    return brlbench.load(compute_here(write_study(folder, text, {"net.py": AGENT}), folder / out))


def trainings(folder):
    return (folder / "trainings").read_text().split()


def test_training_is_done_once_for_each_prior_and_kept(tmp_path):
    text = "{horizon: 30, episodes: %d, tests: %s, priors: GC, agents: {type: 'net.py:Net', name: %s}}"
    first = run(tmp_path, text % (5, "GC", "a"))
    returns = first.episodes["discounted_return"].tolist()
    shutil.rmtree(tmp_path / "out/work")  # the archive alone will do
    more = run(tmp_path, text % (9, "[GC, OGC]", "b"))
    assert len(trainings(tmp_path)) == 1
    assert more.episodes["discounted_return"].tolist()[:5] == returns

    Net, cell = runpy.run_path(tmp_path / "net.py")["Net"], more.summary["cell"][0]
    score = brlbench.evaluate(Net(), test="GC", episodes=5, horizon=30)
    assert score.returns.tolist() == returns
    assert more.replay(cell, 3, Net).discounted_return == returns[3]
    stored = more.agent(cell, Net).trained
    assert list(stored) == list(score.agent.trained)
    for name, array in score.agent.trained.items():
        np.testing.assert_array_equal(stored[name], array, strict=True)
        assert not array.flags.writeable and not stored[name].flags.writeable
    with h5py.File(more.archive.path) as file:
        assert file["trainings"][file["cells"][cell].attrs["training"]]["trained.a"][:].tolist() == [[1], [2]]


def test_training_time_is_offline_time_and_breaks_a_budget(tmp_path):
    text = "{tests: GC, horizon: 5, episodes: 3, budgets: {offline: 0.1}, agents: {type: 'net.py:Net', seconds: 0.2}}"
    row = run(tmp_path, text).summary.iloc[0]
    assert row["offline_seconds"] > 0.1
    assert not row["within_budget"]


@pytest.mark.filterwarnings("ignore:.*is damaged")
def test_episodes_of_a_lost_training_never_mix_with_those_of_its_successor(tmp_path):
    text = "{tests: GC, horizon: 30, episodes: %d, agents: {type: 'net.py:Net', flaky: true}}"
    old = shutil.copy(run(tmp_path, text % 4).archive.path, tmp_path / "old.h5")
    (tmp_path / "out/results.h5").unlink()
    next((tmp_path / "out/work/trainings").iterdir()).write_bytes(b"damaged")
    run(tmp_path, text % 2)
    shutil.copy(old, tmp_path / "out/results.h5")  # it offers episodes 2 and 3, of the first training
    results, Net = run(tmp_path, text % 6), runpy.run_path(tmp_path / "net.py")["Net"]
    replays = [results.replay(results.summary["cell"][0], i, Net).discounted_return for i in range(6)]
    assert len(trainings(tmp_path)) == 2
    assert replays == results.episodes["discounted_return"].tolist()


@pytest.mark.ci
def test_seeds_make_one_row_whose_interval_has_their_spread(tmp_path):
    text = """
        tests: GC
        horizon: 30
        episodes: 60
        curves: {points: 2, tests: 0}
        tuning: {repeats: %d, pulls: 4}
        agents:
          - {type: 'net.py:Net', name: one}
          - {type: 'net.py:Net', name: twin}
          - {type: egreedy, epsilon: {tune: [0.3, 0.31, 0.32, 0.33]}, name: tuned, tuning: {repeats: 4}}
          - random
    """
    run(tmp_path, text % 2)
    results = run(tmp_path, text % 3)
    summary, seeds = results.summary.set_index("agent"), results.seeds
    assert len(trainings(tmp_path)) == 6
    assert summary["repeats"].to_dict() == {"one": 3, "twin": 3, "tuned": 4, "random": 1}
    assert summary["complete"].all() and len(results.comparisons) == 6
    assert seeds.query("agent != 'tuned'")["mean"].nunique() == 6
    assert seeds.query("agent == 'tuned'")["chosen"].nunique() > 1
    assert summary["mean"]["one"] == pytest.approx(seeds["mean"][:3].mean())
    assert results.episodes.groupby("episode")["optimal_value"].nunique().max() == 1  # the same MDPs
    curve = results.curves.query("agent == 'one' and measure == 'cumulative_reward'").iloc[-1]
    assert curve[["mean", "half_width"]].tolist() == pytest.approx(
        summary.loc["one", ["total_reward", "total_reward_half_width"]].tolist()
    )

    agents = {
        "one": runpy.run_path(tmp_path / "net.py")["Net"](),
        "tuned": EGreedy(epsilon={"tune": [0.3, 0.31, 0.32, 0.33]}),
    }
    for name, agent in agents.items():
        tuning = {"repeats": int(summary["repeats"][name]), "pulls": 4}
        score = brlbench.evaluate(agent, test="GC", horizon=30, episodes=60, tuning=tuning)
        assert [score.adjusted_mean, score.adjusted_half_width] == summary.loc[
            name, ["adjusted_mean", "adjusted_half_width"]
        ].tolist()

    (tmp_path / "report").mkdir()
    write_report(results, tmp_path / "report")
    assert len((tmp_path / "report/seeds.csv").read_text().splitlines()) == 1 + 10
    assert "each seed" in (tmp_path / "report/report.html").read_text()


class Surveyor(brlbench.TrainedAgent):
    """It notes the episodes that `environments` gives it, and plays only if its prior has the study's protocol."""

    def train(self, prior, discount, rng):
        envs = brlbench.environments(prior, 1)
        return {"lengths": [envs.horizon, envs._round]}

    def start(self, prior, protocol, rng):
        assert prior.protocol == protocol
        return self

    def act(self, state):
        return 0

    def observe(self, state, action, next_state, reward):
        pass


def test_environments_in_a_training_have_the_studys_rounds_on_every_path():
    for keys, lengths in [({}, [60, 15]), ({"reset_every": 6}, [60, 6]), ({"horizon": 30}, [30, 15])]:
        keys |= {"test": "varibad_grid", "episodes": 2}
        results = brlbench.compare([Surveyor()], progress=False, **keys)
        agents = results.agent(results.summary["cell"][0], Surveyor), brlbench.evaluate(Surveyor(), **keys).agent
        assert [agent.trained["lengths"].tolist() for agent in agents] == [lengths] * 2


def test_a_training_is_shared_only_by_protocols_that_it_cannot_tell_apart():
    def key(**protocol):
        return expand_study(*study_from({"tests": "GC", "agents": [Surveyor()], **protocol})).cells[0].training_key

    assert key(horizon=20) == key(horizon=30)
    assert (
        len({key(), key(reset_every=5), key(discount=1, horizon=20), key(discount=0.95, horizon=20, reset_every=5)})
        == 4
    )
    assert key(discount=1, horizon=20) != key(discount=0.95, horizon=20)


class Constant(brlbench.TrainedAgent, brlbench.CompiledAgent):
    """Its seed alone decides its return."""

    def train(self, prior, discount, rng, horizon):
        return {"action": rng.integers(prior.actions, size=1), "horizon": horizon}

    def allocate(self, prior, discount):
        return Memory(self.trained["action"])

    @staticmethod
    def reset(memory, rng):
        pass

    @staticmethod
    def act(memory, state, rng):
        return memory.action[0]

    @staticmethod
    def observe(memory, state, action, next_state, rng):
        pass


class Memory(NamedTuple):
    action: np.ndarray


def test_a_compiled_agent_can_train_and_its_luck_is_in_its_interval():
    test = brlbench.Distribution(np.ones((1, 9, 1)), np.arange(9.0).reshape(1, 9, 1))
    once, repeated = (
        brlbench.evaluate(Constant(), test=test, horizon=1, episodes=60, tuning={"repeats": n}) for n in (1, 5)
    )
    assert once.mean == once.agent.trained["action"][0] and once.half_width < 0.6
    assert once.agent.trained["horizon"] == 1
    assert repeated.half_width > 1


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (lambda: None, "must return a dict of arrays"),
        (lambda: {"net": object()}, "'net' must be an array.*nothing is pickled"),
        (lambda: 1 // 0, r"ZeroDivisionError.*test_training.py, line"),
    ],
)
def test_a_failed_training_says_why(monkeypatch, returned, cause):
    monkeypatch.setattr(Constant, "train", lambda *_: returned())
    with pytest.raises(Error, match=f"Constant.* failed in training: .*{cause}"):
        brlbench.evaluate(Constant(), test="GC")


def test_misuse_is_named():
    class Wide(Constant):
        width: int = 1

    with pytest.raises(Error, match="not trained yet"):
        Wide().allocate(None, None)
    with pytest.raises(ValidationError, match="give a list"):
        Wide(width={"tune": [1, 2]})


@pytest.mark.ci
def test_the_workflow_trains_in_jobs_with_threads_of_their_own(tmp_path):
    text = "{tests: GC, horizon: 30, episodes: 4, tuning: {repeats: 2}, agents: 'net.py:Net'}"
    write_study(tmp_path, text, {"net.py": AGENT})
    settings = "--config", "study=study.yaml", "out=jobs", "--set-resources", "train:cpus_per_task=3"
    command("-s", ROOT / "Snakefile", "--cores", 1, *settings, cwd=tmp_path, program="snakemake")
    assert trainings(tmp_path) == ["3", "3"]
    assert len(list((tmp_path / "jobs/work/logs/train").iterdir())) == 2
    assert brlbench.load(tmp_path / "jobs").episodes.equals(run(tmp_path, text).episodes)


@pytest.mark.ci
def test_a_training_gets_its_own_resources_from_slurm(cluster, tmp_path):  # noqa: F811
    study = write_study(tmp_path, "{tests: GC, horizon: 30, episodes: 4, agents: 'net.py:Net'}", {"net.py": AGENT})
    resources = "train:cpus_per_task=3", "train:runtime=77", "train:mem_mb_per_cpu=900", "shard:tasks=1"
    words = (
        "--profile",
        "slurm",
        *OFTEN,
        "--set-resources",
        *resources,
        "--config",
        f"study={study}",
        f"out={tmp_path}/out",
    )
    cluster.run(BIN / "snakemake", *words, cwd=ROOT)
    assert "3/1:17:00/900M" in cluster.queue("%c/%l/%m", "completed")
    assert trainings(tmp_path) == ["3"]
    assert brlbench.load(tmp_path / "out").summary["complete"].all()


THREADS = """
    import brlbench.agents, jax, numba, psutil, threadpoolctl

    class Counter(brlbench.Agent):
        def start(self, prior, discount, rng):
            (jax.numpy.ones((300, 300)) @ jax.numpy.ones((300, 300))).block_until_ready()
            names = [open(f"/proc/self/task/{thread.id}/comm").read() for thread in psutil.Process().threads()]
            pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
            assert {*pools, numba.config.NUMBA_NUM_THREADS, sum("XLAEigen" in name for name in names)} == {1}, names
            return brlbench.agents.Random().start(prior, discount, rng)
"""


@pytest.mark.ci
def test_libraries_start_one_thread_in_each_rank(tmp_path):
    write_study(tmp_path, "{tests: GC, horizon: 3, episodes: 8, agents: 'mine.py:Counter'}", {"mine.py": THREADS})
    command("run", "study.yaml", "--cores", 2, "--out", "out", cwd=tmp_path)
    assert brlbench.load(tmp_path / "out").summary["complete"].all()


@pytest.mark.ci
def test_the_recurrent_example_learns_and_a_killed_run_trains_nothing_twice(tmp_path):
    text = (ROOT / "examples/recurrent.yaml").read_text().replace("name: recurrent", "name: recurrent, updates: 300")
    write_study(tmp_path, text, {"recurrent_agent.py": (ROOT / "examples/recurrent_agent.py").read_text()})
    words = "run", "study.yaml", "--out", "out"

    def trained():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/work/trainings/*.h5")}

    with subprocess.Popen([BIN / "brlbench", *words], cwd=tmp_path, start_new_session=True) as first:
        try:
            wait_for(lambda: len(trained()) == 3 or first.poll() is not None)
        finally:
            os.killpg(first.pid, 9)
    before = trained()
    assert len(before) == 3 and not (tmp_path / "out/results.h5").exists()
    command(*words, cwd=tmp_path)
    assert trained() == before
    pair = brlbench.load(tmp_path / "out").comparisons.query("agent_a == 'recurrent' and agent_b == 'random'").iloc[0]
    assert pair["difference"] - pair["half_width"] > 0.5  # Gittins indices gain 1.6
