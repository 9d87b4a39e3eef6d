"""What is published."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from functools import lru_cache, partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from hazemap.archive.captions import facts
from hazemap.archive.catalogue import LATEST, Catalogue, Edition
from hazemap.archive.joint import AQI
from hazemap.archive.reader import Archive
from hazemap.errors import DamagedError, NotPublishedError
from hazemap.periods import Period, PeriodKind
from hazemap.pollutants import PM25, POLLUTANTS
from hazemap_service.api import answers
from hazemap_service.api.answers import declared
from hazemap_service.api.context import catalogue_for, context_of, outlooks_of, subjects_of
from hazemap_service.api.parameters import ANY_CASE, DayRange, Names
from hazemap_service.api.responses import about, document, label_for
from hazemap_tiles.health import Health
from hazemap_tiles.layers import KINDS, Layer, layers_in, layers_of
from hazemap_tiles.scales import COLORMAPS, SCALE_TITLES, SCALES
from hazemap_tiles.words import Language, Words

router = APIRouter(tags=["Queries"])

Listed = dict[tuple[PeriodKind, Layer], tuple[str, str]]
"""Each layer of each kind of period, with its short title and description."""


class Listing(DayRange):
    variables: Names = Field(None, description="Whose days to list, such as `no2` or `aqi`. Default: the first's.")
    language: Annotated[Language, ANY_CASE] = Field("en", description="Of titles and descriptions.")


def longer_editions(catalogue: Catalogue) -> list[Edition]:
    """Every month, season and year, in order of their first day."""
    return sorted(map(catalogue.edition, catalogue.periods), key=lambda edition: edition.period.start)


def listed_layers(catalogue: Catalogue) -> Listed:
    """Those of one pollutant, or of the AQI, which has only days."""
    newest = layers_in(catalogue.edition(LATEST))
    if not catalogue.pollutants or catalogue.issued:
        return _listed(lambda _: newest, ["day"])
    return _listed(lambda kind: newest if kind == "day" else layers_of(POLLUTANTS[catalogue.product.name], kind), KINDS)


def _listed(layers: Callable[[PeriodKind], Mapping[str, Layer]], kinds: Iterable[PeriodKind]) -> Listed:
    return {(kind, layer): layer.summary for kind in kinds for layer in layers(kind).values() if layer.summary}


@router.get("/days", **declared(answers.Days))
def days(request: Request, wanted: Annotated[Listing, Query()]) -> Response:
    """Each published day and longer period with its revision and status, and the layers and scales on offer."""
    content: dict[str, Any] = {"name": "hazemap", "synthetic": False, "timezone": None, "bounds": None}
    content |= {"latest": None, "message": None, "days": [], "periods": [], "forecasts": []}
    content |= {"zones": [], "population": False}
    content |= {"layers": _layers(_listed(partial(layers_of, PM25), KINDS)), "scales": _titled(SCALES)}
    content |= {"colormaps": COLORMAPS, "aod": False, "standard": None}
    try:
        catalogue, subjects = catalogue_for(request, wanted.variables or [""]), subjects_of(request)
        content |= _offers(subjects)
        content |= about(catalogue.description) | {"bounds": catalogue.grid.bounds}
        start, end = wanted.ends(catalogue)
        content |= {"latest": catalogue.last_day} | _published(catalogue, start or date.min, end or date.max)
        content["forecasts"] = [each for own in outlooks_of({"": catalogue}).values() for each in _forecasts(own)]
        content["zones"] = list(context_of(request).zones(catalogue))
        content["population"] = "population" in catalogue.assets
        subject = catalogue.product.name if catalogue.pollutants else AQI
        health = Health.of(catalogue.description, subject, Period.of_day(catalogue.last_day))
        content["standard"] = health and health.standard
        content["aod"] = _has_observed_aod(context_of(request).archive, next(iter(subjects.values())))
    except NotPublishedError as error:
        content["message"] = str(error)
    words = Words(wanted.language)
    for each in (*content["layers"], *content["scales"], *content.get("pollutants", ())):
        each.update({key: words.translate(each[key]) for key in each.keys() & {"title", "description"}})
    return document(request, content)


def _published(catalogue: Catalogue, start: date, end: date) -> dict[str, Any]:
    return {
        "days": [
            {"date": day, "revision": e.revision, "status": e.status, "intervals": e.intervals, "missing": e.missing}
            | {"without_readings": e.without_readings}
            for day, e in catalogue.days.items()
            if start <= day <= end
        ],
        "periods": [
            facts(edition)
            | {"kind": period.kind, "start": period.start, "end": period.end}
            | {"intervals": f"{catalogue.product.name}_lower" in edition.variables}
            for edition in longer_editions(catalogue)
            if (period := edition.period).start <= end and start <= period.end
        ],
    }


def _forecasts(outlook: Catalogue) -> list[dict[str, Any]]:
    return [
        {"period": f"forecast-{each.lead}", "label": each.period.label, "date": each.period.start}
        | {"issued": each.issued, "lead": each.lead, "revision": each.revision}
        for each in map(outlook.edition, outlook.days)
    ]


def _offers(subjects: Mapping[str, Catalogue]) -> dict[str, Any]:
    pollutants, layers, outlooks = [], [], outlooks_of(subjects)
    for name, catalogue in subjects.items():
        if catalogue.days:
            own = layers_in(catalogue.edition(LATEST))[name]
            pollutants.append({"name": name, "label": label_for(catalogue), "units": own.units, "title": own.title})
            listed = _layers(listed_layers(catalogue), forecasts=name in outlooks)
            if list(subjects) == [PM25.name]:  # which need not be named
                return {"layers": listed}
            layers += [layer | {"pollutant": name} for layer in listed]
    scales = [*SCALES, *subjects.keys() & {AQI}]
    return {"pollutants": pollutants, "layers": layers, "scales": _titled(scales)}


def _titled(scales: Iterable[str]) -> list[dict[str, str]]:
    return [{"name": name, "title": SCALE_TITLES[name]} for name in scales]


def _layers(listed: Listed, *, forecasts: bool = False) -> list[dict[str, Any]]:
    layers: dict[str, dict[str, Any]] = {}
    for (kind, layer), (title, description) in listed.items():
        names = {"name": layer.name, "title": title, "description": description}
        entry = layers.setdefault(layer.name, names | {"kinds": [], "scales": layer.scales})
        entry["kinds"] += KINDS if layer.timeless else [kind]
        entry["kinds"] += ["forecast"] * (forecasts and kind == "day" and layer.is_forecast)
        if kind == "year" and layer.scales != entry["scales"]:
            entry["annual_scales"] = layer.scales
    return list(layers.values())


def _has_observed_aod(archive: Archive, catalogue: Catalogue) -> bool:
    """A project without satellite data still has the layers that rest on them, all blank."""
    years = sorted({str(day.year) for day in catalogue.days}, reverse=True)
    try:
        return any(_observed(archive, catalogue.edition(year)) for year in years)
    except DamagedError:
        return True


@lru_cache(maxsize=256)
def _observed(archive: Archive, year: Edition) -> bool:
    return bool((archive.read(year, ["observed_days"])["observed_days"] > 0).any())
