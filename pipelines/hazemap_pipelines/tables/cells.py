"""A file's bytes to sheets of text cells.

A sheet keeps each distinct text once, with a matrix of codes into them. Readings repeat a few thousand values,
stamps and names, so every later step works on those and not on the millions of cells.
"""

import csv
import io
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

import chardet
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hazemap.errors import InputError
from hazemap.expansion import MIB
from hazemap_pipelines.tables import workbook_process
from hazemap_pipelines.tables.containers import DamagedFileError, Member, most_bytes

MAX_CELLS = 400_000_000
MAX_WORKBOOK_CELLS = 50_000_000
MAX_LINE = MIB
BLANK = 0

_SPARE_CELLS = 10_000_000  # the empty cells that even a tiny file may span
_CELLS_A_BATCH, _DELTA_ROWS = 2_000_000, 1000
_LONGEST_CELL = 1000  # no name, date or number is longer, and the rest of a note is not needed
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp950", "cp949", "cp1252")
_SEPARATORS = ";\t|,"  # in a tie the comma loses, as it may be a decimal mark


@dataclass(frozen=True)
class Sheet:
    """The rows that hold anything. `texts[codes]` are the cells, trimmed; code `BLANK` is the empty text."""

    source: str
    codes: NDArray[np.int32]
    texts: pa.Array
    row_numbers: NDArray[np.intp]
    lengths: NDArray[np.intp]
    """How many cells each row had before padding."""
    separator: str = ""
    open_ended: bool = False
    """The last line has no line break, as when a download stops."""
    name: str = ""
    merged: Sequence[Sequence[int]] = ()
    """The first and last row number, and the column, of each cell that is merged over several rows."""
    may_be_garbled: bool = False

    def row(self, index: int) -> list[str]:
        return list(self.texts.take(self.codes[index]).to_pylist())


def read_sheets(member: Member, encoding: str | None = None) -> list[Sheet]:
    """The sheets of a workbook, or the one sheet of a text or Parquet file. None is empty."""
    if member.workbook_bytes:
        sheets = _workbook(member)
    else:
        sheets = [_parquet(member) if member.content.startswith(b"PAR1") else _delimited(member, encoding)]
    if sheets := [sheet for sheet in sheets if sheet.codes.size]:
        return sheets
    raise DamagedFileError(member.source, "it is empty")


def sheet_of_rows(source: str, rows: Iterable[Sequence[str]]) -> Sheet:
    return _assemble(source, _batches(iter(rows)))


def _delimited(member: Member, given: str | None) -> Sheet:
    content = member.content
    encoding = given or chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        text = content.decode(encoding or "utf-8", "strict" if given else "replace").removeprefix("\ufeff").encode()
    except (LookupError, UnicodeError):
        remedy = "Name another encoding, such as 'big5' or 'cp1250', or none."
        raise InputError(f"{member.source} is not text in {given!r}. {remedy}") from None
    if not encoding or b"\0" in text:
        raise DamagedFileError(member.source, "it is half-written, or not CSV, a workbook or Parquet")
    if re.match(rb"(?i)\s*<(\?xml|!doctype|html|head|meta|table)", text[:1000]):
        raise DamagedFileError(member.source, "it is a web page or XML, not CSV, a workbook or Parquet")
    separator = _separator(text[:50_000].decode(errors="ignore"))
    if quoted := b'"' in text:
        text = re.sub(rb'" +(?=[%b\r\n]|$)' % separator.encode(), b'"', text) if b'" ' in text else text
    blocks = _lines(member.source, text)
    # Strict, or an unclosed quotation mark would swallow the rows after it.
    rows = csv.reader(chain.from_iterable(blocks), delimiter=separator, skipinitialspace=True, strict=True)
    batches = _batches(rows) if quoted else (pc.split_pattern(pa.array(block), separator) for block in blocks)
    try:
        sheet = _assemble(member.source, batches, separator, open_ended=not text.endswith((b"\n", b"\r")))
        return replace(sheet, may_be_garbled=not (given or encoding.lower().startswith(("ascii", "utf"))))
    except csv.Error as error:
        cause = f"it is truncated, or a quotation mark up to line {rows.line_num} is unclosed ({error})"
        raise DamagedFileError(member.source, cause) from None


def _lines(source: str, text: bytes) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    while block := lines.readlines(4 * MIB):
        if max(map(len, block)) > MAX_LINE:
            raise DamagedFileError(source, f"it has a line past the limit of {MAX_LINE:,} characters")
        yield block


def _separator(sample: str) -> str:
    def agreeing_rows(separator: str) -> int:
        rows = csv.reader(sample.splitlines()[:100], delimiter=separator, skipinitialspace=True)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    present = [separator for separator in _SEPARATORS if separator in sample] or [","]
    return present[0] if len(present) == 1 else max(present, key=agreeing_rows)


