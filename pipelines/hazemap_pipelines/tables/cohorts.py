"""Cohorts and their windows. They hold personal data, so no message quotes a cell: it gives the row's number."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hazemap.errors import InputError
from hazemap_pipelines.tables.frames import END_NAMES, EVENT_NAMES, ISO_DATES, START_NAMES, AnyPath, degrees, open_table
from hazemap_pipelines.tables.table import LAT_NAMES, LON_NAMES, Column

_HEADINGS = {
    "id": ("id", *(f"{who} id" for who in ("person", "participant", "subject", "patient", "study")), "pid", "编号"),
    "window": ("window", "period", "name", "窗口"),
    "lon": (*LON_NAMES, "x"),
    "lat": (*LAT_NAMES, "y"),
    "start": START_NAMES,
    "end": END_NAMES,
    "date": EVENT_NAMES,
}


def read_cohort(path: AnyPath, *, events: bool = False, encoding: str | None = None) -> pd.DataFrame:
    """`id` (text), `lon`, `lat`, any `start` and `end`, and with `events` a `date`. The index is the row's number."""
    return _read(Path(path), ["id", "lon", "lat", *["date"] * events], ["start", "end"], encoding)


def read_windows(path: AnyPath, encoding: str | None = None) -> pd.DataFrame:
    """`id` and `window` (text), `start` and `end`. The index is the row's number."""
    return _read(Path(path), ["id", "window", "start", "end"], [], encoding)


def _read(path: Path, required: Sequence[str], optional: Sequence[str], encoding: str | None) -> pd.DataFrame:
    roles = [*required, *optional]
    table = replace(open_table(path, [name for role in roles for name in _HEADINGS[role]], encoding), private=True)
    found = {role: table.find(*_HEADINGS[role]) for role in roles}
    if lacking := [role for role in required if found[role] is None]:
        # The other headings go unlisted: in a file without a header, they are somebody's address.
        raise InputError(f"{path} has no column {lacking[0]!r}. It needs a header with {', '.join(required)}.")
    columns = {role: table.column(index) for role, index in found.items() if index is not None}
    values: dict[str, object] = {}
    for role, column in columns.items():
        if role in ("id", "window"):
            values[role] = column.texts.take(column.codes).to_pandas()
        elif role in ("lon", "lat"):
            values[role], junk = degrees(column, "EW" if role == "lon" else "NS")
            column.refuse(junk, "is not degrees.")
    dates = _dates({role: column for role, column in columns.items() if role not in values})
    return pd.DataFrame(values | dates).set_axis(table.sheet.row_numbers[table.rows])


def _dates(columns: Mapping[str, Column]) -> dict[str, object]:
    """All columns are read as one, so that any of them can show whether the day or the month comes first."""
    if not columns:
        return {}
    table, names = next(iter(columns.values())).table, [column.name for column in columns.values()]
    together = table.block(np.array([table.names.index(name) for name in names]), " and ".join(names))
    minutes = together.stamps(ISO_DATES).minutes.T
    for column, each in zip(columns.values(), minutes, strict=True):
        absent = column.where(lambda text: text in ("", "NA", "NaT", "NULL", "."))
        column.refuse(np.isnan(each) & ~absent, f"is not a date. {ISO_DATES}")
    return dict(zip(columns, minutes.astype("datetime64[m]").astype("datetime64[D]"), strict=True))
