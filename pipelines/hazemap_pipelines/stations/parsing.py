"""A table of readings, in any format, to records."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from hazemap.errors import InputError
from hazemap_pipelines.stations import clock, contents
from hazemap_pipelines.stations.contents import Labels
from hazemap_pipelines.stations.fields import Fields, combinations
from hazemap_pipelines.stations.formats import CPCB_FILE, Format
from hazemap_pipelines.stations.names import names_in, tell_apart
from hazemap_pipelines.stations.records import SLOTS_A_DAY, Instrument, Position, Records
from hazemap_pipelines.stations.units import by_mass, unit_factors
from hazemap_pipelines.tables.dates import MINUTES_A_DAY
from hazemap_pipelines.tables.frames import coordinates, degrees
from hazemap_pipelines.tables.table import Column, station_key

Mask = NDArray[np.bool_]

_HOUR_OR_DATE = re.compile(r"(?i)[hd]?[0-3]?\d([h时日]?$|[:/.-])|20\d\d[-/年]")


@dataclass(frozen=True)
class _Timing:
    """When the dated rows of a table were measured."""

    dated: Mask
    slots: NDArray[np.int32]
    daily: bool
    spans: NDArray[np.int64] | None
    """Minutes from start to end, where the table gives both."""


def parse_table(fields: Fields) -> Records:
    whole, fields = fields, fields.only(fields.chosen_rows())
    table, pollutant, name = fields.table, fields.pollutant, fields.pollutant.name
    wide = fields.options.layout == "wide"
    if wide:
        indices, labels = contents.station_columns(fields)
        contents.refuse_dropped_columns(fields)
        cells = table.block(indices, "of a station")
    else:
        remedy, index = fields.remedy("value"), fields.index("value")
        if fields.index("time") is None and None not in (fields.index("lon"), fields.index("lat")):
            remedy = "If it is a list of sites, name it in sites (--sites)."
        elif index is None and sum(map(bool, map(_HOUR_OR_DATE.match, table.names))) >= 24:
            remedy = "If hours or days run across the columns, give each of them a row instead."
        indices = np.array([table.require(name, remedy=remedy) if index is None else index])
        cells = table.column(indices[0])
    is_from_aqicn = fields.file_stem.endswith("-air-quality") and table.names[:2] == ("date", "pm25")
    if is_from_aqicn and not fields.named.get("value"):
        raise InputError(
            f"{table.source} looks like a download from aqicn.org, whose {name} is an air quality index. Give "
            f'concentrations or, if these are in µg/m³, set columns.{name} = "{name}" (--column {name}={name}).'
        )
    if not cells.codes.size:
        measured = whole.column("parameter")
        return Records(other_parameters=measured.distinct[:20] if measured else [])
    # From here on a long table is a wide one with a single column.
    values, junk = _concentrations(cells)
    values, junk = values.reshape(len(table.rows), -1), junk.reshape(len(table.rows), -1)
    present = ~np.isnan(values)
    flagged = fields.flagged_rows()
    used = present.any(axis=1) & ~flagged
    if not present.any() and junk.mean() > 0.5 and len(junk) > 24:
        first = junk.any(axis=0).argmax()
        cause = f"is not a number, nor is any other. {fields.remedy('value')}"
        table.column(indices[first]).refuse(junk[:, first], cause)
    factors = unit_factors(fields, indices, values, used)
    if (factors != 1).any():  # codes stay as they are written, for screening to find
        values = np.where(np.isin(values, pollutant.sentinels), values, values * factors)

    if wide:
        row_instrument = np.zeros(len(values), np.int32)
        instrument = np.arange(len(labels), dtype=np.int32)[None]
    else:
        row_instrument, labels = _instruments(fields, used)
        instrument = row_instrument[:, None]
    timing = _timing(fields, row_instrument, used)
    per_row = present.sum(axis=1)
    counts = Counter(
        not_a_number=int(np.count_nonzero(junk[timing.dated])),
        flagged=int(per_row[flagged].sum()),
        undated=int(per_row[~flagged & ~timing.dated].sum()),
    )
    counts["readings"] = int(per_row.sum()) + counts["not_a_number"]
    if pollutant.daily_statistic != "mean":
        heading = table.names[indices[0]]
        if contents.says_eight_hours(fields, heading):
            if not timing.daily:
                raise InputError(f"{table.source} has running 8-hour means of {pollutant.label}. Give hourly values.")
        elif timing.daily and not getattr(fields.options.columns, name):
            if not wide and (better := contents.eight_hour_heading(fields)):
                return parse_table(replace(fields, named=fields.named | {"value": better}))
            if contents.says_daily_mean(fields, heading):
                return Records(counts=Counter(readings=counts["readings"], daily_mean=counts["readings"]))
    used &= timing.dated
    if not wide:
        unnamed = np.array([not station for station, _ in labels])[row_instrument]
        if unnamed.any() and (column := fields.column("station")):
            column.refuse(used & unnamed, "names no station. Fill it in on every row.")
        if fields.format == Format():
            _refuse_mixed_series(fields, row_instrument[used], timing.slots[used], values[used, 0])

    values[~used] = np.nan
    listed = timing.dated & (used | (timing.spans is None or timing.spans <= SLOTS_A_DAY))
    if not wide:
        listed &= ~unnamed | used
    width = values.shape[1]
    standard = bool(fields.options.standard_conditions) and by_mass(factors, pollutant)
    records = Records(
        _described(labels, timing.daily, standard, fields.format.low_cost, whole.low_cost_stations()),
        np.broadcast_to(instrument, values.shape)[listed].ravel(),
        timing.slots[listed].repeat(width),
        values[listed].astype(np.float32).ravel(),
        _hours(fields, timing, used)[listed].repeat(width),
        [] if wide else _positions(fields, labels, row_instrument, timing.slots, used),
        counts,
        names={} if wide else _names(fields, labels, row_instrument, used),
    )
    if timing.daily or timing.spans is None:
        return records
    return _hour_by_hour(records, timing.spans[listed].repeat(width))


def _concentrations(cells: Column) -> tuple[NDArray[np.float64], Mask]:
    """`<5` counts as 2.5, since leaving out the readings below a limit of detection would raise the mean."""
    values, junk = cells.numbers()
    if not junk.any():
        return values, junk
    limits = pc.utf8_ltrim(cells.texts, "<＜≤ ")
    values, junk = replace(cells, texts=limits).numbers()
    return np.where(np.asarray(pc.not_equal(limits, cells.texts))[cells.codes], values / 2, values), junk


@lru_cache(maxsize=16)
def _described(
    labels: Labels, daily: bool, standard: bool, low_cost: bool, sensors: frozenset[str]
) -> list[Instrument]:
    return [Instrument(name, label, daily, standard, low_cost=low_cost or name in sensors) for name, label in labels]


def _instruments(fields: Fields, used: Mask) -> tuple[NDArray[np.int32], Labels]:
    """Each row's instrument, as a code into pairs of station and label."""
    stations = fields.stations()
    station, names = (np.zeros(len(used), np.intp), [stations]) if isinstance(stations, str) else stations
    if not fields.format.station_parts:
        station, names = tell_apart(fields, station, names, used)
    # AQS numbers instruments within each parameter code.
    code = fields.table.find("parameter code", "aqs parameter code")
    parts = [part for part in (fields.column("instrument"), code is not None and fields.table.column(code)) if part]
    codes, first = combinations([station, *(part.codes for part in parts)])
    labels = [(names[station[row]], " ".join(part.distinct[part.codes[row]] for part in parts)) for row in first]
    return codes.astype(np.int32), tuple(labels)


