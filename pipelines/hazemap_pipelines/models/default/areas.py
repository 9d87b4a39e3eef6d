"""What the `default` model knows of one part of a large network."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from hazemap.grid import to_points
from hazemap_pipelines.models.default.climatology import Climatology
from hazemap_pipelines.models.default.kriging import RegionalFit
from hazemap_pipelines.models.spatial.covariance import Covariance
from hazemap_pipelines.models.spatial.geometry import Floats, Mask
from hazemap_pipelines.models.spatial.patches import Patch, patches_of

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
    *shapes, stretches, _ = zip(*(astuple(area.covariance) for area in areas), strict=True)
    rough_km, nugget, smooth_sill, smooth_km = np.exp(mean_of(np.log(shapes).T)).tolist()
    covariance = Covariance(rough_km, nugget, smooth_sill, smooth_km, mean_of(stretches))
    variance, mean = mean_of([area.slopes for area in areas])
    return replace(region, covariance=covariance, drift=replace(region.drift, variance=variance, mean=mean))


class Patchwork:
    """The patches of a table's monitors together with the training sites."""

    def __init__(self, monitors: pd.DataFrame, climatology: Climatology) -> None:
        lon, lat = monitors.reindex(columns=["lon", "lat"]).to_numpy(np.float64).T
        codes, positions = pd.factorize(np.append(lon + 1j * lat, [1, 1j] @ climatology.positions), sort=True)
        self._of_rows, self._of_sites = np.split(codes, [len(monitors)])
        self.patches = patches_of(positions.real, positions.imag, _SITES_A_PATCH)

    def rows(self, patch: Patch) -> Mask:
        return np.isin(self._of_rows, patch.sites, kind="table")

    def sites(self, patch: Patch, *, own: bool = False) -> Mask:
        """Of the climatology."""
        return np.isin(self._of_sites, patch.own if own else patch.sites, kind="table")

    def region(self, patch: Patch, whole: RegionalFit, areas: Sequence[Area]) -> RegionalFit:
        if len(self.patches) == 1:
            return whole
        if not (kept := self.sites(patch)).any():  # among new sites alone, a silent day would have no usual level
            km = np.linalg.norm(to_points(*whole.climatology.positions) - to_points(*patch.middle), axis=1)
            kept[np.argsort(km, kind="stable")[:_BORROWED_SITES]] = True
        lasting = replace(whole.lasting, residuals=whole.lasting.residuals[kept])
        local = replace(whole, climatology=whole.climatology.only(kept), lasting=lasting)
        return between(areas, local, to_points(*patch.middle))


def spread_out(patches: Sequence[Patch]) -> Iterator[Patch]:
    """Each next one is the farthest from those before."""
    middles, km = np.array([to_points(*patch.middle) for patch in patches]), np.full(len(patches), np.inf)
    for _ in patches:
        yield patches[at := int(km.argmax())]
        km = np.minimum(km, np.linalg.norm(middles - middles[at], axis=1))
