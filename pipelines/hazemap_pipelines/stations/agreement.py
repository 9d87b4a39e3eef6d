"""Whether two networks read alike, judged by their nearest monitors on the same days."""

import logging
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from hazemap.errors import SettingError
from hazemap.grid import to_points
from hazemap.pollutants import Pollutant
from hazemap.transform import Floats
from hazemap_pipelines.stations.settings import NetworkSettings

log = logging.getLogger(__name__)


TOLERATED_RATIO = 1.35  # sound networks of background and urban monitors differ by less
STANDARD_ERRORS, _ERRORS_TO_WARN = 4.5, 2
LEAST_MONITORS = 3
LARGEST_ERROR = 0.11
_NEIGHBOURS, _REACH_KM, _SAME_SITE_KM = 3, 100, 0.1
_LEAST_DAYS = 3


class Comparison(NamedTuple):
    ratio: float
    """What the second network reads for each unit that the first does."""
    standard_error: float
    """Of the ratio's logarithm, between sound networks that are laid out like these."""
    monitors: float
    """The effective number on the side that has fewer."""
    colocated: bool

    @property
    def disagrees(self) -> bool:
        # One monitor on a mountain, or two cities far apart, can differ by any ratio.
        can_tell = self.colocated or (self.monitors >= LEAST_MONITORS and self.standard_error <= LARGEST_ERROR)
        return can_tell and self.differs(STANDARD_ERRORS)

    def differs(self, standard_errors: float) -> bool:
        return bool(abs(np.log(self.ratio)) > max(np.log(TOLERATED_RATIO), standard_errors * self.standard_error))


def check_agreement(networks: Sequence[NetworkSettings], means: Sequence[pd.DataFrame], pollutant: Pollutant) -> None:
    """Refuse two networks that read differently, unless both have a grade."""
    for one, other in combinations(range(len(networks)), 2):
        if networks[one].grade and networks[other].grade:
            continue
        first, second = (means[each].dropna(subset=["lon", "value"]) for each in (one, other))
        found = compare(first, second, 2 * pollutant.transform.log_offset)
        if not found or not found.differs(_ERRORS_TO_WARN):
            continue
        message = (
            f"{networks[other].label(other)} reads {found.ratio:.3g} times as much as {networks[one].label(one)}, at "
            f"{'the same sites' if found.colocated else 'neighbouring monitors'} on the same days, for "
            f'{pollutant.label}. Which is the reference? Set grade = "reference" in its table and grade = "low-cost" '
            'in the other\'s. If both are right, set grade = "reference" in both.'
        )
        if found.disagrees:
            raise SettingError(f"hazemap.toml: {message}")
        log.warning("%s Both are used, since so few or such distant monitors may differ by their places.", message)


def compare(first: pd.DataFrame, second: pd.DataFrame, least_sum: float = 10) -> Comparison | None:
    """Compare tables of `station, date, lon, lat, value`. None if no neighbours have enough days in common.

    The ratio of two readings that add up to less than `least_sum` is noise.
    """
    days = np.intersect1d(first["date"].unique(), second["date"].unique())
    if len(days) < _LEAST_DAYS:
        return None
    (places, readings), (other_places, other_readings) = _by_monitor(first, days), _by_monitor(second, days)
    one, other = np.unique(np.hstack([_pairs(places, other_places), _pairs(other_places, places)[::-1]]), axis=1)
    low, high = readings[one], other_readings[other]
    usable = (low > 0) & (high > 0) & (low + high >= least_sum)
    if not (enough := usable.sum(axis=1) >= _LEAST_DAYS).any():
        return None
    daily = np.log(np.divide(high, low, out=np.full(low.shape, np.nan), where=usable))[enough]
    one, other, shared_days = one[enough], other[enough], usable[enough].sum(axis=1)
    differences = np.nanmedian(daily, axis=1)

    km = np.linalg.norm(places[one] - other_places[other], axis=1)
    colocated = km <= _SAME_SITE_KM
    # No single pair decides for two large networks, and a monitor with many partners counts once.
    weights = _semivariance(np.maximum(km, 1), shared_days) ** -2 * np.where(colocated, 4, 1)
    weights /= np.maximum(np.bincount(one)[one], np.bincount(other)[other])
    weights /= weights.sum()
    # Middle quantiles ignore a few faulty monitors.
    difference = np.quantile(differences, [0.3, 0.4, 0.5, 0.6, 0.7], weights=weights, method="inverted_cdf").mean()

    # Pairs across one boundary share its gradient, so their errors do not average out as interleaved ones' do.
    contrast = np.r_[-np.bincount(one, weights, len(places)), np.bincount(other, weights, len(other_places))]
    paired, contrast = np.vstack([places, other_places])[contrast != 0], contrast[contrast != 0]
    between = _semivariance(cdist(paired, paired), weights @ shared_days)
    np.fill_diagonal(between, 0)
    return Comparison(
        ratio=float(np.exp(difference)),
        standard_error=float(np.sqrt(-contrast @ between @ contrast)),
        monitors=1 / max(float(side @ side) for side in (contrast[contrast < 0], contrast[contrast > 0])),
        colocated=bool(weights[colocated].sum() > 0.5),
    )


def _semivariance(km: Floats, days: NDArray[np.int64] | float) -> Floats:
    """Half the squared difference of two sound monitors' log levels, fitted by eye to CNEMC's of 2019."""
    lasting = 0.001 + 0.005 * (km > _SAME_SITE_KM) + 0.008 * (1 - np.exp(-km / 25)) + 0.0001 * km
    return np.asarray(lasting * (1 + 4 / np.sqrt(days)))


def _by_monitor(table: pd.DataFrame, days: NDArray[np.datetime64]) -> tuple[Floats, Floats]:
    """Each monitor's last place, in km from the Earth's centre, and a row of its readings on those days."""
    table = table[table["date"].isin(days)]
    monitor, monitors = pd.factorize(table["station"])
    readings = np.full((len(monitors), len(days)), np.nan)
    readings[monitor, np.searchsorted(days, table["date"])] = table["value"]
    return to_points(*table[["lon", "lat"]].groupby(monitor).last().to_numpy().T), readings


def _pairs(places: Floats, others: Floats) -> NDArray[np.intp]:
    km, nearest = KDTree(others).query(places, _NEIGHBOURS, distance_upper_bound=_REACH_KM)
    return np.array([np.nonzero(np.isfinite(km))[0], nearest[np.isfinite(km)]])
