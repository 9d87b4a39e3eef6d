"""The result of screening: the daily means, what tells a change in them, and what was removed."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING

from hazemap.errors import listed

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

RULES = {
    "not_a_number": "were not numbers",
    "daily_mean": "were daily means, which do not give a highest 8-hour mean",
    "undated": "had no date",
    "flagged": "were flagged invalid by the provider",
    "outside": "lay outside the period or region",
    "sentinel": "were codes for a missing value",
    "impossible": "were impossible values",
    "duplicate": "were duplicates",
    "stuck": "came from a stuck instrument",
    "short_day": "fell on days with too few hours",
}


@dataclass
class ScreeningReport:
    """`counts` holds `readings`, the readings that each of `RULES` removed, and counts of daily means."""

    pollutant_label: str
    counts: Counter[str] = field(default_factory=Counter)
    lacking_coordinates: list[str] = field(default_factory=list)
    without_pollutant: list[str] = field(default_factory=list)
    """The networks that measure only other pollutants."""

    def log(self) -> None:
        counts = self.counts
        causes = RULES | {
            "colocated": "daily means were merged with those of co-located instruments",
            "low_cost": "daily means are from low-cost sensors",
            "excluded": "daily means were left out by exclude",
            "other_tables": f"sheets or tables had no dated {self.pollutant_label}, and gave no readings",
        }
        lines = [
            f"Stations: {counts['readings']:,} readings of {self.pollutant_label} gave "
            f"{counts['station_days']:,} daily values at {counts['stations']:,} stations.",
            *(f"{counts[rule]:>12,} {cause}" for rule, cause in causes.items() if counts[rule]),
        ]
        log.info("%s", "\n".join(lines))
        if self.without_pollutant:
            level = logging.INFO if counts["readings"] else logging.WARNING
            hint = "If it is there, name it in columns, and see that where keeps its rows."
            log.log(level, "No %s is in %s. %s", self.pollutant_label, listed(self.without_pollutant), hint)
        if counts["short_day"] and not counts["station_days"] and not self.lacking_coordinates:
            log.warning('No day has enough hours. Lower min_hours or, if rows are daily means, set interval = "day".')
        if lacking := self.lacking_coordinates:
            log.warning(
                "Stations without coordinates (%d): %s. Add them to a list of sites, and name its file or workbook in "
                "sites (--sites).",
                len(lacking),
                listed(lacking),
            )


@dataclass(frozen=True)
class StationDays:
    fingerprints: dict[date, str]
    """A hash of each day's means and coordinates. Days without any are left out."""
    counts: dict[date, int]
    failures: list[str]
    """One message for each truncated or corrupt file."""
    hours: dict[date, int]
    """The valid hours behind each day's means."""
    listed_hours: dict[date, int] = field(default_factory=dict)
    """The same with the hours that are blank or not used. They fall only when a file is deleted or cut short."""
    by_network: list[dict[date, int] | None] = field(default_factory=list)
    """How many of each network's monitors gave a mean on each day, excluded or not. None for one that is not used."""
    reference_counts: dict[date, int] = field(default_factory=dict)
    """As `counts`, without low-cost sensors."""


@dataclass(frozen=True)
class StationData:
    daily: "pd.DataFrame"
    """`station, date, lon, lat`, the pollutant, `hours, standard_conditions, low_cost, network` and `LAST_HOURS`.

    Ordered by station and then date. `network` is one of the project's `network_names`.
    """
    days: StationDays
    report: ScreeningReport
    names: dict[str, str]
    """What people call the stations of `daily`, for those whose files or lists say more than the id."""

    @property
    def failures(self) -> list[str]:
        return self.days.failures
