"""Scores against values computed by BBRL and by prototypes that share no code with ours."""

import csv
from math import hypot
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import brlbench
from brlbench.agents import BY_TYPE
from brlbench.contract.hooks import with_defaults
from brlbench.engine.outcomes import join, measure
from brlbench.engine.pool import draw_block
from brlbench.engine.procedure import Procedure
from brlbench.engine.samples import samples_of
from brlbench.problems.domains import derive, prior_for

FILES = [Path(__file__).parent / name for name in ("independent.csv", "problems.csv")]
ROWS = [row for path in FILES for row in csv.DictReader(path.read_text().splitlines())]


def case(row):
    costly = (
        any(text in row["agent"] for text in ("simulations: 100", "simulations: 500", "bfs3"))
        and row["source"] != "BBRL"
    )
    return pytest.param(row, id=f"{row['test']}-{row['prior']}-{row['agent']}", marks=[pytest.mark.slow] * costly)


def setting_of(row):
    test, prior = brlbench.distribution(row["test"]), YAML(typ="safe").load(row["prior"])
    prior = (
        prior_for(prior, test)
        if isinstance(prior, str)
        else derive(prior_for(prior["from"], test), rewards=prior["rewards"])
    )
    protocol = Procedure(
        discount=row.get("discount", 0.95), horizon=row["horizon"], reset_every=row.get("reset_every") or None
    )
    return protocol.setting(test, prior)


@pytest.mark.parametrize("row", [case(row) for row in ROWS])
def test_scores_agree(row):
    """To agree, ours must be as narrow as the reference, or as 0.5% of it, and within twice the joint width."""
    parameters, setting = YAML(typ="safe").load(row["agent"]), setting_of(row)
    agent = with_defaults(BY_TYPE[parameters.pop("type")](**parameters), setting.prior, setting.protocol)
    is_score = row["measure"] == "return" or (row["measure"] == "total_reward" and setting.protocol.discount == 1)
    value, width = float(row["value"]), float(row["half_width"])
    parts, episodes, ours = [], range(0), None
    while not ours or ours.half_width > max(width, 0.005 * value):
        episodes = range(episodes.stop, max(100, episodes.stop * 3 // 2))
        parts.append(measure(agent, setting, episodes, draw_block))
        ours = samples_of(join(parts), {})["adjusted_return" if is_score else row["measure"]].estimate()
    print(f"{ours.mean:.3f} ± {ours.half_width:.3f} against {value} ± {width}")
    assert abs(ours.mean - value) <= 2 * hypot(width, ours.half_width)
