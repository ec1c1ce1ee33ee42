"""What a study resolves to: plain data, the same in memory, in a run's folder and in the archive.

Each `key` names stored work by a hash of all that determines its numbers: no name, and not `episodes`. What is seldom
used enters a hash only where it is, so that all other work keeps its keys.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from brlbench.engine.measures import REGRET, stored_measures
from brlbench.engine.precision import FIRST_LOOK
from brlbench.engine.stakes import Stakes
from brlbench.optimum.ceilings import CEILINGS, Ceiling
from brlbench.protocol import Protocol

EXACT_JUDGE = "exact"
LOG = "log"  # in place of an agent's type


@dataclass(frozen=True)
class PoolSpec:
    """The MDPs that are played, and how."""

    test_digest: str
    seed: int
    protocol: Protocol
    revision: str  # of the engine
    sampler: dict[str, Any] | None = None  # the `function` and `files` of a test that is a user's family

    @cached_property
    def key(self) -> str:
        discount, horizon, reset_every = self.protocol
        return digest(self.test_digest, self.seed, discount, horizon, self.revision, reset_every=reset_every)


@dataclass(frozen=True)
class AgentSpec:
    """What builds an agent again."""

    type: str
    parameters: dict[str, Any]
    revision: str  # changes with its code
    files: list[str] = field(default_factory=list)
    compiled: bool = True
    external: bool = False
    incidental: list[str] = field(default_factory=list)  # parameters that are in no key

    @property
    def built_in(self) -> bool:
        return ":" not in self.type

    @property
    def kind(self) -> str:
        return self.type.rpartition(":")[2]

    @property
    def keyed(self) -> dict[str, Any]:
        return {name: value for name, value in self.parameters.items() if name not in self.incidental}


@dataclass(frozen=True)
class OfflineStep:
    """A search, a training or neither. An agent has a cell for each seed of it, one after the other."""

    tuning: dict[str, Any] | None = None  # the effort of a search
    training: dict[str, Any] | None = None  # what `train` is told of the protocol
    seed: int | None = None  # if not the pool's
    repeat: int = 0
    repeats: int = 1


@dataclass(frozen=True)
class Scoring:
    """What is measured, and what the report holds it against."""

    measure: str = "score"
    has_regret: bool = False
    curves: dict[str, int] | None = None
    precision: float | None = None  # the half-width at which it stops, if that comes before `episodes`
    budgets: dict[str, float | None] = field(default_factory=dict)
    published: list[str] | None = None  # shipped names and the plan's files; None for the default
    has_optimum: bool = False  # whether the baselines and ceilings of its experiment and test apply to it
    suite: int | None = None  # the version whose stored figures give its share


@dataclass(frozen=True)
class Work:
    """Something that is computed for each MDP of a pool."""

    id: str
    experiment: str
    test: str
    pool: PoolSpec
    episodes: int
    judge: str | None  # of its decisions: the `training_key` of a learned value, or EXACT_JUDGE
    stakes: Stakes | None  # what its intervals allow for; archives before format 3 have none

    @property
    def key(self) -> str:
        raise NotImplementedError

    @property
    def protocol(self) -> Protocol:
        return self.pool.protocol

    @property
    def title(self) -> str:
        """For messages."""
        raise NotImplementedError

    @property
    def runs_users_code(self) -> bool:
        return bool(self.pool.sampler)

    @property
    def is_external(self) -> bool:
        return False

    @property
    def sure_episodes(self) -> int:
        """Those that are computed whatever comes of them."""
        return self.episodes

    @property
    def trainings(self) -> list[str]:
        """The keys of those that it depends on."""
        return [self.judge] if self.judge and self.judge != EXACT_JUDGE else []

    @property
    def work_keys(self) -> set[str]:
        """Of its MDPs, its own offline step and its episodes."""
        return {self.pool.key, self.key}


@dataclass(frozen=True)
class CeilingWork(Work):
    """One ceiling on a test's Bayes-optimal score."""

    type: str
    parameters: dict[str, Any]
    revision: str

    @property
    def title(self) -> str:
        return f"the optimum of {self.test} ({self.type})"

    @property
    def ceiling(self) -> Ceiling:
        return CEILINGS[self.type](**self.parameters)

    @cached_property
    def key(self) -> str:
        return f"{self.type}-{digest(self.parameters, self.revision, self.pool.key, self.judge)}"


