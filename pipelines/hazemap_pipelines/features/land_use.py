"""Predictors that describe a cell's surroundings, as land-use regression has them.

They follow from the cube's static layers whenever they are read, so nothing more is stored. Each is a mean with
Gaussian weights, whose standard deviation is the radius in its name.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from datetime import date
from functools import lru_cache

import numpy as np

from hazemap.grid import EVERYWHERE, KM_PER_DEGREE, STEP, Window
from hazemap_pipelines.compiling import kernel
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.layout import windows_of
from hazemap_pipelines.models.base import DERIVED_MARK
from hazemap_pipelines.sources.base import CLASSES, Field

_NEAR_KM, _WIDER_KM, _TERRAIN_KM = 1, (4, 16), (4, 16, 32)
_MOST_CLASSES, _LEAST_SHARE = 8, 0.002
_TERRAIN = "elevation", "dem", "altitude"
_REACH = 3  # in radii


def derived_names(cube: FeatureCube) -> list[str]:
    names = []
    for layout in cube.header.sources.values():
        for name, attributes in layout.variables.items() if layout.static else ():
            if attributes["units"] == CLASSES:
                kinds = [f"class_{code:g}_{km}km" for code in _common_classes(cube, name) for km in _WIDER_KM]
            elif name.lower() in _TERRAIN:
                kinds = [f"{_NEAR_KM}km", *(f"above_{km}km" for km in _TERRAIN_KM)]
            else:
                kinds = [f"{km}km" for km in (_NEAR_KM, *_WIDER_KM)]
            names += [name + DERIVED_MARK + kind for kind in kinds]
    return names


def _common_classes(cube: FeatureCube, name: str) -> list[float]:
    cells = Counter[float]()
    for window in windows_of(cube.grid):
        layer = cube.read(date.min, [name], window)[name]
        cells.update(dict(zip(*np.unique(layer[np.isfinite(layer)], return_counts=True), strict=True)))
    common = sorted(cells, key=lambda code: (-cells[code], code))[:_MOST_CLASSES]
    return sorted(code for code in common if cells[code] >= _LEAST_SHARE * cube.grid.width * cube.grid.height)


def read_with_derived(
    cube: FeatureCube, day: date, names: Iterable[str], window: Window = EVERYWHERE
) -> dict[str, Field]:
    """Layers as `FeatureCube.read` gives them. Do not write to static or derived ones: they are shared."""
    names, static = set(names), cube.header.arrays
    lasting = {name for name in names if DERIVED_MARK in name or static.get(name)}
    return cube.read(day, names - lasting, window) | {name: _lasting(cube, name, window) for name in lasting}


def _lasting(cube: FeatureCube, name: str, window: Window) -> Field:
    digests, lost = cube.state.digests(date.min), cube.header.lost_on(date.min)
    kept = _kept(cube.grid, cube.grid.window(*window), frozenset(digests.items()), frozenset(lost))
    if name not in kept:
        derived = DERIVED_MARK in name
        kept[name] = _mean_around(cube, name, window) if derived else cube.read(date.min, [name], window)[name]
    return kept[name]


@lru_cache(maxsize=1)
def _kept(*_content: Hashable) -> dict[str, Field]:
    """A process keeps the layers of its last window."""
    return {}


def _mean_around(cube: FeatureCube, name: str, window: Window) -> Field:
    """It reads as far around the window as the weights reach, so a cell's value is the same in any window."""
    origin, _, kind = name.partition(DERIVED_MARK)
    *how, radius = kind.split("_")
    cells = float(radius.removesuffix("km")) / (KM_PER_DEGREE * STEP)
    weights = _gaussian(cells), _gaussian(cells / np.cos(np.radians(cube.grid.lats.mean())))
    around, beyond = [], []
    for side, size, own in zip(window, cube.grid.shape, weights, strict=True):
        (start, stop, _), halo = side.indices(size), len(own) // 2
        around.append(slice(max(start - halo, 0), min(stop + halo, size)))
        beyond.append((max(halo - start, 0), max(stop + halo - size, 0)))
    layer = np.pad(cube.read(date.min, [origin], (around[0], around[1]))[origin], beyond, constant_values=np.nan)
    known = np.isfinite(layer)
    values = layer == float(how[1]) if "class" in how else np.where(known, layer, 0)
    with np.errstate(invalid="ignore"):
        mean = _blurred(np.asarray(values, np.float32), *weights) / _blurred(known.astype(np.float32), *weights)
    return _lasting(cube, f"{origin}{DERIVED_MARK}{_NEAR_KM}km", window) - mean if "above" in how else mean


def _gaussian(radius: float) -> Field:
    reach = int(_REACH * radius + 0.5)
    return np.asarray(np.exp(-((np.arange(-reach, reach + 1) / radius) ** 2) / 2), np.float32)


@kernel()
def _blurred(values: Field, down: Field, across: Field) -> Field:
    """Weighted sums, of the cells whose weights all lie within `values`. Several times quicker than SciPy's filter."""
    sums = np.zeros((len(values) - len(down) + 1, values.shape[1] - len(across) + 1), np.float32)
    for row in range(len(sums)):
        line, target = np.zeros(values.shape[1], np.float32), sums[row]
        for step in range(len(down)):
            source, weight = values[row + step], down[step]
            for column in range(len(line)):
                line[column] += weight * source[column]
        for step in range(len(across)):
            source, weight = line[step:], across[step]
            for column in range(len(target)):
                target[column] += weight * source[column]
    return sums
