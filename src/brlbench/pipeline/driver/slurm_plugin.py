"""Snakemake's Slurm executor, with its jobs followed by our `Supervisor`. The plugin still writes each `sbatch` call.

All that we use of the plugin and of Snakemake beyond their documented interface is here, hence the plugin's tight pin.
"""

import asyncio
import os
import shlex
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import snakemake_executor_plugin_slurm as plugin
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo

from brlbench.pipeline.driver import verdicts
from brlbench.pipeline.driver.launchers import slurm_environment
from brlbench.pipeline.driver.slurm import Job, Supervisor


def take_over(executor_plugin: Any, run_folder: Path) -> None:
    """Before Snakemake builds its executor. Profiles go on saying `executor: slurm`, with the plugin's options."""
    executor_plugin.executor = Executor
    Executor.run_folders.append(run_folder.resolve())


class Executor(plugin.Executor):
    run_folders: ClassVar[list[Path]] = []  # a workflow may use ours as several modules

    def __init__(self, workflow: Any, logger: Any) -> None:
        if workflow.executor_settings.array_jobs:
            sys.exit(f"error: {verdicts.NO_ARRAYS}")  # Snakemake would wrap an exception in a traceback
        if "SLURM_JOB_ID" in os.environ:  # the plugin would also delete SLURM_CONF
            kept = slurm_environment()
            plugin.delete_slurm_environment()
            os.environ.update(kept)
        self._supervisor, self._jobs = Supervisor(self, self.run_folders), dict[Any, Job]()
        super().__init__(workflow, logger)  # starts polling
        self._excluded_by_user: set[str] = self._failed_nodes
        self._supervisor.begin(self.run_uuid)

    @property
    def tmpdir(self) -> str:
        """Snakemake puts this in each job's command, where a shell would expand the $ of a path that has a ' too."""
        return os.path.relpath(super().tmpdir)

    def get_account_arg(self, job: Any) -> Iterator[str]:
        """Slurm judges the account, and has a default. The plugin would guess one, and fail without accounting."""
        account = job.resources.get("slurm_account")
        yield f"--account={shlex.quote(str(account))}" if account else ""

    def run_job(self, job: Any) -> None:
        if job.resources.get("tasks") == 1:
            job.resources.mpi = ""  # the plugin refuses a launcher for one rank, which needs none
        self._jobs[job] = Job(
            key=job,
            rule=job.name,
            resources=job.resources,
            outputs=list(map(Path, job.output)),
            logs=list(map(Path, job.log)),
            has_retries=job.attempt <= job.restart_times,
            avoids_nodes=self._failed_nodes != self._excluded_by_user,
        )
        self._supervisor.sending(self._jobs[job])
        super().run_job(job)

    def report_job_submission(self, job_info: SubmittedJobInfo, register_job: bool = True) -> None:
        job = self._jobs[job_info.job]
        job.number, job.slurm_log = str(job_info.external_jobid), Path((job_info.aux or {})["slurm_logfile"])
        self._supervisor.accepted(job)
        super().report_job_submission(job_info, register_job)

    def report_job_error(self, job_info: SubmittedJobInfo, msg: str | None = None, **details: Any) -> None:
        """The plugin calls this only when a job could not be submitted. Its message goes on to quote the whole call."""
        words = (msg or "").partition("    sbatch call:")[0].strip()
        words = words.removeprefix("SLURM sbatch failed. The error message was '").removesuffix("'.")
        self._supervisor.refused(self._jobs[job_info.job], words)

    async def check_active_jobs(self, active_jobs: list[SubmittedJobInfo]) -> AsyncIterator[SubmittedJobInfo]:
        infos = {self._jobs[info.job]: info for info in active_jobs}
        for job in self._supervisor.poll(list(infos)):
            yield infos[job]

    async def sleep(self) -> None:
        """Never past a shutdown."""
        shortest = self.workflow.executor_settings.init_seconds_before_status_checks
        until = time.monotonic() + max(shortest, self._supervisor.pause())
        while self.wait and time.monotonic() < until:
            await asyncio.sleep(0.1)

    def cancel_jobs(self, active_jobs: list[SubmittedJobInfo]) -> None:
        """Shutting down follows, and cancels by name: `active_jobs` lacks those being sent or polled."""
        self._job_submission_executor.shutdown(cancel_futures=True)

    def shutdown(self) -> None:
        super().shutdown()
        if not self.workflow.remote_execution_settings.immediate_submit:
            self._supervisor.end()

    def submit(self, job: Job) -> None:
        self.run_job(job.key)

    def exclude(self, nodes: set[str]) -> None:
        self._failed_nodes: set[str] = self._excluded_by_user | nodes

    def succeed(self, job: Job) -> None:
        self.report_job_success(SubmittedJobInfo(job.key, job.number))
        if not self.workflow.executor_settings.keep_successful_logs:
            with suppress(OSError):
                job.slurm_log.unlink()

    def fail(self, job: Job, cause: str, *, may_retry: bool) -> None:
        if not may_retry:
            job.key.attempt = job.key.restart_times + 1
        logs = [str(job.slurm_log)] if job.number else []
        super().report_job_error(SubmittedJobInfo(job.key, job.number or None), f"{cause}\n", aux_logs=logs)
