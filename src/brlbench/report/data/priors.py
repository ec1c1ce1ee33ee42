"""What a prior costs: each agent against itself under another prior, on the same MDPs."""

import pandas as pd

from brlbench.engine.measures import Measure
from brlbench.report.data.comparisons import SIGNIFICANCE
from brlbench.report.data.groups import Group, by_test


def with_several_priors(groups: list[Group]) -> list[list[Group]]:
    """The groups of each test that was played under more than one."""
    return [test for test in by_test(groups) if sum(len(group.played_here) > 0 for group in test) > 1]


def changes(test: list[Group], measure: Measure) -> pd.DataFrame:
    """The summary's rows, each with its paired `change` from the agent's `reference`: the correct prior, or its best.

    `effect` is 1 for a significant gain, −1 for a significant loss, and else 0.
    """
    rows = pd.concat([group.played_here.assign(accurate=group.accurate) for group in test]).dropna(subset=measure.mean)
    ranked = measure.best_first(rows).sort_values("accurate", ascending=False, kind="stable")
    rows["reference"] = rows["agent"].map(ranked.drop_duplicates("agent").set_index("agent")["prior"])
    pairs = test[0].frames.between_priors(*test[0].key[:2], measure).rename(columns={"half_width": "change_half_width"})
    both_ways = pd.concat(
        pairs[["agent", "change_half_width", "p_holm"]].assign(
            prior=pairs[own], reference=pairs[other], change=sign * pairs["difference"]
        )
        for own, other, sign in (("prior_a", "prior_b", 1), ("prior_b", "prior_a", -1))
    )
    rows = rows.merge(both_ways, how="left").astype(dict.fromkeys(["change", "change_half_width", "p_holm"], float))
    gains = measure.sign * rows["change"]
    return rows.assign(effect=(rows["p_holm"] < SIGNIFICANCE) * (2 * (gains > 0) - 1))


def reference_of(test: list[Group]) -> str:
    return "the correct prior" if any(group.accurate for group in test) else "each agent's best prior"
