"""`hazemap zonal`, and the options that name zones and their people."""

import logging
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import hazemap
from hazemap.errors import NotPublishedError, SettingError
from hazemap.periods import LEAST_SHARE_OF_DAYS
from hazemap_service import options
from hazemap_service.cli.serve import ArchiveLocation

if TYPE_CHECKING:
    import pandas as pd

    from hazemap.analysis.zones import Population, Zones
    from hazemap.archive.reader import Archive

_MOSTLY_COVERED = 0.95

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ZoneOptions:
    project: ArchiveLocation = "."
    pollutant: options.PollutantName = None
    zone: Annotated[list[str] | None, typer.Option("--zone", help="Only this zone. It may be repeated.")] = None
    boundary: Annotated[
        list[str] | None, typer.Option("--boundary", metavar="FILE", help="Zones of your own: vector files, or a glob.")
    ] = None
    name_field: Annotated[
        str | None, typer.Option("--name-field", help="The attribute that names them. Without it, each file is a zone.")
    ] = None
    datum: options.DatumName = "wgs84"
    total: Annotated[bool, typer.Option("--total", help="Add all the zones together as one more.")] = False

    def open(self) -> tuple["Archive", "Zones"]:
        from hazemap.analysis.zones import checked_zones
        from hazemap.project import find_vector_files, pollutant_named
        from hazemap.region import read_zones
        from hazemap.settings import suggestion

        archive, given = hazemap.open(self.project), None
        archive = archive.of(pollutant_named(self.pollutant).name) if self.pollutant else archive
        if self.boundary:
            files = find_vector_files(self.boundary, Path.cwd(), "--boundary")
            given = read_zones(files, self.datum, self.name_field, {})
            if not self.name_field and len(files) == 1:
                log.info("%s is taken as one zone. --name-field makes a zone of each of its features.", files[0].name)
        elif self.name_field or self.datum != "wgs84":
            raise SettingError("--name-field and --datum describe a --boundary. The project's zones have their own.")
        zones = checked_zones(archive, archive.catalogue, given)
        for name in self.zone or ():
            if name not in zones:
                raise SettingError(f"There is no zone {name!r}. {suggestion(name, zones)}")
        return archive, {name: zones[name] for name in self.zone or zones}


@dataclass(frozen=True)
class PopulationOptions:
    population: Annotated[
        list[str] | None,
        typer.Option("--population", metavar="FILE", help="A table by zone, or rasters named by year."),
    ] = None
    counts: Annotated[
        bool | None, typer.Option("--counts/--density", help="People per pixel, or per km2, in rasters.")
    ] = None
    encoding: options.Encoding = None

    def load(self, archive: "Archive", zones: "Zones", years: Iterable[int]) -> "Population":
        from hazemap_pipelines.population import load_population

        files, grid = self.population or (), archive.catalogue.grid
        return load_population(files, zones, grid, years, counts=self.counts, encoding=self.encoding)


def print_table(frame: "pd.DataFrame", archive: "Archive") -> None:
    from hazemap_pipelines.tables.writing import write_csv

    shares = frame.groupby("zone")["covered_share"].mean()
    if len(short := shares[shares < _MOSTLY_COVERED]):
        problem = "%d zones, such as %r, have estimates on only a part of their area. covered_share says how much."
        log.warning(problem, len(short), short.idxmin())
    frame = frame.assign(synthetic=True) if archive.catalogue.description.synthetic else frame
    write_csv(frame, sys.stdout.buffer)


@options.grouped
def command(
    chosen: ZoneOptions,
    residents: PopulationOptions,
    period: Annotated[
        str | None, typer.Option(help="Rank the zones for 2021, 2021-DJF, 2021-04, a day or forecast-1.")
    ] = None,
    start: options.Start = None,
    end: options.End = None,
    rank: Annotated[bool, typer.Option("--rank", help="Rank them for the days from --start to --end.")] = False,
    partial: options.Partial = False,
    threshold: Annotated[
        float | None, typer.Option(min=0, help="For days_above. By default, WHO's daily guideline.")
    ] = None,
) -> None:
    """Print zones' means and their intervals as CSV: ranked for a period, or day by day."""
    from hazemap.analysis.zones import zonal_means, zonal_ranking

    archive, zones = chosen.open()
    catalogue, total = archive.catalogue, chosen.total
    if period:
        if start or end:
            raise SettingError("Give either --period, or --start and --end.")
        catalogue, named, _ = catalogue.spanning(period, period)
        start, end = catalogue.period(named).start, catalogue.period(named).end
    years = range((start or catalogue.first_day).year, (end or catalogue.last_day).year + 1)
    people = residents.load(archive, zones, years)
    if period or rank:
        frame = zonal_ranking(
            archive, zones, period or start, period or end, population=people, total=total, threshold=threshold
        )
        valid, days = frame["valid_days"].max(), frame["days_in_period"].max()
        if valid < LEAST_SHARE_OF_DAYS * days and not partial:
            raise NotPublishedError(
                f"The zones have means on only {valid} of these {days} days, and a period's mean needs three quarters. "
                "Choose a shorter period, or pass --partial for the mean of those days."
            )
        if valid < days:
            log.warning("The means rest on %d of the period's %d days.", valid, days)
    elif threshold is not None:
        raise SettingError("--threshold counts days over a period. Add --period or --rank.")
    else:
        frame = zonal_means(archive, zones, start, end, population=people, total=total)
    print_table(frame, archive)
