"""The names of forecasts, and their skill."""

import re
from dataclasses import dataclass
from datetime import date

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
