"""Several archives as one, in which agents that met the same MDPs stand side by side."""

import re
import warnings
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar, cast

import h5py
import numpy as np

from brlbench.contract.hooks import with_defaults
from brlbench.engine.outcomes import Outcomes
from brlbench.errors import Error
from brlbench.storage.archive import Archive, attributes_of, group_of, write_plan
from brlbench.study.agent_types import BUILT_IN
from brlbench.study.cells import Cell, Refusal, Work, by_kind, digest, seeds_among
from brlbench.study.in_hand import IN_HAND
from brlbench.study.plan import Plan

_STUDY = "study.yaml"  # in the folder that each archive's files get
_TEXT = """# Merged from the archives of {names}.
# `brlbench init` gives back each of their studies in a folder of its own, under merged/.
"""
_Work = TypeVar("_Work", bound=Work)


class _Taken(NamedTuple, Generic[_Work]):
    """A cell or a ceiling, as its own archive has it and as the merged one will."""

    archive: Archive
    old: _Work
    new: _Work

    @property
    def outcomes(self) -> Outcomes:
        stored = self.archive.episodes(self.old)
        return stored.outcomes if stored else {"episode": np.empty(0, int)}

    def contradicts(self, other: "_Taken") -> bool:
        a, b = self.new, other.new
        if not (isinstance(a, Cell) and isinstance(b, Cell) and a.training_key == b.training_key):
            return False
        if len({each.archive.training_checksum(cast(Cell, each.old).training_key) for each in (self, other)}) > 1:
            return True
        if a.journal_key != b.journal_key:  # which names an agent on a pool
            return False
        ours, theirs = self.outcomes, other.outcomes
        _, here, there = np.intersect1d(ours["episode"], theirs["episode"], return_indices=True)
        shared = ours.keys() & theirs.keys() & {"discounted_return", "actions"}
        return not all(np.allclose(ours[name][here], theirs[name][there], rtol=1e-12, atol=0) for name in shared)


def merge(archives: Sequence[Archive], path: Path) -> None:
    taken, files, refusals = list[_Taken](), dict[str, bytes](), list[Refusal]()
    for number, archive in enumerate(archives, 1):
        if problems := archive.damage():  # a copy gets a new seal
            raise Error(problems[0])
        plan, folder = archive.plan, f"merged/{number}/"
        files |= {folder + name: content for name, content in {**plan.files, _STUDY: plan.text.encode()}.items()}
        names = _add(archive, folder, taken)
        refusals += [refusal._replace(agent=names.get(refusal.agent, refusal.agent)) for refusal in plan.refusals]
    plans = [archive.plan for archive in archives]
    cells, added = _in_order(taken)
    distributions = ChainMap(*(cast(Any, plan.distributions) for plan in plans))
    lacking = dict.fromkeys(line for plan in plans for line in plan.text.splitlines(True) if line.startswith(IN_HAND))
    text = "".join(lacking) + _TEXT.format(names=", ".join(repr(plan.name) for plan in plans))
    name = " + ".join(dict.fromkeys(plan.name for plan in plans))
    inputs: dict[str, Any] = {}  # of work that differs under one key, all: then none of it is reused
    for key, pairs in (item for archive in archives for item in archive.inputs.items()):
        inputs[key] = inputs.get(key, set()) | pairs
    merged = Plan(name, text, files, distributions, cells, *by_kind(added), list(dict.fromkeys(refusals)))
    write_plan(path, merged, lambda file: _copied(taken, file), inputs)


def merged_studies(plan: Plan) -> list[str]:
    """The files of those that it was merged from, if it was."""
    found = [name for name in plan.files if re.fullmatch(rf"(merged/\d+/)+{_STUDY}", name)]
    return [name for name in found if _TEXT.partition("{")[0].encode() not in plan.files[name]]


def _add(archive: Archive, folder: str, taken: list[_Taken]) -> dict[str, str]:
    """Gives its agents' new names. Tables join cells by name, so an agent has one name on all its tests."""
    own, names = {cell.agent for cell in archive.plan.cells}, dict[str, str]()
    for entries in _placed(archive, taken):
        agent = entries[0][0].old.agent
        others = (name for number in count(2) if (name := f"{agent} ({number})") not in own)
        name = next(name for name in chain([agent], others) if all(_may_be(name, seeds[0], taken) for seeds in entries))
        names.setdefault(agent, name)
        if name != agent:
            warnings.warn(f"two agents are named {agent}; that of {archive.path} is {name}", stacklevel=1)
        for seeds in entries:
            group = _group(seeds[0].new)
            twins = [each for each in _agents(taken) if (each.new.agent, _group(each.new)) == (name, group)]
            if not twins or _extent(seeds) > _extent(twins):  # the same work: keep whichever has more
                taken[:] = [each for each in taken if each not in twins]
                for each in seeds:
                    cell = _named(_moved(each.new, archive.plan, folder), taken, agent=name)
                    taken.append(each._replace(new=cell))
    order = {cell.id: place for place, cell in enumerate(archive.plan.cells, 1)}
    taken.sort(key=lambda each: order.get(each.old.id, 0) * (each.archive is archive))
    return names


