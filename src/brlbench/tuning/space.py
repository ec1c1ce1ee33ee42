"""What an agent's offline search chooses among."""

from functools import singledispatch
from itertools import product
from math import log2
from typing import Any

from brlbench import limits
from brlbench.contract.agent import Agent, left_open
from brlbench.contract.ranges import Range
from brlbench.engine.procedure import Tuning
from brlbench.errors import Error

Choice = dict[str, Any]  # the parameters that tell a candidate from the others
_FIRST_PULLS = 20  # that each point of a single range should get before any is dropped
_POINTS = [2**power for power in range(3, 11)]


class Grid:
    """Every combination of the lists under `tune`, with points that fill its ranges; or else the agent alone."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.ranges = {name: axis for name, axis in left_open(agent).items() if isinstance(axis, Range)}

    @property
    def needs_search(self) -> bool:
        return bool(left_open(self.agent))

    @property
    def default_pulls(self) -> int:
        return 5_000 if self.ranges else 2_000

    def effort(self, tuning: Tuning) -> dict[str, Any]:
        """The `pulls` and the `search`, with their defaults filled in."""
        pulls, search = tuning.pulls or self.default_pulls, tuning.search or ("race" if self.ranges else "halving")
        if search == "race" and pulls > limits.RACE_PULLS:
            raise Error(f"{pulls:,} pulls are past the limit of {limits.RACE_PULLS:,} for a race")
        return {"pulls": pulls, "search": search}

    def choices(self, pulls: int | None = None) -> list[Choice]:
        """More pulls fill the ranges more finely."""
        lists = {name: axis for name, axis in left_open(self.agent).items() if isinstance(axis, list)}
        listed = [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]
        points = self._points((pulls or self.default_pulls) // len(listed)) if self.ranges else [{}]
        if len(listed) * len(points) > limits.CANDIDATES:
            raise Error(f"{len(listed) * len(points):,} candidates are past the limit of {limits.CANDIDATES:,}")
        return [values | point for values in listed for point in points]

    def _points(self, pulls: int) -> list[Choice]:
        """Sobol's, which start at the lowest corner, and the highest corner. One range gets an even grid."""
        from scipy.stats.qmc import Sobol  # slow to import

        first_pulls = _FIRST_PULLS / len(self.ranges) ** 2  # with more ranges, a gap costs more than noise does
        count = max((n for n in _POINTS if n * log2(n) * first_pulls <= pulls), default=_POINTS[0])
        shares = [*Sobol(len(self.ranges), scramble=False).random(count).tolist(), [1] * len(self.ranges)]
        points = {tuple(map(Range.at, self.ranges.values(), row)) for row in shares}
        return [dict(zip(self.ranges, point, strict=True)) for point in sorted(points)]

    def choose(self, choice: Choice) -> Agent:
        return type(self.agent)(**dict(self.agent) | choice) if choice else self.agent

    def candidates(self, pulls: int | None = None) -> list[Agent]:
        return [self.choose(choice) for choice in self.choices(pulls)]


@singledispatch
def space_of(agent: Agent) -> Grid:
    """An agent that chooses among other things registers a subclass."""
    return Grid(agent)
