"""Runs a source as the feature cube does, and writes the formats that only tests need."""

import json
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import eccodes
import h5py
import netCDF4
import numpy as np
import rasterio
from affine import Affine

from hazemap.grid import Grid
from hazemap.settings import validate
from hazemap.storage import find_files
from hazemap_pipelines.sources.base import Survey
from hazemap_pipelines.sources.gridded import unpacked
from hazemap_pipelines.sources.registry import KINDS
from hazemap_pipelines.synthetic.formats import struct_metadata, tiles_covering

BEIJING = (116.3, 39.8, 116.5, 39.95)
TILE = tiles_covering((116.2, 39.7, 116.6, 39.99), whole=False)[0]
SPHERE = "+proj=sinu +R=6371007.181"
PIXEL = 1111950.519767 / 1200


class Run:
    def __init__(self, kind, files, box=BEIJING, zone="Asia/Shanghai", name=None, **settings):
        patterns = [str(each) for each in (files if isinstance(files, list) else [files])]
        self.grid = Grid.covering(box)
        checked = validate(KINDS[kind].settings_type, {"files": patterns, **settings})
        self.source = KINDS[kind](name or kind, checked, self.grid, ZoneInfo(zone))
        accepted = filter(self.source.accepts, find_files(patterns, Path()))
        self.surveys = unpacked(
            [Survey(file, json.loads(json.dumps(self.source.survey(file).facts, allow_nan=False))) for file in accepted]
        )

    @property
    def variables(self):
        return self.source.variables(self.surveys)

    def delivery(self, day):
        return self.source.deliveries(self.surveys, [day]).get(day)

    def names(self, day):
        return [*dict.fromkeys(Path(survey.file.location).name for survey in self.delivery(day).surveys)]

    def layers(self, day):
        layers = self.source.read(day, self.delivery(day))
        assert layers.fields.keys() <= self.variables.keys()
        assert all((field.shape, field.dtype) == (self.grid.shape, np.float32) for field in layers.fields.values())
        return layers

    def field(self, day, name=None):
        fields = self.layers(day).fields
        return fields[name or next(iter(fields))]

    def at(self, day, lon, lat, name=None):
        return self.field(day, name)[self.grid.rows(lat), self.grid.columns(lon)]


def everywhere(field, value, tolerance=1e-5):
    np.testing.assert_allclose(field, value, rtol=tolerance, equal_nan=False)


def write_tiff(path, bands, *, box=BEIJING, transform=None, crs="EPSG:4326", dtype=None, scale=None, **profile):
    """`bands` is one array, a list of them, or a dict by description."""
    names = list(bands) if isinstance(bands, dict) else None
    stack = np.array(list(bands.values()) if names else bands, dtype, ndmin=3)
    count, height, width = stack.shape
    west, south, east, north = box
    transform = transform or Affine((east - west) / width, 0, west, 0, (south - north) / height, north)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", width, height, count, crs, transform, stack.dtype, **profile) as file:
        file.write(stack)
        if names:
            file.descriptions = names
        if scale:
            file.scales = [scale] * count
    return path


def write_netcdf(path, axes, variables, form="NETCDF4", **attributes):
    """`axes` maps names to values or (values, attributes); `variables` to (dimensions, stored, attributes)."""
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.setncatts(attributes)
        every = {}
        for name, axis in axes.items():
            values, extra = axis if isinstance(axis, tuple) else (axis, {})
            file.createDimension(name, len(values))
            every[name] = ((name,), values, extra)
        for name, (dimensions, values, extra) in (every | variables).items():
            values, extra = np.asarray(values), dict(extra)
            values = values.astype("i4") if values.dtype == "i8" else values
            variable = file.createVariable(name, values.dtype, dimensions, fill_value=extra.pop("_FillValue", None))
            variable.setncatts(extra)
            variable.set_auto_maskandscale(False)
            variable[:] = np.broadcast_to(values, variable.shape)
    return path


