"""Values at a table of points as CSV or Parquet, written a block of days at a time."""

import codecs
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.analysis.days import day_states
from hazemap.archive.captions import facts
from hazemap.errors import InputError
from hazemap.gcj02 import to_wgs84
from hazemap.grid import Grid
from hazemap_pipelines.tables import read_points
from hazemap_pipelines.tables.writing import write_batches
from hazemap_service.export.selection import Selection
from hazemap_service.tables.points import MEANINGS, PointTable, fields_of
from hazemap_service.tables.text import csv_cells, csv_ending

log = logging.getLogger(__name__)

Step = tuple[dict[str, Any], dict[str, NDArray[Any]], dict[str, Any]]
"""A period's first columns, the stored values of each variable at the points, and its last columns."""

_MEAN_LEADING = ["period", "status", "complete"]
_MEAN_TRAILING = ["published_days", "first_day", "last_day", "days_without_readings"]


@dataclass(frozen=True)
class Points:
    ids: list[str]
    lon: NDArray[np.float64]
    lat: NDArray[np.float64]
    """As given, and written."""
    wgs84: tuple[NDArray[np.float64], NDArray[np.float64]]

    @classmethod
    def read(cls, path: Path, grid: Grid, datum: str, encoding: str | None = None) -> "Points":
        table = read_points(path, encoding)
        lon, lat = table["lon"].to_numpy(), table["lat"].to_numpy()
        points = cls(table["id"].tolist(), lon, lat, to_wgs84(lon, lat, datum))
        if not grid.locate(*points.wgs84)[2].any():
            raise InputError(
                f"No point of {path} lies on the maps, which cover {list(grid.bounds)} (west, south, east, north). "
                "Check that lon and lat are not swapped, and their signs."
            )
        return points


def write_points(
    selection: Selection, points: Points, advance: Callable[[], None], path: Path, *, parquet: bool
) -> None:
    """One row for each period and point, in that order. Missing values are empty."""
    variables = selection.variables
    table, found = PointTable(selection.catalogue.description, variables), np.zeros(len(points.ids), np.bool_)

    def steps() -> Iterator[Step]:
        for step in (_days if selection.daily else _mean)(selection, points):
            yield step
            found[np.any([np.isfinite(variables[name].unpack(each)) for name, each in step[1].items()], axis=0)] = True
            advance()

    if parquet:
        write_batches(_frames(table, points, steps()), path, parquet=True)
    else:
        _write_csv(path, table, points, steps())
    if not found.all():
        first = points.ids[int(found.argmin())]
        problem = "%d of %d points have no value at all, first %r. Are they outside the region?"
        log.warning(problem, (~found).sum(), len(found), first)


def _write_csv(path: Path, table: PointTable, points: Points, steps: Iterable[Step]) -> None:
    starts = fields_of(zip(points.ids, points.lon.tolist(), points.lat.tolist(), strict=True))
    with path.open("wb") as file:
        # Without the mark, Excel reads Chinese ids in the system's own code page.
        file.write(codecs.BOM_UTF8 if not all(map(str.isascii, points.ids)) else b"")
        for number, (leading, stored, trailing) in enumerate(steps):
            if not number:
                file.write(table.header(["id", "lon", "lat", *leading], list(trailing)))
            fields = fields_of([csv_cells(leading.values()), csv_ending(table.description, trailing.values())])
            file.write(table.rows(starts, fields[0], stored, fields[1]))


def _frames(table: PointTable, points: Points, steps: Iterable[Step]) -> Iterator[pd.DataFrame]:
    places = pd.DataFrame({"id": points.ids, "lon": points.lon, "lat": points.lat})
    synthetic = {"synthetic": True} if table.description.synthetic else {}
    for leading, stored, trailing in steps:
        values: dict[str, Any] = {name: table.variables[name].unpack(each) for name, each in stored.items()}
        for name in (name for name in stored if name in MEANINGS):
            codes = np.nan_to_num(values[name], nan=-1).astype(int)
            values[MEANINGS[name]] = pd.Categorical.from_codes(codes, pd.Index(table.variables[name].flags))
        days = {"time": np.datetime64(leading["time"])} if "time" in leading else {}
        yield places.assign(**leading | days | values | synthetic | trailing)


def _days(selection: Selection, points: Points) -> Iterator[Step]:
    for first, last in selection.spans(len(points.ids)):
        block = selection.archive.read_points(
            list(selection.variables), first, last, *points.wgs84, selection.catalogue
        )
        states = day_states(block.catalogue, block.days)
        for index, day in enumerate(block.days):
            stored = {name: each[index] for name, each in block.stored.items()}
            trailing = {name: each[index] for name, each in states.items() if name != "status"}
            yield {"time": day, "status": states["status"][index]}, stored, trailing


def _mean(selection: Selection, points: Points) -> Iterator[Step]:
    said, (rows, columns, inside) = facts(edition := selection.first), selection.catalogue.grid.locate(*points.wgs84)
    read = selection.archive.read
    values = {
        name: np.where(inside, read(edition, [name])[name][rows, columns], np.nan) for name in selection.variables
    }
    yield {name: said[name] for name in _MEAN_LEADING}, values, {name: said[name] for name in _MEAN_TRAILING}