def _placed(archive: Archive, taken: list[_Taken]) -> list[list[list[_Taken[Cell]]]]:
    """Its cells in the groups that they join: by agent, by group, and by seed. Its `optimum` is taken at once."""
    plan, before, by_agent, met = archive.plan, list(taken), defaultdict(list), Counter[Any]()
    for block in dict.fromkeys(map(_block, plan.cells)):
        cells = [cell for cell in plan.cells if _block(cell) == block]
        experiment, test = names = _place(cells[0], archive, _agents(before))
        there = [each for each in taken if _block(each.new) == names]
        optimum = [work for work in plan.optimum_work if _block(work) == block]
        if not (earlier := [each for each in there if not _is_agent(each.new)]):
            taken += [_Taken(archive, work, _named(work, taken, experiment=experiment, test=test)) for work in optimum]
        elif optimum and {work.key for work in optimum} != {each.new.key for each in earlier}:
            raise _disagreement(earlier[0].archive, archive, test, "their efforts under `optimum` differ")
        for seeds in seeds_among(cells):
            prior, agent = _prior(seeds[0], archive, _agents(there)), seeds[0].agent
            new = (replace(cell, experiment=experiment, test=test, prior=prior) for cell in seeds)
            placed = [_Taken(archive, old, _apart(cell, archive, before)) for old, cell in zip(seeds, new, strict=True)]
            met[names, prior, agent] += 1  # two of its experiments may join one group
            by_agent[agent, met[names, prior, agent]].append(placed)
    return list(by_agent.values())


def _may_be(name: str, ours: _Taken[Cell], taken: list[_Taken]) -> bool:
    """Unless the name is another agent's."""
    namesakes = [each for each in _agents(taken) if each.new.agent == name]
    if twin := next((each for each in namesakes if _group(each.new) == _group(ours.new)), None):
        return twin.new.journal_key == ours.new.journal_key
    return not namesakes or any(_recipes(each) & _recipes(ours) for each in namesakes)


def _recipes(taken: _Taken[Cell]) -> set[str]:
    """What may have been written to get its agent: a built-in one has some defaults from its test."""
    spec, left_out = taken.old.spec, [dict[str, Any]()]
    if (cls := BUILT_IN.get(spec.type)) and hasattr(cls, "defaults"):
        left_out.append(dict(with_defaults(cls.model_construct(), *taken.archive.plan.told(taken.old))))
    given = ({key: value for key, value in spec.keyed.items() if (key, value) not in each.items()} for each in left_out)
    return {digest(spec.kind, spec.revision.rstrip("+"), each) for each in given}


def _extent(seeds: list[_Taken[Cell]]) -> tuple[int, int, bool]:
    return len(seeds), len(seeds[0].outcomes["episode"]), bool(seeds[0].new.judge)


def _place(cell: Cell, archive: Archive, others: list[_Taken[Cell]]) -> tuple[str, str]:
    """The experiment and test that its own join. A test that is new there stands alone, under any protocol."""
    alike = [
        each for each in others if each.new.test == cell.test or each.new.pool.test_digest == cell.pool.test_digest
    ]
    if not alike:
        experiments = {each.new.experiment for each in others}
        is_simple = len(experiments) == len({each.experiment for each in archive.plan.cells}) == 1
        return (experiments.pop() if is_simple else cell.experiment), cell.test
    alike.sort(key=lambda each: (each.new.test != cell.test, each.new.experiment != cell.experiment))
    for each in alike:
        if _terms(each.new) == _terms(cell):
            return _block(each.new)
    first, second = _terms(alike[0].new), _terms(cell)
    differences = [f"{key} {first[key]} against {second[key]}" for key in first if first[key] != second[key]]
    if alike[0].new.pool.test_digest != cell.pool.test_digest:
        differences = ["two different problems have that name"]
        if any(each.attributes["format_version"] < 3 for each in (alike[0].archive, archive)):
            differences += ["or it is a sampler or a large problem from before 1.2.0, which must be run again"]
    raise _disagreement(alike[0].archive, archive, cell.test, ", ".join(differences))


