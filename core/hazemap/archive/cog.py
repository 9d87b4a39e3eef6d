"""Cloud-optimised GeoTIFFs, written to and read from bytes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import deflate
import numpy as np
from numpy.typing import DTypeLike, NDArray

from hazemap.archive.catalogue import Description
from hazemap.archive.revisions import index_of, read_ranges
from hazemap.archive.variables import NODATA, Variable
from hazemap.grid import CRS_WKT, Grid, Window
from hazemap.storage import Store

TILE_SIZE = 256
_STRIP_CELLS = 500_000
_BYTES_IN_MEMORY = 250_000_000
_CACHE_BYTES = 2**26

_GAP_BYTES = 2**16  # skipping fewer costs more than reading them


class BlockPart(NamedTuple):
    block: int
    in_block: slice
    in_window: slice


class _Block(NamedTuple):
    offset: int
    length: int
    band: int
    down: BlockPart
    across: BlockPart


def block_parts(cells: slice | range) -> list[BlockPart]:
    """A run of rows or columns, cut where the COGs' blocks meet."""
    parts = []
    for origin in range(cells.start - cells.start % TILE_SIZE, cells.stop, TILE_SIZE):
        start, stop = max(origin, cells.start), min(origin + TILE_SIZE, cells.stop)
        in_window = slice(start - cells.start, stop - cells.start)
        parts.append(BlockPart(origin // TILE_SIZE, slice(start - origin, stop - origin), in_window))
    return parts


def overview_count(shape: tuple[int, int]) -> int:
    """Each has every second row and column of the one before, and the last fits one block."""
    return ((max(shape) - 1) // TILE_SIZE).bit_length()


def overview_shape(shape: tuple[int, int], level: int) -> tuple[int, int]:
    return -(-shape[0] // 2**level), -(-shape[1] // 2**level)


def encode_cog(description: Description, bands: Mapping[Variable, NDArray[Any]], tags: Mapping[str, str]) -> bytes:
    """A COG on the description's grid, from bands that are all packed uint16 or all float32."""
    strips = ((strip, np.stack([band[strip] for band in bands.values()])) for strip in strips_of(description.grid))
    return encode_strips(description, list(bands), np.result_type(*bands.values()), strips, tags)


def is_large(grid: Grid, bands: int, dtype: DTypeLike) -> bool:
    """Whether so many bands take more memory than a task should hold."""
    return grid.width * grid.height * bands * np.dtype(dtype).itemsize > _BYTES_IN_MEMORY


def strips_of(grid: Grid) -> list[Window]:
    """Whole rows of blocks, few enough to work on at once."""
    return grid.split(TILE_SIZE * max(_STRIP_CELLS // (TILE_SIZE * grid.width), 1), grid.width)


def encode_strips(
    description: Description,
    bands: Sequence[Variable],
    dtype: np.dtype[Any],
    strips: Iterable[tuple[Window, NDArray[Any]]],
    tags: Mapping[str, str],
) -> bytes:
    """The same from windows with their values as (band, row, column). Large maps wait in a temporary folder."""
    import rasterio.shutil
    from rasterio.enums import Resampling
    from rasterio.io import MemoryFile

    grid, packed = description.grid, dtype == np.uint16
    factors = [2 ** (level + 1) for level in range(overview_count(grid.shape))]
    profile = {"width": grid.width, "height": grid.height, "count": len(bands), "dtype": dtype}
    place = {"crs": CRS_WKT, "transform": grid.transform, "nodata": NODATA if packed else np.nan}
    blocks: dict[str, Any] = {
        "driver": "GTiff",
        "tiled": True,
        "blockxsize": TILE_SIZE,
        "blockysize": TILE_SIZE,
        "interleave": "band",
    }
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(GDAL_TIFF_OVR_BLOCKSIZE=TILE_SIZE))
        file, waiting, kind = stack.enter_context(MemoryFile()), "", {"driver": "MEM"}
        if is_large(grid, len(bands), dtype):
            stack.enter_context(rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES))
            waiting, kind = f"{stack.enter_context(TemporaryDirectory(prefix='hazemap-'))}/plain.tif", blocks
        with rasterio.open(waiting, "w+", **kind, **profile, **place) as plain:
            for window, values in strips:
                plain.write(values, window=tuple((side.start, side.stop) for side in window))
            plain.descriptions = [variable.name for variable in bands]
            plain.units = [variable.units for variable in bands]
            plain.scales = [variable.scale if packed else 1 for variable in bands]
            plain.update_tags(**description.attributes(), **tags)
            for index, variable in enumerate(bands, 1):
                plain.update_tags(index, **variable.attributes(description.input_bits))
            # Nearest, because one method serves all bands and flags must not be averaged.
            plain.build_overviews(factors, Resampling.nearest)
            # The COG driver interleaves by pixel, which makes a reader of one band decode all five.
            rasterio.shutil.copy(
                plain,
                file.name,
                copy_src_overviews=True,
                **blocks,
                compress="deflate",
                zlevel=3 if packed else 1,
                predictor=2 if packed else 1,  # the floating-point predictor makes these maps larger, and slower
            )
        return bytes(file.getbuffer())


def read_bands(
    store: Store, key: str, numbers: Sequence[int], window: tuple[slice, slice] | None = None, level: int = 0
) -> NDArray[Any]:
    """Stored values as (band, row, column). Bands count from 1. A `level` above 0 is an overview.

    GDAL would decode bytes that nothing has verified, and makes values of a damaged block without complaint.
    """
    index = index_of(store, key)
    shape, places = index.shapes[level], [index.blocks(level, number) for number in numbers]
    rows, columns = (range(size)[cells] for cells, size in zip(window or np.s_[:, :], shape, strict=True))
    bands, in_a_row = np.empty((len(numbers), len(rows), len(columns)), index.dtype), -(-shape[1] // TILE_SIZE)
    runs = _runs(
        [
            _Block(offset, length, band, down, across)
            for (band, own), down, across in product(enumerate(places), block_parts(rows), block_parts(columns))
            for offset, length in [own.item(down.block * in_a_row + across.block)]
        ]
    )
    ranges = [(run[0].offset, run[-1].offset + run[-1].length) for run in runs]
    for run, (start, _), content in zip(runs, ranges, read_ranges(store, key, ranges), strict=True):
        for offset, length, band, down, across in run:
            plain = deflate.zlib_decompress(content[offset - start :][:length], TILE_SIZE**2 * bands.itemsize)
            values = np.frombuffer(plain, bands.dtype).reshape(TILE_SIZE, -1)[down.in_block, : across.in_block.stop]
            if bands.dtype == np.uint16:  # stored as differences along each row, which add up faster in 32 bits
                values = values.cumsum(axis=1, dtype=np.uint32)
            bands[band, down.in_window, across.in_window] = values[:, across.in_block]
    return bands


def _runs(blocks: list[_Block]) -> list[list[_Block]]:
    """Those that lie close together in the file are read at once."""
    runs: list[list[_Block]] = []
    for block in sorted(blocks, key=lambda block: block.offset):
        if not runs or block.offset - runs[-1][-1].offset - runs[-1][-1].length > _GAP_BYTES:
            runs.append([])
        runs[-1].append(block)
    return runs
