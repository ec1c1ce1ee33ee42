"""Each episode of a user's agent starts afresh, or the agent is refused."""

import random
import sys
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import compute_here, pieces, write_study
from pydantic import PrivateAttr

import brlbench
from brlbench import Error
from brlbench.pipeline.verify import replay_samples
from brlbench.report.caveats import unrepeatable_agents

pytestmark = pytest.mark.filterwarnings("ignore:with fewer")

SEEN, NET, CACHE = [], [1], {}


class Acts:
    def __init__(self, choose):
        self.act = lambda state: choose()

    def observe(self, state, action, next_state):
        pass


def evaluate(agent, episodes=40, **keys):
    return brlbench.evaluate(agent, test="chain", prior="flat", episodes=episodes, horizon=30, **keys)


class Late(brlbench.Agent):
    after: int = 30

    def start(self, prior, discount, rng):
        SEEN.append(0)
        return Acts(lambda: int(len(SEEN) > self.after))


class Alternates(brlbench.Agent):
    _episodes: int = PrivateAttr(0)

    def start(self, prior, discount, rng):
        self._episodes += 1
        return Acts(lambda: self._episodes % 2)


Memory = namedtuple("Memory", "steps")


class Forgetful(brlbench.CompiledAgent):
    def allocate(self, prior, discount):
        return Memory(np.zeros(1))

    @staticmethod
    def reset(memory, rng):
        pass

    @staticmethod
    def act(memory, state, rng):
        return int(memory.steps[0] > 900)

    @staticmethod
    def observe(memory, state, action, next_state, rng):
        memory.steps[0] += 1


@pytest.mark.parametrize(
    ("agent", "advice"),
    [
        (Late(), "`start`"),
        (Late(after={"tune": [5, 6]}), "`start`"),
        (Alternates(), "`start`"),
        (Forgetful(), "`reset`"),
    ],
    ids=["late", "in a search", "on self", "compiled"],
)
def test_an_agent_that_remembers_is_refused(agent, advice):
    SEEN.clear()
    with pytest.raises(Error, match=rf"{type(agent).__name__}\(.*\) remembers earlier episodes.*{advice}"):
        evaluate(agent, 41, tuning={"pulls": 20})


class Global(brlbench.Agent):
    def start(self, prior, discount, rng):
        CACHE.setdefault("actions", prior.actions)
        return Acts(lambda: (random.randrange(2) + np.random.randint(2)) % CACHE["actions"])


def test_global_generators_are_seeded_for_each_episode_and_put_back():
    random.seed(5), np.random.seed(5)
    expected = random.random(), np.random.random()
    random.seed(5), np.random.seed(5)
    returns = evaluate(Global()).returns
    assert (random.random(), np.random.random()) == expected
    curved = brlbench.compare([Global()], test="chain", prior="flat", episodes=20, horizon=30, curves={"test_steps": 5})
    assert curved.episodes["discounted_return"].tolist() == returns[:20].tolist() and len(set(returns)) > 20


def test_torch_is_seeded_even_if_start_imports_it(monkeypatch):
    source = random.Random()
    torch = SimpleNamespace(
        default_generator=SimpleNamespace(manual_seed=source.seed),
        cuda=SimpleNamespace(is_initialized=lambda: False),
        get_rng_state=source.getstate,
        set_rng_state=source.setstate,
    )

    class Torchy(brlbench.Agent):
        def start(self, prior, discount, rng):
            monkeypatch.setitem(sys.modules, "torch", torch)
            return Acts(lambda: source.randrange(2))

    monkeypatch.delitem(sys.modules, "torch", raising=False)
    first, state = evaluate(Torchy()).returns, source.getstate()
    assert evaluate(Torchy()).returns.tolist() == first.tolist() and source.getstate() == state


CODE = """
import os, threading
import brlbench

LOCK, SEEN, NET = threading.Lock(), [], [1]

class Acts:
    def __init__(self, choose): self.act = lambda state: choose()
    def observe(self, state, action, next_state): pass

class Noisy(brlbench.Agent):
    def start(self, prior, discount, rng):
        return Acts(lambda: os.urandom(1)[0] % int(os.environ.get("SIDES", 2)))

class Late(brlbench.Agent):
    def start(self, prior, discount, rng):
        SEEN.append(0)
        return Acts(lambda: int(len(SEEN) > 12))

class Leaks(brlbench.TrainedAgent):
    def train(self, prior, discount, rng):
        NET[0] = 0
        return {}
    def start(self, prior, discount, rng):
        return Acts(lambda: NET[0])
"""


def run(folder, agent):
    text = f"{{tests: chain, priors: flat, episodes: 40, horizon: 30, agents: 'x.py:{agent}'}}"
    return brlbench.load(compute_here(write_study(folder, text, {"x.py": CODE}), folder))


@pytest.mark.parametrize(("agent", "cause"), [("Late", "remembers"), ("Leaks", "keeps something from `train`")])
@pytest.mark.ci
def test_a_study_refuses_them_too(tmp_path, agent, cause):
    with pytest.raises(Error, match=cause):
        run(tmp_path, agent)


def test_an_agent_that_differs_between_fresh_starts_runs_and_is_not_replayed(tmp_path, monkeypatch):
    results, saved = run(tmp_path, "Noisy"), pieces(tmp_path)
    assert unrepeatable_agents(results) == ["Noisy"]
    assert [different for _, different in replay_samples(results.archive, 3, run_code=True)] == [None]
    with pytest.raises(Error, match="cannot be replayed"):
        results.replay(results.plan.cells[0].id, 0, Global)
    run(tmp_path, "Noisy")
    assert pieces(tmp_path) == saved
    monkeypatch.setenv("SIDES", "1")
    assert not unrepeatable_agents(run(tmp_path, "Noisy"))


class Leaks(brlbench.TrainedAgent):
    place: str
    _net: list = PrivateAttr(default_factory=lambda: [1])

    def train(self, prior, discount, rng):
        {"module": NET, "self": self._net, "log": SEEN}[self.place][:] = [0]
        return {"draw": np.random.random()}

    def start(self, prior, discount, rng):
        return Acts(lambda: NET[0] * self._net[0])


@pytest.mark.parametrize("place", ["module", "self"])
def test_what_train_leaves_outside_its_arrays_is_refused(monkeypatch, place):
    monkeypatch.setitem(globals(), "NET", [1])
    with pytest.raises(Error, match=r"keeps something from `train`.*self\.trained"):
        evaluate(Leaks(place=place))


def test_train_may_keep_what_changes_no_action_and_its_global_draws_are_seeded():
    SEEN.clear()
    assert len({float(evaluate(Leaks(place="log")).agent.trained["draw"]) for _ in range(2)}) == 1
