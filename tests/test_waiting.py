"""What spares a user from waiting changes no number."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import write_study
from numba.core import event

import brlbench
from brlbench.agents import BEB, BOLT, VDBE, EGreedy, Formula
from brlbench.kernels import sizes
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.driver.workflow import Driver, Options


def problem(states, actions):
    rng, shape = np.random.default_rng(0), (states, actions, states)
    return brlbench.Distribution(counts=rng.integers(1, 4, shape), rewards=rng.normal(size=shape))


def test_a_short_evaluation_needs_no_new_code_for_a_new_size():
    brlbench.evaluate(BOLT(eta=1), test="GC", episodes=100)
    with event.install_recorder("numba:compiler_lock") as recorder:  # held to load from the cache, too
        for size in [(1, 3), (2, 1), (6, 4), (7, 7)]:
            brlbench.evaluate(BOLT(eta=1), test=problem(*size), episodes=100)
    assert not recorder.buffer


@pytest.mark.ci
@pytest.mark.parametrize("test", ["GC", problem(7, 2)], ids=["GC", "7 states"])
def test_solvers_for_one_size_and_for_any_give_the_same_bits(test, monkeypatch):
    def bits(agent, short_steps):
        monkeypatch.setattr(sizes, "_SHORT_STEPS", short_steps)
        score = brlbench.evaluate(agent, test=test, episodes=300)
        return score.returns.tobytes(), score.adjusted_returns.tobytes()

    for agent in [BOLT(eta=2), BEB(beta=1), EGreedy(epsilon=0.1), VDBE(sigma=1), Formula(formula="Qmean + Qself")]:
        assert bits(agent, 0) == bits(agent, 10**9)


@pytest.mark.parametrize(
    ("episodes", "on_cluster", "jobs"),
    [
        (70, False, ["shard/0"]),
        (70, True, ["pool/0", "halving/0", "shard/0"]),
        (10**6, False, ["pool/0", "halving/0", "shard/0"]),
    ],
)
def test_only_a_short_study_on_one_machine_is_one_job(tmp_path, episodes, on_cluster, jobs):
    agents = "{type: opps, max_length: 2, tuning: {pulls: 2000}}"
    run = Run.of(write_study(tmp_path, f"{{tests: GC, episodes: {episodes}, agents: {agents}}}"), tmp_path)
    schedule = Driver(run, merges=True).schedule(Options(None, 2, on_cluster, in_conda=False))
    assert list(schedule.jobs) == jobs
    assert schedule.last_job == ("shard/0" if len(jobs) == 1 else "report")


WARM_UP = """
import pathlib
import numpy as np
from numba.core import event
from brlbench.engine.environment import discounted_total
from brlbench.pipeline import warm_up, stages
from brlbench.pipeline.workers import Workers
from brlbench.pipeline.driver.run import Run

run = Run.of(pathlib.Path("study.yaml"), pathlib.Path("out"))
run.begin(print)
workers = Workers(run.context())
workers.size = 2
warm_up.warm_up(workers, run.items)
assert not any(run.workspace.pieces(cell) for cell in run.plan.cells)

discounted_total(np.zeros((1, 1)), 1)  # too small to need a warm-up
with event.install_recorder("numba:compiler_lock") as recorder:
    stages.compute_whole(workers)
assert not recorder.buffer
"""


def test_a_warm_up_leaves_the_real_work_nothing_to_compile(tmp_path):
    agents = "[{type: bamcp, simulations: 1}, {type: opps, max_length: 2, tuning: {pulls: 200}}]"
    write_study(tmp_path, f"{{tests: GC, priors: [GC, U], episodes: 70, agents: {agents}}}")
    subprocess.run([sys.executable, "-c", WARM_UP], cwd=tmp_path, check=True, timeout=500)
