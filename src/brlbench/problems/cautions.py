"""What is allowed for a test, but may not be what its author meant."""

from collections.abc import Iterator

from brlbench.beliefs.listing import possible_steps
from brlbench.problems.distribution import Distribution
from brlbench.problems.domains import built_in
from brlbench.problems.problem import Problem
from brlbench.problems.tables import links, reachable
from brlbench.problems.terminal import terminal_states
from brlbench.protocol import Protocol


def cautions(test: Problem, protocol: Protocol) -> Iterator[str]:
    if not protocol.reset_every and _can_end(test):
        yield (
            "a terminal state absorbs and nothing resets, so an agent has one life; "
            "for more, give the problem `terminal: restart`, or the study `reset_every`"
        )
    theirs = built_in("random_mdp")
    if protocol._replace(horizon=theirs.protocol.horizon) == theirs.protocol and test.digest == theirs.digest:
        yield (
            f"the discount is {protocol.discount}, so scores cannot be compared with those of the RL² paper; "
            "the test `rl2_mdp` has the same MDPs with its protocol, 10 undiscounted rounds of 10 steps"
        )


def _can_end(test: Problem) -> bool:
    if not isinstance(test, Distribution) or test.is_mixture or not len(terminal := terminal_states(test)):
        return False
    x, _, y = possible_steps(test.assumptions.rows.counts)
    return bool(reachable(links(x, y, test.states), test.start_probabilities)[terminal].any())
