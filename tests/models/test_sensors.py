"""Low-cost sensors beside reference monitors, in a synthetic world, and through a project on California's."""

import io

import numpy as np
import pandas as pd
import pytest

from hazemap_pipelines.models.base import SENSORS
from hazemap_pipelines.models.screened import ScreenedModel
from hazemap_pipelines.models.sensors import fit_calibrations
from hazemap_pipelines.models.settings import ModelSettings
from tests.models.fields import matched_table, rmse

SETTINGS = ModelSettings(options={"training_rows": 2000})
FAULTS = {
    "high": lambda rows, random: 1.8 * rows["value"] + 20,
    "high on some days": lambda rows, random: rows["value"] * (1 + rows["date"].dt.day % 3 / 2),
    "high in the east": lambda rows, random: rows["value"] * np.where(rows["lon"] > 115.5, 4, 0.5),
    "shuffled": lambda rows, random: random.permutation(rows["value"]),
    "stuck": lambda rows, random: 7.0,
}


@pytest.fixture(scope="module")
def alone():
    monitors, others = matched_table(25, 8).assign(inside=True), matched_table(80, 8, seed=2).assign(station="")
    estimate = ScreenedModel.fit(monitors, [], SETTINGS).predict_rows(others, monitors)
    return monitors, others, rmse(estimate.value, others["value"])


@pytest.mark.parametrize("fault", FAULTS)
def test_biased_sensors_help_once_calibrated_and_useless_ones_do_no_harm(alone, fault):
    (monitors, others, before), sensors = alone, matched_table(250, 8, seed=1)
    sensors["value"] = FAULTS[fault](sensors, np.random.default_rng(0))
    sensors = sensors.assign(station="P" + sensors["station"], inside=False, **{SENSORS: "cheap"})
    table = pd.concat([monitors.assign(**{SENSORS: ""}), sensors], ignore_index=True)
    model = ScreenedModel.load("default", ScreenedModel.fit(table, [], SETTINGS).to_arrays())
    after = rmse(model.predict_rows(others, table).value, others["value"])
    assert after < (0.7 if fault in ("high", "high on some days") else 1.001) * before


def test_sensors_that_read_high_where_no_monitor_stands_do_no_harm():
    def is_unwatched(rows):
        return (rows["lon"] > 116) & (rows["lat"] > 39)

    monitors, sensors, others = (matched_table(count, 8, seed) for seed, count in enumerate((40, 250, 200)))
    monitors, others = monitors.query("lon < 115.8 or lat < 38.8").assign(inside=True), others.assign(station="")
    sensors["value"] *= np.where(is_unwatched(sensors), 3, 1)
    sensors = sensors.assign(station="P" + sensors["station"], inside=False, **{SENSORS: "cheap"})
    table, errors = pd.concat([monitors.assign(**{SENSORS: ""}), sensors], ignore_index=True), []
    for given in (monitors, table):
        model = ScreenedModel.load("default", ScreenedModel.fit(given, [], SETTINGS).to_arrays())
        errors.append(rmse(model.predict_rows(others, given).value, others["value"]))
    assert errors[1] < 0.9 * errors[0]
    repaired = table[table[SENSORS] == ""], sensors.assign(value=matched_table(250, 8, 1)["value"])
    unwatched = others[is_unwatched(others)]
    estimate = model.predict_rows(unwatched, pd.concat(repaired, ignore_index=True))
    assert estimate.value.mean() == pytest.approx(unwatched["value"].mean(), rel=0.1)


def test_sensors_that_know_only_the_level_of_the_day_are_left_out():
    for seed in range(20):
        monitors, sensors = matched_table(25, 8, seed=10 + seed), matched_table(250, 8, seed=100 + seed)
        shuffled = sensors.groupby("date")["value"].transform(np.random.default_rng(seed).permutation)
        sensors = sensors.assign(station="P" + sensors["station"], value=shuffled, **{SENSORS: "cheap"})
        table = pd.concat([monitors.assign(**{SENSORS: ""}), sensors], ignore_index=True)
        assert fit_calibrations(table, SETTINGS.transform)["cheap"].noise == 0


def test_a_project_scores_its_monitors_alone_and_shows_its_sensors_calibration(tmp_path, data, cli):
    text = f"""timezone = "America/Los_Angeles"
    region = {{ box = [-122.6, 37.2, -121.8, 38.2], margin_km = 0 }}
    period = {{ start = 2020-09-08, end = 2020-09-14 }}
    model = {{ preset = "kriging", validation_folds = 2 }}
    stations = [{{ files = "{data}/california_2020/monitors.csv" }}, {{ files = "sensors.csv", grade = "low-cost" }}]
    """
    (tmp_path / "hazemap.toml").write_text(text)
    sensors = pd.read_csv(data / "california_2020/sensors.csv.xz").query("'2020-09-08' <= date <= '2020-09-14'")
    sensors.assign(pm25=4 * sensors["pm25"]).to_csv(tmp_path / "sensors.csv", index=False)
    cli("run", "--project", tmp_path, "--workers", 0)
    health = pd.read_csv(io.StringIO(cli("monitors", "--project", tmp_path).stdout))
    sensors = health[health["station"].str.startswith("P")]
    assert sensors["network"].eq("stations.2").all()
    assert sensors["calibration_slope"].between(0.4, 0.7).all()  # the root of a quarter is a half
    (card,) = (tmp_path / "models").glob("*/card.json")
    assert pd.read_json(card, typ="series")["stations"] <= len(health) - len(sensors)


def test_a_patch_of_new_sites_is_mapped_on_a_day_when_they_are_silent(alone):
    monitors, others, _ = alone
    new = matched_table(2500, 1, seed=3).eval("lon = 114 + (lon - 114) / 6\nlat = 37 + (lat - 37) / 6")
    new["station"] = "N" + new["station"]
    rows = new[::100].assign(station="", date=others["date"].max())
    estimate = ScreenedModel.fit(monitors, [], SETTINGS).predict_rows(rows, new)
    assert ((estimate.lower < estimate.value) & (estimate.value < estimate.upper)).all()
