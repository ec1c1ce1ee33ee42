import base64
import csv
import io
import itertools
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from rich.console import Console

import brlbench
from brlbench import plots
from brlbench.engine.measures import PLAIN_SCORE, SCORE
from brlbench.report.data.comparisons import among_the_best
from brlbench.report.data.groups import FileNames, groups_of, main_groups
from brlbench.report.data.published import published_scores
from brlbench.report.figures.style import label, looks_of
from brlbench.report.figures.times import undominated
from brlbench.report.finding import finding, verdict
from brlbench.report.outputs import print_tables, write_report
from brlbench.report.page import page
from brlbench.report.results import Results
from brlbench.report.tables.content import Bold, Table, bold, score_table
from brlbench.report.tables.latex import document, escape, latex
from brlbench.report.text import duration, estimate
from brlbench.storage.archive import Archive, write_archive

NAMES = ["a; rm x", "<script>", "50% & _x_ {x}", "=1+1", r"$\nope$", "a|b", "_hidden", "[é] µ ± εΔ 中 ~^#"]
HOSTILE = f"""
    name: <script>
    episodes: 8
    horizon: 20
    tests: GC
    priors: [../x, x]
    distributions:
      ../x: {{from: GC}}
      x: {{from: U}}
    agents: [{", ".join(f"{{type: random, name: '{name}'}}" for name in NAMES)}]
"""
PAPER = """
    episodes: 60
    tests: GC
    priors: [GC, U]
    agents:
      - {type: random, name: Random}
      - {type: formula, formula: Qmean, name: Greedy}
      - {type: opps, max_length: 3, name: OPPS, tuning: {pulls: 400}}
      - {type: bamcp, simulations: 1, name: BAMCP}
      - {type: bamcp, simulations: 1, depth: 5, name: Shallow}
"""
CURVES = """
    episodes: 30
    horizon: 300
    tests: chain
    priors: vague
    curves: {points: 10, tests: 2, test_steps: 20}
    agents:
      - {type: random, name: Random}
      - {type: formula, formula: Qmean, name: Greedy}
      - {type: formula, formula: Qself, name: Once, episodes: 1}
"""
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


@pytest.fixture(scope="module")
def paper_archive(archive_of):
    return archive_of(PAPER)


@pytest.fixture
def paper(paper_archive):
    """Loaded afresh, so that a test may edit its summary."""
    return brlbench.load(paper_archive)


@pytest.fixture(scope="module")
def with_curves(archive_of):
    return brlbench.load(archive_of(CURVES))


@pytest.fixture(scope="module")
def hostile(archive_of, tmp_path_factory):
    results, folder = brlbench.load(archive_of(HOSTILE)), tmp_path_factory.mktemp("report")
    write_report(results, folder)
    return results, folder


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8").replace("<wbr>", ""))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def edit(results, agent, **values):
    results.summary.loc[results.summary["agent"] == agent, list(values)] = list(values.values())


def first_table(results):
    return score_table(groups_of(results)[0])


def column(table, name):
    return dict(zip(table.columns["Agent"], table.columns[name], strict=True))


def printed(results):
    console = Console(file=io.StringIO(), width=80, markup=False)
    print_tables(results, console)
    return console.file.getvalue()


def compile_latex(path):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", path.name]
    log = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, errors="replace").stdout
    assert "Output written" in log, log
    assert "Overfull" not in log and "too large" not in log, log


def new_axes():
    return Figure().add_subplot()


def test_names_that_share_a_slug_get_their_own_files(hostile):
    stems = "overview", "priors-GC", "scores-GC-x", "scores-GC-x-2"
    tables = {path.name for path in (hostile[1] / "tables").iterdir()}
    assert tables == {"all.tex", *(stem + suffix for stem in stems for suffix in (".md", ".tex"))}
    names = FileNames()
    assert len({names.new("scores", name).lower() for name in ("gc", "GC", "gc!", "中", "文")}) == 5


