"""Pack work items into jobs. Packing depends on the items and their prices, never on what is done."""

from collections.abc import Iterator, Mapping
from math import ceil, fsum

from brlbench.pipeline.items import Item
from brlbench.pipeline.schedule import Job
from brlbench.study.costs import Price

_MOST_JOBS = 10_000  # of a rule
_ONE_RANK_SHARE = 0.25  # of a job's size, for rules with one rank: the others wait for them
_SHORT_SECONDS = 10  # of core time: starting a job for each stage would take about as long


def pack(items: Mapping[str, Item], prices: Mapping[str, Price], job_seconds: float) -> dict[str, Job]:
    """Jobs by name, such as shard/3, each of about `job_seconds` of core time at most."""
    jobs: dict[str, Job] = {}
    for rule in dict.fromkeys(item.rule for item in items.values()):
        ours = [item for item in items.values() if item.rule == rule]
        limit = job_seconds * (1 if ours[0].parallel else _ONE_RANK_SHARE)
        jobs |= {f"{rule}/{number}": job for number, job in enumerate(_equal_shares(ours, prices, limit))}
    makers: dict[str, list[str]] = {}
    for name, job in jobs.items():
        for key, _, _ in job.work:
            makers.setdefault(key, []).append(name)
    for job in jobs.values():
        needed = {need for key, _, _ in job.work for need in items[key].needs}
        job.needs = sorted({name for need in needed for name in makers.get(need, [])})
    return jobs


def is_short(items: Mapping[str, Item], prices: Mapping[str, Price]) -> bool:
    """What needs a single rank for an unknown time might keep all the others waiting."""
    if any(item.alone or (prices[key].guessed and not item.parallel) for key, item in items.items()):
        return False
    return fsum(item.size * prices[key].seconds for key, item in items.items()) <= _SHORT_SECONDS


def pack_as_one(items: Mapping[str, Item], prices: Mapping[str, Price]) -> dict[str, Job]:
    """A job computes its items in order, so it can hold all stages."""
    job = Job()
    for key, item in items.items():
        job.add(key, item.units, prices[key].seconds, prices[key].bytes)
    return {"shard/0": job}


def _equal_shares(items: list[Item], prices: Mapping[str, Price], limit: float) -> Iterator[Job]:
    total = sum(item.size * prices[item.key].seconds for item in items)
    share = total / min(ceil(total / limit), _MOST_JOBS) * (1 + 1e-9) if total else limit
    job, held = Job(), set[str]()
    for item in items:
        price, left = prices[item.key], item.units
        while left:
            is_barred = held.intersection(item.needs) or (held and item.alone)  # a job cannot wait for itself
            if job.seconds >= share or is_barred:
                yield job
                job, held = Job(), set()
            room = ceil((share - job.seconds) / price.seconds) if item.divisible else item.size
            job.add(item.key, left[:room], price.seconds, price.bytes)
            held.add(item.key)
            left = left[room:]
    yield job
