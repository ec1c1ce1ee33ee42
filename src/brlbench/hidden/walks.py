"""A floor and a ceiling on the optimum of a mixture whose MDPs have no chance in them, such as rooms.

There a policy is a walk that goes on until something is seen that few hypotheses foretold; those then get a walk of
their own. The floor is the exact value of the best such policy that a beam search finds.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.kernels import streams
from brlbench.kernels.clock import charged_table
from brlbench.kernels.jit import entry
from brlbench.problems.mixture import Mixture, known_values
from brlbench.problems.problem import Problem
from brlbench.problems.tables import reachable
from brlbench.protocol import Protocol

BEAM = 3_000
_LEAST_BEAM, _MOST_WEIGHED = 30, 300_000  # the last counts walks × classes
# How much it counts to be near what is unseen: as a tie-break, a little, in full, or not at all.
_LEANINGS = 1e-3, 0.1, 1, 0
_FAINTEST = 1e-100  # of a discount, which must leave −∞ as it is
_AT_ONCE = 16  # hypotheses


def objection_to_walks(mixture: Problem, protocol: Protocol) -> str | None:
    if not isinstance(mixture, Mixture):
        return "it needs a mixture as its prior"
    if not mixture.weighted.table.variants.have_no_chance or not isinstance(mixture.start, int):
        return "it is for mixtures with one start state, whose MDPs have no chance in them"
    if len(mixture.weights) * max(protocol.round * mixture.states, protocol.horizon) > limits.MIXTURE_VALUES:
        return f"hypotheses × states × steps of a round are past the limit of {limits.MIXTURE_VALUES:,}"
    return None


class _Stages(NamedTuple):
    """Each is [hypothesis, steps left in a round, state], with the hypothesis known."""

    values: Array
    best: Array  # the first of the best actions
    marked: Array  # the highest Q of a marked action


@entry
def _solve_each(successors: Array, rewards: Array, marked: Array, discount: float, out: _Stages) -> None:
    """The first three are [hypothesis, state, action]."""
    for k in range(len(successors)):
        for left in range(1, out.values.shape[1]):
            later = out.values[k, left - 1]
            for x in range(len(later)):
                value, best, of_marked = -np.inf, 0, -np.inf
                for u in range(successors.shape[2]):
                    q = rewards[k, x, u] + discount * later[successors[k, x, u]]
                    value, best = max(value, q), u if q > value else best
                    of_marked = max(of_marked, q) if marked[k, x, u] else of_marked
                out.values[k, left, x], out.best[k, left, x], out.marked[k, left, x] = value, best, of_marked


class _Known:
    """Each hypothesis's moves, and its values were it revealed."""

    def __init__(self, mixture: Mixture, protocol: Protocol) -> None:
        self.mixture, self.protocol, self.table = mixture, protocol, mixture.weighted.table
        self.start, self.barred = int(mixture.start), np.where(mixture.allowed, 0, -np.inf)

    def variants(self, states: Any, actions: Any, hypotheses: Array) -> Array:
        """Each has one outcome, of the same number."""
        pairs = np.asarray(states) * self.table.actions + actions
        return self.table.first_variant[pairs] + self.table.variant[pairs, hypotheses]

    def stages(self, marked: Array | None = None) -> Iterator[tuple[slice, _Stages]]:
        """For a few hypotheses at a time, in arrays that are reused. Actions are `marked` by [pair, hypothesis]."""
        rows, (states, actions), count = self.table.variants, np.indices(self.barred.shape), len(self.mixture.weights)
        shape = _AT_ONCE, self.protocol.round + 1, self.mixture.states
        out = _Stages(np.zeros(shape), np.zeros(shape, np.min_scalar_type(self.table.actions)), np.full(shape, -np.inf))
        for low in range(0, count, _AT_ONCE):
            chunk = slice(low, min(low + _AT_ONCE, count))
            variants = self.variants(states, actions, np.arange(count)[chunk, None, None])
            marks = np.zeros(variants.shape, bool) if marked is None else marked[:, chunk].T.reshape(variants.shape)
            moves = rows.successor[variants].astype(np.uint32), rows.reward[variants] + self.barred, marks.copy()
            _solve_each(*moves, float(self.protocol.discount), out)
            yield chunk, _Stages(*(each[: len(variants)] for each in out))

    @cached_property
    def tables(self) -> tuple[Array, Array, Array]:
        """Rough values and best actions by [hypothesis, steps left, state], and the exact values of later rounds."""
        shape = len(self.mixture.weights), self.protocol.round + 1, self.mixture.states
        rough, at_start = np.zeros(shape, np.float16), np.zeros(shape[:2])
        best = np.zeros(shape, np.min_scalar_type(self.table.actions))
        for chunk, stages in self.stages():
            rough[chunk], best[chunk] = stages.values / self.unit, stages.best
            at_start[chunk] = stages.values[:, :, self.start]
        return rough, best, _later_rounds(at_start, self.protocol)

    @cached_property
    def unit(self) -> float:
        return 2.0 ** np.frexp(self.mixture.largest_reward)[1]


