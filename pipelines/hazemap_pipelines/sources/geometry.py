"""Where a source's pixels lie."""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hazemap.grid import KM_PER_DEGREE, Bounds, Grid

LONLAT = "EPSG:4326"
MODIS_RADIUS = 6371007.181

Floats = NDArray[np.float64]
Transform = tuple[float, ...]

_SINUSOIDAL = re.compile(r"\+proj=sinu \+R=(\S+) \+lon_0=(\S+)")
_PROBES = 256


def sinusoidal(radius: float = MODIS_RADIUS, meridian: float = 0.0) -> str:
    """The sinusoidal projection on a sphere, with no datum shift."""
    return f"+proj=sinu +R={radius} +lon_0={meridian}"


@lru_cache(maxsize=16)
def transformer(crs: str) -> Any:
    """From longitude and latitude to `crs`."""
    from pyproj import Transformer

    return Transformer.from_crs(LONLAT, crs, always_xy=True)


class Geometry(NamedTuple):
    """A grid of pixels. `transform` is affine (a, b, c, d, e, f) from pixel edges; either axis may run either way."""

    crs: str
    transform: Transform
    width: int
    height: int
    bounds: Bounds
    """In degrees. East is greater than west, and may pass 180."""

    @classmethod
    def of(cls, crs: str, transform: Transform, width: int, height: int) -> "Geometry":
        a, b, c, d, e, f = transform = tuple(map(float, transform[:6]))
        if not (np.isfinite(transform).all() and a * e - b * d and width > 0 and height > 0):
            raise ValueError("its pixels have no size or no place")
        xs, ys = zip(*((a * i + b * j + c, d * i + e * j + f) for i in (0, width) for j in (0, height)), strict=True)
        west, south, east, north = min(xs), min(ys), max(xs), max(ys)
        if sphere := _SINUSOIDAL.fullmatch(crs):
            radius, meridian = map(float, sphere.groups())
            lats = (south / radius, north / radius, min(max(0, south), north) / radius)
            lons = [math.degrees(x / radius / max(math.cos(lat), 1e-9)) for x in (west, east) for lat in lats]
            west, east = meridian + max(min(lons), -180), meridian + min(max(lons), 180)
            south, north = math.degrees(lats[0]), math.degrees(lats[1])
        elif crs != LONLAT:
            box = transformer(crs).transform_bounds(west, south, east, north, direction="INVERSE", densify_pts=101)
            # The corners of a world map lie off the globe.
            on_globe = np.isfinite(transformer(crs).transform(xs, ys, direction="INVERSE")).all()
            west, south, east, north = box if on_globe else (-180, -90, 180, 90)
            east += 360 * (east < west)
        elif south < -100 or north > 100:
            raise ValueError(f"its latitudes run from {south:g} to {north:g}, so they are not degrees")
        if not np.isfinite([west, south, east, north]).all():
            raise ValueError("it lies off the globe")
        return cls(crs, transform, int(width), int(height), (west, south, east, north))

    @property
    def separable(self) -> bool:
        """Whether columns follow longitude alone, and rows latitude alone."""
        return self.crs == LONLAT and self.transform[1] == self.transform[3] == 0

    @property
    def cyclic(self) -> bool:
        """Whether its last column lies beside its first."""
        return self.separable and abs(abs(self.transform[0]) * self.width - 360) < abs(self.transform[0]) / 2

    @property
    def pixel_km(self) -> float:
        """The side of a square with a pixel's area; for degrees, at the equator."""
        a, b, _, d, e, _ = self.transform
        side = math.sqrt(abs(a * e - b * d))
        if self.crs == LONLAT:
            return side * KM_PER_DEGREE
        if _SINUSOIDAL.fullmatch(self.crs):
            return side / 1000
        return float(side * transformer(self.crs).target_crs.axis_info[0].unit_conversion_factor / 1000)

    def row_areas(self) -> Floats:
        """The area of a pixel in each row, in km2. Projections are taken as true to area."""
        if self.crs != LONLAT:
            return np.full(self.height, self.pixel_km**2)
        lats = self.transform[5] + self.transform[4] * (np.arange(self.height) + 0.5)
        return np.asarray(self.pixel_km**2 * np.cos(np.radians(lats)))

    def wrapped(self, lons: Floats) -> Floats:
        """Longitudes in this grid's own convention."""
        start = (self.bounds[0] + self.bounds[2]) / 2 - 180
        return (lons - start) % 360 + start

    def pixels(self, lons: Floats, lats: Floats) -> tuple[Floats, Floats]:
        """Fractional (row, column) of points; the first pixel spans 0 to 1."""
        if self.crs == LONLAT:
            x, y = self.wrapped(lons), lats
        elif sphere := _SINUSOIDAL.fullmatch(self.crs):
            radius, meridian = map(float, sphere.groups())
            x = np.radians((lons - meridian + 180) % 360 - 180) * (radius * np.cos(np.radians(lats)))
            y = radius * np.radians(lats)
        else:
            x, y = np.nan_to_num(
                transformer(self.crs).transform(*np.broadcast_arrays(lons, lats)), posinf=np.nan, nan=np.nan
            )
        a, b, c, d, e, f = self.transform
        if b == d == 0:
            return (y - f) / e, (x - c) / a
        return (a * (y - f) - d * (x - c)) / (a * e - b * d), (e * (x - c) - b * (y - f)) / (a * e - b * d)

    def holds(self, rows: Floats, columns: Floats) -> NDArray[np.bool_]:
        return (rows >= 0) & (rows < self.height) & (columns >= 0) & (columns < self.width)

    def within_bounds(self, grid: Grid) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows and columns of `grid` whose centres lie within `bounds`."""
        west, south, east, north = self.bounds
        lons, lats = self.wrapped(grid.lons), grid.lats
        return np.flatnonzero((lats >= south) & (lats <= north)), np.flatnonzero((lons >= west) & (lons <= east))

    def __str__(self) -> str:
        return "{} x {} pixels over [{:.3f}, {:.3f}, {:.3f}, {:.3f}]".format(self.width, self.height, *self.bounds)


@lru_cache(maxsize=4096)
def coverage(geometry: Geometry, grid: Grid) -> int:
    """Which part of `grid` a source reaches, as a set of bits; 0 if it reaches no cell. Needs only numpy."""
    rows, columns = geometry.within_bounds(grid)
    if not (rows.size and columns.size):
        return 0
    probe_rows, probe_columns = _probes(np.arange(grid.height)), _probes(np.arange(grid.width))
    if _SINUSOIDAL.fullmatch(geometry.crs):
        # A tile's slanted edge may cut off a corner that lies between the probes.
        if not geometry.holds(*geometry.pixels(grid.lons[_probes(columns)], grid.lats[rows, None])).any():
            return 0
        reached = geometry.holds(*geometry.pixels(grid.lons[probe_columns], grid.lats[probe_rows, None]))
    else:
        reached = np.isin(probe_rows, rows)[:, None] & np.isin(probe_columns, columns)
    return int.from_bytes(np.packbits(reached).tobytes()) << 1 | 1


def _probes(indices: NDArray[np.intp]) -> NDArray[np.intp]:
    return indices[np.linspace(0, len(indices) - 1, min(len(indices), _PROBES)).round().astype(np.intp)]
