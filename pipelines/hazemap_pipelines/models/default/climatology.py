"""Each training site's usual level, overall and by month. It speaks for a monitor on days when that one is silent."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hazemap.transform import Transform
from hazemap_pipelines.models.spatial.covariance import Covariance
from hazemap_pipelines.models.spatial.geometry import Floats, Indices
from hazemap_pipelines.models.spatial.network import Network, TableColumns

ANNUAL = -100_000
"""The training sites enter a network with readings on this day, which no monitor has seen."""

_YEAR_DAYS = 365.2425
_SEASON_DAYS = 30.0
_PRIOR_DAYS = 5.0


def year_angle(day: ArrayLike) -> Floats:
    return np.asarray(2 * np.pi * np.asarray(day) / _YEAR_DAYS)


@dataclass(frozen=True)
class Lasting:
    """What land use leaves unexplained of the sites' means, on the transformed scale."""

    covariance: Covariance
    level: float
    """The mean of all sites."""
    residuals: Floats


@dataclass(frozen=True)
class Climatology:
    stations: NDArray[np.str_]
    positions: Floats
    """(2, sites): longitude and latitude."""
    values: Floats
    """(13, sites)."""
    noise: Floats
    """A factor on each site's nugget, which includes that for its kind of instrument."""

    @classmethod
    def of(cls, network: Network, transform: Transform) -> Self:
        z = np.zeros((len(network.days), len(network)))
        present = np.zeros_like(z)
        for row, readings in enumerate(network.days.values()):
            z[row, readings.sites], present[row, readings.sites] = transform.forward(readings.values), 1
        # Sites report on different days, so a site's offset and a day's level are fitted in turn.
        offset = np.zeros(len(network))
        for _ in range(6):
            level = (z.sum(axis=1) - present @ offset) / present.sum(axis=1)
            offset = (z.sum(axis=0) - level @ present) / present.sum(axis=0)
        apart = year_angle(list(network.days)) - 2 * np.pi * (np.arange(12)[:, None] + 0.5) / 12
        season = np.exp((np.cos(apart) - 1) / year_angle(_SEASON_DAYS) ** 2)
        swing = season @ (level - level.mean()) / (season.sum(axis=1) + _PRIOR_DAYS)
        local = season @ (z - present * (level[:, None] + offset)) / (season @ present + _PRIOR_DAYS)
        means = level.mean() + offset + np.vstack([np.zeros(len(network)), swing[:, None] + local])
        values = transform.inverse(means).astype(np.float32)
        return cls(network.stations, np.array([network.lon, network.lat]), values, network.noise)

    def only(self, sites: Indices) -> Self:
        return type(self)(self.stations[sites], self.positions[:, sites], self.values[:, sites], self.noise[sites])

    def noise_in(self, network: Network) -> Floats:
        """The factors of a network's sites; for a new station, that of its kind."""
        known = dict(zip(self.stations.tolist(), self.noise.tolist(), strict=True))
        return np.array([known.get(*each) for each in zip(network.stations.tolist(), network.noise, strict=True)])

    def columns(self, predictors: int) -> TableColumns:
        """As the readings of `ANNUAL`, from monitors that lack the predictors."""
        sites = len(self.stations)
        numbers = np.column_stack([self.values[0], np.full((sites, predictors), np.nan, np.float32)])
        lon, lat = self.positions
        return TableColumns(
            self.stations, np.full(sites, ANNUAL), lon, lat, np.zeros(sites, bool), numbers, np.ones(sites)
        )

    def on(self, day: int) -> Floats:
        """(2, sites): the annual levels, and those of the day's month."""
        return self.values[[0, 1 + int(day % _YEAR_DAYS / _YEAR_DAYS * 12)]]
