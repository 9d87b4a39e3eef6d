"""Air-quality indices from daily statistics: the highest of the pollutants' sub-indices, and whose it is."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import reduce
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike, NDArray

from hazemap.archive.variables import NODATA, Packed, Values, Variable
from hazemap.errors import SettingError
from hazemap.pollutants import POLLUTANTS
from hazemap.standards import SLACK, STANDARDS, Class, Classification, Limits

_COLORS = (
    "#d55e00",
    "#e69f00",
    "#0072b2",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
)  # Okabe and Ito's, for colour-blind readers
LEADING = tuple((code, each.name, each.label, _COLORS[code]) for code, each in enumerate(POLLUTANTS.values()))
"""The code, name, label and colour of each pollutant that can lead."""
_CODES = {name: code for code, name, *_ in LEADING}

PackedOf = Callable[[str], Packed]
"""A pollutant's values by its name. They are asked for in turn, so the later ones may still be on their way."""


@dataclass(frozen=True)
class Breakpoints:
    """One edition of an index's tables."""

    classification: Classification
    limits: Mapping[str, Limits]
    """By pollutant, for those that it gives a sub-index."""
    levels: tuple[int, ...]
    """The index at each breakpoint. A sub-index stays at that of its pollutant's last one."""
    rounds_up: bool = False
    """China's bands join, and the index is rounded up. Others' begin a step higher, and round to the nearest."""
    start: date = date.min

    @classmethod
    def of(cls, standard: str, levels: tuple[int, ...], **rest: Any) -> "Breakpoints":
        limits = {name: each.limits.get(standard, Limits(())) for name, each in POLLUTANTS.items()}
        return cls(
            STANDARDS[standard].daily, {name: each for name, each in limits.items() if each.daily}, levels, **rest
        )

    def compute(self, values: Mapping[str, ArrayLike]) -> tuple[Values, Values]:
        """The index and the code of the leading pollutant. Both are NaN where any of the values is."""
        highest, leading = np.array(-1.0), np.array(np.nan, np.float32)
        for name, concentrations in values.items():
            sub_index = self._sub_index(np.asarray(concentrations, np.float64), self.limits[name])
            leading = np.where(sub_index > highest, np.float32(_CODES[name]), leading)
            highest = np.maximum(highest, sub_index)
        return self._rounded(highest, leading)

    def look_up(self, variables: Sequence[Variable], read: PackedOf, results: Iterable[int]) -> list[Packed]:
        """Some of the same two, packed, from packed values."""
        ranks, tables = self._tables(tuple(variables))
        ranked = (own.take(read(each.name), mode="wrap") for own, each in zip(ranks, variables, strict=True))
        highest = reduce(lambda one, other: np.maximum(one, other, out=one), ranked)
        return [tables[result].take(highest) for result in results]

    @cached(LRUCache(16), lambda self, variables: (id(self), variables), Lock())
    def _tables(self, variables: tuple[Variable, ...]) -> tuple[NDArray[np.uint32], Packed]:
        """The rank of every packed value's sub-index among those of all the pollutants, and each rank's results."""
        packed, backwards = np.arange(NODATA + 1, dtype=np.uint16), variables[::-1]  # the first wins a tie
        every = np.ravel(
            [self._sub_index(each.unpack(packed).astype(float), self.limits[each.name]) for each in backwards]
        )
        order, ranks = every.argsort(kind="stable"), np.empty(len(every), np.uint32)
        ranks[order] = np.arange(len(every))
        codes = np.array([_CODES[each.name] for each in backwards], np.float32).repeat(len(packed))
        results = np.nan_to_num(self._rounded(every[order], codes[order]), nan=NODATA).astype(np.uint16)
        return ranks.reshape(len(variables), -1)[::-1], results

    def _rounded(self, highest: NDArray[np.float64], leading: Values) -> tuple[Values, Values]:
        index = np.ceil(highest) if self.rounds_up else np.floor(highest + 0.5 + 1e-9)
        return index.astype(np.float32), np.where(np.isnan(index), np.float32(np.nan), leading)

    def _sub_index(self, values: NDArray[np.float64], limits: Limits) -> NDArray[np.float64]:
        points = [(0.0, 0), *zip((*limits.daily, *limits.beyond), self.levels, strict=False)]
        values = self.classification.rounded(values, limits.step)
        if self.rounds_up:
            values = values - SLACK
        else:
            points = sorted([*points, *((limit + limits.step, level + 1) for limit, level in points[1:-1])])
        return np.asarray(np.interp(values, *np.transpose(points)))


