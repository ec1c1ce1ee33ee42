"""MDPs as users bring them. The expected values are V* at γ = 0.95, from plain value iteration elsewhere."""

import re
import warnings

import gymnasium
import numpy as np
import pytest
from conftest import write_study
from hypothesis import given, settings
from scipy.sparse import csr_matrix
from test_domains import as_dat
from test_study import WORDS, gives_a_result_or_our_error, mutations

import brlbench
from brlbench import Distribution, Error
from brlbench.agents import Random
from brlbench.problems.edge_list import read_edge_list
from brlbench.study.expand import read_study

pytestmark = pytest.mark.filterwarnings("ignore:with fewer")

EDGES = """\
idstatefrom,idaction,idstateto,probability,reward
0,0,0,0.7,10
0,0,1,0.3,10
0,1,0,1,6
1,0,1,0.6,7
1,0,2,0.4,2
1,1,0,0.9,1
1,1,1,0.1,1
2,0,0,1,-15
"""
SPREADSHEET = (
    "\ufeffState;Action;Next state;Probability;Reward\r\nnew;run;new;0,7;10\r\nnew;run;worn;0,3;10\r\n"
    "new;service;new;1;6\r\n;;;;\r\nworn;run;worn;0,6;7\r\nworn;run;broken;0,4;2\r\nworn;service;new;0,9;1\r\n"
    "worn;service;worn;0,1;1\r\nbroken;service;new;1;-15\r\n"
)
BY_ACTION = np.array([[[0.9, 0.1], [0.6, 0.4]], [[0.2, 0.8], [0.3, 0.7]]])
PAIR_REWARDS, AXES = [[1, 0], [4, 3]], ("action", "state", "next")


def values(mdp):
    v = np.zeros(mdp.states)
    for _ in range(600):
        v = (mdp.counts * (mdp.rewards + 0.95 * v)).sum(axis=2).max(axis=1)
    return v


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=6e-5)


@pytest.fixture
def edge_list(tmp_path):
    def read(text, encoding="utf-8", **keys):
        (tmp_path / "mdp.csv").write_bytes(text.encode(encoding))
        return brlbench.distribution(tmp_path / "mdp.csv", **keys)

    return read


@pytest.mark.parametrize(
    "text",
    [
        EDGES,
        SPREADSHEET,
        re.sub(r"^(\d),(\d),(\d)", lambda m: ",".join(str(int(n) + 1) for n in m.groups()), EDGES, flags=re.MULTILINE),
        "A machine\n\n" + EDGES.replace(",", "\t").replace("0.7", "70%").replace("-15", "−15"),
        EDGES.replace("0,1,0,1,6", "0,1,0,0.25,0\n0, 1, 0, 0.75, 8"),
        EDGES + "2,1,2,1,-inf\n",
        SPREADSHEET.replace("\r\n", ";note\r\n").replace("Reward;note", "Reward;"),
        "".join([EDGES.splitlines(True)[0], *reversed(EDGES.splitlines(True)[1:])]),
    ],
    ids=["numbers", "spreadsheet", "from 1", "title and tabs", "two rewards", "forbidden", "notes", "any order"],
)
def test_an_edge_list(edge_list, text):
    mdp = edge_list(text)
    close(values(mdp), [156.8908, 149.3277, 134.0462])
    assert mdp.start == 0


def test_an_edge_list_takes_a_start_counts_and_any_8_bit_names(edge_list):
    assert edge_list(SPREADSHEET, start="worn").start == 1
    assert edge_list(SPREADSHEET[1:].replace("worn", "usé"), "cp1252").digest == edge_list(SPREADSHEET).digest
    counted = edge_list("from,action,to,count,reward\na,go,a,3,0\na,go,b,1,5\nb,go,a,2,0\n")
    assert not counted.fixed and counted.counts.tolist() == [[[3, 1]], [[2, 0]]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0,6;7", "0,675;7", "at state worn, action run: their sum is 1.075"),
        ("0,9;1", "x;1", "line 8: probability 'x' is not a number"),
        ("0,9;1", "-0,9;1", "line 8: probability .* negative"),
        (SPREADSHEET, EDGES.replace("-15", '"-1,500"'), "line 9: reward '-1,500' could be a decimal or thousands"),
        ("0,9;1", "0,9;1.000", "line 8: reward '1.000' could be a decimal or thousands"),
        ("0,9;1", "0,9;", "line 8: reward '' is not a number"),
        ("0,9;1", "0,9;1;2;3", "line 8"),
        ("broken;service", ";service", "line 10: state '' is empty"),
        ("broken;service", "Broken;service", "letter case"),
        ("Reward", "Cost", "no column is headed 'reward'"),
        ("Probability", "Chance", "either probability or count"),
    ],
)
def test_a_bad_edge_list_names_the_place_and_the_cause(edge_list, old, new, message):
    with pytest.raises(Error, match=f"mdp.csv: .*{message}"), warnings.catch_warnings(action="ignore"):
        edge_list(SPREADSHEET.replace(old, new))


