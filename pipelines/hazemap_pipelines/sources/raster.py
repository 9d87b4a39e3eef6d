"""Any GeoTIFF or netCDF variable, dated or static."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from glob import has_magic
from pathlib import PurePath
from typing import Annotated, Any, Literal, NamedTuple

import pydantic

from hazemap.periods import Period, days_between, utc_window
from hazemap_pipelines.sources.base import CLASSES, Delivery, Layers, Predictor, Survey
from hazemap_pipelines.sources.exports import ZEROS_OR_GAPS, Sample, holds_classes
from hazemap_pipelines.sources.files.access import GRIDDED_SUFFIXES, GriddedFile
from hazemap_pipelines.sources.files.band import Band, UnusableError
from hazemap_pipelines.sources.files.formats import GEOTIFF_SUFFIXES
from hazemap_pipelines.sources.gridded import (
    GriddedSource,
    Plane,
    RasterSettings,
    as_declared,
    chosen_band,
    delivery,
    layers_of,
    mean_of,
    one_level,
    refuse_rivals,
)
from hazemap_pipelines.sources.naming import (
    DAY,
    IDENTIFIER,
    Stamp,
    has_unclear_date,
    mean_named_in,
    seconds_of,
    stamp_by_format,
    stamp_in,
    words,
)
from hazemap_pipelines.sources.predictors import PREDICTORS, conversion
from hazemap_pipelines.sources.regrid import Method
from hazemap_pipelines.sources.series import cadence_of, fills_window

logger = logging.getLogger(__name__)

_USUAL_FILLS = (-9999, -28672, -32767, -32768)
_ZERO_IS_SUSPECT = (
    *("aod", "ndvi", "no2", "lst", "water_vapour"),
    *("humidity", "pblh", "pressure", "model_aod", "model_pm25"),
)


class ScaledSettings(RasterSettings):
    offset: float = pydantic.Field(0, allow_inf_nan=False)
    units: str | None = None
    """Of the values after scale and offset."""


class GeneralSettings(ScaledSettings):
    variable: str | None = pydantic.Field(None, pattern=IDENTIFIER)
    static: bool | None = None
    period: Literal["day", "month", "year"] | Annotated[int, pydantic.Field(ge=1, le=3660, strict=True)] | None = None
    """How long each date stands for; by default, what its spelling or the file's time step implies."""
    date_format: str | None = pydantic.Field(None, pattern="%[Yy]")
    resampling: Method | None = None
    """By default, nearest for classes, cubic for another static raster and bilinear for the rest."""
    average_duplicates: bool = False


class _Dated(NamedTuple):
    plane: Plane
    time: int
    period: str | None
    first: date
    cadence: int
    """Of a series that runs through the day, of which no step may be missing; otherwise 0."""


def decodable(band: Band, variable: str, settings: ScaledSettings) -> Band:
    """A band with its source's settings, in the usual units where the variable has some."""
    band = as_declared(one_level(band), settings)
    if settings.offset and not math.isclose(band.offset, settings.offset, rel_tol=1e-6):
        band = replace(band.converted(1, settings.offset), units="")
    band = replace(band, units=settings.units or band.units)
    if (usual := PREDICTORS.get(variable)) and (converted := conversion(band.units, usual.units)):
        band = replace(band.converted(*converted), units=usual.units)
    return band