def write_viirs(path, grid, layers, *, tile=TILE, structure=None, **attributes):
    """An HDF-EOS5 granule. `layers` maps names to (stored, attributes)."""
    structure = structure or struct_metadata(tile, grid, {name: values for name, (values, _) in layers.items()})
    with h5py.File(path, "w") as file:
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(structure.replace("=GCTP", "=HE5_GCTP"))
        for name, value in attributes.items():
            file.attrs[name] = np.bytes_(value) if isinstance(value, str) else value
        for name, (values, extra) in layers.items():
            dataset = file.create_dataset(f"HDFEOS/GRIDS/{grid}/Data Fields/{name}", data=values, compression="gzip")
            dataset.attrs.update({key: np.array(value, ndmin=1) for key, value in extra.items()})
    return path


def write_swath(folder, overpass, corner_lons, corner_lats, column, qa, mode="OFFL", orbit=1, collection="03"):
    """A level-2 NO2 file, from a lattice of corners and (scanline, ground_pixel) arrays."""
    stamp = f"{overpass:%Y%m%dT%H%M%S}"
    path = folder / f"S5P_{mode}_L2__NO2____{stamp}_{stamp}_{orbit:05}_{collection}_020400_{stamp}.nc"
    lons, lats = (
        np.stack([each[:-1, :-1], each[:-1, 1:], each[1:, 1:], each[1:, :-1]], axis=-1)
        for each in (corner_lons, corner_lats)
    )
    start = overpass.replace(hour=0, minute=0)
    with netCDF4.Dataset(path, "w") as file:
        product = file.createGroup("PRODUCT")
        dimensions = ("time", "scanline", "ground_pixel", "corner")
        for name, size in zip(dimensions, (1, *lons.shape), strict=True):
            product.createDimension(name, size)

        def add(name, kind, rank, values, fill=None, **attributes):
            variable = product.createVariable(name, kind, dimensions[:rank], fill_value=fill)
            variable[:] = np.broadcast_to(values, variable.shape)
            variable.setncatts(attributes)

        add("time", "i4", 1, (start - datetime(2010, 1, 1)).total_seconds(), units="seconds since 2010-01-01")
        add("delta_time", "i4", 2, (overpass - start).total_seconds() * 1000, units="milliseconds")
        add("longitude", "f4", 3, (lons.mean(axis=-1) + 180) % 360 - 180)
        add("latitude", "f4", 3, lats.mean(axis=-1))
        add("qa_value", "u1", 3, qa, 255, scale_factor=np.float32(0.01))
        add("nitrogendioxide_tropospheric_column", "f4", 3, column, 9.96921e36, units="mol m-2")
        add("SUPPORT_DATA/GEOLOCATIONS/longitude_bounds", "f4", 4, (lons + 180) % 360 - 180)
        add("SUPPORT_DATA/GEOLOCATIONS/latitude_bounds", "f4", 4, lats)
    return path


def write_forecast(path, run, step, values):
    """One step of a global forecast in GRIB 2, from 180 degrees as ECMWF's open data are."""
    with path.open("wb") as file:
        for name, value in values.items():
            message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            keys = {"Ni": 36, "Nj": 19, "dataDate": int(f"{run:%Y%m%d}"), "dataTime": run.hour * 100}
            for axis, first, last, letter in (("longitude", 180, 170, "i"), ("latitude", 90, -90, "j")):
                keys |= {f"{axis}OfFirstGridPointInDegrees": first, f"{axis}OfLastGridPointInDegrees": last}
                keys[f"{letter}DirectionIncrementInDegrees"] = 10
            if name == "tp":
                keys |= {"stepType": "accum", "paramId": 228, "stepRange": f"0-{step}"}
            else:
                keys |= {"shortName": name, "step": step}
            for key, setting in keys.items():
                eccodes.codes_set(message, key, setting)
            eccodes.codes_set_values(message, np.broadcast_to(value, (19, 36)).astype(float).ravel())
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    return path


def hours_since_1900(first, count, step=1):
    start = int((first.replace(tzinfo=UTC) - datetime(1900, 1, 1, tzinfo=UTC)).total_seconds() // 3600)
    return start + step * np.arange(count), {"units": "hours since 1900-01-01 00:00:00.0", "calendar": "gregorian"}
