"""The exposure of a cohort: for each person and window, the mean of the maps at the address of each day."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import partial
from importlib.metadata import version
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from hazemap.analysis.cohort import Cohort, Spells
from hazemap.analysis.mean_intervals import bounded_names, spell_mean
from hazemap.analysis.monitors import monitor_places
from hazemap.analysis.spell_sums import Advance, DailyValues
from hazemap.archive.reader import Archive
from hazemap.errors import InputError, SettingError
from hazemap.fingerprint import fingerprint
from hazemap.gcj02 import Degrees
from hazemap.grid import to_points
from hazemap.periods import LEAST_SHARE_OF_DAYS, day_number
from hazemap.settings import Datum

log = logging.getLogger(__name__)

MAX_BUFFER_KM = 50
BATCH_SIZE = 1_500_000
_DAYS_BETWEEN_RECORDS = 10


def exposure(
    archive: Archive,
    cohort: pd.DataFrame,
    *,
    windows: pd.DataFrame | None = None,
    lags: Sequence[int] | None = None,
    variables: Sequence[str] | None = None,
    threshold: float | Mapping[str, float] | None = None,
    buffer_km: float = 0,
    datum: Datum = "wgs84",
    partial: bool = False,
) -> pd.DataFrame:
    """The table that `hazemap exposure` writes, with its record of the maps and options as `attrs`.

    `cohort` has `id`, `lon`, `lat`, `start` and `end`, and for `lags` a `date`. `windows` has `id`, `window`, `start`
    and `end`. Dates are datetimes, dates or text such as 2021-04-13. `variables` are names of pollutants.
    """
    assessment = Assessment(archive, variables, threshold, buffer_km, datum, lags, partial=partial)
    table = pd.concat(assessment.tables(cohort, windows), ignore_index=True)
    table.attrs.update(assessment.provenance().items())
    return table


class Assessment:
    """The maps and options of one calculation. It keeps to the revisions that were published when it was made."""

    def __init__(
        self,
        archive: Archive,
        variables: Sequence[str] | None,
        threshold: float | Mapping[str, float] | None,
        buffer_km: float,
        datum: Datum,
        lags: Sequence[int] | None,
        *,
        partial: bool,
    ) -> None:
        if not 0 <= buffer_km <= MAX_BUFFER_KM:
            raise SettingError(f"The buffer is a radius in km, from 0 to {MAX_BUFFER_KM}, and not {buffer_km:g}.")
        mapped = [name for name in archive.pollutants if archive.of(name).days] or [archive.pollutant.name]
        archives = {name: archive.of(name) for name in variables or mapped}
        if threshold is not None and not isinstance(threshold, Mapping):
            if len(archives) > 1:
                raise SettingError(f"One threshold cannot serve {', '.join(archives)}. Name its pollutant: pm25=35.")
            threshold = dict.fromkeys(archives, threshold)
        guidelines = {name: each.pollutant.daily_guideline for name, each in archives.items()}
        for name, limit in (thresholds := guidelines | dict(threshold or {})).items():
            if name not in archives or not 0 <= limit < np.inf:
                raise SettingError(f"The threshold {name}={limit:g} must be 0 or more, for {' or '.join(archives)}.")
        self.maps = {name: DailyValues(each, each.catalogue, buffer_km) for name, each in archives.items()}
        self.thresholds, self.buffer_km, self.datum = thresholds, buffer_km, datum
        self.lags, self.partial = lags, partial

    def tables(
        self, addresses: pd.DataFrame, windows: pd.DataFrame | None, advance: Advance = lambda _: None
    ) -> Iterator[pd.DataFrame]:
        """A row for each window, in batches of bounded size."""
        if windows is not None and self.lags is not None:
            raise SettingError("Give either windows or lags.")
        cohort, catalogues = Cohort.of(addresses, self.datum), [each.catalogue for each in self.maps.values()]
        self._check_places(cohort)
        if self.lags is not None:
            windows = cohort.lag_windows(self.lags)
        elif windows is not None:
            windows = cohort.named_windows(windows)
        else:
            windows = cohort.whole_windows(max(each.last_day for each in catalogues))
        monitors, empty = {name: _monitors_by_year(each) for name, each in self.maps.items()}, 0
        for batch, spells in cohort.batches(windows, BATCH_SIZE):
            table = batch[["id", "window"]].assign(start=_dates(batch["start"]), end=_dates(batch["stop"] - 1))
            table["days"], figures = batch["days"], dict[str, Any]()
            progress = partial(_scaled, advance, len(batch) / len(windows) / len(self.maps))
            for name in self.maps:
                figures |= self._figures(name, spells, table["days"].to_numpy(), monitors[name], progress)
            table["covered_share"] = np.min([figures[f"{name}_covered_share"] for name in self.maps], axis=0)
            table = table.assign(**figures)
            if "date" in batch:
                table["date"] = _dates(batch["date"])
            if catalogues[0].description.synthetic:
                table["synthetic"] = True
            empty += table[list(self.maps)].isna().any(axis=1).sum()
            yield table
        if empty:
            cause = "none" if self.partial else "under three quarters"
            problem = "%d of %d rows lack a mean, as the maps cover %s of their days. The maps span %s to %s."
            log.warning(problem, empty, len(windows), cause, catalogues[0].first_day, catalogues[0].last_day)

    def provenance(self) -> dict[str, Any]:
        """What a paper needs to cite. It says nothing of any person."""
        pollutants = {}
        for name, each in self.maps.items():
            catalogue, models = each.catalogue, defaultdict(list)
            for day, entry in catalogue.days.items():
                models[entry.model].append(day)
            revisions = {day: entry.revision for day, entry in catalogue.days.items()}
            pollutants[name] = {
                "units": catalogue.product.units,
                "daily_statistic": catalogue.product.daily_statistic,
                "revision": fingerprint(revisions, catalogue.error_models),
                "updated": datetime.fromtimestamp(catalogue.updated, UTC).isoformat(timespec="seconds"),
                **_span(list(catalogue.days)),
                "provisional_days": sum(entry.status == "provisional" for entry in catalogue.days.values()),
                "models": {model: _span(days) for model, days in models.items()},
            }
        lags = None if self.lags is None else sorted(map(int, set(self.lags)))
        options = {"buffer_km": self.buffer_km, "datum": self.datum, "lags": lags, "partial": self.partial}
        return {
            "hazemap": version("hazemap"),
            "archive": catalogue.description.attributes(),
            "pollutants": pollutants,
            "options": options | {"threshold": self.thresholds},
        }

    def _check_places(self, cohort: Cohort) -> None:
        """The region is where the newest map has `aod_gap`, which every cell of it has."""
        maps = next(iter(self.maps.values()))
        catalogue, newest = maps.catalogue, maps.catalogue.edition("latest")
        rows, columns, inside = catalogue.grid.locate(cohort.lon, cohort.lat)
        gap = newest.variables["aod_gap"].unpack(maps.archive.read(newest, ["aod_gap"])["aod_gap"][rows, columns])
        if not inside.any():
            raise InputError(
                f"No address lies on the maps, which cover {list(catalogue.grid.bounds)} (west, south, east, north). "
                "Check that lon and lat are not swapped, and their signs."
            )
        if (off := ~inside | np.isnan(gap)).any():
            problem = "Days at addresses that are empty or off the map count as not covered: %s of the cohort."
            log.warning(problem, cohort.named(off))

    def _figures(
        self, name: str, spells: Spells, length: NDArray[np.int64], monitors: dict[int, KDTree], advance: Advance
    ) -> dict[str, Any]:
        """One pollutant's columns, for windows of `length` days."""
        maps = self.maps[name]
        sums = maps.sums(spells, self.thresholds[name], advance)
        covered = sums.days > 0
        spells = Spells._make(each[covered] for each in spells)
        (start, stop), total = maps.within(spells), partial(np.bincount, spells.window, minlength=len(length))
        days = total(sums.days[covered])
        means, which = np.full((3, len(length)), np.nan), (days > 0).cumsum()[spells.window] - 1
        if covered.any():
            model = maps.catalogue.error_model(start.astype("datetime64[D]"), (stop - 1).astype("datetime64[D]"))
            means[:, days > 0] = spell_mean(
                model, sums.daily[:, covered], sums.days[covered], which, spells.lon, spells.lat, self.buffer_km
            )
        lacking = (days == 0) | (days < LEAST_SHARE_OF_DAYS * length * (not self.partial))
        means[:, lacking] = np.nan
        km_days, monitored_days = _monitor_distances(monitors, spells.lon, spells.lat, start, stop)
        with np.errstate(invalid="ignore"):
            km = total(km_days) / total(monitored_days)
        return {
            **dict(zip(bounded_names(name), means.round(4), strict=True)),
            f"{name}_days_above": pd.arrays.IntegerArray(total(sums.days_above[covered]).astype(np.int32), lacking),
            f"{name}_covered_share": (days / length).round(4),
            f"{name}_days_without_readings": total(sums.days_without_readings[covered]).astype(np.int32),
            f"{name}_monitor_km": km.round(1),
        }


