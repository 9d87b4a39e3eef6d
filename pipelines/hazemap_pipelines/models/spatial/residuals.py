"""How far each reading lies from what its neighbours and its own history lead one to expect.

All is on the scale of `Transform.to_logs`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.transform import Transform
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask
from hazemap_pipelines.models.spatial.network import Network

_NEIGHBOURS = 6
_RANGE_KM = 300.0
_NUGGET = 0.02
_MAD_TO_DEVIATION = 1.4826
# What is assumed without a record, and how many days of record count as much. The level is in `log_offset`s.
_PRIOR_LEVEL, _PRIOR_SILL, _PRIOR_DEVIATION, _PRIOR_DAYS = 7.0, 0.5, 0.15, 5
_MOST_DAYS = 400
# A polynomial of the variance that history and neighbours suggest. It is nearly flat in ordinary air, where a fault
# harms a map by its ratio alone, and rises steeply among plumes.
_TOLERATED_VARIANCE = (0.025, 0.2, 2.0)


class Neighbourhood(NamedTuple):
    """For each of a day's monitors, the nearest others. Arrays are (monitors, neighbours)."""

    others: Indices
    """Where there are too few, the number of monitors."""
    semivariance: Floats
    """As a share of the variance from day to day."""
    weights: Floats

    @classmethod
    def of(cls, points: Floats, usable: Mask) -> Self:
        from scipy.spatial import KDTree

        km, found = KDTree(points[usable]).query(points, _NEIGHBOURS + 1)
        others = np.append(np.flatnonzero(usable), len(points))[found]
        km[others == np.arange(len(points))[:, None]] = np.inf
        semivariance = _NUGGET - np.expm1(-km / _RANGE_KM)
        # The last neighbour is the monitor's own usual level, which counts only where the others are very far.
        weights = np.column_stack([np.isfinite(km) / semivariance**1.5, np.ones(len(points))])
        return cls(
            np.column_stack([others, np.full(len(points), len(points))]),
            np.column_stack([semivariance, np.ones(len(points))]),
            weights / weights.sum(axis=1, keepdims=True),
        )

    def mean(self, values: Floats) -> Floats:
        mean: Floats = np.vecdot(self.weights, values)
        return mean

    def median(self, values: Floats) -> Floats:
        order = np.argsort(values, axis=1)
        middle = (np.take_along_axis(self.weights, order, 1).cumsum(axis=1) >= 0.5).argmax(axis=1)
        rows = np.arange(len(values))
        median: Floats = values[rows, order[rows, middle]]
        return median

    def around(self, anomalies: Floats) -> Floats:
        """The neighbours' anomalies."""
        return np.append(anomalies, 0)[self.others]


class Expectation(NamedTuple):
    logs: Floats
    deviation: Floats
    """The standard deviation of a sound reading about it."""


@dataclass(frozen=True)
class History:
    """What the training period says of each monitor."""

    transform: Transform
    stations: NDArray[np.str_]
    statistics: Floats
    """(3, stations + 1): the usual level, the residuals' deviation and semivariance. The last is for new monitors."""
    sill: float
    """The variance of a monitor's readings from day to day."""

    @classmethod
    def unknown(cls, transform: Transform) -> Self:
        level = transform.to_logs(np.array([_PRIOR_LEVEL * transform.log_offset]))
        return cls(transform, np.array([], str), np.array([level, [_PRIOR_DEVIATION], [0]]), _PRIOR_SILL)

    @classmethod
    def of(cls, network: Network, transform: Transform) -> Self:
        """From medians, so that the faults which it is to find do not shape it."""
        days = list(network.days.values())[:: 1 + len(network.days) // _MOST_DAYS]
        if not days:
            return cls.unknown(transform)
        day = np.arange(len(days)).repeat([len(each.sites) for each in days])
        site, values, _ = map(np.concatenate, zip(*days, strict=True))
        logs = transform.to_logs(values)
        trust = (count := np.bincount(site, minlength=len(network))) / (count + _PRIOR_DAYS)

        def by_site(values: Floats) -> Floats:
            return pd.Series(values).groupby(site).median().reindex(range(len(network)), fill_value=0).to_numpy()

        offset, centre = np.zeros(len(network)), float(np.median(logs))
        for _ in range(3):
            offset = trust * by_site(logs - pd.Series(logs - offset[site]).groupby(day).transform("median").to_numpy())
        anomalies, parts = logs - centre - offset[site], []
        for each, own in zip(days, np.split(anomalies, np.flatnonzero(np.diff(day)) + 1), strict=True):
            near = Neighbourhood.of(network.points[each.sites], np.ones(len(own), bool))
            parts.append([own - near.mean(near.around(own)), near.mean(near.semivariance)])
        residual, semivariance = np.hstack(parts)
        spread = _MAD_TO_DEVIATION * by_site(np.abs(residual))
        deviation = np.sqrt(trust * spread**2 + (1 - trust) * _PRIOR_DEVIATION**2)
        own = np.array([centre + offset, deviation, trust * by_site(semivariance)])
        new = [centre, np.hypot(_PRIOR_DEVIATION, np.median(np.abs(offset))), 0]
        variance = (_MAD_TO_DEVIATION * np.median(np.abs(anomalies))) ** 2
        # Weather lasts some days, and a short record has not seen its range.
        sill = (len(days) * variance + 5 * _PRIOR_DAYS * _PRIOR_SILL) / (len(days) + 5 * _PRIOR_DAYS)
        return cls(transform, network.stations, np.column_stack([own, new]), float(sill))

    def of_sites(self, network: Network) -> Floats:
        """`statistics` for the sites of another network."""
        known = {station: at for at, station in enumerate(self.stations.tolist())}
        return self.statistics[:, [known.get(station, -1) for station in network.stations.tolist()]]

    def by_majority(self, statistics: Floats, near: Neighbourhood, logs: Floats) -> Expectation:
        """What most of the neighbours read. A few faults among them change nothing."""
        level, deviation, _ = statistics
        centre = near.median(others := near.around(logs - level))
        spread = _MAD_TO_DEVIATION * near.median(np.abs(others - centre[:, None]))
        return Expectation(level + centre, np.sqrt(deviation**2 + spread**2 + self._thinning(statistics, near)))

    def by_all(self, statistics: Floats, near: Neighbourhood, logs: Floats) -> Expectation:
        """The neighbours' mean. Their disagreement widens the deviation, so one that is as extreme confirms."""
        level, deviation, _ = statistics
        centre = near.mean(others := near.around(logs - level))
        usual = deviation**2 + np.vecdot(near.weights[:, :-1], (others[:, :-1] - centre[:, None]) ** 2)
        variance = np.polynomial.polynomial.polyval(usual, _TOLERATED_VARIANCE) + self._thinning(statistics, near)
        return Expectation(level + centre, np.sqrt(variance))

    def _thinning(self, statistics: Floats, near: Neighbourhood) -> Floats:
        """The variance that is added because the neighbours are farther away than usual."""
        variance: Floats = self.sill * (near.mean(near.semivariance) - statistics[2]).clip(0)
        return variance
