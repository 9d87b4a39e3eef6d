"""From a source's pixels to the project's grid. The geometry is worked out once per source grid and process.

A source grid becomes a few `Piece`s. Each names a window to read, picks from it the pixels that matter, and adds
their values to a `Canvas`. Gaps never spread or turn into zeros, and no cell beyond a source's edge gets a value.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from hazemap.grid import KM_PER_DEGREE, STEP, Grid
from hazemap_pipelines.sources.base import Field
from hazemap_pipelines.sources.cubic import interpolated, without_gaps
from hazemap_pipelines.sources.geometry import Floats, Geometry, transformer
from hazemap_pipelines.sources.memo import MEMO, remembered

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Method = Literal["bilinear", "cubic", "average", "nearest"]
"""How to treat pixels larger than a cell. Finer ones are averaged, except by `nearest`."""

_STRIP_PIXELS = 4_000_000
_CUBIC_CELLS = 30_000  # each takes about 250 bytes while it is worked out
_SLIVER = 0.01  # an overlap this thin is rounding in the file's coordinates
_FINER_PROJECTED = 0.6  # pixel side over cell side; 750 m and 1 km products lie above it
_COARSER = 1.5
_KNOT_SPACING = 16


class Canvas:
    """Weighted sums on the project's grid."""

    def __init__(self, grid: Grid) -> None:
        self.total = np.zeros(grid.shape, np.float32)
        self.weight = np.zeros(grid.shape, np.float32)
        self.inside = np.zeros(grid.shape, np.bool_)

    def mean(self) -> Field:
        with np.errstate(invalid="ignore"):
            return np.where(self.inside, self.total / self.weight, np.float32(np.nan))


class PixelWindow:
    """A part of a source's grid to read."""

    def __init__(self, rows: slice, columns: slice) -> None:
        self.rows, self.columns = rows, columns

    def pick(self, window: NDArray[Any]) -> NDArray[Any]:
        """The pixels of a (..., row, column) window that matter. Screening may come before or after."""
        return window


class Piece(PixelWindow, ABC):
    def add(self, canvas: Canvas, values: Field) -> None:
        valid = ~np.isnan(values)
        self.add_sums(canvas, np.where(valid, values, np.float32(0)), valid.astype(np.float32))

    @abstractmethod
    def add_sums(self, canvas: Canvas, total: Field, count: Field) -> None:
        """Add each picked pixel's sum of observations, and their number."""


class Gather(Piece):
    """Each cell takes the pixel under its centre."""

    def __init__(self, cells: NDArray[np.intp], rows: Floats, columns: Floats) -> None:
        self.cells = cells
        self.rows, self.columns, self._index = _indexed(rows.astype(np.intp), columns.astype(np.intp))

    def pick(self, window: NDArray[Any]) -> NDArray[Any]:
        return window.reshape(*window.shape[:-2], -1).take(self._index, axis=-1)

    def add_sums(self, canvas: Canvas, total: Field, count: Field) -> None:
        np.add.at(canvas.total.ravel(), self.cells, total)
        np.add.at(canvas.weight.ravel(), self.cells, count)
        canvas.inside.ravel()[self.cells] = True


class _ProjectedBilinear(Gather):
    def __init__(self, geometry: Geometry, cells: NDArray[np.intp], rows: Floats, columns: Floats) -> None:
        self.cells = cells
        (rows_around, down), (columns_around, across) = _around(rows, geometry.height), _around(columns, geometry.width)
        self.rows, self.columns, index = _indexed(rows_around[:, None], columns_around[None])
        self._index = index.reshape(4, -1)
        self._weights = (down[:, None] * across[None]).reshape(4, -1).astype(np.float32)
        self._nearest = self._weights.argmax(axis=0)[None]

    def add_sums(self, canvas: Canvas, total: Field, count: Field) -> None:
        weights = self._weights * (np.take_along_axis(count, self._nearest, axis=0) > 0)
        super().add_sums(canvas, (weights * total).sum(axis=0), (weights * count).sum(axis=0))


