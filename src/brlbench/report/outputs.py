"""Everything that is made from an archive."""

from pathlib import Path

from rich.console import Console

from brlbench.report.caveats import caveats
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import FileNames, by_test, groups_of, main_groups
from brlbench.report.data.priors import with_several_priors
from brlbench.report.data.sweeps import sweeps_in
from brlbench.report.finding import conclusions
from brlbench.report.tables.content import Table, priors_table, score_table, search_tables, seeds_table
from brlbench.report.tables.formats import markdown, write_csv
from brlbench.report.tables.latex import document, latex
from brlbench.report.tables.optimum import optimum_tables
from brlbench.report.tables.overview import overview_table
from brlbench.report.tables.suite import ranking_table, terminal_tables
from brlbench.report.tables.terminal import print_prose, print_together

_MOST_PRINTED, _MOST_ROWS, _MOST_CHANGES = 6, 15, 60


def write_report(frames: Frames, folder: Path) -> None:
    """Write the CSV files, tables/, figures/ and report.html into an existing, empty folder."""
    # Matplotlib is slow to import, and printing tables does without it.
    from brlbench.report.figures.gallery import write_figures
    from brlbench.report.page import page

    tables = tables_of(frames)
    kinds = {table.names[0] for table in tables}
    optional = {
        "seeds": "seeds" in kinds,
        "prior_comparisons": "priors" in kinds,
        "optimum": frames.brackets,
        "suite": frames.standings,
    }
    for name in ["summary", "comparisons", *filter(optional.get, optional)]:
        write_csv(getattr(frames, name), folder / f"{name}.csv")
    _write_tables(tables, folder / "tables")
    (folder / "report.html").write_text(page(frames, tables, write_figures(frames, folder / "figures")), "utf-8")


def tables_of(frames: Frames) -> list[Table]:
    groups = groups_of(frames)
    return [
        *([overview_table(groups)] if len(groups) > 1 else []),
        *([ranking_table(frames.standings)] if frames.standings else []),
        *optimum_tables(frames.brackets),
        *map(score_table, groups),
        *map(priors_table, with_several_priors(groups)),
        *(seeds_table(group) for group in groups if group.rows["repeats"].max() > 1),
        *search_tables(groups),
    ]


def print_tables(frames: Frames, console: Console) -> None:
    """The main tables, then the finding, last so that it stays on the screen."""
    groups, suite = groups_of(frames), frames.standings
    main = main_groups(groups)[:_MOST_PRINTED]
    tables = terminal_tables(suite) if suite else [score_table(group).starred() for group in main]
    tables += optimum_tables(frames.brackets)[:1]
    is_about_priors = len(by_test(groups)) == 1 or any(sweep.role == "prior" for sweep in sweeps_in(frames.summary))
    tests = with_several_priors(groups)[:_MOST_PRINTED] if is_about_priors else []
    print_together(console, tables, _MOST_ROWS)
    print_together(console, [priors_table(test).starred() for test in tests], _MOST_CHANGES)
    console.print()
    if not suite and (hidden := len(groups) - len({*main, *(group for test in tests for group in test)})):
        print_prose(console, f"… and {hidden} more tables, for other problems or priors, in the report.")
    for sentence in conclusions(groups):
        print_prose(console, sentence, "bold")
    for caveat in caveats(frames):
        print_prose(console, caveat)


def _write_tables(tables: list[Table], folder: Path) -> None:
    folder.mkdir()
    names = FileNames()
    named = {names.new(*table.names): table for table in tables}
    for name, table in named.items():
        (folder / f"{name}.md").write_text(markdown(table), encoding="utf-8")
        (folder / f"{name}.tex").write_text(latex(table), encoding="ascii")
    (folder / "all.tex").write_text(document(list(named)), encoding="ascii")
