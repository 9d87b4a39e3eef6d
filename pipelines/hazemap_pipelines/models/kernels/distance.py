"""Functions of the distance between sites and points, for kriging and inverse-distance weighting.

Sites are (sites, 3) and points (3, points), in km.
"""

import math
from typing import Any

import numba
import numpy as np

from hazemap_pipelines.compiling import kernel
from hazemap_pipelines.models.kernels.lanes import DOUBLE_LANES, fill_doubles, load_doubles, multiply_add, store

_FAST = {"contract", "arcp"}
_NEGLIGIBLE = 40.0
NODES = DOUBLE_LANES
_NEAR = 1.1  # in diagonals of a square; beyond it, the nodes give a site's part to about one in a million
_STEEP_POWER = 4  # a steeper inverse distance is only that smooth farther out

Shape = tuple[float, float, float, float, float]
"""`rough_km`, `smooth_sill` and `smooth_km` of a covariance, or else `core_km` and `power` of an inverse distance."""


@numba.njit(fastmath=_FAST)
def _fourth(x: float) -> Any:
    return (x * x) * (x * x)


@numba.njit(fastmath=_FAST)
def _decay(x: float) -> Any:
    """exp(-x) to 1e-13, as a series raised to the 256th power: unlike libm's, it compiles to vector code."""
    t = (x if x < _NEGLIGIBLE else _NEGLIGIBLE) * (-1 / 256)
    value = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    return _fourth(_fourth(_fourth(_fourth(value))))


@numba.njit(fastmath=_FAST, error_model="numpy")
def _around(shape: Shape, x: float, y: float, z: float, points: Any, out: Any) -> None:
    rough_km, smooth, smooth_km, core_km, power = shape
    for at in range(len(out)):
        squared = (points[0, at] - x) ** 2 + (points[1, at] - y) ** 2 + (points[2, at] - z) ** 2
        out[at] = 1 / (squared + core_km * core_km) if power else math.sqrt(squared)
    if smooth:
        for at in range(len(out)):
            out[at] = _decay(out[at] / rough_km) + smooth * (1 + out[at] / smooth_km) * _decay(out[at] / smooth_km)
    elif not power:
        for at in range(len(out)):
            out[at] = _decay(out[at] / rough_km)
    elif power == 4:
        for at in range(len(out)):
            out[at] *= out[at]
    elif power != 2:
        for at in range(len(out)):
            out[at] **= power / 2


@kernel(fastmath=_FAST)
def pairs(shape: Shape, sites: Any, points: Any, out: Any) -> None:
    """Fill (sites, points)."""
    for site in range(len(sites)):
        _around(shape, sites[site, 0], sites[site, 1], sites[site, 2], points, out[site])


@numba.njit(fastmath=_FAST)
def _interpolate(whole: Any, down: Any, across: Any, scratch: Any, quarter: Any) -> None:
    """`down.T @ layer @ across` for each layer of a square."""
    for layer in range(len(whole)):
        for row in range(NODES):
            total = fill_doubles(0)
            for node in range(NODES):
                total = multiply_add(load_doubles(across, node), whole[layer, NODES * row + node], total)
            store(scratch, row, total)
        for row in range(NODES):
            total = fill_doubles(0)
            for node in range(NODES):
                total = multiply_add(load_doubles(scratch, node), down[node, row], total)
            store(quarter, NODES * layer + row, total)


@kernel(fastmath=_FAST)
def sums_in_square(shape: Shape, sites: Any, weights: Any, squares: Any, halves: Any, wanted: Any, out: Any) -> None:
    """The (surfaces, wanted cells) sums over all sites, in a square of cells.

    A distant site's part is smooth, so a lattice of 8 x 8 nodes carries it. Each square adds the sites that are far
    from it, and hands its lattice down to its quarters, until the lattices are the cells themselves.

    `squares` is (levels, 3 + surfaces, nodes). Its first level has the whole square's points and starting values.
    `halves[level]` interpolates from the level above. `wanted` is (blocks, cells), quarter after quarter.
    """
    last, nodes = len(squares) - 1, squares.shape[2]
    current, counts = np.full(last + 1, -1), np.full(last + 2, len(sites))
    near, chosen = np.empty((last + 2, len(sites)), np.intp), np.empty(nodes, np.intp)
    values, filled, reach = np.empty(nodes), 0, _NEAR * max(shape[-1] / _STEEP_POWER, 1)
    for site in range(len(sites)):
        near[0, site] = site
    for block in range(len(wanted)):
        count = 0
        for cell in range(nodes):
            chosen[count] = cell
            count += wanted[block, cell]
        for level in range(last + 1 if count else 0):
            number = block >> 2 * (last - level)
            if number == current[level]:
                continue
            current[level], counts[level + 1], square = number, 0, squares[level]
            if level:
                _interpolate(
                    squares[level - 1], halves[level, number >> 1 & 1], halves[level, number & 1], values, square
                )
            for site in near[level, : counts[level]]:
                if level < last and _is_near(sites, site, square, reach):
                    near[level + 1, counts[level + 1]] = site
                    counts[level + 1] += 1
                    continue
                _around(shape, sites[site, 0], sites[site, 1], sites[site, 2], square, values)
                for surface in range(len(weights)):
                    weight = weights[surface, site]
                    for row in range(NODES):
                        at = NODES * (3 + surface) + row
                        store(square, at, multiply_add(load_doubles(values, row), weight, load_doubles(square, at)))
        for surface in range(len(weights) if count else 0):
            source, target = squares[last, 3 + surface], out[surface, filled:]
            for cell in range(count):
                target[cell] = source[cell if count == nodes else chosen[cell]]
        filled += count


@numba.njit(fastmath=_FAST)
def _is_near(sites: Any, site: int, square: Any, reach: float) -> bool:
    away = one_diagonal = other_diagonal = 0.0
    for axis in range(3):
        first, last = square[axis, 0], square[axis, NODES**2 - 1]
        away += (sites[site, axis] - (first + last) / 2) ** 2
        one_diagonal += (last - first) ** 2
        other_diagonal += (square[axis, NODES - 1] - square[axis, NODES**2 - NODES]) ** 2
    return away < reach**2 * max(one_diagonal, other_diagonal)
