import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from hazemap.errors import SettingError
from hazemap_service import options


@options.grouped
def command(
    points: Annotated[Path, typer.Option("--points", metavar="FILE", help="A table with id, lon and lat.")],
    span: options.Days,
    pollutant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this one.", show_default="all")] = None,
    datum: options.DatumName = "wgs84",
    encoding: options.Encoding = None,
) -> None:
    """Print the newest forecast at points as CSV or, with --start, what would have been issued on each day."""
    from hazemap_pipelines.forecasts.points import forecast_points
    from hazemap_pipelines.tables.writing import write_csv
    from hazemap_service.export.points import Points

    if span.end and not span.start:
        raise SettingError("--end needs --start: the first issue day, up to which the models learn.")
    loaded = span.load().select(pollutant)
    read = Points.read(points, loaded.region.grid, datum, encoding)
    table = forecast_points(loaded, read.ids, *read.wgs84, start=span.start, end=span.end)
    if table["analysed_weather"].any():
        from hazemap_pipelines.forecasts.hindcast import ANALYSED_WEATHER

        logging.getLogger(__name__).warning("%s", ANALYSED_WEATHER)
    write_csv(table, sys.stdout.buffer)
