"""Work that mostly waits or runs outside the interpreter, shared among threads."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

CORES = min(os.cpu_count() or 1, 4)
"""The threads worth giving to array work. More would wait for the interpreter."""

Task = TypeVar("Task")
Result = TypeVar("Result")

# New threads would cost a cold tile a tenth of its time. A pool serves one call at a time, so none waits for another.
_idle_pools = defaultdict[int, list[ThreadPoolExecutor]](list)
if hasattr(os, "register_at_fork"):  # a child has none of their threads
    os.register_at_fork(after_in_child=_idle_pools.clear)


def side_by_side(work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> Iterator[Result]:
    """As `map`. A single task starts no thread, and a failure drops the tasks that have not begun."""
    if min(len(tasks), threads) < 2:
        yield from map(work, tasks)
        return
    try:
        pool = _idle_pools[threads].pop()
    except IndexError:
        pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(work, tasks)
    except BaseException:
        pool.shutdown()
        raise
    _idle_pools[threads].append(pool)
