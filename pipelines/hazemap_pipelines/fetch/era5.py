"""ERA5 from the Climate Data Store, and the settings that its providers share."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from hazemap.settings import suggestion
from hazemap_pipelines.fetch import datastores
from hazemap_pipelines.fetch.forecast import fetch_forecast
from hazemap_pipelines.fetch.hourly import HourlyFiles
from hazemap_pipelines.fetch.job import Address, FetchJob, FetchSettings

LONG_NAMES = {
    "t2m": "2m_temperature",
    "d2m": "2m_dewpoint_temperature",
    "u10": "10m_u_component_of_wind",
    "v10": "10m_v_component_of_wind",
    "sp": "surface_pressure",
    "blh": "boundary_layer_height",
    "tp": "total_precipitation",
    "e": "evaporation",
}


def _known(name: str) -> str:
    if name not in LONG_NAMES:
        raise ValueError(f"{name!r} is not an ERA5 variable that hazemap reads. {suggestion(name, LONG_NAMES)}")
    return name


class WeatherSettings(FetchSettings):
    variables: tuple[Annotated[str, AfterValidator(_known)], ...] = Field(tuple(LONG_NAMES), min_length=1)
    mirrors: tuple[Address, ...] = Field((), exclude=True)  # they have no bearing on which days are settled
    """Where to get the open forecast, instead of the usual places."""


class CdsSettings(WeatherSettings, datastores.QueueSettings):
    dataset = "reanalysis-era5-single-levels"


def fetch(job: FetchJob, settings: CdsSettings) -> None:
    def from_store(files: HourlyFiles, days: list[date]) -> None:
        store = datastores.DataStore(job, settings)
        last_whole_day = (store.latest() - timedelta(hours=23)).date()
        store.fetch(files, (day for day in days if day <= last_whole_day), _request)

    fetch_weather(job, settings, from_store)


def fetch_weather(
    job: FetchJob, settings: WeatherSettings, provider: Callable[[HourlyFiles, list[date]], None]
) -> None:
    """Get ERA5 from `provider`, then the forecast for the recent days that are left, even if the provider failed."""
    files = HourlyFiles(job, "era5", 0.25, settings.variables)
    due = {day for day in files.preliminary() if _should_be_final(day, job.project.today())}
    if days := sorted(due.union(files.lacking())):
        with job.attempt(settings.provider):
            provider(files, days)
    files.note_missing()
    fetch_forecast(job, settings.variables, settings.mirrors, [day for day in files.lacking() if job.is_recent(day)])


def _should_be_final(day: date, today: date) -> bool:
    """ECMWF overwrites a month of ERA5T early in the third month after it. They differ if it has found a flaw."""
    recently = today - timedelta(days=9)
    return 12 * (recently.year - day.year) + recently.month - day.month >= 3


def _request(days: Sequence[date], variables: Sequence[str]) -> datastores.Request:
    return {
        "product_type": ["reanalysis"],
        "variable": [LONG_NAMES[name] for name in variables],
        "year": [f"{days[0]:%Y}"],
        "month": [f"{days[0]:%m}"],
        "day": [f"{day:%d}" for day in days],
        "time": [f"{hour:02}:00" for hour in range(24)],
        "data_format": "netcdf",
        "download_format": "unarchived",
    }
