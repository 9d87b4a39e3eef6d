"""From a place's name to a map, with the providers that need no account."""

import json
import re
from datetime import date, timedelta

import numpy as np
import pytest
import rasterio
import xarray as xr
from typer.testing import CliRunner

import hazemap
from hazemap.errors import HazemapError
from hazemap.periods import days_between
from hazemap.project import Project
from hazemap_pipelines.fetch import cnemc
from hazemap_pipelines.fetch.access import check_providers
from hazemap_pipelines.fetch.entries import read_entries
from hazemap_pipelines.setup.places import find_places
from hazemap_pipelines.stations.readings import load_readings
from hazemap_service.cli import app
from tests.fetch import open_data
from tests.fetch.conftest import TODAY
from tests.fetch.helpers import fetch, names, publish_forecast
from tests.fetch.servers import CUT, LOGIN_PAGE, Reply

CHINA = [
    [("China", (100, 20, 120, 42))],
    [
        ("Hebei Province", (116.3, 39.8, 116.5, 40)),
        ("Beijing Municipality", (117, 40, 118, 41)),
        ("Guangzhou Province", (110, 22, 116, 25)),
        ("Ningxia Ningxia Hui Autonomous Region", (105, 36, 107, 39)),
    ],
    [
        ("Qiaoxi", (116.3, 39.8, 116.4, 39.9)),
        ("Qiaoxi", (116.4, 39.8, 116.51, 39.9)),
        ("Chaoyang", (116.3, 39.9, 116.5, 40)),
        ("Chaoyang", (117, 40, 118, 41)),
        ("Guangzhou", (113, 23, 114, 24)),
    ],
]


@pytest.fixture
def invoke(monkeypatch):
    monkeypatch.setattr(Project, "today", lambda _: TODAY)

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return run


def test_a_place_gives_maps_without_any_account_or_edit(s3, invoke, monkeypatch, tmp_path):
    days = days_between(date(2021, 4, 19), date(2021, 4, 20))
    open_data.publish_boundaries(s3, CHINA)
    open_data.publish_dem(s3, "N39_00_E116_00", 116, 39)
    open_data.publish_worldcover(s3)
    open_data.publish_population(s3)
    positions = np.random.default_rng(0).uniform((116.3, 39.8), (116.5, 40), (12, 2)).round(4)
    open_data.publish_sites(s3, monkeypatch, positions)
    for day in (*days, TODAY):
        open_data.publish_readings(s3, day, 12)
        publish_forecast(s3, f"{day - timedelta(2):%Y%m%d}12", range(9, 37, 3))
    s3.objects["arco/.zattrs"] = b'{"valid_time_stop": "2021-01-31", "valid_time_stop_era5t": "2021-04-15"}'

    root = tmp_path / "project"
    assert "unofficial" in invoke("init", root, "--place", "hebei, china", "--start", days[0]).stdout
    project = Project.load(root)
    assert (project.settings.name, project.settings.timezone) == ("Hebei Province", "Asia/Shanghai")
    assert list(project.read_zones()) == ["Qiaoxi", "Qiaoxi (2)", "Chaoyang"]
    open_data.publish_readings(s3, date(2021, 4, 18), 12)
    assert {each.source for each in check_providers(project) if each.state != "works"} == {"maiac", "model_aerosol"}

    result = invoke("run", "--project", root, "--json", "--workers", 0)
    assert json.loads(result.stdout)["published"] == list(map(str, days))
    assert "An Earthdata account would add maiac" in result.stderr
    assert "An ECMWF account would add model_aerosol" in result.stderr
    assert 59 < hazemap.open(root).map(days[0]).pm25.mean() < 71  # the range of the readings

    cube = xr.open_zarr(root / "features.zarr")
    assert cube.temperature.notnull().all()
    grid = project.region.grid
    np.testing.assert_allclose(cube.elevation, np.add.outer(100 * (grid.lats - 39), 1000 * (grid.lons - 116)), atol=1)
    assert (cube.land_cover == np.where(grid.lons > 116.4, 50, 40)).all()
    np.testing.assert_allclose(cube.population, 100 / (111.2 / 120) ** 2 / np.cos(np.radians(39.9)), rtol=0.01)


@pytest.mark.parametrize(
    ("arguments", "timezone", "providers"),
    [
        ("--preset bth", "Asia/Shanghai", "cnemc earthdata arco earthdata earthdata earthdata copernicus-dem"),
        ("--box 87,43,88,44 --pollutant o3", "Asia/Shanghai", "cnemc earthdata arco ads copernicus-dem worldcover"),
        ("--box -99.6,19,-98.6,20", "America/Mexico_City", "openaq earthdata"),
        ("--preset eastern-china --no-fetch", "Asia/Shanghai", ""),
    ],
)
def test_a_box_or_a_preset_gets_its_time_zone_and_providers(invoke, tmp_path, arguments, timezone, providers):
    invoke("init", tmp_path, *arguments.split())
    project = Project.load(tmp_path)
    written = " ".join(entry.provider.name for entry in read_entries(project))
    assert (project.settings.timezone, written[: len(providers) or None]) == (timezone, providers)


def test_weather_comes_from_the_data_store_once_there_is_a_key(invoke, tmp_path, monkeypatch):
    invoke("init", tmp_path, "--preset", "bth")
    monkeypatch.setenv("ECMWF_DATASTORES_KEY", "secret-key")
    assert "cds" in [entry.provider.name for entry in read_entries(Project.load(tmp_path))]


