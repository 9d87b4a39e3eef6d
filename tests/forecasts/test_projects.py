"""Forecasts of whole synthetic projects: issued each morning, issued in hindsight, and scored."""

import io
import json
import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import xarray

import hazemap
from hazemap.project import Project
from hazemap_pipelines.features.build import build_features
from hazemap_pipelines.features.state import read_state
from hazemap_pipelines.forecasts.hindcast import Hindcast
from hazemap_pipelines.forecasts.points import forecast_points
from hazemap_pipelines.production.forecasts import last_full_day
from hazemap_pipelines.production.run import run_project
from hazemap_pipelines.stations.readings import day_fingerprints, load_readings
from hazemap_pipelines.synthetic.scene import write_project
from hazemap_pipelines.workers import Workers
from tests.production.projects import START, correct_readings, edit

DAYS = pd.date_range("2021-01-01", periods=70)
SITES = pd.DataFrame({"id": [*"ABCDEF"], "lon": np.linspace(116.01, 116.79, 6), "lat": [39.51, 39.79] * 3})
PROJECT = """
synthetic = true
timezone = "Asia/Shanghai"
region.box = [116, 39.5, 116.8, 39.8]
period = { start = 2021-01-01, end = 2021-03-01 }
stations.files = "readings.csv"
model = { preset = "kriging", validation_folds = 2 }
forecast = { days = 2, keep_days = 3 }
sources.wind_speed = { kind = "raster", files = "weather.nc", band = "wind_speed" }
sources.pblh = { kind = "raster", files = "weather.nc", band = "pblh" }
"""


def run(folder, start=None, end=None):
    project = Project.load(folder)
    report = run_project(project, project.days(start, end), Workers(0))
    assert not report.failures
    return report.pollutants["pm25"].forecast_issued


def write_weather(folder, wind):
    cells = np.ones((1, 2, 2)) * wind[:, None, None]
    layers = {"wind_speed": (("time", "lat", "lon"), cells), "pblh": (("time", "lat", "lon"), 200 * cells)}
    xarray.Dataset(layers, {"time": DAYS[: len(wind)], "lat": [41.0, 38.0], "lon": [115.0, 118.0]}).to_netcdf(
        folder / "weather.nc"
    )


@pytest.fixture(scope="module")
def windy(tmp_path_factory):
    """Readings that the day's wind decides, after a run. The weather goes on beyond the period."""
    folder, random = tmp_path_factory.mktemp("windy"), np.random.default_rng(0)
    write_weather(folder, wind := random.uniform(1, 5, len(DAYS)))
    table = SITES.rename(columns={"id": "station"}).merge(pd.DataFrame({"date": DAYS, "wind": wind}), "cross")
    table["pm25"] = (150 * np.exp(-0.3 * table.pop("wind")) * random.lognormal(0, 0.05, len(table))).round(1)
    table.to_csv(folder / "readings.csv", index=False)
    SITES.to_csv(folder / "points.csv", index=False)
    (folder / "hazemap.toml").write_text(PROJECT)
    assert run(folder) == date(2021, 3, 1)
    return folder, wind, table.set_index(["date", "station"])["pm25"]


def test_a_run_reads_the_weather_ahead_but_makes_no_estimate_from_it(windy, cli):
    folder, wind, _ = windy
    archive = hazemap.open(folder)
    assert archive.catalogue.last_day == date(2021, 3, 1)
    assert read_state(Project.load(folder)).fingerprint(date(2021, 3, 2)) is None
    assert archive.details(archive.catalogue.forecast(1))["predictors_ahead"] == ["wind_speed"]  # pblh has no forecast

    table = pd.read_csv(io.StringIO(cli("forecast", "--points", "points.csv", cwd=folder).stdout))
    assert [*table.columns[:7]] == ["id", "issued", "lead", "time", "pm25", "pm25_lower", "pm25_upper"]
    assert table[["issued", "lead", "time"]].iloc[-1].tolist() == ["2021-03-01", 2, "2021-03-03"]
    np.testing.assert_allclose(table["pm25"], 150 * np.exp(-0.3 * wind[60:62]).repeat(6), rtol=0.25)
    assert (table["pm25_lower"] < table["pm25"]).all()
    assert (table["pm25"] < table["pm25_upper"]).all()
    assert table["synthetic"].all()

    past = forecast_points(Project.load(folder), SITES["id"], SITES["lon"], SITES["lat"], start=date(2021, 3, 1))
    np.testing.assert_allclose(past.iloc[:, 4:7], table.iloc[:, 4:7], atol=0.3)


