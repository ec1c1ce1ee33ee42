"""The whole workflow, with real Snakemake, MPI and HDF5."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pandas as pd
import psutil
import pytest
from conftest import BIN, ROOT, command, write_study

import brlbench
from brlbench.agents import BAMCP, OPPS
from brlbench.pipeline.world import local_launcher

STUDY = """
    episodes: 70
    tests: GC
    agents:
      - {type: bamcp, simulations: 10}
      - {type: opps, max_length: 2, tuning: {pulls: 3000}}
"""
# Sleeps, so that there is time to interrupt it without using a core.
SLEEPER = """
    import os, time, brlbench.agents

    class Sleeper(brlbench.Agent):
        seconds: float

        def start(self, prior, discount, rng):
            with open(os.path.join(os.path.dirname(__file__), "pids"), "a") as pids:
                print(os.getpid(), file=pids)
            time.sleep(self.seconds)
            return brlbench.agents.Random().start(prior, discount, rng)
"""


def sleepy_study(folder, seconds=0.02):
    naps = [seconds * (1 + i / 100) for i in range(6)]
    return write_study(folder, f"{STUDY}      - {{type: 'a.py:Sleeper', seconds: {naps}}}\n", {"a.py": SLEEPER})


def numbers(folder):
    return brlbench.load(folder).episodes


def pieces(out):
    return {
        path.relative_to(out / "work" / "pieces"): path.stat().st_mtime_ns for path in out.glob("work/pieces/*/*.h5")
    }


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def start(folder, *prefix):
    words = [*prefix, BIN / "brlbench", "run", "study.yaml", "--out", "out", "--cores", "2"]
    return subprocess.Popen(
        words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def kill_tree(process):
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for child in family:
        with suppress(psutil.NoSuchProcess):
            child.kill()


def test_ranks_and_packing_change_no_bit_and_match_evaluate(tmp_path):
    write_study(tmp_path, STUDY)
    agents = [(BAMCP(simulations=10), None), (OPPS(max_length=2), {"pulls": 3000})]
    scores = [brlbench.evaluate(agent, test="GC", episodes=70, tuning=tuning) for agent, tuning in agents]
    command("run", "study.yaml", "--out", "1", "--cores", 1, cwd=tmp_path)
    command("run", "study.yaml", "--out", "2", "--cores", 2, "--", "--config", "shard_seconds=0.04", cwd=tmp_path)
    ranks = [f"{rule}:tasks=3" for rule in ("shard", "halving")]
    said = command(
        "--config",
        f"study={tmp_path}/study.yaml",
        f"out={tmp_path}/3",
        "--set-resources",
        *ranks,
        program="snakemake",
        cwd=ROOT,
    )
    assert "bamcp(simulations=10)" in said.stdout
    assert "3 ranks" in (tmp_path / "3/work/logs/shard/0.log").read_text()
    assert "2 ranks" in (tmp_path / "2/work/logs/shard/1.log").read_text()
    for out in "123":
        assert numbers(tmp_path / out)["discounted_return"].tolist() == [*scores[0].returns, *scores[1].returns]
        summary = pd.read_csv(tmp_path / out / "summary.csv", dtype=str)
        assert list(map(float, summary["adjusted_mean"])) == [score.adjusted_mean for score in scores]


def test_a_study_grows_moves_and_heals_by_computing_only_what_is_new(tmp_path):
    first = tmp_path / "é {x}; 'a' $b"
    write_study(first, STUDY)
    command("run", "study.yaml", "--out", ".", cwd=first)
    out = first.rename(tmp_path / "moved")
    before, episodes = pieces(out), numbers(out)
    assert "2 of 2 cells are done" in command("plan", "study.yaml", "--out", ".", cwd=out).stdout

    write_study(out, STUDY.replace("70", "90") + "      - random\n")
    [damaged] = out.glob("work/searches/*.h5")
    damaged.write_bytes(damaged.read_bytes()[:2000])
    assert f"{damaged} is damaged" in command("run", "study.yaml", "--out", ".", cwd=out).stderr
    assert before.items() <= pieces(out).items()
    assert sorted(path.name for path in pieces(out).keys() - before) == ["0-90.h5", "70-90.h5", "70-90.h5"]
    assert (
        numbers(out).query("episode < 70")["discounted_return"].tolist()[:140] == episodes["discounted_return"].tolist()
    )
    assert not list(out.glob("results.*.h5"))

    write_study(out, STUDY.replace("simulations: 10", "simulations: 2"))
    assert "is kept as" in command("run", "study.yaml", "--out", ".", cwd=out).stderr
    [kept] = out.glob("results.*.h5")
    assert len(brlbench.load(kept).summary) == 3


def test_an_archive_alone_restores_the_study_and_its_work(archive_of, tmp_path):
    archive = archive_of(STUDY)
    shutil.copy(archive, tmp_path / "results.h5")
    command("init", "results.h5", cwd=tmp_path)
    with (tmp_path / "study.yaml").open("a") as study:
        study.write("  - random\n")
    assert "2 of 3 cells are done" in command("plan", "study.yaml", cwd=tmp_path).stdout
    assert "Reusing results of 2 of the study's cells" in command("run", "study.yaml", cwd=tmp_path).stderr
    old, new = brlbench.load(archive).summary, brlbench.load(tmp_path / "results/study").summary
    assert len(new) == 3
    pd.testing.assert_frame_equal(old.drop(columns="among_best"), new[:2].drop(columns="among_best"))  # timings too


def test_a_second_driver_is_refused_and_a_dead_rank_fails_the_run_which_can_be_summarised(tmp_path):
    sleepy_study(tmp_path, seconds=1)
    driver = start(tmp_path)
    try:
        wait_for(lambda: (tmp_path / "pids").exists() and len(set((tmp_path / "pids").read_text().split())) == 2)
        assert "another run" in command("run", "study.yaml", "--out", "out", cwd=tmp_path, check=False).stderr
        os.kill(max(map(int, (tmp_path / "pids").read_text().split())), signal.SIGKILL)
        assert "ranks died" in driver.communicate(timeout=60)[1]
    finally:
        driver.kill()
    assert driver.returncode == 1
    command("report", "out", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "out/partial/summary.csv")["complete"].tolist() == [True] + [False] * 7
    assert not (tmp_path / "out/results.h5").exists()


def failure_under(script, rule, folder):
    """What the user is told when a run fails, with a shell script as one rule's MPI launcher."""
    launcher = folder / "launcher"
    launcher.write_text(f"#!/bin/sh\n{script}\n")
    launcher.chmod(0o755)
    words = "run", "study.yaml", "--cores", 2, "--", "--set-resources", f"{rule}:mpi={launcher}"
    return command(*words, cwd=folder, check=False).stderr


