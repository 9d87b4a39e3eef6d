"""Answers of any size, made part by part in threads. A client that reads slowly holds memory, but no thread."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial, wraps

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from hazemap_service.api.admission import WAIT_SECONDS, Cost, Lane, Reservation, while_connected
from hazemap_service.api.context import context_of
from hazemap_service.api.responses import REVALIDATE, attachment

_SMALL_BODY_BYTES = 2**14
_PARSED_PER_BYTE = 8
_UNKNOWN_MEMORY = 160 * 2**20  # about the most that the limits let one query hold
_PART_BYTES, _PART_SECONDS = 2**19, 0.1
_STALL_SECONDS = 60.0


@dataclass(frozen=True)
class Answer:
    pieces: Iterator[bytes]
    """The work is done as these are taken."""
    cost: Cost
    media_type: str
    filename: str | None = None


def cost_of_values(count: float) -> Cost:
    """Of reading so many stored values and writing them as text."""
    return Cost(count * 1e-7, count * 3 + 4 * _PART_BYTES)


def check_connected(request: Request) -> None:
    """For a thread to call within a long piece of work."""
    if request.scope.get("abandoned"):
        raise ClientDisconnect


def body_of(request: Request) -> bytes:
    """For a route that is `in_bulk`."""
    return bytes(request.state.body.removeprefix(BOM_UTF8))


def in_bulk(route: Callable[..., Answer | Response]) -> Callable[..., Awaitable[Response]]:
    """The route checks its request in a thread. An error within the first part still gets a proper response."""

    @wraps(route)
    async def respond(request: Request, **parameters: object) -> Response:
        return _BulkResponse(request, partial(route, request, **parameters))

    return respond


class _BulkResponse(Response):
    def __init__(self, request: Request, prepare: Callable[[], Answer | Response]) -> None:
        super().__init__()
        self._request, self._prepare, self._resources = request, prepare, context_of(request).resources
        self._started = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            self._started = True
            async with asyncio.timeout(_STALL_SECONDS):
                await send(message)

        body = self._request.state.body = await self._body()
        try:
            await while_connected(receive, self._answer(body, send_in_time))
        except (ClientDisconnect, TimeoutError):
            if not self._started:
                raise
        finally:
            self._request.scope["abandoned"] = True

    async def _body(self) -> bytes:
        """A large one takes a place in the queue while it arrives, so that a full queue reads no more."""
        headers = self._request.headers
        if "transfer-encoding" not in headers and int(headers.get("content-length", 0)) <= _SMALL_BODY_BYTES:
            return await self._request.body()
        with self._resources.admission.queued():
            async with asyncio.timeout(WAIT_SECONDS):
                return await self._request.body()

    async def _answer(self, body: bytes, send: Send) -> None:
        resources, request = self._resources, self._request
        with Reservation(resources.admission) as reservation:
            if large := len(body) > _SMALL_BODY_BYTES:  # even checking it is costly
                await reservation.hold(_UNKNOWN_MEMORY)
            lane = resources.bulk if large else resources.queries
            answer = await lane.run(self._prepare)
            if isinstance(answer, Response):
                await answer(request.scope, request.receive, send)
                return
            if large or answer.cost.large:
                await reservation.hold(answer.cost.memory + _PARSED_PER_BYTE * len(body))
            await self._stream(answer, resources.bulk if answer.cost.large else resources.queries, send)

    async def _stream(self, answer: Answer, lane: Lane, send: Send) -> None:
        part, more = await lane.run(lambda: _next_part(answer.pieces))
        headers = {"Cache-Control": REVALIDATE, **attachment(answer.filename)}
        start = Response(headers=headers, media_type=answer.media_type)
        del start.headers["content-length"]
        await send({"type": "http.response.start", "status": 200, "headers": start.raw_headers})
        while more:
            await send({"type": "http.response.body", "body": part, "more_body": True})
            part, more = await lane.run(lambda: _next_part(answer.pieces))
        await send({"type": "http.response.body", "body": part})


def _next_part(pieces: Iterator[bytes]) -> tuple[bytes, bool]:
    """And whether more may follow. Parts are short, so that requests take turns. A heading alone is no part."""
    part, deadline = bytearray(), time.monotonic() + _PART_SECONDS
    for number, piece in enumerate(pieces):
        part += piece
        if len(part) >= _PART_BYTES or (number and time.monotonic() > deadline):
            return bytes(part), True
    return bytes(part), False
