"""`hazemap example`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from hazemap_service.logs import logs_are_json
from hazemap_service.options import exit_on


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The example: mexico-city.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the project.")],
    url: Annotated[
        str, typer.Option(help="GitHub's raw files, or a mirror of them.")
    ] = "https://raw.githubusercontent.com",
) -> None:
    """Download a real example's inputs, and write its project."""
    from hazemap_pipelines.fetch.example import fetch_example

    report = fetch_example(name, folder, url, progress=not logs_are_json())
    exit_on(report.failures)
    print(f"The example is complete. Map it with: hazemap run --project {shlex.quote(str(folder))}")
