"""Tables as CSV and Markdown, in which users' names stay text."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from brlbench.report.tables.content import TEXT_COLUMNS, Table
from brlbench.report.text import one_line, with_code

# An underscore inside a word is no emphasis, and most agents' names have one.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_STARTS_A_FORMULA = tuple("=+-@\t\r")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    def inert(text: str) -> str:
        return f"'{text}" if text.startswith(_STARTS_A_FORMULA) else text

    texts = [name for name in frame if pd.api.types.is_string_dtype(frame[name])]
    frame.assign(**{name: frame[name].map(inert) for name in texts}).to_csv(path, index=False)


def markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    table = table.starred()
    lines = [
        line(map(_escape, table.columns)),
        line(":--" if name in TEXT_COLUMNS else "--:" for name in table.columns),
    ]
    lines += [line(map(_escape, row)) for row in table.rows]
    blocks = [f"## {_escape(table.title)}", _prose(table.about), "\n".join(lines), *map(_prose, table.notes)]
    return "\n\n".join(blocks) + "\n"


def _prose(text: str) -> str:
    return with_code(text, _escape, "`{}`".format)


def _escape(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)
