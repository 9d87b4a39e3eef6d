"""CSV that a spreadsheet opens safely, and Parquet."""

import codecs
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

_FORMULA, _AS_TEXT = r"^([-=+@\t\r])", r"'\1"


def write_csv(frame: pd.DataFrame, stream: BinaryIO) -> None:
    """Write UTF-8, with flags in lower case. Text that a spreadsheet would run gets an apostrophe before it."""
    guarded = {
        str(name): column.str.replace(_FORMULA, _AS_TEXT, regex=True)
        for name, column in frame.items()
        if pd.api.types.is_string_dtype(column)
    }
    flags = {str(name): flag.astype(str).str.lower() for name, flag in frame.select_dtypes(bool).items()}
    frame.assign(**guarded, **flags).to_csv(stream, index=False, lineterminator="\n", encoding="utf-8")


def write_batches(frames: Iterable[pd.DataFrame], path: Path, *, parquet: bool) -> None:
    """Write millions of rows, holding one frame at a time. Datetimes are days, and CSV is guarded as above."""
    tables = map(_arrow, frames)
    first = next(tables)
    if parquet:
        from pyarrow.parquet import ParquetWriter

        with ParquetWriter(path, first.schema, use_dictionary=False) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
        return
    texts = [field.name for field in first.schema if field.type == pa.string()]
    with path.open("wb") as file:
        # Without the mark, Excel reads Chinese ids in the system's own code page.
        file.write(
            codecs.BOM_UTF8 * _holds(first, texts, r"[^[:ascii:]]") + f"{','.join(first.column_names)}\n".encode()
        )
        for table in chain([first], tables):
            guarded = {name: pc.replace_substring_regex(table[name], _FORMULA, _AS_TEXT) for name in texts}
            quoting = "needed" if _holds(table, texts, r'[",\r\n]') else "none"
            options = csv.WriteOptions(include_header=False, quoting_style=quoting)
            csv.write_csv(
                pa.table({name: guarded.get(name, table[name]) for name in table.column_names}), file, options
            )


def _arrow(frame: pd.DataFrame) -> pa.Table:
    table, types = pa.Table.from_pandas(frame, preserve_index=False), {"M": pa.date32(), "O": pa.string()}
    return table.cast(pa.schema({name: types.get(frame[name].dtype.kind, table[name].type) for name in frame}))


def _holds(table: pa.Table, names: Iterable[str], pattern: str) -> bool:
    return any(pc.any(pc.match_substring_regex(table[name], pattern)).as_py() for name in names)
