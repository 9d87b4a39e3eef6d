"""OGC API EDR: position and area queries, answered in CoverageJSON."""

from collections.abc import Iterator
from datetime import date
from typing import Annotated, Any, Literal

import numpy as np
import shapely
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from hazemap.analysis.days import day_states
from hazemap.analysis.footprints import cell_areas
from hazemap.archive.catalogue import LATEST, Block, Catalogue
from hazemap.archive.joint import subject_of
from hazemap.archive.variables import NODATA, Packed
from hazemap_service.api import answers
from hazemap_service.api.admission import Cost
from hazemap_service.api.answers import declared
from hazemap_service.api.bulk import Answer, cost_of_values, in_bulk
from hazemap_service.api.context import catalogue_for, collection_named, context_of, root_of, subjects_of
from hazemap_service.api.errors import ParameterError, blaming
from hazemap_service.api.limits import MAX_COVERAGE_VALUES, MAX_POINTS, check_limit, variables_read
from hazemap_service.api.outlines import checked_polygons
from hazemap_service.api.parameters import (
    ANY_CASE,
    COMMA_SEPARATED,
    Parameters,
    PollutantName,
    filled_range,
    interval_named,
    variables_named,
)
from hazemap_service.api.responses import (
    about,
    abstract_of,
    collection_title,
    document,
    json_pieces,
    link,
    service_links,
    timestamp,
    title_of,
)
from hazemap_service.tables.text import json_values, to_json
from hazemap_tiles.projected import coordinate_system

router = APIRouter(prefix="/edr", tags=["EDR"])

_COLLECTION = "/collections/{collection}"
_COVERAGE_JSON = "application/prs.coverage+json"
_CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
_CONFORMANCE = [
    "http://www.opengis.net/spec/ogcapi-common-1/1.0/conf/core",
    "http://www.opengis.net/spec/ogcapi-common-2/1.0/conf/collections",
    *(
        f"http://www.opengis.net/spec/ogcapi-edr-1/1.1/conf/{part}"
        for part in ("core", "collections", "queries", "json", "covjson")
    ),
]
_UNITS = {"ug m-3": ("Micrograms per cubic metre", "µg/m³"), "mg m-3": ("Milligrams per cubic metre", "mg/m³")}
_REFERENCING = [
    {"coordinates": ["x", "y"], "system": {"type": "GeographicCRS", "id": _CRS84}},
    {"coordinates": ["t"], "system": {"type": "TemporalRS", "calendar": "Gregorian"}},
]


class DataQuery(Parameters):
    coords: str = Field(description="Well-known text, in longitude and latitude.", examples=["POINT(116.4 39.9)"])
    datetime: str | None = Field(None, description="A day, or `START/END` with `..` for an open end.")
    parameter_name: Annotated[list[str] | None, *COMMA_SEPARATED] = Field(None, alias="parameter-name")
    crs: str = _CRS84
    f: Annotated[Literal["coveragejson", "covjson", "json"], ANY_CASE] = "coveragejson"

    def geometry(self, *kinds: str) -> shapely.Geometry:
        if self.crs not in (_CRS84, "CRS84", "CRS:84", "OGC:CRS84"):
            raise ParameterError("crs", "only CRS84 is offered.")
        # Checked first, because collections can nest without end.
        known = self.coords.strip().upper().startswith(kinds)
        geometry = shapely.from_wkt(self.coords, on_invalid="ignore") if known else None
        if geometry is None or shapely.is_empty([geometry, *shapely.get_parts(geometry)]).any():
            raise ParameterError("coords", f"write a {' or '.join(kinds)} in well-known text.")
        return shapely.force_2d(geometry)

    def catalogue(self, request: Request, collection: str) -> Catalogue:
        """A collection also answers for the parameters of the others."""
        own, names = collection_named(collection, subjects_of(request)), self.parameter_name or ()
        if all(name in own.variables for name in names):
            return own
        return catalogue_for(request, [collection] * (not all(map(subject_of, names))) + [*names], "parameter-name")

    def selection(self, catalogue: Catalogue, cells: int, default_time: str) -> tuple[list[str], date, date, Cost]:
        with blaming("datetime"):
            start, end = filled_range(*interval_named(self.datetime or default_time, catalogue), catalogue)
        names = variables_named(self.parameter_name, catalogue.variables, "parameter-name")
        size = cells * ((end - start).days + 1) * variables_read(catalogue, names)
        check_limit("coords and datetime", size, MAX_COVERAGE_VALUES, "values (cells x days x parameters)")
        cost = cost_of_values(size)
        return names, start, end, cost._replace(memory=cost.memory + size * 12)  # a coverage is one piece of text


