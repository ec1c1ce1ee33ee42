"""The episodes of external agents, which `EpisodesItem` takes from here."""

from collections.abc import Generator, Iterable
from contextlib import closing
from functools import partial
from typing import cast

from brlbench.contract.external import ExternalAgent
from brlbench.engine.outcomes import measure
from brlbench.engine.script import Script
from brlbench.errors import Error
from brlbench.pipeline.context import Context
from brlbench.pipeline.stages.pool import kept_block
from brlbench.pipeline.stages.train import judged_setting
from brlbench.storage.hdf5 import naming_a_full_disk
from brlbench.storage.records import Episodes


def play_externally(
    context: Context, work: Iterable[tuple[str, range]]
) -> Generator[tuple[str, range, Episodes, float] | None, None, None]:
    """Each episode as it ends, and None while waiting. One process makes all calls, so `concurrency` is their limit."""
    for cell_id, episodes in work:
        from brlbench.engine.external import decide  # tenacity is slow to import, and most jobs do without

        cell, pool = context.cells[cell_id], partial(kept_block, context, cell_id)
        setting, folder = context.kept(judged_setting, cell_id), context.workspace.journal_folder(cell)
        with (
            context.monitor.watching(cell.title),
            naming_a_full_disk(folder),
            context.loader.agent(cell) as agent,
            closing(decide(cast(ExternalAgent, agent), setting, episodes, pool, folder)) as deciding,
        ):
            try:
                counted = 0.0  # of the episodes under way
                for ended, decisions in deciding:
                    context.note_inputs(cell)
                    context.monitor.count(cell.key, (under_way := decisions / cell.protocol.horizon) - counted)
                    counted = under_way
                    for number, made in ended.items():
                        found = measure(Script.of({number: made}), setting, one := range(number, number + 1), pool)
                        seconds = sum(each.seconds for each in made) / cast(ExternalAgent, agent).concurrency
                        yield cell_id, one, Episodes(found, [context.machine]), seconds
                    yield None
            except Error:
                context.note_inputs(cell)  # what it read decided the journal's last lines too
                raise
