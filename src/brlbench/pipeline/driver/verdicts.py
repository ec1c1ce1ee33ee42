"""What Slurm's words mean, and which setting answers them."""

import re
from collections.abc import Iterator, Mapping

from brlbench.pipeline.driver.failure import quoted
from brlbench.pipeline.driver.queue import Status

NO_ARRAYS = "leave out `--slurm-array-jobs`: every task of an array would do the work of its first"
NODE_FAILURES = {"NODE_FAIL", "BOOT_FAIL"}
BLAMELESS = {*NODE_FAILURES, "PREEMPTED", "LAUNCH_FAILED", "FORGOTTEN"}  # more time or memory would not have helped
_ENDINGS = {
    "PREEMPTED": "was preempted",
    "NODE_FAIL": "lost a node",
    "BOOT_FAIL": "lost a node",
    "LAUNCH_FAILED": "could not be launched",
    "FORGOTTEN": "dropped out of the queue unfinished",
    "TIMEOUT": "ran out of time",
    "OUT_OF_MEMORY": "ran out of memory",
    "CANCELLED": "was cancelled",
}
_LIMITS = {"TIMEOUT": ("runtime", "min"), "OUT_OF_MEMORY": ("mem_mb_per_cpu", "MB")}
_PASSING = "unable to contact slurm controller|socket timed out|temporarily un|zero bytes|connection re"
_TOO_MANY_JOBS = "maxsubmit|grpsubmit"
_ANY_LIMIT = "(job submit limit, user's size and/or time limits)"  # ends every refusal by a QOS or an association
_TIME_USED_UP = "grp.*(?<!run)minutes|grpwall|exceeds.* group (max|wall)"
_ORDINARY_CAUSES = {"RUNNING", "CONFIGURING", "COMPLETING", "None", "Priority", "Resources", "BeginTime", "Prolog"}
# A job's own request is past a limit, or Slurm has stopped trying. Not InvalidAccount or InvalidQOS, which Slurm
# checks again, nor PartitionNodeLimit, which may mean that nodes are down.
_NEVER_STARTS = (
    "PartitionTimeLimit|Max.*Per(Job|Node)|MaxMemPerLimit|QOSMin|(Account|QOS)NotAllowed"
    "|permitted to use this partition|BadConstraints|DependencyNeverSatisfied"
)
_SCHEDULING_SECONDS = 300  # until the scheduler has seen a new job, PartitionConfig stands for any partition's limit

# In these tables, the first match counts. Slurm words one limit in many ways: QOSMaxWallDurationPerJobLimit...
_STATES_IN_LOGS = {
    "DUE TO TIME LIMIT": "TIMEOUT",
    "DUE TO PREEMPTION": "PREEMPTED",
    "DUE TO NODE FAILURE": "NODE_FAIL",
    "error: .*(exceeded (job )?memory limit|oom.kill event|: out of memory)": "OUT_OF_MEMORY",
    r"\*\*\* JOB .* CANCELLED AT|srun: .*invalid job id": "FORGOTTEN",  # as when a controller has lost its state
    f"srun: error: Unable to (confirm allocation|create step) .*({_PASSING})": "LAUNCH_FAILED",
    "^Error in rule": "FAILED",
}
_SETTINGS = {
    _TOO_MANY_JOBS: "lower `jobs`, or check `slurm_account`",
    "tasks_per_node": "set `tasks` and `nodes` in place of `tasks_per_node`",
    "invalid partition|no partition|partition.*not available": "set `slurm_partition` (`sinfo -s` lists them)",
    r"\baccount(?!ing)": "set `slurm_account` (`sacctmgr show user $USER withassoc` lists yours)",
    "qos.?not": "set `qos`, or choose another `slurm_partition`",
    "qosmin": "ask for the least that this QOS allows, or choose another `qos` or `slurm_partition`",
    _TIME_USED_UP: "choose a `slurm_account` or `qos` that has time left",
    "time ?limit|maxwall|minutes": "lower `runtime` or `--config shard_seconds`, or choose another `slurm_partition`",
    "memory|(max|grp)mem": "lower `mem_mb_per_cpu` under `set-resources`, or choose another `slurm_partition`",
    "gres|gpu": "check `gpu` or `gres`",
    "node configuration": "lower `tasks`, `gpu` or `mem_mb_per_cpu`, or choose another `slurm_partition`",
    "node|cpu|processor|billing": "lower `tasks`, `nodes` or `mem_mb_per_cpu`, or choose another `slurm_partition`",
    "qos": "check `qos` and `slurm_account`",
    "partitionconfig": "choose another `slurm_partition`, or ask for less time (`--config shard_seconds`) or `tasks`",
    "constraint|feature": "check `constraint`",
}
_DELAYS = {
    "held|hold": ". `squeue --me` gives its number, and `scontrol release NUMBER` frees it, if you may",
    "PartitionNodeLimit": ". Nodes are down, or `nodes` is more than the partition allows",
    "Invalid(Account|QOS)": ". If that lasts, check `slurm_account` and `qos`",
    _TIME_USED_UP: ". The account or QOS may have used up its time",
}


