from typing import TYPE_CHECKING, Annotated

import typer

from hazemap.errors import HazemapError
from hazemap.pollutants import POLLUTANTS
from hazemap_service import options

if TYPE_CHECKING:
    from hazemap_pipelines.production.status import ProjectStatus

RECENT_DAYS = 21


@options.grouped
def command(
    span: options.Days,
    verify: Annotated[bool, typer.Option("--verify", help="Also check every stored file, of all days.")] = False,
    workers: options.WorkerCount = None,
    as_json: options.AsJson = False,
) -> None:
    """Show each day's map and inputs; by default the last 21 days. Exits with 1 if something needs attention."""
    from hazemap_pipelines.production.status import project_status

    loaded = span.load()
    days = loaded.days(span.start, span.end)
    damage = []
    if verify:
        from hazemap_pipelines.production.repair import verify_project

        with options.start_workers(workers) as pool:
            damage = verify_project(loaded, pool)
    try:
        status = project_status(loaded, days if span.start else days[-RECENT_DAYS:])
    except HazemapError:
        options.exit_on(damage)
        raise
    status.problems.extend(damage)
    if verify and not damage:
        status.notes.append("No stored file is damaged.")
    if as_json:
        options.print_json(status)
    else:
        _print_table(status)
    if status.problems:
        raise typer.Exit(1)


def _print_table(status: "ProjectStatus") -> None:
    print(status.name + (" (synthetic data)" if status.synthetic else ""))
    for number, (name, own) in enumerate(status.pollutants.items()):
        label = "\n" * bool(number) + f"{POLLUTANTS[name].label}. " * ([*status.pollutants] != ["pm25"])
        newest, model = own.newest or "none", own.model or "none"
        print(f"{label}Published days: {own.published_days}. Newest: {newest}. Model: {model}.\n")
        header = ["day", "map", *own.days[0].inputs]
        for cells in [header, *([str(row.day), row.map, *row.inputs.values()] for row in own.days)]:
            padded = (cell.ljust(max(len(title) + 2, 13)) for cell, title in zip(cells, header, strict=True))
            print("".join(padded).rstrip())
        if own.forecast_issued:
            print(f"\nThe newest forecast is for the days after {own.forecast_issued}.")
        for lead, skill in own.forecast_skill.items():
            print(
                f"Lead {lead}: RMSE {skill.rmse:.3g}, persistence {skill.persistence_rmse:.3g}. "
                f"In the 90% interval: {skill.coverage:.0%}. Days scored: {skill.days}."
            )
    for note in status.notes:
        print(f"note: {note}")
    for problem in status.problems:
        print(f"problem: {problem}")
