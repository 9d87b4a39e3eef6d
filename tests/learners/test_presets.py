import json
import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest

from hazemap.errors import InputError, SettingError, StoreError
from hazemap.grid import Grid
from hazemap_pipelines.models.base import Scene
from hazemap_pipelines.models.learners import LEARNERS, Svr
from hazemap_pipelines.models.registry import PRESET_NAMES, get_preset
from hazemap_pipelines.models.settings import ModelSettings

PREDICTORS = ("aod", "humidity", "pressure")
SMALL = {
    "random-forest": {"trees": 10},
    "extra-trees": {"trees": 10},
    "xgboost": {"rounds": 20, "rate": 0.3},
    "lightgbm": {"rounds": 20, "rate": 0.3},
    "svr": {},
}
OPTIONS = SMALL | {
    "stack": SMALL | {"folds": 3},
    "classic": {
        "random-forest": {"trees": 10, "leaf": 3},
        "svr": {"c": 100, "epsilon": 1},
        "xgboost": {"rounds": 20, "depth": 4, "rate": 0.3},
    },
}


def synthetic_table(seed, rows=600):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "station": [f"S{number % 12}" for number in range(rows)],
            "date": pd.Timestamp("2020-12-01") + pd.to_timedelta(np.arange(rows) // 12, "D"),
            "lon": 116.0,
            "lat": 40.0,
            "aod": random.uniform(0, 1, rows),
            "humidity": random.uniform(20, 90, rows),
            "pressure": random.normal(101_000, 500, rows),
        }
    )
    return table.assign(value=100 * table.aod + 0.5 * table.humidity + random.normal(0, 2, rows))


def fit(name, table, predictors=PREDICTORS, seed=0):
    return get_preset(name).fit(table, predictors, ModelSettings(seed=seed, options=OPTIONS[name]))


def predict(model, rows):
    return model.predict_rows(rows.drop(columns="value"), rows[:0]).value


@pytest.fixture(scope="module")
def models():
    return {name: fit(name, synthetic_table(0)) for name in OPTIONS}


def test_every_learner_is_a_preset():
    assert set(LEARNERS) <= set(PRESET_NAMES)
    with pytest.raises(SettingError, match="Did you mean 'random-forest'"):
        get_preset("random_forest")


@pytest.mark.parametrize("name", OPTIONS)
def test_a_preset_recovers_a_known_relation_and_repeats_itself(models, name):
    new = synthetic_table(1)
    found = predict(models[name], new)
    assert np.sqrt(np.mean((found - new.value) ** 2)) < 0.35 * new.value.std()
    margin = synthetic_table(2, 60).assign(inside=False, value=900.0)
    again = fit(name, pd.concat([synthetic_table(0).assign(inside=True), margin]))
    np.testing.assert_array_equal(predict(again, new), found)
    assert json.loads(json.dumps(again.details(), allow_nan=False)) == models[name].details()


@pytest.mark.parametrize("name", ["stack", "classic"])
def test_a_map_equals_its_rows_and_only_classic_leaves_gaps(models, name):
    rows = synthetic_table(1, 19 * 23)
    rows.loc[::7, "aod"] = np.nan
    mask = np.random.default_rng(0).random((19, 23)) < 0.8
    fields = {column: rows[column].to_numpy(np.float32).reshape(mask.shape) for column in PREDICTORS}
    found = models[name].predict_scene(Scene(date(2021, 1, 1), Grid(11600, 4000, 23, 19), mask, fields, rows[:0])).value
    np.testing.assert_array_equal(found[mask], predict(models[name], rows)[mask.ravel()])
    np.testing.assert_array_equal(np.isnan(found[mask]), np.isnan(fields["aod"][mask]) & (name == "classic"))


@pytest.mark.parametrize("name", [*SMALL, "stack"])
def test_a_predictor_that_is_newly_missing_does_not_bias_the_map(models, name):
    new = synthetic_table(1)
    assert predict(models[name], new.assign(aod=np.nan)).mean() == pytest.approx(new.value.mean(), abs=6)


def test_the_stack_learns_from_gaps_and_ignores_a_predictor_that_it_never_saw():
    table = synthetic_table(0)
    table.loc[table.aod > 0.8, "aod"] = np.nan  # thick haze is screened as cloud
    model = fit("stack", table.assign(pressure=np.nan))
    found = predict(model, table)
    assert found[table.aod.isna()].mean() == pytest.approx(table.value[table.aod.isna()].mean(), abs=5)
    np.testing.assert_allclose(found, predict(model, table.assign(pressure=np.nan)), atol=1e-3)


