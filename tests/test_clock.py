"""No time is off the clock. Each test waits for a known time, and only asks that at least that is counted."""

import ctypes
import time
from typing import NamedTuple

import numpy as np
import pytest
from conftest import command

import brlbench
from brlbench.agents import Gittins, Optimal, Random

usleep = ctypes.CDLL(None).usleep
usleep.argtypes = [ctypes.c_uint]


class Waits(brlbench.Agent):
    def start(self, prior, discount, rng):
        return self

    def act(self, state):
        time.sleep(0.02)
        return 0

    def observe(self, state, action, next_state):
        pass


class Memory(NamedTuple):
    table: np.ndarray


class Plans(brlbench.CompiledAgent):
    def allocate(self, prior, discount):
        time.sleep(0.1)
        return Memory(np.zeros(1))

    @staticmethod
    def reset(memory, rng):
        pass

    @staticmethod
    def act(memory, state, rng):
        usleep(20_000)
        return 0

    @staticmethod
    def observe(memory, state, action, next_state, rng):
        pass


def row_of(agent, **keys):
    return brlbench.compare([agent], progress=False, **keys).summary.iloc[0]


def test_waiting_is_online_time():
    row = row_of(Waits(), test="GC", horizon=2, episodes=3, budgets={"online_per_decision": 0.005})
    assert row.online_seconds > 0.03 and not row.within_budget


def test_allocating_is_offline_time_and_a_kernel_that_waits_is_charged():
    row = row_of(Plans(), test="GC", horizon=2, episodes=3, budgets={"offline": 0.01})
    assert row.offline_seconds > 0.08 and row.online_seconds > 0.03 and not row.within_budget


@pytest.mark.parametrize("agent", [Optimal(), Gittins()], ids=repr)
def test_a_table_is_offline_time_even_when_it_is_at_hand(agent):
    first, again, none = (
        brlbench.evaluate(each, test="bandit2", discount=0.9, horizon=10, episodes=2).offline_seconds
        for each in (agent, agent, Random())
    )
    assert first == again > none == 0


@pytest.mark.ci
def test_a_study_runs_without_the_calls_that_macos_lacks(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\n"
        "del time.pthread_getcpuclockid, time.CLOCK_BOOTTIME, os.sched_getaffinity, os.sched_setaffinity\n"
        "def listdir(path='.', real=os.listdir):\n"
        "    return real('/no/such/folder' if str(path).startswith('/proc/self') else path)\n"
        "os.listdir = listdir\n"
    )
    (tmp_path / "study.yaml").write_text("{tests: GC, episodes: 9, agents: [{type: egreedy, epsilon: {tune: [0, 1]}}]}")
    command("run", "study.yaml", "--cores", 2, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert brlbench.load(tmp_path / "results/study").summary.offline_seconds[0] > 0
