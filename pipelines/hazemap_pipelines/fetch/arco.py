"""ERA5 from Google's analysis-ready copy, which needs no account. Each hour of a variable is one global chunk."""

from collections.abc import Sequence
from datetime import date
from functools import cache, partial

import xarray

from hazemap_pipelines.fetch import web
from hazemap_pipelines.fetch.buckets import bucket_errors
from hazemap_pipelines.fetch.era5 import LONG_NAMES, WeatherSettings, fetch_weather
from hazemap_pipelines.fetch.hourly import PRELIMINARY, TIME, HourlyFiles
from hazemap_pipelines.fetch.job import FetchJob

ADDRESS = "https://storage.googleapis.com/gcp-public-data-arco-era5/ar/full_37-1h-0p25deg-chunk-1.zarr-v3"
_errors = partial(bucket_errors, "The ARCO-ERA5 bucket")


def fetch(job: FetchJob, settings: WeatherSettings) -> None:
    fetch_weather(job, settings, _from_bucket)


def check(job: FetchJob, settings: WeatherSettings) -> str:
    return f"ERA5 reaches {_last_days(job)[1]}."


def _last_days(job: FetchJob) -> tuple[date, date]:
    """Of final ERA5 and of ERA5T. The time axis runs far into the future; only these say what has been filled."""
    attributes = web.get_json(job.session, f"{ADDRESS}/.zattrs")
    last_final = date.fromisoformat(attributes["valid_time_stop"][:10])
    return last_final, date.fromisoformat(attributes.get("valid_time_stop_era5t", str(last_final))[:10])


def _from_bucket(files: HourlyFiles, days: list[date]) -> None:
    last_final, last = _last_days(files.job)
    unchanged = {day for day in files.preliminary() if day > last_final}

    @cache
    def opened() -> xarray.Dataset:
        options = {"client_kwargs": {"trust_env": True}}
        store: xarray.Dataset = xarray.open_zarr(
            ADDRESS, chunks=None, consolidated=True, zarr_format=2, decode_timedelta=False, storage_options=options
        )
        names = {LONG_NAMES[name]: name for name in files.variables}
        return store[list(names)].rename(names | {"time": TIME}).drop_attrs(deep=False)

    def load(batch: Sequence[date]) -> xarray.Dataset:
        fields = web.retrying(lambda: files.crop(opened().sel({TIME: batch[0].isoformat()})), _errors)
        return fields.assign({PRELIMINARY: batch[0] > last_final})

    files.fetch([[day] for day in days[::-1] if day <= last and day not in unchanged], load)
