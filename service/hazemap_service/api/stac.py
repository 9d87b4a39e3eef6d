"""A STAC API: a collection for each pollutant, its items, and search."""

from datetime import date
from typing import Annotated, Any

import orjson
import shapely
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, Json, WithJsonSchema

from hazemap.archive.catalogue import Catalogue
from hazemap.errors import NotPublishedError
from hazemap.pollutants import POLLUTANTS
from hazemap_service.api import answers, stac_items
from hazemap_service.api.answers import declared
from hazemap_service.api.bulk import body_of, in_bulk
from hazemap_service.api.context import collection_named, context_of, outlooks_of, root_of
from hazemap_service.api.errors import ParameterError, blaming
from hazemap_service.api.limits import MAX_PAGE
from hazemap_service.api.outlines import geometry_of
from hazemap_service.api.parameters import (
    COMMA_SEPARATED,
    STRICT,
    Parameters,
    PollutantName,
    documented_body,
    interval_named,
    parse,
)
from hazemap_service.api.responses import GEOJSON, abstract_of, document, link, service_links, title_of
from hazemap_service.api.stac_items import STAC_VERSION, collection_address, collection_id

router = APIRouter(prefix="/stac", tags=["STAC"])

_CONFORMANCE = [
    *(f"https://api.stacspec.org/v1.0.0/{part}" for part in ("core", "collections", "ogcapi-features", "item-search")),
    *(f"http://www.opengis.net/spec/ogcapi-features-1/1.0/conf/{part}" for part in ("core", "geojson")),
]


class Search(Parameters):
    datetime: str | None = Field(None, description="A day, or `START/END` with `..` for an open end.")
    bbox: Annotated[list[float] | None, *COMMA_SEPARATED] = Field(None, description="`WEST,SOUTH,EAST,NORTH`.")
    ids: Annotated[list[str] | None, *COMMA_SEPARATED] = None
    collections: Annotated[list[str] | None, *COMMA_SEPARATED] = None
    intersects: Annotated[dict[str, Any] | Json[dict[str, Any]] | None, WithJsonSchema({"type": "string"})] = None
    limit: int = Field(100, ge=1, description=f"Items on a page; at most {MAX_PAGE} are sent.")
    token: str | None = Field(
        None, pattern=r"^(\d{4}-\d\d-\d\d(\.[0-9]{1,2})?)$", description="From the link to the next page."
    )

    def days(self, catalogue: Catalogue) -> list[date]:
        """Those that match, newest first."""
        with blaming("datetime"):
            start, end = interval_named(self.datetime or "", catalogue)
        if not self._touches(shapely.box(*catalogue.grid.bounds)):
            return []
        days = (day for day in reversed(catalogue.days) if (start or day) <= day <= (end or day))
        ids = set(self.ids or ())
        wanted = not self.collections or collection_id(catalogue) in self.collections
        return [day for day in days if wanted and (not ids or catalogue.edition(day).period.label in ids)]

    def _touches(self, footprint: shapely.Geometry) -> bool:
        if self.bbox and self.intersects:
            raise ParameterError("bbox and intersects", "give only one of them.")
        if self.intersects:
            return bool(footprint.intersects(geometry_of(self.intersects, "intersects")))
        if not self.bbox:
            return True
        half = len(self.bbox) // 2
        if len(self.bbox) not in (4, 6) or self.bbox[1] > self.bbox[half + 1]:
            raise ParameterError("bbox", "write WEST,SOUTH,EAST,NORTH.")
        (west, south), (east, north) = self.bbox[:2], self.bbox[half : half + 2]
        left, bottom, right, top = footprint.bounds
        sides = west <= right, left <= east
        # A box whose west lies past its east crosses 180 degrees.
        return bool(south <= top and bottom <= north and (all(sides) if west <= east else any(sides)))


class Features(Search):
    """OGC API Features demands that unknown parameters be refused. Item search does not."""

    model_config = STRICT


@router.get("", **declared(answers.Landing))
@router.get("/", include_in_schema=False)
def stac_landing(request: Request) -> Response:
    """The address to give a STAC client."""
    catalogues, root = _catalogues(request), root_of(request)
    estimates = [each for each in catalogues.values() if not each.issued]
    description = estimates[0].description
    links = [
        *service_links(root, "stac"),
        link("root", f"{root}/stac"),
        *(link("child", collection_address(root, name)) for name in catalogues),
        *(link("search", f"{root}/stac/search", GEOJSON) | {"method": method} for method in ("GET", "POST")),
    ]
    names = {"id": "hazemap", "title": title_of(description), "description": abstract_of(*estimates)}
    return document(
        request, {"type": "Catalog", "stac_version": STAC_VERSION, **names, "conformsTo": _CONFORMANCE, "links": links}
    )


