"""What the catalogue says of one day, mean or forecast."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from hazemap.archive.revisions import revision_of
from hazemap.archive.variables import APPLICABILITY, Variable
from hazemap.errors import NotPublishedError
from hazemap.periods import Period
from hazemap.project import STATIONS

Status = Literal["provisional", "final", "forecast"]
Revision = Annotated[str, Field(pattern=r"^\w*$")]


@dataclass(frozen=True, slots=True)
class DayEntry:
    revision: Revision
    status: Status
    model: str
    fingerprint: str
    """Of the inputs and settings that made this revision."""
    missing: list[str]
    """Sources that delivered nothing for this day."""
    intervals: bool
    delivered: dict[str, str] = field(default_factory=dict)
    """Whether each of the other sources gave its `final` product or a `provisional` one."""
    station_hours: int = 0
    """The valid hours behind the day's station means."""

    @property
    def without_readings(self) -> bool:
        """Whether no monitor reported on the day itself, which makes its map much less certain."""
        return STATIONS in self.missing


@dataclass(frozen=True)
class Edition:
    """One revision of a day, month, season, year or forecast. Its files never change."""

    period: Period
    revision: str
    key: str
    """Of its COG."""
    variables: dict[str, Variable] = field(compare=False)
    """The COG's bands."""
    status: Status
    """A longer period is provisional while any of its published days is."""
    published_days: int
    first_day: date
    last_day: date
    """The first and the last of its published days."""
    days_without_readings: int
    issued: date | None = None
    """Only a forecast has one: the last day whose readings were used."""
    applicability_key: str | None = field(default=None, compare=False)

    @property
    def lead(self) -> int | None:
        return (self.period.start - self.issued).days if self.issued else None

    @property
    def applicability(self) -> "Edition":
        """The area of applicability in this edition's place. It is the present model's, whatever the period."""
        if not (key := self.applicability_key):
            raise NotPublishedError("No area of applicability is published for these maps.")
        variables = {APPLICABILITY.name: APPLICABILITY}
        return replace(self, revision=revision_of(key), key=key, variables=variables)

    @property
    def complete(self) -> bool:
        return self.published_days == (self.period.end - self.period.start).days + 1

    def has(self, variable: str) -> bool:
        """A joint edition of a day also lists the variables of pollutants that lack the day."""
        return variable in self.variables

    def part_with(self, variable: str) -> "Edition":
        """The edition whose days are behind a variable. Only a joint edition has other parts."""
        return self
