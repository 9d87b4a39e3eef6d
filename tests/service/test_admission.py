"""Requests go straight to the application, so that a test decides when each client reads or leaves."""

import asyncio
import threading

import orjson
import pytest

from hazemap.archive.reader import Archive
from hazemap_service.api import admission, bulk
from hazemap_service.api.app import create_app

POINTS = orjson.dumps({"points": [[116.5, 39.0]] * 10_000})
SMALL = [
    "/healthz",
    "/tiles/pm25/latest/7/105/48.png",
    "/zonal?zone=South",
    "/edr/collections/pm25/position?coords=POINT(116%2039)",
    "/wms",
    "/wms?REQUEST=GetMap&LAYERS=pm25&CRS=CRS:84&BBOX=116,39,117,40&WIDTH=800&HEIGHT=600",
]
HUGE_MAP = SMALL[-1].replace("800", "4096").replace("600", "4096")


class Client:
    def __init__(self, app, address, body=b"", *, reads=True):
        path, _, query = address.partition("?")
        scope = {"type": "http", "method": "POST" if body else "GET", "path": path, "query_string": query.encode()}
        scope |= {"headers": [(b"host", b"test"), (b"content-length", b"%d" % len(body))]}
        self.messages, self.start, self.reads = asyncio.Queue(), asyncio.Future(), reads
        self.messages.put_nowait({"type": "http.request", "body": body})
        self.done = asyncio.create_task(app(scope, self.messages.get, self.receive))

    async def receive(self, message):
        if "status" in message:
            self.start.set_result((message["status"], dict(message["headers"])))
        elif not self.reads:
            await asyncio.Event().wait()

    async def status(self):
        return (await self.start)[0]

    async def leave(self):
        self.messages.put_nowait({"type": "http.disconnect"})
        await self.done


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def run(test):
    asyncio.run(asyncio.wait_for(test, 120))


@pytest.fixture
def app(store):
    return create_app(Archive(store))


def test_slow_readers_hold_up_nobody_and_are_dropped_when_they_stop(app, monkeypatch):
    async def test():
        slow = [Client(app, "/series?format=csv", POINTS, reads=False) for _ in range(3)]
        assert [await each.status() for each in slow] == [200] * 3
        assert {await Client(app, address).status() for address in SMALL} == {200}
        monkeypatch.setattr(bulk, "_STALL_SECONDS", 0.01)
        await (stalled := Client(app, "/series?format=csv", POINTS, reads=False)).done
        assert await stalled.status() == 200 and not any(each.done.done() for each in slow)
        await asyncio.gather(*(each.leave() for each in slow))
        await until(lambda: not app.state.context.resources.admission.held)

    run(test())


def test_the_queue_is_bounded_and_those_who_leave_it_cost_nothing(app, monkeypatch):
    monkeypatch.setattr(admission, "MEMORY_BYTES", 1)
    queue = app.state.context.resources.admission

    async def test():
        await (first := Client(app, "/series?format=csv", POINTS, reads=False)).start
        waiting = [Client(app, "/series", POINTS) for _ in range(admission.MAX_WAITING - 1)] + [Client(app, HUGE_MAP)]
        await until(lambda: queue.waiting == len(waiting))
        refused = Client(app, "/zonal", POINTS), Client(app, HUGE_MAP)
        for status, headers in [await each.start for each in refused]:
            assert (status, headers[b"retry-after"]) == (503, b"10")
        assert refused[0].messages.qsize() == 1  # its body was never read
        assert {await Client(app, address).status() for address in SMALL} == {200}
        await asyncio.gather(*(each.leave() for each in waiting[1:]))
        await until(lambda: queue.waiting == 1)
        await first.leave()
        assert await waiting[0].status() == 200

    run(test())


def test_work_ends_when_its_client_leaves(store):
    reads, release = [], threading.Event()

    class SlowArchive(Archive):
        def read_chunks(self, *arguments):
            reads.append(arguments)
            release.wait(120)
            return super().read_chunks(*arguments)

    async def test():
        app = create_app(SlowArchive(store))
        corners = [(115.6, 38.1), (117.3, 39.9)]  # so far apart that each has its own read
        rings = [[[x, y], [x + 0.02, y], [x, y + 0.02], [x, y]] for x, y in corners]
        features = [{"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}} for ring in rings]
        body = orjson.dumps({"type": "FeatureCollection", "features": features})
        client = Client(app, "/zonal", body)
        await until(lambda: reads)
        await client.leave()
        release.set()
        await Client(app, "/zonal", body).done
        app.state.context.resources.queries.shutdown()
        assert len(reads) == 1 + 2

    run(test())
