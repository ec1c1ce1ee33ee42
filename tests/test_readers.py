"""Environments and files that could be read as another MDP: each is read right, or refused with the cause."""

import io
import itertools
import re
import subprocess
import sys
import zipfile

import gymnasium
import numpy as np
import pytest
from conftest import ROOT, write_study
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map
from gymnasium.spaces import Discrete

import brlbench
from brlbench import Distribution, Error
from brlbench.engine.procedure import Procedure
from brlbench.problems import edge_list
from brlbench.study.expand import read_study

pytestmark = pytest.mark.filterwarnings("ignore:.*one life")


def lake(**options):
    return gymnasium.make("FrozenLake-v1", desc=["SFG"], is_slippery=False, **options)


def sevenfold(table):
    return {x: {u: [(p, y, 7 * r, end) for p, y, r, end in table[x][u]] for u in table[x]} for x in table}


class Toll(gymnasium.Wrapper):
    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, reward - 0.5, *rest


class TollWithTheLakesTable(Toll):
    def __init__(self, env):
        super().__init__(env)
        self.P = dict(env.unwrapped.P)


class TimeLimit(Toll):
    """Only its name is harmless."""


class Jackpot(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.P = sevenfold(env.unwrapped.P)

    def step(self, action):
        state, reward, *rest = self.env.step(action)
        return state, 7 * reward, *rest


class WindyLake(FrozenLakeEnv):
    def step(self, action):
        return super().step(0)


class HeadStart(FrozenLakeEnv):
    def reset(self, **options):
        self.s = 1
        return 1, {}


class RichLake(FrozenLakeEnv):
    def __init__(self):
        super().__init__(desc=["SFG"], is_slippery=False)
        self.P = sevenfold(self.P)

    def step(self, action):
        return super().step(action)


class RichHeadStart(RichLake):
    def __init__(self):
        super().__init__()
        self.P = sevenfold(self.P)

    reset = HeadStart.reset


class JackpotHeadStart(Jackpot):
    def __init__(self, env):
        super().__init__(env)
        self.P = sevenfold(self.P)

    reset = HeadStart.reset


def patched_lake():
    environment = lake()
    environment.unwrapped.step = lambda action: (0, 1, False, False, {})
    return environment


@pytest.mark.parametrize("make", [lambda: wrappers.RecordEpisodeStatistics(Jackpot(lake())), RichLake])
def test_the_outermost_table_is_read(make):
    assert brlbench.distribution(make()).rewards[1, 2, 2] == 7


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: Toll(lake()), "Toll"),
        (lambda: Jackpot(Toll(lake())), "Toll"),
        (lambda: TollWithTheLakesTable(lake()), "TollWithTheLakesTable"),
        (lambda: TimeLimit(lake()), "TimeLimit"),
        (lambda: wrappers.NormalizeReward(lake()), "NormalizeReward"),
        (lambda: wrappers.Autoreset(lake()), "Autoreset"),
        (lambda: wrappers.OrderEnforcing(WindyLake()), "WindyLake"),
        (HeadStart, "HeadStart"),
        (patched_lake, "FrozenLakeEnv"),
    ],
)
def test_what_the_table_does_not_show_is_refused_by_name(make, name):
    with pytest.raises(Error, match=f"what {name} changes"):
        brlbench.distribution(make())


@pytest.mark.parametrize("make", [RichHeadStart, lambda: JackpotHeadStart(lake())])
def test_a_reset_of_ones_own_needs_a_start(make):
    with pytest.raises(Error, match=r"HeadStart has no initial_state_distrib.*give `start`"):
        brlbench.distribution(make())
    assert brlbench.distribution(make(), start=1).start == 1


@pytest.mark.parametrize(("low", "first_action"), [(0, 1), (1, 0), (-1, -5)])
def test_states_and_actions_count_from_where_their_spaces_start(low, first_action):
    levers = gymnasium.Env()
    levers.observation_space, levers.action_space = Discrete(2, start=low), Discrete(2, start=first_action)
    levers.initial_state_distrib = [1, 0]
    levers.P = {low + x: {first_action + u: [(1, low + 1 - x, 6 * u, False)] for u in (0, 1)} for x in (0, 1)}
    mdp = brlbench.distribution(levers)
    assert mdp.counts.tolist() == [[[0, 1]] * 2, [[1, 0]] * 2] and mdp.rewards[0, :, 1].tolist() == [0, 6]
    assert (mdp.start, brlbench.distribution(levers, start=low + 1).start) == (0, 1)
    levers.action_space = Discrete(2, start=7)
    with pytest.raises(Error, match="action_space counts from 7 to 8"):
        brlbench.distribution(levers)


def test_a_random_lake_is_seeded_and_another_random_environment_is_refused(monkeypatch):
    seeded = brlbench.distribution(FrozenLakeEnv(desc=generate_random_map(seed=0)))
    assert brlbench.distribution({"gymnasium": "FrozenLake-v1", "options": {"map_name": None}}).digest == seeded.digest
    maps = itertools.cycle([["SFG"], ["SHG"]])
    monkeypatch.setitem(gymnasium.registry, "Thaw-v0", EnvSpec("Thaw-v0", lambda: FrozenLakeEnv(desc=next(maps))))
    with pytest.raises(Error, match="Thaw-v0 is another MDP each time"):
        brlbench.distribution({"gymnasium": "Thaw-v0"})


def test_the_tightest_time_limit_caps_the_default_horizon():
    limited = wrappers.TimeLimit(lake(max_episode_steps=3), 50)
    assert Procedure().protocol_for(brlbench.distribution(limited)).horizon == 3
    mdp = brlbench.distribution(limited)
    assert Procedure().protocol_for(brlbench.distribution(lambda rng: mdp)).horizon == 3


