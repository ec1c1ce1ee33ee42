"""Hidden tasks: the MDP is one of finitely many, and which one is not told."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from math import isclose
from typing import Any, NamedTuple, cast

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs.belief import RewardPrior
from brlbench.beliefs.hypotheses import (
    SAME_REWARD,
    Hypotheses,
    Rows,
    expected_reward,
    hypotheses_of,
    outcomes,
    variant_of,
)
from brlbench.beliefs.mixture import Weighted
from brlbench.beliefs.rewards import Bernoulli, Known, Normal
from brlbench.errors import Error
from brlbench.kernels import streams
from brlbench.problems.distribution import Distribution
from brlbench.problems.edges import Edges, merged
from brlbench.problems.problem import MDPs, Problem, load_mdp, values_by_induction
from brlbench.protocol import Protocol
from brlbench.solvers.induction import Induction, add_weight, clear_row, induction
from brlbench.solvers.known import values_with_resets

_BYTES_AT_ONCE = 2**23


class Drawn(NamedTuple):
    """Some hypotheses of a mixture, in place of `MDPs`: nothing is made dense unless it is asked for."""

    table: Hypotheses
    numbers: Array  # [mdp]: its hypothesis
    start: Array  # [1, state]
    allowed: Array  # [1, state, action]
    width: int  # the most successors of a row

    @property
    def is_shared(self) -> bool:
        return False

    def part(self, rows: slice) -> "Drawn":
        return self._replace(numbers=self.numbers[rows])

    def to_arrays(self) -> dict[str, Array]:
        return {"hypotheses": self.numbers}

    def outcomes(self) -> tuple[Array, Array, Array, Array]:
        """For each possible step of each MDP: the MDP, the pair, the variant and the outcome."""
        h = self.table
        variants = (h.first_variant[:-1] + h.variant[:, self.numbers].T).ravel()
        place, outcome = h.variants.outcomes_of(variants)
        return place // len(h.variant), place % len(h.variant), variants[place], outcome

    def dense(self) -> MDPs:
        return MDPs.joined([self.part(slice(mdp, mdp + 1))._dense() for mdp in range(len(self.numbers))])

    def _dense(self) -> MDPs:
        (_, pair, variant, outcome), rows, shape = self.outcomes(), self.table.variants, self.allowed.shape[1:]
        steps = *np.divmod(pair, shape[1]), rows.successor[outcome], rows.chance[outcome], rows.reward[outcome]
        *both, listed = merged(Edges(*steps, np.zeros(len(pair), bool), *map(range, shape)))
        transitions, means = map(np.asarray, both)
        noise = Known(means, listed).noise
        noise.flat[pair] += rows.noise[variant]
        listed = np.zeros((*shape, 0, 3)) if listed is None else listed
        return MDPs(transitions[None], means[None], noise[None], self.start, self.allowed, listed[None])

    def induction(self, discount: float, stages: int) -> Induction:
        return induction(self.start.shape[1], self.table.actions, discount, stages, self.width)

    def values_over(self, steps: int, discount: float) -> Array:
        return values_by_induction(self, len(self.numbers), steps, discount)


@load_mdp.register(Drawn)
def _load(drawn: Drawn, number: int, solver: Induction) -> None:
    h = drawn.table
    for pair in range(len(h.variant)):
        variant = variant_of(h, pair, drawn.numbers[number])
        clear_row(solver, np.uint64(pair))
        for i in outcomes(h, variant):
            add_weight(solver, np.uint64(pair), h.variants.successor[i], solver.discount * h.variants.chance[i])
        solver.reward[pair] = expected_reward(h, variant)


class Mixture(Distribution):
    """Finitely many MDPs with `weights`. `counts` and `rewards` are their means, and `hypothesis(k)` is one of them."""

    is_mixture = True

    def __init__(self, prior: Weighted, start: Any, allowed: Any = None, symmetries: Array | None = None) -> None:
        """Each of `symmetries` lists where the states and then the actions go. It is a hint, and is checked."""
        self.weighted, self.weights, self.symmetries = prior, prior.weights, symmetries
        self._assume(prior, prior, start, allowed)

    def __repr__(self) -> str:
        return f"<mixture of {len(self.weights):,} MDPs: {self.states} states, {self.actions} actions>"

    def hypothesis(self, number: int) -> Distribution:
        """One of its MDPs."""
        mdp = self.drawn([number]).dense()
        if (noise := mdp.noise[0]).max() > 0:
            means = (mdp.transitions[0] * mdp.rewards[0]).sum(axis=2)
            rewards: Any = Normal(means, np.zeros(means.shape), noise.clip(0))
        else:
            rewards = Known(mdp.rewards[0], mdp.listed[0] if mdp.listed.size else None)
        one = Distribution(None, rewards, self.start, probabilities=mdp.transitions[0], allowed=self.allowed)
        one.protocol = self.protocol
        return one

    def drawn(self, numbers: Any) -> Drawn:
        shared = self.start_probabilities[None].copy(), self.allowed[None].copy()
        return Drawn(self.weighted.table, np.array(numbers, np.int64), *shared, self.weighted.width)

    def subset(self, numbers: Sequence[int] | Array, weights: Array | None = None) -> "Mixture":
        h, numbers = self.weighted.table, np.asarray(numbers, int)
        if wrong := [number for number in numbers.tolist() if number not in range(len(self.weights))]:
            raise Error(f"the hypotheses are numbered from 0 to {len(self.weights) - 1:,}, so there is no {wrong[0]}")
        if len(set(numbers.tolist())) < len(numbers):
            raise Error("a hypothesis is listed twice")
        table = hypotheses_of(h.variants, h.first_variant[:-1, None] + h.variant[:, numbers], self.actions)
        weights = self.weights[numbers] if weights is None else weights
        prior = Weighted(table, weights / weights.sum(), self.weighted.known_rewards)
        return Mixture(prior, self.start, self.allowed, self.symmetries)

    def as_paid(self, state: int, action: int, reward: float) -> float:
        h, pair = self.weighted.table, state * self.actions + action
        paid = h.variants.reward[slice(*h.variants.first_outcome[h.first_variant[pair : pair + 2]])]
        nearest = float(paid[np.abs(paid - reward).argmin()])
        return nearest if isclose(nearest, reward, rel_tol=2**-23) else reward

    def masked_by(self, test: Problem) -> "Mixture":
        if not (self.allowed > test.allowed).any():
            return self
        raise Error("a mixture that is a prior must forbid all the actions that its test forbids")

    def _draw_as_assumed(self, keys: Array) -> MDPs:
        chances = np.empty(len(keys))
        streams.fill_uniform(keys, chances)
        return cast(MDPs, self.drawn(np.searchsorted(self.weights[:-1].cumsum(), chances)))

    @property
    def mdp_bytes(self) -> int:
        return 8 * self.states * self.actions

    @cached_property
    def independent_rewards(self) -> RewardPrior:
        """Bernoulli if it only tosses coins, and otherwise normal, with the mixture's mean and spread for each pair."""
        prior, rows = self.weighted, self.weighted.table.variants
        if not prior.is_learnt:
            return Known(prior.means)
        expected = np.bincount(rows.owners, rows.chance * rows.reward)[rows.owners]
        mean, between, within = (
            prior.mean_of(values).sum(axis=2)
            for values in (rows.reward, expected**2, (rows.reward - expected) ** 2 + rows.noise[rows.owners] ** 2)
        )
        if within.any() and not rows.noise.any() and np.isin(rows.reward, (0, 1)).all():
            return Bernoulli(np.ones(mean.shape), np.ones(mean.shape))
        return Normal(mean, np.sqrt((between - mean**2).clip(0)), np.sqrt(within))

    def to_arrays(self) -> dict[str, Array]:
        return self._shared_arrays() | ({} if self.symmetries is None else {"symmetries": self.symmetries})


