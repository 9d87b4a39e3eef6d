"""Where tasks run: on a local cluster of processes, on a given Dask scheduler, or in this process."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from importlib.metadata import version
from itertools import islice
from operator import call
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Self, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from hazemap.errors import HazemapError
from hazemap.interrupts import interrupts_blocked

if TYPE_CHECKING:
    from distributed import Client, Future

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker is one process on one core, so the libraries must not start threads of their own.
_SINGLE_THREADED = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# Dask's default makes glibc return each freed raster to the system, and fault its pages in again for the next.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(128 * 2**20), "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20)}
# Each of the many reading and writing threads would keep freed memory of its own, a third of a worker's in all.
_SHARE_FREED_MEMORY = {"MALLOC_ARENA_MAX": "2"}
# Dask watches itself many times a second, for a dashboard that is not shown.
_UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "10s",
}
_GROWN_BYTES = 750 * 2**20
_TASKS_WORTH_A_CLUSTER = 8
_START_UP_SECONDS = 3.0
_IMPORT_SECONDS = 1.0
_POLL_SECONDS = 10.0
_PATIENCE_SECONDS = 600.0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def collect_garbage_rarely() -> None:
    """The libraries' objects live to the end. Searching them for garbage takes a tenth of a morning's run."""
    gc.set_threshold(10_000, 100)
    atexit.register(gc.freeze)


@contextmanager
def progress_bar(description: str, total: int | None, *, shown: bool = True) -> Iterator[Callable[..., None]]:
    """Show a bar on standard error. Yields the function that advances it, by default by one."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True, quiet=not shown), disable=not shown) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps=1: bar.advance(task, steps)


