import re

import numpy as np
import pytest
from conftest import write_study
from hypothesis import given, settings
from hypothesis import strategies as st
from test_domains import as_dat

import brlbench
from brlbench import Error
from brlbench.agents.formula.language import parse
from brlbench.problems.files import parse_dat
from brlbench.problems.maze import Maze
from brlbench.study.expand import read_study

pytestmark = pytest.mark.filterwarnings("ignore:with fewer")

CLEAN = """\
episodes: 10000
tests: [GC]
priors: [accurate]
agents:
  - {type: bamcp, simulations: [1000]}
  - {type: smart_sampler, epsilon: 0.001}
  - {type: random}
"""


@pytest.fixture
def read(tmp_path):
    return lambda text, files=None: read_study(write_study(tmp_path, text, files))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("episodes", "\ufeffepisodes"),
        ("\n", "\r\n\r\n"),
        ("10000", "1e4"),
        ("10000", "1.0E+4"),
        ("10000", "10_000"),
        ("10000", "'1e4'"),
        ("0.001", "1e-3"),
        ("0.001", ".001"),
        ("bamcp", "BAMCP"),
        ("smart_sampler", "SmartSampler"),
        ("[GC]", "gc"),
        (" ", "\N{NO-BREAK SPACE}"),
        ("  - ", "\N{NO-BREAK SPACE} -\N{NARROW NO-BREAK SPACE}"),
        ("\n", "\N{NO-BREAK SPACE}\n"),
        ("[1000]", "1e3"),
        ("priors: [accurate]", "Priors: Accurate"),
        ("simulations", "Simulations"),
        ("{type: random}", "random"),
        ("{type: random}", "{<<: {Type: random}}"),
    ],
)
def test_spellings_give_the_same_cells(read, old, new):
    assert read(CLEAN.replace(old, new)).cells == read(CLEAN).cells


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes", "epsiodes", "line 1: unknown key 'epsiodes'; did you mean 'episodes'"),
        ("simulations", "simulatons", "line 5: .*did you mean 'simulations'"),
        ("bamcp", "bamcpp", "line 5: .*did you mean 'bamcp'"),
        ("[GC]", "[GCC]", "line 2: .*did you mean 'GC'"),
        ("[GC]", "GC, U", "write a list"),
        ("priors: [accurate]", "Tests: [U]", "line 3: duplicate key"),
        ("priors: [accurate]", "discount: 0,95", "line 3: .*comma"),
        ("0.001", "0,001", "line 6: .*comma"),
        ("priors: [accurate]", "discount: 1", "line 3: a discount of 1 needs a horizon"),
        ("priors: [accurate]", "seed: [1, 2]", "line 3: seed: takes one value, not a list"),
        ("priors: [accurate]", "tuning: {puls: 5}", "line 3: .*did you mean 'pulls'"),
        ("priors: [accurate]", "priors: Grid", "25 states"),
        ("[GC]", "chain", "line 3: .*true transitions"),
        ("[GC]", "flat", "only be a prior"),
        ("{type: random}", "{type: bamcp, simulations: 1e3}", "line 7: two agents are named"),
        ("{type: random}", "{type: beb}", "line 7: 'beta' is missing"),
        ("{type: random}", "{type: beb, beta: []}", "empty"),
        ("{type: random}", "{type: beb, beta: {tune: [1, -1]}}", "line 7: beta"),
        ("{type: random}", "{type: 'nowhere.py:A'}", "cannot read"),
        ("  - {type: random}", "\t- random", "tab"),
        ("10000", "yes", "line 1: episodes"),
        ("10000", "2.5", "line 1: episodes"),
        ("10000", "1e12", "limit of 100,000,000"),
        ("[1000]", "1e9", "limit of 10,000,000"),
        ("0.001", "1e-12", "GB of memory"),
        ("[1000]", f"{list(range(1, 200))}, depth: {list(range(1, 200))}", "limit of 20,000 cells"),
        ("[GC]", "[" * 5000, "nesting|not valid"),
        ("[GC]", "&a [*a]", "nesting"),
        ("[GC]", "GC #" + "x" * 300_000, "limit of 250,000"),
        ("[GC]", "!!python/object/apply:os.system [false]", "line 2"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_studies_name_the_place_and_the_cause(read, old, new, message):
    with pytest.raises(Error, match=message):
        read(CLEAN.replace(old, new))


def test_a_name_keeps_its_no_break_space(read):
    assert read("tests:\u00a0GC\nagents: {type: random, name: K\u00a01}").cells[0].agent == "K\u00a01"


@pytest.mark.parametrize("maze", ["S  G", "S G", "S .\n. #\n .G", "#S G#\n# T##", "S. \n .G", "S.. ... ..G"])
def test_spaces_are_not_dropped_where_they_could_be_floor(maze):
    with pytest.raises(Error, match="has spaces; write floor as"):
        Maze(maze=maze).build()


@pytest.mark.parametrize("maze", ["S . F\n# . G", "  S.F  \n\n  #.G", "S\t.\tF\r\n#\t.\tG"])
def test_a_maze_may_be_indented_or_spaced_out(maze):
    assert Maze(maze=maze).build().digest == Maze(maze="S.F\n#.G").build().digest


def test_an_alias_bomb_is_refused(read):
    levels = [f"k{i}: &k{i} [{', '.join([f'*k{i - 1}' if i else 'x'] * 9)}]" for i in range(12)]
    with pytest.raises(Error, match="aliases"):
        read("\n".join(levels))


def test_grids_names_and_experiments(read):
    plan = read("""
        tests: GC
        agents:
          - {type: bamcp, simulations: [10, 100], episodes: 500}
          - {type: bamcp, name: café 1, simulations: 5, depth: [1, 2], exploration: {tune: [3, 10]}}
        experiments:
          - {name: first}
          - {name: second, tests: U, agents: {type: opps, max_length: 2, tuning: {search: ucb1}}, tuning: {pulls: 7}}
    """)
    assert [(cell.experiment, cell.agent, cell.episodes, cell.offline.tuning) for cell in plan.cells] == [
        ("first", "bamcp(simulations=10)", 500, None),
        ("first", "bamcp(simulations=100)", 500, None),
        ("first", "café 1(depth=1)", 1000, {"pulls": 2000, "search": "halving"}),
        ("first", "café 1(depth=2)", 1000, {"pulls": 2000, "search": "halving"}),
        ("second", "opps(max_length=2)", 1000, {"pulls": 7, "search": "ucb1"}),
    ]


def test_a_study_has_its_own_distributions(read, tmp_path):
    gdl = brlbench.distribution("GDL")
    np.savez(tmp_path / "my data.npz", counts=gdl.counts, rewards=gdl.rewards)
    plan = read(
        """
        tests: [a, b, c, d]
        priors: blurred
        agents: random
        distributions:
          a: {file: my data.npz}
          b: {file: data/gdl.DAT}
          c: {file: maze.txt, slip: 0.2, goal_pays_on: exit}
          d: {counts: [[[1, 2]], [[3, 0]]], rewards: [0, 1], start: [0.5, 0.5]}
          blurred: {from: flat, scale: [1, 10], add: 0.5}
        """,
        {"data/gdl.DAT": as_dat(gdl), "maze.txt": "S....\n.....\n.....\n.....\n....G\n"},
    )
    assert [cell.pool.test_digest for cell in plan.cells[:6:2]] == [gdl.digest] * 2 + [
        brlbench.distribution("grid5").digest
    ]
    assert [cell.prior for cell in plan.cells[:2]] == ["blurred(scale=1)", "blurred(scale=10)"]
    assert (plan.setting(plan.cells[-1]).prior.counts == np.full((2, 1, 2), 10.5)).all()


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("10000", "20000", True),
        ("type: bamcp", "name: other, type: bamcp", True),
        ("[accurate]", "[GC, U]", True),
        ("[1000]", "1000, depth: 90", True),
        ("[1000]", "1000, depth: 89", False),
        ("[GC]", "[OGC]", False),
        ("[accurate]", "[flat]", False),
        ("tests", "seed: 2\ntests", False),
        ("tests", "horizon: 237\ntests", False),
        ("tests", "curves: {}\ntests", False),
        ("tests", "reset_every: 10\ntests", False),
        ("tests", "measure: regret\ntests", False),
        ("tests", "measure: total_reward\ntests", True),
        ("tests", "published: duan2016\ntests", True),
    ],
)
def test_work_is_keyed_by_what_determines_it(read, old, new, same):
    assert (read(CLEAN.replace(old, new)).cells[0].key == read(CLEAN).cells[0].key) == same


