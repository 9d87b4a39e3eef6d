"""Weighted sums of a kernel centred on each site, at points and over grids."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import product

import numba
import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from threadpoolctl import ThreadpoolController

from hazemap.grid import STEP, Grid, to_points
from hazemap_pipelines.models.kernels.distance import NODES, sums_in_square
from hazemap_pipelines.models.spatial.covariance import InverseDistance, Kernel
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask

_HALVINGS = 4
_SIDE = NODES << _HALVINGS
_MOST_PAIRS = 2**22
_CLOSENESS = InverseDistance(power=4, core_km=3.0)
# Along a square's side, from -1 to 1.
_NODES, _CELLS = chebpts1(NODES), (2 * np.arange(NODES) + 1) / NODES - 1


def _to_halves(places: Floats) -> Floats:
    """(2, nodes, places): the matrices that interpolate from a side's nodes to places on either half of it."""
    from_nodes = np.linalg.inv(chebvander(_NODES, NODES - 1))
    return np.array([(chebvander((places + side) / 2, NODES - 1) @ from_nodes).T for side in (-1, 1)])


def _quarter_after_quarter() -> Indices:
    """The rows and columns of a batch's cells. Each smallest square has its own row after row."""
    cells = np.indices((NODES, NODES)).reshape(2, -1)
    for halving in range(_HALVINGS):
        cells = np.hstack([cells + (NODES << halving) * np.array([corner]).T for corner in np.ndindex(2, 2)])
    return cells


_HALVES = np.array([*[_to_halves(_NODES)] * _HALVINGS, _to_halves(_CELLS)], order="C")
_ROWS, _COLUMNS = _quarter_after_quarter()
_ORDER = _ROWS * _SIDE + _COLUMNS


@cache
def blas() -> ThreadpoolController:
    """The BLAS libraries. One thread suits small matrices best, and gives the same bits on any number of cores."""
    return ThreadpoolController().select(user_api="blas")


class Batch:
    """A square of a grid's cells. `cells` has the flat indices of those that are wanted."""

    def __init__(self, grid: Grid, mask: Mask, top: int, left: int) -> None:
        own, square = mask[top : top + _SIDE, left : left + _SIDE], np.zeros((_SIDE, _SIDE), bool)
        square[: len(own), : own.shape[1]] = own
        self.wanted = square.take(_ORDER)
        self.cells = (_ROWS * grid.width + _COLUMNS)[self.wanted] + (top * grid.width + left)
        (west, _, _, north), along = grid.bounds, (_NODES + 1) / 2 * _SIDE
        self.nodes = to_points(west + STEP * (left + along), north - STEP * (top + along[:, None])).reshape(-1, 3)


Places = Batch | Floats
"""The wanted cells of a batch, or (points, 3)."""


@dataclass(frozen=True)
class Surfaces:
    """Several surfaces that share their sites, which the kernel has placed. `weights` is (surfaces, sites)."""

    kernel: Kernel
    sites: Floats
    weights: Floats

    def at(self, places: Places) -> Floats:
        """(surfaces, places)."""
        if isinstance(places, Batch):
            return self._over(places)
        placed, step = self.kernel.place(places), _MOST_PAIRS // max(len(self.sites), 1)
        parts = (placed[start : start + step] for start in range(0, len(places) or 1, step))
        return np.hstack([self.weights @ self.kernel.between(self.sites, part) for part in parts])

    def _over(self, batch: Batch) -> Floats:
        squares = np.empty((1 + _HALVINGS, 3 + len(self.weights), NODES**2))
        squares[0, :3], squares[0, 3:] = (
            self.kernel.place(batch.nodes).T,
            self.kernel.level * self.weights.sum(1)[:, None],
        )
        sites, weights = (np.array(each, np.float64, order="C") for each in (self.sites, self.weights))
        values = np.empty((len(weights), len(batch.cells)), np.float32)
        sums_in_square(self.kernel.shape, sites, weights, squares, _HALVES, batch.wanted.reshape(-1, NODES**2), values)
        return values


def closeness_to(sites: Floats) -> Surfaces:
    return Surfaces(_CLOSENESS, sites, np.ones((1, len(sites))))


def soft_distance(closeness: Floats) -> Floats:
    """Km to the nearest monitor, from `closeness_to` them: less where several are near, and without creases."""
    return np.asarray(1 / np.sqrt(np.sqrt(closeness)))


def numba_pool() -> ThreadPoolExecutor:
    """As many threads as numba may use. They occupy every core, so the kernels within one start no more."""
    return ThreadPoolExecutor(numba.get_num_threads(), "", numba.set_num_threads, (1,))


def map_batches(grid: Grid, mask: Mask, layers: int, estimate: Callable[[Batch], Floats]) -> Floats:
    """(layers, rows, columns) from each batch's (layers, cells), on numba's number of threads."""
    result = np.full((layers, mask.size), np.nan, np.float32)

    def fill(corner: tuple[int, int]) -> None:
        batch = Batch(grid, mask, *corner)
        for layer, values in zip(result, estimate(batch), strict=True):
            layer[batch.cells] = values

    every = product(range(0, grid.height, _SIDE), range(0, grid.width, _SIDE))
    corners = [(top, left) for top, left in every if mask[top : top + _SIDE, left : left + _SIDE].any()]
    with blas().limit(limits=1), numba_pool() as pool:
        list((pool.map if min(len(corners), numba.get_num_threads()) > 1 else map)(fill, corners))
    return result.reshape(layers, *grid.shape)