@lru_cache(8)
def known_values(mixture: Mixture, protocol: Protocol) -> Array:
    """[hypothesis]: the best expected return of an agent that is told it."""
    everything = mixture.drawn(range(len(mixture.weights)))
    return (values_with_resets(everything, protocol) * everything.start).sum(axis=1)


def check_size(hypotheses: int, states: int, actions: int) -> None:
    limits.check_shape(states, actions)
    if hypotheses > limits.HYPOTHESES or hypotheses * states * actions > limits.HYPOTHESIS_PAIRS:
        raise Error(
            f"{hypotheses:,} hypotheses of {states * actions:,} state-action pairs are past the limit of "
            f"{limits.HYPOTHESES:,} hypotheses and {limits.HYPOTHESIS_PAIRS:,} pairs in all"
        )


def mixture_of(problems: Sequence[Problem], weights: Sequence[float] | None = None) -> Mixture:
    shares = np.ones(len(problems)) if weights is None else np.array(weights, float)
    if len(shares) != len(problems):
        raise Error(f"there are {len(problems)} hypotheses but {len(shares)} weights")
    if shares.min() <= 0:
        raise Error("weights must be positive; leave out a hypothesis that has none")
    named = next((problem for problem in problems if any(problem.numbered_names)), problems[0])
    for number, problem in enumerate(problems):
        if not problem.is_one_mdp:
            raise Error(
                f"hypothesis {number} must be one fixed MDP, not {problem!r}; `particles` makes a mixture of that"
            )
        if problem.table_shape != problems[0].table_shape:
            raise Error(f"hypothesis {number} is {problem!r}, but hypothesis 0 is {problems[0]!r}")
        problem.check_numbered_like(named, "two hypotheses")
    check_size(len(problems), problems[0].states, problems[0].actions)
    mixture = _of_mdps((problem.draw_mdps(np.zeros(1, np.uint64)) for problem in problems), shares)
    mixture.numbered_names = named.numbered_names
    mixture.longest_round = min((problem.longest_round for problem in problems if problem.longest_round), default=None)
    return mixture