class Raster(GriddedSource[GeneralSettings]):
    settings_type = GeneralSettings
    suffixes = GRIDDED_SUFFIXES

    @property
    def variable(self) -> str:
        return self.settings.variable or self.name

    @property
    def static(self) -> bool:
        """As set; otherwise true of GeoTIFFs that are named one by one, with no day or month in their names."""
        settings = self.settings
        if settings.static is not None or settings.period or settings.date_format or self.variable == "aod":
            return bool(settings.static)
        names = [PurePath(pattern).name for pattern in settings.files]
        stamps = {stamp_in(name) for name in names}
        undated = len(stamps) == 1 and all(stamp is None or stamp.precision == "year" for stamp in stamps)
        plain = all(name.lower().endswith(GEOTIFF_SUFFIXES) and not has_unclear_date(name) for name in names)
        return undated and plain and not any(map(has_magic, settings.files))

    def facts(self, file: GriddedFile) -> dict[str, Any]:
        layers: list[dict[str, Any]] = []
        for stored in self._chosen(file):
            band = decodable(stored, self.variable, self.settings)
            if file.format == "GeoTIFF" and not band.fills and self.settings.nodata is None:
                band = self._with_undeclared_fill(band, file)
            band = replace(band, classes=not self.settings.resampling and holds_classes(file, band, self.variable))
            band, period = self._dated(band, file)
            if self.static and (len(set(band.times or ())) > 1 or (layers and band.times)):
                raise UnusableError("it holds several dates, but its source is static. Set static = false.")
            layers.append({"band": band.to_json(), "period": period})
        return {"layers": layers}

    def _chosen(self, file: GriddedFile) -> list[Band]:
        """One band, or the bands of a stack that are named by their dates."""
        choice = self.settings.band
        stack = [band for band in file.bands if stamp_in(band.name) and not band.times]
        if isinstance(choice, str):
            stack = [band for band in stack if words(band.name).endswith(f"_{words(choice)}")]
        distinct = len(stack) == len({stamp_in(band.name) for band in stack}) > 1
        if distinct and (isinstance(choice, str) or (choice is None and len(stack) == len(file.bands))):
            return stack
        named = [band for band in file.bands if band.name.lower() == self.variable.lower()]
        return named if choice is None and len(named) == 1 else [chosen_band(file.bands, choice)]

    def _with_undeclared_fill(self, band: Band, file: GriddedFile) -> Band:
        """Earth Engine leaves masked pixels as 0, or as -9999 after the usual unmask(), without saying so."""
        probed = replace(band, valid=(max(_USUAL_FILLS) + 1, 1e36))
        if (sample := Sample(file, probed)).may_hide_gaps(band):
            if self.variable in _ZERO_IS_SUSPECT or sample.zero_stands_apart:
                raise UnusableError(ZEROS_OR_GAPS)
            if band.integer:
                logger.warning("%s: %s", file.stored_file.location, ZEROS_OR_GAPS)
        return replace(band, fills=_USUAL_FILLS)

    def _dated(self, band: Band, file: GriddedFile) -> tuple[Band, str | None]:
        """A band with its times, and what they stand for: a moment, a day, a month or a year."""
        form = self.settings.date_format
        stamp: Stamp | None = stamp_by_format(file.name, form) if form else stamp_in(file.name)
        if band.times and (len(band.times) > 1 or not form):
            cadence = cadence_of(band.times)
            if cadence >= 28 * DAY:
                return band, "month" if cadence <= 31 * DAY else "year" if cadence >= 365 * DAY else "day"
            if not cadence and (mean_of_a := mean_named_in(file.name)):
                return band, mean_of_a
            if not cadence and stamp and stamp.precision in ("month", "year"):
                return band, stamp.precision
            # One value a day, stamped at midnight or noon, is for the date as written.
            is_date = cadence >= DAY or (not cadence and (not stamp or stamp.precision != "moment"))
            return band, "day" if is_date and not any(time % (DAY // 2) for time in band.times) else "moment"
        own = stamp_in(band.name) if not form else None
        stamp = own if own and (not stamp or own.precision != "year" or stamp.precision == "year") else stamp
        if stamp:
            longer = stamp.precision == "day" and stamp is not own and mean_named_in(file.name)
            return replace(band, times=[stamp.seconds]), longer or stamp.precision
        if not self.static and (form or self.settings.period or self.variable == "aod" or has_unclear_date(file.name)):
            raise UnusableError(
                "its name has no clear date. Write the year first, as in 2021-04-13, or set date_format for its "
                "source, such as '%d-%m-%Y'; or set static = true."
            )
        return band, None

    def lasting_days(self, survey: Survey) -> int:
        periods = {self.settings.period or layer["period"] for layer in survey.facts["layers"]}
        return max(each if isinstance(each, int) else {"year": 366, "month": 31}.get(each, 0) for each in periods)

    def variables(self, surveys: Sequence[Survey]) -> dict[str, Predictor]:
        if any(layer["band"].get("classes") for layer in layers_of(surveys)):
            return {self.variable: Predictor(CLASSES, self.variable)}
        stated = (layer["band"].get("units") for layer in layers_of(surveys))
        units, usual = self.settings.units or next(filter(None, stated), "1"), PREDICTORS.get(self.variable)
        # Only a stated unit that cannot be converted makes this another quantity than its name suggests.
        if usual and (not self.settings.units or usual.units == "1" or conversion(units, usual.units)):
            return {self.variable: usual}
        return {self.variable: Predictor(units, self.variable)}

    def deliveries(self, surveys: Sequence[Survey], days: Sequence[date]) -> dict[date, Delivery]:
        layers = [(survey, band, layer["period"]) for survey, band, layer in self.reaching(surveys)]
        if self.static or not any(period for *_, period in layers):
            plan = [_Dated(Plane(survey, band, band.steps[0]), 0, None, date.min, 0) for survey, band, _ in layers]
            return dict.fromkeys(days, delivery((survey for survey, *_ in layers), plan)) if plan else {}

        by_day: dict[date, list[_Dated]] = defaultdict(list)
        for survey, band, period in (layer for layer in layers if layer[2]):
            times, bare = band.times or (), band.without_times()
            cadence = cadence_of(times)
            continuous = period == "moment" and cadence * len(times) >= DAY > cadence
            for step, time in zip(band.steps, times, strict=True):
                first, last = self._span(time, period)
                dated = _Dated(Plane(survey, bare, step), time, period, first, cadence if continuous else 0)
                for day in days_between(first, last):
                    by_day[day].append(dated)
        whole = self.covered(band for _, band, period in layers if period)
        found = {}
        for day in (day for day in days if day in by_day):
            newest = max(dated.first for dated in by_day[day])
            chosen = [dated for dated in by_day[day] if dated.first == newest]
            begin, end = map(seconds_of, utc_window(day, self.timezone))
            cadence = 0 if self.settings.period not in (None, "day") else max(dated.cadence for dated in chosen)
            if not cadence or fills_window(sorted({dated.time for dated in chosen}), begin, end, cadence):
                partial = self.covered(dated.plane.band for dated in chosen) != whole
                found[day] = delivery((dated.plane.survey for dated in chosen), chosen, provisional=partial)
        return found

    def _span(self, time: int, spelled: str) -> tuple[date, date]:
        """The first and last day that a plane stands for."""
        first, period = self.local_day(time, is_moment=spelled == "moment"), self.settings.period or spelled
        if longer := next((each for each in Period.around(first) if each.kind == period), None):
            return longer.start, longer.end
        return first, first + timedelta(period - 1 if isinstance(period, int) else 0)

    def read(self, day: date, delivery: Delivery) -> Layers:
        planes = [dated.plane for dated in delivery.plan]
        if not (self.settings.average_duplicates or all(dated.period == "moment" for dated in delivery.plan)):
            refuse_rivals(planes, ", give each its own date, or set average_duplicates = true")
        has_classes = any(plane.band.classes for plane in planes)
        method = self.settings.resampling or ("nearest" if has_classes else "cubic" if self.static else "bilinear")
        return Layers({self.variable: mean_of(planes, self.grid, method, keep=delivery.plan[0].first < day)})
