from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from hazemap_pipelines.models.arrays import from_arrays, to_arrays
from hazemap_pipelines.models.default import PRESET
from hazemap_pipelines.models.settings import ModelSettings
from tests.models.fields import DAY, PREDICTORS, bounded, matched_table, rmse, scene_of


def sound(estimate):
    values = bounded(estimate)
    return np.isfinite(values).all() and values.min() >= 0 and (np.diff(values, axis=0) >= 0).all()


def width(estimate):
    return np.mean(estimate.upper - estimate.lower)


@pytest.fixture(scope="module")
def calm():
    """A model of days that are all alike in level and spread, and readings that include other stations'."""
    rows = matched_table(stations=100, days=10)
    rows["value"] = np.random.default_rng(0).normal(10, 0.5, len(rows)) ** 2
    return PRESET.fit(rows[rows["station"] < "S040"], [], ModelSettings()), rows


def test_the_map_recovers_detail_that_kriging_cannot_see(fitted, table):
    truth, scene = scene_of(table)
    default, kriging = (fitted[name].predict_scene(scene) for name in ("default", "kriging"))
    assert sound(default)
    assert rmse(default.value, truth) < 0.4 * rmse(kriging.value, truth)
    assert abs(np.mean(default.value - truth)) < 1


def test_intervals_cover_nine_in_ten_readings_at_new_stations(fitted, table):
    others = matched_table(stations=100, seed=1).assign(station="new")
    estimate = fitted["default"].predict_rows(others.drop(columns="value"), table)
    assert 0.86 < others["value"].between(estimate.lower, estimate.upper).mean() < 0.96


@pytest.mark.parametrize("factor", [1 / 3, 3])
def test_intervals_hold_on_days_of_a_spread_that_training_never_saw(factor, calm):
    """Every departure from the mean root, and so every error, is `factor` times what it was in training."""
    model, rows = calm
    rows = rows.assign(value=(10 + factor * (np.sqrt(rows["value"]) - 10)) ** 2)
    held = rows[rows["station"] >= "S040"]
    estimate = model.predict_rows(held.drop(columns="value"), rows.drop(held.index))
    assert 0.82 < held["value"].between(estimate.lower, estimate.upper).mean() < 0.98


def test_the_map_has_no_seams_at_tiles_or_cloud_edges(fitted, table):
    truth, scene = scene_of(table)
    error = fitted["default"].predict_scene(scene).value - truth
    steps = np.abs(np.diff(error, axis=1))
    assert steps[:, 47::48].mean() < 1.3 * steps.mean()
    assert steps[np.diff(np.isnan(scene.fields["aod"]), axis=1)].mean() < 2 * steps.mean()


@pytest.mark.parametrize("without", [("aod",), ("aod", "aod_filled"), ("elevation", "wind"), PREDICTORS])
def test_missing_predictors_widen_the_intervals_of_a_sound_map(fitted, table, without):
    truth, scene = scene_of(table, without=without)
    whole, partial = fitted["default"].predict_scene(scene_of(table)[1]), fitted["default"].predict_scene(scene)
    assert sound(partial)
    assert width(partial) > width(whole)
    assert rmse(partial.value, truth) < 1.15 * rmse(fitted["kriging"].predict_scene(scene).value, truth)


def test_the_fewer_readings_the_wider_the_intervals(fitted, table):
    today = table["date"] == pd.Timestamp(DAY)
    truth, scene = scene_of(table)
    whole, one, others, none = (
        fitted["default"].predict_scene(replace(scene, monitors=monitors))
        for monitors in (table, table[~today | (table["station"] == "S001")], table[~today], pd.DataFrame())
    )
    assert all(map(sound, (one, others, none)))
    assert width(whole) < width(one)
    assert width(whole) < width(others) < width(none)
    assert rmse(others.value, truth) < rmse(none.value, truth)
    assert np.mean((none.lower < truth) & (truth < none.upper)) > 0.7


def test_intervals_widen_away_from_monitors(fitted, table):
    rows = table[table["date"] == pd.Timestamp(DAY)].drop(columns="value")
    near, far = (fitted["default"].predict_rows(rows.assign(station="", lat=rows["lat"] + up), table) for up in (0, 4))
    assert np.mean(np.sqrt(far.upper) - np.sqrt(far.value)) > 1.2 * np.mean(np.sqrt(near.upper) - np.sqrt(near.value))


def test_wild_predictors_do_not_make_a_wild_map(fitted, table):
    truth, scene = scene_of(table)
    wild = {"elevation": np.full_like(scene.fields["wind"], -1e9), "wind": np.full_like(scene.fields["wind"], np.inf)}
    estimate = fitted["default"].predict_scene(replace(scene, fields=scene.fields | wild))
    assert sound(estimate)
    assert estimate.value.max() < 3 * truth.max()


def test_monitors_in_the_margin_inform_the_border(table):
    margin = table["lon"] > 116.3
    marked = table.assign(inside=~margin, **{name: table[name].mask(margin) for name in PREDICTORS})
    model, (_, scene) = PRESET.fit(marked, PREDICTORS, ModelSettings()), scene_of(marked)
    hazy = replace(scene, monitors=marked.assign(value=marked["value"] + 50 * margin))
    change = model.predict_scene(hazy).value - model.predict_scene(scene).value
    assert change[:, 220:230].mean() > 10 > abs(change[:, :50].mean())


@pytest.mark.parametrize(
    ("change", "predictors"),
    [
        (lambda rows: rows[rows["station"] < "S002"], PREDICTORS),
        (lambda rows: rows[rows["station"] < "S002"].assign(lon=115.0, lat=38.0), PREDICTORS),
        (lambda rows: rows[:2], PREDICTORS),
        (lambda rows: rows, []),
        (lambda rows: rows.assign(value=0.0), PREDICTORS),
        (lambda rows: rows.assign(value=rows["value"] - 40, wind=1.0, elevation=np.nan), PREDICTORS),
        (lambda rows: pd.concat([rows, rows[:9], rows[9:20].assign(lon=114.5)]), PREDICTORS),
    ],
    ids=["two stations", "one place", "one day", "no predictors", "all zero", "odd columns", "repeated and moved"],
)
def test_meagre_tables_still_give_a_map(change, predictors):
    rows = change(matched_table(stations=6, days=12))
    model = from_arrays(PRESET.model, to_arrays(PRESET.fit(rows, predictors, ModelSettings())))
    estimate = model.predict_scene(scene_of(rows)[1])
    assert sound(estimate)
    assert estimate.value.max() < 2 * rows["value"].max() + 1
