"""A large network as rectangles, each estimated from its own neighbourhood of sites."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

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


@dataclass(frozen=True, eq=False)
class Patch:
    partition: "Partition"
    low: Floats
    high: Floats
    """Longitude and latitude of its edges; infinite on the network's outside."""
    middle: Floats
    side: Floats
    own: Indices

    @cached_property
    def sites(self) -> Indices:
        """Its own and its neighbours, in order. Most estimates need only a few patches'."""
        positions, most_own = self.partition.positions, self.partition.most_own
        if len(self.own) == (count := positions.shape[1]):
            return self.own
        others = self.partition.tree.query(to_points(*self.middle), min(_CANDIDATES * most_own, count))[1]
        others = np.setdiff1d(others, self.own, assume_unique=True)
        offsets = (positions[:, others].T - self.middle) / self.side
        sector = np.floor(np.arctan2(*offsets.T) / (2 * np.pi) * _SECTORS + 0.5).astype(int) % _SECTORS
        order = np.lexsort((np.abs(offsets).max(axis=1), sector))
        rank, near = np.arange(len(order)) - np.searchsorted(sector[order], sector[order]), int(_NEAR_SHARE * most_own)
        return np.sort(np.append(self.own, others[order[(rank < near) | np.isin(rank, near * _FAR_RANKS)]]))


class Partition:
    def __init__(self, lon: Floats, lat: Floats, most_own: int) -> None:
        self.positions, self.most_own = np.array([lon, lat]), most_own
        everywhere, sites = np.full(2, np.inf), np.arange(len(lon))
        if len(lon) <= MOST_SITES_AT_ONCE:
            self.patches = [Patch(self, -everywhere, everywhere, np.zeros(2), np.ones(2), sites)]
            return
        from scipy.spatial import KDTree

        self.tree, self.patches = KDTree(to_points(lon, lat)), []
        least, most = self.positions.min(axis=1), self.positions.max(axis=1)
        for first, last, own in _halved(self.positions, least, most, sites, most_own):
            low, high = np.where(first > least, first, -np.inf), np.where(last < most, last, np.inf)
            self.patches.append(Patch(self, low, high, (first + last) / 2, (last - first).clip(_LEAST_DEGREES), own))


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
