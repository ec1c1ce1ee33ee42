"""From the names under `tests` and `priors`, or from what a caller has in hand, to problems."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from brlbench import limits
from brlbench.errors import Error, suggestion
from brlbench.fields import explained
from brlbench.problems import domains
from brlbench.problems.distribution import check_compatible
from brlbench.problems.domains import DOMAINS, RELATIVE_PRIORS, derive, prior_for
from brlbench.problems.mixture import Mixture, mixture_of, particles_of
from brlbench.problems.problem import Problem
from brlbench.study.agent_grid import label
from brlbench.study.document import Document
from brlbench.study.problem_kinds import KEYS, Derived, Mixed, build
from brlbench.study.sources import Sources

_GRID_BYTES = 1_000_000_000


def distribution(name: Any, **keys: Any) -> Any:
    """A problem, to test on or to give as a prior.

    Parameters
    ----------
    name : a built-in name, a path, a Gymnasium environment, a sampler, or an entry of `distributions`
        `brlbench list` shows the names.
    **keys
        Further keys of that entry, such as `terminal="restart"`.

    Returns
    -------
    A problem with `states`, `actions`, `rewards`, `allowed`, `protocol` and `sample(rng)`.

    Examples
    --------
    >>> brlbench.distribution("GC")
    <Distribution: 5 states, 3 actions>
    """
    return problem_of(name, keys, None)


def problem_of(source: Any, keys: Mapping[str, Any], test: Problem | None) -> Problem:
    """Give the test when asking for a prior."""
    if isinstance(source, Problem) and not keys:
        return source
    is_name = isinstance(source, str) and not Path(source).suffix
    entry = {"from": source} if is_name else _entry_for(source)
    with explained(known=KEYS):
        if is_name and not keys:
            found = Problems({}).resolve(source, test)
        else:
            found = Problems({"": build({**entry, **keys}, Sources(Path.cwd()))}).resolve("", test)
    if len(found) > 1:
        raise Error("a list of values makes a grid, which only a study can hold; give one `scale` and one `add`")
    return next(iter(found.values()))


def _entry_for(source: Any) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if isinstance(source, str | PathLike):
        return {"file": source}
    if hasattr(source, "unwrapped") or hasattr(source, "P"):
        return {"gymnasium": source}
    if callable(source):
        return {"sampler": source}
    raise Error(f"expected a name, a path, a Gymnasium environment, a sampler or a mapping, not {source!r:.60}")


class Problems:
    """A study's own distributions, which take precedence over built-in ones of the same name."""

    def __init__(self, own: dict[str, Problem | Derived | Mixed]) -> None:
        self._own = own
        self._names = {name.lower(): name for name in [*DOMAINS, *RELATIVE_PRIORS, *own]}

    @classmethod
    def read(cls, entries: dict[str, dict[str, Any]], document: Document, sources: Sources) -> "Problems":
        own: dict[str, Problem | Derived | Mixed] = dict(sources.problems)
        for name, entry in entries.items():
            with document.at("distributions", name, known=KEYS), _speaking_of(name):
                own[name] = build(entry, sources)
        return cls(own)

    def resolve(self, written: str, test: Problem | None = None, via: tuple[str, ...] = ()) -> dict[str, Problem]:
        """The problems that a name stands for, by their labels. Give the test when resolving a prior."""
        name = self._names.get(written.lower())
        if name is None:
            known = filter(None, self._names.values())
            hint = "write a list as [GC, U]" if "," in written else suggestion(written, known)
            raise Error(f"unknown distribution '{written}'; {hint}")
        if name in via or len(via) > limits.STUDY_NESTING:
            raise Error(f"'{name}' is derived from itself, or through more than {limits.STUDY_NESTING} others")
        own = self._own.get(name)
        if isinstance(own, Derived):
            return _grid(name, own, self.resolve(own.source, test, (*via, name)))
        if isinstance(own, Mixed):
            named = (
                self.resolve(each, None, (*via, name)) if isinstance(each, str) else {"": each} for each in own.mixture
            )
            own = self._own[name] = mixture_of([mdp for found in named for mdp in found.values()], own.weights)
        if own or name in DOMAINS:
            return {name: own or domains.built_in(name)}
        if test is None:
            raise Error(f"'{name}' takes its shape from a test distribution, so it can only be a prior")
        check_compatible(prior := prior_for(name, test), test)
        return {name: prior}


def _grid(name: str, rule: Derived, sources: dict[str, Problem]) -> dict[str, Problem]:
    axes: dict[str, list[Any]] = {"from": list(sources), "scale": rule.scale, "add": rule.add}
    size = len(sources) * len(rule.scale) * len(rule.add)
    if size > min(limits.CELLS, _GRID_BYTES / next(iter(sources.values())).mdp_bytes):
        raise Error(f"the {size:,} distributions of '{name}' are past the limit of {limits.CELLS:,}, or of 1 GB")
    grid: dict[str, Problem] = {}
    for source, scale, add in product(*axes.values()):
        varied = {key: value for key, value in zip(axes, (source, scale, add), strict=True) if len(axes[key]) > 1}
        grid[label(name, varied)] = derived = _derived(sources[source], rule, scale, add)
        for kept in ("protocol", "longest_round", "numbered_names"):
            setattr(derived, kept, getattr(sources[source], kept))
    return grid


def _derived(problem: Problem, rule: Derived, scale: float, add: float) -> Problem:
    if not (rule.particles or rule.hypotheses) or rule.model_fields_set & {"scale", "add", "rewards"}:
        problem = derive(problem, scale, add, rule.rewards)
    if rule.hypotheses:
        if not isinstance(problem, Mixture):
            raise Error(f"`hypotheses` pick from a mixture, and '{rule.source}' is none")
        problem = problem.subset(rule.hypotheses)
    return particles_of(problem, rule.particles) if rule.particles else problem


@contextmanager
def _speaking_of(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
    except Error as error:
        raise Error(f"{name}: {error}") from None
    for message, category in dict.fromkeys((str(warning.message), warning.category) for warning in caught):
        warnings.warn(f"{name}: {message}", category, stacklevel=1)
