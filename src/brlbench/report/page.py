"""report.html: one file that needs no network."""

import base64
from importlib.resources import files
from pathlib import Path

import jinja2

from brlbench.report import finding
from brlbench.report.caveats import caveats, unrepeatable_agents
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import Group, main_groups
from brlbench.report.figures.gallery import OPENING, SUITE, Gallery
from brlbench.report.tables.content import AGENT, CANDIDATE, CHOSEN, METHOD, TEST, TEXT_COLUMNS, TIMES, Table
from brlbench.report.tables.optimum import optimum_tables
from brlbench.report.tables.overview import overview_table
from brlbench.report.tables.suite import headline, ranking_table
from brlbench.report.text import with_code


def page(
    frames: Frames, tables: dict[Group, Table], seeds: list[Table], searches: list[Table], galleries: list[Gallery]
) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"embedded": _embedded, "with_code": with_code, "results_first": _results_first}
    template = environment.from_string(files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8"))
    main, suite = main_groups(list(tables)), frames.standings
    sections = {group: (finding.verdict(group), table) for group, table in tables.items()}
    from_outside = [cell.agent for cell in frames.plan.cells if cell.is_external or cell.is_log]
    return template.render(
        plan=frames.plan,
        archive=frames.archive.attributes,
        episodes=(frames.summary["episodes"] * frames.summary["repeats"]).sum(),
        finding=headline(suite) if suite else finding.finding(main),
        suite=suite and ranking_table(suite),
        shares=[gallery for gallery in galleries if gallery.heading == SUITE],
        distances=finding.distances(main),
        optimum=list(optimum_tables(frames.brackets).values()),
        opening=[gallery for gallery in galleries if gallery.heading == OPENING],
        caveats=caveats(frames),
        unrepeatable=list(dict.fromkeys([*unrepeatable_agents(frames), *from_outside])),
        overview=overview_table(main) if len(main) > 1 else None,
        main=[sections.pop(group) for group in main],
        others=list(sections.values()),
        seeds=seeds,
        searches=searches,
        galleries=[gallery for gallery in galleries if gallery.heading not in (OPENING, SUITE)],
        machines=frames.summarised.machines,
        text_columns=TEXT_COLUMNS,
        row_names={AGENT, TEST},
        name_columns={AGENT, CANDIDATE, CHOSEN, METHOD},
    )


def _embedded(png: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(png.read_bytes()).decode()}"


def _results_first(columns: dict[str, list[str]]) -> list[tuple[int, str]]:
    """Places and names, with the times after the other numbers: a phone shows only the first few columns."""
    return sorted(enumerate(columns), key=lambda column: (column[1] == CHOSEN, column[1] in TIMES))
