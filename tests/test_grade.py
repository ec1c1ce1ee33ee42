"""`grade` gives a log the score that playing it here would have given, or refuses it by row."""

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from scipy.stats import ttest_ind
from typer.testing import CliRunner

import brlbench
from brlbench import Error, cli
from brlbench.agents import PSRL, EGreedy, Random
from brlbench.engine.loop import Play
from brlbench.engine.procedure import Procedure
from brlbench.engine.samples import samples_of
from brlbench.engine.stakes import stakes_of
from brlbench.engine.survey import pool_mdps
from brlbench.histories import bounds, grading
from brlbench.histories.bounds import random_score
from brlbench.report.data.comparisons import compare
from brlbench.report.outputs import write_report
from brlbench.stats.intervals import Sample
from brlbench.storage.archive import FORMAT

ROOM = {"room": 3, "start": 0, "goals": [2, 4, 7, 8], "hit": 1, "miss": -0.1}
ROUNDS = {"discount": 1, "horizon": 10, "reset_every": 4}


def setting_of(test, prior=None, **keys):
    test = brlbench.distribution(test)
    return Procedure(**keys).setting(test, prior or test)


def log_of(setting, episodes):
    """Of random play on the MDPs that `evaluate` uses."""
    run = Play(Random(), setting, range(episodes), pool_mdps(setting.test, 1, range(episodes)))
    run.advance(setting.protocol.horizon)
    env, (episode, step) = run.env, np.indices(run.env.states.shape)
    columns = {
        "episode": episode,
        "step": step,
        "state": env.states,
        "action": env.actions,
        "next_state": env.successors,
    }
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, dtype=int)
    return table.assign(reward=env.rewards.ravel())


def grade(log, **keys):
    return brlbench.grade(log, test=ROOM, **ROUNDS | keys)


@pytest.fixture(scope="module")
def log():
    return log_of(setting_of(ROOM, **ROUNDS), 80)


@pytest.fixture(scope="module")
def results():
    efforts = {"episodes": 200}
    return brlbench.compare(["random"], test=ROOM, episodes=80, optimum=efforts, progress=False, **ROUNDS)


def test_a_log_scores_as_the_same_episodes_do_in_a_study(log, results):
    score, row = grade(log), results.summary.iloc[0]
    for name in ("mean", "half_width", "adjusted_mean", "adjusted_half_width"):
        assert getattr(score, name) == pytest.approx(row[name], rel=1e-12)
    assert score.best.mean == results.optimum.set_index("kind")["value"]["exact"]
    assert score.share == pytest.approx(
        (score.adjusted_mean - score.random.mean) / (score.best.mean - score.random.mean)
    )
    assert score.losses[["first_step", "last_step"]].to_numpy().tolist() == [[0, 3], [4, 7], [8, 9]]
    assert score.losses["mean"].sum() == pytest.approx(score.best.mean - score.adjusted_mean)
    assert "drawn at random from the test" in str(score)


@pytest.mark.parametrize("keys", [{}, pytest.param({"horizon": 40, "reset_every": 15}, marks=pytest.mark.ci)])
def test_without_an_exact_optimum_the_controls_are_those_of_evaluate(keys):
    score = brlbench.grade(log_of(setting_of("GC", **keys), 60), test="GC", **keys)
    assert (
        score.adjusted_returns == brlbench.evaluate(Random(), test="GC", episodes=60, **keys).adjusted_returns
    ).all()
    assert score.losses.empty and ("Share" in str(score)) == (not keys)  # the suite has a floor for GC's own protocol
    assert np.isnan(score.share) if keys else abs(score.share) < 1.5 * score.share_half_width < 0.2


def test_random_play_is_exact():
    """The first two figures are from independent programs."""
    assert random_score(setting_of("dark_room")) == pytest.approx((2.46914, 0), abs=1e-5)
    assert random_score(setting_of("varibad_grid")) == pytest.approx((-4.66189, 0), abs=1e-5)
    arms = setting_of({"arms": [0.8, 0.1, 0.3]}, discount=0.5, horizon=3)
    assert random_score(arms).mean == pytest.approx(0.4 * 1.75)


