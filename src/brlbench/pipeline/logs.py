"""What the jobs' logs have to tell the user."""

import re
import shutil
from pathlib import Path

_FULL_DISK_BYTES = 1_000_000


def warnings_in(folder: Path) -> list[str]:
    texts = (path.read_text(errors="replace") for path in sorted(folder.glob("logs/**/*.log")))
    return list(dict.fromkeys(line for text in texts for line in re.findall(r"^warning: (.*)", text, re.MULTILINE)))


def cause_of_failure(folder: Path) -> str | None:
    """None if no job failed."""
    if shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
        return f"the disk of {folder} is full. Free some space, then run the same command to continue"
    logs = sorted(folder.glob("logs/**/*.log"))
    failed = [log for log in logs if not (folder / "done" / log.relative_to(folder / "logs")).with_suffix("").exists()]
    failed = [log for log in failed if log.stem != "aggregate" or not (folder / "logs" / "report.log").exists()]
    for log in failed:
        if found := re.search(r"^error: (.*(?:\n.+){0,12})", log.read_text(errors="replace"), re.MULTILINE):
            return f"{found[1]}\nThe job's log is {log}"
    if not failed:
        return None
    last_words = "".join(f"\n  {line}" for line in failed[0].read_text(errors="replace").strip().splitlines()[-8:])
    return (
        "a job or one of its ranks died: it was killed, crashed, or ran out of memory or time. Finished work is "
        "kept, so run the same command to continue; if it dies again, give it more memory or time.\n"
        f"The job's log is {failed[0]}{last_words}"
    )
