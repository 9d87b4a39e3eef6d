"""The catalogue: which revision of each period is published. Replacing it is what publishes."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from hazemap.analysis.mean_intervals import ErrorModel
from hazemap.aqi import INDICES
from hazemap.archive.description import Description
from hazemap.archive.editions import DayEntry, Edition, Revision, Status
from hazemap.archive.outlook import ForecastSkill, forecast_label, forecast_named
from hazemap.archive.revisions import files_of
from hazemap.archive.variables import (
    APPLICABILITY,
    PM25_PRODUCT,
    SHARD,
    Packed,
    Product,
    Values,
    Variable,
    day_variables,
    period_variables,
)
from hazemap.errors import NotPublishedError, SettingError, check_format
from hazemap.fingerprint import fingerprint
from hazemap.grid import Grid
from hazemap.integrity import damaged, seal, unseal
from hazemap.periods import Period, days_between, parse_day
from hazemap.project import MAX_DAYS
from hazemap.storage import Store

__all__ = ["Catalogue", "DayEntry", "Description", "Edition", "ForecastSkill", "Status"]

FORMAT_VERSION = 2
CATALOGUE_KEY = "catalogue.json"
REVISION_KEY = r"((days|periods|forecasts)/\d{4}|assets)/[\w-]+\.[0-9a-f]{16}\.(tif|json|geojson|sums|npz)"
"""Both follow the product's folder."""

LATEST = "latest"

_TIMESTAMP = re.compile(r"(\S{8,10})[Tt ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?([Zz]|[-+ ]\d\d(:?\d\d)?)?")

