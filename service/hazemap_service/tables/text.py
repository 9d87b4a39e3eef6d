"""Daily values as CSV and JSON text."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import orjson

from hazemap.archive.catalogue import Description
from hazemap.archive.variables import NODATA, Packed, Variable


def csv_header(description: Description, names: Sequence[str], trailing: Sequence[str]) -> bytes:
    """A synthetic archive's table has a column that says so. New columns are `trailing`, so that it never moves."""
    return csv_lines([[*names, *["synthetic"] * description.synthetic, *trailing]]).encode()


def csv_ending(description: Description, trailing: Iterable[Any]) -> tuple[Any, ...]:
    """The cells of a row from `synthetic` on."""
    return csv_cells((*[True] * description.synthetic, *trailing))


def csv_cells(cells: Iterable[Any]) -> tuple[Any, ...]:
    """With flags as JSON spells them."""
    return tuple(str(cell).lower() if isinstance(cell, bool) else cell for cell in cells)


def to_json(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_values(variable: Variable, stored: Packed) -> orjson.Fragment:
    """A variable's values as a JSON list, with null where there are none."""
    stored = np.ascontiguousarray(stored)
    if variable.scale == 1:
        return orjson.Fragment(to_json(stored).replace(b"%d" % NODATA, b"null"))
    return orjson.Fragment(to_json(variable.unpack(stored)))


def csv_lines(rows: Iterable[Sequence[Any]]) -> str:
    """None and NaN become empty cells."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [_as_text(cell) if isinstance(cell, str) else cell if cell == cell else None for cell in row] for row in rows
    )
    return text.getvalue()


def _as_text(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text
