"""Providers' formats, each as the settings that it spares the user."""

import re
from dataclasses import replace
from datetime import tzinfo
from functools import cache
from itertools import chain
from typing import Any

from hazemap.pollutants import POLLUTANTS, Pollutant
from hazemap_pipelines.stations import layouts, purpleair
from hazemap_pipelines.stations.fields import Fields
from hazemap_pipelines.stations.formats import ROLE_NAMES, USUAL_NAMES, Format, aqs_parts
from hazemap_pipelines.stations.settings import PLAIN, FileOptions
from hazemap_pipelines.stations.spellings import headings_of
from hazemap_pipelines.tables.cells import Sheet
from hazemap_pipelines.tables.table import STATION_NAMES, Table, known_names


def _aqs(site: str, maximum: str, pollutant: Pollutant) -> dict[str, Format]:
    durations: tuple[str, ...] = ("24 HOUR", "24-HR BLK AVG")
    columns = {"value": "Arithmetic Mean", "parameter": "Parameter Code"}
    # These rows repeat the day with its wildfires and dust storms taken out.
    never: dict[str, tuple[str, ...]] = {"Event Type": ("Excluded", "Events Excluded", "Concurred Events Excluded")}
    if pollutant.daily_statistic != "mean":
        durations, columns["value"] = ("8-HR RUN AVG BEGIN HOUR",), maximum
        never["Observation Count"] = tuple(map(str, range(13)))  # EPA needs 13 windows
    elif pollutant.molar_mass:
        durations, columns["hours"] = ("1 HOUR",), "Observation Count"
    daily = Format(
        (site, "Date Local", "Arithmetic Mean"),
        FileOptions(where={"Sample Duration": durations}, interval="day"),
        columns,
        aqs_parts(site),
        never=never,
        usual_order="month-first",
    )
    hourly = Format(
        (site, "Date GMT", "Sample Measurement"),
        FileOptions(interval="hour"),
        {"value": "Sample Measurement", "parameter": "Parameter Code"},
        aqs_parts(site),
        usual_order="month-first",
        utc_columns=("Date GMT", "Time GMT"),
    )
    return {f"AQS daily by {site}": daily, f"AQS hourly by {site}": hourly}


_CHINA = FileOptions(stamps="end", stamp_timezone="Asia/Shanghai", interval="hour", standard_conditions=True)
_CNEMC = Format(("date", "hour", "type"), _CHINA.model_copy(update={"layout": "wide"}))


_EEA_CODES = {"pm25": "6001", "pm10": "5", "no2": "8", "o3": "7", "so2": "1", "co": "10"}
_KOREAN = {
    "pm25": ("초미세먼지",),
    "pm10": ("미세먼지",),
    "no2": ("이산화질소",),
    "o3": ("오존",),
    "so2": ("아황산가스",),
    "co": ("일산화탄소", "이산화탄소"),  # some of Seoul's files say "dioxide"
}
_BY_VOLUME: dict[str, Any] = {"no2": "ppb", "o3": "ppb", "so2": "ppb", "co": "ppm"}
_OPENAQ_SENSORS = {
    "isMonitor": ("false",),
    "sensorType": ("low-cost sensor",),
    "provider": ("AirGradient", "PurpleAir", "Clarity", "HabitatMap", "Sensor.Community", "AirQo", "Senstate", "CMU"),
    "parameter": ("um003", "um005", "um010", "um025"),  # counts of particles, which only optical sensors report
}