def test_a_time_limit_in_a_study(tmp_path):
    def horizon(keys="", entry="", test="lake"):
        study = f"""
            {{tests: {test}, priors: flat, agents: random, {keys}
             distributions: {{lake: {{gymnasium: FrozenLake-v1, {entry}}}, like: {{from: lake, scale: 9}},
                              lakes: {{sampler: "mine.py:draw"}}}}}}
        """
        sampler = (
            "import brlbench\nLAKE = brlbench.distribution({'gymnasium': 'FrozenLake-v1'})\ndraw = lambda rng: LAKE"
        )
        return read_study(write_study(tmp_path, study, {"mine.py": sampler})).cells[0].protocol.horizon

    assert horizon() == horizon(test="like") == horizon(test="lakes") == horizon("horizon: 100,") == 100
    assert horizon("reset_every: 100,") == horizon(entry="terminal: restart") == 194
    assert horizon("horizon: 101,", "options: {max_episode_steps: -1}") == 101
    for keys in ("horizon: 101,", "reset_every: 101,"):
        with pytest.raises(Error, match=r"rounds of 101 steps .* time limit of 100.*max_episode_steps: -1"):
            horizon(keys)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_reward_vector_beside_axes_is_refused_with_the_shapes_that_say_which(order):
    given = {
        "probabilities": np.full((3, 2, 3), 1 / 3).transpose(order),
        "axes": [("state", "action", "next")[axis] for axis in order],
    }
    with pytest.raises(Error, match="by present state or by next state") as refusal:
        Distribution(rewards=[-4, 1, 9], **given)
    shapes = [list(map(int, shape)) for shape in re.findall(r"\((\d), (\d), (\d)\)", str(refusal.value))]
    by_state, by_next = (Distribution(rewards=np.reshape([-4, 1, 9], shape), **given).rewards for shape in shapes)
    assert by_state[:, 0, 0].tolist() == by_next[0, 0].tolist() == [-4, 1, 9]


@pytest.mark.parametrize(
    ("rows", "shape", "rewards", "message"),
    [("counts", (2, 2, 2), 0, "only `axes` can tell"), ("probabilities", (2, 3, 2), [0, 1], "by next state")],
)
def test_another_programs_arrays_must_be_unambiguous(tmp_path, rows, shape, rewards, message):
    np.savez(tmp_path / "a.npz", P=np.full(shape, 0.5), R=rewards)
    with pytest.raises(Error, match=message):
        brlbench.distribution(tmp_path / "a.npz", keys={rows: "P", "rewards": "R"})


@pytest.mark.parametrize(("states", "message"), [(10**6, "past the limit of 300,000,000"), (9, "too short")])
def test_a_false_header_in_an_npz_file(tmp_path, states, message):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as zipped, zipped.open("counts.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (states,) * 3})
    with pytest.raises(Error, match=message):
        brlbench.distribution(tmp_path / "a.npz")


def read(text):
    return edge_list.read_edge_list(text.encode())


def drive(headings="", cells=""):
    return f"state,action,next,p,reward{headings}\nroad,go,home,1,5{cells}\nhome,go,home,1,5{cells}\n"


@pytest.mark.parametrize(("heading", "word"), [("is_terminal", "true"), ("isDone", "1.0"), ("Is terminated", "Y")])
def test_other_headings_for_terminal(heading, word):
    mdp = read(drive(f",comment,{heading}", f",fine,{word}"))
    assert mdp.rewards[0, 0, 1] == 5 and not mdp.rewards[1].any()


def test_columns_that_could_matter_are_all_named_and_asides_are_not():
    with pytest.raises(Error, match=r"^'absorbing', 'cost', 'kind', column 10 would go unread"):
        read(drive(",absorbing,cost,note,kind,", ",true,2,hello,goal,1"))
    assert read(drive(",ID,Notes,State name,spare,", ",4,1,the road,,see above")).digest == read(drive()).digest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (drive().replace("road,go,home", "road,go,hoem"), "'hoem' has no rows; did you mean 'home'"),
        (drive(",done", ",no").replace("road,go,home", "road,go,work"), "'work' has no rows, and yet is not terminal"),
    ],
)
def test_a_state_without_rows_that_seems_a_slip_is_refused(text, message):
    with pytest.raises(Error, match=message):
        read(text)


def test_an_edge_list_as_numpy_saves_it():
    text = io.StringIO()
    np.savetxt(text, [[1, 0, 0, 1, 3], [0, 0, 1, 1, 2]], delimiter=",", header="state,action,next,p,reward")
    assert read(text.getvalue()).digest == read("s,a,next,p,r\n0,0,1,1,2\n1,0,0,1,3\n").digest


def test_too_many_states_are_refused_before_the_slow_reading_of_numbers():
    with pytest.raises(Error, match="60,001 states"):
        read("s,a,next,p,r\n" + "".join(f"{state},0,0,1,?\n" for state in range(60_001)))


@pytest.mark.parametrize("seed", [np.uint64(2**63 + 5), np.uint64(2**53 + 1), np.int64(2**62 + 1)])
def test_a_numpy_seed_is_the_python_one(seed):
    assert Procedure(seed=seed).seed == int(seed)


@pytest.mark.parametrize(("minor", "is_taken"), [(10, False), (11, True), (14, True), (15, False)])
def test_the_makefile_takes_only_pythons_that_the_pins_suit(minor, is_taken):
    [check] = re.findall(r"\$\(PYTHON\) -c '(.*)'", (ROOT / "Makefile").read_text())
    program = f"import sys; sys.version_info = (3, {minor}, 0); {check}"
    assert (subprocess.run([sys.executable, "-c", program], check=False).returncode == 0) == is_taken
