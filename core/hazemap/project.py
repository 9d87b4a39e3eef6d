"""The project file, `hazemap.toml`.

Tables that belong to one stage (`sources`, `stations`, `model`, `fetch`, `studies`) stay raw here. The stage
declares their settings and checks them with `hazemap.settings.validate`.
"""

import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, field_validator, model_validator

from hazemap.aqi import INDICES
from hazemap.errors import SettingError
from hazemap.grid import Bounds
from hazemap.periods import ONE_DAY, days_between
from hazemap.pollutants import PM25, POLLUTANTS, Pollutant
from hazemap.settings import Datum, Day, Patterns, Settings, suggestion, validate
from hazemap.storage import Store, StoredFile, find_files, is_remote

if TYPE_CHECKING:
    import shapely

    from hazemap.region import Region

FILE_NAME = "hazemap.toml"
STATIONS = "stations"
"""The name under which station readings are listed among a day's inputs."""
MAX_DAYS = 50 * 366
_SHAPEFILE_PARTS = (".cpg", ".dbf", ".prj", ".qix", ".qmd", ".qpj", ".sbn", ".sbx", ".shx", ".xml")


def _checked_box(box: Bounds) -> Bounds:
    west, south, east, north = box
    if not -90 <= south < north <= 90:
        raise ValueError("write [west, south, east, north] in degrees, with south < north, both within -90..90")
    if not -180 <= west < east <= 180:
        raise ValueError("west must be less than east, both within -180..180; a region cannot cross 180 degrees")
    return box


def pollutant_name(text: str) -> str:
    """`PM2.5` and `pm2_5` are `pm25`."""
    if (name := re.sub(r"[._ ]", "", text.lower())) not in POLLUTANTS:
        raise ValueError(f"{text!r} is not a pollutant that can be mapped. {suggestion(name, POLLUTANTS)}")
    return name


PollutantName = Annotated[str, AfterValidator(pollutant_name)]


def pollutant_named(text: str) -> Pollutant:
    try:
        return POLLUTANTS[pollutant_name(text)]
    except ValueError as error:
        raise SettingError(str(error)) from None


class RegionSettings(Settings):
    box: Annotated[Bounds, AfterValidator(_checked_box)] | None = None
    boundary: Patterns | None = None
    datum: Datum = "wgs84"
    margin_km: float = Field(150, ge=0, le=2000)
    """Monitors this far outside the region still inform its border cells."""

    @model_validator(mode="after")
    def _one_outline(self) -> Self:
        if (self.box is None) == (self.boundary is None):
            raise ValueError("give either box = [west, south, east, north] or boundary = 'FILE'")
        return self


