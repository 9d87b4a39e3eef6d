"""Synthetic archives with known values, written through the real writer."""

from datetime import date, timedelta

import numpy as np
import orjson

from hazemap.analysis.mean_intervals import ErrorModel, pool_cells, pooled_mean, zone_pairs
from hazemap.archive.catalogue import DayEntry, Description
from hazemap.archive.cog import encode_cog
from hazemap.archive.variables import APPLICABILITY, POPULATION, Product, day_variables
from hazemap.archive.writer import ArchiveWriter, stage_day
from hazemap.grid import Grid
from hazemap.pollutants import POLLUTANTS
from hazemap_pipelines.production.zone_sums import update_zone_sums

ERROR_MODEL = ErrorModel(0.6, 0.05, 0.6, 0.5, 30.0, 0.2, 0.9, 80.0, 40.0, 365.0)


def describe(box=(116.0, 39.0, 117.0, 40.0), name="Synthetic test", pollutant="pm25"):
    product = Product.of(POLLUTANTS[pollutant])
    return Description(name, True, "Asia/Shanghai", Grid.covering(box), ["maiac", "stations"], product)


def stage(store, description, day, pm25, status="final", stations=(), missing=(), issued=None, **others):
    """Stage one day. `pm25` is the map of the description's pollutant, from which variables not given follow."""
    pm25, own = np.broadcast_to(np.asarray(pm25, "f4"), description.grid.shape), description.product.name
    values = {own: pm25, f"{own}_lower": pm25 / 2, f"{own}_upper": pm25 * 2, "aod_gap": pm25 * 0}
    values |= {"inputs_missing": pm25 * 0, **others}
    variables = day_variables(description.product)
    bands = {name: variables[name].pack(np.broadcast_to(value, pm25.shape)) for name, value in values.items()}
    details = {"model": "test", "inputs": {}, "stations": list(stations)}
    revision = stage_day(store, description, day, bands, details, issued)
    return DayEntry(revision, status, "test", "test", list(missing), intervals=True)


def issue(store, description, issued, leads, skill=None):
    """Add the forecasts `{lead: values}` of one issue day."""
    with ArchiveWriter.locked(store, pollutant=POLLUTANTS[description.product.name]) as writer:
        entries = {
            lead: stage(store, description, issued + timedelta(lead), values, "provisional", issued=issued)
            for lead, values in leads.items()
        }
        writer.amend(forecasts=writer.catalogue.forecasts | {issued: entries}, forecast_skill=skill or {})


def publish(store, description, days, population=None, zones=None, error_model=None, applicability=None):
    """Publish `{day: pm25}` or `{day: arguments of stage}`, with optional `{name: GeoJSON geometry}` zones."""
    with ArchiveWriter.locked(store, pollutant=POLLUTANTS[description.product.name]) as writer:
        writer.describe(description)
        writer.set_error_model("test", error_model and error_model._asdict())
        arguments = {day: each if isinstance(each, dict) else {"pm25": each} for day, each in days.items()}
        writer.publish({day: stage(store, description, day, **each) for day, each in arguments.items()})
        assets = {}
        if population is not None:
            assets["population"] = ".tif", encode_cog(description, {POPULATION: population.astype("f4")}, {})
        if applicability is not None:
            assets["applicability"] = ".tif", encode_cog(description, {APPLICABILITY: applicability.astype("f4")}, {})
        if zones:
            features = [{"type": "Feature", "properties": {"name": n}, "geometry": g} for n, g in zones.items()]
            assets["zones"] = ".geojson", orjson.dumps({"type": "FeatureCollection", "features": features})
        if assets:
            writer.set_assets(assets)
        writer.update_cube(date.max)
        update_zone_sums(writer)
        writer.clean_up(keep_days=1)


def zone_mean(model, daily, days, weights, lon, lat):
    """From the cells taken one by one."""
    pooled, count, errors = pool_cells(daily, days, weights)
    return pooled_mean(model, pooled, count, *zone_pairs(errors, lon, lat, [model.lasting_km, model.passing_km]))