def _europe(pollutant: Pollutant) -> dict[str, Format]:
    central, code = FileOptions(stamp_timezone="UTC+1"), _EEA_CODES[pollutant.name]
    codes = code, f"http://dd.eionet.europa.eu/vocabulary/aq/pollutant/{code}"
    return {
        "EEA Parquet": Format(
            ("Samplingpoint", "Pollutant", "Start", "End", "Value"),
            central,
            {"station": "Samplingpoint", "time": "Start", "end": "End"},
            codes=codes,
        ),
        "EEA CSV": Format(
            ("AirPollutant", "DatetimeBegin", "DatetimeEnd"),
            central,
            {
                "station": ("AirQualityStationEoICode", "AirQualityStation", "SamplingPoint"),
                "instrument": ("SamplingPoint",),
                "time": "DatetimeBegin",
                "end": "DatetimeEnd",
                "parameter": "AirPollutant",
                "unit": ("UnitOfMeasurement",),
            },
            codes=codes,
        ),
        "EEA up-to-date CSV": Format(
            ("value_datetime_begin", "value_datetime_end", "value_numeric"),
            central,
            {
                "instrument": ("samplingpoint_localid",),
                "time": "value_datetime_begin",
                "end": "value_datetime_end",
                "value": "value_numeric",
                "unit": ("value_unit",),
                "lon": ("samplingpoint_x",),
                "lat": ("samplingpoint_y",),
            },
        ),
        "UK-AIR": Format(
            options=FileOptions(stamp_timezone="UTC"),
            usual_order="day-first",
            local_stamps=True,
            shows=layouts.is_uk_air,
            laid_out=layouts.uk_air,
            hour_ending=True,
        ),
        "GIOŚ": Format(options=central, shows=layouts.is_gios, laid_out=layouts.gios, hour_ending=True),
        "Geod'air": Format(
            ("Date de début", "Polluant", "code site"),
            columns={
                "station": "code site",
                "name": ("nom site",),
                "instrument": ("discriminant",),
                "time": "Date de début",
                "end": ("Date de fin",),
                "parameter": "Polluant",
                "value": ("valeur", "valeur brute"),
                "unit": ("unité de mesure",),
            },
            usual_order="day-first",
            invalid={"code qualité": ("N",)},
        ),
    }


def _has_thai_stations(table: Table) -> bool:
    return 2 * sum(bool(re.fullmatch(r"(?i)\d{2,3}T", name)) for name in table.names[:9]) >= len(table.names[:9])


def _asia(pollutant: Pollutant) -> dict[str, Format]:
    korea = Format(
        options=FileOptions(stamp_timezone="Asia/Seoul", unit=dict.fromkeys(_BY_VOLUME, "ppm")),
        columns={
            "time": ("측정일시", "측정일자", "dataTime", "Measurement date"),
            "name": ("측정소명",),
        },
        headings=tuple(name + end for name in _KOREAN[pollutant.name] for end in (" 1시간", "농도", "")),
        hour_ending=True,
    )
    taiwan = Format(
        options=FileOptions(stamp_timezone="Asia/Taipei", unit=_BY_VOLUME),
        columns={
            "station": ("sitename", "測站"),  # the yearly files have no codes
            "time": ("monitordate", "datacreationdate", "publishtime"),
            "parameter": ("itemengname", "測項"),
            "unit": ("itemunit",),
        },
    )
    thailand = Format(options=FileOptions(stamp_timezone="Asia/Bangkok", unit=_BY_VOLUME), hour_ending=True)
    korean = (("측정일시",), ("측정일자",), ("dataTime", "pm10Value"), ("Measurement date", "Station code", "SO2"))
    return {
        **{f"AirKorea or Seoul by {marks[0]}": replace(korea, marks=marks) for marks in korean},
        "MOENV by item": replace(taiwan, marks=("itemengname", "monitordate"), laid_out=layouts.hours_across),
        "MOENV yearly": replace(taiwan, marks=("測站", "日期", "測項"), laid_out=layouts.hours_across),
        "MOENV by date": replace(taiwan, marks=("測站", "監測日期")),
        # An hour's values are published when it is over.
        **{
            f"MOENV by {time}": replace(taiwan, marks=("county", time), hour_ending=True)
            for time in ("datacreationdate", "publishtime")
        },
        "PCD Air4Thai": replace(thailand, marks=("DATETIMEDATA",), columns={"time": "DATETIMEDATA"}),
        "PCD hourly": replace(
            thailand,
            marks=("ปี/เดือน/วัน", "ชั่วโมง"),
            columns={"time": "ปี/เดือน/วัน", "hour": "ชั่วโมง"},
            date_form="yymmdd",
        ),
        "PCD daily": replace(
            thailand,
            marks=("Date",),
            options=thailand.options.model_copy(update={"layout": "wide"}),
            usual_order="day-first",
            shows=_has_thai_stations,
        ),
    }


