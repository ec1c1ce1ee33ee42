"""An agent or a sampler that a caller has in hand, as in a notebook: what `UserCode` is for a file.

Its `digest` covers its code and its data, so an edit makes new work. Only an external agent's leaves out the data that
is no parameter. Those `values` go in the ledger, and if one changes the user is asked: a count of tokens or a new
connection must not make it pay again, and a new prompt must not get the old answers.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple
from uuid import uuid4

from brlbench.contract.agent import Agent
from brlbench.contract.external import ExternalAgent, incidental_to
from brlbench.contract.identity import Walk, is_code
from brlbench.redaction import redacted
from brlbench.study.cells import digest
from brlbench.study.isolation import Imports, Isolation
from brlbench.study.reads import VALUE


class _State(NamedTuple):
    digest: str
    values: tuple[tuple[str, str], ...]  # names and fingerprints


_origins: dict[_State, _State] = {}  # what an object does to itself as it runs, such as counting its calls, is no edit
_tokens: dict[int, tuple[Any, str]] = {}  # what no hash covers is known for as long as this process lasts


class HeldCode(Isolation):
    """The caller has loaded it: imports stay as they are, and only what is read is noted."""

    def __init__(self, held: Agent | Callable[..., Any], home: Path) -> None:
        state, walk = _state_of(held)
        super().__init__(home)
        self.held, self._codes, self._state = held, walk.codes, _origins.get(state, state)
        self.unseen = [] if isinstance(held, ExternalAgent) else sorted(set(map(_name_of, walk.unseen)))
        self.digest, self.values = uuid4().hex if self.unseen else self._state.digest, dict(self._state.values)
        self.text = " ".join(f"'{word}'" for word in walk.words)  # in which to look for files and variables

    running = Isolation.entered

    def __call__(self, *arguments: Any) -> Any:
        with self.running():
            return self.held(*arguments)  # type: ignore[operator]

    def settle(self) -> None:
        """Once it has run."""
        _origins[_state_of(self.held)[0]] = self._state

    def holds(self, code: CodeType) -> bool:
        """Not by its file, which also has the call that runs the engine."""
        return code in self._codes

    def _swap(self, new: Imports) -> Imports:
        return Imports(sys.path[:], {}, sys.dont_write_bytecode)

    def __getstate__(self) -> tuple[Any, ...]:
        """Another process notes for itself what is read."""
        return self.held, self.home, self._codes

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.held, home, self._codes = state
        super().__init__(home)


def _state_of(held: Any) -> tuple[_State, Walk]:
    if not isinstance(held, ExternalAgent):
        walk = Walk(held)
        return _State(digest(*walk.whole(held)), ()), walk
    walk, keyed, values = Walk(held, redacted), list[tuple[str, str]](), dict[str, str]()

    def add(name: str, value: Any, is_keyed: bool) -> None:
        handles, unseen = walk.handles, len(walk.unseen)
        found, tokens = walk.of(value), [_token(each) for each in walk.unseen[unseen:]]
        if is_keyed := is_code(value) or (is_keyed and not tokens and walk.handles == handles):
            keyed.append((name, found))
        if tokens or not is_keyed:
            values[VALUE + name] = digest(values.get(VALUE + name), found, tokens)

    add(kind := type(held).__name__, type(held), True)
    for name, value in (vars(held) | (held.__pydantic_private__ or {}) | (held.model_extra or {})).items():
        if name not in incidental_to(held):
            add(f"{kind}.{name}", value, not name.startswith("_"))
    if hasattr(type(held), "defaults"):  # which replace the parameters that were not given
        add(kind, held.model_fields_set.difference(incidental_to(held)), True)
    for name, value in walk.globals():
        add(name, value, False)
    return _State(digest(keyed), tuple(values.items())), walk


def _token(value: Any) -> str:
    return _tokens.setdefault(id(value), (value, uuid4().hex))[1]


def _name_of(value: Any) -> str:
    return f"`{value.__name__}`" if callable(value) and hasattr(value, "__name__") else f"a {type(value).__name__}"
