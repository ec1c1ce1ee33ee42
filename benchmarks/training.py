"""What brlbench costs when a library trains on `environments` or plays in batches, and its rooms beside peers'."""

import argparse
import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from agents import figure, header, in_turn, row, versus
from peers import plain_psrl, rooms

import brlbench
from brlbench.agents import PSRL
from brlbench.stats.intervals import half_width

RACES = [("toymeta", rooms.in_toymeta, 64), *(("JAX", rooms.in_jax, lanes) for lanes in (64, 1024, 16_384))]


class Idle(brlbench.Agent):
    def start_batch(self, prior, discount, rngs):
        return self

    def act(self, states):
        return states & 1

    def observe(self, states, actions, next_states):
        pass


def steps_a_second(lanes=1024, steps=20_000):
    envs, actions = brlbench.environments("GC", lanes, seed=0, horizon=100), np.arange(lanes) % 3
    envs.reset()
    envs.step(actions)
    started = time.process_time()
    for _ in range(steps):
        envs.step(actions)
    return lanes * steps / (time.process_time() - started)


def seconds_a_step(episodes=256 * 200, horizon=100):
    """In the agent's online time, and in all of `evaluate`: drawing and solving MDPs, and the controls."""
    brlbench.evaluate(Idle(), test="GC", episodes=256, horizon=horizon)
    started = time.process_time()
    score = brlbench.evaluate(Idle(), test="GC", episodes=episodes, horizon=horizon)
    return score.online_seconds / horizon, (time.process_time() - started) / episodes / horizon


def own_costs() -> None:
    """The table of docs/trained-agents.md."""
    header("What the loop costs", ["On GC, with a horizon of 100"], ["Speed"])
    row("`environments` with 1,024 lanes", f"{steps_a_second() / 1e6:.0f} million steps a second")
    loop, everything = (f"{figure(1e6 * seconds)} µs" for seconds in seconds_a_step())
    row("a batch of 256: the loop's share of one episode's step", loop)
    row("the same, with drawing and solving the MDPs and the control variates", everything)


def beside_other_rooms(steps=1000) -> None:
    """A peer that cannot be imported is left out."""
    header("A step of one lane of a room", ["Problem", "Peer"], ["Lanes", "brlbench, ns", "Peer, ns", "Ratio"])

    def timed(step, lanes):
        return lambda _: rooms.seconds_a_step(step, lanes, steps)

    for name in rooms.ROUND:
        for peer, build, lanes in RACES:
            envs = brlbench.environments(name, lanes, seed=0, autoreset_mode="SameStep")
            envs.reset()
            theirs = find_spec(peer.lower()) and timed(build(name, lanes), lanes)
            times = in_turn(timed(envs.step, lanes), theirs, seconds=2)
            row(f"`{name}`", peer, f"{lanes:,}", *versus(*times, unit=1e-9))


def psrl_beside_numpy(episodes=500) -> None:
    numbers = ["brlbench, µs", "NumPy, µs", "Ratio", "Our reward", "NumPy's reward"]
    header("An episode of `psrl`, beside plain NumPy", ["Test"], numbers)
    rewards = [], []

    def ours(seed):
        score = brlbench.evaluate(PSRL(), test="varibad_grid", episodes=20 * episodes, seed=seed)
        rewards[0].append(score.total_reward)
        return score.online_seconds

    def theirs(seed):
        rng, started = np.random.default_rng(seed), time.process_time()
        rewards[1].append(np.mean([plain_psrl.episode(rng) for _ in range(episodes)]))
        return (time.process_time() - started) / episodes

    brlbench.evaluate(PSRL(), test="varibad_grid", episodes=2)  # compiles
    times = in_turn(ours, theirs, seconds=8)
    scores = (f"{np.mean(side):.2f} ± {half_width(np.array(side)):.2f}" for side in rewards)
    row("`varibad_grid`", *versus(*times, unit=1e-6), *scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=Path, help="a folder with the packages toymeta and jax")
    if folder := parser.parse_args().rooms:
        sys.path.append(str(folder))
    os.environ["JAX_PLATFORMS"] = "cpu"
    if hasattr(os, "sched_setaffinity"):  # or JAX's threads would use the other cores
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    own_costs()
    beside_other_rooms()
    psrl_beside_numpy()
