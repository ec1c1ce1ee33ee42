"""The one kind of work. Packing, resuming, progress and the Snakefile know nothing else of a stage.

To add a stage, write a subclass in `stages/`, list it in `stages/__init__.py`, and give it a rule in `workflow/rules`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from brlbench.pipeline.workers import Workers
from brlbench.storage.archive import Archive
from brlbench.storage.workspace import Workspace
from brlbench.study.costs import Price
from brlbench.study.plan import Plan

SAVE_SECONDS = 10.0  # the most work that a killed job should lose


class Item(ABC):
    """Work that comes in numbered units, such as episodes, and is stored under a hash of all that decides it."""

    key: str  # that hash
    size: int  # in units
    rule: str  # of the workflow, whose jobs compute it
    needs: Sequence[str] = ()  # the keys of earlier items that must be whole first; those of no item are ignored
    divisible = False  # whether several jobs may each take a range of it
    parallel = True  # whether its rule has several ranks
    alone = False  # whether it shares its job with no other item

    @classmethod
    @abstractmethod
    def all_of(cls, plan: Plan) -> Iterable[Self]:
        """In the order in which to compute them. Every rank calls this, so it is quick and runs no user's code."""

    def price(self, estimates: Mapping[str, Price]) -> Price:
        return estimates[self.key]

    @abstractmethod
    def missing(self, workspace: Workspace, units: range) -> list[range]:
        """Those of the units that are still wanted: in no file, or in a damaged one."""

    def compute(self, workers: Workers, units: range) -> None:
        """Compute missing units. Save as it goes, and tell `workers.context.monitor`."""
        raise NotImplementedError

    @classmethod
    def compute_all(cls, workers: Workers, work: Sequence[tuple[Self, range]]) -> None:
        """A job's share. A stage may override this in place of `compute`, so that no rank waits between items."""
        for item, units in work:
            item.compute(workers, units)

    def archived(self, archive: Archive) -> list[range]:
        """The units that an archive holds."""
        return []

    def restore(self, archive: Archive, workspace: Workspace) -> None:
        """Copy the archived units that the workspace lacks."""
        raise NotImplementedError