@pytest.mark.filterwarnings("error:the plain and")
def test_a_log_of_only_the_lucky_episodes_is_noticed():
    log = log_of(setting_of(ROOM, **ROUNDS), 1000)
    grade(log)
    with pytest.warns(UserWarning, match="more than luck would explain"):
        grade(log[log.groupby("episode")["reward"].transform("max") > 0])


@pytest.mark.ci
def test_a_room_past_the_exact_limit_has_a_share_of_its_floor(log, monkeypatch):
    exact = grade(log)
    for module in (bounds, grading):
        monkeypatch.setattr(module, "exact_belief", lambda *_: None)
    score = grade(log)
    assert score.adjusted_mean == score.mean and "the best known" in str(score)
    assert (*score.random, *score.best) == pytest.approx((*exact.random, *exact.best))


def test_the_loss_is_found_where_it_arises():
    """With two pulls left, the first win makes its arm worth 0.66 and the other 0.34."""
    log = pd.DataFrame({"episode": "a", "step": [1, 2], "arm": [0, 1], "reward": [1, 0]})
    score = brlbench.grade(log, test={"good_arm": 2, "gap": 0.4}, discount=1, horizon=2)
    assert score.losses["mean"].tolist() == pytest.approx([0, 0.58 - 0.42])
    assert (score.mean, score.adjusted_mean) == pytest.approx((1, 0.5 + 0.42))


def test_a_log_as_people_save_it_gets_the_same_grade(log, tmp_path):
    clean, path = grade(log), tmp_path / "log.csv"
    theirs = log.assign(step=log["step"] + 1, episode=log["episode"].map("run {:02}".format), note="x")
    theirs = theirs.rename(columns=lambda name: name.replace("_", " ").title()).sample(frac=1, random_state=0)
    path.write_text("My log\n\n" + theirs.to_csv(sep=";", decimal=",", lineterminator="\r\n"), "utf-8-sig")
    with h5py.File(tmp_path / "log.h5", "w") as file:
        for name in ("state", "action", "reward", "next_state"):
            file[f"{name}s"] = log[name].to_numpy("float32").reshape(80, 10)
    for other in (path, tmp_path / "log.h5", theirs, log.set_index(["episode", "step"]), log.astype("float32")):
        score = grade(other)
        assert (score.returns == clean.returns).all() and (score.adjusted_returns == clean.adjusted_returns).all()


STAYS = pd.DataFrame({"episode": 7, "step": range(10), "state": 0, "action": 0, "reward": -0.1, "next_state": 0})


def changed(rows, **values):
    log = STAYS.astype(object)
    log.loc[rows, list(values)] = list(values.values())
    return log


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (STAYS.drop(index=5), "line 7: episode 7 has step 6 where step 5 is due"),
        (STAYS[:-1], "line 10: episode 7 ends after 9 of the test's 10 steps"),
        (STAYS[1:], "line 10: episode 7 ends after 9 of"),
        (pd.concat([STAYS, STAYS]), "line 12: episode 7 has step 0 twice"),
        (pd.concat([STAYS, STAYS[:1].assign(step=10)]), "line 12: episode 7 goes on past"),
        (STAYS.drop(columns="next_state"), "no column is headed 'next state'"),
        (STAYS[:0], "no steps"),
        (changed(2, episode=None), "line 4: the episode is missing"),
        (changed(2, action="up"), "line 4: action 'up' is not a number"),
        (changed(2, action=5), "line 4: there is no action 5"),
        (changed(2, state=0.5), "line 4: there is no state 0.5"),
        (changed(2, reward=np.inf), "line 4: the reward is inf"),
        (changed(2, reward=-0.11), "line 4: .* cannot pay -0.11; the nearest that it can is -0.1"),
        (changed(2, state=1), "line 4: the state is 1, but the step before led to 0"),
        (changed(3, action=2), "line 5: action 2 cannot lead from state 0 to 0; .* before any reset"),
        (changed([8, 9], state=1, next_state=1), "line 10: a round cannot start in state 1"),
    ],
)
def test_a_wrong_log_is_refused_by_line(log, message, tmp_path):
    log.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(Error, match=f"^log.csv: .*{message}"):
        grade(tmp_path / "log.csv")


