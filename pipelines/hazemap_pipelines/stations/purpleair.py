"""PurpleAir's raw channels to hourly values, with the US EPA's correction and its rules of rejection."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from hazemap.errors import InputError
from hazemap.pollutants import PM10, PM25, Pollutant
from hazemap_pipelines.stations.layouts import Named, columns_of, stacked, without_readings
from hazemap_pipelines.stations.spellings import mentions
from hazemap_pipelines.tables.containers import stem_of
from hazemap_pipelines.tables.frames import ISO_DATES
from hazemap_pipelines.tables.table import STATION_NAMES, Column, Table, name_key

Floats = NDArray[np.float64]

TIME_NAMES = ("UTCDateTime", "time_stamp", "created_at", "datetime", "time", "date")
RAW_NAMES = tuple(f"pm2.5_{scale}{channel}" for scale in ("atm", "cf_1") for channel in ("", "_a"))
LEAST_SHARE = 0.9
CHANNELS_APART, CHANNELS_APART_SHARE = 5, 0.7

_SERIES = {PM25.name: ("pm2.5_atm", "pm2.5_cf_1"), PM10.name: ("pm10.0_atm", "pm10.0_cf_1")}
_SENSOR_NAMES = ("sensor_index", "mac_address", "sensor id", *STATION_NAMES, "id", "name")
_HUMIDITY = ("humidity", "humidity_a", "current_humidity", "relative humidity", "rh")
_CORRECTED = re.compile(r"pm25.*(epa|corr)|(epa|corr).*pm25")
# The download tool's "1234 2024-01-01 ...", and the older "Name (outside) (37.1 -122.2) Primary ...".
_FILE_NAME = re.compile(r"(\d+) \d{4}-\d\d-\d\d |(.+?) \((?:outside|inside|undefined)\) \((\S+) (\S+)\)")


def corrected_atm(x: Floats, humidity: Floats) -> Floats:
    """EPA's correction, as extended to smoke, of the mean of both channels' `atm` values."""
    to_middle, to_high = np.clip((x - 30) / 20, 0, 1), np.clip((x - 210) / 50, 0, 1)
    linear = (0.524 + to_middle * (0.786 - 0.524)) * x - 0.0862 * humidity + 5.75
    return np.asarray((1 - to_high) * linear + to_high * (2.966 + 0.69 * x + 0.000884 * x**2))


def corrected_cf_1(x: Floats, humidity: Floats) -> Floats:
    """Its older form, for files that have only `cf_1` values."""
    return np.where(x <= 343, 0.52 * x - 0.086 * humidity + 5.75, 0.46 * x + 0.000393 * x**2 + 2.97)


def hourly(table: Table, pollutant: Pollutant, named: Named) -> Table:
    """A row for each sensor and hour. Values that are no raw channel's pass as they are."""
    if not (series := _SERIES.get(pollutant.name)):
        return without_readings(table, pollutant)
    if not (chosen := named.get("value")) and pollutant.name == PM25.name:
        chosen = next((name for name in table.names if _CORRECTED.search(name_key(name))), None)
    raw = [name for name in series if table.has(name) or table.has(f"{name}_a")]
    raw = [name for name in raw if not chosen or name_key(chosen).rstrip("ab") == name_key(name)]
    times = (named["time"],) if "time" in named else TIME_NAMES
    time = table.column(table.require(*times, remedy="Name the right one in columns.time (--column time=NAME)."))
    described = _described(table, named)
    if not raw:
        names = (chosen,) if chosen else (pollutant.name, f"{pollutant.name}_alt")
        if not chosen and table.find(*names) is None:
            return without_readings(table, pollutant)
        own = table.column(table.require(*names, remedy=f"Correct columns.{pollutant.name}."))
        return stacked(table, [described | {pollutant.label if mentions(own.name, pollutant) else own.name: own}])

    first = table.require(f"{raw[0]}_a", raw[0])
    a, b = (table.column(index).numbers()[0] for index in (first, table.require(f"{raw[0]}_b", table.names[first])))
    humidity = np.zeros(len(a))
    if pollutant.name == PM25.name:
        if (index := table.find(*_HUMIDITY)) is None:
            raise InputError(
                f"{table.source} has PurpleAir's raw values but no humidity, which EPA's correction needs. Download it "
                "with the field humidity. If it is a channel B by itself, leave it out of files; if its values are "
                "corrected already, head them pm2.5_corrected."
            )
        humidity = table.column(index).numbers()[0]
        humidity[(humidity < 0) | (humidity > 100)] = np.nan
    stamps = time.stamps(ISO_DATES)
    numeric = time.where(re.compile(r"\d").search)
    time.refuse(np.isnan(stamps.minutes) & np.isfinite(a) & numeric, "is not a date. Write 2021-04-13 07:00.")
    sensor = described["station"].codes if isinstance(described["station"], Column) else 0
    utc = stamps.minutes - np.nan_to_num(stamps.offsets)
    rows = pd.DataFrame(
        {"sensor": sensor, "utc": utc, "hour": utc - stamps.minutes % 60, "a": a, "b": b, "rh": humidity}
    )
    if rows.drop_duplicates().duplicated(["sensor", "utc"]).mean() > 0.1:
        raise InputError(
            f"{table.source} has several values for the same sensor and time. Name the column that tells its sensors "
            "apart in columns.station (--column station=NAME)."
        )
    hours = _hours(rows)
    x, apart = (hours["a"] + hours["b"]).to_numpy() / 2, (hours["a"] - hours["b"]).abs().to_numpy()
    sound = hours["complete"].to_numpy() & ~((apart > CHANNELS_APART) & (apart > CHANNELS_APART_SHARE * x))
    if pollutant.name == PM25.name:
        x = (corrected_atm if raw[0] == series[0] else corrected_cf_1)(x, hours["rh"].to_numpy())
    x = np.where(np.isnan(x), hours["any"], x)  # so that a rejected hour is counted

    table = replace(table, rows=table.rows[hours["row"].to_numpy()])
    block = _described(table, named)
    for name, texts in {pollutant.label: np.char.mod("%.4f", x), "valid": np.char.mod("%d", sound)}.items():
        block[name] = Column(table, name, np.arange(len(hours)), pa.array(texts.tolist(), pa.string()))
    return stacked(table, [block])


