"""The archive's own files, with range requests: the COGs and the Zarr cube."""

import re
from collections.abc import Mapping

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, RedirectResponse
from starlette.convertors import StringConvertor, register_url_convertor

from hazemap.archive.catalogue import Edition
from hazemap.archive.outlook import forecast_label, forecast_named
from hazemap.archive.revisions import index_of, read_range
from hazemap.archive.variables import Product, day_variables
from hazemap.errors import NotPublishedError
from hazemap.fingerprint import fingerprint
from hazemap.integrity import MISMATCH, damaged
from hazemap.periods import Period
from hazemap.pollutants import PM25, POLLUTANTS
from hazemap.storage import Store, StoredFile
from hazemap_service.api.context import catalogue_of, context_of, root_of
from hazemap_service.api.errors import blaming
from hazemap_service.api.parameters import PeriodLabel, PollutantName, edition_named
from hazemap_service.api.responses import IMMUTABLE, REVALIDATE, not_modified

router = APIRouter(tags=["Files"])

COG = "image/tiff; application=geotiff; profile=cloud-optimized"
_BINARY = "application/octet-stream"

_CUBE_FILE = re.compile(r"zarr\.json|(\w+)/(zarr\.json|c(/[0-9]{1,6}){0,3})")
_COORDINATES = ("time", "lat", "lon", "spatial_ref")
_RANGE = re.compile(r"bytes=([0-9]{1,18})?-([0-9]{1,18})?")


class _LocalFile(FileResponse):
    chunk_size = 2**20  # each piece is a trip to a thread


class _Pollutant(StringConvertor):
    """Tells `/cog/no2/2021.tif` from `/cog/2021/REVISION.tif`."""

    regex = "|".join(POLLUTANTS)


register_url_convertor("pollutant", _Pollutant())


def cog_address(root: str, product: Product, edition: Edition) -> str:
    return f"{root}/cog/{product.folder}{edition.period.label}/{edition.revision}.tif"


@router.get("/cog/{pollutant:pollutant}/{period}.tif", status_code=307, response_class=RedirectResponse)
def pollutant_cog(request: Request, pollutant: PollutantName, period: PeriodLabel) -> Response:
    """Redirects to the COG of the period's present revision."""
    catalogue = catalogue_of(request, pollutant, "pollutant")
    address = cog_address(root_of(request), catalogue.product, edition_named(period, catalogue))
    return RedirectResponse(address, headers={"Cache-Control": REVALIDATE})


@router.get("/cog/{period}.tif", status_code=307, response_class=RedirectResponse)
def cog(request: Request, period: PeriodLabel) -> Response:
    """The same for the archive's first pollutant."""
    return pollutant_cog(request, "", period)


@router.get("/cog/{period}/{revision}.tif", include_in_schema=False)
def cog_revision(request: Request, period: str, revision: str) -> Response:
    return pollutant_cog_revision(request, PM25.name, period, revision)


@router.get("/cog/{pollutant:pollutant}/{period}/{revision}.tif", response_class=Response)
def pollutant_cog_revision(request: Request, pollutant: PollutantName, period: str, revision: str) -> Response:
    """A COG that never changes. Once replaced, it stays readable for the project's `keep_revisions_days`."""
    catalogue, store = catalogue_of(request, pollutant, "pollutant"), context_of(request).archive.store
    with blaming("period"):
        lead, issued = forecast_named(period) or (0, None)
        label = period.strip().lower() if issued else Period.parse(period).label
    key = catalogue.product.cog_key(forecast_label(issued, lead) if issued else label, revision)
    file = store.stat(key) if key in catalogue.retired else None
    if not file and key != catalogue.edition(label).key:
        raise NotPublishedError(
            f"revision: {label} has no such revision now. Ask for /cog/{catalogue.product.folder}{label}.tif."
        )
    if not (file := file or store.stat(key)) or file.size != index_of(store, key).size:
        raise damaged(store, key, MISMATCH if file else "it is missing")
    headers = {"ETag": f'"{revision}"', "Cache-Control": IMMUTABLE}
    headers["Content-Disposition"] = f'inline; filename="{pollutant}_{label}.tif"'
    return _send(request, store, key, file, headers, COG)


@router.get("/{pollutant:pollutant}.zarr/{key:path}", response_class=Response)
def cube(request: Request, pollutant: PollutantName, key: str) -> Response:
    """A file of a pollutant's Zarr v3 cube. Open `/pm25.zarr` with xarray or zarr."""
    archive, product = context_of(request).archive.of(pollutant), Product.of(POLLUTANTS[pollutant])
    match, store = _CUBE_FILE.fullmatch(key), archive.store / product.cube_key
    known = match and match[1] in (None, *_COORDINATES, *day_variables(product))
    metadata, file = (archive.check_cube_file(key), store.stat(key)) if known else (None, None)
    if metadata and not (file and store.read(key) == metadata):  # the stored copy is damaged or behind
        headers = {"ETag": f'"{fingerprint(metadata)}"', "Cache-Control": REVALIDATE}
        media_type = "application/json" if key.endswith(".json") else _BINARY
        return not_modified(request, headers) or Response(metadata, 200, headers, media_type)
    if not file:
        raise NotPublishedError("key: the cube has no such file. It begins at zarr.json, once a day is published.")
    headers = {"ETag": '"{}"'.format(file.version.strip('"')), "Cache-Control": REVALIDATE}
    return _send(request, store, key, file, headers, _BINARY)


def _send(
    request: Request, store: Store, key: str, file: StoredFile, headers: Mapping[str, str], media_type: str
) -> Response:
    if unchanged := not_modified(request, headers):
        return unchanged
    ranged, start, stop, status = {**headers, "Accept-Ranges": "bytes"}, 0, file.size, 200
    wanted = _RANGE.fullmatch(request.headers.get("range", ""))
    if wanted and any(wanted.groups()) and request.headers.get("if-range", headers["ETag"]) == headers["ETag"]:
        first, last = wanted.groups()
        start = int(first) if first else max(file.size - int(last), 0)
        stop = min(int(last) + 1, file.size) if first and last else file.size
        if start >= stop:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{file.size}"})
        ranged["Content-Range"], status = f"bytes {start}-{stop - 1}/{file.size}", 206
    if request.method == "HEAD":
        return Response(None, status, ranged | {"Content-Length": str(stop - start)}, media_type)
    # The cube's chunks carry checksums for the client to verify, but a COG's bytes must be verified here.
    content = read_range(store, key, start, stop) if media_type == COG else None
    if not store.remote:
        return _LocalFile(file.location, headers=headers, media_type=media_type)
    return Response(content or store.read(key, start, stop), status, ranged, media_type)
