"""`hazemap fetch`."""

from typing import Annotated

import typer

from hazemap.errors import SettingError
from hazemap_service.logs import logs_are_json
from hazemap_service.options import (
    AsJson,
    Days,
    exit_on,
    grouped,
    print_json,
)


@grouped
def command(
    span: Days,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the files and their sizes; download nothing.")
    ] = False,
    recheck: Annotated[
        bool, typer.Option("--recheck", help="Also ask about old days, for reprocessed or deleted files.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Ask each provider for something small, and say what works.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Download the inputs that the region and period need."""
    from rich.filesize import decimal

    from hazemap_pipelines.fetch.access import check_providers
    from hazemap_pipelines.fetch.run import fetch_inputs

    loaded = span.load()
    if not loaded.settings.fetch:
        raise SettingError('hazemap.toml has no [fetch] table. Add one, with a line such as maiac = "earthdata".')
    if check:
        outcomes = check_providers(loaded)
        if as_json:
            print_json(outcomes)
        else:
            for each in outcomes:
                print(f"{each.state:<11} {each.source:<14} {each.provider:<15} {each.detail}")
        raise typer.Exit(any(each.state == "fails" for each in outcomes))
    days = loaded.days(span.start, span.end)
    report = fetch_inputs(loaded, days, dry_run=dry_run, progress=not logs_are_json(), recheck=recheck)
    if as_json:
        print_json(report)
    else:
        for file in report.files:
            print(f"{file.source:<14} {'?' if file.size is None else decimal(file.size):>10}  {file.name}")
        total = decimal(sum(file.size or 0 for file in report.files))
        count = f"{len(report.files)} file{'' if len(report.files) == 1 else 's'}"
        print(f"{count} to download, about {total}." if dry_run else f"Downloaded {count}, {total}.")
    exit_on(report.failures)
