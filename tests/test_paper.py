"""From a study to a paper: sweeps, figures and tables that can be printed, and a page that a stranger understands."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from conftest import require
from matplotlib.figure import Figure
from scipy.stats import ttest_rel

import brlbench
from brlbench import plots
from brlbench.problems.hidden import side_of
from brlbench.report.data.groups import groups_of
from brlbench.report.data.sweeps import sweeps_in
from brlbench.report.data.walks import best_policy, walks_of
from brlbench.report.figures.scores import agents_shown
from brlbench.report.outputs import write_report
from brlbench.report.page import page
from brlbench.report.tables.content import priors_table, score_table

SWEEP = """
    tests: GC
    priors: strength
    distributions: {strength: {from: accurate, scale: [0.1, 1, 10]}}
    episodes: 200
    measure: total_reward
    agents: [random, egreedy]
"""
ROOM = """
    tests: small
    distributions: {small: {room: 3, goals: [2, 6]}}
    discount: 1
    horizon: 12
    reset_every: 4
    episodes: 60
    curves: {tests: 0}
    agents: [random, "mine.py:Right"]
"""
MINE = '''
    import brlbench

    class Right(brlbench.Agent):
        """Always goes <right>."""
        def start(self, prior, discount, rng): return self
        def act(self, state): return 2
        def observe(self, state, action, next_state, reward): pass
'''


class Right(brlbench.Agent):
    def start(self, prior, discount, rng):
        return self

    def act(self, state):
        return 2

    def observe(self, state, action, next_state, reward):
        pass


@pytest.fixture(scope="module")
def sweep(archive_of):
    return brlbench.load(archive_of(SWEEP))


@pytest.fixture(scope="module")
def room(archive_of):
    return brlbench.load(archive_of(ROOM, {"mine.py": MINE}))


def new_axes():
    return Figure().add_subplot()


def page_of(results):
    return page(results, list(map(score_table, groups_of(results))), [])


def test_only_parameters_that_vary_alone_are_swept():
    names = ["a(x=1, y=-2e-05)", "a(x=1, y=3)", "a(x=tuned, y=3)", "b(x=2)", "c(x=3)", "d(k=1)", "d(k=2.5)", "d"]
    found = {sweep.column: sweep for sweep in sweeps_in(pd.DataFrame({"test": "t", "prior": "p", "agent": names}))}
    assert list(found) == ["agent_y", "agent_k"]
    assert found["agent_y"].values == {names[0]: -2e-05, names[1]: 3}
    assert [set(sweep.families.values()) for sweep in found.values()] == [{"a(x=1)"}, {"d"}]


def test_every_value_of_a_sweep_is_shown_and_has_a_number(sweep):
    assert sweep.summary["prior_scale"].tolist() == [0.1, 0.1, 1, 1, 10, 10]
    assert list(sweep.table) == list(sweep.numbers["mean"]) == ["scale=0.1", "scale=1", "scale=10"]
    greedy = sweep.summary.query("agent == 'egreedy'")
    assert sweep.numbers.loc["egreedy"].tolist() == [*greedy["total_reward"], *greedy["total_reward_half_width"]]
    for shown in sweep.table.loc["egreedy"].str.removeprefix("* "):
        assert shown in repr(sweep) and shown.partition(" ")[0] in sweep.to_latex()
    plots.sweep(sweep, ax := new_axes())
    [line] = [line for line in ax.lines if line.get_label() == "egreedy"]
    assert np.array_equal(line.get_xydata(), greedy[["prior_scale", "total_reward"]]) and ax.get_xscale() == "log"


def test_priors_are_compared_as_scipy_would(sweep):
    cells = sweep.summary.query("agent == 'egreedy'")["cell"]
    _, correct, strong = (sweep.episodes.query("cell == @cell")["total_reward"].to_numpy() for cell in cells)
    pair, theirs = sweep.prior_comparisons.iloc[-1], ttest_rel(correct, strong)
    assert list(pair[["agent", "prior_a", "prior_b"]]) == ["egreedy", "strength(scale=1)", "strength(scale=10)"]
    assert pair["p_value"] == pytest.approx(theirs.pvalue) and pair["p_value"] <= pair["p_holm"] <= 3 * pair["p_value"]
    change = priors_table(groups_of(sweep)).columns["Change"][-1]
    assert float(change.partition(" ")[0]) == pytest.approx((strong - correct).mean(), abs=0.5)
    assert "strength(scale=10) significantly hurts egreedy" in " ".join(repr(sweep).split())


def test_the_leader_of_a_test_with_small_scores_is_drawn(archive_of):
    results = brlbench.load(
        archive_of("{tests: [GC, U], episodes: 2, agents: [{type: egreedy, epsilon: [0, 0.5, 1]}]}")
    )
    results.summary["adjusted_mean"] = [90, 80, 70, 0.1, 0.2, 0.3]
    assert set(agents_shown(groups_of(results), 2)) == {"egreedy(epsilon=0)", "egreedy(epsilon=1)"}


def test_to_latex_takes_a_caption_a_label_columns_and_digits(sweep):
    text = sweep.to_latex(caption="50% & more", label="tab:a_b", columns={"scale=10": "Strong"}, digits=1)
    assert r"\caption{50\% \& more}\label{tab:a_b}" in text and r"Agent & Strong \\" in text
    assert re.findall(r"textbf\{([\d.]+)", text) == [f"{sweep.numbers['mean']['scale=10'].max():.1f}"]
    assert "ast" not in text and "table*" not in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda results: results.to_latex(columns=["scale=100"]), "did you mean 'scale=10'"),
        (lambda results: results.to_latex(columns={"scale=1": "Agent"}), "no heading twice"),
        (lambda results: results.to_latex(label="a}b"), "a label takes"),
        (lambda results: results.to_latex(digits=-1), "digits must be"),
        (lambda results: plots.save(results, "sweep-prior", "x.pdf"), "did you mean 'sweep-prior_scale'"),
        (lambda results: plots.save(results, "priors", "x.pdf", width=0), "width must be"),
        (lambda results: plots.save(results, "priors", "x.doc"), "unknown format"),
        (lambda results: plots.sweep(results, new_axes(), parameter="scale"), "prior_scale"),
        (lambda results: plots.rounds(results, new_axes()), "takes `reset_every`"),
        (lambda results: plots.path(results, new_axes(), cell=results.summary["cell"][0]), "not a room"),
    ],
)
def test_bad_requests_are_named(sweep, call, message):
    with pytest.raises(brlbench.Error, match=message):
        call(sweep)


def test_a_two_column_paper_takes_tables_and_figures_unedited(sweep, tmp_path):
    require("pdflatex", shutil.which("pdflatex"))
    write_report(sweep, tmp_path)
    (tmp_path / "paper.tex").write_text(rf"""
        \documentclass[twocolumn]{{article}} \usepackage{{booktabs,graphicx}} \pdfobjcompresslevel=0
        \usepackage[textwidth=6.76in,columnsep=0.24in]{{geometry}}
        \begin{{document}} {sweep.to_latex(caption="§ ¶ ° † ± ε")} \input{{tables/priors-GC}}
        \begin{{figure}} \includegraphics{{figures/column/sweep-prior_scale}} \end{{figure}}
        \begin{{figure*}} \includegraphics{{figures/priors}} \end{{figure*}} \end{{document}}""")
    log = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, check=True).stdout
    paper = (tmp_path / "paper.pdf").read_bytes()
    assert b"Overfull" not in log and b"/CIDFontType2" in paper and b"/Type3" not in paper
    assert len(pd.read_csv(tmp_path / "prior_comparisons.csv")) == 6


def test_rounds_are_the_sums_of_their_steps(room):
    cell = room.summary["cell"][0]
    earned = np.array([room.replay(cell, episode).steps["reward"] for episode in range(60)]).reshape(60, 3, 4).sum(2)
    assert room.rounds.query("cell == @cell")["mean"].tolist() == pytest.approx(earned.mean(axis=0))


def test_the_best_policy_is_drawn_in_and_called_optimal_only_with_a_ceiling(room):
    """One corner is two steps away, and pays 3 a round. If it is empty, the other is out of reach until round 2."""
    best = best_policy(group := groups_of(room)[0])
    assert sorted(best.rewards.reshape(2, 3, 4).sum(axis=2).tolist()) == [[0, 3, 3], [3, 3, 3]]
    plots.rounds(room, ax := new_axes())
    [line] = [line for line in ax.lines if line.get_label() == "Best policy found (scores 7.50)"]
    assert list(line.get_ydata()[1:]) == [3, 3] and list(ax.lines[-1].get_ydata()) == [3, 3]
    assert [walks.name for walks in walks_of(group, 0)] == [best.name, "random"]


def test_a_path_is_drawn_on_the_rooms_squares(room):
    plots.path(room, ax := new_axes(), cell=room.summary["cell"][1], round=2, agent_class=Right)
    assert ax.lines[0].get_xydata().round().tolist() == [[0, 0], [1, 0], [2, 0], [2, 0], [2, 0]]
    assert [side_of(brlbench.distribution(name)) for name in ("dark_room", "good_arm_hard", "grid5")] == [9, 0, 0]


def test_the_page_says_what_was_run_and_how_to_repeat_a_users_agent(room, sweep):
    text = page_of(room)
    order = ["has the highest score", "A 3×3 room", "Always goes &lt;right&gt;.", "One whole life", "--run-code"]
    assert sorted(order, key=text.index) == order
    assert not re.search(r"\b(pulls?|pick|race|doubts?|cells?|Offline)\b", text)
    assert "counts times 10" in page_of(sweep) and "--run-code" not in page_of(sweep)
