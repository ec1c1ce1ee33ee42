"""What the tables say, in plain text that any format can render."""

import json
import math
import textwrap
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from brlbench.engine.measures import MEASURES, PLAIN_SCORE, REGRET, SCORE, TOTAL_REWARD, Measure
from brlbench.report.caveats import about_logs, doubts_about
from brlbench.report.data.brackets import ESTIMATE, EXACT, PROVEN
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import Group
from brlbench.report.data.published import published_scores
from brlbench.report.data.summary import seconds_alone
from brlbench.report.text import MISSING, duration, estimate
from brlbench.study.cells import Cell
from brlbench.tuning.doubts import RUNNERS_UP, describe

MARKS, AGENT, EPISODES, CHOSEN, CANDIDATE = "", "Agent", "Episodes", "Search chose", "Candidate"
TEST, METHOD = "Test", "Method"
TIMES = OFFLINE, ONLINE, DECISION = "Offline", "Online", "Decision"
TEXT_COLUMNS = {MARKS, AGENT, CHOSEN, CANDIDATE, TEST, METHOD, "Agrees"}  # the others hold numbers
_WIDEST_GRID, _HEADING_WIDTH = 125, 16  # characters
MEANINGS = {
    "*": "Not significantly worse in {measure} than the best (paired t-tests, Holm-corrected, 5%).",
    "†": "Over a time budget, so left out of the ranking.",
    "‡": "Incomplete: not all of its episodes have run.",
    "§": "Plain Python, so its times are not comparable with those of compiled agents.",
    "¶": "Timed partly or wholly on another kind of CPU than the rest.",
}
_GAP_NOTES = {
    EXACT: "Gap: the exact Bayes-optimal score less the agent's.",
    PROVEN: "Gap at most: a proven ceiling on the Bayes-optimal score, less the agent's score.",
    ESTIMATE: "Estimated gap: an estimated ceiling on the Bayes-optimal score, which is not a bound, less the agent's.",
}
_ONLINE_NOTE = "Offline is the time of a search or training; online, the mean time for an episode."
_DECISION_NOTE = "Decision: the mean time for one, in an episode played alone; the budget is judged on it."
_ORDER_NOTE = "Rows are in the order of total reward, but * refers to the score."
_AGREES_NOTE = (
    "Scores agree if they differ by at most twice the root sum of squares of their half-widths, "
    "and our interval is no wider than theirs (or than 0.5% of the score)."
)
_SEEDS_NOTE = (
    "Seeds: how often the training or search was repeated. Intervals and tests include the spread between seeds; "
    "offline time is that of one."
)
_ONE_SEED_NOTE = "The interval of an agent that was trained once leaves out the luck of training; `repeats` adds it."
_PULLS_NOTE = (
    "A pull is an episode on an MDP drawn from the prior. Intervals are 95% ones that take no account of the "
    "selection, which flatters a winner."
)
_RACE_NOTE = "In a race, means are adjusted by control variates, and each gap is on the MDPs that both candidates met."
_NOT_RUN_NOTE = "An agent with only a published figure was not run here."
_UNSURE_NOTE = "Unsure: our interval is too wide to tell; run more episodes."


@dataclass(frozen=True)
class Table:
    title: str
    about: str
    columns: dict[str, list[str]]
    bold: list[bool]  # for each row
    notes: list[str] = field(default_factory=list)
    bold_cells: frozenset[tuple[int, int]] = frozenset()  # by row and column

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    def parts(self) -> list["Table"]:
        """A wide grid of named rows of numbers is cut into several. Any other table is its one part."""
        _, *others = self.columns
        widths = [max(map(len, [*heading_lines(name), *self.columns[name]])) + 2 for name in others]
        if TEXT_COLUMNS & set(others) or sum(widths) <= _WIDEST_GRID:
            return [self]
        runs = np.array_split(range(1, len(self.columns)), min(len(others), math.ceil(sum(widths) / _WIDEST_GRID)))
        return [self._only([0, *map(int, run)]) for run in runs]

    def _only(self, places: list[int]) -> "Table":
        columns = list(self.columns.items())
        bold = frozenset((row, places.index(place)) for row, place in self.bold_cells if place in places)
        return replace(self, columns=dict(columns[place] for place in places), bold_cells=bold)


