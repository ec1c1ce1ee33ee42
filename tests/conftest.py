import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from brlbench.pipeline import stages
from brlbench.pipeline.frozen import Frozen
from brlbench.pipeline.prepare import prepare
from brlbench.pipeline.world import World
from brlbench.storage.records import this_machine

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def write_study(folder, text, files=None):
    for name, content in {"study.yaml": text, **(files or {})}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(content), encoding="utf-8")
    return folder / "study.yaml"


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
            prepare(write_study(folder, text, files), folder)
        world = World(1)
        world.context = frozen = Frozen(folder / "work", this_machine("none"))
        for job in [*frozen.jobs, "aggregate"]:
            stages.run_job(job, frozen, world)
        return (folder / "work" / "results.h5").rename(folder / "results.h5")

    return run
