"""netCDF variables on a regular grid, with any dimensions of time in front of or behind it.

xarray would read netCDF's default fills, and values outside the valid range, as numbers.
"""

import math
import re
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from hazemap_pipelines.sources.files import limits
from hazemap_pipelines.sources.files.band import Band, Contents, UnusableError, packing, text
from hazemap_pipelines.sources.geometry import LONLAT, Geometry
from hazemap_pipelines.sources.naming import DAY, midnight

_AXES = {
    "x": r"lon|longitude|long|x|xdim|degrees?_?e(ast)?|projection_x_coordinate",
    "y": r"lat|latitude|y|ydim|degrees?_?n(orth)?|projection_y_coordinate",
}
_TIME_NAMES = ("valid_time", "time", "datetime", "datetime_start", "date")
_ABSOLUTE = "day as %Y%m%d.%f"  # as CDO writes it
_CLOCK = re.compile(f" since |{_ABSOLUTE}")
_SECONDS = {"sec": 1, "s": 1, "min": 60, "hour": 3600, "h": 3600, "day": 86400, "nanosec": 1e-9}
_UNEVENNESS = 0.1  # of a pixel; Gaussian latitudes and single-precision coordinates stay below it


class Opened:
    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self.dataset = cleanup.enter_context(netCDF4.Dataset(path))
        self.dataset.set_auto_maskandscale(False)
        self._path = path

    def contents(self, crs: str | None) -> Contents:
        self._check_storage()
        bands, timing = [], cache(self._timing)
        geometries: dict[tuple[str, str], Geometry] = {}
        for name, variable in self.dataset.variables.items():
            if (axes := self._axes(variable)) and np.dtype(variable.dtype).kind in "iuf":
                if axes not in geometries:
                    geometries[axes] = self._geometry(variable, axes, crs)
                leading = tuple(each for each in variable.dimensions if each not in axes)
                bands.append(Band(name, name, geometries[axes], **timing(leading), **_packing(variable)))
        attributes = {name.lower().removeprefix("gdal_"): text(value) for name, value in vars(self.dataset).items()}
        return Contents("netCDF", bands, attributes)

    def read(self, band: Band, steps: Sequence[int], rows: slice, columns: slice) -> NDArray[Any]:
        variable = self.dataset.variables[str(band.key)]
        y, x = self._axes(variable) or ("", "")
        leading = [each for each in variable.dimensions if each not in (y, x)]
        places = np.unravel_index(steps, self._shape(leading)) if leading else ()
        window = {name: slice(place.min(), place.max() + 1) for name, place in zip(leading, places, strict=True)}
        window |= {y: rows, x: columns}
        block = np.asarray(variable[tuple(window[name] for name in variable.dimensions)])
        block = block.transpose([variable.dimensions.index(name) for name in window])
        block = block[tuple(place - place.min() for place in places)] if leading else block[None]
        return block.view(block.dtype.str.replace("i", "u")) if _is_unsigned(variable) else block

    def _check_storage(self) -> None:
        groups = (self.dataset, *self.dataset.groups.values())
        variables = [variable for group in groups for variable in group.variables.values()]
        limits.check_shapes([variable.shape for variable in variables], self._path.stat().st_size)
        layouts = [(variable, variable.chunking()) for variable in variables]
        for variable, chunks in layouts:
            limits.check_block(chunks if isinstance(chunks, list) else (), np.dtype(variable.dtype).itemsize)
        # Values that are kept in other files look like this. Providers' files, which are chunked, are spared the check.
        if any(variable.ndim > 1 and chunks == "contiguous" for variable, chunks in layouts):
            from hazemap_pipelines.sources.files import hdf5

            with ExitStack() as cleanup:
                hdf5.Opened(self._path, cleanup).check_self_contained()
        # The netCDF library reads zeros beyond the end of a classic file. SciPy's reader notices.
        if self.dataset.data_model in ("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"):
            from scipy.io import netcdf_file

            with self._path.open("rb") as stream:
                try:
                    netcdf_file(stream, mmap=True).close()
                except (ValueError, TypeError, IndexError):
                    raise ValueError("it is shorter than its header says") from None

    def _shape(self, dimensions: Sequence[str]) -> list[int]:
        return [len(self.dataset.dimensions[name]) for name in dimensions]

    def _coordinate(self, dimension: str) -> Any:
        """A dimension's own variable, or HARP's bounds, or a latitude or longitude along it."""
        variables = self.dataset.variables
        named = (variables.get(name) for name in (dimension, f"{dimension}_bounds"))
        along = (each for name, each in variables.items() if each.ndim == 1 and name.lower()[:3] in ("lat", "lon"))
        return next(
            (each for each in (*named, *along) if each is not None and each.dimensions[:1] == (dimension,)), None
        )

    def _axes(self, variable: Any) -> tuple[str, str] | None:
        found = {}
        for dimension in variable.dimensions:
            if (coordinate := self._coordinate(dimension)) is not None:
                clues = [dimension, coordinate.name, *(getattr(coordinate, k, "") for k in ("standard_name", "units"))]
                for axis, spellings in _AXES.items():
                    if any(re.fullmatch(spellings, str(clue).lower()) for clue in clues):
                        found[axis] = dimension
        return (found["y"], found["x"]) if len(found) == 2 else None

    def _geometry(self, variable: Any, axes: tuple[str, str], crs: str | None) -> Geometry:
        along_y, along_x = map(self._coordinate, axes)
        ys, xs = (_unpacked(each).reshape(len(each), -1).mean(axis=1) for each in (along_y, along_x))
        units = getattr(along_x, "units", "")
        mapping = self.dataset.variables.get(getattr(variable, "grid_mapping", "spatial_ref"))
        is_longitude = along_x.name.lower().startswith("lon") or str(units).lower().startswith("degree")
        # Beside two-dimensional latitudes, a bare x is a mere index.
        is_curved = any(
            each.dimensions[-2:] == axes and "lat" in name.lower()[:4] for name, each in self.dataset.variables.items()
        )
        is_bare = mapping is None and not units and not is_curved
        in_degrees = not crs and (is_longitude or (is_bare and np.abs(xs).max() <= 360))
        if in_degrees:
            xs = np.unwrap(xs, period=360)
        elif units == "km":
            xs, ys = xs * 1000, ys * 1000
        dx, dy = _spacing(xs, axes[1]), _spacing(ys, axes[0])
        if not (dx or dy):
            raise UnusableError("it holds a single point, so its cell size is unknown. Download a larger area.")
        dx, dy = dx or abs(dy), dy or -abs(dx)
        transform = (dx, 0, xs[0] - dx / 2, 0, dy, ys[0] - dy / 2)
        if in_degrees:
            return Geometry.of(LONLAT, transform, len(xs), len(ys))
        if not crs and mapping is None:
            raise UnusableError("it has no coordinate system. Set one for its source, such as crs = 'EPSG:32650'.")
        from pyproj import CRS  # files in degrees do not wait for it

        from hazemap_pipelines.sources.files.crs import placed

        return placed(CRS(crs) if crs else CRS.from_cf(vars(mapping)), transform, len(xs), len(ys))

    def _timing(self, leading: Sequence[str]) -> dict[str, Any]:
        """The `Band` fields that tell apart the planes along the leading dimensions, taken in C order."""
        shape = self._shape(leading)
        along = {name: each for name, each in self.dataset.variables.items() if set(each.dimensions) <= set(leading)}
        clocks = {name: each for name, each in along.items() if _CLOCK.search(_time_units(each))}
        explained = {"expver"}

        def per_plane(variable: Any, values: NDArray[Any]) -> NDArray[Any]:
            explained.update(variable.dimensions)
            order = [variable.dimensions.index(name) for name in leading if name in variable.dimensions]
            sizes = [size if name in variable.dimensions else 1 for name, size in zip(leading, shape, strict=True)]
            return np.broadcast_to(np.transpose(values, order).reshape(sizes), shape).ravel()

        timing: dict[str, Any] = {"steps": range(math.prod(shape)), "depth": math.prod(shape)}
        if name := next((name for name in (*_TIME_NAMES, *clocks) if name in clocks), None):
            times = per_plane(clocks[name], _seconds(clocks[name]))
            if (lead := along.get("forecast_period", along.get("step"))) is not None:
                ahead = per_plane(lead, _duration(lead))
                times = times if name == "valid_time" else times + ahead
                timing["starts"] = (times - ahead).tolist()
            timing["times"] = times.tolist()
        if (version := along.get("expver")) is not None and np.dtype(version.dtype).kind != "S":
            numbers = np.char.lstrip(np.asarray(version[...]).astype(str), "0")
            timing["preliminary"] = np.flatnonzero(per_plane(version, numbers) == "5").tolist()
        extra = [name for name, size in zip(leading, shape, strict=True) if size > 1 and name not in explained]
        return timing | {"extra_dimension": ", ".join(extra)}


