"""Daily means over polygons and named zones."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date
from functools import partial
from itertools import repeat
from typing import Annotated, Any

import shapely
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from hazemap.analysis.days import day_states
from hazemap.analysis.footprints import Footprint
from hazemap.analysis.zone_series import ZoneSeries, zone_index, zone_series
from hazemap.analysis.zones import Zone
from hazemap.archive.catalogue import Catalogue
from hazemap.archive.joint import AQI, AQI_POLLUTANT, indexed_pollutants, subject_of
from hazemap.archive.variables import CHUNK
from hazemap.periods import days_between
from hazemap.pollutants import POLLUTANTS
from hazemap.region import on_wgs84
from hazemap.settings import Datum, suggestion
from hazemap_service.api import answers
from hazemap_service.api.admission import Cost
from hazemap_service.api.answers import declared
from hazemap_service.api.bulk import Answer, body_of, check_connected, in_bulk
from hazemap_service.api.context import catalogue_for, catalogue_of, context_of, subjects_of
from hazemap_service.api.errors import ParameterError, blaming
from hazemap_service.api.limits import MAX_CELL_DAYS, MAX_ZONE_DAYS, check_limit
from hazemap_service.api.outlines import zones_in
from hazemap_service.api.parameters import DayRange, Names, TableQuery, documented_body, variables_named
from hazemap_service.api.responses import (
    CSV,
    GEOJSON,
    JSON,
    about,
    document,
    feature_collection,
    file_stem,
    json_pieces,
    units_of,
)
from hazemap_service.tables.text import csv_ending, csv_header, csv_lines

router = APIRouter(tags=["Queries"])

_MOST_BYTES = 120 * 2**20  # zones are added up in batches


class ZonalOptions(TableQuery, DayRange):
    variables: Names = Field(None, description="Pollutants, such as `pm25,no2`, or `aqi`. Default: all pollutants.")
    period: str | None = Field(None, description="Both `start` and `end`. Each may also be such as `forecast-1`.")
    threshold: float | None = Field(
        None, ge=0, description="For the first pollutant's `days_above`, in its units. Default: WHO's daily guideline."
    )

    def catalogue(self, request: Request) -> Catalogue:
        archive = context_of(request).archive
        known = subjects_of(request) if self.variables else archive.catalogue_for().pollutants
        names = variables_named(self.variables, known)
        behind = indexed_pollutants(archive.catalogues()) if AQI in names else ()
        return catalogue_for(request, [*(name for name in names if name != AQI), *behind])

    def span(self, catalogue: Catalogue) -> tuple[Catalogue, list[date]]:
        """The days, and the catalogue of estimates or of forecasts that has them."""
        if self.period and (self.start or self.end):
            raise ParameterError("period", "give either this, or start and end.")
        with blaming("period" if self.period else "start and end"):
            catalogue, *ends = catalogue.spanning(self.period or self.start, self.period or self.end)
            if self.period:
                catalogue.period(ends[0])
        start, end = (each and str(each) for each in ends)
        return catalogue, days_between(*DayRange(start=start, end=end).days(catalogue))


class NamedZones(ZonalOptions):
    zone: list[str] = Field([], description="A name from `/zones`; may be repeated. Default: all.")


class GivenZones(ZonalOptions):
    name_field: str | None = Field(None, description="The property that names each feature. Default: `name`.")
    datum: Datum = Field("wgs84", description="`gcj02` for outlines from Amap or another Chinese web map.")


@router.get("/zones", **declared(answers.Zones, GEOJSON))
def zones(
    request: Request, zone: Annotated[list[str] | None, Query(description="Only these. Default: all.")] = None
) -> Response:
    """The project's named zones, as GeoJSON."""
    catalogue = catalogue_of(request)
    known = context_of(request).zones(catalogue)
    features = ((known[name], {"name": name}) for name in _zones_named(zone, known))
    return document(request, feature_collection(features, **about(catalogue.description)), GEOJSON)


@router.get("/zonal", **declared(answers.Zonal, also=CSV))
@in_bulk
def named_zonal(request: Request, options: Annotated[NamedZones, Query()]) -> Answer:
    """Daily means of named zones, weighted by area and by people."""
    catalogue = options.catalogue(request)
    if not (known := context_of(request).outlines(catalogue)):
        raise ParameterError("zone", "this project has no named zones. POST a GeoJSON polygon instead.")
    chosen = [(name, known[name]) for name in _zones_named(options.zone, known)]
    return _respond(request, catalogue, chosen, options)


def _zones_named(names: list[str] | None, known: Collection[str]) -> list[str]:
    for name in names or ():
        if name not in known:
            raise ParameterError("zone", f"{name!r} is unknown. {suggestion(name, known)}")
    return list(dict.fromkeys(names or known))


