"""From a cell's outcomes to what is estimated of it. `evaluate` and the report both come here."""

from functools import reduce

import numpy as np

from brlbench.arrays import Array
from brlbench.engine.measures import MEASURES, PLAIN_SCORE
from brlbench.engine.outcomes import CURVE_MEASURES, Outcomes, evenly_spaced, take
from brlbench.engine.setting import Setting
from brlbench.engine.stakes import Stakes, stake_in
from brlbench.stats.adjustment import adjusted_sample
from brlbench.stats.intervals import Estimate, Sample, over_seeds
from brlbench.stats.stakes import Stake

_ALIKE = 0.01  # of the stake: losses that differ by less leave open how often the agent blunders
_PLAIN = [*(measure.sample for measure in (PLAIN_SCORE, *MEASURES.values())), "optimal_value"]


def samples_of(outcomes: Outcomes, stakes: Stakes) -> dict[str, Sample]:
    """By the names in `Results.episodes`. Regret is there only if it was measured."""
    samples = {name: Sample(outcomes[name], stake=stake_in(stakes, name)) for name in _PLAIN if name in outcomes}
    plain = samples["discounted_return"]
    if "sharpened_return" in outcomes:
        stake = Stake(_ALIKE * plain.stake.whole, plain.stake.whole)
        return samples | {"adjusted_return": Sample(outcomes["sharpened_return"], stake=stake)}
    return samples | {"adjusted_return": adjusted_sample(plain.values, outcomes["controls"], plain.stake)}


def samples_over_seeds(seeds: list[Outcomes], stakes: Stakes) -> dict[str, Sample]:
    """The same, for the seeds of a training or search, which played the same episodes. Each is adjusted by itself."""
    each = [samples_of(outcomes, stakes) for outcomes in seeds]
    return {name: over_seeds([samples[name] for samples in each]) for name in each[0]}


def curve_summaries(setting: Setting, seeds: list[Outcomes], stakes: Stakes) -> dict[str, dict[str, Array]]:
    """For each measure, its mean and interval at each step where it was taken."""
    summaries = {}
    for measure, name in CURVE_MEASURES.items():
        if setting.curves and name in seeds[0] and seeds[0][name].size:
            count = setting.curves.tests if measure == "frozen_return" else setting.curves.points
            summaries[measure] = {"step": evenly_spaced(count, setting.protocol.horizon)} | by_column(
                seeds, name, stakes
            )
    return summaries


def by_column(seeds: list[Outcomes], name: str, stakes: Stakes) -> dict[str, Array]:
    """The `mean` and `half_width` of each column of an outcome."""
    columns = np.array([outcomes[name] for outcomes in seeds], float).transpose(2, 0, 1)
    estimates = [
        over_seeds([Sample(values, stake=stake_in(stakes, name, number)) for values in column.copy()]).estimate()
        for number, column in enumerate(columns)
    ]
    return dict(zip(Estimate._fields, np.transpose(estimates).copy(), strict=True))


def in_common(seeds: list[Outcomes]) -> list[Outcomes]:
    """Only the episodes that all of them played."""
    if len(seeds) < 2:
        return seeds
    common = reduce(np.intersect1d, [outcomes["episode"] for outcomes in seeds])
    return [take(outcomes, np.isin(outcomes["episode"], common)) for outcomes in seeds]
