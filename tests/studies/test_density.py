import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from hazemap.errors import InputError, SettingError
from hazemap.storage import Store
from hazemap_pipelines.studies import arms
from hazemap_pipelines.studies.density import level_sizes, study_density
from hazemap_pipelines.studies.rows import study_table
from hazemap_pipelines.studies.settings import DensitySettings
from hazemap_pipelines.studies.trends import fit_trend
from hazemap_pipelines.workers import Workers
from tests.studies.planted import matched

SMALL = {"levels": 3, "folds": 3, "trees": 15, "rounds": 15, "rate": 0.3, "shuffles": 2}
FOREST = {"models": "extra-trees", "cv": "sample"}


def study(table, saved=None, **settings):
    return study_density(study_table(table), DensitySettings(**SMALL | settings), Workers(0), saved)


def test_every_model_finds_an_informative_aod():
    table = matched(aod=20, pblh=20, noise=5).assign(aod_filled=lambda rows: rows["aod"])
    levels = study(table, predictors=["pblh", "ndvi"]).levels
    assert len(levels) == 3 * 4 * 2
    assert levels["r2_with"].between(0.85, 800 / 825 + 0.01).all()
    assert levels["r2_without"].between(0.25, 400 / 825 + 0.06).all()
    assert levels["relative_gap"].between(42, 72).all()
    assert levels["impurity_importance"].between(33, 60).all()
    assert levels["permutation_importance"].between(0.65, 2 * 400 / 825 + 0.15).all()
    assert "aod_filled" not in study(table, **FOREST).predictors


def test_every_model_finds_a_useless_aod():
    levels = study(matched(aod=0, pblh=20), predictors=["pblh", "ndvi", "lst"], cv="block").levels
    assert (levels["relative_gap"].abs() < 6).all()
    assert (levels["impurity_importance"] < 8).all()
    assert (levels["permutation_importance"].abs() < 0.02).all()


def test_aod_matters_more_with_fewer_stations_where_neighbours_can_stand_in_for_it():
    table, random = matched(stations=16, days=60), np.random.default_rng(1)
    day = table["date"].dt.day_of_year - 1
    haze = random.uniform(20, 150, 60)[day]  # shared by all stations, and unrelated to the day before
    table = table.assign(value=haze, aod=haze + random.normal(0, 10, len(day)), pblh=day).sample(
        frac=0.4, random_state=0
    )
    result = study(table, predictors="pblh", levels=12, draws=3, **FOREST)
    gap = result.trends.set_index("measure").loc["relative_gap"]
    assert gap["per_10_fewer"] > gap["margin_95"] > 0
    assert gap["p_value"] < 0.01 < gap["sd_of_draws"]
    first, second = (set(own["station"][own["last_level"] > 5]) for _, own in list(result.stations.groupby("draw"))[:2])
    assert first != second
    sixth = result.levels.query("draw == 1 and level == 6").iloc[0]
    assert (sixth["stations"], sixth["n"]) == (len(first), table["station"].isin(first).sum())


def test_the_levels_run_from_all_stations_to_31_percent():
    assert level_sizes(775, 12) == [775, 698, 628, 565, 508, 458, 412, 371, 334, 300, 270, 243]
    assert level_sizes(5, 12) == [5, 4, 3, 2]


def test_both_arms_take_the_rows_with_observed_aod_and_resume(tmp_path):
    table, saved = matched(days=10), Store(str(tmp_path))
    table.loc[::4, "aod"], table.loc[1::7, "pblh"] = np.nan, np.nan
    first = study(table, saved, **FOREST)
    assert first.levels["n"][0] == 150
    assert "Gaps in pblh" in " ".join(first.notes)
    pd.testing.assert_frame_equal(study(table, saved, **FOREST, draws=2).levels[:3], first.levels)
    assert len(saved.list_keys()) == 3 + 2  # the draws share the level with all stations
    study(table, saved, **FOREST, trees=3)
    study(table.assign(lst=table["lst"] + 1), saved, **FOREST)
    assert len(saved.list_keys()) == 5 + 3 + 3


