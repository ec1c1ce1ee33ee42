import os
import subprocess
import sys
import textwrap
import time
import warnings
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import brlbench
from brlbench.pipeline import stages
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.workers import Workers
from brlbench.storage.archive import write_archive

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
OPEN_MPI, NO_MPI = {"MPI4PY_LIBMPI": "libmpi.so.40"}, {"MPI4PY_LIBMPI": "no-such-library"}


def write_study(folder, text, files=None):
    for name, content in {"study.yaml": text, **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(content), encoding="utf-8")
    return folder / "study.yaml"


def numbers(folder):
    return brlbench.load(folder).episodes


def pieces(out):
    """Each saved piece, with the time of its writing."""
    folder = out / "work" / "pieces"
    return {path.relative_to(folder): path.stat().st_mtime_ns for path in folder.glob("*/*.h5")}


def require(what, present):
    """`.ci/run` installs all that tests need, so there nothing may be skipped."""
    if not present:
        (pytest.fail if os.environ.get("BRLBENCH_REQUIRE_TOOLS") else pytest.skip)(f"this needs {what}")


def wait_for(condition, seconds=300, every=0.05):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(every)


def compute_here(study, out, workers=Workers):
    """A study's work in this process, without Snakemake or a report."""
    run = Run.of(study, out)
    try:
        run.begin(say=lambda _: None)
        stages.compute_whole(workers(run.context()))
        write_archive(out / "results.h5", run.plan, run.workspace)
    finally:
        run.end()
    return out / "results.h5"


def command(*words, cwd, program="brlbench", check=True, env=None):
    """Run an installed program as a user would."""
    done = subprocess.run(
        [BIN / program, *map(str, words)],
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=500,
        env=os.environ | (env or {}),
    )
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture(scope="session")
def archive_of(tmp_path_factory):
    """Runs a study's stages in this process, without Snakemake or a report, and gives its archive."""

    def run(text, files=None):
        folder = tmp_path_factory.mktemp("study")
        with warnings.catch_warnings(action="ignore"):
            return compute_here(write_study(folder, text, files), folder)

    return run
