"""The fitted `default` model."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from hazemap.grid import Grid, Window, to_points
from hazemap_pipelines.models.base import Estimate, Scene
from hazemap_pipelines.models.default.areas import Area, Patchwork
from hazemap_pipelines.models.default.inputs import (
    BACKGROUND_TERMS,
    TERMS,
    TrainingRange,
    spatial_only,
    with_readings,
    without_readings,
)
from hazemap_pipelines.models.default.kriging import KrigedDay, KrigedValues, NetworkKriging, RegionalFit, informative
from hazemap_pipelines.models.default.land_use import EFFECT, LandUse
from hazemap_pipelines.models.default.pooled import PooledRegression
from hazemap_pipelines.models.default.stack import Stack
from hazemap_pipelines.models.kernels.blocks import gather
from hazemap_pipelines.models.spatial.blending import blend_map, blend_places
from hazemap_pipelines.models.spatial.covariance import Covariance, Factor
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask
from hazemap_pipelines.models.spatial.network import TableColumns, columns, day_numbers
from hazemap_pipelines.models.spatial.patches import Partition, Patch
from hazemap_pipelines.models.spatial.surfaces import Surfaces, blas, closeness_to, map_batches, soft_distance

# The range of the background's errors, from when next to none of the network reports to when all of it does. They
# reach as far as weather systems do, but the survivors of an outage may be just the cleanest or dirtiest places.
_LEAST_RANGE_KM, _FULL_RANGE_KM = 50.0, 400.0
# With fewer monitors than this, the stack's weight falls with the distance from them.
_STACK_MONITORS, _STACK_REACH_KM = 30, 40.0
_STACK_SHARES = (0.6, 0.9)  # of the network that reports, between which its weight goes from none to full
_SITES_FOR_A_RANGE = 20
_ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class DefaultModel:
    region: RegionalFit
    land_use: LandUse
    seen: TrainingRange
    tested_km: float
    """Few training cases were farther than this from the monitors."""
    stack: Stack
    background: Stack
    """Does without the day's readings."""
    pooled: PooledRegression
    areas: tuple[Area, ...]
    """Of a network that is too large for one patch."""
    context_days = (-1, 0, 1)
    _last_land_use: dict[int, list[Floats]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def predictors(self) -> tuple[str, ...]:
        every = dict.fromkeys(self.region.predictors + self.land_use.predictors)
        return tuple(name for name in every if name != EFFECT)

    def estimate(self, kriged: KrigedValues, fields: Floats) -> Floats:
        """The estimate and its bounds, as (3, places). `fields` is what `model_fields` gives, as (fields, places)."""
        scaled, absent = self.region.scaled(fields[:-1]), ~np.isfinite(fields[:-1])
        # The range of a few monitors says little, and their intervals already rest on typical errors elsewhere.
        sites = len(self.region.lasting.residuals)
        widening = 1 + fields[-1].clip(0, 1) * np.float32(sites / (sites + _SITES_FOR_A_RANGE))
        if not (has_readings := kriged.monitors > 0).all():
            inputs = without_readings(self.region, kriged, scaled, absent)
            found = self.background.bounded(self.background.value(inputs), inputs, widening)
            if has_readings.any():
                found[:, has_readings] = self.estimate(kriged.only(has_readings), fields[:, has_readings])
            return found
        inputs = with_readings(self.region, kriged, scaled, absent, self.seen)
        value, lacking = self.stack.value(inputs), (1 - kriged.monitors / _STACK_MONITORS).clip(0)
        weight = kriged.stack_weight * (1 + lacking * np.expm1(-inputs.distance_km / _STACK_REACH_KM))
        if (weight < 1).any():
            interpolated = self.region.transform.inverse(self._pooled_background(kriged, scaled) + kriged.increment)
            value += (1 - weight) * (interpolated - value)
        return self.stack.bounded(value, inputs, widening)

    def _pooled_background(self, kriged: KrigedValues, scaled: Floats) -> Floats:
        """On the transformed scale."""
        # A source that explains nothing in space still tells the day's level, which a whole network tells better.
        scaled = np.where(kriged.stack_weight == 1, spatial_only(self.region, scaled), scaled)
        inputs = without_readings(self.region, kriged, scaled, np.isnan(scaled))
        z = self.region.transform.forward(self.background.value(inputs))
        return z + self.pooled.weight * (self.pooled.predict(scaled) - z)

    def krige(self, kriging: NetworkKriging, day: int, usable: Mask) -> KrigedDay:
        """The stack has learnt from a whole network. The less of one reports, the more optimal interpolation counts."""
        kriged, (sites, values, predictors) = kriging.day(day, usable), kriging.network.on(day).of(usable)
        share = kriging.reporting_share(day, usable)
        weight = float(np.interp(share, _STACK_SHARES, (0, 1)))
        if (weight == 1 and len(sites) >= _STACK_MONITORS) or not len(sites):
            return kriged
        points = kriging.network.points[sites]
        kriged = replace(kriged, figures=kriged.figures._replace(stack_weight=weight))
        background = self._pooled_background(kriged.at(points), self.region.drift.scaled(predictors).T)
        covariance = Covariance(_LEAST_RANGE_KM * (_FULL_RANGE_KM / _LEAST_RANGE_KM) ** share**3, free_mean=False)
        departures = self.region.transform.forward(values) - background
        weights = Factor(covariance.among(points, kriging.network.noise[sites])).solve(departures)
        return replace(kriged, increment=Surfaces(covariance, points, weights[None]))

    def model_fields(self, fields: Mapping[str, Floats], shape: tuple[int, ...]) -> list[Floats]:
        """The predictors of the drift, and last how far each place lies beyond the monitors' range of predictors."""
        given, last = [fields[name] for name in self.land_use.predictors], self._last_land_use.get(len(shape))
        # Static layers are the same objects from day to day. Rows must not displace a map's.
        if not (last and last[0].shape[1:] == shape and all(map(operator.is_, given, last[1:]))):
            self._last_land_use[len(shape)] = last = [self.land_use.at(given, shape), *given]
        effect, beyond = last[0]
        return [*(effect if name == EFFECT else fields[name] for name in self.region.predictors), beyond]

    def applicability(self, grid: Grid, fields: Mapping[str, Floats]) -> Floats:
        """0 where the monitors represent a cell; else 1 if they are too far, 2 if they are unlike it, and 3 if both."""
        closeness = closeness_to(to_points(*self.region.climatology.positions))
        (km,) = map_batches(grid, np.ones(grid.shape, bool), 1, lambda batch: soft_distance(closeness.at(batch)))
        _, beyond = self.land_use.at((fields[name] for name in self.land_use.predictors), grid.shape)
        return np.asarray((km > self.tested_km) + 2 * (beyond > 0), np.float32)

    def predict_rows(self, rows: pd.DataFrame, monitors: pd.DataFrame) -> Estimate:
        lon, lat = rows[["lon", "lat"]].to_numpy(np.float64).T
        named = dict(zip(self.predictors, columns(rows, self.predictors).T, strict=True))
        fields, (partition, kriging_of) = np.array(self.model_fields(named, (len(rows),))), self.patches(monitors)

        def estimate(patch: Patch, own: Indices) -> Floats:
            kriging, points = kriging_of(patch), to_points(lon[own], lat[own])
            kriged, found = KrigedValues.empty(len(self.region.drift.centre), len(own)), np.empty((3, len(own)), "f4")
            for usable, day, places in kriging.network.serving(rows.iloc[own]):
                kriged.array[:, places] = self.krige(kriging, day, usable).at(points[places]).array
            for start in range(0, len(own), _ROWS_AT_ONCE):
                part = slice(start, start + _ROWS_AT_ONCE)
                found[:, part] = self.estimate(kriged.only(part), fields[:, own[part]])
            return found

        with blas().limit(limits=1):
            return Estimate(*blend_places(partition, 3, lon, lat, estimate))

    def predict_scene(self, scene: Scene) -> Estimate:
        fields = self.model_fields(scene.fields, scene.grid.shape)
        partition, kriging_of = self.patches(scene.monitors)

        def estimate(patch: Patch, window: Window, mask: Mask) -> Floats:
            kriging, own = kriging_of(patch), [np.ascontiguousarray(each[window]) for each in fields]
            kriged = self.krige(kriging, int(day_numbers(scene.day)), np.ones(len(kriging.network), bool))
            grid = scene.grid.window(*window)
            return map_batches(grid, mask, 3, lambda batch: self.estimate(kriged.at(batch), gather(own, batch.cells).T))

        with blas().limit(limits=1):
            return Estimate(*blend_map(partition, 3, scene.grid, scene.mask, estimate))

    def patches(self, monitors: pd.DataFrame) -> tuple[Partition, Callable[[Patch], NetworkKriging]]:
        rows = TableColumns.of(self.land_use.added_to(monitors), informative(self.region.predictors))
        patchwork = Patchwork(rows, self.region.climatology)

        def kriging_of(patch: Patch) -> NetworkKriging:
            return NetworkKriging(patchwork.region(patch, self.region, self.areas), rows.only(patchwork.rows(patch)))

        return patchwork.partition, kriging_of

    def details(self) -> dict[str, Any]:
        names, drift = informative(self.region.predictors), self.region.drift
        slopes = {"slope_mean": drift.mean, "slope_deviation": drift.variance**0.5, "pooled_slopes": self.pooled.slopes}
        return {
            "covariance": self.region.covariance.details(),
            **{kind: dict(zip(names, values.round(4).tolist(), strict=True)) for kind, values in slopes.items()},
            "lasting_covariance": self.region.lasting.covariance.details(),
            "land_use_slopes": dict(zip(self.land_use.predictors, self.land_use.slopes.round(4).tolist(), strict=True)),
            "spatial_predictors": [*compress(names, self.region.spatial)],
            "tested_km": self.tested_km,
            "stack": self.stack.details(TERMS),
            "stack_without_readings": self.background.details(BACKGROUND_TERMS),
        }
