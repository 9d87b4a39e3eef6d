"""One variable of a model through time, across files: which planes make up a day."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hazemap.grid import Grid
from hazemap_pipelines.sources.base import Survey
from hazemap_pipelines.sources.files.band import Band
from hazemap_pipelines.sources.geometry import coverage
from hazemap_pipelines.sources.gridded import Plane
from hazemap_pipelines.sources.naming import DAY

Part = tuple[Plane, Plane | None]
"""A plane, and the earlier one to subtract where a total runs on."""
Moment = tuple[Part, ...]
"""A variable at one time. It has several parts where files tile the region."""


class _Run(NamedTuple):
    """Planes of one band, in order of time."""

    survey: Survey
    band: Band
    reach: int
    cadence: int
    preliminary: frozenset[int]
    times: Sequence[int]
    starts: Sequence[int]
    steps: Sequence[int]


class _Offer(NamedTuple):
    rank: tuple[int, bool]
    start: int
    reach: int
    plane: Plane


def cadence_of(times: Sequence[int]) -> int:
    """The shortest step between times, or 0 if there is one time."""
    steps = np.diff(np.sort(times))
    return int(steps[steps > 0].min()) if steps.any() else 0


def fills_window(times: Sequence[int], begin: int, end: int, cadence: int) -> bool:
    """Whether sorted times within [begin, end) leave no step out."""
    edges = [begin - 1, *times, end]
    return bool(times) and all(later - earlier <= cadence for earlier, later in pairwise(edges))


class Series:
    def __init__(self, layers: Iterable[tuple[Survey, Band, int]], grid: Grid) -> None:
        """`layers` are bands with their files and cadences."""
        self._by_day: dict[int, list[_Run]] = defaultdict(list)
        firsts, layers = list[int](), list(layers)
        # Files that each hold one hour of every day are no daily means.
        daily = [time for _, band, cadence in layers if cadence == DAY for time in (band.times or ())[:2]]
        interleaved = min(cadence_of(daily) or DAY, DAY)
        for survey, band, own_cadence in layers:
            cadence = interleaved if own_cadence == DAY else own_cadence
            if band.times and (reach := coverage(band.geometry, grid)):
                rows = sorted(zip(band.times, band.starts or band.times, band.steps, strict=True))
                columns = zip(*rows, strict=True)
                run = _Run(survey, band.without_times(), reach, cadence, frozenset(band.preliminary), *columns)
                for day in range(run.times[0] // DAY, run.times[-1] // DAY + 1):
                    self._by_day[day].append(run)
                firsts += run.times[:2]
        self.cadence = cadence_of(firsts) or DAY

    def within(self, begin: int, end: int) -> "Excerpt":
        """The planes in [begin, end)."""
        near = {id(run): run for day in range(begin // DAY, end // DAY + 1) for run in self._by_day.get(day, ())}
        runs = []
        for run in near.values():
            if run.times[(part := slice(bisect_left(run.times, begin), bisect_left(run.times, end)))]:
                runs.append(run._replace(times=run.times[part], starts=run.starts[part], steps=run.steps[part]))
        return Excerpt(runs, self.cadence)


@dataclass(frozen=True)
class Excerpt:
    """About a day of a series."""

    runs: list[_Run]
    usual_cadence: int

    @property
    def surveys(self) -> list[Survey]:
        return [run.survey for run in self.runs]

    def is_exactly(self, times: range, *, summed: bool) -> bool:
        """Whether it has each time once and nothing else, so that there is nothing to choose or subtract."""
        if [time for run in self.runs for time in run.times] != list(times):
            return False
        starts = range(times.start - times.step, times.stop - times.step, times.step)
        return not summed or [start for run in self.runs for start in run.starts] == list(starts)

    @cached_property
    def _offers(self) -> dict[int, list[_Offer]]:
        """Final before preliminary before forecast, hours before daily means, then the later run and wider file."""
        offers = defaultdict(list)
        for survey, band, reach, cadence, preliminary, *columns in self.runs:
            for time, start, step in zip(*columns, strict=True):
                rank = (0 if band.forecast else 1 if step in preliminary else 2), cadence < DAY
                offers[time].append(_Offer(rank, start, reach, Plane(survey, band, step)))
        for rivals in (rivals for rivals in offers.values() if len(rivals) > 1):
            rivals.sort(key=lambda offer: (offer.rank, offer.start, offer.reach.bit_count()), reverse=True)
        return dict(offers)

    def times(self, begin: int, end: int, cadence: int | None) -> list[int]:
        """Its times, or none if a step of [begin, end) is missing. Without a cadence, the files' own counts."""
        times = sorted({time for run in self.runs for time in run.times if not (cadence and time % cadence)})
        cadence = cadence or max((run.cadence or self.usual_cadence for run in self.runs), default=0)
        return times if cadence <= DAY and fills_window(times, begin, end, cadence) else []

    def at(self, time: int) -> Moment:
        return _tiling((offer, None) for offer in self._offers.get(time, ()))

    def gain(self, time: int, length: int) -> Moment:
        """What accumulated in the `length` seconds up to `time`; empty if that is unknown."""
        found: list[tuple[_Offer, Plane | None]] = []
        for offer in self._offers.get(time, ()):
            if offer.start == time - length:
                found.append((offer, None))
            elif offer.start < time - length:
                for earlier in self._offers.get(time - length, ()):
                    if (earlier.start, earlier.plane.band.geometry) == (offer.start, offer.plane.band.geometry):
                        found.append((offer, earlier.plane))
                        break
        return _tiling(found)


def _tiling(offers: Iterable[tuple[_Offer, Plane | None]]) -> Moment:
    """The best offer, and those that reach where it does not."""
    parts, covered = [], 0
    for offer, earlier in offers:
        if not covered or (offer.reach is not covered and offer.reach & ~covered):
            parts.append((offer.plane, earlier))
            covered = covered | offer.reach if covered else offer.reach
    return tuple(parts)
