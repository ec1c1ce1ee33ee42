"""The one kind of work. Packing, resuming, progress and the Snakefile know nothing else of a stage.

To add a stage, write a subclass in `stages/`, and list it in `stages/__init__.py` and `workflow/rules/stages.smk`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Self

from brlbench.pipeline.workers import Workers
from brlbench.storage.archive import Archive
from brlbench.storage.workspace import Workspace
from brlbench.study.costs import Price

SAVE_SECONDS = 10.0  # the most work that a killed job should lose


class Item(ABC):
    """Work that comes in numbered units, such as episodes, and is stored under a hash of all that decides it."""

    key: str  # that hash
    units: range  # their numbers
    rule: str  # of the workflow, whose jobs compute it
    kept_in = ""  # such as "searches", if its result is one group of arrays there, in the work folder and in archives
    needs: Sequence[str] = ()  # the keys of earlier items that must be whole first; those of no item are ignored
    divisible = False  # whether several jobs may each take a range of it
    parallel = True  # whether its rule has several ranks
    alone = False  # whether it shares its job with no other item

    @property
    def size(self) -> int:
        return len(self.units)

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
        return [self.units] if archive.read(f"{self.kept_in}/{self.key}") else []

    def restore(self, archive: Archive, workspace: Workspace) -> None:
        """Copy the archived units that the workspace lacks."""
        if self.missing(workspace, self.units):
            workspace.write(name := f"{self.kept_in}/{self.key}", archive.read(name))
