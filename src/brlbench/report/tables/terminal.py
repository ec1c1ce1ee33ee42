"""Tables on a terminal."""

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from brlbench.engine.measures import PLAIN_SCORE
from brlbench.report.tables.content import AGENT, CHOSEN, EPISODES, PRIOR, TEXT_COLUMNS, Bold, Table
from brlbench.report.text import one_line

_PROSE_WIDTH = 100
_GAP = 2


def print_prose(console: Console, text: str, style: str = "") -> None:
    for line in Text(one_line(text)).wrap(console, min(console.width, _PROSE_WIDTH)):
        console.print(Text(line.plain.rstrip(), style))


def print_together(console: Console, tables: list[Table], most_rows: int) -> None:
    """Their notes follow the last, each only once."""
    for table in tables:
        _print_table(console, table, most_rows)
    if notes := dict.fromkeys(note for table in tables for note in table.notes):
        console.print()
    for note in notes:
        print_prose(console, note, "dim")


def _print_table(console: Console, table: Table, most_rows: int) -> None:
    """Leaves out the lesser columns where they would not fit."""
    columns = {name: cells[:most_rows] for name, cells in table.columns.items()}
    chosen = columns.pop(CHOSEN, [])
    for lesser in (PLAIN_SCORE.label, EPISODES):
        if _width(columns) > console.width:
            columns.pop(lesser, None)
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name in columns:
        is_text, is_name = name in TEXT_COLUMNS, name in (AGENT, PRIOR)
        grid.add_column(name, justify="left" if is_text else "right", no_wrap=not is_name, overflow="fold")
    for row in zip(*columns.values(), strict=True):
        grid.add_row(*(Text(one_line(cell), "bold" * isinstance(cell, Bold)) for cell in row))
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
    return sum(max(map(cell_len, [name, *map(one_line, cells)])) + _GAP for name, cells in columns.items()) - _GAP
