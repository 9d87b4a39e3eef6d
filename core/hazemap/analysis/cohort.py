"""A cohort's addresses and windows of time, checked and cut into spells.

Addresses are personal data, so a message names a row by its index and id, and by nothing else.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.errors import InputError, SettingError
from hazemap.gcj02 import Degrees, to_wgs84
from hazemap.periods import day_number
from hazemap.settings import Datum

log = logging.getLogger(__name__)

Integers = NDArray[np.int64]

MAX_LAG = 366
_ALWAYS = 2**19  # in days either side of 1970, beyond any date
_ROWS_NAMED = 5
_AXES = "lon", "lat"
_NO_DEGREES = "lon and lat are not degrees. Check that they are neither swapped nor projected"


class Spells(NamedTuple):
    """Runs of days at one address within one window. Days count from 1970, and `stop` is the first day after."""

    window: Integers
    lon: Degrees
    lat: Degrees
    start: Integers
    stop: Integers


@dataclass(frozen=True)
class Cohort:
    """Addresses in order of person and time. They do not overlap."""

    table: pd.DataFrame
    """As it was given."""
    row: Integers
    """The position of each address in `table`."""
    person: Integers
    lon: Degrees
    lat: Degrees
    start: Integers
    stop: Integers

    @classmethod
    def of(cls, table: pd.DataFrame, datum: Datum) -> "Cohort":
        """Without `start` and `end`, an address holds always or, beside a `date`, for that event."""
        _require(table, "The cohort", "id", "lon", "lat")
        lon, lat = (pd.to_numeric(table[axis], errors="coerce").to_numpy(float, na_value=np.nan) for axis in _AXES)
        _refuse(table, (abs(lat) > 90) | (lon < -180) | (lon > 360), "The cohort", _NO_DEGREES)
        lon, lat = to_wgs84(np.where(lon > 180, lon - 360, lon), lat, datum)
        person = pd.factorize(table["id"])[0]
        if "start" in table or "end" in table:
            start, stop = _spans(table, "The cohort", open_ended=True)
        else:
            start, stop = np.full(len(table), -_ALWAYS), np.full(len(table), _ALWAYS)
            if "date" in table:
                person = pd.factorize(_key(person, _days(table, "date", "The cohort", blank=_ALWAYS)))[0]
        row = np.argsort(_key(person, start), kind="stable")
        person, start, stop = person[row], start[row], stop[row]

        moves = person[1:] == person[:-1]
        # Registers often give the day of a move to both addresses. It goes to the new one.
        stop[:-1] -= moves & (stop[:-1] - 1 == start[1:]) & (start[:-1] < start[1:])
        overlaps = np.zeros(len(row), bool)
        for side in (row[:-1], row[1:]):
            overlaps[side[moves & (stop[:-1] > start[1:])]] = True
        _refuse(table, overlaps, "The cohort", "addresses of one person overlap in time. Correct their start and end")
        return cls(table, row, person, lon[row], lat[row], start, stop)

    def whole_windows(self, last_day: date) -> pd.DataFrame:
        """A window for each person. An address without an end counts up to `last_day`."""
        if "start" not in self.table:
            raise InputError("The cohort has no columns start and end. Add them, or give windows or lags.")
        if (ongoing := self.stop == _ALWAYS).any():
            log.warning("Addresses without an end count up to the last map, of %s: %s.", last_day, self.named(ongoing))
        stop = np.where(ongoing, np.maximum(day_number(last_day), self.start) + 1, self.stop)
        first = np.flatnonzero(np.diff(self.person, prepend=-1))
        days = np.add.reduceat(stop - self.start, first)
        return self._windows(self.person[first], "all", self.start[first], np.maximum.reduceat(stop, first), days)

    def named_windows(self, table: pd.DataFrame) -> pd.DataFrame:
        """From a table of `id`, `window`, `start` and `end`."""
        _require(table, "The windows table", "id", "window")
        start, stop = _spans(table, "The windows table", open_ended=False)
        ids = self._ids(np.arange(self.person[-1] + 1))
        if not ids.is_unique:
            raise InputError("The cohort has several addresses for one id. Give each its start and end.")
        person = ids.get_indexer(pd.Index(table["id"]))
        _refuse(table, person < 0, "The windows table", "the cohort has no such id. Check its spelling and zeros")
        if (unused := ~np.isin(self.person, person)).any():
            log.warning("People without a window are left out: %s of the cohort.", self.named(unused))
        return self._windows(person, table["window"].astype(str).array, start, stop, stop - start)

    def lag_windows(self, lags: Sequence[int]) -> pd.DataFrame:
        """A window of one day for each lag of each distinct `date` of a person."""
        if not len(lags) or not all(0 <= lag <= MAX_LAG for lag in lags):
            raise SettingError(f"Lags must be from 0 to {MAX_LAG} days.")
        _require(self.table, "With lags, the cohort", "date")
        event = _days(self.table, "date", "The cohort", blank=_ALWAYS)[self.row]
        if (unused := ~np.isin(self.person, self.person[event != _ALWAYS])).any():
            log.warning("People without a date are left out: %s of the cohort.", self.named(unused))
        chosen = np.unique(_key(self.person, event), return_index=True)[1]
        chosen = chosen[event[chosen] != _ALWAYS].repeat(len(lags := sorted(set(lags))))
        which = np.arange(len(chosen)) % len(lags)
        day, names = event[chosen] - np.array(lags)[which], pd.Index([f"lag{lag}" for lag in lags])
        windows = self._windows(self.person[chosen], pd.Categorical.from_codes(which, names), day, day + 1, 1)
        return windows.assign(date=event[chosen])

    def batches(self, windows: pd.DataFrame, size: int) -> Iterator[tuple[pd.DataFrame, Spells]]:
        """Windows and their spells, about `size` of both together at a time."""
        person, start, stop = (windows[name].to_numpy(np.int64) for name in ("person", "start", "stop"))
        first = np.searchsorted(_key(self.person, self.stop), _key(person, start), "right")
        counts = np.searchsorted(_key(self.person, self.start), _key(person, stop)) - first
        edges = np.flatnonzero(np.diff(((counts + 1).cumsum() - 1) // size, prepend=-1))
        for top, bottom in pairwise([*edges, len(windows)]):
            count = counts[part := slice(top, bottom)]
            window = np.arange(len(count)).repeat(count)
            at = np.arange(len(window)) + (first[part] + count - count.cumsum())[window]
            span = np.maximum(self.start[at], start[part][window]), np.minimum(self.stop[at], stop[part][window])
            chosen = windows[part].reset_index(drop=True)
            yield chosen.assign(id=self._ids(person[part])), Spells(window, self.lon[at], self.lat[at], *span)

    def named(self, addresses: NDArray[np.bool_]) -> str:
        return _named(self.table, np.sort(self.row[addresses]))

    def _ids(self, person: Integers) -> pd.Index:
        ids: pd.Index = pd.Index(self.table["id"])
        return ids.take(self.row[np.searchsorted(self.person, person)])

    @staticmethod
    def _windows(person: Integers, name: object, start: Integers, stop: Integers, days: Integers | int) -> pd.DataFrame:
        if not len(person):
            raise InputError("No row of the cohort has a date.")
        return pd.DataFrame({"person": person, "window": name, "start": start, "stop": stop, "days": days})


def _key(person: Integers, day: Integers) -> Integers:
    """Sorts by person, then by day."""
    return person * (4 * _ALWAYS) + day


def _require(table: pd.DataFrame, what: str, *names: str) -> None:
    if lacking := [name for name in names if name not in table]:
        raise InputError(f"{what} needs a column {lacking[0]}.")
    if table.empty:
        raise InputError(f"{what} has no rows.")
    for name in {"id", "window"} & {*names}:
        _refuse(table, (table[name].isna() | (table[name] == "")).to_numpy(), what, f"{name} is empty")


def _spans(table: pd.DataFrame, what: str, *, open_ended: bool) -> tuple[Integers, Integers]:
    _require(table, what, "start", "end")
    start, end = _days(table, "start", what), _days(table, "end", what, _ALWAYS - 1 if open_ended else None)
    _refuse(table, start > end, what, "start is after end")
    return start, end + 1


def _days(table: pd.DataFrame, name: str, what: str, blank: int | None = None) -> Integers:
    """The days as written, whatever their time zone. Empty cells are refused, unless they stand for `blank`."""
    given = table[name]
    if given.dtype.kind == "M" and not isinstance(given.dtype, pd.ArrowDtype):
        stamps = given.dt.tz_localize(None)
    else:
        stamps = pd.to_datetime(given.astype(str).str[:10], format="%Y-%m-%d", errors="coerce")
    wrong = stamps.isna() & (blank is None or given.notna() & (given != ""))
    _refuse(table, wrong.to_numpy(), what, f"{name} is not a date. Write it as 2021-04-13")
    days = stamps.to_numpy().astype("datetime64[D]")
    return np.where(np.isnat(days), blank or 0, days.astype(np.int64).clip(1 - _ALWAYS, _ALWAYS - 1))


def _refuse(table: pd.DataFrame, wrong: NDArray[np.bool_], what: str, cause: str) -> None:
    if wrong.any():
        raise InputError(f"{what}, {_named(table, np.flatnonzero(wrong))}: {cause}.")


def _named(table: pd.DataFrame, rows: Integers) -> str:
    named = ", ".join(f"{row} (id {str(name)[:40]!r})" for row, name in table["id"].iloc[rows[:_ROWS_NAMED]].items())
    more = f" and {len(rows) - _ROWS_NAMED:,} more" if len(rows) > _ROWS_NAMED else ""
    return f"row{'s' * (len(rows) > 1)} {named}{more}"
