"""Floors and ceilings against the exact optimum, and `optimum` in a study."""

from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from conftest import command, compute_here, pieces, write_study
from matplotlib.figure import Figure
from plain import random_problem
from test_learned_value import GC, untrained

import brlbench
from brlbench import Distribution, Error, plots
from brlbench.agents import LearnedValue
from brlbench.agents.optimal import optimal_score
from brlbench.contract.trained import Training, train, with_training
from brlbench.engine.outcomes import measure
from brlbench.engine.pool import draw_block, select
from brlbench.engine.samples import samples_of
from brlbench.engine.setting import Setting
from brlbench.kernels.jit import entry
from brlbench.learned.lookahead import lookahead
from brlbench.learned.value import worth
from brlbench.optimum import relaxation
from brlbench.optimum.ceilings import KnownMDP, Relaxation
from brlbench.pipeline.verify import replay_samples
from brlbench.protocol import Protocol
from brlbench.report.data.brackets import Bracket, Limit
from brlbench.stats.intervals import Estimate, Sample
from brlbench.storage.archive import Archive
from brlbench.storage.workspace import Workspace
from brlbench.study.expand import read_study

BANDIT = brlbench.distribution("bandit2")
pytestmark = pytest.mark.filterwarnings("ignore:.*with fewer")


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.ci
def test_the_floor_the_exact_value_and_the_proven_ceilings_are_in_order(seed):
    problem = random_problem(seed, 2 + seed % 2, 2)
    start = np.full(problem.states, 1 / problem.states) if seed % 3 == 0 else 0
    test = Distribution(problem.counts, problem.rewards, start)
    setting = Setting(test, test, seed, Protocol((0.9, 1)[seed % 4 // 2], 6, 4 * (seed % 5 == 0)))
    exact, pool, above = optimal_score(setting.prior, setting.protocol), cache(draw_block), []
    for value in (
        train(LearnedValue(samples=50_000), setting.prior, setting.protocol, seed),
        untrained(test, wildness=1),
    ):
        judged = replace(setting, value=value)
        played = measure(with_training(LearnedValue(), value), judged, range(1000), pool)
        relaxed = Relaxation(beam=64).measure(judged, range(200), pool)
        floor, ceiling = samples_of(played, {})["adjusted_return"].estimate(), Sample(relaxed["ceiling"]).estimate()
        assert not relaxed["pruned"].any()
        assert floor.mean - 2 * floor.half_width - 1e-9 < exact < ceiling.mean + 2 * ceiling.half_width + 1e-9
        above.append(ceiling.mean - exact)
    known = Sample(KnownMDP().measure(setting, range(1000), pool)["ceiling"]).estimate()
    assert exact < known.mean + 2 * known.half_width + 1e-9
    assert above[0] < 0.2  # a ceiling of infinity would be in order too


class Table(NamedTuple):
    values: np.ndarray  # by each arm's successes and failures


@worth.register(Table)
def _look_up(judge, model, x, t):
    now = model.belief.payoffs.now
    return judge.values[int(now[0, 0, 0]) - 1, int(now[0, 0, 1]) - 1, int(now[0, 1, 0]) - 1, int(now[0, 1, 1]) - 1]


def test_with_the_exact_value_the_ceiling_is_exact_in_every_scenario(monkeypatch):
    values = np.zeros((11,) * 4)
    for a, b, c, d in product(range(9, -1, -1), repeat=4):
        if a + b + c + d < 10:
            first = np.average([1 + values[a + 1, b, c, d], values[a, b + 1, c, d]], weights=[a + 1, b + 1])
            second = np.average([1 + values[a, b, c + 1, d], values[a, b, c, d + 1]], weights=[c + 1, d + 1])
            values[a, b, c, d] = max(first, second)
    monkeypatch.setattr(relaxation, "_try_actions", entry(relaxation._try_actions.function, cached=False))
    setting = Setting(BANDIT, BANDIT, 1, Protocol(1, 10))
    mdps = select(draw_block(setting, 0), BANDIT, range(50)).mdps
    gains, pruned = relaxation.best_paths(
        lookahead(setting.prior, setting.protocol, Table(values)), setting, mdps, range(50), 64
    )
    assert gains == pytest.approx(6.0217857143, abs=1e-9, rel=0) and not pruned.any()


def test_a_scenario_owes_nothing_to_its_batch_and_a_full_search_finds_the_most():
    setting = Setting(GC, GC, 1, Protocol(0.95, 6), value=untrained(GC, wildness=0.1))
    full, narrow = (Relaxation(beam=beam).measure(setting, range(8), draw_block) for beam in (1024, 4))
    assert narrow["pruned"].all() and not full["pruned"].any()
    assert (narrow["ceiling"] <= full["ceiling"] + 1e-9).all() and narrow["ceiling"].sum() < full["ceiling"].sum()
    assert Relaxation(beam=4).measure(setting, range(5, 6), draw_block)["ceiling"] == narrow["ceiling"][5]


STUDY = """
    optimum: &efforts {samples: 100000, scenarios: 20, beam: 16, episodes: 200}
    episodes: 100
    agents: [egreedy, random]
    experiments:
      - {name: pruned, tests: GC, priors: [accurate, flat], horizon: 30,
         agents: [egreedy, random, {type: learned_value, samples: 100000}]}
      - &bandit {name: solved, tests: bandit2, discount: 1, horizon: 10}
      - {<<: *bandit, name: relaxed, optimum: {<<: *efforts, exact: false}}
      - {name: fixed, tests: chain, priors: flat}
      - {name: family, tests: sea, priors: unknown, horizon: 30}
      - {name: without, tests: GC, optimum: false}
    distributions: {sea: {deep_sea: 3}, unknown: {from: flat, rewards: {normal: {}}}}
"""


@pytest.fixture(scope="module")
def results(archive_of):
    return brlbench.load(archive_of(STUDY))


@pytest.mark.ci
def test_each_test_has_a_floor_a_proven_ceiling_and_what_else_was_found(results):
    kinds = results.optimum.groupby("experiment")["kind"].agg(" ".join).to_dict()
    assert kinds == {
        "pruned": "floor proven estimate",
        "solved": "floor exact proven",
        "relaxed": "floor proven",
        "fixed": "floor exact proven",
        "family": "floor proven",
    }
    rows = results.optimum.set_index(["experiment", "kind"])
    assert rows.loc["solved", "exact"]["value"] == pytest.approx(6.0217857143, abs=1e-9)
    assert rows.loc["relaxed", "proven"]["value"] == pytest.approx(6.0217857143, abs=0.1)
    assert rows.loc["solved", "proven"]["value"] == pytest.approx(10 * 2 / 3, abs=0.5)  # the better of two uniforms
    chain = brlbench.distribution("chain")
    best = brlbench.solve(chain.counts, chain.rewards, 0.95)[0].max()
    assert rows.loc["fixed", "exact"][["value", "half_width"]].tolist() == pytest.approx([best, 0], abs=1e-3)
    assert "not a bound" in rows.loc["pruned", "estimate"]["method"]
    assert "the study's egreedy" in rows.loc["fixed", "floor"]["method"]


def test_a_gap_is_to_the_tightest_ceiling_and_says_its_kind(results):
    summary = results.summary.merge(
        results.optimum, left_on=["experiment", "gap_kind"], right_on=["experiment", "kind"]
    )
    assert summary["gap"].tolist() == pytest.approx((summary["value"] - summary["adjusted_mean"]).tolist())
    assert (summary["gap_half_width"] >= summary[["half_width_y", "adjusted_half_width"]].max(axis=1)).all()
    kinds = results.summary.groupby("experiment", sort=False)["gap_kind"].first().tolist()
    assert kinds == ["estimate", "exact", "proven", "exact", "proven", ""]
    assert results.summary.query("experiment == 'without'")["gap"].isna().all()


def test_the_value_changes_no_return_and_is_trained_once_on_other_mdps(results, archive_of):
    plain = brlbench.load(archive_of("{tests: GC, horizon: 30, episodes: 100, agents: egreedy}"))
    assert plain.episodes["discounted_return"].equals(results.episodes["discounted_return"][:100])
    assert "gap" not in plain.summary and plain.optimum.empty and plain.losses.empty
    plan = results.plan
    assert plan.cells[2].training_key == plan.cells[2].judge == plan.cells[5].judge != plan.cells[5].training_key
    assert not {cell.pool.key for cell in plan.cells} & {cell.pool.key for cell in plan.optimum_work}


def test_a_replay_shows_the_losses_that_the_report_sums(results):
    cell = results.plan.cells[1]
    steps = results.replay(cell.id, 7).steps
    assert ((steps["loss"] > 0) == (steps["best_action"] != steps["action"])).all()
    stored = results.archive.episodes(cell).outcomes["loss_by_step"][:, -1]
    assert 0 < (steps["loss"] * 0.95 ** steps["step"]).sum() == pytest.approx(stored[7])
    losses = results.losses.query("cell == @cell.id").groupby("by")["mean"]
    assert losses.sum()["state"] == pytest.approx(losses.last()["step"]) == pytest.approx(stored.mean())


def test_baselines_and_ceilings_are_verified_too(results):
    assert [different for _, different in replay_samples(results.archive, 2)] == [[]] * len(results.plan.all_work)


@pytest.mark.parametrize("panel", ["scale", "step", "state"])
def test_the_plots_draw_or_say_why_not(results, panel):
    plots.optimum(results, ax := Figure().subplots(), panel=panel, experiment="pruned")
    assert ax.has_data()
    with pytest.raises(Error, match="which `optimum` would give"):
        plots.optimum(results, ax, panel=panel, experiment="without")


def test_more_scenarios_extend_a_run(tmp_path):
    study = "{tests: GC, horizon: 12, episodes: 8, agents: random, optimum: {samples: 999, episodes: 8, scenarios: %d}}"
    compute_here(write_study(tmp_path, study % 4), tmp_path)
    before = pieces(tmp_path)
    extended = brlbench.load(compute_here(write_study(tmp_path, study % 6), tmp_path)).optimum
    assert [path.name for path, _ in pieces(tmp_path).items() - before.items()] == ["4-6.h5"]
    pd.testing.assert_frame_equal(
        extended, brlbench.load(compute_here(tmp_path / "study.yaml", tmp_path / "b")).optimum
    )


def test_a_value_that_is_trained_again_differently_judges_everything_again(tmp_path):
    study = write_study(
        tmp_path, "{tests: GC, horizon: 12, episodes: 8, agents: random, optimum: {samples: 999, scenarios: 2}}"
    )
    archive, workspace = Archive(compute_here(study, tmp_path)), Workspace(tmp_path / "work")
    judge = archive.plan.judge_of(archive.plan.cells[0])
    workspace.write_training(judge, Training({"weights": 2 * archive.training(judge).arrays["weights"]}, 1.0))
    assert not any(different for _, different in replay_samples(Archive(compute_here(study, tmp_path)), 2))


def test_a_ceiling_below_the_floor_is_named_and_gives_no_gap(results):
    again = brlbench.load(results.archive.path)
    limits = again.brackets["family", "sea"].limits
    limits["proven"] = limits["proven"]._replace(value=limits["floor"].value - 100)
    assert again.summary.query("experiment == 'family'")["gap"].isna().all()
    assert "is below the floor" in " ".join(repr(again).split()) and "below the floor" not in repr(results)


def test_a_noisy_ceiling_does_not_win_by_erring_low():
    limits = {"proven": Limit("proven", 62, 4, ""), "estimate": Limit("estimate", 63, 0.5, "")}
    assert Bracket(limits, Estimate(), {}).gap(Estimate(60, 0)) == (3, 0.5, "estimate")


@pytest.mark.parametrize(("word", "is_on"), [("true", True), ("Yes", True), ("{}", True), ("off", False)])
def test_the_key_is_a_switch_in_any_spelling(tmp_path, word, is_on):
    assert bool(read_study(write_study(tmp_path, f"tests: GC\nagents: random\noptimum: {word}")).optimum_work) == is_on


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("optimum: {beams: 3}", "beam"),
        ("optimum: {scenarios: 1}", "2"),
        ("optimum: true\nexperiments: [{horizon: 20}, {horizon: 30, priors: flat}]", "give each a `name`"),
    ],
)
def test_bad_efforts_are_refused(tmp_path, text, message):
    with pytest.raises(Error, match=message):
        read_study(write_study(tmp_path, f"tests: GC\nagents: random\n{text}"))


@pytest.mark.ci
def test_the_workflow_gives_the_same_numbers_and_a_report_that_opens_with_them(results, tmp_path):
    printed = command("run", write_study(tmp_path, STUDY), "--out", "out", "--cores", 2, cwd=tmp_path).stdout
    written = pd.read_csv(tmp_path / "out/optimum.csv")
    assert list(written) == ["experiment", "test", "kind", "value", "half_width", "method"]
    pd.testing.assert_frame_equal(written, results.optimum, rtol=1e-14, atol=0)
    page = (tmp_path / "out/report.html").read_text()
    assert page.index("of Bayes-optimal (estimated)") < page.index("From random play") < page.index('id="tables"')
    assert "its own choices seem to lose nothing" in page and "Estimated gap" in printed and "Gap at most" in printed
    assert (tmp_path / "out/work/logs/optimum/0.log").exists()
