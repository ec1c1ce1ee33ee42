"""What a reader should know before trusting the finding."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from brlbench.engine.loop import lanes_of
from brlbench.report.brackets import ESTIMATE
from brlbench.report.groups import groups_of, main_groups, setting_of
from brlbench.report.results import Results
from brlbench.report.seeds import Seeds
from brlbench.report.text import listing
from brlbench.study.costs import searches
from brlbench.tuning.doubts import doubts

_MOST_DOUBTS = 3
_OUTCOMES = {"yes": "in agreement", "no": "different", "unsure": "too imprecise to tell"}


def caveats(results: Results, published: pd.DataFrame) -> list[str]:
    cautions = [f"{warning[0].upper()}{warning[1:]}." for warning in results.plan.cautions()]
    found = [
        *_unfinished(results),
        *_refuted_ceilings(results),
        *cautions,
        *_doubtful_searches(results),
        *_judged_on_throughput(results),
        *_unrepeatable(results),
    ]
    return [*found, *_imprecise(results), *_against(published)]


def unrepeatable_agents(results: Results) -> list[str]:
    return list(dict.fromkeys(cell.agent for cell in results.plan.cells if results.archive.is_unrepeatable(cell)))


def _unrepeatable(results: Results) -> Iterator[str]:
    if agents := unrepeatable_agents(results):
        yield f"The episodes of {listing(agents)} cannot be replayed: they differ even between two fresh starts."


def _doubtful_searches(results: Results) -> list[str]:
    """Those that the finding rests on. The tables of searches have them all."""
    main = {(group.first.experiment, group.first.test, group.first.prior) for group in main_groups(groups_of(results))}
    found = [
        f"The search for {cell.agent_and_seed} ({setting_of(results, cell)}) {doubt}."
        for cell in searches(c for c in results.plan.cells if (c.experiment, c.test, c.prior) in main)
        if (search := results.archive.search(cell))
        for doubt in doubts(cell.spec.parameters, search.candidates, search.tally)
    ]
    if (others := len(found) - _MOST_DOUBTS) <= 1:
        return found
    return [*found[:_MOST_DOUBTS], f"There are {others} more such doubts: see the report's offline searches."]


def _unfinished(results: Results) -> Iterator[str]:
    summary = results.summary
    if unfinished := (~summary["complete"]).sum():
        yield f"The run is unfinished: episodes are missing from {unfinished} of {len(summary)} cells."
    if any(len(results.archive.episodes(cell) or ()) < cell.episodes for cell in results.plan.optimum_work):
        yield "The floors and ceilings of `optimum` are unfinished, so the gaps may still change."


def _refuted_ceilings(results: Results) -> Iterator[str]:
    for (_, test), bracket in results.brackets.items():
        for limit in bracket.refuted:
            name, cure = ("estimated", "`beam`") if limit.kind == ESTIMATE else ("proven", "`episodes` and `scenarios`")
            yield (
                f"On {test}, the {name} ceiling, {limit}, is below the floor, so it is wrong and no gap uses it: "
                f"raise {cure} under `optimum`."
            )


def _imprecise(results: Results) -> Iterator[str]:
    capped = [
        f"{seeds.cells[0].agent} on {seeds.cells[0].test}"
        for seeds in Seeds.among(results.archive, [cell for cell in results.plan.cells if cell.scoring.precision])
        if len(seeds.episodes) == seeds.cells[0].episodes and not seeds.is_precise
    ]
    if capped:
        yield f"`episodes` ran out before the `precision` was reached for {listing(list(dict.fromkeys(capped)))}."


def _judged_on_throughput(results: Results) -> Iterator[str]:
    """Episodes that the first release computed were never timed alone."""
    untimed = results.summary.query("episodes > 0 and latency_seconds.isna() and within_budget")
    agents = [
        cell.agent
        for cell in map(results.cell, untimed["cell"])
        if cell.scoring.budgets["online_per_decision"] and results.plan.is_current(cell)
        if lanes_of(results.agent(cell.id), results.plan.setting(cell)) > 1
    ]
    if agents:
        yield (
            f"The online budget flatters {listing(list(dict.fromkeys(agents)))}: "
            "these results were timed only with several episodes in play at once."
        )


def _against(published: pd.DataFrame) -> Iterator[str]:
    for source, rows in published[published["agrees"] != ""].groupby("source", sort=False):
        counts = Counter(rows["agrees"])
        outcome = listing([f"{counts[word]} {meaning}" for word, meaning in _OUTCOMES.items() if counts[word]])
        yield f"Against the scores published by {source}: {outcome}."