def _timing(fields: Fields, instrument: NDArray[np.int32], used: Mask) -> _Timing:
    options, source = fields.options, fields.table.source
    stamps, stamp_zone = fields.times(used)
    dated = ~np.isnan(stamps.minutes)
    if used.any() and not dated.any():
        raise InputError(f"{source} has readings but no dates. {fields.remedy('time')}")
    wall, offsets = stamps.minutes[dated].astype(np.int64), stamps.offsets[dated]
    spans = None
    if fields.index("end") != fields.index("time") and (ends := fields.column("end")):
        end = fields.stamps(ends, used)
        clock_change = np.nan_to_num(end.offsets - stamps.offsets)
        spans = np.nan_to_num(end.minutes - stamps.minutes - clock_change).astype(np.int64)
        ends.refuse(
            used & (spans > SLOTS_A_DAY),
            "is more than a day after the start. Give hourly or daily readings, or choose their rows with where.",
        )
    if options.interval:
        daily = options.interval == "day"
    elif spans is not None and spans.any():
        daily = bool(np.median(spans[spans != 0]) > MINUTES_A_DAY / 2)
    else:
        daily = not stamps.has_clock or clock.looks_daily(wall)
    if not (daily or stamps.has_clock) and len(np.unique(wall)) > 1:
        raise InputError(f"{source} has dates without hours. {fields.remedy('hour')}")
    if daily and not options.interval and clock.looks_monthly(wall):
        raise InputError(
            f'{source} has one value a month. If each is of one day, set interval = "day" (--interval day).'
        )

    as_written = daily and not (wall % MINUTES_A_DAY).any()
    ending = stamps.ending or (
        not daily and (fields.format.hour_ending or (fields.format == Format() and clock.closes_days(wall)))
    )
    if (
        spans is None
        and (options.stamps == "end" or (ending and not options.stamps))
        and (stamps.has_clock or not daily)
    ):
        wall -= 1
    elif spans is not None and daily:  # a day that is stamped in another zone, or sampled from morning to morning
        wall += spans[dated] // 2
    day_zone = fields.day_zone or fields.own_zone()
    if as_written:
        stamp_zone = day_zone = None
    elif not day_zone and not fields.format.local_stamps and _in_utc(offsets, stamp_zone):
        raise InputError(f"{source} is stamped in UTC. Say in which zone the days are, as in --timezone Asia/Shanghai.")
    slots = np.zeros(len(dated), np.int32)
    slots[dated] = clock.local_slots(wall, offsets, instrument[dated], stamp_zone, day_zone)
    return _Timing(dated, slots - slots % SLOTS_A_DAY if daily else slots, daily, spans)


