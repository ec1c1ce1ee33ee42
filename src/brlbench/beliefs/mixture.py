"""The belief that the MDP is one of finitely many: w_k ∝ w_k · P_k(y | x, u) · p_k(r | x, u, y).

If the truth is none of them, the hypotheses that were contradicted least often are kept, and weighed by the steps
that they do explain. A reward is evidence about transitions and the reverse, so one state is both parts of the belief.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.beliefs import belief, draws
from brlbench.beliefs.belief import Belief, Undo, tabulate_afresh
from brlbench.beliefs.hypotheses import (
    NAT,
    RULED_OUT,
    Hypotheses,
    expected_reward,
    explain,
    outcomes,
    pick,
    variant_of,
    weigh_variants,
)
from brlbench.kernels.jit import inline, kernel
from brlbench.kernels.loops import copy_into
from brlbench.kernels.streams import uniform, weighted
from brlbench.kernels.variates import normal
from brlbench.solvers.merged import Merged, rows_of

_POSSIBLE, _SUCCESSOR, _VARIANT, _OUTCOME = range(4)


class Posterior(NamedTuple):
    h: Hypotheses
    prior: Array  # [hypothesis]: log weights
    logs: Array  # the same, with the steps that it explains
    misses: Array  # [hypothesis]: the steps that it does not; this and `logs` count only as differences
    weights: Array  # [hypothesis]: normalised
    tabulated: Array  # the weights that the belief's tables show
    masses: Array  # [variant]: scratch
    scores: Array  # [variant]: scratch
    notes: Array  # how many weights are positive, or 0 if they are out of date; then what was last tallied or predicted


@dataclass(frozen=True, eq=False)
class Weighted:
    """Both parts of a mixture's prior."""

    table: Hypotheses
    weights: Array
    known_rewards: Array | None = None  # [state, action, next state], if all hypotheses have the same

    @property
    def is_learnt(self) -> bool:
        return self.known_rewards is None

    @cached_property
    def moves(self) -> tuple[Array, Array]:
        """For each outcome: its pair, and its chance under the prior."""
        h, rows = self.table, self.table.variants
        sizes = np.diff(h.first_variant)
        mass = np.concatenate([np.bincount(*row) for row in zip(h.variant, [self.weights] * len(sizes), strict=True)])
        return np.repeat(np.arange(len(sizes)), sizes)[rows.owners], mass[rows.owners] * rows.chance

    def mean_of(self, values: Array | float) -> Array:
        """[state, action, next state]: of values by outcome, counted as 0 for the other next states."""
        (pair, chance), states = self.moves, len(self.table.variant) // self.table.actions
        sums = np.bincount(
            pair * states + self.table.variants.successor, chance * values, len(self.table.variant) * states
        )
        return sums.reshape(states, -1, states)

    @cached_property
    def counts(self) -> Array:
        return self.mean_of(1)

    @cached_property
    def width(self) -> int:
        return int((self.counts > 0).sum(axis=2).max())

    @cached_property
    def means(self) -> Array:
        if self.known_rewards is not None:
            return self.known_rewards
        earned = self.mean_of(self.table.variants.reward)
        overall = np.repeat(earned.sum(axis=2, keepdims=True), len(earned), axis=2)
        return np.divide(earned, self.counts, out=overall, where=self.counts > 0)

    @cached_property
    def noise(self) -> Array:
        """The widest of the hypotheses'."""
        h = self.table
        return np.maximum.reduceat(h.variants.noise, h.first_variant[:-1]).reshape(-1, h.actions)

    @property
    def extent(self) -> Array:
        return self.table.variants.reward

    @cached_property
    def log_weights(self) -> Array:
        return np.rint(np.log(self.weights / self.weights.max()) * NAT).astype(np.int64)

    def state(self) -> Posterior:
        count, variants = len(self.weights), int(np.diff(self.table.first_variant).max())
        logs, misses = np.zeros((2, count), np.int64)
        weights, tabulated = np.zeros((2, count))
        scratch = np.zeros(variants), np.zeros(variants, np.int64), np.zeros(4, np.int64)
        return Posterior(self.table, self.log_weights, logs, misses, weights, tabulated, *scratch)

    def to_arrays(self) -> dict[str, Array]:
        h = self.table
        arrays = {f"variant_{name}": values for name, values in h.variants._asdict().items()}
        arrays |= {"first_variant": h.first_variant, "variant": h.variant, "weights": self.weights}
        arrays |= {} if self.known_rewards is None else {"rewards": self.known_rewards}
        return {name: values.view() for name, values in arrays.items()}  # kernels keep theirs writable, and one type