def test_the_default_model_on_request():
    table = study_table(matched(aod=20, pblh=5, days=8))
    train, test, settings = table[table["station"] > "S04"], table[table["station"] <= "S04"], DensitySettings()
    aod = np.array([test["aod"], test["aod"][::-1]])
    (seen, shuffled), importance = arms.fit_arm("default", train, test, ["aod", "pblh"], aod, settings)
    (without,), _ = arms.fit_arm("default", train, test, ["pblh"], None, settings)
    errors = [np.std(each - test["value"]) for each in (seen, without, shuffled)]
    assert errors[0] < 12 < 17 < errors[1] < errors[2]
    assert np.isnan(importance)


def test_stations_with_a_single_reading_do_not_stop_the_thinnest_level():
    table = matched(stations=5, days=50)
    table = table[(table["station"] == "S00") | (table["date"] == "2021-01-01")]
    levels = study(table, levels=12, models=["lightgbm", "random-forest"], cv="station").levels
    assert levels["stations"].min() == 2
    assert levels["rmse_with"].notna().all()


@pytest.mark.parametrize("model", ["random-forest", "extra-trees", "xgboost", "lightgbm", "default"])
def test_an_arm_never_sees_the_held_out_readings(model):
    table = study_table(matched(stations=8, days=4))
    train, test = table[table["station"] > "S01"], table[table["station"] <= "S01"]
    before, after = (
        arms.fit_arm(model, train, rows, ["aod", "pblh"], None, DensitySettings(**SMALL))
        for rows in (test, test.assign(value=900.0))
    )
    np.testing.assert_equal(before, after)
    assert np.isfinite(before[0]).all()


def test_a_level_too_thin_to_krige_gives_no_estimate():
    table = study_table(matched(stations=2, days=4))
    train, test = (table[table["station"] == name] for name in ("S00", "S01"))
    assert np.isnan(arms.fit_arm("default", train, test, ["aod"], None, DensitySettings())[0]).all()


def test_a_reading_that_is_listed_twice_is_studied_once():
    table = matched(stations=3, days=4)
    pd.testing.assert_frame_equal(study_table(pd.concat([table, table[:5]], ignore_index=True)), study_table(table))


def test_unusable_tables_are_refused():
    table = matched(days=15)
    with pytest.raises(InputError, match="needs observed AOD"):
        study(table.drop(columns="aod"))
    with pytest.raises(InputError, match="a predictor besides AOD"):
        study(table.iloc[:, :6])
    with pytest.raises(InputError, match="needs 5 stations"):
        study(table[:60])
    with pytest.raises(SettingError, match="Did you mean 'pblh'"):
        study(table, predictors="pbl")


def test_a_trend_equals_the_textbook_example():
    trend, margin = fit_trend([1, 2, 3, 4, 5, 6], [2, 4, 5, 4, 5, np.nan])
    assert (trend["slope"], trend["intercept"], trend["r2"]) == pytest.approx((0.6, 2.2, 0.6))
    assert trend["p_value"] == pytest.approx(0.124, abs=1e-3)
    # t(3) = 3.182, the residual variance is 0.8, and the sum of squares of x is 10.
    assert margin[[2, 4]] == pytest.approx(3.182 * np.sqrt(0.8 * np.array([1 / 5, 1 / 5 + 4 / 10])), rel=1e-3)
    assert np.isnan(fit_trend([1, 2], [1, 2])[0]["slope"])


@pytest.mark.parametrize(
    ("model", "forest"),
    [
        ("random-forest", RandomForestRegressor(5, min_samples_leaf=3, max_features=0.5, random_state=7)),
        ("extra-trees", ExtraTreesRegressor(5, min_samples_leaf=2, max_features=0.8, random_state=7)),
    ],
)
def test_the_forests_are_scikit_learns(model, forest):
    table, names = study_table(matched(days=10)), ["aod", "pblh", "ndvi"]
    train, test = table[:150], table[150:]
    (predicted,), importance = arms.fit_arm(model, train, test, names, None, DensitySettings(trees=5, seed=7))
    np.testing.assert_allclose(predicted, forest.fit(train[names], train["value"]).predict(test[names]))
    assert importance == pytest.approx(forest.feature_importances_[0])
