"""The docs' examples run, their links lead somewhere, and what is generated or exported matches them."""

import importlib
import re
import runpy
import shutil

import pytest
from conftest import ROOT

import brlbench
from brlbench import shipped
from brlbench.study.expand import read_study

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def smoke(archive_of):
    return archive_of(shipped.find_study("smoke").read_text())


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:python|yaml)")], ids=lambda page: page.name
)
def test_examples_run(page, smoke, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results/smoke").mkdir(parents=True)
    shutil.copy(smoke, "results/smoke/results.h5")
    for code in blocks(page, "python"):
        script = tmp_path / ("my_agent.py" if "class MyAgent" in code else "example.py")
        script.write_text(code, encoding="utf-8")
        if agent := runpy.run_path(script).get("MyAgent"):
            assert brlbench.evaluate(agent(), test="GC", episodes=60).adjusted_mean > 33  # random scores 31.7
    for text in blocks(page, "yaml"):
        (tmp_path / "study.yaml").write_text(text, encoding="utf-8")
        assert read_study(tmp_path / "study.yaml").cells


def test_the_example_study_runs(archive_of):
    files = {path.name: path.read_text() for path in ROOT.glob("examples/*_agent.py")}
    text = (ROOT / "examples/river.yaml").read_text().replace("episodes: 60", "episodes: 3")
    assert brlbench.load(archive_of(text, files)).summary["complete"].tolist() == [True] * 8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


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