def _in_utc(offsets: NDArray[np.float64], stamp_zone: tzinfo | None) -> bool:
    unstated_utc = stamp_zone is not None and stamp_zone.tzname(datetime.now(UTC)) == "UTC"
    return bool(offsets.size and np.where(np.isnan(offsets), unstated_utc, offsets == 0).all())


def _hours(fields: Fields, timing: _Timing, used: Mask) -> NDArray[np.uint8]:
    hours = np.full(len(timing.slots), 24.0 if timing.daily else 1.0)
    if timing.daily:
        if timing.spans is not None:
            hours = np.where(timing.spans > 0, np.round(timing.spans / 60), hours)
        if column := fields.column("hours"):
            stated = column.numbers()[0]
            column.refuse((stated < 0) | (stated > 25), "is not a number of hours in a day.")
            hours = np.where(np.isnan(stated) | ~used, hours, stated)
    return hours.astype(np.uint8)


def _hour_by_hour(records: Records, spans: NDArray[np.int64]) -> Records:
    """Let a mean of several hours stand for each of them."""
    copies, measured = np.maximum(spans // 60, 1), ~np.isnan(records.value)
    if (copies == 1).all():
        return records
    later = np.arange(copies.sum()) - (np.cumsum(copies) - copies).repeat(copies)
    day, minute = np.divmod(records.slot.repeat(copies), SLOTS_A_DAY)
    extra_days, minute = np.where(later > 0, np.divmod(minute + 60 * later, MINUTES_A_DAY), (0 * day, minute))
    return replace(
        records,
        instruments=[each._replace(span=int(copies[measured].max(initial=1))) for each in records.instruments],
        instrument=records.instrument.repeat(copies),
        slot=((day + extra_days) * SLOTS_A_DAY + minute).astype(np.int32),
        value=records.value.repeat(copies),
        hours=records.hours.repeat(copies),
        counts=records.counts + Counter(readings=int((copies[measured] - 1).sum())),
    )


def _names(fields: Fields, labels: Labels, instrument: NDArray[np.int32], used: Mask) -> dict[str, str]:
    """Each station's name in its last row or, from CPCB's repository, in the name of its file."""
    rows = np.flatnonzero(used)
    rows = rows[~pd.Index(instrument[rows]).duplicated("last")]
    other_roles = (*fields.options.where, *fields.named.values())
    names = names_in(fields.table, rows, fields.named.get("name"), fields.remedy("name"), other_roles)
    in_file_name = match[2].replace("_", " ") if (match := CPCB_FILE.match(fields.file_stem)) and match[2] else ""
    pairs = zip(instrument[rows], names, strict=True)
    return {station_key(labels[number][0]): name or in_file_name for number, name in pairs if name or in_file_name}


def _positions(
    fields: Fields, labels: Labels, instrument: NDArray[np.int32], slots: NDArray[np.int32], used: Mask
) -> list[Position]:
    """Where each instrument stands on its first day, and whenever that changes."""
    if (east := fields.index("lon")) is None or (north := fields.index("lat")) is None:
        return []
    table = fields.table.only(used)
    lon, lat = coordinates(table.column(east), table.column(north))
    days = pd.DataFrame({"instrument": instrument[used], "day": slots[used] // SLOTS_A_DAY, "lon": lon, "lat": lat})
    days = days.dropna()
    days = days.drop_duplicates(["instrument", "day"]).sort_values(["instrument", "day"])
    moves = days[days[["instrument", "lon", "lat"]].diff().ne(0).any(axis=1)]
    moves = moves.assign(until=days["day"].groupby(days.index.isin(moves.index).cumsum()).max().to_numpy())
    found = [Position(labels[number][0], *rest) for number, *rest in moves.itertuples(index=False)]
    # The hours of an instrument whose readings are all blank still count for the region that it stands in.
    blank = ~np.isin(instrument, instrument[used]) & ~pd.Index(instrument).duplicated()
    table = fields.table.only(blank)
    places = zip(
        instrument[blank], degrees(table.column(east), "EW")[0], degrees(table.column(north), "NS")[0], strict=True
    )
    return found + [
        Position(labels[number][0], 0, float(x), float(y)) for number, x, y in places if abs(x) <= 180 and abs(y) <= 90
    ]


def _refuse_mixed_series(
    fields: Fields, instrument: NDArray[np.int32], slots: NDArray[np.int32], values: NDArray[np.float64]
) -> None:
    """Many different values for one time mean that a column which tells them apart went unrecognised."""
    distinct = pd.DataFrame({"instrument": instrument, "slot": slots, "value": values}).drop_duplicates()
    clashes = int(distinct.duplicated(["instrument", "slot"]).sum())
    if clashes <= max(0.1 * len(distinct), 1):
        return
    roles = {
        "station": isinstance(fields.stations(), str),
        "parameter": not (fields.names_pollutant or fields.options.where) and fields.index("parameter") is None,
        "hour": not (slots % SLOTS_A_DAY).any() and clashes > 0.75 * len(distinct) and not fields.options.interval,
    }
    if missing := [role for role, unknown in roles.items() if unknown]:
        raise InputError(
            f"{fields.table.source} has several values for the same station and time, and no column was recognised "
            f"as the {' or '.join(missing)}. {fields.remedy(missing[0])} If they come from co-located instruments, "
            "name columns.instrument."
        )
