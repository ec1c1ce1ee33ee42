"""Episodes as a learned value of the test's belief judges them.

A return is V̂ at the start, less the loss of each decision, max Q̂ − Q̂(u), plus the luck of each step, r + γV̂(b′) − Q̂(u),
plus V̂'s own errors. The luck has mean zero whatever V̂ is, so it is one more control.
With the exact values of a mixture there are no errors, and the optimum less the losses has the mean of the return.
"""

from math import ceil, log
from typing import NamedTuple, cast

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.cursor import q_along
from brlbench.beliefs.mean_model import learn, restart
from brlbench.engine.environment import Environment, discounted_sums, discounted_total
from brlbench.engine.setting import Setting
from brlbench.hidden.exact import cursor_for, solved
from brlbench.kernels.jit import entry
from brlbench.kernels.loops import max_of
from brlbench.learned.lookahead import Lookahead, learned_lookahead, look_ahead, lookahead_seconds, sequel, start_luck
from brlbench.problems.distribution import Distribution
from brlbench.problems.mixture import Mixture

_NEGLIGIBLE_WEIGHT = 1e-3
_POINTS = 16
_ROUNDING = 1e-5  # of the network, as a share of its unit


class Verdicts(NamedTuple):
    """Each is [episode, step], and not discounted."""

    luck: Array
    loss: Array
    best_action: Array  # the one taken, if none is better


def exact_verdicts(q: Array, env: Environment) -> Verdicts:
    """From Q*[episode, step, action]."""
    loss = q.max(axis=2) - np.take_along_axis(q, env.actions[..., None], axis=2)[..., 0]
    return Verdicts(0 * loss, loss, np.where(loss > 0, q.argmax(axis=2), env.actions))


def verdicts(setting: Setting, env: Environment, steps: int) -> Verdicts:
    if setting.exact:
        cursor = cursor_for(cast(Mixture, setting.test), setting.protocol)
        return exact_verdicts(q_along(cursor, env.states, env.actions, env.successors, env.rewards), env)
    luck, loss = np.zeros((2, len(env.states), steps))
    found = Verdicts(luck, loss, np.array(env.actions[:, :steps]))
    _follow(lookahead_of_test(setting), env.states, env.actions, env.successors, env.rewards, found)
    return found


def judge(setting: Setting, env: Environment) -> dict[str, Array]:
    """The `luck` or the `sharpened_return`, and the discounted loss up to each of `loss_points` and in each state."""
    luck, loss, _ = verdicts(setting, env, _steps_judged(setting))
    found = summed_losses(setting, env, loss)
    if isinstance(setting.test, Mixture):
        optimum = solved(setting.test, setting.protocol).score
        return found | {"sharpened_return": optimum - discounted_total(loss, setting.protocol.discount)}
    return found | {"luck": discounted_total(luck, setting.protocol.discount)}


def summed_losses(setting: Setting, env: Environment, loss: Array) -> dict[str, Array]:
    steps, points = loss.shape[1], loss_points(setting)
    by_state = np.zeros((len(loss), setting.test.states))
    weighted = loss * setting.protocol.discount ** np.arange(steps)
    np.add.at(by_state, (np.arange(len(loss))[:, None], env.states[:, :steps]), weighted)
    losses = {"loss_by_step": discounted_sums(loss, setting.protocol.discount, points), "loss_by_state": by_state}
    return {name: values.astype(np.float32) for name, values in losses.items()}


def loss_points(setting: Setting) -> Array:
    """Closer together at first, when beliefs change most."""
    return np.unique(np.ceil(_steps_judged(setting) * np.linspace(0, 1, _POINTS + 1)[1:] ** 2)).astype(int)


def judging_seconds(setting: Setting) -> float:
    """The rough cost of an episode."""
    test = belief_of_test(setting)
    return _steps_judged(setting) * (1e-6 if test.is_mixture else lookahead_seconds(test))


def belief_of_test(setting: Setting) -> Distribution:
    assert isinstance(setting.test, Distribution)
    return setting.test


def lookahead_of_test(setting: Setting) -> Lookahead:
    assert setting.value
    return learned_lookahead(belief_of_test(setting), setting.protocol, setting.value.arrays)


def steps_weighing(least: float, setting: Setting) -> int:
    """How many steps have a discount above that."""
    if setting.protocol.discount == 1:
        return setting.protocol.horizon
    return min(setting.protocol.horizon, ceil(log(least) / log(max(setting.protocol.discount, least))))


def _steps_judged(setting: Setting) -> int:
    return setting.protocol.horizon if setting.test.is_mixture else steps_weighing(_NEGLIGIBLE_WEIGHT, setting)


@entry
def _follow(look: Lookahead, states: Array, actions: Array, successors: Array, rewards: Array, out: Verdicts) -> None:
    for i in range(len(states)):
        restart(look.model)
        for t in range(out.luck.shape[1]):
            x, u, y, reward = np.int64(states[i, t]), np.int64(actions[i, t]), np.int64(successors[i, t]), rewards[i, t]
            look_ahead(look, x, t)
            surprise = reward + look.protocol.discount * sequel(look, u, y, reward) - look.q[u]
            out.luck[i, t], best = start_luck(look, x, t) + surprise, max_of(look.q)
            for other in range(len(look.q)):
                if look.q[other] == best > look.q[u] + _ROUNDING * look.judge.unit:
                    out.loss[i, t], out.best_action[i, t] = best - look.q[u], other
            learn(look.model, x, u, y, reward)
