"""Forecasts by name, and which of them are current. The outlook of an issue is a catalogue of its days."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Self, cast

from hazemap.archive.description import Description
from hazemap.archive.editions import DayEntry, Edition
from hazemap.errors import NotPublishedError, SettingError
from hazemap.periods import Period

_FORECAST = re.compile(r"(?:(\d{4}-\d\d-\d\d)-)?forecast-(\d{1,2})", re.ASCII)


@dataclass(frozen=True)
class ForecastSkill:
    """How the kept forecasts of one lead compare with the readings that have since arrived."""

    days: int
    readings: int
    rmse: float
    persistence_rmse: float
    """Of the issue day's reading, taken as the forecast."""
    coverage: float
    """The share of readings within the 90% interval."""


def forecast_named(period: object) -> tuple[int, date | None] | None:
    """The lead and issue day in `forecast-2` or `2021-04-13-forecast-2`. None for any other period."""
    if not (match := _FORECAST.fullmatch(str(period).strip().lower())):
        return None
    return int(match[2]), Period.parse(match[1]).start if match[1] else None


def forecast_label(issued: date, lead: int) -> str:
    return f"{issued}-lead{lead}"


class Outlooks(ABC):
    """The part of a catalogue that finds forecasts."""

    description: Description
    forecasts: dict[date, dict[int, DayEntry]]

    @abstractmethod
    def edition(self, period: str | date) -> Edition: ...

    @abstractmethod
    def _outlook(self, issued: date, leads: tuple[int, ...]) -> Any: ...

    def forecast(self, lead: int, issued: date | None = None) -> Edition:
        """The forecast for `lead` days after an issue day. That of the newest issue is refused once its day is past."""
        if not issued:
            issued = self._newest_issue()
            if lead in self.forecasts[issued] and lead not in self._current_leads(issued):
                raise self._stale(issued, lead)
        if lead not in self.forecasts.get(issued, ()):
            raise NotPublishedError(f"No forecast with lead {lead} was issued on {issued}.")
        return self.outlook(issued).edition(issued + timedelta(lead))

    def outlook(self, issued: date | None = None) -> Self:
        """A catalogue whose days are the forecasts of an issue. By default, the newest's that are not stale."""
        if issued:
            leads = tuple(self.forecasts.get(issued, ()))
        elif not (leads := self._current_leads(issued := self._newest_issue())):
            raise self._stale(issued, max(self.forecasts[issued]))
        return cast(Self, self._outlook(issued, leads))

    def spanning(self, start: str | date | None, end: str | date | None) -> tuple[Self, Any, Any]:
        """This and the same two ends or, if they name forecasts, their outlook and their days."""
        if not (named := [each for each in map(forecast_named, (start, end)) if each]):
            return self, start, end
        if len(named) < bool(start) + bool(end) or named[0][1] != named[-1][1]:
            raise SettingError(f"{start} and {end} must both be estimates, or both forecasts of one issue.")
        first, last = (self.edition(each).period.start if each else None for each in (start, end))
        return self.outlook(named[0][1]), first, last

    def _newest_issue(self) -> date:
        if not (issues := [issued for issued, leads in self.forecasts.items() if leads]):
            raise NotPublishedError("No forecast is published. Set [forecast] days in hazemap.toml, and run again.")
        return max(issues)

    def _current_leads(self, issued: date) -> tuple[int, ...]:
        passed = (self.description.present_day() - issued).days
        return tuple(lead for lead in self.forecasts[issued] if lead >= passed)

    @staticmethod
    def _stale(issued: date, lead: int) -> NotPublishedError:
        return NotPublishedError(
            f"The newest forecast-{lead} was for {issued + timedelta(lead)}, which is past. "
            f"It is kept as the period {issued}-forecast-{lead}."
        )
