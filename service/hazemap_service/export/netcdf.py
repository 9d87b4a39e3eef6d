"""Periods as CF netCDF, written one at a time."""

import os
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import dask.array
import h5py
import netCDF4
import numpy as np
import xarray as xr
from isal import isal_zlib
from numpy.typing import NDArray

from hazemap.archive.catalogue import Description
from hazemap.archive.variables import NODATA, Variable
from hazemap.cf import DIMENSIONS, ON_THE_GRID, grid_coordinates
from hazemap.periods import EPOCH, day_number
from hazemap.pollutants import POLLUTANTS
from hazemap_service.export.clip import Clip
from hazemap_service.export.selection import Selection, edition_attributes

_STATUSES = ("unpublished", "provisional", "final", "forecast")
_CELL_METHODS = {
    "mean": ("time: mean", "time: mean"),
    "highest 8-hour mean": ("time: maximum (of 8-hour means)", "time: mean (of each day's highest 8-hour mean)"),
}
_CHUNK_SIDE = 512
_CHUNK_BYTES = 4 * _CHUNK_SIDE**2


def write_netcdf(selection: Selection, clip: Clip, advance: Callable[[], None], path: Path) -> None:
    """Days stay packed as in the archive; means are float32. Unpublished days are missing."""
    maps = {name: _unwritten(clip.description, selection, each) for name, each in selection.variables.items()}
    try:
        with netCDF4.Dataset(path, "w") as file:  # xarray writes all but the lazy arrays
            store = xr.backends.NetCDF4DataStore(file)  # type: ignore[no-untyped-call]
            _axes(clip.description, selection).assign(maps).dump_to_store(store)
        with h5py.File(path, "r+") as file:
            arrays = {name: file[name] for name in maps}
            for index, bands in enumerate(_maps(selection, clip)):
                for name, band in bands.items():
                    _write_map(arrays[name], index, band)
                advance()
    except (OSError, RuntimeError) as error:
        # Both libraries lose the cause: netCDF calls a full disk "Permission denied". A plain write raises it.
        with path.open("ab") as plain:
            plain.write(os.urandom(_CHUNK_BYTES))
        if isinstance(error, OSError):
            raise
        raise OSError(f"Writing to {path.parent} failed ({error}).") from error


def _maps(selection: Selection, clip: Clip) -> Iterator[dict[str, NDArray[Any]]]:
    """The stored bands of each period; none for an unpublished day."""
    archive, names = selection.archive, list(selection.variables)
    if not selection.daily:
        yield clip.read(archive, selection.first, names)
        return
    for first, last in selection.spans(clip.outside.size):
        block = archive.read_days(names, first, last, clip.window, selection.catalogue)
        for index, day in enumerate(block.days):
            published = day in selection.catalogue.days
            yield clip.masked({name: stored[index] for name, stored in block.stored.items() if published})


def _write_map(array: h5py.Dataset, index: int, band: NDArray[Any]) -> None:
    """Shuffle and deflate each chunk as HDF5 would, through which xarray takes four times as long."""
    _, height, width = array.chunks
    padded = np.pad(band, [(0, -band.shape[0] % height), (0, -band.shape[1] % width)])
    for top, left in product(range(0, band.shape[0], height), range(0, band.shape[1], width)):
        values = padded[top : top + height, left : left + width].reshape(-1, 1).copy()
        array.id.write_direct_chunk((index, top, left), isal_zlib.compress(values.view(np.uint8).T.tobytes(), 1))


def _axes(description: Description, selection: Selection) -> xr.Dataset:
    """All but the maps: the coordinates, and what is known of each period."""
    spans = np.array([(day_number(each.start), day_number(each.end) + 1) for each in selection.periods], "i4")
    time = {
        "standard_name": "time",
        "long_name": f"First day of the period, in {description.timezone}",
        "units": f"days since {EPOCH}",
        "calendar": "proleptic_gregorian",
        "axis": "T",
        "bounds": "time_bounds",
    }
    axes = xr.Dataset({"time": ("time", spans[:, 0], time), **grid_coordinates(description.grid)})
    axes.lat.encoding["_FillValue"] = axes.lon.encoding["_FillValue"] = None
    axes["time_bounds"] = ("time", "bounds"), spans
    editions = [selection.editions.get(period) for period in selection.periods]
    statuses = [_STATUSES.index(edition.status) if edition else 0 for edition in editions]
    axes["status"] = _flags(statuses, _STATUSES, "Whether the period is published, and whether it may still be revised")
    if selection.daily:
        without = [edition.days_without_readings if edition else 0 for edition in editions]
        long_name = "Whether the day's map was made without monitor readings"
        axes["without_readings"] = _flags(without, ("false", "true"), long_name)
    period = edition_attributes(selection.first) if len(editions) == 1 else {}
    # CF allows packing into unsigned integers from version 1.11.
    return axes.assign_attrs({"Conventions": "CF-1.11"} | description.attributes() | period)


def _flags(codes: list[int], meanings: tuple[str, ...], long_name: str) -> xr.Variable:
    flags = {"flag_values": np.arange(len(meanings), dtype="i1"), "flag_meanings": " ".join(meanings)}
    return xr.Variable("time", np.array(codes, "i1"), {"long_name": long_name} | flags)


def _unwritten(description: Description, selection: Selection, variable: Variable) -> xr.Variable:
    """The shape, attributes and encoding of a variable's maps."""
    packed, shape = selection.daily, description.grid.shape
    dtype, fill = ("u2", NODATA) if packed else ("f4", np.nan)
    attributes = variable.attributes(description.input_bits) | ON_THE_GRID
    attributes |= {name: np.array(attributes[name], dtype) for name in {"flag_values", "flag_masks"} & set(attributes)}
    if packed and variable.scale != 1:
        attributes["scale_factor"] = np.float32(variable.scale)
    if pollutant := POLLUTANTS.get(variable.name.removesuffix("_observed")):
        of_day, of_days = _CELL_METHODS[pollutant.daily_statistic]
        attributes["cell_methods"] = of_day if packed else of_days
    chunks = 1, *(min(side, _CHUNK_SIDE) for side in shape)
    encoding = {"compression": "zlib", "complevel": 1, "shuffle": True, "chunksizes": chunks, "_FillValue": fill}
    lazy = dask.array.full((len(selection.periods), *shape), fill, dtype=dtype, chunks=-1)
    return xr.Variable(DIMENSIONS, lazy, attributes, encoding)
