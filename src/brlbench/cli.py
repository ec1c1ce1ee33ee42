"""The command line. Commands import what they need, so that `--help` is quick."""

import os
import shlex
import signal
import sys
import warnings
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from brlbench import shipped
from brlbench.errors import Error
from brlbench.pipeline.imports import for_good

app = typer.Typer(
    help="Benchmark Bayesian reinforcement-learning agents on tabular MDPs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
INTERRUPTED = "Interrupted. Finished work is kept: the same command continues."
Study = Annotated[str, typer.Argument(metavar="STUDY", help="A study's file, or a shipped study's name.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The output folder; results/STUDY by default.")]
Cores = Annotated[int | None, typer.Option(min=1, metavar="N", help="Cores to use; all by default.")]
Profile = Annotated[str | None, typer.Option(help="slurm, or the folder of a Snakemake profile.")]
SnakemakeArguments = Annotated[list[str] | None, typer.Argument(metavar="[-- SNAKEMAKE_ARGS]")]
Test = Annotated[str, typer.Option(metavar="NAME", help="A built-in problem, a file, or an entry such as '{room: 4}'.")]
Discount = Annotated[float | None, typer.Option(metavar="X", help="In place of the test's own.")]
Horizon = Annotated[int | None, typer.Option(metavar="N", help="Steps an episode, in place of the test's own.")]
ResetEvery = Annotated[int | None, typer.Option(metavar="N", help="Steps a round, in place of the test's own.")]


def _console() -> Console:
    """Users' names are text, not markup. A pipe gets lines that are not cut to a terminal's width."""
    return Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)


@app.command()
def run(
    study: Study,
    snakemake_args: SnakemakeArguments = None,
    out: Out = None,
    cores: Cores = None,
    profile: Profile = None,
) -> None:
    """Run a study, or resume it, and print the result."""
    _run(shipped.find_study(study), shipped.output_folder(study, out), cores, profile, snakemake_args or [])


@app.command()
def suite(
    words: Annotated[list[str], typer.Argument(metavar="AGENT... [-- SNAKEMAKE_ARGS]")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="results/suite by default.")] = None,
    episodes: Annotated[int | None, typer.Option(min=1, metavar="N", help="On each problem.")] = None,
    cores: Cores = None,
    profile: Profile = None,
) -> None:
    """Play the suite, or resume it, and print each agent's share. An AGENT is file.py:Class, or a built-in one."""
    with for_good():
        from brlbench.study.suite import suite_study

    agents = list(takewhile(lambda word: not word.startswith("-"), words))
    study = suite_study(agents, **({"episodes": episodes} if episodes else {}))
    _run(study, shipped.output_folder("suite", out), cores, profile, words[len(agents) :])


def _run(study: Path | dict, folder: Path, cores: int | None, profile: str | None, extra: list[str]) -> None:
    with for_good():
        from brlbench.pipeline.driver.command import run_workflow
        from brlbench.pipeline.driver.run import Run
        from brlbench.study.in_hand import study_from

    try:
        run = Run.of(study, folder) if isinstance(study, Path) else Run(*study_from(study), folder)
        if run_workflow(run, cores, profile, extra):
            show(folder)
    except KeyboardInterrupt as interruption:
        print(INTERRUPTED, file=sys.stderr)
        raise typer.Exit(128 + next(iter(interruption.args), signal.SIGINT)) from None


def show(folder: Path, archive: Path | None = None) -> None:
    from brlbench.report.loading import load
    from brlbench.report.outputs import print_tables

    print_tables(load(archive or folder), _console())
    print(f"The report is {folder / 'report.html'}")


