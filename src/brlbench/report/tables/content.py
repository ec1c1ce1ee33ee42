"""What the tables say, in plain text that any format can render."""

import json
import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pandas as pd

from brlbench.engine.measures import MEASURES, PLAIN_SCORE, REGRET, SCORE, TOTAL_REWARD, Measure
from brlbench.protocol import Protocol
from brlbench.report.caveats import about_logs, doubts_about
from brlbench.report.data.brackets import ESTIMATE, EXACT, PROVEN
from brlbench.report.data.comparisons import GROUP
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import Group, split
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
_WIDEST_GRID, _HEADING_WIDTH = 125, 16  # characters
BEST = "the best {}, and any that is not significantly worse (paired t-tests, Holm-corrected, 5%)."
_MEANINGS = {
    "†": "Over a time budget, so left out of the ranking.",
    "‡": "Incomplete: not all of its episodes have run.",
    "§": "Plain Python, so its times are not comparable with those of compiled agents.",
    "¶": "Timed partly or wholly on another kind of CPU than the rest.",
}
_GAPS = {EXACT: "Gap", PROVEN: "Gap at most", ESTIMATE: "Estimated gap"}
_COLUMN_NOTES = {
    OFFLINE: "the core time of any training, tuning or solving before the first episode.",
    DECISION: "the mean in an episode played alone; the budget is judged on it.",
    _GAPS[EXACT]: "the exact Bayes-optimal score less the agent's.",
    _GAPS[PROVEN]: "a proven ceiling on the Bayes-optimal score, less the agent's score.",
    _GAPS[ESTIMATE]: "an estimated ceiling on the Bayes-optimal score, which is not a bound, less the agent's.",
    "Seeds": "how often the training or search was repeated. Intervals and tests include the spread between seeds; "
    "the preparation is that of one.",
}
_ORDER_NOTE = "Rows are in the order of total reward."
_REGRET_NOTE = (
    "Regret is summed decision by decision, so it is not exactly the best possible score less the score: "
    "the two estimate the same thing, with different sampling errors."
)
_AGREES_NOTE = (
    "Scores agree if they differ by at most twice the root sum of squares of their half-widths, "
    "and our interval is no wider than theirs (or than 0.5% of the score)."
)
_ONE_SEED_NOTE = "The interval of an agent that was trained once leaves out the luck of training; `repeats` adds it."
_ABOUT_SEARCHES = (
    "The values that each search chose, and its runners-up. A shortfall is how much worse one did than the chosen."
)
_TRIALS_NOTE = (
    "A trial is an episode on an MDP drawn from the prior. Intervals are 95% ones that take no account of the "
    "selection, which flatters a winner."
)
_SHORTFALL_NOTE = (
    "Candidates that were dropped early met fewer MDPs, so compare them by the shortfall, not by the mean."
)
_NOT_RUN_NOTE = "An agent with only a published figure was not run here."
_UNSURE_NOTE = "Unsure: our interval is too wide to tell; run more episodes."


class Bold(str):
    """A cell that stands out."""


