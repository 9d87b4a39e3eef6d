"""The periods and variables that an export holds."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

from hazemap.archive.captions import caveats, facts, published_span, stands_for_its_period
from hazemap.archive.catalogue import LATEST, Catalogue, Edition
from hazemap.archive.joint import subject_of
from hazemap.archive.reader import Archive
from hazemap.archive.variables import CHUNK, Variable, band_numbers
from hazemap.errors import NotPublishedError, SettingError, listed
from hazemap.periods import Period, in_blocks, summarise
from hazemap_service.export.request import Request

_VALUES_PER_READ = 4_000_000


@dataclass(frozen=True)
class Selection:
    """One mean, or consecutive days of which at least one is published."""

    archive: Archive
    catalogue: Catalogue
    names: list[str]
    """Of the variables that were asked for."""
    periods: list[Period]
    editions: dict[Period, Edition]
    """Of the periods that are published."""

    @classmethod
    def of(cls, archive: Archive, request: Request) -> "Selection":
        """An open end of a range stops where the archive does."""
        names, start, end = request.names, request.start, request.end
        catalogue = archive.catalogue_for(
            [request.layer or archive.pollutant.name] if request.format == "png" else names
        )
        if request.period is not None or not (request.is_range or request.format in ("netcdf", "table")):
            edition = catalogue.edition(LATEST if request.period is None else request.period)
            catalogue = catalogue.outlook(edition.issued) if edition.issued else catalogue
            return cls(archive, catalogue, names, [edition.period], {edition.period: edition})
        if start and end and start > end:
            raise SettingError(f"--start ({start}) is after --end ({end}). Swap them.")
        periods = [Period.of_day(day) for day in catalogue.every_day(start, end)]
        editions = {period: catalogue.edition(period.label) for period in periods if period.start in catalogue.days}
        return cls(archive, catalogue, names, periods, editions)

    @property
    def first(self) -> Edition:
        return next(iter(self.editions.values()))

    @property
    def daily(self) -> bool:
        return self.first.period.kind == "day"

    def spans(self, cells: int) -> list[tuple[date, date]]:
        """First and last day of each read: a chunk of the cube, or for more cells than fit, one day's COG."""
        origin, length = self.catalogue.cube_start or date.min, CHUNK[0] if cells * CHUNK[0] <= _VALUES_PER_READ else 1
        return [(days[0], days[-1]) for days in in_blocks((each.start for each in self.periods), origin, length)]

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The named ones, or else all that any of the periods has."""
        known, names = self.first.variables, self.names
        band_numbers(known, names)
        held = [name for name in known if any(edition.has(name) for edition in self.editions.values())]
        if absent := [name for name in names if name not in held]:
            raise NotPublishedError(f"{absent[0]} is not published for this period, though other variables are.")
        return {name: known[name] for name in names or held}

    def refuse_partial_mean(self) -> None:
        if not stands_for_its_period(edition := self.first):
            period = edition.period
            raise NotPublishedError(
                f"Only {edition.published_days} of the {len(period.days)} days of {period.label} are published "
                f"({published_span(edition)}), and the mean of a {period.kind} needs three quarters. "
                "Choose a shorter --period, or pass --partial for the mean of those days."
            )

    def caveats(self) -> list[str]:
        """What someone who relies on these periods should know."""
        notes = []
        if unpublished := [period for period in self.periods if period not in self.editions]:
            notes.append(
                f"{len(unpublished)} of {len(self.periods)} days are unpublished, first {unpublished[0].label}."
            )
        subjects = {subject_of(name): name for name in self.names or self.first.variables if subject_of(name)}
        for subject, name in subjects.items():
            if lacking := [period.start for period, edition in self.editions.items() if not edition.has(name)]:
                notes.append(f"{subject} is unpublished for {summarise(lacking)}.")
        if len(self.editions) == 1:
            notes += [f"{note}." for note in caveats(self.first)]
        elif days := [period.start for period, edition in self.editions.items() if edition.days_without_readings]:
            notes.append(f"Made without monitor readings: {summarise(days)}.")
        if provisional := [
            period.label for period, edition in self.editions.items() if edition.status == "provisional"
        ]:
            notes.append(f"Provisional, so a later run may revise it: {listed(provisional, 1)}.")
        return notes


def edition_attributes(edition: Edition) -> dict[str, str]:
    """As text, for a file's tags."""
    return {name: str(value).lower() if name == "complete" else str(value) for name, value in facts(edition).items()}
