"""Whether stored work of users' code is still right. Its key covers the code, but not what the code reads.

So the work folder keeps a ledger of inputs for each such key. Work is reused only if those are unchanged, and a few
of its episodes come out the same again.
"""

import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import chdir, closing, nullcontext
from functools import partial
from pathlib import Path

from brlbench.engine.outcomes import UNREPEATABLE, different_episodes, measure
from brlbench.engine.script import Script
from brlbench.errors import Error
from brlbench.fields import explained
from brlbench.pipeline.context import Context
from brlbench.pipeline.items import Item
from brlbench.pipeline.processes import Processes
from brlbench.pipeline.stages.episodes import outcomes_of
from brlbench.pipeline.stages.pool import kept_block
from brlbench.pipeline.stages.train import judged_setting
from brlbench.pipeline.workers import Workers
from brlbench.storage.archive import Archive
from brlbench.storage.records import Episodes
from brlbench.storage.workspace import Workspace
from brlbench.study import reads
from brlbench.study.cells import Cell, Work
from brlbench.study.costs import distinct
from brlbench.study.loading import Loader
from brlbench.study.plan import Plan

_REPLAYS = 3  # episodes of each cell


class Audit:
    """For a plan that has just been read, in the caller's folder."""

    def __init__(self, plan: Plan, loader: Loader) -> None:
        self._plan, self._loader, self._places = plan, loader, (loader.folder, Path.cwd())
        self._named: dict[str, set[str]] = {}  # by each key that users' code decides: inputs known before it runs
        self._values: dict[str, dict[str, str]] = {}  # by the same: Python values that are not in it
        self._cells = {cell.key: cell for cell in plan.all_work}
        self._offline = {key for cell in plan.all_work for key in cell.work_keys - {cell.key, cell.pool.key}}
        for cell in plan.all_work:
            for code, keys in loader.code_behind(cell):
                parameters = cell.spec.parameters if isinstance(cell, Cell) and cell.pool.key not in keys else {}
                names = {*reads.files_named(code.text, parameters, code.home, *self._places)}
                variables = set(reads.variables_named(code.text))
                for key in keys:  # an external agent's variables are only in its journal's ledger
                    is_its_own = cell.is_external and cell.pool.key not in keys and key == cell.key
                    self._named.setdefault(key, set()).update(names, () if is_its_own else variables)
                    if (values := getattr(code, "values", {})) and values != self._values.setdefault(key, values):
                        name, _ = min(values.items() ^ self._values[key].items())
                        raise Error(
                            f"{cell.title} differs from another agent only in {reads.shown(name)}, so their decisions "
                            "could be mixed up: give the class a parameter, such as a string, that tells them apart"
                        )

    def changed(self, workspace: Workspace) -> dict[str, dict[str, str]]:
        """By key, the inputs that have changed."""
        found = {
            key: self._changed(key, workspace.inputs(key) or set(), workspace.read_episodes) for key in self._named
        }
        return {key: names for key, names in found.items() if names}

    def unfit(self, archive: Archive, workspace: Workspace) -> set[str]:
        """The keys not to take from an archive. What this folder has begun must not mix with work on other inputs."""
        held = {key: inputs for key, inputs in archive.inputs.items() if workspace.inputs(key) is None}
        return {key for key in self._named if key not in held or self._changed(key, held[key], archive.episodes_like)}

    def adopt(self, archive: Archive, keys: Iterable[str], workspace: Workspace) -> None:
        for key in self._named.keys() & keys:
            workspace.add_inputs(key, archive.inputs[key])

    def check_journals(self, workspace: Workspace) -> None:
        """No replay can tell whether a change matters to an external agent, and asking again costs: the user says."""
        for cell in self._plan.journalled:
            ledger = workspace.inputs_folder(key := cell.journal_key)
            if not workspace.journals(cell):  # nothing rests on what it read so far
                shutil.rmtree(ledger, ignore_errors=True)
            if names := reads.changed(workspace.inputs(key) or set(), *self._places, self._values.get(key, {})):
                raise Error(
                    f"{', '.join(map(reads.shown, names))} {'has' if len(names) == 1 else 'have'} changed since "
                    f"{cell.agent} made its stored decisions. If that changes its answers, choose another output "
                    f"folder (`out`); if not, delete {ledger.resolve()}"
                )

    def discard_stale(self, workspace: Workspace, say: Callable[[str], None]) -> set[str]:
        """Gives the keys of what it discards. If a replay fails, nothing is discarded."""
        changed, cells = self.changed(workspace), [c for c in distinct(self._plan.all_work) if c.key in self._named]
        stale = {key: f"{reads.shown(min(names))} has changed" for key, names in changed.items()}
        # A file that is gone may only be mislaid, as in a run from another folder: then the replay fails.
        sure = {key for key, names in changed.items() if any(now or name[0] == "$" for name, now in names.items())}
        stored = [cell for cell in cells if workspace.pieces(cell)]
        doubtful = [
            cell for cell in stored if not sure & cell.work_keys and (cell.pool.sampler or not cell.is_external)
        ]
        for cell, agrees in zip(doubtful, self._replay(workspace, [cell.id for cell in doubtful]), strict=True):
            keys = cell.work_keys & self._named.keys()
            stale = stale if agrees else dict.fromkeys(keys, "its episodes now come out differently") | stale
        unchecked_pools = self._named.keys() & {c.pool.key for c in cells} - {c.pool.key for c in stored}
        for cell in cells:
            if reasons := [stale[key] for key in sorted(cell.work_keys & stale.keys())]:
                stale[cell.key] = reasons[0]
                if cell in stored:
                    say(f"{cell.title} is computed again: {reasons[0]}")
        # Episodes go first: their own ledgers may not show why.
        for key in [*(cell.key for cell in cells if cell.key in stale), *stale, *unchecked_pools]:
            workspace.discard(key)
        for key, names in self._named.items():
            present = {name: reads.present(name, *self._places) for name in names} | self._values.get(key, {})
            workspace.add_inputs(key, set(present.items()))
        return set(stale)

    def _changed(self, key: str, inputs: reads.Inputs, stored: Callable[[Work], Episodes | None]) -> dict[str, str]:
        """A variable counts only where no replay can tell whether it matters: many, such as a log's path, do not."""
        found, cell = reads.changed(inputs, *self._places, self._values.get(key, {})), self._cells.get(key)
        files = {name: now for name, now in found.items() if not name.startswith("$")}
        if found == files or key in self._offline:
            return found
        return found if cell and (episodes := stored(cell)) and UNREPEATABLE in episodes.outcomes else files

    def _replay(self, workspace: Workspace, cell_ids: list[str]) -> list[bool]:
        """In a process like a job's, since rounding may depend on threads, and the code may crash.

        What a caller has in hand is replayed here: it may be unable to leave.
        """
        if not cell_ids:
            return []
        context = Context(workspace.folder.absolute(), self._loader, {})
        where = nullcontext(Workers(context)) if self._loader.held else closing(Processes(context, 1))
        failure = explained("stored work is kept, but could not be checked by a replay")
        with chdir(self._places[1]), where as workers, failure:
            return list(workers.map(_agrees, [(cell_id,) for cell_id in cell_ids]))


def resting_on(keys: Iterable[str], items: Mapping[str, Item]) -> set[str]:
    """These keys, and those of the items that need them."""
    found = set(keys)
    for key, item in items.items():
        if found.intersection(item.needs):
            found.add(key)
    return found


def _agrees(context: Context, cell_id: str) -> bool:
    work, cell, workspace = context.work[cell_id], context.cells.get(cell_id), context.workspace
    episodes, search = workspace.read_episodes(work), cell and workspace.finished_search(cell)
    if not episodes or UNREPEATABLE in episodes.outcomes:
        return True
    if cell and cell.offline.tuning and not search:
        return False
    again = partial(outcomes_of, context, cell_id, search.chosen if search else {}, watched=False)
    if work.is_external:
        setting, pool = judged_setting(context, cell_id), partial(kept_block, context, cell_id)
        again = partial(measure, Script(outcomes=episodes.outcomes), setting, pool=pool)
    return next(different_episodes(episodes.outcomes, _REPLAYS, again), None) is None
