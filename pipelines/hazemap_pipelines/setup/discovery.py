"""What a new project's files hold: which source reads each raster, and which days the readings cover."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from glob import escape
from pathlib import PurePosixPath
from typing import Any

from hazemap.errors import HazemapError, InputError, SettingError
from hazemap.periods import days_between
from hazemap.project import STATIONS, Project
from hazemap.settings import validate
from hazemap.storage import StoredFile
from hazemap_pipelines.features.inventory import Inventory, take_inventories
from hazemap_pipelines.sources import maiac
from hazemap_pipelines.sources.files.access import GRIDDED_SUFFIXES
from hazemap_pipelines.sources.inspection import inspect_file
from hazemap_pipelines.sources.naming import ANY_DATE, LandProduct, date_formats_of, has_word, words
from hazemap_pipelines.sources.registry import KINDS
from hazemap_pipelines.stations.daily import station_days
from hazemap_pipelines.stations.inputs import NetworkFiles
from hazemap_pipelines.stations.settings import NetworkSettings
from hazemap_pipelines.workers import Workers

log = logging.getLogger(__name__)

Span = tuple[date, date]

_SUFFIXES = (*GRIDDED_SUFFIXES, ".zip")
_NUMBER = re.compile(r"\d+")
_MOST_NUMBERED = 12  # more rasters like a_1.tif and a_2.tif are days or tiles, not predictors of their own
_PUBLISHED_MAP = re.compile(r"/(days|periods)/\d{4}/[\w-]+\.[0-9a-f]{16}\.tif$")  # of a project among the files
_FILES_TRIED = 3
_LAYOUTS: tuple[dict[str, Any], ...] = ({}, {"layout": "wide"}, {"station_from_file_name": True})
_COLUMNS = {STATIONS, "station", "date", "time", "lon", "lat", "pm25", "value", "hours"}


@dataclass(frozen=True)
class Found:
    """A table for the project file, and what its files were seen to hold."""

    table: dict[str, Any]
    summary: str
    span: Span | None = None
    """The first and last day, unless the files serve every day."""
    problem: str = ""
    variables: tuple[str, ...] = ()
    inventory: Inventory | None = None
    """Its surveys. Saved into the new project, they spare the first run that work."""


@dataclass
class _Product:
    kind: str
    name: str
    settings: dict[str, Any]
    series: list[list[StoredFile]] = field(default_factory=list)
    """Its files. Within a series, their names differ only in dates."""


def find_readings(project: Project, table: dict[str, Any]) -> Found:
    """Read a `[stations]` table's files. If need be, find the layout in which their names match the list of sites."""
    files = NetworkFiles.find(validate(NetworkSettings, table, STATIONS), project.root).files
    is_workbook = len(files) == 1 and files[0].name.lower().endswith(".xlsx")  # a sheet may list the sites
    sites = table.get("sites") or (is_workbook and table["files"])
    tables = [table, *(table | {"sites": sites} | layout for layout in _LAYOUTS if sites)]
    problems = []
    for attempt in (each for number, each in enumerate(tables) if each not in tables[:number]):
        try:
            return _readings(project, attempt)
        except HazemapError as error:
            problems.append(str(error))
    return Found(table, _counted(files), problem=problems[0])


def _readings(project: Project, table: dict[str, Any]) -> Found:
    logging.disable(logging.WARNING)  # a wrong guess would mislead, and the first run reports on the right one
    try:
        files = NetworkFiles.find(validate(NetworkSettings, table), project.root)
        data = station_days([files], project.pollutant, project.timezone)
    finally:
        logging.disable(logging.NOTSET)
    daily, grid = data.daily, project.region.grid
    inside = daily[grid.locate(daily["lon"], daily["lat"])[2]]
    if inside.empty and data.failures:
        raise InputError(data.failures[0])
    if inside.empty and (lacking := data.report.lacking_coordinates):
        raise InputError(f"Stations such as {lacking[0]!r} have no coordinates. Name a list that has them in sites.")
    if inside.empty:
        raise InputError(f"No station in the region ({grid}) has a valid day. `hazemap stations` shows what is read.")
    for failure in data.failures:
        log.warning("%s", failure)
    span = inside["date"].min().date(), inside["date"].max().date()
    return Found(table, f"{inside['station'].nunique():,} in the region, with {len(inside):,} daily means", span)


