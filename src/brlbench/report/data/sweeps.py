"""Swept parameters. A list of values gives names such as weak(scale=0.1), alike for a test, a prior and an agent."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

ROLES = "test", "prior", "agent"
_NUMBER = re.compile(r"(\(|, )(\w+)=(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?=[,)])")


class Sweep(NamedTuple):
    role: str
    parameter: str
    values: dict[str, float]  # by the name of each test, prior or agent that takes part
    families: dict[str, str]  # the same names without this parameter

    @property
    def column(self) -> str:
        return f"{self.role}_{self.parameter}"


def sweeps_in(summary: pd.DataFrame) -> Iterator[Sweep]:
    """Those parameters in which alone some names differ."""
    for role in ROLES:
        found = [
            (name, match[2], float(match[3]), _without(match))
            for name in summary[role].unique()
            for match in _NUMBER.finditer(name)
        ]
        named = pd.DataFrame(found, columns=["name", "parameter", "value", "family"])
        varies = named.groupby(["parameter", "family"])["value"].transform("nunique") > 1
        for parameter, rows in named[varies].set_index("name").groupby("parameter", sort=False):
            yield Sweep(role, str(parameter), dict(rows["value"].items()), dict(rows["family"].items()))


def _without(match: re.Match) -> str:
    before, after = match.string[: match.start()], match.string[match.end() :]
    if match[1] != "(":
        return before + after
    return before + after[1:] if after[0] == ")" else f"{before}({after[1:].lstrip()}"