def test_a_search_is_keyed_by_its_measure_and_a_pool_by_its_resets(read):
    study = "{tests: GC, agents: {type: egreedy, epsilon: {tune: [0, 1]}}, %s}"
    cells = [read(study % keys).cells[0] for keys in ("seed: 1", "measure: total_reward", "reset_every: 5")]
    assert len({cell.search_key for cell in cells}) == 3
    assert cells[0].pool.key == cells[1].pool.key != cells[2].pool.key


def test_a_studys_own_names_win_over_built_in_ones_and_tests_bring_their_rounds(read):
    plan = read("""
        tests: [riverswim, sea, random_mdp, arms]
        priors: sparse
        agents: psrl
        distributions:
          riverswim: {from: GC}
          sparse: {from: flat, rewards: {normal: {mean: 2}}}
          sea: {deep_sea: 4}
          arms: {bandit: 7}
    """)
    river, sea, _, arms = map(plan.setting, plan.cells)
    assert river.test.digest == brlbench.distribution("GC").digest
    assert (river.prior.counts == 1).all() and (river.prior.rewards == 2).all()
    assert (sea.test.states, arms.test.actions) == (16, 7)
    assert [(cell.protocol.reset_every, cell.spec.parameters["period"]) for cell in plan.cells[:3]] == [
        (0, 10),
        (4, 4),
        (10, 10),
    ]


