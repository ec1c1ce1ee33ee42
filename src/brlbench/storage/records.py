"""What a run produces, as it is stored both in its folder and in the archive."""

import json
import platform
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import numpy as np
from llvmlite import binding

from brlbench.contract.trained import Training
from brlbench.engine.outcomes import Outcomes, join, take
from brlbench.storage.hdf5 import TRAINED, checksum, strings
from brlbench.tuning.tally import Tally

Machine = dict[str, str]


@dataclass
class Episodes:
    """Some of a cell's episodes, in order."""

    outcomes: Outcomes
    machines: list[Machine]  # that computed them

    def __len__(self) -> int:
        return len(self.outcomes["episode"])

    @classmethod
    def joined(cls, parts: list["Episodes"]) -> "Episodes":
        machines = without_repeats([machine for part in parts for machine in part.machines])
        return cls(join(part.outcomes for part in parts), machines)

    def part(self, rows: slice) -> "Episodes":
        return Episodes(take(self.outcomes, rows), self.machines)

    def runs(self) -> list[range]:
        """The stretches of consecutive episodes."""
        numbers = self.outcomes["episode"]
        return [range(run[0], run[-1] + 1) for run in np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)]

    def to_arrays(self) -> dict[str, Any]:
        return self.outcomes | {"machines": json.dumps(self.machines)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "Episodes":
        machines = json.loads(arrays.pop("machines"))
        return cls(arrays, machines)


@dataclass
class SearchRecord:
    candidates: list[dict[str, Any]]  # the parameters that tell each from the others
    tally: Tally
    finished: bool

    @property
    def chosen(self) -> dict[str, Any]:
        return self.candidates[self.tally.ranking()[0]]

    def to_arrays(self) -> dict[str, Any]:
        return {
            "candidates": strings([json.dumps(candidate) for candidate in self.candidates]),
            "chosen": json.dumps(self.chosen if self.finished else None),
            "pulls": self.tally.pulls,
            "total": self.tally.total,
            "rounds": self.tally.rounds,
            "core_seconds": self.tally.seconds,
            "squares": self.tally.squares,
        } | ({"race": np.concatenate([rows for _, rows in sorted(self.tally.kept.items())])} if self.tally.kept else {})

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "SearchRecord":
        pulls, squares = arrays["pulls"], arrays.get("squares", np.full(len(arrays["pulls"]), np.nan))
        kept = dict(enumerate(np.split(arrays["race"], pulls.cumsum()[:-1]))) if "race" in arrays else {}
        tally = Tally(pulls, arrays["total"], arrays["rounds"], arrays["core_seconds"], squares, kept)
        return cls([json.loads(text) for text in arrays["candidates"]], tally, arrays["chosen"] != "null")


def training_to_arrays(training: Training) -> dict[str, Any]:
    arrays = {_stored_name(name): array for name, array in training.arrays.items()}
    about = {"names": list(training.arrays), "core_seconds": training.seconds}
    return arrays | {"about": json.dumps(about), "checksum": checksum(arrays)}


def training_from_arrays(arrays: dict[str, Any]) -> Training:
    about = json.loads(arrays["about"])
    return Training({name: arrays[_stored_name(name)] for name in about["names"]}, about["core_seconds"])


def _stored_name(name: str) -> str:
    """HDF5 would take a slash for a group."""
    return TRAINED + quote(name, safe="")


@cache
def this_machine(mpi: str) -> Machine:
    libraries = {name: version(name) for name in ("brlbench", "numpy", "numba", "h5py", "mpi4py", "snakemake")}
    cpu = f"{platform.machine()} {binding.get_host_cpu_name()}"
    return {"cpu": cpu, "mpi": mpi, "python": platform.python_version(), **libraries}


def without_repeats(machines: list[Machine]) -> list[Machine]:
    return list({json.dumps(machine): machine for machine in machines}.values())