@router.get("", **declared(answers.Landing))
@router.get("/", include_in_schema=False)
def edr_landing(request: Request) -> Response:
    """The address to give an EDR client."""
    catalogues, links = list(subjects_of(request).values()), service_links(root_of(request), "edr")
    names = {"title": title_of(catalogues[0].description), "description": abstract_of(*catalogues)}
    return document(request, names | {"links": links})


@router.get("/conformance", **declared(answers.Conformance))
def edr_conformance(request: Request) -> Response:
    return document(request, {"conformsTo": _CONFORMANCE})


@router.get("/collections", **declared(answers.Collections))
def edr_collections(request: Request) -> Response:
    links = [link("self", f"{root_of(request)}/edr/collections")]
    collections = [_collection(request, *each) for each in subjects_of(request).items() if each[1].days]
    return document(request, {"collections": collections, "links": links})


@router.get(_COLLECTION, **declared(answers.Collection))
def edr_collection(request: Request, collection: PollutantName) -> Response:
    return document(request, _collection(request, collection, collection_named(collection, subjects_of(request))))


@router.get(f"{_COLLECTION}/position", **declared(answers.Coverage, _COVERAGE_JSON))
@in_bulk
def edr_position(request: Request, collection: PollutantName, query: Annotated[DataQuery, Query()]) -> Answer:
    """Series at a POINT or MULTIPOINT. Default time: every day."""
    catalogue, geometry = query.catalogue(request, collection), query.geometry("POINT", "MULTIPOINT")
    lon, lat = shapely.get_coordinates(geometry).T
    check_limit("coords", len(lon), MAX_POINTS, "points")
    names, start, end, cost = query.selection(catalogue, len(lon), "../..")
    if not np.all(np.abs([lon, lat]) <= 360) or not catalogue.grid.locate(lon, lat)[2].any():
        raise ParameterError.outside("coords", catalogue.grid)

    def pieces() -> Iterator[bytes]:
        block = context_of(request).archive.read_points(names, start, end, lon, lat, catalogue)
        coverages = (
            _coverage(block, "PointSeries", [x], [y], {name: block.stored[name][:, index] for name in names})
            for index, (x, y) in enumerate(zip(lon, lat, strict=True))
        )
        if geometry.geom_type == "Point":
            yield to_json(_heading(block) | next(coverages))
        else:
            heading = {"type": "CoverageCollection", "domainType": "PointSeries", **_heading(block)}
            yield from json_pieces(heading, "coverages", coverages)

    return Answer(pieces(), cost, _COVERAGE_JSON)


@router.get(f"{_COLLECTION}/area", **declared(answers.Coverage, _COVERAGE_JSON))
@in_bulk
def edr_area(request: Request, collection: PollutantName, query: Annotated[DataQuery, Query()]) -> Answer:
    """The cells that a POLYGON or MULTIPOLYGON touches. Default time: the newest day."""
    catalogue = query.catalogue(request, collection)
    (outline,) = checked_polygons([query.geometry("POLYGON", "MULTIPOLYGON")], "coords")
    if not (window := catalogue.grid.overlap(outline.bounds)):
        raise ParameterError.outside("coords", catalogue.grid)
    cells = catalogue.grid.window(*window)
    names, start, end, cost = query.selection(catalogue, cells.width * cells.height, LATEST)

    def pieces() -> Iterator[bytes]:
        block = context_of(request).archive.read_days(names, start, end, window, catalogue)
        untouched = cell_areas(outline, cells) == 0
        for stored in block.stored.values():
            stored[:, untouched] = NODATA
        yield to_json(_heading(block) | _coverage(block, "Grid", cells.lons, cells.lats, block.stored))

    return Answer(pieces(), cost, _COVERAGE_JSON)