@settings(max_examples=100)
@given(mutations(EDGES, [*WORDS, ";", "inf", "-inf", "nan", "\r", "terminal"]))
def test_any_edge_list(text):
    with warnings.catch_warnings(action="ignore"):
        content = text.encode(errors="surrogatepass")
        assert gives_a_result_or_our_error(read_edge_list, content)


def test_a_state_without_rows_is_terminal(edge_list):
    text = "state,action,next,p,reward\nill,wait,ill,0.5,-1\nill,wait,well,0.5,9\n"
    with pytest.warns(UserWarning, match="taken to be terminal: well"):
        absorbing, restarting = edge_list(text), edge_list(text, terminal="restart")
    close(values(absorbing), [4 / (1 - 0.95 / 2), 0])
    close(values(restarting)[0], 4 / (1 - 0.95 / 2 - 0.95**2 / 2))


def test_a_terminal_transition_into_a_state_that_goes_on_gets_a_state_of_its_own(edge_list):
    mdp = edge_list("state,action,next,p,reward,done\n0,0,0,0.5,1,false\n0,0,0,0.5,3,true\n")
    close(values(mdp), [2 / (1 - 0.95 / 2), 0])


@pytest.mark.parametrize("form", [np.array, lambda arrays: [csr_matrix(array) for array in arrays]])
def test_arrays_by_action(form):
    mdp = Distribution(probabilities=form(BY_ACTION), rewards=PAIR_REWARDS, axes=AXES)
    close(values(mdp), [44.0580, 46.9565])
    by_transition = form(np.broadcast_to(np.transpose(PAIR_REWARDS)[:, :, None], (2, 2, 2)))
    assert Distribution(probabilities=form(BY_ACTION), rewards=by_transition, axes=AXES).digest == mdp.digest


def test_any_order_of_axes():
    gdl = brlbench.distribution("GDL")
    counts, rewards = (array.transpose(2, 0, 1) for array in (gdl.counts, gdl.rewards))
    assert Distribution(counts, rewards, axes=["Next state", "state", "action"]).digest == gdl.digest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"probabilities": np.full((2, 3, 3), 1 / 3)}, "axes"),
        ({"probabilities": [csr_matrix(array) for array in BY_ACTION]}, "give `axes`"),
        ({"probabilities": BY_ACTION, "axes": ["action", "state"]}, "axes must be"),
        ({"probabilities": [csr_matrix((10**6, 10**6))], "axes": AXES}, "past the limit"),
        ({"probabilities": [csr_matrix(np.eye(2)), [[1], [0, 1]]], "axes": AXES}, "rectangular array"),
        ({"probabilities": [[[1, 0]], [[0.5, 0.575]]]}, "at state 1, action 0: their sum is 1.075"),
        ({"probabilities": [[[1, 0]], [[0, 1]]], "rewards": [[0], [-np.inf]]}, "every action is forbidden at state 1"),
    ],
)
def test_bad_arrays_name_the_cause(arguments, message):
    with pytest.raises(Error, match=message):
        Distribution(**{"rewards": 0} | arguments)


def test_rounded_rows_are_rescaled_and_others_are_left_as_they_are():
    rows = [[[0.333, 0.333, 0.333]], [[0.167, 0.167, 0.667]], [[0, 0, 1]]]
    close(values(Distribution(probabilities=rows, rewards=[3, 1, 0])), [2.5404, 1.2715, 0])
    assert Distribution(probabilities=[[[0.3333333] * 3]] * 3, rewards=0).counts[0, 0, 0] == 0.3333333