def test_a_forecast_that_is_first_issued_late_is_marked_and_never_scored(windy, tmp_path):
    folder = shutil.copytree(windy[0], tmp_path / "own")
    edit(folder, "end = 2021-03-01", "end = 2021-03-02")
    write_weather(folder, windy[1][:62])  # for one day ahead
    assert run(folder, date(2021, 3, 2)) == date(2021, 3, 2)
    table = forecast_points(Project.load(folder), ["A"], [116.4], [39.6])
    assert table["analysed_weather"].tolist() == [True, False]
    assert not hazemap.open(folder).catalogue.forecast_skill


def test_mornings_keep_and_score_their_forecasts(windy, tmp_path, cli, monkeypatch):
    folder, (_, wind, readings), errors, persistence = shutil.copytree(windy[0], tmp_path / "own"), windy, [], []
    assert run(folder) is None
    write_weather(folder, wind[:65])
    for day in DAYS[60:64]:
        forecast = forecast_points(Project.load(folder), SITES["id"], SITES["lon"], SITES["lat"])
        errors.append(forecast["pm25"][:6].to_numpy() - readings[day].to_numpy())
        persistence.append(readings[day] - readings[day - timedelta(1)])
        edit(folder, f"end = {day.date() - timedelta(1)}", f"end = {day.date()}")
        monkeypatch.setattr(Project, "today", lambda _, day=day: day.date() + timedelta(1))
        assert run(folder, day.date()) == day.date()
    monkeypatch.undo()

    archive = hazemap.open(folder)
    assert [*archive.catalogue.forecasts] == [*DAYS[61:64].date]
    skill = archive.catalogue.forecast_skill[1]
    assert (skill.days, skill.readings) == (2, 12)
    assert skill.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors[2:]))), abs=0.01)
    assert skill.persistence_rmse == pytest.approx(np.sqrt(np.mean(np.square(persistence[2:]))), abs=0.01)
    assert (
        f"Lead 1: RMSE {skill.rmse:.3g}, persistence {skill.persistence_rmse:.3g}." in cli("status", cwd=folder).stdout
    )

    # The weather ends a day ahead, so the second day is forecast from monitors alone, and is less certain.
    newest = archive.catalogue.forecasts[DAYS[63].date()]
    assert (newest[1].missing, newest[2].missing) == ([], ["wind_speed"])
    assert archive.details(archive.catalogue.forecast(2))["predictors_ahead"] == []
    write_weather(folder, wind)
    assert run(folder, DAYS[63].date()) is None  # its days are over, and their weather is hindsight

    edit(folder, "days = 2", "days = 0")
    run(folder, DAYS[63].date())
    assert not hazemap.open(folder).catalogue.forecasts


def test_a_station_that_moved_lies_where_it_was_on_the_issue_day(windy, tmp_path):
    folder = shutil.copytree(windy[0], tmp_path / "own")
    table = pd.read_csv(folder / "readings.csv")
    table.loc[(table["station"] == "A") & (table["date"] >= "2021-02-20"), "lon"] = 116.3
    table.to_csv(folder / "readings.csv", index=False)
    for day, lon in ((19, 116.01), (20, 116.3)):
        monitors = Hindcast.of(Project.load(folder), date(2021, 2, day), date(2021, 3, 1)).panel.monitors
        assert monitors.set_index("station")["lon"]["A"] == pytest.approx(lon)


def test_points_are_read_in_the_encoding_that_is_given(windy, tmp_path, cli):
    (tmp_path / "points.csv").write_text("id,lon,lat\nМосква,116.4,39.6\n", "koi8-r")
    found = cli("forecast", "--points", tmp_path / "points.csv", "--encoding", "koi8-r", cwd=windy[0])
    assert "\nМосква," in found.stdout


