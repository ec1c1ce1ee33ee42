"""Opening archives."""

from pathlib import Path

from brlbench.report.results import Results
from brlbench.storage.archive import NAME, Archive


def load(path: str | Path) -> Results:
    """Open an archive. No code in it is run.

    Parameters
    ----------
    path : str or Path
        The archive, or an output folder that holds one.

    Returns
    -------
    Results

    Examples
    --------
    >>> results = brlbench.compare(["random", "egreedy"], test="GC", episodes=60, progress=False)
    >>> brlbench.load(results.save("comparison.h5")).summary["agent"].tolist()
    ['random', 'egreedy']
    """
    path = Path(path).absolute()
    return Results(Archive(path / NAME if path.is_dir() else path))
