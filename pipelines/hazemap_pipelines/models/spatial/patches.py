"""A large network as rectangles, each estimated from its own neighbourhood of sites."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hazemap.grid import to_points
from hazemap_pipelines.models.spatial.geometry import Floats, Indices

MOST_SITES_AT_ONCE = 400
"""A network of up to this many is one patch."""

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


class Partition(NamedTuple):
    patches: list[Patch]
    tree: Any = None
    """A `KDTree` of the sites, if there are several patches."""


def partition_of(lon: Floats, lat: Floats, most_own: int) -> Partition:
    everywhere, sites = np.full(2, np.inf), np.arange(len(lon))
    if len(lon) <= MOST_SITES_AT_ONCE:
        return Partition([Patch(-everywhere, everywhere, np.zeros(2), np.ones(2), sites, sites)])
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
    return Partition(patches, tree)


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