def mutations(text, words):
    """The text with a few stretches replaced."""
    edit = st.tuples(st.integers(0, len(text)), st.integers(0, 12), st.sampled_from(words) | st.text(max_size=3))

    def apply(edits):
        result = text
        for at, length, word in edits:
            result = result[:at] + word + result[at + length :]
        return result

    return st.lists(edit, min_size=1, max_size=3).map(apply)


def gives_a_result_or_our_error(reader, text):
    try:
        return reader(text) is not None
    except Error as error:
        return bool(str(error))


WORDS = [
    *"[]{}:,-&*!|>'\"#%?\n\t\0",
    "",
    "0",
    "-1",
    "1e999",
    ".nan",
    "null",
    "true",
    "<<",
    "9" * 5000,
    "[]",
    "{}",
    "2020-01-01",
]
RICH = """\
name: x
seed: 3
discount: 0.5
tests: [a, m]
priors: [b, flat]
distributions:
  a: {counts: [[[1, 2]], [[3, 0]]], rewards: [0, 1], start: 0}
  b: {from: vague, scale: [1, 2]}
  m: {maze: SFG, walls_east: [[0, 1]]}
  k: {bandit: 2}
  n: {from: a, rewards: {normal: {sd: 2}}}
  t: {outcomes: [[[0, 1]], [[1, 0]]], groups: [[0], [0]], counts: [[1, 1]], rewards: 0}
  p: {probabilities: [[[0.5, 0.5], [0, 1]]], rewards: [[1], [0]], axes: [action, state, next], terminal: restart}
reset_every: 5
measure: regret
published: duan2016
curves: {points: 5}
experiments:
  - {name: e, agents: [{type: beb, beta: {tune: [1, 2]}, tuning: {pulls: 9}}, {type: formula, formula: Qmean}]}
"""


@settings(max_examples=400)
@given(mutations(RICH, WORDS))
def test_any_study_text(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzzed.yaml"
    path.write_bytes(text.encode(errors="surrogatepass"))
    assert gives_a_result_or_our_error(read_study, path)


@settings(max_examples=300)
@given(st.data())
def test_any_value_in_a_study(tmp_path_factory, data):
    value = data.draw(st.sampled_from(list(re.finditer(r"[\w.]+|\[[^][]*\]|\{[^{}]*\}", RICH))))
    word = data.draw(
        st.sampled_from([*WORDS[-11:], "", "x", "1e-320", "[[]]", "[null]", "{tune: []}", "{tune: {}}", "{a: 1}"])
    )
    path = tmp_path_factory.getbasetemp() / "replaced.yaml"
    path.write_text(RICH[: value.start()] + word + RICH[value.end() :])
    assert gives_a_result_or_our_error(read_study, path)


@settings(max_examples=400)
@given(mutations("max(Qmean, 2.5) - 1 / sqrt(abs(-Qself))", [*WORDS, *"()+*/", "1j", "lambda:", "*a", "x=1", "b''"]))
def test_any_formula(text):
    assert gives_a_result_or_our_error(parse, text)


@settings(max_examples=200)
@given(st.text("SGFT#. \r\nx", max_size=25) | mutations("S.F\n.#T\n..G", ["F" * 40, "." * 3000, "S", "\n"]))
def test_any_maze(text):
    assert gives_a_result_or_our_error(lambda text: Maze.model_construct(maze=text).build(), text)


@settings(max_examples=300)
@given(mutations(as_dat(brlbench.Distribution(np.ones((2, 2, 2)), 1)), [*WORDS, "nan", "inf", "1e9"]))
def test_any_dat_file(text):
    assert gives_a_result_or_our_error(parse_dat, text)
