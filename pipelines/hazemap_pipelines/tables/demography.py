"""Tables of people and of baseline deaths, by zone and perhaps by age and year."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from hazemap.analysis.ages import AgeGroup
from hazemap.errors import InputError
from hazemap_pipelines.tables.frames import AnyPath, open_table
from hazemap_pipelines.tables.table import Column, Table, station_key

_ZONE_NAMES = (
    *("zone", "zone name", "zone id", "name", "code", "id", "adcode", "location", "location name"),
    *("county", "district", "city", "province", "state", "region", "区划代码", "区县", "地区", "名称"),
)
_AGE_NAMES = ("age", "ages", "age group", "age name", "年龄", "年龄组")
_YEAR_NAMES = ("year", "年份")
_FIGURES = {
    "population": ("population", "people", "pop", "人口", "人口数", "常住人口"),
    "deaths": ("deaths", "baseline deaths", "死亡人数", "死亡数"),
    "rate": ("rate", "death rate", "mortality rate", "rate per 100000", "deaths per 100000", "死亡率"),
}
_MULTIPLE = re.compile(r"(?i)thousand|million|\b[km]\b|\dk\b|000|10\^|[%‰万千]")
_PER_100_000 = re.compile(r"(?i)(?<![\d,.])(100[ ,.]?000|100 ?k|10万|十万|10\^5)(?![\d,.])")


def read_population(path: AnyPath, zones: Collection[str], encoding: str | None = None) -> pd.DataFrame:
    """`population`, and `zone`, `age` and `year` where the file has them. Rows of other zones are left out."""
    return _read(Path(path), zones, encoding, "population")


def read_baseline(path: AnyPath, zones: Collection[str], encoding: str | None = None) -> pd.DataFrame:
    """The same, with a year's `deaths` or else their `rate` per 100,000."""
    return _read(Path(path), zones, encoding, "deaths", "rate")


def _read(path: Path, zones: Collection[str], encoding: str | None, *figures: str) -> pd.DataFrame:
    headings = [name for figure in figures for name in _FIGURES[figure]]
    table, frame = open_table(path, (*_ZONE_NAMES, *_AGE_NAMES, *_YEAR_NAMES, *headings), encoding), pd.DataFrame()
    index = table.require(*headings, remedy=f"It needs {' or '.join(figures)}, in a row for each zone or age group.")
    figure = next(each for each in figures if table.find(*_FIGURES[each]) == index)
    if (named := _zones_in(table, zones)) is not None:
        table, frame["zone"] = table.only(named.notna().to_numpy()), named.dropna().to_numpy()
    if (found := table.find(*_AGE_NAMES)) is not None:
        ages = table.column(found)
        ages.refuse(~ages.where(_is_age), "is not an age group. Write it as 25 to 29, or 80+.")
        frame["age"] = ages.strings()
    if (found := table.find(*_YEAR_NAMES)) is not None:
        years = table.column(found).numbers()[0]
        table.column(found).refuse(~np.isin(years, range(1900, 2200)), "is not a year.")
        frame["year"] = years.astype(int)
    return frame.assign(**_figures(table.column(index), figure))


def _zones_in(table: Table, zones: Collection[str]) -> "pd.Series[str] | None":
    """Each row's zone, by the column that names most of them: a table may have both codes and names."""
    spelled = {station_key(zone): zone for zone in zones}
    columns = [table.column(index) for name in _ZONE_NAMES if (index := table.find(name)) is not None]
    matches = (
        pd.Series([text if text in zones else spelled.get(station_key(text)) for text in each.strings()])
        for each in columns
    )
    if (best := max(matches, key=pd.Series.nunique, default=None)) is not None and not best.count():
        raise InputError(
            f"{table.source}: column {columns[0].name!r} has {columns[0].distinct[0]!r}, but the zones are named like "
            f"{next(iter(zones))!r}. Name them alike or, for rates that hold in every zone, remove that column."
        )
    return best


def _figures(column: Column, figure: str) -> dict[str, np.ndarray]:
    source, (values, _) = column.table.source, column.numbers()
    column.refuse(~(values >= 0), "is not a number of 0 or more.")
    if figure != "population" and _PER_100_000.search(column.name):
        return {"rate": values}
    if _MULTIPLE.search(column.name) or (figure == "rate" and 0 < values.max() < 1):
        wanted = "rates per 100,000 people" if figure == "rate" else "numbers of people"
        raise InputError(f"{source}: column {column.name!r} seems to be in another unit. Give {wanted}.")
    return {figure: values}


def _is_age(text: str) -> bool:
    try:
        return bool(AgeGroup.parse(text))
    except ValueError:
        return False