def may_pass(words: str) -> bool:
    return is_limit(words) or bool(re.search(_PASSING, words, re.IGNORECASE))


def is_limit(words: str) -> bool:
    return bool(re.search(_TOO_MANY_JOBS, words, re.IGNORECASE))


def never_starts(status: Status, age_seconds: float) -> bool:
    """By default Slurm accepts such jobs. For one with several partitions, it gives the reason of only one."""
    if status.state != "PENDING" or "," in status.partitions:
        return False
    is_judged = age_seconds > _SCHEDULING_SECONDS
    return bool(re.search(_NEVER_STARTS, status.reason)) or (is_judged and status.reason == "PartitionConfig")


def failed_to_launch(status: Status) -> bool:
    """Slurm then holds the job, though the fault was a node's."""
    return bool(re.search("fail.* requeued held", status.cause))


def true_state(state: str, logged: list[str]) -> str:
    """Logs outlast Slurm's memory of a job. And if a step is killed for memory or cannot start, it says only FAILED."""
    shown = _matches(_STATES_IN_LOGS, "\n".join(logged))
    if state == "FORGOTTEN":
        return next(shown, state)
    hidden = ("OUT_OF_MEMORY", "LAUNCH_FAILED") if state == "FAILED" else ()
    return next((found for found in shown if found in hidden), state)


def refusal(words: str) -> str:
    return f"Slurm refused the job:{quoted(words.splitlines())}\n{_cure(words.replace(_ANY_LIMIT, ''))}"


def stuck(number: str, reason: str, rule: str) -> str:
    return f"Slurm will never start job {number} ({rule}); its reason is {reason}.\n{_cure(reason)}"


def delay(cause: str, rule: str) -> str:
    """Nothing for an ordinary wait. It names no job's number, so that it is said once for many."""
    if cause in _ORDINARY_CAUSES:
        return ""
    return f"Slurm keeps a job ({rule}) waiting; its reason is {cause}{next(_matches(_DELAYS, cause), '')}"


def ending(number: str, state: str, rule: str) -> str:
    return f"Slurm's job {number} ({rule}) {_ENDINGS.get(state, 'failed')} ({state})"


def advice(state: str, rule: str, resources: Mapping[str, object]) -> str:
    if state not in _LIMITS:
        return ""
    name, unit = _LIMITS[state]
    return f"; raise `{rule}:{name}`, now {resources.get(name)} {unit}, under `set-resources` in the profile"


def _cure(words: str) -> str:
    check = "`brlbench doctor --profile slurm` checks a profile"
    return f"In the profile, {setting}. {check}" if (setting := next(_matches(_SETTINGS, words), None)) else check


def _matches(table: Mapping[str, str], text: str) -> Iterator[str]:
    return (value for pattern, value in table.items() if re.search(pattern, text, re.IGNORECASE | re.MULTILINE))
