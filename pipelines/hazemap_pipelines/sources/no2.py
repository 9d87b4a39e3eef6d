"""TROPOMI tropospheric NO2: level-2 swaths, HARP grids and Earth Engine exports."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

import pydantic

from hazemap.storage import StoredFile
from hazemap_pipelines.sources import swath
from hazemap_pipelines.sources.base import Delivery, Layers, Predictor, Survey
from hazemap_pipelines.sources.exports import ZEROS_OR_GAPS, Sample, day_named, refuse_longer_mean
from hazemap_pipelines.sources.files.access import Files, GriddedFile, blaming
from hazemap_pipelines.sources.files.band import Band, UnusableError
from hazemap_pipelines.sources.files.formats import GEOTIFF_SUFFIXES, NETCDF_SUFFIXES
from hazemap_pipelines.sources.files.packed import where
from hazemap_pipelines.sources.footprints import paint
from hazemap_pipelines.sources.gridded import (
    GriddedSource,
    Plane,
    RasterSettings,
    as_declared,
    chosen_band,
    delivery,
    label,
    one_level,
)
from hazemap_pipelines.sources.naming import DAY, LandProduct, has_word, is_unnamed, seconds_of, words
from hazemap_pipelines.sources.predictors import PREDICTORS, conversion
from hazemap_pipelines.sources.regrid import Canvas, pieces
from hazemap_pipelines.sources.series import cadence_of

_GRANULE = re.compile(r"S5P_(\w{4})_L\w__(\w{6})_(\d{8}T\d{6})_(\d{8}T\d{6})_(\d{5})_(\d\d)_(\d{6})_(\d{8}T\d{6})")
_TROPOSPHERIC = re.compile(
    rf"(.*_)?(tropospheric_no2_column_number_density|{swath.COLUMN})(_mean|_median)?|no2|no2_trop\w*|trop\w*_no2"
)
# Earth Engine's NO2_column_number_density is the total column.
_OTHER_COLUMNS = "ch4|co|o3|so2|hcho|aer_ai|total|stratospheric|slant|(?<!tropospheric_)no2_column_number_density"


class No2Settings(RasterSettings):
    min_qa: float = pydantic.Field(0.75, ge=0, lt=1)
    """Swath pixels need a qa_value above this."""


def column_bands(file: GriddedFile) -> list[Band]:
    """The bands whose names say that they hold the tropospheric column."""
    return [band for band in file.bands if _TROPOSPHERIC.fullmatch(words(band.name))]


def decodable(band: Band, settings: RasterSettings, file: GriddedFile) -> Band:
    """A band that decodes to screened columns in mol/m2."""
    band = as_declared(one_level(band), settings)
    if not (converted := conversion(band.units or "mol m-2", "mol m-2")):
        raise UnusableError(f"the units of {label(band)}, {band.units!r}, are unknown. Set scale to reach mol/m2.")
    band = band.converted(*converted)
    band = replace(band, valid=((swath.LOWEST_COLUMN - band.offset) / band.scale, 1e30))
    if not band.fills and settings.nodata is None and Sample(file, band).may_hide_gaps(band):
        raise UnusableError(ZEROS_OR_GAPS)
    return band if band.fills else replace(band, fills=(9999,))  # as unmask() often leaves the gaps


class No2(GriddedSource[No2Settings]):
    settings_type = No2Settings
    suffixes = (*NETCDF_SUFFIXES, *GEOTIFF_SUFFIXES)

    def accepts(self, file: StoredFile) -> bool:
        return not LandProduct.named_in(file.name) and super().accepts(file)

    def facts(self, file: GriddedFile) -> dict[str, Any]:
        names = " ".join((file.name, *(file.attributes.get(key, "") for key in ("id", "source_product"))))
        facts: dict[str, Any] = {"final": not has_word("nrti", names)}
        overpass = None
        if granule := _GRANULE.search(names):
            mode, _, start, end, orbit, collection, processor, produced = granule.groups()
            overpass = sum(seconds_of(datetime.fromisoformat(each)) for each in (start, end)) // 2
            facts |= {"orbit": orbit, "version": [collection, mode == "RPRO", processor], "part": [start, produced]}
        if not file.bands and (product := swath.product_group(file.files, file.stored_file)):
            return facts | {"blocks": swath.blocks(product)}

        if self.settings.band is not None or (len(file.bands) == 1 and is_unnamed(file.bands[0].name)):
            if self.settings.band is None and has_word(_OTHER_COLUMNS, file.name):
                raise UnusableError(
                    "its name tells of something other than the tropospheric NO2 column. Export "
                    "tropospheric_NO2_column_number_density, or read this as kind = 'raster'. If it is that column, "
                    "set band = 1."
                )
            bands = [chosen_band(file.bands, self.settings.band)]
        elif not (bands := column_bands(file)):
            held = ", ".join(label(band) for band in file.bands[:20]) or "no grid"
            raise UnusableError(f"it holds {held}, but no tropospheric NO2 column. Export that, or set band.")
        dated = [_dated(decodable(band, self.settings, file), file, overpass) for band in bands]
        return facts | {"layers": [{"band": band.to_json(), "moments": moments} for band, moments in dated]}

    def times(self, survey: Survey) -> list[int]:
        return [*super().times(survey), *(block[1] for block in survey.facts.get("blocks", ()))]

    def traits(self, survey: Survey) -> object:
        return None

    def extent(self, delivery: Delivery) -> int:
        return len({survey.facts.get("orbit", where(survey.file)) for survey in delivery.surveys})

    def variables(self, surveys: Sequence[Survey]) -> dict[str, Predictor]:
        return {"no2": PREDICTORS["no2"]}

    def deliveries(self, surveys: Sequence[Survey], days: Sequence[date]) -> dict[date, Delivery]:
        by_day = defaultdict(list)
        for survey in surveys:
            for day, parts in self._parts(survey).items():
                by_day[day].append((survey, parts))
        found = {}
        for day in days:
            if plan := _without_superseded(by_day.get(day, [])):
                used = [survey for survey, _ in plan]
                provisional = not all(survey.facts["final"] for survey in used)
                found[day] = delivery(used, plan, provisional=provisional, sensors=["Sentinel-5P"])
        return found

    def _parts(self, survey: Survey) -> dict[date, list[Any]]:
        """By local day: a swath's blocks of scan lines, or a grid's planes, that reach the region."""
        parts: dict[date, list[Any]] = defaultdict(list)
        left, bottom, right, top = self.grid.bounds
        for first, time, west, south, east, north in survey.facts.get("blocks", ()):
            if south < top and north > bottom and (right - west) % 360 < east - west + right - left:
                parts[self.local_day(time)].append(first)
        for _, band, layer in self.reaching([survey]):
            for step, time in zip(band.steps, band.times or (), strict=True):
                parts[self.local_day(time, is_moment=layer["moments"])].append(Plane(survey, band, step))
        return parts

    def read(self, day: date, delivery: Delivery) -> Layers:
        canvas = Canvas(self.grid)
        for survey, parts in delivery.plan:
            with Files() as files:
                if "blocks" in survey.facts:
                    files.path(survey.file)
                    with blaming(survey.file):
                        product = swath.product_group(files, survey.file)
                        lines = slice(parts[0], parts[-1] + swath.BLOCK)
                        pixels = swath.retrievals(product, lines, self.settings.min_qa)
                    paint(canvas, self.grid, *pixels)
                else:
                    for plane in parts:
                        for piece in pieces(plane.band.geometry, self.grid, "average"):
                            piece.add(canvas, plane.values(files, piece))
        return Layers({"no2": canvas.mean()})


def _dated(band: Band, file: GriddedFile, overpass: int | None) -> tuple[Band, bool]:
    """A band with a time for each plane, and whether these are UTC moments rather than dates."""
    if band.times:
        if not 0 < cadence_of(band.times) <= DAY:
            refuse_longer_mean(file)
        return band, any(time % DAY for time in band.times)
    if overpass:
        return replace(band, times=[overpass]), True
    if stamp := day_named(file, band, daily=True):
        return replace(band, times=[stamp.seconds]), stamp.precision == "moment"
    if days_since_2000 := file.attributes.get("datetime_start"):
        return replace(band, times=[seconds_of(datetime(2000, 1, 1)) + round(float(days_since_2000) * DAY)]), True
    raise UnusableError(
        "it has no date. Put one in its name, such as 2021-04-13; use kind = 'raster' for longer means."
    )


def _without_superseded(found: list[tuple[Survey, list[Any]]]) -> list[tuple[Survey, list[Any]]]:
    """The best processing of each orbit. Where the orbit is unknown, any final file replaces near-real-time ones."""
    orbits = defaultdict(list)
    for entry in found:
        orbits[entry[0].facts.get("orbit")].append(entry)
    has_final = any(survey.facts["final"] for survey, _ in found)
    kept = [entry for entry in orbits.pop(None, []) if entry[0].facts["final"] or not has_final]
    for entries in orbits.values():
        best = max(_rank(survey) for survey, _ in entries)
        # Near-real-time orbits come in five-minute parts.
        entries.sort(key=lambda entry: entry[0].facts["part"][1])
        kept += {
            (
                best[0] or survey.facts["part"][0],
                *(str(layer["band"]["geometry"]) for layer in survey.facts.get("layers", ())),
            ): (survey, parts)
            for survey, parts in entries
            if _rank(survey) == best
        }.values()
    return kept


def _rank(survey: Survey) -> list[Any]:
    return [survey.facts["final"], *survey.facts["version"]]
