"""Reading an archive while it is being written. Every answer comes from one state of the catalogue."""

import logging
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache, partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
from numpy.typing import ArrayLike, NDArray

from hazemap.analysis.exceedance import exceedances_among
from hazemap.analysis.mean_intervals import bounded_names
from hazemap.analysis.series_means import By, daily_variables, series_means
from hazemap.archive.catalogue import CATALOGUE_KEY, LATEST, Block, Catalogue, Edition
from hazemap.archive.chunks import Chunks
from hazemap.archive.cog import TILE_SIZE, overview_shape, read_bands
from hazemap.archive.cube import SeriesCube, chunks_around, slabs_of
from hazemap.archive.joint import AQI, AQI_POLLUTANT, JointCatalogue, JointEdition, joined, subject_of, subjects_in
from hazemap.archive.outlook import forecast_named
from hazemap.archive.revisions import read_record, read_whole, sibling
from hazemap.archive.variables import (
    APPLICABILITY,
    CHUNK,
    NODATA,
    SHARD,
    Packed,
    Product,
    Values,
    band_numbers,
    day_variables,
)
from hazemap.errors import DamagedError, HazemapError, NotPublishedError, SettingError
from hazemap.grid import Cells, Grid, window_around, within
from hazemap.integrity import damaged
from hazemap.periods import days_between
from hazemap.pollutants import PM25, POLLUTANTS, Pollutant
from hazemap.project import MAX_DAYS, Project
from hazemap.storage import Store, is_remote
from hazemap.threads import CORES

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger(__name__)

_REMOTE_CATALOGUE_SECONDS = 1.0
_CHUNKS_PER_BLOCK = 20  # so many chunks of the cube are read in the time of one block of a COG
_CHUNK_DAYS_AT_ONCE = 2048  # these fit the processor's cache

_days_between = lru_cache(maxsize=4)(days_between)  # most series span the whole archive


def _listed(variables: Sequence[str] | None) -> list[str]:
    return [variables] if isinstance(variables, str) else list(dict.fromkeys(variables or ()))


def _degrees(lon: ArrayLike, lat: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64], tuple[Any, Any]]:
    """As given, and as two lists with longitudes up to 180."""
    lons, lats = np.asarray(lon, np.float64), np.asarray(lat, np.float64)
    if lons.shape != lats.shape or lons.ndim > 1:
        raise SettingError("lon and lat must be two numbers, or two lists of the same length.")
    if (np.abs(lats) > 90).any() or (np.abs(lons) > 360).any():
        raise SettingError("lon and lat must be degrees, with lat from -90 to 90. Check that lon comes first.")
    return lons, lats, (np.where(lons > 180, lons - 360, lons).ravel(), lats.ravel())


def _cogs_are_quicker(grid: Grid, days: int, cells: Cells, count: int) -> bool:
    if days * _CHUNKS_PER_BLOCK > count:
        return False
    height, width = grid.window(*window_around(cells)).shape
    blocks = (height / TILE_SIZE + 1) * (width / TILE_SIZE + 1)
    return days * blocks * _CHUNKS_PER_BLOCK < chunks_around(grid, cells, count)


def _straight_from_cube(cube: SeriesCube, name: str, start: date, end: date, chunks: Chunks) -> Packed:
    """Raises ValueError or OSError, unless sound local shards hold those days as the catalogue has them."""
    from hazemap.archive.cell_series import read_chunks  # numcodecs is slow to load

    catalogue, array, slabs = cube.catalogue, cube.array(name), []
    origin, pending = catalogue.cube_start, any(start <= day <= end for day in catalogue.pending)
    if cube.store.remote or not catalogue.has_checksums or not origin or pending:
        raise ValueError("the shards alone do not tell the values")
    times = slice((start - origin).days, (end - origin).days + 1)
    for slab in slabs_of(times):
        days = slice(max(times.start - slab * SHARD[0], 0), min(times.stop - slab * SHARD[0], SHARD[0]))
        shard = array.shard_at(slab, *chunks.shard, catalogue.cube_stamps.get(slab, "none"))
        slabs.append(read_chunks(shard, chunks.in_shard, days))
    return np.concatenate(slabs, axis=1) if slabs[1:] else slabs[0]