def test_a_reward_of_minus_infinity_forbids_an_action():
    arrays = [[[0.5, 0.5], [0, 1]], [[0.25, 0.75], [0, 0]]], [[2, 5], [-1, -np.inf]]
    mdp = Distribution(probabilities=arrays[0], rewards=arrays[1])
    assert mdp.allowed.tolist() == [[True, True], [True, False]]
    close(values(mdp), [7.8788, 3.0303])
    close(brlbench.solve(*arrays, 0.95)[1], [3.0303, -np.inf])


@pytest.mark.parametrize(("name", "value"), [("FrozenLake-v1", 0.18047), ("CliffWalking-v1", -9.73316)])
def test_a_gymnasium_environment(name, value):
    mdp = brlbench.distribution(gymnasium.make(name))
    assert values(mdp)[mdp.start] == pytest.approx(value, abs=1e-5)
    assert mdp.digest == brlbench.distribution({"gymnasium": name}).digest
    with pytest.warns(UserWarning, match="one life"):
        brlbench.evaluate(Random(), test=mdp, prior="flat", episodes=60)


def test_taxis_value_is_what_its_best_policy_earns_in_gymnasium():
    taxi = gymnasium.make("Taxi-v4")
    mdp = brlbench.distribution(taxi)
    paid, v = (mdp.counts * mdp.rewards).sum(axis=2), np.zeros(mdp.states)
    for _ in range(30):
        v = (q := paid + 0.95 * mdp.counts @ v).max(axis=1)
    for seed in range(5):
        start = state = taxi.reset(seed=seed)[0]
        total, weight, ended = 0, 1, False
        while not ended:
            state, reward, *ends, _ = taxi.step(q[state].argmax())
            total, weight, ended = total + weight * reward, 0.95 * weight, any(ends)
        assert total == pytest.approx(v[start]) and mdp.start[start] > 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"gymnasium": "CartPole-v1"}, "no table P"),
        ({"gymnasium": "FrozenLak-v1"}, "cannot make FrozenLak-v1"),
        ({"gymnasium": "FrozenLake-v1", "options": {"slippery": False}}, "slippery"),
        ({"gymnasium": "FrozenLake-v1", "axes": AXES}, "'axes' cannot go with `gymnasium`"),
        (gymnasium.wrappers.ClipReward(gymnasium.make("Taxi-v4"), -1, 1), "what ClipReward changes"),
        ({"probabilities": BY_ACTION, "rewards": 0, "terminal": "restart"}, "needs a terminal state"),
        ({"bandits": 3}, "did you mean 'bandit'"),
        ({"from": "GC", "scale": [1, 2]}, "only a study"),
        ("nowhere.npz", "cannot read"),
        ("GCC", "did you mean 'GC'"),
        (7, "expected a name"),
    ],
)
def test_a_bad_source_names_the_cause(source, message):
    with pytest.raises(Error, match=message):
        brlbench.distribution(source)


def test_files_from_python_and_in_a_study(tmp_path):
    grid = brlbench.distribution("Grid")
    (tmp_path / "grid.dat").write_text(as_dat(grid))
    assert brlbench.distribution(str(tmp_path / "grid.dat")).digest == grid.digest

    np.savez(tmp_path / "forest.npz", P=BY_ACTION, R=PAIR_REWARDS, d=[0, 1], notes=np.array([{}]))
    study = """
        tests: [forest, lake]
        priors: vague
        agents: random
        distributions:
          forest: {file: forest.npz, keys: {probabilities: P, rewards: R, start: d}, axes: [action, state, next]}
          lake: {gymnasium: FrozenLake-v1, options: {map_name: 8x8, is_slippery: false}, terminal: restart}
    """
    with warnings.catch_warnings(action="error"):
        plan = read_study(write_study(tmp_path, study))
    forest, lake = (plan.setting(cell).test for cell in plan.cells)
    close(values(forest), [44.0580, 46.9565])
    close(values(lake)[0], 0.95**13 / (1 - 0.95**15))  # 14 moves, and one back to the start
    assert forest.start == 1
    with pytest.raises(Error, match=r"forest: .*only `axes` can tell"):
        read_study(write_study(tmp_path, study.replace(", axes: [action, state, next]", "")))
    with pytest.warns(UserWarning, match="on lake, .*one life"):
        read_study(write_study(tmp_path, study.replace(", terminal: restart", "")))
    with pytest.raises(Error, match=r"line 6: forest: forest.npz: unknown array 'P'.*keys"):
        read_study(write_study(tmp_path, re.sub(r"keys: \{.*?\}, ", "", study)))


