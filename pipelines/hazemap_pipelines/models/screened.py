"""Any preset behind a check of its readings, so that no single monitor can make or spoil a map.

A reading that near neighbours refute is *set aside*. One that is merely far from what was expected may be smoke or a
fault, and is *confined*: the preset gets a value nearer the expected one, and the rest shows only around the monitor.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from hazemap.grid import KM_PER_DEGREE, to_points
from hazemap.transform import SQUARE_ROOT, Transform
from hazemap_pipelines.models.arrays import from_arrays, to_arrays, under, within
from hazemap_pipelines.models.base import SCREENED, Arrays, Estimate, Model, Scene
from hazemap_pipelines.models.registry import get_preset
from hazemap_pipelines.models.sensors import Calibration, calibrated, fit_calibrations, is_sensor
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.geometry import Floats, Indices
from hazemap_pipelines.models.spatial.network import Network, day_numbers
from hazemap_pipelines.models.spatial.residuals import History, Neighbourhood

_REFUTED_DEVIATIONS, _REFUTED_MARGIN = 5.0, 0.3
_NEAR_SEMIVARIANCE = 0.15  # of neighbours some 40 km away
_MOST_ROUNDS = 5
# Hampel's function: a residual's size in standard deviations, and how much of it the preset is given.
_RESIDUAL, _KEPT = (0, 2.5, 3.5), (0, 2.5, 0)
# Most confined readings are real, and intervals that never met one would be too narrow.
_LARGEST_LEARNT = 5.0
_REACH_KM = 11.0
_WINDOW_KM = 4 * _REACH_KM
_PRESET, _HISTORY, _NETWORKS, _SENSORS = "preset", "history", "networks", "sensors"


def _check_day(history: History, statistics: Floats, points: Floats, values: Floats) -> list[Any]:
    """Which readings are set aside, what was expected, the residual's size, and the value that the preset is given."""
    logs, sound = history.transform.to_logs(values), np.ones(len(values), bool)
    for _ in range(_MOST_ROUNDS):
        near = Neighbourhood.of(points, sound)
        expected, deviation = history.by_all(statistics, near, logs)
        size, majority = np.abs(logs - expected) / deviation, history.by_majority(statistics, near, logs)
        refuted = np.abs(logs - majority.logs) > _REFUTED_DEVIATIONS * majority.deviation + _REFUTED_MARGIN
        refuted &= sound & (near.median(near.semivariance) < _NEAR_SEMIVARIANCE)
        # A fault makes its only neighbour look as wrong. The one that agrees less with the others goes first.
        if not (worst := refuted & (size >= near.around(size * refuted).max(axis=1))).any():
            break
        sound &= ~worst
    kept = np.interp(size, _RESIDUAL, _KEPT)
    confined = history.transform.from_logs(expected + np.sign(logs - expected) * kept * deviation)
    given = np.select([~sound | (size >= _RESIDUAL[-1]), size > _RESIDUAL[1]], [np.nan, confined], values)
    return [~sound, history.transform.from_logs(expected), size, given]


def screen_readings(history: History, table: pd.DataFrame) -> pd.DataFrame:
    """For each row of a matched table: `set_aside`, `confined`, `expected`, the residual's `size`, and `given`.

    `given` is NaN for a reading that anchors nothing.
    """
    network, days = Network(table), []
    statistics = history.of_sites(network)
    with np.errstate(invalid="ignore"):
        for sites, values, _ in network.days.values():
            days.append([*_check_day(history, statistics[:, sites], network.points[sites], values), values])
    set_aside, expected, size, given, read = np.hstack([*days, np.full((5, 1), np.nan)])[:, network.of_rows]
    changed = (given != read) & ~np.isnan(read)
    found = {"set_aside": set_aside > 0, "confined": changed & (set_aside == 0), "expected": expected, "size": size}
    return pd.DataFrame(found | {"given": np.where(changed, given, table.get("value", np.nan))}, index=table.index)


def _given(table: pd.DataFrame, checks: pd.DataFrame) -> pd.DataFrame:
    return table.assign(value=checks["given"])[checks["given"].notna()]


def _finder(points: Floats, days: Indices) -> Callable[[Floats, int], Indices]:
    """Finds the rows of a day within `_WINDOW_KM` of a point, in order. Days lie farther apart than that."""
    from scipy.spatial import KDTree

    placed = np.flatnonzero(np.isfinite(points).all(axis=1))
    tree = KDTree(np.column_stack([points, 2 * _WINDOW_KM * days])[placed], balanced_tree=False)
    return lambda point, day: placed[
        tree.query_ball_point([*point, 2 * _WINDOW_KM * day], _WINDOW_KM, return_sorted=True)
    ]


class _Confined(NamedTuple):
    station: str
    day: int
    lon: float
    lat: float
    excess: float
    """Of the reading over what the preset knows of it."""
    monitors: Floats
    """The points of that day's sound monitors around it, itself included."""

    @classmethod
    def among(cls, table: pd.DataFrame, checks: pd.DataFrame) -> Iterator[Self]:
        # A lone sensor's extreme is most often a fault, or a barbecue.
        if not (confined := checks["confined"].to_numpy() & ~is_sensor(table)).any():
            return
        points, days = to_points(table["lon"], table["lat"]), day_numbers(table["date"])
        sound = ~checks["set_aside"].to_numpy()
        known = checks["given"].fillna(checks["expected"]).to_numpy()
        excess = table["value"].to_numpy().clip(0) - known
        near, anchors = _finder(points[sound], days[sound]), points[sound]
        sites = table.loc[confined, ["station", "lon", "lat"]].itertuples(index=False)
        for row, (station, lon, lat) in zip(np.flatnonzero(confined), sites, strict=True):
            yield cls(str(station), days[row], lon, lat, excess[row], anchors[near(points[row], days[row])])

    def show(self, estimate: Estimate, places: Any, points: Floats) -> None:
        """Change the estimate around the monitor. The interval keeps its other bound, in case this was a fault."""

        def nearness(to: Floats) -> Floats:
            squares: Floats = ((points - to) ** 2).sum(axis=-1)
            return np.where(squares < _WINDOW_KM**2, np.exp(-squares / _REACH_KM**2), 0)

        share = nearness(to_points(self.lon, self.lat)) / np.maximum(sum(map(nearness, self.monitors)), 1)
        for values in (estimate.value, estimate.upper if self.excess > 0 else estimate.lower):
            if values is not None:
                values[places] = (values[places] + self.excess * share).clip(0)