def test_the_meta_learner_is_not_fooled_by_remembering_stations():
    table = synthetic_table(0).assign(station=np.arange(600) % 60)
    offsets = np.random.default_rng(0).normal(80, 20, 60)
    table = table.assign(pressure=table.station, value=offsets[table.station])
    model = get_preset("stack").fit(
        table, ["pressure"], ModelSettings(options={"learners": ["random-forest"], **SMALL})
    )
    assert model.details()["weights"]["random-forest"] < 0.5  # folds of rows would give 1


def test_estimates_are_never_negative():
    table = synthetic_table(0)
    table["value"] = (table.value - 80).clip(0)
    assert predict(fit("svr", table), table).min() == 0


def test_the_svr_samples_large_tables():
    table = synthetic_table(0)
    fitted = Svr(max_rows=50, epsilon=0).fit(table[["aod"]].to_numpy(np.float32), table.value.to_numpy(), 0)
    assert 40 < len(fitted.centres) <= 50


def test_classic_uses_complete_rows_and_no_filled_aod():
    table = synthetic_table(0).assign(aod_filled=0.5)
    table.loc[:99, "aod"] = np.nan
    model = fit("classic", table, (*PREDICTORS, "aod_filled"))
    assert model.predictors == PREDICTORS
    assert model.details()["rows"] == {"train": 400, "validation": 50, "test": 50}


def test_stored_models_predict_without_the_training_libraries(models, tmp_path):
    new = synthetic_table(1, 50)
    new[list(PREDICTORS)].to_json(tmp_path / "rows.json", double_precision=15)
    for name, model in models.items():
        np.savez(tmp_path / name, **model.to_arrays())
    script = f"""
import json, sys
sys.modules.update(dict.fromkeys(["sklearn", "xgboost", "lightgbm", "treelite"]))
import numpy as np, pandas as pd
from hazemap_pipelines.models.registry import get_preset
rows = pd.read_json("rows.json")
models = {{name: get_preset(name).model.from_arrays(dict(np.load(name + ".npz"))) for name in {list(models)}}}
print(json.dumps({{name: model.predict_rows(rows, rows).value.tolist() for name, model in models.items()}}))
"""
    finished = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, check=True)
    for name, found in json.loads(finished.stdout).items():
        np.testing.assert_array_equal(found, predict(models[name], new))


def test_every_kind_of_damage_to_a_stored_model_is_named(models):
    arrays, load = models["stack"].to_arrays(), get_preset("stack").model.from_arrays
    for name, array in arrays.items():
        spoilt = [array[None], array.astype(bytes), *([array[1:]] if array.ndim else [])]
        spoilt += [np.full_like(array, np.nan)] if array.dtype.kind == "f" and name != "stand_ins" else []
        without = {key: arrays[key] for key in arrays if key != name}
        for damaged in [without, *(arrays | {name: each} for each in spoilt)]:
            with pytest.raises(StoreError, match="damaged"):
                load(damaged)
    for name in ("format", "svr.format", "xgboost.format"):
        with pytest.raises(StoreError, match="Upgrade"):
            load(arrays | {name: np.array(99)})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("stack", {"learners": ["xgbost"]}, "Did you mean 'xgboost'"),
        ("stack", {"svr": {"max_row": 5}}, "model.options.svr.max_row is not a setting"),
        ("stack", {"random_forest": {}}, "Did you mean 'random-forest'"),
        ("xgboost", {"rate": 0}, "model.options.rate is 0"),
        ("svr", {"c": float("inf")}, "model.options.c is inf"),
        ("classic", {"svr": {"c": []}}, "model.options.svr.c"),
        ("classic", {"random-forest": {"leafs": 1}}, "Did you mean 'leaf'"),
        ("classic", {"random_forest": {}}, "Did you mean 'random-forest'"),
    ],
)
def test_a_wrong_option_is_named(name, options, message):
    with pytest.raises(SettingError, match=message):
        get_preset(name).fit(synthetic_table(0), PREDICTORS, ModelSettings(options=options))


@pytest.mark.parametrize(
    ("name", "change", "predictors", "message"),
    [
        ("stack", {"station": "only"}, PREDICTORS, "two stations"),
        ("stack", {}, (), "needs a predictor"),
        ("svr", {}, ("no2",), "lacks the model's predictors no2"),
        ("xgboost", {"value": np.nan}, PREDICTORS, "two readings"),
        ("lightgbm", {"aod": np.nan, "humidity": 50.0}, ("aod", "humidity"), "the map would be one number"),
        ("classic", {"humidity": np.nan}, PREDICTORS, "humidity is missing most often"),
    ],
)
def test_a_table_that_cannot_train_is_explained(name, change, predictors, message):
    with pytest.raises(InputError, match=message):
        fit(name, synthetic_table(0).assign(**change), predictors)
