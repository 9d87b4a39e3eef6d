"""WMS 1.1.1 and 1.3.0."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import ConfigDict, Field

from hazemap.archive.catalogue import Catalogue
from hazemap.errors import HazemapError
from hazemap.fingerprint import fingerprint
from hazemap.grid import Bounds
from hazemap_service.api import ogc
from hazemap_service.api.admission import Cost, Reservation, while_connected
from hazemap_service.api.context import catalogue_of, context_of
from hazemap_service.api.drawing import legend_of, render
from hazemap_service.api.errors import ParameterError, blaming
from hazemap_service.api.limits import MAX_IMAGE_SIDE, MAX_WMS_LAYERS
from hazemap_service.api.parameters import ANY_CASE, COMMA_SEPARATED, Parameters, documented, parse
from hazemap_service.api.responses import REVALIDATE, VERSION, document, not_modified
from hazemap_tiles.images import ImageFormat
from hazemap_tiles.layers import Style
from hazemap_tiles.projected import coordinate_system, map_view
from hazemap_tiles.render import Drawing
from hazemap_tiles.views import View

router = APIRouter(tags=["OGC"])

_OLD, _NEW = "1.1.1", "1.3.0"
_FORMATS: dict[str, ImageFormat] = {"image/png": "png", "image/jpeg": "jpeg", "image/webp": "webp"}
_PLAIN_SYSTEMS = ("EPSG:4326", "CRS:84", "EPSG:3857")
_NAMES_IN_OLD = {"CRS": "SRS", "I": "X", "J": "Y"}

Coordinate = Annotated[float, Field(ge=-1e10, le=1e10)]
Side = Annotated[int, Field(ge=1, le=MAX_IMAGE_SIDE, examples=[512])]


class Operation(Parameters):
    model_config = ConfigDict(alias_generator=str.upper)
    service: Annotated[Literal["wms"], ANY_CASE] = "wms"
    request: str = Field("GetCapabilities", description="GetCapabilities, GetMap, GetFeatureInfo or GetLegendGraphic.")
    version: str = _NEW


class Styled(Operation):
    time: str = Field("", description="A day. Default: the newest period that has three quarters of its days.")
    colormap: str | None = None
    range: Annotated[tuple[float, float] | None, *COMMA_SEPARATED] = None

    def drawing(self, request: Request, layer: str, scale: str, plural: str = "S") -> tuple[Catalogue, Drawing]:
        return ogc.drawing_named(request, layer, Style(scale, self.colormap, self.range), self.time, plural)


class GetLegendGraphic(Styled):
    layer: str
    style: str = ""
    format: Annotated[Literal["image/png"], ANY_CASE] = "image/png"


class MapFrame(Styled):
    layers: Annotated[list[str], Field(max_length=MAX_WMS_LAYERS, examples=["pm25"]), *COMMA_SEPARATED]
    crs: str = Field(examples=["CRS:84"])
    bbox: Annotated[tuple[Coordinate, Coordinate, Coordinate, Coordinate], *COMMA_SEPARATED] = Field(
        examples=["116,39,117,40"]
    )
    width: Side
    height: Side

    def view(self, catalogue: Catalogue) -> View:
        with blaming("CRS", "InvalidCRS"):
            system = coordinate_system(self.crs)
        left, bottom, right, top = self.bbox
        if min(right - left, top - bottom) < 1e-9:
            raise ParameterError("BBOX", "write both lower bounds, then both upper bounds, which must be larger.")
        bounds = (bottom, left, top, right) if system.north_first and self.version == _NEW else self.bbox
        return map_view(catalogue.grid, system, bounds, self.width, self.height)


class GetMap(MapFrame):
    styles: Annotated[list[str], *COMMA_SEPARATED] = Field(default_factory=lambda: [""], examples=["continuous"])
    format: Annotated[str, ANY_CASE] = "image/png"
    transparent: bool = False
    bgcolor: str = Field("0xFFFFFF", pattern=r"^0[xX][0-9a-fA-F]{6}$")


class GetFeatureInfo(MapFrame):
    query_layers: Annotated[list[str], Field(max_length=MAX_WMS_LAYERS), *COMMA_SEPARATED]
    info_format: Annotated[ogc.InfoFormat, ANY_CASE] = "text/plain"
    i: int
    j: int


def _get_capabilities(request: Request, wanted: Operation) -> Response:
    catalogue, old = catalogue_of(request), wanted.version == _OLD
    boxes = {code: coordinate_system(code).extent(catalogue.grid.bounds) for code in _systems(catalogue.grid.bounds)}
    if not old and (box := boxes["EPSG:4326"]):
        boxes["EPSG:4326"] = box[1], box[0], box[3], box[2]
    limits = {"max_side": MAX_IMAGE_SIDE, "max_layers": MAX_WMS_LAYERS}
    media_type = "application/vnd.ogc.wms_xml" if old else "text/xml"
    return ogc.capabilities(request, "wms.xml", media_type, old=old, boxes=boxes, formats=_FORMATS, **limits)


def _systems(bounds: Bounds) -> list[str]:
    """Those that are advertised: the usual three, and the region's UTM zones."""
    west, south, east, north = bounds
    zones = range(int((west + 180) // 6) + 1, int((east + 179.999) // 6) + 2)
    hemispheres = [32600] * (north > 0) + [32700] * (south < 0)
    return [*_PLAIN_SYSTEMS, *(f"EPSG:{base + zone}" for base in hemispheres for zone in zones)]


def _get_map(request: Request, wanted: GetMap) -> Response:
    media_type = wanted.format.partition(";")[0]
    if not (image_format := _FORMATS.get(media_type)):
        raise ParameterError("FORMAT", f"choose from: {', '.join(_FORMATS)}.", "InvalidFormat")
    scales = wanted.styles * len(wanted.layers) if wanted.styles == [""] else wanted.styles
    if len(scales) != len(wanted.layers):
        raise ParameterError("STYLES", "give one style for each layer, or none at all.", "StyleNotDefined")
    found = [wanted.drawing(request, *pair) for pair in zip(wanted.layers, scales, strict=True)]
    view, drawings = wanted.view(found[0][0]), [drawing for _, drawing in found]
    tag = fingerprint(VERSION, [drawing.edition.revision for drawing in drawings])
    headers = {"ETag": f'"{tag}"', "Cache-Control": REVALIDATE}
    if not wanted.time:
        headers["Warning"] = f"99 Default value used: time={drawings[0].edition.period.start} ISO8601"
    if unchanged := not_modified(request, headers):
        return unchanged
    background = None if wanted.transparent and image_format != "jpeg" else bytes.fromhex(wanted.bgcolor[2:])
    image = render(context_of(request).renderer, drawings, view, image_format, background)
    return Response(image, headers=headers, media_type=media_type)


def _get_feature_info(request: Request, wanted: GetFeatureInfo) -> Response:
    found = [wanted.drawing(request, layer, "") for layer in wanted.query_layers]
    return ogc.feature_info(request, found, wanted.view(found[0][0]), wanted.i, wanted.j, wanted.info_format)


def _get_legend_graphic(request: Request, wanted: GetLegendGraphic) -> Response:
    catalogue, drawing = wanted.drawing(request, wanted.layer, wanted.style, plural="")
    return document(request, legend_of(catalogue.description, drawing).png(), "image/png")


_OPERATIONS: dict[str, tuple[type[Operation], Callable[..., Response]]] = {
    "getcapabilities": (Operation, _get_capabilities),
    "getmap": (GetMap, _get_map),
    "getfeatureinfo": (GetFeatureInfo, _get_feature_info),
    "getlegendgraphic": (GetLegendGraphic, _get_legend_graphic),
}


def _cost(wanted: GetMap) -> Cost:
    """Warping, laying layers over each other and any format but PNG each take many times as long."""
    pixels = wanted.width * wanted.height * len(wanted.layers)
    plain = wanted.crs.upper() in _PLAIN_SYSTEMS and wanted.format == "image/png" and len(wanted.layers) == 1
    return Cost(pixels * (1e-8 if plain else 5e-8), wanted.width * wanted.height * 16 + pixels)


async def _admitted(request: Request, wanted: Operation, operation: Callable[..., Response]) -> Response:
    resources = context_of(request).resources
    lane = resources.maps if isinstance(wanted, GetMap) else resources.queries
    with Reservation(resources.admission) as reservation:
        if isinstance(wanted, GetMap) and (cost := _cost(wanted)).large:
            await reservation.hold(cost.memory)
            lane = resources.bulk
        return await lane.run(lambda: operation(request, wanted))


@router.get("/wms", openapi_extra=documented(GetMap, optional=True), response_class=Response)
async def wms(request: Request) -> Response:
    """GetCapabilities (the default), GetMap, GetFeatureInfo and GetLegendGraphic. The parameters are GetMap's."""
    given = ogc.key_values(request)
    old = "" < given.get("VERSION", "") < "1.3"
    given |= {name: given[alias] for name, alias in _NAMES_IN_OLD.items() if alias in given and name not in given}
    given["VERSION"] = _OLD if old else _NEW
    try:
        if (name := parse(Operation, given).request.lower()) not in _OPERATIONS:
            problem = "choose GetCapabilities, GetMap, GetFeatureInfo or GetLegendGraphic."
            raise ParameterError("REQUEST", problem, "OperationNotSupported")
        model, operation = _OPERATIONS[name]
        return await while_connected(request.receive, _admitted(request, parse(model, given), operation))
    except (HazemapError, OSError) as error:
        if old and isinstance(error, ParameterError) and error.name in _NAMES_IN_OLD:
            error = ParameterError(_NAMES_IN_OLD[error.name], error.problem, error.code.replace("CRS", "SRS"))
        media_type = "application/vnd.ogc.se_xml" if old else "text/xml"
        return ogc.exception_report(error, "wms_exception.xml", media_type, {}, old=old)
