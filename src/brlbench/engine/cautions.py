"""What is allowed in a setting, but may not be what its author meant."""

from brlbench.engine.setting import Setting
from brlbench.problems.terminal import one_life_warning


def cautions(setting: Setting) -> list[str]:
    """They depend on the test and the protocol, not on the prior."""
    caution = one_life_warning(setting.test, setting.protocol.reset_every)
    return [caution] if caution else []
