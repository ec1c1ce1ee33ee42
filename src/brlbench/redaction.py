"""Keep the keys that the environment holds out of all that is stored or shown."""

import os
import re

_SHORTEST = 8  # less is a placeholder, and may well be a word of the text


def is_secret(variable: str) -> bool:
    return bool(re.search(r"API_?KEY|(KEY|TOKEN|SECRET|PASSWORD)$", variable.upper()))


def redacted(text: str, *also: str) -> str:
    secrets = [*also, *(os.environ[name].strip() for name in os.environ if is_secret(name))]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[key]") if len(secret) >= _SHORTEST else text
    return text
