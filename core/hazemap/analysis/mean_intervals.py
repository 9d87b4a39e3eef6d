"""90% intervals of means over days and cells, from the daily bounds.

Were all errors the same error, a mean's bounds would be the means of the daily bounds. They are not, so the bounds
move towards the mean by the square root of the average correlation among the errors.

`daily` is (3, ...): the plain means over some days of the estimate, its lower bound and its upper bound.
Results are (3, ...) too: the mean and its own bounds, which are NaN where the daily bounds or the model are.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hazemap.grid import KM_PER_DEGREE
from hazemap.transform import Floats

_BINS_A_SIDE, _SMALLEST_BIN_KM = 16, 3.0
# The mean distance between two points of a square, in sides, and of a disc, in radii.
_ACROSS_SQUARE, _ACROSS_DISC = 0.5214, 0.9054


class ErrorModel(NamedTuple):
    """How a model's errors are correlated. Each field is a number, or an array with one for each mean.

    Intervals grow away from monitors, so their width relative to the estimate tells `near` from `far`.
    """

    middle_width: Any = np.nan
    """The relative width halfway between near and far."""
    lasting_near: Any = np.nan
    lasting_far: Any = np.nan
    """The share of a day's error variance that stays with a place. The rest passes."""
    one_day: Any = np.nan
    """The share of the passing part that is new each day."""
    memory_days: Any = np.nan
    """The time in which the correlation of its remainder falls to 1/e."""
    shared_near: Any = np.nan
    shared_far: Any = np.nan
    """The correlation of neighbouring cells. The rest is a site's and its instrument's own."""
    lasting_km: Any = np.nan
    passing_km: Any = np.nan
    """The reach of each part: the distance at which a quarter of that correlation is left."""
    tested_days: Any = np.nan
    """The longest means that it was fitted to. A longer one counts as no more certain."""
    regionwide: Any = 0.0
    """The share of the error that all cells have in common: all of it on a day without readings."""


class Pairs(NamedTuple):
    """Averages over all pairs of the places in a mean, weighted by their shares in its error."""

    same: Any = 1.0
    """The share of pairs that are one place twice."""
    apart: Any = 0.0
    """What the other pairs add if neighbouring cells are wholly correlated."""


ONE_PLACE = Pairs()


def bounded_names(pollutant: str) -> tuple[str, str, str]:
    """The variables in `daily` and in a result."""
    return pollutant, f"{pollutant}_lower", f"{pollutant}_upper"


def narrowing(
    model: ErrorModel, width: Floats, days: ArrayLike, lasting: Pairs = ONE_PLACE, passing: Pairs = ONE_PLACE
) -> Floats:
    """The width of a mean's interval as a share of that of the daily ones, whose `relative_width` is `width`."""
    far = _farness(width / model.middle_width)
    lasts = model.lasting_near + far * (model.lasting_far - model.lasting_near)
    shared = model.shared_near + far * (model.shared_far - model.shared_near)
    n, step = np.minimum(np.maximum(days, 1), model.tested_days), np.exp(-1 / model.memory_days)
    remembered = (1 + step - 2 * step * (1 - step**n) / (n * (1 - step))) / (n * (1 - step))
    in_time = model.one_day / n + (1 - model.one_day) * remembered
    lasting_in_space, passing_in_space = (
        model.regionwide + (1 - model.regionwide) * (part.same + shared * part.apart) for part in (lasting, passing)
    )
    factor: Floats = np.sqrt(lasts * lasting_in_space + (1 - lasts) * in_time * passing_in_space)
    return factor


def relative_width(daily: Floats) -> Floats:
    width: Floats = (daily[2] - daily[1]) / np.maximum(daily[0], 1e-6)
    return width


def place_mean(model: ErrorModel, daily: Floats, days: ArrayLike) -> Floats:
    """Each element is the mean of so many days at one cell."""
    return _scaled(daily, narrowing(model, relative_width(daily), days))


