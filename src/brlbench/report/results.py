"""The results that users hold."""

import io
import shutil
from collections.abc import Mapping, Sequence
from html import escape
from numbers import Integral
from pathlib import Path

import pandas as pd
from rich.console import Console

from brlbench.contract.agent import Agent
from brlbench.errors import Error
from brlbench.problems.families import Sampler
from brlbench.report.caveats import caveats
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import groups_of
from brlbench.report.data.replay import Replay, agent_of, replay_of
from brlbench.report.finding import conclusions
from brlbench.report.outputs import print_tables
from brlbench.report.tables.content import AGENT
from brlbench.report.tables.latex import latex
from brlbench.report.tables.overview import main_table, overview_numbers, overview_table, with_columns
from brlbench.storage.archive import archive_at
from brlbench.storage.hdf5 import replacing

_MOST_DIGITS = 15


class Results(Frames):
    """What a study found, as `load`, `compare` and `run` give it. Print it for the main tables and the finding.

    Attributes
    ----------
    summary, comparisons, prior_comparisons, seeds, optimum, suite : DataFrame
        As in the report's CSV files.
    episodes, curves, rounds, losses, table, numbers : DataFrame
        Each has its own help.
    """

    @property
    def table(self) -> pd.DataFrame:
        """The table that papers print, as text: agents down, and across, each problem under each prior."""
        return pd.DataFrame(overview_table(groups_of(self)).starred().columns).map(str).set_index(AGENT)

    @property
    def numbers(self) -> pd.DataFrame:
        """`table` as numbers: `numbers["mean"]` and `numbers["half_width"]` have its rows and columns."""
        return overview_numbers(groups_of(self))

    def to_latex(
        self,
        *,
        caption: str | None = None,
        label: str | None = None,
        columns: Sequence[str] | Mapping[str, str] | None = None,
        digits: int | None = None,
    ) -> str:
        r"""Give `table` as LaTeX, with the best of each column in bold.

        Parameters
        ----------
        caption : str, optional
            Plain text, which is escaped.
        label : str, optional
            For `\ref`.
        columns : list or dict, optional
            Those of `table` to keep, in this order. A dict gives them new headings.
        digits : int, optional
            Decimals of every number. By default, as many as matter.

        Returns
        -------
        str
            A float that needs booktabs and graphicx. In a paper of two columns, a wide one spans both.

        Examples
        --------
        >>> results = brlbench.compare(["random", "egreedy"], test="GC", episodes=60, progress=False)
        >>> text = results.to_latex(caption="Mean return.", label="tab:main", columns={"GC": "Chain"}, digits=1)
        """
        if digits is not None and not (isinstance(digits, Integral) and 0 <= digits <= _MOST_DIGITS):
            raise Error(f"digits must be a whole number from 0 to {_MOST_DIGITS}, not {digits!r:.60}")
        table = overview_table(groups_of(self), digits if digits is None else int(digits))
        return latex(table if columns is None else with_columns(table, columns), caption, label)

    def save(self, path: str | Path) -> Path:
        """Copy the archive, for `load` and `brlbench report`.

        Parameters
        ----------
        path : str or Path
            A file, or an existing folder.

        Returns
        -------
        Path
            The file that was written.
        """
        with replacing(target := archive_at(Path(path).expanduser())) as temporary:
            shutil.copyfile(self.archive.path, temporary)
        return target

    def agent(self, cell: str, agent_class: type[Agent] | None = None) -> Agent:
        """Rebuild a cell's agent.

        Parameters
        ----------
        cell : str
            From the summary's `cell` column.
        agent_class : type, optional
            Needed for an agent of your own: an archive's code is never run.

        Returns
        -------
        Agent
            With its offline pick or its training.
        """
        return agent_of(self.archive, self.cell(cell), agent_class)

    def replay(
        self, cell: str, episode: int, agent_class: type[Agent] | None = None, *, sampler: Sampler | None = None
    ) -> Replay:
        """Run one episode again, in this process.

        Parameters
        ----------
        cell : str
            From the summary's `cell` column.
        episode : int
            Counted from 0.
        agent_class : type, optional
            Needed for an agent of your own: an archive's code is never run.
        sampler : callable, optional
            Needed likewise for a family of MDPs of your own.

        Returns
        -------
        Replay
            The episode's steps and its true MDP.
        """
        return replay_of(self.archive, self.cell(cell), episode, agent_class, sampler)

    def __repr__(self) -> str:
        text = io.StringIO()
        print_tables(self, Console(file=text, width=100, markup=False, color_system=None, force_jupyter=False))
        return text.getvalue().strip()

    def _repr_html_(self) -> str:
        groups = groups_of(self)
        table, finding = main_table(groups, groups).starred(), " ".join(conclusions(groups))
        grid = pd.DataFrame(table.columns).to_html(index=False, border=0)
        notes = "<br>".join(map(escape, [table.about, *table.notes]))
        warned = "".join(f"<p>{escape(caveat)}</p>" for caveat in caveats(self))
        return f"<p><b>{escape(finding)}</b></p>{warned}{grid}<p><small>{notes}</small></p>"
