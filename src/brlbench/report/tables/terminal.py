"""Tables on a terminal."""

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from brlbench.engine.measures import PLAIN_SCORE
from brlbench.report.tables.content import AGENT, CHOSEN, EPISODES, PRIOR, TEXT_COLUMNS, Table
from brlbench.report.text import one_line

_PROSE_WIDTH = 100
_GAP = 2


def print_prose(console: Console, text: str, style: str = "") -> None:
    for line in Text(one_line(text)).wrap(console, min(console.width, _PROSE_WIDTH)):
        console.print(Text(line.plain.rstrip(), style))


def print_notes(console: Console, tables: list[Table]) -> None:
    """Each only once."""
    if notes := dict.fromkeys(note for table in tables for note in table.notes):
        console.print()
    for note in notes:
        print_prose(console, note, "dim")


def print_table(console: Console, table: Table, most_rows: int = 15) -> None:
    """Leaves out the lesser columns where they would not fit."""
    columns = {name: list(map(one_line, cells[:most_rows])) for name, cells in table.columns.items()}
    chosen = columns.pop(CHOSEN, [])
    for lesser in (PLAIN_SCORE.label, EPISODES):
        if _width(columns) > console.width:
            columns.pop(lesser, None)
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name in columns:
        grid.add_column(
            name,
            justify="left" if name in TEXT_COLUMNS else "right",
            no_wrap=name not in (AGENT, PRIOR),
            overflow="fold",
        )
    bold = {(row, list(table.columns)[place]) for row, place in table.bold_cells}
    for row in range(min(len(table), most_rows)):
        grid.add_row(*(Text(cells[row], "bold" * ((row, name) in bold)) for name, cells in columns.items()))
    console.print()
    print_prose(console, table.title, "bold")
    print_prose(console, table.about)
    console.print(grid)
    if (hidden := len(table) - most_rows) > 0:
        print_prose(console, f"… and {hidden} more in the report.")
    for agent, choice in zip(columns.get(AGENT, []), chosen, strict=False):
        if choice:
            print_prose(console, f"{agent} chose {choice}")


def _width(columns: dict[str, list[str]]) -> int:
    return sum(max(map(cell_len, [name, *cells])) + _GAP for name, cells in columns.items()) - _GAP
