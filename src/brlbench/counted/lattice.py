"""Backward induction over every way to share t steps among K kinds of step, with no keys and no search.

A belief is the counts n of the kinds, or their running `sums` s_j = n_0 + … + n_j. Among the beliefs of step t its
*rank* is Σ_{j<K−1} C(s_j + j, j + 1), which does not depend on t. So a step's values can overwrite the next step's. A
*run* is the beliefs that differ only in how n_0 + n_1 is split: they lie side by side, and so do their successors.

Where all values would not fit, only every `gap`-th step's are kept. A cursor then solves a small lattice of its own,
the *window* from its belief to the next step that was kept.
"""

from functools import lru_cache
from math import comb, inf
from typing import NamedTuple

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.beliefs import cursor
from brlbench.beliefs.dirichlet import Dirichlet
from brlbench.beliefs.rewards import Bernoulli
from brlbench.beliefs.tied import Tied
from brlbench.counted.search import Search
from brlbench.kernels.jit import entry, inline, kernel
from brlbench.kernels.loops import copy_into
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol

_WIDEST_GAP = 32
_MOST_KINDS = 64  # a decision costs their square
_LONGEST = 30_000  # steps, past which even two kinds have too many values
_STEP = np.dtype([("successor", np.int64), ("kind", np.int64), ("reward", float)])


class Urns(NamedTuple):
    """A step from a pair has the chance of its kind's share of a group: (mass + count) over the sum of those.

    The kinds of a group are neighbours, and kinds 0 and 1 share one.
    """

    mass: Array  # [kind]
    group: Array  # [kind]
    first_step: Array  # [state × actions + action, and one more]
    steps: Array
    are_coins: bool  # whether the reward tells the kind


class Plan(NamedTuple):
    urns: Urns
    protocol: Protocol
    states: int
    gap: int

    def beliefs_before(self, t: int) -> int:
        return comb(t + len(self.urns.mass) - 1, len(self.urns.mass))

    def beliefs_at(self, t: int) -> int:
        return self.beliefs_before(t + 1) - self.beliefs_before(t)

    @property
    def kept(self) -> range:
        """The last steps have the most beliefs, so they are left out."""
        return range(self.protocol.horizon - self.gap, 0, -self.gap)

    @property
    def working(self) -> int:
        """The room that the other steps share."""
        return self.beliefs_at(self.protocol.horizon - 1 if self.gap > 1 else 0)

    @property
    def values(self) -> int:
        """That are held at once."""
        return self.states * (self.working + sum(map(self.beliefs_at, self.kept)) + self.beliefs_before(self.gap + 1))

    @property
    def bytes(self) -> int:
        return 8 * self.values

    @property
    def seconds(self) -> float:
        return self._seconds_for(self.protocol.horizon)

    @property
    def seconds_per_step(self) -> float:
        return self._seconds_for(self.gap) / self.gap

    def _seconds_for(self, steps: int) -> float:
        runs = comb(steps + len(self.urns.mass) - 2, len(self.urns.mass) - 1)
        return len(self.urns.steps) * (1e-9 * self.beliefs_before(steps) + 30e-9 * runs)


class Lattice(NamedTuple):
    urns: Urns
    below: Array  # [j, s]: C(s + j, j + 1)
    start: Array
    horizon: int
    round: int
    discount: float
    base: Array  # [kind]: the sums of the belief that ranks are counted from
    sums: Array  # [kind]: scratch, as the rest are: those of a run's first belief, counted from the base
    ahead: Array  # [kind]: what it adds to the rank, in that run
    chance: Array  # [kind, 2]: at the run's first belief, and its change from one to the next
    q: Array  # [place in the run]
    best: Array  # [state, place in the run]


class Values(NamedTuple):
    """Of arriving in a state with a belief, so before any reset."""

    table: Array  # [state, place]
    first: Array  # [steps from the base]: the place of rank 0


class Cursor(NamedTuple):
    lattice: Lattice
    kept: Values
    window: Values
    gap: int
    sums: Array  # [kind]: of the history
    search: Search  # takes over after a step of no kind, such as one that the prior calls impossible
    q: Array  # [action]: the search's


@lru_cache(8)
def plan_for(prior: Distribution, protocol: Protocol) -> Plan | None:
    """None if the values do not fit, or if there are fewer paths than counts, so that a search does less."""
    if protocol.horizon > _LONGEST or not (urns := _urns_of(prior)) or len(urns.mass) > _MOST_KINDS:
        return None
    plan, branches = Plan(urns, protocol, prior.states, 1), int(np.diff(urns.first_step[:: prior.actions]).max())
    if plan.beliefs_at(protocol.horizon - 1) > min(limits.BELIEFS, branches ** (protocol.horizon - 1)):
        return None
    plans = (plan._replace(gap=gap) for gap in range(1, _WIDEST_GAP + 1))
    return next((plan for plan in plans if plan.values <= limits.BELIEFS), None)


