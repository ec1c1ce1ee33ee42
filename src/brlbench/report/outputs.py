"""Everything that is made from an archive."""

from collections import Counter
from itertools import compress
from pathlib import Path

from rich.console import Console

from brlbench.report.caveats import caveats
from brlbench.report.data.comparisons import GROUP
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import FileNames, Group, by_test, groups_of, main_groups, split
from brlbench.report.data.priors import prior_comparisons, with_several_priors
from brlbench.report.data.sweeps import sweeps_in
from brlbench.report.finding import conclusions
from brlbench.report.tables.content import Table, priors_table, score_table, search_table, seeds_table
from brlbench.report.tables.formats import markdown, write_csv
from brlbench.report.tables.latex import document, latex
from brlbench.report.tables.optimum import optimum_tables
from brlbench.report.tables.overview import overview_table
from brlbench.report.tables.suite import headline, ranking_table, terminal_tables
from brlbench.report.tables.terminal import print_notes, print_prose, print_table

_MOST_PRINTED, _MOST_CHANGES = 6, 60


def write_report(frames: Frames, folder: Path) -> None:
    """Write the CSV files, tables/, figures/ and report.html into an existing, empty folder."""
    # Matplotlib is slow to import, and printing tables does without it.
    from brlbench.report.figures.gallery import write_figures
    from brlbench.report.page import page

    write_csv(frames.summary, folder / "summary.csv")
    write_csv(frames.comparisons, folder / "comparisons.csv")
    groups, names = groups_of(frames), FileNames()
    tables = {group: score_table(group) for group in groups}
    searches = _search_tables(frames, groups, names)
    named = {names.new("scores", *group.names): table for group, table in tables.items()}
    repeated = dict(list(frames.seeds.groupby(GROUP)))
    seeds = {names.new("seeds", *g.names): seeds_table(g, repeated[g.key]) for g in groups if g.key in repeated}
    if seeds:
        write_csv(frames.seeds, folder / "seeds.csv")
    if brackets := frames.brackets:
        write_csv(frames.optimum, folder / "optimum.csv")
    priors = {names.new("priors", *test[0].names[:2]): priors_table(test) for test in with_several_priors(groups)}
    if priors:
        write_csv(prior_comparisons(frames), folder / "prior_comparisons.csv")
    overview = {"overview": overview_table(groups)} if len(groups) > 1 else {}
    if suite := frames.standings:
        write_csv(frames.suite, folder / "suite.csv")
        overview["suite"] = ranking_table(suite)
    _write_tables(overview | optimum_tables(brackets) | named | priors | seeds | searches, folder / "tables")
    galleries = write_figures(frames, folder / "figures")
    more = {"Priors compared": priors, "Each seed": seeds, "Searches": searches}
    html = page(frames, tables, {heading: list(each.values()) for heading, each in more.items() if each}, galleries)
    (folder / "report.html").write_text(html, encoding="utf-8")


def print_tables(frames: Frames, console: Console) -> None:
    """The main tables, then the finding, last so that it stays on the screen."""
    groups, suite = groups_of(frames), frames.standings
    main = main_groups(groups)[:_MOST_PRINTED]
    tables = terminal_tables(suite) if suite else [score_table(group).starred() for group in main]
    tables += [table for name, table in optimum_tables(frames.brackets).items() if name == "optimum"]
    is_about_priors = len(by_test(groups)) == 1 or any(sweep.role == "prior" for sweep in sweeps_in(frames.summary))
    tests = with_several_priors(groups)[:_MOST_PRINTED] if is_about_priors else []
    priors = [priors_table(test).starred() for test in tests]
    for table in tables:
        print_table(console, table)
    print_notes(console, tables)
    for table in priors:
        print_table(console, table, _MOST_CHANGES)
    print_notes(console, priors)
    console.print()
    if not suite and (hidden := len(groups) - len({*main, *(group for test in tests for group in test)})):
        print_prose(console, f"… and {hidden} more tables, for other problems or priors, in the report.")
    for sentence in [headline(suite)] if suite else conclusions(groups):
        print_prose(console, sentence, "bold")
    for caveat in caveats(frames):
        print_prose(console, caveat)


def _search_tables(frames: Frames, groups: list[Group], names: FileNames) -> dict[str, Table]:
    """One for each prior of each experiment: a search does not depend on the test."""
    tables = {}
    versions = split(groups, lambda group: (group.first.experiment, group.first.prior_digest))
    uses = Counter(group.first.prior for group, *_ in versions)
    for group, *_ in versions:
        searched = group.rows["chosen"] != "{}"
        if cells := list(compress(group.cells, searched)):
            # One name, such as `accurate`, may stand for a different prior on each test.
            prior = group.first.prior
            place, title = ([group.scope, group.first.test], group.title) if uses[prior] > 1 else ([], f"Prior {prior}")
            tables[names.new("search", *place, prior)] = search_table(frames, cells, f"{title}: searches")
    return tables


def _write_tables(tables: dict[str, Table], folder: Path) -> None:
    folder.mkdir()
    for name, table in tables.items():
        (folder / f"{name}.md").write_text(markdown(table), encoding="utf-8")
        (folder / f"{name}.tex").write_text(latex(table), encoding="ascii")
    (folder / "all.tex").write_text(document(list(tables)), encoding="ascii")
