"""Archive values as xarray datasets with CF attributes."""

from collections.abc import Callable, Mapping
from datetime import date, timedelta
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from hazemap import cf
from hazemap.analysis.days import day_states
from hazemap.analysis.series_means import SeriesMeans
from hazemap.archive.captions import facts
from hazemap.archive.catalogue import Block, Description, Edition
from hazemap.archive.cube import SeriesCube
from hazemap.archive.variables import SHARD, Packed
from hazemap.fingerprint import fingerprint


def map_dataset(description: Description, edition: Edition, stored: Mapping[str, NDArray[Any]]) -> xr.Dataset:
    """One period on the description's grid, in physical units.

    Each variable repeats what is said of the period, which would otherwise be lost in `dataset.pm25`.
    """

    def period(part: Edition) -> dict[str, Any]:
        return facts(part) | {"complete": str(part.complete).lower()}

    maps = {}
    for name, band in stored.items():
        attributes = edition.variables[name].attributes(description.input_bits) | {"grid_mapping": cf.CRS_VARIABLE}
        maps[name] = ("lat", "lon"), edition.variables[name].unpack(band), attributes | period(edition.part_with(name))
    attributes = cf.CONVENTIONS | description.attributes() | period(edition)
    return xr.Dataset(maps, cf.grid_coordinates(description.grid), attributes)


def series_dataset(block: Block, lon: NDArray[np.float64], lat: NDArray[np.float64]) -> xr.Dataset:
    """Series on `time` and `point`; a single point has no `point` dimension."""
    description, states = block.catalogue.description, day_states(block.catalogue, block.days)
    dataset = xr.Dataset(
        {
            name: (("time", "point"), block.values(name), variable.attributes(description.input_bits))
            for name, variable in block.catalogue.variables.items()
            if name in block.stored
        },
        coords={
            "time": np.array(block.days, "datetime64[ns]"),
            **{name: ("time", each) for name, each in states.items()},
            "lon": ("point", lon.ravel()),
            "lat": ("point", lat.ravel()),
        },
        attrs=description.attributes(),
    )
    if issued := block.catalogue.issued:
        dataset = dataset.drop_vars("without_readings").assign_coords(issued=np.datetime64(issued, "ns"))
    return dataset if lon.ndim else dataset.squeeze("point")


def means_dataset(
    description: Description, means: SeriesMeans, lon: NDArray[np.float64], lat: NDArray[np.float64]
) -> xr.Dataset:
    """The same on `period`."""
    arrays = {
        name: (("period", "point"), means.values[name], variable.attributes(description.input_bits))
        for name, variable in means.variables.items()
    }
    periods = means.periods | {end: np.array(means.periods[end], "datetime64[ns]") for end in ("start", "end")}
    coords = {name: ("period", facts) for name, facts in periods.items()}
    coords |= {"lon": ("point", lon.ravel()), "lat": ("point", lat.ravel())}
    dataset = xr.Dataset(arrays, coords, description.attributes())
    return dataset if lon.ndim else dataset.squeeze("point")


def cube_dataset(cube: SeriesCube, read_days: Callable[..., Block]) -> xr.Dataset:
    """What xarray makes of the Zarr cube, but with the values that `read_days` has verified.

    Dask gets a chunk for each shard. One for each of Zarr's chunks would make a country's graph too large to hold.
    """
    catalogue, (own, variables) = cube.catalogue, cube.attributes()
    start = min(catalogue.cube_start or date.max, catalogue.first_day)
    shape = (catalogue.last_day - start).days + 1, *catalogue.grid.shape
    arrays = {
        name: (cf.DIMENSIONS, indexing.LazilyIndexedArray(_Days(read_days, name, start, shape)), each | cf.ON_THE_GRID)
        for name, each in variables.items()
    }
    packed = xr.Dataset(arrays, cf.daily_coordinates(catalogue.grid, start, shape[0]), cf.CONVENTIONS | own)
    token = fingerprint(cube.store.location, cube.product, catalogue.generation, catalogue.updated)
    return xr.decode_cf(packed).chunk(dict(zip(cf.DIMENSIONS, SHARD, strict=True)), token=token)


class _Days(BackendArray):
    def __init__(self, read_days: Callable[..., Block], name: str, start: date, shape: tuple[int, ...]) -> None:
        self._read_days, self._name, self._start = read_days, name, start
        self.shape, self.dtype = shape, np.dtype(np.uint16)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[int | slice, ...]) -> Packed:
        """The box around what is asked for, of which that is then picked."""
        whole = np.broadcast_to(np.uint16(0), self.shape)
        if not whole[key].size:
            return whole[key]
        times, *window = (np.atleast_1d(np.arange(size)[part]) for size, part in zip(self.shape, key, strict=True))
        first, last = (self._start + timedelta(int(offset)) for offset in times[[0, -1]])
        block = self._read_days([self._name], first, last, tuple(slice(int(at[0]), int(at[-1]) + 1) for at in window))
        picks = tuple(slice(None, None, part.step) if isinstance(part, slice) else 0 for part in key)
        return np.asarray(block.stored[self._name][picks])
