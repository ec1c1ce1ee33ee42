"""Finitely many MDPs in one table, which holds only what is possible, and what they share only once.

A *pair* is numbered state × actions + action. Its *variants* are the different things that the hypotheses say of it,
the commonest first. A variant lists *outcomes*: a successor, a reward and their chance. So a coin is two outcomes.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from brlbench.arrays import Array
from brlbench.kernels.jit import inline

NAT = 2.0**32  # log-likelihoods are whole numbers of 1/NAT, so that their sums owe nothing to their order
RULED_OUT = -(2**62)
SAME_REWARD = 1e-9  # relative: rewards this close tell nothing apart, so a table must not hold two of them
_FAINTEST = -150.0  # log-likelihood of one step, so that no horizon overflows a sum


class Rows(NamedTuple):
    """Lists of outcomes, end to end."""

    first_outcome: Array  # [row, and one more]
    successor: Array  # [outcome]
    chance: Array
    reward: Array
    noise: Array  # [row]: the deviation of normal noise on its rewards

    @property
    def owners(self) -> Array:
        """[outcome]: its row."""
        return np.repeat(np.arange(len(self.noise)), np.diff(self.first_outcome))

    @property
    def have_no_chance(self) -> bool:
        """Then each row has one outcome, of the same number."""
        return len(self.chance) == len(self.noise) and not self.noise.any()

    def outcomes_of(self, rows: Array) -> tuple[Array, Array]:
        """For each outcome of these rows: its row's place among them, and its number."""
        lengths = self.first_outcome[rows + 1] - self.first_outcome[rows]
        place = np.repeat(np.arange(len(rows)), lengths)
        return place, np.arange(len(place)) + (self.first_outcome[rows] - lengths.cumsum() + lengths)[place]


class Hypotheses(NamedTuple):
    variants: Rows
    first_variant: Array  # [pair, and one more]
    variant: Array  # [pair, hypothesis]: counted from the pair's first
    first_odd: Array  # [pair, and one more]
    odd: Array  # for each pair in turn, the hypotheses that do not have its first variant
    actions: int


def hypotheses_of(rows: Rows, chosen: Array, actions: int) -> Hypotheses:
    """`chosen[pair, hypothesis]` is one of the `rows`, of which no two may be equal within a pair."""
    variant, kept = np.empty(chosen.shape, np.uint16), []
    for pair, numbers in enumerate(chosen):
        found, which, counts = np.unique(numbers, return_inverse=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        variant[pair] = np.argsort(order)[which]
        kept.append(found[order].astype(np.int64))
    place, outcome = rows.outcomes_of(every := np.concatenate(kept))
    variants = Rows(
        np.searchsorted(place, np.arange(len(every) + 1)),
        rows.successor[outcome].astype(np.int64),
        *(values.astype(float) for values in (rows.chance[outcome], rows.reward[outcome], rows.noise[every])),
    )
    return with_odd(variants, np.cumsum([0, *map(len, kept)]), variant, actions)


def with_odd(variants: Rows, first_variant: Array, variant: Array, actions: int) -> Hypotheses:
    pair, odd = np.nonzero(variant)
    first_odd = np.searchsorted(pair, np.arange(len(variant) + 1))
    return Hypotheses(variants, first_variant, variant, first_odd, odd.astype(np.uint16), actions)


@inline
def variant_of(h: Hypotheses, pair: int, hypothesis: int) -> int:
    return h.first_variant[pair] + h.variant[pair, hypothesis]


@inline
def outcomes(h: Hypotheses, variant: int) -> range:
    return range(h.variants.first_outcome[variant], h.variants.first_outcome[variant + 1])


@inline
def pick(h: Hypotheses, variant: int, chance: float) -> int:
    """The outcome for a uniform number."""
    outcome = h.variants.first_outcome[variant]
    while outcome + 1 < h.variants.first_outcome[variant + 1] and chance > h.variants.chance[outcome]:
        chance, outcome = chance - h.variants.chance[outcome], outcome + 1
    return outcome


@inline
def expected_reward(h: Hypotheses, variant: int) -> float:
    total = 0.0
    for outcome in outcomes(h, variant):
        total += h.variants.chance[outcome] * h.variants.reward[outcome]
    return total


@inline
def chance_of(h: Hypotheses, variant: int, y: int, reward: float) -> float:
    """Of just that step, which is 0 under normal noise."""
    rows, total = h.variants, 0.0
    for i in outcomes(h, variant):
        if rows.successor[i] == y and abs(rows.reward[i] - reward) <= SAME_REWARD * abs(reward):
            total += rows.chance[i]
    return 0.0 if rows.noise[variant] else total


@inline
def _log_density(h: Hypotheses, variant: int, y: int, reward: float) -> float:
    rows, noise = h.variants, h.variants.noise[variant]
    for i in outcomes(h, variant):
        if noise and rows.successor[i] == y:
            return log(rows.chance[i] / noise) - ((reward - rows.reward[i]) / noise) ** 2 / 2
    return -inf


@inline
def _whole(score: float) -> np.int64 | int:
    return np.int64(np.rint(max(score, _FAINTEST) * NAT)) if score > -inf else RULED_OUT


@inline
def explain(h: Hypotheses, pair: int, y: int, reward: float, scores: Array) -> None:
    """Write each variant's log-likelihood of a step, or RULED_OUT. One that pays exactly that beats any density."""
    first, end, is_exact, best = h.first_variant[pair], h.first_variant[pair + 1], False, -inf
    for variant in range(first, end):
        chance = chance_of(h, variant, y, reward)
        scores[variant - first] = 0 if chance == 1 else _whole(log(chance)) if chance else RULED_OUT
        is_exact |= chance > 0
    if is_exact:
        return
    for variant in range(first, end):
        best = max(best, _log_density(h, variant, y, reward))
    for variant in range(first, end):
        scores[variant - first] = _whole(_log_density(h, variant, y, reward) - best)


@inline
def weigh_variants(h: Hypotheses, pair: int, weights: Array, possible: int, masses: Array) -> None:
    """Write each variant's share of `weights`, which add up to 1 and of which so many are positive."""
    for i in range(h.first_variant[pair + 1] - h.first_variant[pair]):
        masses[i] = 0
    rest = 1.0
    for i in range(h.first_odd[pair], h.first_odd[pair + 1]):
        weight = weights[h.odd[i]]
        masses[h.variant[pair, h.odd[i]]] += weight
        rest, possible = rest - weight, possible - (weight > 0)
    masses[0] = max(rest, 1e-300) if possible else 0.0
