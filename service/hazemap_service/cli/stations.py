"""`hazemap stations`: screened daily means as CSV."""

import logging
import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hazemap.errors import SettingError
from hazemap_service.options import Days, exit_on, grouped

if TYPE_CHECKING:
    from hazemap_pipelines.stations.report import StationData

log = logging.getLogger(__name__)


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="With FILE")


@grouped
def command(
    context: typer.Context,
    span: Days,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Files or folders. Without any, the project's.")
    ] = None,
    pollutant: Annotated[
        str | None, typer.Option(metavar="NAME", help="pm25, pm10, no2, o3, so2 or co. Default: pm25.")
    ] = None,
    sites: Annotated[list[str] | None, _option("LIST", "A list of sites. Repeat it for dated lists.")] = None,
    timezone: Annotated[str | None, _option("ZONE", "The zone of the days. Default: as stamped.")] = None,
    stamp_timezone: Annotated[str | None, _option("ZONE", "The zone of stamps that state none.")] = None,
    stamps: Annotated[str | None, _option("start|end", "Which end of its interval a stamp marks.")] = None,
    interval: Annotated[str | None, _option("hour|day", "Whether rows are readings or daily means.")] = None,
    date_order: Annotated[str | None, _option("day-first|month-first", "How to read 01/02/2024.")] = None,
    unit: Annotated[str | None, _option("ug/m3|mg/m3|ppb|ppm", "The unit of files that state none.")] = None,
    encoding: Annotated[str | None, _option("NAME", "Such as cp1250. Default: detected.")] = None,
    layout: Annotated[str | None, _option("long|wide", "wide: a column for each station.")] = None,
    column: Annotated[list[str] | None, _option("ROLE=NAME", "A column's role, as in pm25=conc.")] = None,
    site_column: Annotated[list[str] | None, _option("ROLE=NAME", "The same for the list of sites.")] = None,
    where: Annotated[list[str] | None, _option("COLUMN=VALUE", "Keep only such rows.")] = None,
    station_from_file_name: Annotated[
        bool | None, _option("", "Name each station after its file.", "--station-from-file-name")
    ] = None,
    datum: Annotated[str | None, _option("wgs84|gcj02", "The datum of the coordinates.")] = None,
    min_hours: Annotated[int | None, _option("N", "Hours that a day needs. Default: 20.")] = None,
    screen: Annotated[
        bool | None, _option("", "Remove codes, impossible and stuck values.", "--screen/--no-screen")
    ] = None,
) -> None:
    """Print screened daily means as CSV, and report what screening removed."""
    import numpy as np

    from hazemap_pipelines.stations.readings import load_readings
    from hazemap_pipelines.stations.records import LAST_HOURS
    from hazemap_pipelines.stations.settings import NetworkSettings
    from hazemap_pipelines.tables.writing import write_csv

    # The other options are settings of a network, under the same names.
    options = context.params | {
        "columns": dict(_pairs("--column", column)) or None,
        "site_columns": dict(_pairs("--site-column", site_column)) or None,
        "where": _grouped(_pairs("--where", where)) or None,
    }
    names = NetworkSettings.model_fields.keys() - {"files", "pollutant"}
    given = {name: value for name, value in options.items() if name in names and value not in (None, (), [])}
    start, end = span.start, span.end
    if files:
        data = _from_files({"files": files, "pollutant": pollutant, **given}, timezone)
    elif given or timezone:
        raise SettingError("These options describe FILE. For a project's stations, set them in hazemap.toml.")
    else:
        loaded = span.load().select(pollutant)
        if not loaded.settings.stations:
            raise SettingError("hazemap.toml has no [stations] table. Add one, or name the files to read.")
        data = load_readings(loaded, always_report=True)
        period = loaded.days(start, end)
        start, end = period[0], period[-1]

    daily = data.daily.drop(columns=["standard_conditions", "low_cost", "network", *LAST_HOURS])
    days = daily["date"].to_numpy("datetime64[D]")
    wanted = (days >= np.datetime64(start or date.min)) & (days <= np.datetime64(end or date.max))
    if standard := int(data.daily["standard_conditions"][wanted].sum()):
        log.info("%s daily means are at standard conditions, as measured. Training converts them.", f"{standard:,}")
    if len(daily) or not data.failures:
        write_csv(daily[wanted], sys.stdout.buffer)
    exit_on(data.failures)


def _from_files(table: dict[str, Any], timezone: str | None) -> "StationData":
    from hazemap.pollutants import POLLUTANTS
    from hazemap.settings import validate
    from hazemap.storage import find_files
    from hazemap_pipelines.stations.daily import station_days
    from hazemap_pipelines.stations.inputs import NetworkFiles
    from hazemap_pipelines.stations.settings import NetworkSettings, zone_named

    try:
        settings, zone = validate(NetworkSettings, table), zone_named(timezone) if timezone else None
    except SettingError as error:
        raise SettingError(str(error).replace("hazemap.toml", "Options", 1)) from None
    except ValueError as error:
        raise SettingError(f"--timezone: {error}.") from None
    for name in (*settings.files, *(settings.sites or ())):
        if not find_files([name], Path()):
            raise SettingError(f"{name} does not exist, or holds no files.")
    data = station_days([NetworkFiles.find(settings, Path())], POLLUTANTS[settings.own_pollutant], zone)
    if data.report.counts["readings"]:
        data.report.log()
    return data


def _pairs(option: str, texts: list[str] | None) -> list[tuple[str, str]]:
    if wrong := [text for text in texts or () if "=" not in text]:
        raise SettingError(f"{option} {wrong[0]}: join the two parts with =, as in {option} station=code.")
    return [(name, value) for name, _, value in (text.partition("=") for text in texts or ())]


def _grouped(pairs: list[tuple[str, str]]) -> dict[str, list[str]]:
    return {name: [value for other, value in pairs if other == name] for name, _ in pairs}
