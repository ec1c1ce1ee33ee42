"""Reasons not to trust a search's pick."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from brlbench.contract.agent import is_tuned
from brlbench.contract.ranges import Range
from brlbench.tuning.space import Choice
from brlbench.tuning.tally import Tally

RUNNERS_UP = 4
_EDGE = 1 / 16  # of a range


def doubts(parameters: Mapping[str, Any], choices: Sequence[Choice], tally: Tally) -> Iterator[str]:
    """Each goes on from "the search for AGENT". `parameters` are the agent's, as `parameters_of` gives them."""
    pick, *others = map(int, tally.ranking()[: 1 + RUNNERS_UP])
    if np.isnan(tally.squares).any():
        return
    leads = {other: tally.lead(pick, other) for other in others}
    close = {other: lead for other, lead in leads.items() if not lead.mean >= lead.half_width}  # NaN too
    if close:
        names = "; ".join(describe(choices[other]) for other in close)
        most = np.max([lead.half_width - lead.mean for lead in close.values()])
        loss = "" if np.isnan(most) else f", which may be better by up to {float(f'{most:.2g}'):g}"
        remedy = "more `pulls`" if tally.kept else "more `pulls`, or `search: race`"
        yield f"could not tell its pick ({describe(choices[pick])}) from others ({names}){loss}; try {remedy}"
    for name, found in ranges_in(parameters).items():
        value = choices[pick].get(name)  # OPPS picks a formula, not a length
        if value is not None and not _EDGE < found.share_of(value) < 1 - _EDGE:
            ends = f"{found.low:g} to {found.high:g}"
            yield f"picked {name}={value}, at the edge of its range ({ends}): a better value may lie beyond"


def ranges_in(parameters: Mapping[str, Any]) -> dict[str, Range]:
    tuned = {name: value["tune"] for name, value in parameters.items() if is_tuned(value)}
    return {name: Range(**axis) for name, axis in tuned.items() if isinstance(axis, dict)}


def describe(choice: Mapping[Any, Any]) -> str:
    if list(choice) == ["formula"]:
        return str(choice["formula"])
    return ", ".join(f"{name}={value}" for name, value in choice.items())
