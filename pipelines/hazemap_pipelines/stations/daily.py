"""Networks of stations to one table of daily means."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, tzinfo

import numpy as np
import pandas as pd

from hazemap.errors import InputError
from hazemap.fingerprint import fingerprint
from hazemap.periods import day_number
from hazemap.pollutants import Pollutant
from hazemap.project import STATIONS
from hazemap_pipelines.stations.exclusions import excluded
from hazemap_pipelines.stations.inputs import NetworkFiles
from hazemap_pipelines.stations.network import Scope, screen_network
from hazemap_pipelines.stations.records import FAR_APART_DEGREES, LAST_HOURS, SLOTS_A_DAY, Records
from hazemap_pipelines.stations.report import ScreeningReport, StationData, StationDays
from hazemap_pipelines.stations.settings import NetworkSettings
from hazemap_pipelines.stations.sites import Sites
from hazemap_pipelines.tables.table import station_key
from hazemap_pipelines.workers import usable_cores

AMBIENT_FROM = date(2018, 9, 1)
# China gave gases at 273 K before that day, and at 298 K since. The pressure is the same.
GAS_FACTOR = 273.15 / 298.15
MAX_THREADS = 4


def station_days(
    networks: Sequence[NetworkFiles], pollutant: Pollutant, day_zone: tzinfo | None, scope: Scope | None = None
) -> StationData:
    """Read and screen every network. Without a scope, stations that lack coordinates are kept."""
    report, failures, frames, by_network = ScreeningReport(pollutant.label), [], [], []
    names: dict[str, str] = {}
    settings = [network.settings for network in networks]
    with ThreadPoolExecutor(min(usable_cores(), MAX_THREADS)) as threads:
        screened = [screen_network(network, pollutant, day_zone, scope, threads) for network in networks]
    for number, (network, (means, sites)) in enumerate(zip(settings, screened, strict=True)):
        days = _instrument_days(means, sites, network, pollutant)
        days["network"] = f"{STATIONS}.{number + 1}" if len(networks) > 1 else STATIONS
        chosen = excluded(days, network, [*sites.stations, *means.other_stations], means.names)
        report.counts["excluded"] += int(days["value"][chosen].count())
        if lacking := bool(means.other_stations and not means.counts["readings"]):
            report.without_pollutant.append(network.label(number))
        near = scope.contains(days["lon"], days["lat"]) if scope else slice(None)
        monitors = days[near].dropna(subset="value").groupby("date")["station"].nunique()
        by_network.append(None if lacking else _by_day(monitors))
        days.loc[chosen, "value"] = np.nan
        report.lacking_coordinates += list(days["station"][days["lon"].isna() & days["value"].notna()].unique())
        frames.append(days[near])
        names = _names(days, means, network.prefix) | names
        report.counts.update(means.counts)
        failures += means.failures
    if len(networks) > 1:
        from hazemap_pipelines.stations.agreement import check_agreement  # scipy is slow to import

        check_agreement(settings, [frame[~frame["low_cost"]] for frame in frames], pollutant)
    report.lacking_coordinates = sorted(set(report.lacking_coordinates))
    days = pd.concat([frame[frame["value"].notna()] for frame in frames], ignore_index=True)
    daily = _merge_colocated(days.astype({"station": "category"}))
    report.counts.update(colocated=len(days) - len(daily), station_days=len(daily), stations=daily["station"].nunique())
    report.counts["low_cost"] = int(daily["low_cost"].sum())
    names = {station: names[station] for station in daily["station"].unique() if station in names}
    daily = daily.astype({"station": str})
    by_station = pd.concat([frame.groupby(["date", "station"], observed=True)["hours"].max() for frame in frames])
    listed_hours, by_date = _by_day(by_station.groupby("date").sum()), daily.groupby("date")
    counts, hours = _by_day(by_date.size()), _by_day(by_date["hours"].sum())
    references = _by_day(daily[~daily["low_cost"]].groupby("date").size())
    described = StationDays(_fingerprints(daily), counts, failures, hours, listed_hours, by_network, references)
    return StationData(daily.rename(columns={"value": pollutant.name}), described, report, names)


def _fingerprints(daily: pd.DataFrame) -> dict[date, str]:
    # A sensor's reading depends on the network that it is calibrated with.
    names = daily["station"].mask(daily["low_cost"], daily["network"] + "\0" + daily["station"]).to_numpy(object)
    numbers = daily[["lon", "lat", "value", "standard_conditions"]].to_numpy(float)
    by_day = sorted((date.fromisoformat(str(day)[:10]), rows) for day, rows in daily.groupby("date").indices.items())
    return {day: fingerprint(names[rows].tolist(), numbers[rows].tobytes()) for day, rows in by_day}


def _by_day(numbers: "pd.Series[int]") -> dict[date, int]:
    return dict(zip(pd.DatetimeIndex(numbers.index).date, numbers.tolist(), strict=True))


def _names(days: pd.DataFrame, means: Records, prefix: str) -> dict[str, str]:
    keys = {station: station_key(station.removeprefix(prefix)) for station in days["station"].cat.categories}
    return {station: means.names[key] for station, key in keys.items() if station_key(means.names.get(key, key)) != key}


def _instrument_days(means: Records, sites: Sites, settings: NetworkSettings, pollutant: Pollutant) -> pd.DataFrame:
    spelling: dict[str, str] = {}
    named = [spelling.setdefault(station_key(each.station), each.station) for each in means.instruments]
    names, station_of = np.unique(np.array(named, object), return_inverse=True)
    station, day = station_of[means.instrument], means.slot.astype(np.int64) // SLOTS_A_DAY
    lon, lat = sites.locate(names.tolist(), station, day)
    standard = np.array([each.standard_conditions for each in means.instruments], bool)[means.instrument]
    standard &= day < day_number(AMBIENT_FROM)
    # Not each of a sensor's files need show what it is.
    low_cost = np.isin(station, station_of[np.array([each.low_cost for each in means.instruments], bool)])
    values = np.array([means.arrays.get(name, means.value) for name in ("value", *LAST_HOURS)], np.float64)
    if pollutant.molar_mass:  # particles need the day's weather, and are converted where that is known
        values[:, standard] *= GAS_FACTOR
        standard[:] = False
    return pd.DataFrame(
        {
            "station": pd.Categorical.from_codes(station, pd.Index(settings.prefix + names, dtype=str)),
            "date": day.astype("datetime64[D]").astype("datetime64[ns]"),
            "lon": lon,
            "lat": lat,
            "value": values[0],
            "hours": means.hours.astype(np.int64),
            "standard_conditions": standard,
            "low_cost": settings.grade == "low-cost" if settings.grade else low_cost,
            **dict(zip(LAST_HOURS, values[1:].clip(0), strict=True)),
            "by_place": settings.screen,
        }
    )


def _merge_colocated(days: pd.DataFrame) -> pd.DataFrame:
    """One row for each station and day. Stations of one grade within about 10 m become one, under the first name."""
    place = [np.rint(days[axis] * 1e4).where(days["by_place"]) for axis in ("lon", "lat")]
    codes = days["station"].cat.codes
    first_name = codes.groupby([*place, days["low_cost"]]).transform("min").fillna(codes).astype(int)
    days = days.assign(station=pd.Categorical.from_codes(first_name, days["station"].cat.categories))
    groups = days.drop(columns="by_place").groupby(["station", "date"], observed=True)
    compared = groups[["lon", "lat", "low_cost"]]
    spread = compared.max().astype(float) - compared.min().astype(float)
    apart = np.hypot(spread["lon"], spread["lat"]) > FAR_APART_DEGREES
    if len(clashes := spread.index[apart | (spread["low_cost"] > 0)]):
        raise InputError(
            f"Two networks have a station {clashes[0][0]!r} in different places or of different grades. "
            "Tell them apart with stations.prefix in hazemap.toml."
        )
    mean = groups["value"].sum() / groups.size()
    return (
        groups.first(skipna=False)
        .assign(value=mean.clip(lower=0).round(4), hours=groups["hours"].max(), **groups[list(LAST_HOURS)].mean())
        .reset_index()
    )
