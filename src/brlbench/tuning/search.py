"""The offline search among an agent's candidates. A pull is one episode on a fresh MDP from the prior.

A search is a generator that fills in a tally, and yields whenever that tally could be saved and resumed.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import ceil, log, log2, sqrt

import numpy as np

from brlbench import limits
from brlbench.arrays import Array
from brlbench.contract.agent import Agent
from brlbench.contract.arguments import told_to
from brlbench.contract.hooks import demands_of
from brlbench.engine.controls import controls
from brlbench.engine.fresh_starts import Watch
from brlbench.engine.loop import Play, lanes_of
from brlbench.engine.measures import MEASURES
from brlbench.engine.outcomes import batch_size
from brlbench.engine.pool import block_size, split
from brlbench.engine.procedure import Procedure, Tuning
from brlbench.engine.setting import Setting
from brlbench.engine.stakes import search_stakes, stake_in
from brlbench.kernels import streams
from brlbench.kernels.clock import stopwatch
from brlbench.kernels.jit import entry
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol
from brlbench.tuning.space import space_of
from brlbench.tuning.tally import Tally

_UCB1_SCALE = 3.3  # of the range of returns: the paper's 660 on the chains
_STEPS_PER_TASK = 256 * 1024
_SECONDS_PER_TASK = 1.0
_MOST_AHEAD = 512
_MOST_KEPT = 1_100  # candidates whose every pull halving keeps, so that their gaps can be paired
_SPARE_PULLS = 4  # past an equal share of what is left: starting a batch costs about as much

# Maps `Search.pull` over its arguments, in order, on any number of ranks.
PullAll = Callable[[list[tuple[int, range, str]]], Iterator[tuple[Array, float]]]


class Search:
    def __init__(self, agent: Agent, setting: Setting, tuning: Tuning, watch: Watch | None = None) -> None:
        self.space, self._watch = space_of(agent), watch or Watch()
        effort = self.space.effort(tuning)
        self.method, self.budget = effort["search"], effort["pulls"]
        self.choices, self.candidates = self.space.choices(self.budget), self.space.candidates(self.budget)
        self.setting = replace(setting, test=setting.prior, curves=None, exact=False)
        self._measure = MEASURES[setting.measure]

    def pull(self, candidate: int, episodes: range, phase: str) -> tuple[Array, float]:
        """What `Tally.add` takes, and the core time."""
        agent, setting, parts, seconds = self.candidates[candidate], self.setting, [], 0.0
        for batch in split(episodes, min(batch_size(agent, setting), block_size(setting.prior))):
            keys = streams.keys(streams.root(setting.seed, "mdp", phase), batch)
            elapsed = stopwatch()
            mdps, seconds = setting.prior.draw_mdps(keys), seconds + elapsed()
            run, elapsed = Play(agent, setting, batch, mdps, phase), stopwatch()
            seconds += 0 if batch.start else run.setup_seconds  # a candidate needs its tables only once
            run.advance(setting.protocol.horizon)
            luck = controls(setting, run.mdps, run.env) if self.method == "race" else None
            seconds += elapsed()
            self._watch.see(run)
            gains = self._measure.sign * self._measure.of(run)
            parts.append(gains if luck is None else np.column_stack([gains, luck]))
        return np.concatenate(parts), seconds

    def steps(self, tally: Tally, pull_all: PullAll) -> Iterator[None]:
        """Go on from `tally`."""
        if len(self.candidates) > 1:
            yield from self._ucb1(tally) if self.method == "ucb1" else self._halving(tally, pull_all)

    def run(self) -> Tally:
        tally = Tally.blank(len(self.candidates))
        if len(self.candidates) > 1:
            tally.stake = stake_in(search_stakes(self.setting), "search")
        for _ in self.steps(tally, lambda tasks: (self.pull(*task) for task in tasks)):
            pass
        return tally

    def winner(self, tally: Tally) -> Agent:
        return self.candidates[tally.ranking()[0]]

    def _task_size(self, candidate: int) -> int:
        agent, horizon = self.candidates[candidate], self.setting.protocol.horizon
        affordable = _SECONDS_PER_TASK / (
            horizon * demands_of(agent, self.setting.prior, self.setting.protocol).seconds_per_step
        )
        lanes = lanes_of(agent, self.setting)
        return lanes * max(1, int(min(affordable, _STEPS_PER_TASK / horizon)) // lanes)

    def _halving(self, tally: Tally, pull_all: PullAll) -> Iterator[None]:
        """Each round spends an equal share on the same MDPs for all survivors, and keeps the better half.

        A race does the same, but ranks on gains that are adjusted by their controls.
        """
        rounds, survivors, target = ceil(log2(len(self.candidates))), len(self.candidates), 0
        is_small = survivors <= _MOST_KEPT and self.budget <= limits.RACE_PULLS
        keeps = self.method == "race" or (is_small and (bool(tally.kept) or not tally.pulls.any()))
        for number in range(rounds):
            target += max(1, self.budget // (rounds * survivors))
            survivors = ceil(survivors / 2)
            if tally.rounds.max() > number:
                continue
            alive = np.flatnonzero(tally.rounds == number)
            tasks = [
                (int(candidate), episodes, self.method)
                for candidate in alive
                for episodes in split(range(tally.pulls[candidate], target), self._task_size(int(candidate)))
                if episodes
            ]
            for (candidate, _, _), (pulled, seconds) in zip(tasks, pull_all(tasks), strict=True):
                tally.add(candidate, pulled.reshape(len(pulled), -1) if keeps else pulled)
                tally.seconds[candidate] += seconds
                yield
            merits = tally.adjust_totals(alive) if self.method == "race" else tally.total[alive]
            tally.rounds[alive[np.argsort(-merits, kind="stable")[:survivors]]] += 1

    def _ucb1(self, tally: Tally) -> Iterator[None]:
        """Each candidate's pulls are an independent sequence, so they can be computed ahead in batches."""
        prior, horizon = self.setting.prior, self.setting.protocol.horizon
        rewards = prior.reward_prior.extent
        discount = self.setting.protocol.discount if self._measure.is_discounted else 1
        scale = _UCB1_SCALE * float(np.ptp(rewards)) * (1 / (1 - discount) if discount < 1 else horizon)
        count = len(self.candidates)
        budget = max(self.budget, count)
        ahead, ready = np.zeros((count, min(budget // count, _MOST_AHEAD))), np.zeros(count, np.int64)
        sums = tally.pulls, tally.total, tally.squares
        while (candidate := _spend(sums, ahead, ready, np.zeros((2, count)), budget, scale)) >= 0:
            share = int(budget - tally.pulls.sum()) // count + _SPARE_PULLS
            first, size = int(tally.pulls[candidate]), min(share, ahead.shape[1], self._task_size(candidate))
            pulled, seconds = self.pull(candidate, range(first, first + size), f"ucb1 {candidate}")
            ahead[candidate, :size], ready[candidate] = pulled[::-1], size
            tally.seconds[candidate] += seconds
            yield


@entry
def _spend(sums: tuple[Array, ...], ahead: Array, ready: Array, scratch: Array, budget: int, scale: float) -> int:
    """Run UCB1 on the pulls computed ahead. Gives the candidate that has run out, or −1 at the end."""
    pulls, total, squares = sums
    mean, spread, spent = scratch[0], scratch[1], 0
    for i in range(len(pulls)):
        spent += pulls[i]
        mean[i], spread[i] = (total[i] / pulls[i], 1 / sqrt(pulls[i])) if pulls[i] else (np.inf, 0.0)
    for n in range(spent, budget):
        bonus, best, highest = scale * sqrt(log(max(n, 1))), 0, -np.inf
        for i in range(len(pulls)):
            if mean[i] + bonus * spread[i] > highest:
                best, highest = i, mean[i] + bonus * spread[i]
        if not ready[best]:
            return best
        ready[best] -= 1
        total[best] += ahead[best, ready[best]]
        squares[best] += ahead[best, ready[best]] ** 2
        pulls[best] += 1
        mean[best], spread[best] = total[best] / pulls[best], 1 / sqrt(pulls[best])
    return -1


def after_default_search(agent: Agent, prior: Distribution, protocol: Protocol, rng: np.random.Generator) -> Agent:
    """For `start`, which has no study to say what effort."""
    if not space_of(agent).needs_search:
        return agent
    keys = Procedure(seed=int(rng.integers(2**63)), **told_to(after_default_search, protocol))
    search = Search(agent, keys.setting(prior, prior), Tuning())
    return search.winner(search.run())
