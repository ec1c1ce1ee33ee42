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
from brlbench.study.cells import AgentSpec, Cell, OfflineStep, PoolSpec, Refusal, Scoring, Work, by_kind, digest, slug
from brlbench.study.document import Document, Place
from brlbench.study.held_code import HeldCode
from brlbench.study.model import SECTIONS, Experiment, Optimum
from brlbench.study.optimum import optimum_work
from brlbench.study.plan import Plan
from brlbench.study.problems import Problems
from brlbench.study.published import add_published
from brlbench.study.samplers import NamedFamily
from brlbench.study.sources import Sources
from brlbench.study.suite import check_learner, seed_for, suite_experiments
from brlbench.tuning.repeats import offline_seeds, recipe_of
from brlbench.tuning.space import space_of

_KEYS = [*Experiment.model_fields, "experiments"]


def read_study(path: Path) -> Plan:
    return expand_study(Document(path), Sources(path.absolute().parent))


def expand_study(document: Document, sources: Sources) -> Plan:
    shared, study = with_keys(document.data, _KEYS), _Expansion(document, sources)
    if shared.get("suite") is not None:
        with document.at("suite"):
            shared["experiments"] = suite_experiments(shared)
    with document.at("experiments"):
        if not (entries := as_list(shared.pop("experiments", {}))):
            raise Error("experiments: the list is empty")
    for number, overrides in enumerate(entries):
        with document.at("experiments", number):
            if not isinstance(overrides, dict):
                raise Error("an experiment is a `name` and the keys that it changes")
            if "suite" in (overrides := with_keys(overrides, _KEYS)):
                raise Error("`suite` is a key of a whole study, which then has no `experiments`")
            document.overridden = dict.fromkeys(overrides, ("experiments", number))
            study.add(_experiment(shared | overrides, document, sources))
    name, text = str(shared.get("name") or document.path.stem), sources.portable_text(document)
    baselines, ceilings = by_kind(study.added.values())
    plan = Plan(name, text, sources.files, study.distributions, study.cells, baselines, ceilings, study.refusals)
    if not plan.cells:
        raise Error("\n  ".join(["no problem of the suite can be played:", *plan.reasons_for_refusals()]))
    for warning in [*plan.cautions(), *plan.reasons_for_refusals()]:
        warnings.warn(warning, stacklevel=2)
    return plan


def _experiment(data: dict[str, Any], document: Document, sources: Sources) -> Experiment:
    """With the name, the seed and the published results that its cells record."""
    try:
        model = Experiment.model_validate(data)
    except ValidationError as error:
        place = explain(error, ())[0]
        section = SECTIONS.get(place[-2]) if len(place) > 1 else None
        with document.at(known=section.model_fields if section else _KEYS):
            raise
    with document.at("published"):
        published = model.published and [add_published(name, sources) for name in model.published]
    seed = seed_for(model.tests[0], model.seed) if model.suite else model.seed
    return model.model_copy(update={"name": model.name or document.path.stem, "seed": seed, "published": published})


