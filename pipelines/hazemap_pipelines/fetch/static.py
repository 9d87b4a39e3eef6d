"""Terrain, land cover and population: the region's part of a global set of tiles, as one small GeoTIFF.

Only the blocks that the region touches are transferred, from the coarsest overview that still fills a cell well.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from multiprocessing.pool import ThreadPool
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import rasterio
import requests
from affine import Affine
from numpy.typing import NDArray
from rasterio.enums import Resampling
from rasterio.windows import Window, bounds, from_bounds

from hazemap.fingerprint import fingerprint
from hazemap.grid import CELLS_PER_DEGREE
from hazemap_pipelines.fetch import web
from hazemap_pipelines.fetch.errors import AbsentError, FetchError, PassingError
from hazemap_pipelines.fetch.job import Address, Download, FetchJob, FetchSettings

_BORDER_CELLS = 3  # for interpolation
_PIXELS_ACROSS_A_CELL = 2.9
_GDAL = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/",  # or a failure would be remembered
    "GDAL_HTTP_CONNECTTIMEOUT": web.TIMEOUT[0],
    "GDAL_HTTP_LOW_SPEED_TIME": web.TIMEOUT[1],
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
}


class StaticSettings(FetchSettings):
    address: Address | None = None


@dataclass
class TileSet:
    file_name: str
    address: str
    key: Callable[[int, int], str]
    """A tile's place under the address, from its row and column, which count from `corner`."""
    tile_degrees: int
    resampling: Resampling
    sea: np.generic
    """The value where there is no tile or no data."""
    corner: tuple[float, float] = (-180, 90)
    cells_per_degree: int = CELLS_PER_DEGREE
    """Of the file that is written, whose cells also count from `corner`."""

    def fetch(self, job: FetchJob, settings: StaticSettings) -> None:
        area = self._area(job)
        write = partial(self._write, job.session, settings.address or self.address, area)
        size = area.width * area.height * self.sea.itemsize
        job.fetch([Download(self.file_name, write, estimate=size, version=fingerprint(area.flatten()))], threads=1)

    def check(self, job: FetchJob, settings: StaticSettings) -> str:
        address = settings.address or self.address
        for url in self._urls(address, self._area(job)):
            if _exists(job.session, url):
                with _opened(url):
                    return f"{PurePosixPath(url).name} can be read."
        raise _no_tiles(address)

    @property
    def _transform(self) -> Affine:
        size = 1 / self.cells_per_degree
        return Affine(size, 0, self.corner[0], 0, -size, self.corner[1])

    def _area(self, job: FetchJob) -> Window:
        cells = _whole(from_bounds(*job.project.region.grid.bounds, self._transform))
        rows, columns = ((max(first - _BORDER_CELLS, 0), stop + _BORDER_CELLS) for first, stop in cells.toranges())
        return Window.from_slices(rows, (columns[0], min(columns[1], 360 * self.cells_per_degree)))

    def _urls(self, address: str, area: Window) -> list[str]:
        side = self.tile_degrees * self.cells_per_degree
        rows, columns = (range(first // side, math.ceil(stop / side)) for first, stop in area.toranges())
        return [f"{address}/{self.key(*each)}" for each in product(rows, columns)]

    def _write(self, session: requests.Session, address: str, area: Window, target: Path) -> None:
        values = np.full((area.height, area.width), self.sea)
        transform = rasterio.windows.transform(area, self._transform)

        def paste(url: str) -> bool:
            if found := _exists(session, url):
                web.retrying(partial(self._paste, url, values, transform))
            return found

        with ThreadPool(4) as pool:
            if not any(list(pool.imap_unordered(paste, self._urls(address, area)))):
                raise _no_tiles(address)
        layout = {"width": area.width, "height": area.height, "count": 1, "dtype": values.dtype, "compress": "deflate"}
        with rasterio.open(target, "w", "GTiff", crs="EPSG:4326", transform=transform, tiled=True, **layout) as file:
            file.write(values, 1)

    def _paste(self, url: str, values: NDArray[Any], transform: Affine) -> None:
        with _opened(url) as tile:
            pixels = transform.a / max(tile.res)
            level = sum(pixels / factor >= _PIXELS_ACROSS_A_CELL for factor in tile.overviews(1)) - 1
        with _opened(url, overview_level=f"{level}only" if level >= 0 else "NONE") as tile:
            # Rounded, because the DEM's tiles lie half a pixel off the whole degree.
            cells = _whole(from_bounds(*tile.bounds, transform)).crop(*values.shape)
            if cells.width and cells.height:
                window = tile.window(*bounds(cells, transform)).crop(*tile.shape)
                shape = cells.height, cells.width
                part = tile.read(1, window=window, out_shape=shape, resampling=self.resampling)
                values[cells.toslices()] = np.where(part == tile.nodata, self.sea, part)


def _whole(window: Window) -> Window:
    (top, bottom), (left, right) = (map(round, span) for span in window.toranges())
    return Window(left, top, right - left, bottom - top)


def _exists(session: requests.Session, url: str) -> bool:
    """GDAL does not tell a tile of open sea, which is absent, from a service that fails."""
    try:
        web.first_bytes(session, url)
    except AbsentError:
        return False
    return True


@contextmanager
def _opened(url: str, **options: str) -> Iterator[Any]:
    path = f"/vsicurl/{url}"
    path = f"/vsizip/{path}/{PurePosixPath(url).stem}.tif" if url.endswith(".zip") else path
    try:
        with rasterio.Env(**_GDAL), rasterio.open(path, driver="GTiff", **options) as tile:
            yield tile
    except rasterio.RasterioIOError as error:
        raise PassingError(f"{PurePosixPath(url).name} could not be read: {error.__cause__ or error}") from None


def _no_tiles(address: str) -> FetchError:
    return FetchError(f"{address} has no tile of the region. If the tiles have moved, set address.")


def _south_west(row: int, column: int, degrees: int) -> tuple[str, str]:
    lat, lon = 90 - degrees * (row + 1), degrees * column - 180
    return f"{'NS'[lat < 0]}{abs(lat):02}", f"{'EW'[lon < 0]}{abs(lon):03}"


def _dem_key(row: int, column: int) -> str:
    name = "Copernicus_DSM_COG_30_{}_00_{}_00_DEM".format(*_south_west(row, column, 1))
    return f"{name}/{name}.tif"


def _worldcover_key(row: int, column: int) -> str:
    return "v200/2021/map/ESA_WorldCover_10m_2021_v200_{}{}_Map.tif".format(*_south_west(row, column, 3))


def _ghs_key(row: int, column: int) -> str:
    name = "GHS_POP_E2020_GLOBE_R2023A_4326_30ss"
    return f"GHS_POP_GLOBE_R2023A/{name}/V1-0/tiles/{name}_V1_0_R{row + 1}_C{column + 1}.zip"


DEM = TileSet(
    "copernicus_dem.tif", "https://copernicus-dem-90m.s3.amazonaws.com", _dem_key, 1, Resampling.average, np.float32(0)
)
WORLDCOVER = TileSet(
    "worldcover.tif",
    "https://esa-worldcover.s3.eu-central-1.amazonaws.com",
    _worldcover_key,
    3,
    Resampling.mode,
    np.uint8(80),  # permanent water
)
# Counts of people stay in their own pixels. The reader knows them for counts by the file's name.
GHS_POP = TileSet(
    "ghs_pop_2020.tif",
    "https://jeodpp.jrc.ec.europa.eu/ftp/jrc-opendata/GHSL",
    _ghs_key,
    10,
    Resampling.nearest,
    np.float32(0),
    corner=(-180.0079167, 89.0995833),
    cells_per_degree=120,
)
