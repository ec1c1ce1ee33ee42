"""The kinds of entry under `distributions`. Each is told by one key, and builds its problem."""

import hashlib
import uuid
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from brlbench import limits
from brlbench.errors import Error
from brlbench.fields import Listed, Model, Name, NonNegative, Number, Probability, Whole, Word, explained, with_keys
from brlbench.problems import hidden
from brlbench.problems.distribution import Distribution
from brlbench.problems.domains import bandit
from brlbench.problems.families import DeepSea, Family
from brlbench.problems.files import parse_dat, read_npz
from brlbench.problems.gym_table import make_environment, read_environment, time_limit_of
from brlbench.problems.layout import check_order_is_evident
from brlbench.problems.maze import Maze
from brlbench.problems.problem import Problem
from brlbench.problems.terminal import restarting
from brlbench.study.samplers import named_family
from brlbench.study.sources import Sources

_AXES = "their order in the arrays, such as `[action, state, next]`"
_START = "a state, or a probability for each"
Index = Annotated[int, Whole]
Terminal = Annotated[
    Literal["absorb", "restart"],
    Word,
    Field(description="`absorb` or `restart`: whether a terminal state keeps the agent, or leads to the start"),
]


class Inline(Model):
    """A distribution written in the study."""

    counts: Any = Field(None, description="Dirichlet counts by [state, action, next state]; 0 is impossible")
    probabilities: Any = Field(None, description="in place of `counts`: one fixed MDP")
    rewards: Any = Field(
        description="by [state, action, next state], by [state, action], or, without `axes`, by [next state]; "
        "or unknown: `{normal: {mean, sd, noise}}` or `{bernoulli: {successes, failures}}`"
    )
    start: Any = Field(0, description=_START)
    axes: Any = Field(None, description=_AXES)
    allowed: Any = Field(None, description="by [state, action]: false forbids the action, as a reward of −∞ does")
    outcomes: Any = Field(None, description="for tied rows: the successor of each [state, action, outcome]")
    groups: Any = Field(None, description="for tied rows: the row of `counts` of each [state, action]")
    terminal: Terminal = "absorb"

    def build(self, sources: Sources) -> Problem:
        arguments = {name: value for name, value in self if name != "terminal"}
        return _ending(Distribution(**arguments), self.terminal)


class FromFile(Model):
    """A distribution in a file."""

    file: str | Path = Field(description="`.npz`, `.csv`, `.dat`, or `.txt` for a maze, with its rules beside it")
    keys: dict[str, str] | None = Field(None, description="for `.npz`: the file's name for each array to be read")
    axes: Any = Field(None, description=f"for `.npz`: {_AXES}")
    start: Any = Field(None, description=f"for `.npz` and `.csv`: {_START}")
    terminal: Terminal = "absorb"

    _takes: ClassVar = {".npz": {"keys", "axes", "start"}, ".csv": {"start"}, ".tsv": {"start"}, ".dat": set()}

    def build(self, sources: Sources) -> Problem:
        path = Path(self.file)
        if (suffix := path.suffix.lower()) not in self._takes:
            raise Error("a distribution's file must be .npz, .csv, .dat, or .txt for a maze")
        if unfit := self.model_fields_set - {"file", "terminal", *self._takes[suffix]}:
            raise Error(f"'{min(unfit)}' cannot go with a {suffix} file")
        content = sources.read(str(self.file))
        with explained(path.name):
            return _ending(self._parse(content, suffix), self.terminal)

    def _parse(self, content: bytes, suffix: str) -> Distribution:
        if suffix == ".dat":
            return parse_dat(_text(content))
        if suffix != ".npz":
            from brlbench.problems.edge_list import read_edge_list  # pandas is slow to import

            return read_edge_list(content, self.start)
        arrays = read_npz(content, self.keys) | ({} if self.start is None else {"start": self.start})
        if self.keys and self.axes is None and "outcomes" not in arrays:
            check_order_is_evident(arrays)
        return Distribution(**arrays, axes=self.axes)


class FromGymnasium(Model):
    """One fixed MDP, from an environment that lists its transitions in `P`."""

    gymnasium: Any = Field(description="the environment's id")
    options: dict[str, Any] = Field(
        {}, description="arguments for `gymnasium.make`; `max_episode_steps: -1` lifts a time limit"
    )
    start: Any = Field(None, description=f"{_START}; by default, the environment's")
    terminal: Terminal = "absorb"

    def build(self, sources: Sources) -> Problem:
        environment = self.gymnasium
        if isinstance(environment, str):
            environment = make_environment(environment, self.options)
        elif self.options:
            raise Error("`options` go with an environment's id, not with one that is already made")
        problem = Distribution(**read_environment(environment, self.start))
        problem.longest_round = time_limit_of(environment)
        return _ending(problem, self.terminal)


class Sampled(Model):
    """A family of your own. It can only be a test."""

    sampler: Any = Field(description="`file.py:function` or `package.module:function`, from `rng` to one fixed MDP")
    files: Annotated[list[str], Listed] = Field([], description="its data files to keep in the archive")

    def build(self, sources: Sources) -> Problem:
        if callable(self.sampler):  # nothing tells what it depends on, so it is like no other
            return Family.of(self.sampler, hashlib.sha256(uuid.uuid4().bytes).digest())
        return named_family(str(self.sampler).strip(), self.files, sources)


