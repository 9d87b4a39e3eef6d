"""A study's pieces of work: their time estimate, and results that outlive an interruption."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions

from hazemap.fingerprint import fingerprint
from hazemap.storage import Store
from hazemap_pipelines.models.arrays import from_npz, to_npz
from hazemap_pipelines.models.base import Arrays
from hazemap_pipelines.workers import Workers

logger = logging.getLogger(__name__)

_METHODS = 2  # raise it when the same inputs would give another result


@dataclass(frozen=True)
class StudyJob:
    key: str
    """From `job_key`. Jobs with one key run once."""
    seconds: float
    """A rough cost on one ordinary core."""
    run: Callable[[], Arrays]


@cache
def software() -> dict[str, str]:
    """The releases that results depend on."""
    names = ("hazemap", "numpy", "scikit-learn", "xgboost", "xgboost-cpu", "lightgbm")
    return {name: found.version for name in names for found in distributions(name=name)}


def job_key(*inputs: object) -> str:
    """Name a result by all that decides it."""
    return fingerprint(_METHODS, software(), *inputs)


def run_jobs(
    jobs: Iterable[StudyJob], workers: Workers, saved: Store | None, what: str
) -> Iterator[tuple[str, Arrays]]:
    """Yield each key with its result, in any order. A result is saved at once, and never computed again."""
    distinct, waiting = {job.key: job for job in jobs}, []
    for job in distinct.values():
        if saved and (arrays := _load(saved, job.key)):
            yield job.key, arrays
        else:
            waiting.append(job)
    if done := len(distinct) - len(waiting):
        logger.info("%s: %d of %d tasks were done before with the same inputs.", what, done, len(distinct))
    if not waiting:
        return
    waiting.sort(key=lambda job: -job.seconds)
    cores = max(workers.count, 1)
    seconds = max(sum(job.seconds for job in waiting) / cores, waiting[0].seconds)
    logger.info("%s: %d tasks. Rough estimate with %d at a time: %s.", what, len(waiting), cores, _duration(seconds))
    for key, arrays in workers.map(_run, waiting, what):
        if saved:
            saved.write(f"{key}.npz", to_npz(arrays))
        yield key, arrays


def _run(job: StudyJob) -> tuple[str, Arrays]:
    return job.key, job.run()


def _load(saved: Store, key: str) -> Arrays | None:
    try:
        return from_npz(saved.read(f"{key}.npz"))
    except (FileNotFoundError, ValueError):
        return None


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
