"""A log as arrays by [episode, step], from a CSV file, a data frame or an HDF5 file."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd

from brlbench.errors import Error
from brlbench.histories import file
from brlbench.problems.spreadsheet import numbers, read_sheet, standard_headings
from brlbench.study.sources import read_bytes

DATASETS = {"state": "states", "action": "actions", "next state": "next_states", "reward": "rewards"}
_HEADINGS = {
    "episode": ["episodes", "episode id", "ep"],
    "step": ["steps", "t", "time step"],
    "state": ["states", "s", "observation", "obs"],
    "action": ["actions", "a", "arm"],
    "reward": ["rewards", "r"],
    "next state": ["next states", "next", "next s", "next observation", "next obs"],
}
_STATES = "state", "next state"


class Log(NamedTuple):
    columns: Mapping[str, Any]  # by the keys of DATASETS. They may still be on the disk, and hold any numbers.
    place: Callable[[int, int], str]  # where its maker can find a step of an episode


@contextmanager
def opened(source: Path | pd.DataFrame, horizon: int, states: int) -> Iterator[Log]:
    """With one state, as in a bandit, the log need not name it."""
    required = [name for name in _HEADINGS if states > 1 or name not in _STATES]
    if isinstance(source, pd.DataFrame):
        yield _of_table(_from_frame(source, required), "row", horizon)
    elif source.is_file() and h5py.is_hdf5(source):
        with file.reading(source) as histories:
            yield _of_datasets(histories, required, horizon)
    else:
        yield _of_table(_from_csv(source, required), "line", horizon)


def _from_csv(path: Path, required: list[str]) -> pd.DataFrame:
    sheet = read_sheet(read_bytes(path), _HEADINGS, required)
    found = {name: numbers(sheet, name, grouped=name == "reward") for name in ["step", *DATASETS] if name in sheet}
    return pd.DataFrame(found | {"episode": sheet["episode"].mask(sheet["episode"] == "")})


def _from_frame(frame: pd.DataFrame, required: list[str]) -> pd.DataFrame:
    """Its rows are counted from 0, as `iloc` does."""
    frame = frame.reset_index(drop=not any(name and name not in frame for name in frame.index.names))
    headings = standard_headings(map(str, frame.columns), _HEADINGS)
    for name in _HEADINGS:
        if headings.count(name) > 1 or (name in required and name not in headings):
            raise Error(
                f"it needs one column headed '{name}', not {headings.count(name)}; all are {', '.join(required)}"
            )
    table = frame.set_axis(headings, axis=1)[[name for name in _HEADINGS if name in headings]].copy()
    for name in table.columns.drop("episode"):
        values = pd.to_numeric(table[name], errors="coerce").astype(float)
        if (wrong := values.isna()).any():
            raise Error(f"row {wrong.idxmax()}: {name} '{table[name][wrong.idxmax()]!s:.60}' is not a number")
        table[name] = values
    return table


def _of_table(table: pd.DataFrame, unit: str, horizon: int) -> Log:
    """Rows may come in any order, and steps may be counted from 0 or from 1."""
    if table.empty:
        raise Error("there are no steps in it")
    if (blank := table["episode"].isna()).any():
        raise Error(f"{unit} {blank.idxmax()}: the episode is missing")
    labels = pd.to_numeric(table["episode"], errors="coerce")
    table = table.assign(number=pd.factorize(labels if labels.notna().all() else table["episode"].map(str), True)[0])
    table = table.sort_values(["number", "step"], kind="stable")
    steps = table.groupby("number")["step"]
    first, position = int(steps.first().median() >= 1), steps.cumcount()
    own = "If the log has another length, give its `horizon`"

    def refuse(wrong: pd.Series, problem: Callable[[float, int], str]) -> None:
        if wrong.any():
            row = wrong.idxmax()
            said = problem(table["step"][row], position[row] + first)
            raise Error(f"{unit} {row}: episode {table['episode'][row]!s:.60} {said}")

    refuse(
        table.duplicated(["number", "step"]),
        lambda step, _: f"has step {step:.10g} twice. A log holds one agent, and its steps count on through the rounds",
    )
    refuse(table["step"] != position + first, lambda step, due: f"has step {step:.10g} where step {due} is due")
    refuse(position >= horizon, lambda *_: f"goes on past the test's {horizon:,} steps. {own}")
    refuse(
        (steps.cumcount(ascending=False) == 0) & (position < horizon - 1),
        lambda _, due: f"ends after {due - first + 1:,} of the test's {horizon:,} steps. {own}",
    )
    rows = table.index.to_numpy().reshape(-1, horizon)
    columns = {name: table[name].to_numpy().reshape(rows.shape) if name in table else 0 * rows for name in DATASETS}
    return Log(columns, lambda episode, step: f"{unit} {rows[episode, step]}")


def _of_datasets(histories: h5py.File, required: list[str], horizon: int) -> Log:
    found = file.datasets_of(histories)
    columns = {name: found[stored] for name, stored in DATASETS.items() if stored in found}
    if missing := [stored for name, stored in DATASETS.items() if name in required and stored not in found]:
        raise Error(f"it has no dataset '{missing[0]}', as a file from `record` has")
    shape = columns["action"].shape
    for name, dataset in columns.items():
        if dataset.shape != shape or len(shape) != 2 or not shape[0] or dataset.dtype.kind not in "biuf":
            raise Error(f"'{DATASETS[name]}' must be numbers by [episode, step], not {dataset.dtype} {dataset.shape}")
    if shape[1] != horizon:
        raise Error(f"its episodes have {shape[1]:,} steps, and the test's {horizon:,}. If so meant, give `horizon`")
    if histories.attrs.get("recorded", shape[0]) != shape[0]:
        raise Error("its recording is unfinished: run `record` again")
    zeros = dict.fromkeys(_STATES, np.broadcast_to(0, shape))
    return Log(zeros | columns, lambda episode, step: f"episode {episode}, step {step}")
