"""The monitors behind a day, and one monitor over the days."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from hazemap.analysis.days import day_states
from hazemap.aqi import INDICES
from hazemap.archive.captions import facts
from hazemap.archive.catalogue import LATEST, Catalogue, Description, Edition
from hazemap.archive.joint import AQI, JointEdition
from hazemap.archive.reader import Archive
from hazemap.errors import NotPublishedError
from hazemap.periods import days_between
from hazemap.pollutants import POLLUTANTS, Pollutant
from hazemap_service.api import answers
from hazemap_service.api.admission import Cost
from hazemap_service.api.answers import declared
from hazemap_service.api.bulk import Answer, check_connected, in_bulk
from hazemap_service.api.context import catalogue_for, context_of
from hazemap_service.api.errors import ParameterError
from hazemap_service.api.parameters import DayRange, Names, PeriodLabel, TableQuery, edition_named, variables_named
from hazemap_service.api.responses import CSV, GEOJSON, JSON, about, document, feature_collection, point_at
from hazemap_service.tables.text import csv_ending, csv_header, csv_lines, to_json

router = APIRouter(tags=["Queries"])

_PLACE = ("station", "name", "lon", "lat")
_ESTIMATE = ("estimate", "lower", "upper")
_SCREENING = {"set_aside": False, "confined": False, "expected": None}
"""With the values of a day that was stored without them."""


class Stations(TableQuery):
    period: PeriodLabel = LATEST
    variables: Names = Field(None, description="Pollutants, or `aqi`. Default: the first pollutant.")


class Monitor(TableQuery, DayRange):
    station: str = Field(description="An id from `/stations`.")
    variables: Names = Field(None, description="One pollutant, or `aqi`. Default: the first pollutant.")


@router.get("/stations", **declared(answers.Stations, GEOJSON, CSV))
def stations(request: Request, wanted: Annotated[Stations, Query()]) -> Response:
    """Each station's reading of a day, beside the estimate made without that site, as GeoJSON or CSV."""
    (catalogue, names), archive = _subjects(request, wanted.variables), context_of(request).archive
    edition = edition_named(wanted.period, catalogue)
    if edition.period.kind != "day" or edition.issued:
        raise ParameterError("period", "readings are kept by day. Write 2021-04-13 or latest.")
    readings = [reading for name in names for reading in _readings(archive, edition, name)]
    day, description = edition.period.label, catalogue.description
    if wanted.format == "csv":
        table = _table(description, names, [reading | {"time": day} for reading in readings])
        return document(request, table, CSV, f"stations_{day}.csv")
    features = ((point_at(each), {k: v for k, v in each.items() if k not in ("lon", "lat")}) for each in readings)
    return document(request, feature_collection(features, **about(description), **facts(edition)), GEOJSON)


@router.get("/monitor", **declared(answers.Monitor, also=CSV))
@in_bulk
def monitor(request: Request, wanted: Annotated[Monitor, Query()]) -> Answer:
    """One monitor's daily readings, beside the estimates made without its site, and its health over those days."""
    (catalogue, (name, *others)), archive = _subjects(request, wanted.variables), context_of(request).archive
    if others:
        raise ParameterError("variables", "name one pollutant, or aqi.")
    days, description = days_between(*wanted.days(catalogue)), catalogue.description
    published = [day for day in days if day in catalogue.days]

    def pieces() -> Iterator[bytes]:
        found: dict[date, dict[str, Any]] = {}
        for day in published:
            check_connected(request)
            if own := _readings(archive, catalogue.edition(day), name, wanted.station):
                found[day] = own[0]
        if not found:
            raise NotPublishedError(f"station: {wanted.station!r} has no {name} from {days[0]} to {days[-1]}.")
        if wanted.format == "csv":
            yield _table(description, [name], [reading | {"time": day} for day, reading in found.items()])
            return
        newest, fields = found[max(found)], (name, *_ESTIMATE, *_SCREENING)
        content = about(description) | {key: newest[key] for key in ("station", "lon", "lat")}
        content |= {"station_name": newest["name"], "time": days, **day_states(catalogue, days)}
        content |= {field: [found[day][field] if day in found else None for day in days] for field in fields}
        yield to_json(content | {"health": None if name == AQI else _health(found, POLLUTANTS[name])})

    # Each day's record of all monitors is read whole, and for the AQI that of each pollutant.
    cost = Cost(len(published) * (1e-2 if name == AQI else 1e-3), len(days) * 2000)
    return Answer(pieces(), cost, *((CSV, f"{name}_monitor.csv") if wanted.format == "csv" else (JSON, None)))


def _subjects(request: Request, variables: list[str] | None) -> tuple[Catalogue, list[str]]:
    catalogue = catalogue_for(request, variables or [""])
    return catalogue, variables_named(variables, [*catalogue.pollutants, *catalogue.variables.keys() & {AQI}])


def _readings(archive: Archive, edition: Edition, name: str, station: str | None = None) -> list[dict[str, Any]]:
    if not edition.has(name):
        return []
    if name == AQI and isinstance(edition, JointEdition):
        records = _indices(archive, edition)
    else:
        records = archive.details(edition.part_with(name))["stations"]
    return [
        {field: record.get(field, _SCREENING.get(field)) for field in (*_PLACE, name, *_ESTIMATE, *_SCREENING)}
        for record in records
        if station in (None, record["station"])
    ]


def _table(description: Description, names: list[str], readings: list[dict[str, Any]]) -> bytes:
    header = ["station", "lon", "lat", "time", *names, *_ESTIMATE]
    rows = ([*map(each.get, header), *csv_ending(description, map(each.get, _SCREENING))] for each in readings)
    return csv_header(description, header, list(_SCREENING)) + csv_lines(rows).encode()


def _health(readings: Mapping[date, dict[str, Any]], pollutant: Pollutant) -> dict[str, Any]:
    from hazemap.analysis.monitors import monitor_health, readings_table  # pandas would slow the server's start

    table = readings_table([reading | {"date": day} for day, reading in readings.items()], pollutant)
    health = monitor_health(table, pollutant).drop(columns=list(_PLACE)).to_dict("records")[0]
    return {str(name): figure for name, figure in health.items()}


def _indices(archive: Archive, edition: JointEdition) -> list[dict[str, Any]]:
    """The AQI of the readings, and of the estimates, at each monitor that has all of the index's pollutants."""
    records = {
        name: {record["station"]: record for record in archive.details(edition.parts[name])["stations"]}
        for name in edition.catalogue.indexed
    }
    first = next(iter(records.values()))
    stations = [station for station in first if all(station in own for own in records.values())]
    values = {
        name: np.array([(own[each][name], own[each].get("estimate")) for each in stations], np.float32).reshape(-1, 2)
        for name, own in records.items()
    }
    index = INDICES[str(edition.catalogue.description.aqi)]
    # Noise can take a reading in clean air below zero.
    indices, _ = index.compute({name: each.clip(0) for name, each in values.items()}, edition.period.start)
    return [
        {key: first[station].get(key) for key in _PLACE}
        | {AQI: reading, "estimate": estimate}
        | {flag: any(own[station].get(flag) for own in records.values()) for flag in ("set_aside", "confined")}
        for station, (reading, estimate) in zip(stations, indices.tolist(), strict=True)
    ]
