"""The tables of the suite."""

from dataclasses import replace
from math import nan

from brlbench.report.data.suite import ALL, MEAN, Standing, Suite
from brlbench.report.tables.content import AGENT, TEST, Table, bold
from brlbench.report.text import MISSING, brief, estimate
from brlbench.stats.intervals import Estimate

_SCALE = "A share is 0 for random play and 1 for the Bayes-optimal score, with 95% intervals."
_FLOOR_NOTE = "° The optimum is not known, so 1 is the best floor that we know, and a share may exceed it."
_NO_MEAN_NOTE = "An agent that does not play every problem has no mean."


def ranking_table(suite: Suite) -> Table:
    """Agents and baselines down, problems across."""
    ranked = suite.ranked
    columns = {AGENT: bold((each.agent for each in ranked), (each in suite.own for each in ranked))}
    for test in [ALL, *suite.references]:
        columns[suite.heading(test)] = [brief(*each.shares[test], 3 if test == ALL else 2) for each in ranked]
    return Table(["suite"], "The suite, beside our baselines", _SCALE, columns, [_FLOOR_NOTE, _NO_MEAN_NOTE])


def terminal_tables(suite: Suite) -> list[Table]:
    """Narrow ones: each agent's problems, and then the means."""
    ranking = ranking_table(suite)
    count = sum(mean != MISSING for mean in ranking.columns[MEAN])  # those without one come last
    means = {name: ranking.columns[name][:count] for name in (AGENT, MEAN)}
    return [*(_scores_table(suite, own) for own in suite.own), replace(ranking, columns=means, notes=[])]


def _scores_table(suite: Suite, standing: Standing) -> Table:
    ends = suite.references
    columns = {
        TEST: [suite.heading(test) for test in ends],
        "Random play": [estimate(*each.random) for each in ends.values()],
        "Score": [estimate(*standing.scores.get(test, Estimate())) for test in ends],
        "Optimum or floor": [estimate(each.best.mean, each.best.half_width or nan) for each in ends.values()],
        "Share": [brief(*standing.shares[test]) for test in ends],
    }
    about = "Its mean score on each problem, between the two ends of the scale, with 95% intervals."
    return Table(["suite", standing.agent], f"{standing.agent} on the suite", about, columns, [_FLOOR_NOTE])