@kernel
def weigh(p: Posterior) -> None:
    """Bring `weights` up to date."""
    if p.notes[_POSSIBLE]:
        return
    fewest, top, total = p.misses[0], p.logs[0], 0.0
    for k in range(len(p.logs)):
        if p.misses[k] < fewest or (p.misses[k] == fewest and p.logs[k] > top):
            fewest, top = p.misses[k], p.logs[k]
    for k in range(len(p.logs)):
        weight = 0.0 if p.misses[k] > fewest else 1.0 if p.logs[k] == top else exp((p.logs[k] - top) / NAT)
        p.weights[k], total = weight, total + weight
    for k in range(len(p.logs)):
        p.weights[k] /= total
        p.notes[_POSSIBLE] += p.weights[k] > 0


@inline
def masses_at(p: Posterior, x: int, u: int) -> range:
    """Write the `masses` of a pair's variants, and give their numbers in the table."""
    pair = np.int64(x) * p.h.actions + np.int64(u)
    weigh(p)
    weigh_variants(p.h, pair, p.weights, p.notes[_POSSIBLE], p.masses)
    return range(p.h.first_variant[pair], p.h.first_variant[pair + 1])


@inline
def draw_hypothesis(p: Posterior, rng: Array) -> int:
    weigh(p)
    return weighted(rng, p.weights, 1.0)


@inline
def start_over(p: Posterior) -> None:
    for k in range(len(p.logs)):
        p.logs[k], p.misses[k] = p.prior[k], 0
    p.notes[_POSSIBLE] = 0


@inline
def update(p: Posterior, pair: int, y: int, reward: float, times: int) -> None:
    """Hypotheses with the pair's first variant stay as they are, and the others move by the difference."""
    h = p.h
    if h.first_odd[pair] == h.first_odd[pair + 1]:
        return
    explain(h, pair, y, reward, p.scores)
    usual = p.scores[0]
    for i in range(h.first_odd[pair], h.first_odd[pair + 1]):
        k = h.odd[i]
        score = p.scores[h.variant[pair, k]]
        p.misses[k] += times * (np.int64(score == RULED_OUT) - np.int64(usual == RULED_OUT))
        p.logs[k] += times * (score * (score != RULED_OUT) - usual * (usual != RULED_OUT))
    p.notes[_POSSIBLE] = 0


@kernel
def _update(p: Posterior, pair: int, y: int, reward: float, times: int) -> None:
    update(p, pair, y, reward, times)


@belief.forget_rows.register(Posterior)
def _forget(b: Belief) -> None:
    start_over(b.rows)
    weigh(b.rows)
    copy_into(b.rows.tabulated, b.rows.weights)


@belief.tally.register(Posterior)
def _note_successor(b: Belief, x: int, u: int, y: int) -> Undo:
    """It is counted with the reward."""
    b.rows.notes[_SUCCESSOR] = y
    return 0.0, 0.0


@belief.tally_reward.register(Posterior)
def _tally(b: Belief, x: int, u: int, reward: float) -> Undo:
    y = b.rows.notes[_SUCCESSOR]
    _update(b.rows, np.int64(x) * b.rows.h.actions + np.int64(u), y, reward, np.int64(1))
    return float(y), reward


@belief.untally_reward.register(Posterior)
def _untally(b: Belief, x: int, u: int, undo: Undo) -> None:
    _update(b.rows, np.int64(x) * b.rows.h.actions + np.int64(u), np.int64(undo[0]), undo[1], np.int64(-1))


@belief.tabulate.register(Posterior)
def _tabulate(b: Belief, x: int, u: int) -> None:
    p, rows, counts, rewards = b.rows, b.rows.h.variants, b.counts[x, u], b.rewards[x, u]
    variants = masses_at(p, x, u)
    for i in range(rows.first_outcome[variants.start], rows.first_outcome[variants.stop]):
        counts[rows.successor[i]] = 0
    for variant in variants:
        for i in outcomes(p.h, variant):
            y, chance = rows.successor[i], p.masses[variant - variants.start] * rows.chance[i]
            if chance:  # a running mean, which keeps a shared reward to the bit
                mean = rewards[y] if counts[y] else rows.reward[i]
                counts[y] += chance
                rewards[y] = mean + (rows.reward[i] - mean) * chance / counts[y]


