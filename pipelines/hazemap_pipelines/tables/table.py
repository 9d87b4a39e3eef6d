"""A sheet's header and columns, found by name whatever their case, spacing or units."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hazemap.errors import InputError
from hazemap_pipelines.tables.cells import BLANK, Sheet
from hazemap_pipelines.tables.containers import DamagedFileError
from hazemap_pipelines.tables.dates import AmbiguousDateError, DateOrder, Stamps, parse_stamps
from hazemap_pipelines.tables.numbers import AmbiguousNumberError, decimal_mark, parse_numbers

MAX_TITLE_ROWS = 100
MAX_TABLES = 1000
_EDGE_COLUMNS = 40  # where a very wide table has the names that mark its header

STATION_NAMES = (
    *("station", "station id", "station code", "site", "site id", "site code", "location id", "location"),
    *("监测点编码", "站点编码", "站点编号", "站点", "station name", "site name", "location name"),
    *("监测点名称", "站点名称"),
    *("点位编码", "站号", "点位名称", "监测点位", "监测点", "点位", "站名", "id station", "id estación", "estación"),
)
SUMMARY_NAMES = (
    *("total", "totals", "grand total", "sum", "mean", "average", "maximum", "minimum"),
    *("合计", "总计", "平均", "平均值", "均值", "最大值", "最小值", "promedio"),
)
LON_NAMES = ("lon", "longitude", "long", "lng", "site longitude", "longitud", "经度")
LAT_NAMES = ("lat", "latitude", "site latitude", "latitud", "纬度")


class NotInTableError(InputError):
    """A table lacks what was looked for, though it may hold other things."""


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """What spellings of a name share: `PM2.5 (µg/m³)`, `pm2_5` and `PM25` all give `pm25`. Accents are dropped."""
    key = re.sub(r"\([^()]*\)|\[[^][]*\]", "", unicodedata.normalize("NFKD", name).casefold())
    return re.sub(r"(?<=.)([μum]gm3|pp[bm]v?)$", "", re.sub(r"[\W_]+", "", key))


@lru_cache(maxsize=1 << 16)
def station_key(name: str) -> str:
    """What spellings of one station's name share. A spreadsheet drops a code's leading zeros."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
    return re.sub(r"^0*(\d+?)(\.0)?$", r"\1", key) if len(key) < 40 else key


