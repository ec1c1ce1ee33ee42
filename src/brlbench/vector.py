"""`brlbench.environment` and `brlbench.environments`."""

from typing import Annotated, Any

from pydantic import Field

from brlbench import limits
from brlbench.engine.procedure import Procedure
from brlbench.engine.vector_env import Environments
from brlbench.fields import Whole, explained
from brlbench.problems.gym import GymEnvironment
from brlbench.study.problems import problem_of


class _Arguments(Procedure):
    lanes: Annotated[int, Field(ge=1, le=limits.LANES), Whole]


def environment(problem: Any, *, seed: int | None = None) -> GymEnvironment:
    """One MDP as a Gymnasium environment that never ends.

    Parameters
    ----------
    problem : anything that `distribution` takes
    seed : int
        Decides which MDP is drawn from it.

    Returns
    -------
    gymnasium.Env

    Examples
    --------
    >>> brlbench.environment("GC", seed=0).reset(seed=0)
    (0, {'action_mask': array([1, 1, 1], dtype=int8)})
    """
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
    """Many MDPs stepped together, for training. Each lane gets a new MDP from the prior at each reset.

    Parameters
    ----------
    prior : anything that `distribution` takes
    lanes, seed : int
    horizon, reset_every : int
        The steps after which an episode is truncated, and those of a round within it; by default, a study's.
    autoreset_mode : "NextStep" or "SameStep"

    Returns
    -------
    gymnasium.vector.VectorEnv

    Examples
    --------
    >>> brlbench.environments("GC", 3, seed=0).reset()[0]
    array([0, 0, 0])
    """
    problem = problem_of(prior, {}, None)
    with explained():
        given = _Arguments(lanes=lanes, seed=0 if seed is None else seed, horizon=horizon, reset_every=reset_every)
    return Environments(
        problem, given.lanes, None if seed is None else given.seed, given.protocol_for(problem), autoreset_mode
    )
