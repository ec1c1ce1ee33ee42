"""`brlbench.environment` and `brlbench.environments`."""

from typing import Annotated, Any

from pydantic import Field, ValidationError

from brlbench import limits
from brlbench.engine.procedure import Procedure
from brlbench.engine.vector_env import Environments
from brlbench.errors import Error
from brlbench.fields import Whole, explain
from brlbench.problems.gym import GymEnvironment
from brlbench.study.problems import problem_of


class _Arguments(Procedure):
    lanes: Annotated[int, Field(ge=1, le=limits.LANES), Whole]


def environment(problem: Any, *, seed: int | None = None) -> GymEnvironment:
    """A fixed MDP, or one drawn with `seed` from anything that `distribution` takes, as a Gymnasium environment."""
    return GymEnvironment(problem_of(problem, {}, None), seed)


def environments(
    prior: Any,
    lanes: int,
    *,
    seed: int | None = None,
    horizon: int | None = None,
    reset_every: int | None = None,
    autoreset_mode: Any = "NextStep",
) -> Environments:
    """A Gymnasium vector environment, in which each lane gets a new MDP from the prior at each reset.

    The prior is anything that `distribution` takes. Episodes are truncated after `horizon` steps, by default those of a
    study with the default discount. Within one, the state is drawn from the start again every `reset_every` steps.
    """
    problem = problem_of(prior, {}, None)
    try:
        given = _Arguments(lanes=lanes, seed=0 if seed is None else seed, horizon=horizon, reset_every=reset_every)
    except ValidationError as error:
        raise Error(explain(error, ())[1]) from None
    return Environments(
        problem, given.lanes, None if seed is None else given.seed, given.protocol_for(problem), autoreset_mode
    )
