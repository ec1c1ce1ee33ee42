import copy
from itertools import islice

import numpy as np
import pytest

import brlbench
from brlbench.agents import BAMCP, BEB, BFS3, BOLT, BOSS, OPPS, PSRL, EGreedy, Formula, Random
from brlbench.engine.loop import Play
from brlbench.engine.outcomes import measure
from brlbench.engine.pool import draw_block
from brlbench.engine.procedure import Tuning
from brlbench.engine.setting import Curves, Setting
from brlbench.protocol import Protocol
from brlbench.tuning.search import Search
from brlbench.tuning.tally import Tally

GC = brlbench.distribution("GC")


class Sticky(brlbench.Agent):
    """Plain Python: random until it has observed 30 steps, then always action 0."""

    def start(self, prior, discount, rng):
        return StickyLearner(rng)


class StickyLearner:
    def __init__(self, rng):
        self.rng, self.steps = rng, 0

    def act(self, state):
        return self.rng.integers(2) if self.steps < 30 else 0

    def observe(self, state, action, next_state):
        self.steps += 1


def run(agent, episodes, curves=None, test=GC):
    prior = brlbench.Distribution(np.ones(test.counts.shape), test.rewards)
    return measure(agent, Setting(test, prior, 1, Protocol(0.95, 50), curves), episodes, draw_block)


AGENTS = [Random(), Formula(formula="Qself"), BOLT(eta=1), BAMCP(simulations=5), BOSS(), Sticky()]
AGENTS += [BEB(beta=1), BFS3(trajectories=4, branching=2, depth=3)]


@pytest.mark.parametrize("agent", AGENTS, ids=repr)
def test_an_episode_owes_nothing_to_its_batch_or_to_curves(agent):
    whole, part = (
        run(agent, range(1015, 1035)),
        run(agent, range(1022, 1027), Curves(points=7, tests=3, test_steps=20)),
    )
    for name in ("discounted_return", "total_reward", "controls", "optimal_value"):
        assert whole[name][7:12].tolist() == part[name].tolist()
    assert part["curve_reward"][:, -1].tolist() == part["total_reward"].tolist()


def test_the_frozen_policy_does_not_learn():
    loop = brlbench.distribution("double_loop")
    frozen = run(Sticky(), range(8), Curves(points=1, tests=2, test_steps=500), loop)["curve_frozen_return"]
    assert len(set(frozen[:, 0])) == 8  # at step 25 it is still random, and stays so
    np.testing.assert_allclose(frozen[:, 1], 0.95**4 / (1 - 0.95**5))


def test_models_are_counted_for_the_learner_alone():
    assert run(PSRL(), range(1), Curves(points=5, tests=5))["curve_models"].tolist() == [[0.1] * 5]


def test_frozen_tests_are_off_the_agents_clock():
    setting = Setting(GC, GC, 1, Protocol(0.95, 50))
    episode = Play(PSRL(), setting, range(1), draw_block(setting, 0).mdps.part(slice(1)))
    episode.advance(10)
    before = episode.seconds
    episode.test_frozen(1000)
    assert episode.seconds == before > 0


def test_agents_that_choose_alike_share_their_luck():
    alone = brlbench.Distribution(GC.counts[:, :1], GC.rewards[:, :1])
    assert (
        run(Random(), range(9), test=alone)["total_reward"].tolist()
        == run(PSRL(), range(9), test=alone)["total_reward"].tolist()
    )


def test_start_probabilities_and_undiscounted_optimal_values():
    islands = brlbench.Distribution(probabilities=np.eye(2)[:, None], rewards=[1, 3], start=[0.25, 0.75])
    outcomes = measure(Random(), Setting(islands, islands, 1, Protocol(1, 10)), range(4000), draw_block)
    assert outcomes["discounted_return"].tolist() == outcomes["optimal_value"].tolist()
    assert outcomes["discounted_return"].mean() == pytest.approx(25, abs=0.6)


@pytest.mark.parametrize("search", ["halving", "ucb1", "race"])
def test_tuning_finds_the_best_candidate(search):
    agent = EGreedy(epsilon={"tune": [1, 0.6, 0, 0.8]})
    score = brlbench.evaluate(agent, test="GC", episodes=60, tuning={"pulls": 20_000, "search": search})
    assert score.agent == EGreedy(epsilon=0)
    assert score.returns.tolist() == brlbench.evaluate(score.agent, test="GC", episodes=60).returns.tolist()
    assert score.offline_seconds > 0


def test_ucb1_with_pulls_computed_ahead_is_plain_ucb1():
    search = Search(OPPS(max_length=2), Setting(GC, GC, 1, Protocol(0.95, 238)), Tuning(pulls=3000, search="ucb1"))
    rewards = np.array([search.pull(i, range(600), f"ucb1 {i}")[0] for i in range(12)])
    pulls, total = np.ones(12, int), rewards[:, 0].copy()
    for n in range(12, 3000):
        arm = np.argmax(total / pulls + 660 * np.sqrt(np.log(n) / pulls))
        total[arm] += rewards[arm, pulls[arm]]
        pulls[arm] += 1
    assert search.run().pulls.tolist() == pulls.tolist()


@pytest.mark.parametrize("method", ["halving", "ucb1", "race"])
@pytest.mark.parametrize("stop", [1, 12, 17])
def test_a_search_resumes_from_its_tally(method, stop):
    search = Search(OPPS(max_length=2), Setting(GC, GC, 1, Protocol(0.95, 50)), Tuning(pulls=3000, search=method))

    def pull_all(tasks):
        return (search.pull(*task) for task in tasks)

    tally = Tally.blank(12)
    assert len(list(islice(search.steps(tally, pull_all), stop))) == stop
    resumed, whole = copy.deepcopy(tally), search.run()
    list(search.steps(resumed, pull_all))
    assert (resumed.total.tolist(), resumed.ranking().tolist()) == (whole.total.tolist(), whole.ranking().tolist())
    assert whole.pulls.sum() == pytest.approx(3000, rel=0.01)


def test_start_runs_the_offline_step_and_checks_its_arguments():
    learner = BOLT(eta={"tune": [0, 1]}).start(GC, 0.9, np.random.default_rng(0))
    assert learner.act(4) in range(3)
    with pytest.raises(brlbench.Error, match="not a state"):
        learner.observe(0, 0, 5)
    with pytest.raises(brlbench.Error, match="illegal action -1"):
        learner.observe(0, -1, 0)
