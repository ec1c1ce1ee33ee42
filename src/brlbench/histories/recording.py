"""`brlbench.record`: a study of one cell, whose episodes are kept step by step."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from loky import cpu_count

from brlbench.agents.optimal import optimal_q
from brlbench.contract.agent import Agent
from brlbench.contract.trained import with_training
from brlbench.engine.loop import Play, played_with
from brlbench.engine.outcomes import batch_size, take
from brlbench.engine.pool import block_size, split
from brlbench.engine.setting import Setting
from brlbench.errors import Error
from brlbench.histories import file
from brlbench.histories.bounds import exact_belief
from brlbench.histories.expert import expert_actions
from brlbench.histories.file import Histories
from brlbench.kernels import streams
from brlbench.pipeline import stages
from brlbench.pipeline.context import Context
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.from_python import workers_for
from brlbench.pipeline.stages.episodes import Splitter, watch_of
from brlbench.pipeline.stages.train import training_of
from brlbench.pipeline.workers import Workers
from brlbench.problems.mixture import Drawn
from brlbench.storage.archive import NAME, write_archive
from brlbench.storage.hdf5 import UNFINISHED
from brlbench.study.cells import Cell, digest
from brlbench.study.in_hand import study_from, warn_of_the_unseen
from brlbench.tuning.space import Choice, space_of

_REVISION = 1  # raise it when the histories or their labels change
_STEPS_A_TASK = 2**19
_STEPS_A_BATCH, _BATCH_BYTES = 2**18, 2**24
_SAVE_SECONDS = 3
_START_SECONDS = 5  # of a process: it is started only for as much work


def record(
    agent: Any,
    *,
    test: Any,
    path: str | Path,
    episodes: int = 1000,
    prior: Any = None,
    seed: int = 1,
    discount: float | None = None,
    horizon: int | None = None,
    reset_every: int | None = None,
    tuning: dict[str, Any] | None = None,
    bayes_q: bool = True,
    cores: int | None = None,
    progress: bool = True,
) -> Path:
    """Write an agent's histories to an HDF5 file, with labels to train on. An interrupted call continues.

    Parameters
    ----------
    agent : an instance, a name, or an entry of a study
    test, prior : anything that `distribution` takes
        The MDPs are drawn from the test, but never as `evaluate` or a study draws them.
    path : str or Path
    episodes, seed, discount, horizon, reset_every, tuning
        As the keys of a study.
    bayes_q : bool
        Whether to add the Bayes-optimal action values, where they can be found exactly.
    cores : int
        All by default. Their number changes no result.
    progress : bool

    Returns
    -------
    Path
        The file. It has `states`, `actions`, `rewards`, `next_states`, `dones` and `expert_actions`, each by
        [episode, step], and `bayes_q` by [episode, step, action].

    Examples
    --------
    >>> import h5py
    >>> path = brlbench.record("random", test="GC", episodes=100, horizon=50, path="histories.h5")
    >>> h5py.File(path)["expert_actions"].shape
    (100, 50)
    """
    keys = {"priors": prior, "discount": discount, "horizon": horizon, "reset_every": reset_every, "tuning": tuning}
    study = {"name": "histories", "agents": [agent], "tests": test, "episodes": episodes, "seed": seed}
    study |= {key: value for key, value in keys.items() if value is not None}
    path = Path(path).expanduser()
    if path.is_dir():
        raise Error(f"{path} is a folder; name a file, such as {path / 'histories.h5'}")
    document, sources = study_from(study)
    warn_of_the_unseen(sources)
    run = Run(document, sources, path.absolute().with_name(path.name + UNFINISHED))
    cell, *others = run.plan.cells
    if others:
        raise Error(f"a file holds one agent on one test, but these lists and repeats make {1 + len(others)}")
    if cell.is_external:
        raise Error(f"`record` would not store each decision of {cell.agent} as it is made; run it in a study")
    key = digest(cell.key, bool(bayes_q), _REVISION)
    if _episodes_kept(path, cell, key) < cell.episodes:
        cores = _cores_for(run, cell) if cores is None else cores
        with workers_for(run, cell.work_keys - {cell.pool.key}, cores, progress) as workers:
            _write(workers, cell, key, bayes_q, path)
            shutil.rmtree(run.out, ignore_errors=True)  # a network file system keeps the open lock
    return path


def _episodes_kept(path: Path, cell: Cell, key: str) -> int:
    """Of a finished file, which may grow but never changes. A user's code may have read other data since."""
    if not path.exists():
        return 0
    found = file.attributes_of(path)
    if found.get("key") == key and not cell.runs_users_code and found["recorded"] <= cell.episodes:
        return int(found["recorded"])
    holds = f", with {found['recorded']:,} episodes of {found['agent']} on {found['test']}" if found else ""
    raise Error(f"{path} already exists{holds}; delete it, or choose another name")


def _cores_for(run: Run, cell: Cell) -> int:
    if cell.runs_users_code or cell.offline.tuning:
        return cpu_count()
    return min(cpu_count(), ceil(cell.episodes * run.unit_seconds()[cell.key] / _START_SECONDS))


