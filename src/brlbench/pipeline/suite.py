"""`brlbench.suite`."""

from pathlib import Path
from typing import Any

from brlbench.pipeline.from_python import compare
from brlbench.report.results import Results
from brlbench.study.suite import suite_study


def suite(agents: Any, *, out: str | Path | None = None, cores: int = 1, progress: bool = True, **keys: Any) -> Results:
    """Play the suite's nine problems, and give each agent its share of the way from random play to the optimum.

    Parameters
    ----------
    agents : list, or dict by name
        As for `compare`.
    out : path
        A folder that keeps the work, as for `compare`.
    cores : int
        Processes. Their number changes no result.
    progress : bool
    **keys
        Other keys of a study, such as `episodes` for a quick look.

    Returns
    -------
    Results
        Its `suite` has the shares. The row whose `test` is "all" has their mean.

    Examples
    --------
    >>> results = brlbench.suite({"mine": brlbench.agents.PSRL()}, episodes=60, progress=False)
    >>> round(results.suite.query("test == 'all'")["share"].item(), 1)
    0.5
    """
    return compare(**suite_study(agents, **keys), out=out, cores=cores, progress=progress)
