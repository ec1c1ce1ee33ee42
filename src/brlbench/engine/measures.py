"""What agents are ranked, tested, tuned and drawn by."""

from collections.abc import Callable
from typing import Any, NamedTuple

from brlbench.arrays import Array
from brlbench.engine.environment import discounted_total
from brlbench.engine.loop import Play


class Measure(NamedTuple):
    sample: str  # its name in an archive's cells and in `Results.episodes`
    label: str
    per_step: Callable[[Play], Array]  # [episode, step], in units of reward; it must not change the play
    is_discounted: bool = False
    about: str = ""  # for the note under a table
    leads: str = ""  # what is said of the best agent
    sign: int = 1  # −1 where less is better
    prefix: str | None = None  # of its two columns in the summary, unless they go by `sample`

    def of(self, run: Play) -> Array:
        """For each episode, once it has been played."""
        return discounted_total(self.per_step(run), run.setting.protocol.discount if self.is_discounted else 1)

    @property
    def mean(self) -> str:
        return self.sample if self.prefix is None else f"{self.prefix}mean"

    @property
    def half_width(self) -> str:
        return f"{self.sample}_half_width" if self.prefix is None else f"{self.prefix}half_width"

    def merit(self, summary: Any) -> Any:
        """The higher, the better."""
        return self.sign * summary[self.mean]

    def best_first(self, summary: Any) -> Any:
        return summary.sort_values(self.mean, ascending=self.sign < 0, kind="stable")


PLAIN_SCORE = Measure(
    "discounted_return", "Raw mean", lambda run: run.env.rewards, True, "the same with the luck left in", prefix=""
)
SCORE = PLAIN_SCORE._replace(
    sample="adjusted_return",
    label="Score",
    about="mean {discounted}return with its 95% interval, which is narrowed by taking out luck (control variates)",
    leads="has the highest score",
    prefix="adjusted_",
)
TOTAL_REWARD = Measure(
    "total_reward",
    "Total reward",
    lambda run: run.env.rewards,
    about="the undiscounted sum over an episode",
    leads="earns the most total reward",
)
REGRET = Measure(
    "regret",
    "Regret",
    lambda run: run.gaps,
    is_discounted=True,
    about="the {discounted}return that is lost against the best policy for the true MDP; less is better",
    leads="has the least regret",
    sign=-1,
)
MEASURES = {"score": SCORE, "total_reward": TOTAL_REWARD, "regret": REGRET}  # by the study's word


def stored_measures(name: str, has_regret: bool) -> list[Measure]:
    """Those that a study with this `measure` takes of each episode. The score is made from the raw mean."""
    taken = [PLAIN_SCORE, TOTAL_REWARD, *[REGRET] * has_regret, MEASURES[name]]
    return [measure for measure in dict.fromkeys(taken) if measure != SCORE]
