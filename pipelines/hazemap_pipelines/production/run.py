"""Every stage that is out of date, and nothing else."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial

from hazemap.errors import DamagedError
from hazemap.periods import ONE_DAY
from hazemap.pollutants import Pollutant
from hazemap.project import Project
from hazemap_pipelines.features.build import build_features
from hazemap_pipelines.models.settings import model_settings
from hazemap_pipelines.models.store import ModelStore
from hazemap_pipelines.production.feeds import dead_feeds
from hazemap_pipelines.production.forecasts import Forecasts
from hazemap_pipelines.production.inputs import Inputs
from hazemap_pipelines.production.older import OlderMaps, older_maps
from hazemap_pipelines.production.pollutants import EachPollutant, explained, merged
from hazemap_pipelines.production.publish import expect_maps, publish_days
from hazemap_pipelines.production.repair import usable_model
from hazemap_pipelines.production.retraining import Retraining
from hazemap_pipelines.production.status import source_alerts
from hazemap_pipelines.production.train import (
    changed_since_training,
    check_training_settings,
    chosen_days,
    train_project,
)
from hazemap_pipelines.production.writers import writing
from hazemap_pipelines.stations.readings import day_fingerprints
from hazemap_pipelines.stations.report import StationDays
from hazemap_pipelines.stations.settings import networks_of
from hazemap_pipelines.workers import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PollutantRun:
    trained: str | None
    """The id of the model, if this run trained one."""
    published: list[date]
    older_maps: OlderMaps | None
    forecast_issued: date | None = None


@dataclass(frozen=True)
class RunReport:
    features: list[date]
    trained: str | None
    """This and `older_maps` are those of the first of `pollutants`."""
    published: list[date]
    """Days with a new revision or status, of any pollutant."""
    failures: list[str]
    """What could not be done. The rest was done all the same."""
    older_maps: OlderMaps | None
    pollutants: dict[str, PollutantRun]
    """Those that went through every stage, by name, with PM2.5 first."""


def run_project(
    project: Project, days: Sequence[date], workers: Workers, *, reprocess: bool = False, fetch: bool = True
) -> RunReport:
    each = EachPollutant(project)

    def read_stations(project: Project) -> StationDays:
        stations = day_fingerprints(project)
        each.failures[project.pollutant] += stations.failures
        if not models[project.pollutant]:
            from hazemap_pipelines.production.table import check_readings

            check_readings(project, days)
        return stations

    def check(project: Project) -> str | None:
        writers.of(project.pollutant)
        if not (model := usable_model(project)):
            check_training_settings(project)
        return model

    def train_and_publish(project: Project) -> PollutantRun:
        pollutant, store = project.pollutant, ModelStore(project.models_store)
        inputs, failures = Inputs.of(project, stations[pollutant]), each.failures[pollutant]
        published = {} if reprocess else writers.published(pollutant)
        due = {day for day in days if day not in published or published[day].status != "final"}
        trained = _train_if_due(inputs, models[pollutant], days, due, workers, failures)
        card = store.card(model := store.current() or "")
        if changed := changed_since_training(project, card):
            log.warning(
                "%s changed since the model was trained. `hazemap train` makes a new one, and "
                "`hazemap run --reprocess` maps final days with it.",
                ", ".join(changed),
            )
        maps = publish_days(inputs, days, writers, workers, reprocess=reprocess)
        failures += (*maps.failures, *dead_feeds(inputs, days[-1]))
        season = Retraining(inputs, model, card, due.union(maps.published)).alert()
        alerts[pollutant] = [*source_alerts(inputs, card), *filter(None, [season])]
        issued = None
        try:
            issued = forecasts.issue(pollutant, writers.of(pollutant)) if writers.sound[pollutant] else None
        except Exception as error:  # the day's maps stand without it
            failures.append(f"No forecast was issued. {explained(error)}")
        return PollutantRun(trained, maps.published, older_maps(project, writers.published(pollutant), model), issued)

    alerts: dict[Pollutant, list[str]] = {}
    with writing(project, workers) as writers, each:
        # Mistakes in the settings and the station files must not wait for downloads or features.
        model_settings(project)
        networks_of(project)
        models = each.attempt(check)
        if fetch and project.settings.fetch:
            from hazemap_pipelines.fetch.run import fetch_inputs

            each.shared_failures += fetch_inputs(project, days, progress=workers.progress).failures
        if not all(models.values()):
            expect_maps(project.region.grid, len(days), workers)
        stations = each.attempt(read_stations)
        features = build_features(project, days, workers, verify=reprocess)
        each.shared_failures += features.failures
        forecasts = Forecasts(project, stations, days[-1])
        runs = each.attempt(train_and_publish)
        writers.finish()
    for alert in merged(alerts):
        log.warning("%s", alert)
    published = sorted({day for run in runs.values() for day in run.published})
    goes_on = any(days[-1] + ONE_DAY in own.fingerprints for own in stations.values())
    if not published and days[-1] == project.settings.period.end and goes_on:
        log.info("The readings go on after %s. To map later days, change period.end in hazemap.toml.", days[-1])
    first, by_name = next(iter(runs.values())), {pollutant.name: run for pollutant, run in runs.items()}
    return RunReport(features.built, first.trained, published, each.messages(), first.older_maps, by_name)


def _train_if_due(
    inputs: Inputs, model: str | None, days: Sequence[date], new_days: set[date], workers: Workers, failures: list[str]
) -> str | None:
    """The id of a new model. Whatever goes wrong in retraining, the model that there is can map the day."""
    project, store = inputs.project, ModelStore(inputs.project.models_store)

    def repairing(stage: Callable[[], str | None]) -> str | None:
        try:
            return stage()
        except DamagedError:
            failures.extend(build_features(project, days, workers, verify=True).failures)
            return stage()

    if not model:
        card = {}
        with suppress(DamagedError):  # that of a damaged model may still tell
            card = store.card(store.current() or "")
        return repairing(partial(train_project, project, workers, *chosen_days(card)))
    if (retraining := Retraining(inputs, model, store.card(model), new_days)).is_due:
        try:
            return repairing(partial(retraining.attempt, workers))
        except Exception as error:
            cause = workers.out_of_memory() if isinstance(error, MemoryError) else explained(error)
            failures.append(f"Retraining failed, so the model {model} made the maps. {cause}")
    return None