def find_sources(project: Project, patterns: Sequence[str], workers: Workers) -> dict[str, Found]:
    """A `[sources.NAME]` table for each product among these files, and for each other raster or series of them."""
    for pattern in patterns:
        if not _gridded(project, [pattern]):
            raise SettingError(f"{pattern} does not exist, or holds no GeoTIFF, netCDF, GRIB or HDF file.")
    found: dict[str, Found] = {}
    if files := [file for file in _gridded(project, patterns) if not _PUBLISHED_MAP.search(file.location)]:
        log.info("Looking into %s", _counted(files))
    # Known products first, as they have the first claim on their predictors' names.
    for product in sorted(_products(files), key=lambda each: each.kind == "raster"):
        taken = {*_COLUMNS, *found, *(name for each in found.values() for name in each.variables)}
        names = (product.name, *(f"{product.name}_{number}" for number in range(2, len(taken) + 2)))
        name = next(each for each in names if each not in (taken if product.kind == "raster" else found))
        found[name] = _tried(project, name, product, workers)
    return found


def shared_span(readings: Span | None, sources: dict[str, Found]) -> tuple[Span | None, dict[str, Found]]:
    """The readings' days, narrowed to those of the AOD or else of all dated sources. Sources that miss them go off."""
    dated = {name: each.span for name, each in sources.items() if each.span and not each.problem}
    first, last = readings or (date.min, date.max)
    near = {name: span for name, span in dated.items() if span[0] <= last and first <= span[1]}
    missed = f"None of its days lies in the period, {first} to {last}."
    sources = sources | {name: replace(sources[name], problem=missed) for name in dated.keys() - near.keys()}
    if not (leading := [span for name, span in near.items() if "aod" in sources[name].variables] or [*near.values()]):
        return readings, sources
    return (max(first, min(span[0] for span in leading)), min(last, max(span[1] for span in leading))), sources


def _gridded(project: Project, patterns: Sequence[str]) -> list[StoredFile]:
    return [file for file in project.find(patterns) if file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)]


def _products(files: Sequence[StoredFile]) -> list[_Product]:
    alike: dict[tuple[str, str], list[StoredFile]] = defaultdict(list)
    numbered = Counter(_NUMBER.sub("*", name) for name in {file.name for file in files} if not ANY_DATE.search(name))
    for file in files:
        varying = _NUMBER if numbered[_NUMBER.sub("*", file.name)] > _MOST_NUMBERED else ANY_DATE
        alike[_NUMBER.sub("*", file.location.removesuffix(file.name)), varying.sub("*", file.name)].append(file)
    products: dict[object, _Product] = {}
    for key, series in alike.items():
        if product := _recognised(series):
            identity = key if product.kind == "raster" else (product.kind, *product.settings.items())
            products.setdefault(identity, product).series.append(series)
    return list(products.values())


def _recognised(series: Sequence[StoredFile]) -> _Product | None:
    for file in series[:_FILES_TRIED]:
        try:
            with file.local() as path:
                report = inspect_file(path, figures=False)
        except InputError as error:
            failure = error
            continue
        # A file of quality flags shows its product only in its name.
        named = LandProduct.named_in(file.name)
        kind = (report["kind"] == "raster" and named and named.family) or report["kind"]
        return _Product(kind, _predictor_name(file) if kind == "raster" else kind, report["settings"])
    log.warning("Left out (%s): %s", _counted(series), failure)
    return None


