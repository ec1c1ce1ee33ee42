"""Read a study, check it, and expand it into cells."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from brlbench import limits
from brlbench.contract.agent import parameters_of
from brlbench.contract.external import ExternalAgent, incidental_to
from brlbench.contract.hooks import check_suitable, is_compiled, with_defaults
from brlbench.contract.trained import TrainedAgent, told_in_training
from brlbench.engine.setting import Setting
from brlbench.engine.stakes import Stakes, search_stakes, stakes_of
from brlbench.errors import Error
from brlbench.fields import as_list, explain, explained, with_keys
from brlbench.problems.distribution import Distribution, check_compatible, check_rewards_suit
from brlbench.problems.families import Family
from brlbench.problems.problem import Problem
from brlbench.study.agent_grid import NamedAgent, expand_agents
from brlbench.study.agent_types import AgentType
from brlbench.study.cells import AgentSpec, Cell, OfflineStep, PoolSpec, Refusal, Scoring, Work, by_kind, digest, slug
from brlbench.study.document import Document, Place
from brlbench.study.model import SECTIONS, AgentEntry, Experiment, Optimum
from brlbench.study.optimum import optimum_work
from brlbench.study.plan import Plan
from brlbench.study.problems import Problems
from brlbench.study.published import add_published
from brlbench.study.samplers import NamedFamily
from brlbench.study.sources import Sources
from brlbench.study.suite import seed_for, suite_experiments
from brlbench.study.suite.learners import check_learner
from brlbench.tuning.repeats import offline_seeds, recipe_of
from brlbench.tuning.space import space_of

_KEYS = [*Experiment.model_fields, "experiments"]


def read_study(path: Path) -> Plan:
    return expand_study(Document(path), Sources(path.absolute().parent))


def expand_study(document: Document, sources: Sources) -> Plan:
    shared = with_keys(document.data, _KEYS)
    entries = as_list(shared.pop("experiments")) if "experiments" in shared else [{}]
    if shared.get("suite") is not None:
        with document.at("suite"):
            entries = suite_experiments(with_keys(document.data, _KEYS))
    cells: list[Cell] = []
    refusals: list[Refusal] = []
    added: dict[str, Work] = {}  # by `optimum`, by id
    distributions: dict[str, Problem] = {}
    problems: dict[Place, Problems] = {}  # experiments that share `distributions` read them once
    with document.at("experiments"):
        if not entries:
            raise Error("experiments: the list is empty")
    for number, overrides in enumerate(entries):
        with document.at("experiments", number):
            if not isinstance(overrides, dict):
                raise Error("an experiment is a `name` and the keys that it changes")
            if "suite" in (overrides := with_keys(overrides, _KEYS)):
                raise Error("`suite` is a key of a whole study, which then has no `experiments`")
            experiment = _Expansion(shared, overrides, number, document, sources, problems)
            taken = {(cell.test, cell.prior) for cell in cells if cell.experiment == experiment.name}
            for cell, setting in experiment.cells(room=limits.CELLS - len(cells)):
                if (cell.test, cell.prior) in taken:
                    raise Error(f"two experiments named '{experiment.name}' test {cell.test}; give each a `name`")
                cells.append(cell)
                distributions |= {cell.pool.test_digest: setting.test, cell.prior_digest: setting.prior}
            refusals += experiment.refusals
            for work in experiment.added:
                if _purpose(added.setdefault(work.id, work)) != _purpose(work):
                    raise Error(f"two experiments named '{work.experiment}' test {work.test}; give each a `name`")
    name = str(shared.get("name") or document.path.stem)
    text = sources.portable_text(document)
    plan = Plan(name, text, sources.files, distributions, cells, *by_kind(added.values()), refusals)
    if not cells:
        raise Error("\n  ".join(["no problem of the suite can be played:", *plan.reasons_for_refusals()]))
    for warning in [*plan.cautions(), *plan.reasons_for_refusals()]:
        warnings.warn(warning, stacklevel=2)
    return plan


class _Expansion:
    def __init__(
        self,
        shared: dict[str, Any],
        overrides: dict[str, Any],
        number: int,
        document: Document,
        sources: Sources,
        problems: dict[Place, Problems],
    ):
        self._problems = problems
        self._overrides, self._number, self._document, self._sources = overrides, number, document, sources
        try:
            self._model = Experiment.model_validate(shared | overrides)
        except ValidationError as error:
            place = explain(error, ())[0]
            section = SECTIONS.get(place[-2]) if len(place) > 1 else None
            with document.at(*self._place(place[0])[:-1], known=section.model_fields if section else _KEYS):
                raise
        if self._model.suite:
            self._model = self._model.model_copy(update={"seed": seed_for(self._model.tests[0], self._model.seed)})
        self.name, self.added, self.refusals = self._model.name or document.path.stem, list[Work](), list[Refusal]()
        with document.at(*self._place("published")):
            self._published = self._model.published and [add_published(name, sources) for name in self._model.published]

    def _place(self, key: str, *within: str | int) -> Place:
        return (*(("experiments", self._number) if key in self._overrides else ()), key, *within)

    def cells(self, room: int) -> Iterator[tuple[Cell, Setting]]:
        agents, settings = self._agents(), []
        for pair in self._settings(max(named.entry.episodes or self._model.episodes for named in agents)):
            settings.append(pair)
            if len(agents) * len(settings) > room:
                raise Error(f"the study is past the limit of {limits.CELLS:,} cells")
        for test, prior, setting, stakes in settings:
            if any(space_of(named.agent).needs_search for named in agents):
                stakes = {**stakes, **search_stakes(setting)}
            recipes = Counter[str]()
            for listed in agents:
                agent = listed._replace(agent=with_defaults(listed.agent, setting.prior, setting.protocol))
                with self._document.at(*agent.place), agent.loaded.running():
                    if not self._can_play(agent, test, setting):
                        continue
                    if isinstance(agent.agent, ExternalAgent) and setting.curves and setting.curves.tests:
                        raise Error("an external agent has no frozen policy to test: write `curves: {tests: 0}`")
                cell, recipe = self._cell(test, prior, setting, stakes, agent), recipe_of(agent.agent)
                if self._model.optimum:
                    cell = self._with_optimum(cell, setting, self._model.optimum)
                seeds = offline_seeds(agent.agent, setting.seed, self._repeats(agent), twins=recipes[recipe])
                recipes[recipe] += 1
                if (room := room - len(seeds)) < 0:
                    raise Error(f"with its repeats, the study is past the limit of {limits.CELLS:,} cells")
                for repeat, seed in enumerate(seeds):
                    cell_id = f"{cell.id}-seed{repeat + 1}" if repeat else cell.id
                    offline = replace(cell.offline, seed=seed, repeat=repeat, repeats=len(seeds))
                    yield replace(cell, id=cell_id, offline=offline), setting

    def _can_play(self, named: NamedAgent, test: str, setting: Setting) -> bool:
        """The suite notes a refusal and goes on. Any other study ends with it."""
        try:
            for candidate in space_of(named.agent).candidates(self._effort(named)["pulls"]):
                check_suitable(candidate, setting.prior, setting.protocol)
            if self._model.suite:
                check_learner(candidate, setting.prior, setting.protocol)
        except Error as error:
            if not self._model.suite:
                raise
            self.refusals.append(Refusal(named.name, test, str(error)))
            return False
        return True

    def _with_optimum(self, cell: Cell, setting: Setting, efforts: Optimum) -> Cell:
        """The first cell on each test brings its baselines and ceilings."""
        if not (theirs := [each for each in self.added if each.test == cell.test]):
            self.added += (theirs := optimum_work(cell, setting, efforts))
        return replace(cell, scoring=replace(cell.scoring, has_optimum=True), judge=theirs[0].judge)

    def _repeats(self, named: NamedAgent) -> int:
        return (named.entry if "repeats" in named.entry.tuning.model_fields_set else self._model).tuning.repeats

    def _effort(self, named: NamedAgent) -> dict[str, Any]:
        """Without `repeats`: more of them leave the earlier ones as they are."""
        tuning = self._model.tuning.model_copy(update=named.entry.tuning.model_dump(exclude_unset=True))
        return space_of(named.agent).effort(tuning)

    def _agents(self) -> list[NamedAgent]:
        agents: dict[str, NamedAgent] = {}
        for i, entry in enumerate(self._model.agents):
            place = self._place("agents", i)
            for agent in self._in_hand(entry, place) or expand_agents(entry, place, self._document, self._sources):
                with self._document.at(*place):
                    if agent.name in agents:
                        raise Error(f"two agents are named '{agent.name}'; remove one, or give it another `name`")
                    if len(agents) == limits.CELLS:
                        raise Error(f"the study is past the limit of {limits.CELLS:,} cells")
                agents[agent.name] = agent
        return list(agents.values())

    def _in_hand(self, entry: AgentEntry, place: Place) -> list[NamedAgent]:
        if entry.name not in self._sources.agents:
            return []
        agent, code = self._sources.agents[entry.name], self._sources.held[entry.name]
        return [
            NamedAgent(entry.name, entry.type, AgentType(type(agent), token=f".{code.digest}"), agent, entry, place)
        ]

    def _settings(self, most_episodes: int) -> Iterator[tuple[str, str, Setting, Stakes]]:
        model = self._model.model_copy(update={"episodes": most_episodes})
        if (place := self._place("distributions")) not in self._problems:
            self._problems[place] = Problems.read(model.distributions, place, self._document, self._sources)
        problems = self._problems[place]
        for test_name, test in self._resolve(problems, "tests", None).items():
            with self._document.at(*self._place("discount")):
                model.protocol_for(test)
            stakes: Stakes = {}
            for name, prior in self._resolve(problems, "priors", test, test_name).items():
                with self._document.at(*self._place("tests")):
                    setting = model.setting(test, prior, model.curves)
                    stakes = stakes or stakes_of(setting)
                yield test_name, name, setting, stakes

    def _resolve(self, problems: Problems, key: str, test: Problem | None, test_name: str = "") -> dict[str, Problem]:
        found: dict[str, Problem] = {}
        for i, written in enumerate(getattr(self._model, key)):
            about = f"prior '{written}' on test '{test_name}'" if test else ""
            with self._document.at(*self._place(key, i)), explained(about):
                for name, distribution in problems.resolve(written, test).items():
                    if name in found:
                        raise Error(f"'{name}' is listed twice")
                    if test:
                        check_compatible(distribution, test)
                        _check_first_draws(distribution, test)
                    found[name] = distribution
        return found

    def _cell(self, test: str, prior: str, setting: Setting, stakes: Stakes, named: NamedAgent) -> Cell:
        model, agent, space = self._model, named.agent, space_of(named.agent)
        return Cell(
            id=f"{slug(test, prior, named.name)}-{digest(self.name, test, prior, named.name)[:10]}",
            experiment=self.name,
            test=test,
            pool=PoolSpec(
                setting.test.digest, model.seed, setting.protocol, str(setting.revision), _sampler_of(setting.test)
            ),
            episodes=named.entry.episodes or model.episodes,
            judge=None,
            stakes=stakes,
            prior=prior,
            prior_digest=setting.prior.digest,
            agent=named.name,
            spec=AgentSpec(
                named.type,
                parameters_of(agent),
                named.loaded.revision,
                named.entry.files,
                is_compiled(agent),
                external=isinstance(agent, ExternalAgent),
                # The revision of one in hand covers its parameters, of which a record may hold only a `repr`.
                incidental=list(parameters_of(agent)) if named.loaded.token else incidental_to(agent),
            ),
            offline=OfflineStep(
                tuning=self._effort(named) if space.needs_search else None,
                training=told_in_training(agent, setting.protocol) if isinstance(agent, TrainedAgent) else None,
            ),
            scoring=Scoring(
                measure=setting.measure,
                has_regret=setting.has_regret,
                curves=model.curves.model_dump() if model.curves else None,
                precision=model.precision,
                budgets=model.budgets.model_dump(),
                published=self._published,
                suite=model.suite,
            ),
        )


def _purpose(work: Work) -> tuple[Any, ...]:
    """All that matters of it. Where the test has no belief, a baseline borrows a prior that it does not use."""
    return work.pool.key, work.judge, work.episodes, getattr(work, "parameters", None)


def _sampler_of(test: Problem) -> dict[str, Any] | None:
    if isinstance(test, NamedFamily):
        return test.named
    return {"function": "", "files": []} if isinstance(test, Family) else None


def _check_first_draws(prior: Problem, test: Problem) -> None:
    """A family's MDPs may differ in their rewards. The run checks each; this tells before it starts."""
    if isinstance(test, NamedFamily) and isinstance(prior, Distribution):
        mdps = test.draw_mdps(np.arange(1, 5, dtype=np.uint64))
        try:
            check_rewards_suit(prior, mdps)
        except Error as error:
            raise Error(f"{error} in some of its MDPs; give the prior normal `rewards`") from None
