"""A resolved study."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

from brlbench.contract.trained import Training
from brlbench.engine.setting import Curves, Setting
from brlbench.engine.stakes import Stakes, search_stakes, stakes_of
from brlbench.problems.cautions import cautions
from brlbench.problems.distribution import Distribution
from brlbench.problems.problem import Problem
from brlbench.protocol import Protocol
from brlbench.study.agent_types import BUILT_IN, AgentType
from brlbench.study.cells import EXACT_JUDGE, CeilingWork, Cell, Refusal, Work, digest
from brlbench.study.loading import Loader
from brlbench.study.samplers import NamedFamily


@dataclass(frozen=True)
class Plan:
    name: str
    text: str  # of the study
    files: Mapping[str, bytes]  # that the text names
    distributions: Mapping[str, Problem]  # by digest
    cells: list[Cell]
    baselines: list[Cell] = field(default_factory=list)  # these two are added by `optimum`
    ceilings: list[CeilingWork] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)

    @property
    def played(self) -> list[Cell]:
        return [*self.cells, *self.baselines]

    @property
    def journalled(self) -> list[Cell]:
        """For each journal of an external agent, the cell that takes most of it."""
        external = sorted((cell for cell in self.cells if cell.is_external), key=lambda cell: cell.episodes)
        return list({cell.journal_key: cell for cell in external}.values())

    @property
    def optimum_work(self) -> list[Work]:
        return [*self.baselines, *self.ceilings]

    @property
    def all_work(self) -> list[Work]:
        return [*self.cells, *self.optimum_work]

    @cached_property
    def digest(self) -> str:
        published = {name for cell in self.cells for name in cell.scoring.published or []} & self.files.keys()
        figures = [self.files[name].hex() for name in sorted(published)]
        return digest(self.name, self.text, [(cell.id, cell.key, cell.episodes) for cell in self.all_work], *figures)

    def setting(self, work: Work) -> Setting:
        """A ceiling has no prior but its test."""
        test, pool = self.distributions[work.pool.test_digest], work.pool
        if not isinstance(work, Cell):
            return Setting(test, cast(Distribution, test), pool.seed, pool.protocol)
        curves = Curves(**work.scoring.curves) if work.scoring.curves else None
        return Setting(test, self.told(work)[0], pool.seed, pool.protocol, curves, work.scoring.measure)

    def told(self, cell: Cell) -> tuple[Distribution, Protocol]:
        """All that its agent may know before an episode."""
        return cast(Distribution, self.distributions[cell.prior_digest]), cell.protocol

    def stakes(self, work: Work) -> Stakes:
        """Older archives have none stored. Those of a user's family cannot be made up for, without its sampler."""
        if work.stakes is not None:
            return work.stakes
        setting, searches = self.setting(work), isinstance(work, Cell) and bool(work.offline.tuning)
        if (key := (setting, searches)) not in self._late_stakes:
            of_test = {} if work.pool.sampler else stakes_of(setting)
            self._late_stakes[key] = {**of_test, **(search_stakes(setting) if searches else {})}
        return self._late_stakes[key]

    @cached_property
    def _late_stakes(self) -> dict[object, Stakes]:
        return {}

    def judged_setting(self, cell: Work, training_of: Callable[[Cell], Training | None]) -> Setting:
        """With the learned value of the cell's judge, if it has one."""
        judge = self.judge_of(cell)
        return replace(self.setting(cell), value=training_of(judge) if judge else None, exact=cell.judge == EXACT_JUDGE)

    def judge_of(self, cell: Work) -> Cell | None:
        return next(
            (each for each in self.baselines if each.offline.training and each.training_key == cell.judge), None
        )

    def offline_setting(self, cell: Cell) -> Setting:
        """With the seed of the cell's training or search."""
        return replace(self.setting(cell), seed=cell.pool.seed if cell.offline.seed is None else cell.offline.seed)

    def with_problems(self, loader: Loader) -> "Plan":
        """A plan from an archive, for a run: its families can draw again."""
        named = {cell.pool.test_digest: cell.pool.sampler for cell in self.cells if cell.pool.sampler}
        families = {test: NamedFamily(self.distributions[test], loader.folder, **named[test]) for test in named}
        return replace(self, distributions=ChainMap(loader.problems, families, self.distributions))  # type: ignore[arg-type]

    def is_current(self, work: Work) -> bool:
        """Whether this version of brlbench has its agent or ceiling, and gives its numbers."""
        if (judge := self.judge_of(work)) and judge is not work and not self.is_current(judge):
            return False
        if work.pool.revision != str(self.setting(work).revision):
            return False
        if isinstance(work, CeilingWork):
            return work.revision == work.ceiling.revision
        if work.is_external:  # its stored actions need no agent
            return True
        spec = cast(Cell, work).spec
        return spec.type in BUILT_IN and AgentType(BUILT_IN[spec.type]).plays_as(spec.revision)

    def is_replayable(self, cell: Work) -> bool:
        """The same, with none of a user's code."""
        return self.is_current(cell) and not cell.pool.sampler

    def cautions(self) -> list[str]:
        """What is allowed, but may not be meant. Once for each test, however many cells it is in."""
        cells = {cell.pool.key: cell for cell in self.cells}.values()
        found = ((cell.test, each) for cell in cells for each in cautions(self.setting(cell).test, cell.protocol))
        return list(dict.fromkeys(f"on {test}, {caution}" for test, caution in found))

    def reasons_for_refusals(self) -> list[str]:
        """One for each agent and reason, with its tests."""
        tests: dict[tuple[str, str], list[str]] = {}
        for agent, test, reason in self.refusals:
            tests.setdefault((agent, reason), []).append(test)
        return [f"{agent} cannot play {', '.join(theirs)}: {reason}" for (agent, reason), theirs in tests.items()]
