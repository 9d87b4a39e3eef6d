"""The `default` model with its surfaces through SciPy and its learners through their libraries' predict."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numba
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

from hazemap.grid import to_points
from hazemap_pipelines.models.kernels.rbf import RbfExpansion
from hazemap_pipelines.models.spatial.blending import blend_places
from hazemap_pipelines.models.spatial.covariance import Covariance
from hazemap_pipelines.models.spatial.network import day_numbers
from hazemap_pipelines.models.spatial.surfaces import blas

CELLS_AT_ONCE = 4096
PAIRS_AT_ONCE = 2**16  # the distances stay in cache


@dataclass
class LibraryTrees:
    booster: object

    def predict(self, X):
        return self.booster.predict(X, num_threads=1).astype(np.float32)


@dataclass
class LibraryKernel:
    rbf: RbfExpansion

    def predict(self, X):
        scaled = np.nan_to_num((X - self.rbf.mean) / self.rbf.scale)
        return (rbf_kernel(scaled, self.rbf.centres, self.rbf.gamma) @ self.rbf.weights).astype(np.float32)


def through_scipy(points, surfaces):
    kernel, weights = surfaces.kernel, surfaces.weights

    def at(placed):
        if not isinstance(kernel, Covariance):
            return weights @ (1 / np.square(cdist(surfaces.sites, placed, "sqeuclidean") + kernel.core_km**2))
        km = cdist(surfaces.sites, placed)
        values = np.exp(km / -kernel.rough_km)
        if kernel.smooth_sill:
            values += kernel.smooth_sill * (1 + km / kernel.smooth_km) * np.exp(km / -kernel.smooth_km)
        return weights @ values + kernel.level * weights.sum(axis=1, keepdims=True)

    parts = np.array_split(kernel.place(points), 1 + len(points) * len(surfaces.sites) // PAIRS_AT_ONCE)
    return np.hstack([at(part) for part in parts])


def kriged_patches(model, scene):
    partition, kriging_of = model.patches(scene.monitors)
    with blas().limit(limits=1):
        day, each = int(day_numbers(scene.day)), map(kriging_of, partition.patches)
        return partition, [model.krige(kriging, day, np.ones(len(kriging.network), bool)) for kriging in each]


def library_map(model, partition, kriged, lon, lat, values):
    by_patch, points = dict(zip(partition.patches, kriged, strict=True)), to_points(lon, lat)
    return blend_places(
        partition,
        3,
        lon,
        lat,
        lambda patch, own: library_cells(model, by_patch[patch], points[own], values[:, own]),
    )


def library_cells(model, evidence, points, values):
    def estimate(cells):
        return model.estimate(evidence.sample(partial(through_scipy, points[cells])), values[:, cells])

    chunks = [slice(start, start + CELLS_AT_ONCE) for start in range(0, len(points), CELLS_AT_ONCE)]
    with blas().limit(limits=1), ThreadPoolExecutor(numba.get_num_threads()) as pool:
        return np.hstack(list(pool.map(estimate, chunks)))
