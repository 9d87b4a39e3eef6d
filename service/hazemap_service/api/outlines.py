"""Polygons from requests: checked, and mended where that is quick."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import orjson
import shapely
from shapely.geometry import shape

from hazemap.analysis.zones import Zone
from hazemap.settings import suggestion
from hazemap_service.api.errors import ParameterError
from hazemap_service.api.limits import (
    MAX_CROSSINGS,
    MAX_NAME,
    MAX_OUTLINE_DEGREES,
    MAX_VERTICES,
    MAX_ZONES,
    check_limit,
)

_MALFORMED = (
    shapely.errors.ShapelyError,
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    RecursionError,
)
_SEGMENTS_PER_SEARCH = 16
_NEIGHBOURS_PER_SEGMENT = 30  # ten times what a real boundary has


def zones_in(geojson: bytes, name_field: str | None) -> list[Zone]:
    """The polygons of a geometry, a feature or a feature collection. Those without a name are numbered."""
    try:
        given = orjson.loads(geojson)
        features = given["features"] if given["type"] == "FeatureCollection" else [given]
        check_limit("body", len(features), MAX_ZONES, "zones")
        field = _field_named(name_field, [each.get("properties") or {} for each in features])
        names = [(each.get("properties") or {}).get(field, each.get("id")) for each in features]
    except orjson.JSONDecodeError as error:
        raise ParameterError("body", f"is not GeoJSON in UTF-8: {error}.") from None
    except _MALFORMED:
        raise ParameterError("body", "is not a GeoJSON geometry, Feature or FeatureCollection.") from None
    if not features:
        raise ParameterError("body", "holds no polygons.")
    names = [str(index if name is None else name) for index, name in enumerate(names)]
    if max(map(len, names)) > MAX_NAME:
        raise ParameterError("name_field", f"a name is longer than the limit of {MAX_NAME} characters.")
    return list(zip(names, checked_polygons([geometry_of(each, "body") for each in features], "body"), strict=True))


def _field_named(wanted: str | None, properties: list[Mapping[str, Any]]) -> str | None:
    """A property as the features spell it: shapefiles, for one, have theirs in capitals."""
    fields, name = dict.fromkeys(field for each in properties for field in each), wanted or "name"
    found = name if name in fields else next((field for field in fields if str(field).lower() == name.lower()), None)
    if wanted and not found:
        raise ParameterError("name_field", f"no feature has {wanted!r}. {suggestion(wanted, list(fields)[:50])}")
    return found


def geometry_of(geojson: Mapping[str, Any], parameter: str) -> shapely.Geometry:
    try:
        with np.errstate(invalid="ignore"):
            geometry = shapely.force_2d(shape(_with_arrays(geojson)))
    except _MALFORMED:
        raise ParameterError(parameter, "holds something that is not a GeoJSON geometry.") from None
    _check_degrees(geometry, parameter)
    return geometry


def _with_arrays(geojson: Mapping[str, Any]) -> Mapping[str, Any]:
    """Shapely takes the rings of polygons several times quicker as arrays than as lists."""

    def arrays(nested: Any, depth: int) -> Any:
        if depth:
            return [arrays(each, depth - 1) for each in nested]
        (width,) = {*map(len, nested)} or {2}
        return np.fromiter(chain.from_iterable(nested), np.float64).reshape(-1, width)

    geometry = geojson["geometry"] if geojson["type"] == "Feature" else geojson
    depth = {"Polygon": 1, "MultiPolygon": 2}.get(geometry["type"])
    return {**geometry, "coordinates": arrays(geometry["coordinates"], depth)} if depth else geojson


def _check_degrees(geometries: Any, parameter: str) -> None:
    if not np.all(np.abs(shapely.get_coordinates(geometries)) <= (180, 90)):
        raise ParameterError(parameter, "coordinates must be longitude (-180..180) and latitude in WGS84.")


def checked_polygons(outlines: list[shapely.Geometry], parameter: str) -> list[shapely.Geometry]:
    check_limit(parameter, shapely.get_num_coordinates(outlines).sum(), MAX_VERTICES, "vertices")
    if not all(shapely.get_dimensions(outlines) == 2) or any(shapely.is_empty(outlines)):
        raise ParameterError(parameter, "every geometry must be a polygon. For points, use /series.")
    _check_degrees(outlines, parameter)
    check_limit(parameter, shapely.length(outlines).sum(), MAX_OUTLINE_DEGREES, "degrees of outline")
    parts = [[part for part in shapely.get_parts(outline) if shapely.get_dimensions(part) == 2] for outline in outlines]
    outlines = [shapely.multipolygons(shapely.get_parts(each)) for each in parts]
    crossings = 0
    for index, outline in enumerate(outlines):
        if not outline.is_valid:
            crossings += _crossings(outline, MAX_CROSSINGS - crossings)
            if crossings > MAX_CROSSINGS:
                problem = f"outlines cross or repeat themselves too often (limit: {MAX_CROSSINGS:,} self-crossings)."
                raise ParameterError(parameter, f"{problem} Mend them in a GIS.")
            outlines[index] = shapely.make_valid(outline, method="structure", keep_collapsed=False)
            if outlines[index].is_empty:
                raise ParameterError(parameter, "holds a polygon without any area.")
    return outlines


def _crossings(outline: shapely.Geometry, enough: int) -> int:
    """How often an outline crosses itself, which is what mending it costs. More than `enough` for a tangle."""
    points, rings = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(outline)), return_index=True)
    segments = shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1)[rings[:-1] == rings[1:]])
    tree, pairs, neighbours = shapely.STRtree(segments), 0, 0
    for start in range(0, len(segments), _SEGMENTS_PER_SEARCH):
        ones, others = tree.query(segments[start : start + _SEGMENTS_PER_SEARCH])
        neighbours += len(ones)
        if pairs // 2 > enough or neighbours > _NEIGHBOURS_PER_SEGMENT * len(segments):
            return enough + 1
        pairs += int(shapely.crosses(segments[start + ones], segments[others]).sum())
    return pairs // 2