class _Cubic(Gather):
    def __init__(self, geometry: Geometry, cells: NDArray[np.intp], rows: Floats, columns: Floats) -> None:
        self.cells, self._geometry, self._places = cells, geometry, np.stack([rows, columns])
        crossed = (np.arange(np.floor(axis.min() - 0.5), np.floor(axis.max() - 0.5) + 1) + 0.5 for axis in self._places)
        self.rows, self.columns = (_span(pixels) for pixels, _ in self._axes(*crossed))

    def _axes(self, rows: Floats, columns: Floats) -> list[tuple[NDArray[np.intp], Floats]]:
        return [
            _around(rows, self._geometry.height, reach=2),
            _around(columns, self._geometry.width, reach=2, cyclic=self._geometry.cyclic),
        ]

    def pick(self, window: NDArray[Any]) -> NDArray[Any]:
        top, left = self.rows.start, self.columns.start
        filled, picked = without_gaps(window), np.empty(len(self.cells), np.float32)
        for start in range(0, len(picked), _CUBIC_CELLS):
            places = self._places[:, (part := slice(start, start + _CUBIC_CELLS))]
            (rows, down), (columns, across) = self._axes(*places)
            values = interpolated(filled, rows - top, columns - left, down[1].astype("f4"), across[1].astype("f4"))
            own_row, own_column = places.astype(np.intp)
            picked[part] = np.where(np.isnan(window[own_row - top, own_column - left]), np.nan, values)
        return picked


class _Separable(Piece):
    """One weight matrix along each axis."""

    def __init__(self, down: "csr_array", across: "csr_array", inside: NDArray[np.bool_], *, smooth: bool) -> None:
        self.rows, self.columns = _span(down.indices), _span(across.indices)
        self._target = _span(down.tocoo().row), _span(across.tocoo().row)
        self._down, self._across = down[self._target[0], self.rows], across[self._target[1], self.columns]
        self._inside = inside[self._target].copy()
        self._nearest = np.ix_(self._down.argmax(axis=1), self._across.argmax(axis=1)) if smooth else None
        self.is_whole = smooth and bool(inside.all())

    def resample(self, values: Field) -> Field:
        if values.shape[0] > self._down.shape[0]:
            return np.asarray((self._across @ (self._down @ values).T).T)
        return np.asarray(self._down @ np.ascontiguousarray((self._across @ values.T).T))

    def add_sums(self, canvas: Canvas, total: Field, count: Field) -> None:
        sums, weights = self.resample(total), self.resample(count)
        if self._nearest is not None and not count.all():
            observed = count[self._nearest] > 0
            sums, weights = sums * observed, weights * observed
        canvas.total[self._target] += sums
        canvas.weight[self._target] += weights
        canvas.inside[self._target] |= self._inside


class _Binned(Piece):
    """Each fine pixel counts towards the cell under it, as `split` x `split` points."""

    def __init__(self, geometry: Geometry, grid: Grid, window: tuple[slice, slice], split: int, whole: Gather) -> None:
        self.rows, self.columns = window
        self._geometry, self._grid, self._split, self._inside = geometry, grid, split, whole.cells

    def _cells(self) -> NDArray[np.int32]:
        # Projecting a lattice of knots and interpolating is true to a few metres, and far quicker.
        knots, weights = [], []
        for axis in (self.rows, self.columns):
            size = axis.stop - axis.start
            count = size // _KNOT_SPACING + 2
            points = (np.arange(size * self._split) + 0.5) / (size * self._split)
            knots.append(np.linspace(axis.start, axis.stop, count))
            weights.append(_linear_weights(points * (count - 1) + 0.5, count).astype(np.float64))
        a, b, c, d, e, f = self._geometry.transform
        row, column = np.meshgrid(*knots, indexing="ij")
        x, y = a * column + b * row + c, d * column + e * row + f
        lons, lats = transformer(self._geometry.crs).transform(x, y, direction="INVERSE")
        with np.errstate(invalid="ignore"):
            start = self._grid.lons.mean() - 180  # so that no two knots lie on either side of a jump
            degrees = (lons - start) % 360 + start, lats
            rows, columns, inside = self._grid.locate(*(weights[0] @ (weights[1] @ each.T).T for each in degrees))
        return np.where(inside, rows * self._grid.width + columns + 1, 0).astype(np.int32).ravel()

    def add_sums(self, canvas: Canvas, total: Field, count: Field) -> None:
        cells = remembered((self._geometry, self._grid, self.rows.start), self._cells)
        for sums, values in ((canvas.total, total), (canvas.weight, count)):
            points = values.repeat(self._split, axis=0).repeat(self._split, axis=1).ravel()
            sums += np.bincount(cells, points, sums.size + 1)[1:].reshape(sums.shape)
        canvas.inside.ravel()[self._inside] = True