def test_the_page_holds_names_as_text_and_needs_no_other_file(hostile):
    parsed = Page(hostile[1])
    assert set(NAMES) <= set(parsed.texts)
    assert "script" not in dict(parsed.tags)
    links = [value for _, tag in parsed.tags for key, value in tag.items() if key in ("src", "href")]
    assert all(link.startswith(("data:", "#")) for link in links)
    embedded = {base64.b64decode(tag["src"].partition(",")[2]) for name, tag in parsed.tags if name == "img"}
    figures = list((hostile[1] / "figures").glob("*.png"))
    assert len(figures) == 3 and embedded == {path.read_bytes() for path in figures}
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in figures)


def test_csv_files_hold_no_formula_and_exact_numbers(hostile):
    results, folder = hostile
    with (folder / "summary.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["agent"] for row in rows} == set(NAMES) - {"=1+1"} | {"'=1+1"}
    assert [float(row["adjusted_mean"]) for row in rows] == list(results.summary["adjusted_mean"])
    assert ",=" not in (folder / "comparisons.csv").read_text(encoding="utf-8")


def test_markdown_keeps_its_columns_and_has_no_markup_from_names(hostile):
    text = (hostile[1] / "tables/scores-GC-x.md").read_text(encoding="utf-8")
    rows = [re.split(r"(?<!\\)\|", line) for line in text.splitlines() if line.startswith("|")]
    assert len(rows) == len(NAMES) + 2 and len(set(map(len, rows))) == 1
    assert {r"a\|b", "&lt;script&gt;", r"50% &amp; \_x\_ {x}"} <= {row[1].strip() for row in rows}


def test_legends_show_every_name_literally(hostile):
    plots.pareto(hostile[0], ax := new_axes())
    shown = [text.get_text() for text in ax.get_legend().get_texts()]
    assert {"\N{ZERO WIDTH SPACE}_hidden", r"\$\nope\$"} <= set(shown)
    assert len(label("a" * 500 + "1")) < 100 and label("a" * 500 + "1") != label("a" * 500 + "2")


@needs_latex
def test_latex_tables_compile(hostile, tmp_path):
    compile_latex(shutil.copytree(hostile[1] / "tables", tmp_path / "tables") / "all.tex")


@needs_latex
def test_latex_takes_any_character_and_a_long_table(tmp_path):
    characters = "".join(map(chr, [*range(0x250), *range(0x370, 0x460), *range(0x2000, 0x2300), 0x1F600]))
    cells = [characters[start : start + 15] for start in range(0, len(characters), 15)] + ["[x]", "*", "w" * 5000]
    table = Table([], "%", "#", {"Agent": bold(cells, np.arange(len(cells)) % 2 == 0)})
    (tmp_path / "table.tex").write_text(latex(table), encoding="ascii")
    (tmp_path / "all.tex").write_text(document(["table"]))
    compile_latex(tmp_path / "all.tex")
    assert escape("é µs Δ -1") == r"\'e \ensuremath{\mu}s \ensuremath{\Delta} \ensuremath{-}1"
    assert escape("ą中≮ [*]") == r"a{[}U+4E2D{]}{[}U+226E{]} {[}\ensuremath{\ast}{]}"


def test_a_wide_grid_is_cut_into_parts_that_keep_every_cell_and_its_weight():
    columns = {"Agent": ["a", "b"]} | {f"test {i}": [f"{i}00.00 ± 1.00", f"{i}11.00 ± 1.00"] for i in range(1, 21)}
    columns["test 1"][0], columns["test 20"][1] = Bold(columns["test 1"][0]), Bold(columns["test 20"][1])
    table = Table([], "", "", columns)
    parts = table.parts()
    assert len(parts) > 2 and all(part.columns["Agent"] == ["a", "b"] for part in parts)
    assert [column for part in parts for column in list(part.columns.items())[1:]] == list(columns.items())[1:]
    assert re.findall(r"textbf\{([\d.]+)", latex(table)) == ["100.00", "2011.00"]
    assert latex(table).count("(continued)") == len(parts) - 1


def test_latex_wraps_a_long_cell_and_sets_keys_as_code():
    table = Table([], "", "Try `search: race`, not `$x`.", {"Method": [" ".join(["word"] * 45)]})
    lines = [line.count("word") for line in latex(table).split("\\\\") if "word" in line]
    assert sum(lines) == 45 and max(lines) < 15
    assert r"Try \texttt{search: race}, not {`}\$x{`}." in latex(table)


def test_the_page_puts_scores_before_times_and_each_under_its_heading(hostile):
    results, folder = hostile
    table, texts = first_table(results), [text for text in Page(folder).texts if text.strip()]
    order = ["Agent", "Score", PLAIN_SCORE.label, "Episodes", "Time/episode"]
    texts = texts[texts.index(table.title) :]
    assert texts[texts.index("Agent") :][:5] == order
    assert texts[texts.index(table.columns["Agent"][0]) :][:5] == [table.columns[name][0] for name in order]


def test_the_page_names_the_machines_without_reading_episodes_again(paper, monkeypatch):
    cpu = paper.summary["cpu"][0]
    assert len(paper.prior_comparisons)  # which take a pass of their own
    monkeypatch.delattr(Archive, "episodes")
    assert page(paper, list(map(score_table, groups_of(paper))), []).count(f"cpu: {cpu}") == 1


def test_only_the_marks_that_appear_are_explained(paper):
    table = first_table(paper)
    assert "" not in table.columns and (table := table.starred()).columns["Score"][0].startswith("* ")
    assert [note[0] for note in table.notes if not note[0].isalpha()] == ["*"]

    edit(paper, "Greedy", within_budget=False, among_best=False)
    edit(paper, "Random", complete=False, compiled=False)
    edit(paper, "BAMCP", cpu="another")
    table = first_table(paper)
    assert column(table, "") | {"OPPS": ""} == {"OPPS": "", "Greedy": "†", "Random": "‡§", "BAMCP": "¶", "Shallow": ""}
    assert table.columns["Agent"][-1] == "Greedy"
    assert {note[0] for note in table.notes} >= set("†‡§¶")


def test_the_finding_leaves_out_agents_over_budget(paper):
    edit(paper, "Greedy", adjusted_mean=99.0, among_best=True)
    assert verdict(groups_of(paper)[0]).startswith("Greedy has the highest score, 99.00 ± ")
    edit(paper, "Greedy", within_budget=False, among_best=False)
    assert verdict(groups_of(paper)[0]).startswith("OPPS has the highest score within budget")
    paper.summary["within_budget"] = False
    assert verdict(groups_of(paper)[0]) == "No agent is within the budgets."


def test_the_finding_counts_the_settings_that_an_agent_wins(paper):
    paper.summary["among_best"] = paper.summary["agent"] == "Greedy"
    assert finding(groups_of(paper)).endswith(
        "Greedy is among the best in both settings. No bamcp agent is among the best in any."
    )
    paper.summary.loc[paper.summary["prior"] == "U", "among_best"] = paper.summary["agent"] == "OPPS"
    assert "Greedy and OPPS are among the best in 1 of the 2 settings" in finding(groups_of(paper))


def test_the_terminal_shows_the_main_table_in_80_columns(paper):
    text, best = printed(paper), paper.summary.iloc[1]
    assert "GC, with the correct prior" in text and "the prior U significantly hurts" in text
    assert max(map(len, text.splitlines())) <= 80 and "…" not in text
    assert re.search(rf"Greedy .*{estimate(best.adjusted_mean, best.adjusted_half_width)}", text)
    assert f"OPPS chose {paper.candidates(paper.summary['cell'][2])['formula'][0]}\n" in text


def test_published_scores_need_the_papers_protocol(paper):
    found = pd.concat(map(published_scores, groups_of(paper)))
    assert found[["agent", "published", "published_half_width"]].to_numpy().tolist() == [
        ["OPPS", 42.29, 0.45],
        ["BAMCP", 31.71, 0.23],
    ]
    shorter = paper.plan.cells[0].protocol._replace(horizon=100)
    paper.plan.cells[:] = [replace(cell, pool=replace(cell.pool, protocol=shorter)) for cell in paper.plan.cells]
    assert all(published_scores(group).empty for group in groups_of(Results(paper.archive)))


@pytest.mark.parametrize(
    ("mean", "half_width", "word"), [(32.3, 0.2, "yes"), (32.35, 0.2, "no"), (31.71, 0.24, "unsure")]
)
def test_agreement_takes_a_close_and_a_precise_score(paper, mean, half_width, word):
    edit(paper, "BAMCP", adjusted_mean=mean, adjusted_half_width=half_width)
    assert column(first_table(paper), "Agrees")["BAMCP"] == word


def test_the_page_lists_the_runners_up_of_a_search(paper, tmp_path):
    write_report(paper, tmp_path)
    assert set(paper.candidates(paper.summary["cell"][2])["formula"][:5]) <= set(Page(tmp_path).texts)
    assert (tmp_path / "tables/search-U.tex").exists()


@pytest.mark.parametrize("dimensions", [1, 2])
def test_the_pareto_front_matches_brute_force(dimensions):
    rng = np.random.default_rng(1)
    for _ in range(100):
        points = rng.integers(0, 5, (12, dimensions + 1))  # costs, then a loss; with many ties
        front = {tuple(p) for p in points if not any((q <= p).all() and (q < p).any() for q in points)}
        found = undominated(points[:, :-1], -points[:, -1])
        assert sorted(map(tuple, points[found])) == sorted(front)


@pytest.mark.parametrize("seed", range(4))
def test_the_budget_map_shows_the_best_agent_that_fits(paper, seed):
    rng, summary = np.random.default_rng(seed), paper.summary
    summary["adjusted_mean"], summary["online_seconds"], summary["offline_seconds"] = 10 ** rng.random((3, 10))
    summary.loc[seed, "offline_seconds"] = 0
    summary["latency_seconds"] = 3 * summary["online_seconds"].where(summary["type"] == "bamcp")
    summary["alone"] = summary[["online_seconds", "latency_seconds"]].max(axis=1)
    plots.budget_map(paper, ax := new_axes())
    rows = summary[summary["prior"] == "GC"].sort_values("adjusted_mean")
    inside = [np.geomspace(*limits, 14)[1:-1] for limits in (ax.get_xlim(), ax.get_ylim())]
    for online, offline in itertools.product(*inside):
        fitting = rows["agent"][(rows["alone"] <= online) & (rows["offline_seconds"] <= offline)]
        covering = [patch.get_gid() for patch in ax.patches if patch.get_bbox().contains(online, offline)]
        assert covering[-1:] == list(fitting)[-1:]


def test_scores_are_drawn_on_the_callers_axes_alone(paper):
    settings, (ax, other) = dict(matplotlib.rcParams), Figure().subplots(2)
    plots.scores(paper, ax)
    points = np.concatenate([drawn.get_offsets()[:, 0] for drawn in ax.collections[1::2]])
    assert list(points) == list(paper.summary["adjusted_mean"])
    assert ax.lines[-1].get_xdata()[0] == paper.summary["optimal_value"][0] < ax.get_xlim()[1]
    low, high = ax.transData.transform([(points.min(), 0), (points.max(), 0)])[:, 0]
    assert high - low > ax.bbox.width / 2  # though the optimum is far off
    assert not other.has_data() and dict(matplotlib.rcParams) == settings


def test_a_wrong_priors_cost_is_measured_from_the_accurate_one(paper):
    plots.prior_cost(paper, ax := new_axes(), agent="Greedy")
    accurate, wrong = paper.summary.query("agent == 'Greedy'")["adjusted_mean"]
    assert ax.collections[0].get_array().ravel().tolist() == pytest.approx([0, wrong - accurate])
    assert ax.figure.axes[1].get_ylabel() == "Change in score"


@pytest.mark.parametrize(
    ("plot", "choice", "message"),
    [
        (plots.scores, {"test": "gcc"}, "unknown test 'gcc'; did you mean 'GC'"),
        (plots.pareto, {"phase": "on"}, "unknown phase"),
        (plots.prior_cost, {"agent": "greed"}, "did you mean 'Greedy'"),
        (plots.curves, {}, "has no `curves`"),
        (plots.scores, {"measure": "regret"}, "did not measure regret"),
    ],
)
def test_a_bad_choice_of_plot_is_named(paper, plot, choice, message):
    with pytest.raises(brlbench.Error, match=message):
        plot(paper, new_axes(), **choice)


def test_curves_can_be_drawn_against_agent_time(with_curves):
    plots.curves(with_curves, ax := new_axes(), panel="time")
    greedy = with_curves.curves.query("agent == 'Greedy'").pivot(index="step", columns="measure", values="mean")
    assert np.array_equal(ax.lines[1].get_xydata(), greedy[["agent_seconds", "cumulative_reward"]])


def test_long_runs_are_judged_by_total_reward_too(with_curves, tmp_path):
    write_report(with_curves, tmp_path)
    assert (tmp_path / "figures/curves-chain-vague.pdf").exists()
    leader = with_curves.summary.loc[with_curves.summary["total_reward"].idxmax(), "agent"]
    assert f"{leader} earns the most total reward" in finding(main_groups(groups_of(with_curves)))
    totals = column(first_table(with_curves), "Total reward")
    assert "±" in totals["Greedy"] and "±" not in totals["Once"]


REGRET = """
    tests: chain
    priors: [vague, flat]
    episodes: 60
    discount: 1
    horizon: 200
    reset_every: 20
    measure: regret
    curves: {points: 10, tests: 0}
    agents: [{type: random, name: Random}, {type: egreedy, name: Greedy}, {type: egreedy, epsilon: 0.5, name: Half}]
"""


def test_regret_ranks_tests_and_is_drawn_with_less_as_better(archive_of, tmp_path):
    results = brlbench.load(archive_of(REGRET))
    rows = results.summary.query("prior == 'vague'").set_index("agent")
    order = list(rows["regret"].sort_values().index)
    assert order[-1] == "Random" and list(rows.index[rows["among_best"]]) == order[:1]
    pair = results.comparisons.iloc[0]
    assert pair["difference"] == pytest.approx(rows["regret"]["Random"] - rows["regret"]["Greedy"])
    assert verdict(groups_of(results)[0]).startswith(f"{order[0]} has the least regret")
    assert finding(groups_of(results)).startswith(f"In regret, {order[0]} is among the best")
    table = first_table(results)
    assert table.columns["Agent"] == order and "the best in regret" in table.legend[0]

    plots.curves(results, ax := new_axes(), panel="regret", prior="vague")
    assert [line.get_ydata()[-1] for line in ax.lines] == pytest.approx(list(rows["regret"]))
    plots.budget_map(results, ax := new_axes(), prior="vague")
    assert ax.patches[-1].get_gid() == order[0]
    write_report(results, tmp_path)
    assert (tmp_path / "figures/regret-chain-vague.png").exists()

    protocol = {"episodes": 60, "discount": 1, "horizon": 200, "reset_every": 20, "measure": "regret"}
    score = brlbench.evaluate(brlbench.agents.EGreedy(), test="chain", prior="vague", **protocol)
    columns = ["regret", "regret_half_width", "total_reward", "total_reward_half_width"]
    assert [getattr(score, name) for name in columns] == list(rows.loc["Greedy", columns])


def test_total_reward_can_rank_where_the_score_would_say_otherwise(archive_of):
    results = brlbench.load(
        archive_of("""
            {tests: wait, priors: wait, episodes: 60, discount: 0.3, horizon: 40, agents: [egreedy, random],
             distributions: {wait: {counts: [[[1, 0], [0, 1]], [[1, 0], [1, 0]]], rewards: [[1, 0], [4, 4]]}},
             experiments: [{name: a}, {name: b, measure: total_reward}]}
        """)
    )
    assert results.summary["among_best"].tolist()[2:] == [False, True]
    assert results.summary["adjusted_mean"][0] > results.summary["adjusted_mean"][1]
    assert results.comparisons["measure"].tolist() == ["score", "total_reward"]
    assert np.sign(results.comparisons["difference"]).tolist() == [1, -1]
    assert results.summary["regret"].isna().all()
    assert verdict(groups_of(results)[1]).startswith("random earns the most total reward")


NEW_MEASURE = """
from pathlib import Path
from brlbench.engine.measures import MEASURES, Measure

MEASURES["misses"] = Measure(
    "misses", "Misses", lambda run: 1.0 * (run.env.rewards == 0), about="unpaid steps", leads="misses least", sign=-1
)
import brlbench
from brlbench.report.outputs import write_report

results = brlbench.compare(["random", "egreedy"], test="GC", episodes=60, measure="misses", progress=False)
write_report(results, Path())
"""


def test_a_new_measure_is_reported_like_the_others(tmp_path):
    subprocess.run([sys.executable, "-c", NEW_MEASURE], cwd=tmp_path, check=True)
    best = pd.read_csv(tmp_path / "summary.csv").sort_values("misses").iloc[0]
    value, texts = estimate(best["misses"], best["misses_half_width"]), Page(tmp_path).texts
    assert best["among_best"] and {"Misses", value} <= set(texts)
    assert f"{best['agent']} misses least, {value}" in "".join(texts).replace("\xa0", " ")
    assert len(list(tmp_path.glob("figures/*.png"))) == 2


def test_an_undiscounted_run_is_never_said_to_be_discounted(archive_of):
    results = brlbench.load(archive_of(CURVES.replace("tests: chain", "tests: [chain, GC]\n    discount: 1")))
    words = printed(results) + verdict(groups_of(results)[0])
    assert "Greedy has the highest score" in words
    assert not re.search(r"\bdiscount(ed|ing)", words)


def test_the_best_possible_score_has_its_interval(paper, with_curves):
    values = paper.episodes["optimal_value"][:60]
    shown = estimate(values.mean(), 2 * values.std() / np.sqrt(60))
    assert f"with the MDP known: {shown}." in first_table(paper).about
    plots.scores(paper, ax := new_axes())
    assert shown in ax.get_legend().get_texts()[-1].get_text()
    assert "with the MDP known: 61.38." in first_table(with_curves).about  # one MDP, so no sampling error


@pytest.mark.parametrize(("latency", "within"), [(0.9, True), (1.1, False), (None, True)])
def test_a_budget_is_judged_on_an_episode_played_alone(paper, monkeypatch, latency, within):
    def with_times(cell, read=paper.archive.episodes):
        episodes = read(cell)
        episodes.outcomes["seconds"][:] = 0.3 * cell.protocol.horizon
        episodes.outcomes.pop("latency", None)
        if latency and cell.spec.type == "bamcp":
            episodes.outcomes["latency"] = np.where(np.arange(60) < 2, latency * cell.protocol.horizon, np.nan)
        return episodes

    monkeypatch.setattr(paper.archive, "episodes", with_times)
    for cell in paper.plan.cells:
        cell.scoring.budgets["online_per_decision"] = 1
    assert paper.summary["within_budget"].tolist() == [True, True, True, within, within] * 2
    assert column(first_table(paper), "Time/decision")["BAMCP"] == duration(latency or 0.3)
    assert ("flatters BAMCP and Shallow" in printed(paper)) == (latency is None)


def test_a_study_names_published_results_of_its_own(archive_of, tmp_path):
    study = """
        {tests: chain, priors: vague, episodes: 60, horizon: 20, published: [data/theirs.csv, duan2016],
         agents: [random, {type: egreedy, name: Greedy}, {type: egreedy, epsilon: 0.5}]}
    """
    figures = """\
        # Doe & Roe (2030);;;;
        Test;Horizon;Agent;Total reward;Half width
        chain;20;greedy;900,5;1
        chain;20;egreedy(epsilon=0.5);30;
        chain;20;their net;77;2
        chain;21;random;5;1
        GC;20;random;6;1
    """
    results = brlbench.load(archive_of(study, {"data/theirs.csv": figures}))
    table = first_table(results)
    assert column(table, "Published") == {
        "Greedy": "900.50 ± 1.00",
        "egreedy(epsilon=0.5)": "30",
        "random": "–",
        "their net": "77.00 ± 2.00",
    }
    assert [agent for agent, word in column(table, "Agrees").items() if word != "–"] == ["Greedy"]
    assert "Total reward" in table.columns and "Published: the total reward in Doe & Roe (2030)." in table.notes
    assert "Against the scores published by Doe & Roe (2030): 1 different." in printed(results)


def test_one_episode_is_no_ground_for_a_verdict(paper):
    edit(paper, "Random", episodes=1, adjusted_mean=99.0, adjusted_half_width=np.nan, among_best=True)
    assert verdict(groups_of(paper)[0]).endswith("99.00; one episode is too few for a comparison.")
    group = groups_of(paper)[0]
    best = among_the_best(group.rows.to_dict("records"), paper.comparisons.query("prior == 'GC'"), SCORE)
    assert best and "Random" not in best


def test_a_run_with_nothing_done_has_a_report(paper, tmp_path):
    write_archive(tmp_path / "results.h5", paper.plan)
    results = brlbench.load(tmp_path)
    write_report(results, tmp_path)
    for text in (printed(results), " ".join(Page(tmp_path).texts)):
        assert "No episodes have run yet" in text and "from 10 of its 10 results" in text
        assert not re.search(r"\bnan\b", text)


def test_cells_not_yet_run_are_listed_but_not_drawn(paper, tmp_path):
    archive = paper.archive
    waiting = [
        cell for cell in paper.plan.cells if cell.agent == "OPPS" or (cell.agent, cell.prior) == ("Greedy", "GC")
    ]
    archive.results -= {name for cell in waiting for name in (f"cells/{cell.id}", f"searches/{cell.search_key}")}
    write_report(paper, tmp_path)
    assert column(first_table(paper), "")["OPPS"] == "‡"
    plots.scores(paper, ax := new_axes())
    assert {tick.get_text() for tick in ax.get_yticklabels()} == {"Random", "Greedy", "BAMCP", "Shallow"}


def test_agents_of_one_experiment_never_look_alike():
    rows = [("main", kind, kind) for kind in "abcd"] + [("sweep", "a", f"a{i}") for i in range(6)]
    rows += [("grid", kind, f"{kind}-{i}") for kind in "ab" for i in range(50)] + [
        ("again", "c", "c"),
        ("again", "e", "e"),
    ]
    rows += [("families", kind, f"{kind}{i}") for kind in "fg" for i in range(7)]
    summary = pd.DataFrame(rows, columns=["experiment", "type", "agent"])
    looks = looks_of(summary)
    for _, agents in summary.groupby("experiment")["agent"]:
        assert len({looks[agent] for agent in agents}) == len(agents)
        assert len({looks[agent].color for agent in agents}) == (len(agents) if len(agents) < 100 else 8)


@pytest.mark.parametrize(
    ("mean", "half_width", "text"),
    [(42.294, 0.451, "42.29 ± 0.45"), (3054.3, 133.6, "3,054 ± 134"), (-0.00123, 0.0002, "-0.00123 ± 0.00020")],
)
def test_estimates_keep_the_digits_that_matter(mean, half_width, text):
    assert estimate(mean, half_width) == text
