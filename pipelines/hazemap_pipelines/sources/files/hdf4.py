"""HDF-EOS2 grids, as MODIS uses them."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hazemap_pipelines.sources.files import hdfeos
from hazemap_pipelines.sources.files.band import Band, Contents, packing, text
from hazemap_pipelines.sources.files.hdf4_elements import Elements


class Opened:
    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self._elements = Elements(cleanup.enter_context(path.open("rb")))

    def contents(self, crs: str | None) -> Contents:
        texts = {name.lower(): text(value) for name, value in self._elements.attributes().items()}
        grids = {(grid.height, grid.width): grid for grid in hdfeos.grids(texts.get("structmetadata.0", "")).values()}
        bands = []
        for name in self._elements.variables:
            shape, dtype, attributes, _ = self._elements.data_set(name)
            if len(shape) in (2, 3) and dtype.kind in "iuf" and (geometry := grids.get((shape[-2], shape[-1]))):
                steps = hdfeos.planes(name, shape)
                bands.append(Band(name, name, geometry, steps, integer=dtype.kind != "f", **packing(attributes)))
        core = texts.get("coremetadata.0") or texts.get("oldcoremetadata.0", "")
        return Contents("HDF4", bands, hdfeos.inventory(core) | texts)

    def read(self, band: Band, steps: Sequence[int], rows: slice, columns: slice) -> NDArray[Any]:
        data = self._elements.data_set(band.name)
        if len(data.shape) == 2:
            return self._elements.read(data, (rows, columns))[None]
        block = self._elements.read(data, (slice(min(steps), max(steps) + 1), rows, columns))
        return block if len(block) == len(steps) else block[np.subtract(steps, min(steps))]
