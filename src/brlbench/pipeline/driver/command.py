"""`brlbench run`: the workflow in this process, with a progress bar in place of the scheduler's output."""

import os
import shutil
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from typing import IO

from rich.console import Console

from brlbench import shipped
from brlbench.errors import Error
from brlbench.pipeline.driver.progress import Bar, Progress
from brlbench.pipeline.driver.run import Run
from brlbench.pipeline.driver.workflow import Driver, handed_over
from brlbench.pipeline.imports import for_good


def snakemake_arguments(profile: str | None) -> list[str]:
    profiles = shipped.ROOT / "profiles"
    arguments = ["--snakefile", shipped.ROOT / "workflow" / "Snakefile", "--workflow-profile", profiles / "default"]
    if profile:
        folder = next((path for path in (Path(profile), profiles / profile) if path.is_dir()), None)
        arguments += ["--profile", folder.absolute() if folder else profile]
    return list(map(str, arguments))


def run_workflow(run: Run, cores: int | None, profile: str | None, extra: list[str]) -> bool:
    """Tells whether there are results to show: a dry run has none. An interrupt carries its signal's number."""
    arguments = [*snakemake_arguments(profile), "--directory", str(run.workspace.folder)]
    arguments += ["--cores", str(cores), *extra] if cores else extra
    with ExitStack() as stack:
        stack.enter_context(chdir(Path.cwd()))
        driver = _DriverWithBar(run, stack, merges=not (profile or extra))
        stack.callback(handed_over.reset, handed_over.set(driver))
        driver.catch_signals()
        try:
            refusal = _snakemake(arguments)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(driver.interrupted_by or signal.SIGINT) from None
        finally:
            driver.stop_watching()
        said = driver.output()
    if driver.has_results():
        return True
    if driver.interrupted_by:
        raise KeyboardInterrupt(driver.interrupted_by)
    if not refusal:
        sys.stdout.write(said)
        return False
    if isinstance(refusal, str):
        raise Error(refusal.removeprefix("error: "))
    where = f". Its log is {driver.log}" if driver.started else ""
    raise Error(driver.failure() or "\n  ".join([f"Snakemake failed{where}", *said.strip().splitlines()[-12:]]))


def _snakemake(arguments: list[str]) -> str | int | None:
    """Its exit status, or the message that it exits with."""
    with for_good():
        from snakemake.cli import args_to_api, parse_args
        from snakemake.exceptions import print_exception

    try:
        parser, parsed = parse_args(arguments)
        parsed.config = [*(parsed.config or []), "driven=True"]  # a second --config would replace the user's
        return int(not args_to_api(parsed, parser))
    except SystemExit as exit:
        return exit.code
    except Exception as error:
        print_exception(error)
        return 1


class _DriverWithBar(Driver):
    """All that this process and its children print goes to a log, which joins the work folder once that is ours."""

    def __init__(self, run: Run, stack: ExitStack, *, merges: bool) -> None:
        super().__init__(run, merges=merges)
        self.log, self._stack = run.workspace.folder / "snakemake.log", stack
        self._file: IO[bytes] = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._console = stack.enter_context(_output_to(self._file))
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, category, *_: (
            self.warn(str(message)) if category is UserWarning else print(message)
        )

    def display(self, progress: Progress) -> Bar:
        early, self._file = self._file, self._stack.enter_context(self.log.open("w+b", buffering=0))
        early.seek(0)
        shutil.copyfileobj(early, self._file)
        self._stack.enter_context(_output_to(self._file))
        return self._stack.enter_context(Bar(self._console, progress))

    def output(self) -> str:
        _flush()
        self._file.seek(0)
        return self._file.read().decode(errors="replace")

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)


@contextmanager
def _output_to(file: IO[bytes]) -> Iterator[Console]:
    """Gives a console on what was stderr."""
    saved = {number: os.dup(number) for number in (1, 2)}
    with os.fdopen(saved[2], "w", errors="replace") as terminal:
        try:
            for number in saved:
                os.dup2(file.fileno(), number)
            yield Console(file=terminal, highlight=False, markup=False, emoji=False)
        finally:
            _flush()
            for number, original in saved.items():
                os.dup2(original, number)
            os.close(saved[1])


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # a full disk
            stream.flush()
