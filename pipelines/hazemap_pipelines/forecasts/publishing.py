"""A morning's forecast of one pollutant: score the kept ones, map the new one, and stage its files."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd

from hazemap.analysis.mean_intervals import bounded_names
from hazemap.archive.catalogue import DayEntry, ForecastSkill
from hazemap.archive.reader import Archive
from hazemap.archive.variables import NODATA, AodGap, day_variables
from hazemap.archive.writer import ArchiveWriter, stage_day
from hazemap.errors import DamagedError, StoreError
from hazemap.fingerprint import fingerprint
from hazemap.project import Project
from hazemap_pipelines.features.layout import windows_of
from hazemap_pipelines.forecasts.hindcast import BOUNDED
from hazemap_pipelines.forecasts.inputs import Layers, make_panel
from hazemap_pipelines.forecasts.issuing import INTERPOLATING, TRAINING_DAYS, Issue, fit_mapping, issues, without_faults
from hazemap_pipelines.forecasts.regression import Forecaster
from hazemap_pipelines.forecasts.terms import LONGEST_MEAN_DAYS
from hazemap_pipelines.forecasts.verification import skill, verified
from hazemap_pipelines.models.arrays import from_arrays, from_npz, to_arrays, to_npz
from hazemap_pipelines.models.base import Model, Scene
from hazemap_pipelines.models.screened import ScreenedModel
from hazemap_pipelines.models.spatial.geometry import Floats, Indices
from hazemap_pipelines.models.store import ModelStore
from hazemap_pipelines.models.trained import stacked
from hazemap_pipelines.production.mapping import load_model
from hazemap_pipelines.workers import release

_KEY = "forecast.npz"
_REFIT_AFTER_DAYS, _REFIT_AFTER_SHARE = 30, 0.25


def stage_forecast(
    project: Project,
    layers: Layers,
    writer: ArchiveWriter,
    issued: date,
    entry: DayEntry,
    kept: Mapping[date, Mapping[int, DayEntry]],
    *,
    late: bool,
) -> tuple[dict[int, DayEntry], dict[int, ForecastSkill]]:
    """The new entries by lead, and the skill of the `kept` forecasts. A `late` one's first day is over."""
    description = writer.catalogue.description
    first = issued - timedelta(max(LONGEST_MEAN_DAYS, project.settings.forecast.keep_days))
    recent = make_panel(project, layers, first, issued, project.settings.forecast.days, only_last=True)
    card = ModelStore(project.models_store).card(entry.model)
    usable = card["preset"] in INTERPOLATING and card["period"]["end"] <= str(issued)
    model = (
        load_model(project.models_store, entry.model).model if usable else fit_mapping(project, layers, recent, issued)
    )
    panel, forecaster = without_faults(recent, model), _forecaster(project, layers, model, issued)
    earlier = verified(_kept_at_monitors(project, writer, kept), panel)

    monitors = panel.monitors[panel.monitors["inside"] & panel.active[panel.days.get_loc(str(issued))]]
    cells, variables = description.grid.locate(monitors["lon"], monitors["lat"])[:2], day_variables(description.product)
    own, entries = dict(zip(BOUNDED, bounded_names(project.pollutant.name), strict=True)), {}
    writer.begin_staging()
    for issue in issues(panel, forecaster, [issued]):
        for lead, regression in issue.regressions.items():
            day, widening = issued + timedelta(lead), issue.widening(lead, earlier)
            values = _mapped(layers, model.preset, issue, lead, widening, cells)
            absent = {name for name, each in panel.ahead.items() if np.isnan(each[panel.days.get_loc(str(day))]).all()}
            missing = [source for source, names in layers.cube.state.sources.items() if absent.intersection(names)]
            flags = {"aod_gap": AodGap.NO_FILE, "inputs_missing": sum({*map(description.input_flag, missing)})}
            bands = {
                name: np.where(project.region.mask, np.uint16(flag), np.uint16(NODATA)) for name, flag in flags.items()
            }
            bands |= {name: variables[name].pack(each) for name, each in zip(own.values(), values, strict=True)}
            scored = {column: variables[name].unpack(bands[name][cells]).tolist() for column, name in own.items()}
            details: dict[str, object] = {"model": entry.model, "inputs": {}, "stations": [], "widening": widening}
            details["predictors_ahead"] = regression.predictors
            details["analysed_weather"] = late and bool(regression.predictors)
            details["monitors"] = {"station": monitors["station"].tolist(), **scored}
            revision = stage_day(writer.store, description, day, bands, details, issued)
            entries[lead] = replace(entry, revision=revision, missing=missing)
    return entries, {lead: skill(earlier[earlier["lead"] == lead]) for lead in sorted(set(earlier["lead"].tolist()))}


