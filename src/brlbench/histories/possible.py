"""Check that a test could have produced a log, and hand over its steps as if they had been played here."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from brlbench.arrays import Array
from brlbench.beliefs.belief import COIN
from brlbench.beliefs.hypotheses import RULED_OUT, Hypotheses, explain
from brlbench.beliefs.listing import floor_of, possible_steps
from brlbench.beliefs.rewards import Normal
from brlbench.engine.environment import Environment, new_environment
from brlbench.errors import Error
from brlbench.histories.log import Log
from brlbench.kernels.jit import entry
from brlbench.problems.distribution import Distribution
from brlbench.problems.families import DeepSea
from brlbench.problems.mixture import Mixture
from brlbench.problems.problem import MDPs, Problem
from brlbench.protocol import Protocol

_ROUNDING = 1e-5  # of a reward that was kept in single precision, or printed to six digits


class _Outcomes(NamedTuple):
    """A *move* is a state, an action and a next state, as one number."""

    exact: pd.DataFrame  # each `move` with each reward that it `pays`, in order of the reward
    noisy: Array  # the moves that may pay anything


def any_mdp(test: Problem) -> MDPs:
    """It stands in for a log's MDPs, which are unknown, where only their shape matters."""
    return test.draw_mdps(np.zeros(1, np.uint64))


def checked(log: Log, episodes: range, test: Problem, protocol: Protocol) -> Environment:
    """Rewards that were rounded get their true values back."""
    columns = {name: np.asarray(values[episodes.start : episodes.stop], float) for name, values in log.columns.items()}

    def refuse(wrong: Array, problem: Callable[[tuple[int, int]], str]) -> None:
        if wrong.any():
            episode, step = np.argwhere(wrong)[0].tolist()
            raise Error(f"{log.place(episodes.start + episode, step)}: {problem((episode, step))}")

    def whole(name: str, count: int) -> Array:
        values = columns[name]
        refuse(
            ~np.isin(values, range(count)),
            lambda at: f"there is no {name} {values[at]:.10g}; the test's are numbered from 0 to {count - 1}",
        )
        return values.astype(np.int64)

    x, u, y = whole("state", test.states), whole("action", test.actions), whole("next state", test.states)
    rewards, is_start = columns["reward"], np.arange(protocol.horizon) % protocol.round == 0
    refuse(~np.isfinite(rewards), lambda at: f"the reward is {rewards[at]}")
    refuse(~test.allowed[x, u], lambda at: f"action {u[at]} is forbidden in state {x[at]}")
    before = np.roll(y, 1, axis=1)
    refuse((x != before) & ~is_start, lambda at: f"the state is {x[at]}, but the step before led to {before[at]}")
    if outcomes := _outcomes_of(test):
        refuse(is_start & (test.start_probabilities[x] == 0), lambda at: f"a round cannot start in state {x[at]}")
        moves = np.ravel_multi_index((x, u, y), test.table_shape)
        nearest, is_noisy = _nearest(outcomes.exact, moves, rewards), np.isin(moves, outcomes.noisy)
        is_exact = np.abs(rewards - nearest) <= _ROUNDING * np.abs(nearest)
        refuse(
            np.isnan(nearest) & ~is_noisy,
            lambda at: (
                f"action {u[at]} cannot lead from state {x[at]} to {y[at]}"
                + "; give the state that was reached, before any reset" * (protocol.steps_left(at[1]) == 1)
            ),
        )
        refuse(
            ~is_exact & ~is_noisy,
            lambda at: (
                f"action {u[at]} from state {x[at]} to {y[at]} cannot pay {rewards[at]:.10g}; "
                f"the nearest that it can is {nearest[at]:.10g}"
            ),
        )
        rewards = np.where(is_exact, nearest, rewards)
    if isinstance(test, Mixture):
        table, contradicts = test.weighted.table, np.zeros(x.shape, bool)
        scratch = np.zeros(len(test.weights), bool), np.zeros(np.diff(table.first_variant).max(), np.int64)
        _find_contradictions(table, x * test.actions + u, y, np.ascontiguousarray(rewards), *scratch, contradicts)
        refuse(
            contradicts, lambda _: "none of the test's MDPs can produce both this step and the episode's earlier ones"
        )
    env = new_environment(any_mdp(test), episodes, protocol, 0)
    env.states[:], env.actions[:], env.successors[:], env.rewards[:] = x, u, y, rewards
    return env


@lru_cache(1)
def _outcomes_of(test: Problem) -> _Outcomes | None:
    """Nothing is known of what a user's sampler may draw."""
    if isinstance(test, Mixture):
        rows = test.weighted.table.variants
        moves, pays = test.weighted.moves[0] * test.states + rows.successor, rows.reward
        is_noisy = rows.noise[rows.owners] > 0
    elif isinstance(test, DeepSea):
        moves = np.flatnonzero(any_mdp(test).transitions[0].any(axis=1, keepdims=True).repeat(test.actions, axis=1))
        pays, is_noisy = test.rewards.ravel()[moves], np.zeros(len(moves), bool)
    elif isinstance(test, Distribution) and test.matching_belief:
        moves, pays, is_noisy = _outcomes_of_belief(test)
    else:
        return None
    exact = pd.DataFrame({"move": moves[~is_noisy].astype(np.int64), "pays": pays[~is_noisy].astype(float)})
    return _Outcomes(exact.sort_values("pays"), moves[is_noisy])


def _possible_moves(test: Distribution) -> Array:
    counts = test.assumptions.rows.counts
    return np.ravel_multi_index(possible_steps(test.counts if floor_of(counts).any() else counts), test.table_shape)


def _outcomes_of_belief(test: Distribution) -> tuple[Array, Array, Array]:
    mdp, prior, moves = test.mean_mdp(), test.reward_prior, _possible_moves(test)
    noise = mdp.noise.ravel()[moves // test.states]
    if (noise == COIN).any():
        return moves.repeat(2), np.tile([0, 1], len(moves)), np.zeros(2 * len(moves), bool)
    is_noisy = (prior.noise + prior.sd > 0).ravel()[moves // test.states] if isinstance(prior, Normal) else noise > 0
    x, u, i = np.nonzero(mdp.listed[0, ..., 0] >= 0)
    y, pays, _ = mdp.listed[0, x, u, i].T
    listed = np.ravel_multi_index((x, u, y.astype(int)), test.table_shape)
    plain = ~np.isin(moves, listed)
    means = prior.means[np.unravel_index(moves[plain], test.table_shape)]
    return np.append(moves[plain], listed), np.append(means, pays), np.append(is_noisy[plain], np.zeros(len(y), bool))


def _nearest(exact: pd.DataFrame, moves: Array, rewards: Array) -> Array:
    """Of the rewards that each move can pay; NaN if there is none."""
    steps = pd.DataFrame({"move": moves.ravel(), "reward": rewards.ravel()}).sort_values("reward")
    nearest = np.empty(moves.size)
    found = pd.merge_asof(steps, exact, left_on="reward", right_on="pays", by="move", direction="nearest")
    nearest[steps.index] = found["pays"]
    return nearest.reshape(moves.shape)


@entry
def _find_contradictions(
    h: Hypotheses, pairs: Array, successors: Array, rewards: Array, alive: Array, scores: Array, out: Array
) -> None:
    for i in range(len(out)):
        alive[:] = True
        for t in range(out.shape[1]):
            explain(h, pairs[i, t], successors[i, t], rewards[i, t], scores)
            left = 0
            for k in range(len(alive)):
                alive[k] &= scores[h.variant[pairs[i, t], k]] > RULED_OUT
                left += alive[k]
            out[i, t] = left == 0
