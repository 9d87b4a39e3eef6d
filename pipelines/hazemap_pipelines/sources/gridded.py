"""What the sources have in common."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Generic, NamedTuple, Self, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pydantic

from hazemap.errors import InputError
from hazemap.fingerprint import fingerprint
from hazemap.grid import Grid, Window
from hazemap.settings import suggestion
from hazemap.storage import StoredFile
from hazemap_pipelines.sources.base import Delivery, Field, Layers, Predictor, SourceSettings, Survey
from hazemap_pipelines.sources.files.access import Files, GriddedFile, blaming
from hazemap_pipelines.sources.files.band import Band, UnusableError
from hazemap_pipelines.sources.files.formats import SIDECAR_SUFFIXES
from hazemap_pipelines.sources.files.packed import Member, where
from hazemap_pipelines.sources.geometry import Geometry, coverage
from hazemap_pipelines.sources.memo import remembered
from hazemap_pipelines.sources.naming import date_of, midnight
from hazemap_pipelines.sources.regrid import Method, Piece, mosaic, pieces

logger = logging.getLogger(__name__)

SettingsT = TypeVar("SettingsT", bound=SourceSettings)

_TRAITS = ("role", "input", "variable", "cadence", "period", "hour")
_EARLIEST, _LATEST = midnight(date(1700, 1, 1)), midnight(date(2300, 1, 1))


def _nonzero(scale: float) -> float:
    if not scale:
        raise ValueError("a scale of 0 would erase every value")
    return scale


class RasterSettings(SourceSettings):
    """Settings for files that may not describe themselves."""

    band: Annotated[int, pydantic.Field(ge=1, strict=True)] | str | None = None
    """A band's number or description, or a netCDF variable."""
    scale: Annotated[float, pydantic.Field(allow_inf_nan=False), pydantic.AfterValidator(_nonzero)] | None = None
    nodata: float | None = None
    crs: str | None = None


class Plane(NamedTuple):
    """One picture in a file."""

    survey: Survey
    band: Band
    step: int

    def values(self, files: Files, piece: Piece) -> Field:
        values = files.plane(self.survey.file, self.band, self.step, piece.rows, piece.columns)
        if self.band.per_pixel:
            values = np.divide(
                np.nan_to_num(values), self.band.geometry.row_areas()[piece.rows, None], dtype=np.float32
            )
        return piece.pick(values)


