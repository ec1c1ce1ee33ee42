"""Tables on a terminal."""

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from brlbench.engine.measures import PLAIN_SCORE
from brlbench.report.tables.content import AGENT, CHOSEN, EPISODES, TEXT_COLUMNS, Table
from brlbench.report.text import one_line

_MOST_ROWS = 15
_PROSE_WIDTH = 100
_GAP = 2


def print_prose(console: Console, text: str, style: str = "") -> None:
    for line in Text(one_line(text)).wrap(console, min(console.width, _PROSE_WIDTH)):
        console.print(Text(line.plain.rstrip(), style))


def print_table(console: Console, table: Table) -> None:
    """Leaves out the lesser columns where they would not fit."""
    columns = {name: list(map(one_line, cells[:_MOST_ROWS])) for name, cells in table.columns.items()}
    chosen = columns.pop(CHOSEN, [])
    for lesser in (PLAIN_SCORE.label, EPISODES):
        if _width(columns) > console.width:
            columns.pop(lesser, None)
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name in columns:
        grid.add_column(
            name, justify="left" if name in TEXT_COLUMNS else "right", no_wrap=name != AGENT, overflow="fold"
        )
    for *cells, bold in zip(*columns.values(), table.bold, strict=False):
        grid.add_row(*map(Text, cells), style="bold" if bold else "")
    console.print()
    print_prose(console, table.title, "bold")
    print_prose(console, table.about)
    console.print(grid)
    if (hidden := len(table.bold) - _MOST_ROWS) > 0:
        print_prose(console, f"… and {hidden} more in the report.")
    for agent, choice in zip(columns.get(AGENT, []), chosen, strict=False):
        if choice:
            print_prose(console, f"{agent} chose {choice}")


def _width(columns: dict[str, list[str]]) -> int:
    return sum(max(map(cell_len, [name, *cells])) + _GAP for name, cells in columns.items()) - _GAP
