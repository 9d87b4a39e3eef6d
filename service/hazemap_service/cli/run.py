from typing import TYPE_CHECKING, Annotated

import typer

from hazemap.periods import summarise
from hazemap.pollutants import POLLUTANTS
from hazemap_service import options
from hazemap_service.cli.train import print_validation

if TYPE_CHECKING:
    from hazemap.project import Project
    from hazemap_pipelines.production.run import RunReport


@options.grouped
def command(
    shared: options.Shared,
    reprocess: options.Reprocess = False,
    fetch: Annotated[bool, typer.Option(help="Download first, if the project has a fetch table.")] = True,
) -> None:
    """Run every stage that is out of date, and nothing else. It trains when there is no model for the season."""
    from hazemap_pipelines.production.run import run_project

    project = shared.load()
    with shared.start_workers() as pool:
        report = run_project(project, project.days(shared.start, shared.end), pool, reprocess=reprocess, fetch=fetch)
    if shared.as_json:
        options.print_json(report)
    else:
        print_report(project, report)
    options.exit_on(report.failures)


def print_report(project: "Project", report: "RunReport") -> None:
    from hazemap_pipelines.production.pollutants import merged

    if report.features:
        print(f"Built features for {summarise(report.features)}.")
    for name, run in report.pollutants.items():
        own = project.select(name)
        label = f"{own.pollutant.label}: " * (len(project.pollutants) > 1)
        if run.trained:
            print_validation(own, {"model": run.trained})
        if run.published:
            print(f"{label}Published {summarise(run.published)}.")
        if run.forecast_issued:
            print(f"{label}Issued the forecast for the days after {run.forecast_issued}.")
    if not report.published and not any(run.forecast_issued for run in report.pollutants.values()):
        print("Nothing new to publish.")
    older = {POLLUTANTS[name]: run.older_maps for name, run in report.pollutants.items()}
    for note in merged({pollutant: [str(maps)] if maps else [] for pollutant, maps in older.items()}):
        print(note)
