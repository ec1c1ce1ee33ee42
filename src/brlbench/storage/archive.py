"""results.h5, as docs/archive.md describes it. Reading one runs no code from it."""

import json
import os
import weakref
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from brlbench.contract.trained import Training
from brlbench.engine.outcomes import CURVE_MEASURES, UNREPEATABLE
from brlbench.engine.pool import block_count
from brlbench.engine.samples import curve_summaries
from brlbench.engine.stakes import stake_in
from brlbench.errors import Error
from brlbench.problems.problem import Problem
from brlbench.problems.stored import from_arrays
from brlbench.storage import hdf5
from brlbench.storage.flat import flattened, unflattened
from brlbench.storage.hdf5 import Damaged
from brlbench.storage.records import Episodes, SearchRecord, training_from_arrays, training_to_arrays
from brlbench.storage.workspace import Workspace
from brlbench.study.cells import Cell, Refusal, Work, by_kind, seeds_among
from brlbench.study.costs import distinct, pools, searches, trainings
from brlbench.study.plan import Plan
from brlbench.study.reads import Inputs

FORMAT = 3
NAME = "results.h5"


def archive_at(path: Path) -> Path:
    """Users may name an archive by its output folder."""
    return path / NAME if path.is_dir() else path


def write_archive(path: Path, plan: Plan, workspace: Workspace | None = None) -> None:
    """The plan, with whatever the workspace has of its results. Holds one cell in memory at a time."""
    if not workspace:
        return write_plan(path, plan, lambda _: [], {})
    return write_plan(path, plan, lambda file: _write_results(file, plan, workspace), _inputs(plan, workspace))


def write_plan(path: Path, plan: Plan, results: Callable[[h5py.File], Iterable[str]], inputs: dict[str, Any]) -> None:
    """`results` writes groups, and gives their names."""
    with hdf5.writing(path) as file:
        created = datetime.now(UTC).isoformat(timespec="seconds")
        file.attrs.update(format_version=FORMAT, brlbench=version("brlbench"), created=created)
        for number, content in enumerate(plan.files.values()):
            hdf5.put(file, f"files/{number}", {"content": _text_if_possible(content)})
        for digest, distribution in plan.distributions.items():
            hdf5.put(file, f"distributions/{digest}", distribution.to_arrays())
        stored = list(results(file))
        study = {"name": plan.name, "text": plan.text, "cells": _as_json(plan.cells)}
        study |= {"yardsticks": _as_json(plan.optimum_work)} if plan.optimum_work else {}
        study |= {"refusals": json.dumps(plan.refusals)} if plan.refusals else {}
        study |= {"inputs": json.dumps(inputs, default=sorted)} if inputs else {}
        hdf5.put(file, "study", study | {"files": json.dumps(list(plan.files)), "results": json.dumps(stored)})


def _inputs(plan: Plan, workspace: Workspace) -> dict[str, Inputs]:
    keys = {key for cell in plan.all_work if cell.runs_users_code for key in cell.work_keys}
    found = {key: inputs for key in sorted(keys) if (inputs := workspace.inputs(key)) is not None}
    for cell in plan.journalled:  # without the variables: one may hold a key, whatever its name
        if (inputs := workspace.inputs(cell.journal_key)) is not None:
            found[cell.journal_key] = {(name, was) for name, was in inputs if not name.startswith("$")}
    return found


def _as_json(work: Sequence[Work]) -> str:
    return json.dumps(list(map(flattened, work)))


def group_of(work: Work) -> str:
    return f"{'cells' if isinstance(work, Cell) and not work.is_baseline else 'optimum'}/{work.id}"


