"""An agent on a batch of episodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from brlbench.arrays import Array
from brlbench.contract.agent import Agent
from brlbench.contract.external import ExternalAgent
from brlbench.contract.hooks import is_batched, most_lanes
from brlbench.engine.environment import Environment, IllegalAction, dynamics_of, new_environment
from brlbench.engine.players import Player, player_for
from brlbench.engine.pool import block_size
from brlbench.engine.regret import gaps
from brlbench.engine.script import Script, Scripted
from brlbench.engine.setting import Setting
from brlbench.errors import Error, describe_exception
from brlbench.problems.distribution import check_rewards_suit
from brlbench.problems.problem import MDPs

_MOST_STEPS = 2**24


def lanes_of(agent: Agent, setting: Setting) -> int:
    """A batched learner's are a power of two that divides the pool's blocks."""
    lanes = most_lanes(agent, setting.prior, setting.protocol)
    if not is_batched(agent):
        return lanes
    return min(lanes, block_size(setting.test), 2 ** max(0, (_MOST_STEPS // setting.protocol.horizon).bit_length() - 1))


def played_with(agent: Agent, setting: Setting, episodes: range) -> range:
    """The episodes to play in order to get these.

    A library's rounding may depend on the size of a batch and on what else is in it. So a batched learner always
    gets the same whole batches, even past a study's last episode.
    """
    size = lanes_of(agent, setting) if is_batched(agent) else 1
    return range(episodes.start - episodes.start % size, episodes.stop + -episodes.stop % size)


class Play:
    """If the batch fits in the agent's lanes, it can stop and go on."""

    def __init__(
        self,
        agent: Agent,
        setting: Setting,
        episodes: range,
        mdps: MDPs,
        phase: str = "online",
        whereabouts: Array | None = None,
    ):
        """`whereabouts` is kept at the episode and the step under way."""
        if isinstance(agent, ExternalAgent):  # here nothing would store its decisions
            raise Error(f"{type(agent).__name__} is an external agent, which only a study or `evaluate` can play")
        if not setting.test.matching_belief:  # so its rewards may differ from one MDP to the next
            check_rewards_suit(setting.prior, mdps)
        self.agent, self.setting, self.episodes, self.mdps = agent, setting, episodes, mdps
        self.step, self.seconds = 0, 0.0
        self._lanes, self.phase, self._dynamics = min(lanes_of(agent, setting), len(episodes)), phase, dynamics_of(mdps)
        self._whereabouts = np.zeros(2, np.int64) if whereabouts is None else np.asarray(whereabouts)
        self._whereabouts[:] = episodes.start, 0
        self.env = self._new_environment(setting.protocol.horizon, phase)
        with self._blame(self.env):
            new_player = Scripted if isinstance(agent, Script) else player_for
            self._player: Player = new_player(agent, setting.prior_of(agent), setting.protocol, self._lanes)
        self.setup_seconds = self._player.setup_seconds

    def advance(self, to: int) -> None:
        with self._blame(self.env):
            self.seconds += self._player.advance(self.env, self.step, to, True)
        self.step = to

    def test_frozen(self, steps: int) -> Environment:
        """Let a copy of the agent act from the start, on streams of its own, without learning."""
        env = self._new_environment(steps, "frozen", self.step)
        with self._blame(env):
            self._player.fork(env).advance(env, 0, steps, False)
        return env

    @cached_property
    def gaps(self) -> Array:
        """[episode, step]: the regret of each decision, once all are made."""
        return gaps(self.setting, self.mdps, self.env)

    def models_sampled(self) -> float:
        return self._player.models_sampled()

    def _new_environment(self, steps: int, *phase: object) -> Environment:
        protocol = self.setting.protocol._replace(horizon=steps)
        env = new_environment(self.mdps, self.episodes, protocol, self.setting.seed, phase, self._lanes, self._dynamics)
        return env._replace(whereabouts=self._whereabouts)

    @contextmanager
    def _blame(self, env: Environment) -> Iterator[None]:
        """Report a failure with the agent, episode and step."""
        try:
            yield
        except Exception as error:
            cause = describe_exception(error)
            if isinstance(error, IllegalAction):
                state = env.states[env.whereabouts[0] - env.first_episode, env.whereabouts[1]]
                cause = str(self.setting.test.objection_to(state, env.chosen[0]))
            episode = f"{'' if self.phase == 'online' else 'offline '}episode {env.whereabouts[0]}"
            raise Error(f"{self.agent!r} failed in {episode}, step {env.whereabouts[1]}: {cause}") from error