def heading_lines(heading: str) -> list[str]:
    """A long heading is stacked, so that it does not widen its column."""
    return textwrap.wrap(heading, max(_HEADING_WIDTH, len(heading) // 3), break_long_words=False) or [""]


def score_table(group: Group) -> Table:
    """Best first, then those over budget, then agents that only have a published figure."""
    rows = group.headline.best_first(group.rows).sort_values("within_budget", ascending=False, kind="stable")
    marks, theirs = _marks(rows), published_scores(group)
    measures = _measures_shown(group, theirs)
    columns = {
        MARKS: ["".join(marks.columns[applies]) for applies in marks.to_numpy()],
        AGENT: list(rows["agent"]),
        OFFLINE: [duration(seconds) if seconds else MISSING for seconds in rows["offline_seconds"]],
        ONLINE: _durations(rows["online_seconds"]),
    }
    notes = [f"{mark} {meaning}" for mark, meaning in MEANINGS.items() if marks[mark].any()]
    notes += [f"{measure.label}: {measure.about}." for measure in measures]
    notes += [_ONLINE_NOTE] if group.headline == group.measure else [_ORDER_NOTE, _ONLINE_NOTE]
    if group.first.scoring.budgets["online_per_decision"]:
        columns[DECISION] = _durations(seconds_alone(rows) / group.first.protocol.horizon)
        notes.append(_DECISION_NOTE)
    words = {"measure": group.measure.label.lower(), "discounted": "discounted " * (group.first.protocol.discount < 1)}
    notes = [note.format(**words) for note in notes]
    columns |= {
        measure.label: list(map(estimate, rows[measure.mean], rows[measure.half_width])) for measure in measures
    }
    if group.gap_kind:
        notes.append(note := _GAP_NOTES[group.gap_kind])
        columns[note.partition(":")[0]] = list(map(estimate, rows["gap"], rows["gap_half_width"], rows[SCORE.mean]))
    columns[EPISODES] = [f"{count:,}" for count in rows["episodes"]]
    if (rows["repeats"] > 1).any():
        columns["Seeds"] = list(map(str, rows["repeats"]))
        notes.append(_SEEDS_NOTE)
    if any(cell.offline.training and cell.offline.repeats == 1 for cell in group.cells):
        notes.append(_ONE_SEED_NOTE)
    notes += about_logs(group.cells)
    if len(theirs):
        columns |= _published_columns(list(rows["cell"]), theirs)
        notes += _published_notes(theirs)
        columns[AGENT] += list(theirs["agent"][theirs["cell"] == ""])
    if any(chosen := [describe(json.loads(text)) for text in rows["chosen"]]):
        columns[CHOSEN] = chosen
    others = len(columns[AGENT]) - len(rows)
    columns = {name: cells + [""] * (len(columns[AGENT]) - len(cells)) for name, cells in columns.items()}
    return Table(group.title, _about(group), columns, [*marks["*"], *[False] * others], notes)


def _measures_shown(group: Group, published: pd.DataFrame) -> list[Measure]:
    measures = [group.headline, group.measure, SCORE, PLAIN_SCORE, *(MEASURES[name] for name in published["measure"])]
    measures += [TOTAL_REWARD] * bool(group.first.scoring.curves) + [REGRET] * group.has(REGRET)
    if group.first.protocol.discount == 1 and TOTAL_REWARD in measures:  # the same numbers
        measures.remove(PLAIN_SCORE)
    return list(dict.fromkeys(measures))


def _published_columns(cells: list[str], published: pd.DataFrame) -> dict[str, list[str]]:
    """Of several figures for one cell, the first source's."""
    ours = published.drop_duplicates("cell").set_index("cell").reindex(cells)
    rows = pd.concat([ours, published[published["cell"] == ""]])
    columns = {"Published": list(map(_as_published, rows["published"], rows["published_half_width"]))}
    if any(published["agrees"]):
        columns["Agrees"] = [word or MISSING for word in rows["agrees"].fillna("")]
    return columns


def _as_published(mean: float, half_width: float) -> str:
    """With no digits that the source does not give."""
    return f"{mean:,.10g}" if pd.notna(mean) and pd.isna(half_width) else estimate(mean, half_width)


def _published_notes(published: pd.DataFrame) -> list[str]:
    notes = [
        f"Published: the {MEASURES[str(measure)].label.lower()} in {source}"
        + (", given with no interval." if rows["published_half_width"].isna().all() else ".")
        for (source, measure), rows in published.groupby(["source", "measure"], sort=False)
    ]
    notes += [_NOT_RUN_NOTE] * ("" in set(published["cell"]))
    return notes + [_AGREES_NOTE] * any(published["agrees"]) + [_UNSURE_NOTE] * ("unsure" in set(published["agrees"]))


def seeds_table(group: Group, seeds: pd.DataFrame) -> Table:
    """`seeds` are the group's rows of `Results.seeds`."""
    measure = group.measure
    columns = {
        AGENT: list(seeds["agent"].where(seeds["seed"] == 1, "")),
        "Seed": list(map(str, seeds["seed"])),
        OFFLINE: [duration(seconds) if seconds else MISSING for seconds in seeds["offline_seconds"]],
        measure.label: list(map(estimate, seeds[measure.mean], seeds[measure.half_width])),
        EPISODES: [f"{count:,}" for count in seeds["episodes"]],
    }
    if any(chosen := [describe(json.loads(text)) for text in seeds["chosen"]]):
        columns[CHOSEN] = chosen
    about = "Every seed played the same MDPs. These intervals are for one seed each; the best of them is flattered."
    return Table(f"{group.title}: each seed", about, columns, [False] * len(seeds))


def search_table(frames: Frames, cells: list[Cell], title: str) -> Table:
    """The winner and runners-up of each cell's offline search."""
    rows, notes = [], [_PULLS_NOTE]
    if any(cell.offline.tuning and cell.offline.tuning["search"] == "race" for cell in cells):
        notes.append(_RACE_NOTE)
    for cell in cells:
        candidates = frames.candidates(cell.id)
        notes += [f"The search for {cell.agent_and_seed} {doubt}." for doubt in doubts_about(frames, cell)]
        for rank, candidate in enumerate(candidates.head(1 + RUNNERS_UP).to_dict("records"), 1):
            pulls = candidate.pop("pulls")
            mean = estimate(candidate.pop("mean"), candidate.pop("half_width"))
            behind = estimate(candidate.pop("behind"), candidate.pop("behind_half_width"))
            name, place = cell.agent_and_seed if rank == 1 else "", f"{rank} of {len(candidates):,}"
            rows.append((name, place, describe(candidate), mean, behind, f"{pulls:,}"))
    measured = "return" if cells[0].scoring.measure == "score" else MEASURES[cells[0].scoring.measure].label.lower()
    names = [AGENT, "Rank", CANDIDATE, f"Mean {measured}", "Behind the pick", "Pulls"]
    about = "The winner of each search and its runners-up. Those dropped early rank lower, whatever their mean."
    columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    return Table(title, about, columns, list(map(bool, columns[AGENT])), notes)


def _marks(rows: pd.DataFrame) -> pd.DataFrame:
    cpus = rows["cpu"][rows["cpu"] != ""]
    usual_cpu = cpus.str.split("; ").explode().mode()[:1]
    applies = [
        rows["among_best"],
        ~rows["within_budget"],
        ~rows["complete"],
        ~rows["compiled"],
        ~rows["cpu"].isin(["", *usual_cpu]),
    ]
    return pd.DataFrame(dict(zip(MEANINGS, applies, strict=True)))


def _durations(seconds: pd.Series) -> list[str]:
    return [MISSING if pd.isna(each) else duration(each) for each in seconds]


def _about(group: Group) -> str:
    cell = group.first
    counts = dict.fromkeys(f"{count:,}" for count in group.rows["episodes"].agg(["min", "max"]))
    sentences = [
        f"Episodes: {' to '.join(counts)}, of {cell.protocol.horizon:,} steps. Discount: {cell.protocol.discount:g}."
    ]
    if cell.protocol.reset_every:
        sentences.append(f"Reset every {cell.protocol.reset_every:,} steps.")
    if len(group.finished):
        sentences.append(f"Best possible score with the MDP known: {estimate(*group.known_mdp_score)}.")
    uses = {"offline": "offline", "online_per_decision": "a decision"}
    if budgets := [f"{duration(limit)} {uses[name]}" for name, limit in cell.scoring.budgets.items() if limit]:
        sentences.append(f"Budget: {', '.join(budgets)}.")
    return " ".join(sentences)