def test_steps_that_are_possible_only_apart_are_refused():
    steps = [(0, 2, -0.1, 1), (1, 2, 1, 2), (2, 0, -0.1, 2)]  # the goal pays, and then does not
    log = pd.DataFrame(steps, columns=["state", "action", "reward", "next_state"]).assign(episode=0, step=range(3))
    with pytest.raises(Error, match="row 2: none of the test's MDPs"):
        grade(log, horizon=3)


@pytest.mark.parametrize(
    ("rewards", "wrong"),
    [({"bernoulli": {"successes": 1, "failures": 1}}, 0.5), ([0, 2, 0], 1), ({"normal": {"noise": 1}}, None)],
)
@pytest.mark.ci
def test_each_kind_of_reward_is_checked(rewards, wrong):
    test = brlbench.Distribution(np.ones((3, 2, 3)), rewards)
    log = log_of(Procedure(horizon=30).setting(test, test), 2)
    log.loc[40, "reward"] = wrong or 1e3
    if wrong is None:
        assert brlbench.grade(log, test=test, horizon=30).returns[1] > 500
    else:
        with pytest.raises(Error, match=r"row 40: .* cannot pay"):
            brlbench.grade(log, test=test, horizon=30)


def test_a_recording_brings_its_protocol_and_must_be_of_the_test(tmp_path):
    path = brlbench.record("random", test=ROOM, episodes=20, path=tmp_path / "h.h5", **ROUNDS)
    with h5py.File(path) as file:
        assert brlbench.grade(path, test=ROOM).returns == pytest.approx(file["rewards"][:].sum(axis=1))
    with pytest.raises(Error, match="recorded on another test"):
        brlbench.grade(path, test=ROOM | {"goals": [1, 2, 4, 7, 8]})


def test_a_fixed_mdp_has_a_share_too(tmp_path):
    """At random, step t reaches the state that pays with the chance 0.625 × (1 − 0.6^t)."""
    test = brlbench.Distribution(probabilities=[[[0.5, 0.5], [1, 0]], [[0, 1], [0.3, 0.7]]], rewards=[0, 1.5])
    path = brlbench.record("random", test=test, prior="vague", episodes=5000, path=tmp_path / "h.h5", cores=1)
    score = brlbench.grade(path, test=test)
    assert score.random.mean == pytest.approx(1.5 * 0.625 * (20 - 0.6 / 0.43), abs=1e-3)
    assert score.best.mean == pytest.approx(brlbench.solve(test.counts, test.rewards, 0.95)[0].max(), abs=1e-3)
    assert abs(score.share) < 1.5 * score.share_half_width < 0.01


def test_a_log_stands_beside_agents_but_is_never_paired(log, results, tmp_path):
    """These are the very episodes of `random`, so a paired test would find no spread at all."""
    score = grade(log)
    both = score.beside(score.beside(results, "theirs"), "again")
    assert both.summary["agent"].tolist() == ["random", "theirs", "again"] and len(results.summary) == 1
    assert both.summary["adjusted_mean"].tolist() == pytest.approx([score.adjusted_mean] * 3)
    assert both.comparisons["half_width"].tolist() == pytest.approx([2**0.5 * score.adjusted_half_width] * 3)
    assert not both.comparisons["paired"].any() and "unpaired" in repr(both) and "unpaired" in both.to_latex()
    assert both.optimum.equals(results.optimum) and both.losses["agent"].nunique() == 3
    printed = CliRunner().invoke(cli.app, ["verify", str(both.save(tmp_path)), "--replay", "1"]).output
    assert "all checksums match" in printed and printed.count("a log that was made elsewhere") == 2
    with pytest.raises(Error, match="no agent to run"):
        both.replay(both.summary["cell"][1], 0)
    with pytest.raises(Error, match="already have an agent named 'random'"):
        score.beside(results, "random")
    with pytest.raises(Error, match=r"have discount 1, .* but the log discount 0\.9"):
        grade(log, discount=0.9).beside(results)
    with pytest.raises(Error, match="another test"):
        brlbench.grade(log, test=ROOM | {"goals": [2, 4, 8, 7]}, **ROUNDS).beside(results)


