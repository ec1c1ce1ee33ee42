"""How agents, names and axes look in every figure."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from brlbench.report.text import duration, estimate, one_line
from brlbench.stats.intervals import Estimate

Direction = Literal["x", "y"]
INK, FAINT = "#444444", "#c8c8c8"
SMALL = 7  # points
NAME_ROOM = 7  # characters on a line of a row's name, for each inch of its figure's width
MARKERS = "osD^vPX<>*h"
# Okabe and Ito's colour-blind-safe set, with Tol's wine for the yellow that is faint on white.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#222222", "#882255"]
_MOST_SHADES = 10  # of one hue that can be told apart
_DASHES = ["-", "--", "-.", ":"]
_ROOM_FOR_A_TICK = 0.24  # of an axis of time, which may be a third of a figure wide
_ROUND_TIMES = np.array([*10.0 ** np.arange(-9, 2), 60, 600, *3600 * 10.0 ** np.arange(6)])


class Look(NamedTuple):
    """By Matplotlib's keywords."""

    color: str
    marker: str
    ls: str


Looks = dict[str, Look]


def looks_of(summary: pd.DataFrame) -> Looks:
    """An agent keeps the look that it gets in its first experiment."""
    looks: Looks = {}
    for _, rows in summary.groupby("experiment", sort=False):
        types = dict(zip(rows["agent"], rows["type"], strict=True))
        new = {agent: kind for agent, kind in types.items() if agent not in looks}
        here = {looks[agent].color for agent in types if agent in looks}
        uses = Counter(look.color for look in looks.values())
        free = sorted(_COLOURS, key=lambda colour: (colour in here, uses[colour]))
        sizes = Counter(new.values()).values()
        if len(types) > len(free) and 1 < len(sizes) <= len(free) and max(sizes) <= _MOST_SHADES:
            strokes = _by_family(new, free)
        else:
            strokes = {agent: (free[i % len(free)], i // len(free)) for i, agent in enumerate(new)}
        for agent, (colour, dashes) in strokes.items():
            looks[agent] = Look(colour, MARKERS[len(looks) % len(MARKERS)], _DASHES[dashes % len(_DASHES)])
    return looks


def _by_family(types: dict[str, str], hues: list[str]) -> dict[str, tuple[str, int]]:
    """A hue for each type, from light to dark over its members; and each member's place in its family."""
    strokes = {}
    for family, hue in zip(dict.fromkeys(types.values()), hues, strict=False):
        members, rgb = [agent for agent, kind in types.items() if kind == family], np.array(to_rgb(hue))
        for place, agent in enumerate(members):
            depth = 0.9 * place / (len(members) - 1) - 0.45 if len(members) > 1 else 0
            shade = rgb - depth * (rgb if depth > 0 else 1 - rgb)
            strokes[agent] = to_hex(tuple(shade)), place
    return strokes


def label(name: str, width: int = 44) -> str:
    """A user's name on at most two lines, safe from mathtext and from legends, which skip `_names`."""
    lines = textwrap.wrap(one_line(name), width)
    kind, bracket, parameters = one_line(name).partition("(")
    if len(lines) > 1 and max(len(kind), len(parameters) + 1) <= width:
        lines = [kind.rstrip(), bracket + parameters]
    if len(lines) > 2:
        lines = [lines[0], "…" + one_line(name)[1 - width :]]
    text = "\n".join(lines).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text


def agent_keys(agents: Iterable[str], looks: Looks, **changes: Any) -> list[Line2D]:
    """Handles for a legend."""
    return [Line2D([], [], label=label(agent), **looks[agent]._asdict() | changes) for agent in agents]


def tidy(ax: Axes, x: str = "", y: str = "") -> None:
    ax.set_xlabel(x, fontsize=SMALL + 1)
    ax.set_ylabel(y, fontsize=SMALL + 1)
    ax.tick_params(labelsize=SMALL, color=INK)
    ax.spines[["top", "right"]].set_visible(False)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """From the top down."""
    room = int(NAME_ROOM * ax.figure.bbox.width / ax.figure.dpi)
    ax.set_yticks(range(len(names)), [label(name, room) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def time_axis(ax: Axes, direction: Direction, low: float, high: float, none_at: float | None = None) -> None:
    """A logarithmic axis in units of time. It has no zero, so `none_at` may stand for that."""
    ax.set(**{f"{direction}scale": "log", f"{direction}lim": (low, high)})
    for candidates in (_ROUND_TIMES, np.outer(_ROUND_TIMES, [1, 3]).ravel()):
        ticks = [none_at] if none_at else []
        for tick in candidates[(low <= candidates) & (candidates <= high)]:
            if not ticks or tick / ticks[-1] >= (high / low) ** _ROOM_FOR_A_TICK:
                ticks.append(tick)
        if len(ticks) - bool(none_at) >= 2:
            break
    names = {tick: "none" if tick == none_at else duration(tick * 1.000001).replace(".0 ", " ") for tick in ticks}
    axis = getattr(ax, f"{direction}axis")
    axis.set_ticks(list(names), list(names.values()))
    axis.set_minor_locator(NullLocator())


def mark_known_mdp(ax: Axes, direction: Direction, score: Estimate) -> Line2D:
    """A line and a band at the best possible score. If they are far off, the axis is broken on the way to them."""
    low, high = getattr(ax, f"get_{direction}lim")()
    span, optimum, width = high - low, score.mean, np.nan_to_num(score.half_width)
    bottom, top, margin = optimum - width, optimum + width, span / 25
    if is_broken := bottom > high + span / 2:
        band = min(2 * width / span, 0.12) + 1e-9  # of the axis before the break
        true = [low - 1e3 * span, high, bottom, top + 1e-9 * span, top + 1e3 * span]
        shown = [-1e3, 1, 1.12, 1.12 + band, 1e3 + 1.12 + band]
        squeeze = (lambda x: np.interp(x, true, shown), lambda x: np.interp(x, shown, true))
        getattr(ax, f"set_{direction}scale")("function", functions=squeeze)
        ticks = [tick for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high) if low <= tick <= high]
        names = [*(f"{tick:g}" for tick in ticks), estimate(*score).partition(" ")[0]]
        getattr(ax, f"{direction}axis").set_ticks([*ticks, optimum], names)
        x, y, turn = ((high + bottom) / 2, 0, 0) if direction == "x" else (0, (high + bottom) / 2, 90)
        transform, box = getattr(ax, f"get_{direction}axis_transform")(), {"fc": "white", "lw": 0, "pad": 0}
        ax.text(x, y, "//", transform=transform, rotation=turn, ha="center", va="center", bbox=box)
    ax.set(**{f"{direction}lim": (min(low, bottom - margin), max(high, top + margin))})
    line, shade = (ax.axvline, ax.axvspan) if direction == "x" else (ax.axhline, ax.axhspan)
    if width and not is_broken:  # it would be on another scale than the intervals beside it
        shade(bottom, top, color=INK, alpha=0.12, lw=0)
    return line(optimum, color=INK, ls="--", lw=1, label=f"best possible, MDP known ({estimate(*score)})")
