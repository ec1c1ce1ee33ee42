"""The table that papers print: agents down, problems across."""

from collections import Counter

from brlbench.report.caveats import about_logs
from brlbench.report.data.groups import Group
from brlbench.report.tables.content import AGENT, MEANINGS, TEXT_COLUMNS, Table
from brlbench.report.text import MISSING, estimate

_BEST = "Not significantly worse than the best of its column (paired t-tests, Holm-corrected, 5%)."


def overview_table(groups: list[Group]) -> Table:
    agents = list(dict.fromkeys(agent for group in groups for agent in group.rows["agent"]))
    columns, best = {AGENT: agents}, set()
    for place, (heading, group) in enumerate(zip(_headings(groups), groups, strict=True), 1):
        texts = dict.fromkeys(agents, MISSING)
        for row in group.rows.to_dict("records"):
            marks = "*" * row["among_best"] + "†" * (not row["within_budget"]) + "‡" * (not row["complete"])
            texts[row["agent"]] = f"{marks} {estimate(row[group.measure.mean], row[group.measure.half_width])}".strip()
            best |= {(agents.index(row["agent"]), place)} if row["among_best"] else set()
        columns[heading] = list(texts.values())
    shown = "".join(text for heading, texts in columns.items() if heading != AGENT for text in texts)
    notes = [f"{mark} {meaning}" for mark, meaning in (MEANINGS | {"*": _BEST}).items() if mark in shown]
    notes += about_logs([cell for group in groups for cell in group.cells])
    measures = " or ".join(dict.fromkeys(group.measure.label.lower() for group in groups))
    about = f"Mean {measures}, with 95% intervals."
    return Table("Agents by problem", about, columns, [False] * len(agents), notes, frozenset(best))


def _headings(groups: list[Group]) -> list[str]:
    """The test's name, with as much more as it takes to tell the columns apart."""
    mixed = len({group.measure for group in groups}) > 1
    priors = Counter((group.first.experiment, group.first.test) for group in groups)
    headings: list[str] = []
    for group in groups:
        cell = group.first
        heading = f"{group.scope}: {cell.test}" if group.scope else cell.test
        heading += f", prior {cell.prior}" * (not group.accurate or priors[cell.experiment, cell.test] > 1)
        heading += f" ({group.measure.label.lower()})" * mixed
        headings.append(f"{heading} ({len(headings) + 1})" if heading in {*TEXT_COLUMNS, *headings} else heading)
    return headings