@dataclass(frozen=True)
class Table:
    names: Sequence[str]  # its kind, and whatever else its file is named by
    title: str
    about: str
    columns: dict[str, list[str]]
    notes: list[str] = field(default_factory=list)
    bold_means: str = ""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def explains_bold(self) -> bool:
        return bool(self.bold_means) and any(isinstance(cell, Bold) for row in self.rows for cell in row)

    @property
    def legend(self) -> list[str]:
        """The notes, where cells can be bold."""
        return [f"Bold: {self.bold_means}"] * self.explains_bold + self.notes

    def starred(self) -> "Table":
        """For plain text, in which a star stands for bold."""
        if not self.explains_bold:
            return self
        columns = {
            name: [Bold(f"* {cell}") if isinstance(cell, Bold) else cell for cell in cells]
            for name, cells in self.columns.items()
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
        (first, *others), (_, *widths) = self.columns, self.widths
        if TEXT_COLUMNS & set(others) or sum(widths) <= _WIDEST_GRID:
            return [self]
        runs = np.array_split(np.array(others, object), min(len(others), math.ceil(sum(widths) / _WIDEST_GRID)))
        return [self.only([first, *run]) for run in runs]

    def only(self, headings: Iterable[str]) -> "Table":
        return replace(self, columns={heading: self.columns[heading] for heading in headings})


def bold(cells: Iterable[str], where: Iterable[object]) -> list[str]:
    return [Bold(cell) if stands_out else cell for cell, stands_out in zip(cells, where, strict=True)]


def about_marks(cells: Iterable[str]) -> list[str]:
    """Notes on those that appear."""
    shown = "".join(cells)
    return [f"{mark} {meaning}" for mark, meaning in _MEANINGS.items() if mark in shown]


def heading_lines(heading: str) -> list[str]:
    """A long heading is stacked, so that it does not widen its column."""
    return textwrap.wrap(heading, max(_HEADING_WIDTH, len(heading) // 3), break_long_words=False) or [""]


def score_table(group: Group) -> Table:
    """Best first, then those over budget, then agents that only have a published figure."""
    rows = group.headline.best_first(group.rows).sort_values("within_budget", ascending=False, kind="stable")
    marks, theirs, protocol = _marks(rows), published_scores(group), group.protocol
    measures = _measures_shown(group, theirs)
    columns = {MARKS: marks} if any(marks) else {}
    columns[AGENT] = [*rows["agent"], *theirs["agent"][theirs["cell"] == ""]]
    if rows["offline_seconds"].any():
        columns[OFFLINE] = _preparations(rows)
    columns[ONLINE] = list(map(duration, rows["online_seconds"]))
    if group.scoring.budgets["online_per_decision"]:
        columns[DECISION] = list(map(duration, seconds_alone(rows) / protocol.horizon))
    for measure in measures:
        columns[measure.label] = bold(_estimates(rows, measure), rows["among_best"] & (measure == group.measure))
    if group.gap_kind:
        columns[_GAPS[group.gap_kind]] = list(map(estimate, rows["gap"], rows["gap_half_width"], rows[SCORE.mean]))
    columns[EPISODES] = [f"{count:,}" for count in rows["episodes"]]
    if (rows["repeats"] > 1).any():
        columns["Seeds"] = list(map(str, rows["repeats"]))
    if len(theirs):
        columns |= _published_columns(list(rows["cell"]), theirs)
    columns |= _chosen(rows)
    notes = [
        *about_marks(marks),
        *(f"{m.label}: {m.about}.".format(discounted="discounted " * (protocol.discount < 1)) for m in measures),
        *[_REGRET_NOTE] * (REGRET in measures),
        *[_ORDER_NOTE] * (group.headline != group.measure),
        *(f"{heading}: {note}" for heading, note in _COLUMN_NOTES.items() if heading in columns),
        *[_ONE_SEED_NOTE] * any(cell.offline.training and cell.offline.repeats == 1 for cell in group.cells),
        *about_logs(group.cells),
        *_published_notes(theirs),
    ]
    columns = {name: cells + [""] * (len(columns[AGENT]) - len(cells)) for name, cells in columns.items()}
    best = BEST.format(f"in {group.measure.label.lower()}")
    return Table(["scores", *group.names], group.title, _about(group), columns, notes, best)


def priors_table(test: list[Group]) -> Table:
    """Each agent under each prior of one test, with the paired test of its change."""
    measure = test[0].measure
    rows = pd.concat(theirs for _, theirs in changes(test, measure).groupby("agent", sort=False))
    change = map(signed, rows["change"], rows["change_half_width"], rows[measure.mean])
    columns = {
        AGENT: list(rows["agent"].mask(rows["agent"].duplicated(), "")),
        PRIOR: list(rows["prior"]),
        measure.label: _estimates(rows, measure),
        "Change": bold(change, rows["effect"]),
        "p": [MISSING if math.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}" for p in rows["p_holm"]],
    }
    title = f"{test[0].test_title}: what the prior changes"
    about = f"Each change is from {reference_of(test)}, on the same MDPs. Intervals are 95% ones."
    meaning = "a significant change (paired t-tests, Holm-corrected over each agent's pairs of priors, 5%)."
    return Table(["priors", *test[0].names[:2]], title, about, columns, bold_means=meaning)


def _measures_shown(group: Group, published: pd.DataFrame) -> list[Measure]:
    measures = [group.headline, group.measure, SCORE, PLAIN_SCORE, *(MEASURES[name] for name in published["measure"])]
    measures += [TOTAL_REWARD] * bool(group.scoring.curves) + [REGRET] * group.has(REGRET)
    if group.protocol.discount == 1 and TOTAL_REWARD in measures:  # the same numbers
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


def seeds_table(group: Group) -> Table:
    seeds = group.frames.seeds.groupby(GROUP).get_group(group.key)
    columns = {
        AGENT: list(seeds["agent"].where(seeds["seed"] == 1, "")),
        "Seed": list(map(str, seeds["seed"])),
        OFFLINE: _preparations(seeds),
        group.measure.label: _estimates(seeds, group.measure),
        EPISODES: [f"{count:,}" for count in seeds["episodes"]],
    }
    about = "Every seed played the same MDPs. These intervals are for one seed each; the best of them is flattered."
    return Table(["seeds", *group.names], f"{group.title}: each seed", about, columns | _chosen(seeds))


def search_tables(groups: list[Group]) -> Iterator[Table]:
    """One for each prior of each experiment: a search does not depend on the test."""
    versions = [first for first, *_ in split(groups, lambda group: (group.first.experiment, group.first.prior_digest))]
    uses = Counter(group.prior for group in versions)
    for group in versions:
        if cells := list(compress(group.cells, group.rows["chosen"] != "{}")):
            # One name, such as `accurate`, may stand for a different prior on each test.
            names, title = (
                (group.names, group.title) if uses[group.prior] > 1 else ([group.prior], f"Prior {group.prior}")
            )
            yield _search_table(group.frames, cells, names, title)


def _search_table(frames: Frames, cells: list[Cell], names: Sequence[str], title: str) -> Table:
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
    headings = [AGENT, "Rank", CANDIDATE, f"Mean {measured}", "Shortfall", "Trials"]
    columns = dict(zip(headings, map(list, zip(*rows, strict=True)), strict=True))
    return Table(["search", *names], f"{title}: searches", _ABOUT_SEARCHES, columns, notes)


def _marks(rows: pd.DataFrame) -> list[str]:
    usual_cpu = rows["cpu"][rows["cpu"] != ""].str.split("; ").explode().mode()[:1]
    is_as_usual = [rows["within_budget"], rows["complete"], rows["compiled"], rows["cpu"].isin(["", *usual_cpu])]
    return ["".join(compress(_MEANINGS, applies)) for applies in ~np.column_stack(is_as_usual)]


def _estimates(rows: pd.DataFrame, measure: Measure) -> list[str]:
    return list(map(estimate, rows[measure.mean], rows[measure.half_width]))


def _preparations(rows: pd.DataFrame) -> list[str]:
    return [duration(seconds) if seconds else MISSING for seconds in rows["offline_seconds"]]


def _chosen(rows: pd.DataFrame) -> dict[str, list[str]]:
    """A column, if anything was tuned."""
    chosen = [describe(json.loads(text)) for text in rows["chosen"]]
    return {CHOSEN: chosen} if any(chosen) else {}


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
