"""One chat request to an OpenAI-compatible server. The `openai` client repeats it after a passing error."""

import os
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

from brlbench.errors import Error
from brlbench.redaction import redacted

_LOADING = Lock()  # the client imports its parts when they are first used, which threads can deadlock


class Reply(NamedTuple):
    text: str
    is_cut_short: bool
    prompt_tokens: int | None  # a server need not count them
    completion_tokens: int | None


class Server(NamedTuple):
    base_url: str
    api_key_env: str | None
    timeout: float
    retries: int

    def ask(self, model: str, messages: list[dict[str, str]], options: dict[str, Any]) -> Reply:
        key = os.environ.get(self.api_key_env, "").strip() if self.api_key_env else ""
        if self.api_key_env and not key:
            raise Error(f"the environment variable {self.api_key_env}, which `api_key_env` names, is not set")
        with _LOADING:
            import openai

            completions = _client(self, key).chat.completions
        try:
            answer = completions.create(model=model, messages=messages, extra_body=options)
        except openai.APIError as error:
            advice = "; name your key's variable as `api_key_env`" * (not key and "401" in str(error))
            raise Error(f"{self.base_url}: {redacted(str(error), key):.500}{advice}") from None
        if not getattr(answer, "choices", None):  # the client checks nothing. Gateways report passing errors so
            raise RuntimeError(f"{self.base_url} sent no chat completion, but {redacted(str(answer), key):.200}")
        choice = answer.choices[0]
        tokens = (getattr(answer.usage, name, None) for name in ("prompt_tokens", "completion_tokens"))
        return Reply(redacted(str(choice.message.content or ""), key), choice.finish_reason == "length", *tokens)


@lru_cache(8)
def _client(server: Server, key: str) -> Any:
    """Left to itself, the client would send any server the key, account and headers that OPENAI_* variables hold."""
    import openai

    ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    unsent = [name for name in ("OpenAI-Organization", "OpenAI-Project", *ambient) if name.lower() != "authorization"]
    headers: dict[str, Any] = dict.fromkeys(unsent, openai.Omit()) | {"Authorization": f"Bearer {key or 'none'}"}
    return openai.OpenAI(
        base_url=server.base_url,
        api_key=key or "none",
        default_headers=headers,
        timeout=server.timeout,
        max_retries=server.retries,
    )