@dataclass(frozen=True)
class ScreenedModel:
    history: History
    preset: Model
    calibrations: dict[str, Calibration]

    @classmethod
    def fit(cls, table: pd.DataFrame, predictors: Sequence[str], settings: ModelSettings) -> "ScreenedModel":
        return ScreenedTable.of(table, settings.transform).fit(predictors, settings)

    @classmethod
    def load(cls, preset: str, arrays: Arrays) -> Self:
        if not (history := within(_HISTORY, arrays)):
            from hazemap_pipelines.models.format_1 import model_of_format_1  # it imports every preset

            return cls(History.unknown(SQUARE_ROOT), model_of_format_1(preset, arrays), {})
        networks = from_arrays(tuple[str, ...], within(_NETWORKS, arrays))
        calibrations = dict(zip(networks, from_arrays(tuple[Calibration, ...], within(_SENSORS, arrays)), strict=True))
        model = from_arrays(get_preset(preset).model, within(_PRESET, arrays))
        return cls(from_arrays(History, history), model, calibrations)

    def to_arrays(self) -> Arrays:
        parts = {_PRESET: self.preset, _HISTORY: self.history}
        parts |= {_NETWORKS: tuple(self.calibrations), _SENSORS: tuple(self.calibrations.values())}
        return {path: array for name, part in parts.items() for path, array in under(name, to_arrays(part)).items()}

    def screened(self, monitors: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The table with its sensors calibrated, and what `screen_readings` finds in it. Days are independent."""
        monitors = calibrated(monitors, self.calibrations, self.history.transform)
        return monitors, screen_readings(self.history, monitors)

    @property
    def predictors(self) -> tuple[str, ...]:
        return self.preset.predictors

    @property
    def context_days(self) -> tuple[int, ...]:
        return self.preset.context_days

    def predict_rows(self, rows: pd.DataFrame, monitors: pd.DataFrame, checks: pd.DataFrame | None = None) -> Estimate:
        """Here and in `predict_scene`, `checks` and the monitors may be what `screened` has returned already."""
        if not self.context_days:
            return self.preset.predict_rows(rows, monitors)
        monitors, checks = self.screened(monitors) if checks is None else (monitors, checks)
        estimate = self.preset.predict_rows(rows, _given(monitors, checks))
        if not (confined := list(_Confined.among(monitors, checks))):
            return estimate
        points, days = to_points(rows["lon"], rows["lat"]), day_numbers(rows["date"])
        stations = rows["station"].astype(str).to_numpy()
        near = _finder(points, days)
        for reading in confined:
            places = near(to_points(reading.lon, reading.lat), reading.day)
            places = places[stations[places] != reading.station]
            if len(places):
                reading.show(estimate, places, points[places])
        return estimate

    def predict_scene(self, scene: Scene, checks: pd.DataFrame | None = None) -> Estimate:
        if not self.context_days:
            return self.preset.predict_scene(scene)
        grid = scene.grid
        monitors, checks = self.screened(scene.monitors) if checks is None else (scene.monitors, checks)
        estimate = self.preset.predict_scene(replace(scene, monitors=_given(monitors, checks)))
        for reading in _Confined.among(monitors, checks):
            if reading.day == day_numbers(scene.day):
                down = abs(grid.lats - reading.lat) * KM_PER_DEGREE < _WINDOW_KM
                across = abs(grid.lons - reading.lon) * KM_PER_DEGREE * np.cos(np.radians(reading.lat)) < _WINDOW_KM
                reading.show(estimate, np.ix_(down, across), to_points(grid.lons[across], grid.lats[down, None]))
        return estimate

    def details(self) -> dict[str, Any]:
        sensors = {network: own.details() for network, own in self.calibrations.items()}
        return self.preset.details() | ({"sensors": sensors} if sensors else {})


class ScreenedTable(NamedTuple):
    """A training table with its check, which is the same for every preset."""

    history: History
    calibrations: dict[str, Calibration]
    monitors: pd.DataFrame
    checks: pd.DataFrame

    @classmethod
    def of(cls, table: pd.DataFrame, transform: Transform) -> Self:
        calibrations = fit_calibrations(table, transform)
        table = calibrated(table, calibrations, transform).dropna(subset="value")
        history = History.of(Network(table), transform)
        return cls(history, calibrations, table, screen_readings(history, table))

    def fit(self, predictors: Sequence[str], settings: ModelSettings) -> ScreenedModel:
        faulty = self.checks["set_aside"] | (self.checks["size"] > _LARGEST_LEARNT)
        table = self.monitors.assign(**{SCREENED: self.checks["given"].fillna(self.checks["expected"])})
        preset = get_preset(settings.preset).fit(table[~faulty].reset_index(drop=True), predictors, settings)
        return ScreenedModel(self.history, preset, self.calibrations)