Key = Annotated[str, Field(pattern=rf"^(\w+/)?{REVISION_KEY}$")]


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Catalogue:
    """One consistent state of a pollutant's maps. Never change one in place: readers share it."""

    description: Description
    generation: int = 0
    """Grows with every change."""
    updated: float = 0
    """When a map last changed, in Unix seconds."""
    days: dict[date, DayEntry] = field(default_factory=dict)
    """In order of date."""
    periods: dict[str, Revision] = field(default_factory=dict)
    """The revision of each month, season and year. It is empty while a damaged day keeps the mean from being made."""
    periods_with_intervals: list[str] = field(default_factory=list)
    """Those whose revision has the two bands of an interval."""
    error_models: dict[str, dict[str, float]] = field(default_factory=dict)
    """The fields of each model's `ErrorModel`, by the model's id."""
    forecasts: dict[date, dict[int, DayEntry]] = field(default_factory=dict)
    """By issue day and lead. They are no part of `days`, and so of no series, mean or `latest`."""
    forecast_skill: dict[int, ForecastSkill] = field(default_factory=dict)
    """By lead, for those that have been scored."""
    pending: list[date] = field(default_factory=list)
    """Days whose values in the Zarr cube cannot be trusted yet."""
    cube_start: date | None = None
    cube_stamps: dict[int, str] = field(default_factory=dict)
    """The stamp of the shards of each slab, which is 64 days of the cube."""
    assets: dict[str, Key] = field(default_factory=dict)
    """Keys of the `population` COG and the `zones` GeoJSON, where the project has them."""
    assets_fingerprint: str = ""
    zone_sums: dict[int, Key] = field(default_factory=dict)
    """By slab, the key of its `StoredSums`."""
    rejected: dict[date, str] = field(default_factory=dict)
    """Days whose newest map was held back as implausible, and why."""
    retired: dict[Key, float] = field(default_factory=dict)
    """Keys of replaced files, and when each was replaced."""
    format_version: int = FORMAT_VERSION

    @property
    def has_checksums(self) -> bool:
        return self.format_version > 1

    @property
    def grid(self) -> Grid:
        return self.description.grid

    @property
    def product(self) -> Product:
        return self.description.product

    @property
    def variables(self) -> dict[str, Variable]:
        """Those of a day."""
        return day_variables(self.product)

    @property
    def pollutants(self) -> dict[str, "Catalogue"]:
        """Each one's own catalogue. Only a joint catalogue has several."""
        return {self.product.name: self}

    @property
    def issued(self) -> date | None:
        """Only an `outlook` has one."""
        return None

    @property
    def key(self) -> str:
        return self.product.folder + CATALOGUE_KEY

    @property
    def first_day(self) -> date:
        return next(iter(self._published))

    @property
    def last_day(self) -> date:
        return next(reversed(self._published))

    @cached_property
    def days_without_readings(self) -> frozenset[date]:
        return frozenset(day for day, entry in self.days.items() if entry.without_readings)

    def error_model(self, first: date | ArrayLike, last: date | ArrayLike) -> ErrorModel:
        """The average over the published days from `first` to `last`, which may be arrays of datetime64.

        It is NaN where there is no such day, or where the model of one has no error model.
        """
        days, sums = self._summed_error_models
        start, stop = (np.searchsorted(days, np.asarray(end, "M8[D]") + at) for at, end in enumerate((first, last)))
        count = np.where((stop > start) & (sums[0, start] == sums[0, stop]), stop - start, np.nan)
        # Rounded, so that the sums' last digits do not tell apart days of one model.
        return ErrorModel(*(np.round((total[stop] - total[start]) / count, 6) for total in sums[1:]))

    @cached_property
    def _summed_error_models(self) -> tuple[NDArray[np.datetime64], NDArray[np.float64]]:
        """The days, and running sums of those without an error model and of each field."""
        rows = np.zeros((len(self.days) + 1, 1 + len(ErrorModel._fields)))
        for row, entry in zip(rows[1:], self.days.values(), strict=True):
            if fields := self.error_models.get(entry.model):
                row[1:] = ErrorModel(**fields)._replace(regionwide=entry.without_readings)
            else:
                row[0] = 1
        return np.array(list(self.days), "M8[D]"), rows.T.cumsum(axis=1)

    def period(self, name: str | date) -> Period:
        """`latest`, a label or a date. A timestamp names the day that is written in it, whatever its hour and zone."""
        text = str(name).strip()
        if text.lower() == LATEST:
            return Period.of_day(self.last_day)
        if forecast_named(text):
            raise SettingError(f"{text} is a forecast, and this takes only estimates.")
        with suppress(ValueError):
            return Period.of_day(parse_day(stamp[1] if (stamp := _TIMESTAMP.fullmatch(text)) else text))
        return Period.parse(text)

    def ends(self, start: str | date | None, end: str | date | None) -> tuple[date, date]:
        """The first day of one period and the last of another. An open end is the archive's."""
        first = self.first_day if start is None else self.period(start).start
        return first, self.last_day if end is None else self.period(end).end

    def published_days(self, start: str | date | None, end: str | date | None) -> list[date]:
        """Those between the `ends`. There must be one."""
        first, last = self.ends(start, end)
        if days := [day for day in self.days if first <= day <= last]:
            return days
        raise self.nothing_published(f"from {first} to {last}")

    def every_day(self, start: str | date | None, end: str | date | None) -> list[date]:
        """The same with the unpublished ones."""
        self.published_days(start, end)
        first, last = self.ends(start, end)
        if (last - first).days > MAX_DAYS:
            raise SettingError(f"{first} to {last} is longer than the limit of 50 years.")
        return days_between(first, last)

    def nothing_published(self, when: str) -> NotPublishedError:
        return NotPublishedError(f"Nothing is published {when}. The archive spans {self.first_day} to {self.last_day}.")

    def edition(self, period: str | date) -> Edition:
        """The published revision of `latest`, a day, `2021-04`, `2021-DJF`, `2021` or `forecast-1`."""
        if forecast := forecast_named(period):
            return self.forecast(*forecast)
        if (label := str(self.last_day if period == LATEST else period)) not in self._editions:
            named = self.period(label)
            self._editions[label := named.label] = self._find(named)
        return self._editions[label]

    def forecast(self, lead: int, issued: date | None = None) -> Edition:
        """The forecast for `lead` days after an issue day. That of the newest issue is refused once its day is past."""
        if not issued:
            issued = self._newest_issue()
            if lead in self.forecasts[issued] and lead not in self._current_leads(issued):
                raise self._stale(issued, lead)
        if lead not in self.forecasts.get(issued, ()):
            raise NotPublishedError(f"No forecast with lead {lead} was issued on {issued}.")
        return self.outlook(issued).edition(issued + timedelta(lead))

    def outlook(self, issued: date | None = None) -> "Catalogue":
        """A catalogue whose days are the forecasts of an issue. By default, the newest's that are not stale."""
        if issued:
            leads = tuple(self.forecasts.get(issued, ()))
        elif not (leads := self._current_leads(issued := self._newest_issue())):
            raise self._stale(issued, max(self.forecasts[issued]))
        return self._outlook(issued, leads)

    def spanning(self, start: str | date | None, end: str | date | None) -> tuple["Catalogue", Any, Any]:
        """This and the same two ends or, if they name forecasts, their outlook and their days."""
        if not (named := [each for each in map(forecast_named, (start, end)) if each]):
            return self, start, end
        if len(named) < bool(start) + bool(end) or named[0][1] != named[-1][1]:
            raise SettingError(f"{start} and {end} must both be estimates, or both forecasts of one issue.")
        first, last = (self.edition(each).period.start if each else None for each in (start, end))
        return self.outlook(named[0][1]), first, last

    def keys(self, days: Iterable[date] | None = None) -> set[str]:
        """The files that this state refers to. `days` narrows those that belong to days."""
        chosen = self.days if days is None else self.days.keys() & days
        revisions = self.periods | {str(day): self.days[day].revision for day in chosen}
        for issued, leads in self.forecasts.items():
            revisions |= {forecast_label(issued, lead): entry.revision for lead, entry in leads.items()}
        cogs = (self.product.cog_key(label, revision) for label, revision in revisions.items() if revision)
        assets = *self.assets.values(), *self.zone_sums.values()
        return {file for key in (*cogs, *assets) for file in files_of(key, sums=self.has_checksums)}

    def slab_days(self, start: date, slab: int) -> list[date]:
        """The published days in one slab of a cube that begins at `start`."""
        days = (start + timedelta(slab * SHARD[0] + offset) for offset in range(SHARD[0]))
        return [day for day in days if day in self.days]

    def next_stamps(self, start: date) -> dict[int, str]:
        """The stamps that the slabs with pending days will have once those are copied."""
        return {
            slab: fingerprint(start, {day: self.days[day].revision for day in self.slab_days(start, slab)})
            for slab in sorted({(day - start).days // SHARD[0] for day in self.pending})
        }

    def settled_slabs(self) -> list[int]:
        """The slabs that are in the cube, and that no run is about to rewrite."""
        return sorted(self.cube_stamps.keys() - self.next_stamps(self.cube_start)) if self.cube_start else []

    def encode(self) -> bytes:
        return seal({name: getattr(self, name) for name in self.__dataclass_fields__})

    @classmethod
    def load(cls, store: Store, product: Product = PM25_PRODUCT) -> "Catalogue | None":
        """The present state, or None where nothing of the product is stored yet."""
        key = product.folder + CATALOGUE_KEY
        try:
            stored = unseal(store.read(key), "format_version")
            check_format(f"The archive {store.location}", stored["format_version"], FORMAT_VERSION)
            catalogue = _SCHEMA.validate_python({"days": None} | stored)  # without days it is not merely empty
            catalogue._check(product)
            return catalogue
        except FileNotFoundError:
            return None
        except ValidationError as error:
            problem = error.errors()[0]
            cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        except (ValueError, SettingError) as error:
            cause = str(error)
        raise damaged(store, key, cause)

    def _check(self, product: Product) -> None:
        """What the types cannot say."""
        if self.product.name != product.name or not self.product.packing_step > 0:
            raise ValueError(f"it does not describe {product.name}")
        west, south, east, north = self.grid.bounds
        if not (-180 <= west < east <= 180 and -90 <= south < north <= 90):
            raise ValueError("its grid is not on the globe")
        if self.description.aqi not in (None, *INDICES):
            raise ValueError(f"its index, {self.description.aqi!r}, is unknown here")
        if list(self.days) != sorted(self.days):
            raise ValueError("its days are out of order")
        if any(fields.keys() - ErrorModel._fields for fields in self.error_models.values()):
            raise ValueError("one of its error models has an unknown field")
        months = {(day.year, day.month): day for day in self.days}.values()
        if lost := {period.label for day in months for period in Period.around(day)} - self.periods.keys():
            raise ValueError(f"it lacks the mean of {min(lost)}")
        try:
            ZoneInfo(self.description.timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"its time zone, {self.description.timezone!r}, is unknown here") from None

    @property
    def _published(self) -> dict[date, DayEntry]:
        if not self.days:
            raise NotPublishedError("Nothing is published yet. Run `hazemap run`.")
        return self.days

    @cached_property
    def _editions(self) -> dict[str, Edition]:
        return {}

    def _newest_issue(self) -> date:
        if not (issues := [issued for issued, leads in self.forecasts.items() if leads]):
            raise NotPublishedError("No forecast is published. Set [forecast] days in hazemap.toml, and run again.")
        return max(issues)

    def _current_leads(self, issued: date) -> tuple[int, ...]:
        passed = (self.description.present_day() - issued).days
        return tuple(lead for lead in self.forecasts[issued] if lead >= passed)

    @staticmethod
    def _stale(issued: date, lead: int) -> NotPublishedError:
        return NotPublishedError(
            f"The newest forecast-{lead} was for {issued + timedelta(lead)}, which is past. "
            f"It is kept as the period {issued}-forecast-{lead}."
        )

    @cached_property
    def _outlooks(self) -> dict[tuple[date, tuple[int, ...]], "Catalogue"]:
        return {}

    def _outlook(self, issued: date, leads: tuple[int, ...]) -> "Catalogue":
        if (issued, leads) not in self._outlooks:
            entries = {lead: entry for lead, entry in self.forecasts.get(issued, {}).items() if lead in leads}
            days = {issued + timedelta(lead): replace(entries[lead], status="forecast") for lead in sorted(entries)}
            own: dict[str, Any] = {"days": days, "pending": list(days), "forecasts": {issued: entries}}
            outlook = _Outlook(self.description, self.generation, self.updated, assets=self.assets, **own)
            if not days:  # anyone may name any issue day
                return outlook
            self._outlooks[issued, leads] = outlook
        return self._outlooks[issued, leads]

    def _find(self, period: Period) -> Edition:
        days = [day for day in period.days if day in self.days]
        entries = [self.days[day] for day in days]
        if not entries:
            raise self.nothing_published(f"for {period.label}")
        if period.kind == "day":
            revision, variables = entries[0].revision, day_variables(self.product)
        else:
            revision = self.periods[period.label]
            variables = period_variables(self.product, intervals=period.label in self.periods_with_intervals)
        status: Status = "final" if all(entry.status == "final" for entry in entries) else "provisional"
        without_readings = sum(entry.without_readings for entry in entries)
        key = self.product.cog_key(period.label, revision)
        behind = len(days), days[0], days[-1], without_readings
        return Edition(period, revision, key, variables, status, *behind, None, self.assets.get(APPLICABILITY.name))


class _Outlook(Catalogue):
    """Its days are all pending, so they are read from their COGs and never from the cube."""

    @property
    def issued(self) -> date:
        return next(iter(self.forecasts))

    @cached_property
    def days_without_readings(self) -> frozenset[date]:
        return frozenset()

    def error_model(self, first: date | ArrayLike, last: date | ArrayLike) -> ErrorModel:
        """A forecast errs with the weather, everywhere at once, so a mean is taken to be no surer than its cells."""
        return ErrorModel(*np.ones((len(ErrorModel._fields), *np.shape(np.asarray(first)))))

    def _find(self, period: Period) -> Edition:
        day, issued = period.start, self.issued
        if period.kind != "day" or day not in self.days:
            raise NotPublishedError(f"The forecast that was issued on {issued} has nothing for {period.label}.")
        lead, revision = (day - issued).days, self.days[day].revision
        key = self.product.cog_key(forecast_label(issued, lead), revision)
        period, area = Period(f"{issued}-forecast-{lead}", "day", day, day), self.assets.get(APPLICABILITY.name)
        return Edition(period, revision, key, self.variables, "forecast", 1, day, day, 0, issued, area)


@dataclass(frozen=True)
class Block:
    """Consecutive days of some cells."""

    catalogue: Catalogue
    """The state that the values belong to."""
    days: list[date]
    stored: dict[str, Packed]
    """Each variable as (day, row, column) or (day, point); `NODATA` on unpublished days."""

    def values(self, name: str) -> Values:
        return self.catalogue.variables[name].unpack(self.stored[name])


_SCHEMA = TypeAdapter(Catalogue)
