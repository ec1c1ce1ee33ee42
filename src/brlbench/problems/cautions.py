"""What is allowed for a test, but may not be what its author meant."""

from brlbench.beliefs.listing import possible_steps
from brlbench.problems.distribution import Distribution
from brlbench.problems.domains import built_in
from brlbench.problems.problem import Problem
from brlbench.problems.tables import links, reachable
from brlbench.problems.terminal import terminal_states
from brlbench.protocol import Protocol


def cautions(test: Problem, protocol: Protocol) -> list[str]:
    found = _one_life(test, protocol), _unlike_rl2(test, protocol)
    return [caution for caution in found if caution]


def _unlike_rl2(test: Problem, protocol: Protocol) -> str | None:
    theirs = built_in("random_mdp")
    if protocol._replace(horizon=theirs.protocol.horizon) != theirs.protocol or test.digest != theirs.digest:
        return None
    return (
        f"the discount is {protocol.discount}, so scores cannot be compared with those of the RL² paper; "
        "the test `rl2_mdp` has the same MDPs with its protocol, 10 undiscounted rounds of 10 steps"
    )


def _one_life(test: Problem, protocol: Protocol) -> str | None:
    if protocol.reset_every or not isinstance(test, Distribution) or test.is_mixture:
        return None
    if not len(terminal := terminal_states(test)):
        return None
    x, _, y = possible_steps(test.assumptions.rows.counts)
    if not reachable(links(x, y, test.states), test.start_probabilities)[terminal].any():
        return None
    return (
        "a terminal state absorbs and nothing resets, so an agent has one life; "
        "for more, give the problem `terminal: restart`, or the study `reset_every`"
    )
