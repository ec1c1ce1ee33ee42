"""What a wrong prior costs."""

import pandas as pd

from brlbench.engine.measures import Measure
from brlbench.report.groups import Group


def prior_costs(groups: list[Group], measure: Measure) -> pd.DataFrame:
    """For one experiment: each cell's `value`, and its `change` from that of the same agent and test's reference.

    The reference is the accurate prior, or for want of one the agent's best.
    """
    rows = pd.concat([group.rows.assign(accurate=group.accurate) for group in groups])
    rows["value"] = rows[measure.mean]
    preferred = measure.best_first(rows.dropna(subset="value")).sort_values("accurate", ascending=False, kind="stable")
    references = preferred.drop_duplicates(["agent", "test"])
    rows["is_reference"] = rows.index.isin(references.index)
    rows = rows.merge(references[["agent", "test", "value"]], "left", ["agent", "test"], suffixes=("", "_0"))
    return rows.assign(change=rows["value"] - rows["value_0"])
