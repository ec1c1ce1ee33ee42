"""The keys of a study. The JSON Schema and the reference in the docs are generated from these models."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from brlbench import limits
from brlbench.agents.learned_value import SAMPLES, Samples
from brlbench.engine.procedure import EpisodeCount, Procedure, Tuning
from brlbench.engine.setting import Curves
from brlbench.fields import Listed, Model, Name, Positive, Whole


class Budgets(Model):
    """Agents that exceed one are marked, and left out of the ranking."""

    offline: Positive | None = Field(None, description="core seconds for the offline step")
    online_per_decision: Positive | None = Field(None, description="mean seconds for a decision")


class Optimum(Model):
    """The efforts behind a [floor and a ceiling](optimum.md) on each test's Bayes-optimal score."""

    samples: Samples = Field(SAMPLES, description="beliefs on which the learned value is trained")
    scenarios: Annotated[int, Field(ge=2, le=limits.EPISODES), Whole] = Field(
        200, description="that the information relaxation searches"
    )
    beam: Annotated[int, Field(ge=1, le=limits.BEAM), Whole] = Field(64, description="beliefs that it keeps a step")
    exact: bool = Field(True, description="solve exactly where that is feasible; `false` forces the relaxation")
    episodes: Annotated[int, Field(ge=4, le=limits.EPISODES), Whole] | None = Field(
        None, description="MDPs for the floor, for random play and with the MDP known; by default, 20 × `scenarios`"
    )


class AgentEntry(Model):
    """An agent. Its other keys are its parameters."""

    model_config = ConfigDict(extra="allow")

    type: str = Field(description="a built-in agent, `file.py:Class` or `package.module:Class`")
    name: Name | None = Field(None, description="its name in tables; by default, its type and parameters")
    episodes: EpisodeCount | None = Field(None, description="in place of the study's")
    tuning: Tuning = Field(Tuning(), description="keys that replace the study's")
    files: Annotated[list[str], Listed] = Field([], description="your agent's data files to keep in the archive")


Names = Annotated[list[Name], Listed, Field(min_length=1)]
_TypeAlone = BeforeValidator(lambda entry: {"type": entry} if isinstance(entry, str) else entry)


@BeforeValidator
def _on_or_off(value: Any) -> Any:
    """A section may be just a switch, in any spelling of true and false."""
    try:
        return {} if TypeAdapter(bool).validate_python(value) else None
    except ValidationError:
        return value


class Experiment(Procedure):
    """Every agent, under every prior, on every test distribution."""

    name: Name | None = Field(None, description="by default, the file's")
    tests: Names = Field(description="distributions or fixed MDPs to test on")
    priors: Names = Field(
        ["accurate"], description="what agents are told: distributions, or `accurate`, `flat`, `vague`, `sparse`"
    )
    agents: Annotated[list[Annotated[AgentEntry, _TypeAlone]], Listed, Field(min_length=1)] = Field(
        description="a list where one value is expected makes a grid"
    )
    distributions: dict[Name, dict[str, Any]] = Field({}, description="your own, by name")
    precision: Positive | None = Field(
        None, description="[stop each cell](tuning.md#precision) at this half-width of `measure`; `episodes` is the cap"
    )
    curves: Annotated[Curves | None, _on_or_off] = Field(None, description="record learning curves")
    optimum: Annotated[Optimum | None, _on_or_off] = Field(
        None, description="measure each agent's [distance from Bayes-optimal](optimum.md)"
    )
    suite: Literal[1] | None = Field(None, description="the version of [the suite](suite.md) to play, for `tests`")
    budgets: Budgets = Field(Budgets(), description="limits on time")
    published: Annotated[list[str], Listed] | None = Field(
        None, description="[published results](report.md#published-results) to show beside yours: names or CSV files"
    )

    def tuning_of(self, entry: AgentEntry) -> Tuning:
        return self.tuning.model_copy(update=entry.tuning.model_dump(exclude_unset=True))


SECTIONS: dict[str, type[Model]] = {"tuning": Tuning, "curves": Curves, "optimum": Optimum, "budgets": Budgets}
