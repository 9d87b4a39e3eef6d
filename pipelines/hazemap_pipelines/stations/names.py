"""What stations are called: names beside their codes, and names of their own for namesakes such as 市环保局."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap_pipelines.stations.fields import Fields, combinations
from hazemap_pipelines.stations.records import FAR_APART_DEGREES
from hazemap_pipelines.tables.frames import degrees
from hazemap_pipelines.tables.table import Table, name_key

CITY_NAMES = ("city", "城市", "城市名称")
_HEADINGS = (
    *("station name", "site name", "local site name", "location name", "position name", "monitor name", "name"),
    *("监测点名称", "站点名称", "点位名称", "站名", "名称", "nombre", "nom estac", "location"),
    *("Air Quality Station Name", "Nazwa stacji", "nom station", "측정소명"),
)


def names_in(
    table: Table, rows: NDArray[np.intp], heading: str | None, remedy: str, other_roles: Collection[str] = ()
) -> list[str]:
    """The name in each of these rows, followed by its city. Empty where there is none."""
    taken, table = set(map(name_key, other_roles)), replace(table, rows=table.rows[rows])

    def texts(headings: tuple[str, ...]) -> list[str]:
        # `find` would refuse a file for a repeated heading, which a name is not worth.
        found = [table.positions[key][0] for key in map(name_key, headings) if table.has(key) and key not in taken]
        return list(table.column(found[0]).strings()) if found else [""] * len(rows)

    names = table.column(table.require(heading, remedy=remedy)).strings() if heading else texts(_HEADINGS)
    return [
        f"{name}, {city}" if name and city not in name else name
        for name, city in zip(names, texts(CITY_NAMES), strict=True)
    ]


def tell_apart(
    fields: Fields, station: NDArray[np.intp], names: list[str], used: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], list[str]]:
    """Add its city or coordinates to each name that measures in two places at the same time."""
    east, north, index = fields.column("lon"), fields.column("lat"), fields.table.find(*CITY_NAMES)
    if east and north:
        axes = np.array([degrees(east, "EW")[0], degrees(north, "NS")[0]])
        axes[:, ~axes.any(axis=0)] = np.nan  # 0, 0 is a way to write "unknown"
    elif index is not None:
        cities = fields.table.column(index).station_names()
        axes = np.where(cities.strings() == "", np.nan, cities.codes)[None]
    else:
        return station, names
    known = pd.DataFrame(axes.T[used])

    def scattered(groups: NDArray[np.intp]) -> NDArray[np.bool_]:
        places = known.groupby(groups[used])
        return np.asarray((places.transform("max") - places.transform("min") > FAR_APART_DEGREES).any(axis=1))

    if not scattered(station).any():
        return station, names
    shared = np.isin(station, station[used][scattered(combinations([station, fields.time_codes()])[0])])
    codes, first = combinations([station, *(pd.factorize(axis.round(2), use_na_sentinel=False)[0] for axis in axes)])

    def name(row: int) -> str:
        if not (shared[row] and names[station[row]]):
            return str(names[station[row]])
        place = "{:.2f} {:.2f}".format(*axes[:, row]) if east and north else cities.distinct[cities.codes[row]]
        return f"{names[station[row]]} ({place})"

    renumbered, distinct = pd.factorize(np.array(list(map(name, first)), object))
    return renumbered[codes], list(distinct)