@router.post("/zonal", openapi_extra=documented_body(), **declared(answers.Zonal, also=CSV))
@in_bulk
def given_zonal(request: Request, options: Annotated[GivenZones, Query()]) -> Answer:
    """The same for a GeoJSON geometry, Feature or FeatureCollection, in longitude and latitude."""
    catalogue, body = options.catalogue(request), body_of(request)
    given = [(name, on_wgs84(outline, options.datum)) for name, outline in zones_in(body, options.name_field)]
    if not any(catalogue.grid.overlap(outline.bounds) for _, outline in given):
        raise ParameterError.outside("body", catalogue.grid)
    return _respond(request, catalogue, given, options)


def _respond(request: Request, catalogue: Catalogue, chosen: list[Zone], options: ZonalOptions) -> Answer:
    (catalogue, days), grid, description = options.span(catalogue), catalogue.grid, catalogue.description
    windows = [grid.window(*window) for _, outline in chosen if (window := grid.overlap(outline.bounds))]
    cells, pollutants = sum(window.width * window.height for window in windows), catalogue.pollutants
    count, times = len(pollutants), " x pollutants" * (len(pollutants) > 1)
    check_limit("start and end", len(chosen) * len(days) * count, MAX_ZONE_DAYS, f"zones x days{times}")
    check_limit("start and end", cells * max(len(days), CHUNK[0]) * count, MAX_CELL_DAYS, f"cells x days{times}")
    context, states = context_of(request), day_states(catalogue, days)
    read, vertices = cells * len(days) * count, shapely.get_num_coordinates([each for _, each in chosen]).sum()
    seconds = read * 1e-8 + count * (cells * 1e-7 + vertices * 3e-7 + len(chosen) * (2e-3 + len(days) * 5e-6))
    cost = Cost(seconds, min(read * 8 + count * (cells * 16 + len(chosen) * len(days) * 200), _MOST_BYTES))
    density, proceed = context.population(catalogue), partial(check_connected, request)
    each_pollutant = (
        zone_series(context.archive, own, (Footprint.of(*zone, grid, density) for zone in chosen), days, proceed)
        for own in pollutants.values()
    )
    found = zip(chosen, *each_pollutant, strict=True)
    limits = [POLLUTANTS[name].daily_guideline for name in pollutants]
    limits[0] = limits[0] if options.threshold is None else options.threshold
    indices = [AQI, AQI_POLLUTANT] * (AQI in (options.variables or ()))

    def index_of(series: list[ZoneSeries]) -> dict[str, Any]:
        return zone_index(str(description.aqi), series) if indices else {}

    if options.format == "json":
        heading = units_of(catalogue) | _side_by_side(pollutants, ({"threshold": limit} for limit in limits))
        heading |= {"time": days, **states} | ({"flags": {AQI_POLLUTANT: list(POLLUTANTS)}} if indices else {})
        heading["published_days"] = published = len(days) - states["status"].count("unpublished")
        heading |= {"complete": published == len(days), "days_without_readings": sum(states["without_readings"])}
        summaries = (
            {"name": name} | _side_by_side(pollutants, map(_figures, series, limits)) | index_of(series)
            for (name, _), *series in found
        )
        return Answer(json_pieces(about(description) | heading, "zones", summaries), cost, JSON)

    def pieces() -> Iterator[bytes]:
        own = [[name, f"{name}_population", "observed_share", "covered_share"] for name in pollutants]
        names = list(_side_by_side(pollutants, map(dict.fromkeys, own)))
        suffixes = ["_lower", "_upper", *["_exceedance"] * bool(catalogue.issued)]
        bounds = [mean + suffix for each in own for mean in each[:2] for suffix in suffixes] + indices
        statuses = states.pop("status")
        yield csv_header(description, ["zone", "time", "status", *names], [*states, *bounds])
        endings = list(zip(*(csv_ending(description, day) for day in zip(*states.values(), strict=True)), strict=True))
        for (zone, _), *series in found:
            figures = _side_by_side(pollutants, map(ZoneSeries.daily, series, limits)) | index_of(series)
            daily = {name: repeat(None) if each is None else each.tolist() for name, each in figures.items()}
            columns = *(daily[name] for name in names), *endings, *(daily[name] for name in bounds)
            yield csv_lines(zip(repeat(zone), days, statuses, *columns, strict=False)).encode()

    return Answer(pieces(), cost, CSV, f"{file_stem(catalogue)}_zones.csv")


def _figures(series: ZoneSeries, threshold: float) -> dict[str, Any]:
    return series.summary(threshold) | series.daily(threshold)


def _side_by_side(pollutants: Iterable[str], figures: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Those of several pollutants in one row. The first one's keep their names, and the others' get a prefix."""
    row: dict[str, Any] = {}
    for pollutant, own in zip(pollutants, figures, strict=True):
        prefix = f"{pollutant}_" if row else ""
        new = (name for name in own if not (prefix and name in ("area_km2", "population")))
        row |= {name if subject_of(name) else prefix + name: own[name] for name in new}
    return row
