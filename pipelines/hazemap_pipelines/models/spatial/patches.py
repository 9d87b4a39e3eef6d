"""A large network as overlapping rectangles, each estimated from its own neighbourhood of sites.

A patch's weight falls smoothly to zero just beyond its edge, so the blend has no steps.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hazemap.grid import Grid, Window, to_points
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask
from hazemap_pipelines.models.spatial.surfaces import numba_pool

MOST_SITES_AT_ONCE = 400
"""A network of up to this many is one patch."""

_OVERLAP = 0.1  # of a patch's side, either way from its edge
_SECTORS = 8
_NEAR_SHARE = 0.13  # of a patch's own sites: so many of the nearest others are taken in each sector
_FAR_RANKS = np.array([2, 4, 8])  # and these multiples of that number, since monitors cluster
_CANDIDATES = 12  # times a patch's own sites
_LEAST_DEGREES = 0.02


class Patch(NamedTuple):
    low: Floats
    high: Floats
    """Longitude and latitude of its edges; infinite on the network's outside."""
    middle: Floats
    side: Floats
    own: Indices
    sites: Indices
    """Its own and its neighbours, in order."""

    def profile(self, axis: int, degrees: Floats) -> Floats:
        """The weight is the product of both axes' profiles. A small patch outweighs a large one, which knows less."""
        inward = np.minimum(degrees - self.low[axis], self.high[axis] - degrees) / (_OVERLAP * self.side[axis])
        ramp = ((inward + 1) / 2).clip(0, 1)
        return np.asarray(ramp**2 * (3 - 2 * ramp) / self.side[axis], np.float32)


def patches_of(lon: Floats, lat: Floats, most_own: int) -> list[Patch]:
    everywhere, sites = np.full(2, np.inf), np.arange(len(lon))
    if len(lon) <= MOST_SITES_AT_ONCE:
        return [Patch(-everywhere, everywhere, np.zeros(2), np.ones(2), sites, sites)]
    from scipy.spatial import KDTree

    positions, points, patches = np.array([lon, lat]), to_points(lon, lat), []
    tree, (least, most) = KDTree(points), np.quantile(positions, [0, 1], axis=1)
    for first, last, own in _halved(positions, least, most, sites, most_own):
        low, high = np.where(first > least, first, -np.inf), np.where(last < most, last, np.inf)
        middle, side = (first + last) / 2, (last - first).clip(_LEAST_DEGREES)
        others = tree.query(to_points(*middle), min(_CANDIDATES * most_own, len(lon)))[1]
        others = np.setdiff1d(others, own, assume_unique=True)
        offsets = (positions[:, others].T - middle) / side
        sector = np.floor(np.arctan2(*offsets.T) / (2 * np.pi) * _SECTORS + 0.5).astype(int) % _SECTORS
        order = np.lexsort((np.abs(offsets).max(axis=1), sector))
        rank, near = np.arange(len(order)) - np.searchsorted(sector[order], sector[order]), int(_NEAR_SHARE * most_own)
        neighbours = others[order[(rank < near) | np.isin(rank, near * _FAR_RANKS)]]
        patches.append(Patch(low, high, middle, side, own, np.sort(np.append(own, neighbours))))
    return patches


def _halved(
    positions: Floats, first: Floats, last: Floats, sites: Indices, most_own: int
) -> Iterator[tuple[Floats, Floats, Indices]]:
    """Rectangles from halving the longer side, so that none is thin."""
    middle, sides = (first + last) / 2, (last - first) * [np.cos(np.radians((first[1] + last[1]) / 2)), 1]
    if len(sites) <= most_own or sides.max() < 2 * _LEAST_DEGREES:
        yield first, last, sites
        return
    on_axis = np.arange(2) == (axis := sides.argmax())
    before = positions[axis, sites] < middle[axis]
    yield from _halved(positions, first, np.where(on_axis, middle, last), sites[before], most_own)
    yield from _halved(positions, np.where(on_axis, middle, first), last, sites[~before], most_own)


def blend_places(
    patches: Sequence[Patch], layers: int, lon: Floats, lat: Floats, estimate: Callable[[Patch, Indices], Floats]
) -> Floats:
    """(layers, places), from what each patch gives at its share of the places."""
    if len(patches) == 1:
        return estimate(patches[0], np.arange(len(lon)))
    total = np.zeros((layers + 1, len(lon)), np.float32)
    for patch in patches:
        weight = patch.profile(0, lon) * patch.profile(1, lat)
        if len(places := np.flatnonzero(weight)):
            total[:-1, places] += weight[places] * estimate(patch, places)
            total[-1] += weight
    return np.asarray(total[:-1] / total[-1])


def blend_map(
    patches: Sequence[Patch], layers: int, grid: Grid, mask: Mask, estimate: Callable[[Patch, Window], Floats]
) -> Floats:
    """(layers, rows, columns), from what each patch gives in its window. NaN outside the mask."""
    if len(patches) == 1:
        return estimate(patches[0], np.s_[:, :])
    total, lons, lats = np.zeros((layers + 1, *grid.shape), np.float32), grid.lons, grid.lats

    def weighted(patch: Patch) -> tuple[Window, Floats, Floats] | None:
        down, across = patch.profile(1, lats), patch.profile(0, lons)
        if not (down.any() and across.any()) or not mask[window := (_span(down), _span(across))].any():
            return None
        weight = down[window[0], None] * across[window[1]]
        return window, weight, weight * estimate(patch, window)

    with numba_pool() as pool:
        for (rows, columns), weight, values in filter(None, pool.map(weighted, patches)):
            total[:-1, rows, columns] += values
            total[-1, rows, columns] += weight
    return np.divide(total[:-1], np.where(mask, total[-1], np.nan), out=total[:-1])


def _span(weights: Floats) -> slice:
    first, last = np.flatnonzero(weights)[[0, -1]].tolist()
    return slice(first, last + 1)
