"""XYZ tiles, TileJSON and legends."""

import math
from html import escape
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Query, Request, Response
from pydantic import BeforeValidator, Field

from hazemap.archive.captions import facts, label_of, notes_on
from hazemap.archive.catalogue import LATEST, Edition
from hazemap.archive.joint import AQI
from hazemap_service.api import answers
from hazemap_service.api.answers import declared
from hazemap_service.api.context import catalogue_of, context_of, root_of
from hazemap_service.api.drawing import legend_of, tile_response
from hazemap_service.api.parameters import (
    ANY_CASE,
    LayerName,
    PeriodLabel,
    Styling,
    documented,
    edition_named,
    parse,
    query_of,
)
from hazemap_service.api.responses import about, abstract_of, document, edition_headers, title_of
from hazemap_tiles.health import Health
from hazemap_tiles.layers import layers_in
from hazemap_tiles.ranges import fitted_style
from hazemap_tiles.render import Drawing
from hazemap_tiles.views import MAX_ZOOM, tile_view
from hazemap_tiles.words import Language, Words

router = APIRouter(tags=["Tiles"])

_TILE_PATH = "/tiles/{layer}/{period}/{z}/{x}/{y}.{format}"


def _whole(text: object) -> object:
    return {"256": 256, "512": 512}.get(str(text), text)


class TileOptions(Styling):
    size: Annotated[Literal[256, 512], BeforeValidator(_whole)] = Field(256, description="Pixels along a tile's side.")
    revision: str | None = Field(None, description="The period's revision from `/days`. Makes the tile immutable.")


class Tile(TileOptions):
    layer: LayerName
    period: PeriodLabel
    z: int = Field(ge=0, le=MAX_ZOOM, examples=[7])
    x: int = Field(ge=0, le=2**MAX_ZOOM, examples=[105])
    y: int = Field(ge=0, le=2**MAX_ZOOM, description="Counted from the north.", examples=[48])
    format: Literal["png", "webp"]


class TileSet(TileOptions):
    format: Annotated[Literal["png", "webp"], ANY_CASE] = "png"


class LegendOptions(Styling):
    layer: LayerName | None = None
    period: PeriodLabel = LATEST
    format: Annotated[Literal["json", "png"], ANY_CASE] = "json"
    language: Annotated[Language, ANY_CASE] = "en"
    fit: bool = Field(False, description="Without a `range`, take it from the archive's values, as the viewer does.")


@router.get(_TILE_PATH, openapi_extra=documented(Tile, _TILE_PATH), response_class=Response)
async def tile(request: Request) -> Response:
    """A Web Mercator tile, transparent where there are no data."""
    wanted = parse(Tile, query_of(request) | request.path_params)
    catalogue = await context_of(request).look_up(lambda: catalogue_of(request, wanted.layer))
    drawing = Drawing.of(edition_named(wanted.period, catalogue), wanted.layer, wanted.style)
    view = tile_view(catalogue.grid, wanted.z, wanted.x, wanted.y, wanted.size)
    moving = wanted.period != drawing.edition.period.label
    headers = edition_headers(drawing.edition, moving=moving, pinned=wanted.revision)
    return await tile_response(request, drawing, view, wanted.format, headers)


@router.get("/tiles/{layer}/{period}/tilejson.json", **declared(answers.TileJson))
def tilejson(request: Request, layer: LayerName, period: PeriodLabel, options: Annotated[TileSet, Query()]) -> Response:
    """TileJSON 3.0 for a layer and period. The tile addresses keep the options."""
    catalogue = catalogue_of(request, layer)
    drawing, description = Drawing.of(edition_named(period, catalogue), layer, options.style), catalogue.description
    query = urlencode({name: text for name, text in request.query_params.items() if name in TileOptions.model_fields})
    template = f"{root_of(request)}/tiles/{layer}/{quote(period, safe='')}/{{z}}/{{x}}/{{y}}.{options.format}?{query}"
    abstract = abstract_of(catalogue.outlook(issued) if (issued := drawing.edition.issued) else catalogue)
    west, south, east, north = bounds = catalogue.grid.bounds
    zoom = min(int(math.log2(720 / max(east - west, north - south))), 12)
    content = {
        **about(description),
        **facts(drawing.edition),
        "tilejson": "3.0.0",
        "name": f"{title_of(description)}: {drawing.title}, {label_of(drawing.edition)}",
        "description": f"{abstract} {notes_on(drawing.edition)}".rstrip(),
        "attribution": escape(title_of(description)),  # clients show it as HTML
        "scheme": "xyz",
        "tiles": [template.removesuffix("?")],
        "minzoom": 0,
        "maxzoom": MAX_ZOOM,
        "bounds": bounds,
        "center": [(west + east) / 2, (south + north) / 2, zoom],
    }
    return document(request, content)


@router.get("/legend", **declared(answers.Legend, also="image/png"))
def legend(request: Request, wanted: Annotated[LegendOptions, Query()]) -> Response:
    """The colours of a layer's tiles, as JSON or as a picture. Default: the first pollutant."""
    catalogue = catalogue_of(request, wanted.layer or "")
    edition, name = edition_named(wanted.period, catalogue), wanted.layer or catalogue.product.name
    style, words = wanted.style, Words(wanted.language)
    if wanted.fit:
        style = fitted_style(context_of(request).archive, catalogue, edition, name, style)
    drawing, description = Drawing.of(edition, name, style), catalogue.description
    if wanted.format == "png":
        return document(request, legend_of(description, drawing, words).png(), "image/png")
    layer, subject = drawing.layer, next(iter(layers_in(edition)))
    health = Health.of(description, subject, edition.period, wanted.scale)
    names = {
        "layer": layer.name,
        "title": words.translate(drawing.title),
        "units": layer.units,
        "scale": wanted.scale or layer.scales[0],
        "health": health and health.legend(words),
        "bands": [] if subject == AQI or layer.timeless else [_band(edition, name) for name in layer.variables],
    }
    return document(request, about(description) | facts(edition) | names | drawing.scale.legend(words))


def _band(edition: Edition, name: str) -> dict[str, Any]:
    step = edition.variables[name].scale if edition.period.kind == "day" else 1
    return {"name": name, "number": [*edition.variables].index(name) + 1, "scale": step}