def _urns_of(prior: Distribution) -> Urns | None:
    """If something is learnt, and each step draws from one urn."""
    rows, rewards, possible = prior.assumptions.rows, prior.reward_prior, prior.counts > 0
    groups = np.arange(prior.allowed.size).reshape(prior.allowed.shape)
    if isinstance(rewards, Bernoulli) and possible.sum(axis=2).max() == 1:
        successors, masses = possible.argmax(axis=2)[..., None], np.dstack([rewards.failures, rewards.successes])
    elif rewards.is_learnt or not isinstance(rows, Tied | Dirichlet):
        return None
    elif isinstance(rows, Tied):
        successors, masses, groups = rows.outcomes, rows.group_counts[rows.groups], rows.groups
    else:
        successors, masses = np.arange(prior.states), prior.counts
    x, u, outcome = np.nonzero(masses * prior.allowed[..., None])
    if (are_certain := np.count_nonzero(masses, axis=2)[x, u] == 1).all():
        return None
    labels = np.where(are_certain, groups.max() + 1, groups[x, u]) * masses.shape[2] + outcome * ~are_certain
    labels, first, kinds = np.unique(labels, return_index=True, return_inverse=True)  # certain steps are of one kind
    steps = np.empty(len(x), _STEP)
    steps["successor"], steps["kind"] = np.broadcast_to(successors, masses.shape)[x, u, outcome], kinds
    steps["reward"] = outcome if rewards.is_learnt else prior.rewards[x, u, steps["successor"]]
    first_step = np.searchsorted(x * prior.actions + u, range(groups.size + 1))
    return Urns(
        masses[x, u, outcome][first].astype(float), labels // masses.shape[2], first_step, steps, rewards.is_learnt
    )


def solved(plan: Plan, search: Search) -> tuple[Cursor, float]:
    """A cursor, and the optimal score."""
    kinds, horizon = len(plan.urns.mass), plan.protocol.horizon
    below = np.array([[comb(s + j, j + 1) for s in range(horizon + 2)] for j in range(kinds - 1)])
    counts, runs = np.zeros((3, kinds), np.int64), np.zeros((1 + plan.states, horizon))
    protocol = horizon, search.round, search.discount
    lattice = Lattice(plan.urns, below, search.start, *protocol, *counts, np.zeros((kinds, 2)), runs[0], runs[1:])  # type: ignore[call-arg]
    first, places = np.zeros(horizon + 1, np.int64), np.cumsum([plan.working, *map(plan.beliefs_at, plan.kept)])
    first[plan.kept] = places[:-1]
    kept = Values(np.zeros((plan.states, places[-1])).view(cursor.Shared), first)
    _solve(lattice, kept)
    first = np.array([plan.beliefs_before(depth) for depth in range(plan.gap + 2)])
    window = Values(np.zeros((plan.states, first[-1])), first)
    return Cursor(lattice, kept, window, plan.gap, np.zeros(kinds, np.int64), search, search.q), float(kept.table[0, 0])


@inline
def _first_run(sums: Array, depth: int) -> None:
    sums[:] = 0
    sums[-1] = depth


@inline
def _next_run(sums: Array) -> bool:
    for j in range(1, len(sums) - 1):
        if sums[j] < sums[j + 1]:
            sums[j] += 1
            return True
        sums[j] = 0
    return False


@inline
def _foresee(s: Lattice) -> None:
    """Write `ahead` and `chance` for the belief at `sums`."""
    urns, ahead, before, first, total = s.urns, 0, 0, 0, 0.0
    for k in range(len(s.sums) - 2, -1, -1):
        ahead += s.below[k, s.sums[k] + 1] - s.below[k, s.sums[k]]
        s.ahead[k] = ahead
    for k in range(len(s.sums)):
        s.chance[k, 0], before = urns.mass[k] + (s.base[k] + s.sums[k] - before), s.base[k] + s.sums[k]
        total += s.chance[k, 0]
        if k + 1 == len(s.sums) or urns.group[k + 1] != urns.group[k]:
            if not first:
                s.chance[0, 1], s.chance[1, 1] = 1 / total, -1 / total
            for member in range(first, k + 1):
                s.chance[member, 0] /= total
            first, total = k + 1, 0.0