def _sensors(pollutant: Pollutant) -> dict[str, Format]:
    community = Format(
        ("sensor_id", "sensor_type", "location", "timestamp"),
        FileOptions(stamp_timezone="UTC", interval="hour"),
        laid_out=layouts.outdoors,
        headings={"pm25": ("P2",), "pm10": ("P1",)}.get(pollutant.name, ()),
        low_cost=True,
    )
    purple = Format(
        columns={"time": purpleair.TIME_NAMES},
        laid_out=purpleair.hourly,
        invalid={"location_type": ("1", "inside")},
        low_cost=True,
    )
    return {
        "Sensor.Community": community,
        "Sensor.Community, abridged": replace(community, marks=("sensor_id", "timestamp", "P2")),
        **{f"PurpleAir by {mark}": replace(purple, marks=(mark,)) for mark in (*purpleair.RAW_NAMES, "sensor_index")},
    }


@cache
def _formats(pollutant: Pollutant) -> dict[str, Format]:
    mean, parameter = f"Daily Mean {pollutant.label} Concentration", f"{pollutant.label}-24hr"
    if pollutant.daily_statistic != "mean":
        mean, parameter = "Daily Max 8-hour Ozone Concentration", "OZONE-8HR"
    daily, openaq = FileOptions(interval="day"), Format(local_stamps=True, low_cost_signs=_OPENAQ_SENSORS)
    ending = replace(openaq, options=FileOptions(stamps="end"))
    return {
        "OpenAQ Explorer": replace(ending, marks=("location_id", "datetimeUtc", "datetimeLocal")),
        "OpenAQ archive": replace(ending, marks=("location_id", "location", "datetime", "parameter", "value")),
        "OpenAQ legacy": replace(ending, marks=("location", "utc", "local", "parameter")),
        "OpenAQ API": replace(
            openaq, marks=("datetimeFrom", "datetimeTo"), columns={"time": "datetimeFrom", "end": "datetimeTo"}
        ),
        # The files to download say "Site Num", and the API "site_number".
        **_aqs("Site Num", "1st Max Value", pollutant),
        **_aqs("Site Number", "First Max Value", pollutant),
        **{
            f"AirData by {site}": Format((site, mean), daily, {"value": mean}, ((site, 9),), usual_order="month-first")
            for site in ("Site ID", "AQS_SITE_ID")
        },
        "AirNow hourly": Format(
            ("AQSID", "ValidDate", "ValidTime"),
            FileOptions(stamp_timezone="UTC", interval="hour", date_order="month-first"),
            {"station": "AQSID", "time": "ValidDate", "hour": "ValidTime"},
        ),
        "AirNow daily": Format(
            ("AQSID", "ValidDate", "Averaging Period"),
            FileOptions(where={"Parameter": (parameter,)}, interval="day", date_order="month-first"),
            {"station": "AQSID", "time": "ValidDate"},
        ),
        # A year's file begins at 01:00 on 1 January, and the stamps are an hour later than in AirNow's hourly files.
        "AirNow embassy": Format(("Raw Conc.",), FileOptions(stamps="end", interval="hour"), {"value": "Raw Conc."}),
        "StateAir": Format(("Site", "Value", "QC Name"), FileOptions(interval="hour")),
        "CPCB portal": Format(("From Date", "To Date"), usual_order="day-first"),
        "CNEMC live": Format(("TimePoint", "StationCode", "PM2_5_24h"), _CHINA, {"time": "TimePoint"}),
        "Berkeley Earth": Format(("UTC Hour", "PM10_mask"), columns={"hour": "UTC Hour"}),
        "SINCA": Format(
            ("fecha", "Registros validados"),
            FileOptions(stamp_timezone="UTC-4", unit={"no2": "ppb", "o3": "ppb", "co": "ppm"}),
            laid_out=layouts.sinca,
            varying_units=("so2",),
            hour_ending=True,
        ),
        **_europe(pollutant),
        **_asia(pollutant),
        **_sensors(pollutant),
    }


