"""What to export. Options that contradict each other are refused, never ignored."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from hazemap.errors import SettingError
from hazemap_service.options import Box, DatumName, Encoding, End, Overwrite, Partial, Start, parse_box

_MAP = "Map (.png)"
_FORMATS = {".tif": "cog", ".tiff": "cog", ".nc": "netcdf", ".csv": "table", ".parquet": "table", ".png": "png"}
_AREAS = ("box", "boundary", "zone")
_FORMATS_OF_OPTION = {
    "points": {"table"},
    "datum": {"table"},
    "encoding": {"table"},
    "variables": {"cog", "netcdf", "table"},
    **{name: {"cog", "netcdf", "png"} for name in _AREAS},
    **{name: {"png"} for name in ("layer", "scale", "colormap", "range", "title", "language")},
}


@dataclass(frozen=True)
class Request:
    """The options of `hazemap export`, under their own names."""

    output: Annotated[Path, typer.Argument(help="The file to write: .tif (COG), .nc, .csv, .parquet or .png.")]
    _: KW_ONLY
    period: Annotated[
        str | None, typer.Option(help="A day (2021-04-13, latest), a mean (2021-04, 2021-DJF, 2021) or forecast-1.")
    ] = None
    partial: Partial = False
    start: Start = None
    end: End = None
    variables: Annotated[str | None, typer.Option(metavar="A,B", help="Only these, of any pollutants or aqi.")] = None
    points: Annotated[Path | None, typer.Option(help="For .csv and .parquet: a table with id, lon and lat.")] = None
    encoding: Encoding = None
    datum: DatumName = "wgs84"
    overwrite: Overwrite = False
    box: Box = None
    boundary: Annotated[Path | None, typer.Option(help="Clip to a file's polygons.")] = None
    zone: Annotated[str | None, typer.Option(help="Clip to a zone of the project.")] = None
    layer: Annotated[str | None, typer.Option(help="Such as no2 or aqi; pm25 by default.", rich_help_panel=_MAP)] = None
    scale: Annotated[str | None, typer.Option(help="A scale, such as china-2026.", rich_help_panel=_MAP)] = None
    colormap: Annotated[str | None, typer.Option(help="Of the continuous scale.", rich_help_panel=_MAP)] = None
    range: Annotated[
        str | None, typer.Option(metavar="MIN,MAX", help="Of the continuous scale.", rich_help_panel=_MAP)
    ] = None
    title: Annotated[str | None, typer.Option(help="The project's name by default.", rich_help_panel=_MAP)] = None
    language: Annotated[Literal["en", "zh"] | None, typer.Option(help="English by default.", rich_help_panel=_MAP)] = (
        None
    )

    def __post_init__(self) -> None:
        if self.output.suffix.lower() not in _FORMATS:
            raise SettingError(f"{self.output} names no format. End it in .tif, .nc, .csv, .parquet or .png.")
        for name, formats in _FORMATS_OF_OPTION.items():
            if getattr(self, name) != getattr(Request, name) and self.format not in formats:
                suffixes = ", ".join(suffix for suffix, kind in _FORMATS.items() if kind in formats)
                raise SettingError(f"--{name} does not apply to {self.output.name}. It is for {suffixes} files.")
        if self.format == "table" and not self.points:
            raise SettingError("A CSV or Parquet export needs --points FILE, a table with lon, lat and optionally id.")
        if self.period is not None and self.is_range:
            raise SettingError("Give either --period, or --start and --end.")
        if sum(getattr(self, name) is not None for name in _AREAS) > 1:
            raise SettingError("Give only one of --box, --boundary and --zone.")
        if self.box is not None:
            west, south, east, north = box = parse_box(self.box)
            if not (-180 <= west < east <= 180 and -90 <= south < north <= 90):
                raise SettingError(f"--box {list(box)} is not west, south, east, north in degrees.")

    @property
    def format(self) -> str:
        return _FORMATS[self.output.suffix.lower()]

    @property
    def names(self) -> list[str]:
        """Those in `variables`."""
        return [name.strip().lower() for name in self.variables.strip(", ").split(",")] if self.variables else []

    @property
    def limits(self) -> tuple[float, float] | None:
        """Those in `range`."""
        if self.range is None:
            return None
        try:
            low, high = map(float, self.range.replace(",", " ").split())
        except ValueError:
            raise SettingError(f"--range {self.range!r} is not two numbers. Write it as --range 0,75.") from None
        return low, high

    @property
    def is_range(self) -> bool:
        return bool(self.start or self.end)
