"""How days are grouped into tasks, and how a task keeps its core busy."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from hazemap.grid import Grid
from hazemap_pipelines.workers import Item, Result, Workers

_CELL_DAYS_WORTH_A_TASK = 1_000_000


def split_into_runs(
    days: Sequence[Item], grid: Grid, workers: Workers, longest: int, windows: int = 1
) -> list[Sequence[Item]]:
    """Runs of neighbouring days, which share much of their work. Every worker gets as many, of about one length.

    Each run makes a task for each of so many `windows`.
    """
    if not days:
        return []
    shares = workers.shares // math.gcd(workers.shares, windows)
    worthwhile = math.ceil(len(days) * grid.width * grid.height / _CELL_DAYS_WORTH_A_TASK)
    count = max(math.ceil(len(days) / longest), min(shares, worthwhile))
    count = min(math.ceil(count / shares) * shares if count > shares else count, len(days))
    return [days[len(days) * run // count : len(days) * (run + 1) // count] for run in range(count)]


def overlapped(write: Callable[[Item], Result], items: Iterable[Item], at_once: int) -> list[Result]:
    """Write items in threads while the next are made, since a durable write mostly waits. None outlives the call."""
    writes: list[Future[Result]] = []
    with ThreadPoolExecutor(at_once) as threads:
        for item in items:
            if len(writes) >= at_once:
                writes[-at_once].result()
            writes.append(threads.submit(write, item))
        # Wait here: a signal that interrupts the pool's own join leaves its threads running.
        return [each.result() for each in writes]