def test_an_agents_exception_on_any_rank_ends_the_run_with_its_cause(tmp_path):
    faulty = SLEEPER.replace("time.sleep(self.seconds)", "1 / (os.environ['PMI_RANK'] == '0')")
    write_study(tmp_path, "{tests: GC, agents: {type: 'a.py:Sleeper', seconds: 0}}", {"a.py": faulty})
    # A launcher forwards the two streams in either order. This one always puts the traceback after the message.
    said = failure_under(f'"{local_launcher()}" "$@" 2>late || {{ cat late; exit 1; }}', "shard", tmp_path)
    assert "failed in episode 1, step 0: ZeroDivisionError: division by zero (a.py, line 10)\nThe job's log" in said


def test_separate_one_rank_worlds_are_refused(tmp_path):
    write_study(tmp_path, STUDY)
    said = failure_under('shift 2\n"$@" & "$@" || exit\nwait', "halving", tmp_path)
    assert "world of 2 ranks, but this one has 1" in said
    assert not list(tmp_path.glob("results/study/work/searches/*"))


def test_a_bad_study_is_refused_before_any_work(tmp_path):
    write_study(tmp_path, STUDY.replace("tests", "tets"))
    assert "line 3" in command("run", "study.yaml", cwd=tmp_path, check=False).stderr
    assert not (tmp_path / "results").exists()


def test_a_damaged_piece_is_named_and_never_aggregated(archive_of):
    out = archive_of(STUDY).parent
    expected, piece = numbers(out), next(out.glob("work/pieces/bamcp*/*.h5"))
    piece.write_bytes(piece.read_bytes()[:-9] + b"corrupted")
    done = subprocess.run(
        [sys.executable, "-m", "brlbench.pipeline.stages", "aggregate", "1"],
        cwd=out / "work",
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"{piece.name} is damaged" in done.stdout
    pd.testing.assert_frame_equal(numbers(out / "work"), expected, check_exact=True)


@pytest.mark.parametrize("kills", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_runs_killed_at_random_moments_end_with_the_same_numbers(tmp_path, kills):
    sleepy_study(tmp_path)
    started = time.monotonic()
    command("run", "study.yaml", "--out", "calm", "--cores", 2, cwd=tmp_path)
    duration, moments, interrupted = min(40, time.monotonic() - started), random.Random(kills), 0
    blows = [kill_tree, subprocess.Popen.kill, lambda driver: os.killpg(driver.pid, signal.SIGINT)]
    for number in range(kills):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        driver = start(tmp_path)
        time.sleep(moments.uniform(0.1, 0.9) * duration)
        if driver.poll() is None:
            blows[number % 3](driver)
            interrupted += 1
        driver.wait(60)
        command("run", "study.yaml", "--out", "out", "--cores", 2, cwd=tmp_path)
        pd.testing.assert_frame_equal(numbers(tmp_path / "out"), numbers(tmp_path / "calm"), check_exact=True)
    assert interrupted


def test_the_workflow_passes_its_linter(tmp_path):
    said = command("--lint", "--config", "study=smoke", f"out={tmp_path}", program="snakemake", cwd=ROOT)
    assert "good condition" in said.stdout + said.stderr


def test_a_shard_loads_neither_pandas_nor_matplotlib():
    code = "import sys, brlbench.pipeline.stages; print({'pandas', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
