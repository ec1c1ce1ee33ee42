"""The tables of the suite, and its headline."""

from dataclasses import replace
from math import ceil, isnan, nan

from brlbench.report.data.suite import ALL, MEAN, Standing, Suite
from brlbench.report.tables.content import AGENT, TEST, Table
from brlbench.report.text import MISSING, estimate
from brlbench.stats.intervals import Estimate

_SCALE = "A share is 0 for random play and 1 for the Bayes-optimal score, with 95% intervals."
_FLOOR_NOTE = "° The optimum is not known, so 1 is the best floor that we know, and a share may exceed it."
_NO_MEAN_NOTE = "An agent that does not play every problem has no mean."


def headline(suite: Suite) -> str:
    def about(standing: Standing) -> str:
        if (count := sum(not isnan(standing.shares[test].mean) for test in suite.references)) < len(suite.references):
            return f"{standing.agent} has a share on {count} of the {len(suite.references)} problems, and so no mean"
        return f"{standing.agent} has a mean share of {_mean(standing.shares[ALL])}"

    return f"On version {suite.version} of the suite, {'; '.join(map(about, suite.own))}."


def ranking_table(suite: Suite) -> Table:
    """Agents and baselines down, problems across."""
    ranked = suite.ranked
    columns = {AGENT: [suite.name_of(each) for each in ranked], MEAN: [_mean(each.shares[ALL]) for each in ranked]}
    columns |= {suite.heading(test): [_brief(each.shares[test]) for each in ranked] for test in suite.references}
    own = frozenset((row, 0) for row, each in enumerate(ranked) if not each.is_baseline)
    return Table("The suite, beside our baselines", _SCALE, columns, [_FLOOR_NOTE, _NO_MEAN_NOTE], own)


def terminal_tables(suite: Suite) -> list[Table]:
    """Narrow ones: each agent's problems, and then the means."""
    ranking = ranking_table(suite)
    count = sum(mean != MISSING for mean in ranking.columns[MEAN])  # those without one come last
    means = {name: ranking.columns[name][:count] for name in (AGENT, MEAN)}
    return [
        *(_scores_table(suite, own) for own in suite.own),
        replace(ranking, columns=means, notes=[]),
    ]


def _scores_table(suite: Suite, standing: Standing) -> Table:
    ends = suite.references
    columns = {
        TEST: [suite.heading(test) for test in ends],
        "Random play": [estimate(*each.random) for each in ends.values()],
        "Score": [estimate(*standing.scores.get(test, Estimate())) for test in ends],
        "Optimum or floor": [estimate(each.best.mean, each.best.half_width or nan) for each in ends.values()],
        "Share": [_brief(standing.shares[test]) for test in ends],
    }
    about = "Its mean score on each problem, between the two ends of the scale, with 95% intervals."
    return Table(f"{standing.agent} on the suite", about, columns, [_FLOOR_NOTE])


def _mean(share: Estimate) -> str:
    return _brief(share, decimals=3)


def _brief(share: Estimate, decimals: int = 2) -> str:
    """The half-width is rounded up, so that none shows as 0."""
    if isnan(share.mean):
        return MISSING
    centre, unit = f"{share.mean:z.{decimals}f}", 10**-decimals
    return centre if isnan(share.half_width) else f"{centre} ± {ceil(share.half_width / unit) * unit:.{decimals}f}"
