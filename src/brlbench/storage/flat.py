"""Cells and ceilings as the archive's JSON has them: one flat record each. docs/archive.md lists the keys."""

from dataclasses import asdict, fields
from typing import Any

from brlbench.optimum.ceilings import CEILINGS
from brlbench.protocol import Protocol
from brlbench.study.cells import AgentSpec, CeilingWork, Cell, OfflineStep, PoolSpec, Scoring, Work


def flattened(work: Work) -> dict[str, Any]:
    record = asdict(work)
    pool, offline = record.pop("pool"), record.pop("offline", None)
    record |= record.pop("spec", {}) | record.pop("scoring", {})
    record |= {"offline_seed": offline.pop("seed"), **offline} if offline else {}
    record |= {"revision": f"{pool.pop('revision')}.{record['revision']}", "yardstick": record.pop("is_baseline", True)}
    return record | pool.pop("protocol")._asdict() | pool | {"reset_every": work.protocol.reset_every or None}


def unflattened(record: dict[str, Any]) -> Work:
    """Keys that an older format lacks get their defaults."""

    def part(cls: Any, **own: Any) -> Any:
        return cls(**{field.name: record[field.name] for field in fields(cls) if field.name in record} | own)

    engine, _, revision = record["revision"].partition(".")
    protocol = Protocol(record["discount"], record["horizon"], record.get("reset_every") or 0)
    shared = {key: record.get(key) for key in ("judge", "stakes")}
    shared["pool"] = part(PoolSpec, protocol=protocol, revision=engine)
    if record["type"] in CEILINGS:
        return part(CeilingWork, revision=revision, **shared)
    spec, offline = part(AgentSpec, revision=revision), part(OfflineStep, seed=record.get("offline_seed"))
    is_baseline = record.get("yardstick", False)
    return part(Cell, spec=spec, offline=offline, scoring=part(Scoring), is_baseline=is_baseline, **shared)
