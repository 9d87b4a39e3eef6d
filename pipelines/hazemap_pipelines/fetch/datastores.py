"""ECMWF's Climate and Atmosphere Data Stores, through ecmwf-datastores-client. One key opens both."""

import logging
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar

import requests
from ecmwf.datastores import Client, Results
from ecmwf.datastores.config import read_config
from ecmwf.datastores.processing import ProcessingFailedError
from pydantic import Field
from xarray import Dataset, load_dataset, merge

from hazemap.expansion import Expansion, ExpansionError
from hazemap.fingerprint import fingerprint
from hazemap_pipelines.fetch import web
from hazemap_pipelines.fetch.checks import check_file, check_room
from hazemap_pipelines.fetch.credentials import checked_token, quoted
from hazemap_pipelines.fetch.errors import FetchError, LateError, PassingError, StopError, UnavailableError
from hazemap_pipelines.fetch.folder import Queued
from hazemap_pipelines.fetch.hourly import PRELIMINARY, TIME, HourlyFiles
from hazemap_pipelines.fetch.job import Download, FetchJob, FetchSettings

CLIMATE = "https://cds.climate.copernicus.eu/api"
ATMOSPHERE = "https://ads.atmosphere.copernicus.eu/api"
KEY_HINT = (
    "Register at https://cds.climate.copernicus.eu, copy the API token from https://cds.climate.copernicus.eu/profile, "
    "and set ECMWF_DATASTORES_KEY. ~/.ecmwfdatastoresrc or ~/.cdsapirc works too."
)

Request = Mapping[str, Any]
RequestFor = Callable[[Sequence[date], Sequence[str]], Request]

_TOO_LARGE = re.compile(r"too large|cost limits? exceeded", re.IGNORECASE)
_QUEUE_FULL = re.compile(r"queued requests", re.IGNORECASE)
_NOT_YET = "None of the data you have requested is available yet"
_LONGEST_POLL = 60
_QUEUED_AT_ONCE = 6  # the stores reject the requests of a user who queues many
_ECMWF_DOMAINS = (".copernicus.eu", ".ecmwf.int")

log = logging.getLogger(__name__)


class QueueSettings(FetchSettings):
    dataset: ClassVar[str]
    wait_minutes: float = Field(60, gt=0)
    """How long to wait for the next result, so that the morning's map is not held up for ever."""


class TooLargeError(FetchError):
    """The store will not serve this much at once."""


class QueuedError(FetchError):
    """The wait is over, and a later fetch collects the result."""


@dataclass(frozen=True)
class Order:
    """A request, with the daily files and the UTC days that it is for, if any."""

    request: Request
    files: str = ""
    days: Sequence[date] = ()

    @property
    def key(self) -> str:
        return fingerprint(self.request)


