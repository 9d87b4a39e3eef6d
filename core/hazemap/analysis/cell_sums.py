"""Weighted sums of each day's cells under some footprints, chunk by chunk and on several cores."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hazemap.analysis.footprints import Footprint
from hazemap.analysis.mean_intervals import bounded_names
from hazemap.archive.catalogue import Catalogue
from hazemap.archive.chunks import SIDE, Chunks
from hazemap.archive.reader import Archive
from hazemap.archive.variables import CHUNK, NODATA, AodGap, Packed, Values
from hazemap.grid import Window
from hazemap.periods import in_blocks
from hazemap.threads import CORES, side_by_side

SUMS = 6
"""The estimate and its bounds, packed; and whether a cell has an estimate, has observed AOD, and is in the region."""

_VALUES_PER_READ = 2_000_000
_VALUES_PER_STEP = 1_000_000  # in smaller steps, threads wait for the interpreter more often


class _Subtotals(NamedTuple):
    zones: NDArray[np.intp]
    sums: NDArray[np.float64]
    """As (zone, term, kind, day)."""
    mapped: NDArray[np.bool_]
    """As (chunk, cell)."""


@dataclass(frozen=True)
class _Pieces:
    """Footprints cut at the edges of chunks, one footprint after another."""

    chunks: Chunks
    """All that any piece lies in, sorted."""
    chunk: NDArray[np.intp]
    """Which of them each piece lies in."""
    zone: NDArray[np.intp]
    weights: Values
    """As (piece, kind, cell)."""

    @classmethod
    def of(cls, footprints: Sequence[Footprint]) -> "_Pieces":
        numbers, weights = [], []
        for each in footprints:
            around = Chunks.around(window := (each.rows, each.columns))
            own = around.picked(each.weights, window, 0)
            covered = own[:, 0].any(axis=1)
            numbers.append(around.numbers[covered])
            weights.append(own[covered])
        chunks, chunk = np.unique(np.concatenate(numbers), return_inverse=True)
        zone = np.repeat(np.arange(len(numbers)), [*map(len, numbers)])
        return cls(Chunks(chunks), chunk, zone, np.concatenate(weights))

    def added_up(self, shard: slice, days: int, reads: Iterable["_DailyCells"]) -> _Subtotals:
        """Of a run of the chunks, which `reads` brings in their order."""
        pieces = np.flatnonzero((shard.start <= self.chunk) & (self.chunk < shard.stop))
        (zones, zone), chunk = np.unique(self.zone[pieces], return_inverse=True), self.chunk[pieces] - shard.start
        sums, mapped = np.zeros((len(zones), SUMS, self.weights.shape[1], days)), []
        for cells in reads:
            own = np.flatnonzero((chunk >= 0) & (chunk < len(cells.mapped)))
            whose, starts = np.unique(zone[own], return_index=True)
            found = cells.weighted_sums(chunk[own], self.weights[pieces[own]])
            sums[whose] += np.add.reduceat(found, starts, dtype=np.float64)
            mapped.append(cells.mapped)
            chunk -= len(cells.mapped)
        return _Subtotals(zones, sums, np.concatenate(mapped))


def cell_sums(
    archive: Archive,
    catalogue: Catalogue,
    footprints: Sequence[Footprint],
    window: Window,
    days: list[date],
    proceed: Callable[[], None],
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """As (footprint, one of `SUMS`, day, kind of weight), and which of their cells in `window` ever have an estimate.

    `window` holds all the footprints.
    """
    pieces, names = _Pieces.of(footprints), [*bounded_names(catalogue.product.name), "aod_gap"]
    sums = np.zeros((len(footprints), SUMS, len(days), pieces.weights.shape[1]))
    mapped = np.zeros((len(pieces.chunks.numbers), SIDE**2), bool)

    def add_up(task: tuple[list[date], slice]) -> _Subtotals:
        proceed()
        due, shard = task
        reads = archive.read_chunks(names, due[0], due[-1], Chunks(pieces.chunks.numbers[shard]), catalogue)
        return pieces.added_up(shard, (due[-1] - due[0]).days + 1, (_DailyCells.of(*bands) for bands in reads))

    # Reads follow the cube's chunks, so that none is decoded twice.
    span = CHUNK[0] * max(_VALUES_PER_READ // (CHUNK[0] * math.prod(catalogue.grid.window(*window).shape)), 1)
    tasks = list(product(in_blocks(days, catalogue.cube_start or days[0], span), pieces.chunks.by_shard()))
    for (due, shard), found in zip(tasks, side_by_side(add_up, tasks, CORES), strict=True):
        first, read = bisect_left(days, due[0]), [(day - due[0]).days for day in due]
        sums[found.zones, :, first : first + len(due)] += found.sums[..., read].swapaxes(2, 3)
        mapped[shard] |= found.mapped
    return sums, pieces.chunks.placed(mapped, window)


@dataclass(frozen=True)
class _DailyCells:
    """Some days of some chunks, as (chunk, day, cell), ready to be added up for each piece in them."""

    terms: list[NDArray[Any]]
    """One for each of `SUMS`. Of those that are the same on all days, only one day is kept."""
    mapped: NDArray[np.bool_]
    """The cells that ever have an estimate."""
    unbounded: NDArray[np.bool_] | None
    """Estimates without an interval, if there are any."""

    @classmethod
    def of(cls, stored: Packed, lower: Packed, upper: Packed, aod_gap: Packed) -> "_DailyCells":
        """It may overwrite the arrays."""
        estimated = _present(stored)
        lacking = estimated & ~_present(upper)
        if estimated.shape[1] > 1:  # otherwise a weight of 0 keeps NODATA out of the sums
            for band in (stored, lower, upper):
                band *= estimated
        terms = [stored, lower, upper, estimated, aod_gap == AodGap.OBSERVED.value, _present(aod_gap)]
        return cls(terms, np.asarray(estimated.any(axis=1)), lacking if lacking.any() else None)

    def weighted_sums(self, chunk: NDArray[np.intp], weights: Values) -> Values:
        """As (piece, term, kind, day), from each piece's chunk and its weights as (piece, kind, cell)."""
        days = self.terms[0].shape[1]
        sums = np.empty((len(chunk), SUMS, weights.shape[1], days), np.float32)
        step = max(_VALUES_PER_STEP // (days * SIDE**2), 1)
        for first in range(0, len(chunk), step):
            part = slice(first, first + step)
            own, every, totals = chunk[part], weights[part], sums[part]
            mapped = every * self.mapped[own, None]
            for number, (term, kinds) in enumerate(zip(self.terms, [mapped] * 3 + [every] * 3, strict=True)):
                totals[:, number] = (term[own, None].astype(np.float32) @ kinds[..., None])[..., 0]
            if self.unbounded is not None:
                lacking = np.asarray((self.unbounded[own] & (every[:, :1] > 0)).any(axis=2))
                np.copyto(totals[:, 1:3], np.nan, where=lacking[:, None, None])
        return sums


def _present(stored: Packed) -> NDArray[np.bool_]:
    """Where there is a value. That is mostly the same every day, and then only one day is given."""
    if stored.max() != NODATA:
        return np.ones_like(stored[:, :1], bool)
    always = stored.max(axis=1, keepdims=True) != NODATA
    constant = (always == (stored.min(axis=1, keepdims=True) != NODATA)).all()
    return np.asarray(always if constant else stored != NODATA)
