"""The seeds of an agent's training or search."""

import json

from brlbench.contract.agent import Agent, parameters_of
from brlbench.contract.trained import TrainedAgent
from brlbench.kernels import streams
from brlbench.tuning.space import space_of


def recipe_of(agent: Agent) -> str:
    """Neither its name in a study nor its code, so that renaming or editing it changes no stream."""
    return json.dumps([type(agent).__name__, parameters_of(agent)], sort_keys=True)


def offline_seeds(agent: Agent, seed: int, repeats: int, twins: int = 0) -> list[int | None]:
    """One for each repeat; None stands for the study's own. `twins` counts the earlier entries of the same recipe.

    Paired tests take two entries' seeds to be independent, so twins get their own. Without repeats no test could tell
    luck from merit, so there they share one.
    """
    if not isinstance(agent, TrainedAgent) and (repeats == 1 or not space_of(agent).needs_search):
        return [None]
    entry = recipe_of(agent), twins if repeats > 1 else 0
    return [int(streams.root(seed, "offline", *entry, repeat)) for repeat in range(repeats)]
