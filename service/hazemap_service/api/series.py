"""Series at one point or many: daily, or as means by period."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from threading import Lock
from typing import Annotated, Any

import numpy as np
import orjson
from cachetools import LRUCache, cached
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, StrictInt, model_validator

from hazemap.analysis.days import day_states
from hazemap.analysis.exceedance import exceedances_among
from hazemap.analysis.series_means import By, daily_variables, series_means
from hazemap.archive.catalogue import Block, Catalogue
from hazemap.archive.joint import AQI
from hazemap_service.api import answers
from hazemap_service.api.admission import Cost
from hazemap_service.api.answers import declared
from hazemap_service.api.bulk import Answer, body_of, cost_of_values, in_bulk
from hazemap_service.api.context import catalogue_for, context_of
from hazemap_service.api.errors import ParameterError, blaming
from hazemap_service.api.limits import MAX_NAME, MAX_POINTS, MAX_SERIES_VALUES, check_limit, variables_read
from hazemap_service.api.parameters import (
    ANY_CASE,
    DayRange,
    Latitude,
    Longitude,
    Names,
    Parameters,
    TableQuery,
    documented,
    documented_body,
    parse,
    query_of,
    variables_named,
)
from hazemap_service.api.responses import CSV, JSON, about, document, file_stem, json_pieces, units_of
from hazemap_service.tables.text import json_values, to_json

router = APIRouter(tags=["Queries"])


class SeriesOptions(TableQuery, DayRange):
    variables: Names = Field(None, description="Such as `pm25,no2_lower,aod_gap,aqi`, across pollutants. Default: all.")
    by: Annotated[By | None, ANY_CASE] = Field(None, description="Give means with intervals, and not days.")

    def names(self, catalogue: Catalogue) -> list[str]:
        """The daily variables to read."""
        names = variables_named(self.variables, catalogue.variables)
        with blaming("variables"):
            return daily_variables(catalogue, self.variables) if self.by else names


class OnePoint(SeriesOptions):
    lon: Longitude
    lat: Latitude


class ForecastPoint(TableQuery):
    lon: Longitude
    lat: Latitude
    variables: Names = Field(None, description="Default: each pollutant with its bounds and exceedance, and the AQI.")


class Point(Parameters):
    lon: Longitude
    lat: Latitude
    id: Annotated[str, Field(max_length=MAX_NAME)] | Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, given: Any) -> Any:
        return {"lon": given[0], "lat": given[1]} if isinstance(given, list) and len(given) == 2 else given


class ManyPoints(SeriesOptions):
    points: list[Point] = Field(min_length=1, max_length=MAX_POINTS, fail_fast=True)


@router.get("/series", openapi_extra=documented(OnePoint), **declared(answers.Series | answers.Means, also=CSV))
async def series(request: Request) -> Response:
    """Daily values of the cell at a point, as parallel lists. Unpublished days are null. With `by`, their means."""
    wanted = parse(OnePoint, query_of(request))
    return await context_of(request).series.run(lambda: _at_point(request, wanted))


@router.get("/forecast", openapi_extra=documented(ForecastPoint), **declared(answers.Forecast, also=CSV))
async def forecast(request: Request) -> Response:
    """The newest forecasts of the cell at a point, for the days that are not past, in the form of a series."""
    wanted = parse(ForecastPoint, query_of(request))
    return await context_of(request).series.run(lambda: _one_forecast(request, wanted))


def _one_forecast(request: Request, wanted: ForecastPoint) -> Response:
    asked = wanted.variables or context_of(request).archive.forecast_variables()
    outlook = catalogue_for(request, asked).outlook()
    limits = {each.name: each.limit for each in exceedances_among(asked)}
    return _at_point(request, OnePoint(**wanted.model_dump() | {"variables": asked}), outlook, limits=limits)


def _at_point(request: Request, wanted: OnePoint, outlook: Catalogue | None = None, **more: Any) -> Response:
    catalogue, lon, lat = outlook or catalogue_for(request, wanted.variables), [wanted.lon], [wanted.lat]
    names, days = wanted.names(catalogue), wanted.days(catalogue)
    rows, columns, inside = catalogue.grid.locate(lon, lat)
    if not inside[0]:
        problem = f"{wanted.lon}, {wanted.lat} lies outside the map, which spans {list(catalogue.grid.bounds)}."
        raise ParameterError("lon and lat", problem)
    block = context_of(request).archive.read_days(names, *days, (rows, columns), catalogue)
    if wanted.format == "csv":
        table = b"".join(_csv(block, wanted.by, {"lon": lon, "lat": lat}))
        return document(request, table, CSV, f"{file_stem(catalogue)}_{wanted.lon}_{wanted.lat}.csv")
    heading, values = _json(block, wanted.by)
    return document(request, heading | more | {"lon": wanted.lon, "lat": wanted.lat} | values(0))


@router.post(
    "/series",
    openapi_extra=documented_body(
        points={"type": "array", "maxItems": MAX_POINTS, "items": {"type": ["object", "array"]}},
    ),
    **declared(answers.ManySeries | answers.ManyMeans, also=CSV),
)
@in_bulk
def many_series(request: Request, options: Annotated[SeriesOptions, Query()]) -> Answer:
    """Series at up to 10,000 points, in their order. Points off the map are null. The body may hold the options."""
    given = parse(ManyPoints, body_of(request))
    options = options.model_copy(update=given.model_dump(exclude_unset=True, exclude={"points"}))
    catalogue, archive = catalogue_for(request, options.variables), context_of(request).archive
    names, (start, end) = options.names(catalogue), options.days(catalogue)
    size = len(given.points) * ((end - start).days + 1) * variables_read(catalogue, names)
    check_limit("points", size, MAX_SERIES_VALUES, "values (points x days x variables)")
    lon, lat = [point.lon for point in given.points], [point.lat for point in given.points]
    ids = [index if point.id is None else point.id for index, point in enumerate(given.points)]

    def pieces() -> Iterator[bytes]:
        block = archive.read_points(names, start, end, lon, lat, catalogue)
        if options.format == "csv":
            yield from _csv(block, options.by, {"id": ids, "lon": lon, "lat": lat})
        else:
            heading, values = _json(block, options.by)
            points = ({"id": ids[i], "lon": lon[i], "lat": lat[i], **values(i)} for i in range(len(ids)))
            yield from json_pieces(heading, "points", points)

    form = (CSV, f"{file_stem(catalogue)}_points.csv") if options.format == "csv" else (JSON,)
    # Each point decodes whole chunks of the cube, however few its days.
    seconds, memory = cost_of_values(size)
    return Answer(pieces(), Cost(seconds + len(ids) * len(names) * 5e-5, memory), *form)


def _json(block: Block, by: By | None) -> tuple[dict[str, Any], Callable[[int], dict[str, Any]]]:
    """The heading, and what gives the lists of a point."""
    if not by:
        return _heading(block), partial(_values, block)
    means = series_means(block, by)
    heading = about(block.catalogue.description) | units_of(block.catalogue) | means.periods
    return heading, lambda point: {name: np.ascontiguousarray(each[:, point]) for name, each in means.values.items()}


def _csv(block: Block, by: By | None, places: Mapping[str, Sequence[Any]]) -> Iterator[bytes]:
    from hazemap_service.tables.points import PointTable, series_csv  # Arrow is large

    catalogue = block.catalogue
    if by:
        means = series_means(block, by)
        return series_csv(PointTable(catalogue.description, means.variables), places, means.periods, means.values)
    table = PointTable(catalogue.description, {name: catalogue.variables[name] for name in block.stored})
    return series_csv(table, places, {"time": block.days, **day_states(catalogue, block.days)}, block.stored)


def _heading(block: Block) -> dict[str, Any]:
    catalogue = block.catalogue
    flags: dict[str, Any] = {name: each.flags for name, each in catalogue.variables.items() if each.flags}
    flags |= {"inputs_missing": catalogue.description.input_bits} if catalogue.pollutants else {}
    return {
        **about(catalogue.description),
        **units_of(catalogue),
        "flags": flags,
        **({"aqi_note": catalogue.variables[AQI].comment} if AQI in catalogue.variables else {}),
        **_time_axis(block),
    }


def _state_and_days(block: Block) -> tuple[object, ...]:
    catalogue = block.catalogue
    return (
        catalogue.updated,
        catalogue.generation,
        catalogue.issued,
        block.days[0],
        block.days[-1],
        *catalogue.variables,
    )


@cached(LRUCache(8), _state_and_days, Lock())
def _time_axis(block: Block) -> dict[str, orjson.Fragment]:
    """Kept, because most series of one catalogue span the same days."""
    lists = {"time": block.days, **day_states(block.catalogue, block.days)}
    return {name: orjson.Fragment(to_json(values)) for name, values in lists.items()}


def _values(block: Block, point: int) -> dict[str, Any]:
    return {
        name: json_values(block.catalogue.variables[name], stored[:, point]) for name, stored in block.stored.items()
    }
