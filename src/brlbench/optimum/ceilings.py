"""The ceilings. Each gives a value for each MDP of a pool, whose mean is the ceiling, so it is run as episodes are."""

from typing import ClassVar

import numpy as np

from brlbench.agents.optimal import cost_of_solving, optimal_score
from brlbench.engine.judged import belief_of_test, lookahead_of_test, steps_weighing
from brlbench.engine.outcomes import Outcomes, join
from brlbench.engine.pool import Pool, batches
from brlbench.engine.setting import Setting
from brlbench.fields import Model
from brlbench.hidden.walks import BEAM, best_walks, ceiling_of, objection_to_walks
from brlbench.learned.lookahead import lookahead_seconds
from brlbench.optimum.relaxation import SLIGHT_WEIGHT, best_paths
from brlbench.problems.mixture import Mixture, known_values
from brlbench.problems.problem import MDPs
from brlbench.solvers.known import values_with_resets

_PATHS_A_BATCH = 4096


class Ceiling(Model):
    revision: ClassVar[str] = "1"  # raise it when the results change

    def measure(self, setting: Setting, episodes: range, pool: Pool) -> Outcomes:
        parts = batches(setting, episodes, pool, self.batch_size)
        return join(self.of(setting, block.mdps, batch) | {"episode": np.array(batch)} for batch, block in parts)

    @property
    def batch_size(self) -> int:
        return _PATHS_A_BATCH

    def of(self, setting: Setting, mdps: MDPs, episodes: range) -> Outcomes:
        raise NotImplementedError

    def needs(self, setting: Setting) -> tuple[float, float]:
        """Roughly: the seconds for one MDP, and the bytes."""
        raise NotImplementedError


class KnownMDP(Ceiling):
    """No agent does better than one that is told the MDP."""

    def of(self, setting: Setting, mdps: MDPs, episodes: range) -> Outcomes:
        values = values_with_resets(mdps, setting.protocol)
        return {"ceiling": np.resize((values * mdps.start).sum(axis=1), len(episodes))}

    def needs(self, setting: Setting) -> tuple[float, float]:
        steps = min(setting.protocol.horizon, 2 * setting.protocol.round)
        return steps * (1e-7 + 2e-9 * setting.test.rewards.size), 0


class Exact(Ceiling):
    """The value of `optimal`, which needs no MDP."""

    revision: ClassVar = "2"

    def of(self, setting: Setting, mdps: MDPs, episodes: range) -> Outcomes:
        return {"ceiling": np.full(len(episodes), optimal_score(belief_of_test(setting), setting.protocol))}

    def needs(self, setting: Setting) -> tuple[float, float]:
        return cost_of_solving(belief_of_test(setting), setting.protocol)


class Walks(Ceiling):
    """A mixture's ceiling and, if it has no chance in it, its floor. Both are values, not estimates."""

    def of(self, setting: Setting, mdps: MDPs, episodes: range) -> Outcomes:
        test, protocol = setting.test, setting.protocol
        assert isinstance(test, Mixture)
        if objection_to_walks(test, protocol):
            return {"ceiling": np.array([(known_values(test, protocol) * test.weights).sum()])}
        return {
            "ceiling": np.array([ceiling_of(test, protocol)]),
            "floor": np.array([best_walks(test, protocol, BEAM).score]),
        }

    def needs(self, setting: Setting) -> tuple[float, float]:
        return 60, 1e9


class Relaxation(Ceiling):
    """With narrower beams too, which show whether a wider one would still find more."""

    beam: int

    @property
    def beams(self) -> list[int]:
        return sorted({max(1, self.beam >> halvings) for halvings in (6, 4, 2, 0)})

    @property
    def batch_size(self) -> int:
        return max(1, _PATHS_A_BATCH // self.beam)

    def of(self, setting: Setting, mdps: MDPs, episodes: range) -> Outcomes:
        look = lookahead_of_test(setting)
        gains, pruned = zip(*(best_paths(look, setting, mdps, episodes, beam) for beam in self.beams), strict=True)
        return {"ceiling": gains[-1], "pruned": pruned[-1], "ceiling_by_beam": np.column_stack(gains)}

    def needs(self, setting: Setting) -> tuple[float, float]:
        test = belief_of_test(setting)
        paths = sum(self.beams) * steps_weighing(SLIGHT_WEIGHT, setting) + len(self.beams) * setting.protocol.horizon
        bytes_a_path = test.actions * (16 * test.states + 200)
        return paths * (3e-6 + 1.5 * lookahead_seconds(test)), max(self.beam, _PATHS_A_BATCH) * bytes_a_path


CEILINGS: dict[str, type[Ceiling]] = {"known_mdp": KnownMDP, "exact": Exact, "walks": Walks, "relaxation": Relaxation}