@dataclass(frozen=True)
class Cell(Work):
    """One agent under one prior on one test distribution."""

    prior: str
    prior_digest: str
    agent: str
    spec: AgentSpec
    offline: OfflineStep = OfflineStep()
    scoring: Scoring = field(default_factory=Scoring)
    is_baseline: bool = False  # added by `optimum`

    @property
    def is_log(self) -> bool:
        """A graded log, whose episodes were played elsewhere, and not on the pool's MDPs."""
        return self.spec.type == LOG

    @property
    def agent_and_seed(self) -> str:
        return f"{self.agent}, seed {self.offline.repeat + 1}" if self.offline.repeats > 1 else self.agent

    @property
    def title(self) -> str:
        if self.is_baseline:
            return f"the optimum of {self.test} ({self.agent})"
        return f"{self.agent_and_seed} on {self.test} (prior {self.prior})"

    @property
    def runs_users_code(self) -> bool:
        return super().runs_users_code or not self.spec.built_in

    @property
    def is_external(self) -> bool:
        return self.spec.external

    @property
    def journal_key(self) -> str:
        """Names an external agent's decisions. They serve again when only what is measured changes."""
        return f"{self.search_key}-{self.pool.key}"

    @property
    def sure_episodes(self) -> int:
        return min(self.episodes, FIRST_LOOK) if self.scoring.precision else self.episodes

    @property
    def trainings(self) -> list[str]:
        return list(dict.fromkeys([self.training_key] * bool(self.offline.training) + super().trainings))

    @property
    def work_keys(self) -> set[str]:
        offline = [self.training_key] if self.offline.training else [self.search_key] if self.offline.tuning else []
        return {*super().work_keys, *offline}

    @cached_property
    def search_key(self) -> str:
        """Names the agent as it leaves its offline step."""
        spec, offline, (discount, horizon, reset_every) = self.spec, self.offline, self.protocol
        agent = spec.kind, spec.keyed, f"{self.pool.revision}.{spec.revision}"
        search = self.prior_digest, self.pool.seed, discount, horizon, offline.tuning
        tuned_for = self.scoring.measure if offline.tuning and self.scoring.measure != "score" else None
        found = digest(*agent, *search, reset_every=reset_every, measure=tuned_for, offline_seed=offline.seed)
        return f"{slug(spec.kind)}-{found}"

    @cached_property
    def training_key(self) -> str:
        """Has nothing of the test."""
        spec, offline = self.spec, self.offline
        parts = spec.kind, spec.keyed, spec.revision, self.prior_digest, offline.training, offline.seed
        return f"{slug(spec.kind)}-{digest(*parts)}"

    @cached_property
    def key(self) -> str:
        scoring = self.scoring
        others = [each.sample for each in stored_measures(scoring.measure, False)[2:] if each != REGRET]
        parts = self.search_key, self.pool.key, scoring.curves
        return f"{slug(self.spec.kind)}-{digest(*parts, regret=scoring.has_regret, judge=self.judge, measures=others)}"


class Refusal(NamedTuple):
    """In place of a cell of the suite."""

    agent: str
    test: str
    reason: str


def by_kind(work: Iterable[Work]) -> tuple[list[Cell], list[CeilingWork]]:
    work = list(work)
    return [each for each in work if isinstance(each, Cell)], [each for each in work if isinstance(each, CeilingWork)]


def seeds_among(cells: Iterable[Cell]) -> Iterator[list[Cell]]:
    """Each agent's cells under one test and prior: one for each seed of its offline step."""
    for _, same in groupby(cells, lambda cell: (cell.experiment, cell.test, cell.prior, cell.agent)):
        yield list(same)


def digest(*values: object, **seldom_used: object) -> str:
    used = [(name, value) for name, value in seldom_used.items() if value]
    return hashlib.sha256(json.dumps([*values, *used], sort_keys=True).encode()).hexdigest()[:16]


def slug(*names: str) -> str:
    """Users' text, made safe in any path, command or format."""
    words = re.findall(r"[A-Za-z0-9]+", " ".join(names))
    return "_".join(words)[:80] or "x"
