"""What was run, in sentences. They come from the archive: users' code is read, and never run."""

import ast
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from brlbench.beliefs.sparse import Sparse
from brlbench.engine.measures import REGRET
from brlbench.problems.distribution import Distribution
from brlbench.problems.domains import DOMAINS, built_in
from brlbench.problems.hidden import side_of
from brlbench.problems.mixture import Mixture
from brlbench.problems.problem import Problem
from brlbench.report.data.groups import Group, by_test, split
from brlbench.report.tables.content import length_of
from brlbench.report.text import listing
from brlbench.study.agent_types import BUILT_IN
from brlbench.study.cells import Cell
from brlbench.study.plan import Plan

Terms = list[tuple[str, str]]  # a name, and what it is
_MOST_NAMES, _LONGEST = 6, 300
_MOST_STATES = 300  # whose counts are written out to describe them
_WORDS = {
    "Episode": "One whole life of an agent, in one MDP that is drawn from the problem and not shown to it. It learns "
    "as it acts, and starts the next episode afresh. All agents meet the same MDPs.",
    "Round": "After each, the agent is put back at the start of the same MDP, and keeps what it has learnt. Papers on "
    "meta-RL often say episode for a round, and trial for an episode.",
    "Prior": "What an agent is told about the MDPs before an episode.",
    "Score": "The mean return of an episode. Luck that can be measured is taken out, which narrows the 95% interval "
    "(±) and leaves the expected value as it is.",
    "Best possible, MDP known": "The score of an agent that is shown each MDP. One that has to learn cannot expect "
    "more.",
    "Regret": "What an agent's decisions lose against the best ones with the MDP known.",
    "Bayes-optimal": "The best that can be done with the correct prior, without being shown the MDP. Where its score "
    "is not known exactly, it lies between a floor and a ceiling.",
    "Mean model": "The average MDP, given the prior and the steps so far. To be greedy on it is to act as if it were "
    "true.",
}


def what_was_run(groups: list[Group]) -> dict[str, Terms]:
    """By heading."""
    plan, tests = groups[0].frames.plan, [first for first, *_ in by_test(groups)]
    priors = [(group.prior, _prior(group)) for group in groups]
    versions = Counter(name for name, _ in set(priors))
    agents = _merged((cell.agent, _agent(plan, cell)) for cell in {cell.agent: cell for cell in plan.cells}.values())
    return {
        "Problems": _merged((group.test_title, _problem(group)) for group in tests),
        "Priors": _merged(
            (name + f" on {group.test_title}" * (versions[name] > 1), sentence)
            for group, (name, sentence) in zip(groups, priors, strict=True)
        ),
        "Agents": agents,
        "Words": _words(groups, " ".join(sentence for _, sentence in agents)),
    }


def _merged(terms: Iterable[tuple[str, str]]) -> Terms:
    alike = split(dict.fromkeys(terms), lambda term: term[1])
    return [(listing([name for name, _ in same], _MOST_NAMES), same[0][1]) for same in alike]


def _problem(group: Group) -> str:
    test, cell = group.test, group.first
    shape = f"{test.states:,} states and {test.actions:,} actions"
    if side := side_of(test):
        aim = "a goal" if test.states == side**2 else "a key and then a door"
        shape = (
            f"A {side}×{side} room in which to find {aim}, unseen until stepped on. A step moves one square, or stays"
        )
    elif test.states == 1:
        shape = f"A bandit with {test.actions:,} arms"
    if isinstance(test, Mixture):
        drawn = f"Each episode draws one of {len(test.weights):,} tasks, and the agent is not told which"
    elif test.is_one_mdp:
        drawn = "Every episode is on the same MDP"
    elif not isinstance(test, Distribution):
        drawn = "Each episode's MDP is drawn from a family"
    else:
        unknown = ["transition probabilities"] * (test.states > 1 and not test.fixed)
        drawn = (
            f"Each episode draws new {listing(unknown + ['mean rewards'] * test.reward_prior.is_learnt or ['MDPs'])}"
        )
    return f"{shape}. {drawn}. An episode has {length_of(cell.protocol)}.{_source(cell.test, test)}"


def _source(name: str, problem: Problem) -> str:
    is_ours = name in DOMAINS and built_in(name).digest == problem.digest
    return f" brlbench lists it as “{DOMAINS[name][0]}”." if is_ours else ""


def _prior(group: Group) -> str:
    test, (prior, _) = group.test, group.frames.plan.told(group.first)
    if group.accurate:
        return "The correct prior: the very distribution that the MDPs are drawn from."
    if isinstance(prior, Mixture):
        return f"It takes the MDP to be one of {len(prior.weights):,}."
    if isinstance(prior.assumptions.rows, Sparse):
        return "It expects each action to lead to only a few next states."
    is_small = 1 < prior.states <= _MOST_STATES
    if is_small and isinstance(test, Distribution) and not (test.fixed or test.is_mixture):
        factor = prior.counts.sum() / test.counts.sum()
        if not np.isclose(factor, 1) and np.allclose(prior.counts, factor * test.counts, atol=0):
            sureness = "surer" if factor > 1 else "less sure"
            return f"The problem's Dirichlet counts times {factor:.3g}: the same mean, but {sureness} of it."
    if is_small and np.ptp(prior.counts[prior.allowed]) == 0:
        count = prior.counts.max()
        return f"All its Dirichlet counts are {count:.3g}: any next state is as likely as another."
    return f"It differs from the distribution that the MDPs are drawn from.{_source(group.prior, prior)}"


def _agent(plan: Plan, cell: Cell) -> str:
    if cell.is_log:
        return "A log of steps that were played elsewhere."
    if cell.spec.type in BUILT_IN:
        sentence = str(BUILT_IN[cell.spec.type].__doc__).partition("\n")[0]
        sentence += f" Its model is {model}." if (model := cell.spec.parameters.get("model")) else ""
    else:
        sentence = f"This study's own agent, {cell.spec.type}. {_docstring(plan, cell)}".strip()
    if cell.offline.tuning:
        sentence += " It was tuned beforehand, by trial episodes on MDPs drawn from its prior."
    return sentence + " It was trained beforehand, given its prior." * bool(cell.offline.training)


def _docstring(plan: Plan, cell: Cell) -> str:
    """Its first paragraph, if the archive has the file."""
    with suppress(KeyError, SyntaxError, ValueError, RecursionError, MemoryError):
        for node in ast.parse(plan.files[cell.spec.type.rpartition(":")[0]]).body:
            if isinstance(node, ast.ClassDef) and node.name == cell.spec.kind:
                return (ast.get_docstring(node) or "").partition("\n\n")[0][:_LONGEST]
    return ""


def _words(groups: list[Group], about_agents: str) -> Terms:
    """Only those that this report uses."""
    is_used = {
        "Round": any(group.protocol.reset_every for group in groups),
        "Regret": any(group.has(REGRET) for group in groups),
        "Bayes-optimal": any(group.scoring.has_optimum or group.scoring.suite for group in groups),
        "Mean model": "mean model" in about_agents,
    }
    return [(word, meaning) for word, meaning in _WORDS.items() if is_used.get(word, True)]
