"""A day through the `default` model, against the same model through the libraries' predict and SciPy.

Mexico City is real throughout. The larger regions share a model that is fitted on the real BTH 2015 table, and have
real readings, but synthetic rasters with half of the AOD under clouds. Both sides fill it, solve the kriging systems
and blend with the same code; they differ in the surfaces and the learners at each cell.
"""

from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
from scipy.interpolate import NearestNDInterpolator
from scipy.ndimage import gaussian_filter

from benchmarks.cases.gapfill import InMemory
from benchmarks.inference_cache import Cache
from benchmarks.inference_inputs import (
    around,
    bth_grid,
    eastern_grid,
    eastern_readings,
    mexico_city,
    sample_of,
    synthetic_rasters,
)
from benchmarks.inference_peers import quickest
from benchmarks.library_model import LibraryKernel, LibraryTrees, kriged_patches, library_map
from benchmarks.stock_stack import benchmark_table
from benchmarks.timing import Row
from hazemap.fingerprint import fingerprint
from hazemap_pipelines import models as models_package
from hazemap_pipelines.models.arrays import from_arrays, to_arrays
from hazemap_pipelines.models.base import DERIVED_MARK, Scene
from hazemap_pipelines.models.default.fitting import fit_default
from hazemap_pipelines.models.default.model import DefaultModel
from hazemap_pipelines.models.kernels.trees import Trees
from hazemap_pipelines.models.settings import ModelSettings


def fitted_pair(name, table, predictors):
    """The compiled model, and the same one with the libraries' learners."""

    def fit():
        model = fit_default(table, predictors, ModelSettings(), compiler=LibraryTrees)
        stacks = {"stack": model.stack, "background": model.background}
        compiled = {key: replace(each, trees=Trees.from_estimator(each.trees.booster)) for key, each in stacks.items()}
        return to_arrays(replace(model, **compiled)), model.stack.trees.booster

    code = fingerprint(*(file.read_bytes() for file in sorted(Path(models_package.__file__).parent.rglob("*.py"))))
    arrays, booster = Cache("default").value(f"{name}-{len(table)}-{code}", fit)
    model = from_arrays(DefaultModel, arrays)
    library = replace(model.stack, trees=LibraryTrees(booster), kernel=LibraryKernel(model.stack.kernel))
    return model, replace(model, stack=library)


def bth_scene(table, predictors, grid):
    """The rasters are the day's values at the monitors, interpolated, plus noise."""
    day = table["date"].iloc[len(table) // 2]
    rows, random, fields = table[table["date"] == day], np.random.default_rng(0), {}
    for name in predictors:
        nearest = NearestNDInterpolator(rows[["lon", "lat"]], rows[name])(grid.lons, grid.lats[:, None])
        noise = (0.3 if name in ("aod", "elevation") else 0.02) * rows[name].std() * random.normal(size=grid.shape)
        fields[name] = np.float32(gaussian_filter(nearest, 15) + noise)
    return Scene(day.date(), grid, np.ones(grid.shape, bool), fields, around(table, day))


def eastern_scenes(table, predictors, grid):
    """The rasters vary about the table's medians."""
    readings = eastern_readings()
    rows, columns, inside = grid.locate(readings["lon"], readings["lat"])
    smoothness = {name: 2 if name in ("aod", "elevation") else 50 for name in predictors}
    for texture, scores in synthetic_rasters(grid.shape, smoothness).items():
        fields = {name: np.float32(table[name].median() + table[name].std() * scores[name]) for name in predictors}
        sampled = {name: np.where(inside, field[rows, columns], np.nan) for name, field in fields.items()}
        monitors = readings.assign(**sampled, inside=inside)
        yield texture, Scene(date(2019, 1, 2), grid, np.ones(grid.shape, bool), fields, monitors)


def cloudy(scene):
    """A function that gives the scene once half of its AOD has been hidden and filled again."""
    noise = np.random.default_rng(1).normal(size=(3, *scene.grid.shape))
    before, aod, after = np.where(gaussian_filter(noise, (0, 12, 12)) > 0, np.nan, scene.fields["aod"])
    filler = InMemory(aod.shape)
    neighbours = {-1: filler.layer(before), 1: filler.layer(after)}
    return lambda: replace(scene, fields=scene.fields | {"aod": filler.fill(aod, neighbours)})


def compare(case, models, prepare, most_cells):
    """The peer's work for each cell is timed on `most_cells` of them, and scaled."""
    compiled, library = models
    seconds, found = quickest(lambda: compiled.predict_scene(prepare()))
    shared_seconds, (scene, evidence) = quickest(lambda: (scene := prepare(), kriged_patches(library, scene)))
    cells, notes = sample_of(scene.mask, most_cells)
    lon, lat = (axis.take(cells) for axis in np.meshgrid(scene.grid.lons, scene.grid.lats))
    values = np.array([field.take(cells) for field in library.model_fields(scene.fields, scene.grid.shape)])
    cell_seconds, expected = quickest(lambda: library_map(library, *evidence, lon, lat, values))
    difference = np.abs([each.take(cells) for each in (found.value, found.lower, found.upper)] - expected)
    notes |= {"largest difference": float(difference.max()), "share beyond 0.05": float((difference > 0.05).mean())}
    peer_seconds = shared_seconds + cell_seconds * scene.mask.sum() / len(cells)
    return Row(case, seconds, "the libraries' predict and SciPy", peer_seconds, notes)


def default_cases(quick):
    table, predictors = benchmark_table(quick)
    models, grid = fitted_pair("bth", table, predictors), bth_grid(quick)
    yield compare("default", models, cloudy(bth_scene(table, predictors, grid)), grid.width * grid.height)
    for texture, scene in eastern_scenes(table, predictors, eastern_grid(quick)):
        yield compare(f"default-east{texture}", models, cloudy(scene), 2**13 if quick else 2**16)
    table, scene, _ = mexico_city()
    predictors = [name for name in scene.fields if DERIVED_MARK not in name]
    yield compare("default-mexico", fitted_pair("mexico", table, predictors), lambda: scene, scene.mask.size)
