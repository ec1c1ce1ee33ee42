"""`brlbench record` and `brlbench grade`."""

from pathlib import Path
from typing import Any

from brlbench import shipped
from brlbench.errors import Error
from brlbench.histories import file, grading, recording
from brlbench.pipeline import publish
from brlbench.storage.archive import NAME
from brlbench.study.document import Document


def record(agent: str, test: str, prior: str | None, out: Path, **keys: Any) -> None:
    path = recording.record(_entry(agent), test=_entry(test), prior=prior and _entry(prior), path=out, **keys)
    with file.reading(path) as histories:
        (episodes, steps), names = histories["states"].shape, ", ".join(file.datasets_of(histories))
    print(f"{path} has {episodes:,} episodes of {steps:,} steps: {names}.")


def grade(log: Path, test: str, beside: Path | None, out: Path | None, **keys: Any) -> Path | None:
    """Gives the folder of the report, if one was asked for."""
    if out and not beside:
        raise Error("--out goes with --beside RESULTS.h5")
    folder = shipped.output_folder(log.stem, out)
    if beside and folder.exists() and any(folder.iterdir()):
        raise Error(f"{folder} is not empty; choose another folder with --out")
    print(score := grading.grade(log, test=_entry(test), **keys))
    if not beside:
        return None
    publish.report(score.beside(beside).save(folder / NAME), folder)
    return folder


def _entry(text: str) -> Any:
    """In braces, it is written as in a study."""
    return Document(Path(text), text).data if text.lstrip().startswith("{") else text