@app.command()
def plan(study: Study, out: Out = None) -> None:
    """Check a study; list its cells, what is done, and the core time left. Times a sample of your own agents."""
    from brlbench.pipeline.driver.outlook import outlook
    from brlbench.pipeline.driver.run import Run
    from brlbench.pipeline.driver.workflow import Driver, Options
    from brlbench.pipeline.stages.rounds import rounds_of
    from brlbench.report.text import duration

    run = Run.of(shipped.find_study(study), shipped.output_folder(study, out))
    run.time_users_agents(missing := run.missing())
    prices, seconds, rounds = run.prices(), run.seconds_left(missing), defaultdict[str, float](float)
    for item in rounds_of(run.plan):
        rounds[item.cell.id] += seconds[item.key]
    table, done = Table("Experiment", "Test", "Prior", "Agent", "Episodes done", "Left", box=box.SIMPLE_HEAD), 0
    for cell in run.plan.cells:
        left = sum(len(range(gap.start, min(gap.stop, cell.sure_episodes))) for gap in missing[cell.key])
        time_left = duration(left * prices[cell.key].seconds) if left else "done"
        if missing.get(cell.search_key):
            time_left += f" + {duration(seconds[cell.search_key])} offline"
        if cell.offline.training and missing[cell.training_key]:
            price = prices[cell.training_key]
            time_left += " + training" if price.guessed else f" + {duration(price.seconds)} of training"
        episodes = (
            f"{cell.sure_episodes - left:,} of {'the first ' * bool(cell.scoring.precision)}{cell.sure_episodes:,}"
        )
        if more := rounds[cell.id]:
            time_left = f"{time_left} + up to {duration(more)}".removeprefix("done + ")
        if cell.is_external and (left or more):
            time_left = f"{'up to ' * bool(more)}{run.calls_left(cell, missing):,} calls"
        table.add_row(cell.experiment, cell.test, cell.prior, cell.agent_and_seed, episodes, time_left)
        done += not left and not more
    added = defaultdict[tuple[str, str], set[str]](set)
    for work in run.plan.optimum_work:
        added[work.experiment, work.test].update((work.key, *work.trainings))
    for (experiment, test), keys in added.items():
        total = sum(seconds[key] for key in keys)
        table.add_row(experiment, test, "", "(optimum)", "", duration(total) if total else "done")
    _console().print(table)
    options = Options(shard_seconds=None, cores=min(os.cpu_count() or 1, 4), on_cluster=False, in_conda=False)
    schedule = Driver(run, merges=True).schedule(options, missing)
    print(f"{done} of {len(run.plan.cells)} cells are done; {outlook(run, missing, schedule)}.")


@app.command()
def doctor(
    snakemake_args: SnakemakeArguments = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results will go.")] = Path("results"),
    profile: Profile = None,
) -> None:
    """Check MPI and the folders here or, with a profile, in one tiny job on the cluster."""
    from brlbench.pipeline.driver.doctor import examine

    examine(out.expanduser().absolute(), profile, snakemake_args or [])


