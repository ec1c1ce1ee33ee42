"""Which files are a library's, and which a user's."""

import re
import sysconfig
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

BRLBENCH = Path(__file__).parent
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def is_installed(path: Path) -> bool:
    if path.is_relative_to(_STANDARD_LIBRARY) or {"site-packages", "dist-packages"} & {*path.parts}:
        return True
    return any(inner.name in _installed_in(inner.parent) for inner in [path, *path.parents])


@cache
def _installed_in(folder: Path) -> set[str]:
    """What `pip install --target` put there."""
    records = (record.read_text(errors="replace") for record in folder.glob("*.dist-info/RECORD"))
    return {re.split("[/,]", line)[0] for record in records for line in record.splitlines()}


def location(module: object) -> str | None:
    """A module's file, or a namespace package's folder. Lazy modules run code if asked for an attribute."""
    attributes = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
    place = attributes.get("__file__") or next(iter(getattr(attributes.get("__path__"), "_path", ())), None)
    return place if isinstance(place, str) else None


def places_of(name: str) -> list[Path]:
    """The file of a top-level module, or the folders of a package. Nothing is imported."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(name):
            places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
            return [Path(place).absolute() for place in places]
    return []
