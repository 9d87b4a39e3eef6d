"""Cells grouped as the cube's chunks group them, so that sums over many need not put them back into maps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hazemap.archive.variables import CHUNK, SHARD
from hazemap.grid import Grid, Window

SIDE = CHUNK[1]
_IN_A_SIDE = SHARD[1] // SIDE  # of a shard
_IN_A_SHARD = _IN_A_SIDE**2
_SHARDS_IN_A_ROW = 2**16  # more than any grid has


class Chunks(NamedTuple):
    numbers: NDArray[np.intp]
    """They count through one shard after another, whatever the grid."""

    @classmethod
    def around(cls, window: Window) -> "Chunks":
        """Those that a window touches, row by row."""
        (down, row), (across, column) = (np.divmod(_touched(side), _IN_A_SIDE) for side in window)
        rows = down * _SHARDS_IN_A_ROW * _IN_A_SHARD + row * _IN_A_SIDE
        return cls(np.add.outer(rows, across * _IN_A_SHARD + column).ravel())

    @property
    def shard(self) -> tuple[int, int]:
        """The row and column of the first one's."""
        return divmod(int(self.numbers[0]) // _IN_A_SHARD, _SHARDS_IN_A_ROW)

    @property
    def in_shard(self) -> list[int]:
        return list((self.numbers % _IN_A_SHARD).tolist())

    def by_shard(self) -> list[slice]:
        """Of sorted ones."""
        edges = np.flatnonzero(np.diff(self.numbers // _IN_A_SHARD, prepend=-1, append=-1)).tolist()
        return list(map(slice, edges, edges[1:]))

    def window(self, grid: Grid) -> Window:
        """The box around them, on the grid."""
        rows, columns = (
            slice(int(side.min()) * SIDE, min((int(side.max()) + 1) * SIDE, size))
            for side, size in zip(self._places(), grid.shape, strict=True)
        )
        return rows, columns

    def picked(self, values: NDArray[Any], window: Window, fill: float) -> NDArray[Any]:
        """From (..., row, column) of a window to (chunk, ..., cell). Cells beyond the window get `fill`."""
        (height, width), inside = _padded(window)
        if values.shape[-2:] != (height * SIDE, width * SIDE):
            given, values = values, np.full((*values.shape[:-2], height * SIDE, width * SIDE), fill, values.dtype)
            values[..., *inside] = given
        rows, columns = (places - side.start // SIDE for places, side in zip(self._places(), window, strict=True))
        squares = values.reshape(*values.shape[:-2], height, SIDE, width, SIDE)[..., rows, :, columns, :]
        return squares.reshape(*squares.shape[:-2], SIDE**2)

    def placed(self, values: NDArray[Any], window: Window) -> NDArray[Any]:
        """From (chunk, cell) to (row, column) of a window that touches them all. Other cells are 0."""
        (height, width), inside = _padded(window)
        rows, columns = (places - side.start // SIDE for places, side in zip(self._places(), window, strict=True))
        squares = np.zeros((height, SIDE, width, SIDE), values.dtype)
        squares[rows, :, columns] = values.reshape(-1, SIDE, SIDE)
        return squares.reshape(height * SIDE, -1)[inside]

    def _places(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        shards, within = np.divmod(self.numbers, _IN_A_SHARD)
        (down, across), (row, column) = np.divmod(shards, _SHARDS_IN_A_ROW), np.divmod(within, _IN_A_SIDE)
        return down * _IN_A_SIDE + row, across * _IN_A_SIDE + column


def _touched(side: slice) -> NDArray[np.intp]:
    return np.arange(side.start // SIDE, -(-side.stop // SIDE))


def _padded(window: Window) -> tuple[list[int], Window]:
    """How many chunks it touches each way, and where it lies in them."""
    rows, columns = (slice(side.start % SIDE, side.start % SIDE + side.stop - side.start) for side in window)
    return [-(-side.stop // SIDE) for side in (rows, columns)], (rows, columns)
