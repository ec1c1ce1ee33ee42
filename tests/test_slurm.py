"""Studies through a real, private two-node Slurm. These tests mostly wait, so each serves several faults.

What it cannot show at will is tested at the end with stand-ins for its commands.
"""

import errno
import fcntl
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from unittest.mock import Mock

import pandas as pd
import pytest
from conftest import BIN, OPEN_MPI, ROOT, compute_here, numbers, pieces, require, wait_for, write_study
from test_workflow import gated_study, kill_tree, starts

from brlbench import Error
from brlbench.pipeline.driver import doctor, queue, verdicts
from brlbench.pipeline.driver.failure import lines_of
from brlbench.pipeline.driver.slurm import Job, Supervisor
from brlbench.pipeline.notes import Notes
from brlbench.pipeline.threads import thread_limits

SANDBOX = ROOT / "tests" / "slurm_sandbox.sh"
OFTEN = "--slurm-init-seconds-before-status-checks", 1
NO_CONTROLLER = "srun: error: Unable to confirm allocation for job 7: Unable to contact slurm controller"
STUDY = """
    episodes: 70
    tests: GC
    agents: {type: egreedy, epsilon: {tune: [0, 0.5]}, tuning: {pulls: 50, search: ucb1}}
"""


class Cluster:
    def __init__(self, scratch):
        self._env = os.environ | {"SLURM_SCRATCH": scratch}

    def sandbox(self, *words):
        subprocess.run([SANDBOX, *words], check=True, env=self._env, timeout=120)

    def run(self, *words, check=True, env=None, cwd=None):
        """A command on the login node. Gives all that it prints."""
        words, output = [SANDBOX, "run", *map(str, words)], {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(words, env=self._env | (env or {}), cwd=cwd, text=True, timeout=500, **output)
        assert (done.returncode == 0) == check, done.stdout
        assert "Traceback" not in done.stdout
        return done.stdout

    @contextmanager
    def running(self, *words, log, env=None):
        with log.open("a") as said:
            words = [SANDBOX, "run", *map(str, words)]
            process = subprocess.Popen(words, env=self._env | (env or {}), cwd=ROOT, stdout=said, stderr=said)
        try:
            yield process
        finally:
            kill_tree(process)

    def queue(self, fields="%i", states="running"):
        return self.run("squeue", "-h", "-p", "ci", "-t", states, "-S", "i", "-o", fields).split()


def stand_in(folder, command, script):
    """Gives a PATH on which it comes first."""
    path = folder / "bin" / command
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{script}\n")
    path.chmod(0o755)
    return f"{path.parent}:{os.environ['PATH']}"


def started(*options, needs=()):
    programs = "slurmctld", "slurmd", "munged", "ip", *needs
    require(f"root and {', '.join(programs)}", not os.geteuid() and all(map(shutil.which, programs)))
    with tempfile.TemporaryDirectory() as scratch:  # munge wants a short path that all may enter
        cluster = Cluster(scratch)
        try:
            cluster.sandbox("start", *options)
            yield cluster
        finally:
            cluster.sandbox("stop")


@pytest.fixture(scope="module")
def cluster():
    yield from started()


@pytest.fixture(scope="module")
def accounted():
    yield from started("accounting", needs=["slurmdbd", "mariadbd"])


def watch(driver, log, condition, seconds=120):
    """Waits for the condition, and gives its value."""
    wait_for(lambda: condition() or driver.poll() is not None, seconds=seconds, every=0.3)
    value = condition()
    assert value, log.read_text()
    return value


@pytest.mark.ci
def test_a_study_survives_every_way_in_which_a_job_can_end_with_the_numbers_of_a_local_run(cluster, tmp_path):
    study, out, log = gated_study(tmp_path, cells=2), tmp_path / "cluster", tmp_path / "said"
    words = BIN / "snakemake", "--profile", "slurm", *OFTEN, "--set-resources", "shard:tasks=2", "shard:nodes=2"
    # Each job says that it has begun, and waits short of its rule while there is a gate. So no fault comes by chance.
    begun, gate, rule_log = tmp_path / "begun", tmp_path / "gate", out / "work/logs/shard/0.log"
    words += "--precommand", f"touch {begun} && while [ -e {gate} ]; do sleep 0.1; done"
    words += "--slurm-logdir", tmp_path / "slurm", "--config", f"study={study}", f"out={out}"

    def until(condition):
        watch(driver, log, condition, seconds=300)  # this test may be the one that compiles

    def next_job(minutes):
        until(begun.exists)
        begun.unlink()
        assert cluster.queue("%l") == [f"{minutes}:00"], log.read_text()

    (tmp_path / "hold-1-1").touch()
    with cluster.running(*words, log=log) as driver:
        next_job(5)
        until(lambda: pieces(out))
        saved = pieces(out)
        gate.touch()
        cluster.run("sbatch", "-p", "urgent", "-n", 8, "-o", "/dev/null", "--wrap", "true")
        next_job(5)
        cluster.run("scontrol", "update", "nodename=n2", "state=down", "reason=test")
        # The node may have come back by itself. The next job needs it, so shows that it has.
        cluster.run("sh", "-c", "scontrol update nodename=n2 state=resume || true")
        next_job(5)
        cluster.sandbox("stop-controller")
        cluster.sandbox("start-controller", "-c")  # and the only log of the rule is still the preempted job's
        next_job(5)
        cluster.sandbox("stop-controller")
        gate.unlink()
        until(lambda: "Slurm does not answer" in log.read_text() and "srun: error" in "".join(lines_of(rule_log)))
        gate.touch()
        cluster.sandbox("start-controller")
        next_job(5)
        cluster.run("scancel", "--me")
        next_job(10)
        [orphan] = cluster.queue()
        until(lambda: "was cancelled (CANCELLED); trying again" in log.read_text())
    assert all(ending in log.read_text() for ending in ("was preempted", "lost a node", "dropped out of the queue"))
    endings = re.findall(r"warning: Slurm's job .*\((\w+)\);", log.read_text())
    assert endings == ["PREEMPTED", "NODE_FAIL", "FORGOTTEN", "LAUNCH_FAILED", "CANCELLED"]
    assert "Unable to contact slurm controller" in rule_log.with_name("0.previous.log").read_text()

    assert cluster.queue() == [orphan]
    with cluster.running(*words, log=log) as driver:
        next_job(5)
        assert orphan not in cluster.queue()
        before = starts(tmp_path)
        gate.unlink()
        until(lambda: starts(tmp_path) != before)
        cluster.sandbox("stop-controller")
        cluster.sandbox("start-controller")
        (tmp_path / "hold-1-1").unlink()
        assert driver.wait(400) == 0, log.read_text()
    assert saved.items() < pieces(out).items()
    assert "2 ranks on n1, n2" in rule_log.read_text()
    pd.testing.assert_frame_equal(numbers(out), numbers(compute_here(study, tmp_path / "local")), check_exact=True)


@pytest.mark.ci
def test_a_job_waits_with_its_reason_avoids_a_failed_node_and_times_out_unseen(cluster, tmp_path):
    study, log, forgetful = gated_study(tmp_path, cells=1), tmp_path / "said", tmp_path / "forgetful"
    words = BIN / "brlbench", "run", study, "--out", tmp_path / "out", "--profile", "slurm", "--", *OFTEN
    words += "--retries", 0, "--default-resources", "tasks=1", "slurm_extra=--hold", "slurm_partition=short,ci"
    # As where MinJobAge is shorter than a poll.
    script = f'[ -e {forgetful} ] && set -- "${{@/--states=all/--all}}"; exec {shutil.which("squeue")} "$@"'

    def update(*settings):
        cluster.run("scontrol", "update", *settings)

    cluster.run("scancel", "--me")  # what a failed test has left
    with cluster.running(*words, log=log, env={"PATH": stand_in(tmp_path, "squeue", script)}) as driver:
        until = partial(watch, driver, log)
        until(lambda: "its reason is JobHeldUser" in log.read_text())
        (tmp_path / "hold-0-1").touch()  # now that the agent has been timed
        [first] = cluster.queue(states="pending")
        update(f"job={first}", "partition=ci")
        update("partition=ci", "minnodes=2")
        try:
            cluster.run("scontrol", "release", first)
            until(lambda: "waiting; its reason is PartitionNodeLimit" in log.read_text())
        finally:
            update("partition=ci", "minnodes=0")
        [node] = until(lambda: cluster.queue("%N"))
        update(f"nodename={node}", "state=down", "reason=test")
        [second] = until(lambda: cluster.queue(states="pending"))
        cluster.run("sh", "-c", f"scontrol update nodename={node} state=resume || true")
        assert cluster.queue("%x", "pending") == [node]

        forgetful.touch()
        cluster.run("scontrol", "release", second)
        until(cluster.queue)
        update(f"job={second}", "endtime=now+1")
        until(lambda: "ran out of time (TIMEOUT); raise `shard:runtime`" in log.read_text())


@pytest.mark.ci
def test_job_arrays_are_refused(cluster, tmp_path):
    study = write_study(tmp_path, "{tests: GC, episodes: 70, agents: random}")
    for command in (["run", study], ["doctor"]):
        words = BIN / "brlbench", *command, "--profile", "slurm", "--", "--slurm-array-jobs", "all"
        assert "error: leave out `--slurm-array-jobs`" in cluster.run(*words, cwd=tmp_path, check=False)


@pytest.mark.ci
@pytest.mark.parametrize(
    ("partition", "words", "setting"),
    [
        ("nope", "invalid partition specified: nope", "`slurm_partition`"),
        ("short", "its reason is Partition", "seconds`"),
    ],
)
def test_a_job_that_is_refused_or_can_never_start_gives_slurms_reason(cluster, tmp_path, partition, words, setting):
    study = write_study(tmp_path, "{tests: GC, episodes: 70, agents: random}")
    options = "--profile", "slurm", "--", *OFTEN, "--default-resources", f"slurm_partition={partition}"
    for command in (["run", study], ["doctor"]):
        said = cluster.run(BIN / "brlbench", *command, *options, cwd=tmp_path, check=False)
        assert words in said
        assert setting in said
        assert "log is" not in said
    assert not cluster.run("squeue", "-h", "-t", "pending")


@pytest.mark.ci
def test_a_retry_gets_past_a_stalled_start_and_a_kill_for_memory_is_then_named(cluster, tmp_path):
    launcher = f"""#!/bin/sh
        shift 2
        [ -e {tmp_path}/tried ] && exec srun --mpi=pmi2 -n 2 sh -c 'head -c 600M /dev/zero | tail | sleep 99'
        touch {tmp_path}/tried
        exec srun --mpi=pmi2 --kill-on-bad-exit -n 2 sh -c '[ $SLURM_PROCID = 0 ] || exec sleep 999; exec "$@"' - "$@"
    """
    study = write_study(tmp_path, "{tests: GC, episodes: 70, agents: random}", {"launcher": launcher})
    (tmp_path / "launcher").chmod(0o755)
    resources = "tasks=2", "mem_mb_per_cpu=400", "mpi_start_seconds=1", f"mpi={tmp_path}/launcher"
    options = *OFTEN, "--retries", 1, "--set-resources", *(f"shard:{resource}" for resource in resources)
    said = cluster.run(BIN / "brlbench", "run", study, "--profile", "slurm", "--", *options, cwd=tmp_path, check=False)
    warnings, _, cause = said.partition("\nerror: ")
    assert "trying again\n  MPI's start-up did not finish in 1 s" in warnings
    assert "ran out of memory (OUT_OF_MEMORY); raise `shard:mem_mb_per_cpu`, now 400 MB" in cause
    assert "start-up" not in cause


@pytest.mark.ci
def test_the_doctor_finds_open_mpis_launcher_and_its_lines_run_a_study(cluster, tmp_path):
    require("Open MPI", shutil.which("mpiexec.openmpi"))
    wrong = "--", "--default-resources", "slurm_partition=ci", "mpi=srun --mpi=none"
    said = cluster.run(
        BIN / "brlbench", "doctor", "--profile", "slurm", *wrong, env=OPEN_MPI, cwd=tmp_path, check=False
    )
    assert "`srun --mpi=none` fails" in said
    assert "`srun --mpi=pmix --kill-on-bad-exit` makes one world, on n1, n2" in said
    lines = said[said.index("default-resources:\n") :].partition("\n\n")[0]
    lines += "\n  tasks: 3\n  gpu: 2"
    profile = (ROOT / "profiles/slurm/config.yaml").read_text().replace("default-resources:", lines)
    study = write_study(tmp_path, STUDY.replace("ucb1", "halving"), {"mine/config.yaml": profile})
    cluster.run(
        BIN / "brlbench", "run", study, "--out", "out", "--profile", "mine", "--", *OFTEN, env=OPEN_MPI, cwd=tmp_path
    )
    assert cluster.queue("%C", states="completed")[-1] == "3"
    assert "3 ranks on n1; Open MPI" in (tmp_path / "out/work/logs/shard/0.log").read_text()
    pd.testing.assert_frame_equal(
        numbers(tmp_path / "out"), numbers(compute_here(study, tmp_path / "local")), check_exact=True
    )


@pytest.mark.ci
def test_mpich_starts_on_two_nodes_whatever_its_memory_held(cluster, tmp_path):
    said = cluster.run(BIN / "brlbench", "doctor", "--profile", "slurm", env={"MALLOC_PERTURB_": "165"}, cwd=tmp_path)
    assert "`srun --mpi=pmi2 --kill-on-bad-exit` makes one world, on n1, n2" in said
    code = "import os; from brlbench.pipeline.mpi import Ranks\n"
    code += "noise = [os.urandom(size) for size in range(600, 3600)]; del noise[::2]; Ranks(2).join()"
    assert "2 ranks on n1, n2" in cluster.run("srun", "-N2", "-n2", "-t1", "--mpi=pmi2", BIN / "python", "-c", code)


@pytest.mark.ci
def test_one_setting_does_without_mpi_even_from_inside_a_job(cluster, tmp_path):
    study, out = write_study(tmp_path, STUDY), tmp_path / "é {x}; 'a' $b"
    alone = "--default-resources", "tasks=1", "mpi=no-such-launcher", "gpu=2"
    cluster.run("srun", "-n1", BIN / "brlbench", "run", study, "--out", out, "--profile", "slurm", "--", *OFTEN, *alone)
    assert cluster.queue("%C", states="completed")[-2:] == ["1", "1"]  # and not one for each GPU
    pd.testing.assert_frame_equal(numbers(out), numbers(compute_here(study, tmp_path / "local")), check_exact=True)


@pytest.mark.ci
def test_the_suite_gives_the_shares_of_a_local_run(cluster, tmp_path):
    words = "suite", "psrl", "--episodes", 20, "--out"
    cluster.run(BIN / "brlbench", *words, tmp_path / "slurm", "--profile", "slurm", "--", *OFTEN)
    cluster.run(BIN / "brlbench", *words, tmp_path / "local")
    on_slurm, local = (pd.read_csv(tmp_path / out / "suite.csv") for out in ("slurm", "local"))
    assert on_slurm["share"].count() == 10
    pd.testing.assert_frame_equal(on_slurm, local)


@pytest.mark.ci
def test_a_run_outlasts_an_invalid_account_and_learns_of_a_timeout_from_accounting(accounted, tmp_path):
    study, log, out = gated_study(tmp_path, cells=1), tmp_path / "said", tmp_path / "out"
    words = BIN / "brlbench", "run", study, "--out", out, "--profile", "slurm", "--", *OFTEN, "--retries", 0
    words += "--default-resources", "tasks=1", "slurm_extra=--hold", "slurm_account=lab"
    accounted.run("sacctmgr", "-i", "add", "account", "lab")
    accounted.run("sacctmgr", "-i", "add", "user", "root", "account=lab")
    with accounted.running(*words, log=log) as driver:
        until = partial(watch, driver, log)
        [job] = until(lambda: accounted.queue(states="pending"))
        (tmp_path / "hold-0-1").touch()  # now that the agent has been timed
        accounted.run("sacctmgr", "-i", "delete", "user", "root", "account=lab")
        until(lambda: accounted.queue("%r", "pending") != ["JobHeldUser"])
        accounted.run("scontrol", "release", job)
        until(lambda: "waiting; its reason is InvalidAccount" in log.read_text())
        accounted.run("sacctmgr", "-i", "add", "user", "root", "account=lab")
        assert until(accounted.queue) == [job]

        [slurm_log] = until(lambda: list(out.rglob(f"rule_shard/*/{job}.log")))
        driver.send_signal(signal.SIGSTOP)  # as between two polls
        accounted.run("scontrol", "update", f"job={job}", "endtime=now+1")
        until(lambda: job not in accounted.queue(states="all"))
        slurm_log.unlink()
        driver.send_signal(signal.SIGCONT)
        until(lambda: "ran out of time (TIMEOUT); raise `shard:runtime`" in log.read_text())


@pytest.mark.ci
@pytest.mark.parametrize(
    ("limit", "cure"),
    [
        ("MaxWall=1", "shard_seconds"),
        ("GrpTRESRunMins=cpu=1", "shard_seconds"),
        ("MaxTRESPerJob=cpu=1", "lower `tasks`"),
        ("MaxTRESPerAccount=cpu=1", "lower `tasks`"),
        ("MaxTRESPerJob=mem=100", "lower `mem_mb_per_cpu`"),
        ("MaxTRESPerNode=gres/gpu=1", "`gpu`"),
        ("MinTRESPerJob=cpu=4", "the least"),
        ("GrpTRESMins=cpu=1", "has time left"),
        ("MaxSubmitJobsPerUser=0", "lower `jobs`"),
    ],
)
def test_a_refusal_by_a_qos_names_the_setting_for_that_limit(accounted, limit, cure):
    qos = limit.lower().translate(str.maketrans("=/", "__"))
    accounted.run("sacctmgr", "-i", "add", "qos", qos, limit, "flags=DenyOnLimit")
    accounted.run("sacctmgr", "-i", "modify", "user", "root", "set", f"qos+={qos}")
    words = "sbatch", f"--qos={qos}", "--time=5", "--nodes=1", "--ntasks=2", "--gpus=2", "--wrap=true"
    wait_for(lambda: "Invalid qos" not in accounted.run(*words, check=False), seconds=30)
    assert cure in verdicts.refusal(accounted.run(*words, check=False))


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Polls job 7 five times at most. Gives what was done with it, and all that was said."""

    def follow(squeue="", sacct="exit 1", logged="", age=0):
        for command, script in {"squeue": f"echo '{squeue}'", "sacct": sacct, "sinfo": "", "scancel": ""}.items():
            monkeypatch.setenv("PATH", stand_in(tmp_path, command, script))
        (run := tmp_path / "runs" / "0").mkdir(parents=True)
        (log := tmp_path / "7.log").write_text(logged)
        supervisor = Supervisor(executor := Mock(), [run])
        supervisor.begin("name")
        jobs = [Job(0, "shard", {}, [run / "shard/0"], [], True, False, "7", log, time.time() - age)]
        for _ in range(5):
            jobs = supervisor.poll(jobs)
        return [name for name, *_ in executor.method_calls], "\n".join(note.text for note in Notes(run).read())

    return follow


@pytest.mark.parametrize(
    ("partitions", "reason", "age", "stops"),
    [
        ("a", "InvalidQOS", 9999, False),
        ("a", "JobHeldAdmin", 9999, False),
        ("a", "QOSMaxNodePerUserLimit", 9999, False),
        ("a,b", "PartitionTimeLimit", 9999, False),
        ("a", "PartitionConfig", 60, False),
        ("a", "PartitionConfig", 9999, True),
        ("a", "QOSMaxNodePerJobLimit", 0, True),
        ("a", "Job account not permitted to use this partition (a allows b not c)", 0, True),
    ],
)
def test_only_a_reason_that_cannot_pass_stops_a_run_and_each_is_told(follow, partitions, reason, age, stops):
    done, said = follow(f"7|PENDING||{partitions}|{reason}", age=age)
    assert done == ["fail"] * stops
    assert reason in said


def test_an_ordinary_wait_is_not_told(follow):
    assert follow("7|PENDING||a|Priority") == ([], "")


@pytest.mark.parametrize(
    ("slurm", "expected", "words"),
    [
        ({"sacct": "echo '7|CANCELLED by 1000|None assigned'"}, ["fail"], "was cancelled"),
        ({"sacct": "echo '7|COMPLETED|n1'"}, ["succeed"], ""),
        ({"sacct": "echo '7|NODE_FAIL|n1'"}, ["exclude", "submit"], "lost a node"),
        ({"sacct": "echo '7|RUNNING|n1'"}, ["submit"], "dropped out"),
        ({"sacct": "sleep 5; echo '7|TIMEOUT|n1'"}, ["submit"], "dropped out"),
        ({"logged": "Error in rule shard:"}, ["fail"], "(FAILED)"),
        ({"logged": "Error in rule\nsrun: error: Unable to create step: Invalid job id"}, ["submit"], "dropped out"),
        ({"logged": f"Error in rule\n{NO_CONTROLLER}"}, ["submit"], "could not be launched"),
        ({"squeue": "7|FAILED|n1|a|", "logged": NO_CONTROLLER}, ["submit"], "could not be launched"),
        ({"squeue": "7|FAILED|n1|a|", "logged": "OSError: Connection refused"}, ["fail"], "(FAILED)"),
        ({"squeue": "7|PENDING||a|launch failed requeued held"}, ["submit"], "could not be launched"),
    ],
)
def test_an_ending_that_the_queue_does_not_show_is_found(follow, monkeypatch, slurm, expected, words):
    monkeypatch.setattr(queue, "_ACCOUNTING_SECONDS", 0.5)
    done, said = follow(**slurm)
    assert done == expected
    assert words in said


def test_a_folder_without_locks_is_refused_by_the_doctor_and_by_a_run(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(errno.ENOSYS, "Function not implemented")))
    with pytest.raises(Error, match="choose a file system that supports flock"):
        doctor.examine(tmp_path / "out", None, [])
    with pytest.raises(Error, match="choose a file system that supports flock"):
        compute_here(write_study(tmp_path, "{tests: GC, agents: random}"), tmp_path / "out")


def test_apples_blas_is_limited_too():
    assert thread_limits(3)["VECLIB_MAXIMUM_THREADS"] == "3"
