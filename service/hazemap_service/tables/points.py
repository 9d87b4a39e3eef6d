"""Values at points as CSV, for `/series` and for `hazemap export`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hazemap.archive.catalogue import Description
from hazemap.archive.variables import NODATA, Variable
from hazemap_service.tables.text import csv_ending, csv_header, csv_lines

CsvPieces: TypeAlias = pa.Array | pa.Scalar
"""A piece of CSV for each row, or one for all."""

MEANINGS = {"aod_gap": "aod_gap_reason", "aqi_pollutant": "aqi_pollutant_name"}
"""The column that spells out the codes of each variable."""

_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class PointTable:
    description: Description
    variables: Mapping[str, Variable]

    def header(self, leading: Sequence[str], trailing: Sequence[str]) -> bytes:
        meanings = [MEANINGS[name] for name in self.variables if name in MEANINGS]
        return csv_header(self.description, [*leading, *self.variables, *meanings], trailing)

    def rows(
        self, points: pa.Array, periods: CsvPieces, stored: Mapping[str, NDArray[Any]], endings: CsvPieces
    ) -> bytes:
        """A row for each of `points`, with its period and ending or all with the same. Missing values are empty."""
        columns = [_values(variable, stored[name]) for name, variable in self.variables.items()]
        for name in (name for name in self.variables if name in MEANINGS):
            codes = pa.array(stored[name], mask=stored[name] == NODATA)
            columns.append(pa.array(self.variables[name].flags).take(codes))
        rows = pc.binary_join_element_wise(points, periods, *columns, endings, ",", null_handling="replace")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\r\n")[0]
        return b"".join((text.as_buffer(), b"\r\n"))


def fields_of(rows: Iterable[Sequence[Any]]) -> pa.Array:
    """Each row's cells as one piece of CSV."""
    return pa.array([csv_lines([row]).removesuffix("\r\n") for row in rows], pa.string())


def series_csv(
    table: PointTable,
    places: Mapping[str, Sequence[Any]],
    periods: Mapping[str, Sequence[Any]],
    stored: Mapping[str, NDArray[Any]],
) -> Iterator[bytes]:
    """A row per place and period, in that order. The columns of `periods` after `status` follow the values."""
    names, rows = list(periods), list(zip(*periods.values(), strict=True))
    cut = names.index("status") + 1
    yield table.header([*places, *names[:cut]], names[cut:])
    points = fields_of(zip(*places.values(), strict=True))
    # These need no quoting, which would take most of the time of one point's series.
    leading = pa.array([",".join(map(str, row[:cut])) for row in rows])
    endings = pa.array([",".join(map(str, csv_ending(table.description, row[cut:]))) for row in rows])
    step = max(_ROWS_AT_ONCE // len(rows), 1)
    for first in range(0, len(points), step):
        point, period = np.divmod(np.arange(first * len(rows), min(first + step, len(points)) * len(rows)), len(rows))
        values = {name: each[:, first : first + step].T.ravel() for name, each in stored.items()}
        yield table.rows(points.take(point), leading.take(period), values, endings.take(period))


def _values(variable: Variable, stored: NDArray[Any]) -> pa.Array:
    if stored.dtype == np.uint16:
        return _every_value(variable).take(stored)
    return _numbers(stored.astype(np.float64).round(3))


@lru_cache(maxsize=64)  # users name variables of their own, by their limits
def _every_value(variable: Variable) -> pa.Array:
    """Looking a packed value up is much quicker than formatting it."""
    return _numbers(variable.unpack(np.arange(NODATA + 1, dtype=np.uint16)))


def _numbers(values: NDArray[Any]) -> pa.Array:
    return pa.array(values, mask=np.isnan(values)).cast(pa.string())
