"""A CSV file as people save it: with any usual separator, a title above the header, empty rows, decimal commas."""

import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from brlbench.errors import Error

_SEPARATOR = r"[;\t,|]"
_NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_ASIDES = r"(comment|note|remark|(state|action|nextstate)?(name|label|description))s?\d*|id|index|row|no|unnamed\d+|"
TRUE, FALSE = ["1", "1.0", "true", "t", "yes", "y"], ["0", "0.0", "false", "f", "no", "n"]


def read_sheet(content: bytes, names: Mapping[str, Collection[str]], required: Collection[str]) -> pd.DataFrame:
    """Stripped text, indexed by line number. `names` gives the columns to read, with their other headings."""
    if b"\0" in content:
        raise Error("this is not UTF-8 text; save it as 'CSV UTF-8'")
    text = unicodedata.normalize("NFC", content.decode("utf-8-sig", "backslashreplace"))
    lines = io.StringIO(text, newline=None).readlines()
    found = [set(standard_headings(re.split(_SEPARATOR, line), names)) for line in lines[:100]]
    first = max(range(len(found)), key=lambda number: len(found[number] & {*required}), default=0)
    if missing := [name for name in required if not found or name not in found[first]]:
        raise Error(f"no column is headed '{missing[0]}'; the header needs {', '.join(required)}")
    separator = max(";\t,|", key=lines[first].count)
    text = "".join(
        separator + "\n" if number < first or (number > first and line.startswith("#")) else line
        for number, line in enumerate(lines)
    )
    try:
        sheet = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            header=None,
            skiprows=first,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).strip().rpartition("error: ")[2]
        raise Error(f"{cause}; is there a '{separator}' within a number or a name?") from None
    sheet = sheet.fillna("").map(str.strip)
    sheet.index += first + 1
    sheet.columns = pd.Index(standard_headings(sheet.iloc[0], names))
    if twice := [name for name in names if list(sheet.columns).count(name) > 1]:
        raise Error(f"line {first + 1}: two columns are headed '{twice[0]}'")
    return sheet[(sheet.to_numpy()[:, sheet.columns.isin(list(names))] != "").any(axis=1)].iloc[1:]


def standard_headings(headings: Iterable[str], names: Mapping[str, Collection[str]]) -> list[str]:
    """Each that stands for one of the names, whatever its case and spacing, becomes that name."""
    known = {_plain(heading): name for name, others in names.items() for heading in [name, *others]}
    return [known.get(_plain(heading), heading) for heading in headings]


def without_asides(sheet: pd.DataFrame, names: Collection[str]) -> pd.DataFrame:
    """Only the named columns. Refuses others that could carry meaning."""
    is_known = sheet.columns.isin(list(names))
    others = [(place, sheet.iloc[:, place]) for place in range(sheet.shape[1]) if not is_known[place]]
    if unread := [
        f"'{column.name}'" if column.name else f"column {place + 1}"
        for place, column in others
        if _may_matter(column, place)
    ]:
        raise Error(
            f"{', '.join(unread)} would go unread, and could change the MDP. "
            f"Delete such a column, or head it 'note' or one of: {', '.join(names)}"
        )
    return sheet.loc[:, is_known]


def _may_matter(column: pd.Series, place: int) -> bool:
    """Without a heading, a first column numbers the rows, and another is harmless only if it is prose."""
    if column.name:
        return not re.fullmatch(_ASIDES, _plain(str(column.name))) and bool((column != "").any())
    return place > 0 and bool(column.str.fullmatch("|".join([_NUMBER, "x", *TRUE, *FALSE]), case=False).any())


def numbers(sheet: pd.DataFrame, name: str, grouped: bool = True) -> pd.Series:
    """A column. Takes 0,7 for 0.7, and 70% too. If `grouped`, it may hold thousands, so 1,000 needs care."""
    column = sheet[name]
    text = column.str.replace("−", "-").str.replace("∞", "inf").str.replace(r"\s", "", regex=True)
    if grouped:
        doubtful = text.str.fullmatch(_THOUSANDS) & text.str.contains(_group_mark(sheet), regex=False)
        refuse(column, doubtful, "could be a decimal or thousands; write it as 1000 or as 1.0")
    percent = text.str.endswith("%")
    text = text.str.removesuffix("%").str.replace(",", ".")
    text = text.mask(percent, text + "e-2")
    refuse(column, ~text.str.fullmatch(_NUMBER, case=False), "is not a number")
    return text.map(float).astype(float)  # pandas' own parser loses the last bit


def refuse(column: pd.Series, wrong: pd.Series, problem: str) -> None:
    if wrong.any():
        raise Error(f"line {wrong.idxmax()}: {column.name} {column[wrong.idxmax()]!r:.60} {problem}")


def _group_mark(sheet: pd.DataFrame) -> str:
    """What would stand between thousands: a point, if any number shows that commas are decimal."""
    cells = pd.Series(sheet.to_numpy().ravel(), dtype=str)
    return "." if (cells.str.fullmatch(r"[-+]?\d+,\d+") & ~cells.str.fullmatch(_THOUSANDS)).any() else ","


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