def _terms(cell: Cell) -> dict[str, Any]:
    """All that agents must share to be ranked together."""
    pool, scoring = cell.pool, cell.scoring
    terms = {"problem": pool.test_digest, "seed": pool.seed, **pool.protocol._asdict(), "engine": pool.revision}
    return terms | {key: getattr(scoring, key) for key in ("measure", "curves", "budgets", "suite")}


def _prior(cell: Cell, archive: Archive, there: list[_Taken[Cell]]) -> str:
    """Its name, which is the earlier one if the same prior had another."""
    known = {each.new.prior: each for each in there}
    same = [name for name, each in known.items() if each.new.prior_digest == cell.prior_digest]
    if cell.prior in known and cell.prior not in same:
        raise _disagreement(known[cell.prior].archive, archive, cell.test, f"two different priors are '{cell.prior}'")
    is_free = same and not any(each.prior == same[0] for each in archive.plan.cells)
    return same[0] if is_free and cell.prior not in known else cell.prior


def _apart(cell: Cell, archive: Archive, before: list[_Taken]) -> Cell:
    """With other keys if the same ones gave other results, as an external agent's or a training on a GPU may."""
    ours = _Taken(archive, cell, cell)
    while any(map(ours.contradicts, before)):
        cell = replace(cell, spec=replace(cell.spec, revision=f"{cell.spec.revision}+"))
        ours = ours._replace(new=cell)
    return cell


def _moved(cell: Cell, plan: Plan, folder: str) -> Cell:
    """It names its archive's files where they now lie. No key has their names."""

    def moved(name: str) -> str:
        return folder + name if set(plan.files) & {name, name.rpartition(":")[0]} else name

    published, sampler = cell.scoring.published, cell.pool.sampler
    return replace(
        cell,
        spec=replace(cell.spec, type=moved(cell.spec.type)),
        scoring=replace(cell.scoring, published=published and list(map(moved, published))),
        pool=replace(cell.pool, sampler=sampler and sampler | {"function": moved(sampler["function"])}),
    )


def _named(work: _Work, taken: list[_Taken], **names: str) -> _Work:
    """It keeps its id unless another has that."""
    work = replace(work, **names)  # type: ignore[arg-type]
    if any(each.new.id == work.id for each in taken):
        return replace(work, id=f"{work.id.partition('-')[0]}-{digest(work.id, names, len(taken))[:10]}")
    return work


def _in_order(taken: list[_Taken]) -> tuple[list[Cell], list[Work]]:
    """Each group's cells lie together, and all of a test's get its optimum."""
    added = [each.new for each in taken if not _is_agent(each.new)]
    cells, solved = [each.new for each in _agents(taken)], set(map(_block, added))
    groups = list(dict.fromkeys(map(_group, cells)))
    cells.sort(key=lambda cell: groups.index(_group(cell)))
    return [replace(cell, scoring=replace(cell.scoring, has_optimum=_block(cell) in solved)) for cell in cells], added


def _copied(taken: list[_Taken], file: h5py.File) -> Iterator[str]:
    """The longest come first, since cells share pools and journals."""
    for archive, old, new in sorted(taken, key=lambda each: -each.old.episodes):
        with archive.opened() as source:
            for was, now in zip(_groups(old), _groups(new), strict=True):
                if was in source and now not in file:
                    source.copy(was, file, now)
                    yield from (now + name[len(was) :] for name in archive.results if f"{name}/".startswith(f"{was}/"))
        if group_of(new) in file:
            file[group_of(new)].attrs.update(attributes_of(new))


def _groups(work: Work) -> list[str]:
    found = [group_of(work), f"pools/{work.pool.key}"]
    if isinstance(work, Cell):
        found += [f"searches/{work.search_key}", f"trainings/{work.training_key}", f"journals/{work.journal_key}"]
    return found


def _is_agent(work: Work) -> bool:
    return isinstance(work, Cell) and not work.is_baseline


def _agents(taken: list[_Taken]) -> list[_Taken[Cell]]:
    return [each for each in taken if _is_agent(each.new)]


def _block(work: Work) -> tuple[str, str]:
    return work.experiment, work.test


def _group(cell: Cell) -> tuple[str, str, str]:
    return cell.experiment, cell.test, cell.prior


def _disagreement(first: Archive, second: Archive, test: str, difference: str) -> Error:
    return Error(f"{first.path} and {second.path} cannot be merged: on {test}, {difference}")