class GriddedSource(ABC, Generic[SettingsT]):
    """A named, configured source. Instances are small and travel to workers.

    `survey` and `read` raise `InputError`, naming the file, for one that is truncated, corrupt or of another kind.
    """

    settings_type: ClassVar[type[SourceSettings]] = SourceSettings
    suffixes: ClassVar[tuple[str, ...]]

    def __init__(self, name: str, settings: SettingsT, grid: Grid, timezone: ZoneInfo) -> None:
        self.name, self.settings, self.grid, self.timezone = name, settings, grid, timezone
        self._passed_over: set[tuple[str, str]] = set()

    @property
    def static(self) -> bool:
        """Whether every day has the same fields, which the cube then stores once."""
        return False

    def within(self, window: Window) -> Self:
        """The source that reads this one's deliveries onto a part of its grid."""
        part = copy(self)
        part.grid = self.grid.window(*window)
        return part

    def accepts(self, file: StoredFile) -> bool:
        """Whether a file is meant for this source, by name alone. Folders of downloads hold sidecars too."""
        name = file.name.lower()
        if name.removesuffix(".gz").endswith((*self.suffixes, ".zip")):
            return True
        if name.endswith(SIDECAR_SUFFIXES):
            return False
        if self._is_listed(file):
            return True
        self.pass_over(file, f"its kind reads {', '.join(self.suffixes)}, also in .zip or .gz")
        return False

    def _is_listed(self, file: StoredFile) -> bool:
        return any(PurePath(pattern).name == file.name for pattern in self.settings.files)

    def pass_over(self, file: StoredFile, reason: str) -> None:
        """Say that what may be data goes unused, once for each reason and suffix."""
        if (key := (reason, PurePath(file.name).suffix)) not in self._passed_over:
            self._passed_over.add(key)
            logger.warning("sources.%s passes over %s and files like it: %s.", self.name, where(file), reason)

    def survey(self, file: StoredFile) -> Survey:
        members, is_bystander = {}, file.name.lower().endswith(".zip") and not self._is_listed(file)
        with Files() as outer:
            for files, each in outer.within(file, self.accepts, required=not is_bystander):
                opened = files.contents(each, getattr(self.settings, "crs", None))
                with blaming(each):
                    survey = Survey(each, self.facts(opened))
                    if not self.static and (times := self.times(survey)):
                        _check_years(min(times), max(times))
                members[getattr(each, "inner", "")] = survey.facts
        if not members:
            self.pass_over(file, "it holds no file for this source")
        return Survey(file, members.get("") or {"members": members})

    @abstractmethod
    def facts(self, file: GriddedFile) -> dict[str, Any]:
        """What `deliveries` and `read` need to know of a file. Raises `UnusableError`.

        `layers` is a list of dicts, each with a `band` as JSON.
        """

    @abstractmethod
    def variables(self, surveys: Sequence[Survey]) -> dict[str, Predictor]:
        """The predictors that these files yield."""

    @abstractmethod
    def deliveries(self, surveys: Sequence[Survey], days: Sequence[date]) -> dict[date, Delivery]:
        """Assign files to local days, without I/O. Days with nothing are left out."""

    @abstractmethod
    def read(self, day: date, delivery: Delivery) -> Layers:
        """Decode, screen and regrid one day."""

    def span(self, parts: Sequence[Survey]) -> tuple[date, date] | None:
        """The first and last day whose delivery a file, or its members, can affect, or None for all days."""
        if self.static or not all("times" in layer["band"] for layer in layers_of(parts)):
            return None
        if not (times := [time for part in parts for time in self.times(part)]):
            return date.min, date.min
        margin = timedelta(max(map(self.lasting_days, parts)) + 2)  # for time zones, and totals since an earlier hour
        return date_of(min(times)) - margin, date_of(max(times)) + margin

    def times(self, survey: Survey) -> list[int]:
        return [time for layer in layers_of([survey]) for time in layer["band"].get("times", ())]

    def lasting_days(self, survey: Survey) -> int:
        """At most how far from its own date a plane is used."""
        return 0

    def traits(self, survey: Survey) -> object:
        """What a file says about days outside its span, such as that a tile or a variable exists, as JSON.

        `variables` and `deliveries` are given only a few of the far-off files that have the same traits.
        """
        layers = set()
        for _, band, layer in bands_of([survey]):
            named = [layer.get(key) for key in _TRAITS]
            layers.add(fingerprint(named, band.units, band.forecast, hex(self.covered([band])).encode()))
        return survey.facts.get("product", ""), sorted(layers)

    def extent(self, delivery: Delivery) -> int:
        """A number that falls when a delivery lacks a tile or an orbit."""
        return self.covered(band for _, band, _ in bands_of(delivery.surveys)).bit_count()

    def local_day(self, seconds: int, *, is_moment: bool = True) -> date:
        """The day that a UTC moment falls on. A date is taken as it is written."""
        return datetime.fromtimestamp(seconds, self.timezone).date() if is_moment else date_of(seconds)

    def reaching(self, surveys: Sequence[Survey]) -> list[tuple[Survey, Band, dict[str, Any]]]:
        """Those of `bands_of` that reach the grid."""
        return [
            (survey, band, layer) for survey, band, layer in bands_of(surveys) if coverage(band.geometry, self.grid)
        ]

    def covered(self, bands: Iterable[Band]) -> int:
        """The part of the grid that these bands reach together; see `coverage`."""
        bits = 0
        for geometry in {band.geometry for band in bands}:
            bits |= coverage(geometry, self.grid)
        return bits


Source = GriddedSource[Any]


def _check_years(first: int, last: int) -> None:
    if first < _EARLIEST or last > _LATEST:
        raise UnusableError(
            f"its dates run from {date_of(first)} to {date_of(last)}. Correct its time axis, or save one step of "
            "it for a static raster."
        )