def _predictor_name(file: StoredFile) -> str:
    path = PurePosixPath(file.location)
    name = words(ANY_DATE.sub(" ", path.stem)) or words(ANY_DATE.sub(" ", path.parent.name))
    role = maiac.FAMILY.role_of(name)
    is_folder_of_aod = re.fullmatch("ao[dt]|气溶胶(光学厚度)?", path.parent.name, re.IGNORECASE)
    is_aod = role == "aod" or (role is None and (has_word("aot", name) or "气溶胶" in path.stem or is_folder_of_aod))
    return "aod" if is_aod and ANY_DATE.search(path.stem) else name.lstrip("0123456789_")[:50] or "raster"


def _tried(project: Project, name: str, product: _Product, workers: Workers) -> Found:
    """Survey a product's files as a run would."""
    files, kind = [file for series in product.series for file in series], KINDS[product.kind]
    settings = {"files": _patterns(project, product), **product.settings}
    forms = date_formats_of([file.name for file in files]) if product.kind == "raster" else []
    settings |= {"date_format": forms[0]} if forms else {}
    table = settings if name == product.kind else {"kind": product.kind, **settings}
    found = Found(table, _counted(files))
    if len(forms) > 1:
        doubt = f"Its names do not show if day or month comes first. Set date_format to {forms[0]!r} or {forms[1]!r}."
        return replace(found, problem=doubt)
    source = kind(name, validate(kind.settings_type, settings), project.region.grid, project.timezone)
    (inventory,) = take_inventories(project, [source], {name: files}, workers)
    surveys, failures = inventory.every_survey(), [str(entry.error) for entry in inventory.broken.values()]
    if not surveys:
        return replace(found, problem=next(iter(failures), f"A {product.kind} source reads none of them."))
    for failure in failures:
        log.warning("%s", failure)
    spans = [span for survey in surveys if (span := source.span([survey])) and span[0] != date.min]
    days = days_between(min(spans)[0], max(last for _, last in spans)) if spans else [project.today()]
    if not (delivered := source.deliveries(surveys, days)):
        return replace(found, problem="Its files miss the region, or hold no whole day.")
    if product.kind == "raster" and len(files) > 1:
        try:  # names with dates that were not understood show up as rivals for one day
            source.read(*min(delivered.items()))
        except InputError as error:
            return replace(found, problem=str(error))
    variables = tuple(source.variables(surveys))
    span = (min(delivered), max(delivered)) if spans else None
    return Found(table, f"{', '.join(variables)} from {found.summary}", span, variables=variables, inventory=inventory)


def _patterns(project: Project, product: _Product) -> list[str]:
    """The shortest way to name just these files, which also takes in later ones like them."""
    files = {file for series in product.series for file in series}
    choices = [[_glob(series, wildcard) for series in product.series] for wildcard in ("*", "[0-9]*")]
    if product.kind != "raster" and not project.root.is_relative_to(folder := _common_folder([*files])):
        choices.insert(0, [folder])
    exact = (patterns for patterns in choices if set(_gridded(project, patterns)) == files)
    return next(exact, sorted(file.location for file in files))


def _glob(series: Sequence[StoredFile], wildcard: str) -> str:
    if len(series) == 1:
        return series[0].location
    folder = _common_folder(series)
    depth = "" if all(file.location == f"{folder}/{file.name}" for file in series) else "**/"
    varying = ANY_DATE if len({ANY_DATE.sub("*", file.name) for file in series}) == 1 else _NUMBER
    return f"{folder}/{depth}{varying.sub(wildcard, escape(series[0].name))}"


def _common_folder(files: Sequence[StoredFile]) -> str:
    # Unlike commonpath, this keeps the // of an address.
    return os.path.commonprefix([file.location for file in files]).rpartition("/")[0]  # noqa: RUF071


def _counted(files: Sequence[StoredFile]) -> str:
    return files[0].name if len(files) == 1 else f"{len(files):,} files"
