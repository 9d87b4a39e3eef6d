"""How the cells of a grid fall on the pixels of an image.

A view works in two steps. `shrink` merges cells that share a pixel, and `spread` repeats cells that span several.
Colouring goes between them, where the array is smallest.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from types import EllipsisType
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from hazemap.archive.variables import Values
from hazemap.errors import SettingError
from hazemap.grid import CELLS_PER_DEGREE, Bounds, Grid, Window
from hazemap_tiles.scales import BLANK, Indices

MAX_ZOOM = 24
HALF_WORLD = math.pi * 6378137
"""Web Mercator's extent from its origin, in metres."""

_SLIVER = 1e-6  # of a cell

Coordinates = NDArray[np.float64]


class View(Protocol):
    @property
    def grid(self) -> Grid: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def window(self) -> Window | None:
        """The cells in sight, or None if there are none."""

    @property
    def overview(self) -> tuple[int, ...] | None:
        """Names the view if it is a zoomed-out tile, whose shrunk values are worth keeping."""

    def shrink(self, values: Values, *, average: bool) -> Values:
        """The window's values at no more than one per pixel: the mean by area, or else the central cell's.

        They may be fewer than the window's cells, as an even sample of them.
        """

    def spread(self, indices: Indices) -> Indices:
        """The image, from the colours of the shrunk values."""

    def place(self, row: int, column: int) -> tuple[float, float]:
        """Longitude and latitude of a pixel's centre."""


@dataclass(frozen=True, eq=False)
class Axis:
    """The pixels along one side of an image."""

    centres: Coordinates
    """In degrees."""
    cells: slice
    source: NDArray[np.intp]
    """Which shrunk value each pixel shows; -1 off the grid."""
    weights: csr_array | None = None
    """How much of each cell lies in each pixel on the grid; None where pixels are smaller than cells."""
    central: NDArray[np.intp] | EllipsisType = ...
    """The cell under the centre of each pixel that has weights."""

    @classmethod
    def of_columns(cls, grid: Grid, marks: Coordinates) -> "Axis":
        """`marks` are longitudes of each pixel's edge and centre in turn."""
        return cls._of(marks, marks * CELLS_PER_DEGREE - grid.west_edge, grid.columns(marks[1::2]), grid.width)

    @classmethod
    def of_rows(cls, grid: Grid, marks: Coordinates) -> "Axis":
        return cls._of(marks, grid.north_edge - marks * CELLS_PER_DEGREE, grid.rows(marks[1::2]), grid.height)

    @classmethod
    def _of(cls, marks: Coordinates, positions: Coordinates, under: NDArray[np.intp], size: int) -> "Axis":
        centres, edges = marks[1::2], positions[::2].clip(0, size)
        spans = np.diff(edges)
        if spans.max() <= 1 + _SLIVER and np.diff(positions[::2]).min() <= 1 + _SLIVER:
            first = int(under[under >= 0].min(initial=size))
            return cls(centres, slice(first, int(under.max()) + 1), np.maximum(under - first, -1))
        covered = spans > _SLIVER
        first, stop = math.floor(edges[0]), math.ceil(edges[-1])
        source = np.where(covered, covered.cumsum() - 1, -1)
        if not covered.any():
            return cls(centres, slice(0, 0), source)
        cuts = np.union1d(edges, np.arange(first + 1, stop))
        lengths = np.diff(cuts)
        starts, lengths = cuts[:-1][lengths > _SLIVER / 2], lengths[lengths > _SLIVER / 2]
        rows = np.append(starts.searchsorted(edges[:-1][covered]), len(starts))
        parts = lengths.astype(np.float32), starts.astype(np.intp) - first, rows
        central = positions[1::2][covered].clip(first, stop - 1).astype(np.intp) - first
        return cls(centres, slice(first, stop), source, csr_array(parts, shape=(len(central), stop - first)), central)

    @cached_property
    def lengths(self) -> Values:
        """The cells behind each shrunk value."""
        return np.ones(1, np.float32) if self.weights is None else np.asarray(self.weights.sum(axis=1))


