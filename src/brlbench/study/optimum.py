"""What `optimum` adds to a plan for each test: baselines and ceilings, on MDPs that no agent of the study meets."""

from dataclasses import replace
from typing import Any

from brlbench import limits
from brlbench.agents import LearnedValue, Random
from brlbench.agents.optimal import is_solvable
from brlbench.contract.agent import Agent, parameters_of
from brlbench.contract.trained import told_in_training
from brlbench.engine.setting import Setting
from brlbench.kernels import streams
from brlbench.learned.lookahead import is_learnable
from brlbench.optimum.ceilings import CEILINGS
from brlbench.problems.distribution import Distribution
from brlbench.problems.mixture import Mixture
from brlbench.study.agent_types import AgentType
from brlbench.study.cells import EXACT_JUDGE, AgentSpec, CeilingWork, Cell, OfflineStep, Scoring, Work, digest, slug
from brlbench.study.model import Optimum
from brlbench.tuning.repeats import offline_seeds


def optimum_work(like: Cell, setting: Setting, efforts: Optimum) -> list[Work]:
    """For the test and the protocol of an agent's cell. The first has the judge of all, if there is one."""
    test, pool = setting.test, replace(like.pool, seed=int(streams.root(like.pool.seed, "optimum")))
    belief = test if isinstance(test, Distribution) and test.matching_belief and not test.is_one_mdp else None
    setting = replace(setting, prior=belief or setting.prior, measure="score")
    count = efforts.episodes or min(20 * efforts.scenarios, limits.EPISODES)

    def shared(kind: str, episodes: int) -> dict[str, Any]:
        name = f"{slug(like.test, kind)}-{digest(like.experiment, like.test, kind)[:10]}"
        names = {"id": name, "experiment": like.experiment, "test": like.test}
        return names | {"pool": pool, "episodes": episodes, "judge": None, "stakes": like.stakes}

    def baseline(kind: str, agent: Agent) -> Cell:
        return Cell(
            **shared(kind, count),
            prior="accurate" if belief else like.prior,
            prior_digest=setting.prior.digest,
            agent=kind,
            spec=AgentSpec(kind, parameters_of(agent), AgentType(type(agent)).revision),
            scoring=Scoring(has_regret=setting.has_regret),
            is_baseline=True,
        )

    def ceiling(kind: str, episodes: int, **parameters: Any) -> CeilingWork:
        return CeilingWork(**shared(kind, episodes), type=kind, parameters=parameters, revision=CEILINGS[kind].revision)

    work = [baseline("random", Random()), ceiling("known_mdp", 1 if test.is_one_mdp else count)]
    if is_exact := efforts.exact and belief and is_solvable(belief, setting.protocol):
        work.append(ceiling("exact", 1))
    if isinstance(test, Mixture):  # no sample of MDPs is needed to solve them all
        return [replace(work[0], judge=EXACT_JUDGE), work[2]] if is_exact else [work[0], ceiling("walks", 1)]
    if not belief or not is_learnable(belief):
        return work
    agent = LearnedValue(samples=efforts.samples)
    [seed] = offline_seeds(agent, like.pool.seed, repeats=1)  # so a study's own `learned_value` shares its training
    training = OfflineStep(training=told_in_training(agent, setting.protocol), seed=seed)
    learned = replace(baseline("learned_value", agent), offline=training)
    judged = [learned] if is_exact else [learned, ceiling("relaxation", efforts.scenarios, beam=efforts.beam)]
    return [*(replace(each, judge=learned.training_key) for each in judged), *work]