# AirNow's HourlyData and daily_data files have no header, and are known by their first line.
_MISSING_HEADERS = {
    rb"\d\d/\d\d/\d\d\|\d\d:00\|": b"ValidDate|ValidTime|AQSID|SiteName|GMTOffset|Parameter|Unit|Value|Agency",
    rb"\d\d/\d\d/\d\d\|\w{9,12}\|[^|]*\|[^|]*\|[^|]*\|[-.\d]+\|\d+\|": (
        b"ValidDate|AQSID|SiteName|Parameter|Unit|Value|Averaging Period|Agency|AQI|Category|Latitude|Longitude|Code"
    ),
}

_BERKELEY_HEADER = re.compile(rb"(?m)^(% )?Year,? Month,? Day,? UTC ?Hour,? PM2\.5,? PM10_mask,? Retrospective")
_GIOS_HEADER = frozenset(["Kod stacji"])

_VALUE_NAMES = frozenset(chain(*map(headings_of, POLLUTANTS.values())))
HEADER_NAMES = ROLE_NAMES.union(
    _VALUE_NAMES, *(each.marks for pollutant in POLLUTANTS.values() for each in _formats(pollutant).values())
)
"""The names that show which row of a sheet is its header."""


def header_names(sheet: Sheet, usual: frozenset[str]) -> frozenset[str]:
    """Those that mark a sheet's header. GIOŚ has a row of pollutants below it, which the usual ones would choose."""
    corner = replace(sheet, codes=sheet.codes[:10, :3])
    return _GIOS_HEADER if known_names(corner, _GIOS_HEADER).any() else usual


def as_table(content: bytes) -> bytes:
    """A file's bytes, with the header that its provider leaves out or spaces differently, and without a last word."""
    for form, header in _MISSING_HEADERS.items():
        if re.match(form, content[:1000]):
            return header + b"\n" + content
    if found := _BERKELEY_HEADER.search(content[:2000]):
        return b"Year\tMonth\tDay\tUTC Hour\tPM2.5\tPM10_mask\tRetrospective" + content[found.end() :]
    return content.removesuffix(b"\nEnd")  # UK-AIR's, which would pass for a row that was cut short


def recognise(table: Table, stem: str, given: FileOptions, pollutant: Pollutant, day_zone: tzinfo | None) -> Fields:
    """A table with a reading in each row or cell, its format, and its options and columns under the user's own."""
    named = {"value" if role == pollutant.name else role: name for role, name in given.columns if name is not None}
    formats = _formats(pollutant).values()
    found = next(
        (each for each in formats if table.has(*each.marks) and (not each.shows or each.shows(table))), Format()
    )
    if table.has(*_CNEMC.marks) and given.layout != "long" and "value" not in named:
        signs_of_long = (*_VALUE_NAMES, *USUAL_NAMES["value"], *STATION_NAMES, *map(named.get, POLLUTANTS))
        found = found if any(name and table.has(name) for name in signs_of_long) else _CNEMC
    units = {
        name: unit
        for name, unit in found.options.unit.items()
        if PLAIN not in given.unit or name != given.own_pollutant
    }
    own = {name: value for name, value in given if value is not None}
    own |= {"where": found.options.where | given.where, "unit": units | given.unit}
    if found.laid_out and (long := found.laid_out(table, pollutant, named)) is not table:
        table, named, own["layout"] = long, {role: name for role, name in named.items() if long.has(name)}, None
    columns = {
        role: name
        for role, names in found.columns.items()
        if (name := names if isinstance(names, str) else next(filter(table.has, names), None))
    }
    return Fields(table, stem, pollutant, day_zone, found, found.options.model_copy(update=own), columns | named)
