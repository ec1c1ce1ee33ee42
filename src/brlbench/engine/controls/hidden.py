"""Controls on a mixture: the luck of the steps within the true MDP, and the luck of drawing that MDP.

A return is the MDP's optimal value, less the regret of each decision, plus the surprise of each outcome. So the
surprises, which have mean zero, are the return plus the regret less that value.
"""

from typing import Any

import numpy as np

from brlbench.arrays import Array
from brlbench.engine.environment import Environment, discounted_total
from brlbench.engine.regret import gaps
from brlbench.engine.setting import Setting
from brlbench.problems.mixture import Mixture, known_values


def controls(setting: Setting, drawn: Any, env: Environment) -> Array:
    test, protocol = setting.test, setting.protocol
    assert isinstance(test, Mixture)
    values = known_values(test, protocol)
    surprises = discounted_total(env.rewards + gaps(setting, drawn, env), protocol.discount) - values[drawn.numbers]
    return np.column_stack([surprises, values[drawn.numbers] - (values * test.weights).sum()])


def seconds(setting: Setting) -> float:
    return 3e-9 * setting.protocol.round * setting.test.states * setting.test.actions