def _size(found: tuple[Piece, ...]) -> int:
    arrays = {id(each): each for piece in found for each in vars(piece).values() if isinstance(each, np.ndarray)}
    return (1 << 16) + sum(array.nbytes for array in arrays.values())


@cached(LRUCache(1 << 28, _size))
def pieces(geometry: Geometry, grid: Grid, method: Method) -> tuple[Piece, ...]:
    """How to bring a source grid to `grid`. Empty if it reaches no cell."""
    size = geometry.pixel_km / (STEP * KM_PER_DEGREE)
    if method == "cubic" and size <= _COARSER:
        method = "bilinear"
    if geometry.separable and method in ("bilinear", "average"):
        return _separable_pieces(geometry, grid, method)
    located = _located(geometry, grid)
    if not located[0].size:
        return ()
    if method in ("bilinear", "cubic") and size > _COARSER:
        return ((_Cubic if method == "cubic" else _ProjectedBilinear)(geometry, *located),)
    nearest, narrowness = Gather(*located), math.cos(math.radians(np.abs(grid.lats).max()))
    if method == "nearest" or size > _FINER_PROJECTED * math.sqrt(narrowness):
        if len(windows := strips(nearest.rows, nearest.columns.stop - nearest.columns.start)) == 1:
            return (nearest,)
        within = ((located[1] >= strip.start) & (located[1] < strip.stop) for strip in windows)
        return tuple(Gather(*(each[chosen] for each in located)) for chosen in within if chosen.any())
    split, margin = math.ceil(4 * size / narrowness), math.ceil(2 / size)
    rows, columns = (
        slice(max(axis.start - margin, 0), min(axis.stop + margin, length))
        for axis, length in ((nearest.rows, geometry.height), (nearest.columns, geometry.width))
    )
    windows = strips(rows, (columns.stop - columns.start) * split**2)
    return tuple(_Binned(geometry, grid, (strip, columns), split, nearest) for strip in windows)


def forget_regridding() -> None:
    """Free what this process has kept of sources."""
    pieces.cache_clear()
    MEMO.clear()


def mosaic(grid: Grid, parts: Iterable[tuple[Piece, Field]]) -> Field:
    """The mean of picked values from any number of pieces."""
    canvas = Canvas(grid)
    for piece, values in parts:
        piece.add(canvas, values)
    return canvas.mean()


def regridded(grid: Grid, piece: Piece, values: Field) -> Field:
    """One piece's picked values on the grid."""
    if isinstance(piece, _Separable) and piece.is_whole and not np.isnan(values).any():
        return piece.resample(values)
    return mosaic(grid, [(piece, values)])


