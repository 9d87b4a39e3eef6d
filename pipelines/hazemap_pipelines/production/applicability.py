"""A model's area of applicability, window by window."""

from datetime import date
from functools import partial

import numpy as np

from hazemap.archive.catalogue import Catalogue
from hazemap.archive.variables import Values
from hazemap.grid import Window
from hazemap.project import Project
from hazemap.storage import Store
from hazemap_pipelines.features.cube import FeatureCube
from hazemap_pipelines.features.land_use import read_with_derived
from hazemap_pipelines.features.layout import windows_of
from hazemap_pipelines.models.default.model import DefaultModel
from hazemap_pipelines.production.mapping import load_model
from hazemap_pipelines.production.plan import holds_model
from hazemap_pipelines.workers import Workers


def applicability_of(project: Project, catalogue: Catalogue, workers: Workers) -> Values | None:
    """None if the model is gone, or does not know its own."""
    if not holds_model(project, name := catalogue.days[catalogue.last_day].model):
        return None
    mask, codes = project.region.mask, np.full(catalogue.grid.shape, np.nan, np.float32)
    task = partial(_codes, FeatureCube.open(project).without_lost(), project.models_store, name, catalogue.last_day)
    for window, found in list(workers.map(task, (each for each in windows_of(catalogue.grid) if mask[each].any()))):
        if found is None:
            return None
        np.copyto(codes[window], found, where=mask[window])
    return codes


def _codes(cube: FeatureCube, models: Store, name: str, day: date, window: Window) -> tuple[Window, Values | None]:
    model = load_model(models, name).model.preset
    if not isinstance(model, DefaultModel) or np.isinf(model.tested_km):
        return window, None
    fields = read_with_derived(cube, day, model.land_use.predictors, window)
    return window, model.applicability(cube.grid.window(*window), fields)