def test_beside_an_old_archive_a_log_is_stored_in_todays_format(tmp_path):
    """An older release would take it for an agent, and pair it."""
    old = brlbench.load(ROOT / "tests/format1.h5")
    cell = old.plan.cells[0]
    test, keys = old.plan.setting(cell).test, {"discount": cell.protocol.discount, "horizon": cell.protocol.horizon}
    path = brlbench.record("random", test=test, prior="vague", episodes=4, path=tmp_path / "log.h5", cores=1, **keys)
    both = brlbench.grade(path, test=test).beside(old)
    assert both.archive.attributes["format_version"] == FORMAT and not both.archive.damage()
    assert both.episodes.query("agent != 'log'").reset_index(drop=True).equals(old.episodes)


def test_an_unpaired_test_is_welchs():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 3, 70), rng.normal(0.8, 1, 500)
    row = compare({"a": (np.arange(70), Sample(a)), "b": (np.arange(500), Sample(b))}, logs={"a"}).iloc[0]
    assert (row["difference"], row["p_value"]) == pytest.approx(
        (a.mean() - b.mean(), ttest_ind(a, b, equal_var=False)[1])
    )


@pytest.mark.ci
def test_the_command_writes_a_report_and_overwrites_none(log, results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log.to_csv("theirs.csv")
    words = ["grade", "theirs.csv", "--test", str(ROOM), "--beside", str(results.save("ours.h5"))]
    words += ["--discount", "1", "--horizon", "10", "--reset-every", "4"]
    assert "Loss in steps 4 to 7" in CliRunner().invoke(cli.app, words, catch_exceptions=False).output
    assert "theirs is a log made elsewhere" in (tmp_path / "results/theirs/report.html").read_text(encoding="utf-8")
    with pytest.raises(Error, match="is not empty"):
        CliRunner().invoke(cli.app, words, catch_exceptions=False)


@pytest.mark.ci
def test_a_report_with_curves_and_times_takes_a_log(tmp_path):
    keys = {"episodes": 20, "horizon": 30, "curves": {"points": 3, "tests": 1, "test_steps": 5}, "progress": False}
    results = brlbench.compare(["random", "egreedy"], test="GC", prior=["U", "accurate"], **keys)
    both = brlbench.grade(log_of(setting_of("GC", horizon=30), 40), test="GC", horizon=30).beside(results)
    write_report(both, tmp_path)
    assert both.comparisons["paired"].tolist() == [True, True, False, False]
    assert "MDP known: –" not in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.ci
@pytest.mark.parametrize(
    ("agent", "test", "keys"),
    [(PSRL(), "good_arm_hard", {}), (EGreedy(epsilon=0), "good_arm_hard", {}), (PSRL(), "bandit2", {"horizon": 20})],
    ids=str,
)
def test_grading_a_recording_agrees_with_evaluating_and_twenty_episodes_are_covered(agent, test, keys, tmp_path):
    path = brlbench.record(agent, test=test, episodes=10_000, path=tmp_path / "h.h5", bayes_q=False, cores=1, **keys)
    score, played = brlbench.grade(path, test=test), brlbench.evaluate(agent, test=test, episodes=10_000, **keys)
    apart = 1.5 * np.hypot(score.adjusted_half_width, played.adjusted_half_width)
    assert score.adjusted_mean == pytest.approx(played.adjusted_mean, abs=apart)
    sample = samples_of(score._outcomes, stakes_of(score._setting))["adjusted_return"]
    means, half_widths = np.transpose([sample.take(rows).estimate() for rows in np.arange(10_000).reshape(-1, 20)])
    assert np.mean(abs(means - score.adjusted_mean) <= half_widths) >= 0.93
