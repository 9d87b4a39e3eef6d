"""Stations from OpenAQ: its archive, and its API for the recent days that the archive lacks.

Readings from the API are written in the archive's layout and under its names, so the archive later replaces them.
"""

import csv
import gzip
import math
import os
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import requests
from pydantic import Field, PositiveInt

from hazemap.grid import KM_PER_DEGREE
from hazemap.periods import ONE_DAY, days_between, utc_window
from hazemap_pipelines.fetch import web
from hazemap_pipelines.fetch.buckets import Bucket
from hazemap_pipelines.fetch.credentials import checked_token
from hazemap_pipelines.fetch.errors import FetchError, StopError
from hazemap_pipelines.fetch.job import Download, FetchJob, FetchSettings
from hazemap_pipelines.stations.settings import LOW_COST_FOLDER

API = "https://api.openaq.org/v3"
LIMITS = ((60, 60), (2000, 3600))
PAGE_SIZE = 1000
MOST_PAGES = 50

_ARCHIVE = "openaq-data-archive", "us-east-1"
_FROM_API = "API"
_COLUMNS = ("location_id", "sensors_id", "location", "datetime", "lat", "lon", "parameter", "units", "value")
KEY_HINT = "Register at https://explore.openaq.org/register, and set OPENAQ_API_KEY to the key in your account."


class ApiSettings(FetchSettings):
    low_cost: bool = False
    """Whether to take low-cost sensors as well as reference monitors."""


class ArchiveSettings(FetchSettings):
    locations: tuple[PositiveInt, ...] = Field(min_length=1)
    """OpenAQ's location numbers. The archive cannot be searched by place."""


@dataclass(frozen=True)
class _Location:
    id: int
    name: str
    lon: float
    lat: float
    timezone: ZoneInfo
    sensors: tuple[tuple[int, str], ...]
    """The number and pollutant of each."""
    first: datetime
    last: datetime
    low_cost: bool

    def days(self, job: FetchJob) -> list[date]:
        """Its own calendar days, by which the archive is divided, that overlap the job's while it was reporting."""
        days: set[date] = set()
        for day in job.days:
            begin, end = utc_window(day, job.project.timezone)
            if begin < self.last and end >= self.first:
                days.update((begin.astimezone(self.timezone).date(), self.day_of(end)))
        return sorted(days)

    def day_of(self, stamp: datetime) -> date:
        """Stamps mark the end of an hour."""
        return (stamp - datetime.resolution).astimezone(self.timezone).date()


def fetch(job: FetchJob, settings: ApiSettings) -> None:
    with _session() as session:
        days = {location: location.days(job) for location in _locations(job, settings, session)}
        low_cost = {location.id for location in days if location.low_cost}
        archived = _fetch_archived(job, {location.id: each for location, each in days.items()}, low_cost)

        def is_archived(name: str) -> bool:
            """Also when the archive could not be listed this time."""
            known = job.folder.versions.get(name, _FROM_API)
            return name in archived or (job.holds(name) and not known.startswith(_FROM_API))

        stand_ins = []
        for location, its_days in days.items():
            late = [day for day in its_days if job.is_recent(day) and not is_archived(_name(location.id, day))]
            stand_ins += _stand_ins(job, session, location, late)
        job.fetch(stand_ins, threads=1)


def fetch_archive(job: FetchJob, settings: ArchiveSettings) -> None:
    # A location's own time zone is not known here, so its days may lie one to either side.
    days = sorted({each for day in job.days for each in days_between(day - ONE_DAY, day + ONE_DAY)})
    _fetch_archived(job, dict.fromkeys(settings.locations, days))


def check(job: FetchJob, settings: ApiSettings) -> str:
    with _session() as session:
        count = len(_locations(job, settings, session))
    return f"Locations in and around the region: {count}. {Bucket(job, *_ARCHIVE).check()}"


def check_archive(job: FetchJob, settings: ArchiveSettings) -> str:
    return Bucket(job, *_ARCHIVE).check()


def has_key() -> bool:
    return bool(os.environ.get("OPENAQ_API_KEY", "").strip())


def _session() -> requests.Session:
    if not (key := checked_token(os.environ.get("OPENAQ_API_KEY"), "OPENAQ_API_KEY")):
        raise StopError(f'No OpenAQ key. {KEY_HINT} The provider "openaq-archive" needs none.')
    session = web.guard(requests.Session(), web.same_origin(API), LIMITS)
    session.headers["X-API-Key"] = key
    return session


def _name(location: int, day: date) -> str:
    return f"location-{location}-{day:%Y%m%d}.csv.gz"


def _subfolder(location: int, day: date, low_cost: bool = False) -> str:
    return f"{LOW_COST_FOLDER}/" * low_cost + f"locationid={location}/year={day:%Y}/month={day:%m}"


def _fetch_archived(
    job: FetchJob, days: Mapping[int, Sequence[date]], low_cost: Collection[int] = ()
) -> dict[str, date]:
    """Returns the day of each file in the archive, by name."""
    bucket = Bucket(job, *_ARCHIVE)
    archived: dict[str, date] = {}
    downloads: list[Download] = []

    def look_up(location: int) -> None:
        wanted = {_name(location, day): day for day in days[location]}
        for year in sorted({day.year for day in days[location]}):
            months = [_subfolder(location, day) for day in days[location] if day.year == year]
            for _, download in bucket.downloads(f"records/csv.gz/{posixpath.commonpath(months)}"):
                if day := wanted.get(download.name):
                    archived[download.name] = day
                    downloads.append(replace(download, subfolder=_subfolder(location, day, location in low_cost)))

    job.run_all({f"location {location}": partial(look_up, location) for location in days}, threads=8)
    job.fetch(downloads, threads=8)
    job.missing.update(set(job.days).difference(archived.values()))
    return archived


