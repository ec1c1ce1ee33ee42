"""What an offline search saw, against one of its parameters."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from brlbench.contract.agent import is_tuned
from brlbench.engine.measures import MEASURES
from brlbench.report.data.frames import Frames
from brlbench.report.figures.style import INK, label, parameter_axis, tidy
from brlbench.study.cells import Cell

_CHOSEN = "#d55e00"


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
    pick = int(tally.ranking()[0])
    leads = [(0, 0) if other == pick else tally.lead(other, pick) for other in range(len(values))]
    gaps, widths = measure.sign * np.nan_to_num(leads).T
    shades = to_rgba_array([INK] * len(values), alpha=0.25 + 0.75 * np.sqrt(tally.pulls / tally.pulls.max()))
    ax.scatter(values, gaps, s=10, c=shades)
    ax.vlines(values, gaps - widths, gaps + widths, colors=shades.tolist(), lw=1)
    ax.axhline(0, color=_CHOSEN, lw=0.6, zorder=0)
    keys = ax.plot([values[pick]], [0], "o", color=_CHOSEN, ms=5, label="chosen")
    pairing = "on the MDPs that both met" if tally.kept else "not paired: the search kept only its sums"
    keys.append(Line2D([], [], color=INK, marker="o", ms=3, ls="", label=f"others, {pairing}"))
    if numeric:
        parameter_axis(ax, values)
    tidy(ax, label(name), f"{measure.label} less the chosen one's")
    return keys
