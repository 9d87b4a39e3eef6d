from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_val_score

from hazemap.errors import InputError, SettingError
from hazemap.grid import Grid, to_points
from hazemap.transform import SQUARE_ROOT
from hazemap_pipelines.models.intervals import Intervals
from hazemap_pipelines.models.registry import get_preset
from hazemap_pipelines.models.settings import ModelSettings
from hazemap_pipelines.models.spatial.covariance import Covariance
from hazemap_pipelines.models.spatial.estimators import DefaultRegressor, IdwRegressor, KrigingRegressor
from hazemap_pipelines.models.spatial.surfaces import Surfaces, map_batches
from tests.models.fields import PREDICTORS, bounded, cells_as_rows, scene_of


def arcs_km(a, b):
    pairs = np.broadcast_arrays(a[:, :1], a[:, 1:], b[:, 0], b[:, 1])
    return Geod(a=6371e3, f=0).inv(*map(np.array, pairs))[2] / 1000


@pytest.mark.parametrize("middle", [(116, 39), (179.9, -17), (20, 78)])
def test_kriging_and_idw_match_the_textbook(middle):
    random = np.random.default_rng(0)
    sites, places = (middle + random.uniform(-1, 1, (count, 2)) for count in (15, 6))
    value, apart = random.uniform(10, 90, 15), arcs_km(sites, places)
    system = np.ones((16, 16))
    system[:15, :15], system[15, 15] = np.exp(-arcs_km(sites, sites) / 80) + 0.1 * np.eye(15), 0
    weights = np.linalg.solve(system, np.vstack([np.exp(-apart / 80), np.ones(6)]))[:15]

    kriging = KrigingRegressor(options={"range_km": 80, "nugget": 0.1}).fit(sites, value)
    np.testing.assert_allclose(kriging.predict(places), (np.sqrt(value) @ weights) ** 2, rtol=1e-4)
    idw = IdwRegressor(options={"power": 3}).fit(sites, value)
    np.testing.assert_allclose(idw.predict(places), value @ apart**-3 / (apart**-3).sum(axis=0), rtol=1e-4)
    np.testing.assert_allclose(idw.predict(sites), value, rtol=1e-5)


@given(st.floats(1, 3000), st.floats(0, 50), st.floats(10, 2000))
def test_the_compiled_covariance_is_the_formula(rough_km, sill, smooth_km):
    points = np.random.default_rng(0).normal(size=(30, 3)) * np.geomspace(0.1, 3000, 30)[:, None]
    covariance, km = Covariance(rough_km, 0.1, sill, smooth_km), cdist(points, points)
    expected = np.exp(-km / rough_km) + sill * (1 + km / smooth_km) * np.exp(-km / smooth_km)
    np.testing.assert_allclose(covariance.between(points, points) - covariance.level, expected, atol=1e-8)


@given(st.integers(1, 110), st.integers(1, 110), st.integers(-80, 80))
def test_tiles_reproduce_the_exact_sum_on_any_grid(width, height, north):
    grid, random = Grid(1000, 100 * north, width, height), np.random.default_rng(0)
    sites = to_points(10.5 + random.uniform(-2, 2, 40), north + random.uniform(-2, 2, 40))
    weights = random.normal(size=(1, 40))
    surfaces = Surfaces(Covariance(30, 0.1, 1, 60), sites, weights - weights.mean())
    mask = random.random(grid.shape) < 0.7
    found = map_batches(grid, mask, 1, surfaces.at)
    np.testing.assert_allclose(found[:, mask], surfaces.at(to_points(grid.lons, grid.lats[:, None])[mask]), atol=1e-5)


@pytest.mark.parametrize("preset", ["default", "kriging", "idw"])
def test_a_map_equals_the_rows_at_its_cell_centres(fitted, table, preset):
    _, scene = scene_of(table, Grid.covering((115, 38, 116.1, 38.7)))
    scene = replace(scene, mask=scene.fields["elevation"] > 200)
    by_rows = bounded(fitted[preset].predict_rows(cells_as_rows(scene), table))
    difference = np.abs(bounded(fitted[preset].predict_scene(scene))[:, scene.mask] - by_rows)
    # Rounding can move a rare cell across a tree's threshold.
    assert np.quantile(difference, 0.99) < 0.002
    assert difference.max() < 0.2


@pytest.mark.parametrize("preset", ["default", "kriging", "idw"])
def test_a_row_never_uses_its_own_station(fitted, table, preset):
    rows = table[table["date"] == "2021-01-10"].drop(columns="value")
    changed = table.assign(value=table["value"].where(table["station"] != "S007", 900))
    before, after = (bounded(fitted[preset].predict_rows(rows, monitors)) for monitors in (table, changed))
    np.testing.assert_array_equal(before[:, 7], after[:, 7])
    assert np.abs(before - after).max() > 10


def test_the_baselines_give_nothing_on_a_day_without_readings(fitted, table):
    assert np.isnan(fitted["kriging"].predict_scene(scene_of(table[:0])[1]).value).all()
    assert np.isnan(fitted["idw"].predict_rows(table[-3:], table[:40]).value).all()


@pytest.mark.parametrize("preset", ["default", "kriging"])
def test_hopeless_tables_and_wrong_options_are_named(table, preset):
    fit = get_preset(preset).fit
    with pytest.raises(InputError, match="at least 2 stations"):
        fit(table[table["station"] == "S001"], PREDICTORS, ModelSettings())
    with pytest.raises(InputError, match="same day"):
        fit(table.iloc[[0, 41, 82]], PREDICTORS, ModelSettings())
    with pytest.raises(InputError, match="60,001 positions"):
        fit(table.iloc[[0] * 60_001].assign(lon=np.linspace(114, 117, 60_001)), PREDICTORS, ModelSettings())
    with pytest.raises(SettingError, match=r"model\.options\.trees"):
        fit(table, PREDICTORS, ModelSettings(options={"trees": 3}))


def test_intervals_recover_a_known_spread():
    random = np.random.default_rng(0)
    value, km = random.uniform(30, 200, 20_000), np.exp(random.uniform(0, 5, 20_000))
    doubt = random.integers(0, 2, (1, 20_000))
    spread = 0.2 * km**0.25 * 1.5 ** doubt[0]
    intervals = Intervals.fit(
        SQUARE_ROOT, (np.sqrt(value) + spread * random.normal(size=20_000)) ** 2, value, km, doubt
    )
    _, lower, upper = np.sqrt(intervals.around(value, km, doubt))
    np.testing.assert_allclose((upper - lower) / 2, 1.645 * spread, rtol=0.08)


def test_estimators_follow_scikit_learn(table):
    X, y = table[:240].drop(columns="value"), table["value"][:240]
    default, kriging = (
        cross_val_score(estimator, X, y, groups=X["station"], cv=GroupKFold(2)).mean()
        for estimator in (DefaultRegressor(), KrigingRegressor())
    )
    assert default > kriging > 0
    estimator = clone(KrigingRegressor().set_params(options={"nugget": 0.2}))
    with pytest.raises(NotFittedError):
        estimator.predict(X)
    lower, upper = estimator.fit(X, y).predict_interval(X).T
    assert 0.8 < ((lower < y) & (y < upper)).mean() < 0.97
    with pytest.raises(ValueError, match="longitude, then latitude"):
        estimator.fit(X[["lat", "lon"]].to_numpy(), y)
    with pytest.raises(ValueError, match="lon and lat"):
        estimator.fit(pd.DataFrame({"x": y}), y)
