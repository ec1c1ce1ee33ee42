"""Give back the study that an archive holds."""

import filecmp
import warnings
from pathlib import Path

from brlbench.errors import Error
from brlbench.pipeline.publish import copy
from brlbench.storage.archive import NAME, Archive
from brlbench.storage.merging import merged_studies


def restore(archive: Archive, folder: Path) -> list[Path]:
    """Write the study and its files, with the archive beside them for a run to reuse. The study comes first."""
    plan = archive.plan
    name = plan.name if plan.name.replace("-", "_").replace(" ", "_").isidentifier() else "study"
    studies = {name: plan.files[name] for name in merged_studies(plan)} or {f"{name}.yaml": plan.text.encode()}
    written = write_new(folder, {**studies, **plan.files})
    if not (folder / NAME).exists():
        copy(archive.path, folder / NAME)
        written.append(folder / NAME)
    elif not filecmp.cmp(archive.path, folder / NAME):
        warnings.warn(f"{folder / NAME} is another archive, so a run here will reuse that one", stacklevel=1)
    return written


def write_new(folder: Path, files: dict[str, bytes]) -> list[Path]:
    """All or none, and never over a different file or outside the folder."""
    for name, content in files.items():
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise Error(f"'{name}' would lie outside {folder}")
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise Error(f"{folder / name} already exists and differs; move it, or choose another folder with --out")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return [folder / name for name in files]
