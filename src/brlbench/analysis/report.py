"""Everything that is made from an archive."""

from pathlib import Path

from rich.console import Console

from brlbench.analysis.results import Results


def write_report(results: Results, folder: Path) -> None:
    """Write the CSV files, tables/, figures/ and report.html into an existing, empty folder."""
    results.summary.to_csv(folder / "summary.csv", index=False)
    results.comparisons.to_csv(folder / "comparisons.csv", index=False)


def print_tables(results: Results, console: Console) -> None:
    columns = ["test", "prior", "agent", "adjusted_mean", "adjusted_half_width", "offline_seconds", "online_seconds", "chosen"]
    console.print(results.summary[columns].to_string(), markup=False, soft_wrap=True)
