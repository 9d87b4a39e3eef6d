"""`study gaps` and `report` on an archive of known values: two years' ends of February and starts of March."""

import base64
import io
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from PIL import Image
from pyproj import Geod, Transformer

from hazemap.archive.catalogue import ForecastSkill
from hazemap.archive.reader import Archive
from hazemap.errors import InputError, NotPublishedError, SettingError
from hazemap.grid import Grid
from hazemap.storage import Store
from hazemap_pipelines.studies.tally import tally_days
from hazemap_pipelines.workers import Workers
from hazemap_service.reports.closeup import read_true_colour
from tests.archives import describe, issue, publish
from tests.studies.planted import assert_complete_and_labelled, run, svg_texts

BOX = (116.0, 39.0, 116.2, 39.1)
NAME = '=1+1 <b>$a$ & "北京"'
WEST = np.arange(20) < 10
# Each day's PM2.5 in the west, which the east doubles, and the reason for a gap over the west.
DAYS = {
    date(2021, 2, 27): (100, 1),
    date(2021, 2, 28): (15, 0),
    date(2021, 3, 1): (35, 0),
    date(2021, 3, 2): (70, 2),
    date(2022, 2, 28): (10, 0),
    date(2022, 3, 1): (20, 0),
}


def day_of(pm25, gap):
    reading, error = float(np.nanmax(pm25)), 10 if gap else 1
    station = {"station": NAME, "lon": 116.05, "lat": 39.05, "pm25": reading, "estimate": reading + error}
    stations = [station, station | {"station": "in the margin", "lon": 115.0}]
    return {"pm25": pm25 * np.where(WEST, 1, 2), "aod_gap": (gap * WEST).astype("f4"), "stations": stations}


def make_project(folder, days):
    (folder / "hazemap.toml").write_text(
        f"name = '{NAME}'\ntimezone = 'Asia/Shanghai'\nregion.box = {list(BOX)}\nperiod.start = 2021-01-01", "utf-8"
    )
    ring = [[116.05, 39], [116.15, 39], [116.15, 39.1], [116.05, 39.1], [116.05, 39]]
    people, zones = np.tile(np.where(WEST, 300, 100), (10, 1)), {NAME: {"type": "Polygon", "coordinates": [ring]}}
    days = {day: day_of(*values) for day, values in days.items()}
    publish(Store(str(folder / "archive")), describe(BOX), days, people, zones)
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("project"), DAYS)


@pytest.fixture(scope="module")
def report(project):
    return run("report", "--project", project), project / "reports" / "all"


def picture(path, dtype="uint8", **changes):
    """In UTM, with a red north and a blue south. It ends in the middle of the box."""
    x, y = Transformer.from_crs(4326, 32650, always_xy=True).transform(116.1, 39.05)
    bands = np.zeros((3, 100, 100), dtype)
    bands[0, :50] = bands[2, 50:] = 200 if dtype == "uint8" else 3000
    bands[1] = 1
    profile = {"crs": "EPSG:32650", "transform": rasterio.Affine(200, 0, x - 20_000, 0, -200, y + 10_000)} | changes
    with rasterio.open(path, "w", "GTiff", 100, 100, 3, dtype=dtype, **profile) as target:
        target.write(bands)
    return path


