"""What is allowed for a test, but may not be what its author meant."""

from brlbench.problems.domains import built_in
from brlbench.problems.problem import Problem
from brlbench.problems.terminal import one_life_warning
from brlbench.protocol import Protocol


def cautions(test: Problem, protocol: Protocol) -> list[str]:
    found = one_life_warning(test, protocol.reset_every), _unlike_rl2(test, protocol)
    return [caution for caution in found if caution]


def _unlike_rl2(test: Problem, protocol: Protocol) -> str | None:
    theirs = built_in("random_mdp")
    if protocol._replace(horizon=theirs.protocol.horizon) != theirs.protocol or test.digest != theirs.digest:
        return None
    return (
        f"the discount is {protocol.discount}, so scores cannot be compared with those of the RL² paper; "
        "the test `rl2_mdp` has the same MDPs with its protocol, 10 undiscounted rounds of 10 steps"
    )