@pytest.mark.parametrize(
    ("name", "identity"),
    [("Ningxia，CHN", "13"), ("Guangdong, China", "12"), ("Guǎngzhōu City, China", "24"), ("China", "00")],
)
def test_names_are_found_as_people_type_them(s3, name, identity):
    open_data.publish_boundaries(s3, CHINA)
    assert find_places([name])[0].area.id == f"4356B{identity}"


@pytest.mark.parametrize(
    ("name", "expected"), [("Chaoyang", ["4356B22", "4356B23"]), ("Qiaoxi", ["4356B20", "4356B21"])]
)
def test_an_ambiguous_name_lists_options_that_each_pick_one(s3, name, expected):
    open_data.publish_boundaries(s3, CHINA)
    with pytest.raises(HazemapError, match="fits 2 places") as refusal:
        find_places([f"{name}, China"])
    assert [each.area.id for each in find_places(re.findall('--place "(.*)"', str(refusal.value)))] == expected


@pytest.mark.parametrize(("name", "message"), [("Jilin City", "only a whole province"), ("Hebei County", "2 places")])
def test_a_city_or_county_is_not_taken_for_the_province_of_its_name(s3, name, message):
    provinces = [("Jilin", (101, 30, 104, 33)), ("Hebei", (110, 30, 114, 33))]
    open_data.publish_boundaries(s3, [CHINA[0], provinces, [("Hebei", (101, 30, 102, 31))]])
    with pytest.raises(HazemapError, match=message):
        find_places([f"{name}, China"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Hebei", "must end with a country"),
        ("Hebie Province, China", "Did you mean 'Hebei Province'"),
        ("河北, China", "Latin letters"),
        ("Kinshasa, COD", "could not be read.*404.*--boundary"),
    ],
)
def test_a_name_that_is_not_found_leaves_nothing(s3, invoke, tmp_path, name, message):
    open_data.publish_boundaries(s3, CHINA)
    with pytest.raises(HazemapError, match=message):
        invoke("init", tmp_path / "new", "--place", name)
    assert not (tmp_path / "new").exists()


def test_terrain_comes_from_overviews_with_sea_at_zero_and_follows_the_region(s3, project_with):
    size = open_data.publish_dem(s3, "S55_00_W001_00", -1, -55, width=800)
    s3.fail("GET .*W001", Reply(status=503))
    top, entry = 'sources.elevation.files = "dem"', f'elevation = {{ address = "{s3.url}/tiles/" }}'
    project = project_with(entry, top=top, box=(-0.2, -54.6, 0.2, -54.4))
    fetch(project, "2021-04-20")
    assert s3.bytes_sent < size / 2
    with rasterio.open(project.root / "dem" / "copernicus_dem.tif") as file:
        assert np.ravel([*file.sample([(-0.105, -54.505), (0.105, -54.505)])]) == pytest.approx([944.5, 0], abs=1)
    s3.requests.clear()
    assert (fetch(project, "2021-04-20").files, s3.requests) == ([], [])
    assert fetch(project_with(entry, top=top, box=(-0.3, -54.6, 0.2, -54.4)), "2021-04-20").files


def test_a_tile_that_fails_never_passes_for_sea(s3, project_with):
    open_data.publish_dem(s3, "N39_00_E116_00", 116, 39)
    key, whole = next(iter(s3.objects.items()))
    project = project_with('elevation = "copernicus-dem"', top='sources.elevation.files = "dem"')
    for content, message in ((whole[:9000], "could not be read"), (LOGIN_PAGE, "web page"), (None, "no tile")):
        s3.objects = {key: content} if content else {}
        assert message in fetch(project, "2020-01-02", failures=1).failures[0]
        assert not project.find(["dem"])


@pytest.fixture
def beijing(project_with):
    file = project_with('stations = "cnemc"').root / "hazemap.toml"
    file.write_text(file.read_text().replace("[stations]", '[stations]\nsites = "stations/sites"'))
    return Project.load(file)


def test_a_young_day_of_cnemc_is_fetched_until_it_is_whole(s3, beijing, monkeypatch):
    open_data.publish_sites(s3, monkeypatch, [(116.4, 39.9)])
    open_data.publish_readings(s3, date(2021, 4, 17), 1)
    open_data.publish_readings(s3, date(2021, 4, 18), 1, hours=5)
    s3.fail("china_sites", CUT)
    assert fetch(beijing, "2021-04-17", "2021-04-18").missing == {"stations": [date(2021, 4, 18)]}
    for day in (18, 19):
        open_data.publish_readings(s3, date(2021, 4, day), 1)
    assert names(fetch(beijing, "2021-04-17", "2021-04-18")) == ["china_sites_20210418.csv", "china_sites_20210419.csv"]
    daily = load_readings(beijing).daily
    assert daily["pm25"][:2].tolist() == pytest.approx([57 + 1 / 24, 58 + 1 / 24], abs=0.05)


def test_cnemc_says_how_to_get_sites_and_when_the_archive_has_nothing(s3, beijing, project_with, monkeypatch):
    open_data.publish_sites(s3, monkeypatch, [(116.4, 39.9)])
    assert "set address" in fetch(beijing, "2020-01-02", failures=1).failures[0]
    assert "stations.sites" in fetch(project_with('stations = "cnemc"'), "2020-01-02", failures=1).failures[0]


def test_real_cnemc_files_and_lists_pass_the_checks_and_are_read(s3, beijing, data):
    folder = data / "stations" / "cnemc"
    s3.objects = {f"cnemc/{path.name}": path.read_bytes() for path in (folder / "originals").iterdir()}
    s3.objects |= {f"cnemc-sites/{name}": (folder / "station_lists" / name).read_bytes() for name in cnemc.SITE_LISTS}
    assert not fetch(beijing, "2019-01-01").missing
    assert "1001A" in set(load_readings(beijing).daily["station"])
