"""Reasons not to trust a search's choice."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from brlbench.contract.agent import Agent, is_tuned
from brlbench.contract.ranges import Range
from brlbench.tuning.space import Choice
from brlbench.tuning.tally import Tally

RUNNERS_UP = 4
_EDGE = 1 / 16  # of a range


def doubts(
    parameters: Mapping[str, Any], choices: Sequence[Choice], tally: Tally, cls: type[Agent] | None = None
) -> Iterator[str]:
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
        is_adjusted = any(rows.shape[1] > 1 for rows in tally.kept.values())
        remedy = "more trial episodes (`pulls`)" + ", or a sharper method (`search: race`)" * (not is_adjusted)
        yield f"could not tell its choice ({describe(choices[pick])}) from others ({names}){loss}; try {remedy}"
    for name, found in ranges_in(parameters).items():
        value = choices[pick].get(name)  # OPPS picks a formula, not a length
        if value is None or _EDGE < (share := found.share_of(value)) < 1 - _EDGE:
            continue
        end, outwards = (found.low, -1) if share < 0.5 else (found.high, 1)
        beyond = end + outwards if found.is_whole else float(np.nextafter(end, outwards * np.inf))
        if end and _takes(cls, {**parameters, **choices[pick], name: beyond}):  # few parameters go past 0
            ends = f"{found.low:g} to {found.high:g}"
            yield f"chose {name}={value}, at the edge of its range ({ends}): a better value may lie beyond"


def _takes(cls: type[Agent] | None, parameters: Mapping[str, Any]) -> bool:
    """An archive has no class of a user's, which then gets the benefit of the doubt."""
    try:
        return cls is None or bool(cls(**parameters))
    except Exception:  # a user's validators may raise anything
        return False


def ranges_in(parameters: Mapping[str, Any]) -> dict[str, Range]:
    tuned = {name: value["tune"] for name, value in parameters.items() if is_tuned(value)}
    return {name: Range(**axis) for name, axis in tuned.items() if isinstance(axis, dict)}


def describe(choice: Mapping[Any, Any]) -> str:
    if list(choice) == ["formula"]:
        return str(choice["formula"])
    return ", ".join(f"{name}={value}" for name, value in choice.items())
