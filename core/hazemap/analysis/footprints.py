"""How much of each cell an outline covers, and means weighted by that or by people."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from hazemap.archive.variables import Values
from hazemap.grid import CELLS_PER_DEGREE, STEP, Grid

_EARTH_RADIUS_KM = 6371.007  # of the sphere with WGS84's area
_SLIVER = 1e-6  # of a cell: an outline on a cell edge must not claim the cell beyond it


@dataclass(frozen=True)
class Footprint:
    """The cells under a zone."""

    name: str
    area: float
    """Of the whole zone, in km2."""
    rows: slice
    columns: slice
    weights: Values
    """The km2 of each cell that lie in the zone, and their people where those are known, as (kind, row, column)."""

    @classmethod
    def of(cls, name: str, outline: shapely.Geometry, grid: Grid, density: Values | None) -> "Footprint":
        """`density` is in people per km2, on the grid. A zone off the grid has no cells."""
        window = grid.overlap(outline.bounds) or (slice(0, 0), slice(0, 0))
        areas = cell_areas(outline, grid.window(*window))
        kinds = [areas] if density is None else [areas, areas * np.fmax(density[window], 0)]
        return cls(name, area_km2(outline), *window, np.stack(kinds))

    @classmethod
    def united(cls, name: str, parts: Sequence["Footprint"], grid: Grid) -> "Footprint":
        """Of zones that do not overlap."""
        weights = np.zeros((len(parts[0].weights), *grid.shape), np.float32)
        for part in parts:
            weights[:, part.rows, part.columns] += part.weights
        return cls(name, sum(part.area for part in parts), slice(0, grid.height), slice(0, grid.width), weights)

    def holding(self, people: float) -> "Footprint":
        """With so many people, spread as those that it has are, or else evenly."""
        areas, own = self.weights[0], self.weights[-1]
        pattern = own if own.any() else areas
        spread = pattern * np.float32(people / (pattern.sum(dtype=np.float64) or 1))
        return replace(self, weights=np.stack([areas, spread]))

    @property
    def digest(self) -> int:
        """The same for footprints whose sums are the same."""
        place = repr((self.rows.start, self.columns.start, self.weights.shape)).encode()
        return xxh3_64_intdigest(self.weights.ravel().data, seed=xxh3_64_intdigest(place))

    @property
    def people(self) -> float:
        return float(self.weights[1].sum(dtype=np.float64))

    @property
    def has_people(self) -> bool:
        return len(self.weights) > 1

    def mean(self, values: NDArray[Any]) -> float:
        """Of a map, over the cells that have a value; by people where they are known."""
        own = values[self.rows, self.columns]
        known = np.isfinite(own)
        weights = self.weights[-1][known].astype(np.float64)
        return float(own[known] @ weights / weights.sum()) if weights.any() else np.nan


def cell_areas(outline: shapely.Geometry, cells: Grid) -> Values:
    """The km2 that each cell shares with a valid outline.

    The rings are cut at the grid's lines. Each piece adds its signed height to all that lies east of it in its row,
    so a running sum along the row leaves the covered share of every cell.
    """
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(outline)))
    points, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = points[:, 0] * CELLS_PER_DEGREE - cells.west_edge, cells.north_edge - points[:, 1] * CELLS_PER_DEGREE
    vertices, is_edge = np.arange(len(points)), ring[:-1] == ring[1:]
    cuts = np.sort(np.concatenate([vertices, _cuts(x, is_edge, cells.width), _cuts(y, is_edge, cells.height)]))
    x, y = np.interp(cuts, vertices, x).clip(0, cells.width), np.interp(cuts, vertices, y).clip(0, cells.height)
    heights = np.diff(y) * np.append(is_edge, False)[cuts[:-1].astype(np.intp)]
    west_share, columns = np.modf((x[:-1] + x[1:]) / 2)
    shape = cells.height + 1, cells.width + 2
    places = (np.floor((y[:-1] + y[1:]) / 2) * shape[1] + columns).astype(np.intp)
    steps = np.concatenate([heights * (1 - west_share), heights * west_share])
    shares = np.bincount(np.concatenate([places, places + 1]), steps, shape[0] * shape[1]).reshape(shape).cumsum(axis=1)
    shares = shares[:-1, :-2].astype(np.float32)
    shares[shares < _SLIVER] = 0
    shares *= ((np.radians(STEP) * _EARTH_RADIUS_KM) ** 2 * np.cos(np.radians(cells.lats))).astype(np.float32)[:, None]
    return shares


def _cuts(positions: NDArray[np.float64], is_edge: NDArray[np.bool_], size: int) -> NDArray[np.float64]:
    """Where edges cross the whole numbers from 0 to `size`, each as its edge's number plus the part travelled."""
    starts, ends = positions[:-1], positions[1:]
    lowest = np.maximum(np.floor(np.minimum(starts, ends)) + 1, 0)
    highest = np.minimum(np.ceil(np.maximum(starts, ends)) - 1, size)
    counts = np.maximum(highest - lowest + 1, 0).astype(np.intp) * is_edge
    edges = np.repeat(np.arange(len(counts)), counts)
    lines = lowest[edges] + np.arange(len(edges)) - (counts.cumsum() - counts)[edges]
    return np.asarray(edges + (lines - starts[edges]) / (ends - starts)[edges])


def area_km2(outline: shapely.Geometry) -> float:
    def equal_area(points: NDArray[np.float64]) -> NDArray[np.float64]:
        lon, lat = np.radians(points).T
        return np.column_stack([lon, np.sin(lat)])

    return float(shapely.transform(outline.segmentize(0.1), equal_area).area) * _EARTH_RADIUS_KM**2
