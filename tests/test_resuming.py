"""Work items, their packing, and what a later run reuses. Jobs run the same code as these tests do in one process."""

import os
import shutil
import tarfile
from itertools import pairwise

import pandas as pd
import pytest
from conftest import ROOT, command, compute_here, numbers, pieces, write_study

import brlbench
from brlbench import shipped
from brlbench.pipeline import stages
from brlbench.pipeline.driver.progress import Progress
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.driver.workflow import Driver, Options
from brlbench.pipeline.notes import Kind, Note, Notes
from brlbench.pipeline.packing import pack
from brlbench.pipeline.schedule import SCHEDULE, Schedule
from brlbench.pipeline.workers import Workers
from brlbench.study.costs import Price

pytestmark = pytest.mark.filterwarnings("ignore:with fewer")

STUDY = """
    episodes: 70
    tests: GC
    agents:
      - random
      - {type: egreedy, epsilon: {tune: [0, 0.5]}, tuning: {pulls: 50}}
"""


def returns(folder):
    return numbers(folder)["discounted_return"].tolist()


@pytest.mark.parametrize("name", shipped.studies())
def test_shipped_studies_pack_every_unit_once_into_few_jobs_that_wait_for_what_they_need(name, tmp_path):
    run = Run.of(shipped.find_study(name), tmp_path)
    jobs = pack(run.items, run.prices(), 600)
    for key, item in run.items.items():
        ranges = [(start, stop) for job in jobs.values() for packed, start, stop in job.work if packed == key]
        assert (ranges[0][0], ranges[-1][1]) == (item.units.start, item.units.stop)
        assert all(before[1] == after[0] for before, after in pairwise(ranges))
    for job in jobs.values():
        wanted = {need for key, _, _ in job.work for need in run.items[key].needs if need in run.items}
        assert wanted <= {key for other in job.needs for key, _, _ in jobs[other].work}
    assert len(jobs) < 40
    schedule = Driver(run, merges=True).schedule(Options(600, cores=1, on_cluster=False, in_conda=False))
    (tmp_path / SCHEDULE).write_text(schedule.to_json())
    assert Schedule.read(tmp_path).is_short == (name == "smoke")


def test_a_study_grows_moves_and_heals_by_computing_only_what_is_new(tmp_path):
    compute_here(write_study(tmp_path / "first", STUDY), tmp_path / "first")
    out = (tmp_path / "first").rename(tmp_path / "moved")
    before, episodes = pieces(out), returns(out)
    assert not any(Run.of(out / "study.yaml", out).missing().values())

    write_study(out, STUDY.replace("70", "90") + "      - {type: egreedy, epsilon: 1}\n")
    [damaged] = out.glob("work/searches/*.h5")
    damaged.write_bytes(damaged.read_bytes()[:2000])
    with pytest.warns(UserWarning, match=f"{damaged.name} is damaged"):
        compute_here(out / "study.yaml", out)
    assert before.items() <= pieces(out).items()
    assert sorted(path.name for path in pieces(out).keys() - before) == ["0-90.h5", "70-90.h5", "70-90.h5"]
    assert numbers(out).query("episode < 70")["discounted_return"].tolist()[:140] == episodes


def test_an_archive_alone_restores_the_study_and_its_work(archive_of, tmp_path):
    archive = archive_of(STUDY)
    shutil.copy(archive, tmp_path / "results.h5")
    command("init", "results.h5", cwd=tmp_path)
    with (tmp_path / "study.yaml").open("a") as study:
        study.write("  - {type: egreedy, epsilon: 1}\n")
    assert "2 of 3 cells are done" in command("plan", "study.yaml", cwd=tmp_path).stdout
    assert not (tmp_path / "results").exists()
    old, new = (
        brlbench.load(path).summary for path in (archive, compute_here(tmp_path / "study.yaml", tmp_path / "new"))
    )
    assert len(new) == 3
    pd.testing.assert_frame_equal(old.drop(columns="among_best"), new[:2].drop(columns="among_best"))  # timings too


def test_a_damaged_piece_is_named_left_alone_by_a_look_and_computed_again(archive_of):
    out = archive_of(STUDY).parent
    expected, piece = returns(out), next(out.glob("work/pieces/random*/*.h5"))
    (out / "results.h5").unlink()
    piece.write_bytes(piece.read_bytes()[:-9] + b"corrupted")
    with pytest.warns(UserWarning, match=f"{piece.name} is damaged"):
        assert Run.of(out / "study.yaml", out).missing()[piece.parent.name] == [range(70)]
    assert piece.read_bytes().endswith(b"corrupted")
    with pytest.warns(UserWarning, match=f"{piece.name} is damaged"):
        assert returns(compute_here(out / "study.yaml", out)) == expected


