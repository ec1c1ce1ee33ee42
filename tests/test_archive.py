import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import command, write_study
from test_own_agents import AGENT

import brlbench
from brlbench import Error
from brlbench.agents import Random
from brlbench.agents.optimal import optimal_score
from brlbench.engine.outcomes import TIMINGS, measure
from brlbench.engine.pool import draw_block
from brlbench.pipeline.restore import restore, write_new
from brlbench.pipeline.verify import replay_samples
from brlbench.storage.archive import Archive
from brlbench.storage.flat import flattened
from brlbench.study.expand import read_study

FORMAT_1 = Path(__file__).parent / "format1.h5"  # as released: never write it again
FORMAT_2 = Path(__file__).parent / "format2.h5"  # likewise
WITH_OPTIMUM = Path(__file__).parent / "format2_optimum.h5"  # likewise
FORMAT_3 = Path(__file__).parent / "format3.h5"  # likewise
WITH_OUTSIDERS = Path(__file__).parent / "format3_outsiders.h5"  # likewise: a large problem, a journal and a log
NEW = {"revision": "", "stakes": None}
REVISED = Path(__file__).parent / "revised.h5"  # the agents whose revision has risen since
pytestmark = pytest.mark.filterwarnings("ignore:with fewer")


@pytest.fixture
def copy(tmp_path):
    return Path(shutil.copy(FORMAT_1, tmp_path / "results.h5"))