class _Expansion:
    """What the experiments so far have come to."""

    def __init__(self, document: Document, sources: Sources) -> None:
        self._document, self._sources = document, sources
        self.cells, self.refusals = list[Cell](), list[Refusal]()
        self.distributions: dict[str, Problem] = {}  # by digest
        self.added: dict[str, Work] = {}  # by `optimum`, by id
        self._problems: dict[Place | None, Problems] = {}  # experiments that share `distributions` read them once

    def add(self, model: Experiment) -> None:
        agents, settings, judges = self._agents(model), [], dict[str, str | None]()
        taken = {(cell.test, cell.prior) for cell in self.cells if cell.experiment == model.name}
        for each in self._settings(model):
            settings.append(each)
            if len(self.cells) + len(agents) * len(settings) > limits.CELLS:
                raise Error(f"the study is past the limit of {limits.CELLS:,} cells")
        for test, prior, setting, stakes in settings:
            if (test, prior) in taken:
                raise Error(f"two experiments named '{model.name}' test {test}; give each a `name`")
            if any(space_of(named.agent).needs_search for named in agents):
                stakes = {**stakes, **search_stakes(setting)}
            recipes = Counter[str]()
            for named in self._players(model, agents, test, setting):
                cell, recipe = _cell(model, test, prior, setting, stakes, named), recipe_of(named.agent)
                if model.optimum and test not in judges:  # the first cell on a test brings its baselines and ceilings
                    judges[test] = self._add_optimum(cell, setting, model.optimum)
                seeds = offline_seeds(named.agent, model.seed, model.tuning_of(named.entry).repeats, recipes[recipe])
                recipes[recipe] += 1
                for repeat, seed in enumerate(seeds):
                    cell_id = f"{cell.id}-seed{repeat + 1}" if repeat else cell.id
                    offline = replace(cell.offline, seed=seed, repeat=repeat, repeats=len(seeds))
                    self.cells.append(replace(cell, id=cell_id, offline=offline, judge=judges.get(test)))
                if len(self.cells) > limits.CELLS:
                    raise Error(f"with its repeats, the study is past the limit of {limits.CELLS:,} cells")
                self.distributions |= {setting.test.digest: setting.test, setting.prior.digest: setting.prior}

    def _players(
        self, model: Experiment, agents: list[NamedAgent], test: str, setting: Setting
    ) -> Iterator[NamedAgent]:
        """With their defaults. The suite notes a refusal and goes on; any other study ends with it."""
        for named in agents:
            agent = with_defaults(named.agent, setting.prior, setting.protocol)
            with self._document.at(*named.place), named.loaded.running():
                try:
                    space = space_of(agent)
                    for candidate in space.candidates(space.effort(model.tuning_of(named.entry))["pulls"]):
                        check_suitable(candidate, setting.prior, setting.protocol)
                    if model.suite:
                        check_learner(candidate, setting.prior, setting.protocol)
                except Error as error:
                    if not model.suite:
                        raise
                    self.refusals.append(Refusal(named.name, test, str(error)))
                    continue
                if isinstance(agent, ExternalAgent) and setting.curves and setting.curves.tests:
                    raise Error("an external agent has no frozen policy to test: write `curves: {tests: 0}`")
            yield named._replace(agent=agent)

    def _add_optimum(self, like: Cell, setting: Setting, efforts: Optimum) -> str | None:
        """Gives the judge of the test's cells."""
        for work in (theirs := optimum_work(like, setting, efforts)):
            if _purpose(self.added.setdefault(work.id, work)) != _purpose(work):
                raise Error(f"two experiments named '{work.experiment}' test {work.test}; give each a `name`")
        return theirs[0].judge

    def _agents(self, model: Experiment) -> list[NamedAgent]:
        agents: dict[str, NamedAgent] = {}
        for i, entry in enumerate(model.agents):
            for agent in expand_agents(entry, ("agents", i), self._document, self._sources):
                with self._document.at(*agent.place):
                    if agent.name in agents:
                        raise Error(f"two agents are named '{agent.name}'; remove one, or give it another `name`")
                    if len(agents) == limits.CELLS:
                        raise Error(f"the study is past the limit of {limits.CELLS:,} cells")
                agents[agent.name] = agent
        return list(agents.values())

    def _settings(self, model: Experiment) -> Iterator[tuple[str, str, Setting, Stakes]]:
        model = model.model_copy(update={"episodes": max(entry.episodes or model.episodes for entry in model.agents)})
        if (place := self._document.overridden.get("distributions")) not in self._problems:
            self._problems[place] = Problems.read(model.distributions, self._document, self._sources)
        problems = self._problems[place]
        for test_name, test in self._resolve(problems, model.tests).items():
            with self._document.at("discount"):
                model.protocol_for(test)
            stakes: Stakes = {}
            for name, prior in self._resolve(problems, model.priors, test, test_name).items():
                with self._document.at("tests"):
                    setting = model.setting(test, prior, model.curves)
                    stakes = stakes or stakes_of(setting)
                yield test_name, name, setting, stakes

    def _resolve(
        self, problems: Problems, names: list[str], test: Problem | None = None, test_name: str = ""
    ) -> dict[str, Problem]:
        """The tests, or the priors for one."""
        found: dict[str, Problem] = {}
        for i, written in enumerate(names):
            key, about = ("priors", f"prior '{written}' on test '{test_name}'") if test else ("tests", "")
            with self._document.at(key, i), explained(about):
                for name, distribution in problems.resolve(written, test).items():
                    if name in found:
                        raise Error(f"'{name}' is listed twice")
                    if test:
                        check_compatible(distribution, test)
                        _check_first_draws(distribution, test)
                    found[name] = distribution
        return found


def _cell(model: Experiment, test: str, prior: str, setting: Setting, stakes: Stakes, named: NamedAgent) -> Cell:
    agent, entry, space, problem = named.agent, named.entry, space_of(named.agent), setting.test
    sampler = {"function": problem.function, "files": list(problem.files)} if isinstance(problem, Family) else None
    return Cell(
        id=f"{slug(test, prior, named.name)}-{digest(model.name, test, prior, named.name)[:10]}",
        experiment=str(model.name),
        test=test,
        pool=PoolSpec(problem.digest, model.seed, setting.protocol, str(setting.revision), sampler),
        episodes=entry.episodes or model.episodes,
        judge=None,
        stakes=stakes,
        prior=prior,
        prior_digest=setting.prior.digest,
        agent=named.name,
        spec=AgentSpec(
            named.type,
            parameters_of(agent),
            named.loaded.revision,
            entry.files,
            is_compiled(agent),
            external=isinstance(agent, ExternalAgent),
            # The revision of one in hand covers its parameters, of which a record may hold only a `repr`.
            incidental=list(parameters_of(agent)) if isinstance(named.loaded.code, HeldCode) else incidental_to(agent),
        ),
        offline=OfflineStep(
            tuning=space.effort(model.tuning_of(entry)) if space.needs_search else None,
            training=told_in_training(agent, setting.protocol) if isinstance(agent, TrainedAgent) else None,
        ),
        scoring=Scoring(
            measure=setting.measure,
            has_regret=setting.has_regret,
            curves=model.curves.model_dump() if model.curves else None,
            precision=model.precision,
            budgets=model.budgets.model_dump(),
            published=model.published,
            has_optimum=bool(model.optimum),
            suite=model.suite,
        ),
    )


def _purpose(work: Work) -> tuple[Any, ...]:
    """All that matters of it. Where the test has no belief, a baseline borrows a prior that it does not use."""
    return work.pool.key, work.judge, work.episodes, getattr(work, "parameters", None)


def _check_first_draws(prior: Problem, test: Problem) -> None:
    """A family's MDPs may differ in their rewards. The run checks each; this tells before it starts."""
    if isinstance(test, NamedFamily) and isinstance(prior, Distribution):
        mdps = test.draw_mdps(np.arange(1, 5, dtype=np.uint64))
        try:
            check_rewards_suit(prior, mdps)
        except Error as error:
            raise Error(f"{error} in some of its MDPs; give the prior normal `rewards`") from None
