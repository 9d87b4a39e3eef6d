"""`hazemap burden`, and the options that it shares with the report."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hazemap_service import options
from hazemap_service.cli import zonal

if TYPE_CHECKING:
    import pandas as pd

    from hazemap.analysis.risks import Risk
    from hazemap.analysis.zones import Zones
    from hazemap.archive.reader import Archive

BASELINE = typer.Option("--baseline", metavar="FILE", help="A table of a year's deaths, or their rates per 100,000.")


@dataclass(frozen=True)
class Burden(zonal.PopulationOptions):
    risk: Annotated[
        str | None, typer.Option(help="gemm, hrapie-2, who-2021, or one per 10 units, as 1.08,1.06,1.09.")
    ] = None
    counterfactual: Annotated[float | None, typer.Option(help="No risk is counted below this level.")] = None
    scenario: Annotated[
        float | None, typer.Option(help="Also give the deaths avoided if no cell's mean were above this.")
    ] = None
    partial: Annotated[
        bool, typer.Option("--partial", help="Let a mean of under three quarters of a year stand for one.")
    ] = False

    def tables(
        self, archive: "Archive", baseline: Path, zones: "Zones", periods: list[str], **more: Any
    ) -> tuple["Risk", dict[str, "pd.DataFrame"]]:
        """The risk, and each period's `zonal_burden`, which also gets `more`."""
        from hazemap.analysis.burden import zonal_burden
        from hazemap.analysis.risks import risk_of
        from hazemap_pipelines.tables import read_baseline

        risk, catalogue = risk_of(archive.pollutant.name, self.risk, self.counterfactual), archive.catalogue
        years = [catalogue.period(period).end.year for period in periods]
        deaths, people = read_baseline(baseline, zones, self.encoding), self.load(archive, zones, years)
        more |= {"population": people, "risk": risk, "scenario": self.scenario, "partial": self.partial}
        return risk, {period: zonal_burden(archive, period, deaths, zones, **more) for period in periods}


@options.grouped
def command(
    period: Annotated[str, typer.Option(help="A year, such as 2021.")],
    baseline: Annotated[Path, BASELINE],
    burden: Burden,
    chosen: zonal.ZoneOptions,
    level: Annotated[float, typer.Option(help="Of the intervals of deaths and rates.")] = 0.9,
) -> None:
    """Print each zone's attributable deaths in a year, their rate and their intervals as CSV."""
    archive, zones = chosen.open()
    risk, tables = burden.tables(archive, baseline, zones, [period], level=level, total=chosen.total)
    logging.getLogger(__name__).info("The risk is %s %s.", risk, archive.pollutant.units)
    zonal.print_table(tables[period], archive)