class PeriodSettings(Settings):
    start: Day = Field(ge=date(1970, 1, 1))
    end: Day | None = None
    """Without an end, the project runs up to yesterday."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end and self.end < self.start:
            raise ValueError(f"end ({self.end}) is before start ({self.start})")
        return self


class ZoneSettings(Settings):
    files: Patterns
    name_field: str | None = None
    """Without one, each file is a zone named after the file."""
    rename: dict[str, str] = Field(default_factory=dict)
    """Names to show in place of those in the files. Zones that are given one name merge."""
    datum: Datum = "wgs84"


class StorageSettings(Settings):
    archive: str = "archive"
    features: str = "features.zarr"
    models: str = "models"

    @field_validator("*")
    @classmethod
    def _known_scheme(cls, location: str) -> str:
        if not location.strip(" ./") or (is_remote(location) and not location.startswith("s3://")):
            raise ValueError("give a folder of its own, or an s3://BUCKET/PREFIX address")
        return location


class ProductionSettings(Settings):
    final_after_days: int = Field(14, ge=0)
    """A day that still lacks an input becomes final after this wait."""
    keep_revisions_days: float = Field(7, ge=0)
    """How long a replaced revision stays readable."""
    check_plausibility: bool = True
    retrain: bool = True
    """Whether a run retrains for a season that the model has not seen."""
    readings_delay_days: int | None = Field(None, ge=0)
    """How many of the newest days may lack readings before a feed counts as dead. By default, as its provider needs."""
    ended: dict[str, Day] = Field(default_factory=dict)
    """The last day of each source that has ended for good. Later days do not wait for it."""

    @field_validator("ended", mode="before")
    @classmethod
    def _networks_by_number(cls, ended: object) -> object:
        """TOML reads `ended.stations.2` as a table within a table."""
        if not isinstance(ended, dict) or not isinstance(networks := ended.get(STATIONS), dict):
            return ended
        others = {name: day for name, day in ended.items() if name != STATIONS}
        return others | {f"{STATIONS}.{number}": day for number, day in networks.items()}


class ForecastSettings(Settings):
    days: int = Field(0, ge=0, le=5)
    """How many days after the last full day of readings each run forecasts."""
    keep_days: int = Field(30, ge=1, le=366)
    """How long an issued forecast is kept, and counts towards recent skill."""


class ProjectSettings(Settings):
    name: str = Field("hazemap", min_length=1, max_length=200)
    synthetic: bool = False
    """Marks every output as made from synthetic data."""
    timezone: str
    pollutants: tuple[PollutantName, ...] = Field((PM25.name,), min_length=1)
    aqi: Literal["china", "us-epa-2024", "india"] | None = None
    """The air-quality index to derive from the pollutants, if any."""
    region: RegionSettings
    period: PeriodSettings
    zones: ZoneSettings | None = None
    storage: StorageSettings = StorageSettings()
    production: ProductionSettings = ProductionSettings()
    forecast: ForecastSettings = ForecastSettings()
    sources: dict[str, dict[str, Any]] = Field(default_factory=dict)
    stations: dict[str, Any] | list[dict[str, Any]] = Field(default_factory=dict)
    model: dict[str, Any] = Field(default_factory=dict)
    fetch: dict[str, Any] = Field(default_factory=dict)
    studies: dict[str, Any] = Field(default_factory=dict)

    @property
    def network_names(self) -> list[str]:
        """`stations` for a single network, and otherwise `stations.1`, `stations.2` and so on."""
        count = len(self.stations) if isinstance(self.stations, list) else 1
        return [f"{STATIONS}.{number + 1}" for number in range(count)] if count > 1 else [STATIONS]

    @model_validator(mode="after")
    def _source_names(self) -> Self:
        known = list(dict.fromkeys([*self.sources, STATIONS, *self.network_names]))
        for name in self.production.ended.keys() - known:
            raise ValueError(f"production.ended.{name} is not a source. {suggestion(name, known)}")
        if STATIONS in self.sources:
            raise ValueError(f"sources.{STATIONS}: readings belong in a [stations] table")
        return self

    @model_validator(mode="after")
    def _index_has_pollutants(self) -> Self:
        if self.aqi:
            INDICES[self.aqi].pollutants(self.pollutants)
        return self

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            known = {zone.lower(): zone for zone in available_timezones()}
            if name.lower() in known:
                return known[name.lower()]
            # The nearest name to UTC+8 is UTC, and Etc/GMT+8 lies eight hours west.
            hint = "" if re.search(r"\d|(?i:beijing)", name) else suggestion(name, known.values())
            hint = hint if hint.endswith("?") else "Use a place's name, such as 'Asia/Shanghai' for China."
            raise ValueError(f"{name!r} is not an IANA time zone. {hint}") from None
        return name


def find_vector_files(patterns: Sequence[str], root: Path, where: str) -> list[StoredFile]:
    """Without the parts that go with a shapefile. There must be one."""
    if files := [file for file in find_files(patterns, root) if not file.name.lower().endswith(_SHAPEFILE_PARTS)]:
        return files
    raise SettingError(f"{where}: no vector file matches {', '.join(patterns)} in {root}.")


@dataclass(frozen=True)
class Project:
    """A folder with its checked settings."""

    root: Path
    settings: ProjectSettings
    selected: Pollutant | None = None

    @classmethod
    def load(cls, path: str | os.PathLike[str] = ".") -> "Project":
        """Read a project from its folder or from its `hazemap.toml`."""
        file = Path(path).resolve()
        file = file if file.is_file() else file / FILE_NAME
        try:
            table = tomllib.loads(file.read_text("utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            raise SettingError(
                f"{file} does not exist. Pass --project PATH, or start one with `hazemap init`."
            ) from None
        except UnicodeDecodeError:
            raise SettingError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            remedy = 'Use straight quotes (") around text, plain spaces, / in paths, and dates like 2021-04-13.'
            raise SettingError(f"{file} is not valid TOML: {error}. {remedy}") from None
        return cls(file.parent, validate(ProjectSettings, table))

    @property
    def timezone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone)

    @property
    def pollutants(self) -> tuple[Pollutant, ...]:
        """All that the project maps, in the order of its file."""
        return tuple(POLLUTANTS[name] for name in dict.fromkeys(self.settings.pollutants))

    @property
    def pollutant(self) -> Pollutant:
        """The one that a stage works on: that of `select`, or else PM2.5 if it is listed, or else the first."""
        return self.selected or (PM25 if PM25 in self.pollutants else self.pollutants[0])

    def select(self, name: str | None) -> "Project":
        """The same project with one of its pollutants as `pollutant`; the default one for None."""
        pollutant = None if name is None else pollutant_named(name)
        if pollutant and pollutant not in self.pollutants:
            raise SettingError(
                f"This project maps {', '.join(each.name for each in self.pollutants)}, and not {pollutant.name}. "
                f"Add it to pollutants in {FILE_NAME}."
            )
        chosen = replace(self, selected=pollutant)
        vars(chosen).update(vars(self) | vars(chosen))  # a region that is already made is shared
        return chosen

    @cached_property
    def region(self) -> "Region":
        from hazemap.region import Region  # its libraries would slow every start-up

        given = self.settings.region
        if given.box:
            return Region.of_box(given.box, given.datum, given.margin_km)
        files = find_vector_files(given.boundary or (), self.root, "hazemap.toml: region.boundary")
        return Region.of_files(files, given.datum, given.margin_km)

    def read_zones(self) -> dict[str, "shapely.Geometry"]:
        """The named zones. Features that share a name form one zone."""
        from hazemap.region import read_zones

        if not (given := self.settings.zones):
            return {}
        files = find_vector_files(given.files, self.root, "hazemap.toml: zones.files")
        return read_zones(files, given.datum, given.name_field, given.rename)

    def today(self) -> date:
        return datetime.now(self.timezone).date()

    def days(self, start: date | None = None, end: date | None = None) -> list[date]:
        """The project's days up to yesterday, narrowed to start..end."""
        first, last = self.settings.period.start, min(self.settings.period.end or date.max, self.today() - ONE_DAY)
        if (last - first).days > MAX_DAYS:
            raise SettingError(f"hazemap.toml: period {first} to {last} is longer than the limit of 50 years.")
        days = days_between(max(start or first, first), min(end or last, last))
        if not days:
            raise SettingError(
                f"No day from {start or first} to {end or last} lies in the project's period, {first} to {last}. "
                "Change --start and --end, or period in hazemap.toml."
            )
        return days

    def find(self, patterns: Iterable[str]) -> list[StoredFile]:
        """Input files named by a setting."""
        return find_files(patterns, self.root)

    def store(self, location: str) -> Store:
        """The store at a location from the project file."""
        return Store(location if is_remote(location) else str(self.root / Path(location).expanduser()))

    @property
    def archive_store(self) -> Store:
        return self.store(self.settings.storage.archive)

    @property
    def features_store(self) -> Store:
        return self.store(self.settings.storage.features)

    @property
    def models_store(self) -> Store:
        """That of `pollutant`."""
        return self.store(self.settings.storage.models) / self.pollutant.subfolder
