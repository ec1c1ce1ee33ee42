"""An archive as tables."""

import shutil
import warnings
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd

from brlbench.contract.agent import Agent
from brlbench.contract.trained import with_training
from brlbench.engine.measures import MEASURES
from brlbench.engine.samples import samples_of
from brlbench.errors import Error, suggestion
from brlbench.problems.families import Family, Sampler
from brlbench.report.brackets import Brackets, as_frame, brackets_of
from brlbench.report.replay import Replay, play_again
from brlbench.report.seeds import Seeds
from brlbench.report.summary import NAMES, Summarised, each_seed, names_of, stack, summarise
from brlbench.storage.archive import NAME, Archive
from brlbench.storage.hdf5 import replacing
from brlbench.storage.records import Machine
from brlbench.study.agent_types import BUILT_IN
from brlbench.study.cells import Cell
from brlbench.tuning.space import space_of

_EPISODE_COLUMNS = ["episode", "discounted_return", "adjusted_return", "total_reward", "optimal_value"]
_EPISODE_COLUMNS += [measure.sample for measure in MEASURES.values() if measure.sample not in _EPISODE_COLUMNS]


def load(path: str | Path) -> "Results":
    """Open an archive, or the one in an output folder. No code in it is run."""
    path = Path(path).absolute()
    return Results(Archive(path / NAME if path.is_dir() else path))


def _display() -> ModuleType:
    """It is built on `Results`, so it can only be imported later."""
    return import_module("brlbench.report.display")