SAMPLER = """
    import brlbench

    def draw(rng):
        from knob import HIGH
        p = rng.uniform(0, HIGH)
        return brlbench.Distribution(probabilities=[[[1 - p, p]]] * 2, rewards=[0, 1])
"""


@pytest.mark.ci
def test_a_family_of_ones_own_is_run_keyed_archived_and_replayed_only_with_its_sampler(archive_of):
    study = """
        {tests: coins, priors: flat, agents: random, episodes: 400, discount: 1, horizon: 10,
         distributions: {coins: {sampler: 'mine.py:draw'}}}
    """
    path = archive_of(study, {"mine.py": SAMPLER, "knob.py": "HIGH = 0.5"})
    results = brlbench.load(path)
    [row] = results.summary.itertuples()
    assert abs(row.adjusted_mean - 2.5) < 1.5 * row.adjusted_half_width < 0.3
    assert set(results.plan.files) == {"mine.py", "knob.py"}

    def draw(rng):
        p = rng.uniform(0, 0.5)
        return Distribution(probabilities=[[[1 - p, p]]] * 2, rewards=[0, 1])

    score = brlbench.evaluate(Random(), test=draw, prior="flat", episodes=400, discount=1, horizon=10)
    assert score.returns.tolist() == results.episodes["discounted_return"].tolist()
    with pytest.raises(Error, match="never run"):
        results.replay(row.cell, 7)
    assert results.replay(row.cell, 7, sampler=draw).discounted_return == score.returns[7]

    before = read_study(path.with_name("study.yaml"))
    path.with_name("knob.py").write_text("HIGH = 0.6")
    assert read_study(path.with_name("study.yaml")).cells[0].key != before.cells[0].key == results.plan.cells[0].key
    with pytest.raises(Error, match="changed during the run"):
        before.setting(before.cells[0]).test.sample(np.random.default_rng(0))


def test_a_family_whose_rewards_vary_needs_a_prior_that_learns_them(tmp_path):
    study = """
        {tests: coins, priors: %s, agents: random,
         distributions: {coins: {sampler: 'mine.py:draw'}, learns: {from: flat, rewards: {normal: {}}}}}
    """
    files = {"mine.py": SAMPLER.replace("[0, 1]", "[0, p]"), "knob.py": "HIGH = 1"}
    assert read_study(write_study(tmp_path, study % "learns", files)).cells[0].scoring.has_regret
    with pytest.raises(Error, match=r"line 2: .*rewards differ.*give the prior normal `rewards`"):
        read_study(write_study(tmp_path, study % "flat", files))


def test_an_environment_pays_what_its_mdp_does():
    noisy = Distribution(probabilities=[[[1], [1]]], rewards={"normal": {"mean": [[0, 5]], "sd": 0, "noise": 2}})
    for problem, deviation in ((noisy, 2), ("bandit2", None)):
        environment = brlbench.environment(problem, seed=1)
        environment.reset(seed=0)
        paid, mean = np.array([environment.step(1)[1] for _ in range(2000)]), environment.rewards[0, 1, 0]
        deviation = deviation or np.sqrt(mean * (1 - mean))
        assert abs(paid.mean() - mean) < 4 * deviation / np.sqrt(2000)
        assert paid.std() == pytest.approx(deviation, rel=0.1)
    assert set(paid) == {0, 1}


class Gammas(Distribution):
    def __init__(self, **own):
        for name, value in own.items():
            setattr(self, name, value)
        super().__init__(np.ones((3, 2, 3)), [0, 0, 1])
        self._own_names = own

    def sample(self, rng):
        assert all(getattr(self, name) == value for name, value in self._own_names.items())
        drawn = rng.gamma(0.5, size=(3, 2, 3))
        return drawn / drawn.sum(axis=2, keepdims=True)


def test_a_subclass_keeps_attributes_of_its_own():
    own = {"shape": 0.1, "names": ["low", "high"], "time_limit": 2, "on": True, "under": 0.5}
    plain, furnished = (brlbench.evaluate(Random(), test=Gammas(**each), episodes=60) for each in ({}, own))
    assert np.array_equal(plain.returns, furnished.returns)
    with pytest.raises(Error, match="`allowed` is the mask"):
        Gammas(allowed=[0, 1])
