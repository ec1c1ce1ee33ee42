"""The agent that follows a formula, and OPPS."""

from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from brlbench.agents.base import Agent
from brlbench.agents.compiled import CompiledAgent
from brlbench.agents.formula.language import VARIABLES, index, parse
from brlbench.agents.formula.space import formula_space
from brlbench.fields import Whole
from brlbench.mdp.distribution import Distribution
from brlbench.mdp.jit import Array
from brlbench.mdp.mean_model import MeanModel, learn, mean_model, mean_model_bytes, mean_model_seconds, restart
from brlbench.mdp.sizes import pin
from brlbench.mdp.streams import argmax
from brlbench.mdp.tableau import action_values


class Indexing(NamedTuple):
    models: tuple[MeanModel, ...]  # one a variable; only the first `used` are kept current
    used: int
    opcodes: Array  # with each variable numbered by its place in `models`
    numbers: Array
    q: Array  # [action, variable]
    stack: Array
    indices: Array  # [action]


class Formula(CompiledAgent):
    """The action whose index, a formula of three Q-functions, is highest (Castronovo et al. 2014)."""

    formula: Annotated[
        str,
        BeforeValidator(lambda text: str(text) if type(text) in (int, float) else text),
        AfterValidator(lambda text: parse(text)[0]),
    ] = Field(description="infix, of `Qmean`, `Quniform`, `Qself`, numbers, `+ - * /`, `abs log sqrt min max`")

    def allocate(self, prior: Distribution, discount: float) -> Indexing:
        opcodes, numbers = zip(*parse(self.formula)[1], strict=True)
        shape = prior.counts.shape
        first_counts = (prior.counts, np.ones(shape), np.broadcast_to(np.eye(prior.states)[:, None], shape).copy())
        used = [variable for variable in range(len(VARIABLES)) if variable in opcodes]
        models = [mean_model(first_counts[variable], prior.rewards, discount) for variable in used or [0]]
        return Indexing(
            models=tuple((models * len(VARIABLES))[: len(VARIABLES)]),  # one type, so one compilation
            used=len(models),
            opcodes=np.array([used.index(code) if code in used else code for code in opcodes], np.uint8),
            numbers=np.array(numbers, float),
            q=np.zeros((prior.actions, len(VARIABLES))),
            stack=np.zeros(len(opcodes)),
            indices=np.zeros(prior.actions),
        )

    @staticmethod
    def reset(m: Indexing, rng: Array) -> None:
        for i in range(m.used):
            restart(m.models[i])

    @staticmethod
    def act(m: Indexing, x: int, rng: Array) -> int:
        pin(len(m.indices), m.models[0].solver.known_actions)
        # Spelt out here and below: to index a tuple by a variable copies the whole model, at every step.
        action_values(m.models[0].solver, x, m.q[:, 0])
        if m.used > 1:
            action_values(m.models[1].solver, x, m.q[:, 1])
        if m.used > 2:
            action_values(m.models[2].solver, x, m.q[:, 2])
        for u in range(len(m.indices)):
            m.indices[u] = index(m.opcodes, m.numbers, m.q[u], m.stack)
        return argmax(m.indices, rng)

    @staticmethod
    def observe(m: Indexing, x: int, u: int, y: int, rng: Array) -> None:
        learn(m.models[0], x, u, y)
        if m.used > 1:
            learn(m.models[1], x, u, y)
        if m.used > 2:
            learn(m.models[2], x, u, y)

    def _variables(self) -> int:
        return max(1, sum(variable in self.formula for variable in VARIABLES))

    def _seconds_per_step(self, prior: Distribution) -> float:
        return self._variables() * mean_model_seconds(prior.states, prior.actions)

    def _bytes(self, prior: Distribution) -> float:
        return self._variables() * mean_model_bytes(prior.states, prior.actions)


@cache
def _formulas(max_length: int) -> tuple[Formula, ...]:
    return tuple(Formula(formula=text) for text in formula_space(max_length))


class OPPS(CompiledAgent):
    """Offline prior-based policy search: the formula that does best on the prior (Castronovo et al. 2014)."""

    max_length: Annotated[int, Field(ge=1, le=6), Whole] = Field(description="variables and operators, up to 6")

    _default_pulls: ClassVar[int] = 100_000

    def _has_offline_step(self) -> bool:
        return True

    def _candidates(self) -> list[Agent]:
        longest = max(self._tuned.get("max_length", [self.max_length]))  # the spaces are nested
        return list(_formulas(longest))

    def _choice(self, candidate: Agent) -> dict[str, Any]:
        return candidate._parameters()

    def _choose(self, choice: dict[str, Any]) -> Agent:
        return Formula(**choice)
