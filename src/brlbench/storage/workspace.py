"""A run's intermediate files. Each is named by what determines it, so it is right if it exists and is sealed."""

import json
import shutil
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from brlbench.contract.trained import Training
from brlbench.engine.journal import journal_path
from brlbench.engine.pool import Block
from brlbench.engine.precision import is_precise, looks
from brlbench.storage import hdf5
from brlbench.storage.records import Episodes, SearchRecord, training_from_arrays, training_to_arrays
from brlbench.study.cells import Cell, Work, digest
from brlbench.study.reads import Inputs

FOLDER = "work"  # within the output folder


class Workspace:
    def __init__(self, folder: Path, *, tidies: bool = True) -> None:
        """One that `tidies` removes the damaged files that it meets. Only the run that owns the folder may."""
        self.folder, self._tidies = folder, tidies

    def read(self, name: str) -> dict[str, Any]:
        """A group of arrays, named as in an archive; empty if it is not there."""
        return self._read(self.folder / f"{name}.h5")

    def write(self, name: str, arrays: dict[str, Any]) -> None:
        _write(self.folder / f"{name}.h5", arrays)

    def block_path(self, cell: Work, number: int) -> Path:
        return self.folder / "pools" / cell.pool.key / f"{number}.h5"

    def read_block(self, cell: Work, number: int) -> dict[str, Any]:
        return self._read(self.block_path(cell, number))

    def write_block(self, cell: Work, number: int, block: Block) -> None:
        """The MDPs are drawn again when needed, so only their checksum is kept."""
        _write(self.block_path(cell, number), {"values": block.values, "mdps": hdf5.checksum(block.mdps.to_arrays())})

    def read_search(self, cell: Cell) -> SearchRecord | None:
        arrays = self.read(f"searches/{cell.search_key}") if cell.offline.tuning else None
        return SearchRecord.from_arrays(arrays) if arrays else None

    def write_search(self, cell: Cell, record: SearchRecord) -> None:
        self.write(f"searches/{cell.search_key}", record.to_arrays())

    def finished_search(self, cell: Cell) -> SearchRecord | None:
        return record if (record := self.read_search(cell)) and record.finished else None

    def read_training(self, cell: Cell) -> Training | None:
        arrays = self.read(f"trainings/{cell.training_key}") if cell.offline.training else None
        return training_from_arrays(arrays) if arrays else None

    def write_training(self, cell: Cell, training: Training) -> None:
        self.write(f"trainings/{cell.training_key}", training_to_arrays(training))

    def training_checksum(self, key: str) -> str:
        """Of its arrays; empty if it is not there."""
        if not self.is_whole(path := self.folder / f"trainings/{key}.h5"):
            return ""
        with h5py.File(path, locking=False) as file:
            return str(file["checksum"].asstr()[()])

    def _pieces_folder(self, cell: Work) -> Path:
        """A training that is done again may come out otherwise, as on a GPU. Its episodes must not mix with the old."""
        checksums = [self.training_checksum(key)[:16] for key in cell.trainings]
        return self.folder / "pieces" / "-".join([cell.key, *checksums])

    def histories_path(self, cell: Work, name: str) -> Path:
        """Of a recording under way. It is among the cell's pieces, so that it is discarded when they are."""
        return self._pieces_folder(cell) / f"{name}.histories"

    def pieces(self, cell: Work) -> dict[range, Path]:
        """By their episodes, in order, unchecked. They may overlap if a run was packed anew."""
        found = {}
        for path in self._pieces_folder(cell).glob("*-*.h5"):
            start, _, stop = path.stem.partition("-")
            if start.isdigit() and stop.isdigit():
                found[range(int(start), int(stop))] = path
        return dict(sorted(found.items(), key=lambda item: item[0].start))

    def whole_pieces(self, cell: Work, within: range) -> list[range]:
        """The episodes of the undamaged pieces that reach into a range."""
        near = {r: path for r, path in self.pieces(cell).items() if r.start < within.stop and within.start < r.stop}
        return [episodes for episodes, path in near.items() if self.is_whole(path)]

    def write_piece(self, cell: Work, piece: Episodes) -> None:
        [episodes] = piece.runs()
        _write(self._pieces_folder(cell) / f"{episodes.start}-{episodes.stop}.h5", piece.to_arrays())

    def read_episodes(self, cell: Work) -> Episodes | None:
        parts, covered = [], 0
        for episodes, path in self.pieces(cell).items():
            new = range(max(covered, episodes.start), min(episodes.stop, cell.episodes))
            if new and (arrays := self._read(path)):
                rows, covered = slice(new.start - episodes.start, new.stop - episodes.start), new.stop
                parts.append(Episodes.from_arrays(arrays).part(rows))
        return Episodes.joined(parts) if parts else None

    def journal_folder(self, cell: Cell) -> Path:
        """Nothing in it is ever removed."""
        return self.folder / "journals" / cell.journal_key

    def keep_journals_in(self, lasting: Path) -> None:
        """For a temporary folder. The ledger goes with them, since it tells whose they are."""
        self.folder.mkdir(parents=True)
        for name in ("journals", "inputs"):
            (lasting / name).mkdir(parents=True, exist_ok=True)
            (self.folder / name).symlink_to(lasting / name)

    def journals(self, cell: Cell) -> dict[int, Path]:
        """By episode, those that hold anything."""
        paths = self.journal_folder(cell).glob("*.jsonl")
        return {int(path.stem): path for path in paths if path.stem.isdigit() and path.stat().st_size}

    def write_journal(self, cell: Cell, episode: int, content: bytes) -> None:
        with hdf5.replacing(journal_path(self.journal_folder(cell), episode)) as temporary:
            temporary.write_bytes(content)

    def inputs_folder(self, key: str) -> Path:
        return self.folder / "inputs" / key

    def precise_at(self, seeds: list[Cell], most: int) -> int | None:
        """The first look, of `most` episodes or fewer, at which an agent's cells are known to reach their precision."""
        cell = seeds[0]
        for look in looks(cell.episodes):
            if not cell.scoring.precision or look > most:
                break
            stored = [self.read_episodes(replace(seed, episodes=look)) for seed in seeds]
            if len(whole := [each.outcomes for each in stored if each and len(each) == look]) < len(seeds):
                break
            if is_precise(whole, cell.scoring.measure, cell.scoring.precision, cell.stakes or {}):
                return look
        return None

    def inputs(self, key: str) -> Inputs | None:
        """What users' code took in for the work under a key; None if no such work was begun here."""
        if not (folder := self.inputs_folder(key)).is_dir():
            return None
        try:
            return {(name, was) for path in folder.glob("*.json") for name, was in json.loads(path.read_bytes())}
        except (ValueError, TypeError):
            return {(str(folder), "damaged")}  # which counts as a change

    def add_inputs(self, key: str, inputs: Inputs) -> None:
        """Before the work is saved. Any rank may call this."""
        if not (path := self.inputs_folder(key) / f"{digest(sorted(inputs))}.json").exists():
            with hdf5.replacing(path) as temporary:
                temporary.write_text(json.dumps(sorted(inputs)))

    def discard(self, key: str) -> None:
        """The work under a key and, last, the inputs that show it to be stale."""
        for pattern in (
            f"pieces/{key}*",
            f"pools/{key}",
            f"searches/{key}.h5",
            f"trainings/{key}.h5",
            f"inputs/{key}/*",
        ):
            for path in list(self.folder.glob(pattern)):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def remove_unfinished_files(self) -> None:
        for path in [*self.folder.rglob(f".*{hdf5.UNFINISHED}"), *self.folder.parent.glob(f".*{hdf5.UNFINISHED}")]:
            path.unlink(missing_ok=True)

    def is_whole(self, path: Path) -> bool:
        """A damaged file is named."""
        try:
            if hdf5.is_sealed(path):
                return True
        except FileNotFoundError:
            return False
        warnings.warn(f"{path} is damaged, and will be computed again", stacklevel=1)
        if self._tidies:
            path.unlink(missing_ok=True)
        return False

    def _read(self, path: Path) -> dict[str, Any]:
        if not self.is_whole(path):
            return {}
        with h5py.File(path, locking=False) as file:
            return hdf5.get(file, "/")


def gaps(wanted: range, done: Iterable[range]) -> Iterator[range]:
    """The parts of `wanted` that lie in none of `done`."""
    start = wanted.start
    for episodes in sorted(done, key=lambda episodes: episodes.start):
        if gap := range(start, min(episodes.start, wanted.stop)):
            yield gap
        start = max(start, episodes.stop)
    if start < wanted.stop:
        yield range(start, wanted.stop)


def _write(path: Path, arrays: dict[str, Any]) -> None:
    with hdf5.writing(path) as file:
        hdf5.put(file, "/", arrays)
