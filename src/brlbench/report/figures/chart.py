"""A figure at any width: its panels flow into as many columns as fit."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from brlbench.report.figures.style import NAME_ROOM, SMALL, label

WIDTHS = {"column": 3.25, "page": 6.75}  # inches, as in ICML and AISTATS
_PAD, _DPI, _TALLEST = 0.04, 180, 40
_CHARACTERS = 18  # to an inch

Draw = Callable[[Axes], Sequence[Any]]  # gives what the legend or the colour bar is to explain


class Chart(NamedTuple):
    """It draws no title of its own, since the page and a paper have captions."""

    names: Sequence[str]  # its kind, and whatever else its file is named by
    title: str
    panels: Sequence[tuple[str, Draw]]  # each with its heading, if any
    least_width: float = 2  # of a panel, in inches
    rows: Sequence[str] = ()  # names down the side of every panel, which are written only once
    row_height: float = 0  # in inches, if more than its name needs
    across: int = 0  # panels in a row, if that is not to depend on the width
    shape: float = 0.55  # without rows: a panel's height over its width

    def figure(self, width: float) -> Figure:
        names = [label(name, int(NAME_ROOM * width)).split("\n") for name in self.rows]
        room = width - max((len(line) for lines in names for line in lines), default=0) / _CHARACTERS
        down = math.ceil(len(self.panels) / (self.across or max(1, int(room / self.least_width))))
        across = math.ceil(len(self.panels) / down)
        height = min(self.shape * room / across + 0.55, 2.6)
        if names:
            height = 0.65 + len(names) * max(self.row_height, 0.03 + 0.11 * max(map(len, names)))
        height += 0.15 * any(heading for heading, _ in self.panels)
        figure, keys = FigureCanvasAgg(Figure((width, min(down * height, _TALLEST)), _DPI)).figure, list[Any]()
        grid = figure.add_gridspec(down, across)
        for place, (heading, draw) in enumerate(self.panels):
            keys += draw(ax := figure.add_subplot(grid[place]))
            ax.set_title(label(heading, int(_CHARACTERS * 0.85 * room / across)), fontsize=SMALL + 1, y=1, pad=4)
            if names and place % across:
                ax.set(yticks=[], ylabel="")
        _explain(figure, keys)
        # Once, where a figure's own engine would run for each format.
        ConstrainedLayoutEngine(h_pad=_PAD, w_pad=_PAD).execute(figure)
        return figure

    def save(self, width: float, *paths: Path) -> None:
        """Fonts are embedded as TrueType, since venues refuse Matplotlib's usual Type 3."""
        with warnings.catch_warnings(), matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            # Odd names may look poor in a figure, which is no reason to alarm whoever ran the study.
            warnings.filterwarnings(
                "ignore", "Glyph .* missing|Matplotlib currently does not support|constrained_layout"
            )
            figure = self.figure(width)
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                figure.savefig(path, dpi=_DPI, metadata={"CreationDate": None} if path.suffix == ".pdf" else None)


def colour_bar(mesh: QuadMesh, axes: Iterable[Axes]) -> None:
    axes = list(axes)
    bar = axes[0].figure.colorbar(mesh, ax=axes, fraction=0.04, pad=0.02, aspect=25)
    bar.set_label(str(mesh.get_label()), size=SMALL)
    bar.ax.tick_params(labelsize=SMALL)


def _explain(figure: Figure, keys: list[Any]) -> None:
    """A legend has as many columns as fit, and the figure is made taller to hold it."""
    if not (keys := list({key.get_label(): key for key in keys}.values())):
        return
    if isinstance(keys[0], QuadMesh):
        colour_bar(keys[0], figure.axes)
        return
    widths, room = [max(map(len, key.get_label().split("\n"))) + 7 for key in keys], _CHARACTERS * figure.get_figwidth()
    columns = max((n for n in range(1, len(keys) + 1) if sum(map(max, np.array_split(widths, n))) <= room), default=1)
    spacing: dict[str, Any] = {"columnspacing": 1, "handletextpad": 0.5, "labelspacing": 0.3, "borderaxespad": 0.1}
    legend = figure.legend(
        handles=keys, loc="outside lower center", ncols=columns, fontsize=SMALL, frameon=False, **spacing
    )
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / _DPI)