def _write_results(file: h5py.File, plan: Plan, workspace: Workspace) -> Iterator[str]:
    """Yields the groups that it writes, so that a missing one can be told from one never computed."""
    put = partial(hdf5.put, file)
    for cell in searches(plan.cells):
        if search := workspace.finished_search(cell):
            yield put(f"searches/{cell.search_key}", search.to_arrays())
    for cell in trainings(plan.played):
        if training := workspace.read_training(cell):
            yield put(f"trainings/{cell.training_key}", training_to_arrays(training))
    for cell in plan.journalled:
        for episode, path in workspace.journals(cell).items():
            yield put(f"journals/{cell.journal_key}/{episode}", {"content": np.frombuffer(path.read_bytes(), np.uint8)})
    for work in pools(plan.all_work):
        numbers = range(block_count(plan.distributions[work.pool.test_digest], work.sure_episodes))
        blocks = (workspace.read_block(work, number) for number in numbers)
        checksums = hdf5.strings([hdf5.checksum(block) if block else "" for block in blocks])
        yield put(f"pools/{work.pool.key}", {"checksums": checksums})
    for work in [*_cut_where_precise(plan, workspace), *plan.optimum_work]:
        if episodes := workspace.read_episodes(work):
            yield put_episodes(file, work, episodes)
            for measure, curve in curve_summaries(plan.setting(work), [episodes.outcomes], plan.stakes(work)).items():
                yield put(f"cells/{work.id}/{measure}", curve)


def put_episodes(file: h5py.File, work: Work, episodes: Episodes) -> str:
    file.require_group(group_of(work)).attrs.update(attributes_of(work))
    return hdf5.put(file, group_of(work), episodes.to_arrays())


def attributes_of(work: Work) -> dict[str, str]:
    """Its names, and the keys of what it rests on."""
    found = {"experiment": work.experiment, "test": work.test, "pool": work.pool.key}
    if isinstance(work, Cell):
        found |= {"prior": work.prior, "agent": work.agent, "search": work.search_key if work.offline.tuning else ""}
        found["training"] = work.training_key if work.offline.training else ""
        found |= {"journal": work.journal_key} if work.is_external else {}
    return found | ({"judge": work.judge} if work.judge else {})


def _cut_where_precise(plan: Plan, workspace: Workspace) -> Iterator[Cell]:
    """An earlier run may have left more episodes than that."""
    for seeds in seeds_among(plan.cells):
        episodes = workspace.precise_at(seeds, seeds[0].episodes) or seeds[0].episodes
        yield from (replace(cell, episodes=episodes) for cell in seeds)


def _text_if_possible(content: bytes) -> Any:
    is_text = b"\0" not in content and content.decode(errors="ignore").encode() == content
    return content.decode() if is_text else np.frombuffer(content, np.uint8)


class _OnDemand(UserDict[str, Any]):
    """A large MDP and its file take hundreds of megabytes, which most readers never look at."""

    def __init__(self, keys: Iterable[str], read: Callable[[str], Any]) -> None:
        super().__init__(dict.fromkeys(keys))
        self._read = read

    def __getitem__(self, key: str) -> Any:
        if self.data[key] is None:
            self.data[key] = self._read(key)
        return self.data[key]


