"""The agent that follows a formula, and OPPS."""

from functools import cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from brlbench.agents.compiled import CompiledAgent
from brlbench.agents.formula.language import VARIABLES, index, parse
from brlbench.agents.formula.space import formula_space
from brlbench.agents.greedy import mean_model_demands
from brlbench.arrays import Array
from brlbench.beliefs.assumptions import Assumptions
from brlbench.beliefs.dirichlet import Dirichlet
from brlbench.beliefs.masks import best_action
from brlbench.beliefs.mean_model import MeanModel, learn, mean_model, restart
from brlbench.contract.agent import Agent, left_open, parameters_of
from brlbench.contract.hooks import Demands
from brlbench.contract.ranges import Range
from brlbench.fields import Whole
from brlbench.kernels.sizes import pin
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol
from brlbench.solvers.planning import action_values
from brlbench.tuning.space import Choice, Grid, space_of


class Indexing(NamedTuple):
    models: tuple[MeanModel, ...]  # one a variable; only the first `used` are kept current
    used: int
    opcodes: Array  # with each variable numbered by its place in `models`
    numbers: Array
    q: Array  # [variable, action]
    stack: Array
    indices: Array  # [action]


class Formula(CompiledAgent):
    """The action whose index, a formula of three Q-functions, is highest (Castronovo et al. 2014)."""

    formula: Annotated[
        str,
        BeforeValidator(lambda text: str(text) if type(text) in (int, float) else text),
        AfterValidator(lambda text: parse(text)[0]),
    ] = Field(
        examples=["Qmean"],
        description="infix, of `Qmean`, `Quniform`, `Qself`, numbers, `+ - * /`, `abs log sqrt min max`",
    )

    def allocate(self, prior: Distribution, protocol: Protocol) -> Indexing:
        discount = protocol.stationary_discount
        opcodes, numbers = zip(*parse(self.formula)[1], strict=True)
        shape, used = prior.counts.shape, [variable for variable in range(len(VARIABLES)) if variable in opcodes]
        loops = np.broadcast_to(np.eye(prior.states)[:, None], shape)
        priors = [
            prior.assumptions,
            *(
                Assumptions(Dirichlet(counts), prior.independent_rewards, prior.allowed)
                for counts in (np.ones(shape), loops)
            ),
        ]
        models = [mean_model(priors[variable], discount, protocol.stages) for variable in used or [0]]
        return Indexing(
            models=tuple((models * len(VARIABLES))[: len(VARIABLES)]),  # under a Dirichlet, one type to compile
            used=len(models),
            opcodes=np.array([used.index(code) if code in used else code for code in opcodes], np.uint8),
            numbers=np.array(numbers, float),
            q=np.zeros((len(VARIABLES), prior.actions)),
            stack=np.zeros(len(opcodes)),
            indices=np.zeros(prior.actions),
        )

    @staticmethod
    def reset(m: Indexing, rng: Array) -> None:
        # Spelt out here and below: to index a tuple by a variable copies the whole model, at every step.
        restart(m.models[0])
        if m.used > 1:
            restart(m.models[1])
        if m.used > 2:
            restart(m.models[2])

    @staticmethod
    def act(m: Indexing, x: int, rng: Array, steps_left: int) -> int:
        pin(len(m.indices), m.models[0].solver.known_actions)
        pin(m.q.shape[1], m.models[0].solver.known_actions)
        action_values(m.models[0].solver, x, steps_left, m.q[0])
        if m.used > 1:
            action_values(m.models[1].solver, x, steps_left, m.q[1])
        if m.used > 2:
            action_values(m.models[2].solver, x, steps_left, m.q[2])
        for u in range(len(m.indices)):
            m.indices[u] = index(m.opcodes, m.numbers, m.q, u, m.stack)
        return best_action(m.models[0].belief.mask, x, m.indices, rng)

    @staticmethod
    def observe(m: Indexing, x: int, u: int, y: int, rng: Array, reward: float) -> None:
        learn(m.models[0], x, u, y, reward)
        if m.used > 1:
            learn(m.models[1], x, u, y, reward)
        if m.used > 2:
            learn(m.models[2], x, u, y, reward)

    def demands(self, prior: Distribution, protocol: Protocol) -> Demands:
        return mean_model_demands(
            prior.assumptions, protocol, max(1, sum(variable in self.formula for variable in VARIABLES))
        )


class OPPS(CompiledAgent):
    """Offline prior-based policy search: the formula that does best on the prior (Castronovo et al. 2014)."""

    max_length: Annotated[int, Field(ge=1, le=6), Whole] = Field(
        examples=[2], description="variables and operators, up to 6"
    )


class Formulas(Grid):
    """OPPS's space."""

    agent: OPPS
    default_pulls = 100_000
    needs_search = True

    def choices(self, pulls: int | None = None) -> list[Choice]:
        return [parameters_of(formula) for formula in self.candidates()]

    def choose(self, choice: Choice) -> Agent:
        return Formula(**choice)

    def candidates(self, pulls: int | None = None) -> list[Agent]:
        lengths = left_open(self.agent).get("max_length", [self.agent.max_length])
        return list(_formulas(lengths.high if isinstance(lengths, Range) else max(lengths)))  # the spaces are nested


space_of.register(OPPS, Formulas)


@cache
def _formulas(max_length: int) -> tuple[Formula, ...]:
    return tuple(Formula(formula=text) for text in formula_space(max_length))
