"""The result in words."""

from collections import Counter
from math import isnan

import pandas as pd

from brlbench.engine.measures import SCORE, Measure
from brlbench.report.data.brackets import ESTIMATE
from brlbench.report.data.groups import Group, main_groups, split
from brlbench.report.data.priors import changes, reference_of, with_several_priors
from brlbench.report.data.suite import ALL, Standing, Suite
from brlbench.report.text import brief, estimate, listing, signed

_MOST_DISTANCES, _MOST_PRIORS = 6, 4
_EFFECTS = {-1: "significantly hurts", 1: "significantly helps", 0: "shows no significant effect on"}


def finding(main: list[Group]) -> str:
    """A sentence or two on the main groups."""
    if len(main) == 1:
        return f"On {main[0].title}, {verdict(main[0])}" if len(_ranked(main[0])) else verdict(main[0])
    if not (contests := [group for group in main if len(_tested(group)) > 1]):
        return "No setting has two agents to rank: that takes two episodes each, within any budgets."
    return " ".join(_across(groups) for groups in split(contests, lambda group: group.measure))


def conclusions(groups: list[Group]) -> list[str]:
    """Who is best, how near to optimal that is, and what the prior changes."""
    if suite := groups[0].frames.standings:
        return [headline(suite)]
    main = main_groups(groups)
    return [finding(main), *distances(main), *about_priors(groups)]


def headline(suite: Suite) -> str:
    def about(standing: Standing) -> str:
        if (count := sum(not isnan(standing.shares[test].mean) for test in suite.references)) < len(suite.references):
            return f"{standing.agent} has a share on {count} of the {len(suite.references)} problems, and so no mean"
        return f"{standing.agent} has a mean share of {brief(*standing.shares[ALL], 3)}"

    return f"On version {suite.version} of the suite, {'; '.join(map(about, suite.own))}."


def about_priors(groups: list[Group]) -> list[str]:
    """A sentence for each other prior or, if they are many, one for them all."""
    cases = [
        (test, prior, rows)
        for test in with_several_priors(groups)
        for prior, rows in changes(test, test[0].measure).dropna(subset="p_holm").groupby("prior", sort=False)
    ]
    if len(cases) <= _MOST_PRIORS:
        return [_about_prior(*case) for case in cases]
    effects, references = pd.concat(rows["effect"] for *_, rows in cases), {reference_of(test) for test, *_ in cases}
    return [
        f"Against {' or '.join(sorted(references))}, another prior is significantly worse in {(effects < 0).sum():,} "
        f"of {len(effects):,} comparisons of an agent with itself, and better in {(effects > 0).sum():,}."
    ]


def _about_prior(test: list[Group], prior: object, rows: pd.DataFrame) -> str:
    measure, parts = test[0].measure, []
    for effect, verb in _EFFECTS.items():
        theirs = rows[rows["effect"] == effect].sort_values("change", key=abs, ascending=False).to_dict("records")
        sizes = [
            f"{row['agent']} ({signed(row['change'], row['change_half_width'], row[measure.mean])})" for row in theirs
        ]
        who = f"all {len(sizes)} agents, most of all {sizes[0]}" if effect and len(sizes) == len(rows) > 3 else ""
        parts += [f"{verb} {who or listing(sizes)}"] if sizes else []
    by = f", in {measure.label.lower()}" * (measure != SCORE)
    return f"On {test[0].test_title}, against {reference_of(test)}{by}, the prior {prior} {'; it '.join(parts)}."


def distances(main: list[Group]) -> list[str]:
    """A sentence for each of the first few groups on how near its best agent is to Bayes-optimal."""
    measured = [group for group in main if group.gap_kind and len(_ranked(group))]
    sentences = [(f"On {_place(group)}, " if len(main) > 1 else "") + _nearest(group) for group in measured]
    return sentences[:_MOST_DISTANCES]


def _place(group: Group) -> str:
    scope, test, prior = group.names
    return test + f" in {scope}" * bool(scope) + f" with the prior {prior}" * (not group.accurate)


def _nearest(group: Group) -> str:
    row = SCORE.best_first(_ranked(group)).iloc[0]
    gap = estimate(row["gap"], row["gap_half_width"], row[SCORE.mean])
    how = "estimated" if group.gap_kind == ESTIMATE else group.gap_kind
    if row["gap"] >= 0:
        return f"{row['agent']} is within {gap} of Bayes-optimal ({how})."
    if row["gap"] < -row["gap_half_width"]:
        return f"{row['agent']} scores above the ceiling (gap {gap}, {how}), by chance or because that is too low."
    return f"{row['agent']} cannot be told from Bayes-optimal (gap {gap}, {how})."