@lru_cache(maxsize=256)
def _sampled(axis: Axis, count: int) -> Axis:
    """The axis for `count` values that stand for its cells."""
    if count == (cells := axis.cells.stop - axis.cells.start):
        return axis
    nearest = (2 * np.arange(cells) + 1) * count // (2 * cells)
    own = eye_array(cells, dtype=np.float32, format="csr") if axis.weights is None else axis.weights
    weights = csr_array((own.data.copy(), nearest[own.indices], own.indptr.copy()), shape=(own.shape[0], count))
    weights.sum_duplicates()
    return replace(axis, weights=weights, central=nearest[axis.central])


@dataclass(frozen=True)
class Lattice:
    """A view whose columns follow meridians and whose rows follow parallels, so that each axis stands alone."""

    grid: Grid
    rows: Axis
    columns: Axis
    overview: tuple[int, ...] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows.source), len(self.columns.source)

    @property
    def window(self) -> Window | None:
        rows, columns = self.rows.cells, self.columns.cells
        return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None

    def shrink(self, values: Values, *, average: bool) -> Values:
        rows, columns = _sampled(self.rows, values.shape[0]), _sampled(self.columns, values.shape[1])
        if rows.weights is None and columns.weights is None:
            return values
        if not average:
            return values[rows.central].T[columns.central].T
        if (present := values == values).all():
            means = _sums(rows, columns, values) / np.outer(rows.lengths, columns.lengths)
        else:
            # No layer is negative, so this turns NaN alone into 0.
            sums = _sums(rows, columns, np.fmax(values, np.zeros_like(values[:1])))
            with np.errstate(invalid="ignore"):
                means = sums / _sums(rows, columns, present.astype(np.float32))
        # Rounded, so that the mean of equal values is that value.
        return np.ascontiguousarray(means.round(3))

    def spread(self, indices: Indices) -> Indices:
        padded = np.full((indices.shape[0] + 1, indices.shape[1] + 1), BLANK, np.uint8)
        padded[:-1, :-1] = indices
        return padded.take(self.columns.source, axis=1).take(self.rows.source, axis=0)

    def place(self, row: int, column: int) -> tuple[float, float]:
        return float(self.columns.centres[column]), float(self.rows.centres[row])


def _sums(rows: Axis, columns: Axis, values: Values) -> Values:
    if rows.weights is not None:
        values = rows.weights @ values
    if columns.weights is not None:
        values = (columns.weights @ values.T).T
    return values


def geographic_view(grid: Grid, bounds: Bounds, width: int, height: int) -> Lattice:
    west, south, east, north = bounds
    return Lattice(
        grid, Axis.of_rows(grid, _marks(north, south, height)), Axis.of_columns(grid, _marks(west, east, width))
    )


def mercator_view(grid: Grid, bounds: Bounds, width: int, height: int) -> Lattice:
    """`bounds` are in metres of EPSG:3857."""
    left, bottom, right, top = (edge / HALF_WORLD for edge in bounds)
    return Lattice(grid, _mercator_rows(grid, top, bottom, height), _mercator_columns(grid, left, right, width))


def tile_view(grid: Grid, z: int, x: int, y: int, size: int = 256) -> Lattice:
    """A Web Mercator tile, with rows counted from the north."""
    for name, index in (("x", x), ("y", y)):
        if not 0 <= index < 2**z:
            raise SettingError(f"{name} is {index}, but at zoom {z} it runs from 0 to {2**z - 1}.")
    step = 2 / 2**z
    rows = _tile_rows(grid, 1 - y * step, 1 - (y + 1) * step, size)
    columns = _tile_columns(grid, x * step - 1, (x + 1) * step - 1, size)
    zoomed_out = rows.weights is not None or columns.weights is not None
    return Lattice(grid, rows, columns, (z, x, y, size) if zoomed_out else None)


def _marks(first: float, last: float, pixels: int) -> Coordinates:
    return first + np.arange(2 * pixels + 1) * ((last - first) / (2 * pixels))


def _mercator_rows(grid: Grid, top: float, bottom: float, pixels: int) -> Axis:
    return Axis.of_rows(grid, np.degrees(np.arctan(np.sinh(np.pi * _marks(top, bottom, pixels).clip(-10, 10)))))


def _mercator_columns(grid: Grid, left: float, right: float, pixels: int) -> Axis:
    return Axis.of_columns(grid, 180 * _marks(left, right, pixels))


_tile_rows = lru_cache(maxsize=1024)(_mercator_rows)
_tile_columns = lru_cache(maxsize=1024)(_mercator_columns)