@lru_cache(maxsize=16)  # a folder of daily files repeats one header, which may be thousands of stations wide
def _positions(names: tuple[str, ...]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        positions.setdefault(name_key(name), []).append(index)
    return positions


_parsed_stamps = lru_cache(maxsize=8)(parse_stamps)  # a table's pollutants share their stamps


@dataclass(frozen=True)
class Column:
    """The cells of one column, or of a block of them: `texts[codes]`."""

    table: "Table"
    name: str
    codes: NDArray[np.intp]
    texts: pa.Array

    @cached_property
    def distinct(self) -> list[str]:
        return list(self.texts.to_pylist())

    def strings(self) -> NDArray[np.object_]:
        return np.array(self.distinct, object)[self.codes]

    @property
    def blank(self) -> NDArray[np.bool_]:
        return self.where(lambda text: not text)

    def station_names(self) -> "Column":
        """The column with each station in its commonest spelling."""
        names: dict[str, str] = {}
        for code in np.argsort(-np.bincount(self.codes, minlength=len(self.texts)), kind="stable"):
            name = self.distinct[code]
            names.setdefault(station_key(name), re.sub(r"^(\d+)\.0$", r"\1", name))
        unified = pa.array([names[station_key(name)] for name in self.distinct], pa.string()).dictionary_encode()
        return Column(self.table, self.name, unified.indices.to_numpy().astype(np.intp)[self.codes], unified.dictionary)

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        """Which cells pass a test. Each distinct text is tested once."""
        return np.fromiter(map(test, self.distinct), bool)[self.codes]

    def numbers(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Values or NaN, and which cells hold text that is no number."""
        sheet, texts = self.table.sheet, self.texts
        if unit := re.search(r"\(([^\d(][^(]*)\)$", self.name):  # the heading's unit may be typed in the cells too
            texts = pc.if_else(
                pc.ends_with(texts, unit[1]),
                pc.utf8_rtrim_whitespace(pc.utf8_slice_codeunits(texts, 0, -len(unit[1]))),
                texts,
            )
        try:
            values, junk = parse_numbers(texts, lambda: decimal_mark(sheet.texts), sheet.separator)
        except AmbiguousNumberError as error:
            mark = "a mark" if self.table.private else f"the mark in {error}"
            raise InputError(
                f"{self.table.source}: column {self.name!r}: {mark} may be for decimals or thousands. "
                "Save the file with decimal points and no thousands marks."
            ) from None
        return values.take(self.codes), junk.take(self.codes)

    def stamps(self, remedy: str, order: DateOrder | None = None, usual: DateOrder | None = None) -> Stamps:
        try:
            found = _parsed_stamps(tuple(self.distinct), order, usual)
        except AmbiguousDateError as error:
            cause = "the dates leave the order of day, month and year ambiguous" if self.table.private else error
            raise InputError(f"{self.table.source}: column {self.name!r}: {cause}. {remedy}") from None
        return replace(found, minutes=found.minutes[self.codes], offsets=found.offsets[self.codes])

    def refuse(self, wrong: NDArray[np.bool_], cause: str) -> None:
        """Stop at the first wrong cell, if there is one."""
        if wrong.any():
            first = tuple(np.argwhere(wrong)[0])
            row = self.table.sheet.row_numbers[self.table.rows[first[0]]]
            text = self.distinct[self.codes[first]]
            shown = "the cell" if self.table.private else repr(text[:80]) if text else "an empty cell"
            raise InputError(f"{self.table.source}: row {row}, column {self.name!r}: {shown} {cause}")


@dataclass(frozen=True)
class Table:
    """Rows of a sheet under column names. `header` and `rows` index the sheet's rows."""

    sheet: Sheet
    names: tuple[str, ...]
    header: int
    rows: NDArray[np.intp]
    private: bool = False
    """It holds personal data, so no message quotes a cell."""

    @property
    def source(self) -> str:
        return self.sheet.source

    @cached_property
    def positions(self) -> dict[str, list[int]]:
        """The columns under each `name_key`."""
        return _positions(self.names)

    def key(self, index: int) -> str:
        return name_key(self.names[index])

    def has(self, *names: str) -> bool:
        return all(map(self.positions.__contains__, map(name_key, names)))

    def find(self, *names: str, remedy: str = "") -> int | None:
        """The position of the first of these names that the table has."""
        for name in names:
            if found := self.positions.get(name_key(name)):
                exact = [index for index in found if self.names[index].casefold() == name.casefold()]
                cells = self.sheet.codes[:, found][self.rows] if len(found) > 1 and len(exact) != 1 else None
                if cells is not None and (cells != cells[:, :1]).any():
                    alike = " and ".join(repr(self.names[index]) for index in found[:3])
                    cause = f"{self.source} has columns {alike}, so {name!r} is ambiguous."
                    raise InputError(f"{cause} {remedy if remedy and not exact[1:] else 'Rename one.'}")
                return (exact or found)[0]
        return None

    def require(self, *names: str, remedy: str = "") -> int:
        if (index := self.find(*names)) is None:
            listed = ", ".join(" ".join(name.split()) for name in self.names[:60] if name)
            hint = " If they are garbled, name the file's encoding (--encoding)." * self.sheet.may_be_garbled
            raise NotInTableError(
                f"{self.source} has no column {names[0]!r}; its columns are: {listed}. {remedy}{hint}"
            )
        return index

    def column(self, index: int) -> Column:
        codes, used = pd.factorize(self.sheet.codes[self.rows, index])
        return Column(self, self.names[index], codes, self.sheet.texts.take(used))

    def block(self, indices: NDArray[np.intp], name: str) -> Column:
        """Many columns at once, as a matrix."""
        cells = self.sheet.codes[self.rows].take(indices, axis=1).astype(np.intp)
        used = np.bincount(cells.ravel(), minlength=len(self.sheet.texts)) > 0
        return Column(self, name, (np.cumsum(used) - 1).take(cells), self.sheet.texts.filter(used))

    def only(self, chosen: NDArray[np.bool_]) -> "Table":
        return self if chosen.all() else replace(self, rows=self.rows[chosen])


def known_names(sheet: Sheet, names: Iterable[str]) -> NDArray[np.intp]:
    """How many of these names each of the sheet's first rows holds."""
    keys, head = set(map(name_key, names)), sheet.codes[:MAX_TITLE_ROWS]
    if head.shape[1] > 2 * _EDGE_COLUMNS:
        head = np.hstack([head[:, :_EDGE_COLUMNS], head[:, -_EDGE_COLUMNS:]])
    known = np.zeros(len(sheet.texts), bool)
    known[head] = True
    present = np.flatnonzero(known)
    known[present] = [name_key(text) in keys for text in sheet.texts.take(present).to_pylist()]
    return np.asarray(known[head].sum(axis=1))


def find_tables(sheet: Sheet, names: Collection[str]) -> list[Table]:
    """The table below a sheet's title rows, and any more that are stacked under it with headers of their own.

    The header is the row with most of the expected names or, with none, the first row that is well filled.
    Below it, a cell that is merged over several rows is copied into each.
    """
    filled = (sheet.codes[:MAX_TITLE_ROWS] != BLANK).sum(axis=1)
    known = known_names(sheet, names)
    if known.any():
        header = int(np.argmax(known * (sheet.codes.shape[1] + 1) + filled))
    else:
        header = int(np.argmax(filled > 0.6 * filled.max()))
    if header and known[header - 1] and _has_subheadings(sheet, header - 1, names):
        header -= 1
    first = int(np.argmax(sheet.codes[header] != BLANK))
    headers = header + np.flatnonzero(sheet.codes[header:, first] == sheet.codes[header, first])
    # A short last row is no cut if an earlier row is just as short, or if it is a line of words.
    before, last = sheet.lengths[headers[-1] : -1], sheet.lengths[-1]
    short = before.size and last < before[0] and last not in before
    if sheet.open_ended and short and (last > 1 or " " not in sheet.row(-1)[0]):
        raise DamagedFileError(sheet.source, f"it is truncated in row {sheet.row_numbers[-1]}")
    for top, bottom, column in sheet.merged:
        start, stop = np.searchsorted(sheet.row_numbers, (top, bottom + 1))
        if header < start < stop and sheet.codes[start, first] != sheet.codes[header, first]:
            cells = sheet.codes[start:stop, column : column + 1]
            cells[:] = cells[0]
    # Files joined end to end repeat their header, and are one table until it changes.
    is_repeat = np.zeros(len(sheet.codes), bool)
    if not header and not _has_subheadings(sheet, header, names):
        is_repeat[headers[1:]] = (sheet.codes[headers[1:]] == sheet.codes[headers[:-1]]).all(axis=1)
    headers = headers[~is_repeat[headers]]
    if len(headers) > MAX_TABLES:
        raise InputError(
            f"{sheet.source}: more than {MAX_TABLES:,} rows begin as row {sheet.row_numbers[header]} does, which was "
            "taken for the header. Put one row of column names at the top."
        )
    tables = (_table(sheet, top, end, names) for top, end in pairwise([*headers.tolist(), len(sheet.codes)]))
    return [table.only(~is_repeat[table.rows]) for table in tables]


def _table(sheet: Sheet, header: int, end: int, names: Collection[str]) -> Table:
    width, start = sheet.lengths[header], header + 1
    if (spilled := sheet.codes[start:end, width:].any(axis=1)).any():
        raise InputError(
            f"{sheet.source}: row {sheet.row_numbers[start + spilled.argmax()]} has more cells than the header "
            f"in row {sheet.row_numbers[header]}. Quote values that hold {sheet.separator!r}, such as decimal commas."
        )
    headings = sheet.row(header)[:width]
    if _has_subheadings(sheet, header, names):
        headings, start = _joined_headings(headings, sheet.row(start)[:width], names), start + 1
    return Table(sheet, tuple(headings), header, np.arange(start, end))


def _has_subheadings(sheet: Sheet, header: int, names: Collection[str]) -> bool:
    """Whether a row begins with an expected name, and has a heading that spans several in the row below."""
    if header + 1 == len(sheet.codes):
        return False
    upper, lower = sheet.codes[header : header + 2] != BLANK
    first = int(upper.argmax())
    return bool(
        not lower[first]
        and (upper[:-1] & lower[:-1] & ~upper[1:] & lower[1:]).any()
        and name_key(sheet.row(header)[first]) in map(name_key, names)
        and not any(re.fullmatch(r"[-+.,:/ ]*\d[-+.,:/ \d]*", cell) for cell in sheet.row(header + 1))
    )


def _joined_headings(upper: list[str], lower: list[str], names: Collection[str]) -> list[str]:
    """`PM2.5 Mean` where the two together are an expected name, and otherwise `PM2.5 [North]` under `North`."""
    keys, joined, group = set(map(name_key, names)), [], ""
    for above, below, next_above, next_below in zip(upper, lower, [*upper[1:], ""], [*lower[1:], ""], strict=True):
        group = above or group
        if not below:
            joined.append(above)
        elif name_key(both := f"{group} {below}") in keys:
            joined.append(both)
        else:
            name, note = (below, group) if not above or (next_below and not next_above) else (above, below)
            joined.append(f"{name} [{note.replace('[', '(').replace(']', ')')}]")
    return joined
