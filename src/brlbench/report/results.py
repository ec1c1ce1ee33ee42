"""The results that users hold."""

import io
import shutil
from html import escape
from pathlib import Path

import pandas as pd
from rich.console import Console

from brlbench.contract.agent import Agent
from brlbench.problems.families import Sampler
from brlbench.report.caveats import caveats
from brlbench.report.data.frames import Frames
from brlbench.report.data.groups import groups_of, main_groups
from brlbench.report.data.replay import Replay, agent_of, replay_of
from brlbench.report.finding import conclusion
from brlbench.report.outputs import print_tables
from brlbench.report.tables.content import AGENT, score_table
from brlbench.report.tables.latex import latex
from brlbench.report.tables.overview import overview_table
from brlbench.report.tables.suite import headline, ranking_table
from brlbench.storage.archive import NAME
from brlbench.storage.hdf5 import replacing


class Results(Frames):
    """What a study found, as `load`, `compare` and `run` give it. Print it for the main tables and the finding.

    Attributes
    ----------
    summary, comparisons, seeds, optimum, suite : DataFrame
        As in the report's CSV files.
    episodes, curves, losses, table : DataFrame
        Each has its own help.
    """

    @property
    def table(self) -> pd.DataFrame:
        """The table that papers print, as text: agents down, problems across."""
        return pd.DataFrame(overview_table(main_groups(groups_of(self))).columns).set_index(AGENT)

    def to_latex(self) -> str:
        """Give `table` as LaTeX.

        Returns
        -------
        str
            A float that needs booktabs and graphicx.
        """
        return latex(overview_table(main_groups(groups_of(self))))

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
        path = Path(path).expanduser()
        with replacing(target := path / NAME if path.is_dir() else path) as temporary:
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
        main = main_groups(groups_of(self))
        table, finding = overview_table(main) if len(main) > 1 else score_table(main[0]), conclusion(main)
        if suite := self.standings:
            table, finding = ranking_table(suite), headline(suite)
        grid = pd.DataFrame(table.columns).to_html(index=False, border=0)
        notes = "<br>".join(map(escape, [table.about, *table.notes]))
        warned = "".join(f"<p>{escape(caveat)}</p>" for caveat in caveats(self))
        return f"<p><b>{escape(finding)}</b></p>{warned}{grid}<p><small>{notes}</small></p>"
