"""The table that papers print: agents down, and across, each problem under each prior."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from brlbench.errors import Error, suggestion
from brlbench.report.caveats import about_logs
from brlbench.report.data.groups import Group, by_test, has_own_prior
from brlbench.report.tables.content import AGENT, BEST, MEANINGS, TEXT_COLUMNS, Table
from brlbench.report.text import MISSING, estimate


def overview_numbers(groups: list[Group]) -> pd.DataFrame:
    """Its columns are by kind of number, and then by heading."""
    parts = {}
    for heading, group in zip(_headings(groups), groups, strict=True):
        rows = group.rows.set_index("agent")
        parts[heading] = pd.DataFrame({"mean": rows[group.measure.mean], "half_width": rows[group.measure.half_width]})
    numbers = pd.concat(parts, axis=1).swaplevel(axis=1).rename_axis(AGENT)
    return numbers.reindex(columns=pd.MultiIndex.from_product([["mean", "half_width"], list(parts)]))


def overview_table(groups: list[Group], digits: int | None = None) -> Table:
    agents = list(dict.fromkeys(agent for group in groups for agent in group.rows["agent"]))
    columns, best = {AGENT: agents}, set()
    for place, (heading, group) in enumerate(zip(_headings(groups), groups, strict=True), 1):
        texts, measure = dict.fromkeys(agents, MISSING), group.measure
        for row in group.rows.to_dict("records"):
            marks = "†" * (not row["within_budget"]) + "‡" * (not row["complete"])
            texts[row["agent"]] = (
                f"{marks} {estimate(row[measure.mean], row[measure.half_width], digits=digits)}".strip()
            )
            best |= {(agents.index(row["agent"]), place)} if row["among_best"] else set()
        columns[heading] = list(texts.values())
    shown = "".join(text for heading, texts in columns.items() if heading != AGENT for text in texts)
    notes = [f"{mark} {meaning}" for mark, meaning in MEANINGS.items() if mark in shown]
    notes += about_logs([cell for group in groups for cell in group.cells])
    measures = " or ".join(dict.fromkeys(group.measure.label.lower() for group in groups))
    title, about = "Agents by problem", f"Mean {measures}, with 95% intervals."
    if _swept_prior(groups):
        title, about = (
            "Agents by prior",
            f"Mean {measures} on {groups[0].test_title} for each prior, with 95% intervals.",
        )
    return Table(title, about, columns, notes, frozenset(best), BEST.format("of a column"))


def with_columns(table: Table, columns: str | Iterable[str] | Mapping[str, str]) -> Table:
    """Only these, in this order. A mapping gives them new headings."""
    wanted = [columns] if isinstance(columns, str) else list(columns) if isinstance(columns, Iterable) else [columns]
    headings = list(table.columns)
    for name in wanted:
        if name not in headings[1:]:
            raise Error(f"the table has no column '{name}'; {suggestion(str(name), headings[1:])}")
    renamed = [AGENT, *map(str, columns.values() if isinstance(columns, Mapping) else wanted)]
    if len(set(renamed)) < len(renamed) or not wanted:
        raise Error("give at least one column, and no heading twice")
    chosen = table.only([0, *map(headings.index, wanted)])
    return replace(chosen, columns=dict(zip(renamed, chosen.columns.values(), strict=True)))


def _swept_prior(groups: list[Group]) -> str:
    """Its name, if the columns are of one test and differ only in that prior's parameters."""
    stems = {group.first.prior.partition("(")[0] for group in groups}
    is_swept = len(groups) > 1 and len(by_test(groups)) == 1 and all("(" in group.first.prior for group in groups)
    return stems.pop() if is_swept and len(stems) == 1 else ""


def _headings(groups: list[Group]) -> list[str]:
    """The test's name, with as much more as it takes to tell the columns apart."""
    mixed, swept = len({group.measure for group in groups}) > 1, _swept_prior(groups)
    priors = Counter(group.key[:2] for group in groups)
    headings: list[str] = []
    for group in groups:
        is_plain = has_own_prior(group.first) or (group.accurate and priors[group.key[:2]] == 1)
        heading = group.test_title + f", prior {group.first.prior}" * (not is_plain)
        heading = group.first.prior[len(swept) + 1 : -1] if swept else heading
        heading += f" ({group.measure.label.lower()})" * mixed
        headings.append(f"{heading} ({len(headings) + 1})" if heading in {*TEXT_COLUMNS, *headings} else heading)
    return headings