def _is_unsigned(variable: Any) -> bool:
    return str(getattr(variable, "_Unsigned", "")).lower() == "true"


def _packing(variable: Any) -> dict[str, Any]:
    dtype, attributes = np.dtype(variable.dtype), dict(vars(variable))
    if dtype.itemsize > 1:
        attributes.setdefault("_FillValue", netCDF4.default_fillvals[dtype.str[1:]])
    for name in ("valid_range", "valid_min", "valid_max"):
        # Some writers give the range of a packed variable in physical units.
        if "scale_factor" in attributes and np.asarray(attributes.get(name)).dtype.kind == "f":
            del attributes[name]
    fields = packing(attributes)
    if _is_unsigned(variable):
        fields |= {"fills": tuple(fill % 256**dtype.itemsize for fill in fields["fills"]), "valid": None}
    return fields | {"integer": dtype.kind != "f", "classes": "flag_values" in attributes}


def _unpacked(variable: Any) -> NDArray[np.float64]:
    stored = np.asarray(variable[...], np.float64)
    return stored * float(getattr(variable, "scale_factor", 1)) + float(getattr(variable, "add_offset", 0))


def _spacing(centres: NDArray[np.float64], name: str) -> float:
    if len(centres) < 2:
        return 0.0
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    if not np.abs(centres - centres[0] - step * np.arange(len(centres))).max() < _UNEVENNESS * abs(step):
        raise UnusableError(f"its {name} values are not evenly spaced. Sort them, or regrid it to a regular grid.")
    return float(step)


