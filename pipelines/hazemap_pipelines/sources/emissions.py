"""CAMS monthly emission inventories."""

import re
from calendar import monthrange
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pydantic

from hazemap.errors import InputError
from hazemap.storage import StoredFile
from hazemap_pipelines.sources.base import Delivery, Field, Layers, Predictor, SourceSettings, Survey
from hazemap_pipelines.sources.files.access import GriddedFile
from hazemap_pipelines.sources.files.band import Band, UnusableError
from hazemap_pipelines.sources.files.formats import NETCDF_SUFFIXES
from hazemap_pipelines.sources.geometry import Geometry
from hazemap_pipelines.sources.gridded import GriddedSource, Plane, delivery, layers_of, mean_of, one_level
from hazemap_pipelines.sources.memo import remembered
from hazemap_pipelines.sources.naming import DAY, date_of, has_word, words
from hazemap_pipelines.sources.predictors import PREDICTORS, conversion
from hazemap_pipelines.sources.series import cadence_of

UNITS = PREDICTORS["nox_emissions"].units

_SPECIES = {
    "nh3_emissions": "nh3|ammonia",
    "nox_emissions": "nox|nitrogen_oxides",
    "so2_emissions": "so2|sul(ph|f)ur_dioxide",
    "voc_emissions": r"nmvocs?|(?<!other_)vocs?(?!_?\d{1,2}(?!\d))",
}
_KG_PER_TG = 1e9

_Sectors = dict[tuple[str, Geometry], Plane]
"""By name and grid."""


class EmissionSettings(SourceSettings):
    max_age_years: int = pydantic.Field(5, ge=0, le=50)
    """Inventories lag by years, so a month may come from an earlier year."""


def sectors(file: GriddedFile) -> tuple[str, list[Band]]:
    """A file's predictor, with the bands that add up to it: its `sum`, or else its sectors."""
    clues = (file.name, file.attributes.get("title", ""))  # a renamed file may still tell its species in its title
    name = next((name for clue in clues for name, pattern in _SPECIES.items() if has_word(pattern, clue)), "")
    bands = [one_level(band) for band in file.bands if band.times and name]
    return name, [band for band in bands if _is_total(band)] or bands


def _is_total(band: Band) -> bool:
    return words(band.name) in ("sum", "total")


def as_flux(band: Band) -> Band | None:
    """A band in `UNITS`, or None for one in Tg per cell and month."""
    if words(band.units) in ("tg", "tg_month"):
        return None
    if not (converted := conversion(band.units, UNITS)):
        raise UnusableError(f"{band.name} is in {band.units!r}. Emissions must be in kg m-2 s-1 or Tg.")
    return band.converted(*converted)


def added(fields: Sequence[Field]) -> Field:
    """The sum of the sectors that have a value."""
    return np.where(np.isnan(fields).all(axis=0), np.float32(np.nan), np.nansum(fields, axis=0))


def _inventory(file: StoredFile, band: Band) -> tuple[bool, str]:
    """What the files of one inventory's sectors share. The greatest is anthropogenic, and the last by name."""
    return has_word("ant|anthro", file.name), re.sub(rf"_{words(band.name)}(?=_)", "", words(file.name))


class Emissions(GriddedSource[EmissionSettings]):
    settings_type = EmissionSettings
    suffixes = NETCDF_SUFFIXES

    def facts(self, file: GriddedFile) -> dict[str, Any]:
        layers, (name, bands) = [], sectors(file)
        if not bands:
            self.pass_over(file.stored_file, "only dated emissions of nh3, nox, so2 and nmvoc are read")
        for band in bands:
            if 0 < cadence_of(band.times or ()) < 28 * DAY:
                raise UnusableError("its emissions are not monthly or yearly. Read it as kind = 'raster'.")
            flux = as_flux(band)
            layers.append({"variable": name, "per_cell": flux is None, "band": (flux or band).to_json()})
        return {"layers": layers}

    def lasting_days(self, survey: Survey) -> int:
        return 366 * (self.settings.max_age_years + 1)

    def variables(self, surveys: Sequence[Survey]) -> dict[str, Predictor]:
        held = {layer["variable"] for layer in layers_of(surveys)}
        if surveys and not held:
            raise InputError(
                f"sources.{self.name}: no file, such as {surveys[0].file.location}, holds dated emissions and has "
                "nh3, nox, so2 or nmvoc in its name. Keep the provider's names."
            )
        return {name: PREDICTORS[name] for name in _SPECIES if name in held}

    def deliveries(self, surveys: Sequence[Survey], days: Sequence[date]) -> dict[date, Delivery]:
        months: dict[tuple[str, int, int], dict[tuple[bool, str], _Sectors]] = defaultdict(dict)
        for survey, band, layer in self.reaching(surveys):
            starts, bare = [date_of(time) for time in band.times or ()], band.without_times()
            inventory = _inventory(survey.file, band)
            is_yearly = len({start.year for start in starts}) == len(starts) and (
                len(starts) > 1 or has_word("yearly|annual", survey.file.name)
            )
            for step, start in zip(band.steps, starts, strict=True):
                days_held = 365 if is_yearly else monthrange(start.year, start.month)[1]
                flux = replace(bare.converted(_KG_PER_TG / days_held, 0), per_pixel=True) if layer["per_cell"] else bare
                for month in range(1, 13) if is_yearly else [start.month]:
                    offers = months[layer["variable"], start.year, month]
                    offers.setdefault(inventory, {})[band.name, band.geometry] = Plane(survey, flux, step)

        names, by_month = sorted({name for name, _, _ in months}), {}
        for year, month in {(day.year, day.month) for day in days}:
            plan = {}
            for name in names:
                earlier = (months.get((name, year - age, month)) for age in range(self.settings.max_age_years + 1))
                if latest := next(filter(None, earlier), None):
                    planes = list(latest[max(latest)].values())
                    plan[name] = [plane for plane in planes if _is_total(plane.band)] or planes
            if plan:
                used = (plane.survey for planes in plan.values() for plane in planes)
                by_month[year, month] = delivery(used, plan, provisional=len(plan) < len(names))
        return {day: by_month[day.year, day.month] for day in days if (day.year, day.month) in by_month}

    def read(self, day: date, delivery: Delivery) -> Layers:
        return Layers({name: self._total(planes) for name, planes in delivery.plan.items()})

    def _total(self, planes: Sequence[Plane]) -> Field:
        key = (self.grid, *((plane.survey.file, plane.band.identity, plane.step) for plane in planes))
        return remembered(key, lambda: added([mean_of([plane], self.grid, "average") for plane in planes]))
