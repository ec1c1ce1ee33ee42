"""Where the workflow, its profiles and the shipped studies are: in the wheel, or at the root of a clone."""

from pathlib import Path

from brlbench.errors import Error, suggestion

_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parents[1]


def studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((ROOT / "config" / "studies").glob("*.yaml"))}


def find_study(name_or_file: str) -> Path:
    if Path(name_or_file).is_file():
        return Path(name_or_file).absolute()
    if name_or_file.lower() in studies():
        return studies()[name_or_file.lower()]
    raise Error(f"'{name_or_file}' is neither a file nor a shipped study; {suggestion(name_or_file, studies())}")


def output_folder(study: str, out: str | Path | None) -> Path:
    return Path(out or Path("results", Path(study).stem)).expanduser().absolute()
