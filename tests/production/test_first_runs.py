"""Mistakes that a new project makes, and regions unlike the demo's."""

import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import shapely

import hazemap
from hazemap.errors import HazemapError
from hazemap.project import Project
from hazemap_pipelines.models.registry import PRESET_NAMES
from hazemap_pipelines.production.train import check_training_settings
from tests.production.projects import DAYS, append, correct_readings, edit, run

FIRST = date(2021, 1, 1)


def stations_only(folder, west, south, timezone="UTC", days=4, stations=5):
    """Stations on the diagonal of a small box, which read 10, 20, 30... plus the number of the day."""
    number = np.arange(stations)
    sites = pd.DataFrame({"station": number, "lon": west + 0.025 + number * 0.04, "lat": south + 0.025 + number * 0.04})
    table = sites.merge(pd.DataFrame({"date": pd.date_range(FIRST, periods=days)}), how="cross")
    table.assign(pm25=10 * table["station"] + 9 + table["date"].dt.day).to_csv(folder / "synthetic.csv", index=False)
    (folder / "hazemap.toml").write_text(
        f'synthetic = true\ntimezone = "{timezone}"\n[region]\nbox = {[west, south, west + 0.25, south + 0.25]}\n'
        f'[period]\nstart = {FIRST}\nend = {FIRST + timedelta(days - 1)}\n[stations]\nfiles = "synthetic.csv"\n'
        '[model]\npreset = "idw"\nvalidation_folds = 2\n'
    )
    return sites


@pytest.mark.parametrize(
    ("west", "south", "timezone"),
    [(-70.75, -33.5, "America/Santiago"), (-0.12, -0.12, "Africa/Accra"), (179.75, -17.0, "Pacific/Fiji")],
)
def test_readings_land_in_their_cells_anywhere_on_earth(tmp_path, west, south, timezone):
    sites = stations_only(tmp_path, west, south, timezone)
    assert not run(tmp_path).failures
    archive, places = hazemap.open(tmp_path), sites.to_xarray()
    mapped = archive.map(FIRST + timedelta(2)).pm25.sel(lon=places.lon, lat=places.lat, method="nearest")
    np.testing.assert_allclose(mapped, [12, 22, 32, 42, 52], atol=1.5)
    np.testing.assert_allclose(archive.series(sites["lon"], sites["lat"]).pm25[2], mapped)


def test_the_default_model_bridges_a_silent_day_and_follows_a_dust_storm(fresh):
    text = (fresh / "hazemap.toml").read_text("utf-8")
    (fresh / "hazemap.toml").write_text(text.partition("[sources")[0] + "[model]\nvalidation_folds = 2", "utf-8")
    edit(fresh, f"end = {DAYS[-1]}", f"end = {DAYS[-1] + timedelta(3)}")
    (fresh / f"inputs/stations/china_sites_{DAYS[2]:%Y%m%d}.csv").unlink()
    assert run(fresh).published == [*DAYS, DAYS[-1] + timedelta(1)]
    usual = hazemap.open(fresh).map(DAYS[6]).pm25.median()

    correct_readings(fresh, DAYS[6], factor=8)
    report = run(fresh)
    assert report.published == DAYS[5:8]
    assert ["delivered no readings" in failure for failure in report.failures] == [True]  # on the last three days
    assert 6 < hazemap.open(fresh).map(DAYS[6]).pm25.median() / usual < 10


def test_a_new_outline_on_the_same_grid_is_mapped(tmp_path):
    stations_only(tmp_path, 116, 39)
    run(tmp_path)
    half = shapely.Polygon([(116, 39), (116.25, 39), (116.25, 39.25)])
    (tmp_path / "half.geojson").write_text(json.dumps(half.__geo_interface__))
    edit(tmp_path, "box = [116, 39, 116.25, 39.25]", 'boundary = "half.geojson"')
    assert len(run(tmp_path).published) == 4
    assert hazemap.open(tmp_path).map("2021").pm25.notnull().sum() == 25 * 26 // 2


def test_only_the_day_with_a_change_is_mapped_again(tmp_path):
    stations_only(tmp_path, 116, 39, days=34)
    run(tmp_path)
    assert run(tmp_path).published == []
    file = tmp_path / "synthetic.csv"
    file.write_text(file.read_text().replace("2021-01-11,20", "2021-01-11,25"))
    assert run(tmp_path).published == [date(2021, 1, 11)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("validation_folds = 2", "options = { leafs = 3 }", "model.options.leafs"),
        ("[stations]", "[stations]\nmin_hours = 30", "stations.min_hours"),
        ("china_sites_*", "china_cities_*", "stations.files: no file matches"),
        ("[116.0, 39.6, 116.6, 40.2]", "[117.0, 39.6, 117.6, 40.2]", "No station inside the region"),
        ("[model]", '[zones]\nfiles = "absent.shp"\n[model]', "zones.files"),
    ],
)
def test_a_mistake_is_named_before_features_are_built(fresh, old, new, message):
    edit(fresh, old, new)
    with pytest.raises(HazemapError, match=message):
        run(fresh)
    assert {file.name for file in fresh.glob("features.zarr/**/*") if file.is_file()} <= {".lock"}


@pytest.mark.parametrize("preset", PRESET_NAMES)
def test_right_options_pass_the_early_check(tmp_path, preset):
    right = {"default": "training_rows = 5000", "stack": "folds = 3", "kriging": "range_km = 90", "idw": "power = 3"}
    stations_only(tmp_path, 116, 39)
    edit(tmp_path, '"idw"', f'"{preset}"')
    append(tmp_path, f"[model.options]\n{right.get(preset, '')}")
    check_training_settings(Project.load(tmp_path))
    append(tmp_path, "absent = 1")
    with pytest.raises(HazemapError, match=r"model\.options\.absent"):
        check_training_settings(Project.load(tmp_path))


def test_one_station_is_too_few_and_says_so(tmp_path):
    stations_only(tmp_path, 116, 39, stations=1)
    with pytest.raises(HazemapError, match="Only the station 0 has readings"):
        run(tmp_path)


def test_a_run_gives_the_means_of_its_days_intervals(tmp_path):
    stations_only(tmp_path, 116, 39, days=7)
    edit(tmp_path, '"idw"', '"kriging"')
    run(tmp_path)
    archive = hazemap.open(tmp_path)
    month, days = archive.map("2021-01"), archive.cube().mean("time")
    assert ((month.pm25_lower < month.pm25) & (month.pm25 < month.pm25_upper)).all()
    assert (month.pm25_upper - month.pm25_lower < days.pm25_upper - days.pm25_lower).all()
