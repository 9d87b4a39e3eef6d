"""CAMS forecasts and emission inventories from the Atmosphere Data Store."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from hazemap.periods import ONE_DAY, runs_of
from hazemap_pipelines.fetch import datastores
from hazemap_pipelines.fetch.errors import FetchError
from hazemap_pipelines.fetch.hourly import HourlyFiles
from hazemap_pipelines.fetch.job import Download, FetchJob

_AEROSOLS = {
    "aod550": "total_aerosol_optical_depth_550nm",
    "pm2p5": "particulate_matter_2.5um",
    "pm10": "particulate_matter_10um",
}
_GASES = {"no2": "nitrogen_dioxide", "go3": "ozone", "so2": "sulphur_dioxide", "co": "carbon_monoxide"}
_FIRST_DAY_OF_137_LEVELS = date(2019, 7, 7)  # as the data store has it
_WHOLE_DAYS_AHEAD = 4  # a run ends after 120 hours
_Word = Annotated[str, Field(pattern=r"^[\w.]+$")]


class AerosolSettings(datastores.QueueSettings):
    dataset = "cams-global-atmospheric-composition-forecasts"
    variables: tuple[Literal["aod550", "pm2p5", "pm10", "no2", "go3", "so2", "co"], ...] = Field(
        ("aod550", "pm2p5"), min_length=1
    )


class EmissionSettings(datastores.QueueSettings):
    dataset = "cams-global-emission-inventories"
    species: tuple[_Word, ...] = Field(
        ("ammonia", "nitrogen_oxides", "sulphur_dioxide", "non_methane_vocs"), min_length=1
    )
    version: _Word = "v6.2"


def fetch_aerosol(job: FetchJob, settings: AerosolSettings) -> None:
    """The first 24 hours of each midnight run. Gases lie on model levels, which come only every third hour."""
    for prefix, offered, steps in (("cams", _AEROSOLS, 24), ("cams_gases", _GASES, 8)):
        if variables := [name for name in offered if name in settings.variables]:
            _fetch_runs(HourlyFiles(job, prefix, 0.4, variables, steps), settings)


def _fetch_runs(files: HourlyFiles, settings: AerosolSettings) -> None:
    if days := files.lacking():
        store = datastores.DataStore(files.job, settings)
        last = store.latest().date()
        for _, alike in groupby((day for day in days if day <= last), _lowest_level):
            store.fetch(files, alike, _run_request)
        if files.job.days_ahead:
            _fetch_ahead(store, files, last)
    files.note_missing()


def _fetch_ahead(store: datastores.DataStore, own_runs: HourlyFiles, last: date) -> None:
    """The newest run stands in for the days whose own runs are not out. The catalogue may list a run too early."""
    failures = own_runs.job.failures
    for run in (last, last - ONE_DAY):
        files = replace(own_runs, prefix=f"{own_runs.prefix}_ahead", run=datetime.combine(run, time()))
        days = {day for day in own_runs.lacking() if 0 < (day - run).days <= _WHOLE_DAYS_AHEAD}
        store.fetch(files, days.intersection(files.lacking()), partial(_run_request, run=run))
        if days.isdisjoint(files.lacking()) or files.job.failures != failures:
            return


def fetch_emissions(job: FetchJob, settings: EmissionSettings) -> None:
    """Each year of the period, or the nearest that the inventory has. The store cuts no area from these."""

    def name(species: str, year: int) -> str:
        return f"CAMS-GLOB-ANT_{settings.version}_{species.replace('_', '-')}_{year}.nc"

    def write(order: datastores.Order, target: Path) -> None:
        with store.collecting(order), store.files(order) as paths:
            paths[0].replace(target)

    years = {day.year for day in job.days}
    if all(job.holds(name(species, year)) for species in settings.species for year in years):
        return
    store = datastores.DataStore(job, settings)
    inventory = {"source": ["anthropogenic"], "version": [settings.version]}
    if not (offered := sorted(map(int, store.choices("year", inventory)))):
        raise FetchError(f"{store.site} has no anthropogenic inventory of version {settings.version!r}. Set version.")
    nearest = sorted({min(max(year, offered[0]), offered[-1]) for year in years})
    orders = {
        name(each, year): datastores.Order({**inventory, "variable": [each], "year": [str(year)]})
        for year in nearest
        for each in settings.species
        if not job.holds(name(each, year))
    }
    store.upcoming = list(orders.values())
    job.fetch((Download(file, partial(write, order)) for file, order in orders.items()), threads=1)


def _lowest_level(day: date) -> int:
    return 137 if day >= _FIRST_DAY_OF_137_LEVELS else 60


def _run_request(days: Sequence[date], variables: Sequence[str], run: date | None = None) -> datastores.Request:
    """The days from one `run`, or else each from its own."""
    of_gases = variables[0] in _GASES
    starts = [24 * (day - run).days for day in days] if run else [0]
    return {
        "variable": [(_AEROSOLS | _GASES)[name] for name in variables],
        **({"model_level": [str(_lowest_level(days[0]))]} if of_gases else {}),
        "date": [f"{first}/{last}" for first, last in runs_of([run] if run else days)],
        "time": ["00:00"],
        "leadtime_hour": [str(start + hour) for start in starts for hour in range(0, 24, 3 if of_gases else 1)],
        "type": ["forecast"],
        "data_format": "netcdf_zip",
    }
