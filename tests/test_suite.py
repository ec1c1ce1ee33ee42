"""The suite: its shares, its stored figures, and agents that cannot play all of it."""

from math import hypot

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, command, pieces, write_study
from typer.testing import CliRunner

import brlbench
from brlbench import cli, shipped
from brlbench.agents import PSRL, UCB1
from brlbench.report.data.suite import ALL, Suite, suite_of
from brlbench.report.finding import headline
from brlbench.report.tables.formats import markdown
from brlbench.report.tables.suite import ranking_table
from brlbench.study.expand import expand_study, read_study
from brlbench.study.in_hand import study_from
from brlbench.study.suite import PROBLEMS, VERSION, references, references_file, suite_study

pytestmark = pytest.mark.filterwarnings("ignore:.* cannot play")
STORED = references(VERSION)
BANDITS = ["bandit2", "bandit10", "good_arm_hard", "good_arm_easy"]
DEAF = """
    import brlbench

    class Deaf(brlbench.Agent):
        def start(self, prior, discount, rng):
            return Learner()

    class Learner:
        def act(self, state):
            return 0

        def observe(self, state, action, next_state):
            pass
"""


def plan_of(agents, **keys):
    return expand_study(*study_from(suite_study(agents, **keys)))


def standing(plan, share, half_width=0.0):
    """Of an agent whose scores lie at this share, with this half-width as a share."""
    rows = [
        {"cell": cell.id, "test": cell.test, "agent": cell.agent}
        | {"adjusted_mean": ends.random.mean + share * span, "adjusted_half_width": half_width * span}
        for cell in plan.cells
        for ends in [STORED[cell.test]]
        for span in [ends.best.mean - ends.random.mean]
    ]
    return suite_of(plan, pd.DataFrame(rows))


@pytest.fixture(scope="module")
def plan():
    return plan_of("psrl")


def test_each_problem_is_played_in_its_protocol_with_its_own_seed_and_has_its_stored_figures(plan):
    protocols = {cell.test: tuple(cell.protocol) for cell in plan.cells}
    assert protocols == dict.fromkeys(BANDITS, (1, 100, 0)) | {
        "varibad_grid": (1, 60, 15),
        "dark_room": (1, 200, 20),
        "key_to_door": (1, 500, 50),
        "GC": (0.95, 238, 0),
        "rl2_mdp": (1, 100, 10),
    }
    assert len({cell.pool.seed for cell in plan.cells}) == 9
    assert [cell.test for cell in plan.cells if STORED[cell.test].is_about(cell.pool)] == list(STORED)


def test_the_stored_ends_agree_with_independent_values():
    random = dict(zip(BANDITS, [50, 50, 44, 37.5], strict=True))
    for test, value in (random | {"varibad_grid": -4.66189, "dark_room": 2.46914, "rl2_mdp": 100}).items():
        assert abs(STORED[test].random.mean - value) < 1.5 * STORED[test].random.half_width + 1e-5, test
    exact = {"bandit2": 64.9184, "good_arm_hard": 52.5657, "good_arm_easy": 72.0001, "varibad_grid": 37.2143}
    assert {test: round(each.best.mean, 4) for test, each in STORED.items() if each.is_exact} == exact
    assert 132.333 <= STORED["dark_room"].best.mean <= 135.494


def test_no_baseline_is_clearly_above_a_floor_or_an_optimum():
    for test, each in STORED.items():
        for agent, score in each.baselines.items():
            assert score.mean - each.best.mean < 1.5 * hypot(score.half_width, each.best.half_width), (test, agent)


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_the_mean_share_and_its_interval(plan, share):
    [own] = standing(plan, share, half_width=0.3).own
    assert [each.mean for each in own.shares.values()] == pytest.approx([share] * 10)
    assert 0.1 < own.shares[ALL].half_width < 0.1002  # 0.3/√9, and a little for the ends of the scales


@pytest.mark.parametrize("change", [{"horizon": 99}, {"discount": 0.99}, {"tests": "bandit5"}])
def test_stored_figures_serve_no_other_problem(change, monkeypatch):
    monkeypatch.setitem(PROBLEMS, "bandit2", PROBLEMS["bandit2"] | change)
    plan = plan_of("psrl")
    rows = [{"cell": cell.id, "test": test, "agent": "psrl"} for cell, test in zip(plan.cells, PROBLEMS, strict=True)]
    [own] = suite_of(plan, pd.DataFrame(rows).assign(adjusted_mean=50.0, adjusted_half_width=1.0)).own
    assert [test for test, share in own.shares.items() if np.isnan(share.mean)] == ["bandit2", ALL]


def test_an_agent_that_refuses_a_problem_keeps_the_others_and_is_told_why():
    with pytest.warns(UserWarning, match="mine cannot play dark_room: UCB1.* is for bandits"):
        plan = plan_of({"mine": UCB1(), "other": PSRL()})
    suite = standing(plan, 0.5)
    assert [test for test, share in suite.own[0].shares.items() if share.mean > 0] == BANDITS
    assert "mine has a share on 4 of the 9 problems, and so no mean; other has a mean share of 0.500" in headline(suite)


