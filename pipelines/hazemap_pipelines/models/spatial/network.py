"""A matched table as arrays: its sites, and each day's readings."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.errors import InputError
from hazemap.grid import to_points
from hazemap_pipelines.models.base import DERIVED_MARK, NOISE, origin_of
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask

MOST_SITES = 60_000
_MOST_ALONE, _GROUPS = 32, 8
_ROLES = ("station", "date", "lon", "lat", "value", "inside")


def day_numbers(dates: Any) -> NDArray[np.int64]:
    """Days since 1970."""
    return np.asarray(dates).astype("datetime64[D]").astype(np.int64)


def inside(table: pd.DataFrame) -> Mask:
    """The rows that lie in the region, rather than in the margin around it."""
    return table["inside"].to_numpy(bool) if "inside" in table else np.ones(len(table), bool)


def predictors_of(table: pd.DataFrame) -> list[str]:
    """The numeric columns that have no other role, and are not derived from another."""
    numeric = [
        name
        for name in table.select_dtypes("number").columns
        if DERIVED_MARK not in name or origin_of(name) not in table
    ]
    return [name for name in numeric if name not in _ROLES and not name.lower().endswith("_fold")]


def columns(table: pd.DataFrame, names: Sequence[str]) -> NDArray[np.float32]:
    """(rows, names), all NaN for a column that is absent."""
    return table.reindex(columns=list(names)).to_numpy(np.float32, na_value=np.nan)


def groups_of(keys: NDArray[Any]) -> Iterator[tuple[Any, Indices]]:
    """Each distinct key in order, with the places that hold it."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)


class Readings(NamedTuple):
    sites: Indices
    values: Floats
    predictors: Floats

    def of(self, chosen: Mask) -> "Readings":
        """Those at the sites that a mask over the whole network chooses."""
        return self.only(chosen[self.sites].nonzero()[0])

    def only(self, keep: Indices | slice) -> "Readings":
        return Readings(self.sites[keep], self.values[keep], self.predictors[keep])


class TableColumns(NamedTuple):
    """The columns of a matched table, without the cost of pandas at each step."""

    stations: NDArray[Any]
    days: NDArray[np.int64]
    lon: Floats
    lat: Floats
    inside: Mask
    values: Floats
    """(rows, the reading and the predictors)."""
    noise: Floats

    @classmethod
    def of(cls, table: pd.DataFrame, predictors: Sequence[str]) -> "TableColumns":
        if table.empty:
            table = table.reindex(columns=["station", "date", "lon", "lat"])
        stations, values = table["station"].astype(str).to_numpy(object), columns(table, ["value", *predictors])
        lon, lat = (table[axis].to_numpy(np.float64) for axis in ("lon", "lat"))
        noise = table[NOISE].to_numpy() if NOISE in table else np.ones(len(table))
        return cls(stations, day_numbers(table["date"]), lon, lat, inside(table), values, noise)

    def only(self, rows: Mask | Indices) -> "TableColumns":
        return TableColumns._make(column[rows] for column in self)


class Network:
    """A site is a station at one position, so a station that moved has two. Row order does not matter."""

    def __init__(self, table: pd.DataFrame | TableColumns, predictors: Sequence[str] = ()) -> None:
        rows = table if isinstance(table, TableColumns) else TableColumns.of(table, predictors)
        rows = rows.only(kept := ~np.isnan(rows.lon + rows.lat + rows.values[:, 0]))
        station, names = pd.factorize(rows.stations, sort=True)
        position, positions = pd.factorize(rows.lon + 1j * rows.lat, sort=True)
        site_of, sites = pd.factorize(station * len(positions) + position, sort=True)
        if len(sites) > MOST_SITES:
            raise InputError(
                f"The readings come from {len(sites):,} positions, but interpolation takes at most {MOST_SITES:,}. "
                "Give each station one fixed position, or split the region."
            )
        station, position = np.divmod(sites, len(positions))
        self.stations: NDArray[np.str_] = np.array(names[station].tolist(), str)
        self.inside: Mask = np.bincount(site_of, rows.inside, len(sites)) > 0
        self.noise: Floats = np.ones(len(sites))
        """A factor on each site's nugget, for the kind of instrument."""
        np.maximum.at(self.noise, site_of, rows.noise)
        self.lon, self.lat = positions.real[position], positions.imag[position]
        self.points = to_points(self.lon, self.lat)

        # One reading for each site and day: the mean, where a table repeats them.
        every = rows.days * MOST_SITES + site_of
        keys, first, reading = np.unique(every, return_index=True, return_inverse=True)
        self.of_rows: Indices = np.full(len(kept), -1)
        """The place of each row's reading among those of all days in order; -1 without one."""
        self.of_rows[kept] = reading
        repeated = len(keys) < len(every)
        numbers = pd.DataFrame(rows.values).groupby(every).mean().to_numpy() if repeated else rows.values[first]
        days, site = np.divmod(keys, MOST_SITES)
        self.readings = Readings(site, numbers[:, 0].clip(0).astype(np.float64), numbers[:, 1:])
        self.days = {int(day): self.readings.only(slice(own[0], own[-1] + 1)) for day, own in groups_of(days)}

    def __len__(self) -> int:
        return len(self.stations)

    def on(self, day: int) -> Readings:
        return self.days.get(day) or self.readings.only(slice(0))

    def serving(self, rows: pd.DataFrame) -> Iterator[tuple[Mask, int, Indices]]:
        """Batches of (sites to use, day, rows), such that no row is served by its own station.

        Up to 32 stations are left out one at a time. More are dealt into 8 groups, neighbours into different ones.
        """
        own, first = np.unique(self.stations, return_index=True)
        asked = np.isin(own, rows["station"].astype(str).unique().tolist())
        own, groups = own[asked], _MOST_ALONE
        if len(own) > _MOST_ALONE:
            from scipy.spatial import KDTree

            own, groups = own[KDTree(self.points[first[asked]], leafsize=1).indices], _GROUPS
        row_group, site_group = (
            np.where((place := pd.Index(own).get_indexer(pd.Index(names))) < 0, -1, place % groups)
            for names in (rows["station"].astype(str), self.stations)
        )
        days = day_numbers(rows["date"])
        for group, members in groups_of(row_group):
            usable = (site_group != group) | (group < 0)
            for day, places in groups_of(days[members]):
                yield usable, day, members[places]