class DataStore:
    """A request that is submitted again joins the end of the queue, so the folder keeps its id until collection."""

    def __init__(self, job: FetchJob, settings: QueueSettings) -> None:
        configured, self.key = _credentials()
        address = address_for(configured, ATMOSPHERE if settings.dataset.startswith("cams-") else CLIMATE)
        self.site = address.removesuffix("/api")
        self.job = job
        self.dataset = settings.dataset
        self.patience = 60 * settings.wait_minutes
        self.deadline = web.clock() + self.patience
        self.upcoming: list[Order] = []
        """Orders that `collecting` submits ahead of their turn, so that they wait side by side."""
        self._refused: dict[str, FetchError] = {}
        self._in_hand: set[str] = set()
        self.session = web.guard(requests.Session(), web.same_origin(address))
        with warnings.catch_warnings(action="ignore"):  # about the store's message board
            self.client = Client(address, self.key, maximum_tries=1, session=self.session, log_callback=_log)

    def latest(self) -> datetime:
        """The end of the data set, by the store's catalogue."""
        return web.retrying(lambda: self.client.get_collection(self.dataset).end_datetime, self._errors) or datetime.max

    def choices(self, key: str, request: Request) -> list[str]:
        """The values of a key that go with the rest of a request."""
        allowed = web.retrying(lambda: self.client.apply_constraints(self.dataset, dict(request)), self._errors)
        return list(allowed.get(key, []))

    def check(self) -> str:
        web.retrying(self.client.check_authentication, self._errors)
        return f"The key is accepted. Accept the licence too, at {self.site}/datasets/{self.dataset}."

    @contextmanager
    def collecting(self, order: Order) -> Iterator[None]:
        """The turn of one of `upcoming`. The ids that it uses are forgotten, unless a later fetch can collect them."""
        self._require_key()
        queued, self._in_hand = self.job.folder.queued, set()
        for each in self.upcoming[:_QUEUED_AT_ONCE]:
            if any(isinstance(error, StopError | UnavailableError) for error in self._refused.values()):
                break
            if each.key not in queued and each.key not in self._refused:
                try:
                    web.retrying(partial(self._submit, each), self._errors)
                except FetchError as error:
                    self._refused[each.key] = error
        can_resume = True
        try:
            if order.key not in queued and order not in self.upcoming[:_QUEUED_AT_ONCE]:
                raise self._still_queued()
            yield
            can_resume = False
        except FetchError as error:
            can_resume = isinstance(error, QueuedError | UnavailableError | StopError)
            raise
        finally:
            if not can_resume:
                self.upcoming = [each for each in self.upcoming if each != order]
                for key in self._in_hand:
                    queued.pop(key, None)

    @contextmanager
    def files(self, order: Order) -> Iterator[list[Path]]:
        """Wait for an order. Yields its netCDF files, which often come in a ZIP."""
        if refusal := self._refused.pop(order.key, None):
            raise refusal
        self._in_hand.add(order.key)
        results = web.retrying(partial(self._wait_for, order), self._errors)
        self.deadline = web.clock() + self.patience
        with self.job.folder.scratch() as scratch:
            path, size = scratch / "result", results.content_length
            Download(path.name, partial(web.download, self.session, results.location, size), size).write_whole(path)
            members = _unpacked(path) if zipfile.is_zipfile(path) else [path.rename(path.with_suffix(".nc"))]
            for member in members:
                check_file(member)
            yield members

    def fetch(self, files: HourlyFiles, days: Iterable[date], request_for: RequestFor) -> None:
        """Get some UTC days of `files`: what earlier fetches left in the queue, then the rest by month."""
        west, south, east, north = files.area
        label, wanted = f"{files.prefix} {files.version}", set(days)

        def order_for(days: Sequence[date], variables: Sequence[str]) -> Order:
            return Order({**request_for(days, variables), "area": [north, west, south, east]}, label, days)

        def load(days: Sequence[date]) -> Dataset:
            with self.collecting(order := orders[tuple(days)]):
                return self._load(order_for, order.days, files.variables)

        # By its days, since the request for the present month grows from one morning to the next.
        resumed = [
            [*map(date.fromisoformat, each.days)] for each in self.job.folder.queued.values() if each.files == label
        ]
        months = [
            list(month) for _, month in groupby(sorted(wanted.difference(*resumed)), lambda day: (day.year, day.month))
        ]
        orders: dict[tuple[date, ...], Order] = {}
        for asked in (*resumed, *months[::-1]):
            if kept := tuple(day for day in asked if day in wanted):
                orders[kept] = order_for(asked, files.variables)
        self.upcoming = list(orders.values())
        files.fetch(list(orders), load)

    def _load(
        self,
        order_for: Callable[[Sequence[date], Sequence[str]], Order],
        days: Sequence[date],
        variables: Sequence[str],
    ) -> Dataset:
        """What is refused as too large is halved until it is served."""
        try:
            with self.files(order_for(days, variables)) as paths:
                parts = [load_dataset(path, engine="netcdf4", decode_timedelta=True) for path in paths]
        except TooLargeError:
            if len(days) > 1:
                parts = [self._load(order_for, half, variables) for half in _halves(days)]
            elif len(variables) > 1:
                parts = [self._load(order_for, days, half) for half in _halves(variables)]
            else:
                raise
        return merge(map(_along_valid_time, parts), compat="no_conflicts", join="outer")

    def _submit(self, order: Order) -> None:
        remote = web.retrying(lambda: self.client.submit(self.dataset, dict(order.request)))
        self.job.folder.queued[order.key] = Queued(remote.request_id, order.files, [*map(str, order.days)])
        self.job.folder.save()  # now, as the process may be killed while it waits

    def _wait_for(self, order: Order) -> Results:
        queued, delay = self.job.folder.queued, 1.0
        if order.key not in queued:
            self._submit(order)
        try:
            remote = web.retrying(lambda: self.client.get_remote(queued[order.key].id))
            while not web.retrying(lambda: remote.results_ready):
                if web.clock() > self.deadline:
                    raise self._still_queued()
                web.pause(delay)
                delay = min(delay * 1.5, _LONGEST_POLL)
            return web.retrying(remote.get_results)
        except (requests.HTTPError, ProcessingFailedError) as error:
            if _status_of(error) != 401:
                del queued[order.key]
            if _status_of(error) in (404, 410) or re.search("API state '(dismissed|deleted)'", str(error)):
                raise PassingError(f"A request has expired at {self.site}.") from None
            raise

    def _still_queued(self) -> QueuedError:
        return QueuedError(
            f"The requests were still queued at {self.site} after {self.patience / 60:g} minutes. "
            "They keep their places, and the next fetch collects them; wait_minutes sets this limit."
        )

    def _require_key(self) -> None:
        if not self.key:
            raise StopError(f"No key for ECMWF's data stores. {KEY_HINT}")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (requests.HTTPError, ProcessingFailedError) as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> FetchError:
        """Only the wording tells: a request that is too large and a licence that is not accepted both come as 403."""
        answer = quoted(error)
        if _TOO_LARGE.search(str(error)):
            return TooLargeError(f"{answer} Even one field of one day is too much: make the region smaller.")
        if _QUEUE_FULL.search(str(error)):
            return PassingError(f"The queue at {self.site} is full.", _LONGEST_POLL)
        if _NOT_YET in str(error):
            return LateError(answer)
        if _status_of(error) in (401, 403):
            return StopError(
                f"{answer.rstrip('.')}. Check ECMWF_DATASTORES_KEY against {self.site}/profile, "
                f"and accept the licence at {self.site}/datasets/{self.dataset}."
            )
        return FetchError(answer)


