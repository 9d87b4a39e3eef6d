"""`hazemap inspect`"""

from pathlib import Path
from typing import Annotated

import typer

from hazemap_service.options import AsJson, print_json


def command(
    file: Annotated[Path, typer.Argument(help="An HDF, netCDF, GRIB or GeoTIFF file.")], as_json: AsJson = False
) -> None:
    """Show what the readers make of a gridded file, after default screening and on its own grid."""
    from hazemap_pipelines.models.evaluation.text import aligned
    from hazemap_pipelines.sources.inspection import inspect_file

    report = inspect_file(file)
    if as_json:
        print_json(report)
        return

    print(f'{report["product"]} ({report["format"]}), read by kind = "{report["kind"]}"\n{report["grid"]}')
    if report["first_time"]:
        print(" to ".join(dict.fromkeys((report["first_time"], report["last_time"]))))
    rows = [("variable", "units", "valid", "mean", "min", "max")]
    for name, figures in report["variables"].items():
        numbers = ("-" if figures[key] is None else f"{figures[key]:.6g}" for key in ("mean", "min", "max"))
        rows.append((name, figures["units"] or "-", f"{figures['valid']:,}", *numbers))  # type: ignore[arg-type]
    print(f"\n{aligned(rows, labels=len(rows[0]))}")
    for note in report["notes"]:
        print(f"\n{note}")
