"""What the readers make of one file, on its own grid."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hazemap.errors import InputError
from hazemap.storage import StoredFile
from hazemap_pipelines.sources import emissions, land, maiac, no2, raster, swath
from hazemap_pipelines.sources.base import Field, Survey
from hazemap_pipelines.sources.composites import Lst, Ndvi
from hazemap_pipelines.sources.era5 import Era5
from hazemap_pipelines.sources.files.access import GRIDDED_SUFFIXES, Files, GriddedFile, blaming
from hazemap_pipelines.sources.files.band import Band, UnusableError
from hazemap_pipelines.sources.gridded import RasterSettings, label
from hazemap_pipelines.sources.model_aerosol import ModelAerosol
from hazemap_pipelines.sources.naming import has_word, is_unnamed, stamp_in
from hazemap_pipelines.sources.predictors import PREDICTORS
from hazemap_pipelines.sources.regrid import PixelWindow, strips
from hazemap_pipelines.sources.scenes import LandScene
from hazemap_pipelines.sources.surface import Elevation, Population

_ANY = {"files": ("",)}
_COMPOSITES = {"lst": Lst, "ndvi": Ndvi}


@dataclass
class _Report:
    file: GriddedFile
    figures: bool
    product: str = ""
    kind: str = "raster"
    settings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    variables: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(self, name: str, portions: Iterable[NDArray[Any]], units: str | None = None) -> None:
        count, total, low, high = 0, 0.0, np.inf, -np.inf
        for portion in portions if self.figures else ():
            valid = portion[~np.isnan(portion)]
            count, total = count + valid.size, total + float(valid.sum(dtype=np.float64))
            low, high = float(valid.min(initial=low)), float(valid.max(initial=high))
        figures = {"mean": total / count, "min": low, "max": high} if count else dict.fromkeys(("mean", "min", "max"))
        self.variables[name] = {"units": PREDICTORS[name].units if units is None else units, "valid": count, **figures}

    def decoded(self, *bands: Band) -> Iterator[Field]:
        return (band.decode(stored) for band in bands for _, stored in self.file.scan(band))

    def add_as_stored(self, bands: Iterable[Band]) -> None:
        named = defaultdict(list)
        for band in bands:
            named[f"{label(band)}_stored" if label(band) in self.variables else label(band)].append(band)
        for name, alike in named.items():
            self.add(name, self.decoded(*alike), alike[0].units)


def _examined(file: GriddedFile, *, figures: bool) -> _Report:
    report = _Report(file, figures)
    with blaming(file.stored_file):
        if not any(reader(report) for reader in (_no2, _land, _model, _emissions, _surface)):
            if not file.bands:
                raise UnusableError("it holds no variable on a grid of longitude and latitude, or of x and y.")
            report.add_as_stored(file.bands)
    report.times = report.times or [time for band in file.bands for time in band.times or ()]
    return report


def _pooled(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """One variable's figures over several members of a ZIP."""
    if not (held := [part for part in parts if part["valid"]]):
        return parts[0]
    count = sum(part["valid"] for part in held)
    mean = sum(part["mean"] * part["valid"] for part in held) / count
    low, high = min(part["min"] for part in held), max(part["max"] for part in held)
    return {"units": held[0]["units"], "valid": count, "mean": mean, "min": low, "max": high}


