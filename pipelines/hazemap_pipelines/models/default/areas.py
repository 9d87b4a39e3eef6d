"""What the `default` model knows of one part of a large network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from hazemap.grid import to_points
from hazemap_pipelines.models.default.climatology import Climatology
from hazemap_pipelines.models.default.kriging import RegionalFit
from hazemap_pipelines.models.spatial.covariance import Covariance
from hazemap_pipelines.models.spatial.geometry import Floats, Indices
from hazemap_pipelines.models.spatial.network import TableColumns
from hazemap_pipelines.models.spatial.patches import Partition, Patch

_SITES_A_PATCH = 160
_BORROWED_SITES = 16
_SOFTENING_KM = 50.0


@dataclass(frozen=True)
class Area:
    """The covariance and slopes that were fitted around one point."""

    point: Floats
    covariance: Covariance
    slopes: Floats
    """(2, predictors): their variance and their mean."""


def between(areas: Sequence[Area], region: RegionalFit, point: Floats) -> RegionalFit:
    """The region with the areas' figures, interpolated to a point by inverse distance."""
    if not areas:
        return region
    weights = 1 / (((np.array([area.point for area in areas]) - point) ** 2).sum(axis=1) + _SOFTENING_KM**2) ** 2
    mean_of = partial(np.average, axis=0, weights=weights)
    fitted = [area.covariance for area in areas]
    logs = np.log([(each.rough_km, each.nugget, each.smooth_sill, each.smooth_km) for each in fitted])
    rough_km, nugget, smooth_sill, smooth_km = np.exp(mean_of(logs)).tolist()
    covariance = Covariance(rough_km, nugget, smooth_sill, smooth_km, mean_of([each.stretch for each in fitted]))
    variance, mean = mean_of([area.slopes for area in areas])
    return replace(region, covariance=covariance, drift=replace(region.drift, variance=variance, mean=mean))


class Patchwork:
    """The patches of a table's monitors together with the training sites."""

    def __init__(self, monitors: TableColumns, climatology: Climatology) -> None:
        places = np.append(monitors.lon + 1j * monitors.lat, [1, 1j] @ climatology.positions)
        codes, positions = pd.factorize(places, sort=True)
        self._rows, self._order = len(monitors.lon), np.argsort(codes, kind="stable")
        self._starts = np.searchsorted(codes[self._order], np.arange(len(positions) + 1))
        self.partition = Partition(positions.real, positions.imag, _SITES_A_PATCH)

    def rows(self, patch: Patch) -> Indices:
        return (found := self._at(patch.sites))[found < self._rows]

    def sites(self, patch: Patch, *, own: bool = False) -> Indices:
        """Of the climatology."""
        return (found := self._at(patch.own if own else patch.sites))[found >= self._rows] - self._rows

    def _at(self, positions: Indices) -> Indices:
        """The rows, and after them the training sites, at some positions. It costs nothing for the others."""
        counts = self._starts[positions + 1] - self._starts[positions]
        shifts = np.repeat(self._starts[positions + 1] - np.cumsum(counts), counts)
        return np.sort(self._order[np.arange(len(shifts)) + shifts])

    def region(self, patch: Patch, whole: RegionalFit, areas: Sequence[Area]) -> RegionalFit:
        if len(self.partition.patches) == 1:
            return whole
        if not len(kept := self.sites(patch)):  # among new sites alone, a silent day would have no usual level
            km = np.linalg.norm(to_points(*whole.climatology.positions) - to_points(*patch.middle), axis=1)
            kept = np.sort(np.argsort(km, kind="stable")[:_BORROWED_SITES])
        lasting = replace(whole.lasting, residuals=whole.lasting.residuals[kept])
        local = replace(whole, climatology=whole.climatology.only(kept), lasting=lasting)
        return between(areas, local, to_points(*patch.middle))


def spread_out(patches: Sequence[Patch]) -> Iterator[Patch]:
    """Each next one is the farthest from those before."""
    middles, km = np.array([to_points(*patch.middle) for patch in patches]), np.full(len(patches), np.inf)
    for _ in patches:
        yield patches[at := int(km.argmax())]
        km = np.minimum(km, np.linalg.norm(middles - middles[at], axis=1))
