"""WMTS 1.0.0, by key-value pairs and by REST."""

from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from hazemap.archive.catalogue import Catalogue
from hazemap.errors import HazemapError
from hazemap_service.api import answers, ogc
from hazemap_service.api.answers import declared
from hazemap_service.api.context import context_of
from hazemap_service.api.drawing import tile_response
from hazemap_service.api.errors import ParameterError
from hazemap_service.api.parameters import ANY_CASE, Parameters, documented, parse
from hazemap_service.api.responses import edition_headers
from hazemap_tiles.layers import Style
from hazemap_tiles.render import Drawing
from hazemap_tiles.views import HALF_WORLD, View, tile_view

router = APIRouter(tags=["OGC"])

_MAX_MATRIX = 18
_PIXEL_METRES = 0.00028  # by which the standard defines a scale
_TILE_PATH = "/wmts/1.0.0/{LAYER}/{STYLE}/{TIME}/{TILEMATRIXSET}/{TILEMATRIX}/{TILEROW}/{TILECOL}"
_IMAGE_PATH, _PIXEL_PATH = _TILE_PATH + ".{EXTENSION}", _TILE_PATH + "/{J}/{I}.json"
_CODES = {
    **dict.fromkeys(("LayerNotDefined", "StyleNotDefined", "InvalidDimensionValue"), "InvalidParameterValue"),
    "InvalidPoint": "PointIJOutOfRange",
}


class Tile(Parameters):
    model_config = ConfigDict(alias_generator=str.upper)
    layer: str = Field(examples=["pm25"])
    style: str = Field("", examples=["continuous"])
    time: str = Field(
        "",
        description="A day, or `default` for the newest period that has three quarters of its days.",
        examples=["default"],
    )
    tilematrixset: Literal["WebMercatorQuad"]
    tilematrix: int = Field(ge=0, le=_MAX_MATRIX, examples=[7])
    tilerow: int = Field(examples=[48])
    tilecol: int = Field(examples=[105])

    def resolve(self, request: Request) -> tuple[Catalogue, Drawing, View]:
        for name, index in (("TILEROW", self.tilerow), ("TILECOL", self.tilecol)):
            if not 0 <= index < 2**self.tilematrix:
                raise ParameterError(name, f"must lie from 0 to {2**self.tilematrix - 1}.", "TileOutOfRange")
        catalogue, drawing = ogc.drawing_named(request, self.layer, Style(self.style), self.time)
        return catalogue, drawing, tile_view(catalogue.grid, self.tilematrix, self.tilecol, self.tilerow)


class Operation(Parameters):
    model_config = ConfigDict(alias_generator=str.upper)
    # SERVICE is not checked: QGIS sends SERVICE=WMS to any address that does not end in WMTSCapabilities.xml.
    request: str = Field("GetCapabilities", description="GetCapabilities, GetTile or GetFeatureInfo.")


class GetTile(Tile, Operation):
    format: Annotated[Literal["image/png", "image/webp"], ANY_CASE] = "image/png"


class Pixel(Tile):
    i: int = Field(examples=[128])
    j: int = Field(examples=[128])


class GetFeatureInfo(Pixel):
    infoformat: Annotated[ogc.InfoFormat, ANY_CASE] = "application/json"


class RestTile(Tile):
    extension: Literal["png", "webp"]


@router.get("/wmts", openapi_extra=documented(GetTile, optional=True), response_class=Response)
async def wmts(request: Request) -> Response:
    """GetCapabilities (the default), GetTile and GetFeatureInfo. The parameters are GetTile's."""
    return await _answer(request, ogc.key_values(request))


@router.get("/wmts/1.0.0/WMTSCapabilities.xml", response_class=Response)
async def wmts_capabilities(request: Request) -> Response:
    """The address to give a GIS."""
    return await _answer(request, {})


@router.get(_IMAGE_PATH, openapi_extra=documented(RestTile, _IMAGE_PATH), response_class=Response)
async def wmts_tile(request: Request) -> Response:
    """A tile. The row comes before the column."""
    given = request.path_params
    return await _answer(request, given | {"REQUEST": "GetTile", "FORMAT": f"image/{given['EXTENSION']}"})


@router.get(_PIXEL_PATH, openapi_extra=documented(Pixel, _PIXEL_PATH), **declared(answers.Features[answers.Json]))
async def wmts_feature_info(request: Request) -> Response:
    """The values under a pixel of a tile."""
    return await _answer(request, request.path_params | {"REQUEST": "GetFeatureInfo"})


async def _answer(request: Request, given: dict[str, str]) -> Response:
    try:
        match parse(Operation, given).request.lower():
            case "gettile":
                return await _get_tile(request, parse(GetTile, given))
            case "getfeatureinfo":
                return await run_in_threadpool(_get_feature_info, request, parse(GetFeatureInfo, given))
            case "getcapabilities":
                return await run_in_threadpool(_get_capabilities, request)
        raise ParameterError("REQUEST", "choose GetCapabilities, GetTile or GetFeatureInfo.", "OperationNotSupported")
    except (HazemapError, OSError) as error:
        return ogc.exception_report(error, "wmts_exception.xml", "text/xml", _CODES)


async def _get_tile(request: Request, wanted: GetTile) -> Response:
    _, drawing, view = await context_of(request).look_up(lambda: wanted.resolve(request))
    headers = edition_headers(drawing.edition, moving=wanted.time != drawing.edition.period.start.isoformat())
    return await tile_response(request, drawing, view, "png" if wanted.format == "image/png" else "webp", headers)


def _get_feature_info(request: Request, wanted: GetFeatureInfo) -> Response:
    catalogue, drawing, view = wanted.resolve(request)
    return ogc.feature_info(request, [(catalogue, drawing)], view, wanted.i, wanted.j, wanted.infoformat)


def _get_capabilities(request: Request) -> Response:
    scales = [2 * HALF_WORLD / (256 * 2**zoom) / _PIXEL_METRES for zoom in range(_MAX_MATRIX + 1)]
    return ogc.capabilities(request, "wmts.xml", "text/xml", scales=scales, corner=HALF_WORLD)
