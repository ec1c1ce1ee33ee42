"""The whole workflow, with real Snakemake, MPI and HDF5. Each start costs seconds, so one run serves several checks."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pandas as pd
import psutil
import pytest
from conftest import BIN, ROOT, command, compute_here, numbers, pieces, wait_for, write_study

import brlbench
from brlbench.agents import BAMCP, OPPS
from brlbench.pipeline.driver.launchers import local_launcher

STUDY = """
    episodes: 70
    tests: GC
    agents:
      - {type: bamcp, simulations: 10}
      - {type: opps, max_length: 2, tuning: {pulls: 3000}}
"""
# Lists the episodes that it starts. From the nth of style s on, it waits while there is a file `hold-s-n`.
GATED = """
    import os, pathlib, time, brlbench

    HERE = pathlib.Path(__file__).parent

    class Gated(brlbench.Agent):
        style: int = 0

        def start(self, prior, discount, rng):
            with (HERE / f"starts-{self.style}").open("a") as starts:
                print(os.getpid(), file=starts, flush=True)
                count = len(pathlib.Path(starts.name).read_text()[: starts.tell()].split())  # not the other rank's next
            while any(count >= int(path.name[7:]) for path in HERE.glob(f"hold-{self.style}-*")):
                time.sleep(0.05)
            return Learner(rng)

    class Learner:
        def __init__(self, rng):
            self.rng = rng

        def act(self, state):
            return int(self.rng.integers(3))

        def observe(self, state, action, next_state):
            pass
