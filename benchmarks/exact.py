"""The exact programmes' core time, each beside a plain Numba loop that is written for its one problem."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from agents import figure, header, in_turn, row
from peers import plain_exact, plain_psrl

import brlbench
from brlbench.agents import Optimal
from brlbench.agents.bandits import gittins_table
from brlbench.agents.optimal import optimal_score
from brlbench.problems.hidden import room


def bandit(pulls, episodes=0):
    arms = brlbench.distribution({"bandit": 2})  # a new one, so that it is solved anew
    if episodes:
        brlbench.evaluate(Optimal(), test=arms, discount=1, horizon=pulls, episodes=episodes)
    return optimal_score(arms, brlbench.Protocol(1.0, pulls, 0))


def indices(pulls):
    return gittins_table.__wrapped__(1.0, 1.0, 0.99, pulls)


def plain_indices(pulls):
    return plain_exact.gittins(0.99, pulls, 688)  # as far ahead as ours look, where 0.99^t falls to 10⁻³


def grid(goals):
    return optimal_score(room(5, 0, plain_psrl.GOALS[:goals].tolist(), miss=-0.1), brlbench.Protocol(1.0, 60, 15))


def plain_grid(goals):
    return plain_exact.hidden_goal(plain_psrl.REACHED, plain_psrl.GOALS[:goals], 4, 15)


def race(label: str, ours: Callable, plain: Callable, size: int, seconds: float = 3) -> None:
    """The two must find the same values."""
    found = {}

    def timed(side, _):
        started = time.process_time()
        found[side] = side(size)
        return time.process_time() - started

    ours(5), plain(5)  # compiles
    our, their = in_turn(partial(timed, ours), partial(timed, plain), seconds=seconds)
    np.testing.assert_allclose(found[ours], found[plain], atol=1e-9, rtol=0)
    row(label, f"{np.ravel(found[ours])[0]:.6f}", figure(our * 1e3), figure(their * 1e3), f"{our / their:.2f}")


def beside_plain_loops() -> None:
    header("Exact programmes, beside plain loops", ["Work"], ["Value", "brlbench, ms", "Plain, ms", "Ours ÷ plain"])
    race("`optimal` solves two uniform arms over 200 pulls", bandit, plain_exact.two_arms, 200)
    race("the same, and `evaluate` plays 1,000 episodes", partial(bandit, episodes=1000), plain_exact.two_arms, 200)
    race("`gittins` tabulates 500 pulls, γ = 0.99", indices, plain_indices, 500)
    race("`optimal` solves `varibad_grid`", grid, plain_grid, 21, seconds=0)


if __name__ == "__main__":
    beside_plain_loops()
