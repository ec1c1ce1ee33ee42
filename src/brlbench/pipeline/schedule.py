"""The jobs as the driver froze them, so that editing the study cannot disturb a run.

Every Slurm job reads this again, twice, before it starts: keep its imports light.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

# In the work folder:
PLAN, SCHEDULE, PUBLISHED, RUNS, LOGS = "plan.h5", "jobs.json", "published.json", "runs", "logs"


@dataclass
class Job:
    work: list[tuple[str, int, int]] = field(default_factory=list)  # an item's key, and a range of its units
    needs: list[str] = field(default_factory=list)  # other jobs' names
    seconds: float = 0  # of core time
    unit_seconds: float = 0  # of its longest unit, which more ranks cannot shorten
    bytes: float = 0

    def add(self, key: str, units: range, unit_seconds: float, bytes: float) -> None:
        self.work.append((key, units.start, units.stop))
        self.seconds += len(units) * unit_seconds
        self.unit_seconds, self.bytes = max(self.unit_seconds, unit_seconds), max(self.bytes, bytes)


@dataclass
class Schedule:
    run: str  # the folder, within the work folder, for this run's markers and notes
    jobs: dict[str, Job]  # by name: those that have work left
    published: bool  # whether the output folder already holds this plan's results
    unit_seconds: dict[str, float]  # by item key
    study_folder: str
    python: str
    launcher: str  # of MPI ranks, empty if there is none
    ranks: int  # of a job, by default
    environment: dict[str, str]  # for the jobs
    cwd: str = "."  # the caller's, from which users' relative paths start
    is_short: bool = False  # so its one job also writes the archive and the report

    @property
    def last_job(self) -> str:
        return next(iter(self.jobs)) if self.is_short else "report"

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def read(cls, work_folder: Path) -> "Schedule":
        fields = json.loads((work_folder / SCHEDULE).read_text())
        return cls(**fields | {"jobs": {name: Job(**job) for name, job in fields["jobs"].items()}})


def log_of(work_folder: Path, job: str) -> Path:
    return work_folder / LOGS / f"{job}.log"
