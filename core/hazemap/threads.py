"""Work that mostly waits or runs outside the interpreter, shared among threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

CORES = min(os.cpu_count() or 1, 4)
"""The threads worth giving to array work. More would wait for the interpreter."""

Task = TypeVar("Task")
Result = TypeVar("Result")


def side_by_side(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> Iterator[Result]:
    """As `map`. A single task starts no thread, and a failure drops the tasks that have not begun."""
    if min(len(tasks), threads) < 2:
        yield from map(work, tasks)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, tasks)
