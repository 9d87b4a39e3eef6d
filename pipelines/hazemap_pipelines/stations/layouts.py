"""Providers' tables that do not give each reading a row, laid out anew so that they do.

Each function takes the table, the pollutant, and the headings that the user gave to roles.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hazemap.errors import InputError
from hazemap.pollutants import Pollutant
from hazemap_pipelines.stations.spellings import headings_of, parameters_of
from hazemap_pipelines.tables.table import Column, Table, name_key

Block = Mapping[str, Column | str]
Named = Mapping[str, str]

_UK_HEADING = re.compile(r"(?i)</?sub>|particulate matter")
_UK_STATUS = re.compile(r"([VRPNS]\*?)(?: +(.*))?")
_UK_SIGNS = re.compile(r"(?i)GMT hour ending|\((hourly|daily) measured\)|\b[VRPNS]\*? +[um]gm-3")
_HOUR_HEADING = re.compile(r"(?i)(?:monitorvalue)?([012]?\d)(?:\.0|時)?")
_SINCA_STAGES = ("Registros validados", "Registros preliminares", "Registros no validados")


def stacked(table: Table, blocks: Sequence[Block]) -> Table:
    """The table's rows once for each block, which has a column or one text under each new heading."""
    names, size = tuple(blocks[0]), len(table.rows)
    texts, codes = [pa.array(["", *names])], np.empty((1 + len(blocks) * size, len(names)), np.int32)
    codes[0], start = np.arange(1, len(names) + 1), len(names) + 1
    for number, block in enumerate(blocks):
        for index, cells in enumerate(block.values()):
            texts.append(pa.array([cells]) if isinstance(cells, str) else cells.texts)
            codes[1 + number * size :][:size, index] = start + (0 if isinstance(cells, str) else cells.codes)
            start += len(texts[-1])
    distinct = pa.concat_arrays(texts).dictionary_encode()
    origin = np.r_[table.header, np.tile(table.rows, len(blocks))]
    sheet = replace(
        table.sheet,
        codes=distinct.indices.to_numpy()[codes],
        texts=distinct.dictionary,
        row_numbers=table.sheet.row_numbers[origin],
        lengths=table.sheet.lengths[origin],
    )
    return Table(sheet, names, 0, np.arange(1, len(codes)))


def without_readings(table: Table, pollutant: Pollutant) -> Table:
    return stacked(table.only(np.zeros(len(table.rows), bool)), [{"time": "", pollutant.label: ""}])


def rewritten(column: Column, change: Callable[[str], str]) -> Column:
    return replace(column, texts=pa.array(list(map(change, column.distinct)), pa.string()))


def columns_of(table: Table, *, without: Sequence[int]) -> dict[str, Column | str]:
    return {name: table.column(index) for index, name in enumerate(table.names) if name and index not in without}


def is_uk_air(table: Table) -> bool:
    if not (table.has("status") or table.has("status/units")) or not (table.has("date") or table.has("end date")):
        return False
    rows = (*range(max(table.header - 20, 0), table.header + 1), *table.rows[:50])
    return any(_UK_SIGNS.search(" ".join(table.sheet.row(row))) for row in rows)