def _collection(request: Request, name: str, catalogue: Catalogue) -> dict[str, Any]:
    address, formats = f"{root_of(request)}/edr/collections/{name}", {"output_formats": ["CoverageJSON"]}
    systems = [{"crs": _CRS84, "wkt": coordinate_system("CRS:84").wkt}]
    offered = {**formats, "default_output_format": "CoverageJSON", "crs_details": systems}
    queries = {
        kind: link("data", f"{address}/{kind}", _COVERAGE_JSON)
        | {"variables": {"query_type": kind, "title": kind.title(), "description": route.__doc__, **offered}}
        for kind, route in (("position", edr_position), ("area", edr_area))
    }
    temporal = {
        "interval": [[timestamp(catalogue.first_day), timestamp(catalogue.last_day)]],
        "values": [timestamp(day) for day in catalogue.days],
        "trs": "http://www.opengis.net/def/uom/ISO-8601/0/Gregorian",
    }
    return {
        "id": name,
        "title": collection_title(catalogue),
        "description": abstract_of(catalogue),
        "links": [link("self", address), *queries.values()],
        "extent": {"spatial": {"bbox": [catalogue.grid.bounds], "crs": _CRS84}, "temporal": temporal},
        "data_queries": {kind: {"link": query} for kind, query in queries.items()},
        "crs": [_CRS84],
        "parameter_names": {each: _parameter(catalogue, each, in_coverage=False) for each in catalogue.variables},
        **formats,
    }


def _parameter(catalogue: Catalogue, name: str, *, in_coverage: bool) -> dict[str, Any]:
    def text(words: str) -> str | dict[str, str]:
        return {"en": words} if in_coverage else words

    variable = catalogue.variables[name]
    observed: dict[str, Any] = {"label": text(variable.long_name)}
    parameter = {"type": "Parameter", "observedProperty": observed}
    if codes := variable.flags:
        observed["categories"] = [{"id": meaning, "label": text(meaning.replace("_", " "))} for meaning in codes]
        return parameter | {"categoryEncoding": {meaning: code for code, meaning in enumerate(codes)}}
    if name == "inputs_missing":
        return parameter | {"description": text(f"From the lowest bit: {', '.join(catalogue.description.input_bits)}")}
    if variable.units not in _UNITS:
        return parameter | {"description": text(variable.comment)}
    label, symbol = _UNITS[variable.units]
    return parameter | {"unit": {"label": text(label), "symbol": symbol}}


def _heading(block: Block) -> dict[str, Any]:
    description = block.catalogue.description
    own = about(description) | day_states(block.catalogue, block.days)
    parameters = {name: _parameter(block.catalogue, name, in_coverage=True) for name in block.stored}
    return {"parameters": parameters, **{f"hazemap:{name}": value for name, value in own.items()}}


def _coverage(block: Block, kind: str, x: Any, y: Any, stored: dict[str, Packed]) -> dict[str, Any]:
    axes = {"x": {"values": x}, "y": {"values": y}, "t": {"values": [timestamp(day) for day in block.days]}}
    ranges = {
        name: {
            "type": "NdArray",
            "dataType": "integer" if block.catalogue.variables[name].scale == 1 else "float",
            "axisNames": ["t", "y", "x"][: values.ndim],
            "shape": values.shape,
            "values": json_values(block.catalogue.variables[name], values.ravel()),
        }
        for name, values in stored.items()
    }
    domain = {"type": "Domain", "domainType": kind, "axes": axes, "referencing": _REFERENCING}
    return {"type": "Coverage", "domain": domain, "ranges": ranges}
