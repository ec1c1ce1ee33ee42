"""A file of histories, as docs/histories.md describes it.

All its room is taken at the start, so later writes change no structure, and a crash at any moment leaves it readable.
Its attribute `recorded` counts the episodes that are surely on the disk.
"""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from brlbench.arrays import Array
from brlbench.errors import Error
from brlbench.storage import hdf5

FORMAT = 1
_CHUNK_STEPS = 2**15
_AXES = "episode", "step", "action"
_MADE_BY = "study", "files", "distributions", "searches", "trainings"  # the groups of an archive that are kept

Histories = dict[str, Array]  # the first axis of each is the episode


def create(path: Path, like: Mapping[str, Any], episodes: int, attributes: Mapping[str, Any], archive: Path) -> None:
    """With room for so many episodes, of the datasets in `like`."""
    with hdf5.replacing(path) as temporary:
        with h5py.File(temporary, "w", locking=False) as file, h5py.File(archive, locking=False) as source:
            file.attrs.update({**attributes, "histories_format": FORMAT, "recorded": 0})
            for name in set(_MADE_BY) & set(source):
                source.copy(name, file.require_group("made_by"))
            for name, values in like.items():
                _reserve(file, name, (episodes, *values.shape[1:]), values.dtype)
        if sys.platform != "darwin":  # which lacks the call
            with temporary.open("r+b") as raw:  # a full disk shows now, and not within HDF5, which may crash on it
                os.posix_fallocate(raw.fileno(), 0, temporary.stat().st_size)


def _reserve(file: h5py.File, name: str, shape: tuple[int, ...], dtype: Any) -> None:
    layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    steps = [min(length, _CHUNK_STEPS) for length in shape[1:2]]
    chunks = min(shape[0], _CHUNK_STEPS // max(steps, default=1)), *steps, *shape[2:]
    dataset = file.create_dataset(name, shape, dtype, chunks=chunks, dcpl=layout, fill_time="never")
    for axis, label in zip(dataset.dims, _AXES, strict=False):
        axis.label = label


class Writer:
    """Adds episodes in order."""

    def __init__(self, path: Path) -> None:
        self._file = h5py.File(path, "r+", locking=False, rdcc_nbytes=0)
        self._datasets, self.recorded = datasets_of(self._file), int(self._file.attrs["recorded"])

    def add(self, histories: Histories) -> None:
        rows = slice(self.recorded, self.recorded + len(histories["states"]))
        for name, dataset in self._datasets.items():
            dataset[rows] = histories[name]
        self.recorded = rows.stop

    def save(self) -> None:
        """The count never reaches the disk before the episodes do."""
        self._sync()
        self._file.attrs.modify("recorded", self.recorded)
        self._sync()

    def close(self) -> None:
        self.save()
        self._file.close()

    def _sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.id.get_vfd_handle())


def datasets_of(file: h5py.File) -> dict[str, h5py.Dataset]:
    return {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, driver="stdio", locking=False) as file:  # as for an archive, which a caller may hold open
            yield file
    except OSError as error:
        raise Error(f"cannot read {path}, which may be damaged: {error}") from None


def attributes_of(path: Path) -> dict[str, Any]:
    """Empty unless `record` wrote it."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return {}
    with reading(path) as file:
        return dict(file.attrs) if "histories_format" in file.attrs else {}