"""


def gated_study(folder, cells, code=GATED):
    agents = f"{{type: 'a.py:Gated', style: {list(range(cells))}}}"
    return write_study(folder, f"{{tests: GC, episodes: 70, horizon: 20, agents: {agents}}}", {"a.py": code})


def starts(folder, style="*"):
    return [int(pid) for path in folder.glob(f"starts-{style}") for pid in path.read_text().split()]


def saved_episodes(out):
    return sum(int(stop) - int(start) for start, stop in (path.stem.split("-") for path in pieces(out)))


@contextmanager
def running(folder, *words):
    """`brlbench run` in the background. What it says goes to the file `said`."""
    with (folder / "said").open("w") as said:
        words = [BIN / "brlbench", "run", "study.yaml", "--out", "out", *map(str, words)]
        driver = subprocess.Popen(words, cwd=folder, stdout=said, stderr=said, start_new_session=True)
    try:
        yield driver
    finally:
        kill_tree(driver)


@contextmanager
def held(folder, style):
    """A run whose two ranks both wait in one cell, having saved those before it."""
    (folder / f"hold-{style}-20").touch()
    with running(folder, "--cores", 2) as driver:
        wait_for(lambda: len(set(starts(folder, style)[19:])) == 2 or driver.poll() is not None)
        assert driver.poll() is None, (folder / "said").read_text()
        wait_for(lambda: saved_episodes(folder / "out") >= 70 * style)
        yield driver
    (folder / f"hold-{style}-20").unlink()


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if ".snakemake" not in path.parts}


def snakemake(*words, cwd=ROOT, **options):
    return command(*words, program="snakemake", cwd=cwd, **options)


def test_ranks_and_packing_change_no_bit_and_match_evaluate(tmp_path):
    folder = tmp_path / "é {x}; 'a' $b"
    study = write_study(folder, STUDY)
    agents = [(BAMCP(simulations=10), None), (OPPS(max_length=2), {"pulls": 3000})]
    scores = [brlbench.evaluate(agent, test="GC", episodes=70, tuning=tuning) for agent, tuning in agents]
    compute_here(study, folder / "1")
    command("run", "study.yaml", "--out", "2", "--cores", 2, "--", "--config", "shard_seconds=0.06", cwd=folder)
    ranks = "--set-resources", "shard:tasks=3", "--default-resources", "tasks=3"
    assert "bamcp(simulations=10)" in snakemake("--config", f"study={study}", f"out={folder}/3", *ranks).stdout
    assert all("3 ranks" in (folder / f"3/work/logs/{rule}/0.log").read_text() for rule in ("shard", "halving"))
    assert "2 ranks" in (folder / "2/work/logs/shard/1.log").read_text()
    for out in "123":
        assert numbers(folder / out)["discounted_return"].tolist() == [*scores[0].returns, *scores[1].returns]
    for out in "23":
        summary = pd.read_csv(folder / out / "summary.csv", dtype=str)
        assert list(map(float, summary["adjusted_mean"])) == [score.adjusted_mean for score in scores]


def test_a_run_that_is_hit_in_every_way_reuses_what_it_saved_and_ends_with_the_same_numbers(tmp_path):
    gated_study(tmp_path, cells=4)
    out, saved = tmp_path / "out", {}

    def kept_all_and_saved_more():
        now, before = pieces(out), dict(saved)
        saved.update(now)
        return before.items() < now.items()

    with held(tmp_path, 1) as driver:
        assert "another run" in command("run", "study.yaml", "--out", "out", cwd=tmp_path, check=False).stderr
        os.kill(max(starts(tmp_path)), signal.SIGKILL)
        assert driver.wait(60) == 1
    assert "Gated(style=1) on GC (prior accurate)" in (tmp_path / "said").read_text()
    assert "was killed by SIGKILL" in (tmp_path / "said").read_text()
    assert kept_all_and_saved_more()
    command("report", "out", cwd=tmp_path)
    assert pd.read_csv(out / "partial/summary.csv")["complete"].tolist() == [True] + [False] * 3
    assert not (out / "results.h5").exists()

    with held(tmp_path, 2) as driver:
        ranks = [psutil.Process(pid) for pid in set(starts(tmp_path, 2))]
        driver.kill()
        wait_for(lambda: not any(rank.is_running() and rank.status() != psutil.STATUS_ZOMBIE for rank in ranks))
    assert kept_all_and_saved_more()

    with held(tmp_path, 3) as driver:
        driver.terminate()
        assert driver.wait(60) == 128 + signal.SIGTERM
    assert saved_episodes(out) > 3 * 70
    assert (tmp_path / "said").read_text().endswith("the same command continues.\n")
    assert kept_all_and_saved_more()

    expected = len(starts(tmp_path)) + 4 * 70 - saved_episodes(out)
    command("run", "study.yaml", "--out", "out", "--cores", 2, cwd=tmp_path)
    assert kept_all_and_saved_more()
    assert expected <= len(starts(tmp_path)) < expected + 40  # a few of each cell are replayed as a check
    calm = compute_here(tmp_path / "study.yaml", tmp_path / "calm")
    pd.testing.assert_frame_equal(numbers(out), numbers(calm), check_exact=True)


@pytest.mark.slow
def test_runs_killed_at_random_moments_end_with_the_same_numbers(tmp_path):
    study = gated_study(tmp_path, cells=6, code=GATED.replace("return Learner", "time.sleep(0.02); return Learner"))
    started = time.monotonic()
    command("run", study, "--out", "calm", "--cores", 2, cwd=tmp_path)
    duration, moments = time.monotonic() - started, random.Random(1)
    blows = [kill_tree, subprocess.Popen.kill, lambda driver: os.killpg(driver.pid, signal.SIGINT)]
    for number in range(20):
        (folder := tmp_path / str(number)).mkdir()
        (folder / "study.yaml").write_text(study.read_text().replace("a.py", "../a.py"))
        with running(folder, "--cores", 2) as driver:
            time.sleep(moments.uniform(0.1, 0.9) * duration)
            with suppress(ProcessLookupError):
                blows[number % 3](driver)
            driver.wait(60)
        saved = pieces(folder / "out")
        command("run", "study.yaml", "--out", "out", "--cores", 2, cwd=folder)
        assert saved.items() <= pieces(folder / "out").items()
        pd.testing.assert_frame_equal(numbers(folder / "out"), numbers(tmp_path / "calm"), check_exact=True)


@pytest.mark.ci
def test_an_agent_that_hangs_is_named_and_ctrl_c_keeps_its_finished_episodes(tmp_path):
    gated_study(tmp_path, cells=1)
    (tmp_path / "hold-0-40").touch()
    with running(tmp_path, "--cores", 1) as driver:
        wait_for(lambda: "is overdue" in (tmp_path / "said").read_text() or driver.poll() is not None)
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait(60) == 130
    hung = int((tmp_path / "said").read_text().split("on GC (prior accurate), in episode ")[1].split(",")[0])
    assert 30 < hung < 40  # some starts were replays
    assert hung / 2 <= saved_episodes(tmp_path / "out") <= hung


def test_an_agent_that_aborts_is_named_with_its_episode_and_signal(tmp_path):
    gated_study(tmp_path, cells=1, code=GATED.replace("time.sleep(0.05)", "os.abort()"))
    (tmp_path / "hold-0-1").touch()
    said = command("run", "study.yaml", "--cores", 1, cwd=tmp_path, check=False).stderr
    assert "Gated(style=0) on GC (prior accurate), in episode 0, step 0, crashed with SIGABRT" in said
    assert 'a.py", line 14 in start' in said
    assert "memory" not in said


def test_an_agents_exception_on_any_rank_ends_the_run_with_its_cause(tmp_path):
    gated_study(tmp_path, 1, GATED.replace("return Learner", "1 / (os.environ['PMI_RANK'] == '0'); return Learner"))
    said = command("run", "study.yaml", "--cores", 2, cwd=tmp_path, check=False).stderr
    assert "failed in episode 1, step 0: ZeroDivisionError: division by zero (a.py, line 15)\nThe job's log" in said


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('shift 2\n"$@" & "$@" || exit\nwait', "world of 2 ranks, but this one has 1"),
        ("echo no slots; false", "no slots"),
        (f'shift 2\nexec {BIN}/mpiexec -n 1 "$@" : -n 1 sleep 999', "error: MPI's start-up did not finish in 1 s"),
    ],
    ids=["separate worlds", "no start", "a rank never joins"],
)
@pytest.mark.ci
def test_a_launcher_that_fails_is_blamed(archive_of, script, message):
    folder = archive_of("{tests: GC, episodes: 70, agents: random}").parent
    write_study(folder, "{tests: GC, episodes: 90, agents: random}", {"launcher": f"#!/bin/sh\n{script}\n"})
    (folder / "launcher").chmod(0o755)
    words = "run", "study.yaml", "--out", ".", "--cores", 2, "--", "--default-resources", f"mpi={folder}/launcher"
    said = command(*words, *["mpi_start_seconds=1"] * ("sleep" in script), cwd=folder, check=False).stderr
    assert message in said
    assert "memory" not in said
    assert saved_episodes(folder) == 70


def test_a_full_disk_is_named(tmp_path):
    write_study(tmp_path, "{tests: GC, episodes: 5000, agents: random}")
    compute_here(write_study(tmp_path / "warm", "{tests: GC, episodes: 70, agents: random}"), tmp_path / "warm")
    said = subprocess.run(
        [BIN / "brlbench", "run", "study.yaml", "--cores", "1"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    ).stderr
    assert "as if the disk were full" in said
    assert "errno" not in said.lower()


def test_a_bad_study_is_refused_before_any_work(tmp_path):
    write_study(tmp_path, STUDY.replace("tests", "tets"))
    assert "line 3" in command("run", "study.yaml", cwd=tmp_path, check=False).stderr
    assert not (tmp_path / "results").exists()


@pytest.mark.ci
def test_a_host_workflow_follows_a_changing_study_and_looking_at_it_changes_nothing(tmp_path):
    host = f"""
        module brl:
            snakefile: "{ROOT}/workflow/Snakefile"
            config: {{"study": "study.yaml", "out": "out"}}

        use rule * from brl as brl_*

        rule count:
            input: "out/summary.csv"
            output: "lines"
            shell: "wc -l <{{input}} >{{output}}"
    """
    out = compute_here(write_study(tmp_path, "{tests: GC, episodes: 70, agents: random}"), tmp_path / "out").parent
    (out / "summary.csv").write_text("of the old study")
    study = write_study(tmp_path, "{tests: GC, episodes: 70, agents: {type: egreedy, epsilon: [0, 1]}}", {"host": host})
    (out / "work/logs").mkdir()
    (out / "work/logs/report.log").touch()

    before, config = contents(out), ("--config", f"study={study}", f"out={out}")
    said = snakemake("-n", "-p", "--profile", "slurm", *config)
    assert "srun --mpi=pmi2 --kill-on-bad-exit -n 4" in said.stdout + said.stderr
    assert local_launcher() not in said.stdout + said.stderr
    said = snakemake("--lint", *config)
    assert "good condition" in said.stdout + said.stderr
    assert contents(out) == before

    assert "are kept as" in snakemake("-s", "host", "--cores", 1, "lines", cwd=tmp_path).stderr
    assert (tmp_path / "lines").read_text().strip() == "3"
    [kept] = out.glob("results.*.h5")
    assert brlbench.load(kept).summary["agent"].tolist() == ["random"]

    before = contents(out)
    snakemake(*config, "--report", tmp_path / "snakemake.html")
    said = snakemake("-n", *config)
    assert "Nothing to be done" in said.stdout + said.stderr
    assert contents(out) == before


def test_a_worker_loads_neither_pandas_nor_matplotlib_and_its_watchdog_not_even_numpy():
    code = """
import sys, brlbench.pipeline.worker.__main__, brlbench.pipeline.schedule
assert "numpy" not in sys.modules
import brlbench.pipeline.worker.job
assert not {"pandas", "matplotlib", "scipy.special"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
