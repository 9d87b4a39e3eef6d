"""What a forecast may read of a project: readings up to a day, static layers, and weather for the days after it."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hazemap.errors import InputError
from hazemap.fingerprint import fingerprint
from hazemap.grid import Window, cells_within
from hazemap.periods import days_between
from hazemap.project import Project
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.land_use import derived_names, read_with_derived
from hazemap_pipelines.features.layout import windows_of
from hazemap_pipelines.features.matching import match
from hazemap_pipelines.features.state import SourceDay
from hazemap_pipelines.forecasts.terms import MEAN_DAYS, WEATHER, Panel
from hazemap_pipelines.models.base import origin_of
from hazemap_pipelines.models.sensors import has_reference_monitors
from hazemap_pipelines.models.settings import model_settings
from hazemap_pipelines.models.spatial.geometry import Floats, Indices
from hazemap_pipelines.sources.base import Field
from hazemap_pipelines.stations.conditions import to_ambient
from hazemap_pipelines.stations.readings import load_readings
from hazemap_pipelines.stations.records import LAST_HOURS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layers:
    """The cube's layers, and those of later days straight from their files, so that no estimate can use them."""

    project: Project
    cube: FeatureCube
    _at_cells: dict[str, dict[date, dict[str, Field]]] = field(default_factory=dict)
    """What `ahead` has read, for the other pollutants."""

    @classmethod
    def of(cls, project: Project) -> "Layers":
        return cls(project, FeatureCube.open(project).without_lost())

    def names(self, *, static: bool) -> list[str]:
        chosen = model_settings(self.project).predictors
        arrays = self.cube.header.arrays
        return [name for name in arrays if arrays[name] == static and (chosen is None or name in chosen)]

    def names_ahead(self, pollutant: str) -> list[str]:
        daily = self.names(static=False)
        return [name for name in (*WEATHER, f"model_{pollutant}") if name in daily]

    def static_fields(self, names: Collection[str], window: Window) -> dict[str, Field]:
        """The others are all NaN: filled AOD and composites draw on later days, and the days ahead have none."""
        absent, static = np.full(self.cube.grid.window(*window).shape, np.nan, np.float32), self.names(static=True)
        wanted = [name for name in names if origin_of(name) in static]
        return dict.fromkeys(names, absent) | read_with_derived(self.cube, date.min, wanted, window)

    def places(self, lon: ArrayLike, lat: ArrayLike) -> pd.DataFrame:
        """`lon`, `lat`, `inside` and the static predictors, with those derived from them."""
        derived = derived_names(self.cube)
        rows = pd.DataFrame(
            {"lon": np.asarray(lon), "lat": np.asarray(lat), "date": pd.Timestamp(self.cube.header.start)}
        )
        return match(self.cube, rows, derived=derived)[["lon", "lat", "inside", *self.names(static=True), *derived]]

    def ahead(self, names: Sequence[str], days: Sequence[date], places: pd.DataFrame) -> dict[str, Floats]:
        """(days, places) of each. A place off the grid gets its nearest cell, and one without a value the mean."""
        if not names:
            return {}
        grid = self.cube.grid
        rows, columns, _ = grid.locate(places["lon"].clip(*grid.lons[[0, -1]]), places["lat"].clip(*grid.lats[[-1, 0]]))
        known = self._at_cells.setdefault(fingerprint(rows.tobytes(), columns.tobytes()), {})
        new = [day for day in days if day not in known]
        known |= {day: self.cube.read(day, self._wanted, (rows, columns)) for day in new}
        if unbuilt := [day for day in new if not self.cube.state.fingerprint(day)]:
            known |= {day: known[day] | each for day, each in self._read_files(unbuilt, rows, columns).items()}
        found = {name: np.array([known[day][name] for day in days], float) for name in names}
        return {
            name: np.where(np.isnan(each), pd.DataFrame(each).mean(axis=1).to_numpy()[:, None], each)
            for name, each in found.items()
        }

    @cached_property
    def _wanted(self) -> set[str]:
        return {name for each in self.project.pollutants for name in self.names_ahead(each.name)}

    def _read_files(self, days: Sequence[date], rows: Indices, columns: Indices) -> dict[date, dict[str, Field]]:
        from hazemap_pipelines.features.inventory import Inventory
        from hazemap_pipelines.features.planning import LayerJob
        from hazemap_pipelines.features.reading import judge, read_job
        from hazemap_pipelines.sources.predictors import PREDICTORS
        from hazemap_pipelines.sources.registry import configured_sources

        found: dict[date, dict[str, Field]] = {day: {} for day in days}
        for source in configured_sources(self.project):
            variables = {
                name: PREDICTORS[name] for name in self.cube.state.sources.get(source.name, ()) if name in self._wanted
            }
            surveys = Inventory(self.project, source).surveys(days) if variables else []
            for day, delivery in source.deliveries(surveys, days).items() if surveys else ():
                job, results = LayerJob(source, variables, day, delivery, SourceDay()), []
                values = {name: np.full(len(rows), np.nan, np.float32) for name in variables}
                for window in windows_of(self.cube.grid):
                    result, (own, cells) = read_job(job, window), cells_within(window, rows, columns)
                    results.append(replace(result, layers={}))
                    for name, layer in result.layers.items():
                        values[name][own] = layer[cells]
                if error := judge(job, results).entry.error:
                    log.warning("%s is forecast without %s. %s", day, source.name, error)
                else:
                    found[day] |= values
        return found