def test_a_work_folder_left_by_release_1_resumes(tmp_path):
    """It holds the pool, the search, and episodes 0 to 39 of each cell."""
    with tarfile.open(ROOT / "tests" / "release1_work.tar.gz") as packed:
        packed.extractall(tmp_path / "old", filter="data")
    study, before = tmp_path / "old/study.yaml", pieces(tmp_path / "old")
    study.write_text(study.read_text().replace("episodes: 40", "episodes: 70"))
    [search] = (tmp_path / "old").glob("work/searches/*.h5")
    searched = search.stat().st_mtime_ns
    fresh = numbers(compute_here(study, tmp_path / "fresh"))
    pd.testing.assert_frame_equal(numbers(compute_here(study, tmp_path / "old")), fresh, check_exact=True)
    assert before.items() <= pieces(tmp_path / "old").items()
    assert [path.name for path in pieces(tmp_path / "old").keys() - before] == ["40-70.h5"] * 2
    assert search.stat().st_mtime_ns == searched


def test_tasks_that_end_in_any_order_make_one_piece(archive_of, tmp_path):
    class Shuffling(Workers):
        def as_finished(self, task, arguments):
            finished = list(super().as_finished(task, arguments))
            yield from [*finished[1::2], None, *finished[::-1][(len(finished) + 1) % 2 :: 2]]

    def shuffling(context):
        context.unit_seconds = dict.fromkeys(context.unit_seconds, 0.2)  # so that a task has five episodes at most
        return Shuffling(context)

    compute_here(write_study(tmp_path, STUDY), tmp_path, shuffling)
    assert [path.name for path in pieces(tmp_path)] == ["0-70.h5"] * 2
    assert returns(tmp_path) == returns(archive_of(STUDY))


def test_an_item_sees_what_is_missing_only_after_those_that_it_needs(tmp_path):
    """As a stage does whose next round depends on the last."""
    done = []

    class Round(stages.PoolItem):
        rule, units = "rounds", range(1)

        def __init__(self, number):
            self.key, self.needs = str(number), [str(number - 1)]

        def missing(self, workspace, units):
            return [] if "1" in done else [units]

        def compute(self, workers, units):
            done.append(self.key)

    items = {str(number): Round(number) for number in range(3)}
    jobs = pack(items, dict.fromkeys(items, Price(1)), 600)
    assert [job.needs for job in jobs.values()] == [[], ["rounds/0"], ["rounds/1"]]
    (run := Run.of(write_study(tmp_path, STUDY), tmp_path)).begin(print)
    stages.compute(Workers(run.context()), [(item, range(1)) for item in items.values()])
    run.end()
    assert done == ["0", "1"]


def test_no_time_left_is_shown_before_there_is_evidence_and_a_measured_pace_replaces_a_guess():
    progress = Progress({"shard/0": {"a": 100, "b": 100}}, {"a": Price(1), "b": Price(0.001, guessed=True)})

    def after(seconds, pace, **left):
        progress.update([Note(Kind.PROGRESS, "shard/0", left=left, pace=pace)], seconds)
        return progress.describe(seconds)

    assert "left" not in after(60, {"a": 60}, a=99, b=100)  # a minute of compiling
    assert "left" not in after(159, {"a": 1}, a=0, b=100)  # of b, nothing is known
    assert after(189, {"a": 1, "b": 3}, a=0, b=90) == "32% done, about 4.5 min left"


def test_a_users_agent_is_timed_in_a_child_and_one_that_fails_there_is_named(tmp_path):
    code = """
        import os, time, brlbench

        class Sleeper(brlbench.Agent):
            def start(self, prior, discount, rng):
                assert os.getpid() != PARENT
                return self

            def act(self, state):
                time.sleep(0.005)
                return 0

            def observe(self, state, action, next_state):
                pass

        class Faulty(Sleeper):
            def act(self, state):
                return 1 / 0
    """
    study = "{tests: GC, horizon: 100000, agents: ['a.py:Sleeper', 'a.py:Faulty']}"
    run = Run.of(write_study(tmp_path, study, {"a.py": code.replace("PARENT", str(os.getpid()))}), tmp_path)
    with pytest.warns(UserWarning) as warned:
        run.time_users_agents(run.missing())
    assert "ZeroDivisionError" in str(warned[0].message)
    sleeper, faulty = (run.prices()[cell.key] for cell in run.plan.cells)
    assert (sleeper.guessed, faulty.guessed) == (False, True)
    assert sleeper.seconds > 100000 * 0.005 / 1.5  # a busy machine can only lengthen a sleep


def test_notes_outlast_a_file_system_that_fails(tmp_path):
    notes = Notes(tmp_path)
    notes.write(Note(Kind.WARNING, "shard/0", "once"))
    notes.write(Note(Kind.WARNING, "shard/0", "once"))
    (tmp_path / "notes" / "unreadable").mkdir()
    assert [note.text for note in notes.read()] == ["once"]
    shutil.rmtree(tmp_path)
    notes.write(Note(Kind.WARNING, "shard/0", "lost"))
    assert [note.text for note in notes.read()] == ["once"]


def test_the_work_of_an_agents_older_revision_is_done_again(tmp_path, monkeypatch):
    study = write_study(tmp_path, "{tests: GC, episodes: 4, horizon: 5, agents: [random, egreedy]}")
    compute_here(study, tmp_path)
    monkeypatch.setattr(brlbench.agents.Random, "results_revision", 2, raising=False)
    run = Run.of(study, tmp_path)
    assert [bool(run.missing()[cell.key]) for cell in run.plan.cells] == [True, False]