def uk_air(table: Table, pollutant: Pollutant, named: Named) -> Table:
    """Each column of values has its status and unit on its right, and its site somewhere above."""
    above = {name_key(row[0]): row for row in map(table.sheet.row, range(table.header))}

    def title(labels: tuple[str, ...], index: int) -> str:
        row = next((above[label] for label in labels if label in above), [])
        return next(filter(None, row[index:0:-1]), "")

    def status(text: str, part: int) -> str:
        return (match[part] or "") if (match := _UK_STATUS.fullmatch(text)) else ""

    times = {
        role: table.column(index)
        for role, names in {"date": ("date", "end date"), "hour": ("time", "end time")}.items()
        if (index := table.find(*names)) is not None
    }
    if (chosen := named.get("value")) and not table.has(chosen):
        table.require(chosen, remedy=f"Correct columns.{pollutant.name}.")
    wanted, blocks = set(map(name_key, headings_of(pollutant))), []
    for index, heading in enumerate(table.names):
        if name_key(heading) == name_key(chosen) if chosen else name_key(_UK_HEADING.sub("", heading)) in wanted:
            beside = {table.key(at)[:4]: at for at in range(index + 1, min(index + 3, len(table.names)))}
            flags = table.column(beside.get("stat", index))
            block: dict[str, Column | str] = {
                "station": title(("sitename", ""), index),
                "lon": title(("longitude",), index),
                "lat": title(("latitude",), index),
                "instrument": heading,
                chosen or pollutant.label: table.column(index),
                "status": flags,
                "valid": rewritten(flags, lambda text: "suspect" if status(text, 1) == "S" else ""),
                "unit": table.column(beside["unit"]) if "unit" in beside else rewritten(flags, lambda t: status(t, 2)),
            }
            blocks.append(times | block)
    if not blocks:
        return without_readings(table, pollutant)
    used = [name for name in blocks[0] if any(block[name] for block in blocks)]
    return stacked(table, [{name: block[name] for name in used} for block in blocks])


def _gios_labels(table: Table) -> dict[str, list[str]]:
    """The rows that describe each column, by the first letters of their labels, which any encoding leaves whole."""
    first = table.require("Kod stacji")
    return {row[first][:4]: row for row in map(table.sheet.row, table.rows[:6]) if row[first][:1].isalpha()}


def is_gios(table: Table) -> bool:
    return table.has("Kod stacji") and "Wska" in _gios_labels(table)


def gios(table: Table, pollutant: Pollutant, _: Named) -> Table:
    """A column for each station, with its pollutant and unit in rows of their own."""
    first, labels = table.require("Kod stacji"), _gios_labels(table)
    wanted = set(map(name_key, parameters_of(pollutant)))
    table = table.only(table.column(first).where(lambda text: not text[:1].isalpha()))
    stamps = table.column(first)
    blocks: list[Block] = [
        {
            "station": station,
            "time": stamps,
            pollutant.label: table.column(index),
            "unit": labels["Jedn"][index] if "Jedn" in labels else "",
        }
        for index, station in enumerate(table.names)
        if index > first and name_key(labels["Wska"][index]) in wanted
    ]
    return stacked(table, blocks) if blocks else without_readings(table, pollutant)


def hours_across(table: Table, pollutant: Pollutant, _: Named) -> Table:
    """A row for each station, day and parameter, with a column for each hour."""
    hours = {index: match[1] for index, name in enumerate(table.names) if (match := _HOUR_HEADING.fullmatch(name))}
    if not hours:
        return table
    if len(hours) < 24:
        raise InputError(f"{table.source} has headings for only {len(hours)} of the 24 hours. Write them as 00 to 23.")
    measured, wanted = table.column(table.require("itemengname", "測項")), set(map(name_key, parameters_of(pollutant)))
    table = table.only(measured.where(lambda text: name_key(text) in wanted))
    kept = columns_of(table, without=list(hours))
    return stacked(table, [kept | {"hour": hour, "value": table.column(index)} for index, hour in hours.items()])


def outdoors(table: Table, _: Pollutant, __: Named) -> Table:
    """Sensor.Community tells indoor sensors apart only by the names of their files."""
    return stacked(table, [columns_of(table, without=()) | {"valid": "no"}]) if "_indoor." in table.source else table


def sinca(table: Table, _: Pollutant, named: Named) -> Table:
    """A value stands in one of three columns, by how far its validation has come."""
    if "value" in named:
        return table
    stages = [index for name in _SINCA_STAGES if (index := table.find(name)) is not None]
    cells = table.block(np.array(stages), "value")
    values = replace(cells, codes=cells.codes[np.arange(len(table.rows)), np.argmin(cells.blank, axis=1)])
    return stacked(table, [columns_of(table, without=stages) | {"value": values}])
