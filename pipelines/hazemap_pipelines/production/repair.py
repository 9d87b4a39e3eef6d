"""Verifying all that a project has stored, and going on after damage."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import date
from functools import cache

from hazemap.archive.catalogue import CATALOGUE_KEY, Catalogue, DayEntry
from hazemap.archive.repair import find_damage
from hazemap.archive.variables import Product
from hazemap.errors import DamagedError
from hazemap.integrity import check_copies
from hazemap.periods import summarise
from hazemap.project import Project
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.damage import damaged_layers, damaged_records
from hazemap_pipelines.features.state import HEADER_KEY, LACKING, read_state
from hazemap_pipelines.migration import migrate_models
from hazemap_pipelines.models.store import ModelStore
from hazemap_pipelines.production.inputs import Inputs
from hazemap_pipelines.production.plan import MapPlan, context_of
from hazemap_pipelines.workers import Workers

log = logging.getLogger(__name__)


def verify_project(project: Project, workers: Workers) -> list[str]:
    """A message for each damaged file. Takes no lock, and marks the stores concerned for the next run."""

    def problems() -> Iterator[str]:
        own = [project.select(pollutant.name) for pollutant in project.pollutants]
        for check in (
            *map(_archive_damage, own),
            _feature_damage(project, workers),
            *(ModelStore(each.models_store).damage() for each in own),
        ):
            try:
                yield from check
            except DamagedError as error:  # of a record that names the other files
                yield str(error)

    found = list(dict.fromkeys(problems()))
    # A run that is writing changes files after their records were read, but hardly the same ones twice.
    again = set(problems()) if found else ()
    return [problem for problem in found if problem in again]


def usable_model(project: Project) -> str | None:
    """The current model, unless it is damaged and one must be trained. The caller holds the writer's lock."""
    models = ModelStore(project.models_store)
    models.restore_history()
    migrate_models(models)
    if (model := models.current()) and (problem := models.problem(model)):
        if not project.settings.production.retrain:
            raise DamagedError(problem)
        log.warning("%s A model is trained in its place.", problem)
        return None
    return model


def hold_back(
    inputs: Inputs, plan: MapPlan, published: Mapping[date, DayEntry], unsound: Collection[date]
) -> list[str]:
    """Keep a damaged model or a lost layer from changing any published map.

    Returns the failures. `unsound` days have damaged files themselves.
    """
    models, header = ModelStore(inputs.project.models_store), inputs.features.header
    problem_of, card_of = cache(models.problem), cache(models.card)
    failed, kept = defaultdict[str, list[date]](list), list[date]()
    for day, entry in list(plan.to_map.items()):
        if problem := problem_of(entry.model):
            failed[problem].append(day)
            del plan.to_map[day]
        elif header and any(map(header.lost_on, context_of(day, card_of(entry.model)))):
            old, new = published.get(day), replace(entry, fingerprint=entry.fingerprint + LACKING)
            plan.to_map[day] = new
            if old and not old.fingerprint.endswith(LACKING):
                kept.append(day)
            elif not old or day in unsound or (old.fingerprint, old.model) != (new.fingerprint, new.model):
                continue
            del plan.to_map[day]
            if old.status != new.status == "final":
                plan.to_relabel[day] = replace(old, status="final")
    if kept:
        log.warning("The maps of %s stay as published, because features that made them are lost.", summarise(kept))
    return [f"{summarise(days)} cannot be mapped. {problem}" for problem, days in failed.items()]


def _archive_damage(project: Project) -> Iterator[str]:
    store, product = project.archive_store, Product.of(project.pollutant)
    if catalogue := Catalogue.load(store, product):
        if not catalogue.has_checksums:
            log.warning("The series cube in %s has no checksums until the next run.", store.location)
        yield from find_damage(store, catalogue).values()
    elif store.list_keys(f"{product.folder}days"):
        yield from check_copies(store, product.folder + CATALOGUE_KEY).values()


def _feature_damage(project: Project, workers: Workers) -> Iterator[str]:
    state = read_state(project)
    if not (header := state.header):
        if state.store.stat("zarr.json"):
            yield f"{state.store.address(HEADER_KEY)} is missing. Restore it, or delete the cube to build it anew."
    elif header.is_readable:
        yield from damaged_records(state)
        yield from damaged_layers(FeatureCube(state, header), header.days, workers).values()