def _duration(variable: Any) -> NDArray[np.int64]:
    unit = str(getattr(variable, "units", "hours")).lower()
    return np.rint(_unpacked(variable) * _SECONDS[re.sub(r"(?<=.)(ond|ute)?s?$", "", unit)]).astype(np.int64)


def _time_units(variable: Any) -> str:
    """CAMS Europe has plain hours, and their origin in a name such as "ANALYSIS time from 20220313"."""
    units = str(getattr(variable, "units", ""))
    origin = re.search(r"time from (\d{4})(\d\d)(\d\d)", str(getattr(variable, "long_name", "")))
    return "hours since {}-{}-{}".format(*origin.groups()) if origin and units == "hours" else units


def _seconds(variable: Any) -> NDArray[np.int64]:
    """A time variable as seconds since 1970. Dates of other calendars are taken as they are written."""
    values, units = _unpacked(variable), _time_units(variable)
    if monthly := re.match(r"(month|year)s? since (\d+)-(\d+)", units):
        first = int(monthly[2]) * 12 + int(monthly[3]) - 1
        months = (first + np.floor(values.ravel()) * (1 if monthly[1] == "month" else 12)).astype(int).tolist()
        seconds = [midnight(date(month // 12, month % 12 + 1, 1)) for month in months]
    elif units == _ABSOLUTE:
        seconds = [midnight(date.fromisoformat(f"{int(each)}")) + round(each % 1 * DAY) for each in values.ravel()]
    else:
        moments: Any = netCDF4.num2date(values.ravel(), units, getattr(variable, "calendar", "standard"))
        seconds = [midnight(date(m.year, m.month, m.day)) + m.hour * 3600 + m.minute * 60 + m.second for m in moments]
    # Fractions of a day in single precision miss the minute by a few seconds.
    return np.asarray(np.rint(np.reshape(seconds, values.shape) / 60) * 60, np.int64)
