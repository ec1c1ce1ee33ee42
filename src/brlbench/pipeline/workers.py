"""The processes that share a job's tasks. A task is a module's function, called with a context and plain arguments."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from brlbench.pipeline.context import Context

Arguments = Iterable[tuple[Any, ...]]


class Workers:
    """This process alone. Several, such as the ranks of an MPI job, override `size` and `as_finished`."""

    size = 1

    def __init__(self, context: Context) -> None:
        self.context = context

    def as_finished(self, task: Callable[..., Any], arguments: Arguments) -> Iterator[tuple[int, Any] | None]:
        """Each call's number and result; now and then None while waiting. Arguments are taken as workers fall idle."""
        for number, values in enumerate(arguments):
            yield number, task(self.context, *values)

    def map(self, task: Callable[..., Any], arguments: Arguments) -> Iterator[Any]:
        """The results in order."""
        early, wanted = {}, 0
        for number, result in filter(None, self.as_finished(task, arguments)):
            early[number] = result
            while wanted in early:
                yield early.pop(wanted)
                wanted += 1