@router.get("/conformance", **declared(answers.Conformance))
def stac_conformance(request: Request) -> Response:
    return document(request, {"conformsTo": _CONFORMANCE})


@router.get("/collections", **declared(answers.Collections))
def stac_collections(request: Request) -> Response:
    root = root_of(request)
    links = [link("self", f"{root}/stac/collections"), link("root", f"{root}/stac")]
    collections = [stac_items.collection(root, catalogue) for catalogue in _catalogues(request).values()]
    return document(request, {"collections": collections, "links": links})


@router.get("/collections/{collection}", **declared(answers.Collection))
def stac_collection(request: Request, collection: PollutantName) -> Response:
    """Its assets are the Zarr cube and the means of months, seasons and years."""
    return document(
        request, stac_items.collection(root_of(request), collection_named(collection, _catalogues(request)))
    )


@router.get("/collections/{collection}/items/{day}", **declared(answers.Item, GEOJSON))
def stac_item(request: Request, collection: PollutantName, day: str) -> Response:
    catalogue = collection_named(collection, _catalogues(request))
    if not (found := Search.model_construct(ids=[day]).days(catalogue)):
        example = catalogue.edition(catalogue.last_day).period.label
        raise NotPublishedError(f"day: there is no item {day!r}. Items are named as {example}.")
    return document(request, stac_items.item(root_of(request), catalogue, found[0]), GEOJSON)


@router.get("/collections/{collection}/items", **declared(answers.Items, GEOJSON))
def stac_items_of(request: Request, collection: PollutantName, search: Annotated[Features, Query()]) -> Response:
    """A pollutant's days, newest first."""
    return _page(request, search, collection)


@router.get("/search", **declared(answers.Items, GEOJSON))
def stac_search(request: Request, search: Annotated[Search, Query()]) -> Response:
    """The days of all pollutants, newest first."""
    return _page(request, search)


@router.post("/search", openapi_extra=documented_body(), **declared(answers.Items, GEOJSON))
@in_bulk
def stac_search_by_post(request: Request) -> Response:
    """The same, with the parameters as JSON."""
    return _page(request, parse(Search, body_of(request)))


def _catalogues(request: Request) -> dict[str, Catalogue]:
    catalogues = context_of(request).archive.catalogues()
    return catalogues | {collection_id(each): each for each in outlooks_of(catalogues).values()}


def _page(request: Request, search: Search, collection: str | None = None) -> Response:
    catalogues, root, limit = _catalogues(request), root_of(request), min(search.limit, MAX_PAGE)
    if collection:
        catalogues = {collection: collection_named(collection, catalogues)}
    elif not search.collections:  # forecasts come only to those who name them
        catalogues = {name: each for name, each in catalogues.items() if not each.issued}
    # Within a day, collections keep their order. A token names the first item of its page.
    places = {name: place for place, name in enumerate([*POLLUTANTS, *(f"{name}-forecast" for name in POLLUTANTS)])}
    found = ((day, name) for name, catalogue in catalogues.items() for day in search.days(catalogue))
    matched = sorted(found, key=lambda item: item[0], reverse=True)
    first_day, _, first_place = (search.token or "9").partition(".")
    remaining = [
        (day, name) for day, name in matched if (str(day), -places[name]) <= (first_day, -int(first_place or 0))
    ]
    links = [link("self", str(request.url), GEOJSON), link("root", f"{root}/stac")]
    if collection:
        links.append(link("collection", collection_address(root, collection)))
    if remaining[limit:]:
        day, name = remaining[limit]
        token = {"token": f"{day}.{places[name]}".removesuffix(".0")}
        if request.method == "POST":
            body = orjson.Fragment(search.model_copy(update=token).model_dump_json(exclude_none=True))
            links.append(link("next", str(request.url), GEOJSON) | {"method": "POST", "body": body})
        else:
            links.append(link("next", str(request.url.include_query_params(**token)), GEOJSON))
    features = [stac_items.item(root, catalogues[name], day) for day, name in remaining[:limit]]
    counts = {"numberMatched": len(matched), "numberReturned": len(features)}
    return document(request, {"type": "FeatureCollection", "features": features, **counts, "links": links}, GEOJSON)