@dataclass(frozen=True)
class Index:
    title: str
    editions: tuple[Breakpoints, ...]
    """From the oldest. They share their pollutants, levels and colours."""
    caveat: str = ""

    @property
    def classes(self) -> tuple[Class, ...]:
        """Of the index's own values."""
        newest = self.editions[-1]
        named = Classification(self.title, newest.classification.labels, newest.classification.colors, "half-up")
        return named.classes(newest.levels[: len(named.labels) - 1], step=1)

    def pollutants(self, available: Iterable[str]) -> tuple[str, ...]:
        """Those of the available ones that have a sub-index."""
        available, usable = set(available), self.editions[-1].limits
        if used := tuple(name for name in usable if name in available):
            return used
        raise SettingError(f"aqi: {self.title} needs at least one of {', '.join(usable)} among the pollutants.")

    def note(self, available: Iterable[str]) -> str:
        """Which sub-indices it rests on, and which it lacks."""
        used = self.pollutants(available)
        unmapped = [name for name in self.editions[-1].limits if name not in used]
        sentences = [f"{self.title}, from the sub-indices of {_labels(used)}."]
        sentences += [f"Not mapped, and left out: {_labels(unmapped)}."] * bool(unmapped)
        return " ".join([*sentences, self.caveat]).strip()

    def compute(self, values: Mapping[str, ArrayLike], day: date | ArrayLike) -> tuple[Values, Values]:
        """The index, and the code in `LEADING` of the pollutant that sets it, by the edition in force on `day`.

        `values` are in each pollutant's units. `day` may be an array of dates that broadcasts against them.
        Both results are NaN where any pollutant that the index uses is.
        """
        used = {name: values[name] for name in self.pollutants(values)}
        index, leading = self._in_force(day, lambda edition: edition.compute(used))
        return index, leading

    def look_up(
        self, variables: Mapping[str, Variable], read: PackedOf, day: date | ArrayLike, results: Sequence[int]
    ) -> Sequence[Packed]:
        """The same, many times quicker, from and to packed values. `results` are 0 for the index and 1 for the code."""
        used = [variables[name] for name in self.pollutants(variables)]
        return self._in_force(day, lambda edition: edition.look_up(used, read, results))

    def _in_force(
        self, day: date | ArrayLike, results_of: Callable[[Breakpoints], Sequence[NDArray[Any]]]
    ) -> Sequence[NDArray[Any]]:
        starts = np.array([edition.start for edition in self.editions], "datetime64[D]")
        in_force = np.searchsorted(starts, np.asarray(day, "datetime64[D]"), "right") - 1
        first, *later = np.unique(in_force).tolist() or [0]
        results = results_of(self.editions[first])
        for number in later:
            results = list(np.where(in_force == number, results_of(self.editions[number]), results))
        return results


def _labels(names: Iterable[str]) -> str:
    return ", ".join(POLLUTANTS[name].label for name in names)


_CHINA_LEVELS = (50, 100, 150, 200, 300, 400, 500)
INDICES = {
    "china": Index(
        "China's AQI (HJ 633)",
        (
            Breakpoints.of("china-2012", _CHINA_LEVELS, rounds_up=True),
            Breakpoints.of("china-2026", _CHINA_LEVELS, rounds_up=True, start=date(2026, 3, 1)),
        ),
        "Ozone counts by its 8-hour mean alone.",
    ),
    "us-epa-2024": Index(
        "US AQI (2024)",
        (Breakpoints.of("us-epa-2024", (50, 100, 150, 200, 300, 500)),),
        "Those of NO2, SO2, CO and 1-hour ozone need hourly or 8-hour values, and are left out.",
    ),
    "india": Index(
        "India's National AQI",
        (Breakpoints.of("india", (50, 100, 200, 300, 400, 500)),),
        "That of CO needs 8-hour values, and is left out, as are NH3 and lead. Ozone counts by its 8-hour mean alone. "
        "An official index needs three pollutants, one of them PM.",
    ),
}
