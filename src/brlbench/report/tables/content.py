"""What the tables say, in plain text that any format can render."""

import json
import math
import textwrap
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from brlbench.engine.measures import MEASURES, PLAIN_SCORE, REGRET, SCORE, TOTAL_REWARD, Measure
from brlbench.protocol import Protocol
from brlbench.report.caveats import about_logs, doubts_about
from brlbench.report.data.brackets import ESTIMATE, EXACT, PROVEN
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import Group
from brlbench.report.data.priors import changes, reference_of
from brlbench.report.data.published import published_scores
from brlbench.report.data.summary import seconds_alone
from brlbench.report.text import MISSING, duration, estimate, signed
from brlbench.study.cells import Cell
from brlbench.tuning.doubts import RUNNERS_UP, describe

MARKS, AGENT, EPISODES, CHOSEN, CANDIDATE = "", "Agent", "Episodes", "Tuned to", "Candidate"
TEST, PRIOR, METHOD = "Problem", "Prior", "Method"
TIMES = OFFLINE, ONLINE, DECISION = "Preparation", "Time/episode", "Time/decision"
TEXT_COLUMNS = {MARKS, AGENT, CHOSEN, CANDIDATE, TEST, PRIOR, METHOD, "Agrees"}  # the others hold numbers
_NEGLIGIBLE_WEIGHT = 1e-3
_BLANK = {"", MISSING}
_WIDEST_GRID, _HEADING_WIDTH = 125, 16  # characters
BEST = "the best {}, and any that is not significantly worse (paired t-tests, Holm-corrected, 5%)."
MEANINGS = {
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
_OFFLINE_NOTE = f"{OFFLINE}: the core time of any training, tuning or solving before the first episode."
_DECISION_NOTE = f"{DECISION}: the mean in an episode played alone; the budget is judged on it."
_ORDER_NOTE = "Rows are in the order of total reward."
_REGRET_NOTE = (
    "Regret is summed decision by decision, so it is not exactly the best possible score less the score: "
    "the two estimate the same thing, with different sampling errors."
)
_AGREES_NOTE = (
    "Scores agree if they differ by at most twice the root sum of squares of their half-widths, "
    "and our interval is no wider than theirs (or than 0.5% of the score)."
)
_SEEDS_NOTE = (
    "Seeds: how often the training or search was repeated. Intervals and tests include the spread between seeds; "
    "the preparation is that of one."
)
_ONE_SEED_NOTE = "The interval of an agent that was trained once leaves out the luck of training; `repeats` adds it."
_TRIALS_NOTE = (
    "A trial is an episode on an MDP drawn from the prior. Intervals are 95% ones that take no account of the "
    "selection, which flatters a winner."
)
_SHORTFALL_NOTE = (
    "Candidates that were dropped early met fewer MDPs, so compare them by the shortfall, not by the mean."
)
_NOT_RUN_NOTE = "An agent with only a published figure was not run here."
_UNSURE_NOTE = "Unsure: our interval is too wide to tell; run more episodes."


@dataclass(frozen=True)
class Table:
    title: str
    about: str
    columns: dict[str, list[str]]
    notes: list[str] = field(default_factory=list)
    bold_cells: frozenset[tuple[int, int]] = frozenset()  # by row and column
    bold_means: str = ""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def legend(self) -> list[str]:
        """The notes, where cells can be bold."""
        return [f"Bold: {self.bold_means}"] * bool(self.bold_means and self.bold_cells) + self.notes

    def starred(self) -> "Table":
        """For plain text, in which a star stands for bold."""
        if not (self.bold_means and self.bold_cells):
            return self
        columns = {
            name: [f"* {cell}" if (row, place) in self.bold_cells else cell for row, cell in enumerate(cells)]
            for place, (name, cells) in enumerate(self.columns.items())
        }
        return replace(self, columns=columns, notes=[f"* marks {self.bold_means}", *self.notes], bold_means="")

    @property
    def widths(self) -> list[int]:
        """Of its columns, in characters."""
        return [max(map(len, [*heading_lines(name), *cells])) + 2 for name, cells in self.columns.items()]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    def parts(self) -> list["Table"]:
        """A wide grid of named rows of numbers is cut into several. Any other table is its one part."""
        (_, *others), (_, *widths) = self.columns, self.widths
        if TEXT_COLUMNS & set(others) or sum(widths) <= _WIDEST_GRID:
            return [self]
        runs = np.array_split(range(1, len(self.columns)), min(len(others), math.ceil(sum(widths) / _WIDEST_GRID)))
        return [self.only([0, *map(int, run)]) for run in runs]

    def only(self, places: list[int]) -> "Table":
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
    notes += [_REGRET_NOTE] * (REGRET in measures) + [_ORDER_NOTE] * (group.headline != group.measure)
    notes += [_OFFLINE_NOTE] * bool(rows["offline_seconds"].any())
    if group.first.scoring.budgets["online_per_decision"]:
        columns[DECISION] = _durations(seconds_alone(rows) / group.first.protocol.horizon)
        notes.append(_DECISION_NOTE)
    notes = [note.format(discounted="discounted " * (group.first.protocol.discount < 1)) for note in notes]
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
    columns = {name: cells + [""] * (len(columns[AGENT]) - len(cells)) for name, cells in columns.items()}
    columns = {name: cells for name, cells in columns.items() if name not in (MARKS, OFFLINE) or set(cells) - _BLANK}
    place = list(columns).index(group.measure.label)
    best = frozenset((int(row), place) for row in np.flatnonzero(rows["among_best"]))
    return Table(group.title, _about(group), columns, notes, best, BEST.format(f"in {group.measure.label.lower()}"))


def priors_table(test: list[Group]) -> Table:
    """Each agent under each prior of one test, with the paired test of its change."""
    measure = test[0].measure
    rows = pd.concat(theirs for _, theirs in changes(test, measure).groupby("agent", sort=False))
    change = map(signed, rows["change"], rows["change_half_width"], rows[measure.mean])
    columns = {
        AGENT: list(rows["agent"].mask(rows["agent"].duplicated(), "")),
        PRIOR: list(rows["prior"]),
        measure.label: list(map(estimate, rows[measure.mean], rows[measure.half_width])),
        "Change": list(change),
        "p": [MISSING if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}" for p in rows["p_holm"]],
    }
    about = f"Each change is from {reference_of(test)}, on the same MDPs. Intervals are 95% ones."
    significant = frozenset((int(row), list(columns).index("Change")) for row in np.flatnonzero(rows["effect"]))
    meaning = "a significant change (paired t-tests, Holm-corrected over each agent's pairs of priors, 5%)."
    return Table(f"{test[0].test_title}: what the prior changes", about, columns, [], significant, meaning)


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
    return Table(f"{group.title}: each seed", about, columns)


def search_table(frames: Frames, cells: list[Cell], title: str) -> Table:
    """The winner and runners-up of each cell's offline search."""
    rows, notes = [], [_TRIALS_NOTE, _SHORTFALL_NOTE]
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
    names = [AGENT, "Rank", CANDIDATE, f"Mean {measured}", "Shortfall", "Trials"]
    about = (
        "The values that each search chose, and its runners-up. A shortfall is how much worse one did than the chosen."
    )
    columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    return Table(title, about, columns, notes)


def _marks(rows: pd.DataFrame) -> pd.DataFrame:
    cpus = rows["cpu"][rows["cpu"] != ""]
    usual_cpu = cpus.str.split("; ").explode().mode()[:1]
    applies = [
        ~rows["within_budget"],
        ~rows["complete"],
        ~rows["compiled"],
        ~rows["cpu"].isin(["", *usual_cpu]),
    ]
    return pd.DataFrame(dict(zip(MEANINGS, applies, strict=True)))


def _durations(seconds: pd.Series) -> list[str]:
    return [MISSING if pd.isna(each) else duration(each) for each in seconds]


def length_of(protocol: Protocol) -> str:
    """As in "60 steps in rounds of 15, undiscounted"."""
    steps = f"{protocol.horizon:,} steps" + f" in rounds of {protocol.reset_every:,}" * bool(protocol.reset_every)
    if protocol.discount == 1:
        return f"{steps}, undiscounted"
    if protocol.discount**protocol.horizon < _NEGLIGIBLE_WEIGHT:
        return f"{steps}, by when the discount of {protocol.discount:g} leaves almost nothing"
    return f"{steps}, with a discount of {protocol.discount:g}"


def _about(group: Group) -> str:
    cell = group.first
    counts = dict.fromkeys(f"{count:,}" for count in group.rows["episodes"].agg(["min", "max"]))
    sentences = [f"Episodes: {' to '.join(counts)}, each of {length_of(cell.protocol)}."]
    if len(group.finished):
        sentences.append(f"Best possible score with the MDP known: {estimate(*group.known_mdp_score)}.")
    uses = {"offline": "of preparation", "online_per_decision": "a decision"}
    if budgets := [f"{duration(limit)} {uses[name]}" for name, limit in cell.scoring.budgets.items() if limit]:
        sentences.append(f"Budget: {', '.join(budgets)}.")
    return " ".join(sentences)
