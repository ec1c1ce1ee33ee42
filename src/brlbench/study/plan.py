"""A resolved study: plain data, the same in memory, in a run's folder and in the archive."""

import hashlib
import json
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

from brlbench.agents.trained import Training
from brlbench.engine.cautions import cautions
from brlbench.engine.precision import FIRST_LOOK
from brlbench.engine.setting import Curves, MeasureName, Setting
from brlbench.engine.stakes import Stakes, search_stakes, stakes_of
from brlbench.optimum.ceilings import CEILINGS, Ceiling
from brlbench.problems.distribution import Distribution
from brlbench.problems.problem import Problem
from brlbench.study.agent_types import BUILT_IN, AgentType
from brlbench.study.samplers import NamedFamily


@dataclass(frozen=True)
class Cell:
    """One agent under one prior on one test distribution. The fields are part of the archive's format."""

    id: str
    experiment: str
    test: str
    prior: str
    agent: str
    type: str
    parameters: dict[str, Any]
    files: list[str]
    revision: str  # the engine's, a point, and the agent's
    compiled: bool
    test_digest: str
    prior_digest: str
    seed: int
    discount: float
    horizon: int
    episodes: int
    tuning: dict[str, Any] | None  # None without an offline step
    curves: dict[str, int] | None
    budgets: dict[str, float | None]
    # Since format 2
    reset_every: int | None = None
    measure: MeasureName = "score"
    has_regret: bool = False
    published: list[str] | None = None  # shipped names and the plan's files; None for the default
    sampler: dict[str, Any] | None = None  # the `function` and `files` of a test that is a user's family
    training: dict[str, Any] | None = None  # what `train` is told of the protocol, if the agent is trained
    repeat: int = 0  # an agent has a cell for each seed of its offline step, one after the other
    repeats: int = 1
    offline_seed: int | None = None  # of the training or search, if not `seed`
    precision: float | None = None  # the half-width at which it stops, if that comes before `episodes`
    has_optimum: bool = False  # whether the yardsticks of its experiment and test apply to it
    yardstick: bool = False  # whether it is one of those, which `optimum` adds
    judge: str | None = None  # the `training_key` of the learned value that judges its episodes
    # Since format 3
    stakes: Stakes | None = field(default=None, compare=False)  # what its intervals allow for; follows from the rest

    @property
    def sure_episodes(self) -> int:
        """Those that it plays whatever comes of them."""
        return min(self.episodes, FIRST_LOOK) if self.precision else self.episodes

    @property
    def agent_and_seed(self) -> str:
        return f"{self.agent}, seed {self.repeat + 1}" if self.repeats > 1 else self.agent

    @property
    def built_in(self) -> bool:
        return ":" not in self.type

    @property
    def ceiling(self) -> Ceiling | None:
        """What a yardstick computes, if it is no agent."""
        return CEILINGS[self.type](**self.parameters) if self.type in CEILINGS else None

    @property
    def predecessor(self) -> "Cell | None":
        """The cell as the first release had it, if that computed it wrongly."""
        engine, _, agent = self.revision.partition(".")
        return None if engine == "1" else replace(self, revision=f"1.{agent}")

    # Each key names stored work by a hash of all that determines its numbers: no name, and not `episodes`.
    # What format 2 added enters only where it is used, so that older work keeps its keys.

    @cached_property
    def pool_key(self) -> str:
        engine = self.revision.split(".")[0]
        return digest(
            self.test_digest, self.seed, self.discount, self.horizon, engine, **_used(reset_every=self.reset_every)
        )

    @cached_property
    def search_key(self) -> str:
        """Names the agent as it leaves its offline step."""
        kind = self.type.rpartition(":")[2]
        protocol = self.prior_digest, self.seed, self.discount, self.horizon, self.tuning
        tuned_for = self.measure if self.tuning and self.measure != "score" else None
        newer = _used(reset_every=self.reset_every, measure=tuned_for, offline_seed=self.offline_seed)
        return f"{slug(kind)}-{digest(kind, self.parameters, self.revision, *protocol, **newer)}"

    @cached_property
    def training_key(self) -> str:
        """Has nothing of the test."""
        kind, code = self.type.rpartition(":")[2], self.revision.partition(".")[2]
        parts = kind, self.parameters, code, self.prior_digest, self.training, self.offline_seed
        return f"{slug(kind)}-{digest(*parts)}"

    @property
    def trainings(self) -> list[str]:
        """The keys of those that its episodes depend on."""
        return list(dict.fromkeys(filter(None, [self.training_key if self.training else None, self.judge])))

    @property
    def work_keys(self) -> set[str]:
        """Of its MDPs, its own offline step and its episodes."""
        offline = [self.training_key] if self.training else [self.search_key] if self.tuning else []
        return {self.pool_key, *offline, self.key}

    @cached_property
    def key(self) -> str:
        newer = _used(regret=self.has_regret, judge=self.judge)
        return f"{self.search_key.rpartition('-')[0]}-{digest(self.search_key, self.pool_key, self.curves, **newer)}"