class Workers:
    """Runs tasks. Workers are processes because HDF4 and netCDF are not thread-safe.

    A local cluster starts only once the first tasks show enough work to repay its start-up, and then serves every
    later stage. `Workers(0)` keeps all work in this process.
    """

    def __init__(self, count: int | None = None, scheduler: str | None = None, *, progress: bool = False) -> None:
        self.count = usable_cores() if count is None else count
        self.progress = progress
        self._insisted = bool(count or scheduler)
        self._scheduler = scheduler
        self._client: Client | None = None
        self._cleanup = ExitStack()
        self._seconds_alone = 0.0
        self._started = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()
        if isinstance(error, MemoryError):
            raise HazemapError(self.out_of_memory()) from None

    def out_of_memory(self, cause: str = "The memory ran out.") -> str:
        """What to tell the user, which depends on where the tasks ran."""
        if self._scheduler:
            remedy = "Give the cluster's workers and this process more"
        elif self._started:
            remedy = f"Use fewer --workers than {self._started}"
        else:
            remedy = "Use a machine with more"
        return f"{cause} {remedy}, or split the region into several projects."

    def close(self) -> None:
        self._client = None
        self._cleanup.close()

    @property
    def shares(self) -> int:
        """Into how many parts work is best divided."""
        if self._scheduler:
            return max(_threads_of(self._connect()), self.count, 1)
        if self._client or self._insisted or self.count < 2:
            return max(self.count, 1)
        return max(self.count, _TASKS_WORTH_A_CLUSTER)  # the first ones show whether to start a cluster

    def map(self, task: Callable[[Item], Result], items: Iterable[Item], description: str = "") -> Iterator[Result]:
        """Yield `task(item)` in the order that tasks finish, with few of them in flight.

        `task` travels with every item, so it should hold addresses rather than data; a module-level
        `functools.lru_cache` keeps what is costly to load once per worker. A task may run twice.
        """
        waiting = deque(items)
        bar = progress_bar(description, len(waiting), shown=bool(waiting and self.progress and description))
        with bar as advance, closing(self._results(task, waiting)) as results:
            for result in results:
                advance()
                yield result

    def expect(self, seconds: float, *modules: str) -> None:
        """Start a local cluster now if so much work repays it. Its workers import `modules` while this goes on."""
        if not (self._client or self._scheduler) and (self._insisted or self._saves_time(seconds)):
            from distributed import fire_and_forget

            for address in (client := self._connect()).nthreads():
                fire_and_forget(client.submit(_import, modules, workers=address, pure=False))

    def begin(self, task: Callable[[], Result]) -> Callable[[], Result]:
        """Run a task beside those that follow or, without a cluster, at once. Returns what waits for its result.

        It must write nothing, since a failure of the others leaves it running.
        """
        if not (self._client or self._insisted):
            result = task()
            return lambda: result
        return partial(self._result_of, self._submit(call, task))

    def in_every_process(self, task: Callable[[], None]) -> None:
        """Run it here and, if there is a cluster by now, on each of its workers."""
        task()
        if self._client:
            self._client.run(task)

    def _results(self, task: Callable[[Item], Result], waiting: deque[Item]) -> Generator[Result, None, None]:
        many, durations = len(waiting) >= _TASKS_WORTH_A_CLUSTER, list[float]()
        while waiting and not (self._client or self._insisted or (many and self._repays(durations, len(waiting)))):
            start = time.perf_counter()
            result = task(waiting.popleft())
            durations.append(time.perf_counter() - start)
            self._seconds_alone += durations[-1]
            yield result
        if waiting:
            yield from self._on_cluster(task, iter(waiting))

    def _repays(self, durations: list[float], left: int) -> bool:
        """Whether a local cluster would have saved more than its start-up, by the end of these tasks."""
        if not durations:
            return False
        # A first task also pays for imports, which say nothing about the next.
        each = durations[-1] - _IMPORT_SECONDS * (len(durations) == 1)
        return each > 0 and self._saves_time(self._seconds_alone + each * left)

    def _saves_time(self, seconds: float) -> bool:
        return self.count > 1 and seconds * (1 - 1 / self.count) > _START_UP_SECONDS

    def _submit(self, task: Callable[[Item], Result], item: Item) -> "Future[Result]":
        task = partial(_returning_memory, task)
        if self._scheduler:
            task = partial(_on_a_fit_worker, release(), task)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # workers may share no folder to read a table from
            future: Future[Result] = self._connect().submit(task, item, pure=False)
        return future

    def _result_of(self, future: "Future[Result]") -> Result:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker as error:
            problem = self.out_of_memory("A task killed every worker that tried it; they may lack memory.")
            raise HazemapError(f"{problem} {error}") from None
        except CancelledError:
            raise HazemapError("The Dask scheduler has gone away. Run again when it is back.") from None

    def _on_cluster(self, task: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
        client, finished, running = self._connect(), SimpleQueue["Future[Result]"](), set["Future[Result]"]()

        def submit(count: int) -> None:
            for item in islice(items, count):
                running.add(future := self._submit(task, item))
                future.add_done_callback(finished.put)

        try:
            submit(3 * max(self.count, _threads_of(client), 1))
            while running:
                running.remove(future := _next_finished(client, finished, _PATIENCE_SECONDS))
                result = self._result_of(future)
                submit(1)
                yield result
        finally:
            # Tasks write files, so none may outlive the lock that their caller holds.
            if running and not self._scheduler:
                self.close()
            elif client.status == "running":
                with suppress(HazemapError):
                    for _ in running:
                        _next_finished(client, finished, 0)

    def _connect(self) -> "Client":
        if self._client is None:
            from distributed import Client

            dask_log = logging.getLogger("distributed")
            dask_log.handlers, dask_log.propagate = [], True
            dask_log.setLevel(logging.CRITICAL)  # it logs with tracebacks what it also raises or recovers from
            address = self._scheduler or self._start_local_cluster()
            try:
                self._client = self._cleanup.enter_context(Client(address, set_as_default=False))
            except (OSError, ValueError) as error:
                raise HazemapError(f"No Dask scheduler answers at {address}: {error}") from None
            if not self._scheduler:
                self._client.run(collect_garbage_rarely)
        return self._client

    def _start_local_cluster(self) -> str:
        import dask
        from dask.system import cpu_count
        from distributed import LocalCluster

        # A container sees all the host's cores, and has the quota and the memory for a few.
        self._started = self.count if self._insisted else min(self.count, cpu_count())
        environment = {
            "distributed.nanny.pre-spawn-environ": _SINGLE_THREADED | _KEEP_FREED_MEMORY | _SHARE_FREED_MEMORY
        }
        self._cleanup.enter_context(dask.config.set({**environment, **_UNWATCHED}))
        before = dict(os.environ)
        with interrupts_blocked():
            cluster = LocalCluster(
                n_workers=self._started,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health routes must not claim 8787
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
            self._cleanup.enter_context(cluster)
        # Dask sets the workers' variables in this process too, where they would idle all cores but one.
        os.environ.clear()
        os.environ.update(before)
        return str(cluster.scheduler_address)


@cache
def release() -> str:
    return version("hazemap")


def _import(modules: Iterable[str]) -> None:
    for name in modules:
        import_module(name)


def _returning_memory(task: Callable[[Item], Result], item: Item) -> Result:
    """Large rasters leave gaps in the heap, which glibc keeps. A worker that has grown gives them back."""
    from distributed import get_worker

    result = task(item)
    if platform.libc_ver()[0] == "glibc" and get_worker().monitor.get_process_memory() > _GROWN_BYTES:
        ctypes.CDLL(None).malloc_trim(0)
    return result


def _on_a_fit_worker(wanted: str, task: Callable[[Item], Result], item: Item) -> Result:
    """Checked with each task, because workers join a cluster at any time."""
    from distributed import get_worker

    worker = get_worker()
    if release() != wanted:
        raise HazemapError(f"The Dask worker at {worker.address} has hazemap {release()}. Install {wanted} there.")
    if (threads := worker.state.nthreads) > 1:
        raise HazemapError(
            f"The Dask worker at {worker.address} has {threads} threads, and HDF4 and netCDF are not thread-safe. "
            "Start workers with `dask worker --nthreads 1 --nworkers N`."
        )
    return task(item)


def _threads_of(client: "Client") -> int:
    try:
        return sum(client.nthreads().values())
    except (OSError, AttributeError):  # the scheduler is gone, and the client is about to cancel its tasks
        return 0


def _next_finished(client: "Client", finished: SimpleQueue[Item], patience: float) -> Item:
    """Wait as long as it takes, unless the cluster stays without workers for `patience` seconds."""
    deserted = 0.0
    while True:
        with suppress(Empty):
            return finished.get(timeout=_POLL_SECONDS)
        deserted = 0 if _threads_of(client) else deserted + _POLL_SECONDS
        if deserted > patience:
            raise HazemapError("The Dask scheduler has no workers. Start some with `dask worker`, and run again.")
        if deserted == _POLL_SECONDS:
            log.warning("The Dask scheduler has no workers. Waiting up to %.0f s for one.", patience)
