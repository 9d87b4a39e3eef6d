"""HDF-EOS5 grids, as VIIRS uses them."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hazemap_pipelines.sources.files import hdfeos, limits
from hazemap_pipelines.sources.files.band import Band, Contents, UnusableError, numbers, packing, text
from hazemap_pipelines.sources.geometry import Geometry

_STRUCTURE = "HDFEOS INFORMATION/StructMetadata.0"


class Opened:
    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self._file = cleanup.enter_context(h5py.File(path, "r"))

    def contents(self, crs: str | None) -> Contents:
        self.check_self_contained()
        bands, structure = [], self._file.get(_STRUCTURE)
        if structure:
            limits.check_block(structure.shape, structure.dtype.itemsize)
        for grid, geometry in hdfeos.grids(text(structure[()]) if structure else "").items():
            if grid == "grid750m":
                self._check_corners(geometry)
            for name, dataset in self._file[f"HDFEOS/GRIDS/{grid}/Data Fields"].items():
                if dataset.ndim in (2, 3) and dataset.shape[-2:] == (geometry.height, geometry.width):
                    limits.check_block(dataset.chunks or (), dataset.dtype.itemsize)
                    steps, integer = hdfeos.planes(name, dataset.shape), dataset.dtype.kind != "f"
                    bands.append(Band(name, dataset.name, geometry, steps, integer=integer, **packing(dataset.attrs)))
        return Contents("HDF5", bands, {name.lower(): text(value) for name, value in self._file.attrs.items()})

    def check_self_contained(self) -> None:
        """HDF5 can take values from any other file, whose changes a cube would never notice."""

        def leads_outside(name: str, link: Any) -> bool | None:
            if isinstance(link, h5py.HardLink) and isinstance(item := self._file[name], h5py.Dataset):
                return bool(item.is_virtual or item.external) or None
            return isinstance(link, h5py.ExternalLink) or None

        if self._file.visititems_links(leads_outside):
            raise UnusableError("it only points to values in other files. Save a copy that holds them.")

    def _check_corners(self, geometry: Geometry) -> None:
        """This grid's central meridian varies by zone, so a wrong one would move the granule unnoticed."""
        lons, lats = (np.array(numbers(self._file.attrs.get(f"GRing{name}"))) for name in ("Longitude", "Latitude"))
        if lons.size and abs(geometry.pixels(lons, lats)[1].mean() / geometry.width - 0.5) > 0.5:
            raise UnusableError("its grid and its corner coordinates disagree. Export it as a GeoTIFF instead.")

    def read(self, band: Band, steps: Sequence[int], rows: slice, columns: slice) -> NDArray[Any]:
        dataset = self._file[band.key]
        return np.asarray(dataset[rows, columns][None] if dataset.ndim == 2 else dataset[list(steps), rows, columns])