def _across(groups: list[Group]) -> str:
    measure, by_tests = groups[0].measure, _most_often(groups, groups[0].measure)
    is_discounted = measure == SCORE and all(group.protocol.discount < 1 for group in groups)
    opening = f"In {'discounted ' * is_discounted}{measure.label.lower()}"
    if long_runs := [group for group in groups if group.headline != measure]:
        by_intervals = _most_often(long_runs, long_runs[0].headline)
        return f"In total reward, going by the intervals, {by_intervals}. {opening}, {by_tests}."
    if all(group.accurate for group in groups):
        opening = "With the correct prior" + ("" if measure == SCORE else f", {opening.lower()}")
    return f"{opening}, {by_tests}.{_outclassed(groups)}"


def verdict(group: Group) -> str:
    """Who leads in one group, and who is too close to tell."""
    if _ranked(group).empty:
        return "No episodes have run yet." if group.finished.empty else "No agent is within the budgets."
    measures = dict.fromkeys([group.headline, group.measure]) if len(_ranked(group)) > 1 else [group.measure]
    return " With discounting, ".join(_lead(group, measure) for measure in measures)


def _lead(group: Group, measure: Measure) -> str:
    ranked, tested = measure.best_first(_ranked(group)), list(_tested(group)["agent"])
    leader, value = ranked["agent"].iloc[0], estimate(*ranked[[measure.mean, measure.half_width]].iloc[0])
    among = "" if group.finished["within_budget"].all() else " within budget"
    if len(ranked) == 1:
        result = "scores" if measure == SCORE else f"has a {measure.label.lower()} of"
        return f"{leader}, the only agent{among} with results, {result} {value}."
    rivals = [agent for agent in _best(group, measure) if agent != leader]
    few = listing(rivals) if len(rivals) <= 3 else f"{len(rivals)} others"
    aside = ", agents with one episode aside" * (len(tested) < len(ranked))
    if leader not in tested or len(tested) < 2:
        rest = "one episode is too few for a comparison"
    elif measure == group.measure:
        rest = f"{few} {_are(rivals)} not significantly worse" if few else f"all others are significantly worse{aside}"
    else:
        rest = f"its interval overlaps with {few}" if few else f"its interval is clear of all others{aside}"
    return f"{leader} {measure.leads}{among}, {value}; {rest}."


def _ranked(group: Group) -> pd.DataFrame:
    return group.finished[group.finished["within_budget"]]


def _tested(group: Group) -> pd.DataFrame:
    """One episode has no interval, so it is no evidence of being among the best."""
    return group.rows[group.rows["within_budget"] & (group.rows["episodes"] > 1)]


def _best(group: Group, measure: Measure) -> list[str]:
    """By the tests. Another measure has none, and goes by the intervals that overlap the leader's."""
    rows = measure.best_first(_tested(group))
    if measure == group.measure or rows.empty:
        return list(rows["agent"][rows["among_best"]])
    merit, width = measure.merit(rows), rows[measure.half_width]
    return list(rows["agent"][merit + width >= (merit - width).iloc[0]])


def _most_often(groups: list[Group], measure: Measure) -> str:
    wins = Counter(agent for group in groups for agent in _best(group, measure))
    entries = Counter(agent for group in groups for agent in group.finished["agent"])
    records = {agent: (count, -entries[agent]) for agent, count in wins.items()}
    record = max(records.values())
    agents = [agent for agent in records if records[agent] == record]
    won, entered = record[0], -record[1]
    share = {1: "the one", 2: "both"}.get(won, f"all {won}") if won == entered else f"{won} of the {entered}"
    settings = "setting" if entered == 1 else "settings"
    if entered < len(groups):
        settings += " that it ran in" if len(agents) == 1 else " that they ran in"
    within = "" if all(group.rows["within_budget"].all() for group in groups) else " within budget"
    return f"{listing(agents)} {_are(agents)} among the best{within} in {share} {settings}"


def _outclassed(groups: list[Group]) -> str:
    """A sentence on the families of agents that are beaten everywhere, if there are any."""
    families = pd.concat(map(_tested, groups)).groupby("type", sort=False)
    beaten = [str(kind) for kind, rows in families if rows["agent"].nunique() > 1 and not rows["among_best"].any()]
    return f" No {listing(beaten, len(beaten), 'or')} agent is among the best in any." if beaten else ""


def _are(agents: list[str]) -> str:
    return "is" if len(agents) == 1 else "are"
