"""Elevation and population, which do not change from day to day."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any, ClassVar, TypeVar

from hazemap_pipelines.sources.base import Delivery, Layers, Predictor, Survey
from hazemap_pipelines.sources.files.access import GriddedFile
from hazemap_pipelines.sources.files.band import Band, UnusableError
from hazemap_pipelines.sources.files.formats import GEOTIFF_SUFFIXES, NETCDF_SUFFIXES
from hazemap_pipelines.sources.gridded import GriddedSource, Plane, chosen_band, delivery, mean_of, refuse_rivals
from hazemap_pipelines.sources.naming import has_word, stamp_in
from hazemap_pipelines.sources.predictors import PREDICTORS
from hazemap_pipelines.sources.raster import ScaledSettings, decodable
from hazemap_pipelines.sources.regrid import Method

SurfaceSettingsT = TypeVar("SurfaceSettingsT", bound=ScaledSettings)


class _Surface(GriddedSource[SurfaceSettingsT]):
    suffixes = (*GEOTIFF_SUFFIXES, *NETCDF_SUFFIXES)
    variable: ClassVar[str]
    names: ClassVar[str]
    method: ClassVar[Method]
    static = True

    def facts(self, file: GriddedFile) -> dict[str, Any]:
        named = [band for band in file.bands if has_word(self.names, band.name)]
        band = chosen_band(named if len(named) == 1 and not self.settings.band else file.bands, self.settings.band)
        band = self.prepared(decodable(band, self.variable, self.settings), file, self.settings)
        newest = max(zip(band.times or band.steps, band.steps, strict=True))[1]
        stamp = stamp_in(file.name)
        layer = {"band": band.without_times().to_json(), "step": newest}
        return {"layers": [layer], "dated": stamp.seconds if stamp else 0}

    @staticmethod
    @abstractmethod
    def prepared(band: Band, file: GriddedFile, settings: SurfaceSettingsT) -> Band: ...

    def variables(self, surveys: Sequence[Survey]) -> dict[str, Predictor]:
        return {self.variable: PREDICTORS[self.variable]}

    def deliveries(self, surveys: Sequence[Survey], days: Sequence[date]) -> dict[date, Delivery]:
        planes = self.current([Plane(survey, band, layer["step"]) for survey, band, layer in self.reaching(surveys)])
        return dict.fromkeys(days, delivery((plane.survey for plane in planes), planes)) if planes else {}

    def current(self, planes: list[Plane]) -> list[Plane]:
        return planes

    def read(self, day: date, delivery: Delivery) -> Layers:
        refuse_rivals(delivery.plan, "")
        return Layers({self.variable: mean_of(delivery.plan, self.grid, self.method, keep=True)})


class Elevation(_Surface[ScaledSettings]):
    settings_type = ScaledSettings
    variable, method = "elevation", "cubic"
    names = "dem|dsm|dtm|elev|elevation|altitude|height|srtm|gmted|etopo|gebco|hgt"

    @staticmethod
    def prepared(band: Band, file: GriddedFile, settings: ScaledSettings) -> Band:
        if band.units.lower().replace("*", "").replace(" ", "") == "m2s-2":  # ERA5's surface geopotential
            band = band.converted(1 / 9.80665, 0)
        # Voids often go undeclared.
        return replace(band, fills=(*band.fills, -32768, -32767, -9999, -999, 32767)) if band.scale == 1 else band


class PopulationSettings(ScaledSettings):
    counts: bool | None = None
    """Whether a pixel holds its number of people rather than a density; by default, as the file's name suggests."""


class Population(_Surface[PopulationSettings]):
    settings_type = PopulationSettings
    variable, method = "population", "average"
    names = "population|pop|gpw|ppp|landscan|worldpop"

    @staticmethod
    def prepared(band: Band, file: GriddedFile, settings: PopulationSettings) -> Band:
        clues = f"{file.name} {band.name} {band.units}"
        counts = settings.counts
        if counts is None:
            counts = not has_word("density|dens|pd|km_?2", clues) and has_word(
                r"counts?|ppp|ghs_pop|landscan|cn_\d+k?m|per_pixel|per_cell", clues
            )
        if band.scale <= 0:
            raise UnusableError("its scale is negative, so it is no population.")
        return replace(band, valid=(-band.offset / band.scale, 1e30), per_pixel=counts)

    def current(self, planes: list[Plane]) -> list[Plane]:
        """Of several years of one area, the newest."""
        ordered = sorted(planes, key=lambda plane: plane.survey.facts["dated"])
        newest = {plane.band.geometry.bounds: plane.survey.facts["dated"] for plane in ordered}
        return [plane for plane in planes if plane.survey.facts["dated"] == newest[plane.band.geometry.bounds]]
