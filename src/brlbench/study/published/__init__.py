"""Published results, as CSV files that a study names under `published`: those beside this module, or a user's."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from brlbench.engine.measures import MEASURES
from brlbench.errors import Error, suggestion
from brlbench.fields import explained
from brlbench.stats.intervals import Estimate
from brlbench.study.sources import Sources

SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.csv"))}
BY_DEFAULT = ["castronovo2014"]
_NAMES, _NUMBERS = ["experiment", "test", "prior"], ["discount", "horizon", "reset_every"]


class Figure(NamedTuple):
    source: str
    protocol: dict[str, Any]  # what a cell must have, for this to be its figure
    agent: str
    measure: str
    estimate: Estimate


def add_published(written: str, sources: Sources) -> str:
    """Checks it, and gives the name that `read_figures` and the study's files know it by."""
    if written.lower() in SHIPPED:
        return written.lower()
    if not written.lower().endswith(".csv"):
        raise Error(f"'{written}' is neither a .csv file nor a shipped set of results; {suggestion(written, SHIPPED)}")
    name = sources.add(written)
    with explained(written):
        read_figures(name, sources.files[name])
    return name


def read_figures(name: str, content: bytes | None) -> list[Figure]:
    """A first line that begins with # is the citation."""
    from brlbench.problems.spreadsheet import numbers, read_sheet  # pandas is slow to import

    content = SHIPPED[name].read_bytes() if content is None else content
    cited = re.match(r'"?#\s*(.*?)[";,\s]*$', content.decode("utf-8-sig", "replace").partition("\n")[0])
    known = ["agent", *_NAMES, *_NUMBERS, *MEASURES, "half_width"]
    sheet = read_sheet(content, dict.fromkeys(known, ()), ["test", "agent"])
    if unknown := [column for column in sheet.columns if column and column not in known]:
        raise Error(f"unknown column '{unknown[0]}'; {suggestion(unknown[0], known)}")
    if len(measures := [measure for measure in MEASURES if measure in sheet]) != 1:
        raise Error(f"the figures go in one column, headed by one of {', '.join(MEASURES)}")
    numeric = [*_NUMBERS, *measures, "half_width"]
    filled = {key: sheet[sheet[key] != ""] for key in known if key in sheet}
    values = {key: numbers(rows, key) if key in numeric else rows[key] for key, rows in filled.items()}

    def figure(line: int) -> Figure:
        row = {key: column[line] for key, column in values.items() if line in column}
        protocol = {key: row[key] or None for key in [*_NAMES, *_NUMBERS] if key in row}  # 0 is no resets
        estimate = Estimate(row[measures[0]], row.get("half_width", np.nan))
        return Figure(cited[1] if cited else Path(name).stem, protocol, row.get("agent", ""), measures[0], estimate)

    return [figure(line) for line in values[measures[0]].index]