def check(job: FetchJob, settings: QueueSettings) -> str:
    return DataStore(job, settings).check()


def has_key() -> bool:
    return bool(_credentials()[1])


def _status_of(error: Exception) -> int:
    return getattr(getattr(error, "response", None), "status_code", 0)


def address_for(configured: str, usual: str) -> str:
    """A key that was set up for none of ECMWF's own stores goes to its address, and nowhere else."""
    return configured.rstrip("/") if configured and not web.host_of(configured).endswith(_ECMWF_DOMAINS) else usual


def _unpacked(path: Path) -> list[Path]:
    """The netCDF files of a ZIP."""
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".nc")]
        if not members:
            raise FetchError("The data store's ZIP holds no netCDF file.")
        if (size := sum(member.file_size for member in members)) <= web.LARGEST_FILE:
            check_room(path.parent, size)
        try:
            return Expansion(web.LARGEST_FILE).extract(archive, members, path.parent)
        except ExpansionError as error:
            raise FetchError(f"The data store's ZIP {error}.") from None


def _credentials() -> tuple[str, str]:
    """The address and key of ECMWF's client, or else of the older cdsapi."""
    for prefix, file in (("ECMWF_DATASTORES", None), ("CDSAPI", os.environ.get("CDSAPI_RC", "~/.cdsapirc"))):
        stored: dict[str, str] = {}
        with suppress(FileNotFoundError):
            stored = read_config(file)
        if key := checked_token(os.environ.get(f"{prefix}_KEY") or stored.get("key"), f"{prefix}_KEY or its file"):
            return os.environ.get(f"{prefix}_URL") or stored.get("url", ""), key
    return "", ""


def _along_valid_time(fields: Dataset) -> Dataset:
    """Forecasts come by run and lead time, and ERA5 with a version for each hour."""
    if "model_level" in fields.dims:
        fields = fields.squeeze("model_level")
    if "forecast_period" in fields.dims:
        fields = fields.stack(hour=("forecast_reference_time", "forecast_period"), create_index=False)
        fields = fields.swap_dims(hour=TIME)
    if "expver" in fields.coords:
        # NaN rather than 0 at final hours, so that parts which disagree can be merged.
        is_era5t = (fields.expver == "0005").broadcast_like(fields[TIME])
        fields[PRELIMINARY] = is_era5t.where(is_era5t)
    return fields.reset_coords(drop=True)


def _halves(items: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    return items[: len(items) // 2], items[len(items) // 2 :]


def _log(level: int, message: str) -> None:
    if level >= logging.WARNING:
        log.warning("%s", quoted(message))