def test_a_batched_learner_is_refused_only_if_it_takes_no_rewards():
    class Batch(brlbench.Agent):
        hears: bool

        def start_batch(self, prior, discount, rngs):
            def hearing(states, actions, next_states, rewards): ...
            def deaf(states, actions, next_states): ...

            return type("Learner", (), {"observe": staticmethod(hearing if self.hears else deaf)})()

    refusals = plan_of({"hearing": Batch(hears=True), "deaf": Batch(hears=False)}).refusals
    assert [(agent, test) for agent, test, _ in refusals] == [("deaf", test) for test in PROBLEMS if test != "GC"]


def test_a_learner_without_reward_plays_the_rest_and_the_archive_keeps_why(archive_of):
    results = brlbench.load(archive_of("{suite: 1, episodes: 4, agents: 'deaf.py:Deaf'}", {"deaf.py": DEAF}))
    assert list(results.suite) == ["agent", "test", "score", "half_width", "share", "share_half_width"]
    assert list(results.suite["test"]) == [*PROBLEMS, "all"]
    [row] = results.suite.dropna(subset="share").itertuples()
    assert (row.test, row.score) == ("GC", results.summary["adjusted_mean"].item())
    assert "give `observe` an argument `reward`" in " ".join(repr(results).split())


def test_an_agent_that_can_play_nothing_is_an_error():
    class Never(brlbench.Agent):
        def check(self, prior, protocol):
            raise brlbench.Error("not today")

    with pytest.raises(brlbench.Error, match=r"no problem of the suite can be played:\n.*rl2_mdp: not today"):
        brlbench.suite([Never()])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("suite: 1\nhorizon: 10", "line 1: the suite fixes .* no `horizon`"),
        ("suite: 1\nPriors: flat", "no `priors`"),
        ("suite: 2", "line 1: suite"),
        ("experiments: [{suite: 1, tests: GC}]", "a key of a whole study"),
    ],
)
def test_a_study_cannot_change_the_suite(text, message, tmp_path):
    with pytest.raises(brlbench.Error, match=message):
        read_study(write_study(tmp_path, f"{text}\nagents: random"))


def test_plan_prices_the_exact_optimum_of_a_mixture(tmp_path):
    study = write_study(tmp_path, "{tests: good_arm_easy, horizon: 3, agents: random, optimum: true}")
    done = CliRunner().invoke(cli.app, ["plan", str(study), "--out", str(tmp_path)], catch_exceptions=False)
    assert "(optimum)" in done.output


def test_the_readme_has_the_stored_baselines():
    table = markdown(ranking_table(Suite(VERSION, STORED, []))).split("\n\n")[2]
    assert table in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_stored_baselines_are_of_todays_agents():
    stored = pd.read_csv(references_file(VERSION)).query("kind == 'baseline'")
    assert list(stored["cell_key"]) == [cell.key for cell in read_study(shipped.find_study("suite")).cells]


def recompute(study, test, agent):
    """One cell of a shipped study."""
    cell = next(c for c in read_study(shipped.find_study(study)).cells if (c.test, c.agent) == (test, agent))
    protocol = {key: value for key, value in cell.protocol._asdict().items() if value}
    entry = {"type": cell.spec.type, **cell.spec.parameters}
    keys = {"seed": cell.pool.seed, "episodes": cell.episodes, "tuning": cell.offline.tuning or {}, **protocol}
    [row] = brlbench.compare([entry], test=test, progress=False, **keys).summary.itertuples()
    return row.adjusted_mean, row.adjusted_half_width


@pytest.mark.parametrize(
    ("test", "agent"),
    [
        ("GC", "greedy"),
        *(
            pytest.param(*names, marks=pytest.mark.ci)
            for names in [("good_arm_hard", "ids"), ("varibad_grid", "rmax"), ("rl2_mdp", "rlsvi")]
        ),
    ],
)
def test_a_stored_baseline_is_what_the_shipped_study_gives(test, agent):
    assert_same(recompute("suite", test, agent), STORED[test].baselines[agent])


def test_a_stored_baseline_that_needs_no_solver_comes_out_to_the_digit():
    assert recompute("suite", "bandit10", "ucb1") == pytest.approx(STORED["bandit10"].baselines["ucb1"])


def assert_same(found, stored):
    """Another CPU type may round otherwise, and so play other episodes."""
    assert abs(found[0] - stored.mean) < 1.5 * hypot(found[1], stored.half_width)
    assert found[1] == pytest.approx(stored.half_width, rel=0.25)


@pytest.mark.ci
def test_a_stored_floor_is_what_the_shipped_study_gives():
    assert_same(recompute("suite_optima", "bandit10", "gittins(discount=tuned)"), STORED["bandit10"].best)


@pytest.mark.ci
def test_the_command_gives_psrl_its_stored_shares_and_resumes(tmp_path):
    printed = command("suite", "psrl", "--cores", 2, cwd=tmp_path).stdout
    out = tmp_path / "results/suite"
    rows = pd.read_csv(out / "suite.csv", index_col="test")
    for test, stored in STORED.items():
        assert_same(rows.loc[test, ["score", "half_width"]].tolist(), stored.baselines["psrl"])
    assert rows.loc["all", "share"] == pytest.approx(rows["share"].drop("all").mean())
    assert rows.loc["all", "share_half_width"] < 0.02
    mean = f"psrl has a mean share of {rows.loc['all', 'share']:.3f}"
    assert mean in printed and mean in (out / "report.html").read_text(encoding="utf-8")
    assert (out / "figures/suite.png").exists()
    before = pieces(out)
    assert mean in command("suite", "psrl", "--", "--keep-going", cwd=tmp_path).stdout
    assert before and pieces(out) == before
