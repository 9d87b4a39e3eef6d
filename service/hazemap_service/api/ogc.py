"""What WMS and WMTS share: their layers, the time dimension, feature information and XML."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, Literal, cast, get_args

import numpy as np
from fastapi import Request, Response
from jinja2 import Environment, PackageLoader, StrictUndefined

from hazemap.archive.captions import facts, published_span, stands_for_its_period
from hazemap.archive.catalogue import LATEST, Catalogue, Edition
from hazemap.archive.joint import subject_of
from hazemap.archive.outlook import forecast_named
from hazemap.errors import NotPublishedError, SettingError
from hazemap.periods import Period, PeriodKind, summarise
from hazemap_service.api.context import context_of, outlooks_of, root_of, subjects_of
from hazemap_service.api.days import listed_layers, longer_editions
from hazemap_service.api.drawing import legend_of
from hazemap_service.api.errors import ParameterError, blaming, error_headers, explain
from hazemap_service.api.parameters import interval_named
from hazemap_service.api.responses import abstract_of, document, feature_collection, label_for, point_at, title_of
from hazemap_tiles.layers import KINDS, Layer, Style, layer_for
from hazemap_tiles.render import Drawing
from hazemap_tiles.scales import SCALE_TITLES
from hazemap_tiles.views import View

InfoFormat = Literal["application/json", "text/html", "text/plain", "application/vnd.ogc.gml"]
_INFO_TEMPLATES = {"text/html": "info.html", "text/plain": "info.txt", "application/vnd.ogc.gml": "info.gml"}
_LOADER = PackageLoader("hazemap_service.api")
_TEMPLATES = Environment(
    loader=_LOADER, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)

_NEWEST = ("current", LATEST)
_DEFAULT = ("", "default", "{Time}")
"""The last comes from clients that fill in no dimensions."""
_DAYS_BEHIND = ("published_days", "first_day", "last_day", "days_without_readings")

_STEP = re.compile(r"/P\w+$")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

_LAYER_NAME = re.compile(r"(.*?)(?:_(month|season|year|forecast))?", re.DOTALL)
"""A time dimension has one step, so each kind of period makes a layer of its own. So do forecasts."""


def key_values(request: Request) -> dict[str, str]:
    """OGC's parameter names are the same in any case, and clients send those that they leave at the default empty."""
    return {name.upper(): value for name, value in request.query_params.items() if value}


def drawing_named(
    request: Request, layer_name: str, style: Style, time: str, plural: str = ""
) -> tuple[Catalogue, Drawing]:
    """`plural` is `S` for an operation whose parameters are LAYERS and STYLES."""
    name, ending = cast(re.Match[str], _LAYER_NAME.fullmatch(layer_name)).groups("day")
    kind = "day" if ending == "forecast" else cast(PeriodKind, ending)
    with blaming(f"LAYER{plural}", "LayerNotDefined"):
        catalogue = context_of(request).archive.catalogue_for([subject_of(name) or name])
        if kind != "day" and not catalogue.pollutants:
            raise SettingError("the AQI is an index of single days.")
    try:
        if kind == "day" and forecast_named(time):
            edition = catalogue.edition(time)
        else:
            catalogue = catalogue.outlook() if ending == "forecast" else catalogue
            edition = catalogue.edition(_period_at(catalogue, kind, time))
    except (SettingError, NotPublishedError) as error:
        raise ParameterError("TIME", str(error), "InvalidDimensionValue") from None
    with blaming(f"LAYER{plural}", "LayerNotDefined"):
        layer = layer_for(name, edition)
    if style.scale == "default":
        style = Style(None, style.colormap, style.range)
    with blaming(f"STYLE{plural}", "StyleNotDefined"):
        return catalogue, Drawing.of(edition, layer.name, style)


def _period_at(catalogue: Catalogue, kind: PeriodKind, time: str) -> str:
    """The period that holds a day, or the first published day of an interval. `2021-04` names the month itself."""
    if time in _DEFAULT:
        return _default_edition(catalogue, kind).period.label
    day: date | None = catalogue.first_day if catalogue.issued else catalogue.last_day
    if "/" in time:
        start, end = interval_named(_STEP.sub("", time).replace("/current", "/"), catalogue)
        day = next((day for day in catalogue.days if (start or day) <= day <= (end or day)), None)
    elif time not in _NEWEST:
        if (named := catalogue.period(time)).kind != "day" and kind == "day":
            return named.label
        day = named.start
    if not day:
        raise SettingError(f"nothing is published within {time}.")
    return day.isoformat() if kind == "day" else Period.around(day)[KINDS.index(kind) - 1].label


def _default_edition(catalogue: Catalogue, kind: PeriodKind) -> Edition:
    """The newest that can stand for its period, since a tile cannot say that its year has only begun."""
    if kind == "day":
        return catalogue.edition(catalogue.first_day if catalogue.issued else LATEST)
    editions = [edition for edition in longer_editions(catalogue) if edition.period.kind == kind]
    return next(filter(stands_for_its_period, reversed(editions)), editions[-1])


