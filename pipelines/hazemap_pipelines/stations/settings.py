"""The `[stations]` table of the project file."""

import re
from dataclasses import replace
from datetime import date, timedelta, timezone, tzinfo
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from hazemap.errors import SettingError
from hazemap.pollutants import PM25, POLLUTANTS, Pollutant
from hazemap.project import PollutantName, Project, pollutant_name
from hazemap.settings import Datum, Day, Patterns, Settings, validate


def zone_named(name: str) -> tzinfo:
    """An IANA zone, or a fixed offset such as `UTC+8` or `-06:00`."""
    if match := re.fullmatch(r"(?:UTC|GMT)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", name.upper()):
        return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0)))
    try:
        return ZoneInfo("UTC" if name.upper() in ("UTC", "GMT") else name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone. Write it as 'Asia/Shanghai', 'UTC' or 'UTC+8'") from None


def _known_zone(name: str) -> str:
    zone_named(name)
    return name


def _as_texts(value: object) -> object:
    return [str(each) for each in (value if isinstance(value, list | tuple) else [value])]


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts), Field(min_length=1)]
LonLat = tuple[Annotated[float, Field(ge=-180, le=180)], Annotated[float, Field(ge=-90, le=90)]]
Value = TypeVar("Value")
PLAIN = ""
LOW_COST_FOLDER = "low-cost"
ByPollutant = Annotated[
    dict[Annotated[str, AfterValidator(lambda name: name and pollutant_name(name))], Value],
    BeforeValidator(lambda given: given if isinstance(given, dict) else {PLAIN: given}),
]
"""A table by pollutant. A value that is written plainly stands under `PLAIN`."""


class SiteColumns(Settings):
    station: str | None = None
    name: str | None = None
    lon: str | None = None
    lat: str | None = None
    start: str | None = None
    """The day from which a row's coordinates hold."""


_VALUE_COLUMNS: dict[str, Any] = dict.fromkeys(POLLUTANTS, (str | None, None))


class Columns(create_model("ValueColumns", __base__=Settings, **_VALUE_COLUMNS)):  # type: ignore[misc]
    """Names of columns, with one for each pollutant. Those left out are looked for under their usual names."""

    station: str | None = None
    name: str | None = None
    """What people call the station, where `station` is a code."""
    instrument: str | None = None
    time: str | None = None
    """The date, or date and time."""
    hour: str | None = None
    end: str | None = None
    """When each reading ends, where `time` is when it starts."""
    parameter: str | None = None
    unit: str | None = None
    hours: str | None = None
    """How many hours a daily mean rests on."""
    lon: str | None = None
    lat: str | None = None


class FileOptions(Settings):
    """What a file cannot say about itself. A provider's format supplies what is left out."""

    pollutant: PollutantName | None = None
    """What those values are that do not say so themselves, and what plain units and ranges are meant for."""
    encoding: str | None = None
    layout: Literal["long", "wide"] | None = None
    columns: Columns = Columns()
    where: dict[str, Texts] = Field(default_factory=dict)
    """Only rows with one of these values in each column."""
    station_from_file_name: bool = False
    unit: ByPollutant[Literal["ug/m3", "mg/m3", "ppb", "ppm"]] = Field(default_factory=dict)
    """The unit of readings whose file states none."""
    stamps: Literal["start", "end"] | None = None
    stamp_timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    interval: Literal["hour", "day"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    standard_conditions: bool | None = None
    """Whether readings from before 1 September 2018 are at 273 K and 1013.25 hPa."""

    @property
    def own_pollutant(self) -> str:
        return self.pollutant or PM25.name

    def value_for(self, setting: str, pollutant: Pollutant) -> Any:
        """A setting that is given by pollutant, or else plainly for the network's own. None if it is neither."""
        values = getattr(self, setting)
        return values.get(pollutant.name, values.get(PLAIN) if pollutant.name == self.own_pollutant else None)


class Exclusion(Settings):
    """Some monitors, or else all, from `start` through `end`."""

    station: Texts | None = None
    start: Day | None = None
    end: Day | None = None

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.station or self.start or self.end):
            raise ValueError("give a station, a start or an end")
        if self.start and self.end and self.start > self.end:
            raise ValueError(f"start {self.start} is after end {self.end}")
        return self


def _as_exclusions(value: object) -> object:
    entries = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(each, date) for each in entries):
        raise ValueError("write days as { start = 2021-04-13, end = 2021-04-15 }")
    return [{"station": each} if isinstance(each, str | int) else each for each in entries]


class NetworkSettings(FileOptions):
    """One `[stations]` table."""

    files: Patterns
    sites: Patterns | None = None
    site_columns: SiteColumns = SiteColumns()
    coordinates: dict[str, LonLat] = Field(default_factory=dict)
    datum: Datum = "wgs84"
    prefix: str = ""
    grade: Literal["reference", "low-cost"] | None = None
    exclude: Annotated[tuple[Exclusion, ...], BeforeValidator(_as_exclusions)] = ()
    min_hours: int = Field(20, ge=1, le=24)
    screen: bool = True
    valid_range: ByPollutant[tuple[float, float]] = Field(default_factory=dict)
    sentinels: ByPollutant[tuple[float, ...]] = Field(default_factory=dict)
    stuck_hours: ByPollutant[Annotated[int, Field(ge=2)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _suits_each_pollutant(self) -> Self:
        if not all(lowest < highest for lowest, highest in self.valid_range.values()):
            raise ValueError("write valid_range as [lowest, highest]")
        for name, unit in self.unit.items():
            pollutant = POLLUTANTS.get(name or self.pollutant or "")
            if pollutant and not pollutant.molar_mass and unit.startswith("pp"):
                raise ValueError(f"unit: {pollutant.label} is no gas, so it is in ug/m3 or mg/m3")
        return self

    @property
    def file_options(self) -> FileOptions:
        return FileOptions(**{name: getattr(self, name) for name in FileOptions.model_fields})

    def label(self, index: int) -> str:
        return f"stations.{index + 1} ({self.files[0]})"

    def applied_to(self, pollutant: Pollutant) -> Pollutant:
        """The pollutant, with those of its rules of screening replaced that this table sets."""
        own = {name: self.value_for(name, pollutant) for name in ("valid_range", "sentinels", "stuck_hours")}
        if not self.screen or PLAIN in self.sentinels:  # a provider's codes are the same for all
            own["sentinels"] = self.sentinels[PLAIN] if self.screen else ()
        return replace(pollutant, **{name: value for name, value in own.items() if value is not None})


def networks_of(project: Project) -> list[NetworkSettings]:
    tables = project.settings.stations
    listed = {"stations": tables} if isinstance(tables, dict) else {f"stations.{n}": t for n, t in enumerate(tables, 1)}
    networks = {
        name: validate(NetworkSettings, table, name) for name, table in listed.items() if table or table is not tables
    }
    for name, network in networks.items():
        for setting in ("valid_range", "stuck_hours"):
            if PLAIN in getattr(network, setting) and network.own_pollutant not in project.settings.pollutants:
                raise SettingError(
                    f"hazemap.toml: {name}.{setting} is for {network.own_pollutant}, which the project does not map. "
                    f"Write it as {setting} = {{ {project.pollutant.name} = ... }}."
                )
    return list(networks.values())
