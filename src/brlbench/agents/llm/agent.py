"""The agent `llm`."""

import re
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

import numpy as np
from pydantic import ConfigDict, Field, JsonValue, field_validator

from brlbench.agents.llm.prompts import DEFAULT_TEMPLATE, FIELD, FIELDS, Step, Wording, wording_for
from brlbench.agents.llm.server import Reply, Server
from brlbench.contract.external import ExternalAgent
from brlbench.errors import Error, suggestion
from brlbench.fields import Name, Positive, Whole, Word
from brlbench.problems.distribution import Distribution
from brlbench.protocol import Protocol


class LLM(ExternalAgent):
    """A language model behind any OpenAI-compatible server.

    It needs the extra `llm`."""

    model_config = ConfigDict(hide_input_in_errors=True)  # a key may be pasted in the wrong place
    results_revision: ClassVar = 1  # raise it when the prompts change
    incidental: ClassVar = ("api_key_env", "timeout")
    example: ClassVar = """
>>> learner = agent.start(brlbench.distribution("good_arm_hard"), brlbench.Protocol(1, 100), np.random.default_rng())
>>> learner.observe(0, 3, 0, reward=1)
>>> learner.prompt(0).splitlines()[3]  # only `act` calls the server
'Step 1: arm 3, reward 1'"""

    model: Name = Field(description="the model's name on the server", examples=["smollm"])
    base_url: str = Field(
        description="the server, such as http://127.0.0.1:8080/v1", examples=["http://127.0.0.1:8080/v1"]
    )
    api_key_env: str | None = Field(
        None, description="the name of the environment variable that holds the key; by default no key is sent"
    )
    history: Annotated[Literal["raw", "summary"], Word] = Field(
        "raw", description="`raw` lists each step; `summary` gives counts and mean rewards"
    )
    template: str | None = Field(
        None, description=f"your own prompt, with any of {', '.join(f'`{{{name}}}`' for name in FIELDS)}"
    )
    options: dict[str, JsonValue] = Field({}, description="sent with each request, such as `{temperature: 0}`")
    attempts: Annotated[int, Field(ge=1, le=100), Whole] = Field(
        3, description="answers that may be no action before one is drawn at random, and counted"
    )
    timeout: Positive = Field(600, description="seconds to wait for an answer")

    @field_validator("base_url")
    @classmethod
    def _is_plain_address(cls, url: str) -> str:
        parts = urlsplit(url := url.strip().rstrip("/"))
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected an address such as http://127.0.0.1:8080/v1")
        if "@" in parts.netloc or parts.query:
            raise ValueError("it is archived, so it may hold no password or query; use `api_key_env`")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("expected the name of a variable, in capitals, such as MY_API_KEY; never the key itself")
        return name

    @field_validator("template")
    @classmethod
    def _has_known_fields(cls, template: str | None) -> str | None:
        if unknown := [name for name in FIELD.findall(template or "") if name not in FIELDS]:
            raise ValueError(f"unknown field {{{unknown[0]}}}; {suggestion(unknown[0], FIELDS)}")
        if template is not None and not FIELD.search(template):
            raise ValueError("expected the prompt itself, with fields such as {history}")
        return template

    @field_validator("options")
    @classmethod
    def _leaves_the_request_alone(cls, options: dict[str, Any]) -> dict[str, Any]:
        if taken := options.keys() & {"model", "messages", "stream", "n", "api_key"}:
            raise ValueError(f"`{min(taken)}` cannot be set here")
        return options

    def check(self, prior: Distribution, protocol: Protocol) -> None:
        if not find_spec("openai"):
            raise Error("`llm` needs the openai client: pip install 'brlbench[llm]'")

    def start(self, prior: Distribution, protocol: Protocol, rng: np.random.Generator) -> "Conversation":  # type: ignore[override]
        return Conversation(self, wording_for(prior, protocol), rng)


class Conversation:
    """Each decision is a new chat, whose first message tells all."""

    def __init__(self, agent: LLM, wording: Wording, rng: np.random.Generator) -> None:
        self._agent, self._wording, self._rng, self._steps = agent, wording, rng, list[Step]()
        self._server = Server(agent.base_url, agent.api_key_env, agent.timeout, agent.retries)
        self._replies: list[Reply] = []  # to this decision, so that they outlast a retry of `act`
        self.notes: dict[str, Any] = {}

    def prompt(self, state: int) -> str:
        template = self._agent.template or DEFAULT_TEMPLATE
        return self._wording.prompt(template, self._steps, state, summarised=self._agent.history == "summary")

    def act(self, state: int) -> int:
        agent, replies, prompt, action = self._agent, self._replies, self.prompt(state), None
        correction = f"That is not a valid answer. {self._wording.request(state)}"
        while action is None and len(replies) < agent.attempts:
            messages = [{"role": "user", "content": prompt}]
            for reply in replies:
                messages += [{"role": "assistant", "content": reply.text}, {"role": "user", "content": correction}]
            replies.append(reply := self._server.ask(agent.model, messages, agent.options))
            action = self._action_in(reply, state)
        self.notes = {
            "prompt": prompt,
            "replies": [reply.text for reply in replies],
            "correction": correction if len(replies) > 1 else None,
            "prompt_tokens": _total([reply.prompt_tokens for reply in replies]),
            "completion_tokens": _total([reply.completion_tokens for reply in replies]),
            "invalid_answers": len(replies) - (action is not None),
            "random_actions": int(action is None),
        }
        self._replies = []
        return int(self._rng.choice(list(self._wording.choices(state).values()))) if action is None else action

    def observe(self, state: int, action: int, next_state: int, reward: float) -> None:
        self._steps.append(Step(state, action, next_state, reward))

    def _action_in(self, reply: Reply, state: int) -> int | None:
        """A reply that was cut short at 1 may have been going on to 12."""
        action, names = self._wording.action_in(reply.text, state), self._wording.choices(state)
        longer = (name.startswith(str(action)) and name != str(action) for name in names)
        return None if reply.is_cut_short and any(longer) else action


def _total(counts: list[Any]) -> int | None:
    return None if None in counts else sum(counts)
