"""Daily means of zones, from reads whose size does not grow with the days."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import compress, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hazemap.analysis.cell_sums import SUMS, cell_sums
from hazemap.analysis.exceedance import exceedance_probability
from hazemap.analysis.footprints import Footprint
from hazemap.analysis.mean_intervals import pooled_mean, window_pairs
from hazemap.analysis.stored_sums import StoredSums, keys_of_sums
from hazemap.aqi import INDICES
from hazemap.archive.catalogue import Catalogue
from hazemap.archive.joint import AQI, AQI_POLLUTANT
from hazemap.archive.reader import Archive
from hazemap.archive.variables import CHUNK
from hazemap.grid import within
from hazemap.pollutants import POLLUTANTS

BOUNDED = ("", "_lower", "_upper")
"""The endings of the names of a mean and of its bounds."""

_NUMBERS_PER_BATCH = 8_000_000
_LEAST_WEIGHTS = 1024  # even a small zone is added up in whole chunks


@dataclass(frozen=True)
class ZoneSeries:
    """A zone's means are by area or, with `by_people`, by people. They are NaN where there are none."""

    catalogue: Catalogue
    footprint: Footprint
    days: list[date]
    """Consecutive."""
    sums: NDArray[np.float64]
    """As (one of `SUMS`, day, kind of weight). NaN on days that are unpublished."""
    mapped: NDArray[np.bool_]
    """The footprint's cells that ever have an estimate."""

    def during(self, first: date, last: date) -> "ZoneSeries":
        part = slice((first - self.days[0]).days, (last - self.days[0]).days + 1)
        return replace(self, days=self.days[part], sums=self.sums[:, part])

    def mean(self, *, by_people: bool = False) -> NDArray[np.float64]:
        """The mean of the days that have one, and the bounds of its 90% interval."""
        return self._means[:, int(by_people), -1]

    def days_above(self, threshold: float, *, by_people: bool = False) -> int:
        """Days on which the zone's mean, as `daily` gives it, exceeds a threshold."""
        return int((self._rounded(self._means[0, int(by_people), :-1]) > threshold).sum())

    def daily(self, threshold: float | None = None) -> dict[str, Any]:
        """Columns by their names, and with a threshold its `exceedance`. Those by people are None if not known."""
        means = self._rounded(self._means[..., :-1].swapaxes(0, 1)).reshape(-1, len(self.days))
        columns = dict(zip_longest(mean_names(self.catalogue.product.name), means))
        *_, estimated, observed, in_region = self.sums[..., 0]
        with np.errstate(invalid="ignore", divide="ignore"):
            observed_share, covered_share = observed / in_region, (estimated / self.footprint.area).clip(max=1)
        columns |= {"observed_share": observed_share.round(4), "covered_share": covered_share.round(3)}
        return columns if threshold is None else columns | self.exceedance(threshold)

    def exceedance(self, threshold: float) -> dict[str, Any]:
        """Columns of a forecast: each day's probability, in percent, that the zone's mean is above a threshold."""
        if not self.catalogue.issued:
            return {}
        name = self.catalogue.product.name
        chances = exceedance_probability(self._means[..., :-1], threshold, POLLUTANTS[name].transform)
        percents = np.ascontiguousarray((100 * chances).round(1))
        return dict(zip_longest((f"{name}_exceedance", f"{name}_population_exceedance"), percents))

    def summary(self, threshold: float, name: str = "mean") -> dict[str, Any]:
        """Figures of all the days. `name` begins those of the means."""
        has_people, valid_days = self.footprint.has_people, int(np.isfinite(self._means[0, 0, :-1]).sum())
        means = self._rounded(self._means[..., -1].T).ravel().tolist()
        return dict(zip_longest(mean_names(name), means)) | {
            "days_above": self.days_above(threshold) if valid_days else None,
            "days_above_population": self.days_above(threshold, by_people=True) if has_people and valid_days else None,
            "valid_days": valid_days,
            "area_km2": round(self.footprint.area, 3),
            "population": round(self.footprint.people) if has_people else None,
        }

    @property
    def covered_share(self) -> float:
        """The share of the zone that has an estimate, on the average published day."""
        estimated = self.sums[3, :, 0]
        published = estimated[np.isfinite(estimated)]
        return round(min(float(published.mean()) / self.footprint.area, 1), 3) if published.size else 0.0

    @cached_property
    def _means(self) -> NDArray[np.float64]:
        """As (mean and bounds, weighting, day), where one more day stands for all of them together."""
        zone, grid = self.footprint, self.catalogue.grid
        with np.errstate(invalid="ignore", divide="ignore"):
            daily = (self.sums[:3] * self.catalogue.product.packing_step / self.sums[3]).swapaxes(1, 2)
            valid = np.isfinite(daily[0])
            count = valid.sum(axis=-1, keepdims=True)
            pooled = np.append(daily, daily.sum(axis=-1, where=valid, keepdims=True) / count, axis=-1)
        days = np.array(self.days, "datetime64[D]")
        model = self.catalogue.error_model(np.append(days, days[0]), np.append(days, days[-1]))
        cells = zone.weights * self.mapped, grid.lons[zone.columns], grid.lats[zone.rows]
        pairs = window_pairs(*cells, [model.lasting_km, model.passing_km])
        return np.asarray(pooled_mean(model, pooled, np.append(valid, count, axis=-1), *pairs), np.float64)

    def _rounded(self, means: NDArray[np.float64]) -> NDArray[np.float64]:
        """To one decimal more than the maps have."""
        decimals = 1 - round(math.log10(self.catalogue.product.packing_step))
        return np.asarray(means.round(decimals), np.float64, order="C")


