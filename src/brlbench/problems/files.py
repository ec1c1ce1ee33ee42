"""Distributions from users' files: NumPy's .npz and BBRL's .dat."""

import io
import math
import zipfile

import numpy as np
from numpy.lib import format as npy

from brlbench import limits
from brlbench.arrays import Array
from brlbench.errors import Error, suggestion
from brlbench.fields import with_keys
from brlbench.problems.distribution import Distribution

_ARRAYS = ["counts", "probabilities", "rewards", "start", "outcomes", "groups", "allowed"]
_ROWS = {"counts", "probabilities"}
_DAT_HEADER_LINES = 10


def read_npz(content: bytes, keys: dict[str, str] | None = None) -> dict[str, Array]:
    """The arguments of a `Distribution`. `keys` gives the file's name for each; with it, other arrays are left."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            members = {member.filename.removesuffix(".npy"): member for member in zipped.infolist()}
            return {ours: _array(zipped, members[theirs]) for ours, theirs in _names(list(members), keys).items()}
    except Error:
        raise
    except Exception as error:  # a damaged file gives many kinds, from zipfile, zlib and NumPy's parser
        raise Error(f"not an .npz file of numbers ({error})") from None


def _array(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """NumPy allocates whatever a header claims, so that is checked first."""
    with zipped.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        claimed = math.prod(shape) * max(dtype.itemsize, 1)
        if (size := max(claimed, member.file_size)) > limits.DATA_FILE_BYTES:
            raise Error(f"the {size:,} bytes of {member.filename} are past the limit of {limits.DATA_FILE_BYTES:,}")
        if claimed > member.file_size - file.tell() and not dtype.hasobject:
            raise Error(f"{member.filename} is too short for the shape {shape} in its header")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _names(present: list[str], keys: dict[str, str] | None) -> dict[str, str]:
    given = with_keys(keys or {}, _ARRAYS)
    for ours, theirs in given.items():
        if ours not in _ARRAYS:
            raise Error(f"keys: unknown key '{ours}'; {suggestion(ours, _ARRAYS)}")
        if theirs not in present:
            raise Error(f"keys: there is no array '{theirs}'; {suggestion(theirs, present)}")
    others = [name for name in present if name not in given.values()]
    if not given and (unknown := [name for name in others if name.lower() not in _ARRAYS]):
        raise Error(
            f"unknown array '{unknown[0]}'; {suggestion(unknown[0], _ARRAYS)} "
            "(or name the file's arrays, as in `keys: {probabilities: P, rewards: R}`)"
        )
    taken = {*given, *(_ROWS if given.keys() & _ROWS else ())}
    return {name.lower(): name for name in others if name.lower() in {*_ARRAYS} - taken} | given


def parse_dat(text: str) -> Distribution:
    """After the header: states, actions, start; counts; a reward type; rewards. Rows are action-major."""
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    if not any("DirMultiDistribution" in line for _, line in lines[:_DAT_HEADER_LINES]):
        raise Error("not a BBRL DirMultiDistribution file")
    body = iter(lines[_DAT_HEADER_LINES:])

    def row(what: str, length: int) -> list[float]:
        number, line = next(body, (0, ""))
        if not number:
            raise Error(f"the file ends before {what}")
        try:
            values = [float(word) for word in line.split()]
        except ValueError as error:
            raise Error(f"line {number}, {what}: {error}") from None
        if len(values) != length:
            raise Error(f"line {number}, {what}: expected {length} numbers, found {len(values)}")
        return values

    def whole(what: str, least: int) -> int:
        [value] = row(what, 1)
        if not value.is_integer() or value < least:
            raise Error(f"{what} must be a whole number from {least}, not {value:g}")
        return int(value)

    def table(what: str) -> np.ndarray:
        rows = [[row(f"{what} of state {x}, action {u}", states) for x in range(states)] for u in range(actions)]
        return np.array(rows).swapaxes(0, 1)

    states, actions = whole("the number of states", 1), whole("the number of actions", 1)
    limits.check_shape(states, actions)
    start, counts = whole("the start", -1), table("the counts")
    if whole("the reward type", 0) != 0:
        raise Error("only constant rewards (type 0) are supported")
    return Distribution(counts, table("the rewards"), np.full(states, 1 / states) if start < 0 else start)
