"""`hazemap zonal`, and the options that name zones and their people."""

import logging
import sys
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

    from hazemap.analysis.zones import Zones
    from hazemap.archive.reader import Archive

_MOSTLY_COVERED = 0.95

Names = Annotated[list[str] | None, typer.Option("--zone", help="Only this zone. It may be repeated.")]
Boundary = Annotated[
    list[str] | None, typer.Option("--boundary", metavar="FILE", help="Zones of your own: vector files, or a glob.")
]
NameField = Annotated[
    str | None, typer.Option("--name-field", help="The attribute that names them. Without it, each file is a zone.")
]
People = Annotated[
    list[str] | None, typer.Option("--population", metavar="FILE", help="A table by zone, or rasters named by year.")
]
Counts = Annotated[bool | None, typer.Option("--counts/--density", help="People per pixel, or per km2, in rasters.")]
Total = Annotated[bool, typer.Option("--total", help="Add all the zones together as one more.")]

log = logging.getLogger(__name__)


def open_maps(project: str, pollutant: str | None) -> "Archive":
    from hazemap.project import pollutant_named

    archive = hazemap.open(project)
    return archive.of(pollutant_named(pollutant).name) if pollutant else archive


def chosen_zones(
    archive: "Archive",
    names: list[str] | None,
    boundary: list[str] | None,
    name_field: str | None,
    datum: options.DatumName,
) -> "Zones":
    from hazemap.analysis.zones import checked_zones
    from hazemap.project import find_vector_files
    from hazemap.region import read_zones
    from hazemap.settings import suggestion

    given = None
    if boundary:
        given = read_zones(files := find_vector_files(boundary, Path.cwd(), "--boundary"), datum, name_field, {})
        if not name_field and len(files) == 1:
            log.info("%s is taken as one zone. --name-field makes a zone of each of its features.", files[0].name)
    elif name_field or datum != "wgs84":
        raise SettingError("--name-field and --datum describe a --boundary. The project's zones have their own.")
    zones = checked_zones(archive, archive.catalogue, given)
    for name in names or ():
        if name not in zones:
            raise SettingError(f"There is no zone {name!r}. {suggestion(name, zones)}")
    return {name: zones[name] for name in names or zones}


def print_table(frame: "pd.DataFrame", archive: "Archive") -> None:
    from hazemap_pipelines.tables.writing import write_csv

    shares = frame.groupby("zone")["covered_share"].mean()
    if len(short := shares[shares < _MOSTLY_COVERED]):
        problem = "%d zones, such as %r, have estimates on only a part of their area. covered_share says how much."
        log.warning(problem, len(short), short.idxmin())
    frame = frame.assign(synthetic=True) if archive.catalogue.description.synthetic else frame
    flags = {name: frame[name].map({True: "true", False: "false"}) for name in frame.select_dtypes(bool).columns}
    write_csv(frame.assign(**flags), sys.stdout.buffer)


def command(
    project: ArchiveLocation = ".",
    period: Annotated[
        str | None, typer.Option(help="Rank the zones for 2021, 2021-DJF, 2021-04, a day or forecast-1.")
    ] = None,
    start: options.Start = None,
    end: options.End = None,
    rank: Annotated[bool, typer.Option("--rank", help="Rank them for the days from --start to --end.")] = False,
    partial: options.Partial = False,
    pollutant: options.PollutantName = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, help="For days_above. By default, WHO's daily guideline.")
    ] = None,
    zone: Names = None,
    boundary: Boundary = None,
    name_field: NameField = None,
    datum: options.DatumName = "wgs84",
    population: People = None,
    counts: Counts = None,
    encoding: options.Encoding = None,
    total: Total = False,
) -> None:
    """Print zones' means and their intervals as CSV: ranked for a period, or day by day."""
    from hazemap.analysis.zones import zonal_means, zonal_ranking
    from hazemap_pipelines.population import load_population

    archive = open_maps(project, pollutant)
    catalogue, zones = archive.catalogue, chosen_zones(archive, zone, boundary, name_field, datum)
    if period:
        if start or end:
            raise SettingError("Give either --period, or --start and --end.")
        catalogue, named, _ = catalogue.spanning(period, period)
        start, end = catalogue.period(named).start, catalogue.period(named).end
    years = range((start or catalogue.first_day).year, (end or catalogue.last_day).year + 1)
    people = load_population(population or (), zones, catalogue.grid, years, counts=counts, encoding=encoding)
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
