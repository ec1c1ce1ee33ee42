"""Our MDPs as Gymnasium environments."""

from functools import cached_property
from typing import Any

import numpy as np

from brlbench.errors import Error
from brlbench.problems.problem import Problem, one_key

try:
    import gymnasium
except ImportError as error:
    raise Error("brlbench.environment needs Gymnasium: install the `gymnasium` extra") from error


class GymEnvironment(gymnasium.Env[Any, Any]):
    """It never ends. As in the toy-text environments, `P` and `initial_state_distrib` describe it."""

    def __init__(self, problem: Problem, seed: int | None) -> None:
        self.observation_space = gymnasium.spaces.Discrete(problem.states)
        self.action_space = gymnasium.spaces.Discrete(problem.actions)
        mdp = problem.draw_mdps(one_key(np.random.default_rng(seed))).dense()
        self.transitions, self._means, self.initial_state_distrib = mdp.transitions[0], mdp.rewards[0], mdp.start[0]
        self.rewards = np.where(~problem.allowed[:, :, None] & (self.transitions > 0), -np.inf, self._means)
        self._problem, self._noise, self._mdp, self._state = problem, mdp.noise[0], mdp, 0

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """A forbidden action is left out."""
        if (self._noise > 0).any():
            raise AttributeError("a table P cannot list rewards with normal noise")
        return {
            x: {
                u: [
                    (float(self.transitions[x, u, y] * chance), y, float(reward), False)
                    for y in np.flatnonzero(self.transitions[x, u]).tolist()
                    for reward, chance in self._mdp.payments(x, u, y)
                ]
                for u in np.flatnonzero(allowed).tolist()
            }
            for x, allowed in enumerate(self._problem.allowed)
        }

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed if seed is None else int(seed))
        self._state = self._draw(self.initial_state_distrib)
        return self._state, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if objection := self._problem.objection_to(self._state, action):
            raise Error(objection)
        x, u = self._state, int(action)
        self._state = self._draw(self.transitions[x, u])
        return self._state, self._pay(x, u, self._state), False, False, self._info()

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self._problem.allowed[self._state].astype(np.int8)}

    def _pay(self, x: int, u: int, y: int) -> float:
        if (noise := self._noise[x, u]) >= 0:
            return float(self.np_random.normal(self._means[x, u, y], noise) if noise else self._means[x, u, y])
        rewards, chances = self._mdp.payments(x, u, y).T
        return float(rewards[self._draw(chances)])

    def _draw(self, weights: np.ndarray) -> int:
        return int(self.np_random.choice(len(weights), p=weights / weights.sum()))