def _hours(rows: pd.DataFrame) -> pd.DataFrame:
    """Each sensor's hourly means over the rows that have all their values, and whether those are enough."""
    rows = rows.dropna(subset="utc").assign(any=rows[["a", "b"]].max(axis=1), row=rows.index.to_series())
    rows = rows.drop_duplicates(["sensor", "utc", "a", "b"]).sort_values(["sensor", "utc"])
    step = rows.groupby("sensor")["utc"].diff()
    # The usual minutes between a sensor's rows. A mean of an hour or more stands alone.
    rows["step"] = step.where(step > 0).groupby(rows["sensor"]).transform("median").fillna(60)
    rows.loc[rows[["a", "b", "rh"]].isna().any(axis=1), ["a", "b", "rh"]] = np.nan
    groups = rows.groupby(["sensor", "hour"])
    hours = groups[["a", "b", "rh", "any", "step"]].mean().assign(row=groups["row"].first())
    return hours.assign(complete=groups["a"].count() * hours["step"] >= LEAST_SHARE * 60)


def _described(table: Table, named: Named) -> dict[str, Column | str]:
    """The columns that hold no particles, with which sensor each row is from, where it stands and whether indoors."""
    stem = stem_of(table.source)
    match = _FILE_NAME.match(stem)
    found: dict[str, Column | str] = {"station": (match[1] or match[2]) if match else stem}
    found |= {"lon": match[4], "lat": match[3]} if match and match[3] else {}
    found |= {"location_type": "1"} if "(inside)" in stem else {}
    ids = (named["station"],) if "station" in named else _SENSOR_NAMES
    if (index := table.find(*ids)) is not None:
        found["station"] = table.column(index)
    others = [at for at in range(len(table.names)) if re.search(r"pm\d|^station$", table.key(at))]
    return found | columns_of(table, without=others)
