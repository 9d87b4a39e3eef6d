"""Views in any coordinate system. GDAL warps those in which the grid's lines are curves."""

import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyproj
from affine import Affine

from hazemap.archive.variables import Values
from hazemap.errors import SettingError
from hazemap.grid import CRS_WKT, Bounds, Grid, Window
from hazemap_tiles.scales import BLANK, Indices
from hazemap_tiles.views import View, geographic_view, mercator_view

_ALIASES = {"CRS:84": "OGC:CRS84", **dict.fromkeys(("EPSG:900913", "EPSG:102100", "EPSG:102113"), "EPSG:3857")}
_MARGIN = 0.03  # of a box's size, for the bulge between the sampled points of its edges


@dataclass(frozen=True)
class System:
    code: str
    wkt: str
    north_first: bool
    """Whether its official axis order, which WMS 1.3.0 follows, has y before x."""
    from_degrees: pyproj.Transformer

    def extent(self, bounds: Bounds, direction: str = "FORWARD") -> Bounds | None:
        """A box around `bounds` on the other side of the transformation, or None where it has no such box."""
        try:
            box = self.from_degrees.transform_bounds(*bounds, errcheck=True, direction=direction)
        except pyproj.exceptions.ProjError:
            return None
        return box if all(map(math.isfinite, box)) and box[0] < box[2] else None


@lru_cache(maxsize=64)
def coordinate_system(code: str) -> System:
    """The system behind a code such as `EPSG:32650`. Nothing else is accepted, since PROJ would open files."""
    problem = SettingError(f"{code!r} is not a geographic or projected system. Write CRS:84 or a code like EPSG:3857.")
    name = _ALIASES.get(code.upper(), code.upper())
    if not re.fullmatch(r"OGC:CRS84|(EPSG|ESRI):[0-9]{4,6}", name):
        raise problem
    try:
        crs = pyproj.CRS(name)
        transformer = pyproj.Transformer.from_crs("OGC:CRS84", crs, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise problem from None
    if len(crs.axis_info) != 2 or not (crs.is_geographic or crs.is_projected):
        raise problem
    return System(name, crs.to_wkt(), crs.axis_info[0].name.lower().endswith(("latitude", "northing")), transformer)


def map_view(grid: Grid, system: System, bounds: Bounds, width: int, height: int) -> View:
    """An image over (left, bottom, right, top)."""
    if system.code in ("OGC:CRS84", "EPSG:4326"):
        return geographic_view(grid, bounds, width, height)
    if system.code == "EPSG:3857":
        return mercator_view(grid, bounds, width, height)
    return Warped(grid, system, bounds, (height, width))


@dataclass(frozen=True)
class Warped:
    grid: Grid
    system: System
    bounds: Bounds
    shape: tuple[int, int]
    overview: None = None

    @cached_property
    def window(self) -> Window | None:
        rows, columns = self._patch
        if rows.start == rows.stop or columns.start == columns.stop:
            return None
        corners = *self._pixels @ (columns.start, rows.stop), *self._pixels @ (columns.stop, rows.start)
        seen = self.system.extent(corners, "INVERSE")
        return self.grid.overlap(_widened(seen) if seen else self.grid.bounds)

    def shrink(self, values: Values, *, average: bool) -> Values:
        from rasterio.warp import Resampling, reproject

        assert self.window
        cells, (rows, columns) = self.grid.window(*self.window), self._patch
        left, bottom, right, top = self.system.extent(cells.bounds) or self.bounds
        zoomed_out = (right - left) * (top - bottom) / abs(self._pixels.determinant) < values.size
        patch = np.full((rows.stop - rows.start, columns.stop - columns.start), np.nan, np.float32)
        reproject(
            values,
            patch,
            src_transform=cells.transform @ Affine.scale(cells.width / values.shape[1], cells.height / values.shape[0]),
            src_crs=CRS_WKT,
            src_nodata=np.nan,
            dst_transform=self._pixels @ Affine.translation(columns.start, rows.start),
            dst_crs=self.system.wkt,
            dst_nodata=np.nan,
            resampling=Resampling.average if average and zoomed_out else Resampling.nearest,
        )
        return patch

    def spread(self, indices: Indices) -> Indices:
        image = np.full(self.shape, BLANK, np.uint8)
        image[self._patch] = indices
        return image

    def place(self, row: int, column: int) -> tuple[float, float]:
        lon, lat = self.system.from_degrees.transform(*self._pixels @ (column + 0.5, row + 0.5), direction="INVERSE")
        return lon, lat

    @cached_property
    def _patch(self) -> Window:
        """The pixels around the region. Only these are warped: the others may lie off the globe."""
        if not (region := self.system.extent(self.grid.bounds)):
            return slice(0, 0), slice(0, 0)
        left, bottom, right, top = _widened(region)
        (west, north), (east, south) = ~self._pixels @ (left, top), ~self._pixels @ (right, bottom)
        return _span(north, south, self.shape[0]), _span(west, east, self.shape[1])

    @cached_property
    def _pixels(self) -> Affine:
        """From column and row to x and y."""
        left, bottom, right, top = self.bounds
        return Affine((right - left) / self.shape[1], 0, left, 0, (bottom - top) / self.shape[0], top)


def _span(first: float, last: float, size: int) -> slice:
    return slice(min(max(math.floor(first), 0), size), min(max(math.ceil(last), 0), size))


def _widened(bounds: Bounds) -> Bounds:
    left, bottom, right, top = bounds
    margin = _MARGIN * max(right - left, top - bottom)
    return left - margin, bottom - margin, right + margin, top + margin
