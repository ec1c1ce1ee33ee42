import runpy
from typing import NamedTuple

import numpy as np
import pytest
from conftest import ROOT, write_study

import brlbench
from brlbench import Error, compiled
from brlbench.agents import EGreedy
from brlbench.study.expand import read_study

pytestmark = pytest.mark.filterwarnings("ignore:with fewer")

AGENT = """
    import brlbench

    class Fixed(brlbench.Agent):
        action: int = 0
        weights: list[float] = []

        def start(self, prior, discount, rng):
            return self

        def act(self, state):
            return self.action

        def observe(self, state, action, next_state):
            pass
"""


class Faulty(brlbench.Agent):
    fault: str

    def start(self, prior, discount, rng):
        return FaultyLearner(self.fault)


class FaultyLearner:
    def __init__(self, fault):
        self.actions = iter([0, 0, 0, {"illegal": 3, "negative": -1, "float": 1.0}.get(fault)])

    def act(self, state):
        action = next(self.actions)
        return 1 // 0 if action is None else action

    def observe(self, state, action, next_state):
        pass


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("illegal", "illegal action 3"),
        ("negative", "illegal action -1"),
        ("float", "act returned 1.0"),
        ("raises", r"ZeroDivisionError.*test_own_agents.py, line \d+"),
    ],
)
def test_a_fault_is_reported_with_agent_episode_and_step(fault, cause):
    with pytest.raises(Error, match=f"Faulty.*episode 0, step 3: .*{cause}"):
        brlbench.evaluate(Faulty(fault=fault), test="GC")


class Memory(NamedTuple):
    model: object
    counts: np.ndarray
    steps: np.ndarray


class Resolver(brlbench.CompiledAgent):
    """Greedy by solving afresh, until an illegal action at its 100th step."""

    def allocate(self, prior, discount):
        return Memory(compiled.mean_model(prior, discount), prior.counts.copy(), np.zeros(1, int))

    @staticmethod
    def reset(memory, rng):
        pass

    @staticmethod
    def act(memory, state, rng):
        q = compiled.solve(memory.model, memory.counts / 2, memory.model.belief.rewards)
        return 7 if memory.steps[0] == 100 else compiled.argmax(q[state], rng)

    @staticmethod
    def observe(memory, state, action, next_state, rng):
        memory.steps[0] += 1


def test_a_compiled_agent_can_solve_and_is_checked_too():
    prior = brlbench.Distribution([[[2, 0], [0, 2]], [[2, 0], [1, 1]]], [1, 5])
    assert Resolver().start(prior, 0.9, np.random.default_rng(0)).act(0) == 1
    with pytest.raises(Error, match="episode 2, step 20: illegal action 7"):
        brlbench.evaluate(Resolver(), test=prior, horizon=40)


@pytest.mark.ci
def test_the_examples_agents_are_one_agent_in_two_forms():
    plain = runpy.run_path(ROOT / "examples/python_agent.py")["CountBonus"]
    fast = runpy.run_path(ROOT / "examples/compiled_agent.py")["FastCountBonus"]
    counts = np.random.default_rng(0).uniform(1, 2, (5, 3, 5))  # no ties, so no randomness
    prior = brlbench.Distribution(counts, brlbench.distribution("GC").rewards)

    def returns(agent):
        return brlbench.evaluate(agent, test="GC", prior=prior, episodes=5, horizon=60).returns.tolist()

    assert returns(plain(bonus=3)) == returns(fast(bonus=3)) != returns(EGreedy()) == returns(fast(bonus=0))


@pytest.mark.ci
def test_frozen_lake_is_learnt():
    successes = runpy.run_path(ROOT / "examples/frozen_lake.py")["successes"]
    assert np.mean(successes[-1000:]) > 0.5 > np.mean(successes[:100])


def test_a_list_parameter_is_no_grid_and_edits_change_only_that_agents_key(tmp_path):
    text = "{tests: GC, agents: [random, {type: 'mine.py:Fixed', action: [0, 1], weights: [1, 2], files: notes.txt}]}"

    def keys(agent, notes):
        return [
            cell.key for cell in read_study(write_study(tmp_path, text, {"mine.py": agent, "notes.txt": notes})).cells
        ]

    first = keys(AGENT, "a")
    assert len(first) == 3
    for edited in (keys(AGENT.replace("pass", "..."), "a"), keys(AGENT, "b")):
        assert [a == b for a, b in zip(first, edited, strict=True)] == [True, False, False]


def test_modules_that_an_agent_imports_are_archived_and_editing_one_changes_its_key(tmp_path):
    helpers = {"agents/knob.py": "from parts import dial", "agents/parts/dial.py": "from . import spring"}
    files = helpers | {"agents/mine.py": AGENT + "    import knob", "agents/unused.py": ""}
    first, edited = (
        read_study(
            write_study(tmp_path, "{tests: GC, agents: 'agents/mine.py:Fixed'}", files | {"agents/parts/spring.py": k})
        )
        for k in ("K = 1", "K = 2")
    )
    assert set(first.files) == {"agents/mine.py", "agents/parts/spring.py", *helpers}
    assert first.cells[0].key != edited.cells[0].key


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("1 +", "SyntaxError"),
        ("import nowhere", r"nowhere.*mine.py, line 1"),
        ("class Fixd: pass", "did you mean 'Fixd'"),
        ("Fixed = 1", "subclass"),
    ],
)
def test_an_agent_that_cannot_be_loaded_says_why(tmp_path, code, message):
    with pytest.raises(Error, match=message):
        read_study(write_study(tmp_path, "{tests: GC, agents: 'mine.py:Fixed'}", {"mine.py": code}))


def test_an_agent_from_a_package_is_tuned_and_replayed_only_with_its_class(archive_of):
    path = archive_of(
        "{tests: chain, priors: vague, episodes: 3, tuning: {pulls: 4},"
        " agents: {type: 'lab.fixed:Fixed', action: {tune: [1, 0]}}}",
        {"lab/__init__.py": "", "lab/fixed.py": AGENT},
    )
    Fixed = runpy.run_path(path.parent / "lab/fixed.py")["Fixed"]

    results = brlbench.load(path)
    cell = results.summary["cell"][0]
    with pytest.raises(Error, match="never run"):
        results.agent(cell)
    replay = results.replay(cell, 2, Fixed)
    assert set(replay.steps["action"]) == {results.agent(cell, Fixed).action}
    assert replay.discounted_return == results.episodes["discounted_return"][2]

    class Edited(Fixed):
        def start(self, prior, discount, rng):
            return brlbench.agents.Random().start(prior, discount, rng)

    with pytest.warns(UserWarning, match="not the archived episode"):
        results.replay(cell, 2, Edited)
    with pytest.raises(Error, match="not an instance"):
        results.replay(cell, 2, Fixed())