def particles_of(problem: Problem, count: int) -> Mixture:
    """So many draws, on a stream that is no pool's and that owes nothing to a study's seed."""
    count = 1 if problem.is_one_mdp else count
    check_size(count, problem.states, problem.actions)
    keys, size = streams.keys(streams.root("particles"), range(count)), _BYTES_AT_ONCE // problem.mdp_bytes + 1
    if isinstance(problem, Mixture):
        numbers, times = np.unique(cast(Drawn, problem.draw_mdps(keys)).numbers, return_counts=True)
        return problem.subset(numbers, times.astype(float))
    parts = (problem.draw_mdps(keys[low : low + size].copy()) for low in range(0, count, size))
    each = (part.part(slice(i, i + 1)) for part in parts for i in range(len(part.transitions)))
    return _of_mdps(each, np.ones(count))


def _of_mdps(each: Iterable[MDPs], weights: Array) -> Mixture:
    numbers: dict[tuple[float, bytes], int] = {}  # of the different rows
    chosen, first, are_known, size = [], None, True, 0
    for mdp in map(MDPs.dense, each):
        first = first or mdp
        if (mdp.start != first.start).any() or (mdp.allowed != first.allowed).any():
            raise Error("the hypotheses must share their start, and allow the same actions")
        are_known = are_known and not mdp.noise.any() and np.array_equal(mdp.rewards, first.rewards)
        chosen.append([numbers.setdefault(_row(mdp, *pair), len(numbers)) for pair in np.ndindex(mdp.noise.shape[1:])])
        if (size := size + int(np.count_nonzero(mdp.transitions))) > limits.TRANSITIONS:
            raise Error(f"the hypotheses are past the limit of {limits.TRANSITIONS:,} possible transitions in all")
    assert first
    rows, same = _without_rounding(list(numbers))
    table = hypotheses_of(rows, same[np.array(chosen).T], first.noise.shape[2])
    prior = Weighted(table, weights / weights.sum(), first.rewards[0].copy() if are_known else None)
    return Mixture(prior, first.start[0], first.allowed[0])


def _without_rounding(written: list[tuple[float, bytes]]) -> tuple[Rows, Array]:
    """The rows, in which 0.1 + 0.2 has become 0.3; and for each, the first that is then equal to it."""
    noises, lists = [noise for noise, _ in written], [np.frombuffer(outcomes).reshape(-1, 3) for _, outcomes in written]
    table, ends = np.concatenate(lists), np.cumsum([0, *map(len, lists)])
    paid = np.unique(table[:, 1])
    kept = paid[np.append(True, np.diff(paid) > SAME_REWARD * np.maximum(-paid[:-1], paid[1:]))]
    table[:, 1] = kept[np.searchsorted(kept, table[:, 1], "right") - 1]
    first: dict[tuple[float, bytes], int] = {}
    same = [first.setdefault((noises[n], row.tobytes()), n) for n, row in enumerate(np.split(table, ends[1:-1]))]
    return Rows(ends, table[:, 0], table[:, 2], table[:, 1], np.array(noises)), np.array(same)


def _row(mdp: MDPs, x: int, u: int) -> tuple[float, bytes]:
    """Its normal noise, and the successor, reward and chance of each outcome."""
    chances, noise = mdp.transitions[0, x, u], float(mdp.noise[0, x, u])
    successors = np.flatnonzero(chances)
    if noise >= 0:
        return noise, np.column_stack([successors, mdp.rewards[0, x, u, successors], chances[successors]]).tobytes()
    found = [
        (y, reward, chances[y] * chance)
        for y in successors.tolist()
        for reward, chance in mdp.payments(x, u, y)
        if chance
    ]
    return 0.0, np.array(sorted(found), float).tobytes()