def test_format_1_opens_whole():
    results = brlbench.load(FORMAT_1)
    assert not Archive(FORMAT_1).damage()
    assert results.summary["complete"].tolist() == [True] * 16
    assert (len(results.episodes), len(results.comparisons)) == (16 * 20, 15 * 14 // 2)
    assert set(results.curves["measure"]) == {"cumulative_reward", "agent_seconds", "models_per_step", "frozen_return"}
    opps = results.summary.set_index("type").loc["opps"]
    assert (
        results.agent(opps["cell"]).formula
        == json.loads(opps["chosen"])["formula"]
        == results.candidates(opps["cell"])["formula"][0]
    )


def test_format_2_opens_whole():
    results = brlbench.load(FORMAT_2)
    assert not Archive(FORMAT_2).damage()
    assert results.summary["complete"].tolist() == [True] * 13
    assert (len(results.episodes), len(results.comparisons), len(results.seeds)) == (14 * 20, 18, 2)
    assert results.summary["regret"].gt(0).all() and "cumulative_regret" in set(results.curves["measure"])
    [trained] = [cell for cell in results.plan.cells if not cell.spec.built_in]
    assert results.archive.training(trained).arrays["arm"].tolist() == [1]


def changed_keys(stored, again):
    """The kinds of work whose keys differ. Only a new revision may do that."""
    assert [work.id for work in again.all_work] == [work.id for work in stored.all_work]
    return [
        old.key.split("-")[0] for old, new in zip(stored.all_work, again.all_work, strict=True) if old.key != new.key
    ]


def test_an_archive_with_an_optimum_opens_whole_and_keeps_its_keys(tmp_path):
    results = brlbench.load(WITH_OPTIMUM)
    assert not results.archive.damage()
    assert results.optimum["kind"].tolist() == ["floor", "proven", "estimate", "floor", "exact", "proven"]
    assert results.summary["gap_kind"].tolist() == ["estimate", "exact"] and results.losses["mean"].max() > 0
    again = read_study(restore(results.archive, tmp_path)[0])
    assert changed_keys(results.plan, again) == ["exact"]
    [exact] = [results.plan.setting(work) for work in results.plan.ceilings if work.type == "exact"]
    stored = results.optimum.query("kind == 'exact'")["value"].item()
    assert optimal_score(exact.test, exact.protocol) == pytest.approx(stored, rel=1e-14, abs=0)


def test_format_3_opens_whole_and_keeps_its_keys(tmp_path):
    results = brlbench.load(FORMAT_3)
    assert not results.archive.damage() and results.summary["complete"].tolist() == [True] * 10
    assert results.summary["gap_kind"].tolist()[4:] == ["exact"] * 5 + ["proven"]
    assert all(problem.digest == digest for digest, problem in results.plan.distributions.items())
    steps = pd.concat(results.replay(results.summary["cell"][0], episode).steps for episode in range(20))
    assert not steps.query("state == 1")["action"].any() and {0, 0.1, 1} == set(steps["reward"])
    again = read_study(restore(results.archive, tmp_path)[0])
    assert changed_keys(results.plan, again) == ["exact"] * 2


def test_a_large_problem_a_journal_and_a_log_open_whole():
    results = brlbench.load(WITH_OUTSIDERS)
    assert not results.archive.damage() and results.summary["agent"].tolist() == ["egreedy", "Remote", "theirs"]
    assert all(problem.digest == digest for digest, problem in results.plan.distributions.items())
    replay = results.replay(results.summary["cell"][1], 2)
    assert replay.steps["action"].tolist() == [0] * 10 and replay.transitions[5, 0, 4:7].tolist() == [0.1, 0, 0.9]
    assert replay.discounted_return == results.episodes.query("agent == 'Remote'")["discounted_return"].iloc[2]


@pytest.mark.ci
def test_format_3_replays():
    results = brlbench.load(WITH_OUTSIDERS)
    gains = [results.replay(results.summary["cell"][0], episode).discounted_return for episode in range(4)]
    assert gains == results.episodes["discounted_return"][:4].tolist()
    found = [different for _, different in replay_samples(Archive(FORMAT_3), 20)]
    assert found == [[]] * 13 + [None] * 2 + [[]]  # the exact optima have a new revision


@pytest.mark.ci
def test_archived_weights_mean_what_they_did():
    """If this fails, raise the `results_revision` of `learned_value`. The network has single precision."""
    archive = Archive(WITH_OPTIMUM)
    for cell in archive.plan.cells:
        again = measure(Random(), archive.plan.judged_setting(cell, archive.training), range(20), draw_block)
        for name in ("controls", "loss_by_step", "loss_by_state"):
            np.testing.assert_allclose(again[name], archive.episodes(cell).outcomes[name], rtol=0, atol=1e-3)


def test_the_study_of_format_1_keeps_its_keys(tmp_path):
    archive = Archive(FORMAT_1)
    cells = read_study(restore(archive, tmp_path)[0]).cells
    assert [flattened(cell) | NEW for cell in cells] == [flattened(cell) | NEW for cell in archive.plan.cells]
    revised = {cell.spec.type for cell, old in zip(cells, archive.plan.cells, strict=True) if cell.spec != old.spec}
    assert revised == {
        "own.py:Fixed",
        *(cell.spec.type for cell in Archive(REVISED).plan.cells),
    }  # its inputs are unknown
    with h5py.File(FORMAT_1) as file:
        assert {cell.pool.key for cell in cells} == set(file["pools"])
        assert {cell.search_key for cell in cells if cell.offline.tuning} == set(file["searches"])
    assert cells[0].key == "random-3d256eb5180d2e7c"  # as release 1 named its pieces


def test_every_kind_of_problem_comes_back_from_an_archive_and_replays(archive_of):
    path = archive_of("""
        {episodes: 3, horizon: 12, agents: random, priors: [sparse, unknown],
         tests: [chain_tied, bandit2, random_mdp, sea],
         distributions: {sea: {deep_sea: 3}, unknown: {from: flat, rewards: {normal: {}}}}}
    """)
    archive, results = Archive(path), brlbench.load(path)
    assert archive.attributes["format_version"] == 3
    assert all(problem.digest == digest for digest, problem in archive.plan.distributions.items())
    assert [different for _, different in replay_samples(archive, 2)] == [[]] * 8
    steps = results.replay(results.summary["cell"][7], 1).steps
    assert (steps["state"][::3] == 0).all() and steps["reward"].sum() == results.episodes["total_reward"][22]


def test_an_archive_opens_while_h5py_has_it_open():
    with h5py.File(FORMAT_1) as file:
        assert set(brlbench.load(FORMAT_1).summary["cell"]) == set(file["cells"])


@pytest.mark.parametrize(
    ("path", "cells", "rounded"),  # the last bits of solvers and of drawn rewards depend on the CPU
    [
        (FORMAT_1, 8, "controls optimal_value"),
        (REVISED, 7, "controls optimal_value"),
        pytest.param(
            FORMAT_2,
            11,
            "controls optimal_value regret curve_regret discounted_return total_reward",
            marks=pytest.mark.ci,
        ),
    ],
    ids=["format 1", "revised", "format 2"],
)
def test_results_have_not_changed_without_a_new_revision(path, cells, rounded):
    """If this fails, raise the agent's `results_revision` or the engine's REVISION, and add a new fixture."""
    archive, results = Archive(path), brlbench.load(path)
    comparable = [cell for cell in archive.plan.cells if archive.plan.is_replayable(cell)]
    assert len(comparable) == cells
    for cell in comparable:
        again = measure(results.agent(cell.id), archive.plan.setting(cell), range(cell.episodes), draw_block)
        for name, stored in archive.episodes(cell).outcomes.items():
            if name in rounded.split():
                np.testing.assert_allclose(again[name], stored, rtol=0, atol=1e-9, err_msg=cell.id)
            elif name not in TIMINGS:
                np.testing.assert_array_equal(again[name], stored, err_msg=f"{name} of {cell.id}")


@pytest.mark.ci
def test_verify_replays_agents_whose_revision_changed_only_their_times():
    """Its verdict is left open, since another type of CPU may round otherwise."""
    replays = {cell.spec.type: different for cell, different in replay_samples(Archive(FORMAT_2), 1)}
    assert replays["optimal"] is not None and replays["gittins"] is not None


def test_verify_takes_an_output_folder_and_passes_over_the_cells_of_an_earlier_revision(copy):
    printed = command("verify", copy.parent, "--replay", 1, cwd=copy.parent).stdout
    assert "all checksums match" in printed and printed.count("not comparable (another revision)") == 7


def test_every_axis_is_labelled_and_every_array_compressed(archive_of):
    path = archive_of("""
        {tests: GC, episodes: 3, horizon: 5, curves: {tests: 1, test_steps: 2}, tuning: {pulls: 2},
         agents: [random, {type: egreedy, epsilon: {tune: [0, 1]}}]}
    """)
    with h5py.File(path) as file:
        arrays = []
        file.visititems(lambda _, item: arrays.append(item) if getattr(item, "shape", None) else None)
        assert len(arrays) > 50
        assert all(array.compression and all(axis.label for axis in array.dims) for array in arrays)


@pytest.mark.parametrize("share", [0, 0.0004, 0.1, 0.37, 0.5, 0.81, 1])
def test_verify_finds_a_flipped_byte(copy, share):
    content = bytearray(copy.read_bytes())
    content[int(share * (len(content) - 1))] ^= 0x10
    copy.write_bytes(content)
    assert "damaged" in command("verify", copy, cwd=copy.parent, check=False).stderr


def test_a_missing_or_edited_cell_is_named_and_never_summarised(copy):
    first, second = brlbench.load(copy).summary["cell"][:2]
    with h5py.File(copy, "r+") as file:
        del file[f"cells/{first}"]
        file[f"cells/{second}/discounted_return"][0] += 1
    damage = "\n".join(Archive(copy).damage())
    assert f"{first} is missing" in damage
    assert f"{second} is damaged" in damage
    with pytest.raises(Error, match=first):
        _ = brlbench.load(copy).summary


def test_a_newer_format_and_a_foreign_file_get_clear_messages(copy):
    with h5py.File(copy, "r+") as file:
        file.attrs["format_version"] = 4
    with pytest.raises(Error, match=r"format 4.*upgrade"):
        brlbench.load(copy)
    copy.write_text("hello")
    with pytest.raises(Error, match="not a brlbench archive"):
        brlbench.load(copy)


def test_replays_are_compared_and_no_archived_code_runs(archive_of, tmp_path):
    trace = tmp_path / "ran"
    agent = f"{AGENT}\n    open({str(trace)!r}, 'w').close()"
    path = archive_of("{tests: GC, episodes: 9, horizon: 9, curves: {}, agents: [psrl, 'a.py:Fixed']}", {"a.py": agent})
    trace.unlink()
    said = command("verify", path, "--replay", 3, cwd=tmp_path).stdout
    assert "not comparable" in said
    assert "Replays of 1 cells are identical" in said
    command("report", path, "--out", "again", cwd=tmp_path)
    assert (tmp_path / "again" / "report.html").exists()
    assert not trace.exists()

    archive = Archive(path)
    archive.plan.cells[0].spec.parameters["period"] = 1
    assert next(replay_samples(archive, 9))[1]


@pytest.mark.ci
def test_a_study_with_files_outside_its_folder_is_restored(archive_of, tmp_path):
    (tmp_path / "maze.txt").write_text("S.G")
    text = f"""
        {{tests: m, priors: flat, episodes: 2, agents: '../a.py:Fixed',
         distributions: {{m: {{file: {tmp_path}/maze.txt}}}}}}
    """
    archive = Archive(archive_of(text, {"../a.py": AGENT}))
    (tmp_path / "maze.txt").unlink()
    study = restore(archive, tmp_path / "later")[0]
    assert [cell.key for cell in read_study(study).cells] == [cell.key for cell in archive.plan.cells]


def test_init_overwrites_nothing_and_stays_in_its_folder(tmp_path):
    write_study(tmp_path, "mine")
    with pytest.raises(Error, match="already exists"):
        write_new(tmp_path, {"new": b"", "study.yaml": b"other"})
    with pytest.raises(Error, match="outside"):
        write_new(tmp_path / "inner", {"../x": b""})
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]