def _later_rounds(at_start: Array, protocol: Protocol) -> Array:
    """[round, hypothesis]: the value of all the rounds after it, discounted to step 0."""
    starts = range(0, protocol.horizon, protocol.round)
    each = np.array([protocol.discount**start * at_start[:, protocol.steps_left(start)] for start in starts])
    return each.sum(axis=0) - each.cumsum(axis=0)


class _Classes(NamedTuple):
    """Hypotheses that a walk can tell apart only after its first surprise count as one. The last axis is the class."""

    hypotheses: Array  # one of each
    weights: Array
    in_round: Array  # [steps left, state]: rough values, weighted
    later: Array  # [round]: the value of the rounds after it, weighted


def _classes_of(known: _Known, members: Array, x: int) -> _Classes:
    h, weights = known.table, known.mixture.weights[members]
    variant = h.variant[:, members].reshape(*known.barred.shape, -1)
    leads, states = np.zeros((len(variant),) * 2, bool), np.arange(len(variant))
    usual = h.first_variant[:-1].reshape(known.barred.shape) + variant.min(axis=2)
    leads[states[:, None], h.variants.successor[usual]] = True
    unsurprised = reachable(leads, np.isin(states, (x, known.start)))
    seen = np.ascontiguousarray(variant[unsurprised].reshape(-1, len(members)).T)
    _, first, which = np.unique(seen.view(f"V{seen[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    (rough, _, later), classes = known.tables, [np.flatnonzero(which == number) for number in np.argsort(first)]
    in_round = [np.moveaxis(rough[members[each]].astype(float), 0, 2) @ weights[each] for each in classes]
    return _Classes(
        members[np.sort(first)],
        np.array([weights[each].sum() for each in classes]),
        known.unit * np.stack(in_round, axis=2),
        np.column_stack([later[:, members[each]] @ weights[each] for each in classes]),
    )


class _Walks(NamedTuple):
    """The first axis of each is the walk."""

    state: Array
    alive: Array  # [walk, class]: whether it foretold all that was seen
    gain: Array  # so far, with what the others would earn if they were revealed as they left


@entry
def _part(
    alive: Array,  # [walk, class]
    parent: Array,  # [step]: its walk
    which: Array,  # [step]: its pair
    variants: Array,  # [pair, class]
    revealed: Array,  # the same: what a class would earn from here
    words: Array,  # [class]
    stays: Array,  # [step, class]; this and the rest are written
    usual: Array,  # [step], as the rest are
    staying: Array,
    gain: Array,
    keys: Array,
) -> None:
    """Each step goes on with the variant that is commonest in the table, among the classes that are still alive."""
    for i in range(len(parent)):
        was, variant, commonest, earned = alive[parent[i]], variants[which[i]], 2**62, 0.0
        for k in range(len(words)):
            commonest = min(commonest, variant[k] if was[k] else 2**62)
        for k in range(len(words)):
            stays[i, k] = was[k] and variant[k] == commonest
            staying[i], keys[i] = staying[i] + stays[i, k], keys[i] + words[k] * np.uint64(stays[i, k])
            if was[k] != stays[i, k]:
                earned += revealed[which[i], k]
        usual[i], gain[i] = commonest, gain[i] + earned


def _search(known: _Known, classes: _Classes, x: int, first: int, beam: int, lean: float) -> tuple[float, list[int]]:
    """A walk, until one class is left on it."""
    protocol, rows, actions = known.protocol, known.table.variants, np.arange(known.table.actions)
    hypotheses, weights = classes.hypotheses, classes.weights
    words = streams.keys(streams.root("walks"), range(len(weights)))
    walks, trail = _Walks(np.array([x]), np.ones((1, len(weights)), bool), np.zeros(1)), list[tuple[Array, Array]]()
    best = -np.inf, 0, 0, 0  # the value of a finished walk, its length, and its last step
    for t in range(first, protocol.horizon):
        parent, action = np.nonzero(known.mixture.allowed[walks.state])
        pairs, which = np.unique(walks.state[parent] * len(actions) + action, return_inverse=True)
        variants = known.variants(*np.divmod(pairs[:, None], len(actions)), hypotheses)
        left, weight = protocol.steps_left(t) - 1, protocol.discount**t
        near = weight * protocol.discount * classes.in_round[left, rows.successor[variants], range(len(weights))]
        now, later = weight * weights * rows.reward[variants], classes.later[t // protocol.round]
        stays, (usual_variant, staying) = np.empty((len(parent), len(weights)), bool), np.zeros((2, len(parent)), int)
        gain, keys = walks.gain[parent], np.zeros(len(parent), np.uint64)
        _part(
            walks.alive, parent, which, variants, now + near + later, words, stays, usual_variant, staying, gain, keys
        )
        shares = stays.astype(float)
        gain += weight * (shares @ weights) * rows.reward[usual_variant]
        state = rows.successor[usual_variant] if left else np.full(len(parent), known.start)
        safe, nearness = gain + shares @ later, np.einsum("wk,wk->w", shares, near[which])
        is_over = (staying == 1) | (t + 1 == protocol.horizon)
        if is_over.any() and (ending := np.where(is_over, safe + nearness, -np.inf)).max() > best[0]:
            best = ending.max(), len(trail), parent[ending.argmax()], action[ending.argmax()]
        merit = (safe + lean * nearness).round(9)
        order = np.argsort(-merit, kind="stable")
        order = order[(~is_over & (safe + nearness > best[0]))[order]]
        keys = keys[order] + state[order].astype(np.uint64)
        kept = order[np.sort(np.unique(keys, return_index=True)[1])[:beam]]
        trail.append((parent[kept], action[kept]))
        walks = _Walks(state[kept], stays[kept], gain[kept])
        if not len(kept):
            break
    value, length, number, last = best
    path = [int(last)]
    for parents, taken in reversed(trail[:length]):
        path, number = [int(taken[number]), *path], parents[number]
    return value, path


def _best_walk(known: _Known, hypotheses: Array, x: int, t: int, beam: int) -> list[int]:
    """Less likely hypotheses get less of the effort."""
    classes = _classes_of(known, hypotheses, x)
    chance = classes.weights.sum()
    width = int(max(min(_LEAST_BEAM, beam), min(beam * chance, _MOST_WEIGHED / len(classes.weights))))
    return max(_search(known, classes, x, t, width, lean) for lean in _LEANINGS[: None if chance > 0.1 else 1])[1]


class Policy(NamedTuple):
    actions: Array  # [hypothesis, step]: what it does if that is the truth
    score: float
    variants: Array  # the same as `actions`: what it meets


@charged_table(kept=1)
def best_walks(mixture: Mixture, protocol: Protocol, beam: int) -> Policy:
    known, rows, count = _Known(mixture, protocol), mixture.weighted.table.variants, len(mixture.weights)
    everyone, actions = np.arange(count), np.zeros((count, protocol.horizon), np.uint16)
    states, returns, planned = np.full(count, known.start), np.zeros(count), np.zeros(count, int)
    met = np.zeros(actions.shape, np.int32)
    groups = np.zeros(count, int)  # hypotheses that have seen the same, and so must do the same
    for t in range(protocol.horizon):
        states = states if t % protocol.round else np.full(count, known.start)
        is_alone = np.bincount(groups)[groups] == 1
        for group in np.unique(groups[~is_alone & (planned <= t)]):
            members = np.flatnonzero(groups == group)
            path = _best_walk(known, members, states[members[0]], t, beam)
            actions[members, t : t + len(path)], planned[members] = path, t + len(path)
        actions[is_alone, t] = known.tables[1][everyone, protocol.steps_left(t), states][is_alone]
        variants = met[:, t] = known.variants(states, actions[:, t].astype(int), everyone)
        returns += protocol.discount**t * rows.reward[variants]
        usual = np.full(groups.max() + 1, len(rows.noise))
        np.minimum.at(usual, groups, variants)
        planned[variants != usual[groups]] = 0
        states = rows.successor[variants]
        groups = np.unique(groups * len(rows.noise) + variants, return_inverse=True)[1]
    return Policy(actions, float((returns * mixture.weights).sum()), met)


def ceiling_of(mixture: Mixture, protocol: Protocol) -> float:
    """As if the walker could jump to any place that it could have reached, and was told all at its first surprise.

    Until a hypothesis shows itself, all goes as in the MDP of each pair's commonest variant. If the sets of
    hypotheses that single steps can show are disjoint, each step shows at most one set, and the best order is an
    assignment of sets to steps. Otherwise this is the value with the MDP known.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    known, h, rows = _Known(mixture, protocol), mixture.weighted.table, mixture.weighted.table.variants
    usual = h.first_variant[:-1].reshape(known.barred.shape)
    told, discount = known_values(mixture, protocol), protocol.discount
    if_told = float((told * mixture.weights).sum())
    # The most that can be earned in that MDP before each step of a round, by the state reached.
    earned = np.full((protocol.round + 1, mixture.states), -np.inf)
    earned[0, known.start] = 0
    for step in range(protocol.round):
        gains = earned[step, :, None] + discount**step * rows.reward[usual] + known.barred
        np.maximum.at(earned[step + 1], rows.successor[usual], gains)
    shows = (h.variant > 0) & (np.isfinite(earned[:-1, :, None]).any(axis=0) & mixture.allowed).reshape(-1, 1)
    sets = np.unique(np.packbits(shows[shows.any(axis=1)], axis=1), axis=0)
    sets = np.unpackbits(sets, axis=1, count=len(told)).astype(bool)
    if (sets.sum(axis=0) > 1).any():
        return if_told
    starts = range(0, protocol.horizon, protocol.round)
    before = np.cumsum([0, *(discount**s * earned[protocol.steps_left(s)].max() for s in starts)])
    shown = np.full((len(told), protocol.horizon), -np.inf)  # the most that each can earn, by when it shows
    at_start = np.zeros((len(told), protocol.round + 1))
    for chunk, stages in known.stages(shows):
        at_start[chunk], in_round = stages.values[:, :, known.start], {}  # by the round's length
        for number, start in enumerate(starts):
            if (steps := protocol.steps_left(start)) not in in_round:
                weights = np.array([max(discount**step, _FAINTEST) for step in range(steps)])[:, None]
                in_round[steps] = (earned[:steps] + weights * stages.marked[:, steps:0:-1]).max(axis=2)
            shown[chunk, start : start + steps] = before[number] + max(discount**start, _FAINTEST) * in_round[steps]
    shown += _later_rounds(at_start, protocol)[np.arange(protocol.horizon) // protocol.round].T
    advantage = (sets * mixture.weights) @ (shown - before[-1]).clip(0)  # over never showing
    return min(float(before[-1] + advantage[linear_sum_assignment(advantage, maximize=True)].sum()), if_told)
