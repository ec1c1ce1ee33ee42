import json
import shlex
import sys

from brlbench import Error, shipped

OUT = shipped.output_folder(str(config["study"]), config["out"] and str(config["out"]))

# Every Slurm job reads this file again, but only the driver reads the study.
if workflow.is_main_process:
    from brlbench.pipeline.prepare import prepare

    try:
        prepare(shipped.find_study(str(config["study"])), OUT, config["shard_seconds"])
    except (Error, OSError) as error:
        raise WorkflowError(str(error)) from None

FROZEN = json.loads((OUT / "work" / "jobs.json").read_text())
JOBS = FROZEN["jobs"]
LAUNCHER = shlex.quote(FROZEN["launcher"]) if FROZEN["launcher"] else ""
LOCAL_RANKS = (workflow.cores or 1) if LAUNCHER else 1


def on_cluster():
    return workflow.non_local_exec or not workflow.is_main_process


# These defaults are not in the profile, whose `set-resources` would be dropped whole by any on the command line.
def mpi(wildcards):
    return "srun --mpi=pmi2 --kill-on-bad-exit" if on_cluster() else LAUNCHER


def tasks(wildcards, threads):
    return 4 if on_cluster() else threads


def needs(wildcards):
    return [ancient(f"done/{name}") for name in JOBS[f"shard/{wildcards.number}"]["needs"]]


def command(job):
    """The call of a stage, under the launcher if it has several ranks."""

    def build(wildcards, resources):
        ranks = int(resources.get("tasks", 1))
        launcher = f"{resources.mpi} -n {ranks}" if ranks > 1 else ""
        stage = [
            sys.executable,
            "-m",
            "brlbench.pipeline.stages",
            job.format(**wildcards),
            str(ranks),
        ]
        return f"OMP_NUM_THREADS=1 {launcher} {shlex.join(stage)}"

    return build


def minutes(stage, ranks):
    """Three times the estimate on the fewest ranks that the job can have, and start-up; doubled on each retry."""
    return (
        lambda wildcards, attempt: int(5 + 3 * JOBS[f"{stage}/{wildcards.number}"]["seconds"] / 60 / ranks)
        << attempt - 1
    )


def megabytes(stage):
    return lambda wildcards, attempt: int(800 + JOBS[f"{stage}/{wildcards.number}"]["bytes"] / 1e6) * attempt


def show_results():
    from brlbench.cli import show

    if not config.get("driven") and (OUT / "work" / "done" / "report").exists():
        show(OUT)


def show_failure():
    from brlbench.pipeline.logs import cause_of_failure

    if cause := cause_of_failure(OUT / "work"):
        print(f"error: {cause}", file=sys.stderr)
