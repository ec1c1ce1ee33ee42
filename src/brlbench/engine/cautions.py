"""What is allowed in a setting, but may not be what its author meant."""

from brlbench.engine.setting import Setting
from brlbench.problems.domains import built_in
from brlbench.problems.terminal import one_life_warning


def cautions(setting: Setting) -> list[str]:
    """They depend on the test and the protocol, not on the prior."""
    found = one_life_warning(setting.test, setting.protocol.reset_every), _unlike_rl2(setting)
    return [caution for caution in found if caution]


def _unlike_rl2(setting: Setting) -> str | None:
    theirs, protocol = built_in("random_mdp"), setting.protocol
    if protocol._replace(horizon=theirs.protocol.horizon) != theirs.protocol or setting.test.digest != theirs.digest:
        return None
    return (
        f"the discount is {protocol.discount}, so scores cannot be compared with those of the RL² paper; "
        "the test `rl2_mdp` has the same MDPs with its protocol, 10 undiscounted rounds of 10 steps"
    )