def zone_index(index: str, series: Sequence[ZoneSeries]) -> dict[str, NDArray[np.float32]]:
    """A zone's daily AQI and leading pollutant: those of its pollutants' means by area."""
    means = {(name := each.catalogue.product.name): each.daily()[name] for each in series}
    found = INDICES[index].compute(means, np.array(series[0].days, "datetime64[D]"))
    return dict(zip((AQI, AQI_POLLUTANT), found, strict=True))


def mean_names(name: str) -> list[str]:
    return [f"{name}{weighting}{bound}" for weighting in ("", "_population") for bound in BOUNDED]


def zone_series(
    archive: Archive,
    catalogue: Catalogue,
    footprints: Iterable[Footprint],
    days: list[date],
    proceed: Callable[[], None] = lambda: None,
) -> Iterator[ZoneSeries]:
    """Of each zone in turn, over consecutive days. `proceed` is called between steps, and may raise to end them."""
    unpublished = np.array([day not in catalogue.days for day in days])

    def added_up(zones: list[ZoneSeries]) -> list[ZoneSeries]:
        by_due_days: dict[bytes, list[ZoneSeries]] = {}
        for zone, due in zip(zones, ~unpublished & ~_take_stored(archive, catalogue, zones, days), strict=True):
            if due.any() and zone.mapped.size:
                by_due_days.setdefault(due.tobytes(), []).append(zone)
        for flags, alike in by_due_days.items():
            for group in _read_together(alike):
                _add_up(archive, catalogue, group, list(compress(days, flags)), proceed)
        return zones

    batch: list[ZoneSeries] = []
    numbers = 0
    for footprint in footprints:
        proceed()
        sums = np.zeros((SUMS, len(days), len(footprint.weights)))
        sums[:, unpublished] = np.nan
        batch.append(ZoneSeries(catalogue, footprint, days, sums, np.zeros(footprint.weights.shape[1:], bool)))
        if (numbers := numbers + max(footprint.weights.size, _LEAST_WEIGHTS) + sums.size) > _NUMBERS_PER_BATCH:
            yield from added_up(batch)
            batch, numbers = [], 0
    yield from added_up(batch)


def _take_stored(
    archive: Archive, catalogue: Catalogue, zones: Sequence[ZoneSeries], days: list[date]
) -> NDArray[np.bool_]:
    """Fill in the sums that were stored at publication. Returns which those are, as (zone, day)."""
    taken, digests = np.zeros((len(zones), len(days)), bool), [zone.footprint.digest for zone in zones]
    revisions = [entry.revision if entry else "" for entry in map(catalogue.days.get, days)]
    for key in keys_of_sums(catalogue, days[0], days[-1]):
        if not (stored := StoredSums.load(archive.store, key)):
            continue
        rows = dict(zip(stored.zones.tolist(), stored.sums, strict=True))
        if rows.keys().isdisjoint(digests):  # the other files are of the same zones
            break
        _, wanted, held = np.intersect1d(revisions, stored.revisions, return_indices=True)
        mapped = np.unpackbits(stored.mapped, 1).view(bool)
        for zone, digest, own in zip(zones, digests, taken, strict=True):
            if digest in rows and len(held):
                zone.sums[:, wanted], own[wanted] = rows[digest][:, held], True
                zone.mapped[:] |= mapped[zone.footprint.rows, zone.footprint.columns]
    return taken


def _window_of(zones: Sequence[ZoneSeries]) -> tuple[slice, slice]:
    sides = zip(*((each.footprint.rows, each.footprint.columns) for each in zones), strict=True)
    rows, columns = (slice(min(each.start for each in side), max(each.stop for each in side)) for side in sides)
    return rows, columns


def _read_together(zones: list[ZoneSeries]) -> list[list[ZoneSeries]]:
    """Neighbours share one read; scattered zones each get their own."""

    def cost(group: list[ZoneSeries]) -> int:
        rows, columns = _window_of(group)
        return int((rows.stop - rows.start + CHUNK[1]) * (columns.stop - columns.start + CHUNK[2]))

    apart = [[each] for each in zones]
    return [zones] if cost(zones) < sum(map(cost, apart)) else apart


def _add_up(
    archive: Archive, catalogue: Catalogue, zones: Sequence[ZoneSeries], days: list[date], proceed: Callable[[], None]
) -> None:
    """Of some of the zones' days."""
    window, wanted = _window_of(zones), [(day - zones[0].days[0]).days for day in days]
    sums, mapped = cell_sums(archive, catalogue, [zone.footprint for zone in zones], window, days, proceed)
    for zone, own in zip(zones, sums, strict=True):
        zone.sums[:, wanted] = own
        zone.mapped[:] |= mapped[within((zone.footprint.rows, zone.footprint.columns), window)]
