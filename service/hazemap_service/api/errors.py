"""Errors as HTTP responses. Only messages about the request reach the client: the others may hold a path."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect

from hazemap.errors import HazemapError, NotPublishedError, SettingError
from hazemap.grid import Grid
from hazemap_service.tables.text import to_json

log = logging.getLogger(__name__)

_MAX_MESSAGE = 500


class BusyError(HazemapError):
    """Too many requests wait already."""


class ParameterError(SettingError):
    def __init__(self, name: str, problem: str, code: str = "InvalidParameterValue") -> None:
        super().__init__(f"{name}: {problem}")
        self.name = name
        self.problem = problem
        self.code = code
        """What OGC services call this fault."""

    @classmethod
    def outside(cls, name: str, grid: Grid) -> "ParameterError":
        return cls(name, f"lies outside the map, which spans {list(grid.bounds)}.")

    @classmethod
    def of(cls, problems: Iterable[Mapping[str, Any]]) -> "ParameterError":
        """From the first of pydantic's complaints."""
        problem = next(iter(problems))
        name = ".".join(str(part) for part in problem["loc"] if part not in ("query", "path")) or "body"
        if problem["type"] == "missing":
            return cls(name, "is required.", "MissingParameterValue")
        if problem["type"] == "extra_forbidden":
            return cls(name, "is not a parameter of this route. /docs lists them.")
        return cls(name, str(problem["ctx"]["error"]) if problem["type"] == "value_error" else f"{problem['msg']}.")


@contextmanager
def blaming(name: str, code: str = "InvalidParameterValue") -> Iterator[None]:
    """Name the parameter behind a wrong setting."""
    try:
        yield
    except ParameterError:
        raise
    except SettingError as error:
        raise ParameterError(name, str(error), code) from None


def explain(error: Exception) -> tuple[int, str]:
    """The status, and a message that is safe to send."""
    if isinstance(error, RequestValidationError):
        error = ParameterError.of(error.errors())
    if isinstance(error, SettingError | NotPublishedError | ClientDisconnect):
        return 404 if isinstance(error, NotPublishedError) else 400, str(error)[:_MAX_MESSAGE]
    if isinstance(error, BusyError):
        return 503, "The server is busy with other large requests. Try again shortly."
    log.error("%s", error)
    return 503, "The archive cannot be read. The server's log has the cause."


def error_headers(error: Exception) -> dict[str, str]:
    return {"Cache-Control": "no-store"} | ({"Retry-After": "10"} if isinstance(error, BusyError) else {})


def handle_errors(app: FastAPI) -> None:
    async def respond(_: Request, error: Exception) -> Response:
        status, message = explain(error)
        return Response(to_json({"detail": message}), status, error_headers(error), "application/json")

    for kind in (HazemapError, OSError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, respond)
