"""A user's code is keyed, archived and run as what it really loads."""

import sys

import pytest
from conftest import compute_here, write_study

import brlbench
from brlbench import Error
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.restore import restore
from brlbench.storage.archive import Archive
from brlbench.study.expand import read_study
from brlbench.study.loading import loaded_agent

pytestmark = pytest.mark.filterwarnings("ignore:with fewer")

PAYS_THE_ACTION = """
    tests: arms
    priors: flat
    distributions: {arms: {probabilities: [[[1], [1], [1]]], rewards: [[0, 1, 2]]}}
    episodes: 2
    horizon: 1
    agents: %s
"""
AGENT = """
import importlib.util, pathlib, runpy, sys
import brlbench

HERE = pathlib.Path(__file__).parent
{at_load}

class Mine(brlbench.Agent):
    def start(self, prior, discount, rng):
        return self

    def act(self, state):
        {in_play}
        return ACTION

    def observe(self, state, action, next_state):
        pass
"""
WAYS_TO_LOAD = [
    "from utils import ACTION",
    "ACTION = importlib.import_module('utils').ACTION",
    "ACTION = importlib.import_module('uti' + 'ls').ACTION",
    "ACTION = runpy.run_path(str(HERE / 'utils.py'))['ACTION']",
    "s = importlib.util.spec_from_file_location('u', HERE / 'utils.py'); m = importlib.util.module_from_spec(s); "
    "s.loader.exec_module(m); ACTION = m.ACTION",
]


def agent(at_load="", in_play=""):
    return AGENT.format(at_load=at_load, in_play=in_play)


def plan_of(folder, agents, files):
    return read_study(write_study(folder, PAYS_THE_ACTION % agents, files))


def action_of(cell, folder):
    with loaded_agent(cell, folder) as loaded:
        return loaded.act(0)


@pytest.mark.parametrize("when", ["at_load", "in_play"])
@pytest.mark.parametrize("line", WAYS_TO_LOAD)
def test_each_agent_gets_its_own_helper_which_is_keyed_and_archived(tmp_path, when, line):
    code, agents = agent(**{when: line}), "[{type: 'a/x.py:Mine', name: a}, {type: 'b/x.py:Mine', name: b}]"
    files = {"a/x.py": code, "a/utils.py": "ACTION = 1", "b/x.py": code, "b/utils.py": "ACTION = 2"}
    plan = plan_of(tmp_path, agents, files)
    assert [action_of(cell, tmp_path) for cell in plan.cells * 2] == [1, 2, 1, 2]
    assert set(plan.files) == set(files)

    edited = plan_of(tmp_path, agents, {"b/utils.py": "ACTION = 0"})
    assert [action_of(cell, tmp_path) for cell in edited.cells] == [1, 0]
    assert [old.key == new.key for old, new in zip(plan.cells, edited.cells, strict=True)] == [True, False]


def test_a_run_keeps_helpers_of_one_name_apart_and_leaves_the_callers_imports_alone(archive_of):
    code, path = agent("sys.path.insert(0, str(HERE / 'lib'))", "from parts.utils import ACTION"), sys.path[:]
    files = {"a/x.py": code, "b/x.py": code, "a/lib/parts/utils.py": "ACTION = 1", "b/lib/parts/utils.py": "ACTION = 2"}
    archive = archive_of(PAYS_THE_ACTION % "[{type: 'a/x.py:Mine', name: a}, {type: 'b/x.py:Mine', name: b}]", files)
    assert brlbench.load(archive).summary["mean"].tolist() == [1, 2]
    assert sys.path == path and "parts" not in sys.modules


