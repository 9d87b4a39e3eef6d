"""HTTP for every provider: time limits, pacing, retries, and credentials for their own host alone."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
import tenacity
from requests.adapters import HTTPAdapter

from hazemap_pipelines.fetch.credentials import scrub
from hazemap_pipelines.fetch.errors import AbsentError, FetchError, PassingError, StopError, UnavailableError

Result = TypeVar("Result")

ATTEMPTS = ContextVar("attempts", default=6)
LONGEST_WAIT = 3600
TIMEOUT = (20, 120)
BUSY = (408, 429, 500, 502, 503, 504)
LARGEST_FILE = 32 * 10**9
"""Bytes. ECMWF's data stores serve no netCDF file above 30 GB, and other providers' files are far smaller."""
LARGEST_ANSWER = 256 * 10**6
"""Bytes of anything that is read into memory."""

_CREDENTIAL_HEADERS = ("Authorization", "PRIVATE-TOKEN", "X-API-Key")
CUT = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    requests.exceptions.ContentDecodingError,
)
_back_off = tenacity.wait_exponential(2) + tenacity.wait_random(0, 1)

log = logging.getLogger(__name__)
pause, clock = time.sleep, time.monotonic


def retrying(action: Callable[[], Result], errors: Callable[[], AbstractContextManager[None]] = nullcontext) -> Result:
    """Call `action` until it gets past busy services and cut transfers. Gives up with `UnavailableError`.

    `errors` turns a client library's own failures into those of `fetch.errors`.
    """

    def attempt() -> Result:
        try:
            with errors():
                return action()
        except CUT as error:
            to = f" to {host_of(error.request.url)}" if error.request else ""
            raise PassingError(f"The connection{to} failed: {_first_cause(error)}.") from None
        except requests.JSONDecodeError:
            raise PassingError("The service sent something other than JSON, such as a maintenance page.") from None

    def wait(state: tenacity.RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, PassingError)
        if error.wait > LONGEST_WAIT:
            raise StopError(f"{error} It asks for a pause of {error.wait / 3600:.1f} hours. Fetch again after that.")
        return max(error.wait, _back_off(state))

    def announce(state: tenacity.RetryCallState) -> None:
        problem = scrub(str(state.outcome and state.outcome.exception()))
        log.info("%s Trying again in %.0f s.", problem, state.upcoming_sleep)

    retry = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(PassingError),
        stop=tenacity.stop_after_attempt(ATTEMPTS.get()),
        wait=wait,
        sleep=pause,
        before_sleep=announce,
        reraise=True,
    )
    try:
        return retry(attempt)
    except PassingError as error:
        # Of another class, so that a retry around this one does not multiply the requests.
        raise UnavailableError(str(error)) from None


def host_of(url: str | None) -> str:
    return urlsplit(url or "").hostname or ""


def same_origin(address: str) -> Callable[[str], bool]:
    """A test for the scheme, host and port of `address`."""
    return lambda url: urlsplit(url)[:2] == urlsplit(address)[:2]


def guard(
    session: requests.Session,
    trusted: Callable[[str], bool] = lambda _: False,
    limits: Sequence[tuple[int, float]] = (),
) -> requests.Session:
    """Let a session send credentials to `trusted` addresses only, at most (requests, per seconds) of `limits`.

    A busy answer raises `PassingError`, so call it through `retrying`.
    """
    adapter = _Guard(trusted, limits)
    session.mount("https://", adapter)
    session.mount("http://", adapter)
    return session


def require_success(response: requests.Response, access_hint: str = "") -> requests.Response:
    if response.ok:
        return response
    problem = f"{host_of(response.url)} answered {response.status_code} {response.reason}."
    if access_hint and response.status_code in (401, 403):
        raise StopError(f"{problem} {access_hint}")
    raise (AbsentError if response.status_code == 404 else FetchError)(problem)


def get_json(session: requests.Session, url: str, query: Mapping[str, Any] | None = None, access_hint: str = "") -> Any:
    return retrying(lambda: require_success(session.get(url, params=query), access_hint).json())


def first_bytes(session: requests.Session, url: str, access_hint: str = "") -> bytes:
    """The start of a file, to learn that it is there."""
    return retrying(lambda: next(_chunks(session, url, access_hint, {"Range": "bytes=0-255"}), b""))


def download(session: requests.Session, url: str, size: int | None, target: Path, access_hint: str = "") -> None:
    """One attempt at streaming an address to a file. It ends as soon as more than `size` bytes have come."""
    with target.open("wb") as file:
        for chunk in _chunks(session, url, access_hint, {}):
            file.write(chunk)
            if size is not None and file.tell() > size:
                raise PassingError("More bytes arrived than the provider lists.")


def _chunks(session: requests.Session, url: str, access_hint: str, headers: Mapping[str, str]) -> Iterator[bytes]:
    with session.get(url, headers=headers, stream=True) as response:
        for number, chunk in enumerate(require_success(response, access_hint).iter_content(1 << 20)):
            if not number and chunk.lstrip().startswith(b"<"):
                hint = access_hint or "Check the proxy, or fetch again later."
                raise StopError(f"{host_of(response.url)} sent a web page, such as a login page, for a file. {hint}")
            yield chunk


def _first_cause(error: BaseException) -> BaseException:
    """The layers above it only repeat it, with the address and its signature."""
    return _first_cause(cause) if (cause := error.__cause__ or error.__context__) else error


def _limited(chunks: Callable[..., Iterator[bytes]], limit: int, *arguments: Any) -> Iterator[bytes]:
    received = 0
    for chunk in chunks(*arguments):
        if (received := received + len(chunk)) > limit:
            raise StopError(f"An answer went past the limit of {limit:,} bytes. Check the proxy, or fetch again later.")
        yield chunk


class _Guard(HTTPAdapter):
    """Sees every request, those of redirects and of the client libraries included."""

    def __init__(self, trusted: Callable[[str], bool], limits: Sequence[tuple[int, float]]) -> None:
        super().__init__()
        self.trusted = trusted
        self.limits = limits
        self.answered: deque[float] = deque(maxlen=max((count for count, _ in limits), default=0))

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:
        url = str(request.url)
        if not self.trusted(url):
            for header in _CREDENTIAL_HEADERS:
                request.headers.pop(header, None)
        for count, seconds in self.limits:
            if len(self.answered) >= count:
                pause(max(self.answered[-count] + seconds - clock(), 0))
        try:
            response = super().send(request, *arguments, **{**options, "timeout": TIMEOUT})
        finally:
            self.answered.append(clock())
        if response.status_code not in BUSY:
            limit = LARGEST_FILE if options.get("stream") and response.status_code == 200 else LARGEST_ANSWER
            response.iter_content = partial(_limited, response.iter_content, limit)  # type: ignore[method-assign]
            return response
        response.close()
        reset = response.headers.get("X-RateLimit-Reset", "") if response.status_code == 429 else ""
        wait = response.headers.get("Retry-After", reset)
        problem = f"{host_of(url)} answered {response.status_code} {response.reason}."
        raise PassingError(problem, int(wait) if wait.isdecimal() else 0)