class Bandit(Model):
    """One state, and Bernoulli rewards with a uniform prior."""

    bandit: Annotated[int, Field(ge=1), Whole] = Field(description="the number of arms")

    def build(self, sources: Sources) -> Problem:
        return bandit(self.bandit)


class Sea(Model):
    """Deep sea: an N × N grid, in rounds of N steps. It can only be a test."""

    deep_sea: Annotated[int, Field(ge=2), Whole] = Field(description="N")

    def build(self, sources: Sources) -> Problem:
        return DeepSea(self.deep_sea)


class Room(Model):
    """A square room with a hidden goal. Cells are numbered row by row; actions are stay, up, right, down and left."""

    room: Annotated[int, Field(ge=1, le=limits.STATES), Whole] = Field(description="the length of a side")
    start: Index = Field(0, description="a cell")
    goals: Annotated[list[Index], Listed, Field(min_length=1)] | None = Field(None, description="all cells by default")
    hit: Number = Field(1, description="paid for each step that ends on the goal")
    miss: Number = Field(0, description="paid for any other")

    def build(self, sources: Sources) -> Problem:
        return hidden.room(self.room, self.start, self.goals, self.hit, self.miss)


class GoodArm(Model):
    """Bernoulli arms, of which one is better than the rest."""

    good_arm: Annotated[int, Field(ge=1, le=limits.PAIRS), Whole] = Field(description="the number of arms")
    gap: Probability = Field(description="the good arm pays with chance ½ + gap/2, and the others with ½ − gap/2")

    def build(self, sources: Sources) -> Problem:
        return hidden.good_arm(self.good_arm, self.gap)


class Arms(Model):
    """Bernoulli arms with known means, in an order that is hidden."""

    arms: Annotated[list[Probability], Listed, Field(min_length=1)] = Field(description="their means")

    def build(self, sources: Sources) -> Problem:
        return hidden.arms(self.arms)


class Mixed(Model):
    """One of several fixed MDPs, which share their shape and their start."""

    mixture: Annotated[list[Any], Listed, Field(min_length=1)] = Field(description="names, or entries like these")
    weights: Annotated[list[Number], Listed] | None = Field(None, description="equal by default")


class Derived(Model):
    """Made from another. Its counts are scale × the other's + add, and lists of those make a grid."""

    source: Name = Field(alias="from", description="any distribution's or prior's name")
    scale: Annotated[list[NonNegative], Listed, Field(min_length=1)] = Field([1], description="the prior's strength")
    add: Annotated[list[NonNegative], Listed, Field(min_length=1)] = Field([0], description="added to zeros too")
    rewards: Any = Field(None, description="in place of the other's, written as for an inline distribution")
    hypotheses: Annotated[list[Index], Listed, Field(min_length=1)] | None = Field(
        None, description="of a mixture: the numbers of those to keep"
    )
    particles: Annotated[int, Field(ge=1), Whole] | None = Field(None, description="make a mixture of so many draws")


KINDS: dict[str, Any] = {
    "from": Derived,
    "maze": Maze,
    "file": FromFile,
    "gymnasium": FromGymnasium,
    "sampler": Sampled,
    "bandit": Bandit,
    "deep_sea": Sea,
    "mixture": Mixed,
    "room": Room,
    "good_arm": GoodArm,
    "arms": Arms,
    "counts": Inline,
}
KEYS = list({field.alias or name: None for kind in KINDS.values() for name, field in kind.model_fields.items()})


def build(entry: dict[str, Any], sources: Sources) -> Problem | Derived | Mixed:
    entry = with_keys(entry, KEYS)
    if not isinstance(file := entry.get("file", ""), str | Path):
        raise Error("file: takes one path")
    if Path(file).suffix.lower() == ".txt":
        entry["maze"] = _text(sources.read(str(entry.pop("file"))))
    key = next((key for key in KINDS if key in entry), "counts")
    own = {field.alias or name for name, field in KINDS[key].model_fields.items()}
    if unfit := [other for other in entry if other in KEYS and other not in own]:
        hint = "; derive from it with `from`" if unfit[0] in ("scale", "add", "rewards") else ""
        raise Error(
            f"'{unfit[0]}' cannot go with `{key}`{hint}" if key in entry else f"'{unfit[0]}' {_needs(unfit[0])}"
        )
    model = KINDS[key].model_validate(entry)
    if isinstance(model, Mixed):
        return model.model_copy(update={"mixture": [_hypothesis(each, sources) for each in model.mixture]})
    return model if isinstance(model, Derived) else model.build() if isinstance(model, Maze) else model.build(sources)


def _hypothesis(given: Any, sources: Sources) -> Problem | str:
    """A name is looked up later."""
    built = build(given, sources) if isinstance(given, dict) else given
    if isinstance(built, Derived | Mixed | list):
        raise Error("each hypothesis is the name of one fixed MDP, or an entry that gives one")
    return built if isinstance(built, Problem) else str(built)


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


def _needs(other: str) -> str:
    return "goes with " + " or ".join(f"`{key}`" for key, kind in KINDS.items() if other in kind.model_fields)


def _ending(problem: Distribution, terminal: str) -> Distribution:
    """One that restarts has no end, and so no time limit."""
    return restarting(problem) if terminal == "restart" else problem
