"""One writer at a time: a file lock in a folder, an expiring lease on an object store."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import orjson

from hazemap.errors import LockedError, StoreError
from hazemap.storage import Store

LOCK_KEY = ".lock"
LEASE_SECONDS = 120.0

log = logging.getLogger(__name__)


@contextmanager
def exclusive(store: Store, lease_seconds: float = LEASE_SECONDS) -> Iterator[Callable[[], None]]:
    """Hold the writer's lock, or raise `LockedError`. Yields a check that raises once the lock is lost."""
    if store.remote:
        with _leased(store, lease_seconds) as check:
            yield check
        return
    from filelock import FileLock, Timeout

    Path(store.location).mkdir(parents=True, exist_ok=True)
    try:
        # The system drops this lock when its process dies.
        held = FileLock(store.address(LOCK_KEY), blocking=False).acquire()
    except Timeout:
        raise LockedError(f"Another run is writing to {store.location}. Try again when it has finished.") from None
    with held:
        yield lambda: None


@contextmanager
def exclusive_if_writable(store: Store) -> Iterator[None]:
    """As `exclusive`, but a user who may only read the store goes ahead without the lock, and can harm nothing."""
    with ExitStack() as held:
        try:
            held.enter_context(exclusive(store))
        except StoreError as error:
            if not isinstance(error.__cause__, PermissionError):
                raise
        except OSError:
            if store.remote or os.access(store.location, os.W_OK):
                raise
        yield


@contextmanager
def _leased(store: Store, seconds: float) -> Iterator[Callable[[], None]]:
    holder, version = f"process {os.getpid()} on {socket.gethostname()}", None
    renewing, finished = threading.Lock(), threading.Event()

    def renew(seconds: float = seconds) -> None:
        nonlocal version
        content = orjson.dumps({"holder": holder, "expires": seconds and time.time() + seconds, "nonce": uuid.uuid4()})
        with renewing:
            if not (written := store.write_if_unchanged(LOCK_KEY, content, version)):
                raise LockedError(f"Another run has taken over {store.location}. Try again when it has finished.")
            version = written

    def keep_alive() -> None:
        while not finished.wait(seconds / 4):
            try:
                renew()
            except LockedError:
                return
            except (StoreError, OSError) as error:
                log.warning("The lease on %s was not renewed: %s", store.location, error)

    if existing := store.stat(LOCK_KEY):
        # A folder that was copied here brings its file lock, which is empty.
        lease = orjson.loads(store.read(LOCK_KEY)) if existing.size else {"expires": 0}
        if (left := lease["expires"] - time.time()) > 0:
            raise LockedError(
                f"Another run ({lease['holder']}) is writing to {store.location}. "
                f"If it has died, its lease ends in {left:.0f} s."
            )
        version = existing.version
    renew()
    # Some stores ignore the condition instead of refusing it. This write must fail, as the lease is there.
    if store.write_if_unchanged(LOCK_KEY, b"", None):
        raise store.without_conditional_writes()
    heartbeat = threading.Thread(target=keep_alive, daemon=True)
    heartbeat.start()
    try:
        yield renew
    finally:
        finished.set()
        heartbeat.join()
        with suppress(StoreError, OSError):  # it expires by itself
            renew(0)
