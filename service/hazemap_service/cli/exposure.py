"""`hazemap exposure`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from hazemap.errors import SettingError
from hazemap_service.cli.serve import ArchiveLocation
from hazemap_service.options import DatumName, Encoding, Overwrite, Partial


def command(
    cohort: Annotated[Path, typer.Argument(help="A table of id, lon, lat, start and end: a row for each address.")],
    output: Annotated[Path, typer.Argument(help="The file to write: .csv or .parquet.")],
    project: ArchiveLocation = ".",
    windows: Annotated[Path | None, typer.Option(help="A table of id, window, start and end.")] = None,
    lags: Annotated[str | None, typer.Option(metavar="0-7", help="Days before the cohort's column date.")] = None,
    buffer: Annotated[float, typer.Option(metavar="KM", help="Average within this radius of each address.")] = 0,
    encoding: Encoding = None,
    datum: DatumName = "wgs84",
    variables: Annotated[str | None, typer.Option(metavar="A,B", help="Only these pollutants.")] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="pm25=35,...", help="For days above. WHO's daily guideline by default.")
    ] = None,
    partial: Partial = False,
    overwrite: Overwrite = False,
) -> None:
    """Write each person's mean exposure, with its interval, from the addresses of a cohort."""
    from hazemap.analysis.exposure import Assessment
    from hazemap.archive.reader import Archive
    from hazemap_service.export.exposure import write_exposure

    names = variables.lower().replace(",", " ").split() if variables else None
    limits, days = None if threshold is None else _thresholds(threshold), None if lags is None else _lags(lags)
    assessment = Assessment(Archive.open(project), names, limits, buffer, datum, days, partial=partial)
    for path in write_exposure(
        assessment, cohort, windows, output.expanduser(), overwrite=overwrite, encoding=encoding
    ):
        print(path)


def _lags(text: str) -> list[int]:
    runs = [re.fullmatch(r" *(\d{1,3})(?: *[-–:] *(\d{1,3}))? *", part) for part in text.split(",")]
    lags = [range(int(run[1]), int(run[2] or run[1]) + 1) if run else () for run in runs]
    if not all(lags):
        raise SettingError(f"--lags {text!r} is no list of days. Write it as --lags 0-7 or --lags 0,1,7.")
    return [lag for run in lags for lag in run]


def _thresholds(text: str) -> float | dict[str, float]:
    try:
        if "=" not in text:
            return float(text)
        return {name.strip(): float(limit) for name, limit in (part.split("=") for part in text.lower().split(","))}
    except ValueError:
        raise SettingError(f"--threshold {text!r} is no number. Write it as 35, or as pm25=35,no2=50.") from None
