"""The suite: the problems that a study with `suite` plays, and the stored figures that it is measured against.

A change to a problem, to its protocol or to an end of its scale makes a new version, with a file of its own.
"""

import csv
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from brlbench import global_streams
from brlbench.contract.agent import Agent
from brlbench.contract.arguments import call, check_sees_rewards, names
from brlbench.contract.hooks import is_batched, is_compiled
from brlbench.errors import Error
from brlbench.kernels import streams
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol
from brlbench.stats.intervals import Estimate
from brlbench.study.cells import PoolSpec

VERSION = 1
_HUNDRED_PULLS = {"discount": 1, "horizon": 100}
PROBLEMS: dict[str, dict[str, Any]] = {  # with fewer episodes where they are long
    "bandit2": {"episodes": 1000, **_HUNDRED_PULLS},
    "bandit10": {"episodes": 1000, **_HUNDRED_PULLS},
    "good_arm_hard": {"episodes": 1000},
    "good_arm_easy": {"episodes": 1000},
    "varibad_grid": {"episodes": 1000},
    "dark_room": {"episodes": 500},
    "key_to_door": {"episodes": 200},
    "GC": {"episodes": 500},
    "rl2_mdp": {"episodes": 500},
}
_FIXED = ["experiments", "tests", "priors", "distributions", "accuracy", *Protocol._fields]


def suite_study(agents: Any, **keys: Any) -> dict[str, Any]:
    return {"name": "suite", "suite": VERSION, "agents": agents} | keys


def suite_experiments(study: Mapping[str, Any]) -> list[dict[str, Any]]:
    """One for each problem. The study's `episodes`, if it gives them, replace the suite's."""
    if given := [key for key in _FIXED if key in study]:
        raise Error(f"the suite fixes its problems, priors and protocols, so a study with `suite` has no `{given[0]}`")
    return [{"tests": test} | {key: study.get(key, own[key]) for key in own} for test, own in PROBLEMS.items()]


def seed_for(test: str, seed: int) -> int:
    """Problems that shared a seed would share their luck, and the interval of their mean would be too narrow."""
    return int(streams.root(seed, "suite", test))


def check_learner(agent: Agent, prior: Distribution, protocol: Protocol) -> None:
    """Whether one in plain Python can play. Only a learner shows what its `observe` takes, so this starts one."""
    if is_compiled(agent) or not prior.reward_prior.is_learnt:
        return
    copy, rng = agent.model_copy(), np.random.default_rng(0)
    start, rngs = (copy.start_batch, [rng]) if is_batched(agent) else (copy.start, rng)  # type: ignore[attr-defined]
    try:
        with global_streams.borrowed(0):
            observe = call(start, prior, protocol, rngs).observe
    except Exception:  # it may need its training; a fault is for the run to report, with its place
        return
    if not (is_batched(agent) and names(observe, "rewards")):
        check_sees_rewards(agent, observe, prior)


class Reference(NamedTuple):
    """What is stored about one problem."""

    test_digest: str
    protocol: Protocol
    random: Estimate
    best: Estimate
    is_exact: bool  # whether `best` is the optimum, and not just a floor
    baselines: dict[str, Estimate]

    def is_about(self, pool: PoolSpec) -> bool:
        return (self.test_digest, self.protocol) == (pool.test_digest, pool.protocol)


def references_file(version: int) -> Path:
    return Path(__file__).with_name(f"version{version}.csv")


@cache
def references(version: int) -> dict[str, Reference]:
    """By test. docs/suite_references.py writes the file."""
    if not (path := references_file(version)).exists():
        raise Error(f"this brlbench has no version {version} of the suite; install a newer one")
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    tests = dict.fromkeys(row["test"] for row in rows)
    return {test: _reference([row for row in rows if row["test"] == test]) for test in tests}


def _reference(rows: list[dict[str, str]]) -> Reference:
    def score(row: dict[str, str]) -> Estimate:
        return Estimate(float(row["score"]), float(row["half_width"]))

    first, ends = rows[0], {row["kind"]: score(row) for row in rows}
    protocol = Protocol(float(first["discount"]), int(first["horizon"]), int(first["reset_every"]))
    baselines = {row["agent"]: score(row) for row in rows if row["kind"] == "baseline"}
    best = ends.get("exact") or ends["floor"]
    return Reference(first["test_digest"], protocol, ends["random"], best, "exact" in ends, baselines)
