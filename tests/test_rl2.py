"""RL²'s protocol has a name, and the discounted one is pointed out."""

import warnings

import pytest
from typer.testing import CliRunner

import brlbench
from brlbench import cli
from brlbench.agents import Random


@pytest.mark.ci
def test_rl2_mdp_has_the_published_score_of_random_play():
    with warnings.catch_warnings(action="error"):
        score = brlbench.evaluate(Random(), test="rl2_mdp", episodes=2000)
        assert score.mean == brlbench.evaluate(Random(), test="random_mdp", discount=1, horizon=100, episodes=2000).mean
    assert score.mean == pytest.approx(100.1, abs=1.5)


@pytest.mark.ci
def test_the_plan_and_the_report_point_out_the_discount(archive_of, tmp_path):
    study = "{tests: random_mdp, agents: random, episodes: 4}"
    (tmp_path / "study.yaml").write_text(study, encoding="utf-8")
    with pytest.warns(UserWarning, match="rl2_mdp"):
        brlbench.evaluate(Random(), test="random_mdp", episodes=4)
    with pytest.warns(UserWarning, match="on random_mdp, the discount is 0.95"):
        CliRunner().invoke(cli.app, ["plan", str(tmp_path / "study.yaml")])
    CliRunner().invoke(cli.app, ["report", str(archive_of(study)), "--out", str(tmp_path)], catch_exceptions=False)
    assert "rl2_mdp" in (tmp_path / "report.html").read_text(encoding="utf-8")