def test_gaps_finds_the_coverage_errors_and_bias_that_were_planted(project, tmp_path):
    folder, options = tmp_path / "gaps", ("--day", "2021-02-27", "--true-colour", picture(tmp_path / "rgb.tif"))
    result = run("study", "gaps", "--project", project, "--end", "2021-12-31", "--output", folder, *options)
    coverage = pd.DataFrame(result["coverage_by_season"]).set_index("season")[["days", "observed", "cloud", "snow"]]
    assert coverage.T.to_dict("list") == {"All days": [4, 75, 12.5, 12.5], "DJF": [2, 75, 25, 0], "MAM": [2, 75, 0, 25]}
    assert pd.read_csv(folder / "coverage_by_day.csv")["observed"].tolist() == [100, 200, 200, 100]
    cell = pd.read_csv(folder / "coverage_by_cell.csv").iloc[0]
    assert cell[["lon", "lat", "cloud", "mean_all", "mean_observed"]].tolist() == [116.005, 39.095, 1, 55, 25]
    assert [(row["aod"], row["n"], row["rmse"]) for row in result["accuracy"][:2]] == [
        ("observed", 2, 1),
        ("filled", 2, 10),
    ]
    assert result["bias_of_cells"][0]["difference"] == pytest.approx((25 - 55) / 2)
    assert result["bias_of_stations"][0]["difference_percent"] == pytest.approx(100 * (25 - 55) / 55)
    assert set(pd.read_csv(folder / "station_means.csv")["station"]) == {f"'{NAME}"}
    coverage, errors, bias = result["findings"]
    assert coverage.startswith("AOD was observed in 75.0% of all cells and days.")
    assert re.match(r"The held-out RMSE is 1.0 .* observed, and 10.0 .* filled", errors)
    assert "by -54.5% (90% interval" in bias
    assert_complete_and_labelled(folder)
    images = re.findall(r"image/png;base64,([^\"]+)", (folder / "day.svg").read_text("utf-8"))
    pixels = [np.array(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB")) for data in images]
    assert sum((each == (200, 1, 0)).all(axis=-1).any() for each in pixels) >= 2


def test_gaps_says_when_reasons_are_unknown_and_when_quick_thins_the_days(tmp_path, monkeypatch):
    monkeypatch.setattr("hazemap_service.cli.study._QUICK_DAYS", 2)
    project = make_project(tmp_path, {date(2021, 3, day): (20, 4) for day in (1, 2, 3)})
    result = run("study", "gaps", "--project", project, "--quick")
    assert "It reads one day in 2: 2 of the 3 published days." in result["notes"]
    assert [result["coverage_by_season"][0][name] for name in ("days", "cloud", "no_retrieval")] == [2, None, 50]
    for name in ("coverage_by_day", "reasons_by_cell", "day"):
        assert "Reason unknown" in svg_texts(project / "studies" / "gaps" / f"{name}.svg")


@pytest.mark.parametrize(("dtype", "nodata"), [("uint8", None), ("uint16", None), ("float32", -1)])
def test_a_true_colour_picture_lands_in_its_place(tmp_path, dtype, nodata):
    rgba = read_true_colour(picture(tmp_path / "rgb.tif", dtype, nodata=nodata), Grid.covering(BOX))
    assert rgba.shape == (500, 1000, 4)
    assert (rgba[230, 480] > 150).tolist() == [True, False, False, True]
    assert (rgba[270, 480] > 150).tolist() == [False, False, True, True]
    assert not rgba[:, 520:, 3].any()


def test_wrong_choices_are_refused_before_any_work(project, tmp_path):
    (tmp_path / "text.tif").write_text("no picture")
    day = ("--day", "2021-03-01", "--true-colour")
    for options, error, message in [
        (("--day", "2021-06-01"), NotPublishedError, "Nothing is published for 2021-06-01"),
        (("--start", "2023-01-01"), NotPublishedError, "spans 2021-02-27 to 2022-03-01"),
        (("--box", "1,2,3,4"), SettingError, "outside the map"),
        (("--box", "nan,2,3,4"), SettingError, "WEST,SOUTH"),
        ((*day, tmp_path / "text.tif"), InputError, "not a readable GeoTIFF"),
        ((*day, picture(tmp_path / "bare.tif", crs=None)), InputError, "coordinate system"),
        ((*day, picture(tmp_path / "rgb.tif"), "--box", "116.15,39,116.2,39.1"), InputError, "shows nothing"),
    ]:
        with pytest.raises(error, match=message):
            run("study", "gaps", "--project", project, *options)
    assert not (project / "studies").exists()


def test_a_republished_day_is_read_again(tmp_path):
    day, saved = date(2021, 3, 1), Store(str(tmp_path / "saved"))
    for pm25 in (35, 50):
        archive = Archive.open(make_project(tmp_path, {day: (pm25, 0)}))
        tally = tally_days(archive.store, archive.catalogue, {"all": [day]}, Workers(0), saved)[0]["all"]
        assert tally.mean()[0, 0] == pm25


def test_zone_means_weigh_area_and_people(report):
    means = pd.read_csv(report[1] / "zones.csv").set_index(["zone", "period"])
    for period, west in {"2021": 55, "2021-DJF": 57.5, "2021-MAM": 52.5, "2022": 15}.items():
        found = means.loc[(f"'{NAME}", period), ["mean_area", "mean_population"]].tolist()
        assert found == pytest.approx([1.5 * west, 1.25 * west])


def test_years_are_compared_on_the_days_that_both_have(report):
    change = report[0]["change"][0]
    assert [change[name] for name in ("days", "before", "after")] == pytest.approx([2, 1.25 * 25, 1.25 * 15])
    assert change["change_percent"] == pytest.approx(-40)
    assert re.search(r"2 calendar days .* from 31.[23] µg/m³ to 18.[78] µg/m³ \(-40%\)", report[0]["findings"][2])


def test_a_report_opens_with_its_last_year_and_the_distance_to_monitors(report):
    first, *others = report[0]["findings"]
    assert re.match(r"Over 28 Feb to 1 Mar 2022, the region's mean PM2.5 was 18.[78] µg/m³, weighted by pop", first)
    lon, lat = np.meshgrid(116.005 + np.arange(20) / 100, 39.005 + np.arange(10) / 100)
    km = np.median(Geod(ellps="WGS84").inv(lon, lat, lon * 0 + 116.05, lat * 0 + 39.05)[2]) / 1000
    assert others[-1].startswith(f"Half of the cells lie more than {km:.0f} km from a monitor. No cross-validation")
    assert "Within the region (1)" in svg_texts(report[1] / "monitors.svg")


def test_days_above_are_those_of_the_zones_mean(report):
    row = report[0]["days_above"][0]
    # By people the zone has 1.25 times the west's 100, 15, 35 and 70.
    assert [row[f"above_{limit}"] for limit in (15, 60, 75)] == [4, 2, 2]


def test_the_scale_of_days_above_starts_at_none(report):
    """The east is above 15 on all four days, which must not get the palest colour."""
    texts = svg_texts(report[1] / "days_above_2021.svg")
    assert [text for text in texts if text.isdigit()] == [*"012345"]


def test_the_report_is_labelled_and_names_stay_text(report):
    result, folder = report
    assert_complete_and_labelled(folder)
    assert "2021 (4 of 365 days)" in " ".join(result["notes"])
    assert NAME in svg_texts(folder / "zones.svg")
    assert {"(a) 27 to 28 Feb 2021", "2 days"} <= set(svg_texts(folder / "seasons_2021.svg"))
    html = (folder / "index.html").read_text("utf-8")
    assert "Every cell has an estimate on all of these days." in html
    assert "<b>" not in html
    assert "=1+1 &lt;b&gt;$a$ &amp; &#34;北京&#34;" in html


def test_two_years_rank_and_name_their_zones_and_show_the_forecasts_skill(tmp_path):
    """The 15th of each month has the month's number in the west and twice that in the east; 2022 has 10 more."""
    project = make_project(tmp_path, {})
    store, description = Store(str(project / "archive")), describe(BOX)
    halves = {"West": shapely.box(116, 39, 116.1, 39.1), "East": shapely.box(116.1, 39, 116.2, 39.1)}
    months = [date(year, month, 15) for year in (2021, 2022) for month in range(1, 13)]
    days = {day: day.month * np.where(WEST, 1, 2) + 10 * (day.year - 2021) for day in months}
    publish(store, description, days, zones={name: each.__geo_interface__ for name, each in halves.items()})
    issue(store, description, months[-1], {1: 20}, {1: ForecastSkill(9, 90, 21.0, 34.0, 0.88)})
    result, folder = run("report", "--project", project), project / "reports" / "all"
    zones = pd.DataFrame(result["zones"]).set_index("zone")
    assert list(zones.index) == ["Whole region", "East", "West"]
    assert zones.loc["West", ["2021", "2022", "2022-DJF", "2023-DJF"]].tolist() == pytest.approx(
        [6.5, 16.5, 11.667, 22]
    )
    assert [row["change"] for row in result["change"]] == pytest.approx([10] * 3)
    assert [(row["zone"], row["above_15"]) for row in result["days_above"][4:]] == [("East", 10), ("West", 7)]
    assert {"East", "West"} <= set(svg_texts(folder / "means_2022.svg"))
    assert "(a) 15 Dec 2021 to 15 Feb 2022" in svg_texts(folder / "seasons_2022.svg")
    assert "day 1 had an RMSE of 21.0 µg/m³, against 34.0 µg/m³ for persistence" in result["findings"][-1]


def test_valid_days_are_mapped_where_cells_lack_estimates(tmp_path):
    project = make_project(tmp_path, {date(2021, 3, 1): (35, 0), date(2021, 3, 2): (np.where(WEST, np.nan, 20), 1)})
    run("report", "--project", project)
    assert {"1 to 2 Mar 2021", "1–2 days"} <= set(svg_texts(project / "reports" / "all" / "valid_days_2021.svg"))


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """1 to 6 March 2021. The 2nd, 3rd and 5th have no readings, and on the 6th one is set aside."""
    project = make_project(tmp_path_factory.mktemp("troubled"), {date(2021, 3, day): (20, 0) for day in (1, 4)})
    days = {date(2021, 3, day): {"pm25": 20, "missing": ["stations"]} for day in (2, 3, 5)}
    faulty = {"station": NAME, "lon": 116.05, "lat": 39.05, "pm25": 900.0, "estimate": 21.0}
    days[date(2021, 3, 6)] = {"pm25": 20, "stations": [faulty | {"set_aside": True, "expected": 22.5}]}
    publish(Store(str(project / "archive")), describe(BOX), days)
    return project


def test_a_report_names_its_days_without_readings_and_its_true_span(troubled):
    result, folder = run("report", "--project", troubled, "--period", "2021"), troubled / "reports" / "2021"
    html = (folder / "index.html").read_text("utf-8")
    assert "without monitor readings, and so less certain: 3 of the 6 days (2 to 3 Mar 2021, 5 Mar 2021)" in html
    assert pd.read_csv(folder / "days_without_readings.csv")["date"].tolist() == [f"2021-03-0{n}" for n in (2, 3, 5)]
    said = {"first_day": "2021-03-01", "last_day": "2021-03-06", "days_without_readings": 3}
    assert result["periods"][0] == {"period": "2021", "days": 6, "days_in_period": 365, **said}
    for name in ("zones", "days_above"):
        assert dict(pd.read_csv(folder / f"{name}.csv").loc[0, "synthetic":"days_without_readings"]) == {
            "synthetic": True,
            **said,
        }
    assert html.count(">1 to 6 Mar 2021</th>") == 1  # the year and its only season are the same days
    assert "2021-MAM</th>" not in html
    assert "N = 3" in svg_texts(folder / "validation.svg")
    assert "N = 2" in svg_texts(folder / "validation_screened.svg")
    for name in ("means_2021", "zones", "days_above_2021"):
        assert any("1 to 6 Mar 2021" in text for text in svg_texts(folder / f"{name}.svg")), name


def test_a_reading_that_was_set_aside_is_listed_and_scored_but_enters_no_mean(troubled):
    result, folder = run("study", "gaps", "--project", troubled), troubled / "studies" / "gaps"
    [listed] = pd.read_csv(folder / "set_aside.csv")[["date", "pm25", "expected"]].to_numpy().tolist()
    assert listed == ["2021-03-06", 900, 22.5]
    assert "kept out of the maps: 1 of the 3 readings" in " ".join(result["notes"])
    assert result["accuracy"][0]["n"] == 3
    assert set(pd.read_csv(folder / "station_means.csv")["mean_all"]) == {20}
