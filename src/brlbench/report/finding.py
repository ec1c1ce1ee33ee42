"""The result in words."""

from collections import Counter
from collections.abc import Callable

import pandas as pd

from brlbench.engine.measures import SCORE, Measure
from brlbench.report.data.brackets import ESTIMATE
from brlbench.report.data.groups import Group, main_groups, split
from brlbench.report.data.priors import changes, reference_of, with_several_priors
from brlbench.report.text import estimate, listing, signed
from brlbench.stats.agreement import reach_the_highest

_MOST_DISTANCES, _MOST_PRIORS = 6, 4


def finding(main: list[Group]) -> str:
    """A sentence or two on the main groups."""
    if len(main) == 1:
        return f"On {main[0].title}, {verdict(main[0])}" if len(_ranked(main[0])) else verdict(main[0])
    if not (contests := [group for group in main if len(_tested(group)) > 1]):
        return "No setting has two agents to rank: that takes two episodes each, within any budgets."
    return " ".join(_across(groups) for groups in split(contests, lambda group: group.measure))


def conclusions(groups: list[Group]) -> list[str]:
    """Who is best, how near to optimal that is, and what the prior changes."""
    main = main_groups(groups)
    return [finding(main), *distances(main), *about_priors(groups)]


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
    for effect, verb in (
        (-1, "significantly hurts"),
        (1, "significantly helps"),
        (0, "shows no significant effect on"),
    ):
        theirs = rows[rows["effect"] == effect].sort_values("change", key=abs, ascending=False).to_dict("records")
        sizes = [
            f"{row['agent']} ({signed(row['change'], row['change_half_width'], row[measure.mean])})" for row in theirs
        ]
        who = f"all {len(sizes)} agents, most of all {sizes[0]}" if effect and len(sizes) == len(rows) > 3 else ""
        parts += [f"{verb} {who or listing(sizes)}"] if sizes else []
    opening = f"On {test[0].test_title}, against {reference_of(test)}" + f", in {measure.label.lower()}" * (
        measure != SCORE
    )
    return f"{opening}, the prior {prior} {'; it '.join(parts)}."


def distances(main: list[Group]) -> list[str]:
    """A sentence for each of the first few groups on how near its best agent is to Bayes-optimal."""
    measured = [group for group in main if group.gap_kind and len(_ranked(group))]
    sentences = [(f"On {_place(group)}, " if len(main) > 1 else "") + _nearest(group) for group in measured]
    return sentences[:_MOST_DISTANCES]


def _place(group: Group) -> str:
    scope, prior = f" in {group.scope}" if group.scope else "", f" with the prior {group.first.prior}"
    return group.first.test + scope + prior * (not group.accurate)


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
    measure, by_tests = groups[0].measure, _most_often(groups, _best_by_tests)
    is_discounted = measure == SCORE and all(group.first.protocol.discount < 1 for group in groups)
    opening = f"In {'discounted ' * is_discounted}{measure.label.lower()}"
    if long_runs := [group for group in groups if group.headline != measure]:
        by_intervals = _most_often(long_runs, _best_by_intervals)
        return f"In total reward, going by the intervals, {by_intervals}. {opening}, {by_tests}."
    if all(group.accurate for group in groups):
        opening = "With the correct prior" + ("" if measure == SCORE else f", {opening.lower()}")
    return f"{opening}, {by_tests}.{_outclassed(groups)}"


def verdict(group: Group) -> str:
    """Who leads in one group, and who is too close to tell."""
    ranked = _ranked(group)
    if ranked.empty:
        return "No episodes have run yet." if group.finished.empty else "No agent is within the budgets."
    among = "" if group.finished["within_budget"].all() else " within budget"
    leader, value = _top(ranked, group.measure)
    if len(ranked) == 1:
        result = "scores" if group.measure == SCORE else f"has a {group.measure.label.lower()} of"
        return f"{leader}, the only agent{among} with results, {result} {value}."
    rivals = [agent for agent in _best_by_tests(group) if agent != leader]
    rest = f"{_few(rivals)} {_are(rivals)} not significantly worse" if rivals else "all others are significantly worse"
    tested = f"{leader} {group.measure.leads}{among}, {value}; {_if_tested(group, leader, rivals, rest)}."
    if group.headline == group.measure:
        return tested
    leader, value = _top(ranked, group.headline)
    rivals = [agent for agent in _best_by_intervals(group) if agent != leader]
    rest = f"its interval overlaps with {_few(rivals)}" if rivals else "its interval is clear of all others"
    headline = f"{leader} {group.headline.leads}{among}, {value}; {_if_tested(group, leader, rivals, rest)}."
    return f"{headline} With discounting, {tested}"


def _ranked(group: Group) -> pd.DataFrame:
    return group.finished[group.finished["within_budget"]]


def _tested(group: Group) -> pd.DataFrame:
    """One episode has no interval, so it is no evidence of being among the best."""
    return group.rows[group.rows["within_budget"] & (group.rows["episodes"] > 1)]


def _if_tested(group: Group, leader: str, rivals: list[str], claim: str) -> str:
    tested = list(_tested(group)["agent"])
    if leader not in tested or len(tested) < 2:
        return "one episode is too few for a comparison"
    return claim if rivals or len(tested) == len(_ranked(group)) else f"{claim}, agents with one episode aside"


def _top(rows: pd.DataFrame, measure: Measure) -> tuple[str, str]:
    row = measure.best_first(rows).iloc[0]
    return row["agent"], estimate(row[measure.mean], row[measure.half_width])


def _best_by_tests(group: Group) -> list[str]:
    rows = group.measure.best_first(_tested(group))
    return list(rows["agent"][rows["among_best"]])


def _best_by_intervals(group: Group) -> list[str]:
    rows = (measure := group.headline).best_first(_tested(group))
    return list(rows["agent"][reach_the_highest(measure.merit(rows).to_numpy(), rows[measure.half_width].to_numpy())])


def _most_often(groups: list[Group], best: Callable[[Group], list[str]]) -> str:
    wins = Counter(agent for group in groups for agent in best(group))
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


def _few(rivals: list[str]) -> str:
    return listing(rivals) if len(rivals) <= 3 else f"{len(rivals)} others"


def _are(agents: list[str]) -> str:
    return "is" if len(agents) == 1 else "are"
