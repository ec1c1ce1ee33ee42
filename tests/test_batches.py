"""Batched learners, and learners that cannot be copied."""

import threading
import time

import numpy as np
import pytest

import brlbench
from brlbench import Error
from brlbench.engine.outcomes import TIMINGS, join, measure
from brlbench.engine.pool import draw_block
from brlbench.engine.procedure import Procedure
from brlbench.engine.setting import Curves

pytestmark = pytest.mark.filterwarnings("error", "ignore:with fewer")


class Stay:
    """Keeps an action while it pays, and draws another when it does not."""

    def __init__(self, actions, rng, lock):
        self.actions, self.rng, self.lock, self.paid, self.last = actions, rng, lock, False, 0

    def act(self, state):
        self.last = self.last if self.paid else (state + self.rng.integers(self.actions)) % self.actions
        return self.last

    def observe(self, state, action, next_state, reward):
        self.paid = reward > 0 and next_state >= state


class Many:
    def __init__(self, learners):
        self.learners = learners

    def act(self, states):
        return [learner.act(state) for learner, state in zip(self.learners, states, strict=True)]

    def observe(self, states, actions, next_states, reward):
        for learner, *step in zip(self.learners, states, actions, next_states, reward, strict=True):
            learner.observe(*step)


class Single(brlbench.Agent):
    locked: bool = False

    def start(self, prior, discount, rng):
        return Stay(prior.actions, rng, self.locked and threading.Lock())


class Batch(Single):
    def start_batch(self, prior, discount, rngs):
        return Many([self.start(prior, discount, rng) for rng in rngs])


def numbers(agent, *ranges, test="GC", curves=None, **protocol):
    test = brlbench.distribution(test)
    setting = Procedure(horizon=7, **protocol).setting(test, test, curves)
    outcomes = join(measure(agent, setting, episodes, draw_block) for episodes in ranges)
    return {
        name: values.tolist() for name, values in outcomes.items() if name not in TIMINGS and name != "curve_models"
    }


@pytest.mark.parametrize("test", ["GC", {"bandit": 3}])
def test_batching_and_copying_change_no_number(test):
    protocol = {"test": test, "curves": Curves(points=3, tests=2, test_steps=5), "reset_every": 3}
    single = numbers(Single(), range(250, 262), **protocol)
    assert len(set(single["discounted_return"])) > 3
    for agent in (Single(locked=True), Batch(), Batch(locked=True)):
        assert numbers(agent, range(250, 262), **protocol) == single


class Mixing(brlbench.Agent):
    """Each action depends on the whole batch, as rounding can."""

    def start_batch(self, prior, discount, rngs):
        return Mixer(rngs[0])


class Mixer:
    def __init__(self, rng):
        self.rng = rng

    def act(self, states):
        return (states.sum() + self.rng.integers(3, size=len(states))) % 3

    def observe(self, states, actions, next_states):
        pass


def test_batches_are_the_same_however_the_episodes_are_cut():
    whole = numbers(Mixing(), range(600))
    assert numbers(Mixing(), range(1), range(1, 300), range(300, 600)) == whole
    assert numbers(Mixing(), range(100))["discounted_return"] == whole["discounted_return"][:100]


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        (lambda n: np.full(n, "1"), "episode 0, step 0: .*256 integer actions, not <U1"),
        (lambda n: 0, r"not int64 of shape \(\)"),
        (lambda n: 3 * (np.arange(n) == 5), "episode 5, step 0: illegal action 3"),
    ],
)
def test_a_batch_of_bad_actions_is_reported(monkeypatch, actions, cause):
    monkeypatch.setattr(Mixer, "act", lambda _, states: actions(len(states)))
    with pytest.raises(Error, match=cause):
        brlbench.evaluate(Mixing(), test="GC", episodes=10)


def test_a_batch_must_see_unknown_rewards():
    with pytest.raises(Error, match="argument `reward`"):
        brlbench.evaluate(Mixing(), test={"bandit": 3}, episodes=10)


def test_an_older_agent_that_happens_to_have_these_names_is_left_alone():
    class Old(brlbench.Agent):
        repeats: int = 3
        locked: bool = False
        start = Single.start

        def start_batch(self, data):
            raise AssertionError

        train = start_batch

    assert numbers(Old(), range(5)) == numbers(Single(), range(5))


def test_work_on_a_librarys_threads_counts_as_online_time():
    def spin():
        while time.thread_time() < 0.02:
            pass

    class Threaded(Single):
        def start(self, prior, discount, rng):
            (thread := threading.Thread(target=spin)).start()
            thread.join()
            return super().start(prior, discount, rng)

    assert brlbench.evaluate(Threaded(), test="GC", episodes=2, horizon=1).online_seconds > 0.015
