"""Call a function in a new process, where nothing has been played or trained yet."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import cloudpickle

from brlbench.errors import Error, describe_exception

Revival = Callable[[], AbstractContextManager[Any]]  # loads the user's code, so that pickles of its classes can be read
_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from brlbench.engine.afresh import answer; answer(sys.argv[1])"


def call_afresh(revival: Revival, function: bytes, *arguments: Any) -> Any:
    """`function` is pickled, so it holds what it held then."""
    with tempfile.TemporaryDirectory() as folder:
        letter = Path(folder, "letter")
        letter.write_bytes(cloudpickle.dumps((revival, function, cloudpickle.dumps(arguments))))
        words = [sys.executable, "-P", "-c", _PROGRAM, str(letter), *map(str, sys.path)]
        if status := subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True).returncode:
            raise Error(f"its process ended with status {status}")
        if isinstance(result := cloudpickle.loads(letter.read_bytes()), Error):
            raise result
        return result


def answer(letter: str) -> None:
    try:
        revival, function, arguments = cloudpickle.loads(Path(letter).read_bytes())
        with revival():
            result = cloudpickle.loads(function)(*cloudpickle.loads(arguments))
    except Exception as error:
        result = Error(str(error) if isinstance(error, Error) else describe_exception(error))
    Path(letter).write_bytes(cloudpickle.dumps(result))
