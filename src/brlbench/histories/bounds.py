"""The two ends of a share: what random play scores on a test, and the best that is known to be possible."""

from contextlib import suppress
from functools import lru_cache

import numpy as np

from brlbench.agents.optimal import Optimal, optimal_score
from brlbench.agents.random import Random
from brlbench.engine.outcomes import measure
from brlbench.engine.pool import draw_block
from brlbench.engine.samples import samples_of
from brlbench.engine.setting import Setting
from brlbench.engine.stakes import stakes_of
from brlbench.errors import Error
from brlbench.hidden.walks import BEAM, best_walks, objection_to_walks
from brlbench.problems.distribution import Distribution
from brlbench.problems.mixture import Drawn, Mixture, mixture_of
from brlbench.problems.problem import Problem
from brlbench.protocol import Protocol
from brlbench.stats.intervals import Estimate
from brlbench.study.suite import VERSION, references

_RANDOM_EPISODES = 100_000
_PAIRS_AT_ONCE = 2**17


@lru_cache(8)
def exact_belief(test: Problem, protocol: Protocol) -> Distribution | None:
    """The test as a prior, if its optimum can be found exactly. One fixed MDP is a mixture of one."""
    if isinstance(test, Distribution) and test.matching_belief:
        with suppress(Error):
            Optimal().check(belief := mixture_of([test]) if test.is_one_mdp else test, protocol)
            return belief
    return None


def ends_of_share(setting: Setting) -> tuple[Estimate, Estimate]:
    """Random play, and the exact optimum or else a floor under it: the suite's, or in a room the best search found."""
    test, protocol = setting.test, setting.protocol
    if belief := exact_belief(test, protocol):
        return random_score(setting), Estimate(float(optimal_score(belief, protocol)), 0.0)
    for stored in references(VERSION).values():
        if (stored.test_digest, stored.protocol) == (test.digest, protocol):
            return stored.random, stored.best
    if isinstance(test, Mixture) and not objection_to_walks(test, protocol):
        return random_score(setting), Estimate(float(best_walks(test, protocol, BEAM).score), 0.0)
    return Estimate(), Estimate()


def random_score(setting: Setting) -> Estimate:
    """Exact for a mixture."""
    test, protocol = exact_belief(setting.test, setting.protocol) or setting.test, setting.protocol
    if not isinstance(test, Mixture):
        played = measure(Random(), setting, range(_RANDOM_EPISODES), draw_block)
        return samples_of(played, stakes_of(setting))["adjusted_return"].estimate()
    parts = np.array_split(range(len(test.weights)), test.weighted.table.variant.size // _PAIRS_AT_ONCE + 1)
    in_a_round = sum(_random_rewards(test.drawn(part), test.weights[part], protocol.round) for part in parts)
    steps = np.arange(protocol.horizon)
    return Estimate(float((np.resize(in_a_round, len(steps)) * float(protocol.discount) ** steps).sum()), 0.0)


def _random_rewards(drawn: Drawn, weights: np.ndarray, steps: int) -> np.ndarray:
    """[step]: the expected reward, from the chance of being in each state of each hypothesis."""
    (mdp, pair, _, outcome), rows, allowed = drawn.outcomes(), drawn.table.variants, drawn.allowed[0]
    chance = (allowed / allowed.sum(axis=1, keepdims=True)).ravel()[pair] * rows.chance[outcome]
    here, there = mdp * len(allowed) + [pair // allowed.shape[1], rows.successor[outcome]]
    mass, rewards = np.outer(weights, drawn.start).ravel(), np.empty(steps)
    expected = np.bincount(here, chance * rows.reward[outcome], len(mass))
    for t in range(steps):
        rewards[t], mass = (mass * expected).sum(), np.bincount(there, mass[here] * chance, len(mass))
    return rewards
