import sys
from typing import Annotated

import typer

from hazemap.errors import NotPublishedError
from hazemap_service import options


@options.grouped
def command(
    span: options.Days,
    pollutant: options.PollutantName = None,
    days: Annotated[bool, typer.Option("--days", help="List each reading that was set aside instead.")] = False,
) -> None:
    """Print each monitor's health as CSV: its days, readings set aside, bias, drift and any calibration."""
    from hazemap.analysis.monitors import monitor_health, published_readings, set_aside_readings
    from hazemap.archive.reader import Archive
    from hazemap_pipelines.models.sensors import with_calibrations
    from hazemap_pipelines.models.store import ModelStore
    from hazemap_pipelines.stations.readings import load_readings
    from hazemap_pipelines.tables.writing import write_csv

    loaded = span.load().select(pollutant)
    loaded_readings, models = load_readings(loaded), ModelStore(loaded.models_store)
    archive = Archive(loaded.archive_store, loaded.pollutant)
    readings = published_readings(archive, archive.catalogue, loaded.days(span.start, span.end))
    if readings.empty:
        raise NotPublishedError("None of these days has a published map with readings. Run `hazemap run`.")
    readings["name"] = readings["station"].map(loaded_readings.names)
    table = (set_aside_readings if days else monitor_health)(readings, loaded.pollutant)
    if not days and (model := models.current()) and (calibrations := models.card(model)["details"].get("sensors")):
        table = with_calibrations(table, loaded_readings.daily, calibrations)
    write_csv(table, sys.stdout.buffer)
