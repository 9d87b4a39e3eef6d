"""The commented project file that `hazemap init` writes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from hazemap.grid import Bounds

Table = Mapping[str, Any]


@dataclass(frozen=True)
class RegionPreset:
    name: str
    box: Bounds
    sources: tuple[str, ...]
    weather: tuple[str, ...]


PRESETS = {
    "bth": RegionPreset(
        "Beijing-Tianjin-Hebei",
        (113.4, 36.0, 119.9, 42.7),
        ("maiac", "era5", "lst", "ndvi", "no2", "elevation", "land_cover", "population"),
        ("temperature", "humidity", "wind_speed", "pblh"),
    ),
    "eastern-china": RegionPreset(
        "Eastern China",
        (110.0, 27.0, 123.0, 41.0),
        ("maiac", "era5", "emissions", "ndvi", "elevation", "population"),
        ("pblh", "evaporation", "humidity", "pressure", "temperature", "wind_u", "wind_v"),
    ),
}
USUAL_SOURCES = ("maiac", "era5", "model_aerosol", "elevation", "land_cover", "population")
"""What a project without a preset fetches."""
_USUAL_WEATHER = ("temperature", "humidity", "wind_speed", "wind_u", "wind_v", "pblh", "precipitation")

_SOURCES = {
    "maiac": "MAIAC aerosol optical depth: MCD19A2 granules, or Earth Engine or AppEEARS exports.",
    "era5": "Hourly ERA5 single levels, netCDF or GRIB.",
    "lst": "Land surface temperature: MOD11A2 and its siblings.",
    "ndvi": "Vegetation: MOD13A2 and its siblings.",
    "no2": "TROPOMI tropospheric NO2: L2 swaths or gridded files.",
    "emissions": "CAMS monthly emissions of NH3, NOx, SO2 and VOC.",
    "model_aerosol": "CAMS or MERRA-2 aerosol and gases. Their AOD also helps to fill gaps in AOD.",
    "elevation": "Any elevation raster, in metres.",
    "land_cover": "Classes of land cover, such as ESA WorldCover's.",
    "population": "Population density, in people per km2. It also weights zonal means.",
}
_RASTER = 'A predictor of your own. If its values are classes, add resampling = "nearest".'
_DATUM = '"gcj02"  # for coordinates taken from Amap and other Chinese web maps'
_SITES = '"inputs/sites.csv"  # station, lon and lat, where the readings have none'

_TEMPLATE = """\
# A hazemap project. Paths are relative to this file; each may be a file, a folder, a glob or a list of them.
name = {name}
timezone = {timezone}  # a map shows one calendar day in this zone
pollutants = {pollutants}  # any of pm25, pm10, no2, o3, so2 and co that the readings hold
# aqi = "china"  # or "us-epa-2024" or "india": an index derived from them

[region]
{region}
# margin_km = 150  # monitors this far outside still inform the border

[period]
start = {start}
{end}  # later days are not mapped; without it, the project runs up to yesterday

# Hourly or daily readings. CNEMC, OpenAQ and US EPA files need no more settings.
[stations]
{stations}
# exclude = ["1001A", {{ station = "1002A", start = 2021-03-01, end = 2021-03-31 }}]  # faulty monitors and days

# Any subset of the sources will do, even none.
{sources}
# Any other GeoTIFF or netCDF, static or with a date in its name.
# [sources.my_predictor]
# kind = "raster"
# files = "inputs/my_predictor.tif"

# What `hazemap run` downloads first. Credentials come from the environment, never from this file.
{fetch}

[model]
preset = "default"

# Named areas for zonal means and reports.
{zones}

# [storage]
# archive = "archive"  # or "s3://BUCKET/PREFIX"; the same goes for features and models
"""


def project_file(settings: Table, problems: Mapping[str, str]) -> str:
    """The text of these settings. Sources with a problem, and the kinds that are not among them, are commented out."""
    sources, start, end = settings["sources"], settings["period"]["start"], settings["period"]["end"]
    tables = []
    for source, table in {**sources, **{k: starter(k) for k in _SOURCES if k not in sources}}.items():
        notes = [
            _SOURCES.get(source) or _SOURCES.get(table.get("kind", ""), _RASTER),
            *problems.get(source, "").splitlines(),
        ]
        text = f"[sources.{source}]\n{_lines(table)}"
        is_on = source in sources and source not in problems
        tables.append("\n".join(["", *(f"# {note}" for note in notes), text if is_on else indent(text, "# "), ""]))
    return _TEMPLATE.format(
        name=_toml(settings["name"]),
        timezone=_toml(settings["timezone"]),
        pollutants=_toml(settings["pollutants"]),
        region=_lines(settings["region"], datum=_DATUM),
        start=start,
        end=f"end = {end}" if end else f"# end = {start.year}-12-31",
        stations=_lines(settings["stations"], sites=_SITES),
        sources="".join(tables),
        fetch=_table("fetch", settings["fetch"], {"maiac": "earthdata", "era5": "cds", "stations": "openaq"}),
        zones=_table("zones", settings["zones"], {"files": "inputs/districts.geojson", "name_field": "name"}),
    )


def starter(name: str, preset: RegionPreset | None = None) -> dict[str, Any]:
    """The table of a source, or of the stations, whose files are still to be put under `inputs/`."""
    table: dict[str, Any] = {"files": [f"inputs/{name}"]}
    if name == "land_cover":
        return {"kind": "raster", **table, "static": True}
    return table | {"variables": preset.weather if preset else _USUAL_WEATHER} if name == "era5" else table


def _table(name: str, table: Table, example: Table) -> str:
    text = f"[{name}]\n{_lines(table or example)}"
    return text if table else indent(text, "# ")


def _lines(table: Table, **examples: str) -> str:
    """A table's settings, and commented examples of those that it lacks."""
    given = (f"{key} = {_toml(value)}" for key, value in table.items())
    return "\n".join([*given, *(f"# {key} = {text}" for key, text in examples.items() if key not in table)])


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(each)}' for key, each in value.items())} }}"
    if isinstance(value, list):  # of paths
        return _toml(value[0]) if len(value) == 1 else json.dumps(value, ensure_ascii=False, indent=4)
    return json.dumps(value, ensure_ascii=False)  # JSON's strings and lists are valid TOML