def _write(workers: Workers, cell: Cell, key: str, bayes_q: bool, path: Path) -> None:
    context = workers.context
    offline = stages.items_of(context.plan).values()
    stages.compute(workers, [(i, i.units) for i in offline if i.key in (cell.search_key, cell.training_key)])
    unfinished = context.workspace.histories_path(cell, digest(key, cell.episodes))
    done, kept = file.attributes_of(unfinished).get("recorded", 0), _episodes_kept(path, cell, key)
    parts = chain(
        _copied(path, range(done, kept), cell), _played(workers, cell, range(max(done, kept), cell.episodes), bayes_q)
    )
    if not done:  # the first part shows what the datasets are
        parts = chain([first := next(parts)], parts)
        write_archive(archive := context.workspace.folder / NAME, context.plan, context.workspace)
        file.create(unfinished, first, cell.episodes, _attributes(context, cell, key), archive)
    with closing(file.Writer(unfinished)) as writer:
        saved = time.monotonic()
        for part in parts:
            writer.add(part)
            if time.monotonic() - saved > _SAVE_SECONDS:
                writer.save()
                saved = time.monotonic()
    _episodes_kept(path, cell, key)  # another file may have taken the name meanwhile
    unfinished.replace(path)


def _attributes(context: Context, cell: Cell, key: str) -> dict[str, Any]:
    names = {"agent": cell.agent, "test": cell.test, "prior": cell.prior, "test_digest": cell.pool.test_digest}
    made = {"seed": np.uint64(cell.pool.seed), "key": key, "brlbench": version("brlbench")}
    return names | cell.protocol._asdict() | made | {"cpu": context.machine["cpu"]}


def _in_parts(episodes: range, cell: Cell) -> Iterator[range]:
    """Of a power of two, as a batched learner's lanes are."""
    size = 2 ** max(0, (_STEPS_A_TASK // cell.protocol.horizon).bit_length() - 1)
    return filter(None, split(episodes, size))


def _copied(path: Path, episodes: range, cell: Cell) -> Iterator[Histories]:
    for part in _in_parts(episodes, cell):
        with file.reading(path) as source:
            histories = {name: dataset[part.start : part.stop] for name, dataset in file.datasets_of(source).items()}
        yield histories


def _played(workers: Workers, cell: Cell, episodes: range, bayes_q: bool) -> Iterator[Histories]:
    splitter, monitor = Splitter(workers, cell), workers.context.monitor
    monitor.expect(cell.key, len(episodes))
    tasks = ((*task, bayes_q) for part in _in_parts(episodes, cell) for task in splitter.tasks(part))
    for parts, splitter.pace in workers.map(_play, tasks):
        count = sum(len(part["states"]) for part in parts)
        monitor.count(cell.key, count, count * splitter.pace)
        yield from parts


def _play(
    context: Context, cell_id: str, choice: Choice, episodes: range, bayes_q: bool
) -> tuple[list[Histories], float]:
    """Batch by batch, since joining them would cost as much as writing them; and the seconds of an episode."""
    cell, started, parts = context.cells[cell_id], time.perf_counter(), []
    # The MDPs, the chance in them and the agent's own all come from streams that no study has.
    setting = replace(context.plan.setting(cell), seed=int(streams.root(cell.pool.seed, "record")))
    with context.loader.agent(cell) as loaded:
        agent = with_training(space_of(loaded).choose(choice), context.kept(training_of, cell_id))
        played = played_with(agent, setting, episodes)
        for batch in split(played, _batch(agent, setting)):
            mdps = setting.test.draw_mdps(streams.keys(streams.root(setting.seed, "record"), batch))
            run = Play(agent, setting, batch, mdps)
            run.advance(setting.protocol.horizon)
            context.kept(watch_of, cell_id).see(run)
            wanted = slice(max(0, episodes.start - batch.start), episodes.stop - batch.start)
            parts.append(take(_labelled(run, bayes_q), wanted))
    context.note_inputs(cell)
    return parts, (time.perf_counter() - started) / len(episodes)


def _batch(agent: Agent, setting: Setting) -> int:
    """A pool's block or, for short episodes on small MDPs, several: starting a batch takes a millisecond."""
    block, lanes = block_size(setting.test), batch_size(agent, setting)
    blocks = min(_STEPS_A_BATCH // setting.protocol.horizon, _BATCH_BYTES // setting.test.mdp_bytes) // block
    return min(block * max(1, blocks), lanes)


def _labelled(run: Play, bayes_q: bool) -> Histories:
    setting, env = run.setting, run.env
    moves = {"states": env.states, "actions": env.actions, "next_states": env.successors}
    fits = setting.test.states <= 2**15  # few libraries take unsigned numbers
    histories: Histories = {key: v.view(np.int16) if fits else v.astype(np.int32) for key, v in moves.items()}
    dones = np.zeros(env.states.shape, bool)
    dones[:, env.round - 1 :: env.round] = dones[:, -1] = True
    histories |= {"rewards": env.rewards, "dones": dones, "expert_actions": expert_actions(setting, run.mdps, env)}
    if isinstance(run.mdps, Drawn):
        histories["hypotheses"] = run.mdps.numbers
    if bayes_q and (belief := exact_belief(setting.test, setting.protocol)):
        q = optimal_q(belief, setting.protocol, env.states, env.actions, env.successors, env.rewards)
        histories["bayes_q"] = q.astype(np.float32)
    return histories