@pytest.mark.parametrize("installed_in", ["elsewhere", "site-packages"])
def test_a_reexported_agent_is_keyed_by_its_whole_package_and_restored(tmp_path, monkeypatch, archive_of, installed_in):
    lab = {"lab/__init__.py": "from lab.impl import Mine", "lab/impl.py": agent("ACTION = 1")}
    (tmp_path / installed_in).mkdir()
    write_study(tmp_path / installed_in, "", lab)
    with monkeypatch.context() as patched:
        patched.syspath_prepend(tmp_path / installed_in)
        archive = Archive(archive_of(PAYS_THE_ACTION % "'lab:Mine'"))
        (tmp_path / installed_in / "lab/impl.py").write_text(agent("ACTION = 2"))
        assert read_study(archive.path.with_name("study.yaml")).cells[0].key != archive.plan.cells[0].key
    assert set(archive.plan.files) == set(lab)
    assert read_study(restore(archive, tmp_path / "later")[0]).cells[0].key == archive.plan.cells[0].key


def test_a_library_that_pip_put_beside_the_agent_is_imported_once_and_not_archived(tmp_path):
    library = {"targeted/__init__.py": "", "targeted-1.dist-info/RECORD": "targeted/__init__.py,,"}
    files = library | {"x.py": agent("import targeted, utils"), "utils.py": ""}
    assert set(plan_of(tmp_path, "'x.py:Mine'", files).files) == {"x.py", "utils.py"}
    assert sys.modules.pop("targeted")


@pytest.mark.parametrize("undone", [False, True])
def test_nothing_is_saved_if_a_file_changes_while_the_agent_plays(archive_of, tmp_path, undone):
    edit = f"knob = pathlib.Path({str(tmp_path)!r}, 'knob'); knob.write_text('2'); ACTION = int(knob.read_text())"
    (tmp_path / "knob").write_text("1")
    pieces = set(tmp_path.parent.glob("study[0-9]*/work/pieces/*/*"))
    with pytest.raises(Error, match="knob changed during the run"):
        archive_of(
            PAYS_THE_ACTION % f"{{type: 'x.py:Mine', files: {tmp_path}/knob}}",
            {"x.py": agent(in_play=edit + "; knob.write_text('1')" * undone)},
        )
    assert set(tmp_path.parent.glob("study[0-9]*/work/pieces/*/*")) == pieces


def test_an_edit_between_the_plan_and_the_work_is_refused(tmp_path):
    [cell] = plan_of(tmp_path, "{type: 'x.py:Mine', files: knob}", {"x.py": agent("ACTION = 1"), "knob": "1"}).cells
    (tmp_path / "knob").write_text("2")
    with pytest.raises(Error, match="changed during the run"):
        action_of(cell, tmp_path)


def test_code_that_the_key_cannot_foresee_is_tracked_as_it_runs(tmp_path):
    line = "sys.path.append(str(HERE / 'lib')); from hidden import ACTION"
    files = {"x.py": agent(in_play=line), "lib/hidden.py": "ACTION = 2"}
    compute_here(study := write_study(tmp_path, PAYS_THE_ACTION % "'x.py:Mine'", files), tmp_path)
    assert not any(Run.of(study, tmp_path).missing().values())
    (tmp_path / "lib/hidden.py").write_text("ACTION = 1")
    assert any(Run.of(study, tmp_path).missing().values())


@pytest.mark.parametrize(
    "field",
    ["alias='lambda'", "validation_alias=pydantic.AliasChoices('l', 'lambda')", "alias='lambda', exclude=True"],
)
def test_a_parameter_may_have_an_alias(archive_of, field):
    code = agent("import pydantic", "ACTION = self.pick").replace(
        "Agent):", f"Agent):\n    pick: int = pydantic.Field(0, {field})"
    )
    agents = "[{type: 'x.py:Mine', lambda: [0, 1]}, {type: 'x.py:Mine', Lambda: {tune: [1, 2]}, tuning: {pulls: 4}}]"
    summary = brlbench.load(archive_of(PAYS_THE_ACTION % agents, {"x.py": code})).summary
    assert summary["mean"].tolist() == [0, 1, 2]
    assert summary["agent"].tolist() == ["Mine(pick=0)", "Mine(pick=1)", "Mine(pick=tuned)"]
