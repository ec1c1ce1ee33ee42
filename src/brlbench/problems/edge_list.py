"""An MDP from a CSV file with a row for each transition."""

import re
import warnings
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from brlbench import limits
from brlbench.arrays import Array
from brlbench.errors import Error, suggestion
from brlbench.problems.distribution import Distribution
from brlbench.problems.edges import Edges, arrays_of
from brlbench.problems.spreadsheet import FALSE, TRUE, numbers, read_sheet, refuse, without_asides

_HEADINGS = {
    "state": ["from", "from state", "state from", "idstatefrom", "source", "s", "x"],
    "action": ["idaction", "a", "u"],
    "next state": ["next", "to", "to state", "state to", "idstateto", "target", "successor", "s2", "sp", "y"],
    "probability": ["prob", "p"],
    "count": ["counts"],
    "reward": ["r"],
    "terminal": ["is terminal", "done", "is done", "terminated", "is terminated", "terminates", "terminals", "dones"],
}
_PLACES = ["state", "action", "next state"]
_WHOLE = re.compile(r"([-+]?\d{1,15})(?:[.,](?:0{0,2}|0{4,}))?")  # 1.000 could be a thousand
_SCIENTIFIC = re.compile(r"-?\d\.\d+e\+0\d")  # as numpy.savetxt writes every number


def read_edge_list(content: bytes, start: Any = None) -> Distribution:
    """`start` is a state as the file writes it, or a probability for each."""
    sheet = read_sheet(content, _HEADINGS, [*_PLACES, "reward"])
    if ("probability" in sheet) == ("count" in sheet):
        raise Error("the header needs either probability or count")
    if sheet.empty:
        raise Error("no transitions follow the header")
    sheet = without_asides(sheet, _HEADINGS)
    for name in _PLACES:
        refuse(sheet[name], sheet[name] == "", "is empty")
    states, state_names = _numbered(sheet[["state", "next state"]])
    actions, action_names = _numbered(sheet[["action"]])
    limits.check_sparse_shape(len(state_names), len(action_names))  # before the slow reading of numbers
    fixed = "probability" in sheet
    column = sheet["probability" if fixed else "count"]
    weights = numbers(sheet, str(column.name), grouped=not fixed)
    refuse(column, ~weights.between(0, np.inf, "left"), "is negative or infinite")
    rewards = numbers(sheet, "reward")
    refuse(sheet["reward"], rewards == np.inf, "is infinite")
    edges = Edges(
        states[:, 0],
        actions[:, 0],
        states[:, 1],
        weights.to_numpy(),
        rewards.to_numpy(),
        _ends(sheet),
        state_names,
        action_names,
    )
    _check_dead_ends(edges, is_marked="terminal" in sheet)
    problem = Distribution(**arrays_of(edges, _start(start, state_names), "probabilities" if fixed else "counts"))
    problem.numbered_names = tuple(names if None in map(_whole, names) else [] for names in (state_names, action_names))
    return problem


def _numbered(columns: pd.DataFrame) -> tuple[Array, list[str]]:
    """Numbers count from 0 in their order, and names as they first appear."""
    places, written = pd.factorize(columns.to_numpy().ravel())
    whole = [_whole(name) for name in written]
    codes, names = pd.factorize(written) if None in whole else pd.factorize(np.array(whole), sort=True)
    if None in whole and len(alike := names[pd.Index(names).str.casefold().duplicated(keep=False)]):
        raise Error(f"'{alike[0]}' is written in more than one letter case; spell each name in one way")
    return codes[places].reshape(columns.shape), list(map(str, names.tolist()))


def _whole(name: str) -> int | None:
    if match := _WHOLE.fullmatch(name):
        return int(match[1])
    return int(float(name)) if _SCIENTIFIC.fullmatch(name) and float(name).is_integer() else None


def _check_dead_ends(edges: Edges, is_marked: bool) -> None:
    """A state without rows is terminal, unless it seems to be a slip. `is_marked`: the file says where it ends."""
    living = [edges.state_names[state] for state in np.unique(edges.state)]
    dead = [edges.state_names[state] for state in np.setdiff1d(edges.next_state[~edges.ends], edges.state)]
    advice = "give it rows, or mark every row that leads to it as true in a column `terminal`"
    digits = {name: re.findall(r"\d+", name) for name in [*living, *dead]}  # 'room 12' is no slip for 'room 1'
    for name in dead:
        same_digits = [other for other in living if digits[other] == digits[name]]
        if alike := get_close_matches(name, same_digits, n=1, cutoff=0.75):
            raise Error(f"the state '{name}' has no rows; did you mean '{alike[0]}'? If not, {advice}")
        if is_marked:
            raise Error(f"the state '{name}' has no rows, and yet is not terminal; {advice}")
    if dead:
        warnings.warn(
            f"states that have no rows of their own are taken to be terminal: {', '.join(dead[:10])}", stacklevel=3
        )


def _ends(sheet: pd.DataFrame) -> Array:
    if "terminal" not in sheet:
        return np.zeros(len(sheet), bool)
    words = sheet["terminal"].str.lower()
    refuse(sheet["terminal"], ~words.isin(["", *TRUE, *FALSE]), "is neither true nor false")
    return words.isin(TRUE).to_numpy()


def _start(start: Any, names: list[str]) -> Any:
    if start is None or (np.iterable(start) and not isinstance(start, str)):
        return 0 if start is None else start
    if str(start) not in names:
        raise Error(f"start: the file has no state '{start}'; {suggestion(start, names[:50])}")
    return names.index(str(start))