def strips(rows: slice, width: int) -> list[slice]:
    """Rows in portions that fit in memory."""
    step = max(_STRIP_PIXELS // width, 1)
    return [slice(top, min(top + step, rows.stop)) for top in range(rows.start, rows.stop, step)]


def _separable_pieces(geometry: Geometry, grid: Grid, method: Method) -> tuple[Piece, ...]:
    rows, columns = geometry.pixels(grid.lons, grid.lats)
    inside = geometry.holds(rows[:, None], columns)
    dx, dy = abs(geometry.transform[0]), abs(geometry.transform[4])
    cyclic = geometry.cyclic
    smooth = method == "bilinear" and min(dx, dy) > STEP * (1 + _SLIVER)
    if smooth:
        down, across = _linear_weights(rows, geometry.height), _linear_weights(columns, geometry.width, cyclic=cyclic)
    else:
        down = _area_weights(rows, STEP / dy, geometry.height)
        across = _area_weights(columns, STEP / dx, geometry.width, cyclic=cyclic)
    if not (down.nnz and across.nnz):
        return ()
    if smooth:
        return (_Separable(down, across, inside, smooth=True),)
    used, found = _span(across.indices), []
    for strip in strips(_span(down.indices), used.stop - used.start):
        part = down.copy()
        part.data[(part.indices < strip.start) | (part.indices >= strip.stop)] = 0
        part.eliminate_zeros()
        found.append(_Separable(part, across, inside, smooth=False))
    return tuple(found)


def _around(positions: Floats, size: int, *, reach: int = 1, cyclic: bool = False) -> tuple[NDArray[np.intp], Floats]:
    """The pixels on either side of each position, and the nearest two's weights. The outer half pixel is flat."""
    before = np.floor(positions - 0.5)
    share = positions - 0.5 - before
    pixels = before.astype(np.intp) + np.arange(1 - reach, 1 + reach)[:, None]
    return pixels % size if cyclic else pixels.clip(0, size - 1), np.stack([1 - share, share])


def _linear_weights(positions: Floats, size: int, *, cyclic: bool = False) -> "csr_array":
    pixels, weights = _around(positions, size, cyclic=cyclic)
    return _matrix(pixels, weights * (cyclic | ((positions >= 0) & (positions < size))), size)


def _area_weights(positions: Floats, cell: float, size: int, *, cyclic: bool = False) -> "csr_array":
    """The share of each cell, `cell` pixels wide, that each pixel takes up."""
    low, high = positions - cell / 2, positions + cell / 2
    pixels = np.floor(low).astype(np.intp) + np.arange(math.ceil(cell) + 1)[:, None]
    overlap = np.minimum(pixels + 1, high) - np.maximum(pixels, low)
    kept = (overlap > _SLIVER * min(cell, 1)) & (cyclic | ((pixels >= 0) & (pixels < size)))
    return _matrix(pixels % size, np.where(kept, overlap / cell, 0), size)


def _matrix(pixels: NDArray[np.intp], weights: Floats, size: int) -> "csr_array":
    from scipy.sparse import csr_array  # a run with nothing to do should not wait for SciPy

    which, cells = np.nonzero(weights)
    entries = weights[which, cells].astype(np.float32)
    return csr_array((entries, (cells, pixels[which, cells])), shape=(pixels.shape[1], size))


def _located(geometry: Geometry, grid: Grid) -> tuple[NDArray[np.intp], Floats, Floats]:
    """The flat indices of the cells that a source reaches, and their fractional rows and columns in it."""
    down, across = geometry.within_bounds(grid)
    rows, columns = np.broadcast_arrays(*geometry.pixels(grid.lons[across], grid.lats[down, None]))
    inside = geometry.holds(rows, columns)
    return (down[:, None] * grid.width + across)[inside], rows[inside], columns[inside]


def _indexed(rows: NDArray[np.intp], columns: NDArray[np.intp]) -> tuple[slice, slice, NDArray[np.intp]]:
    down, across = _span(rows), _span(columns)
    return down, across, (rows - down.start) * (across.stop - across.start) + (columns - across.start)


def _span(indices: NDArray[Any]) -> slice:
    return slice(int(indices.min()), int(indices.max()) + 1) if indices.size else slice(0, 0)
