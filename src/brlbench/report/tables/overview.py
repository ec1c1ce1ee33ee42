"""The table that papers print: agents down, and across, each problem under each prior."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from brlbench.engine.measures import Measure
from brlbench.errors import Error, suggestion
from brlbench.report.caveats import about_logs
from brlbench.report.data.groups import Group, by_test
from brlbench.report.tables.content import AGENT, BEST, TEXT_COLUMNS, Bold, Table, about_marks, score_table
from brlbench.report.tables.suite import ranking_table
from brlbench.report.text import MISSING, estimate


def main_table(groups: list[Group], shown: list[Group]) -> Table:
    """The one table that sums up a study. `shown` are the groups that an overview has room for."""
    if suite := groups[0].frames.standings:
        return ranking_table(suite)
    return overview_table(shown) if len(groups) > 1 else score_table(groups[0])


def overview_numbers(groups: list[Group]) -> pd.DataFrame:
    """Its columns are by kind of number, and then by heading."""
    parts = {}
    for heading, group in _by_heading(groups).items():
        rows = group.rows.set_index("agent")
        parts[heading] = pd.DataFrame({"mean": rows[group.measure.mean], "half_width": rows[group.measure.half_width]})
    numbers = pd.concat(parts, axis=1).swaplevel(axis=1).rename_axis(AGENT)
    return numbers.reindex(columns=pd.MultiIndex.from_product([["mean", "half_width"], list(parts)]))


def overview_table(groups: list[Group], digits: int | None = None) -> Table:
    agents = list(dict.fromkeys(agent for group in groups for agent in group.rows["agent"]))
    columns = {}
    for heading, group in _by_heading(groups).items():
        cells = {row["agent"]: _cell(row, group.measure, digits) for row in group.rows.to_dict("records")}
        columns[heading] = [cells.get(agent, MISSING) for agent in agents]
    notes = about_marks(cell for cells in columns.values() for cell in cells)
    notes += about_logs([cell for group in groups for cell in group.cells])
    measures = " or ".join(dict.fromkeys(group.measure.label.lower() for group in groups))
    by, where = ("prior", f" on {groups[0].test_title} for each prior") if _swept_prior(groups) else ("problem", "")
    about = f"Mean {measures}{where}, with 95% intervals."
    return Table(["overview"], f"Agents by {by}", about, {AGENT: agents} | columns, notes, BEST.format("of a column"))


def _cell(row: dict, measure: Measure, digits: int | None) -> str:
    marks = "†" * (not row["within_budget"]) + "‡" * (not row["complete"])
    text = f"{marks} {estimate(row[measure.mean], row[measure.half_width], digits=digits)}".strip()
    return Bold(text) if row["among_best"] else text


def with_columns(table: Table, columns: str | Iterable[str] | Mapping[str, str]) -> Table:
    """Only these, in this order. A mapping gives them new headings."""
    wanted = [columns] if isinstance(columns, str) else list(columns) if isinstance(columns, Iterable) else [columns]
    _, *headings = table.columns
    for name in wanted:
        if name not in headings:
            raise Error(f"the table has no column '{name}'; {suggestion(str(name), headings)}")
    renamed = [AGENT, *map(str, columns.values() if isinstance(columns, Mapping) else wanted)]
    if len(set(renamed)) < len(renamed) or not wanted:
        raise Error("give at least one column, and no heading twice")
    return replace(table, columns={new: table.columns[old] for new, old in zip(renamed, [AGENT, *wanted], strict=True)})


def _swept_prior(groups: list[Group]) -> str:
    """Its name, if the columns are of one test and differ only in that prior's parameters."""
    stems = {group.prior.partition("(")[0] for group in groups}
    is_swept = len(groups) > 1 and len(by_test(groups)) == 1 and all("(" in group.prior for group in groups)
    return stems.pop() if is_swept and len(stems) == 1 else ""


def _by_heading(groups: list[Group]) -> dict[str, Group]:
    """The test's name, with as much more as it takes to tell the columns apart."""
    mixed, swept = len({group.measure for group in groups}) > 1, _swept_prior(groups)
    priors = Counter(group.key[:2] for group in groups)
    headings: dict[str, Group] = {}
    for group in groups:
        is_plain = group.has_own_prior or (group.accurate and priors[group.key[:2]] == 1)
        heading = group.test_title + f", prior {group.prior}" * (not is_plain)
        heading = group.prior[len(swept) + 1 : -1] if swept else heading
        heading += f" ({group.measure.label.lower()})" * mixed
        headings[f"{heading} ({len(headings) + 1})" if heading in {*TEXT_COLUMNS, *headings} else heading] = group
    return headings
