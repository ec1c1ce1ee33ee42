"""The base of every validated model, and field types that accept values as people type them."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from brlbench import limits
from brlbench.errors import Error, suggestion

COMMA_ADVICE = "write decimals as 0.95, thousands as 10000, lists as [1, 2]"


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_default=True, defer_build=True, validate_by_name=True
    )

    @model_validator(mode="before")
    @classmethod
    def _match_case(cls, data: Any) -> Any:
        return with_keys(data, _field_names(cls)) if isinstance(data, dict) else data


def with_keys(data: dict[Any, Any], known: Collection[str]) -> dict[Any, Any]:
    """The same data, with each key that is a known one in another letter case spelt as that one."""
    by_lower = {name.lower(): name for name in known}
    return {key if key in known else by_lower.get(str(key).lower(), key): value for key, value in data.items()}


def by_field_name(data: dict[Any, Any], model: type[BaseModel]) -> dict[Any, Any]:
    """The same data under the names of the model's fields, whether it gave those or their aliases."""
    names = _field_names(model)
    renamed = {names.get(key, key): value for key, value in with_keys(data, names).items()}
    if len(renamed) < len(data):
        raise Error(f"a key is given twice, under two spellings, among {', '.join(map(str, data))}")
    return renamed


def _field_names(model: type[BaseModel]) -> dict[str, str]:
    """By each word that stands for one."""
    aliases = {
        alias: name
        for name, field in model.model_fields.items()
        for alias in getattr(field.validation_alias, "choices", [field.validation_alias])
        if isinstance(alias, str)
    }
    return aliases | {name: name for name in model.model_fields}


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def _name(value: Any) -> Any:
    if type(value) not in (str, int, float):
        return value
    name = unicodedata.normalize("NFC", str(value)).strip()
    if not 0 < len(name) <= limits.NAME_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise ValueError(f"a name is one line of 1 to {limits.NAME_LENGTH} characters")
    return name


def _number(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()  # pydantic would take an integer through a float, and lose its last bits
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    if isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+(,[\d.]+)+", value.strip()):
        raise ValueError(f"'{value}' has a comma: {COMMA_ADVICE}")
    return value


def _whole(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d{1,2}", value.strip()):
        return Decimal(value)
    return _number(value)


Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Listed = BeforeValidator(as_list)
Whole = BeforeValidator(_whole)
_Real = BeforeValidator(_number)

Name = Annotated[str, BeforeValidator(_name)]
Number = Annotated[float, Field(allow_inf_nan=False, ge=-limits.MAGNITUDE, le=limits.MAGNITUDE), _Real]
NonNegative = Annotated[float, Field(allow_inf_nan=False, ge=0, le=limits.MAGNITUDE), _Real]
Positive = Annotated[float, Field(allow_inf_nan=False, gt=0, le=limits.MAGNITUDE), _Real]
Probability = Annotated[float, Field(allow_inf_nan=False, ge=0, le=1), _Real]
Steps = Annotated[int, Field(ge=1, le=limits.HORIZON), Whole]
Simulations = Annotated[int, Field(ge=1, le=limits.SIMULATIONS), Whole]
Depth = Annotated[int, Field(ge=1, le=limits.DEPTH), Whole]


@contextmanager
def explained(about: str = "", known: Collection[str] = ()) -> Iterator[None]:
    """An error within, ours or pydantic's, becomes ours, and begins with what it is `about`."""
    try:
        yield
    except ValidationError as error:
        raise Error(f"{about}: " * bool(about) + explain(error, known)[1]) from None
    except Error as error:
        if not about:
            raise
        raise Error(f"{about}: {error}") from None


def explain(error: ValidationError, known: Collection[str]) -> tuple[tuple[Any, ...], str]:
    """Where the most telling of pydantic's complaints lies, and a sentence for it, given the keys allowed."""
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    place, given = problem["loc"], problem["input"]
    key = next((part for part in reversed(place) if isinstance(part, str)), None)
    match problem["type"]:
        case "extra_forbidden" | "invalid_key":
            return place, f"unknown key '{place[-1]}'; {suggestion(place[-1], known)}"
        case "missing":
            return place, f"'{key}' is missing"
        case "value_error":
            cause = str(problem["ctx"]["error"])
        case "model_type" | "dict_type":
            cause = f"expected keys and values, not {given!r:.60}"
            if "distributions" in place and isinstance(given, str):
                cause += "; name a file as {file: PATH}"
        case kind if kind.endswith("_type") and isinstance(given, list):
            cause = "takes one value, not a list"
        case "frozen_instance":
            cause = f"an agent has no __init__: declare its parameters in the class, as `{key}: float = 1`"
        case "less_than_equal":
            cause = f"{given!s:.60} is past the limit of {problem['ctx']['le']:,.15g}"
        case _:
            cause = f"{problem['msg'].removeprefix('Input ')}, not {given!r:.60}"
    return place, f"{key}: {cause}" if key else cause
