"""What an offline search saw, against one of its parameters."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from brlbench.contract.agent import is_tuned
from brlbench.engine.measures import MEASURES
from brlbench.report.data.frames import Frames
from brlbench.report.figures.style import INK, label, tidy
from brlbench.study.cells import Cell
from brlbench.tuning.doubts import ranges_in

_PICK = "#d55e00"
_MOST_TICKS = 8


def tuned_parameters(frames: Frames, cell: Cell) -> list[str]:
    """Those that tell the candidates of a finished search apart."""
    if not (search := frames.archive.search(cell)) or len(search.candidates) < 2:
        return []
    return [name for name in search.chosen if is_tuned(cell.spec.parameters.get(name))]


def draw_tuning(ax: Axes, frames: Frames, cell: Cell, name: str) -> list[Line2D]:
    """Gives the legend's handles."""
    search, measure = frames.archive.search(cell), MEASURES[cell.scoring.measure]
    assert search
    tally, values = search.tally, [candidate[name] for candidate in search.candidates]
    if not (numeric := all(type(value) in (int, float) for value in values)):
        values = [label(str(value), 14) for value in values]
    means, widths = measure.sign * tally.means, np.nan_to_num([tally.half_width(i) for i in range(len(values))])
    shades = to_rgba_array([INK] * len(values), alpha=0.15 + 0.85 * np.sqrt(tally.pulls / tally.pulls.max()))
    pick = tally.ranking()[0]
    ax.scatter(values, means, s=12, c=shades)
    ax.vlines(values, means - widths, means + widths, colors=shades.tolist(), lw=1)
    [key] = ax.plot([values[pick]], [means[pick]], "o", color=_PICK, ms=6, label="the pick")
    found = ranges_in(cell.spec.parameters).get(name)
    if found and found.log:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    elif numeric and not found and 0 < 10 * min(values) <= max(values) and len(set(values)) <= _MOST_TICKS:
        ax.set_xscale("log")  # or the small values of a list like 1, 3, 10, 30 would crowd
        ax.set_xticks(ticks := sorted(set(values)), [f"{tick:g}" for tick in ticks])
        ax.minorticks_off()
    tidy(ax, label(name), f"{measure.label} on the prior")
    return [key]