class Archive:
    """A project's published maps of one pollutant. It follows new revisions by itself, and threads may share it."""

    def __init__(self, store: Store, pollutant: Pollutant = PM25) -> None:
        self.store, self.pollutant = store, pollutant
        self._product = Product.of(pollutant)
        self._archives = {pollutant.name: self}
        self._loaded: tuple[str, Catalogue] | None = None
        self._checked = 0.0
        self._names: tuple[float, list[str]] = 0.0, []

    def __repr__(self) -> str:
        try:
            catalogue = self.catalogue
            days = f"{len(catalogue.days)} days from {catalogue.first_day} to {catalogue.last_day}"
        except HazemapError as error:
            return f"<Archive {self.store.location}: {error}>"
        label = " (synthetic data)" * catalogue.description.synthetic
        return f"<Archive {catalogue.description.name!r}{label}: {days}, {catalogue.grid}>"

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> "Archive":
        """The maps of the first pollutant that has any."""
        if not is_remote(address := os.fspath(location)):
            path = Path(address).expanduser().resolve()
            address = str(path) if cls(Store(str(path))).pollutants else Project.load(path).archive_store.location
        archive = cls(Store(address))
        return archive.of(next(archive._published(), PM25.name))

    @property
    def pollutants(self) -> list[str]:
        """The names of all that the archive has."""
        if not (self.store.remote and self._names[1] and time.monotonic() < self._names[0]):
            until = time.monotonic() + _REMOTE_CATALOGUE_SECONDS
            self._names = until, self._confirmed() or list(self._published())
        return self._names[1]

    def of(self, pollutant: str) -> "Archive":
        """The maps of another pollutant."""
        if pollutant not in POLLUTANTS:
            raise SettingError(f"{pollutant!r} is not a pollutant. Choose from: {', '.join(POLLUTANTS)}.")
        if pollutant not in self._archives:
            self._archives[pollutant] = Archive(self.store, POLLUTANTS[pollutant])
        return self._archives[pollutant]

    @property
    def catalogue(self) -> Catalogue:
        """The present state; up to a second old on an object store. Raises `NotPublishedError` before any run."""
        if self.store.remote and self._loaded and time.monotonic() < self._checked + _REMOTE_CATALOGUE_SECONDS:
            return self._loaded[1]
        return self._newest_catalogue()

    @property
    def days(self) -> list[date]:
        """The published days."""
        return list(self.catalogue.days)

    def catalogues(self) -> dict[str, Catalogue]:
        """Of each pollutant that has maps. Raises `NotPublishedError` if none has."""
        found = {name: catalogue for name in self.pollutants if (catalogue := self.of(name).catalogue).days}
        if not found:
            raise NotPublishedError("Nothing is published yet. Run `hazemap run`.")
        return found

    def catalogue_for(self, names: Sequence[str] | None = None) -> Catalogue:
        """The state to read some variables or layers from, of any pollutants. By default, of all the project's.

        `read`, `read_days` and `read_points` take it, and its editions, like any pollutant's own. A name such as
        `aod_gap` goes with the first pollutant that is named, or else with this one if it has maps.
        """
        subjects = list(dict.fromkeys(filter(None, map(subject_of, names or ()))))
        exceedances = exceedances_among(names or ())
        # Most requests need not look for the other pollutants.
        if len(subjects) < 2 and AQI not in subjects and not exceedances:
            with suppress(NotPublishedError):
                catalogue = (self.of(subjects[0]) if subjects else self).catalogue
                alone = catalogue.description.pollutants == [self.pollutant.name] and not catalogue.description.aqi
                if catalogue.days and (names or alone):
                    return catalogue
        catalogues = self.catalogues()
        offered = sorted(subjects_in(catalogues), key=lambda name: name != self.pollutant.name)
        if absent := [name for name in subjects if name not in offered]:
            raise SettingError(f"The archive has no maps of {absent[0]}. Choose from: {', '.join(offered)}.")
        if names and not set(subjects) - {AQI} and not all(map(subject_of, names)):
            subjects.append(offered[0])
        current = [offered[0], *catalogues[offered[0]].description.pollutants, AQI]
        return joined(catalogues, subjects or [name for name in offered if name in current], exceedances)

    def forecast_variables(self) -> list[str]:
        """Those of a forecast unless others are named: each pollutant with its bounds and exceedance, and the AQI."""
        catalogue = self.catalogue_for()
        own = (name for each in catalogue.pollutants for name in (*bounded_names(each), f"{each}_exceedance"))
        return [*own, *(name for name in (AQI, AQI_POLLUTANT) if name in catalogue.variables)]

    def map(self, period: str | date = LATEST, variables: Sequence[str] | None = None) -> "xr.Dataset":
        """A day, month, season, year or forecast, on `lat` and `lon`: some `variables` of any pollutants, or all."""
        from hazemap.archive.labelled import map_dataset

        named = _listed(variables)
        areas = [name for name in named if name.removeprefix(f"{subject_of(name)}_") == APPLICABILITY.name]
        offered = named or (self.forecast_variables() if forecast_named(period) else [])
        catalogue, names = self.catalogue_for(offered), [name for name in named if name not in areas]
        edition = catalogue.edition(period)
        if absent := [name for name in names if name in edition.variables and not edition.has(name)]:
            raise NotPublishedError(f"{absent[0]} is not published for {edition.period.label}.")
        stored = self.read(edition, names if named else list(filter(edition.has, offered or edition.variables)))
        maps = map_dataset(catalogue.description, edition, stored)
        for name in areas:
            area = edition.part_with(name).applicability
            own = map_dataset(catalogue.description, area, self.read(area, [APPLICABILITY.name]))
            maps[name] = own[APPLICABILITY.name]
        return maps

    def forecast(self, lon: ArrayLike, lat: ArrayLike, variables: Sequence[str] | None = None) -> "xr.Dataset":
        """The newest forecasts whose days are not past, at one point or many, on `time` with `lead`."""
        from hazemap.archive.labelled import series_dataset

        lons, lats, points = _degrees(lon, lat)
        outlook = self.catalogue_for(names := _listed(variables) or self.forecast_variables()).outlook()
        return series_dataset(
            self.read_points(names, outlook.first_day, outlook.last_day, *points, outlook), lons, lats
        )

    def series(
        self,
        lon: ArrayLike,
        lat: ArrayLike,
        start: str | date | None = None,
        end: str | date | None = None,
        variables: Sequence[str] | None = None,
        by: By | None = None,
    ) -> "xr.Dataset":
        """Daily values at one point or many, NaN on unpublished days and outside the region.

        With `by`, their means over each `week`, `month`, `season` or `year`, or over `all`, with intervals.
        """
        from hazemap.archive.labelled import means_dataset, series_dataset

        lons, lats, points = _degrees(lon, lat)
        catalogue = self.catalogue_for(names := _listed(variables))
        first, last = catalogue.ends(start, end)
        if by:
            block = self.read_points(daily_variables(catalogue, names), first, last, *points, catalogue)
            return means_dataset(catalogue.description, series_means(block, by), lons, lats)
        block = self.read_points(names or list(catalogue.variables), first, last, *points, catalogue)
        return series_dataset(block, lons, lats)

    def cube(self, variables: Sequence[str] | None = None) -> "xr.Dataset":
        """All days that are published now, as a lazy, Dask-backed dataset on `time`, `lat` and `lon`."""
        from hazemap.archive.labelled import cube_dataset

        catalogue = self.catalogue_for(names := _listed(variables))
        band_numbers(catalogue.variables, names)  # refuses unknown ones
        whole = cube_dataset(SeriesCube(self.store, catalogue), partial(self.read_days, catalogue=catalogue))
        return whole[names] if names else whole

    def check_cube_file(self, key: str) -> bytes | None:
        """For those who hand on the cube's files: metadata as it should be, or a check of a shard's stamp."""
        cube = SeriesCube(self.store, catalogue := self._newest_catalogue())
        if not (start := catalogue.cube_start):
            raise NotPublishedError("The archive has no cube yet. Run `hazemap run`.")
        name, *place = key.replace("/c/", "/").split("/")
        if len(place) != len(SHARD):
            return cube.metadata_files(start).get(f"{cube.product.cube_key}/{key}")
        slab, row, column = map(int, place)
        inside = row * SHARD[1] < catalogue.grid.height and column * SHARD[2] < catalogue.grid.width
        if inside and name in day_variables(cube.product) and (stamp := catalogue.cube_stamps.get(slab)):
            stamps = stamp, catalogue.next_stamps(start).get(slab, stamp)
            shard, rewritten = (cube.array(name).shard_at(slab, row, column, each) for each in stamps)
            if (fault := shard.fault()) and rewritten.fault():
                if self._newest_catalogue() is not catalogue:
                    return self.check_cube_file(key)
                raise damaged(self.store, shard.key, fault)
        return None

    def read(
        self, edition: Edition, names: Sequence[str], window: tuple[slice, slice] | None = None, level: int = 0
    ) -> dict[str, NDArray[Any]]:
        """Stored bands of one revision: packed uint16 for a day, float32 for a longer period.

        A `level` above 0 reads that overview, which has one in every `2**level` rows and columns.
        """
        if not isinstance(edition, JointEdition):
            return dict(zip(names, self._bands(edition, names, window, level), strict=True))
        band_numbers(edition.variables, names)  # refuses unknown ones
        shape = np.broadcast_to(0, overview_shape(edition.catalogue.grid.shape, level))[window or ...].shape

        def read(pollutant: str, own: list[str]) -> dict[str, NDArray[Any]]:
            part = edition.parts.get(pollutant)
            return (
                self.read(part, own, window, level)
                if part
                else {name: np.full(shape, NODATA, np.uint16) for name in own}
            )

        threads = len(POLLUTANTS) if self.store.remote else CORES
        return edition.catalogue.assemble(names, edition.period.start, read, threads)

    def details(self, edition: Edition) -> dict[str, Any]:
        """What a day was made from: `model`, `inputs` by source, and `stations` with held-out estimates."""
        return dict(orjson.loads(read_record(self.store, sibling(edition.key, ".json"))))

    def population(self, catalogue: Catalogue) -> Values | None:
        """People per km2 on the grid, where the project has such a source."""
        key = catalogue.assets.get("population")
        return read_bands(self.store, key, [1])[0] if key else None

    def zones(self, catalogue: Catalogue) -> dict[str, dict[str, Any]]:
        """The GeoJSON geometry of each named zone."""
        key = catalogue.assets.get("zones")
        features = orjson.loads(read_whole(self.store, key)[0])["features"] if key else []
        return {feature["properties"]["name"]: feature["geometry"] for feature in features}

    def read_points(
        self,
        names: Sequence[str],
        start: date,
        end: date,
        lon: ArrayLike,
        lat: ArrayLike,
        catalogue: Catalogue | None = None,
    ) -> Block:
        """Series at lists of coordinates; `NODATA` for points off the grid."""
        catalogue = catalogue or self.catalogue
        rows, columns, inside = catalogue.grid.locate(lon, lat)
        block = self.read_days(names, start, end, (rows * inside, columns * inside), catalogue)
        if not inside.all():
            for stored in block.stored.values():
                stored[:, ~inside] = NODATA
        return block

    def read_days(
        self, names: Sequence[str], start: date, end: date, cells: Cells, catalogue: Catalogue | None = None
    ) -> Block:
        """Series as `catalogue` has them, by default the present one.

        They come from the cube, except for days that are being rewritten, have changed since or are damaged there,
        and for a few days of many cells.
        """
        if not 0 <= (end - start).days <= MAX_DAYS:
            raise SettingError(f"start ({start}) must not be after end ({end}), nor more than 50 years before it.")
        wanted, days = catalogue or self.catalogue, _days_between(start, end).copy()
        band_numbers(wanted.variables, names)  # refuses unknown ones
        shape = np.broadcast_to(0, wanted.grid.shape)[cells].shape
        if isinstance(joint := wanted, JointCatalogue):

            def read(pollutant: str, own: list[str]) -> dict[str, Packed]:
                return self.read_days(own, start, end, cells, joint.parts[pollutant]).stored

            times = np.array(days, "datetime64[D]").reshape(-1, *[1] * len(shape))
            return Block(joint, days, joint.assemble(names, times, read))
        stored = np.full((len(names), len(days), *shape), NODATA, np.uint16)
        if not stored.size:
            from_cogs: Iterable[date] = ()
        elif _cogs_are_quicker(wanted.grid, len(days), cells, stored[0, 0].size):
            from_cogs = days
        else:
            archive = self.of(wanted.product.name)
            from_cogs = archive._fill_from_cube(stored, SeriesCube(self.store, wanted), names, days, cells)
        for day in from_cogs:
            if start <= day <= end:
                stored[:, (day - start).days] = self._from_cog(wanted, day, names, cells)
        return Block(wanted, days, dict(zip(names, stored, strict=True)))

    def read_chunks(
        self, names: Sequence[str], start: date, end: date, chunks: Chunks, catalogue: Catalogue
    ) -> Iterator[list[Packed]]:
        """The same for chunks of one shard and one pollutant: a few at a time, each name as (chunk, day, cell)."""
        grid, cube, days, done = catalogue.grid, SeriesCube(self.store, catalogue), (end - start).days + 1, 0
        window, step = chunks.window(grid), max(_CHUNK_DAYS_AT_ONCE // days, 1)
        parts = [Chunks(chunks.numbers[first : first + step]) for first in range(0, len(chunks.numbers), step)]
        if not _cogs_are_quicker(grid, days, window, len(chunks.numbers) * CHUNK[1] * CHUNK[2]):
            with suppress(OSError, ValueError):  # `read_days` tells why, and finds the values elsewhere
                for part in parts:
                    yield [_straight_from_cube(cube, name, start, end, part) for name in names]
                    done += 1
        if rest := parts[done:]:
            stored = self.read_days(names, start, end, window, catalogue).stored.values()
            for part in rest:
                own = part.window(grid)
                yield [part.picked(each[:, *within(own, window)], own, NODATA) for each in stored]

    def _confirmed(self) -> list[str]:
        """The pollutants, if an object store has just the catalogues that are loaded. Those then count as checked."""
        if not self.store.remote:
            return []
        now, archives = time.monotonic(), [*map(self.of, POLLUTANTS)]
        versions = {each._product.folder + CATALOGUE_KEY: each._loaded and each._loaded[0] for each in archives}
        loaded = list(compress(archives, versions.values()))
        if not loaded or not self.store.still_has(versions):
            return []
        for each in loaded:
            each._checked = now
        return [each.pollutant.name for each in loaded]

    def _published(self) -> Iterator[str]:
        return (name for name, each in POLLUTANTS.items() if self.store.stat(Product.of(each).folder + CATALOGUE_KEY))

    def _fill_from_cube(
        self, stored: Packed, cube: SeriesCube, names: Sequence[str], days: list[date], cells: Cells
    ) -> set[date]:
        """Returns the days for which the cube may not have held what its catalogue names."""
        wanted = cube.catalogue
        origin, doubtful = wanted.cube_start, set(wanted.pending)
        if not origin or (first := max(days[0], origin)) > (last := min(days[-1], wanted.last_day)):
            return doubtful
        times = slice((first - origin).days, (last - origin).days + 1)
        target = stored[:, (first - days[0]).days : (last - days[0]).days + 1]
        if not cube.read(target, names, times, cells):
            for slab in slabs_of(times):
                part = slice(max(slab * SHARD[0], times.start), min((slab + 1) * SHARD[0], times.stop))
                into = target[:, part.start - times.start : part.stop - times.start]
                if not cube.read(into, names, part, cells):
                    doubtful.update(origin + timedelta(offset) for offset in range(part.start, part.stop))
                    self._report_damage(wanted, names, slab, cells)
        # Without stamps, a cube that is deleted or being replaced reads just as one without values does.
        if not wanted.has_checksums and not (cube.exists() and self._newest_catalogue() is wanted):
            return set(days)
        return doubtful

    def _bands(
        self, edition: Edition, names: Sequence[str], window: tuple[slice, slice] | None, level: int = 0
    ) -> NDArray[Any]:
        if not edition.revision:
            raise DamagedError(
                f"{self.store.location} has no mean of {edition.period.label} while one of its days is damaged. "
                "`hazemap status --verify` names the file."
            )
        return read_bands(self.store, edition.key, band_numbers(edition.variables, names), window, level)

    def _report_damage(self, wanted: Catalogue, names: Sequence[str], slab: int, cells: Cells) -> None:
        """Unless a run is what has changed the slab."""
        now = SeriesCube(self.store, catalogue := self._newest_catalogue())
        unchanged = slab in catalogue.settled_slabs() and catalogue.cube_stamps[slab] == wanted.cube_stamps.get(slab)
        if unchanged and (found := next(now.damage(now.shards(names, [slab], cells)), None)):
            log.warning("%s Until then, series come from the COGs.", found[1])

    def _from_cog(self, catalogue: Catalogue, day: date, names: Sequence[str], cells: Cells) -> NDArray[Any] | int:
        if day not in catalogue.days:
            return NODATA
        (rows, columns), window = cells, window_around(cells)
        bands = self._bands(catalogue.edition(day), names, window)
        if isinstance(rows, slice):
            return bands
        return bands[:, rows - window[0].start, columns - window[1].start]

    def _newest_catalogue(self) -> Catalogue:
        self._checked = time.monotonic()
        file, loaded = self.store.stat(self._product.folder + CATALOGUE_KEY), self._loaded
        if file and loaded and loaded[0] == file.version:
            return loaded[1]
        if not file or not (catalogue := Catalogue.load(self.store, self._product)):
            of = "" if self.pollutant is PM25 else f" of {self.pollutant.label}"
            raise NotPublishedError(f"Nothing{of} is published yet. Run `hazemap run`.")
        self._loaded = file.version, catalogue
        return catalogue
