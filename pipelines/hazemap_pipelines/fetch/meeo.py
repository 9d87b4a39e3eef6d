"""TROPOMI NO2 from MEEO's open bucket, which needs no account but cannot be searched by place."""

import gc
import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

import h5py

from hazemap.grid import Bounds
from hazemap.periods import days_between
from hazemap_pipelines.fetch.buckets import Bucket
from hazemap_pipelines.fetch.granules import Granule, GranuleSettings, Product, fetch_granules
from hazemap_pipelines.fetch.job import Download, FetchJob

_BUCKET = "meeo-s5p", "eu-central-1"
_ORBIT = timedelta(minutes=102)
_CROSSING_HOUR = 13.5
_HALF_SWATH_DEGREES = 12.5
_TILT = math.tan(math.radians(98.7 - 90))
_PIXEL_DEGREES = 0.2


def fetch(job: FetchJob, settings: GranuleSettings) -> None:
    fetch_granules(job, settings, partial(_search, Bucket(job, *_BUCKET), job.project.region.grid.bounds))


def check(job: FetchJob, settings: GranuleSettings) -> str:
    return Bucket(job, *_BUCKET).check()


def may_see(granule: Granule, bounds: Bounds) -> bool:
    """Whether a granule can reach a box, from its times alone: the satellite passes at a fixed solar hour."""
    west, south, east, north = bounds
    latitude = math.radians(max(abs(south), abs(north)))
    if (drift := math.tan(latitude) * _TILT) >= 0.5:  # near the poles, most orbits do
        return True
    # An orbit is sunlit for its middle half; a shorter piece, throughout.
    half_hours = min(granule.end - granule.begin, _ORBIT / 2) / timedelta(hours=2)
    reach = (east - west) / 2 + _HALF_SWATH_DEGREES / math.cos(latitude) + math.degrees(math.asin(drift))
    track = 15 * (_CROSSING_HOUR - granule.middle.hour - granule.middle.minute / 60)
    return abs((track - (west + east) / 2 + 180) % 360 - 180) <= reach + 15 * half_hours


def _search(bucket: Bucket, bounds: Bounds, product: Product, begin: datetime, end: datetime) -> Iterator[Download]:
    for stream in ("RPRO", "OFFL") if product.near_real_time else ("NRTI",):
        for month in sorted({f"{day:%Y/%m}" for day in days_between((begin - _ORBIT).date(), end.date())}):
            for path, download in bucket.downloads(f"{stream}/L2__NO2___/{month}"):
                if (granule := Granule.named(download.name)) and may_see(granule, bounds):
                    yield replace(download, is_over_region=partial(_is_over, bucket, path, bounds))


def _is_over(bucket: Bucket, path: str, bounds: Bounds) -> bool:
    """Reads only the coordinates, which are a small part of an orbit's file."""
    # h5py holds its lock while fsspec's thread reads. Were that thread to collect an h5py object, both would hang.
    gc.collect()
    in_parts = partial(bucket.filesystem.open, block_size=1 << 20, cache_type="blockcache")
    with bucket.errors(), in_parts(path) as remote, h5py.File(remote) as file:
        lon, lat = file["PRODUCT/longitude"][...], file["PRODUCT/latitude"][...]
    west, south, east, north = bounds
    across = abs(lon - (west + east) / 2) <= (east - west) / 2 + _PIXEL_DEGREES
    return bool((across & (abs(lat - (south + north) / 2) <= (north - south) / 2 + _PIXEL_DEGREES)).any())
