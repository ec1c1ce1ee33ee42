"""Reward by round, and paths through rooms."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from brlbench.problems.hidden import side_of
from brlbench.problems.mixture import Mixture
from brlbench.report.data.groups import Group
from brlbench.report.data.seeds import round_ends
from brlbench.report.data.walks import Walks, best_policy, hypotheses_in
from brlbench.report.figures.curves import draw_lines
from brlbench.report.figures.style import FAINT, INK, SMALL, tidy
from brlbench.stats.intervals import half_width

_GOAL = "#f0e442"


def draw_rounds(ax: Axes, group: Group) -> list[Line2D]:
    protocol, rows = group.protocol, group.own(group.frames.rounds)
    keys = draw_lines(ax, group, rows.assign(x=rows["round"]))
    ends = round_ends(group.first)
    if len(group.played_here) and (best := best_policy(group)):
        met, rounds = hypotheses_in(group, range(group.played_here["episodes"].max())), ends // protocol.round
        earned = (np.diff(best.rewards.cumsum(axis=1)[:, ends - 1], prepend=0) / np.diff(rounds, prepend=0))[met]
        means, widths = earned.mean(axis=0), half_width(earned)
        keys += ax.plot(rounds, means, color="black", lw=1.6, label=best.name, zorder=1)
        ax.fill_between(rounds, means - widths, means + widths, color="black", alpha=0.1, lw=0)
    if protocol.discount == 1 and not protocol.horizon % protocol.round:  # then every round is worth the same
        mean, width = np.nan_to_num(group.known_mdp_score) * protocol.round / protocol.horizon
        keys.append(ax.axhline(mean, color=INK, ls="--", lw=0.8, label="best possible, MDP known"))
        ax.axhspan(mean - width, mean + width, color=INK, alpha=0.12, lw=0)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    tidy(ax, "Round", "Reward in the round")
    return keys


def draw_path(ax: Axes, group: Group, walks: Walks, episode: int, round: int) -> list[Line2D]:
    """`walks` has that episode alone, and rounds count from 1."""
    room, length = group.test, group.protocol.round
    assert isinstance(room, Mixture)
    side, steps = side_of(room), slice((round - 1) * length, round * length)

    least = room.weighted.table.variants.reward.min()

    def places(states: object) -> np.ndarray:
        return np.array(np.divmod(np.asarray(states) % side**2, side)[::-1], float)

    def paying(mixture: Mixture) -> np.ndarray:
        """The states that a step may end in with more than the least reward."""
        return np.unique(np.nonzero((mixture.counts > 0) & (mixture.rewards > least + 1e-9))[2])

    edges, possible = np.arange(side + 1) - 0.5, np.isin(range(side**2), paying(room) % side**2).reshape(side, side)
    ax.pcolormesh(edges, edges, possible, cmap=ListedColormap(["#dddddd", "white"]), vmin=0, vmax=1, ec=FAINT, lw=0.3)
    path = places([room.start, *walks.successors[0, steps]])
    path += np.linspace(-0.22, 0.22, path.shape[1])  # so that a way taken twice shows twice
    keys = ax.plot(*path, color="#0072b2", lw=1, label="path")
    keys += ax.plot(*path[:, 0], "o", color="#0072b2", mfc="white", ms=4, label="start")
    keys += ax.plot(*path[:, -1], "s", color="#0072b2", ms=3, label="end")
    for state in paying(room.subset(hypotheses_in(group, range(episode, episode + 1)))):
        name, marker = [("goal", "*"), ("key", "P"), ("door", "*")][state // side**2]
        keys += ax.plot(*places(state), marker, color=_GOAL, mec=INK, mew=0.5, ms=9, zorder=1.5, label=f"hidden {name}")
    if not possible.all():
        keys.append(Line2D([], [], color="#dddddd", marker="s", ls="", label="never a goal"))
    ax.set(aspect="equal", xticks=[], yticks=[], ylim=(side - 0.5, -0.5))
    ax.set_xlabel(f"Round {round}\nearns {walks.rewards[0, steps].sum():z.4g}", fontsize=SMALL)
    ax.spines[:].set_visible(False)
    return keys
