"""Smoothing and interpolation on a pyramid of halved grids, in time proportional to the number of cells.

Every filter lets edge cells count again for those beyond them.
"""

import numpy as np

from hazemap_pipelines.compiling import kernel
from hazemap_pipelines.sources.base import Field

# The weight of the coarser level's estimate, where a level's own observations weigh up to 1.
_COARSE_WEIGHT = np.float32(0.01)
_THREE = np.float32(3)
_FINE_LEVELS = 3
COARSE_CELL = 1 << _FINE_LEVELS
"""The side, in cells, of a cell of the level that is held for a whole region."""


def interpolate(sums: Field, weights: Field) -> Field:
    """A smooth field through weighted values, which tends to ever wider means far from them (the pull-push method).

    `sums` are the values times their weights, of which some must be positive.
    """
    if sums.size == 1:
        return sums / weights
    return _with_observations(_double(interpolate(_halve(sums), _halve(weights)), *sums.shape), sums, weights)


def refine(
    coarse: Field, sums: Field, weights: Field, *, exact_edges: bool = True, levels: int = _FINE_LEVELS
) -> Field:
    """What `interpolate` gives, from what it gave at the coarse level. No cell then depends on far ones.

    Without `exact_edges` it is quicker and has half the resolution.
    """
    halved = refine(coarse, _halve(sums), _halve(weights), levels=levels - 1) if levels > 1 else coarse
    estimate = _double(halved, *sums.shape)
    return _with_observations(estimate, sums, weights) if exact_edges else estimate


def coarsen(values: Field, levels: int = _FINE_LEVELS) -> Field:
    return coarsen(_halve(values), levels - 1) if levels else values


def smooth(values: Field, levels: int) -> Field:
    """Blur over about 2**levels cells."""
    return _double(smooth(_halve(values), levels - 1), *values.shape) if levels else values


def _with_observations(estimate: Field, sums: Field, weights: Field) -> Field:
    """Blurring once and blending again carries each observation a cell into the gap, so no step is left at its edge."""
    return _blend(_blur(_blend(estimate, sums, weights)), sums, weights)


@kernel()
def _blend(estimate: Field, sums: Field, weights: Field) -> Field:
    """The weighted mean of the observations and an estimate, written over the estimate."""
    for row in range(len(sums)):
        estimated, summed, weight = estimate[row], sums[row], weights[row]
        for column in range(len(summed)):
            estimated[column] = (estimated[column] * _COARSE_WEIGHT + summed[column]) / (
                weight[column] + _COARSE_WEIGHT
            )
    return estimate


@kernel()
def _blur(values: Field) -> Field:
    """The mean of 3 x 3 cells."""
    height, width = values.shape
    blurred, line = np.empty_like(values), np.empty(width + 2, np.float32)
    for row in range(height):
        above, middle, below = values[max(row - 1, 0)], values[row], values[min(row + 1, height - 1)]
        for column in range(width):
            line[column + 1] = above[column] + middle[column] + below[column]
        line[0], line[-1], target = line[1], line[-2], blurred[row]
        for column in range(width):
            target[column] = (line[column] + line[column + 1] + line[column + 2]) * np.float32(1 / 9)
    return blurred


@kernel()
def _halve(values: Field) -> Field:
    """Half the size, under the kernel [1, 3, 3, 1] / 8."""
    height, width = values.shape
    halved, line = np.empty(((height + 1) // 2, (width + 1) // 2), np.float32), np.empty(width + 3, np.float32)
    for row in range(len(halved)):
        above, upper = values[max(2 * row - 1, 0)], values[2 * row]
        lower, below = values[min(2 * row + 1, height - 1)], values[min(2 * row + 2, height - 1)]
        for column in range(width):
            line[column + 1] = above[column] + _THREE * (upper[column] + lower[column]) + below[column]
        line[0], line[-2], line[-1], target = line[1], line[-3], line[-3], halved[row]
        for column in range(len(target)):
            at = 2 * column
            target[column] = (line[at] + _THREE * (line[at + 1] + line[at + 2]) + line[at + 3]) / np.float32(64)
    return halved


@kernel()
def _double(values: Field, height: int, width: int) -> Field:
    """Twice the size, bilinearly, cut to a shape. Repeated, this gives a quadratic spline, which has no creases."""
    doubled, line = np.empty((height, width), np.float32), np.empty(values.shape[1] + 2, np.float32)
    for row in range(height):
        near, far = values[row // 2], values[min(max(row // 2 + (1 if row % 2 else -1), 0), len(values) - 1)]
        for column in range(len(near)):
            line[column + 1] = (_THREE * near[column] + far[column]) / np.float32(16)
        line[0], line[-1], target = line[1], line[-2], doubled[row]
        for column in range(width // 2):
            target[2 * column] = _THREE * line[column + 1] + line[column]
            target[2 * column + 1] = _THREE * line[column + 1] + line[column + 2]
        if width % 2:
            target[-1] = _THREE * line[-2] + line[-3]
    return doubled