class Archive:
    """Opens the file for each read, so that it holds no handle."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.is_file():
            raise Error(f"there is no file {path}")
        with self.opened() as file:
            self.attributes = dict(file.attrs)
        if not isinstance(found := self.attributes.get("format_version"), np.integer):
            raise Damaged(f"{path} is not a brlbench archive, or is damaged")
        if found > FORMAT:
            raise Error(f"{path} has format {found}, newer than this brlbench reads ({FORMAT}); upgrade brlbench")
        self._study = self._get("study")
        self.results = set(json.loads(self._study["results"]))
        self._files: list[str] = json.loads(self._study["files"])

    @property
    def path(self) -> Path:
        return self._path

    @cached_property
    def plan(self) -> Plan:
        (cells, _), added = (
            by_kind(map(unflattened, json.loads(self._study.get(name, "[]")))) for name in ("cells", "yardsticks")
        )
        files = _OnDemand(self._files, self._file)
        problems = _OnDemand(self._digests(), self._problem)
        refusals = [Refusal(*each) for each in json.loads(self._study.get("refusals", "[]"))]
        return Plan(self._study["name"], self._study["text"], files, problems, cells, *added, refusals)

    @cached_property
    def inputs(self) -> dict[str, Inputs]:
        """By key, what users' code took in."""
        return {key: set(map(tuple, pairs)) for key, pairs in json.loads(self._study.get("inputs", "{}")).items()}

    def is_unrepeatable(self, cell: Work) -> bool:
        """Whether its agent was seen to differ between two fresh starts."""
        episodes = self.episodes(cell) if cell.runs_users_code else None
        return bool(episodes and UNREPEATABLE in episodes.outcomes)

    def _file(self, name: str) -> bytes:
        content = self._get(f"files/{self._files.index(name)}")["content"]
        return content.encode() if isinstance(content, str) else content.tobytes()

    def _problem(self, digest: str) -> Problem:
        return from_arrays(self._get(f"distributions/{digest}"))

    def read(self, name: str) -> dict[str, Any]:
        """A group of results; empty if it was never computed."""
        return self._get(name) if name in self.results else {}

    def episodes(self, cell: Work) -> Episodes | None:
        return Episodes.from_arrays(arrays) if (arrays := self.read(group_of(cell))) else None

    def episodes_like(self, work: Work) -> Episodes | None:
        """Those with the key of another plan's work, whatever their names here."""
        return self.episodes(self._work_by_key[work.key]) if work.key in self._work_by_key else None

    @cached_property
    def _work_by_key(self) -> dict[str, Work]:
        return {work.key: work for work in distinct(self.plan.all_work)}

    def search(self, cell: Cell) -> SearchRecord | None:
        if not (arrays := self.read(f"searches/{cell.search_key}")):
            return None
        record = SearchRecord.from_arrays(arrays)
        record.tally.stake = stake_in(self.plan.stakes(cell), "search")
        return record

    def training(self, cell: Cell) -> Training | None:
        return training_from_arrays(arrays) if (arrays := self.read(f"trainings/{cell.training_key}")) else None

    def training_checksum(self, key: str) -> str:
        """Empty if it is not there."""
        return self.read(f"trainings/{key}").get("checksum", "")

    def journals(self, cell: Cell) -> list[int]:
        """The episodes that have one."""
        group = f"journals/{cell.journal_key}/"
        return sorted(int(name.removeprefix(group)) for name in self.results if name.startswith(group))

    def journal(self, cell: Cell, episode: int) -> bytes:
        return bytes(self.read(f"journals/{cell.journal_key}/{episode}").get("content", b""))

    def curves(self, cell: Cell) -> dict[str, dict[str, Any]]:
        """For each measure, its `step`, `mean` and `half_width`."""
        return {measure: curve for measure in CURVE_MEASURES if (curve := self.read(f"cells/{cell.id}/{measure}"))}

    def damage(self) -> list[str]:
        """All that is wrong with the file."""
        problems = []
        plan_groups = [f"files/{number}" for number in range(len(self._files))]
        plan_groups += [f"distributions/{digest}" for digest in self._digests()]
        for name in [*plan_groups, *sorted(self.results)]:
            try:
                self._get(name)
            except Damaged as error:
                problems.append(str(error))
        if not hdf5.is_sealed(self.path):
            problems.append(f"{self.path}: its bytes have changed since it was written")
        return problems

    def _digests(self) -> set[str]:
        return {cell[key] for cell in json.loads(self._study["cells"]) for key in ("test_digest", "prior_digest")}

    def _get(self, name: str) -> dict[str, Any]:
        with self.opened() as file:
            return hdf5.get(file, name)

    @contextmanager
    def opened(self) -> Iterator[h5py.File]:
        try:
            # With the default driver, HDF5 refuses a file that the caller has open with other locking flags.
            with h5py.File(self.path, driver="stdio", locking=False) as file:
                yield file
        except Damaged as error:
            raise Damaged(f"{self.path}: {error}") from None
        except PermissionError:
            raise
        except (OSError, KeyError, RuntimeError, TypeError, ValueError):
            raise Damaged(f"{self.path} is not a brlbench archive, or is damaged") from None


class HeldArchive(Archive):
    """Goes on reading its file after a later run has replaced it: the new cells have the same names."""

    def __init__(self, path: Path) -> None:
        self._seal, self._held = hdf5.seal_in(path), path
        super().__init__(path)
        weakref.finalize(self, os.close, handle := os.open(path, os.O_RDONLY))
        self._held = Path(f"/dev/fd/{handle}")

    @property
    def path(self) -> Path:
        for path in (self._path, self._held):
            if hdf5.seal_in(path) == self._seal:
                return path
        raise Error(f"{self._path} has been overwritten since it was opened; load it again")
