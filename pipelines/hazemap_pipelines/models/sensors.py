"""Low-cost sensors, calibrated against the reference monitors near them and weighted by how much they help.

All is on the transformed scale. In a matched table, the column `SENSORS` names each sensor's network, and is empty for
reference monitors.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.grid import Grid, to_points
from hazemap.transform import Transform
from hazemap_pipelines.models.base import NOISE, SENSORS
from hazemap_pipelines.models.spatial.covariance import Covariance, Factor
from hazemap_pipelines.models.spatial.geometry import Floats, Indices, Mask
from hazemap_pipelines.models.spatial.network import day_numbers, groups_of
from hazemap_pipelines.models.spatial.residuals import Neighbourhood

_FEWEST_REFERENCES = 2
_NEIGHBOURS = 5
_LEAST_REACH_KM, _MOST_REACH_KM = 5.0, 30.0
_FEWEST_PAIRS = 10
_PRIOR_PAIRS = 3  # of a day's shift, which they pull towards zero
_NOISES = (1.0, 3.0, 10.0, 30.0)
_TRIAL_DAYS, _TRIAL_MONITORS, _TRIAL_SENSORS = 30, 40, 10
# The fewer the monitors, the more of the map sensors decide, and the surer their gain must be.
_MONITORS, _CONFIDENCES = (10, 25), (0.999, 0.85)
_LEAST_GAIN = 0.125  # of the error. The trial flatters sensors, which its monitors have calibrated
_MOST_CONTRAST = 2.0  # times the root mean square of the monitors' own
_DAYS_TO_DOUBT = 10


@dataclass(frozen=True)
class Calibration:
    """A reference monitor would read `intercept + slope * sensor`, plus a shift that each day's pairs give."""

    pairs: int
    reach_km: float
    intercept: float = 0
    slope: float = 1
    deviation: float = 0
    """Of single sensors from a monitor beside them, once calibrated."""
    noise: float = 0
    """The factor on the nugget that estimates withheld monitors best; 0 if the network is better left out."""
    most_contrast: float = 0
    """How far a sensor's logarithm may lastingly depart from those of the monitors around it."""
    doubtful: NDArray[np.str_] = field(default_factory=lambda: np.array([], str))
    """The sensors that exceeded that in training. They count only on days when they keep within it."""

    def details(self) -> dict[str, float]:
        return vars(self) | {"doubtful": len(self.doubtful)}


class _Readings:
    def __init__(self, table: pd.DataFrame, transform: Transform) -> None:
        self.z = transform.forward(table["value"].to_numpy(np.float64).clip(0))
        self.points = to_points(table["lon"], table["lat"])
        self.networks, (self.stations, names) = table[SENSORS].to_numpy(str), pd.factorize(table["station"])
        self.names = np.array(names.tolist(), str)
        self.days = [rows[np.isfinite(self.z[rows])] for _, rows in groups_of(day_numbers(table["date"]))]

    def around_monitors(self, network: str, count: int) -> Iterator[tuple[Indices, Indices, Indices, Floats]]:
        """For each day the rows of its sensors and monitors, and (monitors, count) nearest sensors with their km."""
        from scipy.spatial import KDTree

        for rows in self.days:
            sensors, monitors = (rows[self.networks[rows] == name] for name in (network, ""))
            if len(sensors) and len(monitors):
                km, nearest = KDTree(self.points[sensors]).query(
                    self.points[monitors], [*range(1, 1 + min(count, len(sensors)))]
                )
                yield sensors, monitors, sensors[nearest], km

    def pairs(self, network: str, reach_km: float) -> Iterator[tuple[Indices, Floats]]:
        """For each day its sensors, and (3, monitors with one in reach): own value, sensors' median, nearest's."""
        for sensors, monitors, nearest, km in self.around_monitors(network, _NEIGHBOURS):
            paired = km[:, 0] <= reach_km
            values = np.where(km <= reach_km, self.z[nearest], np.nan)[paired]
            yield sensors, np.array([self.z[monitors[paired]], np.nanmedian(values, axis=1), values[:, 0]])

    def calibrated(self, network: str, own: Calibration) -> Floats:
        z = np.where(self.networks == network, own.intercept + own.slope * self.z, self.z)
        # Humidity or smoke mislead all of a day's sensors alike, and no number of them averages that out.
        for sensors, (monitor, median, _) in self.pairs(network, own.reach_km):
            if count := len(monitor):
                z[sensors] += np.median(monitor - own.intercept - own.slope * median) * count / (count + _PRIOR_PAIRS)
        return z.clip(0)

    def contrasts(self, network: str, logs: Floats) -> Floats:
        """Of its sensors' and the monitors' rows, against the nearest other monitors. NaN on days with too few."""
        found = np.full(len(logs), np.nan)
        for rows in (each[np.isin(self.networks[each], [network, ""])] for each in self.days):
            if (is_monitor := self.networks[rows] == "").sum() >= _FEWEST_REFERENCES:
                near = Neighbourhood.of(self.points[rows], is_monitor)
                anomalies = logs[rows] - np.median(logs[rows][is_monitor])
                found[rows] = anomalies - near.mean(near.around(anomalies))
        return found


