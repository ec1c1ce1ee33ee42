"""Benchmark Bayesian reinforcement-learning agents on tabular MDPs."""

from importlib import import_module
from typing import Any

from brlbench import offline

# Exported lazily, so that a shard loads neither pandas nor matplotlib.
_HOMES = {
    "Agent": "agents.base",
    "CompiledAgent": "agents.contract",
    "Distribution": "problems.distribution",
    "Error": "errors",
    "TrainedAgent": "agents.trained",
    "compare": "pipeline.from_python",
    "distribution": "study.problems",
    "environment": "vector",
    "environments": "vector",
    "evaluate": "evaluation",
    "load": "report.results",
    "run": "pipeline.from_python",
    "solve": "problems.solve",
}
__all__ = list(_HOMES)
offline.step = lambda *arguments: import_module("brlbench.tuning.search").after_default_search(*arguments)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'brlbench' has no attribute {name!r}")
    return getattr(import_module(f"brlbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
