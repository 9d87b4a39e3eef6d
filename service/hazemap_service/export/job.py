"""Carrying out an export."""

import logging
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import rasterio
import shapely

from hazemap.analysis.zones import named_outlines
from hazemap.archive.catalogue import Catalogue, Edition
from hazemap.archive.outlook import forecast_named
from hazemap.archive.reader import Archive
from hazemap.errors import SettingError
from hazemap.region import read_outlines
from hazemap.settings import suggestion
from hazemap.storage import StoredFile
from hazemap_pipelines.workers import progress_bar
from hazemap_service.export.clip import Clip
from hazemap_service.export.geotiff import write_cog
from hazemap_service.export.output import check_targets, staged
from hazemap_service.export.request import Request
from hazemap_service.export.selection import Selection
from hazemap_service.logs import logs_are_json
from hazemap_service.options import parse_box

log = logging.getLogger(__name__)

Writers = dict[Path, Callable[[Path], None]]
"""For each file to make, the function that writes its content to a given path."""


def export(location: str, request: Request) -> Iterator[Path]:
    """Write from the archive of a project. Yields each file once it is complete."""
    archive = Archive.open(location)
    if forecast_named(request.period) and request.format != "png" and not request.variables:
        offered = archive.forecast_variables()
        held = filter(archive.catalogue_for(offered).edition(str(request.period)).has, offered)
        request = replace(request, variables=",".join(held))
    selection = Selection.of(archive, request)
    if request.zone is not None:
        request = replace(request, zone=_zone_name(request.zone, archive.zones(selection.catalogue)))
    if request.format != "png" and not request.partial:  # a picture's heading names the days that it shows
        selection.refuse_partial_mean()
    inputs = [path for path in (request.points, request.boundary, Path(archive.store.location)) if path]
    # A bar takes over standard output, so there is none when that is piped.
    shown = len(selection.periods) > 1 and sys.stderr.isatty() and sys.stdout.isatty() and not logs_are_json()
    with (
        progress_bar("Exporting", len(selection.periods), shown=shown) as advance,
        rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"),
    ):
        writers = _writers(selection, request, advance)
        check_targets(writers, inputs, overwrite=request.overwrite)
        for target, write in writers.items():
            with staged(target, overwrite=request.overwrite) as partial_file:
                write(partial_file)
            yield target
    for caveat in selection.caveats():
        log.warning("%s", caveat)
    if selection.catalogue.description.synthetic:
        log.warning("These are synthetic data, not measurements of any real place.")


def _writers(selection: Selection, request: Request, advance: Callable[[], None]) -> Writers:
    """Each format imports its own libraries."""
    archive, catalogue, variables = selection.archive, selection.catalogue, selection.variables
    if request.points:
        from hazemap_service.export.points import Points, write_points

        points = Points.read(request.points, catalogue.grid, request.datum, request.encoding)
        parquet = request.output.suffix.lower() == ".parquet"
        return {request.output: partial(write_points, selection, points, advance, parquet=parquet)}

    outline = _outline(archive, catalogue, request)
    clip = Clip.of(catalogue.description, outline)
    if request.format == "netcdf":
        from hazemap_service.export.netcdf import write_netcdf

        return {request.output: partial(write_netcdf, selection, clip, advance)}

    write_one: Callable[[Path, Archive, Edition, Clip], None]
    if request.format == "cog":
        write_one = partial(write_cog, variables=variables)
    else:
        from hazemap_service.export.picture import Picture

        zones = list(named_outlines(archive, catalogue).values())
        write_one = Picture.of(request, catalogue.description, [*zones, outline] if request.boundary else zones).write

    def write(edition: Edition, path: Path) -> None:
        write_one(path, archive, edition, clip)
        advance()

    def name(edition: Edition) -> Path:
        output = request.output
        return output.with_stem(f"{output.stem}_{edition.period.label}") if request.is_range else output

    return {name(edition): partial(write, edition) for edition in selection.editions.values()}


def _outline(archive: Archive, catalogue: Catalogue, request: Request) -> shapely.Geometry | None:
    if request.box:
        return shapely.box(*parse_box(request.box))
    if request.boundary:
        if not request.boundary.exists():
            raise SettingError(f"--boundary {request.boundary} does not exist.")
        return shapely.union_all([outline for _, outline in read_outlines(StoredFile.at(request.boundary))])
    return None if request.zone is None else named_outlines(archive, catalogue)[request.zone]


def _zone_name(wanted: str, zones: Collection[str]) -> str:
    """A zone's name as the archive spells it."""
    if not zones:
        raise SettingError("The archive has no zones. Add zones to hazemap.toml and run again, or use --boundary.")
    if wanted in zones:
        return wanted
    alike = [name for name in zones if name.casefold() == wanted.strip().casefold()]
    if len(alike) != 1:
        raise SettingError(f"--zone {wanted!r} is not a zone. {suggestion(wanted, zones)}")
    return alike[0]