@dataclass(frozen=True)
class Plan:
    name: str
    text: str  # of the study
    files: Mapping[str, bytes]  # that the text names
    distributions: Mapping[str, Problem]  # by digest
    cells: list[Cell]
    yardsticks: list[Cell] = field(default_factory=list)

    @property
    def all_cells(self) -> list[Cell]:
        return [*self.cells, *self.yardsticks]

    @cached_property
    def digest(self) -> str:
        published = {name for cell in self.cells for name in cell.published or []} & self.files.keys()
        figures = [self.files[name].hex() for name in sorted(published)]
        return digest(self.name, self.text, [(cell.id, cell.key, cell.episodes) for cell in self.all_cells], *figures)

    def setting(self, cell: Cell) -> Setting:
        test, prior = self.distributions[cell.test_digest], self.distributions[cell.prior_digest]
        curves = Curves(**cell.curves) if cell.curves else None
        assert isinstance(prior, Distribution)
        return Setting(test, prior, cell.seed, cell.discount, cell.horizon, curves, cell.reset_every, cell.measure)

    def stakes(self, cell: Cell) -> Stakes:
        """Older archives have none stored. Those of a user's family cannot be made up for, without its sampler."""
        if cell.stakes is not None:
            return cell.stakes
        key = cell.pool_key, cell.prior_digest, cell.measure, str(cell.curves), bool(cell.tuning)
        if key not in self._late_stakes:
            setting = self.setting(cell)
            of_test = {} if cell.sampler else stakes_of(setting)
            self._late_stakes[key] = {**of_test, **(search_stakes(setting) if cell.tuning else {})}
        return self._late_stakes[key]

    @cached_property
    def _late_stakes(self) -> dict[object, Stakes]:
        return {}

    def judged_setting(self, cell: Cell, training_of: Callable[[Cell], Training | None]) -> Setting:
        """With the learned value of the cell's judge, if it has one."""
        judge = self.judge_of(cell)
        return replace(self.setting(cell), value=training_of(judge) if judge else None)

    def judge_of(self, cell: Cell) -> Cell | None:
        return next((each for each in self.yardsticks if each.training and each.training_key == cell.judge), None)

    def offline_setting(self, cell: Cell) -> Setting:
        """With the seed of the cell's training or search."""
        return replace(self.setting(cell), seed=cell.seed if cell.offline_seed is None else cell.offline_seed)

    def with_samplers(self, folder: Path) -> "Plan":
        """A plan from an archive, for a run of the study in `folder`: its families can draw again."""
        families: dict[str, Problem] = {
            cell.test_digest: NamedFamily(self.distributions[cell.test_digest], folder=folder, **cell.sampler)
            for cell in {cell.test_digest: cell for cell in self.cells}.values()
            if cell.sampler
        }
        return replace(self, distributions=ChainMap(families, self.distributions))  # type: ignore[arg-type]

    def is_current(self, cell: Cell) -> bool:
        """Whether this version of brlbench has the cell's agent, and gives its numbers."""
        kind = AgentType(BUILT_IN[cell.type]) if cell.type in BUILT_IN else cell.ceiling
        if (judge := self.judge_of(cell)) and judge.training_key != cell.training_key and not self.is_current(judge):
            return False
        alike = [kind.revision, *getattr(BUILT_IN.get(cell.type), "same_steps_as", ())] if kind else []
        return cell.revision in [f"{self.setting(cell).revision}.{revision}" for revision in alike]

    def is_replayable(self, cell: Cell) -> bool:
        """The same, with none of a user's code."""
        return self.is_current(cell) and not cell.sampler

    def cautions(self) -> list[str]:
        """Once for each test, however many cells it is in."""
        cells = {cell.pool_key: cell for cell in self.cells}.values()
        found = (f"on {cell.test}, {caution}" for cell in cells for caution in cautions(self.setting(cell)))
        return list(dict.fromkeys(found))


def seeds_among(cells: Iterable[Cell]) -> Iterator[list[Cell]]:
    """Each agent's cells under one test and prior: one for each seed of its offline step."""
    for _, same in groupby(cells, lambda cell: (cell.experiment, cell.test, cell.prior, cell.agent)):
        yield list(same)


def digest(*values: object, **named: object) -> str:
    return hashlib.sha256(json.dumps([*values, *named.items()], sort_keys=True).encode()).hexdigest()[:16]


def _used(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value}


def slug(*names: str) -> str:
    """Users' text, made safe in any path, command or format."""
    words = re.findall(r"[A-Za-z0-9]+", " ".join(names))
    return "_".join(words)[:80] or "x"