def _mapped(
    layers: Layers, model: Model, issue: Issue, lead: int, widening: float, monitors: tuple[Indices, Indices]
) -> Floats:
    """(3, rows, columns): the forecast and its bounds, NaN outside the region."""
    grid, mask, day = layers.cube.grid, layers.project.region.mask, issue.day + timedelta(lead)
    found, windows = (
        np.full((3, *grid.shape), np.nan, np.float32),
        [each for each in windows_of(grid) if mask[each].any()],
    )
    for window in windows:
        scene = Scene(
            day, grid.window(*window), mask[window], layers.static_fields(model.predictors, window), issue.monitors
        )
        found[:, *window] = np.where(scene.mask, np.moveaxis(stacked(model.predict_scene(scene)), -1, 0), np.nan)
    at_monitors = found[:, *monitors]
    for window in windows:
        found[:, *window] = issue.bounded(lead, found[:, *window], at_monitors, widening)
    return found


def _forecaster(project: Project, layers: Layers, model: ScreenedModel, issued: date) -> Forecaster:
    """The stored one while it fits the project and is recent. Otherwise a new one, which is stored."""
    store, settings = project.models_store, project.settings
    wanted = fingerprint(
        release(), settings.forecast.days, settings.pollutants, layers.names_ahead(project.pollutant.name)
    )
    with suppress(FileNotFoundError, ValueError, StoreError):
        arrays = from_npz(store.read(_KEY))
        until, due = arrays["valid"].tolist()
        if arrays["made_for"] == wanted and until <= issued < due:
            return from_arrays(Forecaster, arrays)
    whole = make_panel(project, layers, issued - timedelta(TRAINING_DAYS), issued, settings.forecast.days)
    panel = without_faults(whole, model)
    forecaster = Forecaster.fit(panel, issued, range(1, settings.forecast.days + 1))
    lasting = min(_REFIT_AFTER_DAYS, _REFIT_AFTER_SHARE * np.isfinite(panel.values).any(axis=1).sum())
    about = {"made_for": np.array(wanted), "valid": np.array([issued, issued + timedelta(lasting)], "M8[D]")}
    store.write(_KEY, to_npz(to_arrays(forecaster) | about))
    return forecaster


def _kept_at_monitors(
    project: Project, writer: ArchiveWriter, kept: Mapping[date, Mapping[int, DayEntry]]
) -> pd.DataFrame:
    archive, rows = Archive(writer.store, project.pollutant), []
    for issued, leads in kept.items():
        for lead in leads:
            with suppress(DamagedError):  # it has marked the archive, and the next run withdraws that forecast
                details = archive.details(writer.catalogue.forecast(lead, issued))
                if details.get("analysed_weather"):  # it would flatter the skill, and narrow the intervals
                    continue
                at_monitors = zip(*(details["monitors"][name] for name in ("station", *BOUNDED)), strict=True)
                rows += [(issued, lead, details["widening"], *each) for each in at_monitors]
    table = pd.DataFrame(rows, columns=["issued", "lead", "widening", "station", *BOUNDED])
    return table.astype({"issued": "M8[s]", "lead": int}).astype(dict.fromkeys(BOUNDED, float))
