"""When a cell has enough episodes. That depends on its episodes alone, so on no interruption or earlier run."""

from dataclasses import replace

from brlbench.engine.measures import MEASURES
from brlbench.engine.outcomes import Outcomes
from brlbench.engine.samples import samples_over_seeds
from brlbench.engine.stakes import Stakes

FIRST_LOOK = 1_000


def looks(cap: int) -> list[int]:
    """The numbers of episodes at which a cell may stop."""
    doublings = (FIRST_LOOK << power for power in range(cap.bit_length()))
    return [*(look for look in doublings if look < cap), cap]


def is_precise(seeds: list[Outcomes], measure: str, precision: float, stakes: Stakes) -> bool:
    """The spread between seeds is left out, since no number of episodes would shrink it."""
    sample = samples_over_seeds(seeds, stakes)[MEASURES[measure].sample]
    return replace(sample, by_seed=None).estimate().half_width <= precision
