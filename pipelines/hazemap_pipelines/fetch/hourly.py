"""Hourly model fields, kept as one netCDF file for each UTC day in the layout of the Climate Data Store.

A day is written only when it is whole, so the folder itself says which days are still to be fetched.
"""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import netCDF4
from xarray import Dataset

from hazemap.fingerprint import fingerprint
from hazemap.grid import Bounds
from hazemap.storage import StoredFile
from hazemap_pipelines.fetch.errors import LateError
from hazemap_pipelines.fetch.job import Download, FetchJob
from hazemap_pipelines.sources.files.hdf5_heaps import check_heaps

TIME = "valid_time"
PRELIMINARY = "preliminary"
"""An optional variable beside the fields: 1 at the hours that the provider will replace."""

Load = Callable[[Sequence[date]], Dataset]

_VERSION_ATTRIBUTE = "hazemap_fetched"
_USERS_OWN = "own"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class HourlyFiles:
    job: FetchJob
    prefix: str
    step: float
    """Degrees between the model's grid points."""
    variables: Sequence[str]
    """Their names in the files."""
    steps_per_day: int = 24
    run: datetime | None = None
    """The start of the forecast that they come from, where a later one is to replace them."""

    @property
    def area(self) -> Bounds:
        """The region with enough grid points around it to interpolate."""
        west, south, east, north = (edge / self.step for edge in self.job.project.region.grid.bounds)
        edges = (math.floor(west) - 1, math.floor(south) - 1, math.ceil(east) + 1, math.ceil(north) + 1)
        west, south, east, north = (round(edge * self.step, 6) for edge in edges)
        return max(west, -180), max(south, -90), min(east, 180), min(north, 90)

    @cached_property
    def version(self) -> str:
        return fingerprint(self.area, sorted(self.variables), *[self.run] * bool(self.run))

    def name(self, day: date) -> str:
        return f"{self.prefix}_{day:%Y%m%d}.nc"

    def lacking(self) -> list[date]:
        """The UTC days that the job needs and the folder does not have for this area and these variables."""
        held = (self.version, self._preliminary_version, _USERS_OWN)
        return [day for day in self._needed if self._version_of(day) not in held]

    def preliminary(self) -> set[date]:
        """The UTC days that the job needs and the folder has as ERA5T."""
        return {day for day in self._needed if self._version_of(day) == self._preliminary_version}

    def fetch(self, batches: Sequence[Sequence[date]], load: Load) -> None:
        """Keep each batch of UTC days in turn, and record their failures."""
        self.job.run_all({f"{self.prefix} {days[0]} to {days[-1]}": partial(self.keep, days, load) for days in batches})

    def note_missing(self) -> None:
        for noted, utc_days in ((self.job.missing, set(self.lacking())), (self.job.preliminary, self.preliminary())):
            noted.update(day for day in self.job.days if utc_days.intersection(self.job.utc_days(day)))

    def crop(self, fields: Dataset) -> Dataset:
        """Cut the area from a wider grid, with longitudes in -180..180 and north first."""
        west, south, east, north = self.area
        fields = fields.assign_coords(longitude=((fields.longitude.astype("f8") + 180) % 360 - 180).round(6))
        lons, lats = fields.longitude.to_numpy(), fields.latitude.to_numpy().round(6)
        inside = fields.isel(longitude=(lons >= west) & (lons <= east), latitude=(lats >= south) & (lats <= north))
        return inside.load().sortby("longitude").sortby("latitude", ascending=False)

    @cached_property
    def _needed(self) -> list[date]:
        return sorted({utc_day for day in (*self.job.days, *self.job.days_ahead) for utc_day in self.job.utc_days(day)})

    @property
    def _preliminary_version(self) -> str:
        return f"{self.version} {PRELIMINARY}"

    def _version_of(self, day: date) -> str | None:
        folder, name = self.job.folder, self.name(day)
        if name not in folder.files:
            return None
        if name not in folder.versions:
            folder.versions[name] = _stated_version(StoredFile(*folder.files[name], version=""))
        return folder.versions[name]

    def keep(self, days: Sequence[date], load: Load) -> None:
        """Load some UTC days, and write those that are whole."""
        if self.job.dry_run:
            west, south, east, north = self.area
            points = round((east - west) / self.step + 1) * round((north - south) / self.step + 1)
            for day in days:
                self.job.announce(self.name(day), 4 * self.steps_per_day * points * len(self.variables))
                self.job.folder.versions[self.name(day)] = self.version
            return
        try:
            fields = load(days)
        except LateError:
            return
        for day in days:
            hours = fields.isel({TIME: fields[TIME].dt.date.to_numpy() == day})
            if gaps := [name for name in self.variables if _hours_with_values(hours, name) < self.steps_per_day]:
                log.warning(
                    "%s: %s lacks hours of %s. The next fetch asks again.",
                    self.job.source,
                    self.name(day),
                    ", ".join(gaps),
                )
            else:
                is_preliminary = PRELIMINARY in hours and hours[PRELIMINARY].sum()
                version = self._preliminary_version if is_preliminary else self.version
                kept = hours[list(self.variables)].assign_attrs({_VERSION_ATTRIBUTE: version})
                if self.run:  # the readers know a stand-in by this
                    kept.attrs |= {"source": "ECMWF open forecast", "forecast_run": f"{self.run:%Y-%m-%dT%H:%MZ}"}
                self.job.save(Download(self.name(day), partial(_write, kept), version=version))


def _stated_version(file: StoredFile) -> str:
    """Users name their own files like these too. Those are never written over."""
    with file.local() as path, suppress(OSError, ValueError):
        check_heaps(path)
        with netCDF4.Dataset(path) as content:
            return getattr(content, _VERSION_ATTRIBUTE, _USERS_OWN)
    return _USERS_OWN


def _hours_with_values(fields: Dataset, name: str) -> int:
    return int(fields[name].notnull().any(["latitude", "longitude"]).sum()) if name in fields else 0


def _write(fields: Dataset, path: Path) -> None:
    packing = {name: {"dtype": "f4", "zlib": True, "complevel": 1} for name in fields.data_vars}
    encoding: dict[Any, Any] = {**packing, TIME: {"units": "seconds since 1970-01-01", "dtype": "i8"}}
    fields.drop_encoding().transpose(TIME, "latitude", "longitude").to_netcdf(path, engine="netcdf4", encoding=encoding)
