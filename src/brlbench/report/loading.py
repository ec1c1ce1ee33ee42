"""Opening archives."""

import tempfile
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path

from brlbench.errors import Error
from brlbench.report.results import Results
from brlbench.storage.archive import NAME, Archive, HeldArchive, archive_at
from brlbench.storage.merging import merge


def load(path: str | Path | Iterable[str | Path | Results]) -> Results:
    """Open an archive, or merge several. No code in them is run.

    Parameters
    ----------
    path : a path, or a list of paths and Results
        An archive, or an output folder that holds one. Several are merged, with paired tests across them. On a test
        that they share, their seeds and protocols must agree; their numbers of episodes may differ.

    Returns
    -------
    Results

    Examples
    --------
    >>> first = brlbench.compare(["random"], test="GC", episodes=60, progress=False).save("first.h5")
    >>> second = brlbench.compare(["egreedy"], test="GC", episodes=60, progress=False)
    >>> brlbench.load([first, second]).summary["agent"].tolist()
    ['random', 'egreedy']
    """
    sources = list(path) if isinstance(path, Iterable) and not isinstance(path, str) else [path]
    if not (archives := list(map(_archive_of, sources))):
        raise Error("the list of archives is empty")
    return Results(archives[0]) if len(archives) == 1 else temporary_results(partial(merge, archives))


def temporary_results(write: Callable[[Path], None]) -> Results:
    """`write` makes an archive at the path that it is given, which lasts as long as the results are held."""
    with ExitStack() as stack:
        write(path := Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="brlbench-")), NAME))
        weakref.finalize(archive := Archive(path), stack.pop_all().close)
    return Results(archive)


def _archive_of(source: object) -> Archive:
    if isinstance(source, Results):
        return source.archive
    if not isinstance(source, str | PathLike):
        raise Error(f"expected the path of an archive, not {source!r:.60}")
    return HeldArchive(archive_at(Path(source).expanduser().absolute()))