def _readings_between(project: Project, first: date, last: date) -> pd.DataFrame:
    """Those of every pollutant that can be read, with `pollutant` and `value`. Sensors only stand in for monitors."""
    tables = []
    for pollutant in project.pollutants:
        with suppress(*[InputError] * (pollutant != project.pollutant)):  # its own stages report that
            daily = load_readings(project.select(pollutant.name)).daily
            daily = daily[daily["date"].between(str(first), str(last))]
            daily = daily[~daily["low_cost"]] if has_reference_monitors(daily, project.region.grid) else daily
            tables.append(daily.rename(columns={pollutant.name: "value"}).assign(pollutant=pollutant.name))
    return pd.concat(tables, ignore_index=True)


def make_panel(
    project: Project,
    layers: Layers,
    first: date,
    last: date,
    leads: int,
    *,
    only_last: bool = False,
    placed_on: date | None = None,
) -> Panel:
    """The readings from `first` to `last`, and `leads` more days. With `only_last`, it serves no earlier issue day.

    A station that moved lies where it last was up to `placed_on`, which is `last` by default.
    """
    readings = _readings_between(project, first := max(first, project.settings.period.start), last)
    if readings.empty:
        raise InputError(f"No monitor has a reading from {first} to {last}, so there is nothing to forecast from.")
    age = (pd.Timestamp(placed_on or last) - readings["date"]).dt.days.to_numpy()
    sites = readings.iloc[np.lexsort((abs(age), age < 0))].groupby("station")[["lon", "lat"]].first()
    monitors = layers.places(sites["lon"], sites["lat"]).assign(station=sites.index)
    days = days_between(first, last + timedelta(leads))
    skipped = max(len(days) - leads - MEAN_DAYS, 0) if only_last and not readings["standard_conditions"].any() else 0
    ahead = layers.ahead(layers.names_ahead(project.pollutant.name), days[skipped:], monitors)
    ahead = {name: np.pad(each, ((skipped, 0), (0, 0)), constant_values=np.nan) for name, each in ahead.items()}
    day, monitor = (
        (readings["date"] - pd.Timestamp(first)).dt.days.to_numpy(),
        sites.index.get_indexer(pd.Index(readings["station"])),
    )

    conditions: dict[str, Floats] = {
        name: ahead[name][day, monitor] for name in ("temperature", "pressure") if name in ahead
    }
    conditions |= {name: monitors[name].to_numpy()[monitor] for name in {"elevation"} & {*monitors}}
    ones = readings.assign(**conditions, **{project.pollutant.name: 1.0})
    ambient = to_ambient(ones, project.pollutant)[project.pollutant.name].to_numpy()
    values, by_pollutant = readings[["value", *LAST_HOURS]].to_numpy().T * ambient, {}
    for pollutant in project.pollutants:
        own = (readings["pollutant"] == pollutant.name).to_numpy()
        by_pollutant[pollutant.name] = np.full((3, len(days), len(sites)), np.nan)
        by_pollutant[pollutant.name][:, day[own], monitor[own]] = values[:, own]
    return Panel(project.pollutant, pd.DatetimeIndex(days), monitors, by_pollutant, ahead)
