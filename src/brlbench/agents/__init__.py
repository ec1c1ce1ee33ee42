"""The built-in agents."""

from brlbench.agents.bamcp.agent import BAMCP
from brlbench.agents.bandits import UCB1, Gittins
from brlbench.agents.bayes_ucb import BayesUCB
from brlbench.agents.bfs3 import BFS3
from brlbench.agents.bolt import BOLT
from brlbench.agents.empirical import RLSVI, RMax
from brlbench.agents.formula.agent import OPPS, Formula
from brlbench.agents.greedy import BEB, Bonus, EGreedy, Softmax
from brlbench.agents.help import with_parameters
from brlbench.agents.hidden import BeamSearch
from brlbench.agents.ids import IDS
from brlbench.agents.learned_value import LearnedValue
from brlbench.agents.optimal import Optimal
from brlbench.agents.q_learning import QLearning
from brlbench.agents.random import Random
from brlbench.agents.samplers import BOSS, PSRL, NaiveBayes, OptimisticPSRL, SmarterSampler, SmartSampler
from brlbench.agents.ucrl2 import UCRL2
from brlbench.agents.vdbe import VDBE
from brlbench.contract.agent import Agent

BY_TYPE: dict[str, type[Agent]] = {  # as studies name them
    "bamcp": BAMCP,
    "bayes_ucb": BayesUCB,
    "beam_search": BeamSearch,
    "beb": BEB,
    "bfs3": BFS3,
    "bolt": BOLT,
    "bonus": Bonus,
    "boss": BOSS,
    "egreedy": EGreedy,
    "formula": Formula,
    "gittins": Gittins,
    "ids": IDS,
    "learned_value": LearnedValue,
    "naive_bayes": NaiveBayes,
    "opps": OPPS,
    "optimal": Optimal,
    "optimistic_psrl": OptimisticPSRL,
    "psrl": PSRL,
    "q_learning": QLearning,
    "random": Random,
    "rlsvi": RLSVI,
    "rmax": RMax,
    "smart_sampler": SmartSampler,
    "smarter_sampler": SmarterSampler,
    "softmax": Softmax,
    "ucb1": UCB1,
    "ucrl2": UCRL2,
    "vdbe": VDBE,
}
__all__ = [cls.__name__ for cls in BY_TYPE.values()]

for _cls in BY_TYPE.values():
    _cls.__doc__ = with_parameters(_cls)