def unpacked(surveys: Sequence[Survey]) -> list[Survey]:
    """Those of plain files, and one for each member of a packed file unless it also lies there unpacked."""
    found = [survey for survey in surveys if "members" not in survey.facts]
    loose = {survey.file.name: survey.facts for survey in found}
    for whole in surveys:
        for inner, facts in whole.facts.get("members", {}).items():
            member = Member(whole.file.location, whole.file.size, whole.file.version, inner)
            if loose.get(member.own_name) != facts:
                found.append(Survey(member, facts))
    return found


def layers_of(surveys: Sequence[Survey]) -> list[dict[str, Any]]:
    return [layer for survey in surveys for layer in survey.facts.get("layers", ())]


def bands_of(surveys: Sequence[Survey]) -> Iterator[tuple[Survey, Band, dict[str, Any]]]:
    """Each layer's file, its band, and its other facts."""
    for survey in surveys:
        yield from ((survey, Band.from_json(layer["band"]), layer) for layer in survey.facts.get("layers", ()))


def delivery(
    surveys: Iterable[Survey], plan: Any, *, provisional: bool = False, sensors: Iterable[str] = ()
) -> Delivery:
    """A delivery that lists each file and sensor once, in a fixed order."""
    listed = sorted({survey.file: survey for survey in surveys}.values(), key=lambda survey: where(survey.file))
    return Delivery(tuple(listed), provisional, tuple(sorted(set(sensors) - {""})), plan)


def mean_of(planes: Sequence[Plane], grid: Grid, method: Method, *, keep: bool = False) -> Field:
    """The mean of some planes on the grid. With `keep` it is remembered, for the days and the check that share it."""

    def parts() -> Iterator[tuple[Piece, Field]]:
        for plane in planes:
            with Files() as files:  # one at a time, as there may be thousands of tiles
                yield from ((piece, plane.values(files, piece)) for piece in pieces(plane.band.geometry, grid, method))

    key = (grid, method, *((plane.survey.file, plane.band.identity, plane.step) for plane in planes))
    return remembered(key, lambda: mosaic(grid, parts())) if keep else mosaic(grid, parts())


def refuse_rivals(planes: Sequence[Plane], remedy: str) -> None:
    """Two files with the same pixels are more often different things, such as values and flags, than two looks."""
    first: dict[Geometry, Plane] = {}
    for plane in planes:
        if (rival := first.setdefault(plane.band.geometry, plane)).survey.file != plane.survey.file:
            raise InputError(
                f"{where(rival.survey.file)} and {where(plane.survey.file)} cover the same area at the same "
                f"time. Narrow their source's files to one of them{remedy}."
            )


def label(band: Band) -> str:
    return band.name or f"band_{band.key}"


def chosen_band(bands: Sequence[Band], choice: int | str | None) -> Band:
    """The band that a `band` setting names, or the only one."""
    names = [label(band) for band in bands]
    if not bands:
        raise UnusableError("it holds no variable on a grid of longitude and latitude, or of x and y.")
    if choice is None:
        if len(bands) > 1:
            raise UnusableError(f"it holds {len(bands)} bands ({', '.join(names[:20])}). Set band for its source.")
        return bands[0]
    if isinstance(choice, int):
        if choice > len(bands):
            raise UnusableError(f"band is {choice}, but it holds {len(bands)}, counted from 1.")
        return bands[choice - 1]
    for name, band in zip(names, bands, strict=True):
        if name.lower() == choice.lower():
            return band
    raise UnusableError(f"it has no band {choice!r}. {suggestion(choice, names)}")


def one_level(band: Band) -> Band:
    if band.extra_dimension:
        raise UnusableError(f"{band.name} has several values of {band.extra_dimension}. Save a file with one of them.")
    return band


def as_declared(band: Band, settings: RasterSettings) -> Band:
    """A band with the `nodata` and `scale` of its source. A scale that the file states too is applied once."""
    if settings.nodata is not None and math.isfinite(settings.nodata):
        band = replace(band, fills=(*band.fills, settings.nodata))
    if settings.scale is None:
        return band
    if any(math.isclose(own, settings.scale, rel_tol=1e-6) for own in (band.scale, 1 / band.scale)):
        return replace(band, scale=settings.scale, units="")
    return replace(band.converted(settings.scale, 0), units="")
