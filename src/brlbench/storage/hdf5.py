"""HDF5 files that appear whole or not at all, and show any damage.

Each group of arrays has a checksum of its contents. Each file has a seal: the SHA-256 of all its HDF5 bytes,
written in the user block that the format sets aside at its head.
"""

import errno
import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BufferedIOBase, FileIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from brlbench.arrays import Array
from brlbench.errors import Error

_USER_BLOCK = 512
UNFINISHED = ".unfinished"  # the suffix of a file that is being written
TRAINED = "trained."  # begins the name of an array that a user's agent made, whose axes we do not know
_NO_ROOM: dict[int | None, str] = {
    errno.ENOSPC: "the disk of {} is full",
    errno.EDQUOT: "your quota on the disk of {} is full",
    errno.EFBIG: "a file in {} reached the largest size allowed, as if the disk were full",
}
_TRANSITION = ("state", "action", "next state")
_SLOT = ("state", "action", "slot")
_AXES = {  # all others have one value an episode
    **dict.fromkeys(["counts", "probabilities", "rewards"], _TRANSITION),
    **dict.fromkeys(["curve_reward", "curve_seconds", "curve_models"], ("episode", "point")),
    **dict.fromkeys(["candidates", "pulls", "total", "rounds", "core_seconds", "squares"], ("candidate",)),
    "race": ("pull", "gain and controls"),
    **dict.fromkeys(["step", "mean", "half_width"], ("point",)),
    "ceiling_by_beam": ("episode", "beam"),
    "loss_by_step": ("episode", "point"),
    "loss_by_state": ("episode", "state"),
    "curve_regret": ("episode", "point"),
    "curve_frozen_return": ("episode", "test"),
    **dict.fromkeys(["actions", "decision_seconds"], ("episode", "step")),
    "controls": ("episode", "control"),
    **{
        f"sparse_{table}_{part}": axes
        for table in ("counts", "probabilities", "rewards")
        for part, axes in {"successors": _SLOT, "values": _SLOT, "others": _TRANSITION}.items()
    },
    "start": ("state",),
    **dict.fromkeys(["normal_mean", "normal_sd", "normal_noise", "groups", "sparse_alpha"], ("state", "action")),
    **dict.fromkeys(["bernoulli_successes", "bernoulli_failures"], ("state", "action")),
    "outcomes": ("state", "action", "outcome"),
    "allowed": ("state", "action"),
    "listed_rewards": ("state", "action", "entry", "next state, reward and chance"),
    **dict.fromkeys(["variant_successor", "variant_chance", "variant_reward"], ("outcome",)),
    **dict.fromkeys(["variant_first_outcome", "variant_noise"], ("variant",)),
    "first_variant": ("pair",),
    "variant": ("pair", "hypothesis"),
    "weights": ("hypothesis",),
    "symmetries": ("symmetry", "state, then action"),
    "group_counts": ("group", "outcome"),
    "deep_sea": ("size",),
    "values": ("mdp", "state"),
    "checksums": ("block",),
    **dict.fromkeys(["content", "sampler"], ("byte",)),
}


class Damaged(Error):
    pass


class _Sink(FileIO):
    """Holds back the first failed write until the end. HDF5 ignores some, and crashes on others."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self._failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        with self._holding_back():
            while rest and not self._failure:
                rest = rest[super().write(rest) :]
        return memoryview(data).nbytes

    def truncate(self, size: int | None = None) -> int:
        with self._holding_back():
            super().truncate(size)
        return size or 0

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._failure:
            raise self._failure

    @contextmanager
    def _holding_back(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure = self._failure or error


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        cause = _NO_ROOM[error.errno].format(folder)
        raise OSError(f"{cause}. Finished work is kept: make room, then run the same command to continue") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path, which takes the place of `path` once it has been written."""
    temporary = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
    try:
        with naming_a_full_disk(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            with temporary.open("rb") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[h5py.File]:
    with replacing(path) as temporary:
        with _Sink(temporary) as sink, h5py.File(sink, "w", userblock_size=_USER_BLOCK) as file:
            yield file
        with temporary.open("r+b") as raw:
            seal = _seal(raw)
            raw.seek(0)
            raw.write(seal)


def is_sealed(path: Path) -> bool:
    with path.open("rb") as raw:
        return raw.read(_USER_BLOCK) == _seal(raw)


def seal_in(path: Path) -> bytes:
    """As it was written, unchecked. It is empty if the file cannot be read."""
    with suppress(OSError), path.open("rb") as raw:
        return raw.readline(_USER_BLOCK)
    return b""


def _seal(raw: BufferedIOBase) -> bytes:
    raw.seek(_USER_BLOCK)
    digest = hashlib.file_digest(raw, "sha256").hexdigest()
    return f"brlbench sha256 {digest}\n".encode().ljust(_USER_BLOCK, b"\0")


def put(file: h5py.File, name: str, arrays: Mapping[str, Any]) -> str:
    """Store arrays and strings as one group. Gives its name."""
    group = file.require_group(name)
    for key, value in arrays.items():
        if isinstance(value, str):
            group[key] = value
            continue
        options = {"compression": "gzip", "compression_opts": 1, "shuffle": True} if value.size and value.ndim else {}
        dataset = group.create_dataset(key, data=value, **options)
        if not key.startswith(TRAINED):
            for axis, label in zip(dataset.dims, _AXES.get(key, ("episode",)), strict=True):
                axis.label = label
    group.attrs["sha256"] = checksum(arrays)
    return name


def get(file: h5py.File, name: str) -> dict[str, Any]:
    """A group that `put` stored."""
    try:
        if name not in file:
            raise Damaged(f"{name} is missing")
        items = [(key, item) for key, item in file[name].items() if isinstance(item, h5py.Dataset)]
        arrays = {key: item.asstr()[()] if item.dtype.kind == "O" else item[...] for key, item in items}
        if file[name].attrs["sha256"] == checksum(arrays):
            return arrays
    except Damaged:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError):  # how h5py reports a broken structure
        pass
    raise Damaged(f"{name} is damaged: it does not match its checksum")


def checksum(arrays: Mapping[str, Any]) -> str:
    digest = hashlib.sha256()
    for key, value in sorted(arrays.items()):
        if isinstance(value, str):
            digest.update(f"{key} {value}".encode())
        else:
            digest.update(f"{key} {value.dtype.str} {value.shape} ".encode())
            digest.update(np.ascontiguousarray(value).data)
    return digest.hexdigest()


def strings(values: list[str]) -> Array:
    """ASCII strings as an array that HDF5 can compress."""
    return np.array(values, dtype="S")
