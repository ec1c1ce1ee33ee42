# What the rules share. Reading this changes nothing: the folder is taken only when jobs are about to run.
from contextlib import chdir
import atexit
import re
import shlex
import sys
from functools import cache

from snakemake.settings.types import DeploymentMethod

from brlbench import Error, shipped
from brlbench.pipeline import mpi
from brlbench.pipeline.schedule import PUBLISHED, SCHEDULE, Schedule
from brlbench.pipeline.threads import thread_limits

# A module gets its host's config in place of config/config.yaml.
STUDY, IS_DRIVEN = str(config.get("study", "quick")), config.get("driven")
IS_MODULE = not workflow.modifier.is_main_snakefile()
OUT = shipped.output_folder(STUDY, config.get("out") and str(config["out"]))
OUT = OUT.relative_to(Path.cwd()) if OUT.is_relative_to(Path.cwd()) else OUT
WORK = Path() if IS_DRIVEN else OUT / "work"  # `brlbench run` starts Snakemake there

if re.search("[{}]", str(WORK)):  # in a rule's path, braces would be a wildcard
    OUT, WORK = OUT.absolute(), Path()

    workdir: OUT / "work"


def cleanly(function, *arguments):
    """Snakemake would wrap the message in a traceback."""
    try:
        return function(*arguments)
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")


def open_driver():
    from brlbench.pipeline.driver.run import Run
    from brlbench.pipeline.driver.workflow import Driver, handed_over

    if IS_DRIVEN:
        return handed_over.get()
    with chdir(workflow.workdir_init):
        return Driver(Run.of(shipped.find_study(STUDY), OUT.absolute()))


# Every Slurm job reads this file again, but only the driver reads the study.
DRIVER = cleanly(open_driver) if workflow.is_main_process else None
RUN = WORK / (DRIVER.run_folder if DRIVER else Schedule.read(WORK).run)


def on_cluster():
    """A dry run hides its executor, but Snakemake has by then chosen threads for any that is not local."""
    return not DRIVER or workflow.non_local_exec or (workflow.dryrun and workflow.execution_settings.use_threads)


@cache
def schedule():
    """First called as the DAG is built. That, not `onstart`, starts a run: Snakemake skips a module's hooks."""
    if not DRIVER:
        return Schedule.read(WORK)
    from brlbench.pipeline.driver.workflow import Options

    in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
    options = Options(config.get("shard_seconds"), workflow.resource_settings.cores, on_cluster(), in_conda)
    if workflow.executor_plugin is None or workflow.dryrun or workflow.touch:
        return cleanly(DRIVER.schedule, options)
    return cleanly(DRIVER.start, options, workflow.executor_plugin)


def markers(jobs):
    return [ancient(str(RUN / job)) for job in jobs]


def needs(stage):
    return lambda wildcards: markers(schedule().jobs[f"{stage}/{wildcards.number}"].needs)


def unpublished(wildcards):
    """The frozen schedule is newer than any result, which tells a host workflow that those are stale."""
    if schedule().published:
        return []
    return [*markers(["aggregate"]), *([str(WORK / SCHEDULE)] if (WORK / SCHEDULE).exists() else [])]


def results(wildcards):
    return str(WORK / PUBLISHED if schedule().published else RUN / schedule().last_job)


def local_ranks(wildcards):
    return 1 if on_cluster() else schedule().ranks


def ranks_asked(wildcards, known):
    return int(workflow.get_rule(known["rulename"]).resources["tasks"].evaluate(wildcards, **known).value)


def one_rank(stage):
    """A rule's resources. An `mpi`, even an empty one, keeps the executor from wrapping the job in an `srun`."""

    def minutes(wildcards, **known):
        """Start-up and three times the estimate; doubled on each retry."""
        job = schedule().jobs[f"{stage}/{wildcards.number}"]
        ranks = ranks_asked(wildcards, known)
        return int(5 + 3 * (job.seconds / ranks + job.unit_seconds) / 60) * 2 ** (known["attempt"] - 1)

    def megabytes(wildcards, attempt):
        return int(800 + schedule().jobs[f"{stage}/{wildcards.number}"].bytes / 1e6) * attempt

    # Left to themselves, the executor would book `tasks` for each GPU, and Slurm could take GPUs from several nodes.
    shape = {"mpi": "", "nodes": 1, "tasks": 1, "tasks_per_gpu": 0, "cpus_per_task": 1}
    return shape | {"runtime": minutes, "mem_mb_per_cpu": megabytes}


def one_training(stage):
    """Nothing tells how long a user's training will take: at least an hour, doubled on each retry."""

    def minutes(wildcards, attempt):
        return max(60, int(3 * schedule().jobs[f"{stage}/{wildcards.number}"].seconds / 60)) * 2 ** (attempt - 1)

    return one_rank(stage) | {"runtime": minutes, "cpus_per_task": lambda wildcards, threads: threads}


def several_ranks(stage):
    """A rule's resources, which leave those of MPI to the user's `default-resources` if those have them."""

    def tasks(wildcards, threads):
        return schedule().ranks if on_cluster() else threads

    def start_seconds(wildcards, **known):
        return mpi.start_seconds(ranks_asked(wildcards, known), known["attempt"])

    ours = {"mpi": lambda wildcards: schedule().launcher, "tasks": tasks, "mpi_start_seconds": start_seconds}
    theirs = {"nodes", *set(ours).intersection(workflow.resource_settings.default_resources or [])}
    return {name: value for name, value in (one_rank(stage) | ours).items() if name not in theirs}


def command(job):
    """The call of a job's worker, under the launcher if it has several ranks."""

    def build(wildcards, resources):
        ranks = int(resources.tasks) if resources.get("mpi") else 1
        variables = schedule().environment | thread_limits(resources.get("cpus_per_task", 1))
        if ranks > 1:
            variables[mpi.START_SECONDS] = str(float(resources.get("mpi_start_seconds", mpi.start_seconds(ranks, 1))))
        settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        worker = [schedule().python, "-m", "brlbench.pipeline.worker", str(RUN), job.format(**wildcards), str(ranks)]
        return f"{settings} {f'{resources.mpi} -n {ranks} ' if ranks > 1 else ''}{shlex.join(worker)}"

    return build


def show_results():
    from brlbench.cli import show

    DRIVER.stop_watching()
    if not IS_DRIVEN and DRIVER.has_results():
        show(DRIVER.run.out)


def show_failure():
    from brlbench.cli import INTERRUPTED

    DRIVER.stop_watching()
    if not IS_DRIVEN and DRIVER.interrupted_by:
        DRIVER.say(INTERRUPTED)
    elif not IS_DRIVEN and (cause := DRIVER.failure()):
        DRIVER.say(f"error: {cause}")


if IS_MODULE and DRIVER:  # in place of `onerror`
    atexit.register(show_failure)