def _monitors_by_year(maps: DailyValues) -> dict[int, KDTree]:
    """Those whose readings were used on every tenth day with readings. Networks change too slowly to need more."""
    catalogue, trees = maps.catalogue, {}
    with_readings = (day for day in catalogue.days if day not in catalogue.days_without_readings)
    for year, days in groupby(with_readings, lambda day: day.year):
        if len(places := monitor_places(maps.archive, catalogue, list(days)[::_DAYS_BETWEEN_RECORDS])):
            trees[year] = KDTree(to_points(*places.T))
    return trees


def _monitor_distances(
    monitors: Mapping[int, KDTree], lon: Degrees, lat: Degrees, start: NDArray[np.int64], stop: NDArray[np.int64]
) -> NDArray[np.float64]:
    """For each spell, the sum over its days of the km to that year's nearest monitor, and the days in that sum."""
    sums, places = np.zeros((2, len(lon))), to_points(lon, lat)
    for year, tree in monitors.items():
        first, after = (day_number(date(each, 1, 1)) for each in (year, year + 1))
        days = stop.clip(first, after) - start.clip(first, after)
        sums[0, days > 0] += tree.query(places[days > 0], workers=-1)[0] * days[days > 0]
        sums[1] += days
    return sums


def _scaled(advance: Advance, weight: float, share: float) -> None:
    advance(weight * share)


def _dates(days: "pd.Series[int]") -> NDArray[np.datetime64]:
    return days.to_numpy().astype("datetime64[D]")


def _span(days: Sequence[date]) -> dict[str, Any]:
    return {"first_day": str(days[0]), "last_day": str(days[-1]), "days": len(days)}
