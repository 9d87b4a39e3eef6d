"""Days' maps, from the feature cube to staged files, as tasks of a few days and one window."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import chain, groupby
from typing import Any, NamedTuple, Self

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
_CELL_DAYS_A_RUN, _LONGEST_RUN = 5_000_000, 12


@dataclass(frozen=True)
class DayJob:
    day: date
    entry: DayEntry
    context: Sequence[date]
    """The days whose readings the model uses."""
    inputs: dict[str, dict[str, Any]]
    """Status, files and sensors by source, for the day's record."""


class _Screened(NamedTuple):
    """A job's monitors, as `ScreenedModel.screened` gives them."""

    monitors: pd.DataFrame
    checks: pd.DataFrame


class _Run(NamedTuple):
    """Neighbouring days, with the matched table of all their context days."""

    jobs: Sequence[DayJob]
    monitors: pd.DataFrame

    @classmethod
    def of(cls, jobs: Sequence[DayJob], table: pd.DataFrame) -> Self:
        return cls(jobs, table[_on(table, {day for job in jobs for day in job.context})])

    def screened(self, models: Store) -> Iterator[tuple[DayJob, _Screened]]:
        """Each day's readings are screened once, though they serve several jobs."""
        for model, jobs in groupby(self.jobs, lambda job: job.entry.model):
            monitors, checks = load_model(models, model).model.screened(self.monitors)
            for job in jobs:
                own = _on(monitors, job.context)
                yield job, _Screened(monitors[own], checks[own])


def _on(table: pd.DataFrame, days: Iterable[date]) -> NDArray[np.bool_]:
    return np.isin(table["date"].to_numpy("M8[D]"), np.array(list(days), "M8[D]"))


class _Area(NamedTuple):
    window: Window
    mask_bits: NDArray[np.uint8]
    """The region's mask in the window, packed because it travels with every task."""


def _in_runs(jobs: Sequence[DayJob], longest: int, shares: int) -> Iterator[Sequence[DayJob]]:
    """Ever shorter ones, so that the workers finish together."""
    while jobs:
        length = max(min(longest, len(jobs) // (4 * shares)), 1)
        yield jobs[:length]
        jobs = jobs[length:]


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
        self, jobs: Sequence[DayJob], table: pd.DataFrame, mask: NDArray[np.bool_], workers: Workers, label: str
    ) -> dict[date, DayEntry | str]:
        """Each day's staged entry, or why it is held back. `table` is the matched table of all context days."""
        windows = windows_of(self.cube.grid)
        areas = [_Area(window, np.packbits(mask[window])) for window in windows if mask[window].any()]
        longest = min(_CELL_DAYS_A_RUN // mask[windows[0]].size, _LONGEST_RUN)
        runs = [_Run.of(each, table) for each in _in_runs(jobs, longest, workers.shares)]
        # Window after window, because a worker keeps the land-use predictors of its last.
        tasks = [(run, area) for area in areas for run in runs]
        if len(windows) == 1:
            return dict(chain.from_iterable(workers.map(self._map_and_stage, tasks, label)))
        parked, done = defaultdict[date, list[tuple[Window, str]]](list), dict[date, DayEntry | str]()
        for day, window, key in chain.from_iterable(workers.map(self._map_and_park, tasks, label)):
            if isinstance(key, OutOfRangeError):
                done[day] = max(str(key), str(done.get(day, "")))  # the same in whichever order windows finish
            else:
                parked[day].append((window, key))
        whole = [(_Run.of([job], table), parked[job.day]) for job in jobs if job.day not in done]
        done.update(workers.map(self._gather_and_stage, whole, "Writing the maps"))
        for key in {key for own in parked.values() for _, key in own}:
            self.archive.delete(key)
        return done

    def _map_and_stage(self, task: tuple[_Run, _Area]) -> list[tuple[date, DayEntry | str]]:
        (run, area), done = task, list[tuple[date, DayEntry | str]]()
        for job, screened in run.screened(self.models):
            try:
                done.append((job.day, self._stage(job, screened, self._map_window(job, screened, area))))
            except OutOfRangeError as error:
                done.append((job.day, str(error)))
        return done

    def _map_and_park(self, task: tuple[_Run, _Area]) -> list[tuple[date, Window, str | OutOfRangeError]]:
        """The window's bands wait in the archive for the day's others."""
        (run, area), done = task, list[tuple[date, Window, str | OutOfRangeError]]()
        for job, screened in run.screened(self.models):
            try:
                done.append((job.day, area.window, park(self.archive, self._map_window(job, screened, area))))
            except OutOfRangeError as error:
                done.append((job.day, area.window, error))
        return done

    def _gather_and_stage(self, task: tuple[_Run, Sequence[tuple[Window, str]]]) -> tuple[date, DayEntry | str]:
        run, parked = task
        ((job, screened),) = run.screened(self.models)
        bands = np.full((len(day_variables(self.description.product)), *self.cube.grid.shape), NODATA, np.uint16)
        for window, key in parked:
            bands[:, *window] = unpark(self.archive, key, bands.dtype, window)
        return job.day, self._stage(job, screened, bands)

    def _map_window(self, job: DayJob, screened: _Screened, area: _Area) -> Packed:
        """A day's bands. Raises `OutOfRangeError`."""
        window, mask_bits = area
        grid, model = self.cube.grid.window(*window), load_model(self.models, job.entry.model).model
        mask = np.unpackbits(mask_bits, count=grid.width * grid.height).reshape(grid.shape).view(np.bool_)
        sourced = (name for names in self.cube.state.sources.values() for name in names)
        fields = read_with_derived(self.cube, job.day, {*model.predictors, *sourced}, window)
        estimate = model.predict_scene(Scene(job.day, grid, mask, fields, screened.monitors), screened.checks)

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

    def _stage(self, job: DayJob, screened: _Screened, stored: Packed) -> DayEntry | str:
        variables = day_variables(self.description.product)
        today = pd.concat(screened, axis=1)[_on(screened.monitors, [job.day])]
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
        stations = [] if today.empty else self._station_records(job, screened, today)
        details = {"model": job.entry.model, "inputs": job.inputs, "stations": stations}
        revision = stage_day(self.archive, self.description, job.day, bands, details)
        return as_mapped(job.entry, revision, bool(bands[f"{own}_lower"].min() < NODATA), no_readings)

    def _station_records(self, job: DayJob, screened: _Screened, today: pd.DataFrame) -> list[dict[str, Any]]:
        trained, pollutant = load_model(self.models, job.entry.model), self.pollutant
        held_out = trained.estimates_without_site(screened.monitors, job.day, screened.checks)
        figures = {pollutant.name: today["value"], "estimate": held_out.value}
        figures |= {"lower": held_out.lower, "upper": held_out.upper}
        figures["expected"] = today["expected"].where(today["set_aside"] | today["confined"])
        columns = {name: today[name].tolist() for name in ("station", "lon", "lat", "set_aside", "confined")}
        for name, values in figures.items():
            columns[name] = np.full(len(today), values, np.float64).round(pollutant.decimals).tolist()
        columns["name"] = list(map(self.monitor_names.get, columns["station"]))
        return [dict(zip(columns, record, strict=True)) for record in zip(*columns.values(), strict=True)]


@lru_cache(maxsize=2)
def load_model(models: Store, model: str) -> TrainedModel:
    return ModelStore(models).load(model)
