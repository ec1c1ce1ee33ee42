"""Control variates: sums that have mean zero whatever the agent, yet track an episode's luck.

Each is Σ γ^t (g_t − E g_t), where g_t is a function of step t's outcome that is chosen from the past alone, and E is
over the true law of that outcome: the predictive of the test's own belief or, if it has none, the true MDP. So a
poor or stale g costs variance, and never adds bias.
"""

from typing import Any

from brlbench.arrays import Array
from brlbench.engine.controls import dirichlet, general, hidden
from brlbench.engine.environment import Environment
from brlbench.engine.setting import Setting
from brlbench.problems.problem import MDPs


def controls(setting: Setting, mdps: MDPs, env: Environment) -> Array:
    """[episode, control]"""
    return _kind(setting).controls(setting, mdps, env)


def controls_seconds(setting: Setting) -> float:
    """The rough cost of an episode's controls."""
    return _kind(setting).seconds(setting)


def _kind(setting: Setting) -> Any:
    belief = setting.test.matching_belief
    if not belief or belief.successors is not None:  # the inverse of a sparse matrix is dense
        return general
    is_plain = belief.is_plain and not belief.rewards.noise.any() and not setting.protocol.reset_every
    return hidden if setting.test.is_mixture else dirichlet if is_plain else general