def _fit_line(readings: _Readings, network: str) -> Calibration:
    from scipy.optimize import least_squares

    km = np.concatenate([[], *(km[:, 0] for *_, km in readings.around_monitors(network, 1))])
    reach_km = float(np.clip(np.quantile(km, 0.5), _LEAST_REACH_KM, _MOST_REACH_KM)) if len(km) else 0
    monitor, median, nearest = np.hstack([np.empty((3, 0)), *(each for _, each in readings.pairs(network, reach_km))])
    if len(monitor) < _FEWEST_PAIRS or not np.ptp(median):
        return Calibration(len(monitor), reach_km)
    start = np.median(monitor) - np.median(median), 1
    scale = 0.1 * monitor.std() + 1e-6
    intercept, slope = least_squares(
        lambda line: line[0] + line[1] * median - monitor, start, loss="soft_l1", f_scale=scale
    ).x
    deviation = 1.4826 * np.median(np.abs(intercept + slope * nearest - monitor))
    return Calibration(len(monitor), reach_km, float(intercept), float(slope), float(deviation))


def _best_noise(readings: _Readings, network: str, z: Floats) -> float:
    """By kriging each reference monitor from all else, with and without the sensors."""
    from scipy.special import stdtrit

    days, errors, stations = list(readings.around_monitors(network, _TRIAL_SENSORS)), [], []
    for at in np.random.default_rng(0).permutation(len(days))[:_TRIAL_DAYS]:  # a stride could see one weekday alone
        _, monitors, nearest, km = days[at]
        chosen = np.argsort(km[:, 0], kind="stable")[:_TRIAL_MONITORS]
        if (count := len(chosen)) > 1:
            rows = np.append(monitors[chosen], np.unique(nearest[chosen]))
            noises = (np.where(np.arange(len(rows)) < count, 1, noise) for noise in (1e9, *_NOISES))
            inverses = (Factor(Covariance().among(readings.points[rows], noise)).invert()[:count] for noise in noises)
            errors.append(np.abs([each @ z[rows] / each.diagonal() for each in inverses]))
            stations.append(readings.stations[rows[:count]])
    if not errors:
        return 0
    alone, *with_sensors = pd.DataFrame(np.hstack(errors).T).groupby(np.concatenate(stations)).sum().to_numpy().T
    gains, confidence = alone - np.array(with_sensors), np.interp(len(alone), _MONITORS, _CONFIDENCES)
    gain, free = gains[best := int(gains.sum(axis=1).argmax())], len(alone) - 1
    is_real = gain.mean() > max(stdtrit(free, confidence) * gain.std() / np.sqrt(free), _LEAST_GAIN * alone.mean())
    return _NOISES[best] if is_real else 0


def _with_doubtful(own: Calibration, readings: _Readings, contrasts: Floats) -> Calibration:
    """No trial at monitors can find a bias where none stands. The median leaves smoke and haze of some days alone."""
    by_station = pd.Series(contrasts).groupby(readings.stations)
    usual, days = by_station.median().abs().to_numpy(), by_station.count().to_numpy()
    is_monitor = (np.bincount(readings.stations, readings.networks == "") > 0) & (days > 0)
    limit = float(_MOST_CONTRAST * np.sqrt(np.mean(usual[is_monitor] ** 2)))
    doubtful = ~is_monitor & (usual > limit) & (days >= min(_DAYS_TO_DOUBT, days.max() / 2))
    return replace(own, most_contrast=limit, doubtful=readings.names[doubtful])


def has_reference_monitors(readings: pd.DataFrame, grid: Grid) -> bool:
    """Whether enough of them stand on the grid. Otherwise sensors stand in for them."""
    references = readings[~readings["low_cost"]]
    return references["station"][grid.locate(references["lon"], references["lat"])[2]].nunique() >= _FEWEST_REFERENCES


def is_sensor(table: pd.DataFrame) -> Mask:
    return np.asarray(table[SENSORS] != "") if SENSORS in table else np.zeros(len(table), bool)


def fit_calibrations(table: pd.DataFrame, transform: Transform) -> dict[str, Calibration]:
    if not is_sensor(table).any():
        return {}
    readings, found = _Readings(table, transform), {}
    for network in sorted(set(readings.networks.tolist()) - {""}):
        found[network] = line = _fit_line(readings, network)
        z = readings.calibrated(network, line)
        if line.deviation and line.slope > 0 and (noise := _best_noise(readings, network, z)):
            contrasts = readings.contrasts(network, transform.to_logs(transform.inverse(z)))
            found[network] = _with_doubtful(replace(line, noise=noise), readings, contrasts)
    return found


def calibrated(table: pd.DataFrame, calibrations: dict[str, Calibration], transform: Transform) -> pd.DataFrame:
    """With the sensors' values calibrated, and their `NOISE`. Those that are left out are NaN."""
    if not (sensors := is_sensor(table)).any():
        return table
    readings = _Readings(table, transform)
    values, noise = np.where(sensors, np.nan, table["value"]), np.ones(len(table))
    for network, own in calibrations.items():
        if own.noise:
            rows = readings.networks == network
            found = transform.inverse(readings.calibrated(network, own))
            agrees = np.abs(readings.contrasts(network, transform.to_logs(found))) <= own.most_contrast
            rows &= agrees | ~np.isin(readings.names, own.doubtful)[readings.stations]
            values[rows], noise[rows] = found[rows], own.noise
    return table.assign(value=values, **{NOISE: noise})


def with_calibrations(
    health: pd.DataFrame, readings: pd.DataFrame, calibrations: Mapping[str, Mapping[str, float]]
) -> pd.DataFrame:
    """A table of stations with their network and, for sensors, its calibration as a model's card has it."""
    stations = readings.astype({"station": str, "network": str}).groupby("station")[["network", "low_cost"]].last()
    figures = pd.DataFrame(calibrations).T[["intercept", "slope", "deviation", "noise"]].add_prefix("calibration_")
    stations = stations[["network"]].join(
        stations.loc[stations["low_cost"], ["network"]].join(figures.round(3), "network")[figures.columns]
    )
    return health.join(stations, "station")
