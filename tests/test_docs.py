"""The manual can be followed, its links lead somewhere, and what is generated or exported matches it."""

import importlib
import json
import re
import runpy
import shlex
import shutil
import subprocess
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
import typer
from conftest import ROOT, command, compute_here, require
from markdown_it import MarkdownIt
from ruamel.yaml import YAML
from typer.testing import CliRunner

import brlbench
from brlbench import agents, cli, evaluate, shipped
from brlbench.study.published import SHIPPED, read_figures

README = ROOT / "README.md"
PAGES = [README, ROOT / "config/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Their commands need a cluster, a server or a peer's build, or start these tests. They are checked for spelling only.
NOT_FOR_A_SHELL = {"clusters.md", "speed.md", "architecture.md", "in-context.md"}
# The most effort that a test spends on a study that no command of its page runs.
CAPS = {"episodes": 4, "horizon": 20, "pulls": 100, "samples": 1000, "scenarios": 2}


def for_each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def inline(page, *kinds):
    return [child for token in tokens(page) for child in token.children or [] if child.type in kinds]


def snippets(page):
    return [token for token in tokens(page) if token.type in ("fence", "code_block")]


def save(snippet):
    """Under the name in its first line, such as `# mine.yaml`, if it has one."""
    named = re.match(r"# ([\w/]+\.\w+)\n", snippet.content)
    path = Path(named[1] if named else "snippet")
    path.parent.mkdir(exist_ok=True)
    path.write_text(snippet.content, encoding="utf-8")
    return path


def capped(value):
    if isinstance(value, dict):
        return {key: min(item, CAPS[key]) if key in CAPS else capped(item) for key, item in value.items()}
    return list(map(capped, value)) if isinstance(value, list) else value


def run_line(line):
    """What it prints. brlbench's commands run in this process, which spares each the seconds that starting takes."""
    match shlex.split(line, comments=True):
        case ["brlbench", "run", study]:
            return repr(brlbench.run(study, cores=1))
        case ["brlbench", "suite", *agents]:  # test_suite.py has the command itself
            return repr(brlbench.suite(agents, episodes=2))
        case ["brlbench", *words]:
            done = CliRunner().invoke(cli.app, words, catch_exceptions=False)
            assert done.exit_code == 0, done.output
            return done.output
        case ["make", *words]:  # only a dry run, since it installs and starts these tests
            return subprocess.check_output(["make", "-n", *words], cwd=ROOT, text=True)
        case ["source", ".venv/bin/activate"]:
            return ""
    return subprocess.check_output(["bash", "-eo", "pipefail", "-c", line], text=True)


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    return compute_here(shipped.find_study("smoke"), tmp_path_factory.mktemp("smoke"))


@for_each([page for page in PAGES if snippets(page)])
@pytest.mark.ci
def test_a_reader_can_follow_the_page(page, smoke, archive_of, tmp_path, monkeypatch):
    """Each snippet in turn, in a folder where `smoke` has been run."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results/smoke").mkdir(parents=True)
    shutil.copy(smoke, "results/smoke/results.h5")
    printed, names = "", {}
    for snippet in snippets(page):
        path = save(snippet)
        match snippet.info, path.name:
            case "python", _:
                names = runpy.run_path(path, names if snippet.content.startswith("# continued\n") else None)
                if agent := names.get("MyAgent"):
                    assert brlbench.evaluate(agent(), test="GC", episodes=60).adjusted_mean > 33  # random scores 31.7
            case "yaml", "snippet":
                study = json.dumps(capped({key: CAPS[key] for key in ("episodes", "horizon")} | YAML().load(path)))
                code = {file.name: file.read_text(encoding="utf-8") for file in tmp_path.glob("*.py")}
                assert brlbench.load(archive_of(study, code)).summary["complete"].all()
            case "yaml", "config.yaml":
                from snakemake.cli import parse_args  # slow to import

                assert parse_args(["--profile", str(path.parent.absolute())])[1].set_resources
            case "latex", _:
                require("pdflatex", shutil.which("pdflatex"))
                subprocess.run(["pdflatex", "-halt-on-error", path], check=True, stdin=subprocess.DEVNULL)
            case "csv", _:
                assert read_figures("theirs.csv", path.read_bytes())
            case "text", _:  # a formula, or what a command printed
                assert [
                    found for found in re.findall(r"[\d.]+ ± [\d.]*\d", snippet.content) if found not in printed
                ] == []
            case _ if page.name in NOT_FOR_A_SHELL:
                pass
            case "yaml", name:
                assert f"brlbench run {name}" in page.read_text(encoding="utf-8")
            case "sh", _:
                printed += "".join(map(run_line, snippet.content.splitlines()))
            case _:
                pytest.fail(f"line {snippet.map[0] + 1}: give this snippet a fence with a language that is tested")


@pytest.mark.ci
def test_the_readme_alone_gets_a_readers_agent_into_a_report(tmp_path, monkeypatch):
    """With the real program, as typed, but for a shorter suite."""
    monkeypatch.chdir(tmp_path)
    for snippet in snippets(README):
        save(snippet)
        for words in re.findall(r"(?m)^brlbench (.*)", snippet.content):
            fewer = ["--episodes", 30] * words.startswith("suite")
            command(*shlex.split(words, comments=True), *fewer, cwd=tmp_path)
    assert "MyAgent" in (tmp_path / "results/mine/tables/scores-GC-accurate.md").read_text(encoding="utf-8")
    assert "MyAgent" in (tmp_path / "results/mine/report.html").read_text(encoding="utf-8")
    mean = brlbench.load("results/suite").suite.iloc[-1]
    stated = re.search(r"This agent's mean share is ([\d.]+) ±", README.read_text(encoding="utf-8"))
    assert abs(mean["share"] - float(stated[1])) < 2 * mean["share_half_width"]


@for_each(PAGES)
def test_every_command_that_is_mentioned_exists_with_its_options(page):
    commands = typer.main.get_command(cli.app).commands
    code = "\n".join(token.content for token in [*snippets(page), *inline(page, "code_inline")])
    for name, rest in re.findall(r"(?m)^brlbench (\w+)(.*?)(?: -- .*| #.*)?$", code):
        assert set(re.findall(r"--\w[\w-]*", rest)) <= {
            flag for option in commands[name].params for flag in option.opts
        }


@pytest.mark.ci
def test_the_example_study_runs(archive_of):
    files = {path.name: path.read_text() for path in ROOT.glob("examples/*_agent.py")}
    text = (ROOT / "examples/river.yaml").read_text().replace("episodes: 60", "episodes: 3")
    assert brlbench.load(archive_of(text, files)).summary["complete"].tolist() == [True] * 8


def leads_somewhere(link, page):
    """Anchors are made from headings as GitHub makes them."""
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not anchor or not target.exists():
        return target.exists()
    headings = [text.content for tag, text in pairwise(tokens(target)) if tag.type == "heading_open"]
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@for_each(PAGES)
def test_links_lead_somewhere(page):
    links = [unquote(token.attrGet("href") or token.attrGet("src")) for token in inline(page, "link_open", "image")]
    assert [link for link in links if not re.match("https?:", link) and not leads_somewhere(link, page)] == []


def test_pages_that_other_files_name_exist():
    folders = ("src", "workflow", "profiles", "config", "examples", "benchmarks")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.*") if path.suffix != ".pyc"]
    text = "\n".join(path.read_text(encoding="utf-8", errors="ignore") for path in files if path.is_file())
    links = re.findall(r"\bdocs/[\w/-]+\.\w+(?:#[\w-]+)?", text)
    assert links
    assert [link for link in links if not leads_somewhere(link, README)] == []


def test_the_forty_scores_and_their_agreement_are_those_of_the_data():
    ours = pd.read_csv(ROOT / "docs/castronovo2014.csv").query("test == prior")
    both = ours.merge(pd.read_csv(SHIPPED["castronovo2014"], comment="#"), on=["test", "agent"], suffixes=("_ours", ""))
    apart = abs(both["adjusted_mean"] - both["score"]) / np.hypot(both["adjusted_half_width"], both["half_width"])
    readme, results = (page.read_text(encoding="utf-8") for page in (README, ROOT / "docs/results.md"))
    assert apart.max() <= 2
    assert f"the {len(both)} published scores, {sum(apart <= 1)} lie within one" in readme
    assert f"The farthest is at {apart.max():.1f}, and {sum(apart <= 1)} lie within one" in results
    pair = "{0.adjusted_mean:.2f} ± {0.adjusted_half_width:.2f} | {0.score:.2f} ± {0.half_width:.2f}"
    assert [row for row in map(pair.format, both.itertuples()) if row not in results] == []


@pytest.mark.parametrize("test", ["GC", "U"])
@pytest.mark.parametrize("name", ["opps(max_length=3)", "bamcp(simulations=1)"])
def test_the_data_of_those_scores_are_what_the_product_gives(test, name):
    data = pd.read_csv(ROOT / "docs/castronovo2014.csv").set_index(["test", "prior", "agent"])
    row = data.loc[test, test, name]
    agent = agents.BAMCP(simulations=1) if pd.isna(row.formula) else agents.Formula(formula=row.formula)
    score = evaluate(agent, test=test, episodes=row.episodes)
    assert (score.mean, score.adjusted_mean) == pytest.approx((row["mean"], row.adjusted_mean), abs=1e-4)
    assert score.adjusted_half_width == pytest.approx(row.adjusted_half_width, abs=1e-4)


def test_generated_files_are_current():
    for path, build in runpy.run_path(ROOT / "docs/generate.py")["GENERATED"].items():
        assert path.read_text(encoding="utf-8") == build(), "run `make docs`"


@pytest.mark.parametrize("module", ["", ".agents", ".compiled", ".plots", ".theory"])
def test_every_exported_name_is_documented(module):
    text, exports = (
        "".join(page.read_text(encoding="utf-8") for page in PAGES),
        importlib.import_module(f"brlbench{module}"),
    )
    assert [name for name in exports.__all__ if not re.search(rf"[`.]{getattr(exports, name).__name__}\b", text)] == []
