"""Running until precise, and how many episodes a comparison needs."""

import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import command, compute_here, numbers, pieces, write_study

import brlbench
from brlbench.engine.precision import is_precise, looks
from brlbench.report.caveats import caveats
from brlbench.stats.intervals import Sample, over_seeds
from brlbench.stats.paired import paired_test

STUDY = "{tests: GC, horizon: 30, episodes: 9000, precision: %s, agents: [random, {type: egreedy, epsilon: 0}]}"


def test_looks_double_up_to_the_cap():
    assert (looks(9000), looks(2000), looks(60)) == ([1000, 2000, 4000, 8000, 9000], [1000, 2000], [60])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("precise")
    compute_here(write_study(folder, STUDY % 0.17), folder / "out")
    return folder


def test_each_cell_stops_at_its_first_precise_look(finished):
    results = brlbench.load(finished / "out")
    assert results.summary["complete"].all()
    assert results.summary["episodes"].nunique() == 2
    for row in results.summary.itertuples():
        agent = results.agent(row.cell)
        scores = ((look, brlbench.evaluate(agent, test="GC", horizon=30, episodes=look)) for look in looks(9000))
        look, score = next(pair for pair in scores if pair[1].adjusted_half_width <= 0.17)
        assert (row.episodes, row.adjusted_mean) == (look, score.adjusted_mean)
    played = sum(int(b) - int(a) for path in pieces(finished / "out") for a, b in [path.stem.split("-")])
    assert played == results.summary["episodes"].sum()


def test_neither_more_episodes_nor_lost_ones_change_the_result(finished, tmp_path):
    capped = brlbench.load(compute_here(write_study(tmp_path, STUDY % 0.001), tmp_path / "out"))
    assert capped.summary["episodes"].tolist() == [9000, 9000]
    assert "ran out before the `precision`" in " ".join(caveats(capped))
    (tmp_path / "out/results.h5").unlink()
    for path in (tmp_path / "out/work/pieces").glob("*/1000-*.h5"):
        path.unlink()
    compute_here(write_study(tmp_path, STUDY % 0.17), tmp_path / "out")
    pd.testing.assert_frame_equal(numbers(tmp_path / "out"), numbers(finished / "out"), check_exact=True)


@pytest.mark.ci
def test_the_workflow_gives_the_same_and_then_has_nothing_left(finished, tmp_path):
    shutil.copy(finished / "study.yaml", tmp_path)
    command("run", "study.yaml", "--out", "out", "--cores", 2, cwd=tmp_path)
    pd.testing.assert_frame_equal(numbers(tmp_path / "out"), numbers(finished / "out"), check_exact=True)
    assert "2 of 2 cells are done" in command("plan", "study.yaml", "--out", "out", cwd=tmp_path).stdout


def test_seeds_stop_together_whatever_their_spread(archive_of):
    agent = "{type: egreedy, epsilon: {tune: [0, 0.3, 0.6, 1]}}"
    text = (
        f"{{tests: GC, horizon: 30, episodes: 9000, precision: 0.2, tuning: {{pulls: 4, repeats: 4}}, agents: {agent}}}"
    )
    results = brlbench.load(archive_of(text))
    [row] = results.summary.itertuples()
    assert set(results.seeds["episodes"]) == {row.episodes}
    assert row.complete and row.episodes < 9000 and row.adjusted_half_width > 0.2


def test_intervals_still_cover_after_stopping():
    """Skewed returns, and a target that the half-width at 2,000 episodes meets about half the time."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        values = rng.exponential(size=8000)
        for look in looks(8000):
            outcomes = {
                "discounted_return": values[:look],
                "total_reward": values[:look],
                "controls": np.empty((look, 0)),
            }
            if is_precise([outcomes], "total_reward", 2 / np.sqrt(2000), {}):
                break
        mean, half_width = Sample(values[:look]).estimate()
        covered.append(abs(mean - 1) <= half_width)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)


def episodes_needed(a, b, level):
    return paired_test(a, b).episodes_needed(level)


def test_the_episodes_needed_separate_such_a_pair_four_times_in_five():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=100)
    needed = int(episodes_needed(Sample((noise - noise.mean()) / noise.std(ddof=1) + 0.1), Sample(np.zeros(100)), 0.05))
    tests = [paired_test(Sample(rng.normal(0.1, size=needed)), Sample(np.zeros(needed))) for _ in range(1000)]
    assert np.mean([test.p_value < 0.05 for test in tests]) == pytest.approx(0.8, abs=0.04)
    seeds = over_seeds([Sample(noise + shift) for shift in (-1, 0, 1.3)])
    assert episodes_needed(seeds, Sample(noise), 0.05) == episodes_needed(Sample(noise), Sample(noise), 0.05) == np.inf


def test_only_pairs_that_are_not_separated_need_episodes(archive_of):
    text = "{tests: GC, episodes: 100, agents: [random, {type: egreedy, epsilon: [0, 0.01]}]}"
    pairs = brlbench.load(archive_of(text)).comparisons
    assert (pairs["episodes_needed"] > 100).tolist() == (pairs["p_holm"] >= 0.05).tolist() == [False, False, True]
