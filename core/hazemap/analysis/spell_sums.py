"""Sums of a pollutant's days over many spells, in one pass through the cube.

Each occupied cell keeps running totals. A spell's sums are the totals at its stop less those at its start, so the
work does not grow with its length.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hazemap.analysis.cohort import Integers, Spells
from hazemap.analysis.mean_intervals import bounded_names
from hazemap.archive.catalogue import Catalogue
from hazemap.archive.reader import Archive
from hazemap.archive.variables import CHUNK, NODATA, SHARD, Packed
from hazemap.grid import KM_PER_DEGREE, STEP
from hazemap.periods import EPOCH, day_number, days_between, in_blocks

Advance = Callable[[float], None]
"""Told each further share of the work that is done."""

_THREADS = 2


class Sums(NamedTuple):
    """Over each spell's days with an estimate."""

    days: Integers
    daily: NDArray[np.float64]
    """The means of the value and its two bounds. The bounds are NaN if any of the days has none."""
    days_above: NDArray[np.uint32]
    days_without_readings: NDArray[np.uint32]


@dataclass(frozen=True)
class DailyValues:
    """One state of a pollutant's maps, at cells or averaged around them."""

    archive: Archive
    catalogue: Catalogue
    buffer_km: float

    def sums(self, spells: Spells, threshold: float, advance: Advance) -> Sums:
        grid, step = self.catalogue.grid, self.catalogue.product.packing_step
        start, stop = self.within(spells)
        rows, columns, inside = grid.locate(spells.lon, spells.lat)
        due = np.flatnonzero(inside & (start < stop))
        # By shard and then by chunk, as the cube has them.
        places = [side[due] // size for size in (SHARD[1], CHUNK[1], 1) for side in (rows, columns)]
        shard = places[0] * grid.width + places[1]
        chunk, cell = places[2] * grid.width + places[3], places[4] % CHUNK[1] * CHUNK[2] + places[5] % CHUNK[2]
        order = np.argsort((shard * grid.width * grid.height + chunk) * CHUNK[1] * CHUNK[2] + cell)
        totals, highest = np.zeros((8, len(start)), np.uint32), int(min(threshold / step + 1e-6, NODATA - 1))

        def add_up(part: Integers) -> float:
            totals[:, part] = self._totals(rows[part], columns[part], start[part], stop[part], highest)
            return len(part) / len(due)

        with ThreadPoolExecutor(_THREADS) as threads:
            parts = np.split(due[order], np.flatnonzero(np.diff(shard[order])) + 1) if len(due) else []
            for share in threads.map(add_up, parts):
                advance(share)
        lacking, (above, without_readings) = totals[3:6], totals[6:]
        totals[:3] -= lacking * np.uint32(NODATA)
        days = np.where(inside, stop - start, 0) - lacking[0]
        with np.errstate(invalid="ignore"):
            daily = totals[:3] * step / days
        daily[1:, (lacking[1:] != lacking[0]).any(axis=0)] = np.nan
        return Sums(days, daily, above, without_readings)

    def within(self, spells: Spells) -> tuple[Integers, Integers]:
        """Starts and stops, cut to the span of the maps."""
        first, stop = day_number(self.catalogue.first_day), day_number(self.catalogue.last_day) + 1
        return spells.start.clip(first, stop), spells.stop.clip(first, stop)

    def _totals(
        self, rows: Integers, columns: Integers, start: Integers, stop: Integers, highest: int
    ) -> NDArray[np.uint32]:
        """For spells in order of cell: three sums with `NODATA` in them, the three counts of those, and two of days."""
        is_new = (np.diff(rows, prepend=-1) != 0) | (np.diff(columns, prepend=-1) != 0)
        first, last, cell = int(start.min()), int(stop.max()) - 1, np.tile(is_new.cumsum() - 1, 2)
        ends = (np.concatenate([start, stop]) - first).astype(np.int16)
        order = np.argsort(ends, kind="stable")
        cell, edges = cell[order], np.searchsorted(ends[order], np.arange(1, last - first + 3))
        sums, counts = np.zeros((3, is_new.sum()), np.uint32), np.zeros((5, is_new.sum()), np.uint16)
        noted = np.zeros((8, len(ends)), np.uint32)
        days = self._days(first, last, (rows[is_new], columns[is_new]))
        for (day, stored), (top, bottom) in zip(days, pairwise(edges.tolist()), strict=True):
            for total, lacking, values in zip(sums, counts, stored, strict=False):
                total += values
                if values.max() == NODATA:
                    lacking += values == NODATA
            counts[3] += stored[0] > highest
            if day in self.catalogue.days_without_readings:
                counts[4] += stored[0] != NODATA
            noted[:3, top:bottom], noted[3:, top:bottom] = (
                sums.take(cell[top:bottom], 1),
                counts.take(cell[top:bottom], 1),
            )
        noted[6] -= noted[3]  # NODATA is above any limit
        at_start, at_stop = np.split(noted.take(np.argsort(order), 1), 2, axis=1)
        return at_stop - at_start

    def _days(
        self, first: int, last: int, cells: tuple[Integers, Integers]
    ) -> Iterator[tuple[date, tuple[Packed, ...]]]:
        """Each day's value and bounds, read a slab at a time."""
        names, origin = bounded_names(self.catalogue.product.name), self.catalogue.cube_start or EPOCH
        disc = _Disc(self.catalogue, *cells, self.buffer_km) if self.buffer_km else None
        for days in in_blocks(days_between(EPOCH + timedelta(first), EPOCH + timedelta(last)), origin, SHARD[0]):
            block = self.archive.read_days(names, days[0], days[-1], disc.window if disc else cells, self.catalogue)
            stored = [disc.means(each) if disc else each for each in block.stored.values()]
            yield from zip(block.days, zip(*stored, strict=True), strict=True)


class _Disc:
    """Around each of some cells, those whose centres lie within a distance of its own."""

    def __init__(self, catalogue: Catalogue, rows: Integers, columns: Integers, km: float) -> None:
        grid, radius = catalogue.grid, km / (KM_PER_DEGREE * STEP)
        down = np.arange(-int(radius), int(radius) + 1)[:, None]
        across = (np.sqrt(radius**2 - down**2) / np.cos(np.radians(grid.lats[rows]))).astype(np.int64)
        at = (rows + down).clip(0, grid.height - 1)
        west = (columns - across).clip(0)
        east = np.where(at == rows + down, (columns + across + 1).clip(max=grid.width), west)
        top, left, width = at.min(), west.min(), east.max() - west.min()
        self.window = slice(int(top), int(at.max()) + 1), slice(int(left), int(left + width))
        self._own = rows - top, columns - left
        self._runs = [(side - left) * (at.max() + 1 - top) + at - top for side in (west, east)]

    def means(self, stored: Packed) -> Packed:
        """From (day, row, column) to (day, cell), over the cells with a value. A cell without one gets none."""
        present = stored != NODATA
        counts = self._sums(present[:1] if (present == present[0]).all() else present)  # most days lack the same cells
        sums = self._sums(stored * present)
        means = np.rint(sums / counts.clip(1)).astype(np.uint16)
        return np.where(present[:, *self._own], means, NODATA)

    def _sums(self, values: NDArray[np.generic]) -> NDArray[np.uint32]:
        """Each row of a disc is the difference of two running sums. They may wrap, which cancels out."""
        days, height, width = values.shape
        running = np.zeros((width + 1, height, days), np.uint32)
        for row in range(height):  # one row stays in the processor's cache while it is transposed
            running[1:, row] = values[:, row].T
        for before, column in pairwise(running):  # several times as fast as cumsum
            column += before
        flat = running.reshape(-1, days)
        sums = np.zeros((len(self._own[0]), days), np.uint32)
        for west, east in zip(*self._runs, strict=True):
            sums += flat.take(east, axis=0)
            sums -= flat.take(west, axis=0)
        return sums.T
