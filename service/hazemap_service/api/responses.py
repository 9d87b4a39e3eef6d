"""Responses, and how long clients may keep them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from importlib.metadata import version
from typing import Any

from fastapi import Request, Response

from hazemap.archive.catalogue import Catalogue, Edition
from hazemap.archive.description import SYNTHETIC_NOTE, Description
from hazemap.archive.joint import AQI
from hazemap.fingerprint import fingerprint
from hazemap.pollutants import PM25
from hazemap_service.tables.text import to_json

VERSION = version("hazemap")
JSON = "application/json"
GEOJSON = "application/geo+json"
CSV = "text/csv"

REVALIDATE = "no-cache"
IMMUTABLE = "public, max-age=31536000, immutable"
_SETTLED = "public, max-age=300"


def json_pieces(heading: Mapping[str, Any], name: str, members: Iterable[Any]) -> Iterator[bytes]:
    """The heading with one more entry, a long list, a member at a time."""
    yield to_json({**heading, name: []}).removesuffix(b"]}")
    for index, member in enumerate(members):
        yield b"," * bool(index) + to_json(member)
    yield b"]}"


def document(request: Request, content: Any, media_type: str = JSON, filename: str | None = None) -> Response:
    """Bytes, or anything else as JSON. Clients ask again each time, and get 304 while it is the same."""
    body = content if isinstance(content, bytes) else to_json(content)
    headers = {"ETag": f'"{fingerprint(body)}"', "Cache-Control": REVALIDATE, **attachment(filename)}
    return not_modified(request, headers) or Response(body, headers=headers, media_type=media_type)


def edition_headers(edition: Edition, *, moving: bool, pinned: str | None = None) -> dict[str, str]:
    """For an image of one revision. `moving` says that the address names no fixed period, as `latest` does."""
    settled = not moving and not pinned and edition.status == "final" and edition.complete
    keep = IMMUTABLE if pinned == edition.revision else _SETTLED if settled else REVALIDATE
    return {"ETag": f'"{edition.revision}-{VERSION}"', "Cache-Control": keep}


def not_modified(request: Request, headers: Mapping[str, str]) -> Response | None:
    known = headers["ETag"] in request.headers.get("if-none-match", "")
    return Response(status_code=304, headers=headers) if known else None


def about(description: Description) -> dict[str, Any]:
    """What every JSON answer says of the archive."""
    return {"name": description.name, "synthetic": description.synthetic, "timezone": description.timezone}


def feature_collection(features: Iterable[tuple[Any, Any]], **heading: Any) -> dict[str, Any]:
    """From the geometry and the properties of each."""
    members = [{"type": "Feature", "geometry": geometry, "properties": own} for geometry, own in features]
    return {"type": "FeatureCollection", **heading, "features": members}


def point_at(place: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "Point", "coordinates": [place["lon"], place["lat"]]}


def units_of(catalogue: Catalogue) -> dict[str, Any]:
    """Those of all its concentrations; null if they differ. Several pollutants also name each one's."""
    each = {name: own.product.units for name, own in catalogue.pollutants.items()}
    shared = set(each.values()) or {"1"}
    return {"units": shared.pop() if len(shared) == 1 else None} | ({"pollutant_units": each} if len(each) > 1 else {})


def title_of(description: Description) -> str:
    return f"{description.name} (synthetic data)" if description.synthetic else description.name


def collection_title(catalogue: Catalogue) -> str:
    title, label = title_of(catalogue.description), label_for(catalogue)
    if catalogue.issued:
        return f"{title}: {label} forecasts"
    return title if label == PM25.label else f"{title}: {label}"


def file_stem(catalogue: Catalogue) -> str:
    return ("_".join(catalogue.pollutants) or AQI) + "_forecast" * bool(catalogue.issued)


def label_for(catalogue: Catalogue) -> str:
    return catalogue.product.label if catalogue.pollutants else "AQI"


def abstract_of(*catalogues: Catalogue) -> str:
    description = catalogues[0].description
    labels = ", ".join(map(label_for, catalogues))
    issued = catalogues[0].issued
    subject = f"Forecasts of {labels} from readings up to {issued}," if issued else f"Estimated {labels}"
    abstract = f"{subject} on a 0.01 degree grid. Days are calendar days in {description.timezone}."
    return f"{SYNTHETIC_NOTE} {abstract}" if description.synthetic else abstract


def timestamp(day: date) -> str:
    """For formats that want one. It stands for the local day of that date."""
    return f"{day}T00:00:00Z"


def link(relation: str, address: str, media_type: str = JSON) -> dict[str, Any]:
    return {"rel": relation, "href": address, "type": media_type}


def service_links(root: str, name: str) -> list[dict[str, Any]]:
    """Those of an OGC API's landing page."""
    return [
        link("self", f"{root}/{name}"),
        link("conformance", f"{root}/{name}/conformance"),
        link("data", f"{root}/{name}/collections"),
        link("service-desc", f"{root}/openapi.json", "application/vnd.oai.openapi+json;version=3.1"),
        link("service-doc", f"{root}/docs", "text/html"),
    ]


def attachment(filename: str | None) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{filename}"'} if filename else {}
