"""The output grid: EPSG:4326, north up, cell edges on multiples of 0.01 degree."""

import math
from dataclasses import dataclass

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike, NDArray

CELLS_PER_DEGREE = 100
STEP = 1 / CELLS_PER_DEGREE
KM_PER_DEGREE = 111.195
"""Along a meridian, on a sphere of the Earth's mean radius."""
_EARTH_RADIUS_KM = 6371.0
CRS_WKT = (
    'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563,AUTHORITY["EPSG","7030"]],'
    'AUTHORITY["EPSG","6326"]],PRIMEM["Greenwich",0,AUTHORITY["EPSG","8901"]],'
    'UNIT["degree",0.0174532925199433,AUTHORITY["EPSG","9122"]],AXIS["Latitude",NORTH],AXIS["Longitude",EAST],'
    'AUTHORITY["EPSG","4326"]]'
)

# In cells. Keeps 116.41, which is 11640.999... cells in binary, on the edge that was typed.
_EDGE_TOLERANCE = 1e-7

Bounds = tuple[float, float, float, float]
Window = tuple[slice, slice]
Cells = Window | tuple[NDArray[np.intp], NDArray[np.intp]]
"""A window of rows and columns, or the row and column of each of several points."""
EVERYWHERE = slice(None), slice(None)


@dataclass(frozen=True)
class Grid:
    """A window on the global grid. Edges are whole numbers of cells from 0 E, 0 N, so equal grids compare equal."""

    west_edge: int
    north_edge: int
    width: int
    height: int

    @classmethod
    def covering(cls, bounds: Bounds) -> "Grid":
        """The smallest grid that holds (west, south, east, north)."""
        west, south = (math.floor(degrees * CELLS_PER_DEGREE + _EDGE_TOLERANCE) for degrees in bounds[:2])
        east, north = (math.ceil(degrees * CELLS_PER_DEGREE - _EDGE_TOLERANCE) for degrees in bounds[2:])
        return cls(west, north, max(east - west, 1), max(north - south, 1))

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def bounds(self) -> Bounds:
        """Outer edges as (west, south, east, north)."""
        return (
            self.west_edge / CELLS_PER_DEGREE,
            (self.north_edge - self.height) / CELLS_PER_DEGREE,
            (self.west_edge + self.width) / CELLS_PER_DEGREE,
            self.north_edge / CELLS_PER_DEGREE,
        )

    @property
    def transform(self) -> Affine:
        west, _, _, north = self.bounds
        return Affine(STEP, 0, west, 0, -STEP, north)

    @property
    def lons(self) -> NDArray[np.float64]:
        """Cell centres, west to east."""
        return (self.west_edge + 0.5 + np.arange(self.width, dtype=np.float64)) / CELLS_PER_DEGREE

    @property
    def lats(self) -> NDArray[np.float64]:
        """Cell centres, north to south."""
        return (self.north_edge - 0.5 - np.arange(self.height, dtype=np.float64)) / CELLS_PER_DEGREE

    def columns(self, lon: ArrayLike) -> NDArray[np.intp]:
        """Column of each longitude, or -1 outside the grid. A cell owns its west edge."""
        return _index(np.asarray(lon, np.float64) * CELLS_PER_DEGREE - self.west_edge, self.width)

    def rows(self, lat: ArrayLike) -> NDArray[np.intp]:
        """Row of each latitude, or -1 outside the grid. A cell owns its north edge."""
        return _index(self.north_edge - np.asarray(lat, np.float64) * CELLS_PER_DEGREE, self.height)

    def locate(self, lon: ArrayLike, lat: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.bool_]]:
        """Rows, columns, and whether each point lies on the grid."""
        rows, columns = self.rows(lat), self.columns(lon)
        return rows, columns, (rows >= 0) & (columns >= 0)

    def window(self, rows: slice, columns: slice) -> "Grid":
        """The grid of `array[rows, columns]`."""
        top, bottom, _ = rows.indices(self.height)
        left, right, _ = columns.indices(self.width)
        return Grid(self.west_edge + left, self.north_edge - top, right - left, bottom - top)

    def split(self, height: int, width: int) -> list[Window]:
        """Windows of this size, or less at the far edges, row by row."""
        return [
            (slice(top, min(top + height, self.height)), slice(left, min(left + width, self.width)))
            for top in range(0, self.height, height)
            for left in range(0, self.width, width)
        ]

    def overlap(self, bounds: Bounds) -> tuple[slice, slice] | None:
        """Rows and columns of the cells that touch `bounds`, or None if there are none."""
        other = Grid.covering(bounds)
        top, left = self.north_edge - other.north_edge, other.west_edge - self.west_edge
        rows = slice(max(top, 0), min(top + other.height, self.height))
        columns = slice(max(left, 0), min(left + other.width, self.width))
        return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None

    def __str__(self) -> str:
        return "{} x {} cells over [{}, {}, {}, {}]".format(self.width, self.height, *self.bounds)


def to_points(lon: ArrayLike, lat: ArrayLike) -> NDArray[np.float64]:
    """(..., 3) in km from the Earth's centre. A chord of 1,000 km is 0.1% shorter than its arc."""
    east, north = np.radians(np.asarray(lon, np.float64)), np.radians(np.asarray(lat, np.float64))
    ring = _EARTH_RADIUS_KM * np.cos(north)
    return np.stack(np.broadcast_arrays(ring * np.cos(east), ring * np.sin(east), _EARTH_RADIUS_KM * np.sin(north)), -1)


def window_around(cells: Cells) -> tuple[slice, slice]:
    rows, columns = (side if isinstance(side, slice) else slice(int(side.min()), int(side.max()) + 1) for side in cells)
    return rows, columns


def cells_within(window: Window, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> tuple[NDArray[np.bool_], Cells]:
    """Which of some cells lie in a window, and their rows and columns there."""
    down, across = window
    own = (rows >= down.start) & (rows < down.stop) & (columns >= across.start) & (columns < across.stop)
    return own, (rows[own] - down.start, columns[own] - across.start)


def _index(cells: NDArray[np.float64], size: int) -> NDArray[np.intp]:
    whole = np.floor(cells + _EDGE_TOLERANCE)
    return np.where((whole >= 0) & (whole < size), whole, -1).astype(np.intp)


def within(part: Window, whole: Window) -> Window:
    """A window, counted from the corner of one around it."""
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, whole, strict=True))
    return rows, columns
