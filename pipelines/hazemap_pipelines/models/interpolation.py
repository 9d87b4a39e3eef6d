"""The baselines `kriging` and `idw`: the day's readings, interpolated, with no predictors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

from hazemap.errors import InputError
from hazemap.grid import Window, to_points
from hazemap.settings import Settings, validate
from hazemap_pipelines.models.base import Estimate, Preset, Scene
from hazemap_pipelines.models.intervals import Intervals
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.blending import blend_map, blend_places
from hazemap_pipelines.models.spatial.covariance import Covariance, Factor, InverseDistance
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask
from hazemap_pipelines.models.spatial.network import Network, Readings, day_numbers
from hazemap_pipelines.models.spatial.patches import Partition, Patch
from hazemap_pipelines.models.spatial.surfaces import Places, Surfaces, blas, closeness_to, map_batches, soft_distance
from hazemap_pipelines.models.spatial.withholding import NO_OVERLAP, withheld_cases

_CALIBRATION_ROWS = 20_000
_SITES_A_PATCH = 64
_IDW_CORE_KM = 0.001


class KrigingOptions(Settings):
    range_km: float = Field(150.0, gt=0, le=20_000)
    nugget: float = Field(0.05, ge=1e-6, le=100)
    """As a share of the sill."""


class IdwOptions(Settings):
    power: float = Field(2.0, gt=0, le=8)


@dataclass(frozen=True)
class _Interpolator(ABC):
    """Gives no estimate on a day without readings."""

    intervals: Intervals
    predictors = ()
    context_days = (0,)

    @abstractmethod
    def interpolate(self, sites: Floats, values: Floats, noise: Floats) -> Callable[[Places], Floats]: ...

    def _field(self, network: Network, given: Readings) -> Callable[[Places], Floats]:
        """The estimate and the distance from monitors, as (2, places)."""
        sites = network.points[given.sites]
        interpolate, closeness = self.interpolate(sites, given.values, network.noise[given.sites]), closeness_to(sites)
        return lambda places: np.array([interpolate(places), soft_distance(closeness.at(places)[0])])

    def _bounded(self, value: Floats, distance_km: Floats) -> Floats:
        return self.intervals.around(value, distance_km, np.empty((0, len(value))))

    def _at(self, network: Network, given: Readings, lon: Floats, lat: Floats) -> Floats:
        """The estimate and the distance from monitors."""
        points = to_points(lon, lat)

        def estimate(patch: Patch, own: Indices) -> Floats:
            return self._field(network, given.only(patch.sites))(points[own])

        return blend_places(_partition(network, given), 2, lon, lat, estimate)

    def calibrated(self, table: pd.DataFrame, seed: int) -> Self:
        network, cases = Network(table), []
        with blas().limit(limits=1):
            for usable, day, wanted in withheld_cases(network, np.random.default_rng(seed), 2, _CALIBRATION_ROWS):
                if len((given := network.on(day).of(usable)).sites):
                    found = self._at(network, given, network.lon[wanted.sites], network.lat[wanted.sites])
                    cases.append([wanted.sites, wanted.values, *found])
            if not cases:
                raise InputError(NO_OVERLAP)
            sites, observed, value, km = np.hstack(cases)
            transform, width_terms = self.intervals.transform, np.empty((0, len(value)))
            return replace(
                self, intervals=Intervals.fit(transform, observed, value, km, width_terms, sites.astype(int))
            )

    def predict_rows(self, rows: pd.DataFrame, monitors: pd.DataFrame) -> Estimate:
        network, (lon, lat) = Network(monitors), rows[["lon", "lat"]].to_numpy(np.float64).T
        found = np.full((2, len(rows)), np.nan)
        with blas().limit(limits=1):
            for usable, day, places in network.serving(rows):
                if len((given := network.on(day).of(usable)).sites):
                    found[:, places] = self._at(network, given, lon[places], lat[places])
        return Estimate(*self._bounded(*found))

    def predict_scene(self, scene: Scene) -> Estimate:
        network, grid = Network(scene.monitors), scene.grid
        given = network.on(int(day_numbers(scene.day)))
        if not len(given.sites):
            return Estimate(*np.full((3, *grid.shape), np.nan, np.float32))

        def estimate(patch: Patch, window: Window, wanted: Mask) -> Floats:
            field = self._field(network, given.only(patch.sites))
            return map_batches(grid.window(*window), wanted, 2, field)

        with blas().limit(limits=1):
            found = blend_map(_partition(network, given), 2, grid, scene.mask, estimate)
            return Estimate(*self._bounded(*found.reshape(2, -1)).reshape(3, *grid.shape))


def _partition(network: Network, given: Readings) -> Partition:
    return Partition(network.lon[given.sites], network.lat[given.sites], _SITES_A_PATCH)


@dataclass(frozen=True)
class Kriging(_Interpolator):
    covariance: Covariance

    @classmethod
    def fit(cls, table: pd.DataFrame, _: Sequence[str], settings: ModelSettings) -> Self:
        chosen = validate(KrigingOptions, settings.options, "model.options")
        covariance = Covariance(chosen.range_km, chosen.nugget)
        return cls(Intervals(settings.transform, np.empty(0)), covariance).calibrated(table, settings.seed)

    def interpolate(self, sites: Floats, values: Floats, noise: Floats) -> Callable[[Places], Floats]:
        """Ordinary kriging of the transformed readings."""
        placed, transform = self.covariance.place(sites), self.intervals.transform
        weights = Factor(self.covariance.among(placed, noise)).solve(transform.forward(values))
        return lambda places: transform.inverse(Surfaces(self.covariance, placed, weights[None]).at(places)[0])

    def details(self) -> dict[str, Any]:
        return {"range_km": self.covariance.rough_km, "nugget": self.covariance.nugget}


@dataclass(frozen=True)
class Idw(_Interpolator):
    power: float

    @classmethod
    def fit(cls, table: pd.DataFrame, _: Sequence[str], settings: ModelSettings) -> Self:
        power = validate(IdwOptions, settings.options, "model.options").power
        return cls(Intervals(settings.transform, np.empty(0)), power).calibrated(table, settings.seed)

    def interpolate(self, sites: Floats, values: Floats, noise: Floats) -> Callable[[Places], Floats]:
        """The readings' mean, weighted by inverse distance."""
        sums = Surfaces(InverseDistance(self.power, _IDW_CORE_KM), sites, np.array([values / noise, 1 / noise]))
        return lambda places: np.divide(*sums.at(places)).clip(0)

    def details(self) -> dict[str, Any]:
        return {"power": self.power}


KRIGING = Preset(Kriging.fit, Kriging, KrigingOptions)
IDW = Preset(Idw.fit, Idw, IdwOptions)
