"""An agent on a batch of episodes."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from brlbench.agents.base import Agent
from brlbench.agents.contract import demands_of, is_batched
from brlbench.arrays import Array
from brlbench.engine.players import player_for
from brlbench.engine.pool import block_size
from brlbench.engine.setting import Setting
from brlbench.engine.tape import IllegalAction, Tape, blank_tape, world_of
from brlbench.errors import Error, describe_exception
from brlbench.problems.distribution import check_rewards_suit
from brlbench.problems.problem import MDPs

_STEPS_ON_TAPE = 2**24


def lanes_of(agent: Agent, setting: Setting) -> int:
    """A batched learner's are a power of two that divides the pool's blocks."""
    lanes = demands_of(agent, setting.brief).lanes
    if not is_batched(agent):
        return lanes
    return min(lanes, block_size(setting.test), 2 ** max(0, (_STEPS_ON_TAPE // setting.horizon).bit_length() - 1))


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
        if not setting.test.matching_belief:  # so its rewards may differ from one MDP to the next
            check_rewards_suit(setting.prior, mdps)
        self.agent, self.setting, self.episodes, self.mdps = agent, setting, episodes, mdps
        self.step, self.seconds = 0, 0.0
        self._lanes, self.phase, self._world = min(lanes_of(agent, setting), len(episodes)), phase, world_of(mdps)
        self._whereabouts = np.zeros(2, np.int64) if whereabouts is None else np.asarray(whereabouts)
        self._whereabouts[:] = episodes.start, 0
        self.tape = self._blank_tape(setting.horizon, phase)
        with self._blame(self.tape):
            self._player = player_for(agent, setting.brief, self._lanes)
        self.setup_seconds = self._player.setup_seconds

    def advance(self, to: int) -> None:
        with self._blame(self.tape):
            self.seconds += self._player.advance(self.tape, self.step, to, True)
        self.step = to

    def test_frozen(self, steps: int) -> Tape:
        """Let a copy of the agent act from the start, on streams of its own, without learning."""
        tape = self._blank_tape(steps, "frozen", self.step)
        with self._blame(tape):
            self._player.fork(tape).advance(tape, 0, steps, False)
        return tape

    def models_sampled(self) -> float:
        return self._player.models_sampled()

    def _blank_tape(self, steps: int, *phase: object) -> Tape:
        reset_every, seed = self.setting.reset_every, self.setting.seed
        return blank_tape(
            self._world, self.mdps.start, self.episodes, steps, reset_every, self._lanes, seed, phase, self._whereabouts
        )

    @contextmanager
    def _blame(self, tape: Tape) -> Iterator[None]:
        """Report a failure with the agent, episode and step."""
        try:
            yield
        except Exception as error:
            cause = describe_exception(error)
            if isinstance(error, IllegalAction):
                state = tape.states[tape.whereabouts[0] - tape.first_episode, tape.whereabouts[1]]
                cause = str(self.setting.test.objection_to(state, tape.chosen[0]))
            episode = f"{'' if self.phase == 'online' else 'offline '}episode {tape.whereabouts[0]}"
            raise Error(f"{self.agent!r} failed in {episode}, step {tape.whereabouts[1]}: {cause}") from error
