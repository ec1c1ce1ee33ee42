"""The built-in agents."""

from brlbench.agents.bamcp.agent import BAMCP
from brlbench.agents.bfs3 import BFS3
from brlbench.agents.bolt import BOLT
from brlbench.agents.formula.agent import OPPS, Formula
from brlbench.agents.greedy import BEB, EGreedy, Softmax
from brlbench.agents.random import Random
from brlbench.agents.samplers import BOSS, PSRL, NaiveBayes, SmarterSampler, SmartSampler

__all__ = [
    "BAMCP",
    "BEB",
    "BFS3",
    "BOLT",
    "BOSS",
    "OPPS",
    "PSRL",
    "EGreedy",
    "Formula",
    "NaiveBayes",
    "Random",
    "SmartSampler",
    "SmarterSampler",
    "Softmax",
]
