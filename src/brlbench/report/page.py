"""report.html: one file that needs no network."""

import base64
from importlib.resources import files
from pathlib import Path

import jinja2

from brlbench.report import finding
from brlbench.report.caveats import caveats, unrepeatable_agents
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import by_test, groups_of, main_groups
from brlbench.report.figures.gallery import Gallery
from brlbench.report.tables.about import what_was_run
from brlbench.report.tables.content import AGENT, CANDIDATE, CHOSEN, METHOD, TEST, TEXT_COLUMNS, TIMES, Bold, Table
from brlbench.report.tables.overview import main_table
from brlbench.report.text import with_code
from brlbench.study.in_hand import IN_HAND
from brlbench.study.plan import Plan

_MORE = {"priors": "Priors compared", "seeds": "Each seed", "search": "Searches"}  # headings, by kind of table


def page(frames: Frames, tables: list[Table], galleries: list[Gallery]) -> str:
    def of(kind: str) -> list[Table]:
        return [table for table in tables if table.names[0].startswith(kind)]

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"embedded": _embedded, "with_code": with_code, "results_first": _results_first}
    environment.tests["bold"] = lambda cell: isinstance(cell, Bold)
    template = environment.from_string(files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8"))
    groups = groups_of(frames)
    main = main_groups(groups)
    sections = {group: (finding.verdict(group), table) for group, table in zip(groups, of("scores"), strict=True)}
    from_outside = [cell.agent for cell in frames.plan.cells if cell.is_external or cell.is_log]
    return template.render(
        plan=frames.plan,
        is_from_objects=IN_HAND in frames.plan.text,
        archive=frames.archive.attributes,
        episodes=(frames.summary["episodes"] * frames.summary["repeats"]).sum(),
        findings=finding.conclusions(groups),
        result=main_table(groups, groups if len(by_test(groups)) == 1 else main),
        leading=[gallery for gallery in galleries if gallery.leads],
        what_was_run=what_was_run(groups),
        caveats=caveats(frames, in_full=True),
        optimum=of("optimum"),
        main=[sections[group] for group in main] if len(groups) > 1 else [],
        others=[sections[group] for group in groups if group not in main],
        galleries=[gallery for gallery in galleries if not gallery.leads],
        lacks_rounds=any(group.protocol.reset_every and not group.scoring.curves for group in groups),
        more={heading: of(kind) for kind, heading in _MORE.items() if of(kind)},
        unrepeatable=list(dict.fromkeys([*unrepeatable_agents(frames), *from_outside])),
        **_users_code(frames.plan),
        machines=frames.summarised.machines,
        text_columns=TEXT_COLUMNS,
        row_names={AGENT, TEST},
        name_columns={AGENT, CANDIDATE, CHOSEN, METHOD},
    )


def _users_code(plan: Plan) -> dict[str, list[str]]:
    """The names of users' agents and samplers, by whether the archive has their code."""
    names = {cell.spec.type for cell in plan.cells if not cell.spec.built_in}
    names |= {cell.pool.sampler["function"] or cell.test for cell in plan.cells if cell.pool.sampler}
    stored = {name for name in names if name.rpartition(":")[0] in plan.files}
    return {"stored_code": sorted(stored), "other_code": sorted(names - stored)}


def _embedded(png: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(png.read_bytes()).decode()}"


def _results_first(table: Table) -> Table:
    """With the times after the other numbers: a phone shows only the first few columns."""
    return table.only(sorted(table.columns, key=lambda heading: (heading == CHOSEN, heading in TIMES)))
