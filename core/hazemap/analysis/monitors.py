"""The health of each monitor, from the readings and held-out estimates that the published days record."""

from collections.abc import Iterable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.archive.catalogue import Catalogue
from hazemap.archive.reader import Archive
from hazemap.pollutants import POLLUTANTS, Pollutant

_RECENT_DAYS = 5
_FEWEST_EARLIER_DAYS = 5


def published_readings(archive: Archive, catalogue: Catalogue, days: Iterable[date]) -> pd.DataFrame:
    """A row for each monitor and published day, in order of date."""
    editions = {day: catalogue.edition(day) for day in days if day in catalogue.days}
    records = [at | {"date": day} for day, edition in editions.items() for at in archive.details(edition)["stations"]]
    return readings_table(records, POLLUTANTS[catalogue.product.name])


def monitor_places(archive: Archive, catalogue: Catalogue, days: Iterable[date]) -> NDArray[np.float64]:
    """Longitude and latitude of the monitors whose readings were used on some days, the margin's included."""
    records = (at for day in days for at in archive.details(catalogue.edition(day))["stations"])
    read = (at for at in records if at.get(catalogue.product.name) is not None)
    return np.array(sorted({(at["lon"], at["lat"]) for at in read if not at.get("set_aside")}), np.float64)


def readings_table(records: list[dict[str, Any]], pollutant: Pollutant) -> pd.DataFrame:
    """From the days' records of stations, each with its `date`."""
    numbers = ["lon", "lat", pollutant.name, "estimate", "expected"]
    table = pd.DataFrame(records, columns=["station", "name", "date", *numbers, "set_aside", "confined"])
    flags = {name: table[name].eq(True) for name in ("set_aside", "confined")}  # older records have neither
    return table.astype(dict.fromkeys(numbers, float)).assign(**flags)


def set_aside_readings(readings: pd.DataFrame, pollutant: Pollutant) -> pd.DataFrame:
    return readings.loc[readings["set_aside"], ["station", "name", "date", "lon", "lat", pollutant.name, "expected"]]


def monitor_health(readings: pd.DataFrame, pollutant: Pollutant) -> pd.DataFrame:
    """`bias` is reading minus estimate. `drift` is the percentage by which their ratio has lately changed."""
    stations, error = readings["station"], (readings[pollutant.name] - readings["estimate"]).mask(readings["set_aside"])
    read, estimated = pollutant.transform.to_logs(readings[[pollutant.name, "estimate"]].to_numpy().T)
    # Readings that were set aside count here: they are where a drift ends.
    ratio = pd.Series(read - estimated, readings.index)
    recent = readings.groupby("station").cumcount(ascending=False) < _RECENT_DAYS
    lately, earlier = (ratio.where(chosen).groupby(stations) for chosen in (recent, ~recent))
    drift = (lately.median() - earlier.median()).where(earlier.count() >= _FEWEST_EARLIER_DAYS)
    each = readings.groupby("station")
    columns = {name: each[name].last() for name in ("name", "lon", "lat")} | {
        "days": each.size(),
        "set_aside": each["set_aside"].sum(),
        "bias": error.groupby(stations).mean().round(pollutant.decimals),
        "drift": (100 * drift.map(np.expm1)).round(1),
        "rmse": ((error**2).groupby(stations).mean() ** 0.5).round(pollutant.decimals),
        "confined": each["confined"].sum(),
        "last_day": each["date"].last(),
    }
    return pd.DataFrame(columns).reset_index()
