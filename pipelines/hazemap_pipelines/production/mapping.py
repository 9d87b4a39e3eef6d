"""Days' maps, from the feature cube to staged files, as tasks of one day and one window."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hazemap.archive.catalogue import DayEntry, Description
from hazemap.archive.parking import park, unpark
from hazemap.archive.variables import NODATA, Packed, day_variables
from hazemap.archive.writer import stage_day
from hazemap.errors import OutOfRangeError
from hazemap.grid import Window
from hazemap.pollutants import Pollutant
from hazemap.project import STATIONS
from hazemap.storage import Store
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.land_use import read_with_derived
from hazemap_pipelines.features.layout import windows_of
from hazemap_pipelines.models.base import Scene
from hazemap_pipelines.models.store import ModelStore
from hazemap_pipelines.models.trained import TrainedModel
from hazemap_pipelines.production.plan import as_mapped
from hazemap_pipelines.production.plausibility import implausibility
from hazemap_pipelines.workers import Workers

_CELLS_FOR_A_MEDIAN = 500_000


@dataclass(frozen=True)
class DayJob:
    day: date
    entry: DayEntry
    monitors: pd.DataFrame
    """The matched table of the day and of the model's context days."""
    inputs: dict[str, dict[str, Any]]
    """Status, files and sensors by source, for the day's record."""


class _WindowJob(NamedTuple):
    job: DayJob
    window: Window
    mask_bits: NDArray[np.uint8]
    """The region's mask in the window, packed because it travels with every task."""


@dataclass(frozen=True)
class DayMapper:
    pollutant: Pollutant
    cube: FeatureCube
    models: Store
    archive: Store
    description: Description
    check_plausibility: bool
    monitor_names: Mapping[str, str]

    def map_days(
        self, jobs: Sequence[DayJob], mask: NDArray[np.bool_], workers: Workers, label: str
    ) -> dict[date, DayEntry | str]:
        """Each day's staged entry, or why it is held back."""
        windows = windows_of(self.cube.grid)
        masks = [(window, np.packbits(mask[window])) for window in windows if mask[window].any()]
        # Window after window, because a worker keeps the land-use predictors of its last.
        tasks = [_WindowJob(job, *each) for each in masks for job in jobs]
        if len(windows) == 1:
            return dict(workers.map(self._map_and_stage, tasks, label))
        parked, done = defaultdict[date, list[tuple[Window, str]]](list), dict[date, DayEntry | str]()
        for day, window, key in workers.map(self._map_and_park, tasks, label):
            if isinstance(key, OutOfRangeError):
                done[day] = max(str(key), str(done.get(day, "")))  # the same in whichever order windows finish
            else:
                parked[day].append((window, key))
        whole = [(job, parked[job.day]) for job in jobs if job.day not in done]
        done.update(workers.map(self._gather_and_stage, whole, "Writing the maps"))
        for key in {key for own in parked.values() for _, key in own}:
            self.archive.delete(key)
        return done

    def _map_and_stage(self, task: _WindowJob) -> tuple[date, DayEntry | str]:
        try:
            return task.job.day, self._stage(task.job, self._map_window(task))
        except OutOfRangeError as error:
            return task.job.day, str(error)

    def _map_and_park(self, task: _WindowJob) -> tuple[date, Window, str | OutOfRangeError]:
        """The window's bands wait in the archive for the day's others."""
        try:
            return task.job.day, task.window, park(self.archive, self._map_window(task))
        except OutOfRangeError as error:
            return task.job.day, task.window, error

    def _gather_and_stage(self, task: tuple[DayJob, Sequence[tuple[Window, str]]]) -> tuple[date, DayEntry | str]:
        job, parked = task
        bands = np.full((len(day_variables(self.description.product)), *self.cube.grid.shape), NODATA, np.uint16)
        for window, key in parked:
            bands[:, *window] = unpark(self.archive, key, bands.dtype, window)
        return job.day, self._stage(job, bands)

    def _map_window(self, task: _WindowJob) -> Packed:
        """A day's bands. Raises `OutOfRangeError`."""
        job, window, mask_bits = task
        grid, model = self.cube.grid.window(*window), load_model(self.models, job.entry.model).model
        mask = np.unpackbits(mask_bits, count=grid.width * grid.height).reshape(grid.shape).view(np.bool_)
        sourced = (name for names in self.cube.state.sources.values() for name in names)
        fields = read_with_derived(self.cube, job.day, {*model.predictors, *sourced}, window)
        estimate = model.predict_scene(Scene(job.day, grid, mask, fields, job.monitors))

        variables = day_variables(self.description.product)
        bands = np.full((len(variables), *grid.shape), NODATA, np.uint16)
        estimates = estimate.value, estimate.lower, estimate.upper
        for band, variable, values in zip(bands, variables.values(), estimates, strict=False):
            if values is not None:
                band[:] = variable.pack(values)
        aod_gap, inputs_missing = bands[len(estimates) :]
        aod_gap[:], inputs_missing[:] = self.cube.aod_gap(job.day, window), 0
        for source, names in self.cube.state.sources.items():
            for name in names:
                inputs_missing |= np.isnan(fields[name]) * np.uint16(self.description.input_flag(source))
        np.copyto(bands, NODATA, where=~mask)
        return bands

    def _stage(self, job: DayJob, stored: Packed) -> DayEntry | str:
        trained, variables = load_model(self.models, job.entry.model), day_variables(self.description.product)
        today = job.monitors[job.monitors["date"] == pd.Timestamp(job.day)]
        today = pd.concat(trained.model.screened(today), axis=1)
        bands, own = dict(zip(variables, stored, strict=True)), self.pollutant.name
        if self.check_plausibility:
            rows, columns, inside = self.cube.grid.locate(today["lon"], today["lat"])
            at_monitors = np.where(inside & ~today["set_aside"], bands[own][rows, columns], np.uint16(NODATA))
            cells = bands[own].ravel()[:: bands[own].size // _CELLS_FOR_A_MEDIAN | 1]
            unpack = variables[own].unpack
            if reason := implausibility(unpack(cells), unpack(at_monitors), today["value"].to_numpy(), self.pollutant):
                return reason
        if no_readings := bool(today["given"].isna().all()):
            bands["inputs_missing"] |= np.uint16(self.description.input_flag(STATIONS))
        stations = _station_records(trained, job, today, self.pollutant)
        stations = [each | {"name": self.monitor_names.get(each["station"])} for each in stations]
        details = {"model": job.entry.model, "inputs": job.inputs, "stations": stations}
        revision = stage_day(self.archive, self.description, job.day, bands, details)
        return as_mapped(job.entry, revision, bool(bands[f"{own}_lower"].min() < NODATA), no_readings)


@lru_cache(maxsize=2)
def load_model(models: Store, model: str) -> TrainedModel:
    return ModelStore(models).load(model)


def _station_records(
    trained: TrainedModel, job: DayJob, today: pd.DataFrame, pollutant: Pollutant
) -> list[dict[str, Any]]:
    if today.empty:
        return []
    held_out = trained.estimates_without_site(job.monitors, job.day)
    figures = {pollutant.name: today["value"], "estimate": held_out.value}
    figures |= {"lower": held_out.lower, "upper": held_out.upper}
    figures["expected"] = today["expected"].where(today["set_aside"] | today["confined"])
    table = today[["station", "lon", "lat", "set_aside", "confined"]].assign(
        **{key: np.asarray(values, np.float64).round(pollutant.decimals) for key, values in figures.items()}
    )
    return [{str(column): value for column, value in record.items()} for record in table.to_dict("records")]
