"""What a reader should know before trusting the finding."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from brlbench.engine.loop import lanes_of
from brlbench.engine.script import COUNTS
from brlbench.report.data.brackets import ESTIMATE
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import Group, group_with, groups_of, main_groups
from brlbench.report.data.published import published_scores
from brlbench.report.data.replay import agent_of
from brlbench.report.data.seeds import Seeds
from brlbench.report.text import listing
from brlbench.study.agent_types import BUILT_IN
from brlbench.study.cells import Cell
from brlbench.study.costs import searches
from brlbench.tuning.doubts import doubts

_MOST_DOUBTS = 3
_OUTCOMES = {"yes": "in agreement", "no": "different", "unsure": "too imprecise to tell"}


def caveats(frames: Frames, in_full: bool = False) -> list[str]:
    groups = groups_of(frames)
    return [
        *_unfinished(frames),
        *(f"{reason}." for reason in frames.plan.reasons_for_refusals()),
        *_refuted_ceilings(frames),
        *(f"{warning[0].upper()}{warning[1:]}." for warning in frames.plan.cautions()),
        *_doubtful_searches(frames, groups, in_full),
        *_judged_on_throughput(frames),
        *_unrepeatable(frames),
        *_external(frames, groups),
        *about_logs(frames.plan.cells),
        *_imprecise(frames),
        *_against_published(groups),
    ]


def unrepeatable_agents(frames: Frames) -> list[str]:
    return list(dict.fromkeys(cell.agent for cell in frames.plan.cells if frames.archive.is_unrepeatable(cell)))


def _unrepeatable(frames: Frames) -> Iterator[str]:
    if agents := listing(unrepeatable_agents(frames)):
        yield f"The episodes of {agents} cannot be replayed: they differ even between two fresh starts."


def _external(frames: Frames, groups: list[Group]) -> Iterator[str]:
    if agents := listing(cell.agent for cell in frames.plan.journalled):
        yield (
            f"For {agents}, the stored actions stand in for the seed: "
            "they can be replayed, but a new run may choose others."
        )
    for cell in frames.plan.journalled:
        if not (stored := frames.archive.episodes(cell)):
            continue
        who, decisions = f"{cell.agent} ({group_with(cell, groups).title})", stored.outcomes["actions"].size
        read, written, invalid, random = (stored.outcomes[name].sum() for name in COUNTS)
        if invalid > 0 or random > 0:
            yield (
                f"{who} gave {invalid:,.0f} answers that were no action, "
                f"and {random:,.0f} of its {decisions:,} actions were drawn at random for want of one."
            )
        if read + written > 0:
            yield f"{who} read {read:,.0f} tokens and wrote {written:,.0f}, for {decisions:,} decisions."


def about_logs(cells: list[Cell]) -> Iterator[str]:
    for name in dict.fromkeys(cell.agent for cell in cells if cell.is_log):
        yield (
            f"{name} is a log made elsewhere, on other MDPs, so its tests are unpaired (Welch's) and it has no times. "
            "Its score assumes that its tasks were drawn at random from the test."
        )


def doubts_about(frames: Frames, cell: Cell) -> list[str]:
    search = frames.archive.search(cell)
    cls = BUILT_IN.get(cell.spec.type)
    return list(doubts(cell.spec.parameters, search.candidates, search.tally, cls)) if search else []


def _doubtful_searches(frames: Frames, groups: list[Group], in_full: bool) -> list[str]:
    """Or else a few of those that the finding rests on."""
    main = {group.key for group in (groups if in_full else main_groups(groups))}
    found = [
        f"The search for {cell.agent_and_seed} ({group_with(cell, groups).title}) {doubt}."
        for cell in searches(c for c in frames.plan.cells if (c.experiment, c.test, c.prior) in main)
        for doubt in doubts_about(frames, cell)
    ]
    if (others := len(found) - _MOST_DOUBTS) <= 1 or in_full:
        return found
    return [*found[:_MOST_DOUBTS], f"The report has {others} more such caveats about searches."]


def _unfinished(frames: Frames) -> Iterator[str]:
    summary = frames.summary
    if unfinished := (~summary["complete"]).sum():
        yield f"The run is unfinished: episodes are missing from {unfinished} of its {len(summary)} results."
    if any(len(frames.archive.episodes(cell) or ()) < cell.episodes for cell in frames.plan.optimum_work):
        yield "The floors and ceilings of `optimum` are unfinished, so the gaps may still change."


def _refuted_ceilings(frames: Frames) -> Iterator[str]:
    for (_, test), bracket in frames.brackets.items():
        for limit in bracket.refuted:
            name, cure = ("estimated", "`beam`") if limit.kind == ESTIMATE else ("proven", "`episodes` and `scenarios`")
            yield (
                f"On {test}, the {name} ceiling, {limit}, is below the floor, so it is wrong and no gap uses it: "
                f"raise {cure} under `optimum`."
            )


def _imprecise(frames: Frames) -> Iterator[str]:
    capped = [
        f"{seeds.cells[0].agent} on {seeds.cells[0].test}"
        for seeds in Seeds.among(frames.archive, [cell for cell in frames.plan.cells if cell.scoring.precision])
        if len(seeds.episodes) == seeds.cells[0].episodes and not seeds.is_precise
    ]
    if capped:
        yield f"`episodes` ran out before the `precision` was reached for {listing(capped)}."


def _judged_on_throughput(frames: Frames) -> Iterator[str]:
    """Episodes that the first release computed were never timed alone."""
    untimed = frames.summary.query("episodes > 0 and latency_seconds.isna() and within_budget")
    agents = [
        cell.agent
        for cell in map(frames.cell, untimed["cell"])
        if cell.scoring.budgets["online_per_decision"] and frames.plan.is_current(cell) and not cell.is_external
        if lanes_of(agent_of(frames.archive, cell), frames.plan.setting(cell)) > 1
    ]
    if agents:
        yield (
            f"The budget for a decision flatters {listing(agents)}: "
            "these results were timed only with several episodes in play at once."
        )


def _against_published(groups: list[Group]) -> Iterator[str]:
    published = pd.concat(published_scores(group)[["source", "agrees"]] for group in groups)
    for source, rows in published[published["agrees"] != ""].groupby("source", sort=False):
        counts = Counter(rows["agrees"])
        outcome = listing([f"{counts[word]} {meaning}" for word, meaning in _OUTCOMES.items() if counts[word]])
        yield f"Against the scores published by {source}: {outcome}."