def _workbook(member: Member) -> list[Sheet]:
    memory = 1024 * MIB + 16 * member.workbook_bytes
    cells = min(_SPARE_CELLS + member.workbook_bytes, MAX_WORKBOOK_CELLS)
    command = [sys.executable, "-P", workbook_process.__file__, str(memory), str(cells)]
    reader = subprocess.run(command, input=member.content, capture_output=True, check=False)
    if reader.returncode == workbook_process.DAMAGED:
        raise DamagedFileError(member.source, f"it is not a sound workbook ({reader.stdout.decode()[:200]})")
    if reader.returncode:
        raise InputError(
            f"{member.source} is corrupt, or past the limit of {cells:,} cells or {memory // MIB:,} MiB of memory for "
            "a workbook of its size. Clear stray cells far out, or save it as CSV."
        )
    sheets = orjson.loads(reader.stdout)
    source = "{} (sheet {!r})" if len(sheets) > 1 else "{}"
    return [
        replace(sheet_of_rows(source.format(member.source, name), rows), name=name, merged=merged)
        for name, rows, merged in sheets
    ]


def _parquet(member: Member) -> Sheet:
    """Stored types are not taken at face value: 20210413 may be a date, and 1001.0 a station's code."""
    from pyarrow import parquet

    # A few bytes can stand for a long run of one value.
    limit = 4 * most_bytes(len(member.content))
    try:
        schema = (file := parquet.ParquetFile(pa.BufferReader(member.content))).schema_arrow
        kept = [field.name for field in schema if not pa.types.is_nested(field.type) and field.name != "geometry"]
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        _check_size(member.source, sum(group.total_byte_size for group in groups), limit, "bytes")
        _check_size(member.source, sum(group.num_rows for group in groups) * len(kept), min(MAX_CELLS, limit // 4))
        with suppress(OSError):  # Arrow cannot read delta-encoded text as a dictionary
            coded = parquet.ParquetFile(pa.BufferReader(member.content), read_dictionary=kept)
            batches = coded.iter_batches(1 + _CELLS_A_BATCH // (len(kept) or 1), columns=kept)
            return _assemble(member.source, chain([pa.array([kept])], map(_rows_of, batches)) if kept else ())
        rows, size = [pa.array([kept])], 0
        for batch in file.iter_batches(_DELTA_ROWS, columns=kept):
            _check_size(member.source, size := size + batch.nbytes, limit, "bytes")
            rows.append(_rows_of(batch))
        return _assemble(member.source, rows)
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise DamagedFileError(member.source, f"it is not a sound Parquet file ({error})") from None


def _rows_of(batch: pa.RecordBatch) -> pa.Array:
    """Only each column's distinct values are spelled out. Arrow cannot find those of rarer types, such as JSON."""
    columns = [
        (each if pa.types.is_primitive(each.type) or pa.types.is_dictionary(each.type) else each.cast(pa.string()))
        for each in batch.columns
    ]
    columns = [column.dictionary_encode() for column in columns]
    texts = [pa.array([""]), *(column.dictionary.cast(pa.string()).fill_null("") for column in columns)]
    starts = np.cumsum(list(map(len, texts)), dtype=np.int32)
    codes = [pc.add(column.indices, start).fill_null(BLANK) for column, start in zip(columns, starts, strict=False)]
    cells = pa.DictionaryArray.from_arrays(np.stack(codes, axis=1).ravel(), pa.concat_arrays(texts))
    return pa.FixedSizeListArray.from_arrays(cells, len(columns))


def _batches(rows: Iterator[Sequence[str]]) -> Iterator[pa.Array]:
    while batch := list(islice(rows, 5000)):
        yield pa.array(batch, pa.list_(pa.string()))


def _assemble(source: str, batches: Iterable[pa.Array], separator: str = "", *, open_ended: bool = False) -> Sheet:
    encoded, row_lengths = [], [np.zeros(0, np.intp)]
    for batch in batches:
        encoded.append(batch.flatten().dictionary_encode())
        row_lengths.append(batch.value_lengths().to_numpy())
    lengths = np.concatenate(row_lengths)
    width = int(lengths.max(initial=0))
    # One very long row must not pad all the others out of memory.
    _check_size(source, len(lengths) * width, min(MAX_CELLS, _SPARE_CELLS + 20 * int(lengths.sum())))

    spellings = pa.concat_arrays([pa.array([""]), *(batch.dictionary for batch in encoded)])
    if pc.max(pc.binary_length(spellings)).as_py() > _LONGEST_CELL:
        spellings = pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(spellings), 0, _LONGEST_CELL)
    distinct = pc.utf8_trim_whitespace(spellings).dictionary_encode()
    recoded, first_text, first_row = distinct.indices.to_numpy(), 1, 0
    codes = np.zeros((len(lengths), width), np.int32)
    for batch, counts in zip(encoded, row_lengths[1:], strict=True):
        cells = recoded[first_text:].take(batch.indices.to_numpy())
        rows = codes[first_row : first_row + len(counts)]
        if len(cells) == rows.size:
            rows[:] = cells.reshape(rows.shape)
        else:
            rows[np.arange(width) < counts[:, None]] = cells
        first_text, first_row = first_text + len(batch.dictionary), first_row + len(counts)
    filled = np.flatnonzero(codes.any(axis=1))
    open_ended = open_ended and len(lengths) - 1 in filled[-1:]
    codes = codes if len(filled) == len(codes) else codes[filled]
    return Sheet(source, codes, distinct.dictionary, filled + 1, lengths[filled], separator, open_ended)


def _check_size(source: str, size: int, limit: int, unit: str = "cells") -> None:
    if size > limit:
        raise InputError(
            f"{source} spans {size:,} {unit}, past the limit of {limit:,}. Split it, or clear stray cells far out."
        )