def test_evaluation_scores_each_lead_beside_its_baselines(windy, cli, tmp_path):
    folder, _, readings = windy
    arguments = "evaluate", "--cv", "forecast", "--start", "2021-02-15", "--folds", 2, "--workers", 0
    report = json.loads(cli(*arguments, "--json", "--predictions", tmp_path / "out.csv", cwd=folder).stdout)
    assert "analysed" in report["caveat"]
    wide, found = readings.unstack()[:"2021-03-01"], pd.read_csv(tmp_path / "out.csv")
    for places in ("monitors", "blocks"):
        for lead, figures in enumerate(report[places], 1):
            later = wide.shift(-lead)["2021-02-15":].dropna()
            for name, baseline in (("persistence", wide), ("recent_mean", wide.rolling(21).mean())):
                expected = np.sqrt(np.nanmean((later - baseline) ** 2))
                assert figures[f"{name}_rmse"] == pytest.approx(expected)
                assert figures["rmse"] < 0.6 * expected
            rows, rates = found.query("places == @places and lead == @lead"), figures["exceedance"][-1]
            assert (figures["readings"], rates["limit"]) == (later.size, 75)
            assert rates["hit_rate"] == pytest.approx((rows.query("pm25 > 75")["predicted"] > 75).mean())
            assert rates["false_alarm_rate"] == pytest.approx((rows.query("pm25 <= 75")["predicted"] > 75).mean())


def test_deleting_or_changing_every_later_file_leaves_a_past_forecast_unchanged(tmp_path):
    """With the default model, whose climatology, filled AOD and composites would otherwise draw on later days."""
    box, issued = (116.2, 39.7, 116.5, 40.0), START + timedelta(8)
    whole = write_project(tmp_path / "whole", START, 12, box, stations=8, pollutants=("pm25", "no2"), forecast_days=3)
    changed, cut = (shutil.copytree(whole, tmp_path / name) for name in ("changed", "cut"))
    for day in (issued + timedelta(ahead) for ahead in range(1, 5)):
        correct_readings(changed, day, 3)
        correct_readings(cut, day, np.nan, range(day == issued + timedelta(1), 24))  # hour 0 ends the day before
        for folder in (changed, cut):
            for file in [*folder.glob(f"inputs/*/*.A{day:%Y%j}.*"), *folder.glob(f"inputs/no2/*_{day:%Y%m%d}T*")]:
                file.unlink()
    edit(cut, f"end = {START + timedelta(11)}", f"end = {issued}")

    found = []
    for project in (Project.load(folder).select("pm25") for folder in (whole, changed, cut)):
        build_features(project, project.days(), Workers(0))
        table = forecast_points(project, ["A", "B"], [116.3, 116.45], [39.8, 39.95], start=issued)
        found.append(table[table["issued"] == str(issued)])
    assert found[0].notna().all(axis=None)
    assert len(found[0]) == 6
    for other in found[1:]:
        pd.testing.assert_frame_equal(found[0], other, check_exact=True)


@pytest.mark.parametrize(("monitor_days", "sensor_days", "issued"), [(18, 20, 18), (20, 15, 20), (0, 20, 20)])
def test_the_issue_day_follows_the_reference_monitors_however_many_sensors_there_are(
    tmp_path, monitor_days, sensor_days, issued
):
    random = np.random.default_rng(0)
    for name, sites, days in (("monitors", SITES[:2], monitor_days), ("sensors", SITES[2:], sensor_days)):
        table = sites.rename(columns={"id": "station"}).merge(pd.DataFrame({"date": DAYS[:days]}), "cross")
        table.assign(pm25=random.uniform(20, 40, len(table))).to_csv(tmp_path / f"{name}.csv", index=False)
    networks = '{ files = "monitors.csv" }, ' * bool(monitor_days) + '{ files = "sensors.csv", grade = "low-cost" }'
    (tmp_path / "hazemap.toml").write_text(
        PROJECT.replace('stations.files = "readings.csv"', f"stations = [{networks}]")
    )
    stations = day_fingerprints(Project.load(tmp_path))
    assert last_full_day(stations, DAYS[0].date(), DAYS[-1].date(), 7) == date(2021, 1, issued)


def test_a_day_keeps_its_last_hours(tmp_path):
    hours = pd.DataFrame(
        {"station": "A", "lon": 116.1, "lat": 39.6, "date": pd.date_range(DAYS[0], periods=48, freq="h")}
    )
    hours.assign(pm25=np.arange(10, 58))[:-3].to_csv(tmp_path / "readings.csv", index=False)
    (tmp_path / "hazemap.toml").write_text(
        PROJECT.replace("stations.files", 'stations.stamps = "start"\nstations.files')
    )
    daily = load_readings(Project.load(tmp_path)).daily
    np.testing.assert_array_equal(daily[["evening", "last_hour"]], [[30.5, 33], [53, np.nan]])
