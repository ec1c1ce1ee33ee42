"""A ceiling by information relaxation (Brown, Smith and Sun 2010).

A scenario is an episode's MDP and luck, so it fixes what each visit to each row will meet. A planner who sees it all
chooses the actions that maximise the return less the luck, as V̂ judges that (`engine/judged.py`). No real agent can
foresee luck, so it loses nothing on average by that charge, and the planner does at least as well in every scenario.

Paths with the same visits and state have the same belief, so the search goes level by level and merges them. Once it
drops a belief to stay within its beam, it may miss the maximum, and proves nothing.
"""

from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs.belief import count, forget
from brlbench.beliefs.mean_model import write_rows
from brlbench.engine.environment import Environment, new_environment, outcome
from brlbench.engine.setting import Setting
from brlbench.kernels import streams
from brlbench.kernels.jit import entry, kernel
from brlbench.learned.lookahead import Lookahead, look_ahead, sequel, start_luck
from brlbench.problems.problem import MDPs
from brlbench.solvers.planning import solve_afresh

SLIGHT_WEIGHT = 0.01  # from there on, a search that has pruned already follows one path


class Level(NamedTuple):
    """The first axis of each is the path."""

    scenario: Array
    state: Array
    visits: Array  # [path, state, action]
    gain: Array  # so far


class Steps(NamedTuple):
    """Each is [path, action]."""

    successor: Array
    gain: Array  # the step's reward less its luck
    sequel: Array  # V̂ after it


def best_paths(look: Lookahead, setting: Setting, mdps: MDPs, episodes: range, beam: int) -> tuple[Array, Array]:
    """For each scenario, the best gain that was found, and whether the search pruned."""
    size, (states, actions) = len(episodes), mdps.allowed.shape[1:]
    env = new_environment(mdps, episodes, setting.protocol, setting.seed)
    words = streams.keys(streams.root("beliefs"), range(states * actions))
    level = Level(np.arange(size), np.zeros(size, int), np.zeros((size, states, actions), np.uint32), np.zeros(size))
    pruned, weight = np.zeros(size, bool), 1.0
    for t in range(setting.protocol.horizon):
        if t % env.round == 0:
            level = level._replace(state=env.states[level.scenario, t].astype(int))
        steps = Steps(np.zeros((len(level.gain), actions), int), *np.zeros((2, len(level.gain), actions)))
        _try_actions(look, env, level, t, steps)
        parent, action = np.divmod(np.arange(steps.gain.size), actions)
        scenario, gain = level.scenario[parent], level.gain[parent] + weight * steps.gain.ravel()
        weight *= setting.protocol.discount
        if t + 1 == setting.protocol.horizon:
            break
        state, left = steps.successor.ravel() * bool((t + 1) % env.round), level.state[parent]
        key = (level.visits.reshape(-1, len(words)) * words).sum(axis=1)[parent] + words[left * actions + action]
        kept = np.flatnonzero((_places(gain, key, state, scenario) == 0) & (gain > -np.inf))
        places = _places((gain + weight * steps.sequel.ravel())[kept], scenario[kept])
        is_within = places < np.where(pruned & (weight < SLIGHT_WEIGHT), 1, beam)[scenario[kept]]
        pruned[scenario[kept[~is_within]]], kept = True, kept[is_within]
        level = Level(scenario[kept], state[kept], level.visits[parent[kept]], gain[kept])
        level.visits[np.arange(len(kept)), left[kept], action[kept]] += 1
    return gain[_places(gain, scenario) == 0], pruned


def _places(merit: Array, *labels: Array) -> Array:
    """Each entry's place among those with the same labels, from 0 for the highest merit."""
    order, numbers, places = np.lexsort((-merit, *labels)), np.arange(len(merit)), np.empty(len(merit), int)
    is_first = np.append(True, np.any([np.diff(label[order]) != 0 for label in labels], axis=0))
    places[order] = numbers - np.maximum.accumulate(numbers * is_first)
    return places


@kernel
def _recall(look: Lookahead, env: Environment, scenario: int, visits: Array) -> None:
    """Give the model the belief that these visits lead to. It owes nothing to other paths, which saw the future."""
    belief, counted = look.model.belief, env.visits[0]
    forget(belief)
    for x in range(visits.shape[0]):
        for u in range(visits.shape[1]):
            counted[x, u] = 0
            for _ in range(visits[x, u]):
                y, reward = outcome(env.dynamics, scenario, env.keys[scenario], counted, x, u)
                count(belief, x, u, y, reward)
    write_rows(look.model)
    solve_afresh(look.model.solver)


@entry
def _try_actions(look: Lookahead, env: Environment, level: Level, t: int, out: Steps) -> None:
    for path in range(len(level.state)):
        scenario, x = level.scenario[path], level.state[path]
        _recall(look, env, scenario, level.visits[path])
        luck = start_luck(look, x, t)
        look_ahead(look, x, t)
        for u in range(len(look.q)):
            y, reward = outcome(env.dynamics, scenario, env.keys[scenario], env.visits[0], x, u)
            out.successor[path, u], out.sequel[path, u] = y, sequel(look, u, y, reward)
            out.gain[path, u] = look.q[u] - look.protocol.discount * out.sequel[path, u] - luck