@inline
def _run_q(s: Lattice, pair: int, v: Values, place: int, is_last: bool, length: int) -> None:
    """Write `q` for a run, whose successors by the last kind start at `place`."""
    first, end, q = s.urns.first_step[pair], s.urns.first_step[pair + 1], s.q
    for i in range(length):
        q[i] = 0.0 if first < end else -inf
    for step in s.urns.steps[first:end]:
        later = v.table[step.successor, 0 if is_last else place + s.ahead[step.kind] :]
        discount = s.discount * (not is_last)
        chance, slope, reward = s.chance[step.kind, 0], s.chance[step.kind, 1], step.reward
        for i in range(length):
            q[i] += (chance + slope * i) * (reward + discount * later[i])


@kernel
def _back_up(s: Lattice, v: Values, depth: int) -> None:
    """The values at so many steps from the base, from those of one more."""
    t, states, rank = s.base[-1] + depth, len(s.best), 0
    actions = len(s.urns.first_step) // states
    _first_run(s.sums, depth)
    while True:
        _foresee(s)
        length = s.sums[1] + 1
        for x in range(states):
            best, q = s.best[x], s.q
            for u in range(actions):
                _run_q(s, x * actions + u, v, v.first[depth + 1] + rank, t + 1 == s.horizon, length)
                for i in range(length):
                    best[i] = max(best[i], q[i]) if u else q[i]
        if t % s.round == 0:
            _reset(s, length)
        for x in range(states):
            copy_into(v.table[x, v.first[depth] + rank :][:length], s.best[x])
        rank += length
        if not _next_run(s.sums):
            return


@inline
def _reset(s: Lattice, length: int) -> None:
    """Wherever a round ends, the next begins at the start."""
    for i in range(length):
        mean = 0.0
        for x in range(len(s.start)):
            mean += s.start[x] * s.best[x, i]
        for x in range(len(s.start)):
            s.best[x, i] = mean


@entry
def _solve(s: Lattice, v: Values) -> None:
    for t in range(s.horizon - 1, -1, -1):
        _back_up(s, v, t)


@kernel
def _open_window(c: Cursor) -> None:
    """Solve from the history's belief up to the next step that was kept."""
    s, t = c.lattice, c.sums[-1]
    depth = (s.horizon - t - 1) % c.gap + 1
    copy_into(s.base, c.sums)
    _first_run(s.sums, depth)
    there = c.window.first[depth]
    while t + depth < s.horizon:
        place = c.kept.first[t + depth]
        for j in range(len(s.below)):
            place += s.below[j, s.base[j] + s.sums[j]]
        for x in range(len(s.best)):
            for i in range(s.sums[1] + 1):
                c.window.table[x, there + i] = c.kept.table[x, place + i]
        there += s.sums[1] + 1
        if not _next_run(s.sums):
            break
    for nearer in range(depth - 1, 0, -1):
        _back_up(s, c.window, nearer)


@cursor.restart.register(Cursor)
def _restart(c: Cursor) -> None:
    cursor.restart(c.search)
    c.sums[:] = 0
    c.lattice.base[-1] = -1  # there is no window


@cursor.write_q.register(Cursor)
def _write_q(c: Cursor, x: int) -> None:
    s, t = c.lattice, c.search.steps[0]
    if t != c.sums[-1] or t >= s.horizon:
        cursor.write_q(c.search, x)
        return
    if s.base[-1] < 0 or (s.horizon - 1 - t) // c.gap != (s.horizon - 1 - s.base[-1]) // c.gap:
        _open_window(c)
    place = c.window.first[t + 1 - s.base[-1]]
    for k in range(len(c.sums)):
        s.sums[k] = c.sums[k] - s.base[k]
    for j in range(len(s.below)):
        place += s.below[j, s.sums[j]]
    _foresee(s)
    for u in range(len(c.q)):
        _run_q(s, x * len(c.q) + u, c.window, place, t + 1 == s.horizon, 1)
        c.q[u] = s.q[0]


@cursor.advance.register(Cursor)
def _advance(c: Cursor, x: int, u: int, y: int, reward: float) -> bool:
    urns, pair = c.lattice.urns, x * len(c.q) + u
    for step in urns.steps[urns.first_step[pair] : urns.first_step[pair + 1]]:
        if step.successor == y and (step.reward == reward or not urns.are_coins):
            for k in range(step.kind, len(c.sums)):
                c.sums[k] += 1
    return cursor.advance(c.search, x, u, y, reward)
