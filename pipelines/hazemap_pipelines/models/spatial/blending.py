"""One surface from those of a network's patches.

A patch's weight fades across its edge, and the farther a place lies from monitors, the more slowly. Patches disagree
most there, and the field has no detail in which a narrow transition could hide.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numba
import numpy as np

from hazemap.grid import KM_PER_DEGREE, Grid, Window, to_points
from hazemap_pipelines.compiling import kernel
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask
from hazemap_pipelines.models.spatial.patches import Partition, Patch
from hazemap_pipelines.models.spatial.surfaces import numba_pool

# Either way from an edge, the fade reaches these shares of the patch's side and of the gap, added in quadrature.
# A greater share of the gap would reach the many small patches of a distant town.
_SIDE_SHARE, _GAP_SHARE = 0.1, 0.7
_MOST_SIDES = 2.0  # or else land beside a dense coast would be estimated from all of its patches
_NEAREST_SITES = 4
_NODE_DEGREES = 0.1  # gaps are interpolated between nodes


@numba.njit
def _ramp(inward: float) -> Any:
    rise = min(max((inward + 1) / 2, 0), 1)
    return rise * rise * (3 - 2 * rise)


@kernel(fastmath={"contract", "arcp", "nsz"})
def _fade(degrees: Any, low: float, high: float, side: float, gaps: Any, weights: Any) -> None:
    """Multiply flat weights by one axis's profile. A small patch outweighs a large one, which knows less."""
    for at in range(len(weights)):
        steepness = 1 / math.sqrt((_SIDE_SHARE * side) ** 2 + min(_GAP_SHARE * gaps[at], _MOST_SIDES * side) ** 2)
        weights[at] *= (_ramp((degrees[at] - low) * steepness) - _ramp((degrees[at] - high) * steepness)) * steepness


def _weights(patch: Patch, places: Floats) -> Floats:
    """`places` is what `_with_gaps` gives, or a window of it."""
    flat, weights = places.reshape(2, 2, -1), np.ones(places.shape[2:], np.float32)
    for (degrees, gaps), low, high, side in zip(flat, patch.low, patch.high, patch.side, strict=True):
        _fade(degrees, low, high, side, gaps, weights.reshape(-1))
    return weights


def _gap_km(partition: Partition, lon: Floats, lat: Floats) -> Floats:
    """How far places lie from their nearest few sites."""
    km = partition.tree.query(to_points(lon, lat), _NEAREST_SITES)[0]
    return np.asarray(np.sqrt((km**2).mean(axis=-1)))


def _with_gaps(lon: Floats, lat: Floats, gap_km: Floats) -> Floats:
    """(east and north, the coordinate and the gap in degrees, places)."""
    places = np.empty((2, 2, *gap_km.shape), np.float32)
    places[0, 0], places[1, 0], places[1, 1] = lon, lat, gap_km / KM_PER_DEGREE
    places[0, 1] = places[1, 1] / np.abs(np.cos(np.radians(lat)))
    return places


def blend_places(
    partition: Partition, layers: int, lon: Floats, lat: Floats, estimate: Callable[[Patch, Indices], Floats]
) -> Floats:
    """(layers, places), from what each patch gives at its share of the places."""
    if len(partition.patches) == 1:
        return estimate(partition.patches[0], np.arange(len(lon)))
    steps = np.array([lon, lat]) / _NODE_DEGREES
    nodes = np.floor(np.nan_to_num(steps)) + np.array([*np.ndindex(2, 2)])[..., None]
    at_nodes = _gap_km(partition, *nodes.swapaxes(0, 1) * _NODE_DEGREES)
    places = _with_gaps(lon, lat, (at_nodes * (1 - np.abs(steps - nodes)).prod(axis=1)).sum(axis=0))
    total = np.zeros((layers + 1, len(lon)), np.float32)
    for patch in partition.patches:
        if len(own := np.flatnonzero(weight := _weights(patch, places))):
            total[:-1, own] += weight[own] * estimate(patch, own)
            total[-1] += weight
    return np.asarray(total[:-1] / total[-1])


def blend_map(
    partition: Partition, layers: int, grid: Grid, mask: Mask, estimate: Callable[[Patch, Window, Mask], Floats]
) -> Floats:
    """(layers, rows, columns), from what each patch gives at the wanted cells of its window. NaN outside the mask."""
    if len(partition.patches) == 1:
        return estimate(partition.patches[0], np.s_[:, :], mask)
    (lons, across), (lats, down) = _nodes(grid.lons), _nodes(grid.lats)
    at_nodes = _gap_km(partition, lons, lats[:, None])
    cells = _with_gaps(grid.lons, grid.lats[:, None], down @ at_nodes.astype(np.float32) @ across.T)
    total = np.zeros((layers + 1, *grid.shape), np.float32)
    # So enlarged, a patch that reaches a cell also reaches the nodes around it.
    nodes = _with_gaps(lons, lats[:, None], at_nodes + 2 * _NODE_DEGREES * KM_PER_DEGREE)

    def weighted(patch: Patch) -> tuple[Window, Floats, Floats] | None:
        reached = _weights(replace(patch, low=patch.low - _NODE_DEGREES, high=patch.high + _NODE_DEGREES), nodes) > 0
        around = _span(down @ reached.any(axis=1)), _span(across @ reached.any(axis=0))
        (weight := _weights(patch, cells[:, :, *around]))[~mask[around]] = 0
        if not weight.any():
            return None
        inner = _span(weight.max(axis=1)), _span(weight.max(axis=0))
        weight = weight[inner]
        rows, columns = (slice(a.start + b.start, a.start + b.stop) for a, b in zip(around, inner, strict=True))
        return (rows, columns), weight, np.where(weight, weight * estimate(patch, (rows, columns), weight > 0), 0)

    with numba_pool() as pool:
        for (rows, columns), weight, values in filter(None, pool.map(weighted, partition.patches)):
            total[:-1, rows, columns] += values
            total[-1, rows, columns] += weight
    return np.divide(total[:-1], np.where(mask, total[-1], np.nan), out=total[:-1])


def _nodes(degrees: Floats) -> tuple[Floats, Floats]:
    """Nodes around some cells, the same in any window, and the (cells, nodes) matrix that interpolates from them."""
    steps = degrees / _NODE_DEGREES
    nodes = np.arange(np.floor(steps.min()), np.ceil(steps.max()) + 1)
    return nodes * _NODE_DEGREES, (1 - np.abs(steps[:, None] - nodes)).clip(0).astype(np.float32)


def _span(weights: Floats) -> slice:
    return slice(int(held[0]), int(held[-1]) + 1) if len(held := np.flatnonzero(weights)) else slice(0, 0)
