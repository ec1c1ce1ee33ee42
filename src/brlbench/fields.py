"""The base of every validated model, and field types that accept values as people type them."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from brlbench import limits
from brlbench.errors import suggestion


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True, defer_build=True)


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    if isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+(,[\d.]+)+", value.strip()):
        raise ValueError(f"'{value}' has a comma: write decimals as 0.95, thousands as 10000, lists as [1, 2]")
    return value


def _whole(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d{1,2}", value.strip()):
        return Decimal(value)
    return _number(value)


Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Whole = BeforeValidator(_whole)
_Real = BeforeValidator(_number)

Number = Annotated[float, Field(allow_inf_nan=False, ge=-limits.MAGNITUDE, le=limits.MAGNITUDE), _Real]
NonNegative = Annotated[float, Field(allow_inf_nan=False, ge=0, le=limits.MAGNITUDE), _Real]
Positive = Annotated[float, Field(allow_inf_nan=False, gt=0, le=limits.MAGNITUDE), _Real]
Probability = Annotated[float, Field(allow_inf_nan=False, ge=0, le=1), _Real]
Steps = Annotated[int, Field(ge=1, le=limits.HORIZON), Whole]
Simulations = Annotated[int, Field(ge=1, le=limits.SIMULATIONS), Whole]
Depth = Annotated[int, Field(ge=1, le=limits.DEPTH), Whole]


def explain(error: ValidationError, model: type[BaseModel]) -> tuple[tuple[Any, ...], str]:
    """Where the most telling of pydantic's complaints lies, and a sentence for it."""
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    place, given = problem["loc"], problem["input"]
    key = next((part for part in reversed(place) if isinstance(part, str)), None)
    match problem["type"]:
        case "extra_forbidden" | "invalid_key":
            known = [field.alias or name for name, field in model.model_fields.items()]
            return place, f"unknown key '{place[-1]}'; {suggestion(place[-1], known)}"
        case "missing":
            return place, f"'{key}' is missing"
        case "value_error":
            cause = str(problem["ctx"]["error"])
        case "model_type" | "dict_type":
            cause = f"expected keys and values, not {given!r:.60}"
        case kind if kind.endswith("_type") and isinstance(given, list):
            cause = "takes one value, not a list"
        case "less_than_equal":
            cause = f"{given} is past the limit of {problem['ctx']['le']:,}".removesuffix(".0")
        case _:
            cause = f"{problem['msg'].removeprefix('Input ')}, not {given!r:.60}"
    return place, f"{key}: {cause}" if key else cause