def capabilities(request: Request, template: str, media_type: str, **more: Any) -> Response:
    subjects, root = subjects_of(request), root_of(request)
    catalogues = list(subjects.values())
    description = catalogues[0].description
    about = {"title": title_of(description), "abstract": abstract_of(*catalogues), "bounds": description.grid.bounds}
    offered = *catalogues, *outlooks_of(subjects).values()
    layers = [layer for catalogue in offered if catalogue.days for layer in _offered_layers(catalogue, root)]
    content = from_template(template, root=root, layers=layers, info_formats=get_args(InfoFormat), **about, **more)
    return document(request, content, media_type)


def _offered_layers(catalogue: Catalogue, root: str) -> Iterator[dict[str, Any]]:
    longer, listed = longer_editions(catalogue), listed_layers(catalogue)
    defaults = {kind: _default_edition(catalogue, kind) for kind in {kind for kind, _ in listed}}
    editions = {kind: [edition for edition in longer if edition.period.kind == kind] for kind in KINDS}
    times = {kind: [edition.period.start.isoformat() for edition in editions[kind]] for kind in KINDS}
    times["day"] = [day.isoformat() for day in catalogue.days]
    for (kind, layer), (_, summary) in listed.items():
        if catalogue.issued and layer.timeless:
            continue
        name = layer.name + ("_forecast" if catalogue.issued else "" if kind == "day" else f"_{kind}")
        abstract = f"{summary} {abstract_of(catalogue)}"
        if incomplete := [edition.period.label for edition in editions[kind] if not edition.complete]:
            abstract += f" Incomplete: {', '.join(incomplete)}."
        if without_readings := sorted(catalogue.days_without_readings):
            abstract += f" Made without monitor readings: {summarise(without_readings)}."
        default = defaults[kind]
        title = layer.title_for(default) if default.issued else layer.title
        title += "" if stands_for_its_period(default) else f" (only {published_span(default)})"
        title += " (synthetic data)" * catalogue.description.synthetic
        styles = [_offered_style(catalogue, root, name, layer, default, scale) for scale in layer.scales]
        dimension = {"times": times[kind], "default_time": default.period.start}
        yield {"name": name, "title": title, "abstract": abstract, "styles": styles} | dimension


def _offered_style(catalogue: Catalogue, root: str, name: str, layer: Layer, edition: Edition, scale: str) -> Any:
    address = f"{root}/wms?SERVICE=WMS&REQUEST=GetLegendGraphic&FORMAT=image/png&LAYER={name}&STYLE={scale}"
    size = legend_of(catalogue.description, Drawing.of(edition, layer.name, Style(scale))).size
    title = "Reasons" if layer.flags else SCALE_TITLES[scale]
    return {"name": scale, "title": title, "legend": address, "legend_size": size}


def feature_info(
    request: Request, drawings: Sequence[tuple[Catalogue, Drawing]], view: View, i: int, j: int, form: InfoFormat
) -> Response:
    """Everything known of the cell under a pixel's centre; no features outside the region."""
    for name, index, size in (("I", i, view.shape[1]), ("J", j, view.shape[0])):
        if not 0 <= index < size:
            raise ParameterError(name, f"{index} is not a pixel from 0 to {size - 1}.", "InvalidPoint")
    row, column, inside = drawings[0][0].grid.locate(*view.place(j, i))
    cells = [_cell(request, *drawing, int(row), int(column)) for drawing in drawings if inside]
    found = [cell for cell in cells if cell]
    if form != "application/json":
        title = label_for(drawings[0][0])
        return document(request, from_template(_INFO_TEMPLATES[form], cells=found, title=title), form)
    return document(request, feature_collection((point_at(cell), cell) for cell in found))


def _cell(request: Request, catalogue: Catalogue, drawing: Drawing, row: int, column: int) -> dict[str, Any] | None:
    edition, window = drawing.edition, np.s_[row : row + 1, column : column + 1]
    variables = edition.variables
    stored = context_of(request).archive.read(edition, list(variables), window)
    bands = {"value": drawing.layer.values(stored)} | {name: variables[name].unpack(stored[name]) for name in stored}
    values: dict[str, Any] = {name: None if np.isnan(band) else round(band.item(), 3) for name, band in bands.items()}
    if all(value is None for value in values.values()):
        return None
    for name, variable in variables.items():
        if variable.flags and values[name] is not None:
            values[name] = variable.flags[int(values[name])]
    lon, lat = catalogue.grid.lons[column].item(), catalogue.grid.lats[row].item()
    place = {"layer": drawing.layer.name, "period": edition.period.label, "lon": lon, "lat": lat}
    state = {"status": edition.status, "complete": edition.complete, "synthetic": catalogue.description.synthetic}
    if edition.issued:
        return place | values | state | {"date": str(edition.period.start), "issued": str(edition.issued)}
    if edition.period.kind == "day":
        return place | values | state | {"without_readings": bool(edition.days_without_readings)}
    return place | values | state | {name: value for name, value in facts(edition).items() if name in _DAYS_BEHIND}


def exception_report(error: Exception, template: str, media_type: str, codes: dict[str, str], **more: Any) -> Response:
    """`codes` renames the faults that this protocol calls otherwise."""
    status, message = explain(error)
    code, locator = (error.code, error.name) if isinstance(error, ParameterError) else ("NoApplicableCode", "")
    content = from_template(template, message=message, code=codes.get(code, code), locator=locator, **more)
    return Response(content, status, error_headers(error), media_type)


def from_template(template: str, **values: Any) -> bytes:
    return _NOT_XML.sub("\ufffd", _TEMPLATES.get_template(template).render(values)).encode()
