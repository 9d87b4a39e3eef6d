"""The one way from the archive to a map image, for XYZ, WMTS and WMS alike."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hazemap.archive.catalogue import Edition
from hazemap.archive.cog import TILE_SIZE, block_parts, overview_count, overview_shape
from hazemap.archive.joint import JointEdition
from hazemap.archive.reader import Archive
from hazemap.grid import Window
from hazemap_tiles.cache import ArrayCache
from hazemap_tiles.layers import Layer, Style, layer_for
from hazemap_tiles.scales import BLANK, Indices, Scale
from hazemap_tiles.views import View

CACHE_BYTES = 256 * 2**20

_CELLS_PER_PIXEL, _VALUES_PER_PIXEL = 4, 12


Place = tuple[str, int, int]
"""A band, and the row and column of one of its blocks."""


class NotInMemoryError(Exception):
    """Drawing would have to read the archive or average many cells."""


@dataclass(frozen=True)
class Drawing:
    """What to draw, whatever the view."""

    edition: Edition
    layer: Layer
    scale: Scale

    @classmethod
    def of(cls, edition: Edition, layer_name: str, style: Style) -> "Drawing":
        layer = layer_for(layer_name, edition, style.scale)
        return cls(edition.applicability if layer.timeless else edition, layer, layer.scale(style, edition.period))

    @property
    def title(self) -> str:
        return self.layer.title_for(self.edition)

    @property
    def bands(self) -> int:
        """How many stored values make one cell's."""
        names, edition = self.layer.variables, self.edition
        return len(edition.catalogue.stored_behind(names) if isinstance(edition, JointEdition) else names)


class Renderer:
    """Keeps decoded blocks of cells, and their means for zoomed-out tiles, but no images. Threads may share it."""

    def __init__(self, archive: Archive, cache: ArrayCache) -> None:
        self.archive, self.cache = archive, cache

    def draw(self, drawing: Drawing, view: View, *, load: bool = True) -> Indices:
        """Each pixel's entry in the scale's palette. Without `load` it is quick, or raises `NotInMemoryError`."""
        if not (window := view.window):
            return np.full(view.shape, BLANK, np.uint8)
        edition, layer = drawing.edition, drawing.layer
        key = edition.key, layer.name, view.overview
        if (values := self.cache.get(key) if view.overview else None) is None:
            if view.overview and not load:
                raise NotInMemoryError
            stored = self._bands(edition, layer.variables, *_sample(view, window, drawing.bands), load)
            values = view.shrink(layer.values(stored), average=not layer.flags)
            values = self.cache.keep(key, values) if view.overview else values
        return view.spread(drawing.scale.index(values))

    def _bands(
        self, edition: Edition, names: tuple[str, ...], window: Window, level: int, load: bool
    ) -> dict[str, NDArray[Any]]:
        parts, file = list(product(*map(block_parts, window))), (edition.key, level)
        places = [(name, down.block, across.block) for name in names for down, across in parts]
        blocks: dict[Place, Any] = {place: self.cache.get((file, place)) for place in places}
        if absent := [place for place, block in blocks.items() if block is None]:
            if not load:
                raise NotInMemoryError
            blocks |= {
                place: self.cache.keep((file, place), block) for place, block in self._read(edition, absent, level)
            }
        bands = {}
        for name in names:
            own = [(down, across, blocks[name, down.block, across.block]) for down, across in parts]
            bands[name] = band = np.empty([side.stop - side.start for side in window], own[0][-1].dtype)
            for down, across, block in own:
                band[down.in_window, across.in_window] = block[down.in_block, across.in_block]
        return bands

    def _read(self, edition: Edition, places: list[Place], level: int) -> Iterator[tuple[Place, NDArray[Any]]]:
        """Whole blocks, from one read of the box around them."""
        names, *sides = zip(*places, strict=True)
        rows, columns = (slice(min(side) * TILE_SIZE, (max(side) + 1) * TILE_SIZE) for side in sides)
        bands = self.archive.read(edition, list(dict.fromkeys(names)), (rows, columns), level)
        for name, down, across in places:
            top, left = down * TILE_SIZE - rows.start, across * TILE_SIZE - columns.start
            yield (name, down, across), bands[name][top : top + TILE_SIZE, left : left + TILE_SIZE]


def _sample(view: View, window: Window, bands: int) -> tuple[Window, int]:
    """The window in the finest overview where it has at most four cells to a pixel of the image, and that level.

    Cells of more than three `bands` count for more. So an image's cost has one bound on any grid and for any layer.
    One that is smaller than a tile counts as a tile.
    """
    cells, pixels = math.prod(side.stop - side.start for side in window), max(math.prod(view.shape), TILE_SIZE**2)
    if cells <= (most := pixels * min(_CELLS_PER_PIXEL, _VALUES_PER_PIXEL / bands)):
        return window, 0
    shape = view.grid.shape
    level = min(math.ceil(math.log(cells / most, 4)), overview_count(shape))

    def reduced(side: slice, size: int, coarse: int) -> slice:
        start = min(round(side.start * coarse / size), coarse - 1)
        return slice(start, max(round(side.stop * coarse / size), start + 1))

    rows, columns = map(reduced, window, shape, overview_shape(shape, level))
    return (rows, columns), level