def inspect_file(path: Path, *, figures: bool = True) -> dict[str, Any]:
    """The product, the kind of source that reads it, and each variable's figures after default screening.

    Without `figures` the values are not gone through, and none counts as valid.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file. Name one HDF, netCDF, GRIB or GeoTIFF file.")
    with Files() as files:
        members = files.within(StoredFile.at(path), lambda member: member.name.lower().endswith(GRIDDED_SUFFIXES))
        reports = [_examined(opened.contents(each), figures=figures) for opened, each in members]
    # Beside an export's values lie GeoTIFFs of its flags and angles.
    reports = [each for each in reports if each.product or each.file.format != "GeoTIFF"] or reports
    report = next((each for each in reports if each.product), reports[0])
    file, times, variables = report.file, [time for each in reports for time in each.times], defaultdict(list)
    for name, part in (entry for each in reports for entry in each.variables.items()):
        variables[name].append(part)
    start, end = (datetime.fromtimestamp(pick(times), UTC).isoformat() if times else None for pick in (min, max))
    return {
        "file": str(path),
        "product": report.product or f"{file.format} raster",
        "kind": report.kind,
        "format": file.format,
        "grid": str(file.bands[0].geometry) if file.bands else "swath",
        "first_time": start,
        "last_time": end,
        "settings": report.settings,
        "notes": report.notes,
        "variables": {name: _pooled(parts) for name, parts in variables.items()},
    }


def _no2(report: _Report) -> bool:
    settings, bands = no2.No2Settings(**_ANY), report.file.bands
    if not bands and (product := swath.product_group(report.file.files, report.file.stored_file)):
        columns, kept = swath.screened(product, slice(None), settings.min_qa)
        report.add("no2", [columns[kept]])
        report.product = "TROPOMI NO2 L2"
    else:
        by_name = len(bands) == 1 and is_unnamed(bands[0].name) and has_word("no2", report.file.name)
        if not (found := bands if by_name else no2.column_bands(report.file)):
            return False
        report.add("no2", report.decoded(*(no2.decodable(b, settings, report.file) for b in found)))
        if not found[0].times and (stamp := stamp_in(report.file.name)) and stamp.precision in ("moment", "day"):
            report.times = [stamp.seconds]
        report.product = "TROPOMI NO2 L3"
    report.kind = "no2"
    return True


def _land(report: _Report) -> bool:
    bands, product = report.file.bands, land.product_of(report.file)
    names = [band.name for band in bands if not is_unnamed(band.name)] or [Path(report.file.name).stem]
    settings, files = RasterSettings(**_ANY), report.file.files
    for family in (maiac.FAMILY, Lst.family, Ndvi.family):
        roles = [family.role_of(name) for name in names]
        # Models and other satellites have an AOD too, in their own units.
        exact = family.kind != "maiac" or product or has_word("optical_depth_055", " ".join(names))
        is_only_layer = product and product.family == family.kind and roles == [None]
        if (family.variable in roles and exact) or is_only_layer:
            break
        if family.kind == "maiac" and (blue := next((b for b in bands if has_word("optical_depth_047", b.name)), None)):
            settings, report.settings = RasterSettings(**_ANY, band=blue.name), {"band": blue.name}
            report.notes.append(f"This AOD is at 470 nm. To use it, set band = '{blue.name}'.")
            break
    else:
        return False

    found = land.recognised(family, settings, report.file)
    try:
        dated = land.facts(family, report.file, found)["layers"]
        report.times = [time for layer in dated for time in layer["band"]["times"]]
    except UnusableError as error:
        report.notes.append(f"As a source: {error}")
    stacks: dict[str, dict[str, tuple[Survey, Band]]] = defaultdict(dict)
    for role, band in found:
        stacks[land.pair_of(family, band, found)][role] = Survey(report.file.stored_file, {}), band
    facts = {"product": product.name if product else ""}
    scenes = [
        LandScene(layers, layers[family.variable][1], facts) for layers in stacks.values() if family.variable in layers
    ]
    if any(scene.layers.keys() <= family.encodings.keys() for scene in scenes):
        report.notes.append("It holds no quality flags, so these values are not screened.")

    if family.kind == "maiac":
        for name in (name for name in family.encodings if name in scenes[0].layers):
            report.add(name, _orbit_means(files, scenes, name))
    else:
        planes = ((s, step, window) for s in scenes for step in s.band.steps for window in _windows(s.band))
        screened = _COMPOSITES[family.kind].screened
        report.add(family.variable, (screened(scene, files, step, window) for scene, step, window in planes))
    if report.file.format == "GeoTIFF":
        used = {band.key for _, band in found}
        report.add_as_stored(band for band in bands if band.key not in used)
    report.product, report.kind = facts["product"] or f"{family.kind.upper()} export", family.kind
    return True


def _windows(band: Band) -> list[PixelWindow]:
    width = band.geometry.width
    return [PixelWindow(rows, slice(0, width)) for rows in strips(slice(0, band.geometry.height), width)]


def _orbit_means(files: Files, scenes: list[LandScene], name: str) -> Iterator[Field]:
    """Each pixel's mean over the orbits of a granule; in a time series, over those of each date."""
    for scene in scenes:
        dates = defaultdict(list)
        for step in scene.band.steps:
            dates[scene.times[step] // 86400 if scene.times else 0].append(step)
        for orbits in dates.values():
            for window in _windows(scene.band):
                total, count = maiac.screened(scene, files, orbits, window, "standard")[0][name]
                yield total[count > 0] / count[count > 0]


def _model(report: _Report) -> bool:
    """The file's variables as they are, and the predictors at each time step."""
    for kind, source in (("era5", Era5), ("model_aerosol", ModelAerosol)):
        inputs = dict(filter(None, map(source.recognised, (b for b in report.file.bands if b.times))))
        if not inputs:
            continue
        report.add_as_stored(report.file.bands)
        for recipe in source.recipes:
            bands = [inputs[name] for name in recipe.inputs if name in inputs]
            aligned = len({(band.geometry, tuple(band.times or ())) for band in bands}) == 1
            if aligned and len(bands) == len(recipe.inputs) and not recipe.summed:
                report.add(recipe.predictor, map(recipe.formula, *map(report.decoded, bands)))
        origin = next((r.origin for r in source.recipes if not inputs.keys().isdisjoint(r.inputs)), "")
        is_forecast = kind == "era5" and any(band.forecast for band in inputs.values())
        report.product, report.kind = "ECMWF forecast" if is_forecast else origin, kind
        return True
    return False


def _emissions(report: _Report) -> bool:
    if not any(has_word("tg|kg_m_?2_s_1|kg_m2_s", band.units) for band in report.file.bands):
        return False
    name, bands = emissions.sectors(report.file)
    if bands:
        fluxes = [emissions.as_flux(band) or band for band in bands]
        totals = (emissions.added(each) for each in zip(*map(report.decoded, fluxes), strict=True))
        report.add(name, totals, None if emissions.as_flux(bands[0]) else bands[0].units)
        report.product, report.kind = "CAMS emissions", "emissions"
    return bool(bands)


def _surface(report: _Report) -> bool:
    if len(report.file.bands) != 1:
        return False
    band = report.file.bands[0]
    for source in (Population, Elevation):
        if has_word(source.names, f"{report.file.name} {band.name}"):
            settings: Any = source.settings_type(**_ANY)
            band = source.prepared(raster.decodable(band, source.variable, settings), report.file, settings)
            report.add(source.variable, report.decoded(band), "people per pixel" if band.per_pixel else None)
            report.product, report.kind = source.variable.capitalize(), source.variable
            return True
    return False
