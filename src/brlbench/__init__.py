"""Benchmark Bayesian reinforcement-learning agents on tabular MDPs."""

from importlib import import_module
from typing import Any

# Exported lazily, so that a shard loads neither pandas nor matplotlib.
_HOMES = {
    "Agent": "contract.agent",
    "CompiledAgent": "agents.compiled",
    "Distribution": "problems.distribution",
    "Error": "errors",
    "ExternalAgent": "contract.external",
    "Protocol": "protocol",
    "TrainedAgent": "contract.trained",
    "compare": "pipeline.from_python",
    "distribution": "study.problems",
    "environment": "vector",
    "environments": "vector",
    "evaluate": "evaluation",
    "grade": "histories.grading",
    "load": "report.loading",
    "record": "histories.recording",
    "run": "pipeline.from_python",
    "solve": "problems.solve",
    "suite": "pipeline.suite",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("agents", "compiled", "plots", "theory"):
        return import_module(f"brlbench.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'brlbench' has no attribute {name!r}")
    return getattr(import_module(f"brlbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