class Results:
    def __init__(self, archive: Archive) -> None:
        self.archive, self.plan = archive, archive.plan
        self._cells = {cell.id: cell for cell in self.plan.cells}

    @property
    def summary(self) -> pd.DataFrame:
        """A row a cell."""
        return self._summarised.summary

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row for each pair of agents under one test and prior."""
        return self._summarised.comparisons

    @cached_property
    def seeds(self) -> pd.DataFrame:
        """A row for each seed of the agents whose offline step was repeated. Its intervals are over MDPs alone."""
        return each_seed(self.archive)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row an episode."""
        frames = [
            pd.DataFrame({"cell": cell.id, "episode": episodes.outcomes["episode"]}).assign(
                **{name: sample.values for name, sample in samples_of(episodes.outcomes, {}).items()}
            )
            for cell in self.plan.cells
            if (episodes := self.archive.episodes(cell))
        ]
        return stack(frames, ["cell", *_EPISODE_COLUMNS])

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each cell, measure and step."""
        frames = [
            pd.DataFrame(names_of(seeds.cells[0]) | {"measure": measure} | curve)
            for seeds in Seeds.among(self.archive, self.plan.cells)
            for measure, curve in seeds.curves().items()
        ]
        return stack(frames, ["cell", *NAMES, "measure", "step", "mean", "half_width"])

    @property
    def optimum(self) -> pd.DataFrame:
        """With `optimum`: a row for each test's floor, and for each kind of ceiling that was found."""
        return as_frame(self.brackets)

    @cached_property
    def losses(self) -> pd.DataFrame:
        """With `optimum`: what each cell loses against the learned value, up to some steps and in each state."""
        frames = [
            pd.DataFrame(names_of(seeds.cells[0]) | {"by": by} | losses)
            for seeds in Seeds.among(self.archive, self.plan.cells)
            for by, losses in seeds.losses().items()
        ]
        return stack(frames, ["cell", *NAMES, "by", "at", "mean", "half_width"])

    @property
    def table(self) -> pd.DataFrame:
        """The table that papers print, as text: agents down, problems across."""
        return pd.DataFrame(_display().overview(self).columns).set_index("Agent")

    def to_latex(self) -> str:
        """`table`, as a float that needs booktabs and graphicx."""
        return _display().as_latex(self)

    def save(self, path: str | Path) -> Path:
        """Copy the archive to a file, or into an existing folder. `load` and `brlbench report` read it."""
        path = Path(path).expanduser()
        with replacing(target := path / NAME if path.is_dir() else path) as temporary:
            shutil.copyfile(self.archive.path, temporary)
        return target

    def candidates(self, cell: str) -> pd.DataFrame:
        """The candidates of a cell's offline search, best first: their means, and how far each is behind the pick."""
        if not (search := self.archive.search(self.cell(cell))):
            raise Error(f"{cell} has no offline search")
        tally, sign = (
            search.tally,
            MEASURES[self.cell(cell).scoring.measure].sign,
        )  # a search counts regret as a negative gain
        order = tally.ranking()
        leads = np.array([(np.nan, np.nan), *(tally.lead(order[0], other) for other in order[1:])])
        columns = {
            "pulls": tally.pulls[order],
            "mean": sign * tally.means[order],
            "half_width": list(map(tally.half_width, order)),
            "behind": leads[:, 0],
            "behind_half_width": leads[:, 1],
        }
        return pd.DataFrame([search.candidates[number] for number in order]).assign(**columns)

    def agent(self, cell: str, agent_class: type[Agent] | None = None) -> Agent:
        """A cell's agent with its offline pick or its training. For an agent of your own, pass its class."""
        found = self.cell(cell)
        if not (agent_class := agent_class or BUILT_IN.get(found.spec.type)):
            raise Error(f"{found.agent} is not built in, and an archive's code is never run: pass its class too")
        if not isinstance(agent_class, type):
            raise Error(f"pass the class {type(agent_class).__name__}, not an instance: the archive has its parameters")
        agent, search = agent_class(**found.spec.parameters), self.archive.search(found)
        if found.offline.tuning and not search:
            raise Error(f"the offline search of {found.agent} had not finished")
        if not (training := self.archive.training(found)) and found.offline.training:
            raise Error(f"the training of {found.agent} had not finished")
        return with_training(space_of(agent).choose(search.chosen) if search else agent, training)

    def replay(
        self, cell: str, episode: int, agent_class: type[Agent] | None = None, *, sampler: Sampler | None = None
    ) -> Replay:
        """Run one episode again, in this process. For a family of your own, pass its sampler."""
        found, agent = self.cell(cell), self.agent(cell, agent_class)
        if episode not in range(found.episodes):
            raise Error(f"{cell} has episodes 0 to {found.episodes - 1}, not {episode}")
        if self.archive.is_unrepeatable(found):
            raise Error(f"{found.agent} differs even between two fresh starts, so its episodes cannot be replayed")
        if not agent_class and not self.plan.is_current(found):
            raise Error(f"{found.agent} was run by another revision ({found.spec.revision}), so its steps would differ")
        setting = self.plan.judged_setting(found, self.archive.training)
        if found.pool.sampler:
            if not sampler:
                raise Error(f"{found.test} is a user's family, and an archive's code is never run: pass its `sampler`")
            setting = replace(setting, test=Family.of(sampler, b""))
        replay = play_again(agent, setting, int(episode))
        if stored := self.archive.episodes(found):
            archived = stored.outcomes["discounted_return"][stored.outcomes["episode"] == episode]
            if not np.allclose(archived, replay.discounted_return):
                warnings.warn(f"this is not the archived episode, whose return is {archived[0]:g}", stacklevel=2)
        return replay

    def cell(self, cell: str) -> Cell:
        """What the study resolved to for a cell."""
        if cell not in self._cells:
            raise Error(
                f"unknown cell '{cell}' (see the summary's `cell` column); {suggestion(cell, list(self._cells)[:20])}"
            )
        return self._cells[cell]

    def __repr__(self) -> str:
        return _display().as_text(self)

    def _repr_html_(self) -> str:
        return _display().as_html(self)

    @cached_property
    def brackets(self) -> Brackets:
        """What the report makes `optimum` from. Not public."""
        return brackets_of(self.archive)

    @property
    def machines(self) -> list[Machine]:
        """Those that computed the cells. Not public."""
        return self._summarised.machines

    @cached_property
    def _summarised(self) -> Summarised:
        return summarise(self.archive, self.brackets)
