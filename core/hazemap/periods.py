"""Days, months, seasons and years in the region's local calendar."""

import re
from calendar import monthrange
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from typing import Literal
from zoneinfo import ZoneInfo

from hazemap.errors import SettingError

SEASONS = ("DJF", "MAM", "JJA", "SON")
ONE_DAY = timedelta(days=1)
EPOCH = date(1970, 1, 1)
LEAST_SHARE_OF_DAYS = 0.75
"""For a mean to stand for its period, as air-quality rules usually demand."""

PeriodKind = Literal["day", "month", "season", "year"]

_LABEL = re.compile(r"(\d{4})(?:-(DJF|MAM|JJA|SON)|-(\d\d)(?:-(\d\d))?)?", re.ASCII)
_DAY = re.compile(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))", re.ASCII)


@dataclass(frozen=True)
class Period:
    """A run of days, both ends included, labelled `2021-04-13`, `2021-04`, `2021-DJF` or `2021`."""

    label: str
    kind: PeriodKind
    start: date
    end: date

    @classmethod
    def parse(cls, text: str) -> "Period":
        problem = SettingError(f"{text!r} is not a period. Write 2021-04-13, 2021-04, 2021-DJF or 2021.")
        label = text.upper()
        if not (match := _LABEL.fullmatch(label)):
            raise problem
        year, season, month, day = match.groups()
        try:
            if day:
                return cls.of_day(date.fromisoformat(label))
            if month:
                return cls._months(label, "month", int(year), int(month), 1)
            if season:  # DJF takes the previous December
                return cls._months(label, "season", int(year), 3 * SEASONS.index(season) + 2, 3)
            return cls._months(label, "year", int(year), 12, 12)
        except ValueError:
            raise problem from None

    @classmethod
    def of_day(cls, day: date) -> "Period":
        return cls(day.isoformat(), "day", day, day)

    @classmethod
    def around(cls, day: date) -> tuple["Period", "Period", "Period"]:
        """The month, season and year that hold a day."""
        season = f"{day.year + (day.month == 12):04}-{season_of(day.month)}"
        return cls.parse(day.isoformat()[:7]), cls.parse(season), cls.parse(f"{day.year:04}")

    @classmethod
    def _months(cls, label: str, kind: PeriodKind, year: int, last_month: int, count: int) -> "Period":
        end = date(year, last_month, monthrange(year, last_month)[1])
        years_before, first_month = divmod(last_month - count, 12)
        return cls(label, kind, date(year + years_before, first_month + 1, 1), end)

    @property
    def days(self) -> list[date]:
        return days_between(self.start, self.end)


def parse_day(text: str) -> date:
    """A typed date. Only one with the year first leaves no doubt about day and month. Raises ValueError."""
    with suppress(ValueError):
        if match := _DAY.fullmatch(text.strip()):
            return date(*map(int, filter(None, match.groups())))
    raise ValueError(f"{text!r} is not a date. Write it as 2021-04-13")


def day_number(day: date) -> int:
    return (day - EPOCH).days


def season_of(month: int) -> str:
    return SEASONS[month % 12 // 3]


def days_between(start: date, end: date) -> list[date]:
    """Every day from start to end, both included."""
    return [date.fromordinal(ordinal) for ordinal in range(start.toordinal(), end.toordinal() + 1)]


def runs_of(days: Iterable[date], step: int = 1) -> list[tuple[date, date]]:
    """The first and last day of each run of days that lie at most `step` apart."""
    runs: list[tuple[date, date]] = []
    for day in sorted(days):
        first = runs.pop()[0] if runs and (day - runs[-1][1]).days <= step else day
        runs.append((first, day))
    return runs


def in_blocks(days: Iterable[date], origin: date, length: int) -> list[list[date]]:
    """Ordered days, split wherever a block of `length` days begins. One begins on `origin`."""
    return [list(block) for _, block in groupby(days, lambda day: (day - origin).days // length)]


def summarise(days: Sequence[date]) -> str:
    return str(days[0]) if len(days) == 1 else f"{len(days)} days from {min(days)} to {max(days)}"


def utc_window(day: date, timezone: ZoneInfo) -> tuple[datetime, datetime]:
    """When a local day begins and ends, in UTC. It lasts 23 or 25 hours where clocks change."""
    begin, end = (datetime.combine(each, time(), timezone).astimezone(UTC) for each in (day, day + ONE_DAY))
    return begin, end
