"""Running the application under uvicorn."""

import gc
import logging
import socket
import sys
from collections.abc import Mapping
from functools import partial

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits
from uvicorn.supervisors import Multiprocess

from hazemap.archive.reader import Archive
from hazemap.errors import NotPublishedError, SettingError
from hazemap.interrupts import interrupts_blocked
from hazemap.storage import Store
from hazemap_service.api.app import create_app
from hazemap_service.api.context import Resources
from hazemap_service.api.proxy import public_headers
from hazemap_service.api.site import create_site
from hazemap_service.logs import configure_logs, logs_are_json
from hazemap_service.signals import stoppable
from hazemap_tiles.render import CACHE_BYTES

log = logging.getLogger(__name__)

# A tile gives up the interpreter a dozen times. By default, a busy query could keep it for 5 ms each time.
_SWITCH_SECONDS = 0.0005
# glibc keeps twice the largest block that was ever freed. With less, each tile's arrays are paged in anew.
_REUSED_BYTES = 4 * 2**20


def serve(
    archive: Archive | Mapping[str, Archive],
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    workers: int = 1,
    public_url: str | None = None,
    cache_bytes: int = CACHE_BYTES,
) -> None:
    """Log the address, and answer until interrupted. Port 0 takes any free one. Several archives go by name."""
    public_headers(public_url)  # refuses a bad address before any worker starts
    archives = {"": archive} if isinstance(archive, Archive) else archive
    state = " ".join(f"/{name}/: " * bool(name) + _state(each) for name, each in archives.items())
    stores = {name: each.store for name, each in archives.items()}
    with _listen(host, port) as listener, stoppable(status=0):
        config = uvicorn.Config(
            partial(_start_worker, stores, public_url, cache_bytes, logs_are_json() if workers > 1 else None),
            factory=True,
            workers=workers,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=10,
            timeout_worker_healthcheck=60,
        )
        shown = f"[{host}]" if ":" in host else host
        log.info("Serving on http://%s:%d/ (stop with Ctrl+C). %s", shown, listener.getsockname()[1], state)
        if workers > 1:
            _Supervisor(config, sockets=[listener]).run()
        else:
            uvicorn.Server(config).run([listener])


class _Supervisor(Multiprocess):
    def init_processes(self) -> None:
        with interrupts_blocked():
            super().init_processes()
        for process in self.processes:
            process.child_conn.close()  # or the health check of a worker that has died waits out its timeout


def _state(archive: Archive) -> str:
    try:
        return f"The newest map is of {archive.catalogue.last_day}."
    except NotPublishedError:
        return "Nothing is published yet; maps appear as `hazemap run` makes them."


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SettingError(
            f"Cannot listen on {host}, port {port} ({error.strerror}). Change --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _start_worker(
    stores: dict[str, Store], public_url: str | None, cache_bytes: int, json_logs: bool | None
) -> FastAPI:
    if json_logs is not None:  # a process of its own
        configure_logs(as_json=json_logs)
    sys.setswitchinterval(_SWITCH_SECONDS)
    bytes(_REUSED_BYTES)
    threadpool_limits(1)  # the products are small, and BLAS's threads would spin on the cores of other requests
    gc.freeze()  # a large body sets off full collections, which stop every thread; they now skip the libraries
    archives, resources = {name: Archive(store) for name, store in stores.items()}, Resources(cache_bytes)
    if "" in archives:
        return create_app(archives[""], public_url=public_url, resources=resources)
    return create_site(archives, public_url=public_url, resources=resources)