@app.command()
def report(
    results: Annotated[
        Path, typer.Argument(metavar="RESULTS.h5", help="An archive, or an unfinished run's output folder.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="By default beside the archive; or NAME-report, or FOLDER/partial."),
    ] = None,
) -> None:
    """Rebuild the tables, figures and report from an archive, or summarise an unfinished run."""
    from brlbench.pipeline.publish import report_again

    show(*report_again(results, out))


@app.command()
def verify(
    results: Annotated[Path, typer.Argument(metavar="RESULTS.h5", help="An archive, or its output folder.")],
    replay: Annotated[int, typer.Option(min=0, metavar="N", help="Also recompute N episodes of each cell.")] = 0,
    run_code: Annotated[
        bool, typer.Option("--run-code", help="Replay users' agents and samplers too. Only for an archive you trust.")
    ] = False,
) -> None:
    """Check an archive's checksums, and that its episodes can be reproduced."""
    from brlbench.pipeline.verify import replay_samples
    from brlbench.storage.archive import Archive, archive_at

    if run_code and not replay:
        raise Error("--run-code goes with --replay N")
    archive = Archive(archive_at(results).absolute())  # replays run in other folders
    if problems := archive.damage():
        raise Error("the archive is damaged:\n  " + "\n  ".join(problems))
    print(f"{results}: all checksums match, for {len(archive.plan.cells)} cells.")
    same = 0
    for cell, different in replay_samples(archive, replay, run_code) if replay else []:
        if archive.is_unrepeatable(cell):
            print(f"{cell.id}: not comparable (its agent differs even between two fresh starts)")
        elif getattr(cell, "is_log", False):
            print(f"{cell.id}: not comparable (a log that was made elsewhere)")
        elif different is None:
            theirs = "a user-written sampler" if cell.pool.sampler else "a user-written agent"
            advice = "its code or data is not to be had" if run_code else "--run-code would run it"
            print(
                f"{cell.id}: not comparable "
                + (f"({theirs}); {advice}" if cell.runs_users_code else "(another revision)")
            )
        elif different:
            problems.append(f"{cell.id}: episodes {', '.join(map(str, different))}")
        else:
            same += 1
    if problems:
        raise Error("replays differ, as they may on another CPU type or library version:\n  " + "\n  ".join(problems))
    if replay:
        print(f"Replays of {same} cells are identical to the archive.")


@app.command()
def record(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="psrl, file.py:Class, or '{type: bolt, eta: 1}'.")],
    test: Test,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HDF5 file to write.")] = Path("histories.h5"),
    episodes: Annotated[int, typer.Option(metavar="N", help="How many; 1,000 by default.")] = 1000,
    prior: Annotated[
        str | None, typer.Option(metavar="NAME", help="What the agent is told; the test by default.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives other histories.")] = 1,
    discount: Discount = None,
    horizon: Horizon = None,
    reset_every: ResetEvery = None,
    no_bayes_q: Annotated[bool, typer.Option("--no-bayes-q", help="Leave out the Bayes-optimal values.")] = False,
    cores: Cores = None,
) -> None:
    """Write an agent's histories, with the best actions as labels, to train on."""
    from brlbench.histories import commands

    keys = {"episodes": episodes, "seed": seed, "discount": discount, "horizon": horizon, "reset_every": reset_every}
    try:
        commands.record(agent, test, prior, out, bayes_q=not no_bayes_q, cores=cores, **keys)
    except KeyboardInterrupt:
        print(INTERRUPTED, file=sys.stderr)
        raise typer.Exit(128 + signal.SIGINT) from None


@app.command()
def grade(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A CSV file of steps, or a file from `record`.")],
    test: Test,
    discount: Discount = None,
    horizon: Horizon = None,
    reset_every: ResetEvery = None,
    beside: Annotated[
        Path | None, typer.Option(metavar="RESULTS.h5", help="Also make a report of the log among these results.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For that report; results/LOG by default.")] = None,
) -> None:
    """Score a log that was made elsewhere."""
    from brlbench.histories import commands

    if folder := commands.grade(log, test, beside, out, discount=discount, horizon=horizon, reset_every=reset_every):
        show(folder)


@app.command("list")
def list_names() -> None:
    """Show the built-in agents, distributions and studies."""
    from brlbench.problems.domains import DOMAINS, RELATIVE_PRIORS
    from brlbench.study.agent_types import BUILT_IN

    agents = Table("Agent", "Parameters", "", box=box.SIMPLE_HEAD)
    for name, cls in BUILT_IN.items():
        parameters = [key if f.is_required() else f"{key}={f.default}" for key, f in cls.model_fields.items()]
        agents.add_row(name, ", ".join(parameters), str(cls.__doc__).partition("\n")[0])
    distributions = Table("Distribution", "", box=box.SIMPLE_HEAD)
    for name, about in ({name: about for name, (about, _) in DOMAINS.items()} | RELATIVE_PRIORS).items():
        distributions.add_row(name, about)
    studies = Table("Study", "", box=box.SIMPLE_HEAD)
    for name, path in shipped.studies().items():
        studies.add_row(name, path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# "))
    _console().print(agents, distributions, studies)


@app.command()
def init(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A shipped study's name, or an archive.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path(),
) -> None:
    """Write a shipped study, or an archive's, to edit."""
    from brlbench.pipeline.restore import restore, write_new
    from brlbench.storage.archive import Archive

    if Path(name).is_file() or name.endswith(".h5"):
        written = restore(Archive(Path(name)), out)
    else:
        study = shipped.find_study(name)
        written = write_new(out, {study.name: study.read_bytes()})
    print(f"Wrote {', '.join(map(str, written))}. Edit the study, then: brlbench run {shlex.quote(str(written[0]))}")


def main() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # for a locale without ± or accents
    warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
    try:
        app()
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")