@belief.tabulate_reward.register(Posterior)
def _left_to_catch_up(b: Belief, x: int, u: int) -> None:
    pass


@belief.catch_up.register(Posterior)
def _catch_up(b: Belief) -> bool:
    p, changed = b.rows, False
    weigh(p)
    for k in range(len(p.weights)):
        changed |= p.tabulated[k] != p.weights[k]
        p.tabulated[k] = p.weights[k]
    for pair in range(len(p.h.variant) if changed else 0):
        if p.h.first_odd[pair] < p.h.first_odd[pair + 1]:
            tabulate_afresh(b, pair // p.h.actions, pair % p.h.actions)
    return changed


@belief.rows_are_linked.register(Posterior)
@belief.rewards_are_learnt.register(Posterior)
def _they_are(b: Belief) -> bool:
    return True


@belief.predict.register(Posterior)
def _predict(b: Belief, x: int, u: int, rng: Array) -> int:
    p = b.rows
    variants = masses_at(p, x, u)
    p.notes[_VARIANT] = variants.start + weighted(rng, p.masses[: len(variants)], 1.0)
    p.notes[_OUTCOME] = pick(p.h, p.notes[_VARIANT], uniform(rng))
    return p.h.variants.successor[p.notes[_OUTCOME]]


@belief.predict_reward.register(Posterior)
def _predict_reward(b: Belief, x: int, u: int, y: int, rng: Array) -> float:
    """It goes with the last `predict`."""
    rows, notes = b.rows.h.variants, b.rows.notes
    noise = rows.noise[notes[_VARIANT]]
    return rows.reward[notes[_OUTCOME]] + (noise * normal(rng) if noise else 0.0)


@belief.mean_reward.register(Posterior)
def _mean_reward(b: Belief, x: int, u: int, y: int) -> float:
    belief.tabulate(b, x, u)
    return b.rewards[x, u, y]


@belief.reward_deviation.register(Posterior)
def _reward_deviation(b: Belief, x: int, u: int) -> float:
    p, mean, variance = b.rows, b.earned[x, u] / b.total[x, u], 0.0
    variants = masses_at(p, x, u)
    for variant in variants:
        variance += p.masses[variant - variants.start] * (expected_reward(p.h, variant) - mean) ** 2
    return sqrt(variance)


@draws.draw_rows.register(Posterior)
def _draw_rows(b: Belief, source: draws.Source, m: Merged, rng: Array) -> None:
    """The n-th rows of all pairs come from one hypothesis."""
    h, drawn, count, end = b.rows.h, source.unsettled, 0, 0
    for pair in range(len(h.variant)):
        for n, row in enumerate(rows_of(m, pair // h.actions, pair % h.actions)):
            if n == count:
                drawn[n], count = draw_hypothesis(b.rows, rng), count + 1
            variant, start = variant_of(h, pair, drawn[n]), end
            for i in outcomes(h, variant):  # by successor
                if end == start or m.successor[end - 1] != h.variants.successor[i]:
                    m.successor[end], m.probability[end], end = h.variants.successor[i], 0.0, end + 1
                m.probability[end - 1] += h.variants.chance[i]
            m.reward[row], m.first_entry[row + np.uint64(1)] = expected_reward(h, variant), end


@belief.draw_mdp.register(Posterior)
def _draw_mdp(b: Belief, rng: Array, transitions: Array, rewards: Array) -> None:
    h, hypothesis = b.rows.h, draw_hypothesis(b.rows, rng)
    transitions[:], rewards[:] = 0, 0
    for pair in range(len(h.variant)):
        for i in outcomes(h, variant_of(h, pair, hypothesis)):
            step, chance = (pair // h.actions, pair % h.actions, h.variants.successor[i]), h.variants.chance[i]
            transitions[step] += chance
            rewards[step] += (h.variants.reward[i] - rewards[step]) * (chance / transitions[step])  # a running mean