def _locations(job: FetchJob, settings: ApiSettings, session: requests.Session) -> list[_Location]:
    region, pollutants = job.project.region, job.project.settings.pollutants
    west, south, east, north = region.grid.bounds
    up = region.margin_km / KM_PER_DEGREE
    across = up / math.cos(math.radians(min(max(abs(south), abs(north)) + up, 89)))
    box = (max(west - across, -180), max(south - up, -90), min(east + across, 180), min(north + up, 90))
    # A gas has a number for each of its units, so sensors are chosen here, by name.
    query = {"bbox": ",".join(f"{edge:.4f}" for edge in box), "mobile": "false"}
    query |= {} if settings.low_cost else {"monitor": "true"}
    locations = []
    for found in _pages(session, "locations", query | {"order_by": "id"}, lambda result: result["id"]):
        lon, lat = found["coordinates"]["longitude"], found["coordinates"]["latitude"]
        named = ((int(sensor["id"]), sensor["parameter"]["name"]) for sensor in found["sensors"])
        sensors = tuple(sensor for sensor in named if sensor[1] in pollutants)
        if sensors and found.get("datetimeFirst") and found.get("datetimeLast") and region.within_margin(lon, lat):
            first, last = (datetime.fromisoformat(found[key]["utc"]) for key in ("datetimeFirst", "datetimeLast"))
            zone = ZoneInfo(found["timezone"])
            low_cost = found.get("isMonitor") is False
            locations.append(
                _Location(int(found["id"]), found["name"] or "", lon, lat, zone, sensors, first, last, low_cost)
            )
    if not locations:
        remedy = "Raise region.margin_km" if settings.low_cost else "Set low_cost = true"
        labels = " or ".join(pollutant.label for pollutant in job.project.pollutants)
        raise FetchError(
            f"OpenAQ lists no {labels} monitor within {region.margin_km:g} km of the region. "
            f"{remedy}, or put files from another network in the folder and remove this entry."
        )
    return locations


def _pages(
    session: requests.Session, route: str, query: Mapping[str, Any], identity: Callable[[Any], object]
) -> Iterator[Any]:
    """Each result once. The count that OpenAQ reports can be wrong and rows can repeat, so neither is trusted."""
    seen: set[object] = set()
    for page in range(1, MOST_PAGES + 1):
        answer = web.get_json(session, f"{API}/{route}", {**query, "limit": PAGE_SIZE, "page": page}, KEY_HINT)
        results = answer["results"]
        fresh = {identity(result): result for result in results if identity(result) not in seen}
        seen.update(fresh)
        yield from fresh.values()
        if len(results) < PAGE_SIZE or not fresh:
            return
    raise StopError(f"OpenAQ gave more than the limit of {MOST_PAGES} pages of {route}. Fetch again later.")


def _stand_ins(job: FetchJob, session: requests.Session, location: _Location, days: Sequence[date]) -> list[Download]:
    # A day is asked about again only while the location has new readings, up to the end of the day after.
    ends = {day: min(location.last, utc_window(day + ONE_DAY, location.timezone)[1]) for day in days}
    versions = {day: f"{_FROM_API} {end} {location.sensors}" for day, end in ends.items()}
    stale = [day for day in days if not job.folder.is_current(_name(location.id, day), version=versions[day])]
    readings = cache(partial(_readings, session, location))

    def write(day: date, target: Path) -> None:
        if rows := readings(stale[0], stale[-1]).get(day):
            with gzip.open(target, "wt", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([_COLUMNS, *rows])

    return [
        Download(
            _name(location.id, day),
            partial(write, day),
            version=versions[day],
            subfolder=_subfolder(location.id, day, location.low_cost),
        )
        for day in stale
    ]


def _readings(
    session: requests.Session, location: _Location, first: date, last: date
) -> dict[date, list[Sequence[object]]]:
    """Rows of the archive's columns, by the location's day."""
    begin, end = utc_window(first, location.timezone)[0], utc_window(last, location.timezone)[1]
    query = {"datetime_from": begin.isoformat(), "datetime_to": end.isoformat()}
    rows: dict[date, list[Sequence[object]]] = {}
    for sensor, pollutant in location.sensors:
        for hour in _pages(session, f"sensors/{sensor}/hours", query, _end_of):
            if hour["value"] is not None and not (hour.get("flagInfo") or {}).get("hasFlags"):
                stamp = _end_of(hour).astimezone(location.timezone)
                place = (location.id, sensor, location.name, stamp.isoformat(), location.lat, location.lon)
                rows.setdefault(location.day_of(stamp), []).append(
                    (*place, pollutant, hour["parameter"]["units"], hour["value"])
                )
    return rows


def _end_of(hour: Mapping[str, Any]) -> datetime:
    return datetime.fromisoformat(hour["period"]["datetimeTo"]["utc"])