def daily_of(model: ErrorModel, mean: Floats, days: ArrayLike) -> Floats:
    """The inverse of `place_mean`."""
    counts = np.unique(days)
    if len(counts := counts[counts > 0]) == 1:  # the usual case, and several times quicker
        days = counts[0]
    # At one place, the square of the narrowing is linear in the farness.
    near, far = (narrowing(model, np.array(width), days).astype(mean.dtype) ** 2 for width in (0, np.inf))
    width = (relative_width(mean) / model.middle_width).astype(mean.dtype)
    factor = np.sqrt(far)
    for _ in range(12):  # each step at least halves the error
        factor = np.sqrt(factor * np.sqrt(near + (far - near) * _farness(width / factor)))
    return _scaled(mean, 1 / factor)


def pooled_mean(model: ErrorModel, pooled: Floats, days: ArrayLike, lasting: Pairs, passing: Pairs) -> Floats:
    """The weighted mean over some places, from the plain one and their pairs at the model's two reaches."""
    return _scaled(pooled, narrowing(model, relative_width(pooled), days, lasting, passing))


def pool_cells(daily: Floats, days: ArrayLike, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Over the last axis, the cells: the weighted means of `daily` and `days`, and each cell's share in the error."""
    counted = np.isfinite(daily[0]) & (weights > 0)
    shares = _shares(np.where(counted, weights, 0.0))
    value, lower, upper, count = (np.where(counted, part, 0) * shares for part in (*daily, np.asarray(days)))
    return np.array([part.sum(axis=-1) for part in (value, lower, upper)]), count.sum(axis=-1), upper - lower


def zone_pairs(errors: Floats, lon: Floats, lat: Floats, reaches_km: list[Any]) -> list[Pairs]:
    """For each reach. The places are gathered into at most 300 squares, which makes their number immaterial."""
    side, across, up = _squares(lon, lat, np.mean(lat))
    order = np.argsort(square := across * (_BINS_A_SIDE + 1) + up, kind="stable")
    _, starts, counts = np.unique(square[order], return_index=True, return_counts=True)
    east, north = (np.add.reduceat(degrees[order], starts, dtype=np.float64) / counts for degrees in (lon, lat))
    shares = _shares(errors + 1e-30)  # places without any width count alike
    gathered = np.add.reduceat(shares[..., order], starts, axis=-1)
    return _pairs((shares**2).sum(axis=-1), gathered, east, north, side, reaches_km)


def window_pairs(errors: Floats, lons: Floats, lats: Floats, reaches_km: list[Any]) -> list[Pairs]:
    """The same, many times quicker, for cells as (kind, row, column). Those where the first kind is 0 are left out.

    The results have an axis for the kinds, and a last one for the reaches' own.
    """
    counted = (errors[0] > 0).astype(np.float32)
    in_row, in_column = counted.sum(axis=1), counted.sum(axis=0)
    if not in_row.any():
        return [ONE_PLACE for _ in reaches_km]
    side, *bins = _squares(lons[in_column > 0], lats[in_row > 0], np.average(lats, weights=in_row))
    # Which column of squares each column of cells lies in, and likewise for rows.
    across, up = (np.zeros((len(cells), _BINS_A_SIDE + 1), np.float32) for cells in (lons, lats))
    across[in_column > 0, bins[0]] = up[in_row > 0, bins[1]] = 1
    counts = (by_row := up.T @ counted) @ across
    east, north = by_row * lons @ across, up.T * lats @ (counted @ across)
    used, gathered = counts > 0, up.T @ errors @ across
    with np.errstate(invalid="ignore"):
        same = np.vecdot(errors, errors).sum(axis=-1) / gathered.sum(axis=(1, 2)) ** 2
    centres = east[used] / counts[used], north[used] / counts[used]
    return _pairs(same[:, None], _shares(gathered[:, None, used]), *centres, side, reaches_km)


def _squares(lon: Floats, lat: Floats, middle_lat: Any) -> tuple[float, NDArray[np.int16], NDArray[np.int16]]:
    """Their side in km, the column of each longitude, and the row of each latitude."""
    x, y = lon * KM_PER_DEGREE * np.cos(np.radians(middle_lat)), lat * KM_PER_DEGREE
    side = max(np.ptp(x) / _BINS_A_SIDE, np.ptp(y) / _BINS_A_SIDE, _SMALLEST_BIN_KM)
    return side, ((x - x.min()) // side).astype(np.int16), ((y - y.min()) // side).astype(np.int16)


def _pairs(same: Floats, shares: Floats, lon: Floats, lat: Floats, side: float, reaches_km: list[Any]) -> list[Pairs]:
    """From the shares and the centres of squares."""
    lon, lat = lon.astype(np.float32), lat.astype(np.float32)  # to a metre, and several times quicker
    km = _distance_km(lon[:, None], lat[:, None], lon, lat)
    np.fill_diagonal(km, within := _ACROSS_SQUARE * side)

    def pairs(reach_km: Any) -> Pairs:
        apart = np.full(np.shape(same), np.nan)
        for reach in np.unique(reach_km):
            total = (shares @ _correlation(km, float(reach)) * shares).sum(axis=-1)
            apart = np.where(reach_km == reach, total - same * _correlation(within, reach), apart)
        return Pairs(same, apart)

    return [pairs(reach) for reach in reaches_km]


def spell_mean(
    model: ErrorModel,
    daily: Floats,
    days: NDArray[Any],
    person: NDArray[np.integer[Any]],
    lon: Floats,
    lat: Floats,
    buffer_km: float = 0,
) -> Floats:
    """Each person's mean over the days of all their spells, at one address each. People are numbered from 0."""
    people, rows = int(person.max(initial=-1)) + 1, np.flatnonzero((days > 0) & np.isfinite(daily[0]))
    rows = rows[np.argsort(person[rows], kind="stable")]
    person, daily, days, lon, lat = person[rows], daily[:, rows], days[rows], lon[rows], lat[rows]
    total = np.bincount(person, days, people)

    def average(values: Floats) -> Floats:
        return np.bincount(person, values * days, people) / np.where(total > 0, total, np.nan)

    model = ErrorModel(*(average(field[rows]) if np.ndim(field) else field for field in model))
    pooled, errors = np.array([average(part) for part in daily]), (daily[2] - daily[1]) * days + 1e-30
    shares = errors / np.bincount(person, errors, people)[person]
    own, across = 1 / max(np.pi * buffer_km**2, 1), _ACROSS_DISC * buffer_km
    reach = np.broadcast_to(model.lasting_km, people)

    same, apart = np.zeros((2, people))
    first, step = np.arange(len(person)), 0
    while len(first := first[first + step < len(person)]):
        first = first[person[first] == person[first + step]]
        second, whose = first + step, person[first]
        km = _distance_km(lon[first], lat[first], lon[second], lat[second])
        weight, one_cell = shares[first] * shares[second] * (2 if step else 1), own * (km == 0)
        np.add.at(same, whose, weight * one_cell)
        np.add.at(apart, whose, weight * (1 - one_cell) * _correlation(np.hypot(km, across), reach[whose]))
        step += 1
    # A move is taken not to end a passing error, which errs a little on the wide side.
    passing = Pairs(own, (1 - own) * _correlation(across, model.passing_km))
    return pooled_mean(model, pooled, total, Pairs(same, apart), passing)


def _scaled(bounded: Floats, factor: Floats) -> Floats:
    value, lower, upper = bounded
    scaled = [value, np.maximum(value - factor * (value - lower), 0), value + factor * (upper - value)]
    return np.array(scaled, np.result_type(bounded, np.float32))


def _farness(width: Floats) -> Floats:
    """From 0 to 1, for a relative width in units of `middle_width`."""
    farness: Floats = 1 - 1 / (1 + width * width * width)
    return farness


def _shares(amounts: Floats) -> Floats:
    total = amounts.sum(axis=-1, keepdims=True)
    shares: Floats = amounts / np.where(total > 0, total, np.nan)
    return shares


def _correlation(km: Any, reach_km: Any) -> Any:
    """A mixture of exponentials of all ranges. Errors stay a little alike over hundreds of km."""
    return (reach_km / (reach_km + km)) ** 2


def _distance_km(lon: Floats, lat: Floats, other_lon: Floats, other_lat: Floats) -> Floats:
    across = (lon - other_lon) ** 2 * np.cos(np.radians(lat)) * np.cos(np.radians(other_lat))
    km: Floats = KM_PER_DEGREE * np.sqrt(across + (lat - other_lat) ** 2)  # hypot takes many times as long
    return km
