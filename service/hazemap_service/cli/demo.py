from pathlib import Path
from typing import Annotated

import typer

from hazemap_service import options


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the project.")] = Path("demo"),
    serve: Annotated[bool, typer.Option(help="Serve the maps at the end.")] = True,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: options.WorkerCount = None,
) -> None:
    """Write a synthetic Beijing-Tianjin-Hebei project in the providers' formats, run every stage, and serve it."""
    import hazemap
    from hazemap.project import Project
    from hazemap_pipelines.production.run import run_project
    from hazemap_pipelines.synthetic.scene import write_project
    from hazemap_service.cli.run import print_report

    print("All data in this demo are synthetic. Its figures say nothing about accuracy in the real world.", flush=True)
    with options.start_workers(workers) as pool:
        project = Project.load(
            write_project(folder, workers=pool, pollutants=("pm25", "no2", "o3"), aqi="china", forecast_days=3)
        )
        report = run_project(project, project.days(), pool)
    print_report(project, report)
    options.exit_on(report.failures)
    if serve:
        from hazemap_service.api import server

        server.serve(hazemap.open(project.root), port=port)
